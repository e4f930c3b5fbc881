//! A product on the microkernel, with the nests that run before and after it.

use super::clip::{self, Clip, Conditions, MOST_CLIPS, Points};
use super::cost;
use super::driver::{Driver, Finish, Job};
use super::epilogue::BlockEpilogue;
use super::guards::Guards;
use super::layout::{C, Layout, in_order};
use super::machine::Machine;
use super::symmetry;
use super::transfer::{self, Site, Transfer};
use super::walk::Axis;
use crate::DType;
use crate::cpu::loops::{Code, Compiler, cycles_of_short_axes};
use crate::cpu::memory::LINE;
use crate::cpu::pool::MOST_THREADS;
use crate::cpu::{Frame, Needs, Setup};
use crate::ir::{Access, Affine, Fold, Nest, Product, Var};

/// The size of a result that is still in cache when the whole product is done.
const CACHED_RESULT: usize = 1 << 20;
/// The most bytes of partial results, and the least depth that repays adding one of them up: in cache, and beyond it.
const PARTIALS: [(usize, usize); 2] = [(1 << 20, 512), (16 << 20, 4096)];

pub(super) struct Blocked {
    driver: Driver,
    /// The first operand, the second and the result.
    arrays: [Array; 3],
    clips: Vec<Clip>,
    on_none: Conditions,
    accumulate: bool,
    /// Under a maximum or a minimum: the nests that fold each operand into one cell.
    extremes: Vec<Transfer>,
    /// The infinity that wins that fold.
    winning: f64,
    /// The nests that pad operands, or make one dense.
    before: Vec<Transfer>,
    /// Those that add up partial results, and mirror or mask the result.
    after: Vec<Transfer>,
    epilogue: Option<BlockEpilogue>,
    /// The bytes of shared memory that sites take. Nests get what follows.
    reserved: usize,
}

struct Array {
    site: Site,
    /// In bytes.
    address: Affine,
}

impl Array {
    fn new((site, access): (Site, &Access)) -> Array {
        Array { site, address: access.address() * access.view.dtype.size() as i64 + access.view.start as i64 }
    }
}

/// The kept and the folded loops that run more than once or vary, and the clips of those that vary.
fn axes(product: &Product, arrays: &[Array; 3], conditions: Vec<Conditions>) -> ([Vec<Axis>; 2], Vec<Clip>) {
    let (mut axes, mut clips) = ([Vec::new(), Vec::new()], Vec::new());
    for (index, (each, conditions)) in product.loops.iter().zip(conditions).enumerate() {
        let strides = arrays.each_ref().map(|array| array.address.coefficient(Var::Loop(index)) as isize);
        let varies = each.limit.is_some() || conditions.stored.len() + conditions.counted.len() > 0;
        let (clip, kept) = (varies.then_some(clips.len()), index < product.kept);
        clips.extend(varies.then(|| Clip { of: each.clone(), kept, strides, conditions }));
        if varies || each.extent > 1 {
            axes[usize::from(!kept)].push(Axis { index, extent: each.extent, clip, strides });
        }
    }
    (axes, clips)
}

/// Into how many parts the depth is split, so that a small result has work for many threads, and a very long sum
/// has a third level.
fn splits(layout: &Layout, result_size: usize, setup: &Setup) -> usize {
    let [rows, depth, columns] = layout.sizes();
    let parts = |(bytes, shallowest): (usize, usize)| {
        (depth / if setup.serial { 128 * shallowest } else { shallowest }).min(bytes / result_size)
    };
    let most = parts(PARTIALS[0]).max(parts(PARTIALS[1])).min(MOST_THREADS);
    let is_deep = depth >= 2 * rows.max(columns) && layout.cycles > 50e3;
    if is_deep && most > 1 { 1 << most.ilog2() } else { 1 }
}

