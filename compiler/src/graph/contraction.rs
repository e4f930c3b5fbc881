//! The contraction: the primitive that products, windows, views and pointwise work all are.

use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, Bound, Fold, Let, Op, Term, Val, Var};

use super::{Graph, Id};

/// Which of the points that tie for a max or a min get its gradient.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Ties {
    /// Each gets the whole of it.
    #[default]
    All,
    /// The first, in the order of the loops.
    First,
    /// They share it evenly.
    Shared,
}

/// At each point of the loops: read one cell of each input, compute a term, and fold it into one cell of the result.
///
/// A point is skipped if a bound fails, or a read or the write falls outside its array. A cell that gets no term
/// holds the fold's neutral value. A result of half precision has at most one point for each cell.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Contraction {
    /// The extent of each loop.
    pub loops: Vec<usize>,
    /// The index map of each input.
    pub reads: Vec<Vec<Affine>>,
    /// Further conditions on a point.
    pub bounds: Vec<Bound>,
    /// Cells whose points fail one of these need not be computed, and may hold anything. See [`below`](super::length::below).
    pub wanted: Vec<Bound>,
    /// The computation at a point.
    pub term: Term,
    /// The value of `term` that is folded.
    pub value: Val,
    /// The fold.
    pub fold: Fold,
    /// The index map of the result.
    pub write: Vec<Affine>,
    /// Who wins a tie.
    pub ties: Ties,
    /// Whether this is an inner step of a longer max or min, so that a cell stands for all the points that tie in it.
    pub partial: bool,
}

/// The conditions under which `index` lies inside `dims`.
pub fn inside<'a>(index: &'a [Affine], dims: &'a [usize]) -> impl Iterator<Item = Bound> + 'a {
    index.iter().zip(dims).map(|(index, &size)| Bound { index: index.clone(), size })
}

impl Contraction {
    /// A sum with no term yet.
    pub fn new(loops: Vec<usize>, reads: Vec<Vec<Affine>>, write: Vec<Affine>) -> Contraction {
        let (bounds, term, fold, ties) = (Vec::new(), Term::default(), Fold::Sum, Ties::All);
        Contraction {
            loops,
            reads,
            bounds,
            wanted: Vec::new(),
            term,
            value: Val(0),
            fold,
            write,
            ties,
            partial: false,
        }
    }

    /// A copy of the cells at `index` of one input.
    pub fn view(dtype: DType, dims: &[usize], index: Vec<Affine>) -> Contraction {
        let mut view = Contraction::new(dims.to_vec(), vec![index], Affine::identity(dims.len()));
        view.value = view.term.read(0, dtype);
        view
    }

    /// The extent of a loop, for the methods of [`Affine`].
    pub fn extent(&self, var: Var) -> usize {
        match var {
            Var::Loop(index) => self.loops[index],
            Var::Counter(_) => Let::GREATEST_COUNT,
        }
    }

    /// Whether a bound fails at some point.
    pub fn can_fail(&self, bound: &Bound) -> bool {
        !bound.always_holds(|var| self.extent(var))
    }

    /// The conditions under which `index` lies inside `dims` that fail at some point.
    pub fn guards(&self, index: &[Affine], dims: &[usize]) -> Vec<Bound> {
        inside(index, dims).filter(|bound| self.can_fail(bound)).collect()
    }

    /// Whether every cell of the result gets exactly one point: the one with its own indices.
    pub fn is_pointwise(&self, graph: &Graph, inputs: &[Id], dims: &[usize]) -> bool {
        let in_place = |(axis, index): (usize, &Affine)| index.as_loop() == Some(axis);
        let unguarded =
            |(index, &input): (&Vec<Affine>, &Id)| self.guards(index, graph.dims(input)).is_empty();
        self.loops == dims
            && self.bounds.is_empty()
            && self.write.iter().enumerate().all(in_place)
            && self.reads.iter().zip(inputs).all(unguarded)
    }

    /// Whether pointwise work reads each cell of an input at its own place.
    pub fn reads_in_place(&self, graph: &Graph, inputs: &[Id], read: usize) -> bool {
        let in_place =
            |(axis, index): (usize, &Affine)| self.loops[axis] == 1 || index.as_loop() == Some(axis);
        graph.dims(inputs[read]) == self.loops && self.reads[read].iter().enumerate().all(in_place)
    }

