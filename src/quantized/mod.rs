//! Weights of 8 or 4 bits a cell.
//!
//! A quantised tensor is a tree of ordinary ones, codes and scales, and its [value](Quantized::value) is an ordinary
//! expression of them. So it is an operand of any spec, on any device, and the other operands have their gradients.
//! The compiler decodes it inside the products that read it.
//!
//! ```
//! use einfach::prelude::*;
//! use einfach::quantized::{Bits, Quantized};
//!
//! let weight = Quantized::new(&full("64 -> 3", 0.5, DType::F32), Bits::Four)?;
//! assert_eq!(weight.value().apply(ones("64", DType::F32)).to_vec::<f32>()?, [32.0; 3]);
//! # Ok::<(), einfach::Error>(())
//! ```

pub(crate) mod pack;
mod round;

use crate::prelude::*;
use crate::{Error, ErrorKind, Result};

/// What stands between the name of a quantised tensor and that of each of its parts, among parameters and in files.
pub(crate) const INFIX: &str = ".quantized.";

/// The size of a code. Each block of 32 cells along the last dimension also has a scale of 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Bits {
    /// From −127 to 127 times the scale, as GGUF's Q8_0.
    Eight,
    /// From −8 to 7 times the scale, as GGUF's Q4_0.
    Four,
}

/// A tensor of small integer codes, with scales for blocks of them.
///
/// The rows lie in *panels* `p` of up to 16 lanes `l`, so that a vector holds one cell of each. A row has *groups* `g`
/// of *blocks* `b`. A cell of a block is `(f, m, j)`, and the bytes along `j` each hold one for every field `f`.
#[derive(Clone, Debug, Tree)]
pub struct Quantized {
    /// `p, g, b, m, j, l`: `i8`, or `u8` with two fields of 4 bits.
    codes: Tensor,
    /// `p, g, b, j, l`: the upper bits of the codes of each `(f, m)`.
    high_bits: Option<Tensor>,
    /// `p, g, l`.
    scales: Tensor,
    /// `p, g, l`: what is added to each cell. Without them, unsigned codes count from their middle.
    offsets: Option<Tensor>,
    /// `p, g, b, l`: a further factor of the scale, and of the offset.
    block_scales: Option<Tensor>,
    block_offsets: Option<Tensor>,
    /// It has no cells. Its shape is that of the value, after one more axis of size 0.
    shape: Tensor,
}

impl Quantized {
    /// Computes `x`, and rounds each cell to the nearest code.
    ///
    /// # Errors
    /// `x` is not of floats, its last dimension is no multiple of 32, or a cell is not finite or is too large for a scale
    /// of `f16`.
    #[track_caller]
    pub fn new(x: &Tensor, bits: Bits) -> Result<Quantized> {
        let (shape, dtype) = (x.shape()?, x.dtype()?);
        if !Quantized::takes(x) {
            let message = format!(
                "a tensor to quantise has floats, and a last dimension that is a multiple of {}, but this is {dtype}[{shape}]",
                round::BLOCK
            );
            return Err(Error::new(ErrorKind::Argument, message));
        }
        let cells = x.cast(DType::F32).to_vec::<f32>()?;
        let mut quantized = round::rounded(&cells, shape.dims(), bits)?;
        if x.has_kinds() {
            let batch = [&[0], shape.row(Batch)].concat();
            quantized.shape =
                Tensor::from_vec(Vec::<u8>::new(), Shape::new(&batch, shape.row(Input), shape.row(Output)));
        }
        quantized.to(&x.device()?).eval()
    }

    pub(crate) fn takes(x: &Tensor) -> bool {
        let fits = |shape: Shape| shape.dims().last().is_some_and(|last| last.is_multiple_of(round::BLOCK));
        x.dtype().is_ok_and(DType::is_float) && x.shape().is_ok_and(fits)
    }

    /// The tensor whose parts `find` gives by their paths, if it has those that every one has.
    pub(crate) fn from_parts(find: impl Fn(&str) -> Option<Tensor>) -> Option<Quantized> {
        Some(Quantized {
            codes: find("codes")?,
            high_bits: find("high_bits"),
            scales: find("scales")?,
            offsets: find("offsets"),
            block_scales: find("block_scales"),
            block_offsets: find("block_offsets"),
            shape: find("shape")?,
        })
    }

