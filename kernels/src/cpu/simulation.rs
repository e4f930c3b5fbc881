//! Stands in for the [pool](super::pool) of a machine with more cores, so that a profile tells how busy they would be.
//!
//! One thread takes each seat in turn, and times each block. The blocks are then dealt out as the pool would deal them.
//! That leaves out what the cores would share: the bandwidth of memory, and the moving of lines between their caches.

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::pool::{Work, own_blocks};

/// What it takes to offer a seat, and to hear that the last is done.
const OFFER: Duration = Duration::from_nanos(100);
const JOIN: Duration = Duration::from_micros(1);

thread_local! {
    /// The time that shared work has taken here, and that it would have taken.
    static SHARED: Cell<[Duration; 2]> = const { Cell::new([Duration::ZERO; 2]) };
}

/// Measures time as the simulated machine would. Without a simulation, that is as it passes.
pub(super) struct Stopwatch(Instant, [Duration; 2]);

impl Stopwatch {
    pub fn start() -> Stopwatch {
        Stopwatch(Instant::now(), SHARED.get())
    }

    pub fn elapsed(&self) -> Duration {
        let ([real, simulated], [real_before, simulated_before]) = (SHARED.get(), self.1);
        (self.0.elapsed() + (simulated - simulated_before)).saturating_sub(real - real_before)
    }
}

/// As [`pool::run`](super::pool::run).
pub(super) fn run(threads: usize, blocks: usize, work: &Work) {
    let (seats, began) = (threads.min(blocks.max(1)), Instant::now());
    let runs = Vec::from_iter((0..seats).map(|seat| own_blocks(seat, seats, blocks)));
    let mut times = Vec::with_capacity(blocks);
    for (seat, run) in runs.iter().enumerate() {
        let mut starts = Vec::with_capacity(run.len() + 1);
        work(seat, &mut run.clone().inspect(|_| starts.push(Instant::now())));
        starts.push(Instant::now());
        times.extend(starts.windows(2).map(|pair| pair[1] - pair[0]));
    }
    let [real, simulated] = SHARED.get();
    let simulated = simulated + longest_seat(runs, &times) + if seats > 1 { JOIN } else { Duration::ZERO };
    SHARED.set([real + began.elapsed(), simulated]);
}

/// When the last block ends, if each seat takes those of its own run and then what is left of the next ones'.
fn longest_seat(mut runs: Vec<Range<usize>>, times: &[Duration]) -> Duration {
    let seats = runs.len();
    // The caller makes all offers before it starts.
    let mut ends = Vec::from_iter((0..seats).map(|seat| OFFER * ((seat + seats - 1) % seats) as u32));
    for _ in times {
        let seat = (0..seats).min_by_key(|&seat| ends[seat]).expect("there is a seat");
        let block = (seat..seats).chain(0..seat).find_map(|owner| runs[owner].next());
        ends[seat] += times[block.expect("a block is left")];
    }
    ends.into_iter().max().unwrap_or_default()
}

#[cfg(test)]
#[test]
fn an_idle_seat_takes_what_is_left_of_a_busy_one() {
    let times = [5, 4, 1, 1].map(Duration::from_secs);
    assert_eq!(longest_seat(vec![0..2, 2..4], &times), Duration::from_secs(6));
    assert_eq!(longest_seat(vec![0..1, 1..2, 2..3, 3..4], &times).as_secs(), 5);
}
