//! The kernels of control flow and of host functions.

use einfach_kernels::DType;
use einfach_kernels::ir::{Access, Affine, Host, Kernel, Repeat, Var, View};

use super::Emitter;
use crate::graph::{Call, Graph};
use crate::passes::common::nests::{copy_cells, whole};
use crate::passes::common::outline::{Step, Task};
use crate::passes::fuse::Fusion;

impl Emitter {
    /// `fusion` gives the choice for each body by its number.
    pub(super) fn call<'a>(
        &mut self,
        call: &Call,
        fusion: impl Fn(usize) -> &'a Fusion,
        inputs: &[View],
        results: &[View],
    ) -> Task {
        let mut work = Vec::new();
        match call {
            Call::Function { .. } => unreachable!("functions are inlined"),
            Call::Host(host) => {
                let (name, function) = (host.name.clone(), host.function.clone());
                let (inputs, outputs) = (inputs.to_vec(), results.to_vec());
                return Task::new(vec![Kernel::Host(Host { name, function, inputs, outputs })]);
            }
            Call::Cond { then, otherwise } => {
                let branches = [(then, 0), (otherwise, 1)]
                    .map(|(branch, number)| self.section_into(branch, fusion(number), &inputs[1..], results));
                let choice = Kernel::If { flag: inputs[0].clone(), then: Vec::new(), otherwise: Vec::new() };
                work.push(Step::Control(choice, branches.into()));
            }
            Call::While { test, body } => {
                self.assign(&inputs[..results.len()], results, &mut work);
                let arguments = [results, &inputs[results.len()..]].concat();
                let flag = [self.outline.draft.temporary(DType::Bool, test.dims(test.outputs[0]))];
                work.extend(self.section_into(test, fusion(0), &arguments, &flag));
                let mut round = self.section_into(body, fusion(1), &arguments, results);
                round.extend(self.section_into(test, fusion(0), &arguments, &flag));
                let [flag] = flag;
                work.push(Step::Control(Kernel::While { flag, body: Vec::new() }, vec![round]));
            }
            &Call::Scan { ref body, carries, constants, steps, reverse } => {
                self.assign(&inputs[..carries], &results[..carries], &mut work);
                if steps > 0 {
                    let counter = Affine::from(Var::Counter(self.depth));
                    let step = if reverse { -counter + (steps as i64 - 1) } else { counter };
                    let fixed = [&results[..carries], &inputs[carries..][..constants]].concat();
                    let sequences = &inputs[carries + constants..];
                    let round =
                        self.round(body, fusion(0), &step, fixed, sequences, results.split_at(carries));
                    let repeat = Repeat { count: steps, limit: None, parallel: false, body: Vec::new() };
                    work.push(Step::Control(Kernel::Repeat(repeat), vec![round]));
                }
            }
        }
        Task::control(work, &self.outline.sections)
    }

    /// One step of a scan. `arguments` are its carries and constants.
    fn round(
        &mut self,
        body: &Graph,
        fusion: &Fusion,
        step: &Affine,
        mut arguments: Vec<View>,
        sequences: &[View],
        (carries, stacked): (&[View], &[View]),
    ) -> Vec<Step> {
        let item = |sequence: &View| {
            let index =
                std::iter::once(step.clone()).chain(Affine::identity(sequence.dims.len() - 1)).collect();
            Access { view: sequence.clone(), index }
        };
        let (mut work, uses) = (Vec::new(), body.uses());
        for sequence in sequences {
            let view = self.outline.draft.temporary(sequence.dtype, &sequence.dims[1..]);
            if uses[body.inputs[arguments.len()].0] > 0 {
                work.push(Step::Kernel(copy_cells(&view.dims, item(sequence), whole(&view))));
            }
            arguments.push(view);
        }
        self.depth += 1;
        let results = self.section(body, fusion, &arguments, None, &mut work);
        self.depth -= 1;
        let (next, items) = results.split_at(carries.len());
        work.extend(
            items
                .iter()
                .zip(stacked)
                .map(|(view, sequence)| Step::Kernel(copy_cells(&view.dims, whole(view), item(sequence)))),
        );
        self.assign(next, carries, &mut work);
        work
    }
}
