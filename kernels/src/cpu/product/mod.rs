//! Products in a semiring, with any loops and any index maps, on one microkernel.
//!
//! | File | Its job |
//! |---|---|
//! | [`guards`], [`clip`] | Leave a box of points without conditions |
//! | [`layout`], [`walk`] | See the box as a batch of matrix products, and choose what is packed |
//! | [`driver`] | Cut it into tasks for the threads |
//! | [`block`], [`pack`], [`tile`] | Pack a block, and multiply it |
//! | [`machine`], [`vector`] | Make those for each instruction set |
//! | [`epilogue`] | Apply pointwise work to finished blocks |
//!
//! Whatever is not the product itself, such as padding or adding up partial results, is a nest for the fused loops.
//! So is a product that has too few rows, columns or terms to fill a tile.

mod block;
mod clip;
mod driver;
mod epilogue;
mod guards;
mod layout;
mod machine;
mod pack;
mod tile;
mod vector;
mod walk;

use self::clip::{Clip, Conditions, MOST_CLIPS, Window};
use self::driver::{Driver, Finish, Job};
use self::epilogue::BlockEpilogue;
use self::guards::{Guards, fold_into, moved};
use self::layout::{C, Layout, in_order};
use self::machine::Machine;
use self::walk::Axis;
use super::loops::{Code, CompiledNest, Compiler};
use super::memory::LINE;
use super::{Frame, Needs, Setup};
use crate::DType;
use crate::ir::{Access, Affine, Fold, Loop, Nest, Place, Product, Var, View};

/// The size of a result that is still in cache when the whole product is done.
const CACHED_RESULT: usize = 1 << 20;
/// The most bytes of partial results, and the least depth that repays adding one of them up.
const MOST_PARTIALS: usize = 1 << 20;
const SHALLOWEST_SPLIT: usize = 1024;

pub(super) struct CompiledProduct {
    tiled: Option<Tiled>,
    /// The product, where tiles cannot always compute it.
    looped: Option<CompiledNest>,
    epilogue: Option<CompiledNest>,
    needs: Needs,
}

/// A product on the microkernel, and the nests around it.
struct Tiled {
    driver: Driver,
    /// The first operand, the second and the result.
    arrays: [Array; 3],
    clips: Vec<Clip>,
    on_none: Conditions,
    accumulate: bool,
    /// Under a maximum or a minimum: the nests that fold each operand into one `f64`, and the infinity to fear.
    extremes: Option<([Transfer; 2], f64)>,
    /// Those that pad operands.
    before: Vec<Transfer>,
    /// Those that add up partial results, and mask the result.
    after: Vec<Transfer>,
    epilogue: Option<BlockEpilogue>,
    /// The bytes of shared memory that sites take. Nests get what follows.
    reserved: usize,
}

/// A place, or an offset into the kernel's shared memory.
#[derive(Clone, Copy)]
enum Site {
    Place(Place),
    Shared(usize),
}

struct Array {
    site: Site,
    /// In bytes. Only its counters matter.
    address: Affine,
}

/// A nest from `Input(0)` to `Output(0)`, and the sites that those stand for.
struct Transfer {
    nest: CompiledNest,
    from: Site,
    to: Site,
}

impl Site {
    #[inline]
    fn base(self, frame: &Frame) -> *mut u8 {
        match self {
            Site::Place(place) => frame.base(place),
            Site::Shared(offset) => frame.shared.wrapping_add(offset),
        }
    }
}

impl Array {
    fn new(site: Site, access: &Access) -> Array {
        Array { site, address: access.address() * access.view.dtype.size() as i64 + access.view.start as i64 }
    }
}

