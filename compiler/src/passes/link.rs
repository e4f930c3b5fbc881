//! Puts the kernels of each section where the section runs, and each kernel that names lengths inside a let for each.

use einfach_kernels::DType;
use einfach_kernels::ir::{Kernel, Let, Place, Var, View};
use rustc_hash::FxHashMap;

use super::common::algebra::intern;
use super::common::draft::Draft;
use super::common::lifetimes::each_kernel;
use super::common::outline::{Outline, Section, Step};
use crate::graph::length::{as_length, lengths_in};

pub(super) fn link(Outline { draft, sections, steps }: Outline) -> Draft {
    let (mut linker, mut kernels) = (Linker { sections, lengths: &draft.lengths }, Vec::new());
    linker.append(steps, 0, &mut kernels);
    Draft { kernels, ..draft }
}

struct Linker<'a> {
    sections: Vec<Section>,
    lengths: &'a FxHashMap<usize, usize>,
}

impl Linker<'_> {
    /// `depth` repeats stand around `kernels`.
    fn append(&mut self, steps: Vec<Step>, depth: usize, kernels: &mut Vec<Kernel>) {
        for step in steps {
            match step {
                Step::Kernel(kernel) => kernels.push(self.with_lengths(kernel, depth)),
                Step::Section(section) => {
                    for task in std::mem::take(&mut self.sections[section].phases).into_iter().flatten() {
                        kernels
                            .extend(task.kernels.into_iter().map(|kernel| self.with_lengths(kernel, depth)));
                        self.append(task.steps, depth, kernels);
                    }
                }
                Step::Control(mut kernel, bodies) => {
                    let inner = depth + usize::from(matches!(kernel, Kernel::Repeat(_)));
                    for (body, steps) in kernel.bodies_mut().into_iter().zip(bodies) {
                        self.append(steps, inner, body);
                    }
                    kernels.push(self.with_lengths(kernel, depth));
                }
            }
        }
    }

    fn with_lengths(&self, mut kernel: Kernel, depth: usize) -> Kernel {
        if self.lengths.is_empty() {
            return kernel;
        }
        let (mut named, whole) = (Vec::new(), std::slice::from_mut(&mut kernel));
        each_kernel(whole, &mut |inner| {
            inner.visit_own_indices(&mut |index| {
                lengths_in(index).for_each(|length| _ = intern(&mut named, length))
            })
        });
        let renamed = |var| match (var, as_length(var)) {
            (_, Some(length)) => Var::Counter(depth + named.iter().take_while(|&&own| own != length).count()),
            (Var::Counter(own), _) if own >= depth => Var::Counter(own + named.len()),
            _ => var,
        };
        each_kernel(whole, &mut |inner| {
            inner.visit_own_indices(&mut |index| *index = index.substitute(|var| renamed(var).into()))
        });
        named.iter().rev().fold(kernel, |kernel, &length| {
            let cell = View::dense(Place::Workspace, length, DType::I32, &[]);
            Kernel::Let(Let { cell, count: self.lengths[&length] + 1, body: vec![kernel] })
        })
    }
}
