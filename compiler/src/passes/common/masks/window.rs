//! The kernels that find the first and the last block of columns in which masks may be open.

use std::cell::RefCell;

use einfach_kernels::DType;
use einfach_kernels::cost::{Machine, touched};
use einfach_kernels::ir::{
    Access, Affine, Binary, Bound, Fold, Kernel, Let, Loop, Nest, Op, Scalar, Store, Term, Val, Var, View,
};

use super::Skip;
use super::interval::Interval;
use super::mask::Mask;
use crate::graph::cell::Cell;
use crate::graph::length::as_length;
use crate::passes::common::algebra;
use crate::passes::common::draft::{Draft, Home};
use crate::passes::common::nests::{prune, whole};

/// The columns that are skipped or run together, which fill a vector.
pub(super) const BLOCK: usize = 16;

/// Where the kernels of a window stand.
pub struct Sites<'a> {
    pub draft: &'a mut Draft,
    pub home: Home,
    /// The count of each counter around them.
    pub counts: &'a [usize],
}

/// Two `i32` scalars, and the kernels that compute them. Outside `start..end` the masks are shut.
pub struct Window {
    pub kernels: Vec<Kernel>,
    pub start: View,
    pub end: View,
}

impl Skip {
    /// About how long the kernels of the window take.
    pub(super) fn time(&self, machine: &Machine) -> f64 {
        let reads = self
            .masks
            .iter()
            .flat_map(|mask| mask.nest.reads.iter().map(|read| touched(read, &mask.nest.loops)));
        let steps: f64 = self.masks.iter().map(|mask| 8.0 * machine.term(&mask.nest.term)).sum();
        let reading: f64 = reads.map(|bytes| machine.start_time + bytes * machine.byte_time(bytes)).sum();
        2.0 * machine.start_time + reading + steps * self.column.extent.div_ceil(BLOCK) as f64
    }

    /// `None` if nothing can be told of the masks.
    pub fn window(&self, sites: &mut Sites) -> Option<Window> {
        let (extent, term) = (self.column.extent, RefCell::new(Term::default()));
        let first = term.borrow_mut().index(Affine::of_loop(0) * BLOCK as i64, DType::I32);
        let first = Cell::new(&term, first);
        let mut builder = Builder { sites, term: &term, first, kernels: Vec::new(), reads: Vec::new() };
        let is_open = self.masks.iter().map(|mask| builder.may_be_open(mask)).reduce(|a, b| a & b)?;
        let last = self.column.limit.clone().unwrap_or(Affine::constant(extent as i64));
        let next = (first + BLOCK as i64).binary(Binary::Min, first.index(last, DType::I32));
        let ends =
            [is_open, first.unless(!is_open, extent as i64), next.unless(!is_open, 0)].map(Cell::value);

        let Builder { mut kernels, reads, .. } = builder;
        let mut folded = Term::default();
        let read = |into: &mut Term, read: usize| algebra::add(into, Op::Read(read), reads[read].view.dtype);
        let moved = algebra::splice(&mut folded, &term.borrow(), Affine::clone, read);
        folded.as_const(moved[ends[0].0]).is_none().then_some(())?;
        let [start, end] = [(); 2].map(|()| sites.draft.add(sites.home, DType::I32, &[]));
        let stores =
            vec![folding(&start, moved[ends[1].0], Fold::Min), folding(&end, moved[ends[2].0], Fold::Max)];
        let loops = vec![extent.div_ceil(BLOCK).into()];
        let mut nest =
            Nest { loops, reads, bounds: within(&self.column), term: folded, stores, ..Nest::default() };
        prune(&mut nest);
        kernels.push(Kernel::Nest(nest));
        Some(Window { kernels, start, end })
    }
}

/// The condition that the block of loop 0 starts before the limit of a column, if it has one.
fn within(column: &Loop) -> Vec<Bound> {
    let left = column.limit.iter().map(|limit| limit.clone() - Affine::of_loop(0) * BLOCK as i64 + -1);
    left.map(|index| Bound { index, size: Let::GREATEST_COUNT }).collect()
}

fn folding(view: &View, value: Val, fold: Fold) -> Store {
    Store { access: whole(view), value, fold: Some(fold), accumulate: false }
}

/// Writes a term over the blocks of columns, which are loop 0.
struct Builder<'a, 's, 't> {
    sites: &'a mut Sites<'s>,
    term: &'t RefCell<Term>,
    /// The first column of the block.
    first: Cell<'t>,
    /// Those that find the extremes of what the masks read.
    kernels: Vec<Kernel>,
    reads: Vec<Access>,
}

