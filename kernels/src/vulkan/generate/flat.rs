//! Nests in the form that shaders are made from: addresses for indices, bounds for limits, and few loops.

use std::cmp::Reverse;
use std::ops::Range;

use super::{Generator, Refusal};
use crate::ir::{Access, Affine, Bound, Fold, Loop, Nest, Op, Place, Term, Val, Var, View};
use crate::vulkan::shader::Ty;
use crate::{DType, Sorting};

/// The cell that each point touches.
#[derive(Clone, Debug)]
pub struct Cell {
    pub place: Place,
    /// The byte that `address` counts from. It is aligned for four cells, and none that is touched lies before it.
    pub base: usize,
    pub dtype: DType,
    pub address: Affine,
    /// The conditions under which the cell exists, without those that always hold.
    pub bounds: Vec<Bound>,
    /// The bytes of the place that hold all cells that are touched.
    pub bytes: Range<usize>,
}

impl Cell {
    pub fn new(access: &Access, extent: impl Fn(Var) -> usize + Copy) -> Cell {
        let (view, address) = (&access.view, access.address());
        let whole = Access { view: view.clone(), index: Affine::identity(view.dims.len()) }.address();
        let (lowest, highest) = whole.range(loops_of(&view.dims));
        let (least, greatest) = address.range(extent);
        let size = view.dtype.size();
        let byte = |cell: i128| (view.start as i128 + cell.clamp(lowest, highest) * size as i128) as usize;
        let bytes = if view.cells() == 0 { 0..0 } else { byte(least)..byte(greatest) + size };
        let base = bytes.start - bytes.start % (4 * size);
        Cell {
            place: view.place,
            base,
            dtype: view.dtype,
            address: address + (view.start as i64 - base as i64) / size as i64,
            bounds: access.bounds().filter(|bound| !bound.always_holds(extent)).collect(),
            bytes,
        }
    }

    /// The cells of a view, with one loop for each axis.
    pub fn whole(view: &View) -> Cell {
        Cell::new(
            &Access { view: view.clone(), index: Affine::identity(view.dims.len()) },
            loops_of(&view.dims),
        )
    }

    /// How many cells one step of a loop moves on.
    pub fn step(&self, index: usize) -> i64 {
        self.address.coefficient(Var::Loop(index))
    }

    /// How far one step of a loop moves in memory, as a key to sort by. Not moving counts as farthest.
    pub fn distance(&self, index: usize) -> u64 {
        self.step(index).unsigned_abs().wrapping_sub(1)
    }

    /// Whether a loop changes the cell, or whether it exists.
    pub fn depends_on(&self, index: usize) -> bool {
        self.step(index) != 0 || mentions(&self.bounds, index)
    }

    fn affines(&mut self) -> impl Iterator<Item = &mut Affine> {
        [&mut self.address].into_iter().chain(self.bounds.iter_mut().map(|bound| &mut bound.index))
    }
}

/// The extents of variables, where there are no counters.
pub fn loops_of(extents: &[usize]) -> impl Fn(Var) -> usize + Copy {
    extents_of(extents, &[])
}

pub fn extents_of<'a>(loops: &'a [usize], counts: &'a [usize]) -> impl Fn(Var) -> usize + Copy + 'a {
    move |var| match var {
        Var::Loop(index) => loops[index],
        Var::Counter(depth) => counts[depth],
    }
}

/// The terms of an expression that name the loops from `first` on, without its offset and its counters.
pub fn loops_from(affine: &Affine, first: usize) -> Affine {
    let terms = affine.loops().filter(|&(index, _)| index >= first);
    terms.fold(Affine::default(), |sum, (index, step)| sum + Affine::of_loop(index) * step)
}

pub fn mentions(bounds: &[Bound], index: usize) -> bool {
    bounds.iter().any(|bound| bound.index.coefficient(Var::Loop(index)) != 0)
}

/// As [`Store`](crate::ir::Store).
#[derive(Clone, Debug)]
pub struct Write {
    pub cell: Cell,
    pub value: Val,
    pub fold: Option<Fold>,
    pub accumulate: bool,
}

