//! A small typed builder of SPIR-V compute shaders.
//!
//! Integers are signless, as in SPIR-V itself: the operation says how it reads them. Every shader has the same
//! push constants: the address of its table of buffer addresses, the number of the dispatch's first group, and
//! the counters of the enclosing repeats.

mod declare;
mod flow;
mod matrix;
mod memory;
mod value;

use std::cell::RefCell;

use rspirv::binary::Assemble;
use rspirv::dr::{Builder, InsertPoint, Instruction, Operand};
use rspirv::spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel, FunctionControl,
    MemoryModel, Op, StorageClass, Word,
};
use rustc_hash::FxHashMap;

use self::declare::Type;
pub use self::matrix::Role;
pub use self::memory::Shared;
pub use self::value::{Ty, Value};
use super::limits::Limits;
use crate::ir::Place;

/// The size of the push constants in words, which every device allows.
pub const PUSH_WORDS: usize = 32;
/// The word of the push constants that holds the number of the first group. The table's address precedes it.
pub const FIRST_GROUP: usize = 2;
/// The word of the push constants that holds 0, which no compiler can know.
const ZERO: usize = 3;
/// The word of the push constants that holds the outermost counter.
pub const FIRST_COUNTER: usize = 4;

/// A place, and a byte in it.
pub type Address = (Place, usize);

/// A finished shader.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Code {
    /// The SPIR-V module.
    pub words: Vec<u32>,
    /// Whether it relies on every subgroup being full.
    pub full_subgroups: bool,
}

/// What a shader is, apart from its instructions.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    /// The number of invocations in a group.
    pub threads: usize,
    /// The type of positions and addresses.
    pub index: Ty,
    /// How the invocations of a subgroup work together.
    pub teamwork: Teamwork,
}

/// How the invocations of a subgroup work together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Teamwork {
    None,
    Shuffles,
    /// Cooperative matrices, which need the Vulkan memory model.
    Matrices,
}

/// A shader under construction. Instructions go to the end of its only function.
pub struct Shader<'l> {
    pub limits: &'l Limits,
    pub form: Form,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    builder: Builder,
    types: FxHashMap<Type, Word>,
    constants: FxHashMap<(Ty, u64), Word>,
    capabilities: Vec<Capability>,
    globals: Vec<Word>,
    built_ins: FxHashMap<BuiltIn, Word>,
    /// The entries of the table, and the value that each is loaded as.
    addresses: Vec<(Address, Word)>,
    function: Word,
    extended: Word,
    push_constants: Word,
    /// The block that follows the prologue.
    body: Word,
}

const IN_A_BLOCK: &str = "a shader always has an open block";

