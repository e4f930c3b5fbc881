//! The kernels of control flow and of host functions.

use einfach_kernels::DType;
use einfach_kernels::ir::{Access, Affine, Host, Kernel, Repeat, Var, View};

use super::Emitter;
use crate::graph::{Call, Graph, Id, Primitive};
use crate::passes::common::forms::is_product;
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
            &Call::Scan { ref body, carries, constants, steps, ref limit, reverse } => {
                self.assign(&inputs[..carries], &results[..carries], &mut work);
                let (carried, stacked) = results.split_at(carries);
                let (constants, sequences) = inputs[carries..].split_at(constants);
                let scan = Scan { body, fusion: fusion(0), constants, sequences, stacked };
                let length = limit.clone().unwrap_or(Affine::constant(steps as i64));
                let step = |count: Affine| if reverse { length.clone() - count + -1 } else { count };
                // A second step can write the carry in place, where the first could only be copied there.
                let least = self.machine.caches[0] / 2;
                let together = if limit.is_none() && steps >= 4 && shifts_large_carry(body, carries, least) {
                    2
                } else {
                    1
                };
                let first = Affine::from(Var::Counter(self.depth)) * together as i64;
                if steps >= together {
                    self.depth += 1;
                    let each = (0..together).map(|next| step(first.clone() + next as i64));
                    let round = self.steps_of(&scan, each, carried);
                    self.depth -= 1;
                    let repeat = Repeat {
                        count: steps / together,
                        limit: limit.clone(),
                        parallel: false,
                        body: Vec::new(),
                    };
                    work.push(Step::Control(Kernel::Repeat(repeat), vec![round]));
                }
                let left =
                    (steps / together * together..steps).map(|count| step(Affine::constant(count as i64)));
                work.extend(self.steps_of(&scan, left, carried));
            }
        }
        Task::control(work, &self.outline.sections)
    }

    /// The steps of a scan that have these numbers, from and to the `carried` views.
    fn steps_of(
        &mut self,
        scan: &Scan,
        numbers: impl Iterator<Item = Affine>,
        carried: &[View],
    ) -> Vec<Step> {
        let (mut work, mut carries, uses) = (Vec::new(), carried.to_vec(), scan.body.uses());
        for number in numbers {
            let item = |sequence: &View| {
                let index = std::iter::once(number.clone()).chain(Affine::identity(sequence.dims.len() - 1));
                Access { view: sequence.clone(), index: index.collect() }
            };
            let mut arguments = [&carries, scan.constants].concat();
            for sequence in scan.sequences {
                let view = self.outline.draft.temporary(sequence.dtype, &sequence.dims[1..]);
                if uses[scan.body.inputs[arguments.len()].0] > 0 {
                    work.push(Step::Kernel(copy_cells(&view.dims, item(sequence), whole(&view))));
                }
                arguments.push(view);
            }
            carries = self.section(scan.body, scan.fusion, &arguments, None, &mut work);
            let items = carries.split_off(carried.len());
            let stack = |(view, sequence): (&View, _)| copy_cells(&view.dims, whole(view), item(sequence));
            work.extend(items.iter().zip(scan.stacked).map(stack).map(Step::Kernel));
        }
        if carries != carried {
            self.assign(&carries, carried, &mut work);
        }
        work
    }
}

struct Scan<'a> {
    body: &'a Graph,
    fusion: &'a Fusion,
    constants: &'a [View],
    sequences: &'a [View],
    stacked: &'a [View],
}

/// Whether a body is loops alone, and reads a carry of over `least_bytes` at other cells than it computes, as a stencil does.
fn shifts_large_carry(body: &Graph, carries: usize, least_bytes: usize) -> bool {
    let uses = body.uses();
    let live = || body.ids().filter(|id| uses[id.0] > 0);
    let is_large_carry =
        |input: &Id| body.inputs[..carries].contains(input) && body.bytes(*input) > least_bytes;
    let shifts = |id: Id| {
        let reads =
            body.contraction(id).into_iter().flat_map(|it| it.reads.iter().zip(&body.node(id).inputs));
        reads
            .filter(|(_, input)| is_large_carry(input))
            .flat_map(|(index, _)| index)
            .any(|it| it.offset != 0 || it.terms().len() > 1)
    };
    live().any(shifts)
        && !live().any(|id| is_product(body, id) || matches!(body.node(id).primitive, Primitive::Call(_)))
}
