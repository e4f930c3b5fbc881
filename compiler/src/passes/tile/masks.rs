//! Skips the part of each tile that a triangular mask removes.
//!
//! Past the diagonal the mask is constant, and so is much that follows from it: −∞ stays −∞ under a shift, its
//! exponential is 0, and 0 stays 0 in a product. If nothing from there reaches a result, the loops stop early.
//! This takes the unknown values beside the mask to be finite, so a NaN there spreads less far than it could.

use einfach_kernels::ir::{Affine, Binary, Compare, Nest, Op, Scalar, Term, Val, Var, View};
use einfach_kernels::reference;
use rustc_hash::FxHashMap;

use super::chain::{Member, names};
use super::tiling::Tiling;
use crate::passes::common::draft::buffer;

/// The points where the loop `column` is at least the loop `row` plus `distance`.
#[derive(Clone, Copy)]
struct Beyond {
    row: usize,
    column: usize,
    distance: i64,
}

/// For a comparison of the loop `row` with another: where it is constant, and its value there.
fn as_diagonal(term: &Term, op: &Op, row: usize) -> Option<(Beyond, bool)> {
    let &Op::Compare(compare @ (Compare::Lt | Compare::Le), a, b) = op else { return None };
    let (Op::Index(a), Op::Index(b)) = (term.op(a), term.op(b)) else { return None };
    // The comparison holds where this is at least 0.
    let margin = b.clone() - a.clone() + -i64::from(compare == Compare::Lt);
    let (column, step) = margin.loops().find(|&(index, _)| index != row)?;
    match (margin.terms().len(), margin.coefficient(Var::Loop(row)), step) {
        (2, 1, -1) => Some((Beyond { row, column, distance: margin.offset + 1 }, false)),
        (2, -1, 1) => Some((Beyond { row, column, distance: -margin.offset }, true)),
        _ => None,
    }
}

/// The loops that may stop early: a member, its loop, and the limit. `is_local` tells the buffers of one tile.
pub(super) fn limits(
    members: &[Member],
    tiling: &Tiling,
    depth: usize,
    is_local: impl Fn(&View) -> bool,
) -> Vec<(usize, usize, Affine)> {
    for (position, axis) in tiling.axes.iter().enumerate() {
        for (number, Member { nest, .. }) in members.iter().enumerate() {
            for (beyond, _) in nest
                .term
                .instrs
                .iter()
                .filter_map(|instr| as_diagonal(&nest.term, &instr.op, axis.loops[number]))
            {
                let is_cut = tiling.axes.iter().any(|axis| axis.loops[number] == beyond.column);
                let label = tiling.labels.of_loop[number][beyond.column];
                if !is_cut
                    && let Some(loops) =
                        skippable(members, tiling, &axis.loops, label, beyond.distance, &is_local)
                {
                    let tile = axis.tile as i64;
                    let limit =
                        Affine::from(Var::Counter(depth + position)) * tile + (tile - 1 + beyond.distance);
                    return loops.into_iter().map(|(member, index)| (member, index, limit.clone())).collect();
                }
            }
        }
    }
    Vec::new()
}

/// The loops with this label, if none matters from `distance` past each member's loop in `rows`.
fn skippable(
    members: &[Member],
    tiling: &Tiling,
    rows: &[usize],
    label: usize,
    distance: i64,
    is_local: impl Fn(&View) -> bool,
) -> Option<Vec<(usize, usize)>> {
    let (mut loops, mut known) = (Vec::new(), FxHashMap::default());
    for (number, Member { nest, .. }) in members.iter().enumerate() {
        if !tiling.labels.of_loop[number].contains(&label) {
            continue;
        }
        let column = tiling.labels.loop_of(number, label).filter(|_| !tiling.labels.shifted[label])?;
        let values = values_beyond(nest, Beyond { row: rows[number], column, distance }, &known);
        for store in &nest.stores {
            let (value, view, keeps_column) =
                (values[store.value.0], &store.access.view, names(&store.access, column));
            if keeps_column && is_local(view) {
                known.extend(value.filter(|_| store.fold.is_none()).map(|value| (buffer(view), value)));
                continue;
            }
            let accumulates = !tiling.folded_axes(number, &store.access).is_empty()
                && !tiling.has_partials(number, &store.access);
            if value?.to_f64() != store.fold?.neutral(view.dtype).to_f64() || (keeps_column && !accumulates) {
                return None;
            }
        }
        loops.push((number, column));
    }
    Some(loops)
}

/// The value of each step past a diagonal, where it is one constant.
fn values_beyond(nest: &Nest, region: Beyond, known: &FxHashMap<usize, Scalar>) -> Vec<Option<Scalar>> {
    use Binary::{Add, Div, Mul, MulOrZero, Sub};
    let mut values: Vec<Option<Scalar>> = Vec::new();
    for instr in &nest.term.instrs {
        let number = |value: Val| values[value.0].map(Scalar::to_f64);
        let scalar = |number: f64| Some(Scalar::from_f64(instr.dtype, number));
        let value = match instr.op {
            Op::Const(constant) => Some(constant),
            Op::Read(read) => known.get(&buffer(&nest.reads[read].view)).copied(),
            Op::Index(_) => None,
            ref op if op.operands().all(|operand| values[operand.0].is_some()) => {
                Some(reference::apply(op, instr.dtype, |operand| values[operand.0].expect("all are known")))
            }
            Op::Compare(..) => as_diagonal(&nest.term, &instr.op, region.row)
                .filter(|(own, _)| own.column == region.column && own.distance <= region.distance)
                .and_then(|(_, holds)| scalar(f64::from(holds))),
            Op::Select(condition, then, otherwise) => match number(condition) {
                Some(condition) => values[if condition != 0.0 { then } else { otherwise }.0],
                None => values[then.0].filter(|_| number(then) == number(otherwise)),
            },
            Op::Binary(op, a, b) => match (op, number(a), number(b)) {
                (Mul | MulOrZero | Div, Some(0.0), _) | (Mul | MulOrZero, _, Some(0.0)) => scalar(0.0),
                (Add | Sub, Some(infinite), _) | (Add, _, Some(infinite)) if infinite.is_infinite() => {
                    scalar(infinite)
                }
                _ => None,
            },
            _ => None,
        };
        values.push(value);
    }
    values
}
