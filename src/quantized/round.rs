//! Choosing the scales and codes of floats.

use super::pack::Coding;
use super::{Bits, Quantized};
use crate::{Error, ErrorKind, Result, f16};

/// The cells that share a scale.
pub(super) const BLOCK: usize = 32;

#[track_caller]
pub(super) fn rounded(cells: &[f32], dims: &[usize], bits: Bits) -> Result<Quantized> {
    // Four bits have one more code below 0 than above, and the largest cell takes it, whatever its sign.
    let (width, extreme, codes, zero) = match bits {
        Bits::Eight => (8, 127.0, -127.0..=127.0, 0),
        Bits::Four => (4, -8.0, -8.0..=7.0, 8),
    };
    let mut blocks = cells.chunks_exact(BLOCK);
    let packed = Coding { bits: width, group: BLOCK, block: BLOCK, has_offsets: false }.pack(dims, |group| {
        let block = blocks.next().expect("the dimensions are those of the cells");
        let largest = block.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(0.0);
        group.scale = f16::from_f32(largest / extreme);
        let scale = Some(group.scale.to_f32()).filter(|scale| scale.is_finite()).ok_or(largest)?;
        for (code, cell) in group.codes.iter_mut().zip(block) {
            // A scale of 0 gives NaN or an infinity, and then any code stands for 0.
            *code = ((cell / scale).round().clamp(*codes.start(), *codes.end()) as i8 + zero).cast_unsigned();
        }
        Ok::<_, f32>(())
    });
    match packed {
        Ok(quantized) => Ok(quantized),
        Err(cell) => {
            let most = f16::MAX.to_f32() * f32::abs(extreme);
            let message =
                format!("a cell to quantise to {width} bits is at most {most} in size, but one is {cell}");
            Err(Error::new(ErrorKind::Argument, message))
        }
    }
}
