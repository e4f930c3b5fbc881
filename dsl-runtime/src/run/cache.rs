//! The compiled code that reading a tensor keeps, for the next graph of the same form.
//!
//! All threads share it, and it forgets what was used longest ago. A [`Jit`](crate::Jit) and an
//! [`Einsum`](crate::Einsum) keep their own: see [`Options::cache_capacity`](crate::Options::cache_capacity).
//!
//! ```
//! # use einfach::{cache, prelude::*};
//! cache::set_capacity(2);
//! for n in 1..10 {
//!     range(n).sum().eval()?;
//! }
//! assert!(cache::len() <= 2);
//! cache::clear();
//! assert_eq!(cache::len(), 0);
//! # Ok::<(), einfach::Error>(())
//! ```

use std::sync::Arc;

use super::Computation;
use super::literals::{Literals, Slot, Values};
use crate::memo::{Cache, Signature};
use crate::tensor::Number;

/// How many operations take the room of one graph.
const OPERATIONS_PER_PLACE: usize = 64;

/// For how many combinations of literals one form stays compiled.
const MOST_VARIANTS: usize = 16;

static SEEN: Cache<Signature, Arc<Form>> = Cache::new(512);

/// What is known of the listings with one signature.
pub(super) struct Form {
    pub literals: Arc<Literals>,
    /// The earliest first, which has the most constants.
    pub variants: Vec<Arc<Seen>>,
}

impl Form {
    /// The code that serves these values of the literals.
    pub fn variant(&self, values: &Values) -> Option<&Arc<Seen>> {
        self.variants.iter().find(|seen| {
            let mut slots = self.literals.slots.iter().zip(&seen.constants).zip(values);
            slots.all(|((slot, constant), &value)| {
                constant.map_or_else(|| slot.admits(value), |own| own == value)
            })
        })
    }

    /// The literals that new code keeps as constants: those that have never changed, or cannot be arguments.
    pub fn constants(&self, values: &Values) -> Vec<Option<Number>> {
        let slots = self.literals.slots.iter().zip(values).enumerate();
        let constant = |(index, (slot, &value)): (usize, (&Slot, &Number))| {
            let changes = self.variants.iter().any(|seen| seen.constants[index] != Some(value));
            Some(value).filter(|_| !((changes || slot.is_eager()) && slot.admits(value)))
        };
        slots.map(constant).collect()
    }
}

/// Where an input of a computation comes from.
#[derive(Clone, Copy)]
pub(super) enum Input {
    Tensor(usize),
    /// The literal of this slot.
    Literal(usize),
}

/// How to compute a graph, given any listing with its signature and its constants.
pub(super) struct Seen {
    pub computation: Computation,
    pub inputs: Vec<Input>,
    /// The value of each literal that is not an input.
    pub constants: Vec<Option<Number>>,
    /// The positions of the tensors that make checks.
    pub checks: Vec<usize>,
    /// That of the first root.
    pub fingerprint: u64,
}

pub(super) fn get(signature: &Signature) -> Option<Arc<Form>> {
    SEEN.get(signature)
}

/// Keeps `form` with one more variant.
pub(super) fn insert(signature: Signature, form: &Form, seen: Arc<Seen>, operations: usize) {
    let earlier = &form.variants[form.variants.len().saturating_sub(MOST_VARIANTS - 1)..];
    let variants: Vec<Arc<Seen>> = earlier.iter().cloned().chain([seen]).collect();
    let weight = variants.len() * operations.div_ceil(OPERATIONS_PER_PLACE);
    SEEN.insert(signature, Arc::new(Form { literals: Arc::clone(&form.literals), variants }), weight);
}

/// Keeps at most this many graphs, where a large one counts once for every 64 operations. The default is 512.
pub fn set_capacity(graphs: usize) {
    SEEN.set_capacity(graphs);
}

/// How many graphs it holds.
pub fn len() -> usize {
    SEEN.sum(|form| form.variants.len())
}

/// Forgets every graph.
pub fn clear() {
    SEEN.clear();
}
