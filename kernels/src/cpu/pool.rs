//! The threads that share a kernel's blocks.
//!
//! Kernels take microseconds and waking a parked thread takes tens, so a helper spins for a while before it
//! parks. Each helper has a mailbox of one word. A caller offers a seat to whichever helpers are idle and starts
//! work at once; an offer that is still unanswered at the end is withdrawn. So nobody waits for a helper that is
//! asleep, descheduled or busy with another caller, and callers need no lock.
//!
//! Each seat begins with its own run of consecutive blocks, so that kernels which split their rows alike find
//! them in the same core's cache. It then takes what is left of the other seats' runs.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{hint, iter, ptr};

use smallvec::SmallVec;

/// The most threads that share one kernel.
pub(crate) const MOST_THREADS: usize = 256;
/// How long a helper spins before it offers its core to other threads, and before it parks.
const SPIN_ALONE: Duration = Duration::from_micros(20);
const SPIN: Duration = Duration::from_micros(300);
/// Set in a mailbox once its helper has taken the seat.
const TAKEN: usize = 1;

#[repr(align(128))]
struct Helper {
    /// Null, or the seat on offer.
    mailbox: AtomicPtr<Seat<'static>>,
    parked: AtomicBool,
    /// `None` if the system refused a thread; the other seats then do its share.
    thread: OnceLock<Option<Thread>>,
}

static HELPERS: [Helper; MOST_THREADS - 1] = [const {
    Helper {
        mailbox: AtomicPtr::new(ptr::null_mut()),
        parked: AtomicBool::new(false),
        thread: OnceLock::new(),
    }
}; MOST_THREADS - 1];

/// What a thread does, given its seat and the blocks that fall to it.
pub(super) type Work<'a> = dyn Fn(usize, &mut dyn Iterator<Item = usize>) + Sync + 'a;

/// One thread's part in a job.
#[repr(align(64))]
struct Seat<'a> {
    next: AtomicUsize,
    end: usize,
    index: usize,
    seats: usize,
    work: &'a Work<'a>,
    panicked: AtomicBool,
}

/// Into how many blocks work is cut that takes so many *grains*, each of which repays handing it out.
///
/// A block may wake a thread, and the caller wakes them one by one. So blocks grow with the root of the work.
pub(crate) fn blocks_for(grains: usize) -> usize {
    grains.min(8 * grains.isqrt()).clamp(1, 4 * MOST_THREADS)
}

/// Starts the helpers that `threads` seats need, so that [`run`] allocates nothing.
pub(crate) fn reserve(threads: usize) {
    for helper in &HELPERS[..threads - 1] {
        helper.thread.get_or_init(|| {
            let builder = thread::Builder::new().name("einfach".into());
            builder.spawn(|| helper.serve()).ok().map(|handle| handle.thread().clone())
        });
    }
}

/// Calls `work` at most once for each seat below `threads`. Between them, the calls get each block once.
pub(crate) fn run(threads: usize, blocks: usize, work: &Work) {
    let count = threads.min(blocks.max(1));
    let mut seats = SmallVec::<[Seat; MOST_THREADS]>::new();
    for index in 0..count {
        let Range { start, end } = own_blocks(index, count, blocks);
        let next = start.into();
        seats.push(Seat { next, end, index, seats: count, work, panicked: false.into() });
    }
    let offers = Offers(&seats);
    for (helper, seat) in offers.pairs() {
        if helper.mailbox.compare_exchange(ptr::null_mut(), seat, SeqCst, Relaxed).is_ok()
            && helper.parked.load(SeqCst)
            && let Some(Some(thread)) = helper.thread.get()
        {
            thread.unpark();
        }
    }
    take_blocks(&seats, 0);
    drop(offers);
    assert!(!seats.iter().any(|seat| seat.panicked.load(Relaxed)), "a kernel panicked on another thread");
}

/// The blocks that a seat begins with.
pub(super) fn own_blocks(seat: usize, seats: usize, blocks: usize) -> Range<usize> {
    let first = |seat: usize| (blocks as u128 * seat as u128 / seats as u128) as usize;
    first(seat)..first(seat + 1)
}

