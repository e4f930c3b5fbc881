//! Computing tensors, with the code of graphs that were seen before.

use std::panic::Location;
use std::sync::Arc;

use einfach_kernels::Buffer;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cache::{self, Form, Input, Seen};
use super::keeping;
use super::literals::{Literals, Values};
use crate::error::{At, hear_leftover};
use crate::lower::{self, Supplied};
use crate::memo::Signature;
use crate::run::placement;
use crate::run::{Computation, Prepared, Sites};
use crate::tensor::Data;
use crate::tensor::Listing;
use crate::tensor::{Operation, Value, byte_size, solve};
use crate::{Error, ErrorKind, Options, Result, Tensor};

/// A computation with all that one run needs.
struct Job {
    seen: Arc<Seen>,
    inputs: SmallVec<[Option<Data>; 4]>,
    /// Another graph with the same signature has other lines.
    sites: Sites,
    /// The tensors whose cells are the last results.
    to_keep: Vec<Tensor>,
}

impl Job {
    fn new(roots: &[Tensor], at: At) -> Result<Job> {
        let mut listing = Listing::of_reads(roots)?;
        let chosen = keeping::choose(&listing);
        if !chosen.is_empty() {
            keeping::supersede(&listing, &chosen);
            listing.roots.extend_from_slice(&chosen);
        }
        match Job::of_listing(&listing, at) {
            Ok(job) => {
                Ok(Job { to_keep: chosen.iter().map(|&at| listing.tensors[at].clone()).collect(), ..job })
            }
            // A new use may ask for other kinds than the kept cells have.
            Err(_) if (0..listing.len()).any(|at| listing.kept(at).is_some()) => {
                Job::of_listing(&Listing::of_values(roots)?, at)
            }
            Err(error) => Err(error),
        }
    }

    fn of_listing(listing: &Listing, at: At) -> Result<Job> {
        let signature = listing.signature();
        let form = cache::get(&signature);
        let found = form.as_ref().and_then(|form| {
            let values = form.literals.values(listing)?;
            Some((Arc::clone(form.variant(&values)?), Arc::clone(&form.literals), values))
        });
        let (seen, literals, values) = match found {
            Some(found) => found,
            None => compile(listing, signature, form).map_err(|error| blame_reader(error, at))?,
        };
        let input = |&input: &Input| match input {
            Input::Tensor(at) => Ok(listing.data(at).cloned()),
            Input::Literal(slot) => {
                Data::scalar(values[slot].to_scalar(literals.slots[slot].literal.dtype)).map(Some)
            }
        };
        let inputs = seen.inputs.iter().map(input).collect::<Result<_>>()?;
        Ok(Job { inputs, sites: Sites::new(listing, &seen.checks), seen, to_keep: Vec::new() })
    }

    fn run(&mut self, at: At) -> Result<SmallVec<[Data; 2]>> {
        let mut results = self.seen.computation.run(&mut self.inputs, None, &self.sites, at)?;
        let kept = results.drain(results.len() - self.to_keep.len()..);
        self.to_keep.iter().zip(kept).for_each(|(tensor, data)| tensor.keep(data));
        Ok(results)
    }
}

