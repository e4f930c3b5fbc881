//! Tells the numbers of an elastic graph for lengths that have not been traced.
//!
//! Where the shapes of a function's arguments move along one line, its last trace is built again for the next point of
//! that line, and for the two ends of what its program has room for. If those give the same elastic graph, with numbers
//! on a line too, so do the points between. The function itself never runs on shapes that nobody has passed.

use std::ops::RangeInclusive;

use einfach_compiler::transform::elastic::{Number, elastic, numbers};
use einfach_kernels::Device;
use einfach_kernels::ir::Scalar;
use einfach_shape_inference::{Kind, Shape};

use super::{Call, Fit, arguments, signature, suit};
use crate::run::Prepared;
use crate::tensor::{Answer, CONCRETE, Known, Listing, Operation};
use crate::{Result, Tensor};

/// The sizes of all the axes of the arguments, as far as they have been seen.
#[derive(Default)]
pub(crate) struct Line {
    origin: Vec<usize>,
    /// The shortest step that reaches every point so far. It is empty until there are two.
    step: Vec<i64>,
    is_bent: bool,
}

impl Line {
    pub fn add(&mut self, point: &[usize]) {
        if self.origin.is_empty() {
            self.origin = point.to_vec();
        }
        let mut other = difference(point, &self.origin);
        let Some(axis) = other.iter().position(|&distance| distance != 0) else { return };
        self.step.resize(point.len(), 0);
        // Euclid's algorithm, on vectors that should be parallel.
        while other[axis] != 0 {
            let times = self.step[axis] / other[axis];
            self.step.iter_mut().zip(&other).for_each(|(own, other)| *own -= times * other);
            std::mem::swap(&mut self.step, &mut other);
        }
        self.is_bent |= other.iter().any(|&distance| distance != 0);
    }
}

fn difference(a: &[usize], b: &[usize]) -> Vec<i64> {
    a.iter().zip(b).map(|(&a, &b)| a as i64 - b as i64).collect()
}

/// The size that lies `steps` steps from `start`.
fn moved(start: usize, step: i64, steps: i64) -> Option<usize> {
    usize::try_from(step.checked_mul(steps)?.checked_add(start as i64)?).ok()
}

fn with_dims(shape: &Shape, dims: &[usize]) -> Shape {
    let [batch, input, output] = [Kind::Batch, Kind::Input, Kind::Output].map(|kind| &dims[shape.axes(kind)]);
    Shape::new(batch, input, output)
}

/// A trace, and what its function was told of shapes.
pub(crate) struct Replay<'a> {
    pub inputs: &'a [Tensor],
    pub roots: &'a [Tensor],
    pub answers: &'a [Answer],
    /// The serial at which it began.
    pub start: u64,
}

/// What changes with the lengths: the arguments of the elastic graph, and the shapes of the results.
#[derive(PartialEq)]
struct Outcome(Vec<Number>, Vec<Shape>);

impl Replay<'_> {
    /// The inputs and the roots for other sizes of the inputs' axes, if the function would have been told the same.
    fn at(&self, mut point: &[usize]) -> Option<(Vec<Tensor>, Vec<Tensor>)> {
        let asked = self.answers.iter().map(|answer| &answer.0);
        let listing = Listing::of_values(self.inputs.iter().chain(self.roots).chain(asked)).ok()?;
        let mut built: Vec<Tensor> = listing.tensors.iter().map(|&tensor| tensor.clone()).collect();
        for (input, &at) in self.inputs.iter().zip(&listing.roots) {
            let shape = input.known().shape()?;
            let shape = with_dims(shape, point.split_off(..shape.rank())?);
            let known =
                if input.known().closed().is_some() { Known::Closed(shape) } else { Known::Wrapped(shape) };
            built[at] = Tensor::argument(input.ty(), known, input.node().at);
        }
        for (at, node) in listing.tensors.iter().map(|tensor| tensor.node()).enumerate() {
            let is_leaf = matches!(node.operation, Operation::Argument)
                || node.trace == CONCRETE && listing.has_value(at);
            if node.serial >= self.start && !is_leaf {
                let operands = listing.operands(at).iter().map(|&operand| built[operand].clone()).collect();
                built[at] = Tensor::build_at(node.operation.clone(), operands, node.at);
                built[at].note_listed();
                built[at].check().ok()?;
            }
        }
        let mut all = listing.roots.iter().map(|&root| built[root].clone());
        let [inputs, roots] = [self.inputs, self.roots].map(|own| all.by_ref().take(own.len()).collect());
        let is_same = |(tensor, answer): (Tensor, &Answer)| {
            answer.1.is_some() && tensor.solved_shape().ok() == answer.1
        };
        all.zip(self.answers).all(is_same).then_some((inputs, roots))
    }

    /// The outcome at a point, if the program of `fit` serves it.
    fn outcome(&self, point: &[usize], fit: &Fit) -> Option<Outcome> {
        let (inputs, roots) = self.at(point)?;
        let listing = Listing::of_values(&roots).ok()?;
        let prepared = Prepared::new(&listing, &inputs, &Device::cpu()).ok()?;
        let arguments = arguments(&fit.places, &numbers(&prepared.graph)?)?;
        let elastic = elastic(&prepared.graph, &fit.places, &fit.capacities)?;
        let is_same = signature(&elastic.graph, &fit.capacities) == fit.signature
            && elastic.checks.iter().zip(&*fit.checks).all(|(a, b)| a.message == b.message);
        is_same.then(|| {
            Outcome(arguments, prepared.results(&listing).into_iter().map(|result| result.0).collect())
        })
    }
}

