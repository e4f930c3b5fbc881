//! Lowering calls to the host, where a function of tensors becomes a function of bytes.

use std::sync::Arc;

use einfach_kernels::ir::Stop;
use einfach_kernels::{Buffer, DType, Device};
use einfach_shape_inference::Shape;

use super::Region;
use crate::error::At;
use crate::tensor::Data;
use crate::tensor::HostFunction;
use crate::tensor::Type;
use crate::{Error, ErrorKind, Result, Tensor};
use einfach_compiler::graph::{ArrayType, Graph, Id, stored};

impl Region<'_> {
    /// Calls `function` on `inputs`, which are like `arguments`, for tensors like `results`.
    pub(super) fn host(
        &mut self,
        function: &HostFunction,
        inputs: &[Id],
        arguments: &[usize],
        results: &[usize],
        at: At,
    ) -> Vec<Id> {
        let describe = |&at: &usize| (self.tensor(at).ty().passed(), self.shape(at).clone());
        let arguments: Vec<_> = arguments.iter().map(describe).zip(self.graph.array_types(inputs)).collect();
        let (results, run): (Vec<(Type, Shape)>, _) =
            (results.iter().map(describe).collect(), Arc::clone(&function.run));
        let types: Vec<ArrayType> =
            results.iter().map(|(ty, shape)| stored(ty.dtype(), shape.dims())).collect();
        let dtypes: Vec<DType> = results.iter().map(|(ty, _)| ty.dtype()).collect();
        let on_bytes = move |inputs: &[&[u8]], outputs: &mut [&mut [u8]]| -> Result<()> {
            let tensor = |(bytes, ((ty, shape), (dtype, _))): (&&[u8], &((Type, Shape), ArrayType))| {
                let dtype = if ty.is_complex() { dtype.complex() } else { *dtype };
                let data = Data::dense(Buffer::from_bytes(&Device::cpu(), bytes)?, dtype, shape.clone());
                Ok(Tensor::closed(Data { is_untyped: !ty.is_typed(), ..data }, at))
            };
            let returned = run(inputs.iter().zip(&arguments).map(tensor).collect::<Result<_>>()?, &dtypes)?;
            for (((data, &dtype), (_, shape)), output) in
                returned.iter().zip(&dtypes).zip(&results).zip(outputs)
            {
                if (data.dtype, data.shape.dims()) != (dtype, shape.dims()) {
                    let message =
                        format!("it returned {}[{}] in place of {dtype}[{shape}]", data.dtype, data.shape);
                    return Err(Error::new(ErrorKind::Host, message));
                }
                output.copy_from_slice(data.buffer.bytes().unwrap_or_default());
            }
            Ok(())
        };
        let on_bytes = move |inputs: &[&[u8]], outputs: &mut [&mut [u8]]| {
            on_bytes(inputs, outputs).map_err(|error| Stop::Failed(error.message()))
        };
        self.graph.host(&function.name, Arc::new(on_bytes), inputs, &types)
    }

    /// The operand, after a host function has printed it.
    pub(super) fn print(&mut self, label: &Arc<str>, operand: usize, dtype: DType) -> Id {
        let (label, x) = (Arc::clone(label), self.cast(operand, dtype));
        let (shape, is_untyped) = (self.shape(operand).clone(), !self.tensor(operand).ty().is_typed());
        let at = self.tensor(operand).node().at;
        let print = move |inputs: &[&[u8]], outputs: &mut [&mut [u8]]| {
            let buffer = Buffer::from_bytes(&Device::cpu(), inputs[0])
                .map_err(|error| Stop::Failed(error.to_string()))?;
            eprintln!(
                "{label}: {}",
                Tensor::closed(Data { is_untyped, ..Data::dense(buffer, dtype, shape.clone()) }, at)
            );
            outputs[0].copy_from_slice(inputs[0]);
            Ok(())
        };
        let detached = self.graph.stop_gradient(x);
        let printed =
            self.graph.host("debug_print", Arc::new(print), &[detached], &[self.graph.array_type(x)]);
        let rule = Graph::function(&self.graph.array_types(&[x; 3]), |_, own| vec![own[2]]);
        self.with_gradient(&[x], &printed, &[], &rule)[0]
    }
}
