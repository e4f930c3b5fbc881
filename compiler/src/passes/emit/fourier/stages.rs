//! The nests that transform one tile, by Stockham's method.
//!
//! With `done` the product of the radices so far, the state holds the transform of length `done` of each of the `left`
//! interleaved subsequences. Each stage goes from one of two buffers to the other.

use std::f64::consts::TAU;

use einfach_kernels::ir::{
    Access, Affine, Binary, Compare, Kernel, Nest, Scalar, Store, Term, Unary, Val, View,
};

use super::butterfly::{self, Pair};
use crate::graph::{Ends, Fourier, index_type};
use crate::passes::common::nests::{copy_cells, prune};

/// The real and the imaginary cell at each point of a tile, whose loop along the transform is the position.
pub type Line = [Access; 2];

pub struct Stages<'a> {
    pub fourier: Fourier,
    pub radices: &'a [usize],
    /// From [`roots`]: those of each stage, and then those that untangle real cells.
    pub tables: &'a [View],
    /// The extents of the tile's loops. One more loop follows them.
    pub extents: Vec<usize>,
    /// Whether vectors run along the transform, and not across rows.
    pub is_along: bool,
    /// Whether they can run along the memory of the operands and the result too.
    pub is_direct: bool,
    /// Each has room for two lines of one more cell than the complex length.
    pub buffers: [Access; 2],
    pub kernels: Vec<Kernel>,
}

impl Fourier {
    fn sign(self) -> f64 {
        if self.is_backward { 1.0 } else { -1.0 }
    }
}

/// Fills a table `[2, a, b]` with the parts of the root of unity of this `order`, to the power (a + 1) b.
pub fn roots(fourier: Fourier, table: &View, order: usize) -> Kernel {
    let (mut term, integer) = (Term::default(), index_type(order));
    let [a, b] = [Affine::of_loop(0) + 1, Affine::of_loop(1)].map(|index| term.index(index, integer));
    let [half, whole] = [order / 2, order].map(|it| term.constant(Scalar::from_i128(integer, it as i128)));
    // The angle of the least magnitude has the least error.
    let power = term.binary(Binary::Mul, a, b);
    let (is_late, back) = (term.compare(Compare::Lt, half, power), term.binary(Binary::Sub, power, whole));
    let power = term.select(is_late, back, power);
    let power = term.cast(power, table.dtype);
    let step = term.number(power, fourier.sign() * TAU / order as f64);
    let angle = term.binary(Binary::Mul, power, step);
    let parts = [Unary::Cos, Unary::Sin].map(|op| term.unary(op, angle));
    let mut nest =
        Nest { loops: vec![table.dims[1].into(), table.dims[2].into()], kept: 2, term, ..Nest::default() };
    store(&mut nest, root(table, Affine::of_loop(0), Affine::of_loop(1)), parts);
    Kernel::Nest(nest)
}

fn root(table: &View, a: Affine, b: Affine) -> Line {
    [0, 1]
        .map(|part| Access { view: table.clone(), index: vec![Affine::constant(part), a.clone(), b.clone()] })
}

fn read(nest: &mut Nest, line: Line) -> Pair {
    line.map(|access| {
        let dtype = access.view.dtype;
        nest.reads.push(access);
        nest.term.read(nest.reads.len() - 1, dtype)
    })
}

fn store(nest: &mut Nest, line: Line, values: Pair) {
    let store = |(access, value): (Access, Val)| Store { access, value, fold: None, accumulate: false };
    nest.stores.extend(line.into_iter().zip(values).map(store));
}