impl Blocked {
    /// `None` where fused loops are the better way, or the only one.
    pub fn new(product: &Product, setup: &Setup, compiler: &mut Compiler) -> Option<Blocked> {
        let &Product { ref loops, kept, ref operands, ref result, fold, .. } = product;
        if loops.iter().any(|each| each.extent == 0) || setup.prefers_generated() {
            return None;
        }
        let machine = Machine::new(setup.instruction_set, product);
        let Guards { on_loop, on_none, padded, mask } = Guards::sort(product, setup.counters)?;
        let mut reserved = 0;
        let mut reserve = |bytes: usize| {
            let site = Site::Shared(reserved);
            reserved += bytes.next_multiple_of(LINE);
            site
        };
        let homes = [&operands[0], &operands[1], result].map(|access| Site::Place(access.view.place));
        let [first, second] = [0, 1].map(|which| match &padded[which] {
            Some(copy) => (reserve(copy.access.view.cells() * machine.cell), &copy.access),
            None => (homes[which], &operands[which]),
        });
        let accesses = [first, second, (homes[C], result)];
        let mut arrays = accesses.map(Array::new);

        let ([mut kept_axes, mut folded_axes], clips) = axes(product, &arrays, on_loop);
        let dtypes = accesses.map(|each| each.1.view.dtype);
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        let paired = [super::quads::group_by_four, super::pairs::pair_up]
            .into_iter()
            .filter(|_| fold == Fold::Sum)
            .find_map(|group| group(&machine, setup.instruction_set, &mut folded_axes, dtypes));
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let (paired, _) = (None, &mut folded_axes);
        let (mut machine, dtypes, partners) = paired.unwrap_or((machine, dtypes, [0; 3]));
        let mut layout = Layout::choose(&kept_axes, &folded_axes, dtypes, &machine);
        layout.partners = in_order(partners, layout.swapped);
        machine.patches = machine.swapped_patches.filter(|_| layout.swapped).unwrap_or(machine.patches);
        let shares_cells = kept_axes.iter().any(|axis| axis.extent > 1 && axis.strides[C] == 0);
        let is_short = cycles_of_short_axes(&product.to_nest(), setup).is_some_and(|it| it < layout.cycles);
        if clips.len() > MOST_CLIPS || shares_cells || is_short || cost::loops_are_better(&layout, &machine) {
            return None;
        }
        let mut compile = |nest: &Nest, from, to| Transfer { nest: compiler.add(nest, setup), from, to };
        let pad =
            |which: usize| Some(compile(&padded[which].as_ref()?.nest, homes[which], accesses[which].0));
        let mut before: Vec<Transfer> = (0..2).filter_map(pad).collect();
        let a = usize::from(layout.swapped);
        if !setup.serial && clips.is_empty() && before.is_empty() && layout.repacks_a(&machine) {
            let copy = transfer::dense_copy(product, a, [&kept_axes[..], &folded_axes].concat());
            let dense = &copy.stores[0].access;
            arrays[a] = Array::new((reserve(dense.view.cells() * machine.cell), dense));
            before.push(compile(&copy, homes[a], arrays[a].site));
            for axis in kept_axes.iter_mut().chain(&mut folded_axes) {
                axis.strides[a] = arrays[a].address.coefficient(Var::Loop(axis.index)) as isize;
            }
            layout = Layout::choose(&kept_axes, &folded_axes, dtypes, &machine);
        }
        for (array, offset) in arrays.iter_mut().zip(in_order(layout.roles.offsets, layout.swapped)) {
            array.address.offset += offset as i64;
        }

        let extreme =
            |(operand, home)| compile(&transfer::extreme(product, operand), home, reserve(machine.cell));
        let extremes = operands.iter().zip(homes).filter(|_| fold != Fold::Sum).map(extreme).collect();

        let is_plain =
            !layout.roles.divided && on_none.stored.is_empty() && !clips.iter().any(|clip| clip.kept);
        let is_plain_sum = is_plain && fold == Fold::Sum;
        let result_size = kept_axes.iter().fold(machine.cell, |size, axis| size.saturating_mul(axis.extent));
        let splits = if is_plain_sum { splits(&layout, result_size, setup) } else { 1 };
        let mut after = Vec::new();
        if splits > 1 {
            layout = layout.with_dense_result(&machine);
            arrays[C] = Array { site: reserve(splits * result_size), address: Affine::default() };
            after.push(compile(
                &transfer::sum_of_partials(product, &layout, splits),
                arrays[C].site,
                homes[C],
            ));
        }
        let is_whole =
            is_plain_sum && clips.is_empty() && mask.is_empty() && padded.iter().all(Option::is_none);
        let mirror = is_whole.then(|| symmetry::mirror(product, &layout)).flatten();
        after.extend(mirror.iter().map(|nest| compile(nest, homes[C], homes[C])));
        if !mask.is_empty() {
            after.push(compile(&transfer::mask(product, mask), homes[C], homes[C]));
        }
        let by_blocks = is_plain_sum && after.is_empty() && result_size > CACHED_RESULT;
        let epilogue = (product.epilogue.as_ref().filter(|_| by_blocks))
            .and_then(|nest| BlockEpilogue::new(nest, &loops[..kept], &layout, setup, compiler));

        let driver = Driver { layout, machine, splits, is_triangle: mirror.is_some() };
        let accumulate = product.accumulate && splits == 1;
        let winning = if fold == Fold::Min { f64::NEG_INFINITY } else { f64::INFINITY };
        Some(Blocked {
            driver,
            arrays,
            clips,
            on_none,
            accumulate,
            extremes,
            winning,
            before,
            after,
            epilogue,
            reserved,
        })
    }

