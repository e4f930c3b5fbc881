//! The checks of an operation that need no shapes, and the type of its result.
//!
//! A saved program may pair any operation with any operands, so nothing here is taken on trust.

use std::iter::repeat;

use einfach_kernels::DType;
use einfach_shape_inference::Spec;
use einfach_shape_inference::syntax::{Axis, Form, Span};
use smallvec::SmallVec;

use super::{Call, Choices, Operation, Reduction, Relation};
use crate::error::IntoError;
use crate::tensor::Type;
use crate::tensor::composite::OnComplex;
use crate::{Error, ErrorKind, Result, Tensor};

impl Operation {
    pub(super) fn result_type(&self, operands: &[Tensor]) -> Result<Type> {
        if !self.takes(operands) {
            return Err(Error::new(
                ErrorKind::Argument,
                format!("it cannot take these {} operands", operands.len()),
            ));
        }
        let types: SmallVec<[Type; 4]> = operands.iter().map(Tensor::ty).collect();
        let mistyped = |message: String| Error::new(ErrorKind::Type, message);
        let has_complex = types.iter().any(|ty| ty.is_complex());
        if self.refuses_complex(has_complex) {
            return Err(mistyped(super::complex::REFUSAL.into()));
        }
        Ok(match self {
            Operation::Number(number) => number.ty(),
            Operation::Offsets(dtype) | Operation::Cast(dtype) | Operation::Parameter(_, dtype) => {
                Type::Of(*dtype)
            }
            Operation::Pointwise(function) => {
                let (wanted, result) = function.types(&types).map_err(mistyped)?;
                check_numbers(operands, wanted.into_iter().map(Type::held))?;
                result
            }
            Operation::Spec(reduction, spec, choices) => {
                reduction.check(spec, operands.len())?;
                choices.iter().try_for_each(|choices| choices.check(*reduction, operands.len()))?;
                let result = reduction.result_type(spec, &types).map_err(mistyped)?;
                check_numbers(
                    &operands[usize::from(*reduction == Reduction::SelectBy)..],
                    repeat(result.held()),
                )?;
                result
            }
            Operation::Einmap(spec, expression) => {
                spec.check_contraction(spec.operand_count().min(operands.len()))?;
                let term = expression.check(&types).map_err(mistyped)?.numeric();
                if (0..spec.operand_count()).any(|operand| sums(spec, operand)) {
                    term.summed()
                } else {
                    term
                }
            }
            Operation::Apply => Type::promote_all(&types).map_err(mistyped)?.summed(),
            Operation::Stack(_) => {
                let result = Type::promote_all(&types).map_err(mistyped)?;
                check_numbers(operands, repeat(result.held()))?;
                result
            }
            Operation::Composite(composite) => {
                let by_parts = has_complex && matches!(composite.on_complex(), OnComplex::ByParts);
                let seen = SmallVec::<[Type; 4]>::from_iter(
                    types.iter().map(|&ty| if by_parts { ty.real() } else { ty }),
                );
                let (wanted, result) =
                    composite.types(&seen).map_err(|error| error.into_error(ErrorKind::Type))?;
                let result = if by_parts && result.dtype().is_float() { result.complex() } else { result };
                if let Some(spec) = composite.spec() {
                    spec.require_operands(spec.operand_count().min(operands.len()))?;
                }
                check_numbers(
                    operands,
                    wanted.into_iter().map(|ty| if ty.is_typed() { ty.dtype() } else { DType::F64 }),
                )?;
                result
            }
            Operation::StopGradient
            | Operation::Stretch
            | Operation::Reshape
            | Operation::Wrap(_)
            | Operation::Split(_)
            | Operation::Declare { .. } => types[0],
            Operation::Like(_)
            | Operation::Jacobian
            | Operation::On(_)
            | Operation::Require(_)
            | Operation::Print(_) => types[0],
            Operation::Basis => types[0].dtype().into(),
            Operation::Bound(_) | Operation::Result(..) => types[1].passed(),
            Operation::Size { .. } => Type::Integer,
            Operation::Scope | Operation::Body { .. } | Operation::Call(_) => DType::Bool.into(),
            Operation::Failed(_) | Operation::Data | Operation::Argument => {
                unreachable!("leaves are made with their types")
            }
        })
    }

    fn refuses_complex(&self, has_complex: bool) -> bool {
        use Reduction::*;
        match self {
            Operation::Offsets(dtype) => dtype.is_complex(),
            _ if !has_complex => false,
            Operation::Cast(dtype) => !dtype.is_complex() && *dtype != DType::Bool,
            Operation::Spec(reduction, ..) => {
                !matches!(reduction, Einsum | OuterSum | SelectBy | Concat | Mean)
            }
            Operation::Composite(composite) => matches!(composite.on_complex(), OnComplex::Refused),
            Operation::Basis => true,
            _ => false,
        }
    }

