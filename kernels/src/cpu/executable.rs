//! A prepared plan: the layout of its workspace, and the binding of its arguments.
//!
//! The workspace holds, in order: the addresses of the arguments, the plan's arena, the temporary memory that
//! a kernel's threads share, and one seat for each thread. A seat holds the thread's private temporary memory,
//! its [`Place::Scratch`](crate::ir::Place::Scratch), and the shared memory of kernels that it runs by itself.

use std::slice;
use std::time::Duration;

use super::memory::LINE;
use super::runner::{Runner, Tally};
use super::step::{Preparer, Step};
use super::{Frame, Memory, loops, pool};
use crate::Error;
use crate::ir::Plan;
use crate::options::Choices;

/// The first byte and the size of an argument, unless it is on another device.
type Argument = Option<(*mut u8, usize)>;

pub(crate) struct Executable {
    steps: Vec<Step>,
    /// The number of steps, those in bodies included.
    all_steps: usize,
    code: loops::Code,
    /// The size and the alignment of each input, and then of each output.
    arguments: Vec<(usize, usize)>,
    inputs: usize,
    threads: usize,
    simulated: bool,
    layout: Layout,
}

/// Offsets in bytes.
struct Layout {
    arena: usize,
    shared: usize,
    seats: usize,
    end: usize,
    seat_scratch: usize,
    seat_shared: usize,
    seat_size: usize,
}

impl Executable {
    /// `plan` has passed verification, which gave the alignments.
    pub fn new(plan: &Plan, alignments: Vec<usize>, choices: Choices) -> Result<Executable, Error> {
        let mut preparer = Preparer::new(choices);
        let steps = preparer.steps(&plan.kernels);
        let Some(code) = std::mem::take(&mut preparer.compiler).finish() else {
            return Executable::new(plan, alignments, Choices { generate_code: false, ..choices });
        };
        let threads = choices.threads.min(pool::MOST_THREADS);
        let sizes = plan.inputs.iter().chain(&plan.outputs).copied();
        let arguments: Vec<(usize, usize)> = sizes.zip(alignments).collect();

        let after = |start: usize, bytes: usize| {
            let end = start.checked_add(bytes).and_then(|end| end.checked_next_multiple_of(LINE));
            end.ok_or(Error::OutOfMemory { bytes })
        };
        let seat_scratch = after(0, preparer.alone.private.max(preparer.together.private))?;
        let seat_shared = after(seat_scratch, plan.scratch)?;
        let seat_size = after(seat_shared, preparer.alone.shared)?;
        let arena = after(0, arguments.len() * size_of::<*mut u8>())?;
        let shared = after(arena, plan.workspace)?;
        let seats = after(shared, preparer.together.shared)?;
        let end = after(seats, seat_size.saturating_mul(threads))?;
        let layout = Layout { arena, shared, seats, end, seat_scratch, seat_shared, seat_size };

        let simulated = choices.simulated;
        pool::reserve(if simulated { 1 } else { threads });
        Ok(Executable {
            steps,
            all_steps: preparer.count,
            code,
            arguments,
            inputs: plan.inputs.len(),
            threads,
            simulated,
            layout,
        })
    }

    pub fn workspace_size(&self) -> usize {
        self.layout.end
    }

    /// `workspace` is one that we allocated, of at least [`workspace_size`](Executable::workspace_size).
    ///
    /// # Safety
    ///
    /// The inputs may be read and the outputs written for the whole call, as if borrowed.
    pub unsafe fn run(
        &self,
        inputs: impl Iterator<Item = Argument>,
        outputs: impl Iterator<Item = Argument>,
        workspace: &mut Memory,
        measured: Option<&mut Vec<(u64, Duration)>>,
    ) -> Result<(), Error> {
        let layout = &self.layout;
        let base = workspace.bytes_mut()[..layout.end].as_mut_ptr();
        assert!(base.addr().is_multiple_of(LINE));
        // SAFETY: the workspace begins with aligned room for the addresses, which no kernel can reach.
        let addresses = unsafe { slice::from_raw_parts_mut(base.cast::<*mut u8>(), self.arguments.len()) };
        let (read, written) = addresses.split_at_mut(self.inputs);
        bind("input", inputs, &self.arguments[..self.inputs], read)?;
        bind("output", outputs, &self.arguments[self.inputs..], written)?;

        let frame = Frame {
            inputs: read,
            outputs: written,
            workspace: base.wrapping_add(layout.arena),
            scratch: base.wrapping_add(layout.seats + layout.seat_scratch),
            counters: &[],
            shared: base.wrapping_add(layout.shared),
            private: base.wrapping_add(layout.seats),
            seat_size: layout.seat_size,
            threads: self.threads,
            simulated: self.simulated,
        };
        let mut tallies = Vec::new();
        tallies.resize_with(if measured.is_some() { self.all_steps } else { 0 }, Tally::default);
        let (seat_scratch, seat_shared) = (layout.seat_scratch, layout.seat_shared);
        let runner = Runner { code: &self.code, tallies: &tallies, seat_scratch, seat_shared };
        // SAFETY: the plan is verified, each place has the size and alignment that the plan needs and is lent for
        // the whole call, and the layout has room for the needs of every step.
        unsafe { runner.run(&self.steps, &frame) }?;
        if let Some(measured) = measured {
            measured.extend(tallies.into_iter().map(Tally::read));
        }
        Ok(())
    }
}

/// Checks each argument against its size and alignment, and notes its address.
fn bind(
    role: &str,
    arguments: impl Iterator<Item = Argument>,
    expected: &[(usize, usize)],
    addresses: &mut [*mut u8],
) -> Result<(), Error> {
    let refuse = |cause: std::fmt::Arguments| Err(Error::Argument(cause.to_string()));
    let mut given = 0;
    for (index, argument) in arguments.enumerate() {
        given += 1;
        let Some(&(size, alignment)) = expected.get(index) else { continue };
        let Some((start, bytes)) = argument else {
            return refuse(format_args!("{role} {index} is not on the CPU, where the program runs"));
        };
        if bytes < size {
            return refuse(format_args!("{role} {index} has {bytes} bytes, but the program needs {size}"));
        }
        if start.addr() & (alignment - 1) != 0 {
            return refuse(format_args!("{role} {index} is not aligned to {alignment} bytes"));
        }
        addresses[index] = start;
    }
    if given != expected.len() {
        return refuse(format_args!("the program takes {} {role}s, but got {given}", expected.len()));
    }
    Ok(())
}
