//! A user's pointwise closure, traced into data that can be checked, saved, and written into a term.

use std::sync::Arc;

use einfach_kernels::ir::{Term, Val};
use einfach_kernels::{DType, Sorting};
use einfach_shape_inference::Shape;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::tensor::pointwise::{Function, Given, MUL, OR, Signature};
use crate::tensor::{Known, Operation};
use crate::tensor::{Number, Type};
use crate::{Error, ErrorKind, Result, Tensor};

/// A function of cells, as steps that each use earlier ones. The last is the result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Expression(pub Arc<[Step]>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    /// The cell of an operand, in this type.
    Cell(usize, DType),
    /// The cell of an operand that has no type yet.
    Untyped(usize),
    Number(Number),
    Cast(usize, DType),
    Call(&'static Function, Vec<usize>),
}

impl Step {
    fn of_cell(operand: usize, ty: Type) -> Step {
        if ty.is_typed() { Step::Cell(operand, ty.dtype()) } else { Step::Untyped(operand) }
    }
}

impl Expression {
    /// Runs `f` on scalars of these types. Also gives the tensors that it captured, which are further cells.
    #[track_caller]
    pub fn trace(types: &[Type], f: impl FnOnce(&[Tensor]) -> Tensor) -> Result<(Expression, Vec<Tensor>)> {
        let at = std::panic::Location::caller();
        let start = crate::tensor::next_serial();
        let scalar = |ty: &Type| Tensor::argument(ty.passed(), Known::Closed(Shape::scalar()), at);
        let cells: Vec<Tensor> = types.iter().map(scalar).collect();
        let result = f(&cells);
        result.check()?;

        let mut made = FxHashMap::default();
        let mut pending = vec![&result];
        while let Some(tensor) = pending.pop() {
            let serial = tensor.node().serial;
            if made.insert(serial, tensor).is_none() && serial > start {
                pending.extend(&tensor.node().operands);
            }
        }
        let mut made: Vec<(u64, &Tensor)> = made.into_iter().collect();
        made.order_by(|&(serial, _)| serial);

        let mut tracer = Tracer { cells: cells.len(), ..Tracer::default() };
        for (position, cell) in cells.iter().enumerate() {
            tracer.push(cell, Step::of_cell(position, cell.ty()));
        }
        made.into_iter().try_for_each(|(_, tensor)| tracer.follow(tensor))?;
        let last = tracer.step(&result);
        if last + 1 != tracer.steps.len() {
            tracer.steps.push(tracer.steps[last].clone());
        }
        for captured in &mut tracer.captured {
            *captured = captured.as_scalar("what a function of cells captures must be a scalar");
        }
        Ok((Expression(tracer.steps.into()), tracer.captured))
    }

    /// The type of the result, for cells of these types.
    pub fn check(&self, cells: &[Type]) -> Result<Type, String> {
        self.types(cells)?.pop().ok_or_else(|| "the function has no steps".to_owned())
    }

    fn types(&self, cells: &[Type]) -> Result<Vec<Type>, String> {
        let mut types: Vec<Type> = Vec::with_capacity(self.0.len());
        let get = |types: &[Type], at: usize| {
            types.get(at).copied().ok_or("the function uses a value that it lacks")
        };
        for step in &*self.0 {
            types.push(match step {
                Step::Cell(cell, dtype) => get(cells, *cell).map(|_| Type::Of(*dtype))?,
                Step::Untyped(cell) if get(cells, *cell)?.dtype().is_float() => Type::Float,
                Step::Untyped(cell) if cells[*cell].is_complex() => Type::Complex,
                Step::Untyped(_) => Type::Integer,
                Step::Number(number) => number.ty(),
                Step::Cast(value, dtype) => get(&types, *value).map(|_| Type::Of(*dtype))?,
                Step::Call(function, values) => {
                    let operands: Result<Vec<Type>, _> =
                        values.iter().map(|&value| get(&types, value)).collect();
                    function.types(&operands?)?.1
                }
            });
        }
        Ok(types)
    }

    /// One part of the function, on real numbers alone. `imaginary` has the further cell of each that is complex.
    pub fn part(&self, part: usize, imaginary: &FxHashMap<usize, usize>) -> Expression {
        let (mut steps, mut parts) = (Vec::new(), Vec::<(usize, Option<usize>)>::new());
        let mut push = |step: Step| {
            steps.push(step);
            steps.len() - 1
        };
        let [zero, one] = [0f64, 1.0].map(|number| push(Step::Number(Number::Float(number.to_bits()))));
        for step in &*self.0 {
            parts.push(match *step {
                Step::Cell(cell, dtype) => {
                    let imag = imaginary.get(&cell).map(|&imag| push(Step::Cell(imag, dtype.real())));
                    (push(Step::Cell(cell, dtype.real())), imag)
                }
                Step::Untyped(cell) => {
                    (push(step.clone()), imaginary.get(&cell).map(|&imag| push(Step::Untyped(imag))))
                }
                Step::Number(_) => (push(step.clone()), None),
                Step::Cast(value, dtype) => {
                    let (real, imag) = parts[value];
                    let [real, other] =
                        [real, imag.unwrap_or(zero)].map(|it| push(Step::Cast(it, dtype.real())));
                    match imag.is_some() && dtype == DType::Bool {
                        true => (push(Step::Call(&OR, vec![real, other])), None),
                        false => (real, dtype.is_complex().then_some(other)),
                    }
                }
                Step::Call(function, ref values) => match function.signature {
                    Signature::Part(0) => (parts[values[0]].0, None),
                    Signature::Part(_) => (parts[values[0]].1.unwrap_or(zero), None),
                    Signature::Join => {
                        let [real, imag] =
                            [0, 1].map(|at| push(Step::Call(&MUL, vec![parts[values[at]].0, one])));
                        (real, Some(imag))
                    }
                    _ => (push(Step::Call(function, values.iter().map(|&it| parts[it].0).collect())), None),
                },
            });
        }
        let (real, imag) = parts[parts.len() - 1];
        steps.push(steps[if part == 0 { real } else { imag.unwrap_or(zero) }].clone());
        Expression(steps.into())
    }

