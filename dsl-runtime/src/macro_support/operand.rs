//! Handing a variable to an operator: a clone if it has one, and else the value itself, as in plain Rust.

use std::borrow::Cow;
use std::ops;

use super::{AsTensor, Probe};
use crate::Tensor;

/// A clone of a place, or its value if it has none.
///
/// For a clone the second arm is dead code, in which the borrow checker sees no move. A closure would still capture
/// the place by value, so this is only for places that are not captured.
#[doc(hidden)]
#[macro_export]
macro_rules! __einfach_cloned_or_moved {
    ($place:expr) => {
        match $crate::macro_support::probe(&$place).try_clone(&$place) {
            ::core::result::Result::Ok(clone) => clone,
            #[allow(unreachable_code)]
            ::core::result::Result::Err(moves) => {
                moves.go_on();
                $place
            }
        }
    };
}

/// The proof that a value cannot be cloned, for a type that can.
pub enum NeverMoves {}

impl NeverMoves {
    /// Makes what follows dead code.
    pub fn go_on(self) -> ! {
        match self {}
    }
}

/// The proof that a value cannot be cloned.
pub struct Moves;

impl Moves {
    /// Lets what follows run.
    pub fn go_on(self) {}
}

impl<T: Clone> Probe<0, T> {
    /// The clone.
    #[inline(always)]
    pub fn try_clone(&self, value: &T) -> Result<T, NeverMoves> {
        Ok(value.clone())
    }

    /// A variable that a closure borrows.
    pub fn lend(&self, value: T) -> Lent<T> {
        Lent(value)
    }
}

impl<T> Probe<1, T> {
    /// No clone.
    pub fn try_clone(&self, _: &T) -> Result<T, Moves> {
        Err(Moves)
    }

    /// A variable that a closure takes.
    pub fn lend(&self, value: T) -> Given<T> {
        Given(value)
    }
}

/// A variable whose only use is as an operand in a closure.
#[derive(Clone, Copy)]
pub struct Lent<T>(T);

impl<T: Clone> Lent<T> {
    /// A clone.
    pub fn operand(&self) -> T {
        self.0.clone()
    }
}

/// As [`Lent`], for a value that cannot be cloned.
pub struct Given<T>(T);

impl<T> Given<T> {
    /// The value.
    pub fn operand(self) -> T {
        self.0
    }
}

/// `Clone`, with advice for where the macro needs it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cloned; to move it from outside a closure or `tensor!`, put it in braces"
)]
pub trait Operand: Sized {
    /// A clone. The tuple keeps the type that an operator expects from reaching the variable.
    fn cloned(this: &Self) -> (Self,);
}

#[diagnostic::do_not_recommend]
impl<T: Clone> Operand for T {
    #[inline(always)]
    fn cloned(this: &T) -> (T,) {
        (this.clone(),)
    }
}

impl<T: Copy> Probe<0, T> {
    /// The left side of a comparison whose right side may change it. Rust copies a number first.
    pub fn before_change<'a>(&self, value: &T) -> Cow<'a, T> {
        Cow::Owned(*value)
    }
}

impl<T: ?Sized> Probe<1, T> {
    /// Any other value stays borrowed.
    pub fn before_change<'a>(&self, value: &'a T) -> &'a T {
        value
    }
}

// Tensors have operators for only one float and one integer type on their left. See `operators.rs`.
macro_rules! left_sides {
    ($($operator:ident $method:ident),*) => {$(
        impl<A: ops::$operator<B>, B> Probe<0, A, B> {
            /// A left side that has this operator.
            #[inline(always)]
            pub fn $method(&self, left: A) -> A {
                left
            }
        }

        impl<A: Into<Tensor>, B: AsTensor> Probe<1, A, B> {
            /// Anything that may stand on the right of a tensor.
            #[track_caller]
            pub fn $method(&self, left: A) -> Tensor {
                left.into()
            }
        }

        impl<A, B> Probe<2, A, B> {
            /// Rust coerces the right side, or reports the mistake.
            pub fn $method(&self, left: A) -> A {
                left
            }
        }
    )*};
}

left_sides!(
    Add left_of_add, Sub left_of_sub, Mul left_of_mul, Div left_of_div, Rem left_of_rem,
    BitAnd left_of_and, BitOr left_of_or, BitXor left_of_xor, Shl left_of_shl, Shr left_of_shr
);
