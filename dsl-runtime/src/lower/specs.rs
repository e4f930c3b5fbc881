//! Lowering the operations that fold a term over the product space of a spec.

use std::sync::Arc;

use einfach_compiler::order::{Found, Order};
use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, Binary, Bound, Compare, Fold, Scalar, Var};
use einfach_shape_inference::{Shape, Spec};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::orders::{Ordered, semiring_of};
use super::{Region, fitted, magnitude, malformed, space, without_overflow};
use crate::Result;
use crate::tensor::Expression;
use crate::tensor::Type;
use crate::tensor::expression::Step;
use crate::tensor::{Choices, Reduction, positions, sums};
use einfach_compiler::graph::{Graph, Id, Part, Semiring, Space};

/// A contraction in a semiring.
pub(super) struct Work {
    semiring: Semiring,
    space: Space,
    moving: Vec<Moving>,
    /// One or two operands need none.
    order: Option<(Arc<Found>, Part)>,
}

impl Work {
    pub(super) fn new(semiring: Semiring, space: Space) -> Work {
        Work { semiring, space, moving: Vec::new(), order: None }
    }

    fn build(&self, graph: &mut Graph, operands: &[Id]) -> Id {
        match &self.order {
            Some((found, part)) => graph.in_order(self.semiring, &self.space, operands, &found.order, *part),
            None => graph.semiring(self.semiring, &self.space, operands),
        }
    }
}

/// An axis of an operand that is read at a position which the run supplies.
struct Moving {
    operand: usize,
    axis: usize,
    position: Id,
}

impl Moving {
    /// Cuts the axis of `x` down to the one position.
    fn pick(&self, graph: &mut Graph, x: Id) -> Id {
        let whole = graph.dims(x).to_vec();
        let (mut part, mut offsets) = (whole.clone(), vec![None; whole.len()]);
        (part[self.axis], offsets[self.axis]) = (1, Some(self.position));
        let (index, positions) = graph.shifted(Affine::identity(whole.len()), &offsets, &whole, &part);
        graph.gather(x, index, &positions, &part)
    }
}

