//! The instructions that compute with registers.

use super::super::builder::Builder;
use super::super::instruction::{Instruction, Value, Vector, is_wide};
use super::super::target::Arithmetic;
use super::opcode::Opcode;
use crate::DType::{self, Bool, F32, F64, I32, I64, U32, U64};
use crate::InstructionSet;
use crate::cpu::loops::lane_term::{LaneTerm, Step};
use crate::ir::{Binary, Compare, Op, Scalar, Unary};

/// `fcvtl` and `fcvtn`, between `f16` and `f32`.
pub(super) const FROM_HALF: Opcode = Opcode::misc(false, 0, 0b10111).half(0);
pub(super) const TO_HALF: Opcode = Opcode::misc(false, 0, 0b10110).half(0);
/// `uzp1` and `uzp2`, of words, and `rev64`.
const EVEN_WORDS: Opcode = Opcode::permute(2, 0b001);
const ODD_WORDS: Opcode = Opcode::permute(2, 0b101);
const SWAP_WORDS: Opcode = Opcode::misc(false, 2, 0b00000);

/// The field `size` of an instruction on integers, and on floats with this upper bit.
fn of_integers(wide: bool) -> u32 {
    2 + u32::from(wide)
}

fn of_floats(upper: u32, wide: bool) -> u32 {
    upper << 1 | u32::from(wide)
}

