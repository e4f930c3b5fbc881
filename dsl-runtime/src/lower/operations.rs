//! Lowering the operations that have one result.

use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, Binary, Compare, Scalar, Unary};
use einfach_shape_inference::{self as inference, Index, Kind, Shape};
use smallvec::SmallVec;

use super::calls::adapted;
use super::specs::Work;
use super::{Region, malformed};
use crate::error::IntoError;
use crate::tensor::Type;
use crate::tensor::pointwise::{self, Function, Given};
use crate::tensor::{Operation, bind};
use crate::{Error, ErrorKind, Result};
use einfach_compiler::graph::{Id, Semiring, Space, index_type, stored};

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
    /// `dtype` holds the result, or the part of it that is being lowered.
    pub(super) fn operation(&mut self, at: usize, dtype: DType) -> Result<Id> {
        let (operands, shape) = (self.context.listing.operands(at), self.shape(at));
        let (context, dims) = (self.context, shape.dims());
        let shapes: SmallVec<[&Shape; 4]> = operands.iter().map(|&operand| self.shape(operand)).collect();
        if let Some(number) = context.folded.get(&at) {
            return Ok(self.graph.fill(number.to_scalar(dtype), &[]));
        }
        Ok(match self.context.operation(at) {
            Operation::Number(number) => self.graph.fill(number.to_scalar(dtype), &[]),
            Operation::Offsets(_) => self.graph.map(dims, &[], |term, _| {
                let offset = Affine::row_major(&Affine::identity(dims.len()), dims);
                let offset = term.index(offset, index_type(shape.cells()));
                term.cast(offset, dtype)
            }),
            Operation::Pointwise(function) => self.pointwise(at, function)?,
            Operation::Cast(_) => self.wrapping_cast(operands[0], dtype),
            Operation::Split(_) | Operation::Declare { .. } | Operation::Like(_) | Operation::On(_) => {
                self.cast(operands[0], dtype)
            }
            Operation::Require(message) => self.require(message, operands, shape, dtype),
            Operation::StopGradient => {
                let x = self.cast(operands[0], dtype);
                self.graph.stop_gradient(x)
            }
            Operation::Spec(reduction, spec, choices) => {
                self.reduction(*reduction, spec, choices.as_deref(), at, dtype)?
            }
            Operation::Einmap(spec, expression) => self.einmap(spec, expression, at, dtype)?,
            Operation::Apply => {
                let space = space(&inference::Space::apply(shapes[0], shapes[1], shape), dims);
                self.work(&Work::new(Semiring::SumProduct, space), at, dtype, false)
            }
            Operation::Stack(kind) => self.stack(*kind, operands, shape, dtype),
            Operation::Composite(composite) => {
                let (wanted, _) =
                    composite.types(&self.types(operands)).map_err(|e| e.into_error(ErrorKind::Type))?;
                let cast = |(&operand, ty): (&usize, Type)| {
                    self.cast(operand, context.holding(if ty == Type::Integer { operand } else { at }, ty))
                };
                let ids: Vec<Id> = operands.iter().zip(wanted).map(cast).collect();
                let shapes: Vec<Shape> = shapes.into_iter().cloned().collect();
                let offsets = self.parts(at);
                match composite.shifted().filter(|_| !offsets.is_empty()) {
                    Some(shifted) => shifted.lower_at(&mut self.graph, &ids, &shapes, &offsets),
                    None => composite.lower(&mut self.graph, &ids, &shapes, shape),
                }
                .map_err(|e| e.into_error(ErrorKind::Shape))
                .map(|result| if self.part.is_some() { self.graph.cast(result, dtype) } else { result })?
            }
            Operation::Stretch => {
                let x = self.cast(operands[0], dtype);
                self.broadcast(x, shapes[0], shape)
            }
            Operation::Reshape | Operation::Wrap(_) | Operation::Jacobian
                if shapes[0].cells() != shape.cells() =>
            {
                return Err(malformed());
            }
            Operation::Reshape | Operation::Wrap(_) | Operation::Jacobian => {
                let x = self.cast(operands[0], dtype);
                self.graph.reshape(x, dims)
            }
            Operation::Size { label, shapes: declarations } => match bind(declarations, &shapes)?.size(label)
            {
                Some(size) => self.graph.fill(Scalar::from_i128(dtype, size as i128), &[]),
                None => {
                    return Err(Error::new(ErrorKind::Shape, format!("nothing fixes the size of `{label}`")));
                }
            },
            Operation::Basis => self.graph.map(dims, &[], |term, _| {
                let cell = Affine::row_major(&Affine::identity(dims.len())[1..], &dims[1..]);
                let [which, cell] = [Affine::of_loop(0), cell].map(|at| term.index(at, DType::I32));
                let is_one = term.compare(Compare::Eq, which, cell);
                let wide = term.cast(is_one, dtype.arithmetic());
                term.cast(wide, dtype)
            }),
            Operation::Print(label) => self.print(label, operands[0], dtype),
            Operation::Result(position, _) => {
                let id = self.results.get(&operands[0]).and_then(|results| results.get(*position));
                let (dtype, dims) = stored(dtype, dims);
                let id = *id.filter(|&&id| self.graph.dims(id) == dims).ok_or_else(malformed)?;
                adapted(&mut self.graph, id, dtype)?
            }
            Operation::Data => {
                return Err(Error::new(
                    ErrorKind::Argument,
                    "this tensor gave its memory to a call that failed",
                ));
            }
            Operation::Scope | Operation::Bound(_) | Operation::Body { .. } | Operation::Call(_) => {
                return Err(malformed());
            }
            Operation::Failed(_) | Operation::Argument | Operation::Parameter(..) => {
                unreachable!("these are never computed")
            }
        })
    }

    pub(super) fn types(&self, operands: &[usize]) -> SmallVec<[Type; 4]> {
        let seen = |ty: Type| if self.part.is_some() { ty.real() } else { ty };
        operands.iter().map(|&operand| seen(self.tensor(operand).ty())).collect()
    }

    pub(super) fn broadcast(&mut self, x: Id, from: &Shape, to: &Shape) -> Id {
        if from == to {
            return x;
        }
        self.graph.view(x, to.dims(), affines(&inference::Space::pointwise(&[from], to).operands[0]))
    }

    fn pointwise(&mut self, at: usize, function: &Function) -> Result<Id> {
        let context = self.context;
        let (operands, shape, dtype) = (context.listing.operands(at), self.shape(at), context.held(at));
        let (wanted, _) = function.types(&self.types(operands)).map_err(|e| e.into_error(ErrorKind::Type))?;
        let dtypes: SmallVec<[DType; 4]> = wanted.into_iter().map(|ty| context.holding(at, ty)).collect();
        let mut inputs = SmallVec::<[Id; 4]>::new();
        for (&operand, dtype) in
            operands.iter().zip(&dtypes).filter(|pair| context.literal(*pair.0).is_none())
        {
            // What is computed from numbers is narrowed first, so that no kernel needs their wide type.
            let id = if self.tensor(operand).ty().is_typed() {
                self.ids[&operand]
            } else if self.tensor(operand).as_number().is_some() {
                // The operation has found that it fits.
                self.wrapping_cast(operand, function.rounding(*dtype))
            } else {
                self.cast(operand, function.rounding(*dtype))
            };
            let from = self.shape(operand);
            inputs.push(if from.rank() == 0 { id } else { self.broadcast(id, from, shape) });
        }
        let result = self.graph.map(shape.dims(), &inputs, |term, values| {
            let mut values = values.iter().copied().map(Given::Value);
            let cell =
                |&operand: &usize| context.literal(operand).map(Given::Number).or_else(|| values.next());
            let cells: SmallVec<[Given; 4]> = operands.iter().filter_map(cell).collect();
            function.emit(term, &cells, &dtypes, dtype)
        });
        Ok(if context.makeups[at].is_size { self.exact(function, operands, result) } else { result })
    }

    /// `result`, which a function of integers made of sizes, once a check has found that it is exact.
    fn exact(&mut self, function: &Function, operands: &[usize], result: Id) -> Id {
        let (&[a, b], (dtype, dims)) = (operands, self.graph.array_type(result)) else { return result };
        let is_division = *function == pointwise::DIV;
        if !dims.is_empty() || !is_division && function.name != "pow" {
            return result;
        }
        let [a, b] = [a, b].map(|operand| self.cast(operand, dtype));
        let is_bad = self.graph.map(&[], &[a, b], |term, cells| {
            let zero = term.number(cells[0], 0.0);
            if !is_division {
                return term.compare(Compare::Lt, cells[1], zero);
            }
            let remainder = term.binary(Binary::Rem, cells[0], cells[1]);
            let (is_left, by_zero) =
                (term.compare(Compare::Ne, remainder, zero), term.compare(Compare::Eq, cells[1], zero));
            term.binary(Binary::Or, is_left, by_zero)
        });
        let what = if is_division { "this division by {}" } else { "this power, of {}," };
        let message = format!(
            "sizes are integers, and {what} gives no whole number; use a float, as in `1.0 / dim(n)`"
        );
        self.graph.check(result, is_bad, b, message)
    }

    fn require(&mut self, message: &str, operands: &[usize], shape: &Shape, dtype: DType) -> Id {
        let [x, holds] = [(operands[0], dtype), (operands[1], DType::Bool)].map(|(operand, dtype)| {
            let id = self.cast(operand, dtype);
            self.broadcast(id, self.shape(operand), shape)
        });
        let is_bad = self.graph.map(shape.dims(), &[holds], |term, cells| term.unary(Unary::Not, cells[0]));
        self.graph.check(x, is_bad, x, message)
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
