//! Rewrites a product so that no guard is left for the microkernel.
//!
//! - A guard on one loop or on none narrows a range: see [`clip`](super::clip).
//! - A guard that mixes an operand's loops, as padding does, is met by a copy of that operand with zeros around it,
//!   unless [`regions`](super::regions) has cut it away.
//!   Packing with masks would copy each cell of an image once for every tap. This copies it once, and A is then
//!   read in place, with the taps of a row joined into one run.
//! - A guard that mixes kept loops is applied to the finished result.

use super::clip::Conditions;
use super::transfer::{FROM, TO, fold_into, moved};
use crate::Sorting;
use crate::ir::{Access, Affine, Bound, Fold, Loop, Nest, Product, Var, View};

/// A copy may be this many times larger than its operand, or else has at most `SMALL_COPY` cells.
const MOST_GROWTH: usize = 16;
/// Its bytes are far from overflowing an address.
const LARGEST_COPY: usize = usize::MAX >> (usize::BITS / 4);
const SMALL_COPY: usize = 1 << 20;

pub(super) struct Guards {
    /// For each loop.
    pub on_loop: Vec<Conditions>,
    pub on_none: Conditions,
    /// For each operand.
    pub padded: [Option<Padded>; 2],
    /// Conditions under which a cell of the result is not neutral.
    pub mask: Vec<Bound>,
}

/// The dense copy of an operand.
pub(super) struct Padded {
    /// Fills [`TO`] from [`FROM`], which is the operand's place.
    pub nest: Nest,
    /// What the product reads instead.
    pub access: Access,
}

impl Guards {
    /// `None` if some guard fits none of the ways.
    pub fn sort(product: &Product, counters: &[usize]) -> Option<Guards> {
        let nest = product.to_nest();
        let on_loop = product.loops.iter().map(|_| Conditions::default()).collect();
        let mut guards =
            Guards { on_loop, on_none: Conditions::default(), padded: [None, None], mask: Vec::new() };
        let stored = nest.fallible(product.result.bounds(), counters);
        for bound in &stored {
            guards.conditions(bound)?.stored.push(bound.clone());
        }
        let mut padding = [Vec::new(), Vec::new()];
        for bound in nest.guards(counters).into_iter().filter(|bound| !stored.contains(bound)) {
            if let Some(conditions) = guards.conditions(&bound) {
                conditions.counted.push(bound);
                continue;
            }
            let owners = product.operands.each_ref().map(|operand| operand.bounds().any(|own| own == bound));
            let names_all = |operand: &Access| bound.index.loops().all(|(index, _)| operand.names(index));
            if owners.contains(&true) {
                padding
                    .iter_mut()
                    .zip(owners)
                    .filter(|each| each.1)
                    .for_each(|(own, _)| own.push(bound.clone()));
            } else if !product.accumulate && bound.index.loops().all(|(index, _)| index < product.kept) {
                guards.mask.push(bound);
            } else {
                padding[product.operands.iter().position(names_all)?].push(bound);
            }
        }
        for (which, bounds) in padding.iter().enumerate().filter(|(_, bounds)| !bounds.is_empty()) {
            // No value of one operand hides every value of the other from a maximum.
            if product.fold != Fold::Sum {
                return None;
            }
            guards.padded[which] = Some(pad(&product.operands[which], bounds, product)?);
        }
        Some(guards)
    }

    fn conditions(&mut self, bound: &Bound) -> Option<&mut Conditions> {
        let mut loops = bound.index.loops();
        match (loops.next(), loops.next()) {
            (None, _) => Some(&mut self.on_none),
            (Some((index, _)), None) => Some(&mut self.on_loop[index]),
            _ => None,
        }
    }
}

/// The coordinates of a copy.
struct Coordinates {
    dims: Vec<usize>,
    /// The product's index into the copy.
    index: Vec<Affine>,
    /// The operand's index and the guards, in terms of the copy's axes.
    source: Vec<Affine>,
    bounds: Vec<Bound>,
}

fn pad(operand: &Access, bounds: &[Bound], product: &Product) -> Option<Padded> {
    let cells = |copy: &Coordinates| copy.dims.iter().fold(1, |cells: usize, &dim| cells.saturating_mul(dim));
    let candidates =
        [by_axes(operand, bounds, &product.loops), Some(by_loops(operand, bounds, &product.loops))];
    let copy = candidates.into_iter().flatten().min_by_key(cells)?;
    if cells(&copy) > SMALL_COPY.max(operand.view.cells().saturating_mul(MOST_GROWTH)).min(LARGEST_COPY) {
        return None;
    }
    let view = View::dense(TO, 0, operand.view.dtype.arithmetic(), &copy.dims);
    let write = Access { view: view.clone(), index: Affine::identity(copy.dims.len()) };
    let read = Access { index: copy.source, ..moved(operand, FROM) };
    let loops = copy.dims.iter().map(|&dim| dim.into()).collect();
    let nest = Nest { bounds: copy.bounds, ..fold_into(write, Fold::Sum, read, loops, copy.dims.len()) };
    Some(Padded { nest, access: Access { view, index: copy.index } })
}

/// The box of the operand's axes that the loops reach. Each guard must follow one axis.
fn by_axes(operand: &Access, bounds: &[Bound], loops: &[Loop]) -> Option<Coordinates> {
    let of_loops = |index: &Affine| {
        index.loops().fold(Affine::default(), |sum, (index, factor)| sum + Affine::of_loop(index) * factor)
    };
    let mut axes: Vec<usize> = (0..operand.index.len()).collect();
    axes.order_by(|&axis| std::cmp::Reverse(operand.view.strides[axis].unsigned_abs()));
    let mut copy = Coordinates { dims: vec![], index: vec![], source: operand.index.clone(), bounds: vec![] };
    for (position, axis) in axes.iter().copied().enumerate() {
        let moving = of_loops(&operand.index[axis]);
        let (least, greatest) =
            moving.range(|var| if let Var::Loop(index) = var { loops[index].extent } else { 1 });
        let index = moving + -least as i64;
        copy.source[axis] = operand.index[axis].clone() - index.clone() + Affine::of_loop(position);
        copy.dims.push((greatest - least + 1) as usize);
        copy.index.push(index);
    }
    for bound in bounds {
        let position = copy.index.iter().position(|index| of_loops(index) == of_loops(&bound.index))?;
        let index = bound.index.clone() - copy.index[position].clone() + Affine::of_loop(position);
        copy.bounds.push(Bound { index, size: bound.size });
    }
    Some(copy)
}

/// One cell for each point of the loops that the operand names.
fn by_loops(operand: &Access, bounds: &[Bound], loops: &[Loop]) -> Coordinates {
    let address = operand.address();
    let mut named: Vec<usize> = (0..loops.len()).filter(|&index| operand.names(index)).collect();
    named.order_by(|&index| std::cmp::Reverse(address.coefficient(Var::Loop(index)).unsigned_abs()));
    let renamed = Affine::renumbering(&named, loops.len());
    Coordinates {
        dims: named.iter().map(|&index| loops[index].extent).collect(),
        index: Affine::of_loops(&named),
        source: Affine::compose_all(&operand.index, &renamed),
        bounds: bounds
            .iter()
            .map(|bound| Bound { index: bound.index.compose(&renamed), size: bound.size })
            .collect(),
    }
}
