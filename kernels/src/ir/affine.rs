//! Affine index expressions.

use std::ops::{Add, Mul, Neg, Sub};

use smallvec::SmallVec;

/// A variable of an index expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Var {
    /// The position of a loop of the kernel itself.
    Loop(usize),
    /// The counter of an enclosing [`Repeat`](super::Repeat) or [`Let`](super::Let); the outermost is 0. Known only at run time.
    Counter(usize),
}

/// `offset + Σ coefficient × variable`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Affine {
    /// The value where every variable is 0.
    pub offset: i64,
    /// Sorted by variable, with no zero coefficient, so that equal expressions compare equal.
    terms: SmallVec<[(Var, i64); 2]>,
}

impl Affine {
    /// An expression without variables.
    pub fn constant(offset: i64) -> Affine {
        Affine { offset, terms: SmallVec::new() }
    }

    /// The position of one loop.
    pub fn of_loop(index: usize) -> Affine {
        Var::Loop(index).into()
    }

    /// The index map that gives each axis one of these loops.
    pub fn of_loops(loops: &[usize]) -> Vec<Affine> {
        loops.iter().copied().map(Affine::of_loop).collect()
    }

    /// The index map that gives each of `rank` axes the loop of the same number.
    pub fn identity(rank: usize) -> Vec<Affine> {
        (0..rank).map(Affine::of_loop).collect()
    }

    /// Each of `count` loops, once only those in `order` are kept, in that order. The others are 0.
    pub fn renumbering(order: &[usize], count: usize) -> Vec<Affine> {
        let mut old = vec![Affine::default(); count];
        order.iter().enumerate().for_each(|(new, &index)| old[index] = Affine::of_loop(new));
        old
    }

    /// The row-major position of the cell at `index`, in an array of `dims`.
    pub fn row_major(index: &[Affine], dims: &[usize]) -> Affine {
        index
            .iter()
            .zip(dims)
            .fold(Affine::default(), |outer, (index, &size)| outer * size as i64 + index.clone())
    }

    /// The variables and their coefficients.
    pub fn terms(&self) -> &[(Var, i64)] {
        &self.terms
    }

    /// The loops that this depends on, and their coefficients.
    pub fn loops(&self) -> impl Iterator<Item = (usize, i64)> + '_ {
        self.terms.iter().filter_map(|&(var, coefficient)| match var {
            Var::Loop(index) => Some((index, coefficient)),
            Var::Counter(_) => None,
        })
    }

    /// The coefficient of `var`, which is 0 if it does not occur.
    pub fn coefficient(&self, var: Var) -> i64 {
        self.terms.iter().find(|term| term.0 == var).map_or(0, |term| term.1)
    }

    /// The loop that this is, if it is nothing more.
    pub fn as_loop(&self) -> Option<usize> {
        match (self.offset, &self.terms[..]) {
            (0, &[(Var::Loop(index), 1)]) => Some(index),
            _ => None,
        }
    }

    /// Replaces every variable by an expression.
    pub fn substitute(&self, mut with: impl FnMut(Var) -> Affine) -> Affine {
        self.terms.iter().fold(Affine::constant(self.offset), |sum, &(var, factor)| sum + with(var) * factor)
    }

    /// Replaces loop `i` by `loops[i]`, and keeps the counters.
    pub fn compose(&self, loops: &[Affine]) -> Affine {
        self.substitute(|var| match var {
            Var::Loop(index) => loops[index].clone(),
            Var::Counter(_) => var.into(),
        })
    }

    /// [`compose`](Affine::compose) for each axis of an index map.
    pub fn compose_all(index: &[Affine], loops: &[Affine]) -> Vec<Affine> {
        index.iter().map(|axis| axis.compose(loops)).collect()
    }

    /// The value at one point.
    pub fn eval(&self, mut position: impl FnMut(Var) -> i64) -> i64 {
        self.terms.iter().fold(self.offset, |sum, &(var, coefficient)| sum + coefficient * position(var))
    }

    /// The least and the greatest value, where each variable runs from 0 to below its extent.
    pub fn range(&self, mut extent: impl FnMut(Var) -> usize) -> (i128, i128) {
        let start = i128::from(self.offset);
        self.terms.iter().fold((start, start), |(least, greatest), &(var, coefficient)| {
            let reach = i128::from(coefficient) * extent(var).saturating_sub(1) as i128;
            (least.saturating_add(reach.min(0)), greatest.saturating_add(reach.max(0)))
        })
    }
}

impl From<Var> for Affine {
    fn from(var: Var) -> Affine {
        Affine { offset: 0, terms: smallvec::smallvec![(var, 1)] }
    }
}

impl Add for Affine {
    type Output = Affine;

    fn add(mut self, other: Affine) -> Affine {
        self.offset += other.offset;
        for (var, coefficient) in other.terms {
            match self.terms.binary_search_by_key(&var, |term| term.0) {
                Ok(at) => self.terms[at].1 += coefficient,
                Err(at) => self.terms.insert(at, (var, coefficient)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }
}

impl Add<i64> for Affine {
    type Output = Affine;

    fn add(mut self, offset: i64) -> Affine {
        self.offset += offset;
        self
    }
}

impl Mul<i64> for Affine {
    type Output = Affine;

    fn mul(mut self, factor: i64) -> Affine {
        self.offset *= factor;
        self.terms.iter_mut().for_each(|term| term.1 *= factor);
        self.terms.retain(|term| term.1 != 0);
        self
    }
}

impl Neg for Affine {
    type Output = Affine;

    fn neg(self) -> Affine {
        self * -1
    }
}

impl Sub for Affine {
    type Output = Affine;

    fn sub(self, other: Affine) -> Affine {
        self + -other
    }
}

/// The condition `0 <= index < size`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Bound {
    /// The expression that is tested.
    pub index: Affine,
    /// The first value that is too large.
    pub size: usize,
}

impl Bound {
    /// Whether the condition holds at every point.
    pub fn always_holds(&self, extent: impl FnMut(Var) -> usize) -> bool {
        let (least, greatest) = self.index.range(extent);
        least >= 0 && greatest < self.size as i128
    }
}