impl Stages<'_> {
    /// The loop along the transform, and the one that follows those of the tile.
    fn loops(&self) -> [Affine; 2] {
        [self.fourier.axis, self.extents.len()].map(Affine::of_loop)
    }

    fn moved(&self, access: &Access, position: Affine) -> Access {
        let mut loops = Affine::identity(self.extents.len());
        loops[self.fourier.axis] = position;
        access.composed(&loops)
    }

    fn at(&self, line: &Line, position: Affine) -> Line {
        line.each_ref().map(|access| self.moved(access, position.clone()))
    }

    /// Real cells, each two of which are one complex cell.
    fn paired(&self, access: &Access) -> Line {
        let [position, _] = self.loops();
        [0, 1].map(|part| self.moved(access, position.clone() * 2 + part))
    }

    /// The buffer that was not written last.
    fn next_buffer(&mut self) -> Access {
        self.buffers.swap(0, 1);
        self.buffers[0].clone()
    }

    fn next_line(&mut self) -> Line {
        let (buffer, [position, _]) = (self.next_buffer(), self.loops());
        [0, self.fourier.complex_length() as i64 + 1]
            .map(|start| self.moved(&buffer, position.clone() + start))
    }

    /// Adds a nest with these extents for the two [loops](Stages::loops).
    fn nest(&mut self, [along, last]: [usize; 2], build: impl FnOnce(&Self, &mut Nest)) {
        let mut loops = Vec::from_iter(self.extents.iter().chain([&last]).map(|&extent| extent.into()));
        loops[self.fourier.axis] = along.into();
        let mut nest = Nest { kept: loops.len(), loops, ..Nest::default() };
        build(self, &mut nest);
        prune(&mut nest);
        self.kernels.extend((along > 0).then_some(Kernel::Nest(nest)));
    }

    fn copy(&mut self, count: usize, from: &[Access], to: &[Access]) {
        let mut loops = self.extents.clone();
        loops[self.fourier.axis] = count;
        self.kernels
            .extend(from.iter().zip(to).map(|(from, to)| copy_cells(&loops, from.clone(), to.clone())));
    }

    /// `source` and `target` have an access for each of their parts.
    pub fn run(mut self, source: &[Access], target: &[Access]) -> Vec<Kernel> {
        let Fourier { length, ends, .. } = self.fourier;
        let (count, is_direct) = (self.fourier.complex_length(), self.is_direct);
        let bins = count + usize::from(ends != Ends::Complex);
        let mut line = match source {
            [real] if is_direct => self.paired(real),
            [real, imag] if is_direct => [real.clone(), imag.clone()],
            [_] => {
                let buffer = self.next_buffer();
                self.copy(length, source, std::slice::from_ref(&buffer));
                self.paired(&buffer)
            }
            _ => {
                let line = self.next_line();
                self.copy(bins, source, &line);
                line
            }
        };
        if ends == Ends::ToReal {
            let untangled = self.next_line();
            self.untangle(&std::mem::replace(&mut line, untangled.clone()), &untangled);
        }
        let last_line = |stages: &mut Self| match target {
            [real] if is_direct => stages.paired(real),
            [real, imag] if is_direct => [real.clone(), imag.clone()],
            [_] => {
                let buffer = stages.next_buffer();
                stages.paired(&buffer)
            }
            _ => stages.next_line(),
        };

        let (mut done, mut is_turned) = (1, false);
        for (stage, &radix) in self.radices.iter().enumerate() {
            let is_last = stage + 1 == self.radices.len();
            // Vectors run along the subsequences while those are many, and then along the bins.
            if self.is_along && !is_turned && stage > 0 && (is_last || done * radix * done > count) {
                (line, is_turned) = (self.turn(&line, done), true);
            }
            let next =
                if is_last && ends != Ends::FromReal { last_line(&mut self) } else { self.next_line() };
            self.stage(stage, done, is_turned, [&line, &next]);
            (line, done) = (next, done * radix);
        }
        if ends == Ends::FromReal {
            let untangled = last_line(&mut self);
            self.untangle(&std::mem::replace(&mut line, untangled.clone()), &untangled);
        }
        match ends {
            _ if is_direct => {}
            Ends::ToReal => self.copy(length, &[self.buffers[0].clone()], target),
            _ => self.copy(bins, &line, target),
        }
        self.kernels
    }

    /// Makes the bins of each subsequence neighbours.
    fn turn(&mut self, from: &Line, done: usize) -> Line {
        let (to, [j, k], left) = (self.next_line(), self.loops(), self.fourier.complex_length() / done);
        self.nest([left, done], |stages, nest| {
            let cell = read(nest, stages.at(from, k.clone() * left as i64 + j.clone()));
            store(nest, stages.at(&to, j * done as i64 + k), cell);
        });
        to
    }

    fn stage(&mut self, stage: usize, done: usize, is_turned: bool, [from, to]: [&Line; 2]) {
        let (fourier, radix, [j, k]) = (self.fourier, self.radices[stage], self.loops());
        let left = fourier.complex_length() / done / radix;
        let position = |[done, left]: [usize; 2], k: Affine, j: Affine| match is_turned {
            true => j * done as i64 + k,
            false => k * left as i64 + j,
        };
        let is_scaled = fourier.is_scaled && fourier.ends == Ends::Complex && stage == 0;
        self.nest([left, done], |stages, nest| {
            let cell = |term: usize| {
                let at = position([done, left * radix], k.clone(), j.clone() + (term * left) as i64);
                let cell = read(nest, stages.at(from, at));
                if term == 0 || stage == 0 {
                    let scale = if is_scaled { 1.0 / fourier.length as f64 } else { 1.0 };
                    return butterfly::scaled(&mut nest.term, cell, scale);
                }
                let root =
                    read(nest, root(&stages.tables[stage - 1], Affine::constant(term as i64 - 1), k.clone()));
                butterfly::times(&mut nest.term, cell, root)
            };
            let cells = Vec::from_iter((0..radix).map(cell));
            for (bin, value) in
                butterfly::transform(&mut nest.term, &cells, fourier.sign()).into_iter().enumerate()
            {
                let at = position([done * radix, left], k.clone() + (bin * done) as i64, j.clone());
                store(nest, stages.at(to, at), value);
            }
        });
    }

    /// Goes between the bins of real cells and those of their pairs, either way. With S and D the sum and the difference of
    /// bin k and the conjugate of bin −k, the new bin is a multiple of S ± iD times a root of unity.
    fn untangle(&mut self, from: &Line, to: &Line) {
        let (Fourier { length, ends, is_scaled, .. }, [k, _]) = (self.fourier, self.loops());
        let (count, scale) = (length as i64 / 2, if is_scaled { 1.0 / length as f64 } else { 1.0 });
        self.nest([count as usize - 1, 1], |stages, nest| {
            let [a, b] = [k.clone() + 1, -k.clone() + (count - 1)].map(|at| read(nest, stages.at(from, at)));
            let table = stages.tables.last().expect("real cells have a table");
            let root = read(nest, root(table, Affine::default(), k.clone() + 1));
            let term = &mut nest.term;
            let [sum, difference] = [[Binary::Add, Binary::Sub], [Binary::Sub, Binary::Add]]
                .map(|ops| [0, 1].map(|part| term.binary(ops[part], a[part], b[part])));
            let turned = butterfly::times(term, difference, root);
            let bin = butterfly::crossed(term, sum, turned)[usize::from(ends == Ends::FromReal)];
            let bin = butterfly::scaled(term, bin, if is_scaled { scale } else { 0.5 });
            store(nest, stages.at(to, k + 1), bin);
        });
        // The first and the last bin of real cells are real.
        self.nest([1, 1], |stages, nest| {
            let [first, last] = [0, count].map(Affine::constant);
            let mut cell = read(nest, stages.at(from, first.clone()));
            if ends == Ends::ToReal {
                cell[1] = read(nest, stages.at(from, last.clone()))[0];
            }
            let sums = [Binary::Add, Binary::Sub].map(|op| nest.term.binary(op, cell[0], cell[1]));
            let (sums, zero) =
                (butterfly::scaled(&mut nest.term, sums, scale), nest.term.number(cell[0], 0.0));
            if ends == Ends::ToReal {
                return store(nest, stages.at(to, first), sums);
            }
            store(nest, stages.at(to, first), [sums[0], zero]);
            store(nest, stages.at(to, last), [sums[1], zero]);
        });
    }
}
