//! The nests around a product, which move cells between its arrays and its temporary memory.

use super::layout::{C, Layout};
use super::walk::Axis;
use crate::Sorting;
use crate::cpu::Frame;
use crate::cpu::loops::{Code, CompiledNest};
use crate::ir::{Access, Affine, Bound, Fold, Loop, Nest, Place, Product, Store, Term, View};

/// What a transfer's nest reads, and what it writes.
pub(super) const FROM: Place = Place::Input(0);
pub(super) const TO: Place = Place::Output(0);

/// A place, or an offset into the kernel's shared memory.
#[derive(Clone, Copy)]
pub(super) enum Site {
    Place(Place),
    Shared(usize),
}

impl Site {
    #[inline]
    pub fn base(self, frame: &Frame) -> *mut u8 {
        match self {
            Site::Place(place) => frame.base(place),
            Site::Shared(offset) => frame.shared.wrapping_add(offset),
        }
    }
}

/// A nest from [`FROM`] to [`TO`], and the sites that those stand for.
pub(super) struct Transfer {
    pub nest: CompiledNest,
    pub from: Site,
    pub to: Site,
}

impl Transfer {
    /// # Safety
    ///
    /// The sites hold the nest's views, and `frame` meets its needs with the shared memory after `reserved` bytes.
    pub unsafe fn run(&self, code: &Code, frame: &Frame, reserved: usize) {
        let (inputs, outputs) = (&[self.from.base(frame)], &[self.to.base(frame)]);
        let shared = frame.shared.wrapping_add(reserved);
        // SAFETY: the caller's promise.
        unsafe { self.nest.run(code, &Frame { inputs, outputs, shared, ..*frame }) }
    }
}

/// The same cells of another place.
pub(super) fn moved(access: &Access, place: Place) -> Access {
    Access { view: View { place, ..access.view.clone() }, index: access.index.clone() }
}

/// A nest that folds `read` into `write`. Where the read or the nest's bounds fail, it leaves the neutral value.
pub(super) fn fold_into(write: Access, fold: Fold, read: Access, loops: Vec<Loop>, kept: usize) -> Nest {
    let mut term = Term::default();
    let cell = term.read(0, read.view.dtype);
    let value = term.cast(cell, write.view.dtype);
    let stores = vec![Store { access: write, value, fold: Some(fold), accumulate: false }];
    Nest { loops, kept, reads: vec![read], bounds: Vec::new(), term, stores }
}

/// Makes the cells of the result neutral where `bounds` fail.
pub(super) fn mask(product: &Product, bounds: Vec<Bound>) -> Nest {
    let (cells, loops) = (moved(&product.result, TO), product.loops[..product.kept].to_vec());
    Nest { bounds, ..fold_into(cells.clone(), product.fold, cells, loops, product.kept) }
}

/// Adds the dense partial results of `layout` into the product's result.
pub(super) fn sum_of_partials(product: &Product, layout: &Layout, splits: usize) -> Nest {
    let roles = &layout.roles;
    let axes = || roles.columns.iter().chain(&roles.rows).chain(&roles.batch).rev();
    let dims: Vec<usize> = [splits].into_iter().chain(axes().map(|axis| axis.extent)).collect();
    let index =
        [product.kept].into_iter().chain(axes().map(|axis| axis.index)).map(Affine::of_loop).collect();
    let partials = Access { view: View::dense(FROM, 0, layout.dtypes[C], &dims), index };
    let loops = product.loops[..product.kept].iter().cloned().chain([splits.into()]).collect();
    let mut nest = fold_into(moved(&product.result, TO), Fold::Sum, partials, loops, product.kept);
    nest.stores[0].accumulate = product.accumulate;
    nest
}

/// Copies an operand into a dense array, whose inner axes are the depth in the order of the other operand.
pub(super) fn dense_copy(product: &Product, which: usize, mut axes: Vec<Axis>) -> Nest {
    axes.retain(|axis| axis.strides[which] != 0);
    axes.order_by(|axis| {
        (axis.index < product.kept, [1 - which, C].map(|it| axis.strides[it].unsigned_abs()))
    });
    let operand = &product.operands[which];
    let dims: Vec<usize> = axes.iter().rev().map(|axis| axis.extent).collect();
    let index = axes.iter().rev().map(|axis| Affine::of_loop(axis.index)).collect();
    let copy = Access { view: View::dense(TO, 0, operand.view.dtype, &dims), index };
    let loops = own_loops(product, &copy);
    let mut nest = fold_into(copy, product.fold, moved(operand, FROM), loops, product.loops.len());
    nest.stores[0].fold = None;
    nest
}

/// Folds all cells of one operand into one.
pub(super) fn extreme(product: &Product, operand: &Access) -> Nest {
    let cell = Access { view: View::dense(TO, 0, product.result.view.dtype, &[]), index: Vec::new() };
    fold_into(cell, product.fold, moved(operand, FROM), own_loops(product, operand), 0)
}

/// The loops of a product, of which those that `access` does not name run once.
fn own_loops(product: &Product, access: &Access) -> Vec<Loop> {
    let own = |(index, each): (usize, &Loop)| if access.names(index) { each.clone() } else { 1.into() };
    product.loops.iter().enumerate().map(own).collect()
}