impl Region<'_> {
    pub(super) fn reduction(
        &mut self,
        reduction: Reduction,
        spec: &Spec,
        choices: Option<&Choices>,
        at: usize,
        dtype: DType,
    ) -> Result<Id> {
        let (operands, shape) = (self.context.listing.operands(at), self.shape(at));
        let shapes: SmallVec<[&Shape; 4]> = operands.iter().map(|&operand| self.shape(operand)).collect();
        let resolved = spec.resolve_to(&shapes, shape)?;
        let captured = self.parts(at);
        let positions =
            if captured.is_empty() { SmallVec::new() } else { positions(spec, shapes.iter().copied()) };
        let moving = positions.into_iter().zip(captured);
        let moving: Vec<Moving> = moving
            .filter_map(|((operand, axis, _), at)| Some(Moving { operand, axis, position: at? }))
            .collect();
        let whole = || {
            let mut whole = space(&resolved.space()?, shape.dims());
            moving.iter().for_each(|own| whole.operands[own.operand][own.axis] = Affine::default());
            Ok::<_, crate::Error>(whole)
        };
        let semiring = match reduction {
            Reduction::Einsum if operands.len() == 1 && !sums(spec, 0) && choices.is_none() => {
                let x = self.all_cast(operands, &moving, dtype)[0];
                return Ok(self.graph.copy(&whole()?, x));
            }
            Reduction::OuterSum => Semiring::OuterSum,
            Reduction::SelectBy => return Ok(self.select_by(&whole()?, operands, dtype)),
            Reduction::Concat => {
                let spaces: Vec<Space> =
                    resolved.concat_spaces()?.iter().map(|own| space(own, shape.dims())).collect();
                return Ok(self.concat(spec, &spaces, operands, dtype));
            }
            _ => semiring_of(reduction).unwrap_or(Semiring::SumProduct),
        };
        let mut work = Work::new(semiring, whole()?);
        if semiring != Semiring::OuterSum && (operands.len() > 2 || choices.is_some()) {
            let found = Ordered::new(semiring, &work.space, &shapes, self.context.held(at), choices)?.found;
            work.order = Some((found, choices.map_or(Part::WHOLE, |choices| choices.part)));
        }
        work.moving = moving;
        Ok(self.work(&work, at, dtype, reduction == Reduction::Mean))
    }

    pub(super) fn work(&mut self, work: &Work, at: usize, dtype: DType, is_mean: bool) -> Id {
        let operands = self.context.listing.operands(at);
        if self.part.is_none() || operands.len() == 1 || work.semiring != Semiring::SumProduct {
            if !is_mean {
                return self.semiring(work, operands, dtype);
            }
            let factors = self.all_cast(operands, &work.moving, dtype.arithmetic());
            let sum = work.build(&mut self.graph, &factors);
            return mean(&mut self.graph, &work.space, &factors, sum, dtype);
        }
        let mut factors = Vec::from_iter(operands.iter().map(|&operand| self.complex(operand, dtype)));
        for moving in &work.moving {
            factors[moving.operand] =
                self.graph.each_part(factors[moving.operand], |graph, x| moving.pick(graph, x));
        }
        let pair = Order::of_two();
        let order = work.order.as_ref().map_or((&pair, Part::WHOLE), |(found, part)| (&found.order, *part));
        let mut product = self.graph.complex_product(&work.space, &factors, order);
        if is_mean {
            let factors = Vec::from_iter(factors.iter().map(|z| z.real));
            product =
                self.graph.each_part(product, |graph, sum| mean(graph, &work.space, &factors, sum, dtype));
        }
        self.complex.insert(at, product);
        product.real
    }

    fn semiring(&mut self, work: &Work, operands: &[usize], dtype: DType) -> Id {
        let Work { semiring, ref space, ref moving, .. } = *work;
        // As bytes, bools keep their order and their neutral values.
        let number = if dtype == DType::Bool { DType::U8 } else { dtype };
        let mut cells = self.all_cast(operands, moving, number);
        let result = match (self.magnitudes(operands).filter(|_| dtype == DType::I32), semiring) {
            (Some(magnitudes), Semiring::SumProduct | Semiring::OuterSum) => {
                let term: f64 = if semiring == Semiring::OuterSum {
                    magnitudes.iter().sum()
                } else {
                    magnitudes.iter().product()
                };
                // The microkernel takes narrow cells as they are, if one cast lies between.
                for ((cell, &operand), ty) in cells.iter_mut().zip(operands).zip(self.types(operands)) {
                    *cell = if ty.is_narrow() { self.held(operand) } else { *cell };
                }
                without_overflow(&mut self.graph, term * space.most_terms(), |graph, wide| {
                    let cells = widened(graph, &cells, wide);
                    work.build(graph, &cells)
                })
            }
            (_, Semiring::Max(_) | Semiring::Min(_)) => {
                let fold = if let Semiring::Max(_) = semiring { Fold::Max } else { Fold::Min };
                for (cell, ty) in cells.iter_mut().zip(self.types(operands)) {
                    *cell = with_neutral_of(&mut self.graph, *cell, ty, fold);
                }
                work.build(&mut self.graph, &cells)
            }
            _ => work.build(&mut self.graph, &cells),
        };
        self.graph.cast(result, dtype)
    }

    pub(super) fn einmap(
        &mut self,
        spec: &Spec,
        expression: &Expression,
        at: usize,
        dtype: DType,
    ) -> Result<Id> {
        let (operands, shape) = (self.context.listing.operands(at), self.shape(at));
        let shapes: SmallVec<[&Shape; 4]> = operands.iter().map(|&operand| self.shape(operand)).collect();
        let (own, captured) = shapes.split_at(spec.operand_count());
        let mut space = space(&spec.resolve_to(own, shape)?.space()?, shape.dims());
        if captured.iter().any(|captured| captured.rank() > 0) {
            return Err(malformed());
        }
        let parts = Vec::from_iter(operands.iter().map(|&it| self.complex(it, self.context.held(it).real())));
        let (mut cells, mut imaginary) = (Vec::from_iter(parts.iter().map(|z| z.real)), FxHashMap::default());
        space.operands.resize(cells.len(), Vec::new());
        for (operand, imag) in parts.iter().enumerate().filter_map(|(operand, z)| Some((operand, z.imag?))) {
            imaginary.insert(operand, cells.len());
            cells.push(imag);
            space.operands.push(space.operands[operand].clone());
        }
        let mut steps = expression.0.to_vec();
        for (step, number) in
            steps.iter_mut().zip(self.parts(at)).filter_map(|(step, part)| Some((step, part?)))
        {
            *step = Step::Untyped(cells.len());
            cells.push(number);
        }
        space.operands.resize(cells.len(), Vec::new());
        let mut with_numbers = Expression(steps.into());
        if self.part.is_some() || expression.has_complex() {
            with_numbers = with_numbers.part(self.part.unwrap_or(0), &imaginary);
        }
        let sum = |graph: &mut Graph, wide: DType| {
            graph.fold(&space, &cells, Fold::Sum, |term, cells| {
                let value = with_numbers.emit(term, cells, dtype);
                term.cast(value, wide)
            })
        };
        let types = self.in_part(None, |this| this.types(operands));
        let term = expression.check(&types).map_err(|_| malformed())?;
        let sum = match term.is_narrow() {
            true => without_overflow(&mut self.graph, magnitude(term.dtype()) * space.most_terms(), sum),
            false => sum(&mut self.graph, dtype.arithmetic()),
        };
        Ok(self.graph.cast(sum, dtype))
    }

    /// The operands in one type. An axis that is `moving` is cut down to the one position.
    fn all_cast(&mut self, operands: &[usize], moving: &[Moving], dtype: DType) -> Vec<Id> {
        let mut cells: Vec<Id> = operands.iter().map(|&operand| self.cast(operand, dtype)).collect();
        for moving in moving {
            cells[moving.operand] = moving.pick(&mut self.graph, cells[moving.operand]);
        }
        cells
    }

    /// The greatest magnitude of each operand, if they are narrow integers, or those and numbers.
    fn magnitudes(&self, operands: &[usize]) -> Option<Vec<f64>> {
        let types = self.types(operands);
        let own = |(&operand, ty): (&usize, &Type)| match self.context.literal(operand) {
            Some(number) => Some(number.to_scalar(DType::F64).to_f64().abs()),
            None => (ty.is_narrow() || *ty == Type::Integer).then(|| magnitude(ty.dtype())),
        };
        let magnitudes: Option<Vec<f64>> = operands.iter().zip(&types).map(own).collect();
        magnitudes.filter(|_| types.iter().any(|ty| ty.is_narrow()))
    }

    fn select_by(&mut self, space: &Space, operands: &[usize], dtype: DType) -> Id {
        let (predicate, branches) =
            (self.cast(operands[0], DType::Bool), self.all_cast(&operands[1..], &[], dtype));
        let sum = |graph: &mut Graph, wide: DType| {
            let cells = [vec![predicate], widened(graph, &branches, wide)].concat();
            graph.fold(space, &cells, Fold::Sum, |term, cells| term.select(cells[0], cells[1], cells[2]))
        };
        let sum = match self.magnitudes(&operands[1..]).filter(|_| !dtype.is_float()) {
            Some(each) => without_overflow(&mut self.graph, each[0].max(each[1]) * space.most_terms(), sum),
            None => sum(&mut self.graph, dtype.arithmetic()),
        };
        self.graph.cast(sum, dtype)
    }

    fn concat(&mut self, spec: &Spec, spaces: &[Space], operands: &[usize], dtype: DType) -> Id {
        let (parts, dims) = (self.all_cast(operands, &[], dtype), &spaces[0].dims);
        let graph = &mut self.graph;
        let is_copied = |(operand, own): (usize, &Space)| {
            !sums(spec, operand)
                && is_inside(&own.operands[0], graph.dims(parts[operand]), &own.loops)
                && spaces[..operand].iter().all(|other| lie_apart(own, other))
        };
        if spaces.iter().enumerate().all(is_copied) {
            let zeros = graph.zeros(dtype, dims);
            return spaces.iter().zip(parts).fold(zeros, |table, (own, part)| {
                let cells = graph.view(part, &own.loops, own.operands[0].clone());
                graph.scatter(table, own.result.iter().cloned().map(Some).collect(), &[], cells, false)
            });
        }
        let sum = |graph: &mut Graph, wide: DType| {
            let zeros = graph.zeros(wide, dims);
            spaces.iter().zip(widened(graph, &parts, wide)).fold(zeros, |total, (own, part)| {
                let part = graph.semiring(Semiring::SumProduct, own, &[part]);
                graph.add(total, part)
            })
        };
        let terms: f64 = spaces.iter().map(Space::most_terms).sum();
        let sum = match Type::Of(dtype).is_narrow() {
            true => without_overflow(graph, magnitude(dtype) * terms, sum),
            false => sum(graph, dtype.arithmetic()),
        };
        fitted(graph, sum, dtype)
    }
}

