//! A model's parameters, by name.

mod files;
mod infer;
mod init;
mod quantize;
mod sharing;
mod table;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Bound;
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use self::infer::Inference;
pub use self::init::Init;
use self::sharing::Route;
use crate::files::foreign::Foreign;
use crate::quantized::INFIX;
use crate::{Error, ErrorKind, Result, Static, Tensor, Tree, Visitor, control_depth, stop_gradient};

const KEEPS_SHAPE: &str = "a statistic keeps its shape when it is set";

/// The parameters of a model, and its running statistics, by name.
///
/// A model is a function of a `&Params`. [`Params::init`] runs it once to infer every shape and draw the first values,
/// and [`Params::load`] reads them from a file. After that, [`param`](Self::param) only looks up.
///
/// ```
/// # use einfach::prelude::*;
/// #[op]
/// fn mlp(p: &Params, x: &Tensor, hidden: usize) -> Tensor<"... | 10"> {
///     let b1: Tensor<"{hidden}"> = p.zeros("b1");
///     let h = relu(p.param("w1").apply(x) + b1);
///     p.param("w2").apply(h) + p.zeros("b2")
/// }
///
/// let x = ones("32 | 64", DType::F32);
/// let params = Params::init(0, |p| mlp(p, &x, 128))?;
/// assert_eq!(params.param("w2").shape()?, "128->10");
///
/// let grads = mlp(&params, &x, 128).sum().grad(&params);
/// assert_eq!(grads.param("b2").to_vec::<f32>()?, [32.0; 10]);
/// # Ok::<(), einfach::Error>(())
/// ```
///
/// It is a [`Tree`] whose paths are the full names, and it is cheap to clone.
#[derive(Clone, Default)]
pub struct Params {
    entries: Arc<BTreeMap<Arc<str>, Entry>>,
    /// The entries of a file that no tensor can hold.
    foreign: Arc<BTreeMap<Arc<str>, Static<Foreign>>>,
    /// The scope, with its final dot.
    prefix: String,
    /// Alive inside [`Params::init`], where a new name makes a parameter.
    inference: Weak<Mutex<Inference>>,
    /// Inside [`Params::init`], the calls of [`scope`](Self::scope) that have led here.
    route: Route,
    /// For each name that [`Params::init`] met more than once, where that was.
    shared: Arc<BTreeMap<Arc<str>, String>>,
    /// Alive inside [`Params::run`]: what has been `set` so far.
    updates: Weak<Mutex<BTreeMap<Arc<str>, Tensor>>>,
    /// The [`control_depth`] at which that run began.
    depth: usize,
    /// The error of a `set` that nothing could collect. All clones share it, so that none goes on with a stale value.
    lost_update: Arc<OnceLock<Tensor>>,
}

#[derive(Clone)]
struct Entry {
    tensor: Tensor,
    is_state: bool,
}

impl Params {
    /// The parameter of this name. A new one is drawn with [`Init::default`], and a repeated name shares it.
    ///
    /// Outside [`init`](Self::init), a missing name gives a tensor that carries an error, which lists the near names.
    #[track_caller]
    pub fn param(&self, name: impl Display) -> Tensor {
        self.param_with(name, Init::default())
    }

    /// As [`param`](Self::param), for one that starts at 0.
    #[track_caller]
    pub fn zeros(&self, name: impl Display) -> Tensor {
        self.param_with(name, Init::ZEROS)
    }

    /// As [`param`](Self::param), for one that starts at 1.
    #[track_caller]
    pub fn ones(&self, name: impl Display) -> Tensor {
        self.param_with(name, Init::ONES)
    }

    /// As [`param`](Self::param), with first values of your choice. Where a name is repeated, its first use decides.
    #[track_caller]
    pub fn param_with(&self, name: impl Display, init: Init) -> Tensor {
        self.look_up(&name, init, false)
    }

