//! A term in the few types that a vector lane holds, so that both paths have little left to implement.
//!
//! A lane is a bool, or has 32 or 64 bits. Smaller integers travel as `i32` and are wrapped after each step, and
//! half floats travel as `f32`. Transcendental functions are expanded, constants folded, equal steps shared and
//! unused ones dropped. Bools meet only `Not`, `And`, `Or`, `Xor` and `Select`'s condition; integers meet no
//! unary step; shifts are below the width; a lookup's position is an `i32` inside its axis; and `MulOrZero` is left
//! only for the interpreter.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::shape::Machine;
use crate::DType::{self, BF16, Bool, F16, F32, I32};
use crate::ir::{Binary, Compare, Nest, Op, Scalar, Unary, Val};
use crate::math::{self, Sink};
use crate::reference;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// A read or a lookup gives the [`lane`] of its cell's [`storage`].
    Basic(Op),
    /// `[x, n, live]`, as in [`Sink::scale`].
    Scale([Val; 3]),
    /// As in [`Sink::polynomial`].
    Polynomial(Val, Box<[Scalar]>),
    /// The nearest `f16`, as an `f32`.
    RoundToHalf(Val),
}

impl Step {
    pub fn operands(&self) -> SmallVec<[Val; 3]> {
        match self {
            Step::Basic(op) => op.operands().collect(),
            Step::Scale(operands) => (*operands).into(),
            Step::Polynomial(x, _) | Step::RoundToHalf(x) => smallvec![*x],
        }
    }

    pub fn map_operands(self, map: impl Fn(Val) -> Val) -> Step {
        match self {
            Step::Basic(op) => Step::Basic(op.map_operands(map)),
            Step::Scale(operands) => Step::Scale(operands.map(map)),
            Step::Polynomial(x, coefficients) => Step::Polynomial(map(x), coefficients),
            Step::RoundToHalf(x) => Step::RoundToHalf(map(x)),
        }
    }
}

/// Steps in SSA form, each with its type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LaneTerm {
    pub steps: Vec<(Step, DType)>,
}

impl LaneTerm {
    pub fn dtype(&self, value: Val) -> DType {
        self.steps[value.0].1
    }

    /// The step that makes `value`, if it is a basic one.
    pub fn op(&self, value: Val) -> Option<&Op> {
        match &self.steps[value.0].0 {
            Step::Basic(op) => Some(op),
            _ => None,
        }
    }

    pub fn as_const(&self, value: Val) -> Option<Scalar> {
        match self.op(value) {
            Some(&Op::Const(scalar)) => Some(scalar),
            _ => None,
        }
    }

    /// Whether `value` is the constant with no bit set.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    pub fn is_zero(&self, value: Val) -> bool {
        self.as_const(value).is_some_and(|scalar| scalar.bits == 0)
    }

    /// About how many instructions one vector of points takes.
    pub fn cost(&self) -> usize {
        let each = self.steps.iter().map(|(step, _)| match step {
            Step::Basic(Op::Const(_) | Op::Bitcast(_)) => 0,
            Step::Polynomial(_, coefficients) => coefficients.len() - 1,
            _ => 1,
        });
        each.sum()
    }
}

/// The type that loads and stores see. They widen and truncate integers, and convert `f16`.
pub fn storage(dtype: DType) -> DType {
    match dtype {
        Bool => DType::U8,
        BF16 => DType::U16,
        other => other,
    }
}

/// The type that carries a value.
pub fn lane(dtype: DType) -> DType {
    if dtype.is_integer() && dtype.size() < 4 { I32 } else { dtype.arithmetic() }
}

/// The term of a nest in lanes, and for each store the lane to store.
pub fn lower(Nest { term, reads, stores, .. }: &Nest, machine: Machine) -> (LaneTerm, Vec<Val>) {
    let (lowered, known, widths) = Default::default();
    let mut builder = Builder { lowered, known, widths, machine };
    let mut values: Vec<Val> = Vec::with_capacity(term.instrs.len());
    for instr in &term.instrs {
        let from = instr.op.operands().next().map_or(instr.dtype, |operand| term.dtype(operand));
        let mut op = instr.op.map_operands(|operand| values[operand.0]);
        if let Op::Lookup { read, axis, position } = &mut op {
            let at_least = builder.with(Binary::Max, *position, 0);
            let inside = builder.with(Binary::Min, at_least, reads[*read].view.dims[*axis] as i128 - 1);
            *position = builder.cast(inside, from, I32);
        }
        values.push(builder.lower(op, from, instr.dtype));
    }
    let stored = |result: Val| builder.for_storage(values[result.0], term.dtype(result));
    let results: Vec<Val> = stores.iter().map(|store| store.value).map(stored).collect();
    prune(builder.lowered, &results)
}

