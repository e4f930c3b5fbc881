//! Kernels over buffers that have no place in memory yet.
//!
//! Until `memory` runs, every view but a tile's is dense, and a view's `start` is the number of its buffer.

use std::fmt;

use einfach_kernels::DType;
use einfach_kernels::ir::{Access, Affine, Kernel, Nest, Op, Place, Scalar, Store, Term, View};

use super::Layout;
use crate::graph::{cells, list};

const CACHE_LINE: usize = 64;
/// Rows of a multiple of these bytes share at most four of the 64 sets of a first-level cache.
const ALIASING_ROW: usize = 1024;

/// Where a buffer lives. An output's `donor` is the input that it starts as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    Input { index: usize, donated: bool },
    Output { index: usize, donor: Option<usize> },
    Workspace,
    Scratch,
}

#[derive(Clone, Debug)]
pub(super) struct Buffer {
    pub home: Home,
    pub dtype: DType,
    pub dims: Vec<usize>,
    /// Only an argument has one, and only views with `dims` may then see the buffer.
    pub layout: Option<Layout>,
}

impl Buffer {
    pub fn bytes(&self) -> usize {
        cells(&self.dims).saturating_mul(self.dtype.size())
    }
}

/// A whole program. Its first buffers are the inputs, and the next ones the outputs.
#[derive(Default)]
pub(super) struct Listing {
    pub kernels: Vec<Kernel>,
    pub buffers: Vec<Buffer>,
}

impl Listing {
    pub fn add(&mut self, home: Home, dtype: DType, dims: &[usize]) -> View {
        self.buffers.push(Buffer { home, dtype, dims: dims.to_vec(), layout: None });
        View::dense(Place::Workspace, self.buffers.len() - 1, dtype, dims)
    }

    /// A buffer for one tile. Rows whose length would map them to the same few cache sets are a line apart.
    pub fn tile(&mut self, home: Home, dtype: DType, dims: &[usize]) -> View {
        let mut padded = dims.to_vec();
        let mut long_axes = padded.iter_mut().filter(|size| **size > 1).rev();
        if let (Some(row), Some(_)) = (long_axes.next(), long_axes.next())
            && row.saturating_mul(dtype.size()).is_multiple_of(ALIASING_ROW)
        {
            *row += CACHE_LINE / dtype.size();
        }
        View { dims: dims.to_vec(), ..self.add(home, dtype, &padded) }
    }

    pub fn temporary(&mut self, dtype: DType, dims: &[usize]) -> View {
        self.add(Home::Workspace, dtype, dims)
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, buffer) in self.buffers.iter().enumerate() {
            let name = match buffer.home {
                Home::Input { index, .. } => format!("input {index}"),
                Home::Output { index, .. } => format!("output {index}"),
                Home::Workspace | Home::Scratch => continue,
            };
            writeln!(f, "#{number}: {}[{}] is {name}", buffer.dtype, list(&buffer.dims))?;
        }
        self.kernels.iter().try_for_each(|kernel| f.write_str(&kernel.to_string().replace("work@", "#")))
    }
}

/// The number of a view's buffer.
pub(super) fn buffer(view: &View) -> usize {
    view.start
}

pub(super) fn bytes(view: &View) -> usize {
    cells(&view.dims).saturating_mul(view.dtype.size())
}

pub(super) fn reshaped(view: &View, dims: &[usize]) -> View {
    View::dense(view.place, view.start, view.dtype, dims)
}

/// Each cell at the point with its own indices.
pub(super) fn whole(view: &View) -> Access {
    Access { view: view.clone(), index: Affine::identity(view.dims.len()) }
}

/// Whether two accesses name the same cell at every point.
pub(super) fn same_cell(a: &Access, b: &Access) -> bool {
    a.view == b.view
        && a.index.iter().zip(&b.index).zip(&a.view.dims).all(|((a, b), &size)| a == b || size == 1)
}

/// A nest that stores one step at each point of `loops`.
pub(super) fn store_each(loops: &[usize], reads: Vec<Access>, op: Op, to: Access) -> Nest {
    let mut term = Term::default();
    let value = term.push(op, to.view.dtype);
    let stores = vec![Store { access: to, value, fold: None, accumulate: false }];
    let (kept, loops) = (loops.len(), loops.iter().map(|&extent| extent.into()).collect());
    Nest { loops, kept, reads, bounds: Vec::new(), term, stores }
}

pub(super) fn fill(view: &View, value: Scalar) -> Kernel {
    Kernel::Nest(store_each(&view.dims, Vec::new(), Op::Const(value), whole(view)))
}

pub(super) fn copy_cells(loops: &[usize], from: Access, to: Access) -> Kernel {
    Kernel::Nest(store_each(loops, vec![from], Op::Read(0), to))
}

pub(super) fn copy(from: &View, to: &View) -> Kernel {
    copy_cells(&to.dims, whole(from), whole(to))
}

/// The source and the destination of a kernel that only copies a whole buffer.
pub(super) fn as_copy(kernel: &Kernel) -> Option<(&View, &View)> {
    let Kernel::Nest(nest) = kernel else { return None };
    let ([from], [to], [_]) = (&nest.reads[..], &nest.stores[..], &nest.term.instrs[..]) else { return None };
    let to = Some(&to.access).filter(|_| to.fold.is_none() && nest.bounds.is_empty())?;
    let is_whole = |access: &Access| {
        access.view.dims.iter().eq(nest.loops.iter().map(|each| &each.extent))
            && access.index == Affine::identity(nest.loops.len())
    };
    (is_whole(from) && is_whole(to)).then_some((&from.view, &to.view))
}
