//! Runs kernels on symbols, so that what they leave in memory becomes the values of one term.

use std::collections::{BTreeMap, BTreeSet};

use einfach_kernels::DType;
use einfach_kernels::cost::Machine;
use einfach_kernels::ir::{
    Access, Affine, Binary, Bound, Compare, Fold, Indexed, Kernel, Nest, Op, Scalar, Store, Term, Val, Var,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::cells;
use crate::passes::common::algebra;
use crate::passes::common::draft::{Buffer, buffer};
use crate::passes::common::nests::prune;

/// The most steps of a term, which keeps it quick to compile.
const MOST_STEPS: usize = 6000;
/// The most cells that a kernel makes for each lane, and that a position from data chooses between.
const MOST_CELLS: usize = 64;
/// How many terms of a fold wait for each other. Such runs are folded in pairs.
const RUN: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub machine: &'a Machine,
    pub buffers: &'a [Buffer],
    /// The buffers that the loop writes.
    pub changing: &'a FxHashSet<usize>,
    /// The counts of the counters around the kernels.
    pub counts: &'a [usize],
    /// The extents of the loops that stay.
    pub lanes: &'a [usize],
}

/// How the kernels touch a buffer.
struct Pattern {
    /// The terms that all its addresses have, if each lane keeps to cells of its own. Their offsets then tell the
    /// cells apart.
    terms: Option<Vec<(Var, i64)>>,
    is_written: bool,
}

pub(super) struct Trace<'a> {
    setting: Setting<'a>,
    /// The rounds of the repeats that are being unrolled.
    rounds: Vec<i64>,
    term: Term,
    steps: FxHashMap<(Op, DType), Val>,
    reads: Vec<Access>,
    /// The number of each read.
    numbers: FxHashMap<Access, usize>,
    patterns: FxHashMap<usize, Pattern>,
    /// The cells that have been written, by their buffer and offset.
    cells: BTreeMap<(usize, i64), (Access, Val)>,
}

/// Each method that gives `None` leaves the trace unusable.
impl<'a> Trace<'a> {
    /// The trace of as many of `kernels` as it can follow in less time than they take, and their number.
    pub fn longest(setting: Setting<'a>, kernels: &[Kernel]) -> (Trace<'a>, usize) {
        let (rounds, term, steps, reads, numbers, patterns, cells) = Default::default();
        let mut trace = Trace { setting, rounds, term, steps, reads, numbers, patterns, cells };
        match kernels.iter().position(|kernel| trace.kernel(kernel).is_none()) {
            Some(failed) => Trace::longest(setting, &kernels[..failed]),
            None => (trace, kernels.len()),
        }
    }

    /// The nest that stores the buffers which other kernels see, and those which it reads in the next round.
    pub fn into_nest(self, is_seen: impl Fn(usize) -> bool) -> Nest {
        let loops: Vec<_> = self.setting.lanes.iter().map(|&extent| extent.into()).collect();
        let whole = Nest { kept: loops.len(), loops, reads: self.reads, term: self.term, ..Nest::default() };
        let written: BTreeSet<usize> = self.cells.keys().map(|key| key.0).collect();
        let mut stored: BTreeSet<usize> = written.iter().copied().filter(|&it| is_seen(it)).collect();
        loop {
            let cells = self.cells.iter().filter(|(key, _)| stored.contains(&key.0));
            let store = |(_, (access, value)): (_, &(Access, Val))| Store {
                access: access.clone(),
                value: *value,
                fold: None,
                accumulate: false,
            };
            let mut nest = Nest { stores: cells.map(store).collect(), ..whole.clone() };
            prune(&mut nest);
            let count = stored.len();
            stored.extend(nest.reads.iter().map(|read| buffer(&read.view)).filter(|it| written.contains(it)));
            if stored.len() == count {
                return nest;
            }
        }
    }

    fn kernels(&mut self, kernels: &[Kernel]) -> Option<()> {
        kernels.iter().try_for_each(|kernel| self.kernel(kernel))
    }