impl Arithmetic for Builder<'_> {
    fn supports(set: InstructionSet, term: &LaneTerm) -> bool {
        let has_instructions = |&(ref step, dtype): &(Step, DType)| match *step {
            Step::Basic(Op::Binary(Binary::Div, ..)) if dtype.is_float() => true,
            Step::Basic(Op::Binary(Binary::Div | Binary::Rem, ..)) => matches!(dtype, I32 | U32),
            Step::Scale(_) => false,
            _ => true,
        };
        set == InstructionSet::Neon && term.steps.iter().all(has_instructions)
    }

    fn unary(&mut self, op: Unary, dtype: DType, a: Value) -> Value {
        let float = |u, upper, opcode| Opcode::misc(u, of_floats(upper, is_wide(dtype)), opcode);
        let opcode = match op {
            Unary::Not => Opcode::misc(true, 0, 0b00101),
            Unary::Neg => float(true, 1, 0b01111),
            Unary::Abs => float(false, 1, 0b01111),
            Unary::Sqrt => float(true, 1, 0b11111),
            Unary::Round => float(false, 0, 0b11000),
            Unary::Floor => float(false, 0, 0b11001),
            Unary::Ceil => float(false, 1, 0b11000),
            Unary::Trunc => float(false, 1, 0b11001),
            _ => unreachable!("{op:?} is expanded"),
        };
        self.of_one(opcode, a)
    }

    fn binary(&mut self, op: Binary, dtype: DType, a: Value, b: Value) -> Value {
        use Binary::*;
        let (wide, unsigned) = (is_wide(dtype), dtype.is_unsigned_integer());
        let float = |u, upper, opcode| Opcode::same(u, of_floats(upper, wide), opcode);
        let integer = |u, opcode| Opcode::same(u, of_integers(wide), opcode);
        let opcode = match op {
            And => Opcode::same(false, 0, 0b00011).commuting(),
            Or => Opcode::OR.commuting(),
            Xor => Opcode::same(true, 0, 0b00011).commuting(),
            Add if dtype.is_float() => float(false, 0, 0b11010).commuting(),
            Sub if dtype.is_float() => float(false, 1, 0b11010),
            Mul if dtype.is_float() => float(true, 0, 0b11011).commuting(),
            Div if dtype.is_float() => float(true, 0, 0b11111),
            // These keep a NaN.
            Max | Min if dtype.is_float() => float(false, u32::from(op == Min), 0b11110).commuting(),
            Add => integer(false, 0b10000).commuting(),
            Sub => integer(true, 0b10000),
            Shl => integer(true, 0b01000),
            // A shift to the right is one by a negative distance.
            Shr => {
                let distance = self.of_one(Opcode::misc(true, of_integers(wide), 0b01011), b);
                return self.of_two(integer(unsigned, 0b01000), a, distance);
            }
            Max | Min if wide => return self.extreme_by_comparing(op, dtype, a, b),
            Max | Min => integer(unsigned, 0b01100 + u32::from(op == Min)).commuting(),
            Mul if wide => return self.product_of_longs(a, b),
            Mul => integer(false, 0b10011).commuting(),
            MulHigh => {
                let [low, high] = [0, 1].map(|part| self.of_two(Opcode::LONG_PRODUCT.half(part), a, b));
                return self.of_two(ODD_WORDS, low, high);
            }
            _ => {
                return self.divide_as_floats(op, dtype, [a, b], |builder, quotient| {
                    let whole = builder.cast(quotient, F64, I64);
                    builder.cast(whole, I64, I32).parts()[0]
                });
            }
        };
        self.of_two(opcode, a, b)
    }

    fn fma(&mut self, wide: bool, a: Value, b: Value, c: Value) -> Value {
        self.compute(
            Instruction::of_two(Opcode::same(false, of_floats(0, wide), 0b11001).commuting(), a, b)
                .tied_to(c),
        )
    }

    /// The conversions of floats saturate as `as` does. None changes both the kind and the width.
    fn cast(&mut self, a: Vector, from: DType, to: DType) -> Vector {
        let is_unsigned = from.is_unsigned_integer() || from.is_float() && to.is_unsigned_integer();
        let long = if is_unsigned { U64 } else { I64 };
        match (a, is_wide(to)) {
            (Vector::Narrow(a), true) => {
                let (opcode, wide) = match from {
                    F32 => (Opcode::misc(false, 1, 0b10111), F64),
                    _ => (Opcode::extend(is_unsigned, 2), long),
                };
                let widened = Vector::build(true, |part| self.of_one(opcode.half(part), a));
                self.cast(widened, wide, to)
            }
            (Vector::Wide([low, high]), false) if from.is_integer() && to.is_integer() => {
                Vector::Narrow(self.of_two(EVEN_WORDS, low, high))
            }
            (Vector::Wide(_), false) => {
                let (wide, opcode) = match (from, to) {
                    (F64, F32) => (a, Opcode::misc(false, 1, 0b10110)),
                    (_, F32) => (self.rounded_to_odd(a, from), Opcode::misc(false, 1, 0b10110)),
                    _ => (self.cast(a, F64, long), Opcode::misc(is_unsigned, 2, 0b10100)),
                };
                let low = self.of_one(opcode.half(0), wide.parts()[0]);
                Vector::Narrow(self.compute(Instruction::of_one(opcode, wide.parts()[1]).tied_to(low)))
            }
            _ if from.is_float() == to.is_float() => a,
            (_, wide) => {
                let opcode = match from.is_float() {
                    true => Opcode::misc(is_unsigned, of_floats(1, wide), 0b11011),
                    false => Opcode::misc(is_unsigned, of_floats(0, wide), 0b11101),
                };
                Vector::build(wide, |part| self.of_one(opcode, a.parts()[part]))
            }
        }
    }

    fn round_to_half(&mut self, a: Value) -> Value {
        let half = self.of_one(TO_HALF, a);
        self.of_one(FROM_HALF, half)
    }

    fn compare(&mut self, op: Compare, negated: bool, dtype: DType, a: Value, b: Value) -> Value {
        let (wide, unsigned) = (is_wide(dtype), dtype.is_unsigned_integer());
        // There are only `==`, `>` and `>=`.
        let opcode = match (op, dtype.is_float()) {
            (Compare::Eq | Compare::Ne, true) => Opcode::same(false, of_floats(0, wide), 0b11100),
            (Compare::Eq | Compare::Ne, false) => Opcode::same(true, of_integers(wide), 0b10001),
            (_, true) => Opcode::same(true, of_floats(u32::from(op == Compare::Lt), wide), 0b11100),
            (_, false) => Opcode::same(unsigned, of_integers(wide), 0b00110 + u32::from(op == Compare::Le)),
        };
        let mask = self.of_two(opcode, b, a);
        if negated != (op == Compare::Ne) { self.unary(Unary::Not, Bool, mask) } else { mask }
    }

    fn mask(&mut self, bits: u32, wide: bool) -> Value {
        self.mask_in_vector(bits, wide)
    }

    fn resize_mask(&mut self, mask: Vector) -> Vector {
        if mask.is_wide() { self.cast(mask, I64, I32) } else { self.cast(mask, I32, I64) }
    }

    fn select(&mut self, _: bool, mask: Value, then: Value, otherwise: Value) -> Value {
        self.compute(Instruction::of_two(Opcode::SELECT, then, otherwise).tied_to(mask))
    }

    fn keep(&mut self, _: bool, mask: Value, value: Value) -> Value {
        self.binary(Binary::And, U32, mask, value)
    }

    fn swap(&mut self, value: Value, bytes: usize) -> Value {
        if bytes == 4 {
            self.of_one(SWAP_WORDS, value)
        } else {
            self.of_two(Opcode::extract(8), value, value)
        }
    }

    fn interleave(&mut self, wide: bool, a: Value, b: Value) -> [Value; 2] {
        [0b011, 0b111].map(|opcode| self.of_two(Opcode::permute(of_integers(wide), opcode), a, b))
    }

    fn pick(&mut self, a: Value, b: Value, words: [usize; 4]) -> Value {
        match words {
            [0, 2, 0, 2] => self.of_two(EVEN_WORDS, a, b),
            [1, 3, 1, 3] => self.of_two(ODD_WORDS, a, b),
            _ => {
                // A byte whose position is past the table is left alone by the second.
                let [low, high] = [0, 1].map(|half| {
                    self.table(
                        1,
                        |byte| if byte / 8 == half { (4 * words[byte / 4] + byte % 4) as u64 } else { 16 },
                    )
                });
                let first = self.of_two(Opcode::look_up(false), a, low);
                self.compute(Instruction::of_two(Opcode::look_up(true), b, high).tied_to(first))
            }
        }
    }
}

