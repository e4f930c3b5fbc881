//! Random nests with their memory: permuted, strided, reversed, broadcast, padded, limited and in place.

use super::Random;
use super::fenced::run_fenced;
use super::terms::Terms;
use crate::ir::{
    Access, Affine, Bound, Fold, Kernel, Loop, Nest, Op, Place, Plan, Repeat, Store, Term, Var, View,
};
use crate::reference::{self, Cells, Memory};
use crate::{Buffer, DType, Device, Executable};

/// What a random nest may hold.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The types of reads, casts and stores. Bools, `i32` and `f32` may occur inside the term in any case.
    pub dtypes: Vec<DType>,
    /// The most points.
    pub points: usize,
    /// Whether data may be infinite, NaN, subnormal or huge.
    pub wild: bool,
    /// Whether to include float division, remainders and roots, which a GPU need not round correctly.
    pub inexact: bool,
    /// Whether to include lookups.
    pub lookups: bool,
}

impl Default for Profile {
    fn default() -> Profile {
        Profile { dtypes: DType::ALL.to_vec(), points: 3000, wild: true, inexact: true, lookups: false }
    }
}

/// A nest inside sequential repeats, and the memory that it starts with. Each input and output holds one view.
#[derive(Clone)]
pub struct Case {
    pub seed: u64,
    pub nest: Nest,
    /// The count of each enclosing repeat.
    pub counts: Vec<usize>,
    pub memory: Memory,
}

struct Builder<'a> {
    case: Case,
    random: &'a mut Random,
    wild: bool,
}

impl Builder<'_> {
    fn extent(&self, var: Var) -> usize {
        match var {
            Var::Loop(index) => self.case.nest.loops[index].extent,
            Var::Counter(depth) => self.case.counts[depth],
        }
    }

    fn counter(&mut self) -> Affine {
        match self.case.counts.len() {
            0 => Affine::default(),
            depths => Affine::from(Var::Counter(self.random.below(depths))) * self.random.between(-2, 3),
        }
    }

    /// Any expression of a few variables.
    fn expression(&mut self) -> Affine {
        let mut sum = self.counter() + self.random.between(-3, 3);
        for index in 0..self.case.nest.loops.len() {
            sum = sum + Affine::of_loop(index) * self.random.pick(&[0, 0, 0, 0, 1, 1, 1, -1, 2, -3]);
        }
        sum
    }

    fn around(&mut self, index: Affine, cut: bool) -> Bound {
        let range = index.range(|var| self.extent(var));
        self.random.around(index, range, cut)
    }

    /// An access that tells apart the points of `loops`, or, for a read, may well not.
    fn access(&mut self, loops: usize, dtype: DType, read: bool) -> Access {
        let mut order =
            if self.random.one_in(3) { self.random.permutation(loops) } else { (0..loops).collect() };
        let plain = self.random.one_in(2);
        order.retain(|_| !(read && self.random.one_in(5)));
        let mut axes = Vec::new();
        while let Some(index) = order.pop() {
            let mut index = Affine::of_loop(index);
            match self.random.below(if plain { 1 } else { 10 }) {
                1 => index = index * self.random.pick(&[-1, 2, 3]),
                2 => index = index + self.counter(),
                3 | 4 if read && !order.is_empty() => {
                    let other = order.remove(self.random.below(order.len()));
                    index = index * self.random.pick(&[1, 1, 2])
                        + Affine::of_loop(other) * self.random.pick(&[1, -1, 3]);
                }
                _ => {}
            }
            let cut = !plain && self.random.one_in(4);
            axes.push(self.around(index, cut));
        }
        let (mut strides, mut cells, mut first) = (Vec::new(), 1, 0);
        for axis in &axes {
            let gap = !plain && self.random.one_in(8);
            let stride = cells + usize::from(gap);
            let reversed = !plain && self.random.one_in(10);
            first += if reversed { stride * (axis.size - 1) } else { 0 };
            strides.push(if reversed { -(stride as i64) } else { stride as i64 });
            cells = stride * axis.size;
        }
        let lead = self.random.below(3);
        let cell = |_| {
            self.random.scalar(dtype, self.wild && read).bits.to_le_bytes().into_iter().take(dtype.size())
        };
        let bytes = (0..lead + cells).flat_map(cell).collect();
        let Memory { inputs, outputs, .. } = &mut self.case.memory;
        let place = if read { Place::Input(inputs.len()) } else { Place::Output(outputs.len()) };
        if read { inputs } else { outputs }.push(bytes);
        let (dims, index) = axes.into_iter().map(|axis| (axis.size, axis.index)).unzip();
        Access { view: View { place, start: (lead + first) * dtype.size(), dtype, dims, strides }, index }
    }

    /// Adds a lookup at a position that is any earlier value, or one that is read for it.
    fn lookup(&mut self, terms: &mut Terms, dtype: DType) {
        let loops = self.case.nest.loops.len();
        let integer = self.random.pick(&[DType::I32, DType::I64]);
        let position = if self.random.one_in(3) {
            let earlier = terms.earlier();
            terms.cast(earlier, integer)
        } else {
            let outer = self.random.below(loops + 1);
            let positions = self.access(outer, integer, true);
            self.case.nest.reads.push(positions);
            terms.term.read(self.case.nest.reads.len() - 1, integer)
        };
        let named = if self.random.one_in(4) { 0 } else { loops };
        let Access { mut view, mut index } = self.access(named, dtype, true);
        let (size, axis) = (1 + self.random.below(7), self.random.below(index.len() + 1));
        let bytes = self.case.memory.block(view.place);
        let cells = bytes.len() / dtype.size();
        let more = (0..(size - 1) * cells).map(|_| self.random.scalar(dtype, self.wild).bits.to_le_bytes());
        bytes.extend(more.flat_map(|bits| bits.into_iter().take(dtype.size())));
        view.dims.insert(axis, size);
        view.strides.insert(axis, cells as i64);
        index.insert(axis, Affine::default());
        terms.term.push(Op::Lookup { read: self.case.nest.reads.len(), axis, position }, dtype);
        self.case.nest.reads.push(Access { view, index });
    }

    fn loops(&mut self, points: usize) {
        let count = self.random.pick(&[0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5]);
        let mut extents = vec![1; count];
        let mut left = points;
        for (rank, index) in self.random.permutation(count).into_iter().enumerate() {
            let usual = self.random.pick(&[1, 2, 3, 3, 4, 5, 7, 8, 10, 16, 17, 24, 32, 37, 48, 64, 70, 130]);
            let last = rank + 1 == count && self.random.one_in(2);
            extents[index] = if last { left - self.random.below(left.div_ceil(2)) } else { usual.min(left) };
            left /= extents[index];
        }
        for extent in extents {
            let limit =
                self.random.one_in(8).then(|| self.counter() + self.random.between(0, extent as i64 + 1));
            let extent = if self.random.one_in(100) { 0 } else { extent };
            self.case.nest.loops.push(Loop { extent, limit });
        }
        self.case.nest.kept = if self.random.one_in(3) { count } else { self.random.below(count + 1) };
    }
}

