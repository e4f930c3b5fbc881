//! A nest, run point by point.

use super::{apply, binary};
use crate::DType;
use crate::ir::{Access, Bound, Fold, Loop, Nest, Op, Place, Scalar, Var};

/// The memory of a plan, as plain bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// Each [`Place::Input`].
    pub inputs: Vec<Vec<u8>>,
    /// Each [`Place::Output`].
    pub outputs: Vec<Vec<u8>>,
    /// [`Place::Workspace`].
    pub workspace: Vec<u8>,
    /// [`Place::Scratch`].
    pub scratch: Vec<u8>,
}

/// Cells, addressed by their place and their first byte.
pub trait Cells {
    /// The cell as it lies in memory.
    fn load(&mut self, place: Place, byte: usize, dtype: DType) -> Scalar;
    /// Overwrites a cell.
    fn store(&mut self, place: Place, byte: usize, value: Scalar);
}

impl Memory {
    /// The bytes of one place.
    pub fn block(&mut self, place: Place) -> &mut Vec<u8> {
        match place {
            Place::Input(index) => &mut self.inputs[index],
            Place::Output(index) => &mut self.outputs[index],
            Place::Workspace => &mut self.workspace,
            Place::Scratch => &mut self.scratch,
        }
    }
}

impl Cells for Memory {
    fn load(&mut self, place: Place, byte: usize, dtype: DType) -> Scalar {
        let mut bits = [0; 8];
        bits[..dtype.size()].copy_from_slice(&self.block(place)[byte..][..dtype.size()]);
        Scalar { dtype, bits: u64::from_le_bytes(bits) }
    }

    fn store(&mut self, place: Place, byte: usize, value: Scalar) {
        let size = value.dtype.size();
        self.block(place)[byte..][..size].copy_from_slice(&value.bits.to_le_bytes()[..size]);
    }
}

/// A point of a nest, in one round of the repeats around it.
struct Point<'a> {
    loops: Vec<usize>,
    counters: &'a [usize],
}

impl Point<'_> {
    fn at(&self, var: Var) -> i64 {
        match var {
            Var::Loop(index) => self.loops[index] as i64,
            Var::Counter(depth) => self.counters[depth] as i64,
        }
    }

    fn meets(&self, bound: &Bound) -> bool {
        (0..bound.size as i64).contains(&bound.index.eval(|var| self.at(var)))
    }

    /// The first byte of the cell, if it lies inside the view.
    fn byte(&self, access: &Access) -> Option<usize> {
        let mut cells = 0;
        for ((index, &size), stride) in access.index.iter().zip(&access.view.dims).zip(&access.view.strides) {
            let position = index.eval(|var| self.at(var));
            if !(0..size as i64).contains(&position) {
                return None;
            }
            cells += position * stride;
        }
        Some((access.view.start as i64 + cells * access.view.dtype.size() as i64) as usize)
    }

    /// Steps the loops from `first` on in row-major order, and says whether a point was left.
    fn advance(&mut self, first: usize, counts: &[usize]) -> bool {
        for (position, &count) in self.loops[first..].iter_mut().zip(counts).rev() {
            *position += 1;
            if *position < count {
                return true;
            }
            *position = 0;
        }
        false
    }
}

/// Runs a nest point by point. `counters` holds the current round of each enclosing repeat.
///
/// Sums of floats are formed in `f64` and rounded once, so they are a little better than any back end's.
pub fn run_nest(nest: &Nest, counters: &[usize], memory: &mut impl Cells) {
    let mut point = Point { loops: vec![0; nest.loops.len()], counters };
    let count = |this: &Loop| match &this.limit {
        Some(limit) => limit.eval(|var| point.at(var)).clamp(0, this.extent as i64) as usize,
        None => this.extent,
    };
    let counts: Vec<usize> = nest.loops.iter().map(count).collect();
    let (kept, folded) = counts.split_at(nest.kept);
    let wide = |dtype: DType| if dtype.is_float() { DType::F64 } else { dtype };
    let mut values = Vec::with_capacity(nest.term.instrs.len());
    let mut cells_left = !kept.contains(&0);
    while cells_left {
        let start = |fold: Fold, access: &Access| fold.neutral(wide(access.view.dtype));
        let mut totals: Vec<Option<Scalar>> =
            nest.stores.iter().map(|store| store.fold.map(|fold| start(fold, &store.access))).collect();
        let mut terms_left = !folded.contains(&0);
        while terms_left {
            if evaluate(nest, &point, memory, &mut values) {
                for (store, total) in nest.stores.iter().zip(&mut totals) {
                    let value = values[store.value.0];
                    if let (Some(fold), Some(total)) = (store.fold, total) {
                        *total = binary(fold.binary(), *total, value.cast(total.dtype));
                    } else if let Some(byte) = point.byte(&store.access) {
                        memory.store(store.access.view.place, byte, value);
                    }
                }
            }
            terms_left = point.advance(nest.kept, folded);
        }
        for (store, total) in nest.stores.iter().zip(totals) {
            let view = &store.access.view;
            if let (Some(fold), Some(mut total), Some(byte)) = (store.fold, total, point.byte(&store.access))
            {
                if store.accumulate {
                    total = binary(
                        fold.binary(),
                        total,
                        memory.load(view.place, byte, view.dtype).cast(total.dtype),
                    );
                }
                memory.store(view.place, byte, total.cast(view.dtype));
            }
        }
        cells_left = point.advance(0, kept);
    }
}

/// Fills `values` with the term's values at one point, unless the point is skipped.
fn evaluate(nest: &Nest, point: &Point, memory: &mut impl Cells, values: &mut Vec<Scalar>) -> bool {
    let inside = |read| point.byte(read).is_some();
    if !nest.bounds.iter().all(|bound| point.meets(bound)) || !nest.reads.iter().all(inside) {
        return false;
    }
    values.clear();
    for instr in &nest.term.instrs {
        let mut load = |read: &Access| {
            let byte = point.byte(read).expect("the point is not skipped");
            let cell = memory.load(read.view.place, byte, instr.dtype);
            if cell.dtype == DType::Bool { cell.cast(DType::Bool) } else { cell }
        };
        let value = match &instr.op {
            Op::Read(read) => load(&nest.reads[*read]),
            &Op::Lookup { read, axis, position } => {
                let mut read = nest.reads[read].clone();
                let last = read.view.dims[axis] as i128 - 1;
                read.index[axis].offset = values[position.0].to_i128().clamp(0, last) as i64;
                load(&read)
            }
            Op::Index(index) => Scalar::from_i128(instr.dtype, index.eval(|var| point.at(var)).into()),
            op => apply(op, instr.dtype, |value| values[value.0]),
        };
        values.push(value);
    }
    true
}
