//! Takes what is the same over a block of a sum out of it: `Σ x (a c + b)` is `a Σ x c + b Σ x`.
//!
//! The block is unrolled into the term, so the shifts that unpack its codes become constants.

use einfach_kernels::Sorting;
use einfach_kernels::ir::{Affine, Binary, Op, Term, Unary, Val};

use crate::graph::{Contraction, Graph, Id, cells};
use crate::passes::common::algebra;

/// The most points that are unrolled.
const MOST_POINTS: usize = 32;
/// The sums that a block is dealt into, so that no multiply-add waits for the one before.
const CHAINS: usize = 4;

/// Some loops, by their bits.
type Loops = u128;

fn loops_of<'a>(index: impl IntoIterator<Item = &'a Affine>) -> Loops {
    index.into_iter().flat_map(Affine::loops).fold(0, |loops, (own, _)| loops | 1 << own)
}

/// A contraction, and for each of its reads the number of the original's that has the same array.
struct Part {
    work: Contraction,
    arrays: Vec<usize>,
}

pub(super) struct Factored {
    whole: Part,
    /// The sum of `x` over each block, if there is a `b`. It counts as one more array of the original.
    sums: Option<Part>,
}

/// One step on the way from `c` to `a c + b`.
#[derive(Clone, Copy)]
struct Step {
    op: Binary,
    /// The operand that is the same over a block, and whether it comes first.
    fixed: Val,
    is_first: bool,
}

impl Factored {
    /// `sum` skips no point, and its read `codes` is the largest array of integers.
    pub fn of(sum: &Contraction, codes: usize) -> Option<Factored> {
        let &Op::Binary(Binary::Mul, left, right) = sum.term.op(sum.value) else { return None };
        (sum.loops.len() <= Loops::BITS as usize).then_some(())?;
        // For each value, the loops that it changes along, and whether it is made of the codes.
        let mut facts: Vec<(Loops, bool)> = Vec::new();
        for instr in &sum.term.instrs {
            let own = match &instr.op {
                &Op::Read(read) => (loops_of(&sum.reads[read]), read == codes),
                Op::Index(index) => (loops_of([index]), false),
                _ => (0, false),
            };
            let operands = instr.op.operands().map(|operand| facts[operand.0]);
            facts.push(operands.fold(own, |a, b| (a.0 | b.0, a.1 || b.1)));
        }
        let (mut code, x) = if facts[left.0].1 { (left, right) } else { (right, left) };

        // Vectors run along the codes' last axis, so that stays a loop.
        let last = sum.reads[codes].iter().rfind(|axis| axis.loops().next().is_some());
        let (mut free, mut steps) = (facts[code.0].0 & !loops_of(&sum.write) & !loops_of(last), Vec::new());
        while let &Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul), a, b) = sum.term.op(code) {
            let (is_first, fixed, rest) = if facts[a.0].1 { (false, b, a) } else { (true, a, b) };
            if facts[fixed.0].1 || free & !facts[fixed.0].0 == 0 {
                break;
            }
            steps.push(Step { op, fixed, is_first });
            (free, code) = (free & !facts[fixed.0].0, rest);
        }
        let mut block = Vec::from_iter((0..sum.loops.len()).filter(|own| free >> own & 1 == 1));
        block.order_by(|&own| sum.loops[own]);
        let points = |block: &[usize]| cells(&Vec::from_iter(block.iter().map(|&own| sum.loops[own])));
        while points(&block) > MOST_POINTS {
            block.pop();
        }
        (points(&block) > 1).then_some(())?;
        // The cells of one byte come one after another.
        block.order_by(|&own| loops_of(&sum.reads[codes]) >> own & 1);

        let (mut term, mut reads, mut chains) = (Term::default(), Vec::new(), Vec::<Val>::new());
        let mut values = Vec::new();
        for number in 0..points(&block) {
            let (mut point, mut rest) = (Affine::identity(sum.loops.len()), number);
            for &own in &block {
                point[own] = Affine::constant((rest % sum.loops[own]) as i64);
                rest /= sum.loops[own];
            }
            let read = |term: &mut Term, read: usize| {
                let dtype =
                    sum.term.instrs.iter().find(|it| it.op == Op::Read(read)).expect("it is read").dtype;
                let index = Affine::compose_all(&sum.reads[read], &point);
                algebra::add(term, Op::Read(algebra::intern(&mut reads, (read, index))), dtype)
            };
            values = algebra::splice(&mut term, &sum.term, |axis| axis.compose(&point), read);
            let (code, x) = (values[code.0], values[x.0]);
            match chains.get_mut(number % CHAINS) {
                Some(chain) => *chain = term.fma(code, x, *chain),
                None => chains.push(term.binary(Binary::Mul, code, x)),
            }
        }
        let total = chains.into_iter().reduce(|a, b| term.binary(Binary::Add, a, b))?;
        let (a, b) = coefficients(
            &mut term,
            total,
            steps.iter().rev().map(|it| Step { fixed: values[it.fixed.0], ..*it }),
        );
        let mut value = algebra::times(&mut term, total, a);
        let sums = b.map(|b| {
            let kept = Vec::from_iter(
                (0..sum.loops.len()).filter(|own| facts[x.0].0 >> own & 1 == 1 && !block.contains(own)),
            );
            let mut sums = Contraction { value: x, wanted: Vec::new(), ..sum.clone() };
            sums.select_loops(&[&kept[..], &block].concat());
            sums.write = Affine::identity(kept.len());
            let of_block = term.read(reads.len(), term.dtype(total));
            reads.push((sum.reads.len(), Affine::of_loops(&kept)));
            value = term.fma(b, of_block, value);
            Part::pruned(sums, (0..sum.reads.len()).collect())
        });

        let (arrays, reads) = reads.into_iter().unzip();
        let mut whole = Contraction { term, value, reads, ..sum.clone() };
        block.iter().for_each(|&own| whole.loops[own] = 1);
        Some(Factored { whole: Part::pruned(whole, arrays), sums })
    }

    /// Adds the nodes, given the inputs and the dimensions of the original.
    pub fn build(&self, graph: &mut Graph, inputs: &[Id], dims: &[usize]) -> Id {
        let sums =
            self.sums.iter().map(|sums| sums.build(graph, inputs, &sums.work.loops[..sums.work.write.len()]));
        let inputs = Vec::from_iter(inputs.iter().copied().chain(sums));
        self.whole.build(graph, &inputs, dims)
    }
}

