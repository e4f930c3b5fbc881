//! Making parameters: one run of the model on open tensors, one solve, and one program that draws them all.

use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::{Arc, Mutex};

use super::sharing::{Route, remark};
use super::{Entry, Init, KEEPS_SHAPE, Params, lock, missing};
use crate::{DType, Error, ErrorKind, Key, Result, Tensor, Tree, inference};

/// What a model has asked for so far.
pub(super) struct Inference {
    dtype: DType,
    requests: BTreeMap<Arc<str>, Request>,
    /// Tensors that say something about shapes, though the model's result may not depend on them.
    constraints: Vec<Tensor>,
}

struct Request {
    open: Tensor,
    init: Init,
    is_state: bool,
    at: &'static Location<'static>,
    /// The way to each time that it was asked for.
    routes: Vec<Route>,
}

impl Inference {
    #[track_caller]
    pub(super) fn parameter(&mut self, name: &str, init: Init, is_state: bool, scopes: &Route) -> Tensor {
        let route = [&scopes[..], &[Location::caller()]].concat();
        if let Some(request) = self.requests.get_mut(name) {
            request.is_state |= is_state;
            request.routes.push(route);
            return request.open.clone();
        }
        let open = inference::parameter(name, init.dtype(self.dtype));
        if let Some(values) = init.given() {
            self.constraints.push(open.shaped_like(values, "a parameter has the shape of its first values"));
        }
        self.requests.insert(
            name.into(),
            Request { open: open.clone(), init, is_state, at: Location::caller(), routes: vec![route] },
        );
        open
    }

    #[track_caller]
    pub(super) fn set(&mut self, name: &str, value: &Tensor) {
        self.constraints.push(match self.requests.get(name) {
            Some(request) => request.open.shaped_like(value, KEEPS_SHAPE),
            None => missing(name, self.requests.keys().map(|known| &**known)).into(),
        });
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.requests.contains_key(name)
    }
}

impl Params {
    /// Runs `model` once without computing, infers the shape of each parameter that it names, and draws `f32` values.
    ///
    /// A parameter's values depend only on the seed, its name, its shape and its [`Init`], so adding a layer leaves the
    /// others as they were.
    ///
    /// # Errors
    /// A mistake in the model, or a parameter whose size nothing fixes.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let x = ones("32 | 64", DType::F32);
    /// let error = Params::init(0, |p| relu(p.param("w").apply(&x))).unwrap_err();
    /// assert!(error.message().contains("nothing fixes the output row of `w`"));
    /// ```
    #[track_caller]
    pub fn init<T: Tree>(seed: u64, model: impl FnOnce(&Params) -> T) -> Result<Params> {
        Params::init_as(DType::F32, seed, model)
    }

    /// As [`init`](Self::init), in any float type.
    #[track_caller]
    pub fn init_as<T: Tree>(dtype: DType, seed: u64, model: impl FnOnce(&Params) -> T) -> Result<Params> {
        let mut model = Some(model);
        Params::infer(dtype, seed, &mut |p| model.take().map_or_else(Vec::new, |model| model(p).tensors()))
    }

    /// Not generic, so that users' crates need not compile it.
    #[track_caller]
    fn infer(dtype: DType, seed: u64, model: &mut dyn FnMut(&Params) -> Vec<Tensor>) -> Result<Params> {
        if !dtype.is_float() {
            return Err(Error::new(ErrorKind::Type, format!("parameters are floats, not {dtype}")));
        }
        let inference =
            Arc::new(Mutex::new(Inference { dtype, requests: BTreeMap::new(), constraints: Vec::new() }));
        let mut roots = model(&Params { inference: Arc::downgrade(&inference), ..Params::default() });
        let requests = std::mem::take(&mut lock(&inference).requests);
        roots.append(&mut lock(&inference).constraints);

        let open: Vec<Tensor> = requests.values().map(|request| request.open.clone()).collect();
        let shapes = inference::shapes(&open, &roots).map_err(|error| with_sharing(error, &requests))?;
        let shared =
            requests.iter().filter_map(|(name, request)| Some((name.clone(), remark(&request.routes)?)));
        let (shared, mut entries) = (Arc::new(shared.collect()), BTreeMap::new());
        for ((name, Request { init, is_state, at, .. }), shape) in requests.into_iter().zip(shapes) {
            let tensor = init.draw(Key::new(seed).fold_in(digest(&name)), &shape, dtype);
            tensor.dtype().map_err(|error| {
                Error::new(error.kind(), format!("in the first values of `{name}`: {}", error.message()))
                    .at(at)
            })?;
            entries.insert(name, Entry { tensor, is_state });
        }
        Params { entries: Arc::new(entries), shared, ..Params::default() }.eval()
    }
}

/// Two layers that forget their scopes share a name, which shows as a conflict of shapes on the second one's line.
fn with_sharing(error: Error, requests: &BTreeMap<Arc<str>, Request>) -> Error {
    let places = [&[error.location()], error.related_locations()].concat();
    let is_blamed =
        |at: &&Location| places.iter().any(|place| (place.file(), place.line()) == (at.file(), at.line()));
    let shared = requests
        .iter()
        .filter(|(_, request)| request.routes[1..].iter().filter_map(|route| route.last()).any(is_blamed));
    let names =
        Vec::from_iter(shared.take(4).map(|(name, _)| format!("`{}`", name.escape_debug()))).join(", ");
    if error.kind() != ErrorKind::Shape || names.is_empty() {
        return error;
    }
    error.with_note(
        format!(
            "the model asks for {names} more than once, and a repeated name is shared; `p.scope(..)` gives a layer its own"
        ),
    )
}

/// FNV-1a. It decides every model's first values, so it never changes, which the standard hashers do not promise.
fn digest(name: &str) -> u64 {
    name.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
