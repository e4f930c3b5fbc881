//! Choosing the intermediates whose cells a read keeps, and letting go of those that they make needless.
//!
//! A loop that reads a value at each step computes its state again in each read. Once a tensor's history has grown
//! over several reads, and new work starts from it, its cells are kept, and later reads begin there. Other programs
//! keep nothing, so a huge intermediate that two reads share is still never stored.

use std::collections::VecDeque;
use std::sync::Mutex;

use einfach_shape_inference::Shape;

use crate::memo::lock;
use crate::tensor::{CONCRETE, Keeper, Known, Listing, Operation, Read, Type, solve};

/// Over how many reads a history grows before its end is kept.
const READS: usize = 3;
/// As many for a tensor that is far larger than what it is made from, which is more often not the state.
const READS_IF_LARGE: usize = 12;
/// No tensor up to this size counts as large.
const SMALL_BYTES: usize = 16 << 20;

/// The cells that newer ones follow from wait until there are this many bytes of them, or four reads' worth.
/// Until then another part of the state may still need them.
const WAITING_BYTES: usize = 16 << 20;
/// What the record of one read weighs at least.
const LEAST_BYTES: usize = WAITING_BYTES / 256;

/// The cells that wait, by the read that went past them, and their bytes.
static WAITING: Mutex<VecDeque<(Vec<Keeper>, usize)>> = Mutex::new(VecDeque::new());

/// Notes that a read computes what `listing` needs, and gives the positions of the tensors that it should keep.
pub(super) fn choose(listing: &Listing) -> Vec<usize> {
    let is_work = |at: usize| !listing.operands(at).is_empty();
    let is_old = |at: usize| listing.tensors[at].first_read().is_some();
    let repeats = (0..listing.len()).any(|at| is_work(at) && is_old(at));
    let chosen = if repeats { ends_of_histories(listing) } else { Vec::new() };
    let read = Read::next();
    (0..listing.len()).filter(|&at| is_work(at)).for_each(|at| listing.tensors[at].note_read(read));
    chosen
}

/// For each tensor that an earlier read computed, the most reads that one path of its history has grown over.
fn ages(listing: &Listing) -> Vec<usize> {
    let mut ages = vec![0; listing.len()];
    for at in 0..listing.len() {
        let Some(read) = listing.tensors[at].first_read() else { continue };
        let through = |&operand: &usize| {
            ages[operand] + usize::from(listing.tensors[operand].first_read() != Some(read))
        };
        ages[at] = listing.operands(at).iter().map(through).max().unwrap_or(0);
    }
    ages
}

fn ends_of_histories(listing: &Listing) -> Vec<usize> {
    let ages = ages(listing);
    if ages.iter().all(|&age| age < READS) {
        return Vec::new();
    }
    // The read itself reports a mistake.
    let Ok(shapes) = solve::shapes(listing) else { return Vec::new() };
    let inputs = (0..listing.len()).filter_map(|at| listing.data(at)).map(|data| data.buffer.len());
    let small = inputs.max().unwrap_or(0).saturating_mul(2).max(SMALL_BYTES);
    let sizes = made_of_sizes(listing);

    // Old work is wanted where new work reads it, or reads old work that cannot be kept.
    let (mut is_wanted, mut chosen) = (vec![false; listing.len()], Vec::new());
    listing.roots.iter().for_each(|&root| is_wanted[root] = true);
    for at in (0..listing.len()).rev() {
        let (tensor, operands) = (listing.tensors[at], listing.operands(at));
        if !is_wanted[at] || listing.kept(at).is_some() {
            continue;
        }
        let needed = if bytes(tensor.ty(), &shapes[at]) <= small { READS } else { READS_IF_LARGE };
        let is_array = !matches!(tensor.operation(), Operation::Body { .. } | Operation::Call(_));
        let can_keep =
            is_array && tensor.node().trace == CONCRETE && *tensor.known() != Known::Open && !sizes[at];
        if can_keep && ages[at] >= needed {
            chosen.push(at);
            continue;
        }
        // What is made inside a body may run only under its condition.
        let scope = if let Operation::Body { .. } = tensor.operation() { operands.first() } else { None };
        match scope {
            Some(&scope) => captures(listing, at, scope).into_iter().for_each(|at| is_wanted[at] = true),
            None => {
                operands[tensor.operation().reads(operands.len())].iter().for_each(|&at| is_wanted[at] = true)
            }
        }
    }
    chosen
}

/// What the tensors of a body read from before its scope.
fn captures(listing: &Listing, body: usize, scope: usize) -> Vec<usize> {
    let reads = |at: usize| {
        let operands = listing.operands(at);
        &operands[listing.tensors[at].operation().reads(operands.len())]
    };
    (scope + 1..=body).flat_map(reads).copied().filter(|&operand| operand < scope).collect()
}

/// For each tensor, whether it is an integer that follows from a size. Its history decides which checks it gets.
fn made_of_sizes(listing: &Listing) -> Vec<bool> {
    let mut sizes = vec![false; listing.len()];
    for (at, tensor) in listing.tensors.iter().enumerate().filter(|(_, tensor)| tensor.ty() == Type::Integer)
    {
        sizes[at] = matches!(tensor.operation(), Operation::Size { .. })
            || listing.operands(at).iter().any(|&operand| sizes[operand]);
    }
    sizes
}

fn bytes(ty: Type, shape: &Shape) -> usize {
    shape.cells().saturating_mul(ty.held().size())
}

/// Lets go, in a while, of the kept cells that only the histories of the `chosen` tensors read.
pub(super) fn supersede(listing: &Listing, chosen: &[usize]) {
    let (mut is_needed, mut is_chosen) = (vec![false; listing.len()], vec![false; listing.len()]);
    listing.roots.iter().for_each(|&root| is_needed[root] = true);
    chosen.iter().for_each(|&at| is_chosen[at] = true);
    for at in (0..listing.len()).rev() {
        if is_needed[at] && !is_chosen[at] {
            listing.operands(at).iter().for_each(|&operand| is_needed[operand] = true);
        }
    }
    let past =
        || (0..listing.len()).filter(|&at| !is_needed[at]).filter_map(|at| Some((at, listing.kept(at)?)));
    let keepers: Vec<Keeper> = past().map(|(at, _)| listing.tensors[at].keeper()).collect();
    let bytes = past().map(|(_, kept)| kept.data.buffer.len()).sum::<usize>().max(LEAST_BYTES);

    let mut released = Vec::new();
    let mut waiting = lock(&WAITING);
    waiting.push_back((keepers, bytes));
    let (mut total, most) =
        waiting.iter().fold((0, 0), |(total, most), read| (total + read.1, read.1.max(most)));
    while total > WAITING_BYTES.max(4 * most)
        && let Some((keepers, bytes)) = waiting.pop_front()
    {
        total -= bytes;
        released.extend(keepers);
    }
    drop(waiting);
    released.iter().for_each(Keeper::release);
}