    /// Whether these are as many operands as it takes, with a scope, a body or a call just where it takes one.
    fn takes(&self, operands: &[Tensor]) -> bool {
        let count = operands.len();
        let is_scope = |operand: &Tensor| matches!(operand.operation(), Operation::Scope);
        let is_body = |operand: &Tensor| matches!(operand.operation(), Operation::Body { .. });
        let is_call = |operand: &Tensor| matches!(operand.operation(), Operation::Call(_));
        let sources = |relation| if relation == Relation::Stacked { 3 } else { 2 };
        let (fits, special) = match *self {
            Operation::Number(_) | Operation::Offsets(_) | Operation::Parameter(..) | Operation::Scope => {
                (count == 0, 0)
            }
            Operation::Cast(_)
            | Operation::StopGradient
            | Operation::Stretch
            | Operation::Reshape
            | Operation::Wrap(_)
            | Operation::Split(_) => (count == 1, 0),
            Operation::Basis | Operation::Print(_) | Operation::On(_) => (count == 1, 0),
            Operation::Apply | Operation::Like(_) | Operation::Jacobian | Operation::Require(_) => {
                (count == 2, 0)
            }
            Operation::Declare { ref shapes, .. } | Operation::Size { ref shapes, .. } => {
                (count > 0 && count == shapes.len(), 0)
            }
            Operation::Bound(relation) => (count == sources(relation) && is_scope(&operands[0]), 1),
            Operation::Result(_, relation) => (count == sources(relation) && is_call(&operands[0]), 1),
            Operation::Body { arguments } => {
                let is_own = |argument: &Tensor| {
                    matches!(argument.operation(), Operation::Bound(_))
                        && argument.node().operands[0].node().serial == operands[0].node().serial
                };
                (count > arguments && is_scope(&operands[0]) && operands[1..=arguments].iter().all(is_own), 1)
            }
            Operation::Call(ref call) => {
                let least = match *call {
                    Call::Grad | Call::Cond | Call::Vmap => 1,
                    Call::Vjp { results: pairs } | Call::Jvp { targets: pairs } => pairs.saturating_mul(2),
                    Call::Scan { carries } => carries.saturating_add(1),
                    Call::CustomGradient { arguments } | Call::Host { arguments, .. } => arguments,
                    Call::WhileLoop | Call::Checkpoint => 0,
                };
                let bodies = call.bodies();
                (count >= least.saturating_add(bodies) && operands[..bodies].iter().all(is_body), bodies)
            }
            _ => (true, 0),
        };
        fits && !operands[special..]
            .iter()
            .any(|operand| is_scope(operand) || is_body(operand) || is_call(operand))
    }
}

/// Refuses a number among `operands` that does not fit the type which it is cast to.
fn check_numbers(operands: &[Tensor], dtypes: impl IntoIterator<Item = DType>) -> Result<()> {
    let mut numbers =
        operands.iter().zip(dtypes).filter_map(|(operand, dtype)| Some((operand.as_number()?, dtype)));
    numbers
        .try_for_each(|(number, dtype)| number.check_fits(dtype))
        .map_err(|message| Error::new(ErrorKind::Type, message))
}

impl Choices {
    fn check(&self, reduction: Reduction, operands: usize) -> Result<()> {
        let joined = self.order.as_ref().map_or(operands, |order| order.pairs.len() + 1);
        let message = match reduction {
            Reduction::OuterSum | Reduction::SelectBy | Reduction::Concat | Reduction::Mean => {
                Choices::MISPLACED.into()
            }
            _ if joined != operands => format!("the order joins {joined} operands, but there are {operands}"),
            _ if self.part.index >= self.part.count => {
                format!("there is no part {} among {}, counted from 0", self.part.index, self.part.count)
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Argument, message))
    }
}

impl Reduction {
    fn check(self, spec: &Spec, operands: usize) -> Result<()> {
        match self {
            Reduction::Concat => spec.check_concat(operands)?,
            _ => spec.check_contraction(operands)?,
        }
        let hint = match self {
            Reduction::SelectBy if operands != 3 => "it takes a predicate and two branches",
            _ if self.is_extreme() && operands != 1 => {
                "it takes one operand; `tropical` and `min_plus` add several"
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Spec, format!("{hint}, but the spec has {operands}")))
    }

    fn result_type(self, spec: &Spec, types: &[Type]) -> Result<Type, String> {
        let has_sum = || (0..types.len()).any(|operand| sums(spec, operand));
        let common = Type::promote_all(&types[usize::from(self == Reduction::SelectBy)..])?;
        Ok(match self {
            Reduction::SelectBy if has_sum() => common.passed().summed(),
            Reduction::SelectBy => common.passed(),
            Reduction::LogEinsum | Reduction::Mean => common.floating(),
            _ if self == Reduction::Concat || self.is_extreme() => common,
            Reduction::Einsum if types.len() == 1 && !has_sum() => common,
            _ => common.summed(),
        })
    }
}

/// Whether two cells of an operand may meet in one of the result, for some sizes.
pub(crate) fn sums(spec: &Spec, operand: usize) -> bool {
    let members = |span: Span| &spec.syntax().members[span.range()];
    // The labels and the row variables of an axis, as axes of their own.
    let variables = |axis: &Axis| -> SmallVec<[Form; 2]> {
        match axis.0 {
            Form::Label(_) | Form::Row(_) => [axis.0].into_iter().collect(),
            Form::Strided { label, .. } => [Form::Label(label)].into_iter().collect(),
            Form::Window { outer, inner, .. } => [outer, inner].map(Form::Label).into(),
            Form::Group(span) | Form::Parts(span) => members(span).iter().map(|member| member.0).collect(),
            Form::Bracketed(_) | Form::Fixed(_) => SmallVec::new(),
        }
    };
    let result = spec.side(spec.operand_count());
    let is_kept = |variable| result.iter().any(|axis| variables(axis).contains(&variable));
    // A part of a `^` axis that stands nowhere else is skipped.
    let mut read =
        spec.side(operand).iter().filter(|axis| !matches!(axis.0, Form::Parts(_))).flat_map(variables);
    result.iter().any(|axis| matches!(axis.0, Form::Window { .. })) || !read.all(is_kept)
}