impl CompiledProduct {
    pub fn new(product: &Product, setup: &Setup, compiler: &mut Compiler) -> CompiledProduct {
        let tiled = Tiled::new(&without_single_loops(product), setup, compiler);
        let always_tiled = tiled.as_ref().is_some_and(|tiled| tiled.extremes.is_none());
        let looped = (!always_tiled).then(|| compiler.add(&product.to_nest(), setup));
        let fused = tiled.as_ref().is_some_and(|tiled| tiled.epilogue.is_some());
        let epilogue = product.epilogue.as_ref().filter(|_| !fused).map(|nest| compiler.add(nest, setup));
        let needs = looped.iter().chain(&epilogue).map(CompiledNest::needs);
        let needs = needs.fold(tiled.as_ref().map_or(Needs::default(), Tiled::needs), Needs::max);
        CompiledProduct { tiled, looped, epilogue, needs }
    }

    pub fn needs(&self) -> Needs {
        self.needs
    }

    /// # Safety
    ///
    /// `frame` belongs to the verified plan that this was made from, and meets its needs.
    pub unsafe fn run(&self, code: &Code, frame: &Frame) {
        // SAFETY: the caller's promise.
        unsafe {
            match (&self.tiled, &self.looped) {
                (Some(tiled), _) if tiled.no_term_is_nan(code, frame) => tiled.run(code, frame),
                (_, looped) => looped.iter().for_each(|nest| nest.run(code, frame)),
            }
            self.epilogue.iter().for_each(|nest| nest.run(code, frame));
        }
    }
}

/// The product with 0 in place of each loop that runs just once.
fn without_single_loops(product: &Product) -> Product {
    let position = |(index, each): (usize, &Loop)| match each {
        Loop { extent: 1, limit: None } => Affine::default(),
        _ => Affine::of_loop(index),
    };
    let positions: Vec<Affine> = product.loops.iter().enumerate().map(position).collect();
    let mut product = product.clone();
    let indices =
        product.operands.iter_mut().chain([&mut product.result]).flat_map(|access| &mut access.index);
    for index in indices.chain(product.bounds.iter_mut().map(|bound| &mut bound.index)) {
        *index = index.compose(&positions);
    }
    product
}

