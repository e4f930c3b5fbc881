//! From kernels to shaders. Nothing here touches a device: the limits are all that it knows of one.

mod access;
mod arithmetic;
mod cast;
mod cooperative;
mod flat;
mod indexed;
mod nest;
mod panel;
mod point;
mod prefix;
mod product;
mod sort;

use std::ops::Range;

use self::access::load_one;
use self::flat::Cell;
use super::limits::Limits;
use super::shader::{Address, Code, Form, Shader, Ty};
use crate::DType;
use crate::ir::{Kernel, Nest, Place, View};

/// Every block of memory starts at a multiple of this, which suits every device's vector loads and caches.
pub const ALIGNMENT: usize = 256;

/// Why a device cannot run a kernel: the end of a sentence that starts with the device's name.
pub type Refusal = String;

/// Bytes that a launch reads or writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Touch {
    pub place: Place,
    pub bytes: Range<usize>,
    pub writes: bool,
}

/// A shader, and how to run it.
pub struct Launch {
    pub code: Code,
    /// What the shader's table points to.
    pub addresses: Vec<Address>,
    pub touches: Vec<Touch>,
    pub groups: u32,
    /// The scalar operations of one group, roughly.
    pub work: u64,
}

/// Makes the launches of one kernel.
pub struct Generator<'a> {
    limits: &'a Limits,
    /// The counts of the enclosing repeats.
    counts: &'a [usize],
    /// For each counter, its cell if it is a let's.
    cells: &'a [Option<View>],
    /// The first byte of the workspace that is free for partial results.
    free: usize,
    launches: Vec<Launch>,
}

/// The launches of a kernel without a body, and the size of the workspace that they need.
/// They keep partial results in the workspace from byte `free` on.
pub fn generate(
    kernel: &Kernel,
    counts: &[usize],
    cells: &[Option<View>],
    limits: &Limits,
    free: usize,
) -> Result<(Vec<Launch>, usize), Refusal> {
    let mut generator = Generator { limits, counts, cells, free, launches: Vec::new() };
    let looks_up = |nest: &Nest| nest.term.lookups().next().is_some();
    match kernel {
        Kernel::Nest(nest) if looks_up(nest) => return Err("runs no lookups".into()),
        Kernel::Product(product) if product.epilogue.iter().any(looks_up) => {
            return Err("runs no lookups".into());
        }
        Kernel::Scatter(indexed) | Kernel::ScatterAdd(indexed) if indexed.source.is_some() => {
            return Err("runs no scatter with a source".into());
        }
        Kernel::Nest(nest) => generator.nest(nest)?,
        Kernel::Product(product) => generator.product(product)?,
        Kernel::Gather(indexed) => generator.gather(indexed)?,
        Kernel::Scatter(indexed) => generator.scatter(indexed, false)?,
        Kernel::ScatterAdd(indexed) => generator.scatter(indexed, true)?,
        Kernel::Sort(sort) => generator.sort_with_values(&sort.flattened())?,
        Kernel::Prefix(prefix) => generator.prefix(prefix)?,
        Kernel::Repeat(_) | Kernel::Let(_) | Kernel::If { .. } | Kernel::While { .. } | Kernel::Host(_) => {
            unreachable!("the list of dispatches handles control flow and the host")
        }
    }
    Ok((generator.launches, generator.free))
}

impl<'a> Generator<'a> {
    /// A shader that has loaded the counters which are in memory.
    fn shader(&self, form: Form) -> Shader<'a> {
        let shader = Shader::new(self.limits, form);
        for (depth, cell) in self.cells.iter().enumerate() {
            if let Some(cell) = cell.as_ref().map(Cell::whole) {
                let value = load_one(&cell, shader.index(cell.address.offset as usize));
                shader.set_counter(
                    depth,
                    value.is_negative().select(shader.uint(0), value.min(self.counts[depth] - 1)),
                );
            }
        }
        shader
    }

    /// A dense array that lives until the kernel ends.
    fn temporary(&mut self, dtype: DType, dims: &[usize]) -> View {
        let view = View::dense(Place::Workspace, self.free.next_multiple_of(ALIGNMENT), dtype, dims);
        self.free = view.start + view.cells() * dtype.size();
        view
    }

    /// Appends a launch in which each invocation does about `work` operations.
    fn launch<'c>(
        &mut self,
        shader: Shader<'_>,
        groups: usize,
        work: usize,
        reads: impl IntoIterator<Item = &'c Cell>,
        writes: impl IntoIterator<Item = &'c Cell>,
    ) -> Result<(), Refusal> {
        // Most GPUs are many times slower in `f64`.
        let slowness = if shader.uses(Ty::F64) { 16 } else { 1 };
        let work = (work.max(1) * slowness * shader.form.threads) as u64;
        let (code, addresses) = shader.finish().map_err(|what| format!("does not support {what}"))?;
        let groups = u32::try_from(groups)
            .map_err(|_| format!("cannot run a kernel of {groups} groups; the limit is {}", u32::MAX))?;
        let touch =
            |writes| move |cell: &Cell| Touch { place: cell.place, bytes: cell.bytes.clone(), writes };
        let mut touches: Vec<Touch> =
            reads.into_iter().map(touch(false)).chain(writes.into_iter().map(touch(true))).collect();
        touches.extend(self.cells.iter().flatten().map(|cell| touch(false)(&Cell::whole(cell))));
        self.launches.push(Launch { code, addresses, touches, groups, work });
        Ok(())
    }
}
