//! The forms in which operations take their operands.

use crate::Tensor;

/// The operands of an operation: one tensor or number, a tuple of them, or an array, slice or `Vec` of tensors.
/// This trait is sealed.
pub trait Operands: sealed::Sealed {
    #[doc(hidden)]
    #[track_caller]
    fn into_tensors(self) -> Vec<Tensor>;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! operands {
    ($([$($generics:tt)*] $operands:ty, |$this:pat_param| $tensors:expr;)*) => {$(
        impl<$($generics)*> sealed::Sealed for $operands {}

        impl<$($generics)*> Operands for $operands {
            fn into_tensors(self) -> Vec<Tensor> {
                let $this = self;
                $tensors
            }
        }
    )*};
}

operands! {
    [] Tensor, |x| vec![x];
    [] &Tensor, |x| vec![x.clone()];
    [] f32, |x| vec![x.into()];
    [] f64, |x| vec![x.into()];
    [] i32, |x| vec![x.into()];
    [] i64, |x| vec![x.into()];
    [] usize, |x| vec![x.into()];
    [T: Into<Tensor>] Vec<T>, |all| all.into_iter().map(T::into).collect();
    [T: Into<Tensor>, const N: usize] [T; N], |all| all.into_iter().map(T::into).collect();
    [T: Into<Tensor> + Clone] &[T], |all| all.to_vec().into_tensors();
    [T: Into<Tensor> + Clone] &Vec<T>, |all| all.to_vec().into_tensors();
    [T: Into<Tensor> + Clone, const N: usize] &[T; N], |all| all.to_vec().into_tensors();
}

macro_rules! tuples {
    () => {};
    ($first:ident $first_value:ident $($part:ident $value:ident)*) => {
        operands! {
            [$first: Into<Tensor>, $($part: Into<Tensor>),*] ($first, $($part,)*),
            |($first_value, $($value,)*)| vec![$first_value.into(), $($value.into()),*];
        }
        tuples!($($part $value)*);
    };
}

tuples!(A a B b C c D d E e F f G g H h I i J j K k L l);
