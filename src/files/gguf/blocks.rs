//! The types of GGUF's tensors, and how their blocks hold codes and scales.

use std::io::{self, Read};

use crate::files::disk::invalid;
use crate::files::stored::Stored;
use crate::quantized::pack::{Coding, Group};
use crate::{DType, Tensor, f16, zeros};

/// The types by their numbers. Those that are gone have no name.
const NAMES: &str = "F32 F16 Q4_0 Q4_1 - - Q5_0 Q5_1 Q8_0 Q8_1 Q2_K Q3_K Q4_K Q5_K Q6_K Q8_K IQ2_XXS IQ2_XS IQ3_XXS IQ1_S \
    IQ4_NL IQ3_S IQ2_S IQ4_XS I8 I16 I32 I64 F64 IQ1_M BF16 - - - TQ1_0 TQ2_0 - - - MXFP4 NVFP4 Q1_0";

pub(super) fn name(number: u32) -> String {
    let name = NAMES.split(' ').nth(number as usize).filter(|&name| name != "-");
    name.map_or_else(|| format!("number {number}"), str::to_owned)
}

/// The names of the types that can be read.
pub(super) fn known() -> String {
    let numbers = (0..NAMES.split(' ').count() as u32).filter(|&number| Cells::of(number).is_some());
    Vec::from_iter(numbers.map(name)).join(", ")
}

/// A type that can be read.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cells {
    Plain(DType),
    /// Groups of so many bytes.
    Coded(Coding, usize),
}

impl Cells {
    pub fn of(number: u32) -> Option<Cells> {
        let coded = |bits, group, block, has_offsets, bytes| {
            Cells::Coded(Coding { bits, group, block, has_offsets }, bytes)
        };
        Some(match NAMES.split(' ').nth(number as usize)? {
            "F32" => Cells::Plain(DType::F32),
            "F16" => Cells::Plain(DType::F16),
            "BF16" => Cells::Plain(DType::BF16),
            "Q8_0" => coded(8, 32, 32, false, 34),
            "Q4_0" => coded(4, 32, 32, false, 18),
            "Q4_1" => coded(4, 32, 32, true, 20),
            "Q5_0" => coded(5, 32, 32, false, 22),
            "Q5_1" => coded(5, 32, 32, true, 24),
            "Q4_K" => coded(4, 256, 32, true, 144),
            "Q5_K" => coded(5, 256, 32, true, 176),
            "Q6_K" => coded(6, 256, 16, false, 210),
            _ => return None,
        })
    }

    /// The size of a tensor in the file.
    pub fn bytes(self, dims: &[usize]) -> io::Result<u64> {
        // A fill takes no memory, and has the limits of any tensor.
        let sizes = Vec::from_iter(dims.iter().map(|&size| size.max(1)));
        zeros(sizes, DType::F32).shape().map_err(|error| invalid(error.message()))?;
        let (cells, row) = (dims.iter().product::<usize>() as u64, dims.last().copied().unwrap_or(1));
        match self {
            Cells::Plain(dtype) => Ok(cells * dtype.size() as u64),
            Cells::Coded(Coding { group, .. }, bytes) if row.is_multiple_of(group) => {
                Ok(cells / group as u64 * bytes as u64)
            }
            Cells::Coded(Coding { group, .. }, _) => {
                Err(invalid(format!("its rows have {row} cells, and its type has blocks of {group}")))
            }
        }
    }

    /// Reads a tensor, or its parts.
    pub fn read(
        self,
        source: &mut dyn Read,
        name: &str,
        dims: &[usize],
    ) -> io::Result<Vec<(String, Tensor)>> {
        match self {
            Cells::Plain(dtype) => {
                let stored = Stored { dtype, dims, big_endian: false, fortran_order: false };
                Ok(vec![(name.to_owned(), stored.read(source, self.bytes(dims)?)?)])
            }
            Cells::Coded(coding, size) => {
                let (mut source, mut bytes) =
                    (io::BufReader::with_capacity(1 << 16, source.take(self.bytes(dims)?)), vec![0; size]);
                let packed = coding.pack(dims, |group| {
                    source.read_exact(&mut bytes).map(|()| unpack(coding, &bytes, group))
                })?;
                Ok(packed.parts(name).collect())
            }
        }
    }
}

/// Reads one group, whose `bytes` are all there.
#[inline]
fn unpack(Coding { bits, group: cells, has_offsets, .. }: Coding, mut bytes: &[u8], group: &mut Group) {
    let mut take = |count: usize| bytes.split_off(..count).expect("the group is whole");
    let half = |bytes: &[u8]| f16::from_le_bytes([bytes[0], bytes[1]]);
    if bits == 6 {
        spread::<4, 64>(take(128), 0, &mut group.codes);
        spread::<2, 32>(take(64), 4, &mut group.codes);
        group.block_scales.iter_mut().zip(take(16)).for_each(|(scale, byte)| *scale = byte.cast_signed());
        group.scale = half(take(2));
        return;
    }
    group.scale = half(take(2));
    if has_offsets {
        group.offset = half(take(2));
    }
    if bits == 8 {
        return group.codes[..cells].copy_from_slice(take(cells));
    }
    if cells == 32 {
        let high = take(4 * (bits - 4));
        spread::<4, 16>(take(16), 0, &mut group.codes);
        for (codes, &byte) in group.codes.as_chunks_mut::<8>().0.iter_mut().zip(high) {
            codes.iter_mut().enumerate().for_each(|(bit, code)| *code |= (byte >> bit & 1) << 4);
        }
        return;
    }
    // Sixteen factors of 6 bits. Those of the last four blocks have their upper bits in the bytes of the first four.
    let factors = take(12);
    for (own, (first, shift)) in
        [&mut group.block_scales, &mut group.block_offsets].into_iter().zip([(0, 0), (4, 4)])
    {
        for block in 0..4 {
            own[block] = (factors[first + block] & 63).cast_signed();
            own[4 + block] =
                (factors[8 + block] >> shift & 15 | factors[first + block] >> 6 << 4).cast_signed();
        }
    }
    group.offset = -group.offset;
    let high = take(32 * (bits - 4));
    spread::<4, 32>(take(128), 0, &mut group.codes);
    spread::<1, 32>(high, 4, &mut group.codes);
}

/// Gives the codes `BITS` bits each, from bit `first` on, and keeps those below. Each field of `RUN` bytes is a run of codes.
#[inline]
fn spread<const BITS: usize, const RUN: usize>(bytes: &[u8], first: usize, codes: &mut [u8]) {
    let mut runs = codes.as_chunks_mut::<RUN>().0.iter_mut();
    for bytes in bytes.as_chunks::<RUN>().0 {
        for (field, codes) in (0..8 / BITS).zip(&mut runs) {
            for (code, byte) in codes.iter_mut().zip(bytes) {
                *code = *code & ((1 << first) - 1) | (byte >> (field * BITS) & ((1 << BITS) - 1)) << first;
            }
        }
    }
}
