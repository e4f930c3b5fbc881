//! Arrays in the device's memory and in a group's.

use spirv::{MemoryAccess, Op, Scope, StorageClass, Word};

use super::{Shader, Teamwork, Ty, Type, Value};
use crate::ir::Place;

const PHYSICAL: StorageClass = StorageClass::PhysicalStorageBuffer;

/// An array in the device's memory.
#[derive(Clone, Copy)]
pub struct Array<'s> {
    /// The two words of its address.
    address: Value<'s>,
}

/// An array of scalars or vectors that the invocations of a group share.
#[derive(Clone, Copy)]
pub struct Shared<'s> {
    pub(super) shader: &'s Shader<'s>,
    variable: Word,
    element: Word,
    ty: Ty,
}

impl Shader<'_> {
    /// The array that starts at a byte of a place. The code holds only its number in the table, so kernels that
    /// differ in nothing but their memory are the same shader.
    pub fn array(&self, place: Place, byte: usize) -> Array<'_> {
        let type_id = self.declare(Type::Vector(Ty::U32, 2));
        let (loaded, entries) = {
            let addresses = &self.state.borrow().addresses;
            (addresses.iter().find(|entry| entry.0 == (place, byte)).map(|entry| entry.1), addresses.len())
        };
        let id = loaded.unwrap_or_else(|| {
            let id = self.in_prologue(|| {
                let table = Array { address: self.vector(&[self.push_constant(0), self.push_constant(1)]) };
                table.load(Ty::U32, 2, self.uint(entries)).id
            });
            self.state.borrow_mut().addresses.push(((place, byte), id));
            id
        });
        Array { address: Value { shader: self, id, type_id, ty: Ty::U32, known: None } }
    }

    /// A new array of `length` elements, each `width` values of `ty`.
    pub fn shared(&self, ty: Ty, width: usize, length: usize) -> Shared<'_> {
        let element = self.declare_values(ty, width);
        let array = self.declare_with(Op::TypeArray, vec![element, self.uint(length).id]);
        Shared { shader: self, variable: self.global(StorageClass::Workgroup, array), element, ty }
    }
}

impl<'s> Array<'s> {
    /// An element of the array, seen as one of vectors of `width` values.
    pub fn load(self, ty: Ty, width: usize, index: Value<'s>) -> Value<'s> {
        let shader = self.address.shader;
        let (element, size) = (shader.declare_values(ty, width), width * ty.size());
        let operands = [self.pointer(element, size, index)].into_iter().chain(aligned(size)).collect();
        shader.compute(Op::Load, element, ty, operands)
    }

    /// Overwrites an element of the array, seen as one of vectors of as many values as are given.
    pub fn store(self, index: Value<'s>, values: &[Value<'s>]) {
        let shader = self.address.shader;
        let (vector, size) = (shader.vector(values), values.len() * values[0].ty.size());
        let operands = [self.pointer(vector.type_id, size, index), vector.id];
        shader.perform(Op::Store, operands.into_iter().chain(aligned(size)).collect());
    }

    /// Replaces the bits under `mask` in a word whose other bits other invocations may be replacing.
    pub fn store_bits(self, index: Value<'s>, mask: Value<'s>, bits: Value<'s>) {
        let shader = self.address.shader;
        let pointer = self.pointer(bits.type_id, 4, index);
        let [scope, relaxed] = [Scope::Device as usize, 0].map(|number| shader.uint(number).id);
        for (op, value) in [(Op::AtomicAnd, !mask), (Op::AtomicOr, bits)] {
            shader.emit(op, bits.type_id, vec![pointer, scope, relaxed, value.id]);
        }
    }

    fn pointer(self, element: Word, size: usize, index: Value<'s>) -> Word {
        let shader = self.address.shader;
        if index.ty == Ty::U64 {
            // Drivers may compute the offsets of an access chain in 32 bits.
            let address = self.address.bitcast(Ty::U64) + index * size;
            let pointer = shader.declare(Type::Pointer(PHYSICAL, element));
            return shader.emit(Op::ConvertUToPtr, pointer, vec![address.id]);
        }
        let pointer = shader.declare(Type::Pointer(PHYSICAL, shader.declare(Type::Buffer(element, size))));
        let block = shader.emit(Op::Bitcast, pointer, vec![self.address.id]);
        shader.element(PHYSICAL, element, block, &[shader.uint(0), index])
    }
}

fn aligned(bytes: usize) -> [Word; 2] {
    [MemoryAccess::ALIGNED.bits(), bytes as u32]
}

impl<'s> Shared<'s> {
    pub fn load(self, index: Value<'s>) -> Value<'s> {
        self.shader.compute(Op::Load, self.element, self.ty, vec![self.pointer(index), self.access()])
    }

    pub fn store(self, index: Value<'s>, value: Value<'s>) {
        self.shader.perform(Op::Store, vec![self.pointer(index), value.id, self.access()]);
    }

    pub(super) fn pointer(self, index: Value<'s>) -> Word {
        self.shader.element(StorageClass::Workgroup, self.element, self.variable, &[index])
    }

    /// In the Vulkan memory model, barriers order only the accesses that are marked as not private.
    pub(super) fn access(self) -> Word {
        match self.shader.form.teamwork {
            Teamwork::Matrices => MemoryAccess::NON_PRIVATE_POINTER.bits(),
            _ => MemoryAccess::NONE.bits(),
        }
    }
}
