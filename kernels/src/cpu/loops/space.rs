//! A nest reduced to what scheduling needs: loops, byte addresses and the guards that can fail.

use std::ops::Range;

use super::lane_term::{self, LaneTerm, Step};
use super::schedule::BEYOND_CACHE;
use super::shape::Machine;
use crate::DType;
use crate::cpu::Frame;
use crate::ir::{Access, Affine, Bound, Fold, Nest, Op, Place, Scalar, Val, Var, View};
use crate::verify::GREATEST;

/// A loop. Its number is a name, and says nothing of how the loops nest.
#[derive(Clone, Debug)]
pub struct Axis {
    pub extent: usize,
    /// The loop also stops at each of these, which name only counters and loops outside it.
    pub limits: Vec<Affine>,
    pub folded: bool,
    /// Whether each round of this folded loop starts a partial sum of its own.
    pub fresh: bool,
}

impl Axis {
    pub fn new(extent: usize, folded: bool) -> Axis {
        Axis { extent, limits: Vec::new(), folded, fresh: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Place(Place),
    /// The memory that holds partial folds between two passes.
    Partials,
}

impl Origin {
    #[inline]
    pub fn base(self, frame: &Frame) -> *mut u8 {
        match self {
            Origin::Place(place) => frame.base(place),
            Origin::Partials => frame.shared,
        }
    }
}

/// The cells that one read or store touches.
#[derive(Clone, Debug)]
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(dead_code))]
pub struct Stream {
    pub origin: Origin,
    /// In bytes from the origin, where its array starts.
    pub start: usize,
    /// And where its last cell lies, if that is known.
    pub last: Option<usize>,
    /// A [storage](lane_term::storage) type.
    pub dtype: DType,
    /// In bytes from the origin.
    pub address: Affine,
    /// The address is valid only where these hold.
    pub guards: Vec<Bound>,
    pub lookup: Option<Lookup>,
}

/// What a position from data adds to the address of a stream.
#[derive(Clone, Debug)]
pub struct Lookup {
    /// The bytes from one position to the next.
    pub step: i64,
    /// It names each loop along which the position may change.
    pub loops: Affine,
}

impl Stream {
    /// Whether a position from data may change along `axis`.
    pub fn jumps_along(&self, axis: usize) -> bool {
        self.lookup.as_ref().is_some_and(|lookup| lookup.loops.coefficient(Var::Loop(axis)) != 0)
    }

    pub fn moves_along(&self, axis: usize) -> bool {
        self.stride(axis) != 0 || self.jumps_along(axis)
    }

    /// In bytes.
    pub fn stride(&self, axis: usize) -> i64 {
        self.address.coefficient(Var::Loop(axis))
    }

