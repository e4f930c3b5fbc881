//! The numbers and offsets of a graph, which its signature leaves out.
//!
//! Each starts as a constant of the code. One that differs when the graph comes again becomes an argument, unless that
//! could change the bits of a result.

use einfach_kernels::ir::{Op, Scalar, Term};
use einfach_kernels::{DType, Device, reference};
use einfach_shape_inference::Shape;
use smallvec::SmallVec;

use crate::Tensor;
use crate::lower::Literal;
use crate::tensor::expression::Step;
use crate::tensor::pointwise::{Function, Given, Signature};
use crate::tensor::{Listing, Number, Operation, Type};

/// The value of each literal of a graph.
pub(super) type Values = SmallVec<[Number; 8]>;

/// Where the literals are, in any listing with one signature.
pub(super) struct Literals {
    /// The scalars that follow from numbers alone, which the host computes.
    constants: Vec<usize>,
    /// The operations that have offsets, and the shapes of their operands.
    shifted: Vec<(usize, Vec<Shape>)>,
    /// The operations that have a function of cells.
    mapped: Vec<usize>,
    /// First the constants that other work reads, then the parts of `shifted` and of `mapped`.
    pub slots: Vec<Slot>,
}

pub(super) struct Slot {
    pub literal: Literal,
    freedom: Freedom,
}

/// When a literal may be an argument.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Freedom {
    /// A target of a gradient is one from the start: the host cannot compute what follows from it.
    Always,
    Changing,
    /// Some powers are computed in a way of their own.
    Exponent,
    /// The compiler computes a function of it, and a kernel would round that otherwise.
    Never,
}

impl Slot {
    /// Whether it is an argument even where it has not changed.
    pub fn is_eager(&self) -> bool {
        self.freedom == Freedom::Always
    }

    /// Whether this value may come as an argument.
    pub fn admits(&self, value: Number) -> bool {
        let single = value.to_scalar(DType::F32).to_f64();
        let is_special = [-1.0, 0.5, 1.0, 2.0, 3.0, 4.0, 5.0].contains(&single);
        let fits = match value {
            Number::Integer(_) => value.check_fits(self.literal.dtype).is_ok(),
            // Work on a few rows of a table takes its scalars to be finite.
            Number::Float(_) => single.is_finite(),
        };
        fits && self.freedom != Freedom::Never && !(self.freedom == Freedom::Exponent && is_special)
    }
}

impl Literals {
    pub fn find(listing: &Listing, shapes: &[Shape], device: &Device) -> Literals {
        let uses = Uses::new(listing, device);
        let constants: Vec<usize> = (0..listing.len()).filter(|&at| uses.is_constant[at]).collect();
        let whole = |&at: &usize| {
            let literal = Literal { at, part: None, dtype: listing.tensors[at].ty().held_on(device) };
            uses.freedoms[at].map(|freedom| Slot { literal, freedom })
        };
        let mut slots: Vec<Slot> = constants.iter().filter_map(whole).collect();
        let work = || (0..listing.len()).filter(|&at| !listing.operands(at).is_empty());

        let mut shifted = Vec::new();
        for at in work().filter(|&at| listing.tensors[at].has_offsets()) {
            let shapes: Vec<Shape> = listing.operands(at).iter().map(|&x| shapes[x].clone()).collect();
            let dtype = Type::Integer.held_on(device);
            for part in 0..listing.tensors[at].operation().offsets(&shapes).map_or(0, |offsets| offsets.len())
            {
                slots.push(Slot {
                    literal: Literal { at, part: Some(part), dtype },
                    freedom: Freedom::Changing,
                });
            }
            shifted.push((at, shapes));
        }
        let mapped: Vec<usize> = work().filter(|&at| !steps(listing.tensors[at]).is_empty()).collect();
        for &at in &mapped {
            let (steps, is_half) = (steps(listing.tensors[at]), meets_half(listing, at));
            for (part, step) in steps.iter().enumerate() {
                let Step::Number(number) = step else { continue };
                let freedom = match uses.is_uniform[at] {
                    true => Freedom::Never,
                    false => freedom_in(steps, part, is_half, uses.has_gradient),
                };
                slots.push(Slot {
                    literal: Literal { at, part: Some(part), dtype: number.ty().held_on(device) },
                    freedom,
                });
            }
        }
        Literals { constants, shifted, mapped, slots }
    }

