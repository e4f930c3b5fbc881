//! Values, and the operators on them.

use std::ops;

use spirv::{Capability, Decoration, GlslStd450Op, Op, Scope, Word};

use super::{Shader, Type, ZERO};

/// A scalar type. Those of fewer than 32 bits are only loaded, stored and converted, or make up a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    Bool,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
}

impl Ty {
    /// The size in bytes.
    pub fn size(self) -> usize {
        match self {
            Ty::Bool | Ty::U8 => 1,
            Ty::U16 | Ty::F16 => 2,
            Ty::U32 | Ty::F32 => 4,
            Ty::U64 | Ty::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Ty::F16 | Ty::F32 | Ty::F64)
    }

    /// The integer type that can hold the bits.
    pub fn bits(self) -> Ty {
        if self.size() == 8 { Ty::U64 } else { Ty::U32 }
    }

    pub(super) fn capabilities(self) -> &'static [Capability] {
        match self {
            Ty::U8 => &[Capability::StorageBuffer8BitAccess, Capability::Int8],
            Ty::U16 => &[Capability::StorageBuffer16BitAccess, Capability::Int16],
            Ty::U64 => &[Capability::Int64],
            Ty::F16 => &[Capability::Float16],
            Ty::F64 => &[Capability::Float64],
            Ty::Bool | Ty::U32 | Ty::F32 => &[],
        }
    }
}

/// A scalar, a vector or a matrix. The operators read integers as unsigned, and round floats one by one.
#[derive(Clone, Copy)]
pub struct Value<'s> {
    pub shader: &'s Shader<'s>,
    pub(super) id: Word,
    pub(super) type_id: Word,
    /// Its type, or that of its components.
    pub ty: Ty,
    /// Its bits, if it is a constant.
    pub known: Option<u64>,
}

/// The right side of an operator: a value, or a whole number that takes the type of the left side.
pub trait Right<'s> {
    fn beside(self, left: Value<'s>) -> Value<'s>;
}

impl<'s> Right<'s> for Value<'s> {
    fn beside(self, _: Value<'s>) -> Value<'s> {
        self
    }
}

impl<'s> Right<'s> for usize {
    fn beside(self, left: Value<'s>) -> Value<'s> {
        if left.ty.is_float() { left.number(self as f64) } else { left.with_bits(self as u64) }
    }
}

impl<'s> Value<'s> {
    /// A constant of the same type.
    pub fn with_bits(self, bits: u64) -> Value<'s> {
        self.shader.constant(self.ty, bits)
    }

