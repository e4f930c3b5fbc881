//! The part that each loop plays in a batch of matrix products, and the order of the loops within a part.

use super::layout::{A, B, C, DEEPEST_SLAB};
use super::walk::Axis;
use crate::{DType, Sorting};

/// With fewer rows, packing B is a large part of the work.
const FEW_ROWS: usize = 512;

/// The loops of each role, from the inside out.
#[derive(Clone, Debug, Default)]
pub(super) struct Roles {
    pub batch: Vec<Axis>,
    pub rows: Vec<Axis>,
    pub columns: Vec<Axis>,
    pub depth: Vec<Axis>,
    /// Whether a kept loop has become two axes.
    pub divided: bool,
    /// The bytes that turning loops around has moved the first point by, in A, B and C.
    pub offsets: [isize; 3],
}

impl Roles {
    pub fn new(
        kept: impl Iterator<Item = Axis>,
        folded: Vec<Axis>,
        dtypes: [DType; 3],
        lanes: usize,
    ) -> Roles {
        let mut roles = Roles { depth: folded, ..Roles::default() };
        for axis in kept {
            match axis.strides {
                [_, 0, _] => roles.rows.push(axis),
                [0, _, _] => roles.columns.push(axis),
                _ => roles.batch.push(axis),
            }
        }
        roles.walk_forwards();
        roles.order(dtypes, lanes);
        roles
    }

    pub fn axes(&self) -> impl Iterator<Item = &Axis> {
        [&self.batch, &self.rows, &self.columns, &self.depth].into_iter().flatten()
    }

    /// The gradient of a convolution walks its taps backwards, where they would neither join nor be prefetched.
    fn walk_forwards(&mut self) {
        for axis in self.depth.iter_mut().filter(|axis| axis.strides[A] < 0 && axis.clip.is_none()) {
            for (offset, stride) in self.offsets.iter_mut().zip(&mut axis.strides) {
                (*offset, *stride) = (*offset + (axis.extent as isize - 1) * *stride, -*stride);
            }
        }
    }

    /// Orders the loops of each role so that a block uses whole cache lines of both arrays that it runs through:
    /// first those along which either is dense, and then by their strides in the larger.
    fn order(&mut self, dtypes: [DType; 3], lanes: usize) {
        let size = |axes: &[Axis]| axes.iter().map(|axis| axis.extent).product::<usize>();
        let (rows, depth, columns) = (size(&self.rows), size(&self.depth), size(&self.columns));
        let is_dense = |axis: &Axis, array: usize| axis.strides[array] == dtypes[array].size() as isize;
        let arrange = |axes: &mut [Axis], [first, second]: [usize; 2], larger: usize| {
            axes.order_by(|axis| {
                let stride = axis.strides[larger].unsigned_abs();
                (!is_dense(axis, first), !is_dense(axis, second), stride == 0, stride)
            });
        };
        arrange(&mut self.batch, [C, C], C);
        // A shallow product mostly writes C, whose rows must then follow each other, wherever A's lie.
        let larger = if depth >= columns { A } else { C };
        let stores_vectors = self.columns.iter().any(|axis| is_dense(axis, C));
        arrange(&mut self.rows, [C, if stores_vectors { larger } else { A }], larger);
        arrange(&mut self.columns, [C, B], if depth > rows { B } else { C });
        arrange(&mut self.depth, [A, B], if rows >= columns { A } else { B });

        divide(&mut self.depth, |axis| is_dense(axis, B), lanes);
        self.divided = rows < FEW_ROWS && divide(&mut self.columns, |axis| is_dense(axis, B), lanes);
    }
}

/// If B is transposed from the second loop, and a block would not reach far along that, divides the first loop
/// into an inner part that stays and an outer part that follows the second.
fn divide(axes: &mut Vec<Axis>, is_dense_in_b: impl Fn(&Axis) -> bool, lanes: usize) -> bool {
    const LONGEST: usize = DEEPEST_SLAB / 16;
    let [first, second, ..] = axes[..] else { return false };
    if first.extent <= LONGEST || first.clip.is_some() || !is_dense_in_b(&second) {
        return false;
    }
    let divisors = (8..=LONGEST).filter(|&part| first.extent.is_multiple_of(part));
    let Some(part) = divisors.max_by_key(|&part| lanes.min(1 << part.trailing_zeros())) else { return false };
    axes[0].extent = part;
    let strides = first.strides.map(|stride| stride * part as isize);
    axes.insert(2, Axis { extent: first.extent / part, strides, ..first });
    true
}
