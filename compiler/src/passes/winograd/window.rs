//! Recognises a product with a window of 3 × 3 taps, from its index maps alone.

use einfach_kernels::DType;
use einfach_kernels::ir::{Access, Affine, Fold, Product, Var};

/// One axis of the window: an index `position + dilation × tap + start`, where the taps may run backwards.
#[derive(Clone, Copy)]
pub struct Side {
    pub position: usize,
    pub tap: usize,
    pub dilation: usize,
    pub is_reversed: bool,
    /// The positions, and the pairs of them that share a tile, for each phase of the dilation.
    pub extent: usize,
    pub pairs: usize,
}

/// The three arrays of `Σ image[position + tap] × taps[tap] × positions[position]`. The result is one of the last two:
/// `positions` in a convolution and in its gradient by the image, and `taps` in that by the weights.
pub struct Window<'a> {
    pub sides: [Side; 2],
    pub image: &'a Access,
    pub taps: &'a Access,
    pub positions: &'a Access,
    pub gives_taps: bool,
}

impl<'a> Window<'a> {
    pub fn of(product: &'a Product) -> Option<Window<'a>> {
        let Product { operands: [a, b], result, loops, .. } = product;
        let is_plain = |access: &Access| {
            access.view.dtype == result.view.dtype
                && access.index.iter().all(|index| index.terms().len() == index.loops().count())
        };
        let is_simple = product.fold == Fold::Sum
            && matches!(result.view.dtype, DType::F32 | DType::F64)
            && !product.accumulate
            && product.bounds.is_empty()
            && loops.iter().all(|each| each.limit.is_none())
            && [a, b, result].into_iter().all(is_plain);
        [(a, b), (b, a)]
            .into_iter()
            .filter(|_| is_simple)
            .find_map(|(image, other)| Window::with(product, image, other))
    }

    fn with(product: &'a Product, image: &'a Access, other: &'a Access) -> Option<Window<'a>> {
        let side = |index: &Affine| {
            let &[(Var::Loop(a), a_step), (Var::Loop(b), b_step)] = index.terms() else { return None };
            let is_side = |&(position, step, tap, _): &(usize, i64, usize, i64)| {
                step == 1 && product.loops[tap].extent == 3 && product.loops[position].extent > 3
            };
            let (position, _, tap, step) =
                [(a, a_step, b, b_step), (b, b_step, a, a_step)].into_iter().find(is_side)?;
            let (extent, dilation) = (product.loops[position].extent, step.unsigned_abs() as usize);
            Some(Side {
                position,
                tap,
                dilation,
                is_reversed: step < 0,
                extent,
                pairs: extent.div_ceil(2 * dilation),
            })
        };
        let sides: [Side; 2] = Vec::from_iter(image.index.iter().filter_map(side)).try_into().ok()?;
        let gives_taps = sides[0].tap < product.kept;
        let (taps, positions) = if gives_taps { (&product.result, other) } else { (other, &product.result) };

        // Every other index is a whole loop, so there is no padding but that of the window.
        let is_whole = |index: &Affine, size: usize| match index.as_loop() {
            Some(own) => product.loops[own].extent == size,
            None => size == 1 && *index == Affine::default(),
        };
        let partial = |access: &Access| {
            access
                .index
                .iter()
                .zip(&access.view.dims)
                .filter(|(index, size)| !is_whole(index, **size))
                .count()
        };
        let once = |access: &Access, own: usize| {
            access.index.iter().filter(|it| it.coefficient(Var::Loop(own)) != 0).count() == 1
        };
        let fits = |side: &Side| {
            // Vectors run along the channels.
            let is_outer = |access: &Access| access.address().coefficient(Var::Loop(side.position)).abs() > 1;
            [(image, side.tap), (image, side.position), (taps, side.tap), (positions, side.position)]
                .iter()
                .all(|&(access, own)| once(access, own))
                && !taps.names(side.position)
                && !positions.names(side.tap)
                && is_outer(image)
                && is_outer(positions)
        };
        ([image, taps, positions].map(partial) == [2, 0, 0] && sides.iter().all(fits)).then_some(Window {
            sides,
            image,
            taps,
            positions,
            gives_taps,
        })
    }
}
