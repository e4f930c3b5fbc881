//! The losses of classifiers, whose classes lie along the axis 1.

use einfach::prelude::*;
use einfach::{Result, lenient};

use super::Rule::{One, Several};
use super::{Operator, operator};
use crate::array::*;
use crate::graph::call::Call;

const ATTRIBUTES: &str = "ignore_index reduction=mean|sum|none";

pub const OPERATORS: &[Operator] = &[
    operator("NegativeLogLikelihoodLoss", ATTRIBUTES, One(|n| likelihood(n, &n.wide(0)?))),
    operator("SoftmaxCrossEntropyLoss", ATTRIBUTES, Several(entropy)),
];

fn entropy(n: &Call) -> Result<Vec<Tensor>> {
    let logs = log_softmax("_, v, ...", n.wide(0)?);
    Ok(vec![likelihood(n, &logs)?, n.typed(logs)?])
}

fn likelihood(n: &Call, logs: &Tensor) -> Result<Tensor> {
    let (labels, classes) = (n.x(1)?.cast(DType::I64), dims(logs)?[axis(1, rank(logs)?)?] as i64);
    let ignored = n.integers("ignore_index")?.and_then(<[_]>::first);
    let counts = ignored.map_or(Tensor::from(true), |&ignored| not_equal(&labels, ignored));
    let labels = n.require(
        &labels,
        !&counts | (greater_equal(&labels, 0) & less(&labels, classes)),
        "there is no class {}",
    );
    let logs = lenient::take("n, [v], ...; n, ... => n, ...", logs, &labels);
    let weights =
        n.optional(2).map_or(Ok(ones_like(&logs)), |weights| gathered(&weights.widened(), 0, &labels))?;
    let [losses, weights] = [-logs * &weights, weights].map(|each| select(&counts, each, 0));
    n.typed(match n.choice("reduction")? {
        "none" => losses,
        "sum" => losses.sum(),
        _ => losses.sum() / weights.sum(),
    })
}
