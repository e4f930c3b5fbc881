//! Follows the constants that a shut mask gives forwards, and what is then not needed backwards.

use einfach_kernels::ir::{Access, Affine, Binary, Nest, Op, Scalar, Store, Val, Var, View};
use einfach_kernels::{DType, reference};
use rustc_hash::FxHashMap;

use super::Search;
use super::mask::Mask;
use crate::passes::common::draft::buffer;

/// The loops that need only run inside the window of a mask.
#[derive(Clone, Default, PartialEq)]
pub struct Narrowing {
    /// Each member that has one, and its loop, in order.
    pub loops: Vec<(usize, usize)>,
    /// The results that must first be filled with what they hold outside the window.
    pub fills: Vec<(View, Scalar)>,
    /// Whether every member that meets the mask or its constants is among them.
    pub is_complete: bool,
}

/// How the column runs through an array: its axis, and the position there of column 0.
#[derive(Clone, PartialEq)]
struct Course {
    view: View,
    axis: usize,
    start: Affine,
}

impl Course {
    /// The course of a loop, if it runs along one axis of an access, and has that to itself.
    fn of(access: &Access, column: usize) -> Option<Course> {
        let mut axes =
            (0..access.index.len()).filter(|&axis| access.index[axis].coefficient(Var::Loop(column)) != 0);
        let axis = axes.next().filter(|_| axes.next().is_none())?;
        let start = access.index[axis].clone() - Affine::of_loop(column);
        let is_alone = start.loops().next().is_none();
        is_alone.then(|| Course { view: access.view.clone(), axis, start })
    }

    /// The loop that has this course in an access.
    fn loop_in(&self, access: &Access) -> Option<usize> {
        let (column, _) = access.index.get(self.axis)?.loops().next()?;
        (Course::of(access, column).as_ref() == Some(self)).then_some(column)
    }
}

/// A member's column, and the constant that it gives each store outside the window.
type Outside = (usize, Vec<Option<Scalar>>);

