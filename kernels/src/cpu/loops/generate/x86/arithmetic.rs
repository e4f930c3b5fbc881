//! The instructions that compute with registers.

use super::super::builder::{Builder, SLOT};
use super::super::instruction::{Class, Instruction, Value, Vector, is_wide};
use super::super::target::Arithmetic;
use super::convert::{FROM_HALF, TO_HALF};
use super::opcode::Map::{X0F, X0F3A, X0F38};
use super::opcode::Opcode;
use super::opcode::Prefix::P66;
use crate::DType::{self, Bool, F32, F64, I32, I64, U32, U64};
use crate::InstructionSet;
use crate::cpu::loops::lane_term::{LaneTerm, Step};
use crate::ir::{Binary, Compare, Op, Unary, Val};

/// The predicate of `vcmpps` that holds where an operand is NaN.
const UNORDERED: u8 = 3;

impl Arithmetic for Builder<'_> {
    /// The steps that have no instructions are rare, and would be lane-by-lane code in any case.
    fn supports(set: InstructionSet, term: &LaneTerm) -> bool {
        let avx512 = set == InstructionSet::Avx512;
        let has_instructions = |&(ref step, dtype): &(Step, DType)| match *step {
            Step::Basic(Op::Binary(Binary::Div, ..)) if dtype.is_float() => true,
            Step::Basic(Op::Binary(Binary::Div | Binary::Rem, ..)) => dtype == I32 || dtype == U32 && avx512,
            Step::Basic(Op::Cast(a)) if !avx512 => {
                let types = [term.dtype(a), dtype];
                let converts = types.iter().all(|it| matches!(it, I32 | F32 | F64)) || types == [U32, F32];
                converts || types.iter().all(|it| it.is_integer())
            }
            Step::Scale(_) => avx512,
            _ => true,
        };
        (avx512 || set == InstructionSet::Avx2) && term.steps.iter().all(has_instructions)
    }

    fn unary(&mut self, op: Unary, dtype: DType, a: Value) -> Value {
        let wide = is_wide(dtype);
        let round = |mode: u8| Opcode::packed(X0F3A, 8 + u8::from(wide), wide).with(8 | mode);
        match op {
            Unary::Not if self.avx512() => self.of_one(Opcode::masks(0x44, false), a),
            Unary::Not => {
                let ones = self.splat(u32::MAX.into(), false);
                self.binary(Binary::Xor, U32, a, ones)
            }
            Unary::Neg => {
                let sign = self.sign_bit(wide);
                self.binary(Binary::Xor, U32, a, sign)
            }
            Unary::Abs => {
                let rest = self.splat(u64::MAX >> if wide { 1 } else { 33 }, wide);
                self.binary(Binary::And, U32, a, rest)
            }
            Unary::Sqrt => self.of_one(Opcode::float(0x51, wide), a),
            Unary::Round => self.of_one(round(0), a),
            Unary::Floor => self.of_one(round(1), a),
            Unary::Ceil => self.of_one(round(2), a),
            Unary::Trunc => self.of_one(round(3), a),
            _ => unreachable!("{op:?} is expanded"),
        }
    }

    fn binary(&mut self, op: Binary, dtype: DType, a: Value, b: Value) -> Value {
        let wide = is_wide(dtype);
        match (op, self.opcode(op, dtype)) {
            (Binary::Max | Binary::Min, Some(opcode)) if dtype.is_float() => {
                let (nan, chosen) = (self.compare_floats(UNORDERED, wide, a, a), self.of_two(opcode, a, b));
                self.select(wide, nan, a, chosen)
            }
            (_, Some(opcode)) => self.of_two(opcode, a, b),
            (Binary::Max | Binary::Min, None) => self.extreme_by_comparing(op, dtype, a, b),
            (Binary::Shr, None) => {
                let zero = self.splat(0, true);
                let negative = self.compare(Compare::Lt, false, I64, a, zero);
                let positive = self.binary(Binary::Xor, U64, a, negative);
                let shifted = self.binary(Binary::Shr, U64, positive, b);
                self.binary(Binary::Xor, U64, shifted, negative)
            }
            (Binary::Mul | Binary::MulHigh, None) => self.long_product(op, a, b),
            _ => self.divide_as_floats(op, dtype, [a, b], |builder, quotient| {
                builder.convert(quotient, F64, dtype).parts()[0]
            }),
        }
    }

    fn fma(&mut self, wide: bool, a: Value, b: Value, c: Value) -> Value {
        self.compute(Instruction::of_two(Opcode::fma(wide), a, b).tied_to(c))
    }

    fn cast(&mut self, a: Vector, from: DType, to: DType) -> Vector {
        self.convert_saturating(a, from, to)
    }

    fn round_to_half(&mut self, a: Value) -> Value {
        let half = self.of_one(TO_HALF, a);
        self.of_one(FROM_HALF, half)
    }

    fn compare(&mut self, op: Compare, negated: bool, dtype: DType, a: Value, b: Value) -> Value {
        let (wide, unsigned) = (is_wide(dtype), dtype.is_unsigned_integer());
        let predicate = match op {
            Compare::Eq => 0,
            Compare::Lt => 1,
            Compare::Le => 2,
            Compare::Ne => 4,
        } ^ (4 * u8::from(negated));
        if dtype.is_float() {
            return self.compare_floats(predicate, wide, a, b);
        } else if self.avx512() {
            let opcode =
                Opcode { result: Class::Mask, ..Opcode::packed(X0F3A, 0x1f - u8::from(unsigned), wide) };
            return self.of_two(opcode.with(predicate), a, b);
        }
        // AVX2 has only `==` and a signed `>`.
        let [equal, greater] = match wide {
            true => [0x29, 0x37].map(|byte| Opcode::packed(X0F38, byte, false)),
            false => [0x76, 0x66].map(|byte| Opcode::packed(X0F, byte, false)),
        };
        let sign = self.sign_bit(wide);
        let [x, y] =
            [a, b].map(|value| if unsigned { self.binary(Binary::Xor, U32, value, sign) } else { value });
        let mask = match op {
            Compare::Eq | Compare::Ne => self.of_two(equal, a, b),
            Compare::Lt => self.of_two(greater, y, x),
            Compare::Le => self.of_two(greater, x, y),
        };
        if negated != matches!(op, Compare::Ne | Compare::Le) {
            self.unary(Unary::Not, Bool, mask)
        } else {
            mask
        }
    }

    fn mask(&mut self, bits: u32, wide: bool) -> Value {
        if !self.avx512() {
            return self.mask_in_vector(bits, wide);
        }
        let mut bytes = [0; SLOT];
        bytes[..4].copy_from_slice(&bits.to_le_bytes());
        self.pooled(Class::Mask, bytes)
    }

    fn resize_mask(&mut self, mask: Vector) -> Vector {
        match (mask, self.avx512()) {
            (Vector::Narrow(_), false) => self.convert(mask, I32, I64),
            (Vector::Wide(_), false) => self.convert(mask, I64, I32),
            (Vector::Narrow(mask), true) => {
                let shift = Opcode { prefix: P66, map: X0F3A, w: true, ..Opcode::masks(0x30, false) };
                Vector::Wide([mask, self.of_one(shift.with(8), mask)])
            }
            (Vector::Wide([low, high]), true) => {
                Vector::Narrow(self.of_two(Opcode { prefix: P66, ..Opcode::masks(0x4b, true) }, high, low))
            }
        }
    }

    fn select(&mut self, wide: bool, mask: Value, then: Value, otherwise: Value) -> Value {
        let blend = |opcode| Instruction::of_two(opcode, otherwise, then);
        self.compute(match self.avx512() {
            true => blend(Opcode::packed(X0F38, 0x65, wide)).masked(mask),
            false => blend(Opcode::packed(X0F3A, 0x4a, false)).and_third(mask),
        })
    }

    fn keep(&mut self, wide: bool, mask: Value, value: Value) -> Value {
        match self.avx512() {
            true => {
                self.compute(Instruction::of_one(Opcode::float(0x10, wide).zeroing(), value).masked(mask))
            }
            false => self.binary(Binary::And, U32, mask, value),
        }
    }

    fn swap(&mut self, value: Value, bytes: usize) -> Value {
        // Of four things, these exchange the neighbours and the pairs.
        let pattern = if matches!(bytes, 4 | 16) { 0xb1 } else { 0x4e };
        match bytes {
            4 | 8 => self.of_one(Opcode::packed(X0F, 0x70, false).with(pattern), value),
            _ if self.avx512() => self.of_two(Opcode::packed(X0F3A, 0x23, true).with(pattern), value, value),
            _ => self.of_two(Opcode::packed(X0F3A, 0x06, false).with(1), value, value),
        }
    }

    fn interleave(&mut self, wide: bool, a: Value, b: Value) -> [Value; 2] {
        [0x14, 0x15].map(|byte| self.of_two(Opcode::float(byte, wide), a, b))
    }

    fn pick(&mut self, a: Value, b: Value, words: [usize; 4]) -> Value {
        let pattern = words.iter().rev().fold(0, |pattern, &word| pattern << 2 | word as u8);
        self.of_two(Opcode::float(0xc6, false).with(pattern), a, b)
    }

    fn shortcut(
        &mut self,
        term: &LaneTerm,
        step: &Step,
        dtype: DType,
        value: &dyn Fn(Val) -> Vector,
    ) -> Option<Vector> {
        let is_number = |operand| term.as_const(operand).is_some_and(|scalar| !scalar.to_f64().is_nan());
        let (opcode, [a, b, condition]) = match *step {
            Step::Basic(Op::Binary(op @ (Binary::Max | Binary::Min), a, b))
                if dtype.is_float() && (is_number(a) || is_number(b)) =>
            {
                let (constant, other) = if is_number(a) { (a, b) } else { (b, a) };
                let opcode = self.opcode(op, dtype)?;
                return Some(
                    self.zip(value(constant), value(other), |builder, a, b| builder.of_two(opcode, a, b)),
                );
            }
            // Gradients are full of these, and a mask on the product saves an instruction.
            Step::Basic(Op::Select(condition, product, zero)) if self.avx512() && term.is_zero(zero) => {
                let &Op::Binary(Binary::Mul, a, b) = term.op(product)? else { return None };
                (self.opcode(Binary::Mul, dtype)?, [a, b, condition])
            }
            Step::Scale(operands) => (Opcode::packed(X0F38, 0x2c, is_wide(dtype)), operands),
            _ => return None,
        };
        let vectors = [value(a), value(b), self.mask_as(value(condition), is_wide(dtype))];
        Some(Vector::build(is_wide(dtype), |part| {
            let [a, b, mask] = vectors.map(|vector| vector.parts()[part]);
            self.compute(Instruction::of_two(opcode.zeroing(), a, b).masked(mask))
        }))
    }

    fn add_where(&mut self, dtype: DType, mask: Value, total: Value, terms: Value) -> Option<Value> {
        let add = self.opcode(Binary::Add, dtype).filter(|_| self.avx512())?;
        Some(self.compute(Instruction::of_two(add, total, terms).masked(mask).tied_to(total)))
    }
}

