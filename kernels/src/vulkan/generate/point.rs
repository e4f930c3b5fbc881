//! What a shader does at a point of a nest, or at a small patch of neighbouring points.

use rustc_hash::FxHashMap;

use super::access::{load_four, load_one, store_four, store_one};
use super::arithmetic::{self, fold};
use super::flat::{Body, Cell, Flat};
use crate::DType;
use crate::ir::{Affine, Binary, Bound, Fold, Op, Var};
use crate::vulkan::shader::{Shader, Ty, Value};

/// The loops along which one invocation takes several points, and how many. Each width divides its loop's extent,
/// and no condition depends on these loops. The points are in row-major order.
#[derive(Clone, Debug, Default)]
pub struct Patch(pub Vec<(usize, usize)>);

impl Patch {
    pub fn width(&self, index: usize) -> usize {
        self.0.iter().find(|each| each.0 == index).map_or(1, |each| each.1)
    }

    pub fn points(&self) -> usize {
        self.0.iter().map(|each| each.1).product()
    }

    /// The patch of only those loops that `keep` holds of.
    pub fn only(&self, keep: impl Fn(usize) -> bool) -> Patch {
        Patch(self.0.iter().copied().filter(|each| keep(each.0)).collect())
    }

    /// How much greater an expression is at each point than at the first.
    pub fn offsets(&self, affine: &Affine) -> Vec<i64> {
        self.0.iter().fold(vec![0], |offsets, &(index, width)| {
            let step = affine.coefficient(Var::Loop(index));
            offsets.iter().flat_map(|offset| (0..width as i64).map(move |k| offset + k * step)).collect()
        })
    }

    /// Whether an address is a multiple of four at the first point of every patch.
    fn aligns(&self, address: &Affine) -> bool {
        let width = |var| if let Var::Loop(index) = var { self.width(index) as i64 } else { 1 };
        address.offset % 4 == 0 && address.terms().iter().all(|&(var, step)| step % 4 * width(var) % 4 == 0)
    }
}

/// What a point adds to a fold.
#[derive(Clone, Copy)]
pub enum Summand<'s> {
    Value(Value<'s>),
    /// A product of floats in a sum, which need not be rounded by itself.
    Factors(Value<'s>, Value<'s>),
}

impl<'s> Summand<'s> {
    pub fn folded_into(self, kind: Fold, dtype: DType, total: Value<'s>) -> Value<'s> {
        match self {
            Summand::Value(value) => fold(kind, dtype, total, value),
            Summand::Factors(a, b) => a.fma(b, total),
        }
    }
}

/// The positions of the loops at the first point of a patch.
#[derive(Clone)]
pub struct Point<'s> {
    pub shader: &'s Shader<'s>,
    pub positions: Vec<Value<'s>>,
    pub patch: Patch,
}

