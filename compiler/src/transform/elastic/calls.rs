//! Control flow over arrays that are laid out for a capacity. Every body takes the numbers too.

use super::{Array, Builder, Size, Target};
use crate::graph::{Call, Graph, Id};

type Sizes = Vec<Vec<Size>>;

fn sizes_of(arrays: &[Array]) -> Sizes {
    arrays.iter().map(|array| array.sizes.clone()).collect()
}

impl Builder<'_> {
    /// A body whose arguments have these sizes, with the numbers after the `first` of them, and the sizes of its results.
    fn body(&mut self, source: &Graph, sizes: &[Vec<Size>], first: usize) -> Option<(Graph, Sizes)> {
        let (mut target, mut arguments) = (Target::default(), Vec::new());
        for position in 0..=sizes.len() {
            if position == first {
                target.take_numbers(self.capacities);
            }
            arguments.extend(
                sizes.get(position).map(|sizes| target.input(source.dtype(source.inputs[position]), sizes)),
            );
        }
        let results = self.copy(&mut target, source, &arguments)?;
        target.graph.outputs = results.iter().map(|result| result.id).collect();
        Some((target.graph, sizes_of(&results)))
    }

    pub(super) fn call(&mut self, target: &mut Target, call: &Call, inputs: &[Array]) -> Option<Vec<Array>> {
        let mut sizes = sizes_of(inputs);
        let (call, first, results) = match call {
            Call::Host(_) => return None,
            Call::Function { body, .. } => return self.copy(target, body, inputs),
            Call::Cond { then, otherwise } => {
                let ((then, results), (otherwise, others)) =
                    (self.body(then, &sizes[1..], 0)?, self.body(otherwise, &sizes[1..], 0)?);
                (Call::Cond { then, otherwise }, 1, Some(results).filter(|results| *results == others)?)
            }
            Call::While { test, body } => {
                let ((test, _), (body, results)) =
                    (self.body(test, &sizes, sizes.len())?, self.body(body, &sizes, sizes.len())?);
                (
                    Call::While { test, body },
                    sizes.len(),
                    Some(results).filter(|results| sizes.starts_with(results))?,
                )
            }
            &Call::Scan { ref body, carries, constants, steps, reverse, .. } => {
                let steps = self.size(steps);
                sizes[carries + constants..]
                    .iter_mut()
                    .all(|sequence| sequence.remove(0) == steps)
                    .then_some(())?;
                let (body, mut results) = self.body(body, &sizes, carries)?;
                (results[..carries] == sizes[..carries]).then_some(())?;
                results[carries..].iter_mut().for_each(|item| item.insert(0, steps));
                let (constants, limit) =
                    (constants + target.numbers.len(), steps.varies().then(|| steps.end()));
                (
                    Call::Scan { body, carries, constants, steps: steps.capacity, limit, reverse },
                    carries,
                    results,
                )
            }
        };
        let mut ids: Vec<Id> = inputs.iter().map(|input| input.id).collect();
        ids.splice(first..first, target.numbers.iter().copied());
        Some(
            target
                .graph
                .call(call, ids)
                .into_iter()
                .zip(results)
                .map(|(id, sizes)| Array { id, sizes })
                .collect(),
        )
    }
}
