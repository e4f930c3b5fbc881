//! Working along some axes of an array: what the operations that take one side of a spec share.

mod side;

use einfach_kernels::ir::{Affine, Binary, Fold, Scalar};
use einfach_shape_inference::Shape;

pub(crate) use self::side::{Fit, Side};
use crate::DType;
use crate::tensor::composite::{Checked, axes_of, shape_of};
use einfach_compiler::graph::cell::{Cell, map, write};
pub(super) use einfach_compiler::graph::index_type;
use einfach_compiler::graph::{Graph, Id, Space, cells};

/// An array seen as rows, each of which holds the cells along some axes.
pub(crate) struct Rows {
    pub dims: Vec<usize>,
    /// The axes within a row, in order.
    pub along: Vec<usize>,
    /// The axes that tell rows apart, in order.
    pub across: Vec<usize>,
}

impl Rows {
    pub fn new(dims: &[usize], along: Vec<usize>) -> Rows {
        let across = (0..dims.len()).filter(|axis| !along.contains(axis)).collect();
        Rows { dims: dims.to_vec(), along, across }
    }

    pub fn sizes(&self, axes: &[usize]) -> Vec<usize> {
        axes.iter().map(|&axis| self.dims[axis]).collect()
    }

    /// The dimensions of an array with one cell for each row.
    pub fn outer(&self) -> Vec<usize> {
        self.sizes(&self.across)
    }

    /// The part of `shape` that tells rows apart.
    pub fn outer_shape(&self, shape: &Shape) -> Shape {
        shape_of(axes_of(shape).enumerate().filter(|(axis, _)| self.across.contains(axis)).map(|axis| axis.1))
    }

    /// The number of cells in a row.
    pub fn length(&self) -> usize {
        cells(&self.sizes(&self.along))
    }

    /// The one axis of a row.
    pub fn axis(&self) -> Checked<usize> {
        if let [axis] = self.along[..] { Ok(axis) } else { Err("it works along one named label".into()) }
    }

    /// The position of a cell in its row, as the narrowest type that holds it.
    pub fn position<'t>(&self, beside: Cell<'t>) -> Cell<'t> {
        let position = Affine::row_major(&Affine::of_loops(&self.along), &self.sizes(&self.along));
        beside.index(position, index_type(self.length()))
    }

    /// Repeats one cell for each row along that row.
    pub fn spread(&self, graph: &mut Graph, of_rows: Id) -> Id {
        graph.view(of_rows, &self.dims, Affine::of_loops(&self.across))
    }

    /// Folds each row of a `expression` of whole arrays.
    pub fn fold<const N: usize>(
        &self,
        graph: &mut Graph,
        fold: Fold,
        operands: [Id; N],
        expression: impl for<'t> FnOnce([Cell<'t>; N]) -> Cell<'t>,
    ) -> Id {
        let space = Space {
            loops: self.dims.clone(),
            operands: vec![Affine::identity(self.dims.len()); N],
            result: Affine::of_loops(&self.across),
            dims: self.outer(),
        };
        graph.fold(&space, &operands, fold, |term, cells| write(term, cells, expression))
    }

    /// The cell of each row at its position in `positions`, clamped. Unlike a gather, this fuses with the other
    /// work on the row.
    pub fn pick(&self, graph: &mut Graph, x: Id, positions: Id) -> Id {
        let last = self.length() as i64 - 1;
        let positions = signed_positions(graph, positions);
        let clamped = map(graph, &self.outer(), [positions], |[position]| {
            let position =
                if index_type(self.length()) == DType::I64 { position.cast(DType::I64) } else { position };
            position.binary(Binary::Min, last).binary(Binary::Max, 0).cast(index_type(self.length()))
        });
        let clamped = self.spread(graph, clamped);
        self.fold(graph, Fold::Sum, [x, clamped], |[x, wanted]| {
            self.position(x).eq(wanted).select(x, x.like(0))
        })
    }
}

/// Whether a signed position is outside an axis of `size`.
pub(super) fn is_outside(position: Cell<'_>, size: usize) -> Cell<'_> {
    let last = (size as i128 - 1).min(Scalar::highest(position.dtype()).to_i128());
    position.lt(0) | position.gt(last as i64)
}

/// Integers of any type as `i32` or `i64`, where what is out of range stays so.
pub(super) fn signed_positions(graph: &mut Graph, positions: Id) -> Id {
    match graph.array_type(positions) {
        (DType::U64, dims) => {
            map(graph, &dims, [positions], |[at]| at.binary(Binary::Min, i64::MAX).cast(DType::I64))
        }
        (DType::U32 | DType::I64, _) => graph.cast(positions, DType::I64),
        _ => graph.cast(positions, DType::I32),
    }
}
