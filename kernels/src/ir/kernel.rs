//! Kernels, the memory that they touch, and the plan that lists them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::{Affine, Binary, Bound, Fold, Term, Val, Var};
use crate::{DType, Error, Sorting};

/// Kernels that run in order, over memory that is laid out already.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The size in bytes of each input. Kernels only read these.
    pub inputs: Vec<usize>,
    /// The size in bytes of each output. Kernels may read them too, to update one in place.
    pub outputs: Vec<usize>,
    /// The size in bytes of [`Place::Workspace`].
    pub workspace: usize,
    /// The size in bytes of each worker's [`Place::Scratch`].
    pub scratch: usize,
    /// The kernels.
    pub kernels: Vec<Kernel>,
}

/// A block of memory that a running plan has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// One of the plan's inputs.
    Input(usize),
    /// One of the plan's outputs.
    Output(usize),
    /// The arena of intermediates.
    Workspace,
    /// Memory private to one iteration of the outermost parallel [`Repeat`].
    Scratch,
}

/// A strided array in a [`Place`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// The block of memory.
    pub place: Place,
    /// The byte at which the cell with all indices 0 starts; a multiple of the cell's size.
    pub start: usize,
    /// The type of the cells.
    pub dtype: DType,
    /// The size of each axis.
    pub dims: Vec<usize>,
    /// The step along each axis, in cells. It may be negative, and 0 in a view that is only read.
    pub strides: Vec<i64>,
}

impl View {
    /// The size of an axis that a back end knows it stays inside. A view with one has no span.
    pub(crate) const ENDLESS: usize = usize::MAX / 4;

    /// A dense row-major view.
    pub fn dense(place: Place, start: usize, dtype: DType, dims: &[usize]) -> View {
        let mut strides = vec![1i64; dims.len()];
        for axis in (1..dims.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(dims[axis].max(1) as i64);
        }
        View { place, start, dtype, dims: dims.to_vec(), strides }
    }

    /// The bytes of its place, from its lowest cell to its highest.
    pub fn span(&self) -> Range<usize> {
        if self.dims.contains(&0) {
            return self.start..self.start;
        }
        let reach = |sign: i64| {
            let steps = self.dims.iter().zip(&self.strides);
            steps
                .map(|(&size, &stride)| (size - 1) * (sign * stride).max(0) as usize * self.dtype.size())
                .sum::<usize>()
        };
        self.start.saturating_sub(reach(-1))..self.start + reach(1) + self.dtype.size()
    }

    /// The number of cells.
    pub fn cells(&self) -> usize {
        if self.dims.contains(&0) { 0 } else { self.dims.iter().product() }
    }
}

/// The cell of a view that each point of a kernel touches.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// The array.
    pub view: View,
    /// The position along each axis. It may fall outside the axis: see [`Nest`].
    pub index: Vec<Affine>,
}

impl Access {
    /// The distance in cells from `view.start`.
    pub fn address(&self) -> Affine {
        let steps = self.index.iter().zip(&self.view.strides).map(|(index, &stride)| index.clone() * stride);
        steps.fold(Affine::default(), |sum, step| sum + step)
    }

    /// Whether it depends on the loop `index`.
    pub fn names(&self, index: usize) -> bool {
        self.index.iter().any(|axis| axis.coefficient(Var::Loop(index)) != 0)
    }

    /// The same access, with loop `i` replaced by `loops[i]`.
    pub fn composed(&self, loops: &[Affine]) -> Access {
        Access { view: self.view.clone(), index: Affine::compose_all(&self.index, loops) }
    }

    /// The conditions under which the cell lies inside the view.
    pub fn bounds(&self) -> impl Iterator<Item = Bound> + '_ {
        self.index.iter().zip(&self.view.dims).map(|(index, &size)| Bound { index: index.clone(), size })
    }
}

/// A loop from 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    /// The most iterations.
    pub extent: usize,
    /// An expression of counters. The loop runs this often, clamped to `0..=extent`.
    pub limit: Option<Affine>,
}

impl From<usize> for Loop {
    fn from(extent: usize) -> Loop {
        Loop { extent, limit: None }
    }
}

/// One step of a [`Plan`].
#[derive(Clone, Debug)]
pub enum Kernel {
    /// Fused loops.
    Nest(Nest),
    /// A product in a semiring.
    Product(Box<Product>),
    /// Copies from the table to the cells. A position out of range is clamped.
    Gather(Indexed),
    /// Copies from the cells into the table, which keeps its other values. A position out of range is dropped.
    /// Of points with the same target, the last in row-major order wins.
    Scatter(Indexed),
    /// As `Scatter`, but adds to the table, in an order that is the same on every run. The error of a sum of floats
    /// does not grow with its length past about a thousand terms.
    ScatterAdd(Indexed),
    /// Ranks the cells of each row.
    Sort(Sort),
    /// A running sum.
    Prefix(Prefix),
    /// A counted loop over kernels.
    Repeat(Repeat),
    /// Kernels that see a number from memory as one more counter.
    Let(Let),
    /// Runs one of two lists of kernels.
    If {
        /// One bool.
        flag: View,
        /// What runs if it is true.
        then: Vec<Kernel>,
        /// What runs if it is false.
        otherwise: Vec<Kernel>,
    },
    /// Runs kernels for as long as a flag, tested before each round, is true.
    While {
        /// One bool, which the body rewrites.
        flag: View,
        /// The kernels.
        body: Vec<Kernel>,
    },
    /// A function that runs on the host.
    Host(Host),
}

