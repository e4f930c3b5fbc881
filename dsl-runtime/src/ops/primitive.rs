//! The operations of the library that are lowered straight to the graph.

use einfach_shape_inference::{Kind, Shape, Spec};
use serde::{Deserialize, Serialize};

use super::{
    fill, halving, indexing, linalg, loss, masks, neighbors, norms, random, ranking, reduction, rows,
    slicing, softmax,
};
use crate::Tensor;
use crate::graph::{Graph, Id};
use crate::node::Op;
use crate::types::Type;

/// The cause of a refusal. The caller adds the name of the operation and the user's line.
pub(super) type Checked<T> = Result<T, String>;

/// The type that each operand is cast to, and the result's.
pub(super) type Types = (Vec<Type>, Type);

/// The numbers of batch, input and output axes.
pub(super) type Ranks = [usize; 3];

/// A spec that is saved as its text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SpecText(#[serde(with = "crate::text::spec_text")] pub Spec);

/// What one operation knows of itself. A saved program may give it any fields and any operands, so it checks both.
pub(super) trait Rule {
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

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id>;
}

macro_rules! primitives {
    ($($family:ident::$name:ident),* $(,)?) => {
        /// An operation that is neither a spec nor pointwise. The names are part of the format of saved programs.
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub(crate) enum Primitive {
            $($name($family::$name)),*
        }

        impl Primitive {
            fn rule(&self) -> &dyn Rule {
                match self {
                    $(Primitive::$name(rule) => rule),*
                }
            }
        }

        $(impl $family::$name {
            #[track_caller]
            pub(super) fn call(self, operands: impl IntoIterator<Item = Tensor>) -> Tensor {
                Tensor::build(Op::Primitive(Primitive::$name(self)), operands)
            }
        })*
    };
}

primitives! {
    fill::Enumerate,
    fill::Fill,
    halving::Reduce,
    indexing::Take,
    indexing::Put,
    linalg::Cholesky,
    linalg::SolveTriangular,
    loss::CrossEntropy,
    masks::Position,
    neighbors::Nearest,
    norms::Norm,
    norms::Variance,
    random::DeriveKey,
    random::Draw,
    random::Odds,
    ranking::Argsort,
    ranking::InTopK,
    ranking::Pick,
    ranking::Winner,
    reduction::Cumsum,
    rows::Fit,
    slicing::Compress,
    slicing::Slice,
    slicing::WithSlice,
    softmax::Softmax,
}

impl Primitive {
    pub fn name(&self) -> &'static str {
        self.rule().name()
    }

    pub fn types(&self, operands: &[Type]) -> Checked<Types> {
        self.rule().types(operands)
    }

    pub fn spec(&self) -> Option<Spec> {
        self.rule().spec().cloned()
    }

    pub fn ranks(&self, operands: &[Ranks]) -> Checked<Ranks> {
        self.rule().ranks(operands)
    }

    pub fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        self.rule().shape(operands)
    }

    pub fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        self.rule().lower(graph, operands, shapes, result)
    }
}

/// The operands' types, if there are `N`.
pub(super) fn exactly<const N: usize>(operands: &[Type]) -> Checked<[Type; N]> {
    operands.try_into().map_err(|_| format!("it takes {N} operands, not {}", operands.len()))
}

/// The types of an operation on one tensor, which is first cast as `convert` says.
pub(super) fn one_operand(operands: &[Type], convert: fn(Type) -> Type) -> Checked<Types> {
    let ty = convert(exactly::<1>(operands)?[0]).passed();
    Ok((vec![ty], ty))
}

/// Refuses a type that cannot hold positions.
pub(super) fn position_type(ty: Type, what: &str) -> Checked<Type> {
    match ty.dtype() {
        dtype if dtype.is_integer() => Ok(ty.passed()),
        dtype => Err(format!("{what} must be integers, but they are {dtype}")),
    }
}

pub(super) fn ranks_of(shape: &Shape) -> Ranks {
    Kind::WRITTEN.map(|kind| shape.row(kind).len())
}

/// A shape from its axes in memory order.
pub(super) fn shape_of(axes: impl Iterator<Item = (Kind, usize)> + Clone) -> Shape {
    let row = |kind| axes.clone().filter(|axis| axis.0 == kind).map(|axis| axis.1).collect::<Vec<_>>();
    Shape::new(&row(Kind::Batch), &row(Kind::Input), &row(Kind::Output))
}

/// The axes of a shape in memory order.
pub(super) fn axes_of(shape: &Shape) -> impl Iterator<Item = (Kind, usize)> + Clone {
    Kind::IN_MEMORY.into_iter().flat_map(|kind| shape.row(kind).iter().map(move |&size| (kind, size)))
}