/// The term without the steps that `results` do not need, and where those are then.
pub fn prune(term: LaneTerm, results: &[Val]) -> (LaneTerm, Vec<Val>) {
    let mut used = vec![false; term.steps.len()];
    results.iter().for_each(|result| used[result.0] = true);
    for (position, (step, _)) in term.steps.iter().enumerate().rev() {
        if used[position] {
            step.operands().iter().for_each(|operand| used[operand.0] = true);
        }
    }
    let (mut pruned, mut moved) = (LaneTerm::default(), Vec::with_capacity(used.len()));
    for ((step, dtype), used) in term.steps.into_iter().zip(used) {
        moved.push(Val(pruned.steps.len()));
        if used {
            pruned.steps.push((step.map_operands(|operand| moved[operand.0]), dtype));
        }
    }
    (pruned, results.iter().map(|result| moved[result.0]).collect())
}

struct Builder {
    lowered: LaneTerm,
    known: FxHashMap<(Step, DType), Val>,
    /// Of the integers that are known to be at least 0, how many bits may be set.
    widths: FxHashMap<Val, u32>,
    machine: Machine,
}

impl Sink for Builder {
    fn push(&mut self, op: Op, dtype: DType) -> Val {
        let constant = |operand| self.lowered.as_const(operand);
        if let Op::Fma(sum, x, last) = op
            && let (Step::Polynomial(same, earlier), _) = &self.lowered.steps[sum.0]
            && let Some(last) = constant(last).filter(|_| *same == x && self.machine.interpreted)
        {
            // One more round of Horner's rule need not be one more pass over a strip.
            return self.step(Step::Polynomial(x, [&[last], &earlier[..]].concat().into()), dtype);
        }
        let folds = op.is_function() && op.operands().all(|operand| constant(operand).is_some());
        let op = match folds {
            true => {
                Op::Const(reference::apply(&op, dtype, |operand| constant(operand).expect("it was checked")))
            }
            false => op,
        };
        self.step(Step::Basic(op), dtype)
    }

    fn scale(&mut self, x: Val, n: Val, live: Val, dtype: DType) -> Option<Val> {
        self.machine.scales.then(|| self.step(Step::Scale([x, n, live]), dtype))
    }

    fn polynomial(&mut self, x: Val, coefficients: &'static [f64], dtype: DType) -> Option<Val> {
        let coefficients = coefficients.iter().map(|&coefficient| Scalar::from_f64(dtype, coefficient));
        Some(self.step(Step::Polynomial(x, coefficients.collect()), dtype))
    }
}

impl Builder {
    fn step(&mut self, step: Step, dtype: DType) -> Val {
        *self.known.entry((step, dtype)).or_insert_with_key(|step| {
            self.lowered.steps.push(step.clone());
            Val(self.lowered.steps.len() - 1)
        })
    }

    fn number(&mut self, dtype: DType, number: i128) -> Val {
        self.push(Op::Const(Scalar::from_i128(dtype, number)), dtype)
    }

    fn binary(&mut self, op: Binary, a: Val, b: Val) -> Val {
        let (width, number) = (self.widths.get(&a).copied(), self.lowered.as_const(b));
        let narrower = match (op, width.zip(number)) {
            (Binary::And, Some((width, mask))) if mask.bits.trailing_ones() >= width => return a,
            (Binary::Shr, Some((width, distance))) => Some(width.saturating_sub(distance.bits as u32)),
            _ => None,
        };
        let value = self.push(Op::Binary(op, a, b), self.lowered.dtype(a));
        self.widths.extend(narrower.map(|width| (value, width)));
        value
    }

    fn with(&mut self, op: Binary, a: Val, number: i128) -> Val {
        let b = self.number(self.lowered.dtype(a), number);
        self.binary(op, a, b)
    }

    fn not(&mut self, a: Val) -> Val {
        self.push(Op::Unary(Unary::Not, a), Bool)
    }

    fn against_zero(&mut self, op: Compare, a: Val) -> Val {
        let zero = self.number(self.lowered.dtype(a), 0);
        self.push(Op::Compare(op, a, zero), Bool)
    }

