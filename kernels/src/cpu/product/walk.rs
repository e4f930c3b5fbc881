//! Several loops taken as one, and the offsets that they give in an array.

use smallvec::SmallVec;

/// A loop of a product.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    /// Its number in the product.
    pub index: usize,
    /// The most iterations.
    pub extent: usize,
    /// Where a run finds its extent, if that varies.
    pub clip: Option<usize>,
    /// The step in bytes in A, B and C.
    pub strides: [isize; 3],
}

#[derive(Clone, Copy, Debug)]
struct Leg {
    extent: usize,
    clip: Option<usize>,
    stride: isize,
}

impl Leg {
    #[inline]
    fn extent(&self, clipped: &[usize]) -> usize {
        self.clip.map_or(self.extent, |clip| clipped[clip])
    }
}

/// The way of some loops through one array, in row-major order, with loops joined where that array allows.
///
/// Each array joins for itself, so that what is scattered in one can still be a single stride in another.
#[derive(Clone, Debug)]
pub(super) struct Walk {
    inner: Leg,
    /// From the inside out.
    outer: Vec<Leg>,
}

impl Walk {
    /// `axes` go from the inside out.
    pub fn new(axes: &[Axis], array: usize) -> Walk {
        let mut legs: Vec<Leg> = Vec::new();
        for &Axis { extent, clip, strides, .. } in axes {
            match legs.last_mut() {
                Some(last)
                    if last.clip.or(clip).is_none()
                        && last.stride * last.extent as isize == strides[array] =>
                {
                    last.extent *= extent;
                }
                _ => legs.push(Leg { extent, clip, stride: strides[array] }),
            }
        }
        let inner = if legs.is_empty() { Leg { extent: 1, clip: None, stride: 0 } } else { legs.remove(0) };
        Walk { inner, outer: legs }
    }

    fn legs(&self) -> impl Iterator<Item = &Leg> {
        [&self.inner].into_iter().chain(&self.outer)
    }

    /// The number of points, where `clipped` has the extents that vary.
    #[inline]
    pub fn len(&self, clipped: &[usize]) -> usize {
        self.outer.iter().fold(self.inner.extent(clipped), |len, leg| len * leg.extent(clipped))
    }

    pub fn most(&self) -> usize {
        self.legs().map(|leg| leg.extent).product()
    }

    /// The bytes from its lowest offset to its highest.
    pub fn span(&self) -> usize {
        self.legs().map(|leg| (leg.extent - 1) * leg.stride.unsigned_abs()).sum()
    }

    /// The step of the innermost loop.
    pub fn step(&self) -> isize {
        self.inner.stride
    }

    pub fn is_one_stride(&self) -> bool {
        self.outer.is_empty()
    }

    /// How many points apart neighbouring cells of this size are, and how many of them lie in a row.
    pub fn neighbours(&self, cell: usize) -> Option<(usize, usize)> {
        let at = self.legs().position(|leg| leg.stride == cell as isize)?;
        Some((self.legs().take(at).map(|leg| leg.extent).product(), self.legs().nth(at)?.extent))
    }

    /// Whether points taken `lanes` at a time are always neighbouring cells.
    pub fn is_vectors(&self, cell: usize, lanes: usize) -> bool {
        let whole = self.inner.clip.is_none() && self.inner.extent.is_multiple_of(lanes);
        self.inner.stride == cell as isize && (whole || self.is_one_stride())
    }

    /// The offset of one point.
    #[inline]
    pub fn at(&self, mut point: usize, clipped: &[usize]) -> isize {
        let (mut leg, mut offset) = (&self.inner, 0);
        for next in &self.outer {
            let extent = leg.extent(clipped);
            offset += (point % extent) as isize * leg.stride;
            (point, leg) = (point / extent, next);
        }
        offset + point as isize * leg.stride
    }

    /// Fills `table` with the offsets of the points from `first` on.
    pub fn fill(&self, first: usize, clipped: &[usize], mut table: &mut [isize]) {
        let step = self.inner.stride;
        if self.outer.is_empty() || table.is_empty() {
            return progression(first as isize * step, step, table);
        }
        let run = self.inner.extent(clipped);
        let (mut rest, mut skipped) = (first / run, first % run);
        let mut offset = 0;
        let mut positions = SmallVec::<[usize; 96]>::new();
        for leg in &self.outer {
            positions.push(rest % leg.extent(clipped));
            offset += (rest % leg.extent(clipped)) as isize * leg.stride;
            rest /= leg.extent(clipped);
        }
        while !table.is_empty() {
            let (head, tail) = table.split_at_mut(table.len().min(run - skipped));
            progression(offset + skipped as isize * step, step, head);
            (table, skipped) = (tail, 0);
            for (leg, position) in self.outer.iter().zip(&mut positions) {
                (*position, offset) = (*position + 1, offset + leg.stride);
                if *position < leg.extent(clipped) {
                    break;
                }
                (*position, offset) = (0, offset - *position as isize * leg.stride);
            }
        }
    }
}

#[inline]
pub(super) fn progression(mut offset: isize, step: isize, table: &mut [isize]) {
    for entry in table {
        *entry = offset;
        offset = offset.wrapping_add(step);
    }
}
