//! A graph's work as sections of tasks, which passes may reorder and join. Each body of control flow is a section.

use einfach_kernels::ir::Kernel;
use rustc_hash::FxHashMap;

use super::draft::{Draft, buffer};
use super::lifetimes::each_kernel;
use super::nests::as_copy;
use crate::graph::length::lengths_in;

#[derive(Default)]
pub struct Outline {
    /// The buffers. It has no kernels yet.
    pub draft: Draft,
    pub sections: Vec<Section>,
    /// The whole work.
    pub steps: Vec<Step>,
}

/// The tasks of one graph.
pub struct Section {
    /// They run in order, and no task leaves its phase.
    pub phases: Vec<Vec<Task>>,
    /// The buffers that are read after the section.
    pub results: Vec<usize>,
    /// The number of repeats around it.
    pub depth: usize,
}

/// Work whose order is settled.
pub enum Step {
    Kernel(Kernel),
    /// The section of this number.
    Section(usize),
    /// A loop or a branch that is still empty, and what goes in each of its bodies.
    Control(Kernel, Vec<Vec<Step>>),
}

/// Work that runs together. No other task of its section writes a buffer that this one writes.
#[derive(Default)]
pub struct Task {
    pub kernels: Vec<Kernel>,
    /// The work of a loop or a branch, which has no `kernels`.
    pub steps: Vec<Step>,
    pub reads: Vec<usize>,
    pub writes: Vec<usize>,
    /// The buffers that it copies in order to update them. A copy goes away only if the other readers come first.
    pub updates: Vec<usize>,
}

/// What a pass knows of the tasks that it rewrites.
pub struct Surroundings<'a> {
    /// The buffers that are read after all the tasks.
    pub results: &'a [usize],
    /// The number of repeats around them.
    pub depth: usize,
    pub draft: &'a mut Draft,
}

impl Outline {
    /// Replaces the tasks of each phase by what `pass` makes of them.
    pub fn rewrite(&mut self, pass: impl Fn(Vec<Task>, Surroundings) -> Vec<Task>) {
        for Section { phases, results, depth } in &mut self.sections {
            let mut results = results.clone();
            for tasks in phases.iter_mut().rev() {
                let around = Surroundings { results: &results, depth: *depth, draft: &mut self.draft };
                *tasks = pass(std::mem::take(tasks), around);
                results.extend(tasks.iter().flat_map(|task| &task.reads));
            }
        }
    }

    /// Replaces each task of one kernel by a task for each of the kernels that `rule` makes of it, if it applies.
    pub fn replace_kernels(&mut self, rule: &Rule) {
        self.rewrite(|tasks, around| {
            let mut rewritten = Vec::with_capacity(tasks.len());
            for task in tasks {
                match task.only_kernel().and_then(|kernel| rule(kernel, around.draft)) {
                    Some(kernels) => {
                        rewritten.extend(kernels.into_iter().map(|kernel| Task::new(vec![kernel])))
                    }
                    None => rewritten.push(task),
                }
            }
            rewritten
        });
    }
}

type Rule<'a> = dyn Fn(&Kernel, &mut Draft) -> Option<Vec<Kernel>> + 'a;

impl Task {
    pub fn new(mut kernels: Vec<Kernel>) -> Task {
        let mut task = Task::default();
        kernels.iter_mut().for_each(|kernel| task.note_kernel(kernel));
        let updates = copied(kernels.iter().take(kernels.len().saturating_sub(1)));
        Task { kernels, updates, ..task.tidied() }
    }

    /// A loop or a branch, whose bodies are among `sections`.
    pub fn control(mut steps: Vec<Step>, sections: &[Section]) -> Task {
        let mut task = Task::default();
        task.note_steps(&mut steps, sections);
        let updates = copied(
            steps.iter().map_while(|step| if let Step::Kernel(kernel) = step { Some(kernel) } else { None }),
        );
        Task { steps, updates, ..task.tidied() }
    }

    pub fn only_kernel(&self) -> Option<&Kernel> {
        if let [kernel] = &self.kernels[..] { Some(kernel) } else { None }
    }

    fn note_kernel(&mut self, kernel: &mut Kernel) {
        each_kernel(std::slice::from_mut(kernel), &mut |inner| {
            inner.visit_own_indices(&mut |index| self.reads.extend(lengths_in(index)))
        });
        kernel.visit_views(&mut |view, written| {
            if written { &mut self.writes } else { &mut self.reads }.push(buffer(view))
        });
    }

    fn note_steps(&mut self, steps: &mut [Step], sections: &[Section]) {
        for step in steps {
            match step {
                Step::Kernel(kernel) => self.note_kernel(kernel),
                Step::Section(section) => {
                    for task in sections[*section].phases.iter().flatten() {
                        self.reads.extend(&task.reads);
                        self.writes.extend(&task.writes);
                    }
                }
                Step::Control(kernel, bodies) => {
                    self.note_kernel(kernel);
                    bodies.iter_mut().for_each(|body| self.note_steps(body, sections));
                }
            }
        }
    }

    fn tidied(mut self) -> Task {
        for buffers in [&mut self.reads, &mut self.writes] {
            buffers.sort_unstable();
            buffers.dedup();
        }
        self.reads.retain(|read| self.writes.binary_search(read).is_err());
        self
    }
}

/// The sources of the copies that `kernels` start with.
fn copied<'a>(kernels: impl Iterator<Item = &'a Kernel>) -> Vec<usize> {
    kernels.map_while(as_copy).map(|(from, _)| buffer(from)).collect()
}

/// How many tasks read each buffer. A result counts as one more.
pub fn count_readers(tasks: &[Task], results: &[usize]) -> FxHashMap<usize, usize> {
    let mut readers = FxHashMap::default();
    tasks
        .iter()
        .flat_map(|task| &task.reads)
        .chain(results)
        .for_each(|&read| *readers.entry(read).or_default() += 1);
    readers
}
