//! Working along some axes of an array: what the operations that take one side of a spec share.

use einfach_kernels::ir::{Affine, Binary, Fold};
use einfach_shape_inference::syntax::Form;
use einfach_shape_inference::{ErrorKind, Kind, Shape, Spec};
use serde::{Deserialize, Serialize};

use super::cell::{Cell, map, write};
use super::primitive::{Checked, Ranks, Rule, SpecText, axes_of, one_operand, shape_of};
use crate::graph::{Graph, Id, Space, cells};
use crate::types::Type;
use crate::{DType, IntoSpec, Result};

/// One side of a spec, whose named labels are the axes that an operation works along.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "SpecText", into = "SpecText")]
pub(crate) struct Side(SpecText);

impl TryFrom<SpecText> for Side {
    type Error = einfach_shape_inference::Error;

    fn try_from(text: SpecText) -> Result<Side, Self::Error> {
        let spec = &text.0;
        spec.require_no_result()?;
        spec.require_operands(1)?;
        spec.require_no_brackets()?;
        if let Some(axis) = spec.side(0).iter().find(|axis| !matches!(axis.0, Form::Label(_) | Form::Row(_)))
        {
            let message = "this operation takes only labels, `_` and row variables";
            return Err(spec.error(ErrorKind::Syntax, message, &[axis.1]));
        }
        let side = Side(text);
        let named = side.named();
        if let Some(twice) =
            (1..named.len()).find(|&at| named[..at].iter().any(|other| other.1 == named[at].1))
        {
            let message = format!("`{}` stands twice", side.spec().label_name(named[twice].1));
            return Err(side.spec().error(ErrorKind::Syntax, message, &[]));
        }
        Ok(side)
    }
}

impl From<Side> for SpecText {
    fn from(side: Side) -> SpecText {
        side.0
    }
}

impl Side {
    /// A side that names one label or more, or exactly `count`.
    #[track_caller]
    pub fn new(side: impl IntoSpec, count: Option<usize>) -> Result<Side> {
        let side = Side::try_from(SpecText(side.into_spec()?))?;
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
        &self.0.0
    }

    /// The kind and the number of each named label, as they are written.
    pub fn named(&self) -> Vec<(Kind, u16)> {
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

/// An array seen as rows, each of which holds the cells along some axes.
pub(crate) struct Rows {
    pub dims: Vec<usize>,
    /// The axes within a row, in order.
    pub along: Vec<usize>,
    /// The axes that tell rows apart, in order.
    pub across: Vec<usize>,
}

impl Rows {
    pub fn new(dims: &[usize], along: Vec<usize>) -> Rows {
        let across = (0..dims.len()).filter(|axis| !along.contains(axis)).collect();
        Rows { dims: dims.to_vec(), along, across }
    }

    pub fn sizes(&self, axes: &[usize]) -> Vec<usize> {
        axes.iter().map(|&axis| self.dims[axis]).collect()
    }

    /// The dimensions of an array with one cell for each row.
    pub fn outer(&self) -> Vec<usize> {
        self.sizes(&self.across)
    }

    /// The part of `shape` that tells rows apart.
    pub fn outer_shape(&self, shape: &Shape) -> Shape {
        shape_of(axes_of(shape).enumerate().filter(|(axis, _)| self.across.contains(axis)).map(|axis| axis.1))
    }

    /// The number of cells in a row.
    pub fn length(&self) -> usize {
        cells(&self.sizes(&self.along))
    }

    /// The one axis of a row.
    pub fn axis(&self) -> Checked<usize> {
        if let [axis] = self.along[..] { Ok(axis) } else { Err("it works along one named label".into()) }
    }

    /// The position of a cell in its row, as the narrowest type that holds it.
    pub fn position<'t>(&self, beside: Cell<'t>) -> Cell<'t> {
        beside.index(row_major(&self.dims, &self.along), index_type(self.length()))
    }

    /// Repeats one cell for each row along that row.
    pub fn spread(&self, graph: &mut Graph, of_rows: Id) -> Id {
        graph.view(of_rows, &self.dims, loops(&self.across))
    }

    /// Folds each row of a `formula` of whole arrays.
    pub fn fold<const N: usize>(
        &self,
        graph: &mut Graph,
        fold: Fold,
        operands: [Id; N],
        formula: impl for<'t> FnOnce([Cell<'t>; N]) -> Cell<'t>,
    ) -> Id {
        let space = Space {
            loops: self.dims.clone(),
            operands: vec![Affine::identity(self.dims.len()); N],
            result: loops(&self.across),
            dims: self.outer(),
        };
        graph.fold(&space, &operands, fold, |term, cells| write(term, cells, formula))
    }

    /// The cell of each row at its position in `positions`, clamped. Unlike a gather, this fuses with the other
    /// work on the row.
    pub fn pick(&self, graph: &mut Graph, x: Id, positions: Id) -> Id {
        let last = self.length() as i64 - 1;
        let positions = signed_positions(graph, positions);
        let clamped = map(graph, &self.outer(), [positions], |[position]| {
            let position =
                if index_type(self.length()) == DType::I64 { position.cast(DType::I64) } else { position };
            position.binary(Binary::Min, last).binary(Binary::Max, 0).cast(index_type(self.length()))
        });
        let clamped = self.spread(graph, clamped);
        self.fold(graph, Fold::Sum, [x, clamped], |[x, wanted]| {
            self.position(x).eq(wanted).select(x, x.like(0))
        })
    }
}

/// The index map that reads these loops.
pub(super) fn loops(loops: &[usize]) -> Vec<Affine> {
    loops.iter().map(|&index| Affine::of_loop(index)).collect()
}

/// The row-major position among some of the loops.
pub(super) fn row_major(extents: &[usize], loops: &[usize]) -> Affine {
    loops
        .iter()
        .fold(Affine::constant(0), |before, &index| before * extents[index] as i64 + Affine::of_loop(index))
}

/// The type that counts up to `length`. The narrow one fills a vector twice as well.
pub(super) fn index_type(length: usize) -> DType {
    if i32::try_from(length).is_ok() { DType::I32 } else { DType::I64 }
}

/// Integers of any type as `i32` or `i64`, where what is out of range stays so.
pub(super) fn signed_positions(graph: &mut Graph, positions: Id) -> Id {
    match graph.array_type(positions) {
        (DType::U64, dims) => {
            map(graph, &dims, [positions], |[at]| at.binary(Binary::Min, i64::MAX).cast(DType::I64))
        }
        (DType::U32 | DType::I64, _) => graph.cast(positions, DType::I64),
        _ => graph.cast(positions, DType::I32),
    }
}

/// Its operand, which fits a side. Through this, the side infers shapes for an operation that has no spec of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Fit {
    pub side: Side,
}

impl Rule for Fit {
    fn name(&self) -> &'static str {
        "an operation along named axes"
    }

    fn types(&self, operands: &[Type]) -> Checked<(Vec<DType>, DType)> {
        one_operand(operands, |ty| ty)
    }

    fn spec(&self) -> Option<&Spec> {
        Some(self.side.spec())
    }

    fn lower(&self, _: &mut Graph, operands: &[Id], _: &[Shape], _: &Shape) -> Checked<Id> {
        Ok(operands[0])
    }
}
