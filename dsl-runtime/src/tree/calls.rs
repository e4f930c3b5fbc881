//! Operations with several results, which take and give trees. Derivatives are among them.

use super::{AnyTree, Tree, counterparts, tensors_of};
use crate::error::At;
use crate::tensor::{Call, Operation, Relation};
use crate::{Result, Tensor};

/// The call whose results are like `targets`.
pub(crate) fn grad(result: &Tensor, targets: &dyn AnyTree, at: At) -> Tensor {
    reachable(result, targets, at).map_or_else(Tensor::from, |targets| {
        Tensor::build_at(
            Operation::Call(Call::Grad),
            [result.clone()].into_iter().chain(targets).collect(),
            at,
        )
    })
}

/// The call whose results are like `targets`.
pub(crate) fn vjp(results: &dyn AnyTree, targets: &dyn AnyTree, cotangents: &dyn AnyTree, at: At) -> Tensor {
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
    call.unwrap_or_else(Tensor::from)
}

/// The call whose results are like `results`.
pub(crate) fn jvp(results: &dyn AnyTree, targets: &dyn AnyTree, tangents: &dyn AnyTree, at: At) -> Tensor {
    let reason = "a tangent must have the shape of its target";
    let call = paired(targets, tangents, "the targets and their tangents", reason, at).and_then(|pairs| {
        let targets = reachable(results, targets, at)?;
        let (call, tangents) = (Call::Jvp { targets: targets.len() }, pairs.into_iter().skip(targets.len()));
        Ok(Tensor::build_at(
            Operation::Call(call),
            targets.into_iter().chain(tangents).chain(tensors_of(results)).collect(),
            at,
        ))
    });
    call.unwrap_or_else(Tensor::from)
}

/// The tensors to differentiate `results` by. A declared tensor is the one that it declares, with all its uses.
fn reachable(results: &dyn AnyTree, targets: &dyn AnyTree, at: At) -> Result<Vec<Tensor>> {
    let mut targets = tensors_of(targets);
    for target in &mut targets {
        while let Operation::Declare { .. } = target.operation() {
            *target = target.node().operands[0].clone();
        }
    }
    Tensor::require_whole_history(&tensors_of(results), &targets).map_err(|error| error.at(at))?;
    Ok(targets)
}

/// The tensors of `tree`, then those of `partners`, each of which must have the shape of its counterpart.
fn paired(
    tree: &dyn AnyTree,
    partners: &dyn AnyTree,
    what: &str,
    reason: &'static str,
    at: At,
) -> Result<Vec<Tensor>> {
    let (mut tensors, partners) =
        (tensors_of(tree), counterparts(tree, partners, what).map_err(|error| error.at(at))?);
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
    let mut next = first;
    like.map(|model| {
        next += 1;
        result(call, next - 1, model, sequence)
    })
}

fn result(call: &Tensor, position: usize, model: &Tensor, sequence: Option<&Tensor>) -> Tensor {
    let relation = if sequence.is_some() { Relation::Stacked } else { Relation::Same };
    let operands = [call, model].into_iter().chain(sequence).cloned().collect();
    Tensor::build_at(Operation::Result(position, relation), operands, call.node().at)
}