/// What happens at a point.
#[derive(Clone, Debug)]
pub struct Body {
    /// In an epilogue, `None` stands for the finished fold.
    pub reads: Vec<Option<Cell>>,
    pub term: Term,
    pub writes: Vec<Write>,
}

impl Body {
    fn affines(&mut self) -> impl Iterator<Item = &mut Affine> {
        let cells =
            self.reads.iter_mut().flatten().chain(self.writes.iter_mut().map(|write| &mut write.cell));
        let indices = self.term.instrs.iter_mut().filter_map(|instr| match &mut instr.op {
            Op::Index(index) => Some(index),
            _ => None,
        });
        cells.flat_map(Cell::affines).chain(indices)
    }
}

/// A nest, or a product with its epilogue.
#[derive(Clone, Debug)]
pub struct Flat {
    pub extents: Vec<usize>,
    pub kept: usize,
    /// All conditions on a point, those of its reads included.
    pub guards: Vec<Bound>,
    pub body: Body,
    pub epilogue: Option<Body>,
    /// Whether only the epilogue needs the fold.
    pub transient: bool,
}

impl Flat {
    /// `epilogue` follows the nest's only store.
    pub fn new(nest: &Nest, epilogue: Option<&Nest>, transient: bool, counts: &[usize]) -> Flat {
        let extents: Vec<usize> = nest.loops.iter().map(|each| each.extent).collect();
        let extent = extents_of(&extents, counts);
        let limits = |loops: &[Loop]| -> Vec<Bound> {
            let bounds = loops.iter().enumerate().filter_map(|(index, each)| {
                let index = each.limit.clone()? - Affine::of_loop(index) + -1;
                Some(Bound { size: (index.range(extent).1 + 1).max(0) as usize, index })
            });
            nest.fallible(bounds, counts)
        };
        let body = |of: &Nest, result: Option<&Access>| {
            let read = |access| (Some(access) != result).then(|| Cell::new(access, extent));
            // GLSL.std.450 has no transcendental functions for `f64`, and promises few digits for `f32`.
            let (term, values) = crate::math::expand(&of.term);
            let writes = of.stores.iter().map(|store| {
                let mut cell = Cell::new(&store.access, extent);
                cell.bounds.extend(limits(&nest.loops[..nest.kept]));
                Write { cell, value: values[store.value.0], fold: store.fold, accumulate: store.accumulate }
            });
            Body { reads: of.reads.iter().map(read).collect(), term, writes: writes.collect() }
        };
        Flat {
            guards: [nest.guards(counts), limits(&nest.loops)].concat(),
            body: body(nest, None),
            epilogue: epilogue.map(|epilogue| body(epilogue, Some(&nest.stores[0].access))),
            kept: nest.kept,
            transient: transient && epilogue.is_some(),
            extents: extents.clone(),
        }
    }

    pub fn bodies(&self) -> impl Iterator<Item = &Body> {
        [&self.body].into_iter().chain(&self.epilogue)
    }

    pub fn reads(&self) -> impl Iterator<Item = &Cell> {
        self.bodies().flat_map(|body| body.reads.iter().flatten())
    }

    pub fn written(&self) -> impl Iterator<Item = &Cell> {
        self.bodies().flat_map(|body| body.writes.iter().map(|write| &write.cell))
    }

    /// Whether some condition depends on a loop.
    pub fn is_guarded(&self, index: usize) -> bool {
        mentions(&self.guards, index) || self.written().any(|cell| mentions(&cell.bounds, index))
    }

    /// Orders the kept and the folded loops, the greatest `key` outermost. Then drops loops of one round, and
    /// joins neighbours that every expression treats as one.
    pub fn arrange<K: Ord>(&mut self, key: impl Fn(usize) -> K) {
        let mut order: Vec<usize> =
            (0..self.extents.len()).filter(|&index| self.extents[index] != 1).collect();
        order.order_by(|&index| (index >= self.kept, Reverse(key(index))));
        let mut replacement = vec![Affine::default(); self.extents.len()];
        let (mut extents, mut kept) = (Vec::<usize>::new(), 0);
        for (position, &inner) in order.iter().enumerate() {
            let extent = self.extents[inner];
            match position
                .checked_sub(1)
                .map(|before| order[before])
                .filter(|&outer| self.joins(outer, inner))
            {
                Some(outer) => {
                    replacement[outer] = Affine::default();
                    *extents.last_mut().expect("the outer loop is there") *= extent;
                }
                None => {
                    extents.push(extent);
                    kept += usize::from(inner < self.kept);
                }
            }
            replacement[inner] = Affine::of_loop(extents.len() - 1);
        }
        self.substitute(&replacement);
        (self.extents, self.kept) = (extents, kept);
    }

