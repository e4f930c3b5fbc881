//! The Rust types that a cell can have.

use std::fmt::{Debug, Display};

use half::{bf16, f16};

use crate::DType;

mod sealed {
    pub trait Sealed: bytemuck::NoUninit + bytemuck::CheckedBitPattern {}
}

/// A Rust type that a tensor's cells can have: `bool`, the integers of 8 to 64 bits, `f16`, `bf16`, `f32`, `f64`,
/// `Complex32` or `Complex64`.
pub trait Element: sealed::Sealed + Default + PartialEq + Debug + Display + Send + Sync {
    /// The type as a value.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($element:ty: $dtype:ident),*) => {$(
        impl sealed::Sealed for $element {}

        impl Element for $element {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(bool: Bool, i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64);
elements!(f16: F16, bf16: BF16, f32: F32, f64: F64, num_complex::Complex32: C64, num_complex::Complex64: C128);
