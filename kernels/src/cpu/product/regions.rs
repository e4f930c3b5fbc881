//! Cuts a product with padded windows into its interior and its borders, none of which has a guard.
//!
//! A border leaves out the taps that fall in the padding. That spares their arithmetic and the padded copy, which
//! together are about a tenth of a 3 × 3 convolution on a small image. But each region reads the weights again and
//! is shared among the threads by itself, so this is only for many positions and few regions. The gradient of the
//! weights, which folds the positions, is faster with the copy.

use std::ops::Range;

use crate::cpu::arithmetic::within;
use crate::ir::{Affine, Bound, Product, Var};

const MOST_REGIONS: usize = 25;
/// The least points for each region, and for each region and each weight.
const LEAST_POINTS: usize = 1 << 20;
const LEAST_POSITIONS: usize = 256;

/// A guard on the sum of a kept loop over positions and a folded one over taps.
struct Window {
    position: usize,
    tap: usize,
    /// Ranges of positions, and the taps that count at each of them.
    pieces: Vec<[Range<usize>; 2]>,
}

impl Window {
    fn of(bound: &Bound, product: &Product) -> Option<Window> {
        let &[(Var::Loop(position), _), (Var::Loop(tap), _)] = bound.index.terms() else { return None };
        let extent = |index: usize| product.loops[index].extent;
        let mut arrays = product.operands.iter().chain([&product.result]);
        // A border one cell wide would waste the vectors of an array that is dense along the positions.
        if arrays.any(|access| access.address().coefficient(Var::Loop(position)).abs() == 1)
            || [position, tap].iter().any(|&index| product.loops[index].limit.is_some())
            || !(position < product.kept && tap >= product.kept)
        {
            return None;
        }
        let [stride, dilation] = [position, tap].map(|index| bound.index.coefficient(Var::Loop(index)));
        let border = |at: usize| {
            let start = bound.index.offset + stride * at as i64;
            let taps = within(0..extent(tap) as i64, start, dilation, bound.size as i64);
            let taps = taps.start as usize..taps.end as usize;
            (taps.len() < extent(tap)).then_some([at..at + 1, taps])
        };
        let before: Vec<_> = (0..extent(position)).map_while(border).take(MOST_REGIONS).collect();
        let after: Vec<_> =
            (before.len()..extent(position)).rev().map_while(border).take(MOST_REGIONS).collect();
        let interior = before.len()..extent(position) - after.len();
        let is_mostly_interior = 2 * interior.len() > extent(position);
        let pieces = [[interior, 0..extent(tap)]].into_iter().chain(before).chain(after).collect();
        is_mostly_interior.then_some(Window { position, tap, pieces })
    }
}

/// Products without an epilogue that together do the work of this one. `None` if it is better left whole.
pub(super) fn cut(product: &Product, counters: &[usize]) -> Option<Vec<Product>> {
    let guards = product.to_nest().guards(counters);
    let mixed = guards.iter().filter(|bound| bound.index.loops().count() > 1);
    let windows = mixed.map(|bound| Window::of(bound, product)).collect::<Option<Vec<Window>>>()?;
    let mut loops: Vec<usize> = windows.iter().flat_map(|window| [window.position, window.tap]).collect();
    loops.sort_unstable();

    let count = windows.iter().fold(1, |count: usize, window| count.saturating_mul(window.pieces.len()));
    let points = |counts: &dyn Fn(usize) -> bool| -> usize {
        (0..product.loops.len())
            .filter(|&index| counts(index))
            .map(|index| product.loops[index].extent)
            .product()
    };
    let first = windows.first()?.position;
    let weights = product.operands.iter().chain([&product.result]).find(|access| !access.names(first))?;
    // The padded copy also widens half precision, once rather than for each tap.
    let widens = product.operands.iter().any(|operand| operand.view.dtype != product.result.view.dtype);
    if widens
        || count > MOST_REGIONS
        || loops.windows(2).any(|pair| pair[0] == pair[1])
        || points(&|_| true) < count * LEAST_POINTS
        || points(&|index| !weights.names(index)) < count * LEAST_POSITIONS
    {
        return None;
    }

    let mut regions = vec![Product { epilogue: None, ..product.clone() }];
    for window in &windows {
        let pairs = regions.iter().flat_map(|region| window.pieces.iter().map(move |piece| (region, piece)));
        regions = pairs
            .map(|(region, piece)| restrict(region.clone(), [window.position, window.tap], piece))
            .collect();
    }
    Some(regions)
}

fn restrict(mut product: Product, loops: [usize; 2], ranges: &[Range<usize>; 2]) -> Product {
    let mut positions = Affine::identity(product.loops.len());
    for (index, range) in loops.into_iter().zip(ranges) {
        positions[index].offset = range.start as i64;
        product.loops[index].extent = range.len();
    }
    super::substitute(product, &positions)
}