    /// A running statistic: it gets no gradient, and an optimiser leaves it alone.
    ///
    /// Inside [`run`](Self::run), this is the value that was last [`set`](Self::set).
    #[track_caller]
    pub fn state(&self, name: impl Display, init: Init) -> Tensor {
        stop_gradient(self.look_up(&name, init, true))
    }

    /// Gives a running statistic its next value, which [`run`](Self::run) collects.
    ///
    /// The value must have the statistic's shape, and is cast to its type. Where the value would be lost, as
    /// [`check_settable`](Self::check_settable) tells, the statistics carry an error from then on.
    #[track_caller]
    pub fn set(&self, name: impl Display, value: impl Into<Tensor>) {
        self.update(self.full_name(&name), value.into());
    }

    #[track_caller]
    fn update(&self, name: String, value: Tensor) {
        if let Some(inference) = self.inference.upgrade() {
            lock(&inference).set(&name, &value);
        } else if let Some(updates) = self.updates.upgrade() {
            let old = self.stored(&name);
            let new = match self.check_settable().and_then(|()| old.dtype()) {
                Ok(dtype) => stop_gradient(value).cast(dtype).shaped_like(&old, KEEPS_SHAPE),
                Err(error) => error.into(),
            };
            let mut updates = lock(&updates);
            if updates.get(&*name).is_none_or(|earlier| earlier.dtype().is_ok()) {
                updates.insert(name.into(), new);
            }
        } else if let Err(error) = self.check_settable() {
            self.lost_update.get_or_init(|| error.into());
        }
    }

    /// Whether [`set`](Self::set) can take effect here. A layer with statistics returns the error, if there is one.
    ///
    /// # Errors
    /// This is outside [`run`](Self::run), or in a loop, a branch or a `jit` function that began inside it.
    #[track_caller]
    pub fn check_settable(&self) -> Result<()> {
        let message = match (self.inference.strong_count(), self.updates.strong_count()) {
            (0, 0) => {
                "a statistic is set outside `Params::run`, so its new value would be lost; call the model as `params.run(model)`"
            }
            (0, _) if control_depth() != self.depth => {
                "a statistic is set inside a loop, a branch or a `jit` function, which is traced only once; call \
                 `run` in there, and pass the parameters in and out"
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Argument, message))
    }

