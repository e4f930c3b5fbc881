//! Moves *records*: runs of neighbouring cells, one run for each lane. In registers, each *field* is a vector.
//!
//! Each 128-bit piece of a register is moved on its own, so that only shuffles within pieces are left.

use super::builder::Builder;
use super::instruction::{Address, Value, Vector, is_wide};
use super::memory::Cells;
use super::target::{Arithmetic, Transfer};

/// The bytes of a piece.
const PIECE: usize = 16;

/// The first field of each square that covers so many. The last overlaps the one before.
fn squares(fields: usize, side: usize) -> impl Iterator<Item = usize> + Clone {
    (0..fields).step_by(side).map(move |first| first.min(fields - side))
}

impl Cells {
    fn field(&self, lane: usize, field: usize) -> i64 {
        let within = (field * self.dtype.size()) as i64;
        self.offset.wrapping_add(self.stride.wrapping_mul(lane as i64)).wrapping_add(within)
    }

    /// Whether the records of the first `count` lanes are words that fill whole pieces, with no gaps between them.
    fn are_packed(&self, count: usize, fields: usize) -> bool {
        self.dtype.size() == 4 && self.stride == 4 * fields as i64 && count.is_multiple_of(4)
    }

    /// Whether the first `count` lanes can move as records of so many fields.
    pub fn are_records(&self, count: usize, fields: usize) -> bool {
        fields > 1 && count > 1 && (fields * self.dtype.size() >= PIECE || self.are_packed(count, fields))
    }
}

impl Builder<'_> {
    /// The fields of records that start at `cells`. The first `count` lanes count.
    pub fn load_records(&mut self, cells: Cells, count: usize, fields: usize) -> Vec<Vector> {
        let wide = is_wide(cells.dtype);
        let each = self.lanes_of(wide);
        let mut half = |first: usize| {
            let (cells, count) =
                (Cells { offset: cells.field(first, 0), ..cells }, count.saturating_sub(first));
            match fields * cells.dtype.size() < PIECE {
                true => self.load_packed(cells, count, fields),
                false => self.load_squares(cells, count.min(each), fields),
            }
        };
        let low = half(0);
        match wide {
            true => low.into_iter().zip(half(each)).map(|(low, high)| Vector::Wide([low, high])).collect(),
            false => low.into_iter().map(Vector::Narrow).collect(),
        }
    }

    pub fn save_records(&mut self, cells: Cells, count: usize, fields: &[Vector]) {
        let each = self.lanes_of(is_wide(cells.dtype));
        for (part, first) in (0..count).step_by(each).enumerate() {
            let values = Vec::from_iter(fields.iter().map(|field| field.parts()[part]));
            let (cells, count) = (Cells { offset: cells.field(first, 0), ..cells }, each.min(count - first));
            match !fields.len().is_multiple_of(4) && cells.are_packed(count, fields.len()) {
                true => self.save_packed(cells, count, &values),
                false => self.save_squares(cells, count, &values),
            }
        }
    }

    fn load_squares(&mut self, cells: Cells, count: usize, fields: usize) -> Vec<Value> {
        let side = PIECE / cells.dtype.size();
        let mut lines = vec![self.splat(0, false); fields.next_multiple_of(side)];
        // All of a cache line is read at once, since lines a power of two apart evict each other.
        for lane in 0..count {
            for (square, first) in squares(fields, side).enumerate() {
                let line = &mut lines[square * side + lane % side];
                *line = self.load_at(cells, cells.field(lane, first), *line, lane / side);
            }
        }
        let mut values = lines[..fields].to_vec();
        for (square, first) in lines.chunks(side).zip(squares(fields, side)) {
            values[first..][..side].copy_from_slice(&self.transposed(square));
        }
        values
    }

    fn save_squares(&mut self, cells: Cells, count: usize, fields: &[Value]) {
        let side = PIECE / cells.dtype.size();
        let firsts = squares(fields.len(), side);
        let lines = Vec::from_iter(firsts.clone().map(|first| self.transposed(&fields[first..][..side])));
        for lane in 0..count {
            for (square, first) in lines.iter().zip(firsts.clone()) {
                self.save_at(cells, cells.field(lane, first), square[lane % side], lane / side);
            }
        }
    }

    /// The records of four lanes are as many pieces as they have fields.
    fn load_packed(&mut self, cells: Cells, count: usize, fields: usize) -> Vec<Value> {
        let mut pieces = vec![self.splat(0, false); fields];
        for group in 0..count / 4 {
            for (at, piece) in pieces.iter_mut().enumerate() {
                *piece = self.load_at(cells, cells.field(4 * group, 4 * at), *piece, group);
            }
        }
        let words = |field: usize| [0, 1, 2, 3].map(|lane| lane * fields + field);
        (0..fields)
            .map(|field| self.gathered(words(field).map(|word| (pieces[word / 4], word % 4))))
            .collect()
    }

    fn save_packed(&mut self, cells: Cells, count: usize, fields: &[Value]) {
        let source = |word: usize| (fields[word % fields.len()], word / fields.len());
        let pieces = match *fields {
            [a, b] => self.interleave(false, a, b).to_vec(),
            _ => (0..fields.len())
                .map(|at| self.gathered([0, 1, 2, 3].map(|it| source(4 * at + it))))
                .collect(),
        };
        for group in 0..count / 4 {
            for (at, &piece) in pieces.iter().enumerate() {
                self.save_at(cells, cells.field(4 * group, 4 * at), piece, group);
            }
        }
    }

    fn load_at(&mut self, cells: Cells, offset: i64, register: Value, piece: usize) -> Value {
        self.look_ahead(Cells { offset, ..cells });
        self.load_piece(cells.depth, Address::At(cells.cursor, offset), register, piece)
    }

    fn save_at(&mut self, cells: Cells, offset: i64, register: Value, piece: usize) {
        self.look_ahead(Cells { offset, ..cells });
        self.store_piece(Address::At(cells.cursor, offset), register, piece);
    }

    /// Within each piece, the square of two registers of 64-bit lanes, or of four of 32-bit lanes.
    fn transposed(&mut self, square: &[Value]) -> Vec<Value> {
        let first = self.interleave(square.len() == 2, square[0], square[1]);
        let [_, _, c, d] = *square else { return first.to_vec() };
        let second = self.interleave(false, c, d);
        [0, 1].map(|half| self.interleave(true, first[half], second[half])).concat()
    }

    /// Within each piece, these words of these registers.
    fn gathered(&mut self, words: [(Value, usize); 4]) -> Value {
        let [(low, [a, b]), (high, [c, d])] = [0, 2].map(|at| match (words[at], words[at + 1]) {
            ((first, a), (second, b)) if first == second => (first, [a, b]),
            ((first, a), (second, b)) => (self.pick(first, second, [a, a, b, b]), [0, 2]),
        });
        self.pick(low, high, [a, b, c, d])
    }
}