    /// Every index expression but those of the write.
    pub fn expressions(&self) -> impl Iterator<Item = &Affine> {
        let in_term = self.term.instrs.iter().filter_map(|instr| match &instr.op {
            Op::Index(index) => Some(index),
            _ => None,
        });
        self.reads.iter().flatten().chain(self.bounds.iter().map(|bound| &bound.index)).chain(in_term)
    }

    /// Moves to new loops, given each old loop as an expression of them.
    pub fn change_loops(&mut self, loops: Vec<usize>, old: &[Affine]) {
        let in_term = self.term.instrs.iter_mut().filter_map(|instr| match &mut instr.op {
            Op::Index(index) => Some(index),
            _ => None,
        });
        let in_bounds = self.bounds.iter_mut().chain(&mut self.wanted).map(|bound| &mut bound.index);
        for index in self.reads.iter_mut().flatten().chain(&mut self.write).chain(in_bounds).chain(in_term) {
            *index = index.compose(old);
        }
        self.loops = loops;
    }

    /// Keeps the loops in `order`, in that order, and fixes the others at 0.
    pub fn select_loops(&mut self, order: &[usize]) {
        let old = Affine::renumbering(order, self.loops.len());
        self.change_loops(order.iter().map(|&index| self.loops[index]).collect(), &old);
    }

    /// Makes two loops of one, the second of which has the extent `inner`. The first is rounded up.
    pub fn split_loop(&mut self, index: usize, inner: usize) {
        let mut loops = self.loops.clone();
        loops.splice(index..=index, [self.loops[index].div_ceil(inner), inner]);
        let mut old = Affine::identity(loops.len());
        old[index] = Affine::of_loop(index) * inner as i64 + old.remove(index + 1);
        self.change_loops(loops, &old);
    }

    /// Appends a loop, and gives its position.
    pub fn add_loop(&mut self, extent: usize) -> Affine {
        self.loops.push(extent);
        Affine::of_loop(self.loops.len() - 1)
    }

    /// Replaces a loop by an expression of the others, and skips the points where that is out of the loop's range.
    pub fn eliminate(&mut self, index: usize, with: Affine) {
        self.bounds.push(Bound { index: Affine::of_loop(index), size: self.loops[index] });
        let (mut loops, mut old) = (self.loops.clone(), Affine::identity(self.loops.len()));
        (loops[index], old[index]) = (1, with);
        self.change_loops(loops, &old);
    }

    /// Keeps only the points where `mismatch` is 0. If it can, it solves that for one of the first `solvable` loops.
    pub fn require_zero(&mut self, mismatch: Affine, solvable: usize) {
        let solved = mismatch.loops().find(|&(index, step)| index < solvable && step.abs() == 1);
        match solved {
            Some((index, step)) => self.eliminate(index, Affine::of_loop(index) - mismatch * step),
            None => self.bounds.push(Bound { index: mismatch, size: 1 }),
        }
    }

    /// Writes 0 for every loop of one iteration.
    pub fn fix_unit_loops(&mut self) {
        if self.loops.contains(&1) {
            let position =
                |(index, &extent)| if extent == 1 { Affine::default() } else { Affine::of_loop(index) };
            let old: Vec<Affine> = self.loops.iter().enumerate().map(position).collect();
            self.change_loops(self.loops.clone(), &old);
        }
    }

    /// Reads one more input, and returns its cell.
    pub fn read_also(&mut self, graph: &Graph, inputs: &mut Vec<Id>, input: Id, index: Vec<Affine>) -> Val {
        inputs.push(input);
        self.reads.push(index);
        self.term.read(inputs.len() - 1, graph.dtype(input))
    }

    /// Drops the steps and inputs that `value` does not need. The padding of a dropped input still skips points.
    pub fn prune(&mut self, graph: &Graph, inputs: &mut Vec<Id>) {
        let used = self.term.prune([&mut self.value], inputs.len());
        for (read, _) in used.iter().enumerate().filter(|(_, used)| !**used) {
            let guards = self.guards(&self.reads[read], graph.dims(inputs[read]));
            self.bounds.extend(guards);
        }
        let (mut for_inputs, mut for_reads) = (used.iter(), used.iter());
        inputs.retain(|_| for_inputs.next() == Some(&true));
        self.reads.retain(|_| for_reads.next() == Some(&true));
    }
}
