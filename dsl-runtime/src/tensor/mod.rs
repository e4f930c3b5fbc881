//! `Tensor`: a handle to a node of the graph that users build.
//!
//! A node knows its type at once, and its shape at once if its operands know theirs. The rest is left to the solver.

mod ancestry;
mod answers;
mod checking;
pub(crate) mod complex;
pub(crate) mod composite;
mod data;
pub(crate) mod expression;
mod listing;
mod offsets;
mod operation;
pub(crate) mod operators;
pub(crate) mod pointwise;
mod recall;
mod rule;
pub(crate) mod solve;
mod subject;
mod types;
mod typing;

use std::fmt;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use einfach_kernels::DType;
use einfach_shape_inference::{Kind, Shape, ShapeRules};
use smallvec::SmallVec;

pub(crate) use self::ancestry::{Ancestry, Lineage, Sources};
pub(crate) use self::answers::{Answer, Answers};
pub(crate) use self::data::{Data, byte_size};
pub(crate) use self::expression::Expression;
pub(crate) use self::listing::Listing;
pub(crate) use self::offsets::{Offsets, positions};
pub use self::operation::Choices;
pub(crate) use self::operation::{Call, HostFunction, Operation, Reduction, Relation};
pub(crate) use self::recall::{Keeper, Kept, Read};
pub(crate) use self::rule::{Rule, TIE, bind};
pub(crate) use self::subject::Subject;
pub(crate) use self::types::{Number, Type, misfit};
pub(crate) use self::typing::sums;
use crate::error::At;
use crate::{Error, Result};

/// An array with batch, input and output axes: a cheap, immutable handle that threads may share.
///
/// Operations only build a graph, and never fail. Reading a value compiles and runs the graph, and gives
/// any mistake in it as an [`Error`].
///
/// ```
/// # use einfach::prelude::*;
/// let a = tensor!([[1.0, 2.0], [3.0, 4.0]]);
/// let trace = einsum("ii=>", &a) * 2.0;
/// assert_eq!(trace.item::<f32>()?, 10.0);
/// assert_eq!(trace.grad(&a).to_vec::<f32>()?, [2.0, 0.0, 0.0, 2.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
///
/// Numbers have no element type until they meet a tensor, and floats keep the digits of `f64` until they meet a float
/// tensor; alone they read as `f32` or `i32`. Between tensors, bool < integer < float: the higher kind wins, and then
/// the wider type.
#[derive(Clone)]
pub struct Tensor(Arc<Node>);

pub(crate) type Operands = SmallVec<[Tensor; 2]>;

pub(crate) struct Node {
    pub operation: Operation,
    pub operands: Operands,
    pub ty: Type,
    pub known: Known,
    /// Whether it is wrapped data, or is computed cell by cell from nothing but such data and scalars.
    pub is_wrapped: bool,
    pub at: At,
    /// Grows with each node that is made, so operands have lower ones than their users.
    pub serial: u64,
    /// The serial of the outermost unfinished trace that this depends on, or [`CONCRETE`].
    pub trace: u64,
    pub value: OnceLock<Value>,
    /// The key of the parameter that this is, for messages.
    pub name: OnceLock<Arc<str>>,
    pub lineage: Lineage,
    /// For a declaration or an error, whether a read has met it.
    was_listed: AtomicBool,
    recall: recall::Recall,
}

/// The [`Node::trace`] of a tensor that can be computed.
pub(crate) const CONCRETE: u64 = u64::MAX;

/// What a node knows of its shape without the solver.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Known {
    /// No use can change this shape, nor any upstream on which the value depends.
    Closed(Shape),
    /// These dimensions, as output axes, which uses may split into other kinds.
    Wrapped(Shape),
    /// It waits for the kinds of wrapped data, or for a dynamic size.
    Pending,
    /// It may widen to what its uses ask.
    Open,
}

impl Known {
    pub fn wrapped(dims: &[usize]) -> Known {
        if dims.is_empty() { Known::Closed(Shape::scalar()) } else { Known::Wrapped(Shape::output(dims)) }
    }

    /// What is known of a value without its history. Its uses still decide the kinds of one that `is_wrapped`, unless
    /// a use has done so already.
    fn of_computed(shape: &Shape, is_wrapped: bool) -> Known {
        match is_wrapped && shape.row(Kind::Output).len() == shape.rank() {
            true => Known::wrapped(shape.dims()),
            false => Known::Closed(shape.clone()),
        }
    }

    pub fn closed(&self) -> Option<&Shape> {
        if let Known::Closed(shape) = self { Some(shape) } else { None }
    }

    /// The shape, unless a use splits it otherwise.
    pub fn shape(&self) -> Option<&Shape> {
        if let Known::Closed(shape) | Known::Wrapped(shape) = self { Some(shape) } else { None }
    }
}

/// The cells of a node, as they are when it is read alone.
pub(crate) struct Value {
    pub data: Data,
    /// A digest of the shapes that the solver gave its history. Another graph may use `data` if it finds the same.
    pub fingerprint: u64,
    /// If `data` has no type: the cells as a reader sees them, once one has.
    pub typed: OnceLock<Box<Data>>,
}

