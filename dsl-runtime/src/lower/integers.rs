//! Integers that never wrap: narrowing them, and sums of narrow ones.

use einfach_kernels::DType;
use einfach_kernels::ir::{Binary, Compare, Scalar};

use einfach_compiler::graph::{Graph, Id};

use crate::tensor::misfit;

/// The greatest magnitude of a cell of an integer type, or of bool.
pub(crate) fn magnitude(dtype: DType) -> f64 {
    Scalar::highest(dtype).to_f64().max(-Scalar::lowest(dtype).to_f64())
}

/// Where the cells of `x` are past the range of `dtype`, unless their type has no such value.
fn outside(graph: &mut Graph, x: Id, dtype: DType) -> Option<Id> {
    let (own, dims) = graph.array_type(x);
    let ends = |dtype| [Scalar::lowest(dtype), Scalar::highest(dtype)].map(Scalar::to_i128);
    let (wanted, possible) = (ends(dtype), ends(own));
    let limits = [wanted[0].max(possible[0]), wanted[1].min(possible[1])];
    (limits != possible).then(|| {
        graph.map(&dims, &[x], |term, cells| {
            let [least, greatest] = limits.map(|limit| term.constant(Scalar::from_i128(own, limit)));
            let (below, above) =
                (term.compare(Compare::Lt, cells[0], least), term.compare(Compare::Lt, greatest, cells[0]));
            term.binary(Binary::Or, below, above)
        })
    })
}

/// Casts `x`, and checks that no integer wraps.
pub(crate) fn fitted(graph: &mut Graph, x: Id, dtype: DType) -> Id {
    let cast = graph.cast(x, dtype);
    let may_wrap = graph.dtype(x).is_integer() && dtype.is_integer();
    match may_wrap.then(|| outside(graph, x, dtype)).flatten() {
        Some(is_bad) => graph.check(cast, is_bad, x, misfit(dtype)),
        None => cast,
    }
}

/// What `sum` gives in the type that it is given, as `i32`. `bound` is the greatest magnitude that the sizes allow,
/// and only if that is too great is the sum made in a wider type and checked.
pub(crate) fn without_overflow(
    graph: &mut Graph,
    bound: f64,
    mut sum: impl FnMut(&mut Graph, DType) -> Id,
) -> Id {
    if bound <= f64::from(i32::MAX) {
        return sum(graph, DType::I32);
    }
    let wide = sum(graph, DType::I64);
    // Where even that may wrap, floats tell how large the sum is.
    let shown = if bound < magnitude(DType::I64) { wide } else { sum(graph, DType::F64) };
    let (narrow, is_bad) =
        (graph.cast(wide, DType::I32), outside(graph, shown, DType::I32).expect("i32 is narrower"));
    graph.check(
        narrow,
        is_bad,
        shown,
        "the result {} overflows i32; cast the operands to i64 or to a float type",
    )
}
