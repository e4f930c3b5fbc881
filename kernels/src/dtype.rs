//! Element types.

use std::fmt;
use std::str::FromStr;

/// The type of a tensor's cells. It prints and parses as the name of the Rust type, such as `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DType {
    /// `bool`, stored as one byte that is 0 or 1.
    Bool,
    /// `i8`.
    I8,
    /// `i16`.
    I16,
    /// `i32`.
    I32,
    /// `i64`.
    I64,
    /// `u8`.
    U8,
    /// `u16`.
    U16,
    /// `u32`.
    U32,
    /// `u64`.
    U64,
    /// IEEE half precision, computed in `f32`.
    F16,
    /// Brain floating point, computed in `f32`.
    BF16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// Complex numbers of two `f32`. Kernels see only their parts.
    C64,
    /// Complex numbers of two `f64`.
    C128,
}

impl DType {
    /// Every element type that is not complex.
    pub const ALL: &[DType] = {
        use DType::*;
        &[Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64]
    };

    /// The size of one cell in bytes.
    pub const fn size(self) -> usize {
        use DType::*;
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 | C64 => 8,
            C128 => 16,
        }
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self, DType::C64 | DType::C128)
    }

    /// Whether its cells have gradients: whether they are floats or complex.
    pub const fn is_continuous(self) -> bool {
        self.is_float() || self.is_complex()
    }

    /// The type of the parts of a complex type, and any other as it is.
    pub const fn real(self) -> DType {
        match self {
            DType::C64 => DType::F32,
            DType::C128 => DType::F64,
            other => other,
        }
    }

    /// The complex type that these cells become.
    pub const fn complex(self) -> DType {
        if let DType::F64 | DType::C128 = self { DType::C128 } else { DType::C64 }
    }

    /// Whether this is a real floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
    }

    /// Whether this is a signed integer type.
    pub const fn is_signed_integer(self) -> bool {
        matches!(self, DType::I8 | DType::I16 | DType::I32 | DType::I64)
    }

    /// Whether this is an unsigned integer type.
    pub const fn is_unsigned_integer(self) -> bool {
        matches!(self, DType::U8 | DType::U16 | DType::U32 | DType::U64)
    }

    /// Whether this is an integer type. `Bool` is not.
    pub const fn is_integer(self) -> bool {
        self.is_signed_integer() || self.is_unsigned_integer()
    }

    /// The type that arithmetic on these cells happens in: `F32` for the half types, else this one.
    pub const fn arithmetic(self) -> DType {
        match self {
            DType::F16 | DType::BF16 => DType::F32,
            other => other,
        }
    }

    /// The name of the Rust type, such as `"f32"`, or else `"c64"` or `"c128"`.
    pub const fn name(self) -> &'static str {
        [
            "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64", "c64",
            "c128",
        ][self as usize]
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

fn every_type() -> impl Iterator<Item = DType> {
    DType::ALL.iter().copied().chain([DType::C64, DType::C128])
}

impl FromStr for DType {
    type Err = ParseDTypeError;

    fn from_str(name: &str) -> Result<DType, ParseDTypeError> {
        every_type().find(|dtype| dtype.name() == name).ok_or_else(|| ParseDTypeError(name.into()))
    }
}

/// Text that names no [`DType`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseDTypeError(String);

impl fmt::Display for ParseDTypeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = Vec::from_iter(every_type().map(DType::name)).join(", ");
        write!(f, "{:?} is not an element type; the types are {known}", self.0)
    }
}

impl std::error::Error for ParseDTypeError {}