    fn kernel(&mut self, kernel: &Kernel) -> Option<()> {
        let time = || self.setting.machine.time(kernel);
        match kernel {
            Kernel::Nest(nest) => self.nest(nest, time()),
            Kernel::Product(product) => {
                let time = time();
                self.nest(&product.to_nest(), time)?;
                product.epilogue.iter().try_for_each(|epilogue| self.nest(epilogue, time))
            }
            Kernel::Scatter(indexed) => self.scatter(indexed, false, time()),
            Kernel::ScatterAdd(indexed) => self.scatter(indexed, true, time()),
            Kernel::Repeat(repeat) if repeat.limit.is_none() && repeat.count <= MOST_CELLS => {
                (0..repeat.count as i64).try_for_each(|round| {
                    self.rounds.push(round);
                    self.kernels(&repeat.body)?;
                    self.rounds.pop().map(drop)
                })
            }
            Kernel::If { flag, then, otherwise } => {
                let index = vec![Affine::default(); flag.dims.len()];
                let holds = self.read(Access { view: flag.clone(), index })?;
                self.branch(holds, then, otherwise)
            }
            _ => None,
        }
    }

    /// Computes both sides, and chooses between their cells.
    fn branch(&mut self, holds: Val, then: &[Kernel], otherwise: &[Kernel]) -> Option<()> {
        let before = self.cells.clone();
        self.kernels(then)?;
        let first = std::mem::replace(&mut self.cells, before.clone());
        self.kernels(otherwise)?;
        let second = std::mem::replace(&mut self.cells, before);
        let either: BTreeMap<_, _> = first.iter().chain(&second).map(|(key, cell)| (key, &cell.0)).collect();
        for (key, access) in either {
            let [a, b] = [&first, &second].map(|side| side.get(key).map(|cell| cell.1));
            let [a, b] = [a, b].map(|value| value.or_else(|| self.read(access.clone())));
            let chosen = self.select(holds, a?, b?)?;
            self.write(access.clone(), chosen)?;
        }
        Some(())
    }

    /// The points of some loops, in row-major order. Those of the first `kept` that are the lanes stay loops.
    /// It is `None` if `steps` more at each would take longer than `time`, or be too many.
    fn points(
        &self,
        extents: &[usize],
        kept: usize,
        steps: (&Term, f64),
        time: f64,
    ) -> Option<Vec<Vec<Affine>>> {
        let Setting { machine, lanes, .. } = self.setting;
        let mut free = 0..kept;
        let own: Option<Vec<usize>> =
            lanes.iter().map(|&lane| free.find(|&index| extents[index] == lane)).collect();
        let (mut first, mut extents) = (vec![Affine::default(); extents.len()], extents.to_vec());
        for (lane, index) in own.into_iter().flatten().enumerate() {
            (first[index], extents[index]) = (Affine::of_loop(lane), 1);
        }
        let count = cells(&extents);
        let is_quick = count as f64 * machine.term_on(steps.0, steps.1, cells(lanes)) <= time;
        let is_short =
            self.term.instrs.len().saturating_add(count.saturating_mul(steps.0.instrs.len())) <= MOST_STEPS;
        let point = |mut number: usize| {
            let mut point = first.clone();
            for (position, &extent) in point.iter_mut().zip(&extents).rev() {
                (position.offset, number) = ((number % extent) as i64, number / extent);
            }
            point
        };
        (is_quick && is_short && count > 0 && cells(&extents[..kept]) <= MOST_CELLS)
            .then(|| (0..count).map(point).collect())
    }

    fn nest(&mut self, nest: &Nest, time: f64) -> Option<()> {
        nest.loops.iter().all(|each| each.limit.is_none()).then_some(())?;
        let extents: Vec<usize> = nest.loops.iter().map(|each| each.extent).collect();
        let points = self.points(&extents, nest.kept, (&nest.term, 0.5), time)?;
        for points in points.chunks(cells(&extents[nest.kept..])) {
            let mut terms = vec![Vec::new(); nest.stores.len()];
            for point in points {
                if !self.hold(
                    nest.reads.iter().flat_map(Access::bounds).chain(nest.bounds.iter().cloned()),
                    point,
                )? {
                    continue;
                }
                let values = self.evaluate(nest, point)?;
                for (store, terms) in nest.stores.iter().zip(&mut terms) {
                    terms.push(values[store.value.0]);
                    if store.fold.is_none() && self.hold(store.access.bounds(), point)? {
                        self.write(self.at(&store.access, point), values[store.value.0])?;
                    }
                }
            }
            for (Store { access, fold, accumulate, .. }, mut terms) in nest.stores.iter().zip(terms) {
                if let Some(fold) = *fold
                    && self.hold(access.bounds(), &points[0])?
                {
                    let cell = self.at(access, &points[0]);
                    if *accumulate {
                        terms.push(self.read(cell.clone())?);
                    }
                    let total = self.fold(fold, access.view.dtype, &terms);
                    self.write(cell, total)?;
                }
            }
        }
        Some(())
    }

