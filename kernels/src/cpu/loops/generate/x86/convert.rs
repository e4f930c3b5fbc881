//! The instructions that change the type of lanes.

use super::super::builder::Builder;
use super::super::instruction::{Value, Vector, is_wide};
use super::super::target::Arithmetic;
use super::opcode::Map::{X0F, X0F3A, X0F38};
use super::opcode::Opcode;
use super::opcode::Prefix::{P66, PF2, PF3, Plain};
use crate::DType::{self, F32, F64, I32, I64, U32, U64};
use crate::ir::{Binary, Compare, Scalar};

pub(super) const FROM_HALF: Opcode = Opcode::packed(X0F38, 0x13, false).partial();
pub(super) const TO_HALF: Opcode = Opcode::packed(X0F3A, 0x1d, false).partial().extracting().with(0);

impl Builder<'_> {
    fn number(&mut self, dtype: DType, number: f64) -> Value {
        self.scalar(Scalar::from_f64(dtype, number))
    }

    /// A vector whose lower half is the given half of `a`.
    fn half(&mut self, a: Value, part: usize) -> Value {
        let extract = Opcode::packed(X0F3A, if self.avx512() { 0x1b } else { 0x19 }, self.avx512());
        if part == 0 { a } else { self.of_one(extract.extracting().with(1), a) }
    }

    /// Converts as the processor does, which is as `as` does but for floats that an integer type cannot hold.
    pub(super) fn convert(&mut self, a: Vector, from: DType, to: DType) -> Vector {
        if let (Vector::Wide([low, high]), true) = (a, from.is_integer() && to.is_integer() && !self.avx512())
        {
            let even = self.of_two(Opcode::float(0xc6, false).with(0x88), low, high);
            return Vector::Narrow(self.of_one(Opcode::packed(X0F3A, 0, true).with(0xd8), even));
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
        let opcode = Opcode {
            extracts: truncates,
            ..Opcode::new(prefix, map, byte, is_wide(from) && !truncates).partial()
        };
        match (a, is_wide(to)) {
            (Vector::Narrow(a), true) => Vector::build(true, |part| {
                let half = self.half(a, part);
                self.of_one(opcode, half)
            }),
            (Vector::Wide(parts), false) => {
                let [low, high] = parts.map(|part| self.of_one(opcode, part));
                let insert =
                    Opcode::packed(X0F3A, if self.avx512() { 0x1a } else { 0x18 }, self.avx512()).partial();
                Vector::Narrow(self.of_two(insert.with(1), low, high))
            }
            (_, wide) => Vector::build(wide, |part| self.of_one(opcode, a.parts()[part])),
        }
    }

    /// Converts as `as` does.
    pub(super) fn convert_saturating(&mut self, a: Vector, from: DType, to: DType) -> Vector {
        if (from, to) == (U32, F32) && !self.avx512() {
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
}