    pub fn is_dense_along(&self, axis: usize) -> bool {
        self.stride(axis) == self.dtype.size() as i64 && !self.jumps_along(axis)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Folding {
    pub fold: Fold,
    /// In the type of the lane.
    pub neutral: Scalar,
    pub accumulate: bool,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub stream: Stream,
    pub value: Val,
    pub folding: Option<Folding>,
}

#[derive(Clone, Debug)]
pub struct Space {
    pub axes: Vec<Axis>,
    /// The counts of the enclosing repeats.
    pub counters: Vec<usize>,
    pub reads: Vec<Stream>,
    /// All conditions on a point, those of the reads included.
    pub guards: Vec<Bound>,
    pub term: LaneTerm,
    pub outputs: Vec<Output>,
}

impl Space {
    /// `None` if the nest writes nothing.
    pub fn new(nest: &Nest, counters: &[usize], machine: Machine) -> Option<Space> {
        if nest.stores.is_empty() || nest.loops[..nest.kept].iter().any(|kept| kept.extent == 0) {
            return None;
        }
        let stream = |access: &Access| Stream {
            origin: Origin::Place(access.view.place),
            start: access.view.start,
            last: (!access.view.dims.contains(&View::ENDLESS)).then(|| {
                access.view.span().end.saturating_sub(access.view.dtype.size()).max(access.view.start)
            }),
            dtype: lane_term::storage(access.view.dtype),
            address: access.address() * access.view.dtype.size() as i64 + access.view.start as i64,
            guards: nest.fallible(access.bounds(), counters),
            lookup: None,
        };
        let (mut term, results) = lane_term::lower(nest, machine);
        let mut reads = Vec::new();
        for (step, _) in &mut term.steps {
            let Step::Basic(op) = step else { continue };
            let axis = if let Op::Lookup { axis, .. } = *op { Some(axis) } else { None };
            let Some(read) = op.read_mut() else { continue };
            let access @ Access { view, .. } = &nest.reads[*read];
            let step = |axis: usize| view.strides[axis].wrapping_mul(view.dtype.size() as i64);
            let lookup = axis.map(|axis| Lookup { step: step(axis), loops: Affine::default() });
            *read = reads.len();
            reads.push(Stream { lookup, ..stream(access) });
        }
        let outputs = nest.stores.iter().zip(results).map(|(store, value)| {
            let dtype = store.access.view.dtype;
            let folding = |fold| {
                // Bools are folded as the integers 0 and 1, whose sum would be no bool.
                let fold = if (fold, dtype) == (Fold::Sum, DType::Bool) { Fold::Max } else { fold };
                let neutral = fold.neutral(dtype).cast(term.dtype(value));
                Folding { fold, neutral, accumulate: store.accumulate }
            };
            Output { stream: stream(&store.access), value, folding: store.fold.map(folding) }
        });
        let axes = nest.loops.iter().enumerate().map(|(index, this)| {
            // Nothing after this needs to think of empty loops: they are loops with a limit of 0.
            let limit = if this.extent == 0 { Some(Affine::default()) } else { this.limit.clone() };
            Axis { limits: limit.into_iter().collect(), ..Axis::new(this.extent.max(1), index >= nest.kept) }
        });
        let (axes, outputs, guards) = (axes.collect(), outputs.collect(), nest.guards(counters));
        let mut space = Space { axes, counters: counters.to_vec(), reads, guards, term, outputs };
        space.coalesce();
        if space.reads.iter().any(|read| read.lookup.is_some()) {
            space.trace_positions();
        }
        Some(space)
    }

    /// The read that the position of a lookup follows from, if it follows from just one.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    pub fn source_of(&self, position: Val) -> Option<&Stream> {
        let (mut is_needed, mut sources) = (vec![false; position.0 + 1], Vec::new());
        is_needed[position.0] = true;
        for at in (0..=position.0).rev() {
            match &self.term.steps[at].0 {
                _ if !is_needed[at] => {}
                Step::Basic(Op::Read(read)) => sources.push(&self.reads[*read]),
                Step::Basic(Op::Lookup { .. } | Op::Index(_)) => return None,
                step => step.operands().iter().for_each(|operand| is_needed[operand.0] = true),
            }
        }
        if let [source] = sources[..] { Some(source) } else { None }
    }

    /// Finds the loops of each lookup.
    fn trace_positions(&mut self) {
        let mut loops: Vec<Vec<usize>> = Vec::with_capacity(self.term.steps.len());
        for (step, _) in &self.term.steps {
            let mut own: Vec<usize> = step.operands().iter().flat_map(|it| &loops[it.0]).copied().collect();
            match step {
                Step::Basic(Op::Index(index)) => own.extend(index.loops().map(|term| term.0)),
                &Step::Basic(Op::Read(read) | Op::Lookup { read, .. }) => {
                    let Stream { address, guards, lookup, .. } = &mut self.reads[read];
                    if let Some(lookup) = lookup {
                        lookup.loops =
                            own.iter().fold(Affine::default(), |sum, &it| sum + Affine::of_loop(it));
                    }
                    // A lane that fails a guard holds another value than its neighbours.
                    let affines = guards.iter().map(|guard| &guard.index).chain([&*address]);
                    own.extend(affines.flat_map(Affine::loops).map(|term| term.0));
                }
                _ => {}
            }
            own.sort_unstable();
            own.dedup();
            loops.push(own);
        }
    }

    pub fn extent(&self, var: Var) -> usize {
        match var {
            Var::Loop(axis) => self.axes[axis].extent,
            Var::Counter(depth) => self.counters[depth],
        }
    }

    /// The product of the extents of the folded loops, or of the kept ones.
    pub fn points(&self, folded: bool) -> usize {
        self.axes.iter().filter(|axis| axis.folded == folded).map(|axis| axis.extent).product()
    }

    pub fn streams(&self) -> impl Iterator<Item = &Stream> {
        self.reads.iter().chain(self.outputs.iter().map(|output| &output.stream))
    }

    pub fn foldings(&self) -> impl Iterator<Item = Folding> {
        self.outputs.iter().filter_map(|output| output.folding)
    }

    /// How far one step along `axis` moves the streams that come from memory together, in bytes, and then all streams.
    pub fn reach(&self, axis: usize) -> [u128; 2] {
        let jump = |stream: &Stream| if stream.jumps_along(axis) { BEYOND_CACHE as u128 } else { 0 };
        let step = |stream: &Stream| u128::from(stream.stride(axis).unsigned_abs()) + jump(stream);
        let least = BEYOND_CACHE.max(self.streams().map(|it| self.footprint(it)).max().unwrap_or(0) / 8);
        let is_large = |stream: &&Stream| stream.lookup.is_some() || self.footprint(stream) > least;
        [self.streams().filter(is_large).map(step).sum(), self.streams().map(step).sum()]
    }

    /// Whether the cells of `stream` are those of a store.
    pub fn writes(&self, stream: &Stream) -> bool {
        self.outputs.iter().any(|it| it.stream.origin == stream.origin && it.stream.address == stream.address)
    }

    /// About how many bytes `stream` touches.
    pub fn footprint(&self, stream: &Stream) -> usize {
        let loops =
            || stream.address.loops().map(|(axis, stride)| (self.axes[axis].extent, stride.unsigned_abs()));
        let span = loops()
            .map(|(extent, stride)| (extent - 1).saturating_mul(stride as usize))
            .fold(0, usize::saturating_add);
        span.min(loops().map(|(extent, _)| extent).fold(stream.dtype.size(), usize::saturating_mul))
    }

    /// Its footprint in all the rounds of the repeats around it.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    pub fn sweep(&self, stream: &Stream) -> usize {
        let counters = stream.address.terms().iter().filter(|term| matches!(term.0, Var::Counter(_)));
        counters.fold(self.footprint(stream), |bytes, term| bytes.saturating_mul(self.extent(term.0)))
    }