    pub fn runs_epilogue(&self) -> bool {
        self.epilogue.is_some()
    }

    pub fn needs(&self) -> Needs {
        let transfers = [&self.extremes, &self.before, &self.after].into_iter().flatten();
        let nests = transfers.map(|transfer| transfer.nest.needs()).fold(Needs::default(), Needs::max);
        let private =
            self.driver.private_needs() + self.epilogue.as_ref().map_or(0, BlockEpilogue::private_needs);
        Needs { shared: self.reserved + nests.shared, private: private.max(nests.private) }
    }

    /// Whether this run may use the microkernel.
    ///
    /// A vector maximum drops NaN, and keeping it would cost an instruction for each term. But a term can only be
    /// NaN if an operand holds NaN or the infinity that wins, and one pass over each operand rules that out.
    ///
    /// # Safety
    ///
    /// As for [`run`](Blocked::run).
    #[inline]
    pub unsafe fn no_term_is_nan(&self, code: &Code, frame: &Frame) -> bool {
        self.extremes.iter().all(|transfer| {
            // SAFETY: the caller's promise. The nest leaves one cell of the result's type at its site.
            let extreme = unsafe {
                transfer.run(code, frame, self.reserved);
                match self.driver.layout.dtypes[C] {
                    DType::F64 => *transfer.to.base(frame).cast::<f64>(),
                    _ => f64::from(*transfer.to.base(frame).cast::<f32>()),
                }
            };
            !extreme.is_nan() && extreme != self.winning
        })
    }

    /// # Safety
    ///
    /// `frame` belongs to the verified plan that this was made from, and meets its needs.
    pub unsafe fn run(&self, code: &Code, frame: &Frame) {
        if !clip::hold(&self.on_none.stored, frame) {
            return;
        }
        let layout = &self.driver.layout;
        let finish = |frame: &Frame, matrix: usize, rows, columns| {
            let frame = Frame { private: frame.private.wrapping_add(self.driver.private_needs()), ..*frame };
            if let Some(epilogue) = &self.epilogue {
                // SAFETY: the epilogue's private memory follows the driver's.
                unsafe { epilogue.run(code, &frame, layout, [matrix..matrix + 1, rows, columns]) };
            }
        };
        let finish = self.epilogue.is_some().then_some(&finish as Finish);
        let multiply = |points: &Points, empty: bool| {
            let origins = std::array::from_fn(|which| {
                let Array { site, address } = &self.arrays[which];
                site.base(frame).wrapping_offset(frame.eval(address) as isize + points.offsets[which])
            });
            let (origins, clipped) = (in_order(origins, layout.swapped), &points.extents[..]);
            let job = Job { origins, clipped, empty, accumulate: self.accumulate, finish };
            // SAFETY: every guard holds at these points, or is met by a padded copy, or has no term to guard.
            unsafe { self.driver.run(&job, frame) }
        };
        // SAFETY: the caller's promise.
        let transfer = |transfer: &Transfer| unsafe { transfer.run(code, frame, self.reserved) };

        self.before.iter().for_each(transfer);
        let mut counted = Points::default();
        if let Some(all_cells) = Points::of(&self.clips, frame, &mut counted) {
            multiply(&all_cells, true);
        }
        multiply(&counted, !clip::hold(&self.on_none.counted, frame));
        self.after.iter().for_each(transfer);
    }
}
