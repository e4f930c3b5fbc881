//! Sees a loop around one nest as a nest with one more loop, which runs innermost and in order.
//!
//! That is right where each point of the nest keeps to its own cells. A cell that is the same in every round can then
//! stay in a register from the first round to the last.

use crate::cost::FARTHEST_ROUND;
use crate::ir::{Access, Affine, Kernel, Loop, Nest, Var, View};

/// How many rounds a loop with a flag is taken to run.
const USUAL_ROUNDS: usize = 64;

/// What ends the last loop of a nest, whose stores do not fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounds {
    Counted,
    /// It runs once, and again for as long as the store of this number is true.
    While(usize),
}

/// The nest that does all the work of a loop. `counters` has the counts of the repeats around that.
pub fn as_nest(kernel: &Kernel, counters: &[usize]) -> Option<(Nest, Rounds)> {
    let [&[Kernel::Nest(ref body)]] = kernel.bodies()[..] else { return None };
    let (mut nest, round) = (body.clone(), body.loops.len());
    let is_plain = |each: &Loop| each.extent > 0 && each.limit.is_none();
    (nest.kept == round && nest.loops.iter().all(is_plain)).then_some(())?;
    let (last, rounds) = match kernel {
        Kernel::Repeat(repeat) if !repeat.parallel && repeat.count > 1 => {
            let as_loop = |var| if var == Var::Counter(counters.len()) { Var::Loop(round) } else { var };
            nest.visit_indices(&mut |index| *index = index.substitute(|var| as_loop(var).into()));
            (Loop { extent: repeat.count, limit: repeat.limit.clone() }, Rounds::Counted)
        }
        Kernel::While { flag, .. } if nest.loops.iter().all(|each| each.extent == 1) => {
            let is_flag =
                |view: &View| view.cells() == 1 && bytes(view) == bytes(flag) && view.place == flag.place;
            let flag = nest
                .stores
                .iter()
                .position(|store| is_flag(&store.access.view) && store.access.view.dtype == flag.dtype)?;
            (USUAL_ROUNDS.into(), Rounds::While(flag))
        }
        _ => return None,
    };
    nest.loops.push(last);
    let bounds = nest.accesses().flat_map(Access::bounds).chain(nest.bounds.iter().cloned());
    let is_near = |access: &Access| {
        let step = address(access).coefficient(Var::Loop(round));
        step.unsigned_abs() <= FARTHEST_ROUND as u64
    };
    let fits = nest.fallible(bounds, counters).is_empty()
        && nest.stores.iter().all(|store| store.fold.is_none())
        && nest.accesses().all(is_near)
        && keeps_to_own_cells(&nest);
    fits.then_some((nest, rounds))
}

/// In bytes from the start of its place.
fn address(access: &Access) -> Affine {
    access.address() * access.view.dtype.size() as i64 + access.view.start as i64
}

/// The first and the last byte of a view that has cells.
fn bytes(view: &View) -> (i128, i128) {
    let whole = Access { view: view.clone(), index: Affine::identity(view.dims.len()) };
    let (first, last) =
        address(&whole).range(|var| if let Var::Loop(axis) = var { view.dims[axis] } else { 1 });
    (first, last + view.dtype.size() as i128 - 1)
}

/// Whether each cell that is written is touched by one point alone, and is read only if every round writes it.
fn keeps_to_own_cells(nest: &Nest) -> bool {
    let round = Var::Loop(nest.kept);
    let all: Vec<_> = nest.accesses().map(|it| (&it.view, bytes(&it.view), address(it))).collect();
    all.iter().enumerate().skip(nest.reads.len()).all(|(number, (view, span, own))| {
        let step = i128::from(own.coefficient(round));
        let (least, greatest) = own.range(|var| match var {
            Var::Loop(index) if var != round => nest.loops[index].extent,
            _ => 1,
        });
        all.iter().enumerate().all(|(position, (other, reach, address))| {
            if other.place != view.place || reach.1 < span.0 || span.1 < reach.0 {
                return true;
            }
            let (is_read, distance) =
                (position < nest.reads.len(), i128::from(address.offset - own.offset).abs());
            let is_alike = address.terms() == own.terms() && other.dtype == view.dtype;
            is_alike
                && match is_read {
                    true => step == 0 && !nest.term.looks_up(position),
                    false if step == 0 => distance > 0 || position == number,
                    false => distance + greatest - least < step.abs(),
                }
        })
    })
}
