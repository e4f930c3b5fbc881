//! Integers of 64 bits as pairs of words, for devices that lack them.

use spirv::{GlslStd450Op, Op};

use super::{Shader, Ty, Type, Value};

/// The low word and the high one.
type Words<'s> = [Value<'s>; 2];

const WORD: f64 = (1u64 << 32) as f64;

impl Shader<'_> {
    /// Whether values of this type are pairs of words.
    pub fn emulates(&self, ty: Ty) -> bool {
        ty == Ty::U64 && !self.limits.int64
    }
}

fn join([low, high]: Words<'_>) -> Value<'_> {
    Value { ty: Ty::U64, ..low.shader.vector(&[low, high]) }
}

impl<'s> Value<'s> {
    fn words(self) -> Words<'s> {
        match self.known {
            Some(bits) => [bits, bits >> 32].map(|word| self.shader.constant(Ty::U32, word)),
            None => [0, 1].map(|at| Value { ty: Ty::U32, ..self }.component(at)),
        }
    }

    fn negated_if(self, condition: Value<'s>) -> Value<'s> {
        condition.select(-self, self)
    }

    /// As [`call`](Value::call), on a pair.
    pub(super) fn call_on_words(self, function: GlslStd450Op, others: &[Value<'s>]) -> Value<'s> {
        match function {
            GlslStd450Op::SAbs => self.negated_if(self.is_negative()),
            GlslStd450Op::UMin => self.below(others[0]).select(self, others[0]),
            _ => unreachable!("{function:?} takes no integers"),
        }
    }

    /// As [`apply`](Value::apply), where this or the result is a pair. `None` if the instruction takes pairs as they are.
    pub(super) fn apply_to_words(self, op: Op, others: &[Value<'s>], ty: Ty) -> Option<Value<'s>> {
        let (shader, zero) = (self.shader, self.shader.uint(0));
        let both = || (self.words(), others[0].words());
        let bit = |condition: Value<'s>| condition.select(shader.uint(1), 0);
        Some(match op {
            Op::IAdd => {
                let (a, b) = both();
                let low = a[0] + b[0];
                join([low, a[1] + b[1] + bit(low.below(a[0]))])
            }
            Op::ISub => {
                let (a, b) = both();
                join([a[0] - b[0], a[1] - b[1] - bit(a[0].below(b[0]))])
            }
            Op::SNegate => self.with_bits(0) - self,
            Op::IMul => {
                let (a, b) = both();
                join([a[0] * b[0], a[0].mul_high(b[0]) + a[0] * b[1] + a[1] * b[0]])
            }
            Op::UDiv | Op::UMod => self.divided(others[0])[usize::from(op == Op::UMod)],
            Op::ShiftLeftLogical | Op::ShiftRightLogical | Op::ShiftRightArithmetic => {
                self.shifted(op, others[0].resize(Ty::U32))
            }
            Op::IEqual => {
                let (a, b) = both();
                a[0].equals(b[0]) & a[1].equals(b[1])
            }
            Op::ULessThan | Op::ULessThanEqual | Op::SLessThan | Op::SLessThanEqual => {
                let ((a, b), is_strict) = (both(), matches!(op, Op::ULessThan | Op::SLessThan));
                let low = if is_strict { a[0].below(b[0]) } else { a[0].at_most(b[0]) };
                a[1].equals(b[1]).select(low, a[1].apply(op, &[b[1]], Ty::Bool))
            }
            Op::UConvert if ty == Ty::U64 => join([self.resize(Ty::U32), zero]),
            Op::UConvert => self.words()[0].resize(ty),
            Op::SConvert => join([self, self.shift_signed(31)]),
            Op::ConvertUToF => self.to_float(ty),
            Op::ConvertSToF => self.abs().to_float(ty).negated_if(self.is_negative()),
            Op::ConvertFToU | Op::ConvertFToS => {
                let (size, whole) = (self.abs(), |x: Value<'s>| x.apply(Op::ConvertFToU, &[], Ty::U32));
                let high = whole(size * self.number(1.0 / WORD));
                let rest = size - high.apply(Op::ConvertUToF, &[], self.ty) * self.number(WORD);
                join([whole(rest), high]).negated_if(self.below(0))
            }
            Op::Bitcast if self.type_id == shader.declare(Type::Scalar(ty)) => Value { ty, ..self },
            _ => return None,
        })
    }

    fn shifted(self, op: Op, distance: Value<'s>) -> Value<'s> {
        let ([low, high], near, is_far) = (self.words(), distance & 31, !distance.below(32));
        // Two shifts, since one by a whole word is undefined.
        let back = near.with_bits(31) - near;
        if op == Op::ShiftLeftLogical {
            let (moved, spilled) = (low << near, (high << near) | (low >> 1 >> back));
            return join([is_far.select(low.with_bits(0), moved), is_far.select(moved, spilled)]);
        }
        let (moved, spilled) = (high.apply(op, &[near], Ty::U32), (low >> near) | (high << 1 << back));
        let filler = if op == Op::ShiftRightLogical { high.with_bits(0) } else { high.shift_signed(31) };
        join([is_far.select(moved, spilled), is_far.select(filler, moved)])
    }

    /// The quotient and the remainder, bit by bit unless both operands fit a word.
    fn divided(self, divisor: Value<'s>) -> Vec<Value<'s>> {
        let (shader, a, b) = (self.shader, self.words(), divisor.words());
        if let Some(bits) = divisor.known.filter(|bits| bits.is_power_of_two()) {
            return vec![self >> bits.ilog2() as usize, self & self.with_bits(bits - 1)];
        }
        let word = b[0].equals(0).select(shader.uint(1), b[0]);
        let short = [a[0] / word, a[0] % word].map(|it| it.resize(Ty::U64));
        shader.choose(!(a[1] | b[1]).equals(0), &short, || {
            shader.repeat(shader.uint(64), false, &[self, self.with_bits(0)], |_, state| {
                let rest = (state[1] << 1) | (state[0] >> 63);
                let fits = divisor.at_most(rest) | state[1].is_negative();
                vec![(state[0] << 1) | fits.select(self.with_bits(1), 0), fits.select(rest - divisor, rest)]
            })
        })
    }

    /// Rounded once.
    fn to_float(self, ty: Ty) -> Value<'s> {
        let ([low, high], float) = (self.words(), |word: Value<'s>| word.apply(Op::ConvertUToF, &[], ty));
        if ty == Ty::F64 {
            return float(high) * float(high).number(WORD) + float(low);
        }
        // The leading 32 bits, of which the last says whether any later one is set.
        let dropped = high.call(GlslStd450Op::FindUMsb, &[]) + 1;
        let leading = self >> dropped;
        let sticky = (leading << dropped).equals(self).select(low.with_bits(0), 1);
        float(leading.words()[0] | sticky) * ((dropped + 127) << 23).bitcast(Ty::F32)
    }
}
