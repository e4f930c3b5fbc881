//! Lays groups of codes out as the parts of a [`Quantized`].

use super::Quantized;
use crate::{Shape, Tensor, f16};

/// The most rows of a panel, and the most cells and blocks of a group.
const LANES: usize = 16;
pub(crate) const MOST_CELLS: usize = 256;
const MOST_BLOCKS: usize = 16;

/// How a row is coded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Coding {
    /// Those of a code: 4, 5, 6 or 8.
    pub bits: usize,
    /// The cells of a group, and of a block. Blocks have scales of their own where a group has several.
    pub group: usize,
    pub block: usize,
    pub has_offsets: bool,
}

/// The cells of a row that share a scale. What its coding lacks is ignored.
pub(crate) struct Group {
    /// Those of 8 bits are signed.
    pub codes: [u8; MOST_CELLS],
    pub scale: f16,
    pub offset: f16,
    pub block_scales: [i8; MOST_BLOCKS],
    pub block_offsets: [i8; MOST_BLOCKS],
}

impl Group {
    pub const ZERO: Group = Group {
        codes: [0; MOST_CELLS],
        scale: f16::ZERO,
        offset: f16::ZERO,
        block_scales: [0; MOST_BLOCKS],
        block_offsets: [0; MOST_BLOCKS],
    };
}

/// The cells of one part: for each panel and group, so many for each lane.
struct Plane<T> {
    cells: Vec<T>,
    each: usize,
}

impl<T: Copy + Default> Plane<T> {
    fn new(groups: usize, each: usize) -> Plane<T> {
        Plane { cells: vec![T::default(); groups * each], each }
    }

    /// Writes one lane's share of a group, from the start of `cells`.
    #[inline]
    fn put(&mut self, [group, lane, lanes]: [usize; 3], cells: &[T]) {
        let own = &mut self.cells[group * self.each * lanes..][..self.each * lanes];
        own.chunks_exact_mut(lanes).zip(cells).for_each(|(vector, &cell)| vector[lane] = cell);
    }
}

impl Coding {
    /// A tensor of these dimensions, whose last is a multiple of the group. `next` fills each group in row-major order.
    pub fn pack<E>(
        self,
        dims: &[usize],
        mut next: impl FnMut(&mut Group) -> Result<(), E>,
    ) -> Result<Quantized, E> {
        let Coding { bits, group: cells, block, has_offsets } = self;
        let groups = dims.last().map_or(0, |last| last / cells);
        let rows: usize = dims.iter().rev().skip(1).product();
        let (lanes, blocks) = (rows.clamp(1, LANES), cells / block);
        let (panels, high) = (rows.div_ceil(lanes), if bits == 8 { 0 } else { bits - 4 });
        let (all, in_blocks) = (panels * groups * lanes, if blocks > 1 { blocks } else { 0 });
        let mut codes = Plane::new(all, if bits == 8 { cells } else { cells / 2 });
        let mut high_bits = Plane::new(all, cells * high / 8);
        let [mut scales, mut offsets] = [1, has_offsets.into()].map(|each| Plane::new(all, each));
        let [mut block_scales, mut block_offsets] =
            [in_blocks, in_blocks * usize::from(has_offsets)].map(|each| Plane::new(all, each));

        let (mut group, mut bytes) = (Group::ZERO, [0; MOST_CELLS]);
        for number in 0..rows * groups {
            next(&mut group)?;
            let row = number / groups;
            let place = [row / lanes * groups + number % groups, row % lanes, lanes];
            let own = &group.codes[..cells];
            if bits == 8 {
                codes.put(place, own);
            } else {
                codes.put(place, fields::<4>(own, block, 0, &mut bytes));
            }
            match high {
                1 => high_bits.put(place, fields::<1>(own, block, 4, &mut bytes)),
                2 => high_bits.put(place, fields::<2>(own, block, 4, &mut bytes)),
                _ => {}
            }
            scales.put(place, &[group.scale]);
            offsets.put(place, &[group.offset]);
            block_scales.put(place, &group.block_scales);
            block_offsets.put(place, &group.block_offsets);
        }

        let shape = |inner: &[usize]| Shape::output(&[&[panels, groups], inner, &[lanes]].concat());
        let (middle, last) = match high {
            0 => (1, codes.each / blocks),
            _ => (4 / high, block * high / 8),
        };
        let of_codes = shape(&[blocks, middle, last]);
        Ok(Quantized {
            codes: match bits {
                8 => Tensor::from_vec(codes.cells.into_iter().map(u8::cast_signed).collect(), of_codes),
                _ => Tensor::from_vec(codes.cells, of_codes),
            },
            high_bits: (high > 0).then(|| Tensor::from_vec(high_bits.cells, shape(&[blocks, last]))),
            scales: Tensor::from_vec(scales.cells, shape(&[])),
            offsets: has_offsets.then(|| Tensor::from_vec(offsets.cells, shape(&[]))),
            block_scales: (block_scales.each > 0)
                .then(|| Tensor::from_vec(block_scales.cells, shape(&[blocks]))),
            block_offsets: (block_offsets.each > 0)
                .then(|| Tensor::from_vec(block_offsets.cells, shape(&[blocks]))),
            shape: Tensor::from_vec(Vec::<u8>::new(), [&[0], dims].concat()),
        })
    }
}

/// Takes `BITS` bits of each code, from bit `first` on. Each block is cut into as many runs as a byte has such fields.
#[inline]
fn fields<'a, const BITS: usize>(
    codes: &[u8],
    block: usize,
    first: usize,
    bytes: &'a mut [u8; MOST_CELLS],
) -> &'a [u8] {
    let run = block * BITS / 8;
    for (codes, bytes) in codes.chunks_exact(block).zip(bytes.chunks_exact_mut(run)) {
        // Four bytes at a time, since no field crosses from one to the next.
        for (at, bytes) in bytes.as_chunks_mut::<4>().0.iter_mut().enumerate() {
            let field = |field: usize| {
                let word = u32::from_le_bytes(
                    *codes[field * run + 4 * at..].first_chunk().expect("a run has whole words"),
                );
                (word >> first & (0x0101_0101 * ((1 << BITS) - 1))) << (field * BITS)
            };
            *bytes = (0..8 / BITS).map(field).fold(0, |word, field| word | field).to_le_bytes();
        }
    }
    bytes
}