impl<'s> Point<'s> {
    /// The point at which all of `loops` loops are 0.
    pub fn origin(shader: &'s Shader<'s>, loops: usize, patch: Patch) -> Point<'s> {
        Point { shader, positions: vec![shader.index(0); loops], patch }
    }

    /// Moves to the patch of this number, in row-major order of `loops`.
    pub fn moved(mut self, loops: &[usize], extents: &[usize], mut number: Value<'s>) -> Point<'s> {
        for (rank, &index) in loops.iter().enumerate().rev() {
            let width = self.patch.width(index);
            let patches = (extents[index] / width).max(1);
            self.positions[index] = (if rank == 0 { number } else { number % patches }) * width;
            if rank > 0 {
                number = number / patches;
            }
        }
        self
    }

    pub fn with_patch(mut self, patch: Patch) -> Point<'s> {
        self.patch = patch;
        self
    }

    /// The value of an expression, wrapped to a type.
    pub fn evaluate_as(&self, affine: &Affine, ty: Ty) -> Value<'s> {
        affine.terms().iter().fold(self.shader.constant(ty, affine.offset as u64), |sum, &(var, step)| {
            let position = match var {
                Var::Loop(index) => self.positions[index],
                Var::Counter(depth) => self.shader.counter(depth),
            };
            sum + position.resize(ty) * sum.with_bits(step as u64)
        })
    }

    pub fn evaluate(&self, affine: &Affine) -> Value<'s> {
        self.evaluate_as(affine, self.shader.form.index)
    }

    /// Whether all conditions hold. A negative index has wrapped to a large one.
    pub fn meets(&self, bounds: &[Bound]) -> Value<'s> {
        let each = bounds.iter().map(|bound| self.evaluate(&bound.index).below(bound.size));
        each.fold(self.shader.boolean(true), |all, one| all & one)
    }

    /// The cell at each point of the patch, which must exist.
    pub fn load(&self, cell: &Cell) -> Vec<Value<'s>> {
        load_patch(cell, self.evaluate(&cell.address), &self.patch)
    }

    /// Overwrites the cell at each point of the patch, if it exists.
    pub fn store(&self, cell: &Cell, values: &[Value<'s>]) {
        self.shader.when(self.meets(&cell.bounds), || {
            let (address, offsets) = (self.evaluate(&cell.address), self.patch.offsets(&cell.address));
            let mut pending: FxHashMap<i64, Value<'s>> =
                offsets.iter().copied().zip(values.iter().copied()).collect();
            for offset in offsets {
                let at = address + address.with_bits(offset as u64);
                if self.patch.aligns(&cell.address) && starts_four(offset, |next| pending.contains_key(&next))
                {
                    store_four(
                        cell,
                        at,
                        [0, 1, 2, 3].map(|k| pending.remove(&(offset + k)).expect("it is pending")),
                    );
                } else if let Some(value) = pending.remove(&offset) {
                    store_one(cell, at, value);
                }
            }
        });
    }

    /// Computes a body at each point and makes its plain stores. Gives the terms of each fold, point by point.
    /// `folded` is what an epilogue reads at each point.
    pub fn run(&self, body: &Body, folded: &[Value<'s>]) -> Vec<Vec<Summand<'s>>> {
        let cells: Vec<Vec<Value<'s>>> = body
            .reads
            .iter()
            .map(|read| read.as_ref().map_or(folded.to_vec(), |cell| self.load(cell)))
            .collect();
        let values: Vec<Vec<Value<'s>>> = (0..self.patch.points())
            .map(|point| {
                arithmetic::evaluate(self.shader, &body.term, |op, ty| match op {
                    Op::Read(read) => cells[*read][point],
                    Op::Index(index) => {
                        self.evaluate_as(&(index.clone() + self.patch.offsets(index)[point]), ty)
                    }
                    _ => unreachable!("only reads and indices depend on the point"),
                })
            })
            .collect();
        let mut terms = Vec::new();
        for write in &body.writes {
            let each: Vec<Value<'s>> = values.iter().map(|values| values[write.value.0]).collect();
            match (write.fold, body.term.op(write.value)) {
                (Some(Fold::Sum), Op::Binary(Binary::Mul, a, b)) if write.cell.dtype.is_float() => terms
                    .push(values.iter().map(|values| Summand::Factors(values[a.0], values[b.0])).collect()),
                (Some(_), _) => terms.push(each.into_iter().map(Summand::Value).collect()),
                (None, _) => self.store(&write.cell, &each),
            }
        }
        terms
    }

    /// Stores the totals of each fold in turn, one for each point of the patch, and runs the epilogue.
    pub fn finish(&self, flat: &Flat, totals: &[Value<'s>]) {
        let folds = flat.body.writes.iter().filter_map(|write| Some((write, write.fold?)));
        for ((write, kind), totals) in folds.zip(totals.chunks(self.patch.points())) {
            let cell = Cell { bounds: Vec::new(), ..write.cell.clone() };
            self.shader.when(self.meets(&write.cell.bounds), || {
                let mut totals = totals.to_vec();
                if write.accumulate {
                    let olds = totals.iter_mut().zip(self.load(&cell));
                    olds.for_each(|(total, old)| *total = fold(kind, cell.dtype, old, *total));
                }
                if !flat.transient {
                    self.store(&cell, &totals);
                }
                if let Some(epilogue) = &flat.epilogue {
                    self.run(epilogue, &totals);
                }
            });
        }
    }
}

fn starts_four(offset: i64, is_wanted: impl Fn(i64) -> bool) -> bool {
    offset % 4 == 0 && (offset..offset + 4).all(is_wanted)
}

/// The cells of a patch whose first has this address. Each is loaded once, and four at a time where they allow it.
pub fn load_patch<'s>(cell: &Cell, address: Value<'s>, patch: &Patch) -> Vec<Value<'s>> {
    let offsets = patch.offsets(&cell.address);
    let mut loaded: FxHashMap<i64, Value<'s>> = FxHashMap::default();
    for &offset in &offsets {
        if loaded.contains_key(&offset) {
            continue;
        }
        let at = address + address.with_bits(offset as u64);
        if patch.aligns(&cell.address) && starts_four(offset, |next| offsets.contains(&next)) {
            loaded.extend((offset..).zip(load_four(cell, at)));
        } else {
            loaded.insert(offset, load_one(cell, at));
        }
    }
    offsets.iter().map(|offset| loaded[offset]).collect()
}