/// The `sum` of the products of `factors`, divided by their number.
fn mean(graph: &mut Graph, space: &Space, factors: &[Id], sum: Id, dtype: DType) -> Id {
    let count = graph.count(space, factors, dtype.arithmetic());
    graph.map(&space.dims, &[sum, count], |term, cells| {
        // A cell without terms is NaN, but must send no infinite gradient back.
        let [one, nan] = [1.0, f64::NAN].map(|number| term.number(cells[1], number));
        let (is_empty, divisor) =
            (term.compare(Compare::Lt, cells[1], one), term.binary(Binary::Max, cells[1], one));
        let quotient = term.binary(Binary::Div, cells[0], divisor);
        let mean = term.select(is_empty, nan, quotient);
        term.cast(mean, dtype)
    })
}

fn widened(graph: &mut Graph, arrays: &[Id], dtype: DType) -> Vec<Id> {
    arrays.iter().map(|&x| graph.cast(x, dtype)).collect()
}

/// `x`, which was widened from `narrow`. The cells that were the neutral value of `fold` are that again.
fn with_neutral_of(graph: &mut Graph, x: Id, narrow: Type, fold: Fold) -> Id {
    let ((dtype, dims), old) = (graph.array_type(x), fold.neutral(narrow.dtype()));
    if !(narrow.is_narrow()
        && old.dtype.is_integer()
        && old.bits != 0
        && dtype.is_integer()
        && dtype != old.dtype)
    {
        return x;
    }
    graph.map(&dims, &[x], |term, cells| {
        let [old, new] =
            [Scalar::from_i128(dtype, old.to_i128()), fold.neutral(dtype)].map(|cell| term.constant(cell));
        let is_neutral = term.compare(Compare::Eq, cells[0], old);
        term.select(is_neutral, new, cells[0])
    })
}

/// Whether two spaces write no cell in common.
fn lie_apart(a: &Space, b: &Space) -> bool {
    let range = |space: &Space, index: &Affine| {
        index.range(|var| if let Var::Loop(own) = var { space.loops[own] } else { 1 })
    };
    let are_apart = |(ours, theirs): (&Affine, &Affine)| {
        let (ours, theirs) = (range(a, ours), range(b, theirs));
        ours.1 < theirs.0 || theirs.1 < ours.0
    };
    a.loops.contains(&0) || b.loops.contains(&0) || a.result.iter().zip(&b.result).any(are_apart)
}

/// Whether an index map stays inside an array at every point.
pub(crate) fn is_inside(map: &[Affine], dims: &[usize], loops: &[usize]) -> bool {
    let extent = |var| if let Var::Loop(index) = var { loops[index] } else { 1 };
    let holds = |(index, &size): (&Affine, &usize)| Bound { index: index.clone(), size }.always_holds(extent);
    loops.contains(&0) || map.iter().zip(dims).all(holds)
}