    /// `op` has lanes for operands, the first of which stands for a value of type `from`.
    fn lower(&mut self, op: Op, from: DType, dtype: DType) -> Val {
        use Binary::*;
        let carrier = lane(dtype);
        match op {
            Op::Read(_) | Op::Lookup { .. } => {
                let cell = self.push(op, lane(storage(dtype)));
                match dtype {
                    Bool => self.against_zero(Compare::Ne, cell),
                    BF16 => {
                        let bits = self.with(Shl, cell, 16);
                        self.push(Op::Bitcast(bits), F32)
                    }
                    DType::U8 | DType::U16 => {
                        self.widths.insert(cell, 8 * dtype.size() as u32);
                        cell
                    }
                    _ => cell,
                }
            }
            Op::Const(scalar) => self.push(Op::Const(scalar.cast(carrier)), carrier),
            Op::Cast(a) => self.cast(a, from, dtype),
            Op::Unary(op, a) if dtype.is_integer() => {
                let zero = self.number(carrier, 0);
                let negated = self.binary(Sub, zero, a);
                let value = match op {
                    Unary::Not => self.with(Xor, a, -1),
                    Unary::Abs if dtype.is_unsigned_integer() => a,
                    Unary::Abs => self.binary(Max, a, negated),
                    _ => negated,
                };
                self.wrap(value, dtype)
            }
            Op::Binary(Max, a, b) if dtype == Bool => self.binary(Or, a, b),
            Op::Binary(Min, a, b) if dtype == Bool => self.binary(And, a, b),
            Op::Binary(MulOrZero, a, b) if !self.machine.interpreted => {
                let (product, zero) = (self.binary(Mul, a, b), self.number(dtype, 0));
                let counts = self.against_zero(Compare::Ne, a);
                self.push(Op::Select(counts, product, zero), dtype)
            }
            Op::Binary(op @ (Shl | Shr), a, b) => {
                let distance = self.with(And, b, 8 * dtype.size() as i128 - 1);
                let value = self.binary(op, a, distance);
                self.wrap(value, dtype)
            }
            Op::Binary(op @ (Div | Rem), a, b)
                if let Some(bits) = self.lowered.as_const(b).and_then(Scalar::exact_log2) =>
            {
                // A quotient rounds toward zero, and a shift rounds down.
                let sign = self.with(Shr, a, 8 * carrier.size() as i128 - 1);
                let nudge = self.with(And, sign, (1 << bits) - 1);
                let raised = if carrier.is_signed_integer() { self.binary(Add, a, nudge) } else { a };
                let multiple = self.with(And, raised, -1 << bits);
                if op == Div { self.with(Shr, raised, bits.into()) } else { self.binary(Sub, a, multiple) }
            }
            Op::Binary(And, a, b) if dtype != Bool => self.binary(And, a, b),
            Op::Binary(op @ (Add | Sub | Mul | Div), a, b) => {
                let value = self.binary(op, a, b);
                self.wrap(value, dtype)
            }
            Op::Compare(op, a, b) if from == Bool => {
                let (op, a) = match op {
                    Compare::Ne => (Xor, a),
                    Compare::Eq => (Xor, self.not(a)),
                    Compare::Lt => (And, self.not(a)),
                    Compare::Le => (Or, self.not(a)),
                };
                self.binary(op, a, b)
            }
            Op::Select(condition, a, b) if dtype == Bool => {
                let fails = self.not(condition);
                let (a, b) = (self.binary(And, condition, a), self.binary(And, fails, b));
                self.binary(Or, a, b)
            }
            op => math::expand_step(self, op, carrier),
        }
    }

    /// Brings an `i32` back into the range of a smaller integer type.
    fn wrap(&mut self, value: Val, dtype: DType) -> Val {
        let bits = 8 * dtype.size() as i128;
        if bits >= 32 {
            value
        } else if dtype.is_signed_integer() {
            let raised = self.with(Binary::Shl, value, 32 - bits);
            self.with(Binary::Shr, raised, 32 - bits)
        } else {
            self.with(Binary::And, value, (1 << bits) - 1)
        }
    }

    fn cast(&mut self, a: Val, from: DType, to: DType) -> Val {
        let (source, target) = (lane(from), lane(to));
        if from == to {
            return a;
        } else if to == Bool {
            return self.against_zero(Compare::Ne, a);
        } else if from == Bool {
            let [one, zero] = [1, 0].map(|number| self.number(target, number));
            return self.push(Op::Select(a, one, zero), target);
        } else if let Some(odd) = math::before_narrowing(self, a, from, to) {
            return self.cast(odd, F32, to);
        }
        let same_bits = source.is_integer() && target.is_integer() && source.size() == target.size();
        let value = match source == target {
            true => a,
            false => self.push(if same_bits { Op::Bitcast(a) } else { Op::Cast(a) }, target),
        };
        match to {
            F16 => self.step(Step::RoundToHalf(value), F32),
            BF16 => self.round_to_brain_float(value),
            _ if to.size() < 4 && from.is_float() => {
                let value = self.with(Binary::Max, value, Scalar::lowest(to).to_i128());
                self.with(Binary::Min, value, Scalar::highest(to).to_i128())
            }
            _ => self.wrap(value, to),
        }
    }

    fn round_to_brain_float(&mut self, value: Val) -> Val {
        let bits = self.push(Op::Bitcast(value), I32);
        let upper = self.with(Binary::Shr, bits, 16);
        let odd = self.with(Binary::And, upper, 1);
        let nudge = self.with(Binary::Add, odd, 0x7fff);
        let (rounded, quiet) =
            (self.binary(Binary::Add, bits, nudge), self.with(Binary::Or, bits, 0x40_0000));
        let is_number = self.push(Op::Compare(Compare::Eq, value, value), Bool);
        let chosen = self.push(Op::Select(is_number, rounded, quiet), I32);
        let cut = self.with(Binary::And, chosen, -0x1_0000);
        self.push(Op::Bitcast(cut), F32)
    }

    fn for_storage(&mut self, value: Val, dtype: DType) -> Val {
        match (dtype, &self.lowered.steps[value.0].0) {
            (F16, &Step::RoundToHalf(unrounded)) => unrounded,
            (Bool, _) => self.cast(value, Bool, I32),
            (BF16, _) => {
                let bits = self.push(Op::Bitcast(value), I32);
                self.with(Binary::Shr, bits, 16)
            }
            _ => value,
        }
    }
}