    /// Runs `model`, and gives its result and these parameters with every statistic that it [`set`](Self::set).
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let total = |p: &Params| p.set("sum", p.state("sum", Init::ZEROS) + Tensor::from([1.0f32, 2.0]));
    /// let params = Params::init(0, total)?;
    /// let ((), params) = params.run(|p| (0..3).for_each(|_| total(p)));
    /// assert_eq!(params.param("sum").to_vec::<f32>()?, [3.0, 6.0]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    pub fn run<T>(&self, model: impl FnOnce(&Params) -> T) -> (T, Params) {
        let (mut model, mut result) = (Some(model), None);
        let updated = self.with_updates(&mut |p| result = model.take().map(|model| model(p)));
        (result.expect("the model has run"), updated)
    }

    fn with_updates(&self, model: &mut dyn FnMut(&Params)) -> Params {
        let before = self.updates.upgrade().map(|outer| lock(&outer).clone());
        let updates = Arc::new(Mutex::new(before.unwrap_or_default()));
        model(&Params { updates: Arc::downgrade(&updates), depth: control_depth(), ..self.clone() });
        let mut updated = Params { updates: Weak::new(), ..self.clone() };
        for (name, tensor) in std::mem::take(&mut *lock(&updates)) {
            updated.insert(name, tensor, true);
        }
        updated
    }

    /// The parameters whose names start with `name` and a dot, which lookups then leave out.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let params = Params::init(0, |p| p.scope("h").scope(0).ones("gain") * ones([4], DType::F32))?;
    /// assert!(params.contains("h.0.gain") && params.scope("h.0").contains("gain"));
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn scope(&self, name: impl Display) -> Params {
        self.scope_named(&name.to_string())
    }

    #[track_caller]
    fn scope_named(&self, name: &str) -> Params {
        let dot = if name.is_empty() { "" } else { "." };
        let mut scoped = Params { prefix: format!("{}{name}{dot}", self.prefix), ..self.clone() };
        if self.inference.strong_count() > 0 {
            scoped.route.push(Location::caller());
        }
        scoped
    }

    /// Whether there is a parameter or a statistic of this name.
    pub fn contains(&self, name: impl Display) -> bool {
        let name = self.full_name(&name);
        match self.inference.upgrade() {
            Some(inference) => lock(&inference).contains(&name),
            None => {
                self.entries.contains_key(&*name)
                    || self.foreign.contains_key(&*name)
                    || self.parts_of(&name).is_some()
            }
        }
    }

    /// The entries whose full names pass `keep`. Differentiate by them, or give them to an optimiser, to train no others.
    #[must_use]
    pub fn filter(&self, mut keep: impl FnMut(&str) -> bool) -> Params {
        self.filtered(&mut keep)
    }

    fn filtered(&self, keep: &mut dyn FnMut(&str) -> bool) -> Params {
        let mut kept = self.with_entries(&mut |name, entry| keep(name).then(|| entry.clone()));
        Arc::make_mut(&mut kept.foreign).retain(|name, _| name.starts_with(&self.prefix) && keep(name));
        kept
    }

    /// These parameters, of which those whose full names pass `is_state` are running statistics too.
    ///
    /// This is for another library's checkpoint, which does not say. Of those, the names that end in PyTorch's
    /// `running_mean`, `running_var` and `num_batches_tracked` are statistics already.
    #[must_use]
    pub fn with_state(&self, mut is_state: impl FnMut(&str) -> bool) -> Params {
        self.with_entries(&mut |name, entry| {
            Some(Entry { tensor: entry.tensor.clone(), is_state: entry.is_state || is_state(name) })
        })
    }

    #[track_caller]
    fn look_up(&self, name: &dyn Display, init: Init, is_state: bool) -> Tensor {
        let name = self.full_name(name);
        if let Some(inference) = self.inference.upgrade() {
            return lock(&inference).parameter(&name, init, is_state, &self.route);
        }
        match self.updates.upgrade().and_then(|updates| lock(&updates).get(&*name).cloned()) {
            Some(tensor) => tensor,
            None => self.stored(&name),
        }
    }

    #[track_caller]
    fn stored(&self, name: &str) -> Tensor {
        match self.entries.get_key_value(name) {
            Some((name, entry)) => {
                // So that an error about its shape gives its name.
                crate::inference::name_parameter(&entry.tensor, name);
                self.current(entry).clone()
            }
            None if let Some(quantized) = self.parts_of(name) => {
                let value = quantized.value();
                crate::inference::name_parameter(&value, name);
                value
            }
            None => match self.foreign.get(name) {
                Some(entry) => entry.error().at(Location::caller()).into(),
                None => {
                    missing(name, self.entries.keys().chain(self.foreign.keys()).map(|known| &**known)).into()
                }
            },
        }
    }

    fn current<'a>(&'a self, entry: &'a Entry) -> &'a Tensor {
        self.lost_update.get().filter(|_| entry.is_state).unwrap_or(&entry.tensor)
    }

    fn full_name(&self, name: &dyn Display) -> String {
        format!("{}{name}", self.prefix)
    }

    fn in_scope(&self) -> impl Iterator<Item = (&Arc<str>, &Entry)> {
        let from_prefix = self.entries.range::<str, _>((Bound::Included(&*self.prefix), Bound::Unbounded));
        from_prefix.take_while(|(name, _)| name.starts_with(&self.prefix))
    }

    fn add_loaded(&mut self, name: String, tensor: Tensor) {
        let last = name.rsplit('.').next();
        let is_state = matches!(last, Some("running_mean" | "running_var" | "num_batches_tracked"))
            || name.contains(INFIX);
        match Foreign::in_place_of(&tensor) {
            Some(entry) => self.set_aside(name.into(), entry),
            None => self.insert(name.into(), tensor, is_state),
        }
    }

    /// With what `new` makes of each entry in scope.
    fn with_entries(&self, new: &mut dyn FnMut(&str, &Entry) -> Option<Entry>) -> Params {
        let entries = self.in_scope().filter_map(|(name, entry)| Some((name.clone(), new(name, entry)?)));
        let entries = Arc::new(entries.collect());
        Params { entries, ..self.clone() }
    }

    /// A name that is there already stays a parameter or a statistic, as it was.
    fn insert(&mut self, name: Arc<str>, tensor: Tensor, is_state: bool) {
        if self.foreign.contains_key(&name) {
            Arc::make_mut(&mut self.foreign).remove(&name);
        }
        let is_state = self.entries.get(&name).map_or(is_state, |old| old.is_state);
        Arc::make_mut(&mut self.entries).insert(name, Entry { tensor, is_state });
    }
}

