//! Turns the kernels of a plan into steps that are ready to run.

use super::indexed::{CompiledIndexed, Transfer};
use super::loops::{CompiledNest, Compiler};
use super::pool::blocks_for;
use super::product::CompiledProduct;
use super::{Needs, Setup, sort};
use crate::cost::Machine;
use crate::ir::{Host, Kernel, Let, Loop, Prefix, Repeat, Sort, View};
use crate::options::Choices;
use crate::verify::GREATEST;

/// The least work that is worth a block, in nanoseconds.
const BLOCK_TIME: f64 = 2e3;

pub(super) struct Step {
    /// The position in the plan's listing.
    pub number: usize,
    pub action: Action,
}

pub(super) enum Action {
    Nest(Box<CompiledNest>),
    Product(Box<CompiledProduct>),
    Indexed(Box<CompiledIndexed>),
    Sort(Box<Sort>),
    Prefix(Box<Prefix>),
    Repeat {
        rounds: Loop,
        body: Vec<Step>,
    },
    /// A loop and its body as one kernel. The body is the step after this `number`.
    Rounds {
        number: usize,
        rounds: Loop,
        flag: Option<View>,
        nest: Box<CompiledNest>,
    },
    Let {
        cell: View,
        count: usize,
        body: Vec<Step>,
    },
    Parallel(Parallel),
    If {
        flag: View,
        then: Vec<Step>,
        otherwise: Vec<Step>,
    },
    While {
        flag: View,
        body: Vec<Step>,
    },
    Host(Host),
}

/// Directly nested parallel repeats, whose rounds are numbered together and are each one thread's work.
pub(super) struct Parallel {
    /// The position of the outermost in the plan's listing.
    pub number: usize,
    /// The outermost first.
    pub counts: Vec<usize>,
    pub rounds: usize,
    pub rounds_per_block: usize,
    pub body: Vec<Step>,
}

/// Turns kernels into steps.
pub(super) struct Preparer {
    choices: Choices,
    counters: Vec<usize>,
    /// Whether a parallel repeat encloses the kernel at hand, and whether one of several rounds does.
    in_parallel: bool,
    serial: bool,
    pub compiler: Compiler,
    /// The steps so far.
    pub count: usize,
    /// What the steps inside parallel repeats need.
    pub alone: Needs,
    /// What the others need.
    pub together: Needs,
}

impl Preparer {
    pub fn new(choices: Choices) -> Preparer {
        let (counters, compiler, alone, together) = Default::default();
        Preparer { choices, counters, in_parallel: false, serial: false, compiler, count: 0, alone, together }
    }

    pub fn steps(&mut self, kernels: &[Kernel]) -> Vec<Step> {
        kernels.iter().map(|kernel| self.step(kernel)).collect()
    }

    fn step(&mut self, kernel: &Kernel) -> Step {
        let number = self.count;
        self.count += 1;
        let Choices { instruction_set, generate_code, .. } = self.choices;
        let setup = Setup { instruction_set, generate_code, counters: &self.counters, serial: self.serial };
        let indexed = |indexed, transfer, compiler| {
            Action::Indexed(Box::new(CompiledIndexed::new(indexed, transfer, &setup, compiler)))
        };
        let action = match kernel {
            _ if let Some(nest) = self.compiler.add_loop(kernel, &setup) => {
                self.count += 1;
                let (rounds, flag) = match kernel {
                    Kernel::Repeat(repeat) => {
                        (Loop { extent: repeat.count, limit: repeat.limit.clone() }, None)
                    }
                    Kernel::While { flag, .. } => (1.into(), Some(flag.clone())),
                    _ => unreachable!("it is a loop"),
                };
                Action::Rounds { number, rounds, flag, nest: Box::new(nest) }
            }
            Kernel::Nest(nest) => Action::Nest(Box::new(self.compiler.add(nest, &setup))),
            Kernel::Product(product) => {
                Action::Product(Box::new(CompiledProduct::new(product, &setup, &mut self.compiler)))
            }
            Kernel::Gather(this) => indexed(this, Transfer::Gather, &mut self.compiler),
            Kernel::Scatter(this) => indexed(this, Transfer::Scatter, &mut self.compiler),
            Kernel::ScatterAdd(this) => indexed(this, Transfer::ScatterAdd, &mut self.compiler),
            Kernel::Sort(sort) => Action::Sort(Box::new(sort.flattened())),
            Kernel::Prefix(prefix) => Action::Prefix(Box::new(prefix.clone())),
            Kernel::Repeat(repeat) => self.repeat(repeat, number),
            &Kernel::Let(Let { ref cell, count, ref body }) => {
                self.counters.push(count);
                let body = self.steps(body);
                self.counters.pop();
                Action::Let { cell: cell.clone(), count, body }
            }
            Kernel::If { flag, then, otherwise } => {
                Action::If { flag: flag.clone(), then: self.steps(then), otherwise: self.steps(otherwise) }
            }
            Kernel::While { flag, body } => Action::While { flag: flag.clone(), body: self.steps(body) },
            Kernel::Host(host) => Action::Host(host.clone()),
        };
        let needs = match &action {
            Action::Nest(nest) => nest.needs(),
            Action::Product(product) => product.needs(),
            Action::Indexed(indexed) => indexed.needs(),
            Action::Sort(this) => sort::needs(this),
            _ => Needs::default(),
        };
        let most = if self.serial { &mut self.alone } else { &mut self.together };
        *most = most.max(needs);
        Step { number, action }
    }

    fn repeat(&mut self, repeat: &Repeat, number: usize) -> Action {
        let (mut counts, mut rounds, mut body) = (vec![repeat.count], repeat.count, &repeat.body);
        // Each thread has its own scratch, which would hide what a round of an outer repeat has put there.
        let shareable = repeat.parallel && !self.in_parallel;
        while let [Kernel::Repeat(inner)] = &body[..]
            && shareable
            && inner.parallel
            && let Some(more) = rounds.checked_mul(inner.count).filter(|&more| more as u128 <= GREATEST)
        {
            counts.push(inner.count);
            (rounds, body) = (more, &inner.body);
            self.count += 1;
        }
        let (outside, depth) = ((self.in_parallel, self.serial), self.counters.len());
        self.in_parallel |= shareable;
        self.serial |= shareable && rounds > 1;
        self.counters.extend(&counts);
        let steps = self.steps(body);
        self.counters.truncate(depth);
        (self.in_parallel, self.serial) = outside;
        if !shareable {
            return Action::Repeat {
                rounds: Loop { extent: repeat.count, limit: repeat.limit.clone() },
                body: steps,
            };
        }
        let time = rounds as f64 * Machine::typical(self.choices.instruction_set).time_of_all(body);
        let rounds_per_block = (rounds / blocks_for((time / BLOCK_TIME) as usize)).max(1);
        Action::Parallel(Parallel { number, counts, rounds, rounds_per_block, body: steps })
    }
}
