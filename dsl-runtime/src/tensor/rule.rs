//! What each operation says about shapes, and the shape that it has at once when its operands have theirs.

use std::sync::LazyLock;

use einfach_shape_inference::syntax::Form;
use einfach_shape_inference::{self as inference, Bindings, Kind, Shape, ShapeRules, Spec};
use smallvec::SmallVec;

use super::{Known, Operation, Relation, Value};
use crate::error::IntoError;
use crate::{Error, ErrorKind, Result, Tensor};

/// The subject of an [`Operation::Declare`] that only brings its second operand into the graph of its first.
pub(crate) const TIE: &str = "a declaration of the same function";

/// A constraint between a node's shape and those of its operands.
pub(crate) enum Rule<'a> {
    Scalar,
    Open,
    Parameter(&'a str),
    Stretch,
    Reshape,
    Broadcast,
    Apply,
    Stack(Kind),
    /// It equals each of `count` operands from `first`.
    Equal {
        first: usize,
        count: usize,
    },
    /// The spec's operands are the node's from `first`. Without a result in the spec, the node is like the first.
    Spec {
        spec: Spec,
        first: usize,
    },
    /// Each operand has its declared shape. The node is the first of them, or else a scalar.
    Declared {
        shapes: &'a [Spec],
        scalar: bool,
    },
    /// It follows from the operands' shapes, by [`Operation::computed_ranks`] and [`Operation::computed_shape`].
    Computed,
}

