//! Puts the kernels of each block where the block runs.

use einfach_kernels::ir::Kernel;

use super::common::draft::Draft;
use super::common::outline::{Block, Outline, Step};

pub(super) fn link(Outline { draft, mut blocks, steps }: Outline) -> Draft {
    let mut kernels = Vec::new();
    append(steps, &mut blocks, &mut kernels);
    Draft { kernels, ..draft }
}

fn append(steps: Vec<Step>, blocks: &mut [Block], kernels: &mut Vec<Kernel>) {
    for step in steps {
        match step {
            Step::Kernel(kernel) => kernels.push(kernel),
            Step::Block(block) => {
                for task in std::mem::take(&mut blocks[block].phases).into_iter().flatten() {
                    kernels.extend(task.kernels);
                    append(task.steps, blocks, kernels);
                }
            }
            Step::Control(mut kernel, bodies) => {
                for (body, steps) in kernel.bodies_mut().into_iter().zip(bodies) {
                    append(steps, blocks, body);
                }
                kernels.push(kernel);
            }
        }
    }
}
