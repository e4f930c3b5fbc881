//! Computes the cells of a scatter strip by strip, each just before it is moved, so that they are never whole in memory.

use smallvec::SmallVec;

use crate::cpu::loops::{Code, CompiledNest, Compiler};
use crate::cpu::memory::LINE;
use crate::cpu::{Frame, Setup};
use crate::ir::{Access, Affine, Loop, Nest, Place, Var, View};
use crate::verify::MOST_DEPTH;

/// The most bytes of a strip, which then stays in the first-level cache.
const STRIP_BYTES: usize = 16 << 10;

pub struct Source {
    /// A strip is some positions of this loop, one of each loop before it, and all of each after it.
    pub depth: usize,
    /// The positions of that loop in a strip, and in all.
    length: usize,
    extent: usize,
    /// Where the first strip has each cell.
    pub cells: Access,
    /// It sees those positions, and then the number of the strip, as more counters.
    nest: CompiledNest,
}

impl Source {
    /// `whole` has at least one loop, and none that is empty.
    pub fn new(whole: &Nest, setup: &Setup, compiler: &mut Compiler) -> Source {
        let (mut nest, dtype) = (whole.clone(), whole.stores[0].access.view.dtype);
        let extents: Vec<usize> = whole.loops.iter().map(|each| each.extent).collect();
        let inside = |depth: usize| extents[depth + 1..].iter().product::<usize>();
        let depth =
            (0..extents.len()).take_while(|&depth| inside(depth) > STRIP_BYTES / dtype.size()).count();
        let (extent, outer) = (extents[depth], setup.counters.len());
        let length = (STRIP_BYTES / dtype.size() / inside(depth)).min(extent);

        let start = Affine::from(Var::Counter(outer + depth)) * length as i64;
        let position = |index: usize| match index.cmp(&depth) {
            std::cmp::Ordering::Less => Var::Counter(outer + index).into(),
            std::cmp::Ordering::Equal => start.clone() + Affine::of_loop(index),
            std::cmp::Ordering::Greater => Affine::of_loop(index),
        };
        nest.compose(&Vec::from_iter((0..extents.len()).map(position)));
        nest.loops[..depth].fill(1.into());
        let limit = (!extent.is_multiple_of(length)).then(|| -start + extent as i64);
        nest.loops[depth] = Loop { extent: length, limit };
        let view = View::dense(Place::Scratch, 0, dtype, &[&[length], &extents[depth + 1..]].concat());
        let cells = Access { view, index: Affine::identity(extents.len()).split_off(depth) };
        nest.stores[0].access = cells.clone();

        let counters = &[setup.counters, &extents[..depth], &[extent.div_ceil(length)]].concat();
        let nest = compiler.add(&nest, &Setup { counters, serial: true, ..*setup });
        Source { depth, length, extent, cells, nest }
    }

    /// The length of a strip along an axis of this extent, which is its loop joined with some of those after it.
    pub fn strip(&self, joined: usize) -> usize {
        self.length * (joined / self.extent)
    }

    /// The private memory of the nest, which the strip follows.
    fn nest_needs(&self) -> usize {
        self.nest.needs().private.next_multiple_of(LINE)
    }

    /// Its private memory.
    pub fn needs(&self) -> usize {
        self.nest_needs() + STRIP_BYTES
    }

    /// Computes a strip, and gives its first cell.
    ///
    /// # Safety
    ///
    /// As for [`CompiledNest::run`], and `strip` has a value in range for each counter that the nest adds.
    pub unsafe fn run(&self, code: &Code, frame: &Frame, strip: &[usize]) -> *mut u8 {
        let mut counters = SmallVec::<[i64; MOST_DEPTH]>::from_slice(frame.counters);
        counters.extend(strip.iter().map(|&position| position as i64));
        let scratch = frame.private.wrapping_add(self.nest_needs());
        // SAFETY: the caller's promise. A source folds nothing, and reads no scratch.
        unsafe { self.nest.run(code, &Frame { counters: &counters, scratch, threads: 1, ..*frame }) };
        scratch
    }
}