impl Operation {
    pub fn rule(&self) -> Rule<'_> {
        static STEP: LazyLock<Spec> =
            LazyLock::new(|| own_spec("steps, ... | ... -> ... => ... | ... -> ..."));
        static STACKED: LazyLock<Spec> = LazyLock::new(|| {
            own_spec("... | ... -> ...; steps, ..b.. | ..i.. -> ..o.. => steps, ... | ... -> ...")
        });
        match self {
            Operation::Number(_) | Operation::Scope | Operation::Body { .. } | Operation::Call(_) => {
                Rule::Scalar
            }
            Operation::Offsets(_) => Rule::Open,
            Operation::Parameter(name, _) => Rule::Parameter(name),
            Operation::Stretch => Rule::Stretch,
            Operation::Reshape | Operation::Wrap(_) => Rule::Reshape,
            Operation::Pointwise(_) | Operation::Require(_) => Rule::Broadcast,
            Operation::Apply => Rule::Apply,
            Operation::Stack(kind) => Rule::Stack(*kind),
            Operation::Cast(_) | Operation::StopGradient | Operation::Print(_) | Operation::On(_) => {
                Rule::Equal { first: 0, count: 1 }
            }
            Operation::Like(_) => Rule::Equal { first: 0, count: 2 },
            Operation::Spec(_, spec, _) | Operation::Einmap(spec, _) => {
                Rule::Spec { spec: spec.clone(), first: 0 }
            }
            Operation::Composite(composite) => {
                composite.spec().cloned().map_or(Rule::Computed, |spec| Rule::Spec { spec, first: 0 })
            }
            // To declare a parameter would give it batch axes.
            Operation::Declare { subject, .. } if subject.text == TIE => Rule::Equal { first: 0, count: 1 },
            Operation::Declare { shapes, .. } => Rule::Declared { shapes, scalar: false },
            Operation::Size { shapes, .. } => Rule::Declared { shapes, scalar: true },
            Operation::Split(_) | Operation::Basis | Operation::Jacobian => Rule::Computed,
            Operation::Bound(relation) | Operation::Result(_, relation) => match relation {
                Relation::Same => Rule::Equal { first: 1, count: 1 },
                Relation::Step => Rule::Spec { spec: STEP.clone(), first: 1 },
                Relation::Stacked => Rule::Spec { spec: STACKED.clone(), first: 1 },
            },
            Operation::Failed(_) | Operation::Data | Operation::Argument => {
                unreachable!("leaves are made with their shapes")
            }
        }
    }

    pub(super) fn known(&self, operands: &[Tensor]) -> Result<Known> {
        if let (Operation::Split(_), Some(shape)) = (self, operands.first().and_then(|x| x.known().shape())) {
            return self.computed_shape(std::slice::from_ref(shape)).map(Known::Closed);
        }
        if let Operation::Wrap(dims) = self {
            Shape::output(dims).check_limits()?;
            return Ok(Known::wrapped(dims));
        }
        let rule = self.rule();
        let shapes: Option<SmallVec<[&Shape; 4]>> = operands.iter().map(|x| x.known().closed()).collect();
        if let Some(shapes) = shapes {
            return Ok(self.closed_shape(&rule, &shapes)?.map_or(Known::Open, Known::Closed));
        }
        if let Rule::Declared { shapes, scalar: false } = rule
            && is_determined(shapes, operands)
        {
            return Ok(Known::Pending);
        }
        let opens = match &rule {
            Rule::Stretch | Rule::Reshape => true,
            Rule::Spec { spec, .. } => has_free_axes(spec),
            _ => false,
        };
        let open = opens || operands.iter().any(|operand| *operand.known() == Known::Open);
        Ok(if open { Known::Open } else { Known::Pending })
    }

    /// The shape that `rule` gives, unless it leaves something to the uses of the result.
    pub fn closed_shape(&self, rule: &Rule, shapes: &[&Shape]) -> Result<Option<Shape>> {
        Ok(Some(match *rule {
            Rule::Scalar => Shape::scalar(),
            Rule::Open | Rule::Parameter(_) | Rule::Stretch | Rule::Reshape => return Ok(None),
            Rule::Broadcast => shapes.iter().try_fold(Shape::scalar(), |all, &shape| match all.rank() {
                0 => Ok(shape.clone()),
                _ => all.broadcast(shape),
            })?,
            Rule::Apply => shapes[0].apply(shapes[1])?,
            Rule::Stack(kind) => Shape::stack(kind, shapes)?,
            Rule::Equal { first, count } => {
                let (shape, other) = (shapes[first], shapes[first + count - 1]);
                if shape != other {
                    let message = format!("{} differs from {}", shape.quoted(), other.quoted());
                    return Err(Error::new(ErrorKind::Shape, message));
                }
                shape.clone()
            }
            Rule::Spec { ref spec, first } => match spec.resolve(&shapes[first..][..spec.operand_count()]) {
                Ok(_) if !spec.has_result() => shapes[first].clone(),
                Ok(_) if spec.has_free_row() => return Ok(None),
                Ok(resolved) => resolved.into_shape(),
                Err(error) if error.kind() == inference::ErrorKind::Undetermined => return Ok(None),
                Err(error) => return Err(error.into()),
            },
            Rule::Declared { shapes: declarations, scalar } => {
                bind(declarations, shapes)?;
                if scalar { Shape::scalar() } else { shapes[0].clone() }
            }
            Rule::Computed => {
                self.computed_shape(&shapes.iter().map(|&shape| shape.clone()).collect::<Vec<_>>())?
            }
        }))
    }

    /// The numbers of batch, input and output axes of a [`Rule::Computed`] operation.
    pub fn computed_ranks(&self, operands: &[[usize; 3]]) -> Result<[usize; 3]> {
        match (self, operands) {
            (Operation::Composite(composite), _) => {
                composite.ranks(operands).map_err(|e| e.into_error(ErrorKind::Shape))
            }
            (Operation::Split(declaration), [ranks]) => split_ranks(declaration, ranks.iter().sum()),
            (Operation::Basis, &[[batch, input, output]]) => Ok([batch + 1, input, output]),
            (Operation::Jacobian, &[gradients, [batch, input, output]]) => {
                Ok([batch, gradients.iter().sum::<usize>().saturating_sub(1), output + input])
            }
            _ => unreachable!("only these shapes are computed"),
        }
    }

    /// The shape of a [`Rule::Computed`] operation.
    pub fn computed_shape(&self, operands: &[Shape]) -> Result<Shape> {
        let shape = match (self, operands) {
            (Operation::Composite(composite), _) => {
                composite.shape(operands).map_err(|e| e.into_error(ErrorKind::Shape))?
            }
            (Operation::Split(declaration), [shape]) => {
                let [batch, _, output] = split_ranks(declaration, shape.rank())?;
                let (batch, rest) = shape.dims().split_at(batch);
                let split = Shape::new(batch, &rest[output..], &rest[..output]);
                Bindings::default().declare(declaration, &split)?;
                split
            }
            (Operation::Basis, [shape]) => {
                shape.with_row(Kind::Batch, &[&[shape.cells()], shape.row(Kind::Batch)].concat())
            }
            (Operation::Jacobian, [gradients, result]) => {
                let (batch, rest) = result.dims().split_at(result.row(Kind::Batch).len());
                Shape::new(batch, gradients.dims().get(1..).unwrap_or_default(), rest)
            }
            _ => unreachable!("only these shapes are computed"),
        };
        shape.check_limits()?;
        Ok(shape)
    }

    /// The value of an operation that only renames the axes of cells which are there already.
    pub(super) fn shared_value(&self, operands: &[Tensor], known: &Known) -> Option<Value> {
        let (Operation::Split(_) | Operation::Declare { .. }, Known::Closed(shape)) = (self, known) else {
            return None;
        };
        let data = operands[0].data().filter(|_| operands[0].shares_value())?;
        Some(data.with_kinds(shape.clone()).into())
    }
}

