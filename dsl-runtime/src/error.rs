//! The one error type.

use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use einfach_shape_inference as inference;

/// A place in the user's code.
pub(crate) type At = &'static Location<'static>;

/// The result of anything that can fail in einfach.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of mistake or fault an [`Error`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A spec or a declaration is malformed, or is for another number of operands.
    Spec,
    /// Shapes contradict each other, or nothing fixes a size.
    Shape,
    /// An operation does not take this element type.
    Type,
    /// An argument is missing, repeated or out of range. A position or a label from data is one too.
    Argument,
    /// Something is past a stated limit, or memory cannot be had.
    Limit,
    /// A value was read, or left its function, while it was being traced.
    Tracing,
    /// A derivative does not exist.
    Gradient,
    /// A device is missing or has failed, or tensors are on two devices.
    Device,
    /// A file cannot be read or written, or is damaged.
    File,
    /// A host function failed.
    Host,
    /// einfach has a bug, which is no fault of the program.
    Bug,
}

/// A mistake or a fault, with the file and line of the operation that met it.
///
/// Building a graph never fails: a mistake travels with the tensor, and comes out when that is read.
///
/// ```
/// # use einfach::prelude::*;
/// let (a, b) = (Tensor::from([1.0f32, 2.0]), Tensor::from([1.0f32, 2.0, 3.0]));
/// let error = einsum("i;i=>", (a, b)).shape().unwrap_err();
/// assert_eq!(error.kind(), einfach::ErrorKind::Shape);
/// assert_eq!((error.label(), error.sizes()), (Some("i"), Some([2, 3])));
/// ```
#[derive(Clone)]
pub struct Error(Arc<Facts>);

#[derive(Clone)]
struct Facts {
    kind: ErrorKind,
    cause: Cause,
    /// What was being done, which is printed before the cause.
    context: Option<String>,
    notes: Vec<String>,
    location: At,
    related: Vec<At>,
    /// What some of those places have to do with it.
    remarks: Vec<(At, String)>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

#[derive(Clone)]
enum Cause {
    Message(String),
    Inference(inference::Error),
}

thread_local! {
    /// The first mistake on this thread that no result could carry.
    static UNHEARD: Cell<Option<Error>> = const { Cell::new(None) };
}

/// Gives the error that was [left](Error::leave_for_next_read) for this read, if there is one.
pub(crate) fn hear_leftover() -> Result<()> {
    UNHEARD.take().map_or(Ok(()), Err)
}

impl Error {
    pub(crate) fn leave_for_next_read(self) {
        UNHEARD.set(UNHEARD.take().or(Some(self)));
    }

    /// An error at the caller's line.
    #[track_caller]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error::of(kind, Cause::Message(message.into()))
    }

    #[track_caller]
    fn of(kind: ErrorKind, cause: Cause) -> Error {
        Error(Arc::new(Facts {
            kind,
            cause,
            context: None,
            notes: Vec::new(),
            location: Location::caller(),
            related: Vec::new(),
            remarks: Vec::new(),
            source: None,
        }))
    }

    /// The same error at another place.
    #[must_use]
    pub fn at(mut self, location: &'static Location<'static>) -> Error {
        Arc::make_mut(&mut self.0).location = location;
        self
    }

    /// Names another operation that has a part in the mistake.
    pub(crate) fn also_at(mut self, location: At) -> Error {
        if location != self.0.location && !self.0.related.contains(&location) {
            Arc::make_mut(&mut self.0).related.push(location);
        }
        self
    }

    /// As [`also_at`](Self::also_at), with a clause that says what part.
    pub(crate) fn also_at_for(mut self, location: At, remark: String) -> Error {
        Arc::make_mut(&mut self.0).remarks.push((location, remark));
        self.also_at(location)
    }

    /// Says what was being done.
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Error {
        let facts = Arc::make_mut(&mut self.0);
        let inner = facts.context.as_ref().map_or(String::new(), |inner| format!(": {inner}"));
        facts.context = Some(format!("{context}{inner}"));
        self
    }

    /// Adds a line of explanation, unless it is there already.
    #[must_use]
    pub fn with_note(mut self, note: impl Into<String>) -> Error {
        let note = note.into();
        if !self.0.notes.contains(&note) {
            Arc::make_mut(&mut self.0).notes.push(note);
        }
        self
    }

    /// Keeps the error that led to this one, for [`source`](std::error::Error::source).
    ///
    /// ```
    /// use std::error::Error as _;
    ///
    /// let error = einfach::files::load_safetensors("no such file").unwrap_err();
    /// let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
    /// assert_eq!(cause.map(std::io::Error::kind), Some(std::io::ErrorKind::NotFound));
    /// ```
    #[must_use]
    pub fn with_source(mut self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Arc::make_mut(&mut self.0).source = Some(source.into().into());
        self
    }

