//! Arrays in the device's memory, and the scratch of a group.

use std::ops::Range;

use spirv::{Decoration, MemoryAccess, Op, Scope, StorageClass, Word};

use super::{Shader, Shared, Ty, Type, Value};
use crate::ir::Place;

const PHYSICAL: StorageClass = StorageClass::PhysicalStorageBuffer;

/// Where each group of a shader has a [`Place::Scratch`] of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scratch {
    /// So many bytes of shared memory, for cells of 32 bits.
    Shared(usize),
    /// In the workspace, from byte `start` on, so many `bytes` for each group of a dispatch.
    Slots { start: usize, bytes: usize },
}

/// An array that starts at a byte of a place.
#[derive(Clone, Copy)]
pub enum Array<'s> {
    Device {
        /// The two words of its address.
        address: Value<'s>,
        is_written: bool,
        /// Whether invocations read what others have written.
        is_coherent: bool,
    },
    Group {
        words: Shared<'s>,
        first: usize,
    },
}

impl Shader<'_> {
    /// Makes this a shader of several kernels, which pass data on in the `scratch` and in these `exchanged` bytes.
    pub fn share(&self, scratch: Scratch, exchanged: Vec<(Place, Range<usize>)>) {
        if let Scratch::Shared(bytes @ 1..) = scratch {
            self.shared(Ty::U32, 1, bytes / 4);
            self.state.borrow_mut().boards[0].is_kept = true;
        }
        let state = &mut *self.state.borrow_mut();
        (state.scratch, state.exchanged) = (Some(scratch), exchanged);
    }

    /// The array that starts at a byte of a place. The code holds only its number in the table, so kernels that
    /// differ in nothing but their memory are the same shader.
    pub fn array(&self, place: Place, byte: usize) -> Array<'_> {
        let scratch = self.state.borrow().scratch.filter(|_| place == Place::Scratch);
        let (entry, slot) = match scratch {
            Some(Scratch::Shared(_)) => return Array::Group { words: self.board(0), first: byte / 4 },
            Some(Scratch::Slots { start, bytes }) => ((Place::Workspace, start + byte), Some(bytes)),
            None => ((place, byte), None),
        };
        let (type_id, loaded) =
            (self.declare(Type::Vector(Ty::U32, 2)), self.state.borrow().loaded.get(&entry).copied());
        let id = loaded.unwrap_or_else(|| {
            let number = {
                let addresses = &mut self.state.borrow_mut().addresses;
                addresses.iter().position(|&it| it == entry).unwrap_or_else(|| {
                    addresses.push(entry);
                    addresses.len() - 1
                })
            };
            let id = self.in_prologue(|| {
                let address = self.vector(&[self.push_constant(0), self.push_constant(1)]);
                let table = Array::Device { address, is_written: false, is_coherent: false };
                let address = table.load(Ty::U32, 2, self.uint(number));
                let Some(bytes) = slot else { return address.id };
                let low = address.component(0) + self.group_of_dispatch() * bytes;
                let carry = low.below(address.component(0)).select(self.uint(1), 0);
                self.vector(&[low, address.component(1) + carry]).id
            });
            self.state.borrow_mut().loaded.insert(entry, id);
            id
        });
        let is_exchanged = |(own, bytes): &(Place, Range<usize>)| *own == place && bytes.contains(&byte);
        Array::Device {
            address: Value { shader: self, id, type_id, ty: Ty::U32, known: None },
            is_written: !matches!(place, Place::Input(_)),
            is_coherent: slot.is_some() || self.state.borrow().exchanged.iter().any(is_exchanged),
        }
    }

    /// A variable that holds `address` as a `pointer`, and says that others may reach the same memory. Without one,
    /// SPIRV-Cross moves loads past stores.
    fn aliased(&self, address: Word, pointer: Word) -> Word {
        let variable = self.variable(pointer);
        self.decorate(variable, Decoration::AliasedPointer, None);
        self.perform(Op::Store, vec![variable, self.emit(Op::Bitcast, pointer, vec![address])]);
        variable
    }
}

impl<'s> Array<'s> {
    /// An element of the array, seen as one of vectors of `width` values.
    pub fn load(self, ty: Ty, width: usize, index: Value<'s>) -> Value<'s> {
        let shader = index.shader;
        if let Array::Group { words, first } = self {
            let word = |at: usize| words.load(index * width + (first + at)).bitcast(ty);
            return shader.vector(&Vec::from_iter((0..width).map(word)));
        }
        let (element, size) = (shader.declare_values(ty, width), width * ty.size());
        let operands = [self.pointer(element, size, index)].into_iter().chain(aligned(size)).collect();
        shader.compute(Op::Load, element, ty, operands)
    }

    /// Overwrites an element of the array, seen as one of vectors of as many values as are given.
    pub fn store(self, index: Value<'s>, values: &[Value<'s>]) {
        let shader = index.shader;
        if let Array::Group { words, first } = self {
            let word = |(at, value): (usize, &Value<'s>)| {
                words.store(index * values.len() + (first + at), value.bitcast(Ty::U32))
            };
            return values.iter().enumerate().for_each(word);
        }
        let (vector, size) = (shader.vector(values), values.len() * values[0].ty.size());
        let operands = [self.pointer(vector.type_id, size, index), vector.id];
        shader.perform(Op::Store, operands.into_iter().chain(aligned(size)).collect());
    }

    /// Replaces the bits under `mask` in a word whose other bits other invocations may be replacing.
    pub fn store_bits(self, index: Value<'s>, mask: Value<'s>, bits: Value<'s>) {
        let (shader, pointer) = (index.shader, self.pointer(bits.type_id, 4, index));
        let [scope, relaxed] = [Scope::Device as usize, 0].map(|number| shader.uint(number).id);
        for (op, value) in [(Op::AtomicAnd, !mask), (Op::AtomicOr, bits)] {
            shader.emit(op, bits.type_id, vec![pointer, scope, relaxed, value.id]);
        }
    }

    fn pointer(self, element: Word, size: usize, mut index: Value<'s>) -> Word {
        let Array::Device { mut address, is_written, is_coherent } = self else {
            unreachable!("shared scratch has only whole words")
        };
        let (shader, is_wide) = (index.shader, index.ty == Ty::U64);
        if is_wide {
            // Drivers may compute the offsets of an access chain in 32 bits.
            (address, index) = (address.bitcast(Ty::U64) + index * size, shader.uint(0));
        }
        let pointer =
            shader.declare(Type::Pointer(PHYSICAL, shader.declare(Type::Buffer(element, size, is_coherent))));
        let block = if is_written {
            let known = shader.state.borrow().pointers.get(&(address.id, pointer)).copied();
            let declare = || shader.aliased(address.id, pointer);
            let variable =
                known.unwrap_or_else(|| if is_wide { declare() } else { shader.in_prologue(declare) });
            shader.state.borrow_mut().pointers.insert((address.id, pointer), variable);
            shader.emit(Op::Load, pointer, vec![variable])
        } else {
            shader.emit(Op::Bitcast, pointer, vec![address.id])
        };
        shader.element(PHYSICAL, element, block, &[shader.uint(0), index])
    }
}

fn aligned(bytes: usize) -> [Word; 2] {
    [MemoryAccess::ALIGNED.bits(), bytes as u32]
}