    /// Replaces loop `i` by `loops[i]` in every expression.
    pub fn substitute(&mut self, loops: &[Affine]) {
        self.affines().for_each(|affine| *affine = affine.compose(loops));
    }

    fn joins(&mut self, outer: usize, inner: usize) -> bool {
        let extent = self.extents[inner] as i128;
        let step = |affine: &Affine, index| i128::from(affine.coefficient(Var::Loop(index)));
        (outer < self.kept) == (inner < self.kept)
            && self.affines().all(|affine| step(affine, outer) == step(affine, inner) * extent)
    }

    fn affines(&mut self) -> impl Iterator<Item = &mut Affine> {
        let bodies = [&mut self.body].into_iter().chain(&mut self.epilogue);
        self.guards.iter_mut().map(|bound| &mut bound.index).chain(bodies.flat_map(Body::affines))
    }
}

impl Generator<'_> {
    /// The type that holds every one of `counts`, and every distance in bytes within one of `cells`.
    pub(super) fn index_type<'c>(&self, counts: &[usize], cells: impl IntoIterator<Item = &'c Cell>) -> Ty {
        let spans = cells.into_iter().map(|cell| cell.bytes.end - cell.base);
        let narrow = counts.iter().copied().chain(spans).all(|count| (count as u64) < self.limits.wide);
        if narrow { Ty::U32 } else { Ty::U64 }
    }

    /// The type that holds every position, address and tested index of a nest.
    pub(super) fn index_type_of(&self, flat: &Flat) -> Ty {
        let (kept, folded) = flat.extents.split_at(flat.kept);
        let mut counts = vec![kept.iter().product(), folded.iter().product()];
        for bound in flat.guards.iter().chain(flat.written().flat_map(|cell| &cell.bounds)) {
            let (least, greatest) = bound.index.range(extents_of(&flat.extents, self.counts));
            counts.extend([bound.size, least.unsigned_abs() as usize, greatest.unsigned_abs() as usize]);
        }
        self.index_type(&counts, flat.reads().chain(flat.written()))
    }

    /// Makes the folds of `flat` go to partial results, one for each of `parts`, and gives the nest that finishes
    /// them, unless there is one part. The part is one more loop of `flat`, after all others, which is not among its extents.
    pub(super) fn split(&mut self, flat: &mut Flat, parts: usize) -> Result<Option<Flat>, Refusal> {
        if parts == 1 {
            return Ok(None);
        } else if self.host.is_some() {
            return Err("cannot fuse so long a fold".into());
        }
        let (kept, loops) = (flat.kept, flat.extents.len());
        let mut body = Body { reads: Vec::new(), term: Term::default(), writes: Vec::new() };
        let extents = [&flat.extents[..kept], &[parts]].concat();
        for write in flat.body.writes.iter_mut().filter(|write| write.fold.is_some()) {
            let dtype = write.cell.dtype;
            let view = self.temporary(dtype, &[&[parts], &flat.extents[..kept]].concat());
            let index = [vec![Affine::of_loop(kept)], Affine::identity(kept)].concat();
            let mut partial = Cell::new(&Access { view, index }, loops_of(&extents));
            body.writes.push(Write { value: body.term.read(body.reads.len(), dtype), ..write.clone() });
            body.reads.push(Some(partial.clone()));
            partial.address =
                partial.address.compose(&[Affine::identity(kept), vec![Affine::of_loop(loops)]].concat());
            (write.cell, write.accumulate) = (partial, false);
        }
        let (epilogue, transient) = (flat.epilogue.take(), std::mem::take(&mut flat.transient));
        Ok(Some(Flat { extents, kept, guards: Vec::new(), body, epilogue, transient }))
    }
}