impl<'t> Builder<'_, '_, 't> {
    fn may_be_open(&mut self, Mask { nest, shut }: &Mask) -> Cell<'t> {
        let mut intervals: Vec<Interval> = Vec::new();
        for instr in &nest.term.instrs {
            let of = |value: Val| intervals[value.0];
            let interval = match &instr.op {
                Op::Read(read) => Some(self.of_read(&nest.reads[*read], &nest.loops)),
                Op::Index(index) => self.of_index(index, instr.dtype, &nest.loops),
                op if op.operands().all(|operand| of(operand).is_exact()) => {
                    let exact = self.push(op.map_operands(|operand| of(operand).least.value()), instr.dtype);
                    Some(Interval::new(exact, exact))
                }
                op => Interval::of_step(op, instr.dtype, of),
            };
            intervals.push(interval.unwrap_or_else(|| Interval::anything(self.first, instr.dtype)));
        }
        let holds = intervals[intervals.len() - 1];
        if *shut { !holds.least } else { holds.greatest }
    }

    fn push(&self, op: Op, dtype: DType) -> Cell<'t> {
        let value = algebra::add(&mut self.term.borrow_mut(), op, dtype);
        Cell::new(self.term, value)
    }

    fn read(&mut self, access: Access) -> Cell<'t> {
        let (dtype, read) = (access.view.dtype, algebra::intern(&mut self.reads, access));
        self.push(Op::Read(read), dtype)
    }

    /// `None` if the index may not fit its type.
    fn of_index(&self, index: &Affine, dtype: DType, loops: &[Loop]) -> Option<Interval<'t>> {
        let (least, greatest) = index.range(|var| match (var, as_length(var)) {
            (_, Some(length)) => self.sites.draft.lengths[&length] + 1,
            (Var::Loop(index), _) => loops[index].extent + BLOCK,
            (Var::Counter(depth), _) => self.sites.counts[depth],
        });
        (Scalar::lowest(dtype).to_i128() <= least && greatest <= Scalar::highest(dtype).to_i128())
            .then_some(())?;
        let [least, greatest] = [false, true].map(|is_greatest| {
            let end = |(number, each): (usize, &Loop)| {
                let is_last = is_greatest == (index.coefficient(Var::Loop(number)) > 0);
                match number {
                    0 => Affine::of_loop(0) * BLOCK as i64 + if is_last { BLOCK as i64 - 1 } else { 0 },
                    _ => Affine::constant(if is_last { each.extent as i64 - 1 } else { 0 }),
                }
            };
            self.push(Op::Index(index.compose(&Vec::from_iter(loops.iter().enumerate().map(end)))), dtype)
        });
        Some(Interval::new(least, greatest))
    }

    fn of_read(&mut self, access: &Access, loops: &[Loop]) -> Interval<'t> {
        let dtype = access.view.dtype;
        let is_fixed = |index: &Affine| index.terms().is_empty();
        if access.index.iter().all(is_fixed) && access.bounds().all(|bound| bound.always_holds(|_| 1)) {
            let exact = self.read(access.clone());
            return Interval::new(exact, exact);
        }
        // The loops are the block if it matters, the column within it, and the others.
        let kept = usize::from(access.names(0));
        let dims = &[loops[0].extent.div_ceil(BLOCK)][..kept];
        let own = |(number, each): (usize, &Loop)| match number {
            _ if !access.names(number) => 1,
            0 => BLOCK,
            _ => each.extent,
        };
        let extents = dims.iter().copied().chain(loops.iter().enumerate().map(own));
        let mut points: Vec<Affine> = (kept..kept + loops.len()).map(Affine::of_loop).collect();
        points[0] = points[0].clone() + Affine::of_loop(0) * (kept * BLOCK) as i64;

        let mut nest = Nest { kept, reads: vec![access.clone()], ..Nest::default() };
        nest.compose(&points);
        nest.loops = extents.map(Loop::from).collect();
        nest.bounds = if kept == 1 { within(&loops[0]) } else { Vec::new() };
        let (cell, wide) = (nest.term.read(0, dtype), if dtype.size() < 4 { DType::I32 } else { dtype });
        let cell = nest.term.cast(cell, wide);
        let [least, greatest] = [Fold::Min, Fold::Max].map(|fold| {
            let extremes = self.sites.draft.add(self.sites.home, wide, dims);
            nest.stores.push(folding(&extremes, cell, fold));
            self.read(whole(&extremes))
        });
        self.kernels.push(Kernel::Nest(nest));
        Interval::new(least.cast(dtype), greatest.cast(dtype)).provided(least.le(greatest))
    }
}