/// `a` and `b`, in the type of `like`, from the steps that follow `c`.
fn coefficients(term: &mut Term, like: Val, steps: impl Iterator<Item = Step>) -> (Val, Option<Val>) {
    let (mut a, mut b) = (term.number(like, 1.0), None);
    for Step { op, fixed, is_first } in steps {
        if op == Binary::Mul {
            (a, b) = (algebra::times(term, a, fixed), b.map(|b| algebra::times(term, b, fixed)));
            continue;
        }
        let mut negated = |value| algebra::add(term, Op::Unary(Unary::Neg, value), term.dtype(value));
        let fixed = if op == Binary::Sub && !is_first { negated(fixed) } else { fixed };
        if op == Binary::Sub && is_first {
            (a, b) = (negated(a), b.map(negated));
        }
        b = Some(b.map_or(fixed, |b| term.binary(Binary::Add, b, fixed)));
    }
    (a, b)
}

impl Part {
    fn pruned(mut work: Contraction, arrays: Vec<usize>) -> Part {
        let used = work.term.prune([&mut work.value], arrays.len());
        let mut is_used = used.iter();
        work.reads.retain(|_| is_used.next() == Some(&true));
        Part { work, arrays: crate::graph::chosen(&arrays, &used) }
    }

    fn build(&self, graph: &mut Graph, inputs: &[Id], dims: &[usize]) -> Id {
        graph.contract(self.work.clone(), self.arrays.iter().map(|&array| inputs[array]).collect(), dims)
    }
}
