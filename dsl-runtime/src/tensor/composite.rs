//! What an operation of the library must know of itself, if it is lowered straight to primitives.

use std::any::{Any, TypeId};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use einfach_compiler::graph::{Complex, Graph, Id};
use einfach_shape_inference::{Kind, Shape, Spec};

use super::{Offsets, Operation, Type};
use crate::Tensor;

/// The cause of a refusal. The caller adds the name of the operation and the user's line.
pub(crate) type Checked<T> = Result<T, String>;

/// The type that each operand is cast to, and the result's.
pub(crate) type Types = (Vec<Type>, Type);

/// The numbers of batch, input and output axes.
pub(crate) type Ranks = [usize; 3];

/// An operation that is neither a spec nor pointwise. A saved program may give it any fields and any operands, so it checks both.
pub(crate) trait Composite: Identified + Saveable + Send + Sync {
    fn name(&self) -> &'static str;

    /// Also checks the number of operands, which the other methods may then rely on.
    fn types(&self, operands: &[Type]) -> Checked<Types>;

    /// Equalities among the shapes, which infer in both directions. A spec without `=>` gives the result the shape
    /// of the first operand. Operands past the spec's are left to `lower` to check.
    fn spec(&self) -> Option<&Spec> {
        None
    }

    /// Where there is no spec, the ranks of the result.
    fn ranks(&self, operands: &[Ranks]) -> Checked<Ranks> {
        Ok(operands[0])
    }

    /// Where there is no spec, the shape of the result.
    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        Ok(operands[0].clone())
    }

    /// Whether its operands have one shape, where nothing else decides theirs.
    fn takes_alike(&self) -> bool {
        false
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id>;

    fn on_complex(&self) -> OnComplex<'_> {
        OnComplex::Refused
    }

    /// Whether its result only repeats the cells of its first operand.
    fn is_broadcast(&self) -> bool {
        false
    }

    /// Itself, if it reads or writes at offsets that a run may supply.
    fn shifted(&self) -> Option<&dyn Shifted> {
        None
    }

    /// Applies it.
    #[track_caller]
    fn call(self, operands: impl IntoIterator<Item = Tensor>) -> Tensor
    where
        Self: Sized,
    {
        Tensor::build(Operation::Composite(Arc::new(self)), operands)
    }
}

/// What a composite does with complex numbers.
pub(crate) enum OnComplex<'a> {
    Refused,
    /// It is linear in its floats, so it works on each part alone, and sees only real types.
    ByParts,
    Whole(&'a dyn OfComplex),
}

/// A composite that is lowered on both parts at once, if it takes or gives a complex tensor.
pub(crate) trait OfComplex {
    /// Each operand has parts of the type that [`Composite::types`] asks for.
    fn lower_complex(
        &self,
        graph: &mut Graph,
        operands: &[Complex],
        shapes: &[Shape],
        result: &Shape,
    ) -> Checked<Complex>;
}

/// A composite that works on a part of its first operand, which may lie anywhere.
pub(crate) trait Shifted {
    /// Hashes all but where the part lies.
    fn hash_form(&self, state: &mut dyn Hasher);

    /// Where the part starts along each dimension of `whole`, unless it is out of range.
    fn offsets(&self, whole: &Shape) -> Option<Offsets>;

    /// As [`Composite::lower`], with scalars in place of some of the offsets.
    fn lower_at(
        &self,
        graph: &mut Graph,
        operands: &[Id],
        shapes: &[Shape],
        offsets: &[Option<Id>],
    ) -> Checked<Id>;
}

/// Only the table in `format` implements this, so no composite can be left out of it.
pub(crate) trait Saveable {}

/// Hashing for a trait object.
pub(crate) trait Identified: Any {
    fn identify(&self, state: &mut dyn Hasher);
}

impl<T: Any + Hash> Identified for T {
    fn identify(&self, mut state: &mut dyn Hasher) {
        (TypeId::of::<T>(), self).hash(&mut state);
    }
}

impl Hash for dyn Composite {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identify(state);
    }
}

/// The operands' types, if there are `N`.
pub(crate) fn exactly<const N: usize>(operands: &[Type]) -> Checked<[Type; N]> {
    operands.try_into().map_err(|_| format!("it takes {N} operands, not {}", operands.len()))
}

/// The types of an operation on one tensor, which is first cast as `convert` says.
pub(crate) fn one_operand(operands: &[Type], convert: fn(Type) -> Type) -> Checked<Types> {
    let ty = convert(exactly::<1>(operands)?[0]).passed();
    Ok((vec![ty], ty))
}

/// Refuses a type that cannot hold positions.
pub(crate) fn position_type(ty: Type, what: &str) -> Checked<Type> {
    match ty.dtype() {
        dtype if dtype.is_integer() => Ok(ty.passed()),
        dtype => Err(format!("{what} must be integers, but they are {dtype}")),
    }
}

pub(crate) fn ranks_of(shape: &Shape) -> Ranks {
    Kind::WRITTEN.map(|kind| shape.row(kind).len())
}

/// A shape from its axes in memory order.
pub(crate) fn shape_of(axes: impl Iterator<Item = (Kind, usize)> + Clone) -> Shape {
    let row = |kind| axes.clone().filter(|axis| axis.0 == kind).map(|axis| axis.1).collect::<Vec<_>>();
    Shape::new(&row(Kind::Batch), &row(Kind::Input), &row(Kind::Output))
}

/// The axes of a shape in memory order.
pub(crate) fn axes_of(shape: &Shape) -> impl Iterator<Item = (Kind, usize)> + Clone {
    Kind::IN_MEMORY.into_iter().flat_map(|kind| shape.row(kind).iter().map(move |&size| (kind, size)))
}
