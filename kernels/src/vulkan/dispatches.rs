//! A plan as dispatches of shaders.
//!
//! A branch is decided on the device. Its dispatches take their sizes from *gates* in memory, and a small launch
//! before them sets those of the side not taken to 0. Only loops that test a flag, and host functions, stall.

use rustc_hash::FxHashMap;

use super::bundles::bundles;
use super::generate::{Generator, Launch, Member, Refusal, Touch};
use super::limits::Limits;
use super::shader::{Address, Code, FIRST_COUNTER, PUSH_WORDS};
use crate::ir::{
    Access, Affine, Compare, Host, Kernel, Let, Nest, Place, Plan, Product, Repeat, Scalar, Store, Term, View,
};
use crate::{DType, Sorting};

/// Kernels put their partial results one after another, so that they need not wait for each other, up to so many bytes.
const MOST_PARTIALS: usize = 16 << 20;

/// The size of a dispatch in three dimensions, and then the first of them for when its branch is taken.
pub type Gate = [u32; 4];

/// A launch, cut into dispatches that no limit of size or time objects to.
pub struct Task {
    /// The number of its code.
    pub code: usize,
    /// Where its addresses start in the table.
    pub table: usize,
    pub touches: Vec<Touch>,
    pub groups: u32,
    /// The most groups in one dispatch.
    pub batch: u32,
    /// Whether its dispatches use the same memory, so that each waits for the last.
    pub takes_turns: bool,
    /// The work of one group.
    pub work: u64,
    /// The gate of its first dispatch, if it is in a branch. Those of the others follow.
    pub gate: Option<usize>,
}

impl Task {
    /// The first group and the number of groups of each dispatch.
    pub fn dispatches(&self) -> impl Iterator<Item = (u32, u32)> + '_ {
        (0..self.groups)
            .step_by(self.batch as usize)
            .map(|first| (first, self.batch.min(self.groups - first)))
    }
}

/// A dispatch, a loop, a branch or a call of the host.
pub struct Step {
    /// The kernels that it does work of.
    pub parts: Vec<Part>,
    /// Whether the host must wait for the device in it.
    pub stalls: bool,
    /// The number of dispatches that recording it takes.
    pub dispatches: usize,
    pub action: Action,
}

/// The work of one kernel in a step.
#[derive(Clone, Copy)]
pub struct Part {
    /// The kernel's position in the plan's listing, and the number of this among its launches.
    pub number: (usize, usize),
    /// Its share of the step's work.
    pub share: f64,
}

pub enum Action {
    Launch(Task),
    Repeat {
        count: usize,
        body: Vec<Step>,
    },
    /// `decide` sets the gates, unless the step stalls.
    If {
        flag: View,
        decide: Vec<Task>,
        then: Vec<Step>,
        otherwise: Vec<Step>,
    },
    While {
        flag: View,
        body: Vec<Step>,
    },
    Host(Host),
}

#[derive(Default)]
pub struct Dispatches {
    pub steps: Vec<Step>,
    /// The number of kernels, those in bodies included.
    pub kernels: usize,
    /// Each distinct shader.
    pub codes: Vec<Code>,
    /// What the table of addresses points to.
    pub table: Vec<Address>,
    /// They lie in one more output than the plan has.
    pub gates: Vec<Gate>,
    /// Where the scratch starts in the workspace.
    pub scratch: usize,
    /// The size of the workspace, with the scratch and the partial results of launches.
    pub workspace: usize,
}

struct Preparer<'a> {
    limits: &'a Limits,
    rank_of: &'a dyn Fn(&Product, &[usize]) -> usize,
    dispatches: Dispatches,
    numbers: FxHashMap<Code, usize>,
    counts: Vec<usize>,
    /// For each counter, its cell if it is a let's.
    cells: Vec<Option<View>>,
    gates: Place,
    is_gated: bool,
    /// Where partial results start in the workspace, and where those of the next kernel do.
    partials: usize,
    free: usize,
}

impl Dispatches {
    /// `rank_of` chooses the blocks of a product, inside repeats of these counts.
    pub fn new(
        plan: &Plan,
        limits: &Limits,
        rank_of: &dyn Fn(&Product, &[usize]) -> usize,
    ) -> Result<Dispatches, Refusal> {
        let scratch = limits.place(plan.workspace, plan.scratch)?;
        let free = scratch + plan.scratch;
        let mut preparer = Preparer {
            limits,
            rank_of,
            dispatches: Dispatches { scratch, workspace: free, ..Dispatches::default() },
            numbers: FxHashMap::default(),
            counts: Vec::new(),
            cells: Vec::new(),
            gates: Place::Output(plan.outputs.len()),
            is_gated: false,
            partials: free,
            free,
        };
        let steps = preparer.steps(&plan.kernels)?;
        let mut codes: Vec<(Code, usize)> = preparer.numbers.into_iter().collect();
        codes.order_by(|entry| entry.1);
        Ok(Dispatches {
            steps,
            codes: codes.into_iter().map(|entry| entry.0).collect(),
            ..preparer.dispatches
        })
    }
}

