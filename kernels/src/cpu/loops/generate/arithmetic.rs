//! The instructions that compute with registers.

use super::super::lane_term::{LaneTerm, Step};
use super::builder::Builder;
use super::instruction::Map::{X0F, X0F3A, X0F38};
use super::instruction::Prefix::{P66, PF2, PF3, Plain};
use super::instruction::{Class, Form, Instruction, Opcode, Value};
use crate::DType::{self, Bool, F32, F64, I32, I64, U32, U64};
use crate::ir::{Binary, Compare, Op, Scalar, Unary};

/// One vector of points. Lanes of 64 bits take two registers, and so does a mask that came from them.
#[derive(Clone, Copy, Debug)]
pub enum Vector {
    Narrow(Value),
    Wide([Value; 2]),
}

impl Vector {
    pub fn build(wide: bool, mut part: impl FnMut(usize) -> Value) -> Vector {
        if wide { Vector::Wide([part(0), part(1)]) } else { Vector::Narrow(part(0)) }
    }

    pub fn parts(&self) -> &[Value] {
        match self {
            Vector::Narrow(value) => std::slice::from_ref(value),
            Vector::Wide(values) => values,
        }
    }

    pub fn is_wide(self) -> bool {
        matches!(self, Vector::Wide(_))
    }
}

pub fn is_wide(dtype: DType) -> bool {
    dtype.size() == 8
}

/// Whether every step has instructions. The rest are rare, and would be lane-by-lane code in any case.
pub fn supports(term: &LaneTerm, avx512: bool) -> bool {
    term.steps.iter().all(|&(ref step, dtype)| match *step {
        Step::Basic(Op::Binary(Binary::Div, ..)) if dtype.is_float() => true,
        Step::Basic(Op::Binary(Binary::Div | Binary::Rem, ..)) => dtype == I32 || dtype == U32 && avx512,
        Step::Basic(Op::Cast(a)) if !avx512 => {
            let types = [term.dtype(a), dtype];
            let converts = types.iter().all(|it| matches!(it, I32 | F32 | F64)) || types == [U32, F32];
            converts || types.iter().all(|it| it.is_integer())
        }
        Step::Scale(_) => avx512,
        _ => true,
    })
}

/// The predicate of `vcmpps` that holds where an operand is NaN.
const UNORDERED: u8 = 3;