impl Tiled {
    /// `None` where fused loops are the better way, or the only one.
    fn new(product: &Product, setup: &Setup, compiler: &mut Compiler) -> Option<Tiled> {
        let Product { loops, kept, result, fold, .. } = product;
        if loops.iter().any(|each| each.extent == 0) {
            return None;
        }
        let Guards { on_loop, on_none, padded, mask } = Guards::sort(product, setup.counters)?;
        let mut reserved = 0;
        let mut reserve = |bytes: usize| {
            let site = Site::Shared(reserved);
            reserved += bytes.next_multiple_of(LINE);
            site
        };
        let [first, second] = [0, 1].map(|which| match &padded[which] {
            Some(copy) => (reserve(copy.access.view.cells() * result.view.dtype.size()), &copy.access),
            None => (Site::Place(product.operands[which].view.place), &product.operands[which]),
        });
        let home = Site::Place(result.view.place);
        let sites = [first, second, (home, result)];
        let mut arrays = sites.map(|(site, access)| Array::new(site, access));

        let (mut axes, mut clips) = ([Vec::new(), Vec::new()], Vec::new());
        for (index, (each, conditions)) in loops.iter().zip(on_loop).enumerate() {
            let strides = arrays.each_ref().map(|array| array.address.coefficient(Var::Loop(index)) as isize);
            let varies = each.limit.is_some() || conditions.stored.len() + conditions.counted.len() > 0;
            let clip = varies.then_some(clips.len());
            clips.extend(varies.then(|| Clip { of: each.clone(), kept: index < *kept, strides, conditions }));
            if varies || each.extent > 1 {
                axes[usize::from(index >= *kept)].push(Axis { index, extent: each.extent, clip, strides });
            }
        }
        let machine = Machine::new(setup.instruction_set, result.view.dtype, *fold);
        let mut layout = Layout::choose(&axes[0], &axes[1], sites.map(|site| site.1.view.dtype), &machine);
        let shares_cells = axes[0].iter().any(|axis| axis.extent > 1 && axis.strides[C] == 0);
        if clips.len() > MOST_CLIPS || shares_cells || layout.loops_are_better(&machine) {
            return None;
        }

        for (array, offset) in arrays.iter_mut().zip(in_order(layout.roles.offsets, layout.swapped)) {
            array.address.offset += offset as i64;
        }

        let mut transfer = |nest: &Nest, from, to| Transfer { nest: compiler.add(nest, setup), from, to };
        let operand_sites = product.operands.each_ref().map(|operand| Site::Place(operand.view.place));
        let pad = |which: usize| {
            Some(transfer(&padded[which].as_ref()?.nest, operand_sites[which], sites[which].0))
        };
        let before = (0..2).filter_map(pad).collect();
        let extremes = (*fold != Fold::Sum).then(|| {
            let nests =
                [0, 1].map(|which| transfer(&extreme(product, which), operand_sites[which], reserve(8)));
            (nests, -fold.neutral(DType::F64).to_f64())
        });

        let mut after = Vec::new();
        let fixed_result =
            !layout.roles.divided && on_none.stored.is_empty() && !clips.iter().any(|clip| clip.kept);
        let result_size =
            axes[0].iter().map(|axis| axis.extent).product::<usize>().saturating_mul(machine.cell);
        let splits = if fixed_result && *fold == Fold::Sum { splits(&layout, result_size, setup) } else { 1 };
        if splits > 1 {
            layout = layout.with_dense_result(&machine);
            arrays[C] = Array { site: reserve(splits * result_size), address: Affine::default() };
            after.push(transfer(&sum_of_partials(product, &layout, splits), arrays[C].site, home));
        }
        if !mask.is_empty() {
            let cells = moved(result, Place::Output(0));
            let nest = fold_into(cells.clone(), *fold, cells, loops[..*kept].to_vec(), *kept);
            after.push(transfer(&Nest { bounds: mask, ..nest }, home, home));
        }
        let by_blocks = fixed_result && after.is_empty() && extremes.is_none() && result_size > CACHED_RESULT;
        let epilogue = (product.epilogue.as_ref().filter(|_| by_blocks))
            .and_then(|nest| BlockEpilogue::new(nest, &loops[..*kept], &layout, setup, compiler));
        let (driver, accumulate) = (Driver { layout, machine, splits }, product.accumulate && splits == 1);
        Some(Tiled {
            driver,
            arrays,
            clips,
            on_none,
            accumulate,
            extremes,
            before,
            after,
            epilogue,
            reserved,
        })
    }

    fn needs(&self) -> Needs {
        let transfers =
            self.extremes.iter().flat_map(|(nests, _)| nests).chain(&self.before).chain(&self.after);
        let nests = transfers.map(|transfer| transfer.nest.needs()).fold(Needs::default(), Needs::max);
        let private =
            self.driver.private_needs() + self.epilogue.as_ref().map_or(0, BlockEpilogue::private_needs);
        Needs { shared: self.reserved + nests.shared, private: private.max(nests.private) }
    }

    unsafe fn transfer(&self, transfer: &Transfer, code: &Code, frame: &Frame) {
        let (inputs, outputs) = (&[transfer.from.base(frame)], &[transfer.to.base(frame)]);
        let shared = frame.shared.wrapping_add(self.reserved);
        // SAFETY: the nest touches views of the verified plan, and sites that were reserved for it.
        unsafe { transfer.nest.run(code, &Frame { inputs, outputs, shared, ..*frame }) }
    }

    /// A vector maximum drops NaN, and keeping it would cost an instruction for each term. But a term can only be
    /// NaN if an operand holds NaN or the infinity that wins, and one pass over each operand rules that out.
    #[inline]
    unsafe fn no_term_is_nan(&self, code: &Code, frame: &Frame) -> bool {
        self.extremes.iter().all(|(nests, feared)| {
            nests.iter().all(|transfer| {
                // SAFETY: the caller's promise. The nest leaves one `f64` at its site.
                let extreme = unsafe {
                    self.transfer(transfer, code, frame);
                    match self.driver.layout.dtypes[C] {
                        DType::F64 => *transfer.to.base(frame).cast::<f64>(),
                        _ => f64::from(*transfer.to.base(frame).cast::<f32>()),
                    }
                };
                !extreme.is_nan() && extreme != *feared
            })
        })
    }

