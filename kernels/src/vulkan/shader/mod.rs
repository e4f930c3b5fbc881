//! A small typed builder of SPIR-V compute shaders.
//!
//! Integers are signless, as in SPIR-V itself: the operation says how it reads them. Every shader has the same
//! push constants: the address of its table of buffer addresses, the number of the dispatch's first group, and
//! the counters of the enclosing repeats.

mod declare;
mod flow;
mod long;
mod matrix;
mod memory;
mod module;
mod shared;
mod value;

use std::cell::RefCell;
use std::ops::Range;

use rustc_hash::FxHashMap;
use spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel, FunctionControl,
    MemoryModel, Op, StorageClass, Word,
};

use self::declare::Type;
pub use self::matrix::Role;
pub use self::memory::Scratch;
use self::module::{Module, Section, string};
use self::shared::Board;
pub use self::shared::Shared;
pub use self::value::{Ty, Value};
use super::limits::{FloatModes, Limits};
use crate::Sorting;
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
    module: Module,
    is_in_prologue: bool,
    types: FxHashMap<Type, Word>,
    constants: FxHashMap<(Ty, u64), Word>,
    capabilities: Vec<Capability>,
    globals: Vec<Word>,
    built_ins: FxHashMap<BuiltIn, Word>,
    /// The value of each counter that is a let's, by its depth.
    counters: FxHashMap<usize, (Word, Option<u64>)>,
    /// The entries of the table, and the value that the kernel at hand has loaded each as.
    addresses: Vec<Address>,
    loaded: FxHashMap<Address, Word>,
    /// The variable that holds each address as each type of pointer.
    pointers: FxHashMap<(Word, Word), Word>,
    boards: Vec<Board>,
    /// As in [`Shader::share`].
    scratch: Option<Scratch>,
    exchanged: Vec<(Place, Range<usize>)>,
    /// As in [`Shader::rounds`].
    rounds: u64,
    function: Word,
    extended: Word,
    push_constants: Word,
}

impl State {
    /// Where instructions go now.
    fn section(&self) -> Section {
        if self.is_in_prologue { Section::Prologue } else { Section::Body }
    }
}

