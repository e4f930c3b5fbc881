//! Loads and stores of cells of every size, one or four at a time.

use super::cast::{from_memory, memory_type, to_memory};
use super::flat::Cell;
use crate::vulkan::shader::{Ty, Value};

pub fn load_one<'s>(cell: &Cell, address: Value<'s>) -> Value<'s> {
    let shader = address.shader;
    let (array, ty) = (shader.array(cell.place, cell.base), memory_type(cell.dtype));
    let bits = if ty.size() >= 4 {
        array.load(ty, 1, address)
    } else if shader.limits.small_cells {
        array.load(ty, 1, address).resize(Ty::U32)
    } else {
        let (word, shift) = word_around(address, ty);
        (array.load(Ty::U32, 1, word) >> shift) & cell_mask(ty)
    };
    from_memory(bits, cell.dtype)
}

pub fn store_one<'s>(cell: &Cell, address: Value<'s>, value: Value<'s>) {
    let shader = address.shader;
    let (array, ty) = (shader.array(cell.place, cell.base), memory_type(cell.dtype));
    let bits = to_memory(value, cell.dtype);
    if ty.size() >= 4 || shader.limits.small_cells {
        array.store(address, &[bits.resize(ty)]);
    } else {
        let (word, shift) = word_around(address, ty);
        array.store_bits(word, shader.uint(cell_mask(ty)) << shift, bits << shift);
    }
}

/// Four neighbouring cells, from an address that is a multiple of four.
pub fn load_four<'s>(cell: &Cell, address: Value<'s>) -> [Value<'s>; 4] {
    let (array, ty) = (address.shader.array(cell.place, cell.base), memory_type(cell.dtype));
    let bits = match ty.size() {
        _ if address.shader.emulates(ty) => [0, 1, 2, 3].map(|k| array.load(ty, 1, address + k)),
        size @ (1 | 2) => {
            let words = array.load(Ty::U32, size, address >> 2);
            let word = |k: usize| if size == 1 { words } else { words.component(k / 2) };
            [0, 1, 2, 3].map(|k| (word(k) >> (8 * size * k % 32)) & cell_mask(ty))
        }
        _ => {
            let vector = array.load(ty, 4, address >> 2);
            [0, 1, 2, 3].map(|k| vector.component(k))
        }
    };
    bits.map(|bits| from_memory(bits, cell.dtype))
}

pub fn store_four<'s>(cell: &Cell, address: Value<'s>, values: [Value<'s>; 4]) {
    if address.shader.emulates(values[0].ty) {
        return (0..4).for_each(|k| store_one(cell, address + k, values[k]));
    }
    let bits = values.map(|value| to_memory(value, cell.dtype));
    address.shader.array(cell.place, cell.base).store(address >> 2, &pack(&bits, cell.dtype.size()));
}

/// The cell of this row-major number in a dense view.
pub fn load_dense<'s>(cell: &Cell, number: Value<'s>) -> Value<'s> {
    load_one(cell, number + cell.address.offset as usize)
}

/// Overwrites the cell of this row-major number in a dense view.
pub fn store_dense<'s>(cell: &Cell, number: Value<'s>, value: Value<'s>) {
    store_one(cell, number + cell.address.offset as usize, value);
}

/// Cells of `size` bytes in as few words as hold them, the first in the lowest bits. Larger cells stay as they are.
pub fn pack<'s>(cells: &[Value<'s>], size: usize) -> Vec<Value<'s>> {
    let word =
        |cells: &[Value<'s>]| (1..cells.len()).fold(cells[0], |word, k| word | (cells[k] << (8 * size * k)));
    cells.chunks((4 / size).max(1)).map(word).collect()
}

/// The number of the word that holds a small cell, and the cell's first bit in it.
fn word_around(address: Value<'_>, ty: Ty) -> (Value<'_>, Value<'_>) {
    let cells = 4 / ty.size();
    (address / cells, address.resize(Ty::U32) % cells * (8 * ty.size()))
}

fn cell_mask(ty: Ty) -> usize {
    (1 << (8 * ty.size())) - 1
}
