//! Computing tensors, with the code of graphs that were seen before.

use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;

use super::cache::{self, Seen};
use crate::error::{At, hear_leftover};
use crate::run::placement;
use crate::run::{Computation, Prepared, Sites, captured};
use crate::tensor::Data;
use crate::tensor::Listing;
use crate::tensor::{Operation, Value};
use crate::{Error, ErrorKind, Options, Result, Tensor};

type Inputs = SmallVec<[Option<Data>; 4]>;

/// The computation of `roots`, its inputs, and the lines to blame. Another graph with its signature has other lines.
fn look_up(roots: &[Tensor], at: At) -> Result<(Arc<Seen>, Inputs, Sites)> {
    let listing = Listing::of_values(roots)?;
    let signature = listing.signature();
    let seen = match cache::get(&signature) {
        Some(seen) => seen,
        None => {
            let device = placement::device(&listing, &[])?;
            let prepared = Prepared::new(&listing, &[], &device).map_err(|error| blame_reader(error, at))?;
            let results = prepared.results(&listing);
            let seen = Arc::new(Seen {
                computation: Computation::new(prepared.graph, results, device, Options::new()),
                captures: prepared.captures,
                checks: prepared.checks,
                fingerprint: prepared.fingerprints[listing.roots[0]],
            });
            cache::insert(signature, Arc::clone(&seen), listing.len());
            seen
        }
    };
    let (inputs, sites) =
        (captured(&listing, &seen.captures).map(Some).collect(), Sites::new(&listing, &seen.checks));
    Ok((seen, inputs, sites))
}

/// A value that is read while it is traced is the mistake of the line that reads it.
pub(crate) fn blame_reader(error: Error, reader: At) -> Error {
    let origin = error.location();
    if error.kind() == ErrorKind::Tracing { error.at(reader).also_at(origin) } else { error }
}

/// The value of one tensor.
pub(crate) fn alone(tensor: &Tensor, at: At) -> Result<Value> {
    if let Some(data) = scalar(tensor) {
        return Ok(data?.into());
    }
    let (seen, mut inputs, sites) = look_up(std::slice::from_ref(tensor), at)?;
    let data = seen.computation.run(&mut inputs, None, &sites, at)?.swap_remove(0);
    Ok(Value { fingerprint: seen.fingerprint, ..data.into() })
}

/// Replaces each tensor that is not plain data by its value. `visit` meets the same tensors each time.
/// After an error they are of no use.
#[track_caller]
pub(crate) fn in_place(mut visit: impl FnMut(&mut dyn FnMut(&mut Tensor))) -> Result<()> {
    hear_leftover()?;
    let at = Location::caller();
    let mut lazy = SmallVec::<[Tensor; 4]>::new();
    visit(&mut |tensor| {
        if matches!(tensor.operation(), Operation::Data) {
            if let Some(data) = tensor.data().filter(|_| tensor.is_result_of_call()) {
                *tensor = Tensor::of_data(data.clone(), tensor.known().clone(), tensor.node().at);
            }
            return;
        }
        let ready = tensor.data().filter(|_| tensor.known().closed().is_some()).cloned().map(Ok);
        match ready.or_else(|| scalar(tensor)) {
            Some(Ok(data)) => *tensor = Tensor::closed(data, tensor.node().at),
            Some(Err(error)) => lazy.push(error.into()),
            None => lazy.push(std::mem::replace(tensor, Tensor::vacant())),
        }
    });
    if lazy.is_empty() {
        return Ok(());
    }
    let (seen, mut inputs, sites) = look_up(&lazy, at)?;
    // What only these histories held is now held only by `inputs`, and so can be donated.
    let are_wrapped: SmallVec<[bool; 8]> = lazy.into_iter().map(|tensor| tensor.node().is_wrapped).collect();
    let results = seen.computation.run(&mut inputs, None, &sites, at)?;
    let mut results = results.into_iter().zip(are_wrapped);
    visit(&mut |tensor| {
        if !matches!(tensor.operation(), Operation::Data) {
            let (data, is_wrapped) = results.next().expect("a visit meets the same tensors");
            *tensor = Tensor::computed(data, is_wrapped, at);
        }
    });
    Ok(())
}

/// The value of a number, or of its cast, which needs no program. So a rate that changes compiles nothing.
fn scalar(tensor: &Tensor) -> Option<Result<Data>> {
    let (ty, dtype) = (tensor.ty(), tensor.ty().held());
    let cell = match tensor.operation() {
        Operation::Number(number) => number.fitted(dtype),
        Operation::Cast(_) => Ok(tensor.node().operands[0].as_number()?.to_scalar(dtype)),
        _ => return None,
    };
    let data = cell.and_then(Data::scalar).map(|data| Data { is_untyped: !ty.is_typed(), ..data });
    Some(data.map_err(|error| error.at(tensor.node().at)))
}
