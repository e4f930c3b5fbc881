//! Naming the inputs and outputs of a program while it is traced.

use std::fmt;
use std::panic::Location;

use einfach_kernels::DType;
use einfach_shape_inference::syntax::{Form, Number};
use einfach_shape_inference::{self as inference, Kind, Shape, ShapeRules, Spec};

use crate::tensor::Known;
use crate::{Error, ErrorKind, IntoShape, Result, Tensor};

/// What the closure that defines a [`Program`](crate::Program) names its inputs and outputs with.
#[derive(Debug)]
pub struct Interface {
    pub(super) inputs: Vec<(Declared, Tensor)>,
    pub(super) outputs: Vec<(String, Tensor)>,
    pub(super) mistake: Option<Error>,
}

impl Interface {
    /// Adds an input, and gives the tensor that stands for it.
    ///
    /// Each axis of `shape` is a size, as in `32 | 64`. In a saved program it may be a label, as in `n | 64`:
    /// a dynamic axis, whose size is given when the program is compiled.
    #[track_caller]
    pub fn input(&mut self, name: &str, shape: impl IntoShape, dtype: DType) -> Tensor {
        let at = Location::caller();
        let open = || Error::new(ErrorKind::Shape, "an input needs a shape; a label makes an axis dynamic");
        let text = shape.declared().and_then(|shape| Ok(shape.ok_or_else(open)?.to_string()));
        let declared = text.and_then(Pattern::try_from).map(|shape| {
            let known = shape.bind(&[]).map_or(Known::Pending, Known::Closed);
            (Declared { name: name.to_owned(), dtype, shape }, Tensor::argument(dtype, known, at))
        });
        match declared {
            Ok(input) => {
                self.inputs.push(input.clone());
                input.1
            }
            Err(error) => self.mistake.get_or_insert(error.at(at)).clone().into(),
        }
    }

    /// Adds an output, which may be any tensor on the way to the others.
    #[track_caller]
    pub fn output(&mut self, name: &str, tensor: impl Into<Tensor>) {
        self.outputs.push((name.to_owned(), tensor.into()));
    }
}

/// An input, as it is declared and saved.
#[derive(Clone, Debug)]
pub(crate) struct Declared {
    pub name: String,
    pub dtype: DType,
    pub shape: Pattern,
}

/// A shape in which a label may stand for a size: the batch, input and output rows.
#[derive(Clone, Debug)]
pub(crate) struct Pattern(pub [Vec<Extent>; 3]);

#[derive(Clone, Debug)]
pub(crate) enum Extent {
    Fixed(usize),
    Dynamic(String),
}

impl Pattern {
    /// The axes in memory order.
    pub fn axes(&self) -> impl Iterator<Item = &Extent> {
        Kind::IN_MEMORY.into_iter().flat_map(|kind| &self.0[kind as usize])
    }

    /// The shape where the labels have these sizes.
    #[track_caller]
    pub fn bind(&self, sizes: &[(&str, usize)]) -> Result<Shape> {
        let mut rows: [Vec<usize>; 3] = Default::default();
        for (row, extent) in
            self.0.iter().enumerate().flat_map(|(row, axes)| axes.iter().map(move |axis| (row, axis)))
        {
            rows[row].push(match extent {
                Extent::Fixed(size) => *size,
                Extent::Dynamic(label) => match sizes.iter().find(|size| size.0 == label) {
                    Some(size) => size.1,
                    None => {
                        return Err(Error::new(
                            ErrorKind::Argument,
                            format!("the dynamic axis `{label}` has no size"),
                        ));
                    }
                },
            });
        }
        let shape = Shape::new(&rows[0], &rows[1], &rows[2]);
        shape.check_limits()?;
        Ok(shape)
    }
}

impl TryFrom<String> for Pattern {
    type Error = Error;

    fn try_from(text: String) -> Result<Pattern> {
        let spec = Spec::parse_declaration(&text)?;
        let refuse = |span| {
            let message = "an axis of a program's input is a size, or the label of a dynamic axis";
            Error::from(spec.error(inference::ErrorKind::Syntax, message, &[span]))
        };
        if let Some(pin) = spec.syntax().pins.first() {
            return Err(refuse(pin.2));
        }
        let row = |kind| {
            let extents = spec.row(0, kind).iter().map(|axis| match axis.0 {
                Form::Fixed(Number::Literal(size)) => Ok(Extent::Fixed(size)),
                Form::Label(label) if spec.label_name(label) != "_" => {
                    Ok(Extent::Dynamic(spec.label_name(label).into()))
                }
                _ => Err(refuse(axis.1)),
            });
            extents.collect::<Result<_>>()
        };
        Ok(Pattern([row(Kind::Batch)?, row(Kind::Input)?, row(Kind::Output)?]))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (row, end) in self.0.iter().zip(["|", "->", ""]).filter(|(row, _)| !row.is_empty()) {
            let axes = row.iter().map(|axis| match axis {
                Extent::Fixed(size) => size.to_string(),
                Extent::Dynamic(label) => label.clone(),
            });
            write!(f, "{}{end}", axes.collect::<Vec<_>>().join(","))?;
        }
        Ok(())
    }
}