impl From<Data> for Value {
    fn from(data: Data) -> Value {
        Value { data, fingerprint: 0, typed: OnceLock::new() }
    }
}

pub(crate) fn next_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Adds to an error of shapes which of `tensors` are parameters, and what shapes they came with.
pub(crate) fn with_names<'a>(error: Error, tensors: impl IntoIterator<Item = &'a Tensor>) -> Error {
    if error.kind() != crate::ErrorKind::Shape {
        return error;
    }
    let source = |tensor: &&'a Tensor| match tensor.operation() {
        Operation::Declare { .. }
        | Operation::Like(_)
        | Operation::Split(_)
        | Operation::Cast(_)
        | Operation::StopGradient
        | Operation::On(_) => tensor.0.operands.first(),
        _ => None,
    };
    let sources = tensors.into_iter().flat_map(|tensor| std::iter::successors(Some(tensor), source));
    let named = sources.filter_map(|tensor| Some((tensor.0.name.get()?, tensor.known().shape()?)));
    named.fold(error, |error, (name, shape)| {
        error.with_note(format!("the parameter `{name}` is {}", shape.quoted()))
    })
}

impl Tensor {
    /// Applies `op`. The result carries the first error of the operands, or the one that `op` finds in them.
    #[track_caller]
    pub(crate) fn build(operation: Operation, operands: impl IntoIterator<Item = Tensor>) -> Tensor {
        Tensor::build_at(operation, operands.into_iter().collect(), Location::caller())
    }

    pub(crate) fn build_at(operation: Operation, operands: Operands, at: At) -> Tensor {
        if let Some(failed) = operands.iter().find(|operand| operand.error().is_some()) {
            return failed.clone();
        }
        let checked = operation.result_type(&operands).and_then(|ty| Ok((ty, operation.known(&operands)?)));
        let (ty, known) = match checked {
            Ok(checked) => checked,
            Err(error) => {
                operands.iter().for_each(|operand| Answers::note(operand, None));
                let error = with_names(operation.explain(error), &operands).at(at);
                return subject::with_sources(error, &operation, &operands, |x| x.known().shape().cloned())
                    .into();
            }
        };
        let serial = next_serial();
        let inherited = operands.iter().map(|operand| operand.0.trace).min().unwrap_or(CONCRETE);
        let trace = match operation {
            Operation::Scope => serial,
            Operation::Parameter(..) => 0,
            Operation::Body { .. } if inherited == operands[0].0.serial => CONCRETE,
            // The other operands may lie inside the call's bodies, but give only a shape.
            Operation::Result(..) => operands[0].0.trace,
            _ => inherited,
        };
        let value = operation.shared_value(&operands, &known).map_or_else(OnceLock::new, OnceLock::from);
        let keeps_wrapped = known == Known::Pending
            && matches!(
                operation,
                Operation::Pointwise(_)
                    | Operation::Cast(_)
                    | Operation::StopGradient
                    | Operation::Require(_)
                    | Operation::On(_)
            )
            && operands
                .iter()
                .all(|x| x.0.is_wrapped || x.known().closed().is_some_and(|shape| shape.rank() == 0));
        let is_wrapped = keeps_wrapped || matches!(known, Known::Wrapped(_));
        let (name, was_listed, recall) = Default::default();
        let lineage = Lineage::after(&operands);
        Tensor(Arc::new(Node {
            operation,
            operands,
            ty,
            known,
            is_wrapped,
            at,
            serial,
            trace,
            value,
            name,
            lineage,
            was_listed,
            recall,
        }))
    }

    fn leaf(operation: Operation, ty: Type, known: Known, value: OnceLock<Value>, at: At) -> Tensor {
        let serial = next_serial();
        let trace = if matches!(operation, Operation::Argument) { serial } else { CONCRETE };
        Tensor(Arc::new(Node {
            operation,
            operands: Operands::new(),
            ty,
            is_wrapped: matches!(known, Known::Wrapped(_)),
            known,
            at,
            serial,
            trace,
            value,
            name: OnceLock::new(),
            lineage: Lineage::default(),
            was_listed: AtomicBool::new(false),
            recall: Default::default(),
        }))
    }

    /// Data with its kinds.
    pub(crate) fn closed(data: Data, at: At) -> Tensor {
        let known = Known::Closed(data.shape.clone());
        Tensor::of_data(data, known, at)
    }

    /// The value of a node, without its history.
    pub(crate) fn computed(data: Data, is_wrapped: bool, at: At) -> Tensor {
        let known = Known::of_computed(&data.shape, is_wrapped);
        Tensor::of_data(data, known, at)
    }

    pub(crate) fn of_data(data: Data, known: Known, at: At) -> Tensor {
        Tensor::leaf(Operation::Data, data.ty(), known, Value::from(data).into(), at)
    }

    /// What stands for an argument while a function is traced.
    pub(crate) fn argument(ty: impl Into<Type>, known: Known, at: At) -> Tensor {
        Tensor::leaf(Operation::Argument, ty.into(), known, OnceLock::new(), at)
    }