    /// What sort of mistake this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The text, without the places in the code.
    pub fn message(&self) -> String {
        let context = self.0.context.as_ref().map_or(String::new(), |context| format!("{context}: "));
        let notes: String = self.0.notes.iter().flat_map(|note| ["\n", note]).collect();
        match &self.0.cause {
            Cause::Message(message) => format!("{context}{message}{notes}"),
            Cause::Inference(error) => format!("{context}{error}{notes}"),
        }
    }

    /// The operation that met the mistake.
    pub fn location(&self) -> &'static Location<'static> {
        self.0.location
    }

    /// The other operations that have a part in it, such as the earlier of two uses that conflict.
    pub fn related_locations(&self) -> &[&'static Location<'static>] {
        &self.0.related
    }

    /// The text of the spec or declaration at fault.
    pub fn spec(&self) -> Option<&str> {
        self.inference()?.spec()
    }

    /// The spec that was probably meant.
    pub fn suggestion(&self) -> Option<&str> {
        self.inference()?.suggestion()
    }

    /// The label whose size is at fault.
    pub fn label(&self) -> Option<&str> {
        self.inference()?.label()
    }

    /// The positions of the operands at fault, from 0.
    pub fn operands(&self) -> &[usize] {
        self.inference().map_or(&[], inference::Error::operands)
    }

    /// The two sizes, or numbers of axes, that disagree.
    pub fn sizes(&self) -> Option<[usize; 2]> {
        self.inference()?.sizes()
    }

    /// The cause as the solver takes it, of `kind` unless it has one already.
    pub(crate) fn into_inference(self, kind: inference::ErrorKind) -> inference::Error {
        self.inference().cloned().unwrap_or_else(|| inference::Error::new(kind, self.message()))
    }

    fn inference(&self) -> Option<&inference::Error> {
        match &self.0.cause {
            Cause::Inference(error) => Some(error),
            Cause::Message(_) => None,
        }
    }
}

#[doc(hidden)]
impl From<inference::Error> for Error {
    #[track_caller]
    fn from(error: inference::Error) -> Error {
        let kind = match error.kind() {
            inference::ErrorKind::Syntax | inference::ErrorKind::Operands => ErrorKind::Spec,
            inference::ErrorKind::Limit => ErrorKind::Limit,
            _ => ErrorKind::Shape,
        };
        Error::of(kind, Cause::Inference(error))
    }
}

impl From<inference::ParseShapeError> for Error {
    #[track_caller]
    fn from(error: inference::ParseShapeError) -> Error {
        Error::from(inference::Error::from(error))
    }
}

impl From<einfach_kernels::ParseDTypeError> for Error {
    #[track_caller]
    fn from(error: einfach_kernels::ParseDTypeError) -> Error {
        Error::new(ErrorKind::Type, error.to_string())
    }
}

#[doc(hidden)]
impl From<einfach_kernels::Error> for Error {
    #[track_caller]
    fn from(error: einfach_kernels::Error) -> Error {
        use einfach_kernels::Error::*;
        let kind = match error {
            OutOfMemory { .. } | Limit(_) => ErrorKind::Limit,
            InvalidPlan(_) => ErrorKind::Bug,
            Option(_) | Argument(_) | Check { .. } | WorkspaceTooSmall { .. } => ErrorKind::Argument,
            Host { .. } => ErrorKind::Host,
            _ => ErrorKind::Device,
        };
        Error::new(kind, error.to_string())
    }
}

/// Gives a bare message its kind, where the error types of a callee vary.
pub(crate) trait IntoError {
    fn into_error(self, kind: ErrorKind) -> Error;
}

impl IntoError for String {
    fn into_error(self, kind: ErrorKind) -> Error {
        Error::new(kind, self)
    }
}

impl<E: Into<Error>> IntoError for E {
    fn into_error(self, _: ErrorKind) -> Error {
        self.into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  at {}", self.message(), self.0.location)?;
        for location in &self.0.related {
            write!(f, "\n  and {location}")?;
            if let Some((_, remark)) = self.0.remarks.iter().find(|(at, _)| at == location) {
                write!(f, ", {remark}")?;
            }
        }
        Ok(())
    }
}

/// The same text as `Display`, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

// An error never changes, so a panic cannot leave it half changed.
impl std::panic::UnwindSafe for Error {}
impl std::panic::RefUnwindSafe for Error {}