impl<'l> Shader<'l> {
    pub fn new(limits: &'l Limits, form: Form) -> Shader<'l> {
        // A default builder would start at the id 0, which is invalid.
        let state = RefCell::new(State { builder: Builder::new(), ..State::default() });
        let shader = Shader { limits, form, state };
        shader.require(Capability::Shader);
        shader.require(Capability::PhysicalStorageBufferAddresses);
        let push_constants = shader.declare_push_constants();
        {
            let state = &mut *shader.state.borrow_mut();
            let builder = &mut state.builder;
            // From version 1.6 on, the size of a subgroup may differ from the one that the device reports.
            builder.set_version(1, 5);
            let void = builder.type_void();
            let signature = builder.type_function(void, []);
            state.push_constants = push_constants;
            state.extended = builder.ext_inst_import("GLSL.std.450");
            state.function =
                builder.begin_function(void, None, FunctionControl::NONE, signature).expect(IN_A_BLOCK);
            builder.begin_block(None).expect(IN_A_BLOCK);
            builder.select_block(None).expect(IN_A_BLOCK);
            state.body = builder.begin_block(None).expect(IN_A_BLOCK);
        }
        shader
    }

    /// The module, and what its table must point to. The error is an element type that the device lacks.
    pub fn finish(self) -> Result<(Code, Vec<Address>), &'static str> {
        let Shader { limits, form, state } = self;
        let State { mut builder, types, mut capabilities, globals, addresses, function, body, .. } =
            state.into_inner();
        let uses = |ty| types.contains_key(&Type::Scalar(ty));
        if uses(Ty::F64) && !limits.float64 {
            return Err("f64");
        }
        if uses(Ty::U64) && !limits.int64 {
            return Err("64-bit integers (i64 and u64)");
        }
        builder.ret().expect(IN_A_BLOCK);
        builder.select_block(Some(0)).and_then(|()| builder.branch(body)).expect(IN_A_BLOCK);
        builder.end_function().expect(IN_A_BLOCK);
        builder.entry_point(ExecutionModel::GLCompute, function, "main", globals);
        builder.execution_mode(function, ExecutionMode::LocalSize, [form.threads as u32, 1, 1]);

        for (ty, width, modes) in [(Ty::F32, 32, limits.modes_f32), (Ty::F64, 64, limits.modes_f64)] {
            for (offered, mode, capability) in [
                (
                    modes.specials,
                    ExecutionMode::SignedZeroInfNanPreserve,
                    Capability::SignedZeroInfNanPreserve,
                ),
                (modes.subnormals, ExecutionMode::DenormPreserve, Capability::DenormPreserve),
                (modes.nearest_even, ExecutionMode::RoundingModeRTE, Capability::RoundingModeRTE),
            ] {
                if offered && uses(ty) {
                    builder.execution_mode(function, mode, [width]);
                    capabilities.push(capability);
                }
            }
        }
        let model = if form.teamwork == Teamwork::Matrices {
            builder.extension("SPV_KHR_cooperative_matrix");
            capabilities.extend([Capability::CooperativeMatrixKHR, Capability::VulkanMemoryModel]);
            MemoryModel::Vulkan
        } else {
            MemoryModel::GLSL450
        };
        builder.memory_model(AddressingModel::PhysicalStorageBuffer64, model);
        capabilities.sort();
        capabilities.dedup();
        capabilities.into_iter().for_each(|capability| builder.capability(capability));
        let code =
            Code { words: builder.module().assemble(), full_subgroups: form.teamwork != Teamwork::None };
        Ok((code, addresses.into_iter().map(|(address, _)| address).collect()))
    }

    pub fn uses(&self, ty: Ty) -> bool {
        self.state.borrow().types.contains_key(&Type::Scalar(ty))
    }