    /// The value of each slot. There are none if an offset is out of range, or an integer does not fit.
    pub fn values(&self, listing: &Listing) -> Option<Values> {
        let mut constants = Values::new();
        let index = |at: usize| self.constants.partition_point(|&other| other < at);
        for &at in &self.constants {
            let operands: SmallVec<[Number; 3]> =
                listing.operands(at).iter().map(|&x| constants[index(x)]).collect();
            constants.push(computed(listing.tensors[at], &operands)?);
        }
        let wholes = self.slots.iter().take_while(|slot| slot.literal.part.is_none());
        let mut values: Values = wholes.map(|slot| constants[index(slot.literal.at)]).collect();
        for (at, shapes) in &self.shifted {
            let offsets = listing.tensors[*at].operation().offsets(shapes)?;
            values.extend(offsets.into_iter().map(|offset| Number::Integer(offset as i128)));
        }
        for step in self.mapped.iter().flat_map(|&at| steps(listing.tensors[at])) {
            values.extend(if let Step::Number(number) = step { Some(*number) } else { None });
        }
        Some(values)
    }
}

fn steps(tensor: &Tensor) -> &[Step] {
    if let Operation::Einmap(_, expression) = tensor.operation() { &expression.0 } else { &[] }
}

/// The freedom of the number at one step of a function of cells.
fn freedom_in(steps: &[Step], number: usize, is_half: bool, has_gradient: bool) -> Freedom {
    let mut freedom = Freedom::Changing;
    for step in steps {
        let Step::Call(function, operands) = step else { continue };
        for (position, _) in operands.iter().enumerate().filter(|&(_, &operand)| operand == number) {
            let is_test = matches!(function.signature, Signature::Test(_));
            let own = if is_half && is_test {
                Freedom::Never
            } else {
                as_operand(function, position, has_gradient)
            };
            freedom = least_free(freedom, own);
        }
    }
    freedom
}

fn least_free(a: Freedom, b: Freedom) -> Freedom {
    if a < b { b } else { a }
}

fn as_operand(function: &Function, position: usize, has_gradient: bool) -> Freedom {
    match (function.name, position) {
        ("pow", 1) => Freedom::Exponent,
        // The slope by the exponent has the logarithm of the base.
        ("pow", _) if has_gradient => Freedom::Never,
        _ => Freedom::Changing,
    }
}

fn meets_half(listing: &Listing, at: usize) -> bool {
    let is_half = |dtype: DType| dtype.is_float() && dtype.size() == 2;
    let casts =
        steps(listing.tensors[at]).iter().any(|step| matches!(step, Step::Cast(_, to) if is_half(*to)));
    casts || listing.operands(at).iter().chain([&at]).any(|&at| is_half(listing.tensors[at].ty().dtype()))
}

/// How the tensors of a listing use its numbers.
struct Uses {
    is_constant: Vec<bool>,
    /// Whether the compiler may know that all its cells are one constant.
    is_uniform: Vec<bool>,
    has_gradient: bool,
    /// What its readers allow, for a uniform tensor. A constant that only constants read has none.
    freedoms: Vec<Option<Freedom>>,
}

