//! A graph of tensors as a list, which every later stage walks with a loop.

use std::collections::BinaryHeap;
use std::fmt::Write;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use einfach_shape_inference::Shape;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::memo::Signature;
use crate::tensor::solve;
use crate::tensor::{Data, Kept, Known, Operation};
use crate::{Result, Tensor};

/// The tensors that some roots depend on, in the order in which they were made.
pub(crate) struct Listing<'a> {
    pub tensors: Vec<&'a Tensor>,
    /// The position of each root.
    pub roots: SmallVec<[usize; 4]>,
    /// For each tensor, where its operands end in `operands`, and whether a value of it may be used.
    entries: Vec<(usize, bool)>,
    operands: Vec<usize>,
    /// By serial, the cells that stand for tensors and their histories.
    kept: FxHashMap<u64, Arc<Kept>>,
}

/// Where a listing may leave a tensor's history out.
#[derive(Clone, Copy, PartialEq)]
enum Cut {
    Shapes,
    Values,
    /// At values, and at the cells that earlier reads have kept.
    Kept,
}

impl<'a> Listing<'a> {
    /// What it takes to solve the shapes of `roots`.
    pub fn of_shapes(roots: impl IntoIterator<Item = &'a Tensor>) -> Result<Listing<'a>> {
        Listing::new(&roots.into_iter().collect::<SmallVec<[_; 4]>>(), Cut::Shapes, &FxHashSet::default())
    }

    /// What it takes to solve the shapes of a tensor and of its operands.
    pub fn with_operands(root: &'a Tensor) -> Result<Listing<'a>> {
        Listing::new(&[root], Cut::Shapes, &FxHashSet::from_iter([root.node().serial]))
    }

    /// What it takes to compute `roots`.
    pub fn of_values(roots: impl IntoIterator<Item = &'a Tensor>) -> Result<Listing<'a>> {
        Listing::for_derivatives(&roots.into_iter().collect::<SmallVec<[_; 4]>>(), Cut::Values)
    }

    /// What it takes to compute `roots` now, with the cells that earlier reads have kept.
    pub fn of_reads(roots: impl IntoIterator<Item = &'a Tensor>) -> Result<Listing<'a>> {
        Listing::for_derivatives(&roots.into_iter().collect::<SmallVec<[_; 4]>>(), Cut::Kept)
    }

    /// A derivative needs the history between its targets and its results, even where values have been read.
    fn for_derivatives(roots: &[&'a Tensor], cut: Cut) -> Result<Listing<'a>> {
        let mut varying = FxHashSet::default();
        loop {
            let listing = Listing::new(roots, cut, &varying)?;
            let Some(&first) = (0..listing.len()).flat_map(|at| listing.targets(at)).min() else {
                return Ok(listing);
            };
            let skips =
                |at: &usize| listing.has_value(*at) && !listing.tensors[*at].node().operands.is_empty();
            let skipped: Vec<&Tensor> =
                (first + 1..listing.len()).filter(skips).map(|at| listing.tensors[at]).collect();
            if skipped.is_empty() {
                return Ok(listing);
            }
            let targets = (0..listing.len()).flat_map(|at| listing.targets(at));
            let targets = targets.map(|&target| listing.tensors[target].node().serial).collect();
            let known = varying.len();
            varying.extend(following(&skipped, &targets));
            if varying.len() == known {
                return Ok(listing);
            }
        }
    }

    /// The tensors whose serials are `varying` are computed again, whatever cells they have.
    fn new(roots: &[&'a Tensor], cut: Cut, varying: &FxHashSet<u64>) -> Result<Listing<'a>> {
        roots.iter().inspect(|root| root.note_listed()).try_for_each(|root| root.check())?;
        let needs_solver = roots.iter().any(|root| root.known().closed().is_none());
        // Taken latest first, a tensor comes after all its users, so its repeats are next to each other.
        let mut pending: BinaryHeap<BySerial> = roots.iter().map(|&root| BySerial(root)).collect();
        let mut found: Vec<(&Tensor, bool, bool)> = Vec::with_capacity(16);
        let mut kept = FxHashMap::default();
        while let Some(BySerial(tensor)) = pending.pop() {
            let node = tensor.node();
            if found.last().is_some_and(|last| last.0.node().serial == node.serial) {
                continue;
            }
            let is_usable = !varying.contains(&node.serial);
            let own = if cut == Cut::Kept && is_usable { tensor.kept() } else { None };
            let has_value = matches!(node.operation, Operation::Data)
                || own.is_some()
                || is_usable && tensor.shares_value() && tensor.data().is_some();
            let is_settled = own.is_some()
                || node.known.closed().is_some_and(|shape| !needs_solver || !solve::has_unit_axis(shape));
            let is_cut = is_settled && (has_value || is_usable && cut == Cut::Shapes);
            kept.extend(own.map(|own| (node.serial, own)));
            tensor.note_listed();
            found.push((tensor, has_value, is_cut));
            if !is_cut {
                pending.extend(node.operands.iter().map(BySerial));
            }
        }
        found.reverse();

        let tensors = found.iter().map(|entry| entry.0).collect();
        let (entries, operands) = (Vec::with_capacity(found.len()), Vec::with_capacity(2 * found.len()));
        let mut listing = Listing { tensors, roots: SmallVec::new(), entries, operands, kept };
        for (tensor, has_value, is_cut) in found {
            for operand in tensor.node().operands.iter().filter(|_| !is_cut) {
                listing.operands.extend(listing.position(operand));
            }
            listing.entries.push((listing.operands.len(), has_value));
        }
        listing.roots = roots.iter().filter_map(|root| listing.position(root)).collect();
        Ok(listing)
    }

    pub fn len(&self) -> usize {
        self.tensors.len()
    }

    pub fn position(&self, tensor: &Tensor) -> Option<usize> {
        self.tensors.binary_search_by_key(&tensor.node().serial, |listed| listed.node().serial).ok()
    }

    /// The positions of a tensor's operands, unless its history is left out.
    pub fn operands(&self, at: usize) -> &[usize] {
        &self.operands[at.checked_sub(1).map_or(0, |before| self.entries[before].0)..self.entries[at].0]
    }

    /// The positions of the tensors that a tensor differentiates by.
    pub fn targets(&self, at: usize) -> &[usize] {
        let operands = self.operands(at);
        operands.get(self.tensors[at].operation().targets(operands.len())).unwrap_or_default()
    }

    /// Whether a tensor has cells that this graph may use, if it solves their shapes alike.
    pub fn has_value(&self, at: usize) -> bool {
        self.entries[at].1
    }

    /// The cells that an earlier read has kept of a tensor, if they stand for its history.
    pub fn kept(&self, at: usize) -> Option<&Kept> {
        if self.kept.is_empty() {
            None
        } else {
            self.kept.get(&self.tensors[at].node().serial).map(|kept| &**kept)
        }
    }

    /// The cells of a tensor that [has a value](Listing::has_value).
    pub fn data(&self, at: usize) -> Option<&Data> {
        self.kept(at).map(|kept| &kept.data).or(self.tensors[at].data()).filter(|_| self.has_value(at))
    }

    /// What this graph knows of a tensor's shape without the solver.
    pub fn known(&self, at: usize) -> &Known {
        self.kept(at).map_or(self.tensors[at].known(), |kept| &kept.known)
    }

    /// Everything that the program for this graph depends on, but for the values of its numbers and offsets.
    pub fn signature(&self) -> Signature {
        let mut signature = Signature::default();
        self.roots.iter().for_each(|&root| signature.write_usize(root));
        signature.write_usize(usize::MAX);
        for (at, tensor) in self.tensors.iter().enumerate() {
            let node = tensor.node();
            let operands = self.operands(at);
            signature.write_usize(operands.len());
            operands.iter().for_each(|&operand| signature.write_usize(at - operand));
            let data = self.data(at);
            data.map(|data| (data.ty(), &data.layout, data.device())).hash(&mut signature);
            if operands.is_empty() {
                self.known(at).hash(&mut signature);
            } else if data.is_some() {
                node.value.get().map(|value| value.fingerprint).hash(&mut signature);
            }
            if data.is_none() || !operands.is_empty() {
                tensor.hash_form(&mut signature);
            }
        }
        signature
    }

    /// One line for each tensor, with its solved shape.
    pub fn print(&self, shapes: &[Shape]) -> String {
        let mut text = String::new();
        for (at, tensor) in self.tensors.iter().enumerate() {
            let operands: String = self.operands(at).iter().map(|operand| format!(" t{operand}")).collect();
            let (dtype, shape) = (tensor.ty().dtype(), &shapes[at]);
            writeln!(text, "t{at}: {dtype}[{shape}] = {}{operands}", self.describe(at))
                .expect("a String takes any text");
        }
        let roots: Vec<String> = self.roots.iter().map(|root| format!("t{root}")).collect();
        text + "return " + &roots.join(", ") + "\n"
    }

    /// A tensor's operation and its attributes.
    pub fn describe(&self, at: usize) -> String {
        let operation = self.tensors[at].operation();
        match operation {
            _ if self.has_value(at) && self.operands(at).is_empty() => "data".to_owned(),
            Operation::Number(number) => number.to_string(),
            Operation::Spec(_, spec, _) | Operation::Einmap(spec, _) | Operation::Split(spec) => {
                format!("{} \"{spec}\"", operation.name())
            }
            Operation::Declare { shapes, .. } => format!("declare \"{}\"", shapes[0]),
            Operation::Size { label, .. } => format!("dim {label}"),
            Operation::Result(position, _) => format!("result {position}"),
            _ => operation.name().to_owned(),
        }
    }
}

/// The serials of `ends` and of the tensors in their histories that depend on one of `targets`.
fn following(ends: &[&Tensor], targets: &FxHashSet<u64>) -> FxHashSet<u64> {
    let first = targets.iter().copied().min().unwrap_or(u64::MAX);
    let mut pending: BinaryHeap<BySerial> = ends.iter().map(|&end| BySerial(end)).collect();
    let mut history: Vec<&Tensor> = Vec::new();
    while let Some(BySerial(tensor)) = pending.pop().filter(|next| next.0.node().serial > first) {
        if history.last().is_none_or(|last| last.node().serial != tensor.node().serial) {
            history.push(tensor);
            pending.extend(tensor.node().operands.iter().map(BySerial));
        }
    }
    let mut found = FxHashSet::default();
    for node in history.into_iter().rev().map(Tensor::node) {
        let mut serials = node.operands.iter().map(|operand| operand.node().serial);
        if serials.any(|serial| targets.contains(&serial) || found.contains(&serial)) {
            found.insert(node.serial);
        }
    }
    found
}

struct BySerial<'a>(&'a Tensor);

impl Ord for BySerial<'_> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.node().serial.cmp(&other.0.node().serial)
    }
}

impl PartialOrd for BySerial<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for BySerial<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for BySerial<'_> {}
