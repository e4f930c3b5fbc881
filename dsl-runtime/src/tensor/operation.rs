//! The operations that a graph is built from.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use einfach_compiler::graph::Part;
use einfach_compiler::order::Order;
use einfach_kernels::{DType, Device};
use einfach_shape_inference::{Kind, Spec};

use crate::tensor::Expression;
use crate::tensor::composite::Composite;
use crate::tensor::pointwise::Function;
use crate::tensor::{Data, Number, Subject};
use crate::{Error, ErrorKind, Result, Tensor};

#[derive(Clone, Hash)]
pub(crate) enum Operation {
    Number(Number),
    /// Open: the row-major position of each cell.
    Offsets(DType),
    Pointwise(&'static Function),
    Cast(DType),
    StopGradient,
    Spec(Reduction, Spec, Option<Arc<Choices>>),
    /// The operands of the spec, then the scalars that the expression captured.
    Einmap(Spec, Expression),
    Apply,
    Stack(Kind),
    Composite(Arc<dyn Composite>),

    /// Its operand, broadcast to an open shape.
    Stretch,
    /// Its operand's cells, in an open shape.
    Reshape,
    /// Its operand's cells in these dimensions, whose kinds its uses decide.
    Wrap(Vec<usize>),
    /// Its operand's dimensions, split into the kinds of a declaration.
    Split(Spec),
    /// Its first operand. Each operand has the shape of its declaration, and they share their labels.
    Declare {
        subject: Subject,
        shapes: Vec<Spec>,
    },
    /// Its first operand, which has the shape of its second, for the reason given.
    Like(Cow<'static, str>),
    /// The size that its operands' declarations give a label.
    Size {
        label: Cow<'static, str>,
        shapes: Vec<Spec>,
    },
    /// Every array of its operand's shape that is 1 in one cell and 0 elsewhere, along a new batch axis.
    Basis,
    /// The gradients that a [`Basis`](Operation::Basis) of the second operand gave, as one map to its shape.
    Jacobian,
    /// Its first operand. A run that needs it fails with this message where the second is zero.
    Require(Arc<str>),
    /// Its operand, which each run prints under this label.
    Print(Arc<str>),

    /// Marks where the tracing of a [`Body`](Operation::Body) began: what is made after it belongs to the body.
    Scope,
    /// An argument of a body. Takes the scope, then what gives it its shape and type.
    Bound(Relation),
    /// A traced function. Takes its scope, its arguments, then its results.
    Body {
        arguments: usize,
    },
    /// An operation with several results.
    Call(Call),
    /// One result of a call. Takes the call, then what gives it its shape and type.
    Result(usize, Relation),

    Failed(Opaque<Error>),
    Data,
    /// An argument of a function that `jit` is tracing.
    Argument,
    /// A parameter of a model whose shapes are being inferred.
    Parameter(Arc<str>, DType),
    /// Its operand, in a graph that runs on this device.
    On(Device),
}

/// What a user has decided of a contraction. No user can name this.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Choices {
    pub(crate) order: Option<Order>,
    /// The bound on the memory of its intermediates.
    pub(crate) bytes: Option<usize>,
    pub(crate) part: Part,
}

impl Choices {
    pub(crate) const DEFAULT: Choices = Choices { order: None, bytes: None, part: Part::WHOLE };
    pub(crate) const MISPLACED: &str = "only `einsum`, `tropical`, `min_plus`, `log_einsum` and their kin take an order, a bound on memory or a part";
}

/// The operations that take a spec, and fold a fixed term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Einsum,
    OuterSum,
    Einmax,
    Einmin,
    EinmaxFirst,
    EinminFirst,
    /// As `Einmax`, but tied cells share the gradient.
    Max,
    Min,
    Tropical,
    MinPlus,
    TropicalFirst,
    MinPlusFirst,
    LogEinsum,
    SelectBy,
    Concat,
    Mean,
}

/// How the shape of a body's argument, or of a call's result, follows from other tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Relation {
    /// The same as one tensor's.
    Same,
    /// That of one tensor, without its leading batch axis.
    Step,
    /// That of one tensor, after the leading batch axis of another.
    Stacked,
}

/// The operations with several results. Those that run bodies take them first.
#[derive(Clone, Hash)]
pub(crate) enum Call {
    /// Takes a scalar, then the targets.
    Grad,
    /// Takes this many results, their cotangents, then the targets.
    Vjp { results: usize },
    /// Takes this many targets, their tangents, then the results.
    Jvp { targets: usize },
    /// Takes a body, this many carries, then the sequences.
    Scan { carries: usize },
    /// Takes the test, the body, then the carries.
    WhileLoop,
    /// Takes two bodies, then a scalar.
    Cond,
    /// Takes a body, then the batches.
    Vmap,
    /// Takes a body.
    Checkpoint,
    /// Takes the backward body, this many arguments, then the results, which it gives back.
    CustomGradient { arguments: usize },
    /// Takes this many arguments, then tensors like its results.
    Host { arguments: usize, function: HostFunction },
}

/// A user's function from tensors to tensors, which is known by its address.
#[derive(Clone)]
pub(crate) struct HostFunction {
    pub name: Arc<str>,
    pub run: Arc<OnHost>,
}

/// Takes the arguments and the wanted type of each result, and gives dense cells on the host.
type OnHost = dyn Fn(Vec<Tensor>, &[DType]) -> Result<Vec<Data>> + Send + Sync;

impl Hash for HostFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.run).addr().hash(state);
    }
}