/// A model that panics leaves nothing half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The error for a name that is none of the `known` ones.
#[track_caller]
fn missing<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    const LISTED: usize = 4;
    let is_part =
        |whole: &str, part: &str| whole.strip_suffix(part).is_some_and(|scope| scope.ends_with('.'));
    // A checkpoint often has one scope more, or one less, than the model.
    let distance = |other: &str| {
        if is_part(name, other) || is_part(other, name) { 0 } else { strsim::osa_distance(name, other) }
    };
    let mut near: Vec<(usize, &str)> = known.map(|other| (distance(other), other)).collect();
    near.sort_unstable();
    let nearest = near.iter().take(LISTED).take_while(|&&(distance, _)| distance <= near[0].0 + 1);
    let nearest: Vec<String> = nearest.map(|(_, other)| format!("`{}`", other.escape_debug())).collect();
    let advice = match &nearest[..] {
        [] => "there are none at all: `Params::init` makes them, and `Params::load` reads them".to_owned(),
        [only] => format!("the nearest name is {only}"),
        _ => format!("the nearest names are {}", nearest.join(", ")),
    };
    Error::new(ErrorKind::Argument, format!("there is no parameter `{}`; {advice}", name.escape_debug()))
}

/// Adds or replaces tensors by their full names, such as a new head for a loaded model.
impl<Name: Into<String>> Extend<(Name, Tensor)> for Params {
    fn extend<I: IntoIterator<Item = (Name, Tensor)>>(&mut self, named: I) {
        named.into_iter().for_each(|(name, tensor)| self.add_loaded(name.into(), tensor));
    }
}

/// Parameters from tensors and their full names. Wrapped data stays wrapped, so the model gives it its kinds.
impl<Name: Into<String>> FromIterator<(Name, Tensor)> for Params {
    fn from_iter<I: IntoIterator<Item = (Name, Tensor)>>(named: I) -> Params {
        let mut params = Params::default();
        params.extend(named);
        params
    }
}

impl Tree for Params {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        if !self.prefix.is_empty() {
            visitor.constant(&self.prefix);
        }
        for (name, entry) in self.in_scope() {
            if entry.is_state {
                visitor.state(name, self.current(entry))
            } else {
                visitor.entry(name, &entry.tensor)
            }
        }
        self.foreign_in_scope().for_each(|(name, entry)| visitor.entry(name, entry));
    }

    fn visit_mut(&mut self, f: &mut dyn FnMut(&mut Tensor)) {
        let entries = Arc::make_mut(&mut self.entries).iter_mut();
        for (_, entry) in entries.filter(|(name, _)| name.starts_with(&self.prefix)) {
            if let Some(failed) = self.lost_update.get().filter(|_| entry.is_state) {
                entry.tensor = failed.clone();
            }
            f(&mut entry.tensor);
        }
    }

    fn rebuild(&self, f: &mut dyn FnMut(&Tensor) -> Tensor) -> Params {
        let rebuilt = self.with_entries(&mut |_, entry| {
            Some(Entry { tensor: f(self.current(entry)), is_state: entry.is_state })
        });
        Params { lost_update: Arc::default(), ..rebuilt }
    }
}