impl<'l> Shader<'l> {
    pub fn new(limits: &'l Limits, form: Form) -> Shader<'l> {
        let shader = Shader { limits, form, state: RefCell::default() };
        shader.require(Capability::Shader);
        shader.require(Capability::PhysicalStorageBufferAddresses);
        let push_constants = shader.declare_push_constants();
        let void = shader.declare_with(Op::TypeVoid, Vec::new());
        let signature = shader.declare_with(Op::TypeFunction, vec![void]);
        {
            let state = &mut *shader.state.borrow_mut();
            let (module, header) = (&mut state.module, [FunctionControl::NONE.bits(), signature]);
            state.push_constants = push_constants;
            state.extended =
                module.define(Section::Imports, Op::ExtInstImport, None, &string("GLSL.std.450"));
            state.function = module.define(Section::Variables, Op::Function, Some(void), &header);
            module.define(Section::Variables, Op::Label, None, &[]);
        }
        shader
    }

    /// The module, and what its table must point to. The error is what the device lacks.
    pub fn finish(self) -> Result<(Code, Vec<Address>), &'static str> {
        if self.rounds() > self.limits.rounds {
            return Err("such long loops, which its driver would cut short; a newer Mesa runs them");
        }
        self.declare_boards();
        let Shader { limits, form, state } = self;
        let State { mut module, types, mut capabilities, globals, addresses, function, .. } =
            state.into_inner();
        let uses = |ty| types.contains_key(&Type::Scalar(ty));
        if uses(Ty::F64) && !limits.float64 {
            return Err("f64");
        }
        module.push(Section::Body, Op::Return, &[]);
        module.push(Section::Body, Op::FunctionEnd, &[]);
        let entry_point =
            [vec![ExecutionModel::GLCompute as Word, function], string("main"), globals].concat();
        module.push(Section::EntryPoint, Op::EntryPoint, &entry_point);
        let size = [function, ExecutionMode::LocalSize as Word, form.threads as Word, 1, 1];
        module.push(Section::EntryPoint, Op::ExecutionMode, &size);

        for (ty, width, modes) in [
            (Ty::F16, 16, FloatModes::all(limits.halves)),
            (Ty::F32, 32, limits.modes_f32),
            (Ty::F64, 64, limits.modes_f64),
        ] {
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
                    module.push(Section::EntryPoint, Op::ExecutionMode, &[function, mode as Word, width]);
                    capabilities.push(capability);
                }
            }
        }
        let model = if form.teamwork == Teamwork::Matrices {
            module.push(Section::Extensions, Op::Extension, &string("SPV_KHR_cooperative_matrix"));
            capabilities.extend([Capability::CooperativeMatrixKHR, Capability::VulkanMemoryModel]);
            MemoryModel::Vulkan
        } else {
            MemoryModel::GLSL450
        };
        module.push(
            Section::MemoryModel,
            Op::MemoryModel,
            &[AddressingModel::PhysicalStorageBuffer64 as Word, model as Word],
        );
        capabilities.order();
        capabilities.dedup();
        for capability in capabilities {
            module.push(Section::Capabilities, Op::Capability, &[capability as Word]);
        }
        let code = Code { words: module.assemble(), full_subgroups: form.teamwork != Teamwork::None };
        Ok((code, addresses))
    }

    pub fn uses(&self, ty: Ty) -> bool {
        self.state.borrow().types.contains_key(&Type::Scalar(ty))
    }

    /// The number of this group, counted over all dispatches of the kernel.
    pub fn group(&self) -> Value<'_> {
        (self.push_constant(FIRST_GROUP) + self.group_of_dispatch()).resize(self.form.index)
    }

    fn group_of_dispatch(&self) -> Value<'_> {
        self.built_in(BuiltIn::WorkgroupId, 3).component(0)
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

    /// The round of an enclosing repeat, or what a let has [set](Shader::set_counter).
    pub fn counter(&self, depth: usize) -> Value<'_> {
        let set = self.state.borrow().counters.get(&depth).copied();
        match set {
            Some((id, known)) => Value { id, known, ..self.uint(0) },
            None => self.push_constant(FIRST_COUNTER + depth),
        }
    }

    /// `value` is a `u32` that every use can see.
    pub fn set_counter(&self, depth: usize, value: Value<'_>) {
        self.state.borrow_mut().counters.insert(depth, (value.id, value.known));
    }

    /// A constant with these bits, of which those beyond the type's width are ignored.
    pub fn constant(&self, ty: Ty, bits: u64) -> Value<'_> {
        let bits = if ty.size() == 8 { bits } else { bits & u64::from(u32::MAX) };
        let type_id = self.declare(Type::Scalar(ty));
        let halves =
            self.emulates(ty).then(|| [bits, bits >> 32].map(|word| self.constant(Ty::U32, word).id));
        let State { module, constants, .. } = &mut *self.state.borrow_mut();
        let id = *constants.entry((ty, bits)).or_insert_with(|| {
            let words = halves.unwrap_or([bits as Word, (bits >> 32) as Word]);
            let (op, length) = match ty {
                _ if halves.is_some() => (Op::ConstantComposite, 2),
                Ty::Bool if bits == 0 => (Op::ConstantFalse, 0),
                Ty::Bool => (Op::ConstantTrue, 0),
                _ => (Op::Constant, ty.size().div_ceil(4)),
            };
            module.define(Section::Declarations, op, Some(type_id), &words[..length])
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
        self.compute(Op::CompositeConstruct, type_id, ty, components.iter().map(|value| value.id).collect())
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
            self.decorate(variable, Decoration::BuiltIn, Some(which as usize));
            self.state.borrow_mut().built_ins.insert(which, variable);
            variable
        });
        self.compute(Op::Load, type_id, Ty::U32, vec![variable])
    }

    /// A pointer to a part of `base`.
    fn element(&self, class: StorageClass, type_id: Word, base: Word, path: &[Value<'_>]) -> Word {
        let operands = [base].into_iter().chain(path.iter().map(|value| value.id)).collect();
        self.emit(Op::AccessChain, self.declare(Type::Pointer(class, type_id)), operands)
    }

    /// Appends an instruction that has a result.
    fn emit(&self, op: Op, type_id: Word, operands: Vec<Word>) -> Word {
        let state = &mut *self.state.borrow_mut();
        state.module.define(state.section(), op, Some(type_id), &operands)
    }

    /// Appends an instruction that has none.
    fn perform(&self, op: Op, operands: Vec<Word>) {
        let state = &mut *self.state.borrow_mut();
        state.module.push(state.section(), op, &operands);
    }

    fn compute(&self, op: Op, type_id: Word, ty: Ty, operands: Vec<Word>) -> Value<'_> {
        Value { shader: self, id: self.emit(op, type_id, operands), type_id, ty, known: None }
    }

    /// Sends instructions to the start of the kernel at hand, so that all of it can use their results.
    fn in_prologue<T>(&self, build: impl FnOnce() -> T) -> T {
        let before = std::mem::replace(&mut self.state.borrow_mut().is_in_prologue, true);
        let result = build();
        self.state.borrow_mut().is_in_prologue = before;
        result
    }
}