fn take_blocks(seats: &[Seat], own: usize) {
    let mut blocks = seats[own..].iter().chain(&seats[..own]).flat_map(|seat| {
        iter::from_fn(|| {
            let left = seat.next.load(Relaxed) < seat.end;
            left.then(|| seat.next.fetch_add(1, Relaxed)).filter(|&block| block < seat.end)
        })
    });
    (seats[own].work)(own, &mut blocks);
}

/// Seats that helpers may be looking at. Dropping this waits until none is, even in a panic.
struct Offers<'a>(&'a [Seat<'a>]);

impl Offers<'_> {
    fn pairs(&self) -> impl Iterator<Item = (&'static Helper, *mut Seat<'static>)> {
        let first = self.0.as_ptr().cast_mut().cast::<Seat<'static>>();
        HELPERS.iter().zip((1..self.0.len()).map(move |index| first.wrapping_add(index)))
    }
}

impl Drop for Offers<'_> {
    fn drop(&mut self) {
        for (helper, seat) in self.pairs() {
            let mut state = helper.mailbox.load(Acquire);
            if state == seat {
                match helper.mailbox.compare_exchange(seat, ptr::null_mut(), Acquire, Acquire) {
                    Ok(_) => continue,
                    Err(now) => state = now,
                }
            }
            let mut spins = 0u32;
            while state.addr() == seat.addr() | TAKEN {
                // With more threads than cores, the helper may need this core to finish.
                if spins > 2000 {
                    thread::yield_now()
                } else {
                    hint::spin_loop()
                }
                spins = spins.saturating_add(1);
                state = helper.mailbox.load(Acquire);
            }
        }
    }
}

impl Helper {
    fn serve(&self) {
        loop {
            let offer = self.wait();
            let taken = offer.map_addr(|address| address | TAKEN);
            let Ok(seat) = self.mailbox.compare_exchange(offer, taken, Acquire, Relaxed) else { continue };
            // SAFETY: the pointer is into the caller's slice of seats, which `Offers` keeps alive for as long as
            // our mailbox says `TAKEN`.
            let (seats, own) = unsafe {
                let Seat { index, seats, .. } = *seat;
                (std::slice::from_raw_parts(seat.sub(index), seats), index)
            };
            if panic::catch_unwind(AssertUnwindSafe(|| take_blocks(seats, own))).is_err() {
                seats[own].panicked.store(true, Relaxed);
            }
            self.mailbox.store(ptr::null_mut(), Release);
        }
    }

    fn wait(&self) -> *mut Seat<'static> {
        let mut since = None;
        loop {
            for _ in 0..256 {
                let seat = self.mailbox.load(Relaxed);
                if !seat.is_null() {
                    return seat;
                }
                hint::spin_loop();
            }
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            if waited > SPIN_ALONE {
                thread::yield_now();
            }
            if waited > SPIN {
                self.parked.store(true, SeqCst);
                if self.mailbox.load(SeqCst).is_null() {
                    thread::park();
                }
                self.parked.store(false, Relaxed);
                since = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn concurrent_callers_get_every_block_once_and_never_share_a_seat() {
        let caller = |threads: usize| {
            reserve(threads);
            for blocks in (0..300).map(|round| round % 37) {
                let visits: Vec<AtomicUsize> = (0..blocks).map(|_| 0.into()).collect();
                let occupied: Vec<AtomicBool> = (0..threads).map(|_| false.into()).collect();
                run(threads, blocks, &|seat, blocks| {
                    assert!(!occupied[seat].swap(true, SeqCst));
                    for block in blocks {
                        (0..50).for_each(|_| hint::spin_loop());
                        visits[block].fetch_add(1, Relaxed);
                    }
                    occupied[seat].store(false, SeqCst);
                });
                assert!(visits.iter().all(|count| count.load(Relaxed) == 1));
            }
        };
        thread::scope(|scope| [1, 2, 3, 8].map(|threads| scope.spawn(move || caller(threads))).len());
    }
}