impl Builder<'_> {
    fn product_of_longs(&mut self, a: Value, b: Value) -> Value {
        let [a_low, b_low] = [a, b].map(|value| self.of_two(EVEN_WORDS, value, value));
        let (low, swapped) =
            (self.of_two(Opcode::LONG_PRODUCT.half(0), a_low, b_low), self.of_one(SWAP_WORDS, b));
        let (crossed, distance) = (self.binary(Binary::Mul, U32, a, swapped), self.splat(32, true));
        // `uaddlp`.
        let high = self.of_one(Opcode::misc(true, 2, 0b00010), crossed);
        let high = self.binary(Binary::Shl, U64, high, distance);
        self.binary(Binary::Add, U64, low, high)
    }

    /// Long integers as `f64` that round to the same `f32`. Where bits would be lost, one bit says whether any was set.
    fn rounded_to_odd(&mut self, a: Vector, dtype: DType) -> Vector {
        let [lost, kept] = [0x7ff, !0x7ff].map(|bits| self.splat(bits, true));
        let (exact, nearest) =
            (self.scalar(Scalar::from_f64(F64, (1u64 << 53) as f64)), self.cast(a, dtype, F64));
        let odd = self.zip(a, nearest, |builder, a, nearest| {
            let low = builder.binary(Binary::And, U64, a, lost);
            let sticky = builder.binary(Binary::Add, U64, low, lost);
            let marked = builder.binary(Binary::Or, U64, a, sticky);
            let (cut, size) =
                (builder.binary(Binary::And, U64, marked, kept), builder.unary(Unary::Abs, F64, nearest));
            let is_exact = builder.compare(Compare::Lt, false, F64, size, exact);
            builder.select(true, is_exact, a, cut)
        });
        self.cast(odd, dtype, F64)
    }
}