impl Preparer<'_> {
    fn steps(&mut self, kernels: &[Kernel]) -> Result<Vec<Step>, Refusal> {
        let (mut steps, mut waiting) = (Vec::new(), Vec::new());
        for kernel in kernels {
            match self.launches(kernel)? {
                Some(members) => {
                    waiting.extend(members.into_iter().map(|member| (self.dispatches.kernels, member)));
                    self.dispatches.kernels += count_all(std::slice::from_ref(kernel));
                }
                None => {
                    self.dispatch(std::mem::take(&mut waiting), &mut steps);
                    steps.push(self.control(kernel)?);
                }
            }
        }
        self.dispatch(waiting, &mut steps);
        Ok(steps)
    }

    /// Appends the steps of launches, each of which comes with the number of its kernel.
    fn dispatch(&mut self, launches: Vec<(usize, Member)>, steps: &mut Vec<Step>) {
        for bundle in bundles(&Vec::from_iter(launches.iter().map(|it| &it.1.launch))) {
            let members = Vec::from_iter(bundle.iter().map(|&at| &launches[at].1));
            let joined = (members.len() > 1).then(|| self.generator().bundle(&members)).flatten();
            let sets = match &joined {
                Some(launch) => vec![(launch, &bundle[..])],
                None => members.iter().map(|member| &member.launch).zip(bundle.chunks(1)).collect(),
            };
            for (launch, set) in sets {
                let work = |&at: &usize| {
                    launches[at].1.launch.work as f64 * f64::from(launches[at].1.launch.groups.max(1))
                };
                let all: f64 = set.iter().map(work).sum();
                let part = |at: &usize| Part {
                    number: (launches[*at].0, launches[*at].1.number),
                    share: work(at) / all,
                };
                let task = self.accept(launch);
                let (parts, dispatches) = (set.iter().map(part).collect(), task.dispatches().count());
                steps.push(Step { parts, stalls: false, dispatches, action: Action::Launch(task) });
            }
        }
    }

    fn control(&mut self, kernel: &Kernel) -> Result<Step, Refusal> {
        let (number, stalls) = (self.dispatches.kernels, stalls(kernel));
        self.dispatches.kernels += 1;
        let action = match kernel {
            Kernel::Repeat(repeat) => {
                Action::Repeat { count: repeat.count, body: self.counted(repeat.count, None, &repeat.body)? }
            }
            // Each shader of the body loads the cell for itself.
            Kernel::Let(Let { cell, count, body }) => {
                Action::Repeat { count: 1, body: self.counted(*count, Some(cell.clone()), body)? }
            }
            Kernel::If { flag, then, otherwise } => {
                let (was_gated, first) = (self.is_gated, self.dispatches.gates.len());
                self.is_gated = !stalls;
                let (then, middle) = (self.steps(then)?, self.dispatches.gates.len());
                let (otherwise, end) = (self.steps(otherwise)?, self.dispatches.gates.len());
                self.is_gated = was_gated;
                let decision =
                    Kernel::Nest(self.decision(flag, first, middle, if stalls { first } else { end }));
                let members = self.launches(&decision)?.unwrap_or_default();
                let decide = members.iter().map(|member| self.accept(&member.launch)).collect();
                Action::If { flag: flag.clone(), decide, then, otherwise }
            }
            Kernel::While { flag, body } => Action::While { flag: flag.clone(), body: self.steps(body)? },
            Kernel::Host(host) => {
                let views =
                    host.inputs.iter().chain(&host.outputs).filter(|view| view.place == Place::Workspace);
                for view in views {
                    self.limits.check_span(&(view.start..view.start + view.cells() * view.dtype.size()))?;
                }
                Action::Host(host.clone())
            }
            _ => unreachable!("any other kernel has launches"),
        };
        let of_tasks = |tasks: &[Task]| tasks.iter().map(|task| task.dispatches().count()).sum::<usize>();
        let dispatches = match &action {
            Action::Repeat { count, body } => dispatch_count(body).saturating_mul(*count),
            Action::If { decide, then, otherwise, .. } => dispatch_count(then)
                .saturating_add(dispatch_count(otherwise))
                .saturating_add(of_tasks(decide)),
            _ => 0,
        };
        Ok(Step { parts: vec![Part { number: (number, 0), share: 1.0 }], stalls, dispatches, action })
    }

    /// The steps of a body that has one more counter, which is in `cell` or else counts rounds.
    fn counted(&mut self, count: usize, cell: Option<View>, body: &[Kernel]) -> Result<Vec<Step>, Refusal> {
        const DEEPEST: usize = PUSH_WORDS - FIRST_COUNTER;
        if self.counts.len() == DEEPEST || count > u32::MAX as usize {
            return Err(format!("runs loops of at most {} rounds, nested at most {DEEPEST} deep", u32::MAX));
        }
        self.counts.push(count);
        self.cells.push(cell);
        let body = self.steps(body);
        self.counts.pop();
        self.cells.pop();
        body
    }

    fn generator(&self) -> Generator<'_> {
        Generator::new(self.limits, &self.counts, &self.cells, self.free)
    }

    /// `None` for control flow and the host, unless it is a parallel repeat that can be one launch.
    fn launches<'k>(&mut self, kernel: &'k Kernel) -> Result<Option<Vec<Member<'k>>>, Refusal> {
        let (mut generator, never_runs) = (self.generator(), self.counts.contains(&0));
        match kernel {
            // Rounds are recorded before the device knows any limit.
            Kernel::Repeat(Repeat { limit: Some(_), .. }) => return Err("runs no repeat with a limit".into()),
            Kernel::Repeat(repeat) if repeat.parallel && !never_runs && generator.fuse(repeat) => {}
            _ if !kernel.bodies().is_empty() || matches!(kernel, Kernel::Host(_)) => return Ok(None),
            _ if never_runs => {}
            _ => {
                if let Kernel::Product(product) = kernel {
                    generator.rank = (self.rank_of)(product, &self.counts);
                }
                generator.kernel(kernel)?;
            }
        }
        let (Generator { launches, free: end, rank, .. }, free) = (generator, self.free);
        self.dispatches.workspace = self.dispatches.workspace.max(end);
        self.free = if end - self.partials > MOST_PARTIALS { self.partials } else { end };
        let member = |(number, launch)| Member { kernel, free, rank, number, launch };
        Ok(Some(launches.into_iter().enumerate().map(member).collect()))
    }

    fn accept(&mut self, launch: &Launch) -> Task {
        let (dispatches, next) = (&mut self.dispatches, self.numbers.len());
        let most = launch.slots.unwrap_or(usize::MAX).min(self.limits.groups);
        let mut task = Task {
            code: *self.numbers.entry(launch.code.clone()).or_insert(next),
            table: dispatches.table.len(),
            touches: launch.touches.clone(),
            groups: launch.groups,
            batch: (self.limits.work / launch.work).clamp(1, most as u64) as u32,
            takes_turns: launch.slots.is_some(),
            work: launch.work,
            gate: self.is_gated.then_some(dispatches.gates.len()),
        };
        dispatches.table.extend(&launch.addresses);
        if let Some(first) = task.gate {
            dispatches.gates.extend(task.dispatches().map(|(_, groups)| [0, 1, 1, groups]));
            let bytes = first * size_of::<Gate>()..dispatches.gates.len() * size_of::<Gate>();
            task.touches.push(Touch { place: self.gates, bytes, writes: false });
        }
        task
    }

    /// Opens the gates from `first` to `middle` if the flag holds, and else those from there to `end`, and shuts the
    /// others. That includes the gates of inner branches, whose own decisions are among what is gated.
    fn decision(&self, flag: &View, first: usize, middle: usize, end: usize) -> Nest {
        let view = View::dense(self.gates, first * size_of::<Gate>(), DType::U32, &[end - first, 4]);
        let word =
            |word| Access { view: view.clone(), index: vec![Affine::of_loop(0), Affine::constant(word)] };
        let flag = Access { view: flag.clone(), index: vec![Affine::default(); flag.dims.len()] };
        let mut term = Term::default();
        let (holds, groups) = (term.read(0, DType::Bool), term.read(1, DType::U32));
        let gate = term.index(Affine::of_loop(0), DType::U32);
        let [zero, of_then] =
            [0, middle - first].map(|n| term.constant(Scalar::from_i128(DType::U32, n as i128)));
        let is_of_then = term.compare(Compare::Lt, gate, of_then);
        let is_open = term.compare(Compare::Eq, holds, is_of_then);
        let value = term.select(is_open, groups, zero);
        let stores = vec![Store { access: word(0), value, fold: None, accumulate: false }];
        Nest {
            loops: vec![(end - first).into()],
            kept: 1,
            reads: vec![flag, word(3)],
            bounds: Vec::new(),
            term,
            stores,
        }
    }
}

/// The number of dispatches that recording these steps takes.
pub fn dispatch_count(steps: &[Step]) -> usize {
    steps.iter().fold(0, |sum, step| sum.saturating_add(step.dispatches))
}

fn count_all(kernels: &[Kernel]) -> usize {
    kernels.iter().map(|kernel| 1 + kernel.bodies().into_iter().map(count_all).sum::<usize>()).sum()
}

fn stalls(kernel: &Kernel) -> bool {
    matches!(kernel, Kernel::While { .. } | Kernel::Host(_))
        || kernel.bodies().into_iter().flatten().any(stalls)
}