impl Uses {
    fn new(listing: &Listing, device: &Device) -> Uses {
        let count = listing.len();
        let reads = |at: usize| {
            let operands = listing.operands(at);
            &operands[listing.tensors[at].operation().reads(operands.len())]
        };
        let mut is_target = vec![false; count];
        (0..count).flat_map(|at| listing.targets(at)).for_each(|&target| is_target[target] = true);
        let is_eager = |at: usize| is_target[at] && device.has(listing.tensors[at].ty().held());
        let (mut is_constant, mut is_uniform) = (vec![false; count], vec![false; count]);
        for at in (0..count).filter(|&at| !(listing.has_value(at) && listing.operands(at).is_empty())) {
            let operation = listing.tensors[at].operation();
            is_constant[at] = !listing.has_value(at)
                && !listing.tensors[at].ty().is_complex()
                && matches!(operation, Operation::Number(_) | Operation::Pointwise(_) | Operation::Cast(_))
                && reads(at).iter().all(|&x| is_constant[x] && !is_target[x]);
            let has_source =
                !reads(at).is_empty() || matches!(operation, Operation::Number(_) | Operation::Size { .. });
            is_uniform[at] =
                has_source && reads(at).iter().all(|&x| is_uniform[x] && !(is_constant[x] && is_eager(x)));
        }

        let has_gradient = is_target.contains(&true);
        let mut freedoms = vec![None; count];
        listing.roots.iter().for_each(|&root| freedoms[root] = Some(Freedom::Changing));
        for at in (0..count).rev().filter(|&at| !is_constant[at]) {
            let operation = listing.tensors[at].operation();
            for (position, &operand) in reads(at).iter().enumerate().filter(|&(_, &x)| is_uniform[x]) {
                let is_narrowed = !device.has(listing.tensors[operand].ty().held());
                let own = match operation {
                    _ if is_narrowed && (is_uniform[at] || meets_half(listing, at)) => Freedom::Never,
                    Operation::Pointwise(function) if !is_uniform[at] => {
                        as_operand(function, position, has_gradient)
                    }
                    _ if !is_uniform[at] => Freedom::Changing,
                    _ => through_uniform(operation, freedoms[at].unwrap_or(Freedom::Changing)),
                };
                freedoms[operand] = Some(least_free(freedoms[operand].unwrap_or(own), own));
            }
        }
        for at in (0..count).filter(|&at| is_constant[at] && is_eager(at)) {
            freedoms[at] = Some(Freedom::Always);
        }
        Uses { is_constant, is_uniform, has_gradient, freedoms }
    }
}

/// The freedom of the operand of an operation that the compiler computes, given that of its result.
fn through_uniform(operation: &Operation, result: Freedom) -> Freedom {
    let only_moves = match operation {
        Operation::Stretch | Operation::Reshape | Operation::Split(_) | Operation::StopGradient => true,
        Operation::Declare { .. } | Operation::Like(_) | Operation::On(_) => true,
        Operation::Composite(composite) => composite.name() == "full",
        _ => false,
    };
    let is_exact = match operation {
        Operation::Pointwise(function) => {
            !matches!(function.signature, Signature::Float(_)) && function.name != "pow"
        }
        Operation::Einmap(..) => false,
        _ => true,
    };
    if only_moves || is_exact && result != Freedom::Exponent { result } else { Freedom::Never }
}

/// The value of a constant, just as the compiler finds it.
fn computed(tensor: &Tensor, values: &[Number]) -> Option<Number> {
    let (operands, dtype) = (&tensor.node().operands, tensor.ty().held());
    let cell = match tensor.operation() {
        Operation::Number(number) => return Some(*number),
        Operation::Pointwise(function) => {
            let types: SmallVec<[Type; 3]> = operands.iter().map(Tensor::ty).collect();
            let dtypes: SmallVec<[DType; 3]> =
                function.types(&types).ok()?.0.into_iter().map(Type::held).collect();
            let mut term = Term::default();
            let mut cells = SmallVec::<[Given; 3]>::new();
            for ((operand, &value), &wanted) in operands.iter().zip(values).zip(&dtypes) {
                if operand.as_number().is_some() {
                    cells.push(Given::Number(value));
                    continue;
                }
                let held =
                    if operand.ty().is_typed() { operand.ty().held() } else { function.rounding(wanted) };
                value.check_fits(held).ok()?;
                // A step between hides the constant, as the node that computes it does.
                let own = term.constant(value.to_scalar(held));
                cells.push(Given::Value(term.push(Op::Cast(own), held)));
            }
            let result = function.emit(&mut term, &cells, &dtypes, dtype);
            let mut steps = SmallVec::<[Scalar; 8]>::new();
            for instr in &term.instrs {
                steps.push(reference::apply(&instr.op, instr.dtype, |operand| steps[operand.0]));
            }
            steps[result.0]
        }
        _ => values[0].to_scalar(dtype),
    };
    Some(if dtype.is_float() {
        Number::Float(cell.to_f64().to_bits())
    } else {
        Number::Integer(cell.to_i128())
    })
}
