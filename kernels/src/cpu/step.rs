//! Prepared kernels, and the control flow that runs them.

use std::ops::Range;
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::indexed::{CompiledIndexed, Transfer};
use super::loops::{Code, CompiledNest, Compiler};
use super::product::CompiledProduct;
use super::{Frame, Needs, Setup, prefix, sort};
use crate::ir::{Host, Kernel, Prefix, Repeat, Sort, View};
use crate::options::Choices;
use crate::verify::MOST_DEPTH;
use crate::{Error, profile};

/// The most blocks that the rounds of a parallel repeat are handed out in.
const MOST_BLOCKS: usize = 1024;
/// The least work that is worth a block, in the units of [`work`].
const BLOCK_WORK: f64 = 100e3;

pub(super) struct Step {
    /// The position in the plan's listing.
    number: usize,
    action: Action,
}

enum Action {
    Nest(Box<CompiledNest>),
    Product(Box<CompiledProduct>),
    Indexed(Box<CompiledIndexed>),
    Sort(Box<Sort>),
    Prefix(Box<Prefix>),
    Repeat { count: usize, body: Vec<Step> },
    Parallel(Parallel),
    If { flag: View, then: Vec<Step>, otherwise: Vec<Step> },
    While { flag: View, body: Vec<Step> },
    Host(Host),
}

/// Directly nested parallel repeats, whose rounds are numbered together and are each one thread's work.
struct Parallel {
    /// The position of the outermost in the plan's listing.
    number: usize,
    /// The outermost first.
    counts: Vec<usize>,
    rounds: usize,
    rounds_per_block: usize,
    body: Vec<Step>,
}

/// Turns kernels into steps.
pub(super) struct Preparer {
    choices: Choices,
    counters: Vec<usize>,
    serial: bool,
    pub compiler: Compiler,
    /// The steps so far.
    pub count: usize,
    /// What the steps inside parallel repeats need.
    pub alone: Needs,
    /// What the others need.
    pub together: Needs,
}

impl Preparer {
    pub fn new(choices: Choices) -> Preparer {
        let (compiler, alone, together) = Default::default();
        Preparer { choices, counters: Vec::new(), serial: false, compiler, count: 0, alone, together }
    }

    pub fn steps(&mut self, kernels: &[Kernel]) -> Vec<Step> {
        kernels.iter().map(|kernel| self.step(kernel)).collect()
    }

    fn step(&mut self, kernel: &Kernel) -> Step {
        let number = self.count;
        self.count += 1;
        let Choices { instruction_set, generate_code, .. } = self.choices;
        let setup = Setup { instruction_set, generate_code, counters: &self.counters, serial: self.serial };
        let indexed = |indexed, transfer| Action::Indexed(Box::new(CompiledIndexed::new(indexed, transfer)));
        let action = match kernel {
            Kernel::Nest(nest) => Action::Nest(Box::new(self.compiler.add(nest, &setup))),
            Kernel::Product(product) => {
                Action::Product(Box::new(CompiledProduct::new(product, &setup, &mut self.compiler)))
            }
            Kernel::Gather(this) => indexed(this, Transfer::Gather),
            Kernel::Scatter(this) => indexed(this, Transfer::Scatter),
            Kernel::ScatterAdd(this) => indexed(this, Transfer::ScatterAdd),
            Kernel::Sort(sort) => Action::Sort(Box::new(sort.clone())),
            Kernel::Prefix(prefix) => Action::Prefix(Box::new(prefix.clone())),
            Kernel::Repeat(repeat) => self.repeat(repeat, number),
            Kernel::If { flag, then, otherwise } => {
                Action::If { flag: flag.clone(), then: self.steps(then), otherwise: self.steps(otherwise) }
            }
            Kernel::While { flag, body } => Action::While { flag: flag.clone(), body: self.steps(body) },
            Kernel::Host(host) => Action::Host(host.clone()),
        };
        let needs = match &action {
            Action::Nest(nest) => nest.needs(),
            Action::Product(product) => product.needs(),
            Action::Sort(this) => sort::needs(this),
            _ => Needs::default(),
        };
        let most = if self.serial { &mut self.alone } else { &mut self.together };
        *most = most.max(needs);
        Step { number, action }
    }

    fn repeat(&mut self, repeat: &Repeat, number: usize) -> Action {
        let (mut counts, mut rounds, mut body) = (vec![repeat.count], repeat.count, &repeat.body);
        let shareable = repeat.parallel && !self.serial;
        while let [Kernel::Repeat(inner)] = &body[..]
            && shareable
            && inner.parallel
            && let Some(more) = rounds.checked_mul(inner.count).filter(|&more| more <= 1 << 60)
        {
            counts.push(inner.count);
            (rounds, body) = (more, &inner.body);
            self.count += 1;
        }
        let (serial, depth) = (self.serial, self.counters.len());
        self.serial |= shareable && rounds > 1;
        self.counters.extend(&counts);
        let steps = self.steps(body);
        self.counters.truncate(depth);
        self.serial = serial;
        if !shareable {
            return Action::Repeat { count: repeat.count, body: steps };
        }
        let worthwhile = (BLOCK_WORK / work(body).max(1.0)).ceil() as usize;
        let rounds_per_block = worthwhile.max(rounds.div_ceil(MOST_BLOCKS)).max(1);
        Action::Parallel(Parallel { number, counts, rounds, rounds_per_block, body: steps })
    }
}

/// A rough cost of one round, in arithmetic operations.
fn work(kernels: &[Kernel]) -> f64 {
    let each = kernels.iter().map(|kernel| match kernel {
        Kernel::Repeat(repeat) => repeat.count as f64 * work(&repeat.body),
        _ => {
            let (flops, bytes) = profile::cost(kernel);
            flops + bytes + 2e3
        }
    });
    each.sum()
}

/// The calls and the time of one step.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Tally {
    calls: AtomicU64,
    nanoseconds: AtomicU64,
}

impl Tally {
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
            let measured = self.tallies.get(step.number).map(|tally| (tally, Instant::now()));
            // SAFETY: the caller's promise.
            unsafe { self.perform(&step.action, frame) }?;
            if let Some((tally, start)) = measured {
                tally.nanoseconds.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
                tally.calls.fetch_add(1, Relaxed);
            }
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn perform(&self, action: &Action, frame: &Frame) -> Result<(), Error> {
        // SAFETY: everything called here asks for what the caller of `run` promised. A flag is one verified byte.
        unsafe {
            match action {
                Action::Nest(nest) => nest.run(self.code, frame),
                Action::Product(product) => product.run(self.code, frame),
                Action::Indexed(indexed) => indexed.run(frame),
                Action::Sort(this) => sort::run(this, frame),
                Action::Prefix(this) => prefix::run(this, frame),
                Action::Repeat { count, body } => return self.rounds(&[*count], 0..*count, body, frame),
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
    (host.function)(&inputs, &mut outputs)
        .map_err(|message| Error::Host { name: host.name.to_string(), message })
}