impl Search<'_> {
    pub(super) fn narrow(&self, mask: &Mask) -> Option<Narrowing> {
        let outsides = self.constants(mask);
        let mut narrowing = Narrowing { is_complete: true, ..Narrowing::default() };
        // The course of all the readers so far, if they all are narrowed.
        let mut needs: FxHashMap<usize, Option<Course>> =
            mask.nest.reads.iter().map(|read| (buffer(&read.view), None)).collect();
        for (number, (member, outside)) in self.members.iter().zip(outsides).enumerate().rev() {
            let Some(nest) = member.as_ref().map(|member| &member.nest) else { continue };
            let needed = |store: &Store| {
                let course = needs.get(&buffer(&store.access.view))?.as_ref();
                course.filter(|course| (self.is_local)(&course.view))?.loop_in(&store.access)
            };
            let column =
                outside.as_ref().map(|outside| outside.0).or_else(|| nest.stores.iter().find_map(needed));
            let fills =
                column.filter(|&column| nest.loops[column] == mask.nest.loops[0]).and_then(|column| {
                    let mut fills = Vec::new();
                    for (position, store) in
                        nest.stores.iter().enumerate().filter(|(_, store)| needed(store) != Some(column))
                    {
                        let value = outside.as_ref()?.1[position]?;
                        let has_cells = !store.accumulate && store.access.names(column);
                        if store.fold.is_some_and(|fold| fold.neutral(value.dtype).to_f64() != value.to_f64())
                            || has_cells && (!self.may_fill || (self.is_local)(&store.access.view))
                        {
                            return None;
                        }
                        fills.extend(has_cells.then(|| (store.access.view.clone(), value)));
                    }
                    Some(fills)
                });
            let column = column.filter(|_| fills.is_some());
            for read in &nest.reads {
                let course = column.and_then(|column| Course::of(read, column));
                let need = needs.entry(buffer(&read.view)).or_insert(course.clone());
                *need = need.take().filter(|need| Some(need) == course.as_ref());
            }
            narrowing.is_complete &= outside.is_none() || column.is_some();
            narrowing.loops.extend(column.map(|column| (number, column)));
            narrowing.fills.extend(fills.into_iter().flatten());
        }
        narrowing.loops.reverse();
        (!narrowing.loops.is_empty()).then_some(narrowing)
    }

    /// What each member that meets the mask, or a constant that follows from it, computes outside the window.
    fn constants(&self, mask: &Mask) -> Vec<Option<Outside>> {
        let mut known: FxHashMap<usize, (Course, Scalar)> = FxHashMap::default();
        let mut outside = |nest: &Nest| {
            let known_in = |read: &Access| {
                let (course, value) = known.get(&buffer(&read.view))?;
                Some((course.loop_in(read)?, *value))
            };
            let reads: Vec<_> = nest.reads.iter().map(known_in).collect();
            let own = || (0..nest.loops.len()).find(|&column| !mask.steps_in(nest, column).is_empty());
            let column = reads.iter().flatten().map(|read| read.0).next().or_else(own)?;
            let shut = mask.steps_in(nest, column);
            let values = constant_steps(nest, |step, op| match op {
                Op::Read(read) if !shut.contains(&step) => {
                    reads[*read].filter(|read| read.0 == column).map(|read| read.1)
                }
                _ => shut.contains(&step).then_some(Scalar { dtype: DType::Bool, bits: mask.shut.into() }),
            });
            let values: Vec<_> = nest.stores.iter().map(|store| values[store.value.0]).collect();
            // A point that is skipped leaves a fold neutral, whatever the term.
            for (store, &value) in nest.stores.iter().zip(&values).filter(|(store, _)| !store.accumulate) {
                let is_kept =
                    |value: &Scalar| store.fold.is_none_or(|fold| fold.neutral(value.dtype) == *value);
                if let (Some(course), Some(value)) =
                    (Course::of(&store.access, column), value.filter(is_kept))
                {
                    known.insert(buffer(&store.access.view), (course, value));
                }
            }
            Some((column, values))
        };
        self.members.iter().map(|member| outside(&member.as_ref()?.nest)).collect()
    }
}

/// The value of each step where it is one constant, given those of some.
fn constant_steps(nest: &Nest, given: impl Fn(Val, &Op) -> Option<Scalar>) -> Vec<Option<Scalar>> {
    use Binary::{Add, And, Div, Mul, MulOrZero, Or, Sub};
    let mut values: Vec<Option<Scalar>> = Vec::new();
    for (step, instr) in nest.term.instrs.iter().enumerate() {
        let number = |value: Val| values[value.0].map(Scalar::to_f64);
        let scalar = |number: f64| Some(Scalar::from_f64(instr.dtype, number));
        let value = given(Val(step), &instr.op).or_else(|| match instr.op {
            Op::Read(_) | Op::Lookup { .. } | Op::Index(_) => None,
            ref op if op.operands().all(|operand| values[operand.0].is_some()) => {
                Some(reference::apply(op, instr.dtype, |operand| values[operand.0].expect("all are known")))
            }
            Op::Select(condition, then, otherwise) => match number(condition) {
                Some(condition) => values[if condition != 0.0 { then } else { otherwise }.0],
                None => values[then.0].filter(|_| number(then) == number(otherwise)),
            },
            Op::Binary(op, a, b) => match (op, number(a), number(b)) {
                (Mul | MulOrZero | Div | And, Some(0.0), _) | (Mul | MulOrZero | And, _, Some(0.0)) => {
                    scalar(0.0)
                }
                (Or, Some(1.0), _) | (Or, _, Some(1.0)) if instr.dtype == DType::Bool => scalar(1.0),
                (Add | Sub, Some(infinite), _) | (Add, _, Some(infinite)) if infinite.is_infinite() => {
                    scalar(infinite)
                }
                _ => None,
            },
            _ => None,
        });
        values.push(value);
    }
    values
}
