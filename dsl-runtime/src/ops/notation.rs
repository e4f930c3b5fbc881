//! The operations that take a spec, and `apply` and `stack`.

use einfach_shape_inference::Kind;

use crate::tensor::Expression;
use crate::tensor::{Operation, Reduction};
use crate::{IntoSpec, Operands, Tensor};

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident $reduction:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(spec: impl IntoSpec, operands: impl Operands) -> Tensor {
            match spec.into_contraction() {
                Ok((spec, choices)) => {
                    Tensor::build(Operation::Spec(Reduction::$reduction, spec, choices), operands.into_tensors())
                }
                Err(error) => error.into(),
            }
        }
    )*};
}

reductions! {
    /// The sum of products, over the labels that the result lacks. Many operands are taken in a [good order](crate::network).
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let (x, kernel) = (Tensor::from([1.0f32, 2.0, 3.0, 4.0]), Tensor::from([1.0f32, -1.0]));
    /// assert_eq!(einsum("i;i=>", (&x, &x)).item::<f32>()?, 30.0);
    /// assert_eq!(einsum("o+k; k => o", (&x, &kernel)).to_vec::<f32>()?, [-1.0, -1.0, -1.0]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    einsum Einsum;
    /// The sum of sums: `outer_sum("i;j=>ij", (a, b))` holds `a[i] + b[j]`.
    outer_sum OuterSum;
    /// The greatest cell of one operand, or NaN if there is one. Every tie gets the whole gradient.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let x = Tensor::from([1.0f32, 5.0, 3.0, 2.0]);
    /// assert_eq!(einmax("2*o+k:2 => o", &x).to_vec::<f32>()?, [5.0, 3.0]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    einmax Einmax;
    /// The least cell of one operand. See [`einmax`].
    einmin Einmin;
    /// As [`einmax`], but only the first winner gets the gradient, as in PyTorch's pooling.
    einmax_first EinmaxFirst;
    /// As [`einmin`], but only the first winner gets the gradient.
    einmin_first EinminFirst;
    /// The greatest sum: the product in the max-plus semiring. Every tie gets the whole gradient.
    tropical Tropical;
    /// The least sum: the product in the min-plus semiring. Every tie gets the whole gradient.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let hops = tensor!([[0, 1, 9], [1, 0, 1], [9, 1, 0]]);
    /// assert_eq!(min_plus("ij;jk=>ik", (&hops, &hops)).to_vec::<i32>()?[2], 2);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    min_plus MinPlus;
    /// As [`tropical`], but only one winner gets the gradient, which is therefore one best path.
    tropical_first TropicalFirst;
    /// As [`min_plus`], but only one winner gets the gradient.
    min_plus_first MinPlusFirst;
    /// The log-sum-exp of sums: [`einsum`] of probabilities that are given and returned as logarithms.
    log_einsum LogEinsum;
    /// For a predicate and two branches: the sum of the first branch where the predicate is not zero, and of the
    /// second elsewhere.
    select_by SelectBy;
    /// Joins the operands along a `^` axis of the result.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let (a, b) = (Tensor::from([1, 2]), Tensor::from([3]));
    /// assert_eq!(concat("a; b => a^b", (a, b)).to_vec::<i32>()?, [1, 2, 3]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    concat Concat;
    /// [`einsum`] divided by the number of terms in each cell. Padding does not count.
    mean Mean;
}

/// The sum of a pointwise function of the operands' cells, over the labels that the result lacks.
///
/// `f` takes one scalar tensor for each operand, and is run once. It may capture numbers and scalars.
///
/// ```
/// # use einfach::prelude::*;
/// let (a, b) = (Tensor::from([0.0f32, 3.0]), Tensor::from([1.0f32, 5.0]));
/// let distance = einmap("d;d=>", (a, b), |a, b| (&a - &b) * (a - b));
/// assert_eq!(distance.item::<f32>()?, 5.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn einmap<O: CellFunction<F>, F>(spec: impl IntoSpec, operands: O, f: F) -> Tensor {
    let operands = operands.into_tensors();
    let types: Vec<_> = operands.iter().map(Tensor::ty).collect();
    let (spec, traced) = (spec.into_spec(), Expression::trace(&types, |cells| O::call(f, cells)));
    match (spec, traced) {
        (Ok(spec), Ok((expression, captured))) => match spec.require_operands(operands.len()) {
            Ok(()) => {
                Tensor::build(Operation::Einmap(spec, expression), operands.into_iter().chain(captured))
            }
            Err(error) => crate::Error::from(error).into(),
        },
        (Err(error), _) | (_, Err(error)) => {
            operands.into_iter().find(|operand| operand.error().is_some()).unwrap_or_else(|| error.into())
        }
    }
}

/// Operands of [`einmap`] whose cells `F` takes: one argument for each part of a tuple, or a slice for a `Vec`.
/// This trait is sealed.
pub trait CellFunction<F>: Operands {
    #[doc(hidden)]
    fn call(f: F, cells: &[Tensor]) -> Tensor;
}

macro_rules! cell_functions {
    ($([$($generics:tt)*] $operands:ty: $($position:literal)*;)*) => {$(
        impl<$($generics)* F: FnOnce($(cell_functions!(@tensor $position)),*) -> Tensor> CellFunction<F> for $operands {
            fn call(f: F, cells: &[Tensor]) -> Tensor {
                f($(cells[$position].clone()),*)
            }
        }
    )*};
    (@tensor $position:literal) => { Tensor };
}

cell_functions! {
    [] Tensor: 0;
    [] &Tensor: 0;
}

macro_rules! tuple_functions {
    ($($($part:ident $position:literal)*;)*) => {
        cell_functions! { $([$($part: Into<Tensor>,)*] ($($part,)*): $($position)*;)* }
    };
}

tuple_functions! {
    A 0;
    A 0 B 1;
    A 0 B 1 C 2;
    A 0 B 1 C 2 D 3;
    A 0 B 1 C 2 D 3 E 4;
    A 0 B 1 C 2 D 3 E 4 G 5;
    A 0 B 1 C 2 D 3 E 4 G 5 H 6;
    A 0 B 1 C 2 D 3 E 4 G 5 H 6 I 7;
}

impl<T: Into<Tensor>, F: FnOnce(&[Tensor]) -> Tensor> CellFunction<F> for Vec<T> {
    fn call(f: F, cells: &[Tensor]) -> Tensor {
        f(cells)
    }
}

/// Joins tensors of one shape along a new leading axis of the given kind.
///
/// ```
/// # use einfach::prelude::*;
/// let (a, b) = (Tensor::from([1, 2, 3]), Tensor::from([4, 5, 6]));
/// assert_eq!(stack(Batch, [a, b]).shape()?, "2|3");
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn stack(kind: Kind, operands: impl Operands) -> Tensor {
    Tensor::build(Operation::Stack(kind), operands.into_tensors())
}

impl Tensor {
    /// Applies this map to `x`: sums over its input axes and the output axes of `x`, and broadcasts the batch axes.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let w = tensor!([[1.0, 0.0], [1.0, 1.0], [0.0, 2.0]]);
    /// let x = tensor!([[3.0, 4.0]]).rebatch();
    /// assert_eq!(w.apply(&x).shape()?, "1|3");
    /// assert_eq!(w.apply(&x).to_vec::<f32>()?, [3.0, 7.0, 8.0]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn apply(&self, x: impl Into<Tensor>) -> Tensor {
        Tensor::build(Operation::Apply, [self.clone(), x.into()])
    }
}
