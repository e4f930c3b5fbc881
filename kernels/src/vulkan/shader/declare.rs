//! What a module declares before its function: capabilities, types and global variables.

use spirv::{Capability, Decoration, FPEncoding, Op, StorageClass, Word};

use super::{PUSH_WORDS, Section, Shader, Ty, string};

/// A type that is declared once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Type {
    Scalar(Ty),
    Vector(Ty, usize),
    Pointer(StorageClass, Word),
    /// A block that holds an array of unknown length: the type of its elements, their size, and whether invocations see
    /// each other's stores.
    Buffer(Word, usize, bool),
    /// A struct of two members of one type.
    Pair(Word),
    /// Components that only cooperative matrices have: signed integers of so many bits, and `bf16`.
    Signed(Word),
    Bfloat16,
    /// The component type of a cooperative matrix, and the constants for its scope, rows, columns and use.
    Matrix([Word; 5]),
}

impl Shader<'_> {
    pub(super) fn require(&self, capability: Capability) {
        self.state.borrow_mut().capabilities.push(capability);
    }

    pub(super) fn decorate(&self, id: Word, decoration: Decoration, literal: Option<usize>) {
        let operands = Vec::from_iter(
            [id, decoration as Word].into_iter().chain(literal.map(|literal| literal as Word)),
        );
        self.state.borrow_mut().module.push(Section::Decorations, Op::Decorate, &operands);
    }

    /// Declares a block whose only member is `array`, with elements that are `stride` bytes apart.
    fn declare_block(&self, array: Word, stride: usize) -> Word {
        self.decorate(array, Decoration::ArrayStride, Some(stride));
        let block = self.declare_with(Op::TypeStruct, vec![array]);
        self.decorate(block, Decoration::Block, None);
        let at_start = [block, 0, Decoration::Offset as Word, 0];
        self.state.borrow_mut().module.push(Section::Decorations, Op::MemberDecorate, &at_start);
        block
    }

    /// Declares a type that is distinct from all others, as decorated ones must be.
    pub(super) fn declare_with(&self, op: Op, operands: Vec<Word>) -> Word {
        self.state.borrow_mut().module.define(Section::Declarations, op, None, &operands)
    }

    pub(super) fn declare(&self, key: Type) -> Word {
        if let Some(&id) = self.state.borrow().types.get(&key) {
            return id;
        }
        let id = match key {
            Type::Scalar(Ty::U64) if !self.limits.int64 => self.declare(Type::Vector(Ty::U32, 2)),
            Type::Scalar(ty) => {
                ty.capabilities().iter().for_each(|&capability| self.require(capability));
                match ty {
                    Ty::Bool => self.declare_with(Op::TypeBool, Vec::new()),
                    _ if ty.is_float() => self.declare_with(Op::TypeFloat, vec![8 * ty.size() as Word]),
                    _ => self.declare_with(Op::TypeInt, vec![8 * ty.size() as Word, 0]),
                }
            }
            Type::Vector(ty, count) => {
                let component = self.declare(Type::Scalar(ty));
                self.declare_with(Op::TypeVector, vec![component, count as Word])
            }
            Type::Pointer(class, pointee) => self.declare_with(Op::TypePointer, vec![class as Word, pointee]),
            Type::Buffer(element, stride, is_coherent) => {
                let block =
                    self.declare_block(self.declare_with(Op::TypeRuntimeArray, vec![element]), stride);
                if is_coherent {
                    let coherent = [block, 0, Decoration::Coherent as Word];
                    self.state.borrow_mut().module.push(Section::Decorations, Op::MemberDecorate, &coherent);
                }
                block
            }
            Type::Signed(bits) => {
                if bits == 8 {
                    self.require(Capability::Int8);
                }
                self.declare_with(Op::TypeInt, vec![bits, 1])
            }
            Type::Bfloat16 => {
                self.require(Capability::BFloat16TypeKHR);
                self.require(Capability::BFloat16CooperativeMatrixKHR);
                let extension = string("SPV_KHR_bfloat16");
                self.state.borrow_mut().module.push(Section::Extensions, Op::Extension, &extension);
                self.declare_with(Op::TypeFloat, vec![16, FPEncoding::BFloat16KHR as Word])
            }
            Type::Pair(member) => self.declare_with(Op::TypeStruct, vec![member; 2]),
            Type::Matrix(operands) => self.declare_with(Op::TypeCooperativeMatrixKHR, operands.into()),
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
        let id = state.module.define(Section::Declarations, Op::Variable, Some(pointer), &[class as Word]);
        state.globals.push(id);
        id
    }

    pub(super) fn declare_push_constants(&self) -> Word {
        let length = self.uint(PUSH_WORDS);
        let array = self.declare_with(Op::TypeArray, vec![length.type_id, length.id]);
        self.global(StorageClass::PushConstant, self.declare_block(array, 4))
    }
}