    /// Whether a guard or a limit names `axis`.
    pub fn is_guarded(&self, axis: usize) -> bool {
        let guards = self.guards.iter().chain(self.outputs.iter().flat_map(|output| &output.stream.guards));
        let mut all = guards.map(|guard| &guard.index).chain(self.axes.iter().flat_map(|axis| &axis.limits));
        all.any(|affine| affine.coefficient(Var::Loop(axis)) != 0)
    }

    fn affines(&mut self) -> impl Iterator<Item = &mut Affine> {
        let streams = self.reads.iter_mut().chain(self.outputs.iter_mut().map(|output| &mut output.stream));
        let of_streams = streams.flat_map(|Stream { address, guards, lookup, .. }| {
            let loops = lookup.iter_mut().map(|lookup| &mut lookup.loops);
            guards.iter_mut().map(|guard| &mut guard.index).chain([address]).chain(loops)
        });
        let indices = self.term.steps.iter_mut().filter_map(|(step, _)| match step {
            Step::Basic(Op::Index(index)) => Some(index),
            _ => None,
        });
        let limits = self.axes.iter_mut().flat_map(|axis| &mut axis.limits);
        of_streams.chain(self.guards.iter_mut().map(|guard| &mut guard.index)).chain(indices).chain(limits)
    }