    fn evaluate(&mut self, nest: &Nest, point: &[Affine]) -> Option<Vec<Val>> {
        let mut values: Vec<Val> = Vec::with_capacity(nest.term.instrs.len());
        for instr in &nest.term.instrs {
            values.push(match instr.op {
                Op::Read(read) => self.read(self.at(&nest.reads[read], point))?,
                Op::Lookup { read, axis, position } => {
                    self.look_up(self.at(&nest.reads[read], point), axis, values[position.0])?
                }
                Op::Index(ref index) => self.add(Op::Index(self.index(index, point)), instr.dtype),
                ref op => self.add(op.map_operands(|operand| values[operand.0]), instr.dtype),
            });
        }
        Some(values)
    }

    fn fold(&mut self, fold: Fold, dtype: DType, terms: &[Val]) -> Val {
        let op = if (fold, dtype) == (Fold::Sum, DType::Bool) { Binary::Or } else { fold.binary() };
        if terms.len() > RUN {
            let (first, rest) = terms.split_at(terms.len() / 2);
            let [a, b] = [first, rest].map(|half| self.fold(fold, dtype, half));
            return self.add(Op::Binary(op, a, b), dtype);
        }
        let neutral = self.add(Op::Const(fold.neutral(dtype)), dtype);
        terms.iter().fold(neutral, |total, &term| match *self.term.op(term) {
            Op::Binary(Binary::Mul, a, b) if op == Binary::Add && dtype.is_float() => {
                self.add(Op::Fma(a, b, total), dtype)
            }
            _ => self.add(Op::Binary(op, total, term), dtype),
        })
    }

    /// A table that the loop writes is in values, so the position chooses between them.
    fn look_up(&mut self, table: Access, axis: usize, position: Val) -> Option<Val> {
        let (own, size, dtype) = (buffer(&table.view), table.view.dims[axis], table.view.dtype);
        if let Some(known) = self.term.as_const(position) {
            return self.read(along(&table, axis, known.to_i128().clamp(0, size as i128 - 1) as usize));
        }
        if !self.setting.changing.contains(&own) || size > MOST_CELLS {
            self.note(own, None, false)?;
            let read = self.number(table);
            return Some(self.add(Op::Lookup { read, axis, position }, dtype));
        }
        (1..size).try_fold(self.read(table.clone())?, |earlier, at| {
            let (cell, is_reached) =
                (self.read(along(&table, axis, at))?, self.compare(Compare::Le, at, position));
            self.select(is_reached, cell, earlier)
        })
    }

    fn scatter(
        &mut self,
        Indexed { loops, table, positions, cells, source }: &Indexed,
        adds: bool,
        time: f64,
    ) -> Option<()> {
        let ([(axis, positions)], None) = (&positions[..], source) else { return None };
        let (size, dtype) = (table.view.dims[*axis], table.view.dtype);
        (size <= MOST_CELLS && dtype == dtype.arithmetic() && dtype != DType::Bool).then_some(())?;
        for point in self.points(loops, loops.len(), (&Term::default(), 3.0 * size as f64), time)? {
            let (position, cell) =
                (self.read(self.at(positions, &point))?, self.read(self.at(cells, &point))?);
            let table = self.at(table, &point);
            // Lanes that meet in a cell would each update it alone.
            (table.address().loops().count() == point.iter().flat_map(Affine::loops).count()).then_some(())?;
            for at in 0..size {
                let (old, is_hit) =
                    (self.read(along(&table, *axis, at))?, self.compare(Compare::Eq, at, position));
                let new = if adds { self.add(Op::Binary(Binary::Add, old, cell), dtype) } else { cell };
                let chosen = self.select(is_hit, new, old)?;
                self.write(along(&table, *axis, at), chosen)?;
            }
        }
        Some(())
    }