/// Loops around a scalar term.
///
/// The first `kept` loops tell the cells of a folding store apart, and the rest are folded. A point is
/// *skipped* if one of `bounds` fails or a read falls outside its view. A store whose own cell falls
/// outside its view does nothing. No two points of the loops that a store names share a cell, and a
/// store overlaps a read only where both name the same cell at every point.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Nest {
    /// The loops. A back end nests them in any order that it likes.
    pub loops: Vec<Loop>,
    /// How many of the loops are kept.
    pub kept: usize,
    /// What [`Op::Read`](super::Op::Read) refers to.
    pub reads: Vec<Access>,
    /// Further conditions on a point.
    pub bounds: Vec<Bound>,
    /// The computation at each point.
    pub term: Term,
    /// The results.
    pub stores: Vec<Store>,
}

/// One result of a [`Nest`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Store {
    /// Where it goes. The view has the type of `value`.
    pub access: Access,
    /// What is stored or folded.
    pub value: Val,
    /// With `None`, every point that is not skipped stores to a cell of its own. Otherwise `access` names
    /// only kept loops, and every cell that it reaches gets the fold of its points, or the neutral value.
    pub fold: Option<Fold>,
    /// Whether the fold includes the value that the cell held before.
    pub accumulate: bool,
}

impl Nest {
    /// The conditions on a point that can fail, each once. `counters` holds the counts of the enclosing repeats.
    /// A counter past those may be any length.
    pub fn guards(&self, counters: &[usize]) -> Vec<Bound> {
        let all = self.reads.iter().flat_map(Access::bounds).chain(self.bounds.iter().cloned());
        self.fallible(all, counters)
    }

    /// Those of `bounds` that can fail at some point of these loops, each once.
    pub fn fallible(&self, bounds: impl Iterator<Item = Bound>, counters: &[usize]) -> Vec<Bound> {
        let extent = |var| match var {
            Var::Loop(index) => self.loops[index].extent,
            Var::Counter(depth) => counters.get(depth).copied().unwrap_or(Let::GREATEST_COUNT),
        };
        let mut fallible: Vec<Bound> = bounds.filter(|bound| !bound.always_holds(extent)).collect();
        fallible.order();
        fallible.dedup();
        fallible
    }
}

/// A nest of two reads and one folding store, in types that the microkernel [takes](Product::takes).
///
/// Its term is a product under [`Fold::Sum`], and a sum under the other folds, of the operands cast to the type of the
/// result. Under `Sum`, padding may act as a zero factor.
#[derive(Clone, Debug)]
pub struct Product {
    /// As in [`Nest`].
    pub loops: Vec<Loop>,
    /// As in [`Nest`].
    pub kept: usize,
    /// The two factors.
    pub operands: [Access; 2],
    /// As in [`Nest`].
    pub bounds: Vec<Bound>,
    /// The fold, which also selects the semiring.
    pub fold: Fold,
    /// Where the result goes.
    pub result: Access,
    /// As in [`Store`].
    pub accumulate: bool,
    /// Pointwise work on the result: a nest whose loops are the kept ones, without folds or guards, whose read 0
    /// is `result`. It means "and then run this", so a back end may apply it to each finished block, or afterwards.
    pub epilogue: Option<Nest>,
    /// Whether nothing but the epilogue reads `result`, so that a back end need not write it.
    pub transient: bool,
}

impl Product {
    /// Whether a product may have operands and a result of these types.
    pub fn takes(operands: [DType; 2], result: DType, fold: Fold) -> bool {
        let are_integers = |size| operands.iter().all(|dtype| dtype.is_integer() && dtype.size() <= size);
        match (result, fold) {
            (DType::F32 | DType::F64, _) => operands.iter().all(|dtype| dtype.arithmetic() == result),
            (DType::I32, Fold::Sum) => are_integers(1) || operands == [DType::I32; 2],
            (DType::I64, Fold::Sum) => are_integers(2),
            _ => false,
        }
    }

    /// The same work as fused loops, without the epilogue.
    pub fn to_nest(&self) -> Nest {
        let mut term = Term::default();
        let [a, b] = [0, 1].map(|read| {
            let cell = term.read(read, self.operands[read].view.dtype);
            term.cast(cell, self.result.view.dtype)
        });
        let value = term.binary(if self.fold == Fold::Sum { Binary::Mul } else { Binary::Add }, a, b);
        let store =
            Store { access: self.result.clone(), value, fold: Some(self.fold), accumulate: self.accumulate };
        let (loops, reads, bounds) = (self.loops.clone(), self.operands.to_vec(), self.bounds.clone());
        Nest { loops, kept: self.kept, reads, bounds, term, stores: vec![store] }
    }
}

