//! From kernels to shaders. Nothing here touches a device: the limits are all that it knows of one.

mod access;
mod arithmetic;
mod bundle;
mod cast;
mod cooperative;
mod flat;
mod fused;
mod indexed;
mod nest;
mod panel;
mod point;
mod prefix;
mod product;
mod sort;

use std::ops::Range;

use self::access::load_one;
use self::bundle::Guest;
pub use self::bundle::Member;
use self::flat::{Cell, Flat};
use super::limits::Limits;
use super::shader::{Address, Code, Form, Shader, Ty, Value};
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
    /// The most groups that may run at once, if they have scratch in the workspace.
    pub slots: Option<usize>,
    /// Its form, if it can be a guest in a bundle.
    pub guest: Option<Form>,
}

/// Makes the launches of one kernel.
pub struct Generator<'a> {
    limits: &'a Limits,
    /// The counts of the enclosing repeats.
    counts: &'a [usize],
    /// For each counter, its cell if it is a let's.
    cells: &'a [Option<View>],
    /// The first byte of the workspace that is free for partial results.
    pub free: usize,
    /// Which of the blocks that suit a product it takes, the likeliest first.
    pub rank: usize,
    pub launches: Vec<Launch>,
    /// The shader whose group runs the whole kernel, if it is one of several, and the work of an invocation so far.
    host: Option<&'a Shader<'a>>,
    work: usize,
    guest: Option<Guest<'a>>,
}

impl<'a> Generator<'a> {
    pub fn new(
        limits: &'a Limits,
        counts: &'a [usize],
        cells: &'a [Option<View>],
        free: usize,
    ) -> Generator<'a> {
        Generator {
            limits,
            counts,
            cells,
            free,
            rank: 0,
            launches: Vec::new(),
            host: None,
            work: 0,
            guest: None,
        }
    }

    /// Appends the launches of a kernel without a body.
    pub fn kernel(&mut self, kernel: &Kernel) -> Result<(), Refusal> {
        let looks_up = |nest: &Nest| nest.term.lookups().next().is_some();
        match kernel {
            Kernel::Nest(nest) if looks_up(nest) => Err("runs no lookups".into()),
            Kernel::Product(product) if product.epilogue.iter().any(looks_up) => {
                Err("runs no lookups".into())
            }
            Kernel::Scatter(indexed) | Kernel::ScatterAdd(indexed) if indexed.source.is_some() => {
                Err("runs no scatter with a source".into())
            }
            Kernel::Nest(nest) => self.nest(nest),
            Kernel::Product(product) => self.product(product),
            Kernel::Gather(indexed) => self.gather(indexed),
            Kernel::Scatter(indexed) => self.scatter(indexed, false),
            Kernel::ScatterAdd(indexed) => self.scatter(indexed, true),
            Kernel::Sort(sort) => self.sort_with_values(&sort.flattened()),
            Kernel::Prefix(prefix) => self.prefix(prefix),
            Kernel::Repeat(_)
            | Kernel::Let(_)
            | Kernel::If { .. }
            | Kernel::While { .. }
            | Kernel::Host(_) => {
                unreachable!("the list of dispatches handles control flow and the host")
            }
        }?;
        self.check_spans()
    }

    fn check_spans(&self) -> Result<(), Refusal> {
        let touches = self.launches.iter().flat_map(|launch| &launch.touches);
        touches.filter(|it| it.place == Place::Workspace).try_for_each(|it| self.limits.check_span(&it.bytes))
    }

    /// A shader that has loaded the counters which are in memory.
    fn shader(&self, form: Form) -> Shader<'a> {
        let shader = Shader::new(self.limits, form);
        for (depth, cell) in self.cells.iter().enumerate() {
            cell.iter().for_each(|cell| load_counter(&shader, depth, cell, self.counts[depth]));
        }
        shader
    }

    /// A shader of its own for a nest or a product, unless it has a host or is a guest.
    fn own_shader(&self, form: Form) -> Result<Option<Shader<'a>>, Refusal> {
        match self.host {
            Some(host) if (host.form.threads, host.form.index) != (form.threads, form.index) => {
                Err("cannot fuse these kernels".into())
            }
            Some(_) => Ok(None),
            None if self.guest.is_some_and(|guest| guest.number == self.launches.len()) => Ok(None),
            None => Ok(Some(self.shader(form))),
        }
    }

    /// Runs `block` for each number below `count`: each in a group of its `own` shader or of a bundle, or all in turn in
    /// the host's.
    fn each_block<'s>(&self, own: &'s Option<Shader<'s>>, count: usize, block: impl FnOnce(Value<'s>))
    where
        'a: 's,
    {
        match (own, self.host) {
            (Some(own), _) => block(own.group()),
            (None, None) if let Some(Guest { shader, first_group, .. }) = self.guest => {
                let group = shader.group() - first_group;
                shader.when(group.below(count), || {
                    shader.begin_kernel();
                    block(group);
                });
            }
            (None, host) => {
                let host = host.expect("a kernel has a shader or a host");
                host.begin_kernel();
                host.repeat(host.index(count), false, &[], |number, _| {
                    block(number);
                    Vec::new()
                });
                host.end_kernel();
            }
        }
    }

    /// Follows [`each_block`](Generator::each_block), where each invocation does about `work` operations for a block.
    fn conclude(
        &mut self,
        own: Option<Shader<'_>>,
        count: usize,
        work: usize,
        flat: &Flat,
    ) -> Result<(), Refusal> {
        self.work = self.work.saturating_add(count.saturating_mul(work));
        let Some(own) = own else {
            self.guest = None;
            return Ok(());
        };
        let form = own.form;
        self.launch(own, count, work, flat.reads(), flat.written())?;
        self.launches.last_mut().into_iter().for_each(|launch| launch.guest = Some(form));
        Ok(())
    }

    /// A dense array that lives until the kernel ends.
    fn temporary(&mut self, dtype: DType, dims: &[usize]) -> View {
        let bytes = dims.iter().product::<usize>() * dtype.size();
        // An array that fits no buffer is refused when it is touched.
        let start = self.limits.place(self.free, bytes).unwrap_or(self.free.next_multiple_of(ALIGNMENT));
        self.free = start + bytes;
        View::dense(Place::Workspace, start, dtype, dims)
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
        let work = work.max(1).saturating_mul(slowness * shader.form.threads) as u64;
        let (code, addresses) = shader.finish().map_err(|what| format!("does not support {what}"))?;
        let groups = u32::try_from(groups)
            .map_err(|_| format!("cannot run a kernel of {groups} groups; the limit is {}", u32::MAX))?;
        let touch =
            |writes| move |cell: &Cell| Touch { place: cell.place, bytes: cell.bytes.clone(), writes };
        let mut touches: Vec<Touch> =
            reads.into_iter().map(touch(false)).chain(writes.into_iter().map(touch(true))).collect();
        touches.extend(self.cells.iter().flatten().map(|cell| touch(false)(&Cell::whole(cell))));
        self.launches.push(Launch { code, addresses, touches, groups, work, slots: None, guest: None });
        Ok(())
    }
}

/// Makes the counter of this `depth` what a let's cell holds.
fn load_counter(shader: &Shader, depth: usize, cell: &View, count: usize) {
    let cell = Cell::whole(cell);
    let value = load_one(&cell, shader.index(cell.address.offset as usize));
    shader.set_counter(depth, value.is_negative().select(shader.uint(0), value.min(count - 1)));
}