    fn index(&self, index: &Affine, point: &[Affine]) -> Affine {
        index.substitute(|var| match var {
            Var::Loop(index) => point[index].clone(),
            Var::Counter(depth) => match depth.checked_sub(self.setting.counts.len()) {
                Some(inner) => Affine::constant(self.rounds[inner]),
                None => var.into(),
            },
        })
    }

    fn at(&self, Access { view, index }: &Access, point: &[Affine]) -> Access {
        Access { view: view.clone(), index: index.iter().map(|index| self.index(index, point)).collect() }
    }

    /// Whether bounds hold at a point, if that is so in all lanes and rounds alike.
    fn hold(&self, mut bounds: impl Iterator<Item = Bound>, point: &[Affine]) -> Option<bool> {
        let extent = |var| match var {
            Var::Loop(lane) => self.setting.lanes[lane],
            Var::Counter(depth) => self.setting.counts[depth],
        };
        bounds.try_fold(true, |all, Bound { index, size }| {
            let bound = Bound { index: self.index(&index, point), size };
            let holds = bound.always_holds(extent);
            (holds || bound.index.terms().is_empty()).then_some(all && holds)
        })
    }

    /// Notes one more access to a buffer. One that is written must have a pattern.
    fn note(&mut self, own: usize, terms: Option<&[(Var, i64)]>, is_written: bool) -> Option<()> {
        let first = || Pattern { terms: terms.map(<[_]>::to_vec), is_written };
        let pattern = self.patterns.entry(own).or_insert_with(first);
        pattern.terms.take_if(|known| Some(&known[..]) != terms);
        pattern.is_written |= is_written;
        let is_sound = pattern.terms.is_some() || !pattern.is_written;
        (is_sound && !self.setting.buffers[own].is_tile && self.term.instrs.len() <= MOST_STEPS).then_some(())
    }

    /// The key of a cell.
    fn touch(&mut self, access: &Access, is_written: bool) -> Option<(usize, i64)> {
        let is_whole_lane = |(index, &size): (&Affine, &usize)| {
            index.loops().next().is_none()
                || index.as_loop().is_some_and(|lane| self.setting.lanes[lane] == size)
        };
        let (is_regular, address) =
            (access.index.iter().zip(&access.view.dims).all(is_whole_lane), access.address());
        self.note(buffer(&access.view), is_regular.then(|| address.terms()), is_written)?;
        Some((buffer(&access.view), address.offset))
    }

    fn read(&mut self, access: Access) -> Option<Val> {
        let (key, dtype) = (self.touch(&access, false)?, access.view.dtype);
        if let Some(&(_, value)) = self.cells.get(&key) {
            return Some(value);
        }
        let read = self.number(access);
        Some(self.add(Op::Read(read), dtype))
    }

    fn write(&mut self, access: Access, value: Val) -> Option<()> {
        let key = self.touch(&access, true)?;
        self.cells.insert(key, (access, value));
        Some(())
    }

    fn number(&mut self, read: Access) -> usize {
        *self.numbers.entry(read).or_insert_with_key(|read| {
            self.reads.push(read.clone());
            self.reads.len() - 1
        })
    }

    fn add(&mut self, op: Op, dtype: DType) -> Val {
        *self.steps.entry((op, dtype)).or_insert_with_key(|(op, _)| {
            algebra::rewrite(&mut self.term, op, dtype).unwrap_or_else(|| self.term.push(op.clone(), dtype))
        })
    }

    fn compare(&mut self, op: Compare, number: usize, value: Val) -> Val {
        let dtype = self.term.dtype(value);
        let number = self.add(Op::Const(Scalar::from_i128(dtype, number as i128)), dtype);
        self.add(Op::Compare(op, number, value), DType::Bool)
    }

    /// `None` for two values of half precision.
    fn select(&mut self, holds: Val, then: Val, otherwise: Val) -> Option<Val> {
        let dtype = self.term.dtype(then);
        (then == otherwise || dtype == dtype.arithmetic())
            .then(|| self.add(Op::Select(holds, then, otherwise), dtype))
    }
}

/// The cell of a table at a position along the axis where its index is 0.
fn along(table: &Access, axis: usize, position: usize) -> Access {
    let mut cell = table.clone();
    cell.index[axis].offset = position as i64;
    cell
}
