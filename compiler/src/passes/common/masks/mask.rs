//! A condition in a term, in a form that is the same in every nest that computes it.

use einfach_kernels::DType;
use einfach_kernels::ir::{Access, Affine, Let, Loop, Nest, Op, Val};

use super::window::BLOCK;
use crate::passes::common::algebra::intern;

/// A bool that depends on a loop, its *column*, and the value that it has where it is shut.
#[derive(Clone, PartialEq)]
pub(super) struct Mask {
    /// The bool is the last step, and the column is loop 0. It has no stores.
    pub nest: Nest,
    pub shut: bool,
}

impl Mask {
    /// Every way to see a condition of a nest as a mask, and the loop that is then its column.
    pub fn all_of(nest: &Nest) -> Vec<(usize, Mask)> {
        let is_long =
            |&column: &usize| (2 * BLOCK..Let::GREATEST_COUNT - BLOCK).contains(&nest.loops[column].extent);
        let mut masks = Vec::new();
        for value in conditions(nest) {
            for column in (0..nest.loops.len()).filter(is_long) {
                let Some(condition) = Mask::condition(nest, value, column) else { continue };
                masks.extend([false, true].map(|shut| (column, Mask { nest: condition.clone(), shut })));
            }
        }
        masks
    }

    /// The steps of a nest that are this mask, along the loop `column`.
    pub fn steps_in(&self, nest: &Nest, column: usize) -> Vec<Val> {
        let is_alike = |&value: &Val| Mask::condition(nest, value, column).as_ref() == Some(&self.nest);
        if nest.loops[column] == self.nest.loops[0] {
            conditions(nest).into_iter().filter(is_alike).collect()
        } else {
            Vec::new()
        }
    }

    /// What a bool is computed from, if that names `column` and no large array of floats, which would be data.
    fn condition(nest: &Nest, mut value: Val, column: usize) -> Option<Nest> {
        let mut term = nest.term.clone();
        let used = term.prune([&mut value], nest.reads.len());
        let reads = nest.reads.iter().zip(used).filter(|(_, used)| *used).map(|(read, _)| read.clone());
        let mut condition = Nest { term, reads: reads.collect(), ..Nest::default() };
        let is_data = |read: &Access| {
            let (dtype, long) = (read.view.dtype, |&(index, _): &(usize, i64)| nest.loops[index].extent > 1);
            dtype != dtype.arithmetic() || dtype.is_float() && read.address().loops().filter(long).count() > 1
        };
        if condition.reads.iter().any(is_data) || condition.term.lookups().next().is_some() {
            return None;
        }
        let (mut named, mut has_column) = (vec![column], false);
        condition.visit_indices(&mut |index| {
            for (index, _) in index.loops().filter(|&(index, _)| nest.loops[index].extent > 1) {
                has_column |= intern(&mut named, index) == 0;
            }
        });
        condition.compose(&Affine::renumbering(&named, nest.loops.len()));
        condition.loops = named.iter().map(|&index| Loop::from(nest.loops[index].extent)).collect();
        condition.loops[0] = nest.loops[column].clone();
        has_column.then_some(condition)
    }
}

/// The bools that choose between two values, or become a number.
fn conditions(nest: &Nest) -> Vec<Val> {
    let mut found = Vec::new();
    for instr in &nest.term.instrs {
        if let Op::Select(value, ..) | Op::Cast(value) = instr.op
            && nest.term.dtype(value) == DType::Bool
        {
            intern(&mut found, value);
        }
    }
    found
}
