//! Writing a scalar term as ordinary arithmetic.

#![expect(missing_docs, reason = "most methods are the step of the same name")]

use std::cell::RefCell;
use std::ops;

use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, Binary, Compare, Op, Scalar, Term, Unary, Val};

use super::{Graph, Id};

/// A value in a term that is being written. A number beside it takes its type.
#[derive(Clone, Copy)]
pub struct Cell<'t> {
    term: &'t RefCell<Term>,
    value: Val,
}

/// Appends to `term` what `function` makes of the `N` values.
pub fn write<const N: usize>(
    term: &mut Term,
    values: &[Val],
    function: impl for<'t> FnOnce([Cell<'t>; N]) -> Cell<'t>,
) -> Val {
    let shared = RefCell::new(std::mem::take(term));
    let result = function(std::array::from_fn(|at| Cell { term: &shared, value: values[at] })).value;
    *term = shared.into_inner();
    result
}

/// A cell, or a number that takes the type of a cell.
pub trait Operand<'t>: Copy {
    fn beside(self, other: Cell<'t>) -> Cell<'t>;
}

impl<'t> Operand<'t> for Cell<'t> {
    fn beside(self, _: Cell<'t>) -> Cell<'t> {
        self
    }
}

impl<'t> Operand<'t> for f64 {
    fn beside(self, other: Cell<'t>) -> Cell<'t> {
        other.constant(Scalar::from_f64(other.dtype(), self))
    }
}

impl<'t> Operand<'t> for i64 {
    fn beside(self, other: Cell<'t>) -> Cell<'t> {
        other.constant(Scalar::from_i128(other.dtype(), self.into()))
    }
}

impl<'t> Cell<'t> {
    pub(crate) fn new(term: &'t RefCell<Term>, value: Val) -> Cell<'t> {
        Cell { term, value }
    }

    pub(crate) fn value(self) -> Val {
        self.value
    }

    fn then(self, step: impl FnOnce(&mut Term) -> Val) -> Cell<'t> {
        Cell { term: self.term, value: step(&mut self.term.borrow_mut()) }
    }

    pub fn dtype(self) -> DType {
        self.term.borrow().dtype(self.value)
    }

    pub fn constant(self, scalar: Scalar) -> Cell<'t> {
        self.then(|term| term.constant(scalar))
    }

    /// The number that this is, if it is a constant.
    pub fn as_number(self) -> Option<f64> {
        self.term.borrow().as_const(self.value).map(Scalar::to_f64)
    }

    /// A number of this cell's type.
    pub fn like(self, number: impl Operand<'t>) -> Cell<'t> {
        number.beside(self)
    }

    /// The value of an index expression of the axes.
    pub fn index(self, index: Affine, dtype: DType) -> Cell<'t> {
        self.then(|term| term.index(index, dtype))
    }

    pub fn cast(self, dtype: DType) -> Cell<'t> {
        self.then(|term| term.cast(self.value, dtype))
    }

    pub fn bitcast(self, dtype: DType) -> Cell<'t> {
        self.then(|term| term.push(Op::Bitcast(self.value), dtype))
    }

    pub fn unary(self, op: Unary) -> Cell<'t> {
        self.then(|term| term.unary(op, self.value))
    }

    pub fn binary(self, op: Binary, other: impl Operand<'t>) -> Cell<'t> {
        let other = other.beside(self);
        self.then(|term| term.binary(op, self.value, other.value))
    }

    pub(crate) fn compare(self, op: Compare, other: impl Operand<'t>) -> Cell<'t> {
        let other = other.beside(self);
        self.then(|term| term.compare(op, self.value, other.value))
    }

    pub fn eq(self, other: impl Operand<'t>) -> Cell<'t> {
        self.compare(Compare::Eq, other)
    }

    pub fn ne(self, other: impl Operand<'t>) -> Cell<'t> {
        self.compare(Compare::Ne, other)
    }

    pub fn lt(self, other: impl Operand<'t>) -> Cell<'t> {
        self.compare(Compare::Lt, other)
    }

    pub fn le(self, other: impl Operand<'t>) -> Cell<'t> {
        self.compare(Compare::Le, other)
    }

    pub fn gt(self, other: impl Operand<'t>) -> Cell<'t> {
        other.beside(self).lt(self)
    }

    pub fn is_nan(self) -> Cell<'t> {
        self.ne(self)
    }

    pub fn fma(self, factor: impl Operand<'t>, addend: impl Operand<'t>) -> Cell<'t> {
        let (factor, addend) = (factor.beside(self), addend.beside(self));
        self.then(|term| term.fma(self.value, factor.value, addend.value))
    }

    /// `then` where this bool holds, else `otherwise`.
    pub fn select(self, then: Cell<'t>, otherwise: Cell<'t>) -> Cell<'t> {
        self.then(|term| term.select(self.value, then.value, otherwise.value))
    }

    /// The odd function that is `positive_half` from 0 on. Unlike one made with `abs`, it has a slope at 0.
    pub fn odd(self, positive_half: impl FnOnce(Cell<'t>) -> Cell<'t>) -> Cell<'t> {
        let sign = self.like(1).unless(self.lt(0), -1);
        sign * positive_half(sign * self)
    }

    /// This cell, but `replacement` where `condition` holds.
    pub fn unless(self, condition: Cell<'t>, replacement: impl Operand<'t>) -> Cell<'t> {
        condition.select(replacement.beside(self), self)
    }
}

macro_rules! methods {
    ($($method:ident $op:ident),*) => {
        impl<'t> Cell<'t> {
            $(pub fn $method(self) -> Cell<'t> {
                self.unary(Unary::$op)
            })*
        }
    };
}

methods!(abs Abs, sqrt Sqrt, exp Exp, expm1 ExpM1, log Log, log1p Log1p, sin Sin, cos Cos, atan Atan, sigmoid Sigmoid);

macro_rules! operators {
    ($($name:ident $method:ident $op:ident),*) => {$(
        impl<'t, R: Operand<'t>> ops::$name<R> for Cell<'t> {
            type Output = Cell<'t>;

            fn $method(self, other: R) -> Cell<'t> {
                self.binary(Binary::$op, other)
            }
        }

        impl<'t> ops::$name<Cell<'t>> for f64 {
            type Output = Cell<'t>;

            fn $method(self, other: Cell<'t>) -> Cell<'t> {
                self.beside(other).binary(Binary::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr);

impl<'t> ops::Neg for Cell<'t> {
    type Output = Cell<'t>;

    fn neg(self) -> Cell<'t> {
        self.unary(Unary::Neg)
    }
}

impl<'t> ops::Not for Cell<'t> {
    type Output = Cell<'t>;

    fn not(self) -> Cell<'t> {
        self.unary(Unary::Not)
    }
}

/// A pointwise `function` of operands that have `dims` or no axes.
pub fn map<const N: usize>(
    graph: &mut Graph,
    dims: &[usize],
    operands: [Id; N],
    function: impl for<'t> FnOnce([Cell<'t>; N]) -> Cell<'t>,
) -> Id {
    graph.map(dims, &operands, |term, cells| write(term, cells, function))
}