/// Checks shapes against their declarations, the earliest of which stands last.
pub(crate) fn bind(declarations: &[Spec], shapes: &[&Shape]) -> Result<Bindings> {
    let mut bindings = Bindings::default();
    let mut waiting: SmallVec<[usize; 4]> = (0..shapes.len()).rev().collect();
    // A label of `(a, b)` may get its size from a later declaration.
    loop {
        let mut unsettled = SmallVec::new();
        for &which in &waiting {
            if !bindings.declare(&declarations[which], shapes[which])? {
                unsettled.push(which);
            }
        }
        if unsettled.is_empty() || unsettled.len() == waiting.len() {
            return Ok(bindings);
        }
        waiting = unsettled;
    }
}

/// Whether the first operand's declaration leaves its uses nothing to decide, open though it may be.
fn is_determined(declarations: &[Spec], operands: &[Tensor]) -> bool {
    let (own, x) = (&declarations[0], &operands[0]);
    let settled = || declarations.iter().zip(operands).skip(1).filter(|(_, x)| *x.known() != Known::Open);
    let is_sized = |label: u32| {
        let name = own.label_name(label);
        own.syntax().pins.iter().any(|pin| pin.0 == label)
            || settled().any(|(other, _)| other.labels().any(|other| other == name))
    };
    let has_rows =
        own.row_variables().all(|row| settled().any(|(it, _)| it.row_variables().any(|it| it == row)));
    // The number of cells gives a `reshape` one more size.
    let is_counted =
        matches!(x.operation(), Operation::Reshape) && *x.node().operands[0].known() != Known::Open;
    has_rows
        && (0..own.syntax().labels.len() as u32).filter(|&label| !is_sized(label)).count()
            <= is_counted.into()
}

/// Splits `rank` axes as a declaration asks. Spare ones are output axes if they can be, and else batch axes.
fn split_ranks(declaration: &Spec, rank: usize) -> Result<[usize; 3]> {
    let is_variable = |kind| declaration.row(0, kind).iter().any(|axis| matches!(axis.0, Form::Row(_)));
    let mut ranks = Kind::WRITTEN.map(|kind| declaration.row(0, kind).len() - usize::from(is_variable(kind)));
    let named: usize = ranks.iter().sum();
    let variable = [Kind::Output, Kind::Batch, Kind::Input].into_iter().find(|&kind| is_variable(kind));
    match (rank.checked_sub(named), variable) {
        (Some(0), _) => {}
        (Some(spare), Some(kind)) => ranks[kind as usize] += spare,
        _ => {
            let least = if variable.is_some() { "at least " } else { "" };
            let axes = if named == 1 { "axis" } else { "axes" };
            let message = format!("this shape has {least}{named} {axes}, but the tensor has {rank}");
            return Err(declaration.error(inference::ErrorKind::Rank, message, &[]).into());
        }
    }
    Ok(ranks)
}

/// Whether the result has an axis that neither an operand nor a pin names.
fn has_free_axes(spec: &Spec) -> bool {
    let syntax = spec.syntax();
    let in_operands = syntax.sides[spec.operand_count().saturating_sub(1)].1.range().end;
    let is_pinned = |label: usize| syntax.pins.iter().any(|pin| pin.0 as usize == label);
    let mut labels = syntax.labels.iter().enumerate();
    spec.has_free_row()
        || labels.any(|(label, first)| first.range().start >= in_operands && !is_pinned(label))
}

fn own_spec(text: &str) -> Spec {
    Spec::parse(text).expect("the spec is well formed")
}
