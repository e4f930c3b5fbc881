//! Graphs as data, so that a test can hand one to the solver in any order.

use std::cell::RefCell;
use std::ops::{Add, Mul};

use einfach_shape_inference::{Computed, Conflict, Error, Kind, Shape, ShapeRules, Solver, Spec};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

#[derive(Clone, Debug)]
pub enum Op {
    Known(Shape),
    Wrapped(Vec<usize>),
    Parameter(String),
    Open,
    Stretch,
    Reshape,
    Pointwise,
    Apply,
    Stack(Kind),
    Spec(Spec),
    Declare(Spec),
    Reverse,
}

#[derive(Clone, Debug, Default)]
pub struct Graph(pub RefCell<Vec<(Op, Vec<usize>)>>);

#[derive(Clone, Copy)]
pub struct T<'g>(&'g Graph, pub usize);

/// A computed shape: the output row backwards.
struct Reverse;

impl Computed for Reverse {
    fn ranks(&self, operands: &[[usize; 3]]) -> Result<[usize; 3], Error> {
        Ok(operands[0])
    }

    fn shape(&self, operands: &[Shape]) -> Result<Shape, Error> {
        let row: Vec<usize> = operands[0].row(Kind::Output).iter().rev().copied().collect();
        Ok(operands[0].with_row(Kind::Output, &row))
    }
}

pub fn seeded(seed: u64) -> TestRng {
    TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4))
}

pub fn below(rng: &mut TestRng, bound: usize) -> usize {
    rng.next_u32() as usize % bound
}

impl Graph {
    pub fn add(&self, op: Op, operands: &[usize]) -> T<'_> {
        self.0.borrow_mut().push((op, operands.into()));
        T(self, self.0.borrow().len() - 1)
    }

    pub fn known(&self, shape: &str) -> T<'_> {
        self.add(Op::Known(shape.parse().unwrap()), &[])
    }

    pub fn wrap(&self, dims: &[usize]) -> T<'_> {
        self.add(Op::Wrapped(dims.into()), &[])
    }

    pub fn params<const N: usize>(&self, names: [&str; N]) -> [T<'_>; N] {
        names.map(|name| self.add(Op::Parameter(name.into()), &[]))
    }

    pub fn open(&self) -> T<'_> {
        self.add(Op::Open, &[])
    }

    pub fn number(&self) -> T<'_> {
        self.known("")
    }

    /// A random order in which operands still come before their users.
    pub fn shuffled(&self, rng: &mut TestRng) -> Vec<usize> {
        let nodes = self.0.borrow();
        let mut order = Vec::new();
        while order.len() < nodes.len() {
            let is_ready = |n: &usize| !order.contains(n) && nodes[*n].1.iter().all(|x| order.contains(x));
            let ready: Vec<usize> = (0..nodes.len()).filter(is_ready).collect();
            order.push(ready[below(rng, ready.len())]);
        }
        order
    }

    /// The origin of each operation is its number.
    pub fn solve_in(&self, order: &[usize]) -> Result<Vec<Shape>, Conflict> {
        let nodes = self.0.borrow();
        let mut solver = Solver::new();
        let mut ids = vec![None; nodes.len()];
        for &at in order {
            let x: Vec<_> = nodes[at].1.iter().map(|&operand| ids[operand].unwrap()).collect();
            ids[at] = Some(match &nodes[at].0 {
                Op::Known(shape) => solver.known(shape, at),
                Op::Wrapped(dims) => solver.wrapped(dims, at),
                Op::Parameter(name) => solver.parameter(name, at),
                Op::Open => solver.open("the random tensor", at),
                Op::Stretch => solver.stretch(x[0], at),
                Op::Reshape => solver.reshape(x[0], at),
                Op::Pointwise => solver.pointwise(&x, at),
                Op::Apply => solver.apply(x[0], x[1], at),
                Op::Stack(kind) => solver.stack(*kind, &x, at),
                Op::Spec(spec) => solver.spec(spec, &x, at),
                Op::Reverse => solver.computed(&Reverse, &x, at),
                Op::Declare(declaration) => {
                    let scope = solver.scope();
                    solver.declare(x[0], declaration, scope, at);
                    x[0]
                }
            });
        }
        let solution = solver.solve()?;
        Ok(ids.into_iter().map(|id| solution.shape(id.unwrap()).clone()).collect())
    }

    pub fn solve(&self) -> Result<Vec<Shape>, Conflict> {
        self.solve_in(&(0..self.0.borrow().len()).collect::<Vec<_>>())
    }
}

pub fn spec<'g>(text: &str, operands: &[T<'g>]) -> T<'g> {
    operands[0].0.add(Op::Spec(text.parse().unwrap()), &operands.iter().map(|x| x.1).collect::<Vec<_>>())
}

impl<'g> T<'g> {
    pub fn then(self, op: Op) -> T<'g> {
        self.0.add(op, &[self.1])
    }

    /// Any pointwise function of one operand.
    pub fn map(self) -> T<'g> {
        self.then(Op::Pointwise)
    }

    pub fn apply(self, x: T) -> T<'g> {
        self.0.add(Op::Apply, &[self.1, x.1])
    }

    pub fn declared(self, shape: &str) -> T<'g> {
        self.then(Op::Declare(Spec::parse_declaration(shape).unwrap()))
    }
}

impl<'g> Add for T<'g> {
    type Output = T<'g>;

    fn add(self, other: T<'g>) -> T<'g> {
        self.0.add(Op::Pointwise, &[self.1, other.1])
    }
}

impl<'g> Mul for T<'g> {
    type Output = T<'g>;

    fn mul(self, other: T<'g>) -> T<'g> {
        self.add(other)
    }
}