    unsafe fn run(&self, code: &Code, frame: &Frame) {
        if !clip::hold(&self.on_none.stored, frame) {
            return;
        }
        let layout = &self.driver.layout;
        let finish = |frame: &Frame, matrix: usize, rows, columns| {
            let frame = Frame { private: frame.private.wrapping_add(self.driver.private_needs()), ..*frame };
            let block = [matrix..matrix + 1, rows, columns];
            // SAFETY: the epilogue's private memory follows the driver's.
            self.epilogue
                .iter()
                .for_each(|epilogue| unsafe { epilogue.run(code, &frame, layout, block.clone()) });
        };
        let finish = self.epilogue.is_some().then_some(&finish as Finish);
        let multiply = |window: &Window, empty: bool| {
            let origins = std::array::from_fn(|which| {
                let Array { site, address } = &self.arrays[which];
                site.base(frame).wrapping_offset(frame.eval(address) as isize + window.offsets[which])
            });
            let (origins, accumulate) = (in_order(origins, layout.swapped), self.accumulate);
            // SAFETY: every guard holds inside the window, or is met by a padded copy, or has no term to guard.
            unsafe {
                self.driver.run(&Job { origins, clipped: &window.extents, empty, accumulate, finish }, frame)
            }
        };
        // SAFETY: the caller's promise.
        self.before.iter().for_each(|transfer| unsafe { self.transfer(transfer, code, frame) });
        let mut counted = Window::default();
        if let Some(all_cells) = Window::of(&self.clips, frame, &mut counted) {
            multiply(&all_cells, true);
        }
        multiply(&counted, !clip::hold(&self.on_none.counted, frame));
        // SAFETY: the caller's promise.
        self.after.iter().for_each(|transfer| unsafe { self.transfer(transfer, code, frame) });
    }
}

/// Into how many parts the depth is split, so that a small result has work for many threads, and a very long sum
/// has a third level.
fn splits(layout: &Layout, result_size: usize, setup: &Setup) -> usize {
    let shallowest = if setup.serial { 64 * SHALLOWEST_SPLIT } else { SHALLOWEST_SPLIT / 2 };
    let depth = layout.a_depth.most();
    let deep = depth >= 2 * layout.c_rows.most().max(layout.c_columns.most()) && layout.cycles > 50e3;
    let most = (depth / shallowest).min(MOST_PARTIALS / result_size).min(64);
    if deep && most > 1 { 1 << most.ilog2() } else { 1 }
}

/// The nest that adds the dense partial results of `layout` into the product's result.
fn sum_of_partials(product: &Product, layout: &Layout, splits: usize) -> Nest {
    let roles = &layout.roles;
    let axes = || roles.columns.iter().chain(&roles.rows).chain(&roles.batch).rev();
    let dims: Vec<usize> = [splits].into_iter().chain(axes().map(|axis| axis.extent)).collect();
    let index =
        [product.kept].into_iter().chain(axes().map(|axis| axis.index)).map(Affine::of_loop).collect();
    let partials = Access { view: View::dense(Place::Input(0), 0, layout.dtypes[C], &dims), index };
    let loops = product.loops[..product.kept].iter().cloned().chain([splits.into()]).collect();
    let mut nest =
        fold_into(moved(&product.result, Place::Output(0)), Fold::Sum, partials, loops, product.kept);
    nest.stores[0].accumulate = product.accumulate;
    nest
}

/// The nest that folds all cells of one operand into one.
fn extreme(product: &Product, which: usize) -> Nest {
    let operand = &product.operands[which];
    let own =
        |(index, each): (usize, &Loop)| if guards::names(operand, index) { each.clone() } else { 1.into() };
    let cell =
        Access { view: View::dense(Place::Output(0), 0, product.result.view.dtype, &[]), index: Vec::new() };
    let loops = product.loops.iter().enumerate().map(own).collect();
    fold_into(cell, product.fold, moved(operand, Place::Input(0)), loops, 0)
}