/// A value that takes no part in a hash.
#[derive(Clone)]
pub(crate) struct Opaque<T>(pub T);

impl<T> Hash for Opaque<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Operation {
    /// Which of its `count` operands it takes values from. It needs only the shapes of the others.
    pub fn reads(&self, count: usize) -> Range<usize> {
        match *self {
            Operation::Size { .. } | Operation::Basis | Operation::Bound(_) => 0..0,
            Operation::Declare { .. } | Operation::Like(_) | Operation::Jacobian | Operation::Result(..) => {
                0..count.min(1)
            }
            Operation::Body { arguments } => 1 + arguments..count,
            Operation::Call(Call::Host { arguments, .. }) => 0..arguments,
            _ => 0..count,
        }
    }

    /// Which of its `count` operands it differentiates by.
    pub fn targets(&self, count: usize) -> Range<usize> {
        match *self {
            Operation::Call(Call::Grad) => 1..count,
            Operation::Call(Call::Vjp { results }) => 2 * results..count,
            Operation::Call(Call::Jvp { targets }) => 0..targets,
            _ => 0..0,
        }
    }

    /// What users call it.
    pub fn name(&self) -> &str {
        match self {
            Operation::Number(_) => "number",
            Operation::Offsets(_) => "offsets",
            Operation::Pointwise(function) => function.name,
            Operation::Cast(_) => "cast",
            Operation::StopGradient => "stop_gradient",
            Operation::Spec(reduction, ..) => reduction.name(),
            Operation::Einmap(..) => "einmap",
            Operation::Apply => "apply",
            Operation::Stack(_) => "stack",
            Operation::Composite(composite) => composite.name(),
            Operation::Stretch => "stretch",
            Operation::Reshape => "reshape",
            Operation::Wrap(_) => "wrapped",
            Operation::Split(_) => "with_shape",
            Operation::Declare { .. } => "declare",
            Operation::Like(_) => "like",
            Operation::Size { .. } => "dim",
            Operation::Basis => "basis",
            Operation::Jacobian => "jacobian",
            Operation::Require(_) => "require",
            Operation::Print(_) => "debug_print",
            Operation::Scope => "scope",
            Operation::Bound(_) | Operation::Argument => "argument",
            Operation::Body { .. } => "body",
            Operation::Call(call) => call.name(),
            Operation::Result(..) => "result",
            Operation::Failed(_) => "error",
            Operation::Data => "data",
            Operation::Parameter(..) => "parameter",
            Operation::On(_) => "to",
        }
    }

    /// Puts an error of this operation in its context, unless it shows a spec and so speaks for itself.
    pub fn explain(&self, error: Error) -> Error {
        match self {
            Operation::Declare { subject, .. } => error.context(&subject.text),
            Operation::Like(reason) => error.context(reason),
            Operation::Bound(Relation::Step) => error.context(
                "`scan` and `vmap` work along the leading batch axis, which `rebatch` can give a tensor",
            ),
            Operation::Split(_) if error.kind() == ErrorKind::Shape => {
                error.with_note("giving kinds keeps the dimensions as they are; `reshape` changes them")
            }
            Operation::Apply | Operation::Stack(_) | Operation::Stretch | Operation::Reshape => error,
            Operation::Offsets(_) | Operation::Parameter(..) | Operation::Data | Operation::Argument => error,
            _ if error.spec().is_some() => error,
            _ => error.context(format_args!("in `{}`", self.name())),
        }
    }
}

impl Reduction {
    pub fn name(self) -> &'static str {
        match self {
            Reduction::Einsum => "einsum",
            Reduction::OuterSum => "outer_sum",
            Reduction::Einmax => "einmax",
            Reduction::Einmin => "einmin",
            Reduction::EinmaxFirst => "einmax_first",
            Reduction::EinminFirst => "einmin_first",
            Reduction::Max => "max",
            Reduction::Min => "min",
            Reduction::Tropical => "tropical",
            Reduction::MinPlus => "min_plus",
            Reduction::TropicalFirst => "tropical_first",
            Reduction::MinPlusFirst => "min_plus_first",
            Reduction::LogEinsum => "log_einsum",
            Reduction::SelectBy => "select_by",
            Reduction::Concat => "concat",
            Reduction::Mean => "mean",
        }
    }

    /// Whether it folds the cells of one operand by their order.
    pub fn is_extreme(self) -> bool {
        use Reduction::*;
        matches!(self, Einmax | Einmin | EinmaxFirst | EinminFirst | Max | Min)
    }
}

impl Call {
    pub fn name(&self) -> &str {
        match self {
            Call::Grad => "grad",
            Call::Vjp { .. } => "vjp",
            Call::Jvp { .. } => "jvp",
            Call::Scan { .. } => "scan",
            Call::WhileLoop => "while_loop",
            Call::Cond => "cond",
            Call::Vmap => "vmap",
            Call::Checkpoint => "checkpoint",
            Call::CustomGradient { .. } => "custom_gradient",
            Call::Host { function, .. } => &function.name,
        }
    }

    /// How many of its operands are bodies.
    pub fn bodies(&self) -> usize {
        match self {
            Call::Grad | Call::Vjp { .. } | Call::Jvp { .. } | Call::Host { .. } => 0,
            Call::Scan { .. } | Call::Vmap | Call::Checkpoint | Call::CustomGradient { .. } => 1,
            Call::WhileLoop | Call::Cond => 2,
        }
    }
}
