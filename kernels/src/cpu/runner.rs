//! Runs steps: control flow, parallel rounds, calls to the host, and the measuring of each.

use std::ops::Range;
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use smallvec::SmallVec;

use super::loops::Code;
use super::simulation::Stopwatch;
use super::step::{Action, Parallel, Step};
use super::{Frame, prefix, sort};
use crate::Error;
use crate::ir::{Host, View};
use crate::verify::MOST_DEPTH;

/// The calls and the time of one step.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Tally {
    calls: AtomicU64,
    nanoseconds: AtomicU64,
}

impl Tally {
    fn add(&self, calls: u64, start: &Stopwatch) {
        self.nanoseconds.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        self.calls.fetch_add(calls, Relaxed);
    }

    pub fn read(self) -> (u64, Duration) {
        (self.calls.into_inner(), Duration::from_nanos(self.nanoseconds.into_inner()))
    }
}

/// Runs steps.
pub(super) struct Runner<'a> {
    pub code: &'a Code,
    /// One for each step, or none if the run is not measured.
    pub tallies: &'a [Tally],
    /// The distances from a seat's private memory to its scratch, and to its shared memory.
    pub seat_scratch: usize,
    pub seat_shared: usize,
}

impl Runner<'_> {
    /// # Safety
    ///
    /// The steps come from a verified plan, and `frame` has all the memory that the plan and the steps need.
    pub unsafe fn run(&self, steps: &[Step], frame: &Frame) -> Result<(), Error> {
        for step in steps {
            let measured = self.tallies.get(step.number).map(|tally| (tally, Stopwatch::start()));
            // SAFETY: the caller's promise.
            unsafe { self.perform(&step.action, frame) }?;
            measured.inspect(|(tally, start)| tally.add(1, start));
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn perform(&self, action: &Action, frame: &Frame) -> Result<(), Error> {
        // SAFETY: everything called here asks for what the caller of `run` promised. A flag and a let's cell are verified.
        unsafe {
            match action {
                Action::Nest(nest) => nest.run(self.code, frame),
                Action::Product(product) => product.run(self.code, frame),
                Action::Indexed(indexed) => indexed.run(self.code, frame),
                Action::Sort(this) => sort::run(this, frame),
                Action::Prefix(this) => prefix::run(this, frame),
                Action::Repeat { rounds, body } => {
                    return self.rounds(&[rounds.extent], 0..frame.extent(rounds), body, frame);
                }
                Action::Rounds { number, rounds, flag, nest } => {
                    if flag.as_ref().is_none_or(|flag| *frame.origin(flag) != 0) {
                        let measured = self.tallies.get(number + 1).map(|tally| (tally, Stopwatch::start()));
                        nest.run(self.code, frame);
                        measured.inspect(|(tally, start)| tally.add(frame.extent(rounds) as u64, start));
                    }
                }
                Action::Let { cell, count, body } => {
                    let value = ((*frame.origin(cell).cast::<i32>()).max(0) as usize).min(count - 1);
                    return self.rounds(&[*count], value..value + 1, body, frame);
                }
                Action::Parallel(parallel) => return self.share(parallel, frame),
                Action::If { flag, then, otherwise } => {
                    return self.run(if *frame.origin(flag) != 0 { then } else { otherwise }, frame);
                }
                Action::While { flag, body } => {
                    while *frame.origin(flag) != 0 {
                        self.run(body, frame)?;
                    }
                }
                Action::Host(host) => return call(host, frame),
            }
        }
        Ok(())
    }

    #[inline(never)]
    unsafe fn share(&self, parallel: &Parallel, frame: &Frame) -> Result<(), Error> {
        let &Parallel { number, ref counts, rounds, rounds_per_block, ref body } = parallel;
        for (depth, inner) in (1..counts.len()).zip(self.tallies.iter().skip(number + 1)) {
            inner.calls.fetch_add(counts[..depth].iter().product::<usize>() as u64, Relaxed);
        }
        if rounds == 1 {
            // SAFETY: the caller's promise. The one round was prepared to share its own work.
            return unsafe { self.rounds(counts, 0..1, body, frame) };
        }
        frame.for_each(rounds.div_ceil(rounds_per_block), |frame, block| {
            let scratch = frame.private.wrapping_add(self.seat_scratch);
            let shared = frame.private.wrapping_add(self.seat_shared);
            let rounds = block * rounds_per_block..rounds.min((block + 1) * rounds_per_block);
            // SAFETY: the caller's promise. The seat has what a step needs when it runs alone.
            let outcome = unsafe { self.rounds(counts, rounds, body, &Frame { scratch, shared, ..*frame }) };
            debug_assert!(outcome.is_ok(), "only a host function can fail");
        });
        Ok(())
    }

    /// Runs some rounds, in row-major order, of nested repeats with these counts.
    #[inline(never)]
    unsafe fn rounds(
        &self,
        counts: &[usize],
        rounds: Range<usize>,
        body: &[Step],
        frame: &Frame,
    ) -> Result<(), Error> {
        let depth = frame.counters.len();
        let mut counters = SmallVec::<[i64; MOST_DEPTH]>::new();
        counters.extend_from_slice(frame.counters);
        counters.resize(depth + counts.len(), 0);
        for mut round in rounds {
            for (counter, count) in counters[depth + 1..].iter_mut().zip(&counts[1..]).rev() {
                (*counter, round) = ((round % count) as i64, round / count);
            }
            counters[depth] = round as i64;
            // SAFETY: the caller's promise, and each counter stays below the count that was verified.
            unsafe { self.run(body, &Frame { counters: &counters, ..*frame }) }?;
        }
        Ok(())
    }
}

#[inline(never)]
unsafe fn call(host: &Host, frame: &Frame) -> Result<(), Error> {
    let span = |view: &View| match view.cells() * view.dtype.size() {
        0 => (NonNull::<u64>::dangling().as_ptr().cast(), 0),
        bytes => (frame.origin(view), bytes),
    };
    let (mut inputs, mut outputs) = (SmallVec::<[&[u8]; 32]>::new(), SmallVec::<[&mut [u8]; 32]>::new());
    // SAFETY: verification found each view dense and inside its place, and each output apart from all the others.
    unsafe {
        inputs.extend(host.inputs.iter().map(span).map(|(start, bytes)| slice::from_raw_parts(start, bytes)));
        outputs.extend(
            host.outputs.iter().map(span).map(|(start, bytes)| slice::from_raw_parts_mut(start, bytes)),
        );
    }
    host.call(&inputs, &mut outputs)
}
