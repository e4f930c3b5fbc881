//! The kernels of control flow and of host functions.

use einfach_kernels::DType;
use einfach_kernels::ir::{Access, Affine, Host, Kernel, Repeat, Var, View};

use super::Emitter;
use crate::graph::{Call, Graph};
use crate::passes::common::nests::{copy_cells, whole};

impl Emitter<'_> {
    pub(super) fn call(&mut self, call: &Call, inputs: &[View], results: &[View]) -> Vec<Kernel> {
        let mut kernels = Vec::new();
        match call {
            Call::Function { .. } => unreachable!("functions are inlined"),
            Call::Host(host) => {
                let (name, function) = (host.name.clone(), host.function.clone());
                kernels.push(Kernel::Host(Host {
                    name,
                    function,
                    inputs: inputs.to_vec(),
                    outputs: results.to_vec(),
                }));
            }
            Call::Cond { then, otherwise } => {
                let [then, otherwise] =
                    [then, otherwise].map(|branch| self.graph_into(branch, &inputs[1..], results));
                kernels.push(Kernel::If { flag: inputs[0].clone(), then, otherwise });
            }
            Call::While { test, body } => {
                self.assign(&inputs[..results.len()], results, &mut kernels);
                let arguments = [results, &inputs[results.len()..]].concat();
                let flag = [self.draft.temporary(DType::Bool, test.dims(test.outputs[0]))];
                kernels.extend(self.graph_into(test, &arguments, &flag));
                let body =
                    [self.graph_into(body, &arguments, results), self.graph_into(test, &arguments, &flag)]
                        .concat();
                let [flag] = flag;
                kernels.push(Kernel::While { flag, body });
            }
            &Call::Scan { ref body, carries, constants, steps, reverse } => {
                self.assign(&inputs[..carries], &results[..carries], &mut kernels);
                let counter = Affine::from(Var::Counter(self.depth));
                let step = if reverse { -counter + (steps as i64 - 1) } else { counter };
                let fixed = [&results[..carries], &inputs[carries..][..constants]].concat();
                let body =
                    self.round(body, &step, fixed, &inputs[carries + constants..], results.split_at(carries));
                kernels.extend((steps > 0).then_some(Kernel::Repeat(Repeat {
                    count: steps,
                    parallel: false,
                    body,
                })));
            }
        }
        kernels
    }

    /// One step of a scan. `arguments` are its carries and constants.
    fn round(
        &mut self,
        body: &Graph,
        step: &Affine,
        mut arguments: Vec<View>,
        sequences: &[View],
        (carries, stacked): (&[View], &[View]),
    ) -> Vec<Kernel> {
        let item = |sequence: &View| {
            let index =
                std::iter::once(step.clone()).chain(Affine::identity(sequence.dims.len() - 1)).collect();
            Access { view: sequence.clone(), index }
        };
        let (mut kernels, uses) = (Vec::new(), body.uses());
        for sequence in sequences {
            let view = self.draft.temporary(sequence.dtype, &sequence.dims[1..]);
            if uses[body.inputs[arguments.len()].0] > 0 {
                kernels.push(copy_cells(&view.dims, item(sequence), whole(&view)));
            }
            arguments.push(view);
        }
        self.depth += 1;
        let (work, results) = self.graph(body, &arguments, None);
        self.depth -= 1;
        kernels.extend(work);
        let (next, items) = results.split_at(carries.len());
        kernels.extend(
            items
                .iter()
                .zip(stacked)
                .map(|(view, sequence)| copy_cells(&view.dims, whole(view), item(sequence))),
        );
        self.assign(next, carries, &mut kernels);
        kernels
    }
}