/// New code for a listing, whose form may have been seen with other literals.
fn compile(
    listing: &Listing,
    signature: Signature,
    form: Option<Arc<Form>>,
) -> Result<(Arc<Seen>, Arc<Literals>, Values)> {
    let device = placement::device(listing, &[])?;
    let shapes = solve::shapes(listing)?;
    let new_form =
        || Form { literals: Arc::new(Literals::find(listing, &shapes, &device)), variants: Vec::new() };
    let form = form.unwrap_or_else(|| Arc::new(new_form()));
    let values = form.literals.values(listing);
    let constants = values.as_ref().map(|values| form.constants(values)).unwrap_or_default();
    let slots: Vec<usize> = (0..constants.len()).filter(|&slot| constants[slot].is_none()).collect();
    let captured = slots.iter().map(|&slot| form.literals.slots[slot].literal).collect();
    let known = form.literals.slots.iter().zip(&constants).filter(|(slot, _)| slot.literal.part.is_none());
    let folded = known.filter_map(|(slot, &constant)| Some((slot.literal.at, constant?))).collect();
    let supplied = Supplied { captured, folded };

    let prepared = Prepared::with_literals(listing, shapes, &[], &supplied, &device)?;
    let by_capture: FxHashMap<usize, usize> = (0..slots.len())
        .map(|index| (lower::capture_of(listing, &supplied.captured, index), slots[index]))
        .collect();
    let input = |&at: &usize| by_capture.get(&at).map_or(Input::Tensor(at), |&slot| Input::Literal(slot));
    let results = prepared.results(listing);
    let seen = Arc::new(Seen {
        computation: Computation::new(prepared.graph, results, device, Options::new()),
        inputs: prepared.captures.iter().map(input).collect(),
        constants,
        checks: prepared.checks,
        fingerprint: prepared.fingerprints[listing.roots[0]],
    });
    if values.is_some() {
        cache::insert(signature, &form, Arc::clone(&seen), listing.len());
    }
    Ok((seen, Arc::clone(&form.literals), values.unwrap_or_default()))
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
    let mut job = Job::new(std::slice::from_ref(tensor), at)?;
    let data = job.run(at)?.swap_remove(0);
    Ok(Value { fingerprint: job.seen.fingerprint, ..data.into() })
}

/// Calls a function on each of some tensors.
pub(crate) type Visit<'a> = dyn FnMut(&mut dyn FnMut(&mut Tensor)) + 'a;

/// Replaces each tensor that is not plain data by its value. `visit` meets the same tensors each time.
/// After an error they are of no use.
#[track_caller]
pub(crate) fn in_place(visit: &mut Visit) -> Result<()> {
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
        match ready.or_else(|| scalar(tensor)).or_else(|| many_zeros(tensor)) {
            Some(Ok(data)) => *tensor = Tensor::closed(data, tensor.node().at),
            Some(Err(error)) => lazy.push(error.into()),
            None => lazy.push(std::mem::replace(tensor, Tensor::vacant())),
        }
    });
    if lazy.is_empty() {
        return Ok(());
    }
    let mut job = Job::new(&lazy, at)?;
    // What only these histories held is now held only by the job, and so can be donated.
    let are_wrapped: SmallVec<[bool; 8]> = lazy.into_iter().map(|tensor| tensor.node().is_wrapped).collect();
    let results = job.run(at)?;
    let mut results = results.into_iter().zip(are_wrapped);
    visit(&mut |tensor| {
        if !matches!(tensor.operation(), Operation::Data) {
            let (data, is_wrapped) = results.next().expect("a visit meets the same tensors");
            *tensor = Tensor::computed(data, is_wrapped, at);
        }
    });
    Ok(())
}

/// The value of a number, or of its cast, which needs no program.
fn scalar(tensor: &Tensor) -> Option<Result<Data>> {
    let (ty, dtype) = (tensor.ty(), tensor.ty().held());
    let cell = match tensor.operation() {
        Operation::Number(number) => number.fitted(dtype),
        Operation::Cast(_) if !ty.is_complex() => Ok(tensor.node().operands[0].as_number()?.to_scalar(dtype)),
        _ => return None,
    };
    let data = cell.and_then(Data::scalar).map(|data| Data { is_untyped: !ty.is_typed(), ..data });
    Some(data.map_err(|error| error.at(tensor.node().at)))
}

/// A large fill of zeros, in memory of its own that costs nothing until it is written, as an empty cache wants.
fn many_zeros(tensor: &Tensor) -> Option<Result<Data>> {
    const LEAST_BYTES: usize = 64 << 10;
    matches!(tensor.operation(), Operation::Composite(fill) if fill.is_broadcast()).then_some(())?;
    let (shape, cell) = (tensor.known().closed()?, scalar(&tensor.node().operands[0])?.ok()?);
    let bytes = byte_size(cell.dtype, shape).ok()?;
    let is_zero = !cell.is_untyped && cell.buffer.bytes()?.iter().all(|&byte| byte == 0);
    (is_zero && bytes >= LEAST_BYTES).then(|| {
        let buffer = Buffer::untouched(bytes).map_err(|error| Error::from(error).at(tensor.node().at))?;
        Ok(Data::dense(buffer, cell.dtype, shape.clone()))
    })
}
