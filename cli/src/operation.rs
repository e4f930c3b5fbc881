//! The operation that a command applies.

use clap::{Args, ValueEnum};
use einfach::network::{Network, Order};
use einfach::prelude::*;
use einfach::{Error, ErrorKind, Kind};

#[derive(Args, Clone)]
pub struct Operation {
    /// The operation
    #[arg(long, value_enum, default_value_t = Op::Einsum)]
    op: Op,
    /// A spec such as 'ij;jk=>ik'. For stack, the kind of the new axis: batch, input or output. @FILE reads it from a file
    #[arg(allow_hyphen_values = true, value_parser = text_or_file)]
    spec: String,
    /// The order of the contraction, as a path of opt_einsum such as '[(1, 2), (0, 1)]', or @FILE
    #[arg(long, value_parser = parse_order)]
    order: Option<Order>,
    /// The bound on the memory of the intermediates, such as 256MB or 1GiB. Past it, labels are sliced
    #[arg(long, value_name = "BYTES", value_parser = parse_bytes)]
    memory: Option<usize>,
}

/// A long text does not fit on a command line.
fn text_or_file(text: &str) -> Result<String, String> {
    match text.strip_prefix('@') {
        Some(path) => std::fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}")),
        None => Ok(text.into()),
    }
}

fn parse_order(text: &str) -> Result<Order, String> {
    text_or_file(text)?.parse::<Order>().map_err(|error| error.to_string())
}

fn parse_bytes(text: &str) -> Result<usize, String> {
    let bytes = parse_size::parse_size(text)
        .map_err(|error| format!("{error}; write a size such as 256MB or 1GiB"))?;
    Ok(bytes.try_into().unwrap_or(usize::MAX))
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
        let mut spec = Network::from_spec(&self.spec);
        if let Some(order) = &self.order {
            spec = spec.with_order(order);
        }
        if let Some(bytes) = self.memory {
            spec = spec.with_memory(bytes);
        }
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
                let spec = &self.spec;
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
