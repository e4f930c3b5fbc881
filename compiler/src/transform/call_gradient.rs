//! The gradients of control flow and of functions. A body runs again in the backward pass, so that a scan keeps
//! only its carries.

use super::vjp::{Cotangents, NoGradient};
use crate::graph::{Call, Graph, Id, Primitive, chosen};

/// The inverse of [`chosen`].
fn spread(items: &[Id], mask: &[bool]) -> Vec<Option<Id>> {
    let mut items = items.iter().copied();
    mask.iter().map(|&chosen| if chosen { items.next() } else { None }).collect()
}

/// The cotangents that there are, and the mask that [`spread`]s them again.
fn present(cotangents: &[Option<Id>]) -> (Vec<Id>, Vec<bool>) {
    (cotangents.iter().flatten().copied().collect(), cotangents.iter().map(Option::is_some).collect())
}

impl Graph {
    /// The cotangents of the `wanted` inputs of the call `id`, given those of its results.
    pub(super) fn call_vjp(
        &mut self,
        id: Id,
        call: &Call,
        cotangents: &[Option<Id>],
        wanted: &[bool],
    ) -> Cotangents {
        let inputs = self.node(id).inputs.clone();
        match call {
            Call::While { .. } => Err(NoGradient::WhileLoop),
            Call::Host(host) => Err(NoGradient::Host(host.name.clone())),
            Call::Scan { .. } => self.scan_vjp(id, call, cotangents, wanted),
            Call::Function { body, backward: None } => {
                let fresh: Vec<Id> =
                    inputs.iter().map(|&input| self.push_like(Primitive::Barrier, input)).collect();
                Ok(spread(&self.rerun(body, &fresh, cotangents, wanted)?, wanted))
            }
            Call::Function { backward: Some(backward), .. } => {
                let results = self.results(id);
                let cotangents = self.or_zeros(cotangents, &results);
                Ok(self
                    .inline(backward, &[inputs, results, cotangents].concat())
                    .into_iter()
                    .map(Some)
                    .collect())
            }
            Call::Cond { then, otherwise } => {
                let (given, mask) = present(cotangents);
                let arguments = [&inputs[1..], &given].concat();
                let [then, otherwise] = [then, otherwise].map(|body| {
                    let (mut branch, own) = Graph::with_inputs(&self.array_types(&arguments));
                    let (own, given) = own.split_at(body.inputs.len());
                    branch.outputs = branch.rerun(body, own, &spread(given, &mask), &wanted[1..])?;
                    Ok(branch)
                });
                Ok(spread(&self.cond(inputs[0], then?, otherwise?, &arguments), wanted))
            }
        }
    }

    fn or_zeros(&mut self, cotangents: &[Option<Id>], of: &[Id]) -> Vec<Id> {
        cotangents
            .iter()
            .zip(of)
            .map(|(cotangent, &id)| cotangent.unwrap_or_else(|| self.zeros_like(id)))
            .collect()
    }

    /// Runs `body` on distinct arguments, and returns the cotangents of the `wanted` ones.
    fn rerun(
        &mut self,
        body: &Graph,
        arguments: &[Id],
        cotangents: &[Option<Id>],
        wanted: &[bool],
    ) -> Result<Vec<Id>, NoGradient> {
        let results = self.inline(body, arguments);
        let seeds: Vec<_> = results
            .into_iter()
            .zip(cotangents)
            .filter_map(|(result, given)| Some((result, (*given)?)))
            .collect();
        let targets = chosen(arguments, wanted);
        let found = self.vjp(&seeds, &targets)?;
        Ok(self.or_zeros(&found, &targets))
    }

    /// For the body of a scan: the `wanted` arguments, and the carries that come to depend on them in a later step.
    fn with_later_carries(&self, wanted: &[bool], carries: usize) -> Vec<bool> {
        let (mut wanted, next) = (wanted.to_vec(), &self.outputs[..carries]);
        loop {
            let varying = self.varying(next.iter().copied(), &chosen(&self.inputs, &wanted));
            let is_new = |&carry: &usize| !wanted[carry] && varying.contains(&next[carry]);
            let new: Vec<usize> = (0..carries).filter(is_new).collect();
            if new.is_empty() {
                return wanted;
            }
            new.into_iter().for_each(|carry| wanted[carry] = true);
        }
    }

    /// A scan the other way, which carries the cotangents of the carries and the sums for the constants.
    fn scan_vjp(&mut self, id: Id, call: &Call, cotangents: &[Option<Id>], wanted: &[bool]) -> Cotangents {
        let &Call::Scan { ref body, carries, constants, steps, reverse, .. } = call else {
            unreachable!("a scan")
        };
        let (inputs, results, fixed) = (self.node(id).inputs.clone(), self.results(id), carries + constants);
        let history = &results[results.len() - carries..];
        let wanted = body.with_later_carries(wanted, carries);
        let (smooth, summed) = (&wanted[..carries], &wanted[carries..fixed]);

        let of_carries = self.or_zeros(&chosen(cotangents, smooth), &chosen(&inputs, smooth));
        let sums = self.array_types(&chosen(&inputs[carries..], summed));
        let sums: Vec<Id> = sums.iter().map(|(dtype, dims)| self.zeros(dtype.arithmetic(), dims)).collect();
        let (of_sequences, given) = present(&cotangents[carries..]);
        let carried = [&of_carries[..], &sums].concat();
        let sequences = [history, &inputs[fixed..], &of_sequences].concat();

        let types = [
            self.array_types(&carried),
            self.array_types(&inputs[carries..fixed]),
            self.item_types(&sequences),
        ]
        .concat();
        let (mut step, own) = Graph::with_inputs(&types);
        let (own_carried, own) = own.split_at(carried.len());
        let (own_constants, own) = own.split_at(constants);
        let (own_history, own) = own.split_at(carries);
        let (own_items, own_given) = own.split_at(inputs.len() - fixed);
        let seeds = [spread(own_carried, smooth), spread(own_given, &given)].concat();
        step.outputs =
            step.rerun(body, &[own_history, own_constants, own_items].concat(), &seeds, &wanted)?;
        for (sum, &so_far) in own_carried.iter().enumerate().skip(of_carries.len()) {
            let part = step.widen(step.outputs[sum]);
            step.outputs[sum] = step.add(so_far, part);
        }

        let found = self.scan(step, &carried, &inputs[carries..fixed], &sequences, steps, !reverse);
        let narrowed = found
            .into_iter()
            .zip(chosen(&inputs, &wanted))
            .map(|(found, input)| self.cast(found, self.dtype(input)));
        Ok(spread(&narrowed.collect::<Vec<_>>(), &wanted))
    }
}