    /// Joins loops that every expression walks as one, and drops loops of one round. At least one loop is left.
    pub fn coalesce(&mut self) {
        let count = self.axes.len();
        let mut coefficients = vec![Vec::new(); count];
        for affine in self.affines() {
            (0..count).for_each(|axis| coefficients[axis].push(affine.coefficient(Var::Loop(axis))));
        }
        let mut gone: Vec<bool> =
            self.axes.iter().map(|axis| axis.extent == 1 && axis.limits.is_empty()).collect();
        for inner in (0..count).rev() {
            while !gone[inner] && self.axes[inner].limits.is_empty() {
                let Axis { extent, folded, .. } = self.axes[inner];
                let continues = |outer: usize| {
                    let mut pairs = coefficients[outer].iter().zip(&coefficients[inner]);
                    pairs.all(|(&outer, &inner)| inner.checked_mul(extent as i64) == Some(outer))
                };
                let fits = |outer: usize| outer != inner && !gone[outer] && self.axes[outer].folded == folded;
                let scalable = |limit: &Affine| {
                    let (least, greatest) = limit.range(|var| self.extent(var));
                    limit.loops().next().is_none()
                        && least.abs().max(greatest.abs()) < GREATEST as i128 / extent as i128
                };
                let joins = |&outer: &usize| {
                    fits(outer) && continues(outer) && self.axes[outer].limits.iter().all(scalable)
                };
                let Some(outer) = (0..count).find(joins) else { break };
                let limits = self.axes[outer].limits.drain(..).map(|limit| limit * extent as i64).collect();
                self.axes[inner] = Axis { limits, ..Axis::new(extent * self.axes[outer].extent, folded) };
                gone[outer] = true;
            }
        }
        if gone.contains(&true) {
            let renamed = Affine::renumbering(&Vec::from_iter((0..count).filter(|&axis| !gone[axis])), count);
            let mut gone = gone.into_iter();
            self.axes.retain(|_| gone.next() == Some(false));
            self.affines().for_each(|affine| *affine = affine.compose(&renamed));
        }
        if self.axes.is_empty() {
            self.axes.push(Axis::new(1, false));
        }
    }

    /// The part of this space in which `axis`, which has no limits, lies in `range`.
    pub fn restricted(&self, axis: usize, range: Range<usize>) -> Space {
        let mut part = self.clone();
        part.affines()
            .for_each(|affine| affine.offset += affine.coefficient(Var::Loop(axis)) * range.start as i64);
        part.axes[axis].extent = range.len();
        let extent = |var| if var == Var::Loop(axis) { range.len() } else { self.extent(var) };
        let streams = part.reads.iter_mut().chain(part.outputs.iter_mut().map(|output| &mut output.stream));
        for guards in streams.map(|stream| &mut stream.guards).chain([&mut part.guards]) {
            guards.retain(|guard| !guard.always_holds(extent));
        }
        part.coalesce();
        part
    }

    /// The same part, to be run after another, whose folds along `axis` it continues.
    pub fn later_part(&self, axis: usize, range: Range<usize>) -> Space {
        let mut part = self.restricted(axis, range);
        for folding in part.outputs.iter_mut().filter_map(|output| output.folding.as_mut()) {
            folding.accumulate |= self.axes[axis].folded;
        }
        part
    }

    /// Cuts `axis` into blocks of `size`, and returns the new loop over the blocks. `axis` runs within one.
    pub fn split(&mut self, axis: usize, size: usize) -> usize {
        let (outer, Axis { extent, folded, .. }) = (self.axes.len(), self.axes[axis].clone());
        let start = Affine::of_loop(outer) * size as i64;
        for affine in self.affines() {
            let step = start.clone() * affine.coefficient(Var::Loop(axis));
            *affine = std::mem::take(affine) + step;
        }
        let inner = &mut self.axes[axis];
        if !extent.is_multiple_of(size) {
            inner.limits.push(Affine::constant(extent as i64));
        }
        inner.limits.iter_mut().for_each(|limit| *limit = limit.clone() - start.clone());
        inner.extent = size;
        self.axes.push(Axis::new(extent.div_ceil(size), folded));
        outer
    }
}
