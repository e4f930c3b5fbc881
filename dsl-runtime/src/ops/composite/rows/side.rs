//! One side of a spec, as the way to name the axes that an operation works along.

use einfach_shape_inference::syntax::Form;
use einfach_shape_inference::{ErrorKind, Kind, Shape, Spec};

use super::Rows;
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, OnComplex, Ranks, Types, one_operand};
use crate::{IntoSpec, Result};
use einfach_compiler::graph::{Graph, Id};

/// One side of a spec, whose named labels are the axes that an operation works along.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Side(Spec);

impl TryFrom<Spec> for Side {
    type Error = einfach_shape_inference::Error;

    fn try_from(spec: Spec) -> Result<Side, Self::Error> {
        spec.check_side()?;
        Ok(Side(spec))
    }
}

impl Side {
    /// A side that names one label or more, or exactly `count`.
    #[track_caller]
    pub fn new(side: impl IntoSpec, count: Option<usize>) -> Result<Side> {
        let side = Side::try_from(side.into_spec()?)?;
        let named = side.named().len();
        if count.map_or(named > 0, |count| named == count) {
            return Ok(side);
        }
        let wanted = match count {
            None => "the labels that it names",
            Some(1) => "one named label",
            Some(_) => "two named labels",
        };
        let message = format!("this operation works along {wanted}, and this spec names {named}");
        let error = side.spec().error(ErrorKind::Syntax, message, &[]);
        Err(error.with_note("name the axes to work along, and write `_` or `...` for the others").into())
    }

    pub fn spec(&self) -> &Spec {
        &self.0
    }

    /// The kind and the number of each named label, as they are written.
    pub fn named(&self) -> Vec<(Kind, u32)> {
        let spec = self.spec();
        let axes = Kind::WRITTEN
            .into_iter()
            .flat_map(|kind| spec.row(0, kind).iter().map(move |axis| (kind, axis.0)));
        let named = axes.filter_map(|(kind, form)| match form {
            Form::Label(label) if spec.label_name(label) != "_" => Some((kind, label)),
            _ => None,
        });
        named.collect()
    }

    /// The rows of a tensor of this shape.
    pub fn rows(&self, shape: &Shape) -> Checked<Rows> {
        let resolved = self.spec().resolve(&[shape]).map_err(|error| error.to_string())?;
        Ok(Rows::new(shape.dims(), resolved.named_axes(0)))
    }

    /// The ranks that are left without the named axes.
    pub fn other_ranks(&self, mut ranks: Ranks) -> Ranks {
        self.named()
            .iter()
            .for_each(|&(kind, _)| ranks[kind as usize] = ranks[kind as usize].saturating_sub(1));
        ranks
    }
}

/// Its operand, which fits a side. Through this, the side infers shapes for an operation that has no spec of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fit {
    pub side: Side,
}

impl Composite for Fit {
    fn name(&self) -> &'static str {
        "an operation along named axes"
    }

    fn on_complex(&self) -> OnComplex<'_> {
        OnComplex::ByParts
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        one_operand(operands, |ty| ty)
    }

    fn spec(&self) -> Option<&Spec> {
        Some(self.side.spec())
    }

    fn lower(&self, _: &mut Graph, operands: &[Id], _: &[Shape], _: &Shape) -> Checked<Id> {
        Ok(operands[0])
    }
}