impl Case {
    pub fn random(seed: u64, profile: &Profile) -> Case {
        let random = &mut Random::new(seed);
        let wild = profile.wild && random.one_in(2);
        let counts = (0..random.pick(&[0, 0, 1, 2])).map(|_| 1 + random.below(2)).collect();
        let case = Case { seed, nest: Nest::default(), counts, memory: Memory::default() };
        let mut builder = Builder { case, random, wild };
        builder.loops(profile.points);
        let (loops, kept) = (builder.case.nest.loops.len(), builder.case.nest.kept);
        let usual = builder.random.pick(&profile.dtypes);
        let dtype = |random: &mut Random| if random.one_in(3) { random.pick(&profile.dtypes) } else { usual };

        let mut terms = Terms { term: Term::default(), random: &mut Random::new(!seed), profile, wild };
        let mut in_place = builder.random.one_in(6).then(|| builder.access(loops, usual, false));
        builder.case.nest.reads.extend(in_place.clone());
        for _ in 0..builder.random.pick(&[0, 1, 1, 2, 2, 2, 3, 3, 4, 15]) {
            let dtype = dtype(builder.random);
            let read = builder.access(loops, dtype, true);
            builder.case.nest.reads.push(read);
        }
        for (number, read) in builder.case.nest.reads.iter().enumerate() {
            terms.term.read(number, read.view.dtype);
        }
        if terms.term.instrs.is_empty() || builder.random.one_in(3) {
            terms.index(builder.expression());
        }
        while profile.lookups && !builder.random.one_in(3) {
            let dtype = dtype(builder.random);
            builder.lookup(&mut terms, dtype);
        }
        (0..builder.random.pick(&[0, 1, 2, 4, 8, 16, 60])).for_each(|_| terms.grow());
        if builder.random.one_in(5) {
            let index = builder.expression();
            let bound = builder.around(index, true);
            builder.case.nest.bounds.push(bound);
        }

        for _ in 0..builder.random.pick(&[1, 1, 1, 2, 3, 6]) {
            let value = terms.earlier();
            let store = if let Some(access) = in_place.take() {
                Store { access, value: terms.cast(value, usual), fold: None, accumulate: false }
            } else if builder.random.one_in(4) == (kept < loops) {
                let dtype = dtype(builder.random);
                let access = builder.access(loops, dtype, false);
                Store { access, value: terms.cast(value, dtype), fold: None, accumulate: false }
            } else {
                let dtype = dtype(builder.random).arithmetic();
                let folds = [Fold::Max, Fold::Min, Fold::Sum, Fold::Sum];
                let fold = builder.random.pick(&folds[..if dtype == DType::Bool { 2 } else { 4 }]);
                let value = terms.cast(value, dtype);
                let value = if fold == Fold::Sum && dtype.is_float() { terms.summand(value) } else { value };
                let (access, accumulate) = (builder.access(kept, dtype, false), builder.random.one_in(3));
                Store { access, value, fold: Some(fold), accumulate }
            };
            builder.case.nest.stores.push(store);
        }
        builder.case.nest.term = terms.term;
        builder.case
    }

