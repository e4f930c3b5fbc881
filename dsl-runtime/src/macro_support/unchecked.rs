//! The declarations of one call that have failed, or that only the solver can check.
//!
//! Reading a tensor checks the declarations in its history. The others would go unnoticed, so the call keeps them until
//! it ends, and then hands them to its result.

use std::sync::{Arc, LazyLock, Mutex};

use einfach_shape_inference::Spec;

use crate::memo::lock;
use crate::tensor::Listing;
use crate::tensor::solve;
use crate::tensor::{CONCRETE, Known, Operation, TIE, next_serial};
use crate::{Error, Tensor};

/// How many declarations a loop may add before those that are done with are dropped, and their data with them.
const SLACK: usize = 8;

/// A clone shares them.
#[derive(Clone, Default)]
pub(super) struct Unchecked(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    failed: Vec<Tensor>,
    waiting: Vec<Tensor>,
    /// The length of `waiting` that is not yet worth a sweep, less the slack.
    room: usize,
    /// Those of the function around a closure.
    outer: Option<Unchecked>,
    has_ended: bool,
    /// A mistake after which the code went on with a wrong number, so that any other may only follow from it.
    cause: Option<Tensor>,
}

impl Unchecked {
    /// Those of a closure in this call.
    pub fn inner(&self) -> Unchecked {
        Unchecked(Arc::new(Mutex::new(State { outer: Some(self.clone()), ..State::default() })))
    }

    pub fn add(&self, declared: &Tensor) {
        let state = &mut *lock(&self.0);
        let serial = declared.node().serial;
        if declared.error().is_none() {
            state.sweep();
            state.waiting.push(declared.clone());
        } else if state.failed.len() < SLACK && state.failed.iter().all(|known| known.node().serial != serial)
        {
            state.failed.push(declared.clone());
        }
    }

    /// Makes this the error of the call, whatever else goes wrong.
    pub fn fail(&self, cause: Tensor) {
        lock(&self.0).cause.get_or_insert(cause);
    }

    /// Call this once the variables of the body are gone, so that what is still shared is in use.
    pub fn end(&self) -> Ending {
        let ended = State { has_ended: true, ..State::default() };
        let State { failed, mut waiting, outer, cause, .. } = std::mem::replace(&mut *lock(&self.0), ended);
        // An operation passes on only one of its operands' errors, so one stands for all.
        let is_heard = failed.iter().any(Tensor::is_shared);
        let is_read = failed.iter().any(Tensor::was_listed);
        waiting.retain(|declared| failed.is_empty() && !declared.was_listed() && !declared.is_shared());
        let failure = failed.into_iter().next().filter(|_| !is_read);
        let is_cause = cause.is_some();
        let (failure, is_heard) = (cause.or(failure), is_heard && !is_cause);
        let start = if waiting.is_empty() { 0 } else { next_serial() };
        Ending { failure, is_cause, unused: waiting, is_complete: None, is_heard, start, outer }
    }
}

impl State {
    fn sweep(&mut self) {
        if self.waiting.len() < self.room + SLACK {
            return;
        }
        let is_due = |declared: &mut Tensor| {
            !declared.is_shared() && *declared.known() == Known::Pending && declared.node().trace == CONCRETE
        };
        self.waiting.retain(|declared| !declared.was_listed());
        let due: Vec<Tensor> = self.waiting.extract_if(.., is_due).collect();
        let Ok(listing) = Listing::of_shapes(&due) else { return };
        if self.failed.is_empty() {
            self.failed.extend(solve::contradiction(&listing).err().map(Tensor::from));
        }
        // Sweeps then cost no more than the graph took to build.
        self.room = 2 * self.waiting.len() + listing.len() / SLACK;
    }
}

/// What a call's result has to carry.
pub struct Ending {
    failure: Option<Tensor>,
    /// Whether the failure replaces any error that the result has.
    is_cause: bool,
    /// Declarations that nothing depends on.
    unused: Vec<Tensor>,
    /// What [`solve`](Self::solve) has found.
    is_complete: Option<bool>,
    /// Whether some value that outlives the call carries them.
    is_heard: bool,
    /// The tensors from this serial on have them already.
    start: u64,
    outer: Option<Unchecked>,
}

impl Ending {
    pub(super) fn is_empty(&self) -> bool {
        self.failure.is_none() && self.unused.is_empty()
    }

    /// Makes `result` fail if a declaration does.
    pub(super) fn attach(&mut self, result: &mut Tensor) {
        // One that goes to the solver anyway takes them along, and they may then size its parameters.
        let is_complete = result.known().shape().is_some() && self.solve();
        let undecided =
            self.unused.iter().filter(|declared| !is_complete || *declared.known() == Known::Open);
        match &self.failure {
            _ if result.error().is_some() && !self.is_cause => {}
            Some(failure) => *result = failure.clone(),
            None if result.node().serial > self.start => {}
            None => *result = undecided.fold(result.clone(), tie),
        }
        self.is_heard = true;
    }

    /// The mistake, for a result that can be an error.
    pub(super) fn error(&mut self) -> Option<Error> {
        if !std::mem::replace(&mut self.is_heard, true) {
            self.solve();
        }
        self.failure.as_ref()?.error().cloned()
    }

    /// For a result that is an error already.
    pub(super) fn dismiss(&mut self) {
        self.is_heard = true;
    }

    /// Gives a mistake that the result could not carry to the function around a closure, or else to the next read.
    pub fn finish(mut self) {
        if self.is_heard {
            return;
        }
        let Some(error) = self.error() else { return };
        match self.outer.filter(|outer| !lock(&outer.0).has_ended) {
            Some(outer) => outer.add(&error.into()),
            None => {
                let note = "the function's result cannot carry this error, so the next read gives it";
                error.with_note(note).leave_for_next_read();
            }
        }
    }

    /// Looks for a mistake in the unused declarations. Returns whether they have their shapes without other uses.
    fn solve(&mut self) -> bool {
        *self.is_complete.get_or_insert_with(|| {
            self.unused.is_empty() || {
                let solved =
                    Listing::of_shapes(&self.unused).and_then(|listing| solve::contradiction(&listing));
                solved.map_err(|error| self.failure = Some(error.into())) == Ok(true)
            }
        })
    }
}

/// `result`, whose shape is solved in one graph with that of `declared`.
fn tie(result: Tensor, declared: &Tensor) -> Tensor {
    static ANY_SHAPES: LazyLock<[Spec; 2]> = LazyLock::new(|| {
        ["... | ... -> ...", "..b.. | ..i.. -> ..o.."]
            .map(|shape| Spec::parse_declaration(shape).expect("the shape is well formed"))
    });
    let (operation, at) =
        (Operation::Declare { subject: TIE.into(), shapes: ANY_SHAPES.to_vec() }, declared.node().at);
    Tensor::build_at(operation, [result, declared.clone()].into(), at)
}

/// Ends the declarations of code that has no result to give them to, when its variables go out of scope.
pub struct EndOfScope(pub(super) Unchecked);

impl Drop for EndOfScope {
    fn drop(&mut self) {
        self.0.end().finish();
    }
}
