//! What a kernel sees while it is prepared, and while it runs.

use super::{pool, simulation};
use crate::InstructionSet;
use crate::ir::{Affine, Loop, Place, Var, View};

/// The surroundings of a kernel that is being prepared.
///
/// It leaves out the number of threads on purpose: results must not depend on it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup<'a> {
    /// Instructions that this processor is known to have.
    pub instruction_set: InstructionSet,
    /// Whether fused loops may become machine code.
    pub generate_code: bool,
    /// The counts of the enclosing repeats, the outermost first.
    pub counters: &'a [usize],
    /// Whether the kernel is one thread's work at any thread count, as inside a parallel repeat.
    pub serial: bool,
}

/// The temporary memory that a kernel needs, in bytes. Both kinds are aligned to 64 and hold stale bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    /// For [`Frame::shared`].
    pub shared: usize,
    /// For [`Frame::private`].
    pub private: usize,
}

impl Needs {
    /// Enough for either.
    pub fn max(self, other: Needs) -> Needs {
        Needs { shared: self.shared.max(other.shared), private: self.private.max(other.private) }
    }
}

/// One thread's view of a running plan.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub(super) inputs: &'a [*mut u8],
    pub(super) outputs: &'a [*mut u8],
    pub(super) workspace: *mut u8,
    pub(super) scratch: *mut u8,
    /// The rounds of the enclosing repeats, the outermost first.
    pub counters: &'a [i64],
    /// Temporary memory that all blocks of the kernel see.
    pub shared: *mut u8,
    /// Temporary memory of this thread.
    pub private: *mut u8,
    /// The distance from one thread's `private` and `scratch` to the next's.
    pub(super) seat_size: usize,
    pub(super) threads: usize,
    pub(super) simulated: bool,
}

// SAFETY: a frame only carries addresses. Whoever goes through one answers for races.
unsafe impl Sync for Frame<'_> {}

impl<'a> Frame<'a> {
    /// The first byte of a place.
    #[inline]
    pub fn base(&self, place: Place) -> *mut u8 {
        match place {
            Place::Input(index) => self.inputs[index],
            Place::Output(index) => self.outputs[index],
            Place::Workspace => self.workspace,
            Place::Scratch => self.scratch,
        }
    }

    /// The cell of a view whose indices are all 0.
    #[inline]
    pub fn origin(&self, view: &View) -> *mut u8 {
        self.base(view.place).wrapping_add(view.start)
    }

    /// The value of an expression in this round, with every loop at 0.
    #[inline]
    pub fn eval(&self, expression: &Affine) -> i64 {
        expression.eval(|var| match var {
            Var::Loop(_) => 0,
            Var::Counter(depth) => self.counters[depth],
        })
    }

    /// How often a loop runs in this round.
    #[inline]
    pub fn extent(&self, of: &Loop) -> usize {
        of.limit.as_ref().map_or(of.extent, |limit| (self.eval(limit).max(0) as usize).min(of.extent))
    }

    /// Calls `work` once for each of `blocks` blocks, on several threads unless this frame is one block's already.
    ///
    /// Sharing costs about half a microsecond, so small work should be one block. Each thread starts on its own run
    /// of consecutive blocks. `work` gets a frame that differs only in `private`.
    #[inline]
    pub fn for_each(&self, blocks: usize, work: impl Fn(&Frame<'a>, usize) + Sync) {
        if self.threads == 1 || blocks <= 1 {
            let frame = Frame { threads: 1, ..*self };
            (0..blocks).for_each(|block| work(&frame, block));
        } else {
            self.share(blocks, |frame, blocks| blocks.for_each(|block| work(frame, block)));
        }
    }

    /// As [`for_each`](Frame::for_each), but `work` is called once on each thread, with the blocks that fall to it.
    pub fn share(&self, blocks: usize, work: impl Fn(&Frame<'a>, &mut dyn Iterator<Item = usize>) + Sync) {
        let run = if self.simulated { simulation::run } else { pool::run };
        run(self.threads, blocks, &|seat, blocks| {
            let private = self.private.wrapping_add(seat * self.seat_size);
            work(&Frame { private, threads: 1, ..*self }, blocks);
        });
    }
}

impl Setup<'_> {
    /// Without optimisation, kernels in Rust are many times slower than any generated code.
    pub fn prefers_generated(&self) -> bool {
        cfg!(unoptimised) && self.generate_code && self.instruction_set != InstructionSet::Portable
    }
}