    /// Its parts, under the names that they have among parameters.
    pub(crate) fn parts(&self, name: &str) -> impl Iterator<Item = (String, Tensor)> {
        self.named_tensors().into_iter().map(move |(path, part)| (format!("{name}{INFIX}{path}"), part))
    }

    /// The cells, in `f32`.
    ///
    /// Call this inside a [`jit`] function or a loop's body. A value that such a function captures is computed once, as
    /// any other is, and then takes the memory of floats.
    #[track_caller]
    pub fn value(&self) -> Tensor {
        self.decoded().unwrap_or_else(Tensor::from)
    }

    #[track_caller]
    fn decoded(&self) -> Result<Tensor> {
        let (layout, outline) = (self.codes.shape()?, self.shape.shape()?);
        let (&[panels, _, _, middle @ ..=4, _, lanes], [0, dims @ ..]) = (layout.dims(), outline.dims())
        else {
            let message =
                format!("codes of `{layout}` and a shape of `{outline}` are not those of a quantised tensor");
            return Err(Error::new(ErrorKind::Argument, message));
        };
        let has_fields = self.codes.dtype()? == DType::U8;
        let (field, within) = (range(1 + usize::from(has_fields)), range(middle));
        let parts = [
            (Some(&self.codes), "p, g, b, m, j, l"),
            (Some(&field), "f"),
            (Some(&self.scales), "p, g, l"),
            (self.high_bits.as_ref(), "p, g, b, j, l"),
            (self.high_bits.as_ref().and(Some(&within)), "m"),
            (self.block_scales.as_ref(), "p, g, b, l"),
            (self.offsets.as_ref(), "p, g, l"),
            (self.block_offsets.as_ref(), "p, g, b, l"),
        ];
        let (operands, sides): (Vec<&Tensor>, Vec<&str>) =
            parts.iter().filter_map(|&(part, side)| Some((part?, side))).unzip();
        let matrix = einmap(
            format!("{} => (p, l), (g, b, f, m, j)", sides.join("; ")),
            operands,
            |cells: &[Tensor]| {
                let mut given = cells.iter();
                let [_, _, _, high_bits, within, block_scale, offset, block_offset] =
                    parts.map(|(part, _)| part.and_then(|_| given.next()));
                let (mut code, field, mut bits) = (cells[0].cast(DType::I32), &cells[1], 4);
                if has_fields {
                    code = (code >> (field * 4)) & 15;
                }
                if let Some((high_bits, within)) = high_bits.zip(within) {
                    let more = 4 / middle.max(1) as i32;
                    let high = (high_bits.cast(DType::I32) << 4) >> ((field * middle as i32 + within) * more);
                    (code, bits) = (code | (high & (((1 << more) - 1) << 4)), 4 + more);
                }
                let scaled = |factor: &Tensor, further: Option<&Tensor>| {
                    further
                        .into_iter()
                        .fold(factor.cast(DType::F32), |factor, further| factor * further.cast(DType::F32))
                };
                let (code, scale) = (code.cast(DType::F32), scaled(&cells[2], block_scale));
                match offset {
                    Some(offset) => code * scale + scaled(offset, block_offset),
                    None if has_fields => (code - (1 << (bits - 1))) * scale,
                    None => code * scale,
                }
            },
        );
        let rows: usize = dims.iter().rev().skip(1).product();
        let matrix = if rows < panels * lanes { matrix.slice(s![..rows, ..]) } else { matrix };
        Ok(match (self.shape.has_kinds(), outline.row(Batch)) {
            (true, [_, batch @ ..]) => {
                matrix.reshape(Shape::new(batch, outline.row(Input), outline.row(Output)))
            }
            _ => crate::inference::wrapped(&matrix, dims),
        })
    }
}

impl From<&Quantized> for Tensor {
    #[track_caller]
    fn from(quantized: &Quantized) -> Tensor {
        quantized.value()
    }
}