    /// The nest in its repeats.
    pub fn plan(&self) -> Plan {
        let repeat = |kernel, &count| {
            Kernel::Repeat(Repeat { count, limit: None, parallel: false, body: vec![kernel] })
        };
        let kernels = vec![self.counts.iter().rev().fold(Kernel::Nest(self.nest.clone()), repeat)];
        let sizes = |blocks: &[Vec<u8>]| blocks.iter().map(Vec::len).collect();
        Plan {
            inputs: sizes(&self.memory.inputs),
            outputs: sizes(&self.memory.outputs),
            kernels,
            ..Plan::default()
        }
    }

    /// The outputs that `executable`, made from [`Case::plan`], leaves.
    pub fn run(&self, executable: &Executable) -> Vec<Vec<u8>> {
        if executable.device().is_cpu() {
            return run_fenced(executable, &self.memory.inputs, &self.memory.outputs).unwrap();
        }
        let device = executable.device();
        let upload = |bytes: &Vec<u8>| Buffer::from_bytes(device, bytes).unwrap();
        let inputs: Vec<Buffer> = self.memory.inputs.iter().map(upload).collect();
        let mut outputs: Vec<Buffer> = self.memory.outputs.iter().map(upload).collect();
        executable.run(&inputs, &mut outputs, &mut executable.workspace().unwrap()).unwrap();
        outputs.iter().map(|output| output.to(&Device::cpu()).unwrap().bytes().unwrap().to_vec()).collect()
    }

    /// The outputs that the reference leaves.
    pub fn expected(&self) -> Vec<Vec<u8>> {
        let mut memory = self.memory.clone();
        for round in 0..self.counts.iter().product() {
            let inner = |depth: usize| self.counts[depth + 1..].iter().product::<usize>();
            let counters: Vec<usize> =
                (0..self.counts.len()).map(|depth| round / inner(depth) % self.counts[depth]).collect();
            reference::run_nest(&self.nest, &counters, &mut memory);
        }
        memory.outputs
    }

    /// Panics unless every cell has the expected value, those that the nest must leave alone included.
    pub fn assert_same(&self, found: Vec<Vec<u8>>, expected: &[Vec<u8>], label: &str) {
        let mut both = [found, expected.to_vec()].map(|outputs| Memory { outputs, ..Memory::default() });
        for Store { access: Access { view, .. }, .. } in &self.nest.stores {
            for byte in (0..both[0].block(view.place).len()).step_by(view.dtype.size()) {
                let [found, expected] =
                    both.each_mut().map(|memory| memory.load(view.place, byte, view.dtype));
                let (x, y) = (found.to_f64(), expected.to_f64());
                assert!(
                    found == expected || view.dtype.is_float() && (x == y || x.is_nan() && y.is_nan()),
                    "{label}, seed {}: byte {byte} of {view} holds {found}, not {expected}, after\n{}",
                    self.seed,
                    self.plan()
                );
            }
        }
    }
}
