//! Arrays in a group's own memory. The kernels of one shader use the same ones in turn.

use spirv::{MemoryAccess, Op, StorageClass, Word};

use super::{Section, Shader, Teamwork, Ty, Type, Value};

/// A variable in shared memory, which is declared when its length is settled.
#[derive(Clone, Copy)]
pub(super) struct Board {
    variable: Word,
    ty: Ty,
    width: usize,
    length: usize,
    /// Whether the kernel at hand has it, and whether all of them do.
    pub is_taken: bool,
    pub is_kept: bool,
}

/// An array of scalars or vectors that the invocations of a group share.
#[derive(Clone, Copy)]
pub struct Shared<'s> {
    pub(super) shader: &'s Shader<'s>,
    variable: Word,
    element: Word,
    pub(super) ty: Ty,
}

impl Shader<'_> {
    /// An array of `length` elements, each `width` values of `ty`.
    pub fn shared(&self, ty: Ty, width: usize, length: usize) -> Shared<'_> {
        let number = {
            let state = &mut *self.state.borrow_mut();
            let is_free = |board: &Board| (board.ty, board.width, board.is_taken) == (ty, width, false);
            let number = state.boards.iter().position(is_free).unwrap_or_else(|| {
                state.boards.push(Board {
                    variable: state.module.id(),
                    ty,
                    width,
                    length,
                    is_taken: true,
                    is_kept: false,
                });
                state.boards.len() - 1
            });
            let board = &mut state.boards[number];
            (board.length, board.is_taken) = (board.length.max(length), true);
            number
        };
        self.board(number)
    }

    pub(super) fn board(&self, number: usize) -> Shared<'_> {
        let Board { variable, ty, width, .. } = self.state.borrow().boards[number];
        Shared { shader: self, variable, element: self.declare_values(ty, width), ty }
    }

    /// The bytes of all its arrays, with room to align each.
    pub fn shared_bytes(&self) -> usize {
        let bytes =
            |board: &Board| (board.length * board.width * board.ty.bits().size()).next_multiple_of(32);
        self.state.borrow().boards.iter().map(bytes).sum()
    }

    pub(super) fn declare_boards(&self) {
        let (boards, class) = (self.state.borrow().boards.clone(), StorageClass::Workgroup);
        for Board { variable, ty, width, length, .. } in boards {
            let array =
                self.declare_with(Op::TypeArray, vec![self.declare_values(ty, width), self.uint(length).id]);
            let pointer = self.declare(Type::Pointer(class, array));
            let state = &mut *self.state.borrow_mut();
            state.module.push(Section::Declarations, Op::Variable, &[pointer, variable, class as Word]);
            state.globals.push(variable);
        }
    }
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
