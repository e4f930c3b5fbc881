//! Puts the kernels of each section where the section runs.

use einfach_kernels::ir::Kernel;

use super::common::draft::Draft;
use super::common::outline::{Outline, Section, Step};

pub(super) fn link(Outline { draft, mut sections, steps }: Outline) -> Draft {
    let mut kernels = Vec::new();
    append(steps, &mut sections, &mut kernels);
    Draft { kernels, ..draft }
}

fn append(steps: Vec<Step>, sections: &mut [Section], kernels: &mut Vec<Kernel>) {
    for step in steps {
        match step {
            Step::Kernel(kernel) => kernels.push(kernel),
            Step::Section(section) => {
                for task in std::mem::take(&mut sections[section].phases).into_iter().flatten() {
                    kernels.extend(task.kernels);
                    append(task.steps, sections, kernels);
                }
            }
            Step::Control(mut kernel, bodies) => {
                for (body, steps) in kernel.bodies_mut().into_iter().zip(bodies) {
                    append(steps, sections, body);
                }
                kernels.push(kernel);
            }
        }
    }
}