    /// A constant of the same floating-point type.
    pub fn number(self, number: f64) -> Value<'s> {
        self.with_bits(if self.ty == Ty::F64 { number.to_bits() } else { (number as f32).to_bits().into() })
    }

    /// An instruction on this and further values, with a scalar result.
    pub fn apply(self, op: Op, others: &[Value<'s>], ty: Ty) -> Value<'s> {
        if (self.shader.emulates(self.ty) || self.shader.emulates(ty))
            && let Some(result) = self.apply_to_words(op, others, ty)
        {
            return result;
        }
        let operands = [self].iter().chain(others).map(|value| value.id).collect();
        self.shader.compute(op, self.shader.declare(Type::Scalar(ty)), ty, operands)
    }

    /// A function of GLSL.std.450, with a result of the same type.
    pub fn call(self, function: GlslStd450Op, others: &[Value<'s>]) -> Value<'s> {
        if self.shader.emulates(self.ty) {
            return self.call_on_words(function, others);
        }
        self.call_as(function, others, self.type_id, self.ty)
    }

    fn call_as(self, function: GlslStd450Op, others: &[Value<'s>], type_id: Word, ty: Ty) -> Value<'s> {
        let set = self.shader.state.borrow().extended;
        let mut operands = vec![set, function as Word, self.id];
        operands.extend(others.iter().map(|value| value.id));
        self.shader.compute(Op::ExtInst, type_id, ty, operands)
    }

    /// The `f16` in the low bits of this word, as an `f32`. A subnormal may become zero.
    pub fn unpack_half(self) -> Value<'s> {
        let pair = self.shader.declare(Type::Vector(Ty::F32, 2));
        self.call_as(GlslStd450Op::UnpackHalf2x16, &[], pair, Ty::F32).component(0)
    }

    /// Forbids the driver to fuse or reorder the instruction that made this float.
    pub fn exact(self) -> Value<'s> {
        self.shader.decorate(self.id, Decoration::NoContraction, None);
        self
    }

    /// `self × factor + addend`, rounded once where the hardware can.
    pub fn fma(self, factor: Value<'s>, addend: Value<'s>) -> Value<'s> {
        self.hide_zero().call(GlslStd450Op::Fma, &[factor.hide_zero(), addend])
    }

    /// The same float, but not as a constant if it is zero. Some drivers take a product with that for 0 even where the
    /// other factor is NaN, and a quotient by it for undefined.
    fn hide_zero(self) -> Value<'s> {
        let Some(bits) = self.known.filter(|bits| bits << (65 - 8 * self.ty.size()) == 0) else {
            return self;
        };
        let zero = self.shader.push_constant(ZERO).apply(Op::ConvertUToF, &[], self.ty);
        if bits == 0 { zero } else { -zero }
    }

    pub fn component(self, index: usize) -> Value<'s> {
        let operands = vec![self.id, index as u32];
        self.shader.compute(
            Op::CompositeExtract,
            self.shader.declare(Type::Scalar(self.ty)),
            self.ty,
            operands,
        )
    }

    /// The same bits as another type.
    pub fn bitcast(self, ty: Ty) -> Value<'s> {
        match self.known {
            _ if ty == self.ty => self,
            Some(bits) => self.shader.constant(ty, bits),
            None => self.apply(Op::Bitcast, &[], ty),
        }
    }

    /// An integer, cut or extended with zeros.
    pub fn resize(self, ty: Ty) -> Value<'s> {
        match self.known {
            _ if ty == self.ty => self,
            Some(bits) if ty.size() >= 4 => self.shader.constant(ty, bits),
            _ => self.apply(Op::UConvert, &[], ty),
        }
    }

    /// `then` where this bool holds, else `otherwise`.
    pub fn select(self, then: Value<'s>, otherwise: impl Right<'s>) -> Value<'s> {
        let otherwise = otherwise.beside(then);
        match self.known {
            Some(0) => otherwise,
            Some(_) => then,
            None => self.apply(Op::Select, &[then, otherwise], then.ty),
        }
    }

    fn compare(self, other: impl Right<'s>, integer: Op, float: Op) -> Value<'s> {
        self.apply(if self.ty.is_float() { float } else { integer }, &[other.beside(self)], Ty::Bool)
    }

    pub fn equals(self, other: impl Right<'s>) -> Value<'s> {
        self.compare(other, if self.ty == Ty::Bool { Op::LogicalEqual } else { Op::IEqual }, Op::FOrdEqual)
    }

    pub fn below(self, other: impl Right<'s>) -> Value<'s> {
        self.compare(other, Op::ULessThan, Op::FOrdLessThan)
    }

    pub fn at_most(self, other: impl Right<'s>) -> Value<'s> {
        self.compare(other, Op::ULessThanEqual, Op::FOrdLessThanEqual)
    }

    /// Whether this signed integer is negative.
    pub fn is_negative(self) -> Value<'s> {
        self.apply(Op::SLessThan, &[self.with_bits(0)], Ty::Bool)
    }

    pub fn is_nan(self) -> Value<'s> {
        self.apply(Op::IsNan, &[], Ty::Bool)
    }

    pub fn is_finite(self) -> Value<'s> {
        self.abs().below(self.number(f64::INFINITY))
    }

    /// The magnitude of a float or of a signed integer.
    pub fn abs(self) -> Value<'s> {
        self.call(if self.ty.is_float() { GlslStd450Op::FAbs } else { GlslStd450Op::SAbs }, &[])
    }

    /// The lesser of two unsigned integers.
    pub fn min(self, other: impl Right<'s>) -> Value<'s> {
        self.call(GlslStd450Op::UMin, &[other.beside(self)])
    }

    /// A shift to the right that repeats the sign.
    pub fn shift_signed(self, distance: impl Right<'s>) -> Value<'s> {
        self.apply(Op::ShiftRightArithmetic, &[distance.beside(self)], self.ty)
    }

    /// The upper half of the product of two `u32`.
    pub fn mul_high(self, other: Value<'s>) -> Value<'s> {
        let halves = self.shader.declare(Type::Pair(self.type_id));
        self.shader.compute(Op::UMulExtended, halves, self.ty, vec![self.id, other.id]).component(1)
    }

    /// This value in the invocation of the subgroup whose number differs from ours in the bits of `mask`.
    pub fn shuffle_xor(self, mask: usize) -> Value<'s> {
        let shader = self.shader;
        shader.require(Capability::GroupNonUniformShuffle);
        shader.uint(Scope::Subgroup as usize).apply(
            Op::GroupNonUniformShuffleXor,
            &[self, shader.uint(mask)],
            self.ty,
        )
    }

    /// An operator, left out where a constant makes it trivial, so that generators need no special cases.
    fn arithmetic(self, other: Value<'s>, op: Op) -> Value<'s> {
        if self.ty.is_float() {
            let (a, b) = if matches!(op, Op::FMul | Op::FDiv) {
                (self.hide_zero(), other.hide_zero())
            } else {
                (self, other)
            };
            return a.apply(op, &[b], self.ty).exact();
        }
        match (op, self.known, other.known) {
            (Op::IAdd, Some(a), Some(b)) => self.with_bits(a.wrapping_add(b)),
            (Op::IMul, Some(a), Some(b)) => self.with_bits(a.wrapping_mul(b)),
            (Op::IAdd | Op::BitwiseOr | Op::LogicalOr, Some(0), _) | (Op::LogicalAnd, Some(1), _) => other,
            (Op::IAdd | Op::ISub | Op::ShiftLeftLogical | Op::ShiftRightLogical, _, Some(0)) => self,
            (Op::IMul | Op::UDiv | Op::LogicalAnd, _, Some(1)) => self,
            (Op::IMul | Op::UDiv | Op::UMod, Some(0), _) | (Op::IMul, _, Some(0)) => self.with_bits(0),
            (Op::UMod, _, Some(1)) => self.with_bits(0),
            _ => self.apply(op, &[other], self.ty),
        }
    }
}

macro_rules! operators {
    ($($name:ident $method:ident: $integer:ident $(, $ty:pat => $other:ident)?;)*) => {$(
        impl<'s, R: Right<'s>> ops::$name<R> for Value<'s> {
            type Output = Value<'s>;

            fn $method(self, other: R) -> Value<'s> {
                let op = match self.ty {
                    $($ty => Op::$other,)?
                    _ => Op::$integer,
                };
                self.arithmetic(other.beside(self), op)
            }
        }
    )*};
}

operators! {
    Add add: IAdd, Ty::F32 | Ty::F64 => FAdd;
    Sub sub: ISub, Ty::F32 | Ty::F64 => FSub;
    Mul mul: IMul, Ty::F32 | Ty::F64 => FMul;
    Div div: UDiv, Ty::F32 | Ty::F64 => FDiv;
    Rem rem: UMod;
    BitAnd bitand: BitwiseAnd, Ty::Bool => LogicalAnd;
    BitOr bitor: BitwiseOr, Ty::Bool => LogicalOr;
    BitXor bitxor: BitwiseXor, Ty::Bool => LogicalNotEqual;
    Shl shl: ShiftLeftLogical;
    Shr shr: ShiftRightLogical;
}

impl<'s> ops::Not for Value<'s> {
    type Output = Value<'s>;

    fn not(self) -> Value<'s> {
        self.apply(if self.ty == Ty::Bool { Op::LogicalNot } else { Op::Not }, &[], self.ty)
    }
}

impl<'s> ops::Neg for Value<'s> {
    type Output = Value<'s>;

    fn neg(self) -> Value<'s> {
        self.apply(if self.ty.is_float() { Op::FNegate } else { Op::SNegate }, &[], self.ty)
    }
}