/// The calls of one elastic program along a stretch of a line.
pub(crate) struct Forecast {
    fit: Fit,
    origin: Vec<usize>,
    step: Vec<i64>,
    /// At the origin, and one step on.
    outcomes: [Outcome; 2],
    steps: RangeInclusive<i64>,
}

impl Forecast {
    /// `replay` is the trace at `origin`, which has been added to the line.
    pub fn new(
        replay: &Replay,
        line: &Line,
        origin: &[usize],
        fit: Fit,
        results: Vec<Shape>,
    ) -> Option<Forecast> {
        (!line.is_bent && !line.step.is_empty()).then_some(())?;
        let here = Outcome(fit.arguments.clone(), results);
        let neighbour = |sign: i64| {
            let step: Vec<i64> = line.step.iter().map(|step| step * sign).collect();
            Some((replay.outcome(&point(origin, &step, 1)?, &fit)?, step))
        };
        let (next, step) = neighbour(1).or_else(|| neighbour(-1))?;
        let mut forecast =
            Forecast { fit, origin: origin.to_vec(), step, outcomes: [here, next], steps: 0..=0 };
        forecast.steps = forecast.reach(replay, -1)..=forecast.reach(replay, 1);
        Some(forecast)
    }

    /// The farthest step in one direction that the program has room for, or a nearer one if that does not hold.
    fn reach(&self, replay: &Replay, direction: i64) -> i64 {
        let suits =
            |steps: i64| self.outcome(steps).is_some() && point(&self.origin, &self.step, steps).is_some();
        let further =
            |steps: i64, bit| Some(steps + (direction << bit)).filter(|&more| suits(more)).unwrap_or(steps);
        let farthest = (0..30).rev().fold(0, further);
        let holds = |&steps: &i64| {
            let found =
                point(&self.origin, &self.step, steps).and_then(|point| replay.outcome(&point, &self.fit));
            found.is_some() && found == self.outcome(steps)
        };
        std::iter::successors(Some(farthest), |steps| Some(steps / 2))
            .take_while(|&steps| steps != 0)
            .find(holds)
            .unwrap_or(0)
    }

    fn outcome(&self, steps: i64) -> Option<Outcome> {
        let length = |a: usize, b: usize| moved(a, b as i64 - a as i64, steps);
        let number = |pair: (&Number, &Number)| match pair {
            (a, b) if a == b => Some(*a),
            (&Number::Size(a), &Number::Size(b)) => length(a, b).map(Number::Size),
            (&Number::Offset(a), &Number::Offset(b)) => length(a, b).map(Number::Offset),
            (Number::Constant(a), Number::Constant(b)) => {
                let (start, step) = (a.to_f64(), b.to_f64() - a.to_f64());
                let number = start + step * steps as f64;
                let scalar = Scalar::from_f64(a.dtype, number);
                (start.fract() == 0.0 && step.fract() == 0.0 && number.abs() < 1e7 && a.dtype.size() >= 4)
                    .then_some(Number::Constant(scalar))
            }
            _ => None,
        };
        let shape = |(a, b): (&Shape, &Shape)| {
            let dims =
                a.dims().iter().zip(b.dims()).map(|(&a, &b)| length(a, b)).collect::<Option<Vec<_>>>()?;
            (a.rank() == b.rank()).then(|| with_dims(a, &dims))
        };
        let [here, next] = &self.outcomes;
        let arguments: Vec<Number> = here.0.iter().zip(&next.0).map(number).collect::<Option<_>>()?;
        let shapes = here.1.iter().zip(&next.1).map(shape).collect::<Option<_>>()?;
        suit(&self.fit.capacities, &arguments).then_some(Outcome(arguments, shapes))
    }

    /// The call for these sizes of the arguments' axes, if they lie on the stretch.
    pub fn call(&self, sizes: &[usize]) -> Option<Result<Call>> {
        let axis = self.step.iter().position(|&step| step != 0)?;
        let steps = (sizes[axis] as i64 - self.origin[axis] as i64) / self.step[axis];
        (self.steps.contains(&steps) && point(&self.origin, &self.step, steps)? == sizes).then_some(())?;
        let Outcome(arguments, results) = self.outcome(steps)?;
        Some(self.fit.call_with(&arguments, results))
    }
}

/// A size of 1 broadcasts, so the axes that move stay above it.
fn point(origin: &[usize], step: &[i64], steps: i64) -> Option<Vec<usize>> {
    let size = |(&start, &step): (&usize, &i64)| {
        moved(start, step, steps).filter(|&size| step == 0 || size.min(start) > 1)
    };
    origin.iter().zip(step).map(size).collect()
}
