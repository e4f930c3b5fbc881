//! ONNX's element types, by their numbers.

use einfach::DType::{self, *};

const NAMES: &str = "UNDEFINED FLOAT UINT8 INT8 UINT16 INT16 INT32 INT64 STRING BOOL FLOAT16 DOUBLE UINT32 UINT64 \
    COMPLEX64 COMPLEX128 BFLOAT16 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ UINT4 INT4 FLOAT4E2M1 FLOAT8E8M0 \
    UINT2 INT2 FLOAT6E2M3 FLOAT6E3M2";

/// The type, or else what it is called.
pub fn dtype(number: i64) -> Result<DType, String> {
    Ok(match number {
        1..=7 => [F32, U8, I8, U16, I16, I32, I64][number as usize - 1],
        9..=13 => [Bool, F16, F64, U32, U64][number as usize - 9],
        16 => BF16,
        _ => {
            let name = usize::try_from(number).ok().and_then(|number| NAMES.split(' ').nth(number));
            return Err(format!("the element type {}", name.map_or(number.to_string(), str::to_owned)));
        }
    })
}