    #[track_caller]
    pub(crate) fn number(number: Number) -> Tensor {
        let scalar = Known::Closed(Shape::scalar());
        Tensor::leaf(Operation::Number(number), number.ty(), scalar, OnceLock::new(), Location::caller())
    }

    /// What holds a tensor's place in a tree, and keeps nothing alive.
    pub(crate) fn vacant() -> Tensor {
        static VACANT: LazyLock<Tensor> = LazyLock::new(|| Tensor::number(Number::Integer(0)));
        VACANT.clone()
    }

    pub(crate) fn node(&self) -> &Node {
        &self.0
    }

    pub(crate) fn operation(&self) -> &Operation {
        &self.0.operation
    }

    pub(crate) fn ty(&self) -> Type {
        self.0.ty
    }

    pub(crate) fn known(&self) -> &Known {
        &self.0.known
    }

    pub(crate) fn error(&self) -> Option<&Error> {
        if let Operation::Failed(failure) = &self.0.operation { Some(&failure.0) } else { None }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.error().map_or(Ok(()), |error| Err(error.clone()))
    }

    pub(crate) fn note_listed(&self) {
        if matches!(self.0.operation, Operation::Declare { .. } | Operation::Failed(_)) {
            self.0.was_listed.store(true, Ordering::Relaxed);
        }
    }

    pub(crate) fn was_listed(&self) -> bool {
        self.0.was_listed.load(Ordering::Relaxed)
    }

    /// Whether another handle or an operation holds this node.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Whether a graph may use its cells, once they are computed. Numbers and sizes stay constants.
    pub(crate) fn shares_value(&self) -> bool {
        matches!(self.0.operation, Operation::Data)
            || !matches!(self.0.operation, Operation::Number(_)) && self.0.ty != Type::Integer
    }

    /// The cells as a graph holds them, if they have been computed.
    pub(crate) fn data(&self) -> Option<&Data> {
        self.0.value.get().map(|value| &value.data)
    }

    /// The number that this is, if it is nothing more.
    pub(crate) fn as_number(&self) -> Option<Number> {
        if let Operation::Number(number) = self.0.operation { Some(number) } else { None }
    }

    /// The cells, if this is data without a history.
    pub(crate) fn ready(&self) -> Option<Data> {
        self.data().filter(|_| matches!(self.0.operation, Operation::Data)).cloned()
    }

    /// The cells of a tensor that has been computed. A leaf that nobody else holds gives them up, until
    /// [`take_back`](Tensor::take_back).
    pub(crate) fn lend(&mut self) -> Option<Data> {
        match Arc::get_mut(&mut self.0) {
            Some(Node { operation: Operation::Data, value, .. }) => value.take().map(|value| value.data),
            _ => self.data().cloned(),
        }
    }

    /// The memory of a leaf that nobody else holds.
    pub(crate) fn buffer_mut(&mut self) -> Option<&mut einfach_kernels::Buffer> {
        let node = Arc::get_mut(&mut self.0)
            .filter(|node| matches!(node.operation, Operation::Data) && node.ty.is_typed())?;
        Arc::get_mut(&mut node.value.get_mut()?.data.buffer)
    }

    /// Undoes [`lend`](Tensor::lend) after a run that ended in `error`. Without its cells, it carries that error.
    pub(crate) fn take_back(&mut self, cells: Option<Data>, error: &Error) {
        match cells {
            Some(data) => _ = self.0.value.get_or_init(|| data.into()),
            None => *self = error.clone().context("this tensor gave its memory to a call that failed").into(),
        }
    }

    /// The element type.
    ///
    /// # Errors
    /// The first mistake in the tensor's history that is known without solving its shape.
    pub fn dtype(&self) -> Result<DType> {
        self.check().map(|()| self.0.ty.dtype())
    }
}

/// A tensor that carries an error, as do all that are computed from it.
impl From<Error> for Tensor {
    fn from(error: Error) -> Tensor {
        let at = error.location();
        Tensor::leaf(
            Operation::Failed(operation::Opaque(error)),
            Type::Float,
            Known::Pending,
            OnceLock::new(),
            at,
        )
    }
}

// A tensor never changes, so a panic cannot leave it half changed.
impl std::panic::UnwindSafe for Tensor {}
impl std::panic::RefUnwindSafe for Tensor {}

impl From<&Tensor> for Tensor {
    fn from(tensor: &Tensor) -> Tensor {
        tensor.clone()
    }
}

/// Shows the last operation, the type and the shape. It computes no cell; `Display` does.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(error) = self.error() {
            return write!(f, "Tensor(error: {})", error.message());
        }
        write!(f, "Tensor({}, {}, ", self.0.operation.name(), self.0.ty.dtype())?;
        match self.shape() {
            Ok(shape) => write!(f, "\"{shape}\")"),
            Err(_) => f.write_str("shape not solved)"),
        }
    }
}

/// Unlinks a history with a loop, since it may be far deeper than the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.operands);
        while let Some(operand) = pending.pop() {
            if let Some(mut node) = Arc::into_inner(operand.0) {
                pending.append(&mut node.operands);
            }
        }
    }
}
