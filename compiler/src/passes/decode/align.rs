//! Splits the loops of a reader until it reads through a reshape with an affine index.

use einfach_kernels::ir::{Affine, Bound};

use crate::graph::Contraction;
use crate::passes::common::reshapes::{index_of_source, stride};

/// The index into `source` of a read of its cells under the dimensions `reshaped`, if splitting loops gives one.
///
/// A loop that its inner part does not divide is rounded up, which needs spare cells in `source`.
pub(super) fn align(
    reader: &mut Contraction,
    read: usize,
    reshaped: &[usize],
    source: &[usize],
) -> Option<Vec<Affine>> {
    if reshaped == source {
        return Some(reader.reads[read].clone()).filter(|index| reader.guards(index, source).is_empty());
    }
    loop {
        if let Some(index) = index_of_source(reader, &reader.reads[read], reshaped, source) {
            return Some(index);
        }
        let inner_extent = |(own, step): (usize, i64)| {
            let next =
                (0..source.len()).map(|axis| stride(source, axis)).filter(|&next| next > step).min()?;
            let inner = (step > 0 && next % step == 0).then(|| (next / step) as usize)?;
            (reader.loops[own] > inner).then_some((own, inner))
        };
        let (own, inner) = Affine::row_major(&reader.reads[read], reshaped).loops().find_map(inner_extent)?;
        let extent = reader.loops[own];
        // Points past the end of a kept loop fall outside the result.
        if !extent.is_multiple_of(inner) && !reader.write.iter().flat_map(Affine::loops).any(|it| it.0 == own)
        {
            reader.bounds.push(Bound { index: Affine::of_loop(own), size: extent });
        }
        reader.split_loop(own, inner);
    }
}
