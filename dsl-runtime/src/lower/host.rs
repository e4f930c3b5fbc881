//! Lowering calls to the host, where a function of tensors becomes a function of bytes.

use std::sync::Arc;

use einfach_kernels::{Buffer, DType, Device};
use einfach_shape_inference::Shape;

use super::Region;
use crate::data::Data;
use crate::error::At;
use crate::graph::{ArrayType, Graph, Id};
use crate::node::HostFunction;
use crate::{Error, ErrorKind, Result, Tensor};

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
        let describe = |tensors: &[usize]| -> Vec<(DType, Shape)> {
            tensors.iter().map(|&at| (self.tensor(at).ty().dtype(), self.shape(at).clone())).collect()
        };
        let (arguments, results, run) = (describe(arguments), describe(results), Arc::clone(&function.run));
        let types: Vec<ArrayType> =
            results.iter().map(|(dtype, shape)| (*dtype, shape.dims().to_vec())).collect();
        let on_bytes = move |inputs: &[&[u8]], outputs: &mut [&mut [u8]]| -> Result<()> {
            let tensor = |(bytes, (dtype, shape)): (&&[u8], &(DType, Shape))| {
                Ok(Tensor::closed(
                    Data::dense(Buffer::from_bytes(&Device::cpu(), bytes)?, *dtype, shape.clone()),
                    at,
                ))
            };
            let returned = run(inputs.iter().zip(&arguments).map(tensor).collect::<Result<_>>()?)?;
            for ((returned, (dtype, shape)), output) in returned.iter().zip(&results).zip(outputs) {
                let data = returned.read()?;
                if (data.dtype, data.shape.dims()) != (*dtype, shape.dims()) {
                    let message =
                        format!("it returned {}[{}] in place of {dtype}[{shape}]", data.dtype, data.shape);
                    return Err(Error::new(ErrorKind::Host, message));
                }
                output.copy_from_slice(&data.dense_bytes()?);
            }
            Ok(())
        };
        let on_bytes = move |inputs: &[&[u8]], outputs: &mut [&mut [u8]]| {
            on_bytes(inputs, outputs).map_err(|error| error.message())
        };
        self.graph.host(&function.name, Arc::new(on_bytes), inputs, &types)
    }

    /// A host function that prints its argument and returns it, with the gradient of the identity.
    pub(super) fn print(&mut self, label: &Arc<str>, operand: usize) -> Id {
        let label = Arc::clone(label);
        let run = Arc::new(move |tensors: Vec<Tensor>| {
            eprintln!("{label}: {}", tensors[0]);
            Ok(tensors)
        });
        let x = self.typed(&[operand])[0];
        let detached = self.graph.stop_gradient(x);
        let function = HostFunction { name: "debug_print".into(), run };
        let printed =
            self.host(&function, &[detached], &[operand], &[operand], self.tensor(operand).node().at);
        let rule = Graph::function(&self.graph.array_types(&[x; 3]), |_, own| vec![own[2]]);
        self.with_gradient(&[x], &printed, &[], &rule)[0]
    }
}