impl Builder<'_> {
    fn sign_bit(&mut self, wide: bool) -> Value {
        self.splat(if wide { 1 << 63 } else { 1 << 31 }, wide)
    }

    /// `!a & b`, of vectors.
    fn and_not(&mut self, a: Value, b: Value) -> Value {
        self.of_two(Opcode::packed(X0F, 0xdf, false), a, b)
    }

    /// The one instruction for `op`, if there is one. For floats, `Max` and `Min` give `b` if either is NaN.
    fn opcode(&self, op: Binary, dtype: DType) -> Option<Opcode> {
        use Binary::*;
        let (wide, unsigned) = (is_wide(dtype), u8::from(dtype.is_unsigned_integer()));
        let opcode = match op {
            And if dtype == Bool && self.avx512() => Opcode::masks(0x41, true),
            Or if dtype == Bool && self.avx512() => Opcode::masks(0x45, true),
            Xor if dtype == Bool && self.avx512() => Opcode::masks(0x47, true),
            And => Opcode::packed(X0F, 0xdb, false).commuting(),
            Or => Opcode::packed(X0F, 0xeb, false).commuting(),
            Xor => Opcode::packed(X0F, 0xef, false).commuting(),
            Add if dtype.is_float() => Opcode::float(0x58, wide).commuting(),
            Mul if dtype.is_float() => Opcode::float(0x59, wide).commuting(),
            Sub if dtype.is_float() => Opcode::float(0x5c, wide),
            Min if dtype.is_float() => Opcode::float(0x5d, wide),
            Div if dtype.is_float() => Opcode::float(0x5e, wide),
            Max if dtype.is_float() => Opcode::float(0x5f, wide),
            Add => Opcode::packed(X0F, if wide { 0xd4 } else { 0xfe }, wide).commuting(),
            Sub => Opcode::packed(X0F, if wide { 0xfb } else { 0xfa }, wide),
            Shl => Opcode::packed(X0F38, 0x47, wide),
            Shr if unsigned == 1 => Opcode::packed(X0F38, 0x45, wide),
            _ if wide && !self.avx512() => return None,
            Shr => Opcode::packed(X0F38, 0x46, wide),
            Mul => Opcode::packed(X0F38, 0x40, wide).commuting(),
            Min => Opcode::packed(X0F38, 0x39 + 2 * unsigned, wide).commuting(),
            Max => Opcode::packed(X0F38, 0x3d + 2 * unsigned, wide).commuting(),
            _ => return None,
        };
        Some(opcode)
    }

    /// `Mul` of 64-bit lanes or `MulHigh` of 32-bit ones, from `vpmuludq`'s products of the even 32-bit lanes.
    fn long_product(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let (times, half) = (Opcode::packed(X0F, 0xf4, true).commuting(), self.splat(32, true));
        let [a_odd, b_odd] = [a, b].map(|value| self.binary(Binary::Shr, U64, value, half));
        let even = self.of_two(times, a, b);
        if op == Binary::MulHigh {
            let (odd, low) = (self.of_two(times, a_odd, b_odd), self.splat(u32::MAX.into(), true));
            let (even, odd) = (self.binary(Binary::Shr, U64, even, half), self.and_not(low, odd));
            return self.binary(Binary::Or, U64, even, odd);
        }
        let (first, second) = (self.of_two(times, a_odd, b), self.of_two(times, a, b_odd));
        let cross = self.binary(Binary::Add, U64, first, second);
        let cross = self.binary(Binary::Shl, U64, cross, half);
        self.binary(Binary::Add, U64, even, cross)
    }

    fn compare_floats(&mut self, predicate: u8, wide: bool, a: Value, b: Value) -> Value {
        let result = if self.avx512() { Class::Mask } else { Class::Vector };
        let opcode = Opcode { result, commutes: predicate & 3 == 0, ..Opcode::float(0xc2, wide) };
        self.of_two(opcode.with(predicate), a, b)
    }
}
