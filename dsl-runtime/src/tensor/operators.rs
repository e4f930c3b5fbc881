//! Rust's operators on tensors, comparisons, and the other pointwise operations of the core.

use std::{iter, ops};

use einfach_kernels::DType;

use crate::tensor::Operation;
use crate::tensor::pointwise::{self, Function};
use crate::{Error, ErrorKind, Tensor};

macro_rules! unary_operators {
    ($($operator:ident $method:ident $function:ident;)*) => {$(
        unary_operators!(@one Tensor, $operator $method $function);
        unary_operators!(@one &Tensor, $operator $method $function);
    )*};
    (@one $operand:ty, $operator:ident $method:ident $function:ident) => {
        impl ops::$operator for $operand {
            type Output = Tensor;

            #[track_caller]
            fn $method(self) -> Tensor {
                pointwise::$function.call([self.into()])
            }
        }
    };
}

unary_operators! {
    Neg neg NEG;
    Not not NOT;
}

// Only one float and one integer type stand on the left, so that the type of `2.0 * x` is known at once.
// The macro converts the others.
macro_rules! binary_operators {
    ($($operator:ident $method:ident $assign:ident $assign_method:ident $function:ident;)*) => {$(
        binary_operators!(@one [T: Into<Tensor>] Tensor, T, $operator $method $function);
        binary_operators!(@one [T: Into<Tensor>] &Tensor, T, $operator $method $function);
        binary_operators!(@one [] f64, Tensor, $operator $method $function);
        binary_operators!(@one [] f64, &Tensor, $operator $method $function);
        binary_operators!(@one [] i64, Tensor, $operator $method $function);
        binary_operators!(@one [] i64, &Tensor, $operator $method $function);

        impl<T: Into<Tensor>> ops::$assign<T> for Tensor {
            #[track_caller]
            fn $assign_method(&mut self, other: T) {
                *self = pointwise::$function.call([self.clone(), other.into()]);
            }
        }
    )*};
    (@one [$($generics:tt)*] $left:ty, $right:ty, $operator:ident $method:ident $function:ident) => {
        impl<$($generics)*> ops::$operator<$right> for $left {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, other: $right) -> Tensor {
                binary(&pointwise::$function, self, other)
            }
        }
    };
}

binary_operators! {
    Add add AddAssign add_assign ADD;
    Sub sub SubAssign sub_assign SUB;
    Mul mul MulAssign mul_assign MUL;
    Div div DivAssign div_assign DIV;
    Rem rem RemAssign rem_assign REM;
    BitAnd bitand BitAndAssign bitand_assign AND;
    BitOr bitor BitOrAssign bitor_assign OR;
    BitXor bitxor BitXorAssign bitxor_assign XOR;
    Shl shl ShlAssign shl_assign SHL;
    Shr shr ShrAssign shr_assign SHR;
}

#[track_caller]
fn binary(function: &'static Function, a: impl Into<Tensor>, b: impl Into<Tensor>) -> Tensor {
    function.call([a.into(), b.into()])
}

macro_rules! comparisons {
    ($($name:ident $function:ident $operator:literal;)*) => {$(
        #[doc = concat!("A bool tensor that holds where `a ", $operator, " b`, which is how `tensor!` spells it.")]
        #[track_caller]
        pub fn $name(a: impl Into<Tensor>, b: impl Into<Tensor>) -> Tensor {
            binary(&pointwise::$function, a, b)
        }
    )*};
}

comparisons! {
    equal EQUAL "==";
    not_equal NOT_EQUAL "!=";
    less LESS "<";
    less_equal LESS_EQUAL "<=";
    greater GREATER ">";
    greater_equal GREATER_EQUAL ">=";
}

/// `a` where `predicate` is not zero, and `b` elsewhere. The gradient goes to the selected branch alone.
///
/// ```
/// # use einfach::prelude::*;
/// let x = Tensor::from([-1.0f32, 2.0]);
/// assert_eq!(select(greater(&x, 0.0), &x, 0.0).to_vec::<f32>()?, [0.0, 2.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn select(predicate: impl Into<Tensor>, a: impl Into<Tensor>, b: impl Into<Tensor>) -> Tensor {
    pointwise::SELECT.call([predicate.into(), a.into(), b.into()])
}

/// The same values, through which no gradient flows.
#[track_caller]
pub fn stop_gradient(x: impl Into<Tensor>) -> Tensor {
    Tensor::build(Operation::StopGradient, [x.into()])
}

/// A number with a type, which then takes part in promotion as any tensor does.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!((range(2) * scalar(0.5, DType::F64)).dtype()?, DType::F64);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn scalar(value: impl Into<Tensor>, dtype: DType) -> Tensor {
    let value = value.into();
    if let Some(Err(cause)) = value.as_number().map(|number| number.check_fits(dtype)) {
        return Error::new(ErrorKind::Type, cause).into();
    }
    value.cast(dtype)
}

impl Tensor {
    /// Converts each cell as Rust's `as` does; to bool it is `!= 0`. Between floats it is differentiable.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let x = Tensor::from([f32::NAN, 3e9, -1.9]);
    /// assert_eq!(x.cast(DType::I32).to_vec::<i32>()?, [0, i32::MAX, -1]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn cast(&self, dtype: DType) -> Tensor {
        if self.ty() == dtype.into() {
            self.clone()
        } else {
            Tensor::build(Operation::Cast(dtype), [self.clone()])
        }
    }

    /// The same values as floats that can be summed: half precision becomes `f32`, and bools and integers become
    /// floats that have no type until they meet one.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert_eq!(ones([1], DType::F16).widened().dtype()?, DType::F32);
    /// assert_eq!((Tensor::from([1u8]).widened() - 2).to_vec::<f64>()?, [-1.0]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn widened(&self) -> Tensor {
        match self.ty().dtype() {
            DType::F16 | DType::BF16 => self.cast(DType::F32),
            DType::F32 | DType::F64 | DType::C64 | DType::C128 => self.clone(),
            _ => self * 1.0,
        }
    }
}

/// Adds the tensors pointwise. The sum of none is the number 0.
///
/// ```
/// # use einfach::prelude::*;
/// let total: Tensor = [range(2), range(2) * 10].iter().sum();
/// assert_eq!(total.to_vec::<i32>()?, [0, 11]);
/// # Ok::<(), einfach::Error>(())
/// ```
impl<T: Into<Tensor>> iter::Sum<T> for Tensor {
    #[track_caller]
    fn sum<I: Iterator<Item = T>>(mut terms: I) -> Tensor {
        let mut total = terms.next().map_or(0.into(), T::into);
        for term in terms {
            total += term;
        }
        total
    }
}
