//! The operation that a command applies.

use clap::{Args, ValueEnum};
use einfach::prelude::*;
use einfach::{Error, ErrorKind, Kind};

#[derive(Args, Clone)]
pub struct Operation {
    /// The operation
    #[arg(long, value_enum, default_value_t = Op::Einsum)]
    op: Op,
    /// A spec such as 'ij;jk=>ik'. For stack, the kind of the new axis: batch, input or output
    #[arg(allow_hyphen_values = true)]
    spec: String,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Op {
    Einsum,
    OuterSum,
    Einmax,
    Einmin,
    Tropical,
    MinPlus,
    EinmaxFirst,
    EinminFirst,
    TropicalFirst,
    MinPlusFirst,
    LogEinsum,
    #[value(alias = "select_by")]
    Where,
    Concat,
    Stack,
    Mean,
}

impl Operation {
    pub fn apply(&self, operands: &[Tensor]) -> Tensor {
        let spec = self.spec.as_str();
        match self.op {
            Op::Einsum => einsum(spec, operands),
            Op::OuterSum => outer_sum(spec, operands),
            Op::Einmax => einmax(spec, operands),
            Op::Einmin => einmin(spec, operands),
            Op::Tropical => tropical(spec, operands),
            Op::MinPlus => min_plus(spec, operands),
            Op::EinmaxFirst => einmax_first(spec, operands),
            Op::EinminFirst => einmin_first(spec, operands),
            Op::TropicalFirst => tropical_first(spec, operands),
            Op::MinPlusFirst => min_plus_first(spec, operands),
            Op::LogEinsum => log_einsum(spec, operands),
            Op::Where => select_by(spec, operands),
            Op::Concat => concat(spec, operands),
            Op::Mean => mean(spec, operands),
            Op::Stack => {
                match Kind::WRITTEN.into_iter().find(|kind| kind.to_string().eq_ignore_ascii_case(spec)) {
                    Some(kind) => stack(kind, operands),
                    None => Error::new(
                        ErrorKind::Spec,
                        format!("stack takes batch, input or output, not {spec:?}"),
                    )
                    .into(),
                }
            }
        }
    }

    /// Whether the operand at this position only chooses among the others.
    pub fn is_predicate(&self, position: usize) -> bool {
        matches!(self.op, Op::Where) && position == 0
    }
}