    /// Whether a step of it makes a complex number.
    pub fn has_complex(&self) -> bool {
        self.0.iter().any(|step| match step {
            Step::Cell(_, dtype) | Step::Cast(_, dtype) => dtype.is_complex(),
            Step::Call(function, _) => matches!(function.signature, Signature::Join | Signature::Part(_)),
            Step::Untyped(_) | Step::Number(_) => false,
        })
    }

    /// Appends the function to `term`, once [`check`](Expression::check) has passed. Half precision stays in `f32`.
    /// So do numbers, unless the function meets `f64` or gives it, as `result`.
    pub fn emit(&self, term: &mut Term, cells: &[Val], result: DType) -> Val {
        let given: Vec<Type> = cells.iter().map(|&cell| term.dtype(cell).into()).collect();
        let types = self.types(&given).expect("the expression was checked");
        let is_double = result == DType::F64 || types.contains(&DType::F64.into());
        let held = |ty: Type| if ty == Type::Float && !is_double { DType::F32 } else { ty.held() };
        let mut values: Vec<Given> = Vec::with_capacity(types.len());
        for (step, ty) in self.0.iter().zip(&types) {
            let wide = held(*ty).arithmetic();
            values.push(match step {
                Step::Number(number) => Given::Number(*number),
                Step::Cell(cell, _) | Step::Untyped(cell) => Given::Value(term.cast(cells[*cell], wide)),
                Step::Cast(value, dtype) => {
                    let rounded = values[*value].cast(term, *dtype);
                    Given::Value(term.cast(rounded, wide))
                }
                Step::Call(function, operands) => {
                    let operand_types: Vec<Type> = operands.iter().map(|&operand| types[operand]).collect();
                    let (wanted, _) = function.types(&operand_types).expect("the expression was checked");
                    let dtypes: Vec<DType> = wanted.into_iter().map(held).collect();
                    let operands: Vec<Given> = operands.iter().map(|&operand| values[operand]).collect();
                    Given::Value(function.emit(term, &operands, &dtypes, wide))
                }
            });
        }
        values[values.len() - 1].cast(term, held(types[types.len() - 1]).arithmetic())
    }
}

#[derive(Default)]
struct Tracer {
    cells: usize,
    steps: Vec<Step>,
    step_of: FxHashMap<u64, usize>,
    /// The serials of the tensors that depend on a cell.
    varying: FxHashSet<u64>,
    captured: Vec<Tensor>,
}

impl Tracer {
    fn push(&mut self, tensor: &Tensor, step: Step) {
        self.varying.insert(tensor.node().serial);
        self.step_of.insert(tensor.node().serial, self.steps.len());
        self.steps.push(step);
    }

    /// Records `tensor` if it depends on a cell.
    fn follow(&mut self, tensor: &Tensor) -> Result<()> {
        let node = tensor.node();
        if !node.operands.iter().any(|operand| self.varying.contains(&operand.node().serial)) {
            return Ok(());
        }
        let read = &node.operands[node.operation.reads(node.operands.len())];
        let operands: Vec<usize> = read.iter().map(|operand| self.step(operand)).collect();
        let step = match node.operation {
            Operation::Pointwise(function) => Step::Call(function, operands),
            Operation::Cast(dtype) => Step::Cast(operands[0], dtype),
            // A cell is a scalar, so the declaration has been checked.
            Operation::Declare { .. } => self.steps[operands[0]].clone(),
            _ => {
                let message = format!(
                    "a function of cells must be pointwise, but this one uses `{}`",
                    node.operation.name()
                );
                return Err(Error::new(ErrorKind::Argument, message).at(node.at));
            }
        };
        self.push(tensor, step);
        Ok(())
    }

    /// The step that gives `tensor`, which is captured if it has none.
    fn step(&mut self, tensor: &Tensor) -> usize {
        *self.step_of.entry(tensor.node().serial).or_insert_with(|| {
            let cell = self.cells + self.captured.len();
            self.steps.push(match (tensor.operation(), tensor.ty()) {
                (Operation::Number(number), _) => Step::Number(*number),
                (_, ty) => {
                    self.captured.push(tensor.clone());
                    Step::of_cell(cell, ty)
                }
            });
            self.steps.len() - 1
        })
    }
}