    /// The number of this group, counted over all dispatches of the kernel.
    pub fn group(&self) -> Value<'_> {
        let within_dispatch = self.built_in(BuiltIn::WorkgroupId, 3).component(0);
        (self.push_constant(FIRST_GROUP) + within_dispatch).resize(self.form.index)
    }

    /// The number of this invocation in its group. With teamwork, a subgroup has consecutive numbers.
    pub fn thread(&self) -> Value<'_> {
        if self.form.teamwork == Teamwork::None {
            return self.built_in(BuiltIn::LocalInvocationIndex, 1);
        }
        self.subgroup() * self.limits.subgroup + self.built_in(BuiltIn::SubgroupLocalInvocationId, 1)
    }

    /// The number of this invocation's subgroup in its group.
    pub fn subgroup(&self) -> Value<'_> {
        self.require(Capability::GroupNonUniform);
        self.built_in(BuiltIn::SubgroupId, 1)
    }

    /// The number of this invocation among all of the kernel.
    pub fn invocation(&self) -> Value<'_> {
        self.group() * self.form.threads + self.thread().resize(self.form.index)
    }

    /// The round of an enclosing repeat.
    pub fn counter(&self, depth: usize) -> Value<'_> {
        self.push_constant(FIRST_COUNTER + depth)
    }

    /// A constant with these bits, of which those beyond the type's width are ignored.
    pub fn constant(&self, ty: Ty, bits: u64) -> Value<'_> {
        let bits = if ty.size() == 8 { bits } else { bits & u64::from(u32::MAX) };
        let type_id = self.declare(Type::Scalar(ty));
        let State { builder, constants, .. } = &mut *self.state.borrow_mut();
        let id = *constants.entry((ty, bits)).or_insert_with(|| match ty {
            Ty::Bool if bits == 0 => builder.constant_false(type_id),
            Ty::Bool => builder.constant_true(type_id),
            Ty::U64 | Ty::F64 => builder.constant_bit64(type_id, bits),
            _ => builder.constant_bit32(type_id, bits as u32),
        });
        Value { shader: self, id, type_id, ty, known: Some(bits) }
    }

    pub fn boolean(&self, value: bool) -> Value<'_> {
        self.constant(Ty::Bool, value.into())
    }

    pub fn uint(&self, value: usize) -> Value<'_> {
        self.constant(Ty::U32, value as u64)
    }

    /// A constant of the type of positions.
    pub fn index(&self, value: usize) -> Value<'_> {
        self.constant(self.form.index, value as u64)
    }

    /// A vector of two to four values, or the value itself if there is only one.
    pub fn vector<'s>(&'s self, components: &[Value<'s>]) -> Value<'s> {
        if let [only] = components {
            return *only;
        }
        let ty = components[0].ty;
        let type_id = self.declare(Type::Vector(ty, components.len()));
        self.compute(Op::CompositeConstruct, type_id, ty, components.iter().map(Value::operand).collect())
    }

    fn push_constant(&self, word: usize) -> Value<'_> {
        let zero = self.uint(0);
        let block = self.state.borrow().push_constants;
        let pointer = self.element(StorageClass::PushConstant, zero.type_id, block, &[zero, self.uint(word)]);
        self.compute(Op::Load, zero.type_id, Ty::U32, vec![pointer])
    }

    fn built_in(&self, which: BuiltIn, count: usize) -> Value<'_> {
        let type_id = self.declare_values(Ty::U32, count);
        let declared = self.state.borrow().built_ins.get(&which).copied();
        let variable = declared.unwrap_or_else(|| {
            let variable = self.global(StorageClass::Input, type_id);
            let state = &mut *self.state.borrow_mut();
            state.builder.decorate(variable, Decoration::BuiltIn, [Operand::BuiltIn(which)]);
            state.built_ins.insert(which, variable);
            variable
        });
        self.compute(Op::Load, type_id, Ty::U32, vec![Operand::IdRef(variable)])
    }

    /// A pointer to a part of `base`.
    fn element(&self, class: StorageClass, type_id: Word, base: Word, path: &[Value<'_>]) -> Operand {
        let operands = [Operand::IdRef(base)].into_iter().chain(path.iter().map(Value::operand)).collect();
        Operand::IdRef(self.emit(Op::AccessChain, self.declare(Type::Pointer(class, type_id)), operands))
    }

    /// Appends an instruction that has a result.
    fn emit(&self, op: Op, type_id: Word, operands: Vec<Operand>) -> Word {
        let builder = &mut self.state.borrow_mut().builder;
        let id = builder.id();
        let instruction = Instruction::new(op, Some(type_id), Some(id), operands);
        builder.insert_into_block(InsertPoint::End, instruction).expect(IN_A_BLOCK);
        id
    }

    /// Appends an instruction that has none.
    fn perform(&self, op: Op, operands: Vec<Operand>) {
        let instruction = Instruction::new(op, None, None, operands);
        self.state.borrow_mut().builder.insert_into_block(InsertPoint::End, instruction).expect(IN_A_BLOCK);
    }

    fn compute(&self, op: Op, type_id: Word, ty: Ty, operands: Vec<Operand>) -> Value<'_> {
        Value { shader: self, id: self.emit(op, type_id, operands), type_id, ty, known: None }
    }

    /// Sends instructions to the first block, whose results every other block can use.
    fn in_prologue<T>(&self, build: impl FnOnce() -> T) -> T {
        let select = |block| self.state.borrow_mut().builder.select_block(block).expect(IN_A_BLOCK);
        let current = self.state.borrow().builder.selected_block();
        select(Some(0));
        let result = build();
        select(current);
        result
    }
}
