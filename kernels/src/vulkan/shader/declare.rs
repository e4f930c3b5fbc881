//! What a module declares before its function: capabilities, types and global variables.

use rspirv::dr::{InsertPoint, Instruction, Operand};
use rspirv::spirv::{Capability, Decoration, Op, StorageClass, Word};

use super::{PUSH_WORDS, Shader, Ty};

/// A type that is declared once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Type {
    Scalar(Ty),
    Vector(Ty, usize),
    Pointer(StorageClass, Word),
    /// A block that holds an array of unknown length: the type of its elements, and their size.
    Buffer(Word, usize),
}

impl Shader<'_> {
    pub(super) fn require(&self, capability: Capability) {
        self.state.borrow_mut().capabilities.push(capability);
    }

    pub(super) fn decorate(&self, id: Word, decoration: Decoration, literal: Option<usize>) {
        let literal = literal.map(|literal| Operand::LiteralBit32(literal as u32));
        self.state.borrow_mut().builder.decorate(id, decoration, literal);
    }

    /// Declares a block whose only member is `array`, with elements that are `stride` bytes apart.
    fn declare_block(&self, array: Word, stride: usize) -> Word {
        self.decorate(array, Decoration::ArrayStride, Some(stride));
        let block = self.declare_with(Op::TypeStruct, vec![Operand::IdRef(array)]);
        self.decorate(block, Decoration::Block, None);
        let builder = &mut self.state.borrow_mut().builder;
        builder.member_decorate(block, 0, Decoration::Offset, [Operand::LiteralBit32(0)]);
        block
    }

    /// Declares a type that is distinct from all others, as decorated ones must be.
    pub(super) fn declare_with(&self, op: Op, operands: Vec<Operand>) -> Word {
        let builder = &mut self.state.borrow_mut().builder;
        let id = builder.id();
        builder.insert_types_global_values(InsertPoint::End, Instruction::new(op, None, Some(id), operands));
        id
    }

    pub(super) fn declare(&self, key: Type) -> Word {
        if let Some(&id) = self.state.borrow().types.get(&key) {
            return id;
        }
        let literal = |value: usize| Operand::LiteralBit32(value as u32);
        let id = match key {
            Type::Scalar(ty) => {
                ty.capabilities().iter().for_each(|&capability| self.require(capability));
                match ty {
                    Ty::Bool => self.declare_with(Op::TypeBool, Vec::new()),
                    _ if ty.is_float() => self.declare_with(Op::TypeFloat, vec![literal(8 * ty.size())]),
                    _ => self.declare_with(Op::TypeInt, vec![literal(8 * ty.size()), literal(0)]),
                }
            }
            Type::Vector(ty, count) => {
                let component = Operand::IdRef(self.declare(Type::Scalar(ty)));
                self.declare_with(Op::TypeVector, vec![component, literal(count)])
            }
            Type::Pointer(class, pointee) => self
                .declare_with(Op::TypePointer, vec![Operand::StorageClass(class), Operand::IdRef(pointee)]),
            Type::Buffer(element, stride) => {
                let array = self.declare_with(Op::TypeRuntimeArray, vec![Operand::IdRef(element)]);
                self.declare_block(array, stride)
            }
        };
        self.state.borrow_mut().types.insert(key, id);
        id
    }

    /// The type of `count` values of `ty`: a scalar or a vector.
    pub(super) fn declare_values(&self, ty: Ty, count: usize) -> Word {
        self.declare(if count == 1 { Type::Scalar(ty) } else { Type::Vector(ty, count) })
    }

    pub(super) fn global(&self, class: StorageClass, pointee: Word) -> Word {
        let pointer = self.declare(Type::Pointer(class, pointee));
        let state = &mut *self.state.borrow_mut();
        let id = state.builder.id();
        let variable =
            Instruction::new(Op::Variable, Some(pointer), Some(id), vec![Operand::StorageClass(class)]);
        state.builder.insert_types_global_values(InsertPoint::End, variable);
        state.globals.push(id);
        id
    }

    pub(super) fn declare_push_constants(&self) -> Word {
        let length = self.uint(PUSH_WORDS);
        let array = self.declare_with(Op::TypeArray, vec![Operand::IdRef(length.type_id), length.operand()]);
        self.global(StorageClass::PushConstant, self.declare_block(array, 4))
    }
}
