//! Element types, untyped numbers, and what they promote to.

use std::fmt;

use einfach_kernels::ir::Scalar;
use einfach_kernels::{DType, Device};

use crate::{Error, ErrorKind};

/// The type of a tensor. A number has none until it meets a tensor, and a float none until it meets a float tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Of(DType),
    Integer,
    Float,
    /// Its parts are such floats.
    Complex,
}

impl Type {
    /// The type that a reader sees.
    pub fn dtype(self) -> DType {
        match self {
            Type::Of(dtype) => dtype,
            Type::Integer => DType::I32,
            Type::Float => DType::F32,
            Type::Complex => DType::C64,
        }
    }

    /// The type that holds the value inside a graph, where numbers keep their full precision.
    pub fn held(self) -> DType {
        match self {
            Type::Of(dtype) => dtype,
            Type::Integer => DType::I64,
            Type::Float => DType::F64,
            Type::Complex => DType::C128,
        }
    }

    pub fn is_typed(self) -> bool {
        matches!(self, Type::Of(_))
    }

    /// As [`held`](Type::held), on a device that may lack `f64`.
    pub fn held_on(self, device: &Device) -> DType {
        if device.has(self.held()) { self.held() } else { self.dtype() }
    }

    /// The type of a value in a body or a composite. An integer loses nothing by taking its type at once.
    pub fn passed(self) -> Type {
        if self == Type::Integer { Type::Of(DType::I32) } else { self }
    }

    pub fn is_complex(self) -> bool {
        self.dtype().is_complex()
    }

    /// The type of the parts of a complex type, and any other as it is.
    pub fn real(self) -> Type {
        match self {
            Type::Of(dtype) => Type::Of(dtype.real()),
            Type::Complex => Type::Float,
            other => other,
        }
    }

    /// The complex type that this one becomes.
    pub fn complex(self) -> Type {
        if let Type::Of(dtype) = self.floating() { Type::Of(dtype.complex()) } else { Type::Complex }
    }

    /// This type, but `f32` for half precision.
    pub fn arithmetic(self) -> Type {
        if let Type::Of(dtype) = self { Type::Of(dtype.arithmetic()) } else { self }
    }

    /// This type, or the float that integers become.
    pub fn floating(self) -> Type {
        if self.dtype().is_continuous() { self } else { Type::Float }
    }

    /// Whether this is bool, or an integer type of fewer than 32 bits.
    pub fn is_narrow(self) -> bool {
        matches!(self, Type::Of(dtype) if !dtype.is_float() && dtype.size() < 4)
    }

    /// The type of a sum of cells of this type.
    pub fn summed(self) -> Type {
        if self.is_narrow() { Type::Of(DType::I32) } else { self }
    }

    /// This type, or the integer type that counts bools.
    pub fn numeric(self) -> Type {
        if self == Type::Of(DType::Bool) { Type::Of(DType::I32) } else { self }
    }

    /// The type in which `a` and `b` meet.
    pub fn promote(a: Type, b: Type) -> Result<Type, String> {
        Ok(match (a, b) {
            _ if a.is_complex() || b.is_complex() => Type::promote(a.real(), b.real())?.complex(),
            (Type::Of(a), Type::Of(b)) => Type::Of(promote_dtypes(a, b)?),
            (Type::Float | Type::Complex, other) | (other, Type::Float | Type::Complex) => other.floating(),
            (Type::Integer, other) | (other, Type::Integer) => other.numeric(),
        })
    }

    /// The type in which all of `types` meet, whatever their order.
    pub fn promote_all(types: &[Type]) -> Result<Type, String> {
        // Floats go first, since they hold integers that have no common integer type, and numbers last.
        let turn = |ty: Type| match ty {
            Type::Of(dtype) if dtype.is_continuous() => 0,
            Type::Of(_) => 1,
            _ => 2,
        };
        let mut ordered = (0..3).flat_map(|now| types.iter().copied().filter(move |&ty| turn(ty) == now));
        let first = ordered.next().ok_or("it needs at least one operand")?;
        ordered.try_fold(first, Type::promote)
    }
}

impl From<DType> for Type {
    fn from(dtype: DType) -> Type {
        Type::Of(dtype)
    }
}

fn promote_dtypes(a: DType, b: DType) -> Result<DType, String> {
    let kind = |dtype: DType| u8::from(dtype.is_integer()) + 2 * u8::from(dtype.is_float());
    let [low, high] = if (kind(a), a.size()) <= (kind(b), b.size()) { [a, b] } else { [b, a] };
    if low == high || kind(low) < kind(high) {
        return Ok(high);
    }
    if high.is_float() {
        return Ok(if high.size() == 2 { DType::F32 } else { high });
    }
    if low.is_signed_integer() == high.is_signed_integer() {
        return Ok(high);
    }
    let [signed, unsigned] = if low.is_signed_integer() { [low, high] } else { [high, low] };
    [DType::I16, DType::I32, DType::I64]
        .into_iter()
        .find(|wide| wide.size() >= signed.size() && wide.size() > unsigned.size())
        .ok_or_else(|| format!("no integer type holds both {unsigned} and {signed}; cast one of them"))
}

/// A number written in a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Number {
    Integer(i128),
    /// The bits of an `f64`, so that NaN equals itself.
    Float(u64),
}

impl Number {
    pub fn ty(self) -> Type {
        match self {
            Number::Integer(_) => Type::Integer,
            Number::Float(_) => Type::Float,
        }
    }

    pub fn to_scalar(self, dtype: DType) -> Scalar {
        match self {
            Number::Integer(value) => Scalar::from_i128(dtype, value),
            Number::Float(bits) => Scalar::from_f64(dtype, f64::from_bits(bits)),
        }
    }

    /// This number as a cell of `dtype`, unless it would wrap.
    #[track_caller]
    pub fn fitted(self, dtype: DType) -> crate::Result<Scalar> {
        match self.check_fits(dtype) {
            Ok(()) => Ok(self.to_scalar(dtype)),
            Err(cause) => Err(Error::new(ErrorKind::Type, cause)),
        }
    }

    /// Refuses an integer that would silently wrap where it meets `dtype`.
    pub fn check_fits(self, dtype: DType) -> Result<(), String> {
        match self {
            Number::Integer(value) if dtype.is_integer() && self.to_scalar(dtype).to_i128() != value => {
                Err(misfit(dtype).replace("{}", &value.to_string()))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Number::Integer(value) => value.fmt(f),
            Number::Float(bits) => fmt::Debug::fmt(&f64::from_bits(bits), f),
        }
    }
}

/// The message of a check on a value that must fit in `dtype`.
pub(crate) fn misfit(dtype: DType) -> String {
    format!("the number {{}} does not fit in {dtype}; cast to a wider type")
}
