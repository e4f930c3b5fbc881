//! The operations that a graph is built from. Their serialised names are the format of saved programs.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use einfach_kernels::{DType, Device};
use einfach_shape_inference::{Kind, Spec};
use serde::{Deserialize, Serialize};

use crate::formula::Formula;
use crate::ops::Primitive;
use crate::pointwise::Function;
use crate::text::{declaration_text, declaration_texts, dtype_name, spec_text};
use crate::types::Number;
use crate::{Error, ErrorKind, Result, Tensor};

#[derive(Clone, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Op {
    Number(Number),
    /// Open: the row-major position of each cell.
    Offsets(#[serde(with = "dtype_name")] DType),
    Pointwise(#[serde(deserialize_with = "Deserialize::deserialize")] FunctionRef),
    Cast(#[serde(with = "dtype_name")] DType),
    StopGradient,
    Spec(Reduction, #[serde(with = "spec_text")] Spec),
    /// The operands of the spec, then the scalars that the formula captured.
    Einmap(#[serde(with = "spec_text")] Spec, Arc<Formula>),
    Apply,
    Stack(#[serde(with = "KindName")] Kind),
    Primitive(Primitive),

    /// Its operand, broadcast to an open shape.
    Stretch,
    /// Its operand's cells, in an open shape.
    Reshape,
    /// Its operand's dimensions, split into the kinds of a declaration.
    Split(#[serde(with = "declaration_text")] Spec),
    /// Its first operand. Each operand has the shape of its declaration, and they share their labels.
    Declare {
        subject: Cow<'static, str>,
        #[serde(with = "declaration_texts")]
        shapes: Vec<Spec>,
    },
    /// Its first operand, which has the shape of its second, for the reason given.
    Like(Cow<'static, str>),
    /// The size that its operands' declarations give a label.
    Size {
        label: Cow<'static, str>,
        #[serde(with = "declaration_texts")]
        shapes: Vec<Spec>,
    },
    /// Every array of its operand's shape that is 1 in one cell and 0 elsewhere, along a new batch axis.
    Basis,
    /// The gradients that a [`Basis`](Op::Basis) of the second operand gave, as one map to its shape.
    Jacobian,
    /// Its first operand. A run that needs it fails with this message where the second is zero.
    Require(Arc<str>),
    /// Its operand, which each run prints under this label.
    Print(Arc<str>),

    /// Marks where the tracing of a [`Body`](Op::Body) began: what is made after it belongs to the body.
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

    #[serde(skip)]
    Failed(Opaque<Error>),
    #[serde(skip)]
    Data,
    /// An argument of a function that `jit` is tracing.
    #[serde(skip)]
    Argument,
    /// A parameter of a model whose shapes are being inferred.
    #[serde(skip)]
    Parameter(Arc<str>, DType),
    /// Its operand, in a graph that runs on this device.
    #[serde(skip)]
    On(Device),
}

/// Under another name, so that serde does not try to borrow it from its input.
type FunctionRef = &'static Function;

/// The operations that take a spec, and fold a fixed term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Relation {
    /// The same as one tensor's.
    Same,
    /// That of one tensor, without its leading batch axis.
    Step,
    /// That of one tensor, after the leading batch axis of another.
    Stacked,
}

/// The operations with several results. Those that run bodies take them first.
#[derive(Clone, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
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
    #[serde(skip)]
    Host { arguments: usize, function: HostFunction },
}

/// A user's function from tensors to tensors, which is known by its address.
#[derive(Clone)]
pub(crate) struct HostFunction {
    pub name: Arc<str>,
    pub run: Arc<dyn Fn(Vec<Tensor>) -> Result<Vec<Tensor>> + Send + Sync>,
}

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

#[derive(Serialize, Deserialize)]
#[serde(remote = "Kind", rename_all = "snake_case")]
enum KindName {
    Batch,
    Input,
    Output,
}

impl Op {
    /// Which of its `count` operands it takes values from. It needs only the shapes of the others.
    pub fn reads(&self, count: usize) -> Range<usize> {
        match *self {
            Op::Size { .. } | Op::Basis | Op::Bound(_) => 0..0,
            Op::Declare { .. } | Op::Like(_) | Op::Jacobian | Op::Result(..) => 0..count.min(1),
            Op::Body { arguments } => 1 + arguments..count,
            Op::Call(Call::Host { arguments, .. }) => 0..arguments,
            _ => 0..count,
        }
    }

    /// Which of its `count` operands it differentiates by.
    pub fn targets(&self, count: usize) -> Range<usize> {
        match *self {
            Op::Call(Call::Grad) => 1..count,
            Op::Call(Call::Vjp { results }) => 2 * results..count,
            Op::Call(Call::Jvp { targets }) => 0..targets,
            _ => 0..0,
        }
    }

    /// What users call it.
    pub fn name(&self) -> &str {
        match self {
            Op::Number(_) => "number",
            Op::Offsets(_) => "offsets",
            Op::Pointwise(function) => function.name,
            Op::Cast(_) => "cast",
            Op::StopGradient => "stop_gradient",
            Op::Spec(reduction, _) => reduction.name(),
            Op::Einmap(..) => "einmap",
            Op::Apply => "apply",
            Op::Stack(_) => "stack",
            Op::Primitive(primitive) => primitive.name(),
            Op::Stretch => "stretch",
            Op::Reshape => "reshape",
            Op::Split(_) => "with_shape",
            Op::Declare { .. } => "declare",
            Op::Like(_) => "like",
            Op::Size { .. } => "dim",
            Op::Basis => "basis",
            Op::Jacobian => "jacobian",
            Op::Require(_) => "require",
            Op::Print(_) => "debug_print",
            Op::Scope => "scope",
            Op::Bound(_) | Op::Argument => "argument",
            Op::Body { .. } => "body",
            Op::Call(call) => call.name(),
            Op::Result(..) => "result",
            Op::Failed(_) => "error",
            Op::Data => "data",
            Op::Parameter(..) => "parameter",
            Op::On(_) => "to",
        }
    }

    /// Puts an error of this operation in its context, unless it shows a spec and so speaks for itself.
    pub fn explain(&self, error: Error) -> Error {
        match self {
            Op::Declare { subject, .. } => error.context(subject),
            Op::Like(reason) => error.context(reason),
            Op::Bound(Relation::Step) => error.context(
                "`scan` and `vmap` work along the leading batch axis, which `rebatch` can give a tensor",
            ),
            Op::Split(_) if error.kind() == ErrorKind::Shape => error
                .with_note("giving kinds keeps the dimensions as they are; `reshape` changes them".into()),
            Op::Apply | Op::Stack(_) | Op::Stretch | Op::Reshape => error,
            Op::Offsets(_) | Op::Parameter(..) | Op::Data | Op::Argument => error,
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
