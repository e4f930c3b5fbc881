//! Operations with several results, which take and give trees. Derivatives are among them.

use super::{Tree, counterparts, failed};
use crate::error::At;
use crate::tensor::{Call, Operation, Relation};
use crate::{Result, Tensor};

pub(crate) fn vjp<R: Tree, T: Tree>(results: &R, targets: &T, cotangents: &R, at: At) -> T {
    let reason = "a cotangent must have the shape of its result";
    let call =
        paired(results, cotangents, "the results and their cotangents", reason, at).and_then(|pairs| {
            let call = Call::Vjp { results: pairs.len() / 2 };
            Ok(Tensor::build_at(
                Operation::Call(call),
                pairs.into_iter().chain(reachable(results, targets, at)?).collect(),
                at,
            ))
        });
    results_of(&call.unwrap_or_else(Tensor::from), 0, targets)
}

#[track_caller]
pub(crate) fn jvp<R: Tree, T: Tree>(results: &R, targets: &T, tangents: &T) -> R {
    let (at, reason) = (std::panic::Location::caller(), "a tangent must have the shape of its target");
    let call = paired(targets, tangents, "the targets and their tangents", reason, at).and_then(|pairs| {
        let targets = reachable(results, targets, at)?;
        let (call, tangents) = (Call::Jvp { targets: targets.len() }, pairs.into_iter().skip(targets.len()));
        Ok(Tensor::build_at(
            Operation::Call(call),
            targets.into_iter().chain(tangents).chain(results.tensors()).collect(),
            at,
        ))
    });
    results_of(&call.unwrap_or_else(Tensor::from), 0, results)
}

/// The tensors to differentiate `results` by. A declared tensor is the one that it declares, with all its uses.
pub(crate) fn reachable(results: &impl Tree, targets: &impl Tree, at: At) -> Result<Vec<Tensor>> {
    let mut targets = targets.tensors();
    for target in &mut targets {
        while let Operation::Declare { .. } = target.operation() {
            *target = target.node().operands[0].clone();
        }
    }
    Tensor::require_whole_history(&results.tensors(), &targets).map_err(|error| error.at(at))?;
    Ok(targets)
}

/// The tensors of `tree`, then those of `partners`, each of which must have the shape of its counterpart.
fn paired<T: Tree>(tree: &T, partners: &T, what: &str, reason: &'static str, at: At) -> Result<Vec<Tensor>> {
    let (mut tensors, partners) =
        (tree.tensors(), counterparts(tree, partners, what).map_err(|error| error.at(at))?);
    for (position, partner) in partners.into_iter().enumerate() {
        tensors.push(Tensor::build_at(
            Operation::Like(reason.into()),
            [partner.clone(), tensors[position].clone()].into(),
            at,
        ));
    }
    Ok(tensors)
}

/// The results of `call` from `first`, with the shapes and types of `like`.
pub(crate) fn results_of<T: Tree>(call: &Tensor, first: usize, like: &T) -> T {
    results(call, first, like, None)
}

/// As [`results_of`], after the leading batch axis of `sequence`.
pub(crate) fn stacked_results_of<T: Tree>(call: &Tensor, first: usize, like: &T, sequence: &Tensor) -> T {
    results(call, first, like, Some(sequence))
}

fn results<T: Tree>(call: &Tensor, first: usize, like: &T, sequence: Option<&Tensor>) -> T {
    if let Some(error) = call.error() {
        return failed(like, error.clone());
    }
    let (relation, mut position) =
        (if sequence.is_some() { Relation::Stacked } else { Relation::Same }, first);
    like.map(|model| {
        position += 1;
        let operands = [call, model].into_iter().chain(sequence).cloned().collect();
        Tensor::build_at(Operation::Result(position - 1, relation), operands, call.node().at)
    })
}