impl Builder<'_> {
    fn of_two(&mut self, opcode: Opcode, a: Value, b: Value) -> Value {
        self.compute(Instruction::of_two(opcode, a, b))
    }

    fn number(&mut self, dtype: DType, number: f64) -> Value {
        self.scalar(Scalar::from_f64(dtype, number))
    }

    fn sign_bit(&mut self, wide: bool) -> Value {
        self.splat(if wide { 1 << 63 } else { 1 << 31 }, wide)
    }

    /// `!a & b`, of vectors.
    fn and_not(&mut self, a: Value, b: Value) -> Value {
        self.of_two(Opcode::packed(X0F, 0xdf, false), a, b)
    }

    pub fn unary(&mut self, op: Unary, dtype: DType, a: Value) -> Value {
        let wide = is_wide(dtype);
        let round =
            |mode: u8| Instruction::of_one(Opcode::packed(X0F3A, 8 + u8::from(wide), wide), a).with(8 | mode);
        match op {
            Unary::Not if self.avx512 => self.compute(Instruction::of_one(Opcode::masks(0x44, false), a)),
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
            Unary::Sqrt => self.compute(Instruction::of_one(Opcode::float(0x51, wide), a)),
            Unary::Round => self.compute(round(0)),
            Unary::Floor => self.compute(round(1)),
            Unary::Ceil => self.compute(round(2)),
            Unary::Trunc => self.compute(round(3)),
            _ => unreachable!("{op:?} is expanded"),
        }
    }

    /// The one instruction for `op`, if there is one. For floats, `Max` and `Min` give `b` if either is NaN.
    pub fn opcode(&self, op: Binary, dtype: DType) -> Option<Opcode> {
        use Binary::*;
        let (wide, unsigned) = (is_wide(dtype), u8::from(dtype.is_unsigned_integer()));
        let opcode = match op {
            And if dtype == Bool && self.avx512 => Opcode::masks(0x41, true),
            Or if dtype == Bool && self.avx512 => Opcode::masks(0x45, true),
            Xor if dtype == Bool && self.avx512 => Opcode::masks(0x47, true),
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
            _ if wide && !self.avx512 => return None,
            Shr => Opcode::packed(X0F38, 0x46, wide),
            Mul => Opcode::packed(X0F38, 0x40, wide).commuting(),
            Min => Opcode::packed(X0F38, 0x39 + 2 * unsigned, wide).commuting(),
            Max => Opcode::packed(X0F38, 0x3d + 2 * unsigned, wide).commuting(),
            _ => return None,
        };
        Some(opcode)
    }

    pub fn binary(&mut self, op: Binary, dtype: DType, a: Value, b: Value) -> Value {
        let wide = is_wide(dtype);
        match (op, self.opcode(op, dtype)) {
            (Binary::Max | Binary::Min, Some(opcode)) if dtype.is_float() => {
                let (nan, chosen) = (self.compare_floats(UNORDERED, wide, a, a), self.of_two(opcode, a, b));
                self.select(wide, nan, a, chosen)
            }
            (_, Some(opcode)) => self.of_two(opcode, a, b),
            (Binary::Max | Binary::Min, None) => {
                let less = self.compare(Compare::Lt, false, dtype, a, b);
                if op == Binary::Min { self.select(wide, less, a, b) } else { self.select(wide, less, b, a) }
            }
            (Binary::Shr, None) => {
                let zero = self.splat(0, true);
                let negative = self.compare(Compare::Lt, false, I64, a, zero);
                let positive = self.binary(Binary::Xor, U64, a, negative);
                let shifted = self.binary(Binary::Shr, U64, positive, b);
                self.binary(Binary::Xor, U64, shifted, negative)
            }
            (Binary::Mul | Binary::MulHigh, None) => self.long_product(op, a, b),
            _ => self.divide(op, dtype, a, b),
        }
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

    /// `Div` or `Rem` of 32-bit integers, whose quotient in `f64` is close enough to truncate.
    fn divide(&mut self, op: Binary, dtype: DType, a: Value, b: Value) -> Value {
        let [x, y] = [a, b].map(|value| self.convert(Vector::Narrow(value), dtype, F64));
        let quotient =
            Vector::build(true, |part| self.binary(Binary::Div, F64, x.parts()[part], y.parts()[part]));
        let mut result = self.convert(quotient, F64, dtype).parts()[0];
        if op == Binary::Rem {
            let multiple = self.binary(Binary::Mul, dtype, result, b);
            result = self.binary(Binary::Sub, dtype, a, multiple);
        }
        let zero = self.splat(0, false);
        let defined = self.compare(Compare::Ne, false, dtype, b, zero);
        self.keep(false, defined, result)
    }

    fn mask_class(&self) -> Class {
        if self.avx512 { Class::Mask } else { Class::Vector }
    }

    fn compare_floats(&mut self, predicate: u8, wide: bool, a: Value, b: Value) -> Value {
        let opcode =
            Opcode { result: self.mask_class(), commutes: predicate & 3 == 0, ..Opcode::float(0xc2, wide) };
        self.compute(Instruction::of_two(opcode, a, b).with(predicate))
    }

    /// The mask where the comparison holds, or where it does not.
    pub fn compare(&mut self, op: Compare, negated: bool, dtype: DType, a: Value, b: Value) -> Value {
        let (wide, unsigned) = (is_wide(dtype), dtype.is_unsigned_integer());
        let predicate = match op {
            Compare::Eq => 0,
            Compare::Lt => 1,
            Compare::Le => 2,
            Compare::Ne => 4,
        } ^ (4 * u8::from(negated));
        if dtype.is_float() {
            return self.compare_floats(predicate, wide, a, b);
        } else if self.avx512 {
            let opcode =
                Opcode { result: Class::Mask, ..Opcode::packed(X0F3A, 0x1f - u8::from(unsigned), wide) };
            return self.compute(Instruction::of_two(opcode, a, b).with(predicate));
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

    pub fn select(&mut self, wide: bool, mask: Value, then: Value, otherwise: Value) -> Value {
        let blend = |opcode| Instruction::of_two(opcode, otherwise, then);
        self.compute(match self.avx512 {
            true => blend(Opcode::packed(X0F38, 0x65, wide)).masked(Form::Plain, mask),
            false => blend(Opcode::packed(X0F3A, 0x4a, false)).and_third(Form::Blend, mask),
        })
    }

    /// `value` where `mask` holds, and 0 elsewhere.
    pub fn keep(&mut self, wide: bool, mask: Value, value: Value) -> Value {
        match self.avx512 {
            true => self
                .compute(Instruction::of_one(Opcode::float(0x10, wide), value).masked(Form::Zeroing, mask)),
            false => self.binary(Binary::And, U32, mask, value),
        }
    }

    pub fn fma(&mut self, wide: bool, a: Value, b: Value, c: Value) -> Value {
        self.compute(
            Instruction::of_two(Opcode::packed(X0F38, 0xb8, wide).commuting(), a, b).and_third(Form::Fma, c),
        )
    }

    pub fn scale(&mut self, wide: bool, x: Value, n: Value, live: Value) -> Value {
        self.compute(Instruction::of_two(Opcode::packed(X0F38, 0x2c, wide), x, n).masked(Form::Zeroing, live))
    }

    pub fn round_to_half(&mut self, a: Value) -> Value {
        let half =
            self.compute(Instruction::of_one(super::memory::TO_HALF, a).in_form(Form::Extract).with(0));
        self.compute(Instruction::of_one(super::memory::FROM_HALF, half))
    }

    /// A vector whose lower half is the given half of `a`.
    fn half(&mut self, a: Value, part: usize) -> Value {
        let extract = Opcode::packed(X0F3A, if self.avx512 { 0x1b } else { 0x19 }, self.avx512);
        if part == 0 {
            a
        } else {
            self.compute(Instruction::of_one(extract, a).in_form(Form::Extract).with(1))
        }
    }

    /// Converts as the processor does, which is as `as` does but for floats that an integer type cannot hold.
    fn convert(&mut self, a: Vector, from: DType, to: DType) -> Vector {
        if let (Vector::Wide([low, high]), true) = (a, from.is_integer() && to.is_integer() && !self.avx512) {
            let even = self.compute(Instruction::of_two(Opcode::float(0xc6, false), low, high).with(0x88));
            return Vector::Narrow(
                self.compute(Instruction::of_one(Opcode::packed(X0F3A, 0, true), even).with(0xd8)),
            );
        }
        let (prefix, map, byte) = match (from, to) {
            (F32, F64) => (Plain, X0F, 0x5a),
            (F64, F32) => (P66, X0F, 0x5a),
            (I32 | I64, F32) => (Plain, X0F, 0x5b),
            (I32 | I64, F64) => (PF3, X0F, 0xe6),
            (U32 | U64, F32) => (PF2, X0F, 0x7a),
            (U32 | U64, F64) => (PF3, X0F, 0x7a),
            (F32, I32) => (PF3, X0F, 0x5b),
            (F64, I32) => (P66, X0F, 0xe6),
            (F32 | F64, U32) => (Plain, X0F, 0x78),
            (F32 | F64, I64) => (P66, X0F, 0x7a),
            (F32 | F64, _) => (P66, X0F, 0x78),
            (I32, _) => (P66, X0F38, 0x25),
            (U32, _) => (P66, X0F38, 0x35),
            _ => (PF3, X0F38, 0x35),
        };
        let truncates = is_wide(from) && map == X0F38;
        let opcode = Opcode::new(prefix, map, byte, is_wide(from) && !truncates).partial();
        let convert = |value| {
            Instruction::of_one(opcode, value).in_form(if truncates { Form::Extract } else { Form::Plain })
        };
        match (a, is_wide(to)) {
            (Vector::Narrow(a), true) => Vector::build(true, |part| {
                let half = self.half(a, part);
                self.compute(convert(half))
            }),
            (Vector::Wide(parts), false) => {
                let [low, high] = parts.map(|part| self.compute(convert(part)));
                let insert =
                    Opcode::packed(X0F3A, if self.avx512 { 0x1a } else { 0x18 }, self.avx512).partial();
                Vector::Narrow(self.compute(Instruction::of_two(insert, low, high).with(1)))
            }
            (_, wide) => Vector::build(wide, |part| self.compute(convert(a.parts()[part]))),
        }
    }

    pub fn cast(&mut self, a: Vector, from: DType, to: DType) -> Vector {
        if (from, to) == (U32, F32) && !self.avx512 {
            let pieces = [(Binary::Shr, 16), (Binary::And, 0xffff)].map(|(op, bits)| {
                let bits = self.splat(bits, false);
                let piece = self.binary(op, U32, a.parts()[0], bits);
                self.convert(Vector::Narrow(piece), I32, F32).parts()[0]
            });
            let unit = self.number(F32, 65536.0);
            return Vector::Narrow(self.fma(false, pieces[0], unit, pieces[1]));
        }
        let converted = self.convert(a, from, to);
        if !from.is_float() || to.is_float() {
            return converted;
        }
        // What does not fit became the least signed or the greatest unsigned integer, so two cases are left to mend.
        let mut test = |op, limit: f64| {
            let limit = self.number(from, limit);
            let mask =
                Vector::build(a.is_wide(), |part| self.compare(op, false, from, limit, a.parts()[part]));
            self.mask_as(mask, is_wide(to))
        };
        let too_large = test(Compare::Le, (Scalar::highest(to).to_i128() + 1) as f64);
        let not_zero = test(Compare::Le, if to.is_signed_integer() { f64::NEG_INFINITY } else { 0.0 });
        let highest = self.scalar(Scalar::highest(to));
        Vector::build(is_wide(to), |part| {
            let value = self.select(is_wide(to), too_large.parts()[part], highest, converted.parts()[part]);
            self.keep(is_wide(to), not_zero.parts()[part], value)
        })
    }

    /// The same mask for lanes of the given width.
    pub fn mask_as(&mut self, mask: Vector, wide: bool) -> Vector {
        match mask {
            _ if mask.is_wide() == wide => mask,
            _ if !self.avx512 => {
                self.convert(mask, if wide { I32 } else { I64 }, if wide { I64 } else { I32 })
            }
            Vector::Narrow(mask) => {
                let shift = Opcode { prefix: P66, map: X0F3A, w: true, ..Opcode::masks(0x30, false) };
                Vector::Wide([mask, self.compute(Instruction::of_one(shift, mask).with(8))])
            }
            Vector::Wide([low, high]) => {
                Vector::Narrow(self.of_two(Opcode { prefix: P66, ..Opcode::masks(0x4b, true) }, high, low))
            }
        }
    }

    /// The fold of the lanes of `value`, in every lane.
    pub fn fold_lanes(&mut self, op: Binary, dtype: DType, mut value: Value) -> Value {
        let (blocks, within) = (Opcode::packed(X0F3A, 0x23, true), Opcode::packed(X0F, 0x70, false));
        let swaps: &[(Opcode, u8)] = match self.avx512 {
            true => &[(blocks, 0x4e), (blocks, 0xb1), (within, 0x4e), (within, 0xb1)],
            false => &[(Opcode::packed(X0F3A, 0x06, false), 1), (within, 0x4e), (within, 0xb1)],
        };
        for &(opcode, pattern) in &swaps[..swaps.len() - usize::from(is_wide(dtype))] {
            let swap = Instruction {
                first: (opcode != within).then_some(value),
                ..Instruction::of_one(opcode, value)
            };
            let swapped = self.compute(swap.with(pattern));
            value = self.binary(op, dtype, swapped, value);
        }
        value
    }
}
