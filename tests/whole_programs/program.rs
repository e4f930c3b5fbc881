//! A program as data. Values are numbered in the order in which they come into scope.

use std::fmt;

use einfach::DType;

/// The book's rules of typing, written again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ty {
    Of(DType),
    Integer,
    Float,
}

impl Ty {
    pub fn dtype(self) -> DType {
        match self {
            Ty::Of(dtype) => dtype,
            Ty::Integer => DType::I32,
            Ty::Float => DType::F32,
        }
    }

    pub fn is_float(self) -> bool {
        self.dtype().is_float()
    }

    pub fn meet(self, other: Ty) -> Ty {
        use DType::*;
        match (self, other) {
            (Ty::Of(F16), Ty::Of(BF16)) | (Ty::Of(BF16), Ty::Of(F16)) => Ty::Of(F32),
            (Ty::Of(a), Ty::Of(b)) => {
                let order = [Bool, U8, I16, I32, I64, F16, BF16, F32, F64];
                Ty::Of(*order.iter().rfind(|&&dtype| dtype == a || dtype == b).unwrap())
            }
            (Ty::Float, other) | (other, Ty::Float) => other.floating(),
            (Ty::Integer, other) | (other, Ty::Integer) => other.numeric(),
        }
    }

    pub fn floating(self) -> Ty {
        if self.is_float() { self } else { Ty::Float }
    }

    pub fn numeric(self) -> Ty {
        if self == Ty::Of(DType::Bool) { Ty::Of(DType::I32) } else { self }
    }

    pub fn summed(self) -> Ty {
        if matches!(self, Ty::Of(DType::Bool | DType::U8 | DType::I16)) { Ty::Of(DType::I32) } else { self }
    }

    /// The type in a body, after a choice, or after work along an axis.
    pub fn passed(self) -> Ty {
        if self == Ty::Integer { Ty::Of(DType::I32) } else { self }
    }
}

/// A type, and the label of each axis: `a` or `b`.
#[derive(Clone, Debug, PartialEq)]
pub struct Kind {
    pub ty: Ty,
    pub axes: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Neg,
    Abs,
    Relu,
    Floor,
    Sin,
    Tanh,
    StopGradient,
    Cast,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Maximum,
    Less,
}

#[derive(Clone, Debug)]
pub enum Op {
    Number(f64),
    Range,
    Unary(Unary, usize),
    Binary(Binary, usize, usize),
    Select(usize, usize, usize),
    Einsum(Vec<usize>),
    Einmax(usize),
    /// These two work along the first axis.
    Cumsum(usize),
    Softmax(usize),
    /// Integers as `i32` positions along an axis of this label.
    Positions(usize, char),
    /// A table, whose first axis is indexed, and positions.
    Take(usize, usize),
    /// Also cells, and whether they are added.
    Put(usize, usize, usize, bool),
    Cond(usize, [Block; 2]),
    /// Carries and sequences. The block gives the carries first.
    Scan(Vec<usize>, Vec<usize>, Block),
    /// Carries, and a scalar whose magnitude, up to 3, is the number of rounds.
    While(Vec<usize>, usize, Block),
    Vmap(Vec<usize>, Block),
    Checkpoint(Block),
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    /// Each operation, and what it gives.
    pub steps: Vec<(Op, Vec<Kind>)>,
    pub results: Vec<usize>,
}

#[derive(Clone)]
pub struct Program {
    /// Those of `a` and `b`.
    pub sizes: [usize; 2],
    pub inputs: Vec<(Kind, Vec<f64>)>,
    pub body: Block,
    pub is_differentiable: bool,
}

impl Program {
    pub fn dims(&self, axes: &str) -> Vec<usize> {
        axes.bytes().map(|label| self.sizes[usize::from(label - b'a')]).collect()
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "sizes {:?}", self.sizes)?;
        self.inputs
            .iter()
            .try_for_each(|(kind, cells)| writeln!(f, "{kind:?} {:?}", &cells[..cells.len().min(12)]))?;
        self.body.steps.iter().try_for_each(|(op, kinds)| writeln!(f, "{op:?} gives {kinds:?}"))?;
        writeln!(f, "return {:?}", self.body.results)
    }
}
