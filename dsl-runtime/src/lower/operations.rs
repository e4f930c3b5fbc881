//! Lowering the operations that have one result.

use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, Binary, Compare, Fold, Scalar};
use einfach_shape_inference::{self as inference, Index, Kind, Shape, Spec};
use smallvec::SmallVec;

use super::{Region, malformed};
use crate::error::IntoError;
use crate::graph::{Id, Semiring, Space, Ties, index_type};
use crate::node::{Op, Reduction, bind};
use crate::pointwise::{Function, Given};
use crate::types::Type;
use crate::{Error, ErrorKind, Result};

/// A spec's product space as the graph takes it, for a result of `dims`.
pub(crate) fn space(space: &inference::Space, dims: &[usize]) -> Space {
    let operands = space.operands.iter().map(|indices| affines(indices)).collect();
    Space { loops: space.loops.clone(), operands, result: affines(&space.result), dims: dims.to_vec() }
}

fn affines(indices: &[Index]) -> Vec<Affine> {
    let step = |sum, &(number, factor): &(usize, i64)| sum + Affine::of_loop(number) * factor;
    indices.iter().map(|index| index.terms.iter().fold(Affine::constant(index.offset), step)).collect()
}

impl Region<'_> {
    pub(super) fn operation(&mut self, at: usize) -> Result<Id> {
        let (operands, shape) = (self.context.listing.operands(at), self.shape(at));
        let (dims, dtype) = (shape.dims(), self.tensor(at).ty().held());
        let shapes: SmallVec<[&Shape; 4]> = operands.iter().map(|&operand| self.shape(operand)).collect();
        Ok(match self.context.op(at) {
            Op::Number(number) => self.graph.fill(number.to_scalar(dtype), &[]),
            Op::Offsets(_) => self.graph.map(dims, &[], |term, _| {
                let offset = Affine::row_major(&Affine::identity(dims.len()), dims);
                let offset = term.index(offset, index_type(shape.cells()));
                term.cast(offset, dtype)
            }),
            Op::Pointwise(function) => self.pointwise(function, operands, shape, dtype)?,
            Op::Cast(_) | Op::Split(_) | Op::Declare { .. } | Op::Like(_) | Op::On(_) => {
                self.cast(operands[0], dtype)
            }
            Op::StopGradient => {
                let x = self.held(operands[0]);
                self.graph.stop_gradient(x)
            }
            Op::Spec(reduction, spec) => self.reduction(*reduction, spec, operands, shape, dtype)?,
            Op::Einmap(spec, formula) => {
                let mut space =
                    space(&spec.resolve_to(&shapes[..spec.operand_count()], shape)?.space()?, dims);
                if shapes[spec.operand_count()..].iter().any(|captured| captured.rank() > 0) {
                    return Err(malformed());
                }
                space.operands.resize(operands.len(), Vec::new());
                let cells: Vec<Id> = operands.iter().map(|&operand| self.held(operand)).collect();
                let sum = self.graph.fold(&space, &cells, Fold::Sum, |term, cells| {
                    let value = formula.emit(term, cells);
                    term.cast(value, dtype.arithmetic())
                });
                self.graph.cast(sum, dtype)
            }
            Op::Apply => {
                let space = space(&inference::Space::apply(shapes[0], shapes[1], shape), dims);
                let factors = self.all_cast(operands, dtype);
                self.graph.semiring(Semiring::SumProduct, &space, &factors)
            }
            Op::Stack(kind) => self.stack(*kind, operands, shape, dtype),
            Op::Primitive(primitive) => {
                let (dtypes, _) =
                    primitive.types(&self.types(operands)).map_err(|e| e.into_error(ErrorKind::Type))?;
                let ids: Vec<Id> =
                    operands.iter().zip(dtypes).map(|(&operand, dtype)| self.cast(operand, dtype)).collect();
                let shapes: Vec<Shape> = shapes.into_iter().cloned().collect();
                primitive
                    .lower(&mut self.graph, &ids, &shapes, shape)
                    .map_err(|e| e.into_error(ErrorKind::Shape))?
            }
            Op::Stretch => {
                let x = self.held(operands[0]);
                self.broadcast(x, shapes[0], shape)
            }
            Op::Reshape | Op::Jacobian if shapes[0].cells() != shape.cells() => return Err(malformed()),
            Op::Reshape | Op::Jacobian => {
                let x = self.held(operands[0]);
                self.graph.reshape(x, dims)
            }
            Op::Size { label, shapes: declarations } => match bind(declarations, &shapes)?.size(label) {
                Some(size) => self.graph.fill(Scalar::from_i128(dtype, size as i128), &[]),
                None => {
                    return Err(Error::new(ErrorKind::Shape, format!("nothing fixes the size of `{label}`")));
                }
            },
            Op::Basis => self.graph.map(dims, &[], |term, _| {
                let cell = Affine::row_major(&Affine::identity(dims.len())[1..], &dims[1..]);
                let [which, cell] = [Affine::of_loop(0), cell].map(|at| term.index(at, DType::I32));
                let is_one = term.compare(Compare::Eq, which, cell);
                let wide = term.cast(is_one, dtype.arithmetic());
                term.cast(wide, dtype)
            }),
            Op::Print(label) => self.print(label, operands[0]),
            Op::Result(position, _) => {
                let id = self.results.get(&operands[0]).and_then(|results| results.get(*position));
                *id.filter(|&&id| self.graph.dims(id) == dims && self.graph.dtype(id) == dtype)
                    .ok_or_else(malformed)?
            }
            Op::Data => {
                return Err(Error::new(
                    ErrorKind::Argument,
                    "this tensor gave its memory to a call that failed",
                ));
            }
            Op::Scope | Op::Bound(_) | Op::Body { .. } | Op::Call(_) => return Err(malformed()),
            Op::Failed(_) | Op::Argument | Op::Parameter(..) => unreachable!("these are never computed"),
        })
    }

    fn types(&self, operands: &[usize]) -> SmallVec<[Type; 4]> {
        operands.iter().map(|&operand| self.tensor(operand).ty()).collect()
    }

    fn all_cast(&mut self, operands: &[usize], dtype: DType) -> Vec<Id> {
        operands.iter().map(|&operand| self.cast(operand, dtype)).collect()
    }

    fn broadcast(&mut self, x: Id, from: &Shape, to: &Shape) -> Id {
        if from == to {
            return x;
        }
        self.graph.view(x, to.dims(), affines(&inference::Space::pointwise(&[from], to).operands[0]))
    }

    fn pointwise(
        &mut self,
        function: &Function,
        operands: &[usize],
        shape: &Shape,
        dtype: DType,
    ) -> Result<Id> {
        let context = self.context;
        let (dtypes, _) = function.types(&self.types(operands)).map_err(|e| e.into_error(ErrorKind::Type))?;
        let mut inputs = SmallVec::<[Id; 4]>::new();
        for (&operand, dtype) in
            operands.iter().zip(&dtypes).filter(|pair| context.literal(*pair.0).is_none())
        {
            // What is computed from numbers is narrowed first, so that no kernel needs their wide type.
            let id = if self.tensor(operand).ty().is_typed() {
                self.ids[&operand]
            } else {
                self.cast(operand, dtype.arithmetic())
            };
            let from = self.shape(operand);
            inputs.push(if from.rank() == 0 { id } else { self.broadcast(id, from, shape) });
        }
        Ok(self.graph.map(shape.dims(), &inputs, |term, values| {
            let mut values = values.iter().copied().map(Given::Value);
            let cell =
                |&operand: &usize| context.literal(operand).map(Given::Number).or_else(|| values.next());
            let cells: SmallVec<[Given; 4]> = operands.iter().filter_map(cell).collect();
            function.emit(term, &cells, &dtypes, dtype)
        }))
    }

    fn reduction(
        &mut self,
        reduction: Reduction,
        spec: &Spec,
        operands: &[usize],
        shape: &Shape,
        dtype: DType,
    ) -> Result<Id> {
        let shapes: SmallVec<[&Shape; 4]> = operands.iter().map(|&operand| self.shape(operand)).collect();
        let resolved = spec.resolve_to(&shapes, shape)?;
        let whole = || resolved.space().map(|whole| space(&whole, shape.dims()));
        // As bytes, bools keep their order and their neutral values.
        let number = if dtype == DType::Bool { DType::U8 } else { dtype };
        let semiring = match reduction {
            Reduction::Einsum => Semiring::SumProduct,
            Reduction::OuterSum => Semiring::OuterSum,
            Reduction::Einmax | Reduction::Tropical => Semiring::Max(Ties::All),
            Reduction::Einmin | Reduction::MinPlus => Semiring::Min(Ties::All),
            Reduction::EinmaxFirst | Reduction::TropicalFirst => Semiring::Max(Ties::First),
            Reduction::EinminFirst | Reduction::MinPlusFirst => Semiring::Min(Ties::First),
            Reduction::LogEinsum => Semiring::LogSumExp,
            Reduction::SelectBy => return Ok(self.select_by(&whole()?, operands, dtype)),
            Reduction::Mean => return Ok(self.mean(&whole()?, operands, dtype)),
            Reduction::Concat => return self.concat(&resolved.concat_spaces()?, operands, shape, dtype),
        };
        let cells = self.all_cast(operands, number);
        let result = self.graph.semiring(semiring, &whole()?, &cells);
        Ok(self.graph.cast(result, dtype))
    }

    fn select_by(&mut self, space: &Space, operands: &[usize], dtype: DType) -> Id {
        let cells = [
            self.cast(operands[0], DType::Bool),
            self.cast(operands[1], dtype),
            self.cast(operands[2], dtype),
        ];
        let sum = self
            .graph
            .fold(space, &cells, Fold::Sum, |term, cells| term.select(cells[0], cells[1], cells[2]));
        self.graph.cast(sum, dtype)
    }

    fn mean(&mut self, space: &Space, operands: &[usize], dtype: DType) -> Id {
        let factors = self.all_cast(operands, dtype.arithmetic());
        let sum = self.graph.semiring(Semiring::SumProduct, space, &factors);
        let count = self.graph.count(space, &factors, dtype.arithmetic());
        self.graph.map(&space.dims, &[sum, count], |term, cells| {
            // A cell without terms is NaN, but must send no infinite gradient back.
            let [one, nan] = [1.0, f64::NAN].map(|number| term.number(cells[1], number));
            let (is_empty, divisor) =
                (term.compare(Compare::Lt, cells[1], one), term.binary(Binary::Max, cells[1], one));
            let quotient = term.binary(Binary::Div, cells[0], divisor);
            let mean = term.select(is_empty, nan, quotient);
            term.cast(mean, dtype)
        })
    }

    fn concat(
        &mut self,
        spaces: &[inference::Space],
        operands: &[usize],
        shape: &Shape,
        dtype: DType,
    ) -> Result<Id> {
        // `simplify` turns a sum of parts into updates in place, unless there are casts between the additions.
        let number = Type::Of(dtype).numeric().dtype().arithmetic();
        let mut sum = None;
        for (own, &operand) in spaces.iter().zip(operands) {
            if sum.is_some() && self.shape(operand).cells() == 0 {
                continue;
            }
            let cells = self.cast(operand, number);
            let part = self.graph.semiring(Semiring::SumProduct, &space(own, shape.dims()), &[cells]);
            sum = Some(sum.map_or(part, |sum| self.graph.add(sum, part)));
        }
        Ok(self.graph.cast(sum.ok_or_else(malformed)?, dtype))
    }

    /// Each operand is put in its place, so that the work grows with the result and not with their number.
    fn stack(&mut self, kind: Kind, operands: &[usize], shape: &Shape, dtype: DType) -> Id {
        let mut stack = self.graph.zeros(dtype, shape.dims());
        for (position, &operand) in operands.iter().enumerate() {
            let mut index: Vec<_> = Affine::identity(shape.rank() - 1).into_iter().map(Some).collect();
            index.insert(shape.axes(kind).start, Some(Affine::constant(position as i64)));
            let cells = self.cast(operand, dtype);
            stack = self.graph.scatter(stack, index, &[], cells, false);
        }
        stack
    }
}