/// Loops that pair cells with a table's, some of whose positions come from data.
///
/// Every index expression stays inside its view. A loop that `table` names does so alone on its axis.
#[derive(Clone, Debug)]
pub struct Indexed {
    /// The extent of each loop.
    pub loops: Vec<usize>,
    /// The table. Its index is 0 along the axes that `positions` gives.
    pub table: Access,
    /// For each such axis of the table, the `i32` or `i64` cell that holds the position.
    pub positions: Vec<(usize, Access)>,
    /// What a gather writes and a scatter reads, of the table's type.
    pub cells: Access,
    /// What computes the cells of a scatter, which then lie in no place, whatever their view says. It is a nest over
    /// `loops`, all kept, that skips no point, reads neither the table nor scratch, and only stores to `cells`. Only the
    /// CPU runs it.
    pub source: Option<Nest>,
}

/// A stable ranking of each row. NaN is the largest value, and the lower index wins a tie in either direction.
#[derive(Clone, Debug)]
pub struct Sort {
    /// Dense, `[rows.., n]`.
    pub keys: View,
    /// Dense `i64`, `[rows.., k]` with `k <= n`: the positions of the first `k` keys in order.
    pub order: View,
    /// Dense, `[rows.., k]`: those keys.
    pub values: Option<View>,
    /// Whether the largest comes first.
    pub descending: bool,
}

impl Sort {
    /// The same sort, with one axis of rows.
    pub(crate) fn flattened(&self) -> Sort {
        let flat = |view: &View| {
            let (rows, row) = view.dims.split_at(view.dims.len() - 1);
            let rows = rows.iter().fold(1, |rows: usize, &size| rows.saturating_mul(size));
            View::dense(view.place, view.start, view.dtype, &[rows, row[0]])
        };
        Sort {
            keys: flat(&self.keys),
            order: flat(&self.order),
            values: self.values.as_ref().map(flat),
            ..*self
        }
    }
}

/// An inclusive running sum along the middle axis of dense `[outer, n, inner]` views of one arithmetic type but bool.
#[derive(Clone, Debug)]
pub struct Prefix {
    /// The cells.
    pub source: View,
    /// The running sums.
    pub result: View,
    /// Whether it runs from the last cell to the first.
    pub reverse: bool,
}

/// Kernels that run `count` times, and see the round as [`Var::Counter`] of their depth.
#[derive(Clone, Debug)]
pub struct Repeat {
    /// The number of rounds.
    pub count: usize,
    /// As in [`Loop`], of the counters outside it. A parallel repeat has none.
    pub limit: Option<Affine>,
    /// Whether the rounds are independent: none writes what another touches, but for [`Place::Scratch`].
    /// Such a body holds only nests, products, sorts, repeats and lets.
    pub parallel: bool,
    /// The kernels.
    pub body: Vec<Kernel>,
}

/// Kernels that run once, and see a cell as [`Var::Counter`] of their depth. So a loop can stop at a length that is
/// known only at run time.
#[derive(Clone, Debug)]
pub struct Let {
    /// One `i32`, which the body does not write.
    pub cell: View,
    /// The cell is clamped to `0..count`, which is not empty.
    pub count: usize,
    /// The kernels.
    pub body: Vec<Kernel>,
}

impl Let {
    /// One more than the greatest number that a cell can hold.
    pub const GREATEST_COUNT: usize = 1 << 31;
}

/// A function from the bytes of dense inputs to the bytes of dense outputs, each aligned for its type.
pub type HostFn = dyn Fn(&[&[u8]], &mut [&mut [u8]]) -> Result<(), Stop> + Send + Sync;

/// Why a function of the host ends a run. No later kernel runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The function has failed.
    Failed(String),
    /// It has found that a check of the program does not hold: see [`Error::Check`].
    Check {
        /// What the plan's maker knows the check by.
        origin: usize,
        /// What is wrong.
        message: String,
    },
}

/// A call to the host.
#[derive(Clone)]
pub struct Host {
    /// What listings and errors call it.
    pub name: Arc<str>,
    /// The function.
    pub function: Arc<HostFn>,
    /// Dense views.
    pub inputs: Vec<View>,
    /// Dense views that overlap nothing else here.
    pub outputs: Vec<View>,
}

impl Host {
    pub(crate) fn call(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Error> {
        (self.function)(inputs, outputs).map_err(|stop| match stop {
            Stop::Failed(message) => Error::Host { name: self.name.to_string(), message },
            Stop::Check { origin, message } => Error::Check { origin, message },
        })
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Host").field(&self.name).field(&self.inputs).field(&self.outputs).finish()
    }
}
