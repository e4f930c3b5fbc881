//! The one call to the host that every factorisation stands on. It has no gradient of its own.

use std::sync::Arc;

use einfach_compiler::graph::{Complex, Graph, Id, stored};
use einfach_kernels::ir::HostFn;
use einfach_shape_inference::{Shape, ShapeRules};

use crate::DType;
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, OfComplex, OnComplex, Ranks, Types, one_operand};

/// From `[matrices, rows, columns]` to a row for each matrix, which has its factors one after another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Factor(pub Method);

/// As those of the crate `einfach-factor`, which says what each gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Method {
    Lu,
    Solve,
    Qr,
    Eigh,
    Svd,
}

impl Composite for Factor {
    fn name(&self) -> &'static str {
        ["lu", "solve", "qr", "eigh", "svd"][self.0 as usize]
    }

    fn on_complex(&self) -> OnComplex<'_> {
        OnComplex::Whole(self)
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        one_operand(operands, |ty| ty.floating().arithmetic())
    }

    fn ranks(&self, _: &[Ranks]) -> Checked<Ranks> {
        Ok([0, 0, 2])
    }

    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        let refusal = || format!("it cannot take {}", operands[0].quoted());
        let &[count, m, n] = operands[0].dims() else { return Err(refusal()) };
        let cells = match self.0 {
            Method::Lu if m <= 1 << f32::MANTISSA_DIGITS => m * n + m + 1,
            Method::Solve if n >= m => m * (n - m) + 1,
            Method::Qr => (m + n) * m.min(n),
            Method::Eigh if m == n => n + n * n,
            Method::Svd => (m + 1 + n) * m.min(n),
            _ => return Err(refusal()),
        };
        Ok(Shape::output(&[count, cells]))
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        self.on_host(graph, operands[0], graph.dtype(operands[0]), &shapes[0], result)
    }
}

impl OfComplex for Factor {
    fn lower_complex(
        &self,
        graph: &mut Graph,
        operands: &[Complex],
        shapes: &[Shape],
        result: &Shape,
    ) -> Checked<Complex> {
        let cells = graph.interleaved(operands[0]);
        let factors = self.on_host(graph, cells, graph.dtype(cells).complex(), &shapes[0], result)?;
        Ok(graph.parted(factors, 2))
    }
}

impl Factor {
    fn on_host(
        &self,
        graph: &mut Graph,
        cells: Id,
        dtype: DType,
        shape: &Shape,
        result: &Shape,
    ) -> Checked<Id> {
        let (sizes, result) = (std::array::from_fn(|axis| shape.dims()[axis]), stored(dtype, result.dims()));
        Ok(graph.host(self.name(), function(self.0, dtype, sizes)?, &[cells], &[result])[0])
    }
}

#[cfg(not(feature = "linalg"))]
fn function(_: Method, _: DType, _: [usize; 3]) -> Checked<Arc<HostFn>> {
    Err("this build of einfach lacks the feature `linalg`".into())
}

#[cfg(feature = "linalg")]
fn function(method: Method, dtype: DType, sizes: [usize; 3]) -> Checked<Arc<HostFn>> {
    use bytemuck::{cast_slice, cast_slice_mut};
    use einfach_factor::{Method::*, factor};

    let method = [Lu, Solve, Qr, Eigh, Svd][method as usize];
    Ok(Arc::new(move |inputs, outputs| {
        if dtype.real() == DType::F64 {
            factor(method, dtype.is_complex(), sizes, inputs[0], outputs[0]);
            return Ok(());
        }
        let cells = Vec::from_iter(cast_slice::<u8, f32>(inputs[0]).iter().map(|&cell| f64::from(cell)));
        let output = cast_slice_mut::<u8, f32>(outputs[0]);
        let mut factors = vec![0f64; output.len()];
        factor(method, dtype.is_complex(), sizes, cast_slice(&cells), cast_slice_mut(&mut factors));
        output.iter_mut().zip(factors).for_each(|(target, cell)| *target = cell as f32);
        Ok(())
    }))
}
