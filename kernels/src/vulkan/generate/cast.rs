//! How each element type is held in a shader, and the conversions between them.
//!
//! An integer of fewer than 32 bits is extended to 32 as its sign demands. A half-precision float is held as its
//! 16 bits. So a device needs arithmetic for neither.

use spirv::Op;

use crate::DType;
use crate::ir::Scalar;
use crate::vulkan::shader::{Shader, Ty, Value};

/// The type that holds a value.
pub fn register_type(dtype: DType) -> Ty {
    match dtype {
        DType::Bool => Ty::Bool,
        DType::F32 => Ty::F32,
        DType::F64 => Ty::F64,
        DType::I64 | DType::U64 => Ty::U64,
        _ => Ty::U32,
    }
}

/// The type that a cell is loaded and stored as.
pub fn memory_type(dtype: DType) -> Ty {
    match dtype.size() {
        1 => Ty::U8,
        2 => Ty::U16,
        _ => register_type(dtype),
    }
}

/// The value of a cell whose bits are extended with zeros.
pub fn from_memory(bits: Value<'_>, dtype: DType) -> Value<'_> {
    match dtype {
        DType::Bool => !bits.equals(0),
        DType::I8 | DType::I16 => wrap(bits, dtype),
        _ => bits,
    }
}

/// The bits of a cell, extended with zeros.
pub fn to_memory(value: Value<'_>, dtype: DType) -> Value<'_> {
    match dtype {
        DType::Bool => value.select(value.shader.uint(1), 0),
        DType::I8 => value & 0xff,
        DType::I16 => value & 0xffff,
        _ => value,
    }
}

/// Wraps a result to the width of its type.
pub fn wrap(value: Value<'_>, dtype: DType) -> Value<'_> {
    match dtype {
        DType::I8 => (value << 24).shift_signed(24),
        DType::I16 => (value << 16).shift_signed(16),
        DType::U8 => value & 0xff,
        DType::U16 => value & 0xffff,
        _ => value,
    }
}

pub fn constant<'s>(shader: &'s Shader<'s>, scalar: Scalar) -> Value<'s> {
    let bits = if scalar.dtype.is_integer() { scalar.to_i128() as u64 } else { scalar.bits };
    shader.constant(register_type(scalar.dtype), bits)
}

/// Converts as Rust's `as` does. Half precision is reached through `f32`, as on the CPU.
pub fn cast(value: Value<'_>, from: DType, to: DType) -> Value<'_> {
    let (shader, ty) = (value.shader, register_type(to));
    match (from, to) {
        _ if from == to => value,
        (DType::F16, _) if shader.limits.halves => cast(
            value
                .apply(Op::UConvert, &[], Ty::U16)
                .bitcast(Ty::F16)
                .apply(Op::FConvert, &[], Ty::F32)
                .exact(),
            DType::F32,
            to,
        ),
        (DType::F16, _) => cast(decode_f16(value), DType::F32, to),
        (DType::BF16, _) => cast((value << 16).bitcast(Ty::F32), DType::F32, to),
        (DType::Bool, _) => {
            let [zero, one] = [0, 1].map(|number| constant(shader, Scalar::from_i128(to, number)));
            value.select(one, zero)
        }
        // By the bits, since a comparison may take a subnormal for zero.
        (DType::F32, DType::Bool) => !(value.bitcast(Ty::U32) << 1).equals(0),
        (_, DType::Bool) => !value.equals(0),
        (_, DType::F16) if shader.limits.halves => cast(value, from, DType::F32)
            .apply(Op::FConvert, &[], Ty::F16)
            .exact()
            .bitcast(Ty::U16)
            .resize(Ty::U32),
        (_, DType::F16) => encode_f16(cast(value, from, DType::F32).bitcast(Ty::U32)),
        (_, DType::BF16) => encode_bf16(cast(value, from, DType::F32).bitcast(Ty::U32)),
        _ if from.is_float() && to.is_float() => value.apply(Op::FConvert, &[], ty).exact(),
        _ if from.is_float() => saturate(value, to),
        _ if to.is_float() && from.is_signed_integer() => value.apply(Op::ConvertSToF, &[], ty),
        _ if to.is_float() => value.apply(Op::ConvertUToF, &[], ty),
        _ if from.is_signed_integer() && ty.size() > value.ty.size() => value.apply(Op::SConvert, &[], ty),
        _ => wrap(value.resize(ty), to),
    }
}

/// A float as an integer. SPIR-V leaves the conversion undefined beyond the integer's range.
fn saturate(value: Value<'_>, to: DType) -> Value<'_> {
    let (least, greatest) = (Scalar::lowest(to), Scalar::highest(to));
    let (floor, ceiling) = (value.number(least.to_f64()), value.number((greatest.to_i128() + 1) as f64));
    let op = if to.is_signed_integer() { Op::ConvertFToS } else { Op::ConvertFToU };
    let inside =
        (floor.below(value) & value.below(ceiling)).select(value, 0).apply(op, &[], register_type(to));
    let clamped = value.at_most(floor).select(constant(value.shader, least), inside);
    ceiling.at_most(value).select(constant(value.shader, greatest), clamped)
}

fn decode_f16(bits: Value<'_>) -> Value<'_> {
    let tiny = (bits & 0x3ff).apply(Op::ConvertUToF, &[], Ty::F32);
    let subnormal = (tiny * tiny.number(0.5f64.powi(24))).bitcast(Ty::U32) | ((bits & 0x8000) << 16);
    (bits & 0x7c00).equals(0).select(subnormal.bitcast(Ty::F32), bits.unpack_half())
}

/// Rounds the bits of an `f32` to nearest even, in integers: the devices' own conversions may round toward zero.
fn encode_f16(bits: Value<'_>) -> Value<'_> {
    let magnitude = bits & 0x7fff_ffff;
    let exponent = magnitude >> 23;
    let is_normal = !exponent.below(113);
    let digits = is_normal.select(magnitude - (112 << 23), (magnitude & 0x7f_ffff) | 0x80_0000);
    let dropped = is_normal.select(bits.with_bits(13), (bits.with_bits(126) - exponent).min(31));
    let finite = shift_rounding(digits, dropped).min(0x7c00);
    magnitude.at_most(0x7f80_0000).select(finite, 0x7e00) | ((bits >> 16) & 0x8000)
}

fn encode_bf16(bits: Value<'_>) -> Value<'_> {
    let rounded = shift_rounding(bits, bits.with_bits(16));
    (bits & 0x7fff_ffff).at_most(0x7f80_0000).select(rounded, (bits >> 16) | 0x40)
}

/// Drops low bits, rounding to nearest even.
fn shift_rounding<'s>(digits: Value<'s>, dropped: Value<'s>) -> Value<'s> {
    let half = digits.with_bits(1) << (dropped - 1);
    (digits + (half - 1) + ((digits >> dropped) & 1)) >> dropped
}
