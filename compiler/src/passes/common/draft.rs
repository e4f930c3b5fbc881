//! A plan whose kernels work on buffers that have no place in memory yet.
//!
//! Until `memory` runs, every view but a tile's is dense, and a view's `start` is the number of its buffer.

use std::fmt;

use einfach_kernels::DType;
use einfach_kernels::cost::Machine;
use einfach_kernels::ir::{Kernel, Place, View, list};

use rustc_hash::FxHashMap;

use super::nests::as_copy;
use crate::Layout;
use crate::graph::cells;

const CACHE_LINE: usize = 64;
/// Rows of a multiple of these bytes share at most four of the 64 sets of a first-level cache.
const ALIASING_ROW: usize = 1024;

/// Where a buffer lives. An output's `donor` is the input that it starts as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Input { index: usize, donated: bool },
    Output { index: usize, donor: Option<usize> },
    Workspace,
    Scratch,
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub home: Home,
    pub dtype: DType,
    pub dims: Vec<usize>,
    /// Only an argument has one, and only views with `dims` may then see the buffer.
    pub layout: Option<Layout>,
    /// Whether it holds one tile, which nothing reads after the round that wrote it.
    pub is_tile: bool,
}

impl Buffer {
    pub fn bytes(&self) -> usize {
        cells(&self.dims).saturating_mul(self.dtype.size())
    }

    /// Whether it is an input whose memory an output may take.
    pub fn is_donor(&self) -> bool {
        matches!(self.home, Home::Input { donated: true, .. }) && self.layout.is_none()
    }
}

/// A whole graph's work. Its first buffers are the inputs, and the next ones the outputs.
#[derive(Default)]
pub struct Draft {
    pub kernels: Vec<Kernel>,
    pub buffers: Vec<Buffer>,
    /// For each buffer that is a [length](crate::graph::length), the greatest that it holds.
    pub lengths: FxHashMap<usize, usize>,
}

impl Draft {
    pub fn add(&mut self, home: Home, dtype: DType, dims: &[usize]) -> View {
        self.buffers.push(Buffer { home, dtype, dims: dims.to_vec(), layout: None, is_tile: false });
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

    /// Moves each view to the buffer that `renamed` gives for its own, and drops the copies that then do nothing.
    pub fn rename(&mut self, renamed: impl Fn(usize) -> usize) {
        fn rename(kernels: &mut Vec<Kernel>, renamed: &dyn Fn(usize) -> usize) {
            kernels.retain_mut(|kernel| {
                kernel.visit_own_views(&mut |view, _| view.start = renamed(buffer(view)));
                kernel.bodies_mut().into_iter().for_each(|body| rename(body, renamed));
                as_copy(kernel).is_none_or(|(from, to)| from != to && to.cells() > 0)
            });
        }
        rename(&mut self.kernels, &renamed);
    }
}

impl fmt::Display for Draft {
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

/// The size up to which an array is about as quick to pass on whole as in tiles.
pub fn least_tiled(machine: &Machine) -> usize {
    2 * machine.caches[0]
}

/// The number of a view's buffer.
pub fn buffer(view: &View) -> usize {
    view.start
}

pub fn bytes(view: &View) -> usize {
    cells(&view.dims).saturating_mul(view.dtype.size())
}

pub fn reshaped(view: &View, dims: &[usize]) -> View {
    View::dense(view.place, view.start, view.dtype, dims)
}
