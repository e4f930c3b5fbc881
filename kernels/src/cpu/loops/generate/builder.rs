//! Collects instructions: each goes into the outermost loop that has its operands, and is made only once there.

use rustc_hash::{FxHashMap, FxHashSet};

use super::instruction::{Address, Class, Form, Instruction, Item, Listing, Value};
use super::target::{Arithmetic, Describe, Opcode};
use crate::cpu::memory::LINE;
use crate::ir::Scalar;
use crate::{DType, InstructionSet};

/// The bytes of an entry in the pool, and of a slot on the stack. No register has more.
pub const SLOT: usize = 64;

/// The constants of all kernels, each a whole vector.
#[derive(Default)]
pub struct Pool(FxHashMap<[u8; SLOT], usize>);

impl Pool {
    pub fn bytes(&self) -> usize {
        self.0.len() * SLOT
    }

    /// Writes the entries last to first, so that each has a known distance from the code before the pool is complete.
    pub fn write(&self, memory: &mut [u8]) {
        for (bytes, &entry) in &self.0 {
            memory[self.bytes() - (entry + 1) * SLOT..][..SLOT].copy_from_slice(bytes);
        }
    }
}

#[derive(Default)]
struct Scope {
    items: Vec<Item>,
    known: FxHashMap<Instruction, Value>,
    prefetched: FxHashSet<(usize, i64)>,
}

/// The depth of an accumulator, which counts as made wherever it is used.
const CHANGING: usize = usize::MAX;

pub struct Builder<'a> {
    #[cfg_attr(target_arch = "aarch64", expect(dead_code))]
    pub set: InstructionSet,
    /// The 32-bit lanes of a register.
    pub lanes: usize,
    pool: &'a mut Pool,
    /// The kernel's own scope, and one for each level that is entered.
    scopes: Vec<Scope>,
    classes: Vec<Class>,
    depths: Vec<usize>,
    splats: FxHashMap<(u64, bool), Value>,
}

impl<'a> Builder<'a> {
    pub fn new(set: InstructionSet, lanes: usize, pool: &'a mut Pool) -> Builder<'a> {
        let (classes, depths, splats) = Default::default();
        Builder { set, lanes, pool, scopes: vec![Scope::default()], classes, depths, splats }
    }

    pub fn depth(&self) -> usize {
        self.scopes.len() - 1
    }

    pub fn push(&mut self, item: Item) {
        let depth = self.depth();
        self.scopes[depth].items.push(item);
    }

    /// Opens a scope.
    pub fn open(&mut self) {
        self.scopes.push(Scope::default());
    }

    /// Closes the scope and returns its items. What was hoisted out of it stays in the scopes around it.
    pub fn close(&mut self) -> Vec<Item> {
        self.scopes.pop().expect("a scope is open").items
    }

    pub fn extend(&mut self, items: Vec<Item>) {
        let depth = self.depth();
        self.scopes[depth].items.extend(items);
    }

    fn value(&mut self, class: Class, depth: usize) -> Value {
        self.classes.push(class);
        self.depths.push(depth);
        Value(self.classes.len() as u32 - 1)
    }

    /// The result of an instruction that reads no memory but constants.
    pub fn compute(&mut self, instruction: Instruction) -> Value {
        self.compute_within(0, instruction)
    }

    /// The result of an instruction that must stay inside the first `depth` levels.
    pub fn compute_within(&mut self, depth: usize, instruction: Instruction) -> Value {
        let depth =
            instruction.operands().map(|operand| self.depths[operand.index()]).fold(depth, usize::max);
        let (shared, depth) = (depth != CHANGING, depth.min(self.depth()));
        let next = Value(self.classes.len() as u32);
        if shared
            && let known = *self.scopes[depth].known.entry(instruction).or_insert(next)
            && known != next
        {
            return known;
        }
        self.scopes[depth].items.push(Item::Vector(instruction, Some(next)));
        self.value(instruction.opcode.result(), depth)
    }

    /// The result of an opcode on one value.
    pub fn of_one(&mut self, opcode: Opcode, a: Value) -> Value {
        self.compute(Instruction::of_one(opcode, a))
    }

    pub fn of_two(&mut self, opcode: Opcode, a: Value, b: Value) -> Value {
        self.compute(Instruction::of_two(opcode, a, b))
    }

    pub fn store(&mut self, instruction: Instruction) {
        self.push(Item::Vector(instruction, None));
    }

    /// Asks for a cache line inside the first `depth` levels, unless that is done already.
    pub fn prefetch(&mut self, depth: usize, cursor: usize, offset: i64) {
        let scope = &mut self.scopes[depth];
        if scope.prefetched.insert((cursor, offset.div_euclid(LINE as i64))) {
            scope.items.push(Item::Prefetch(cursor, offset));
        }
    }

    fn copy(&mut self, accumulator: Value, value: Value) {
        self.push(Item::Vector(Instruction::of_one(Opcode::copy(Class::Vector), value), Some(accumulator)));
    }

    /// A vector that can be [assigned](Builder::assign) to.
    pub fn accumulator(&mut self, start: Value) -> Value {
        let accumulator = self.value(Class::Vector, CHANGING);
        self.copy(accumulator, start);
        accumulator
    }

    /// Overwrites an accumulator with a value that was just computed from it, and has no other use.
    pub fn assign(&mut self, accumulator: Value, value: Value) {
        let depth = self.depth();
        match self.scopes[depth].items.last_mut() {
            // The copy of another tied operand would overwrite the accumulator before it is read.
            Some(Item::Vector(last, Some(result)))
                if *result == value && (last.form != Form::Tied || last.third == Some(accumulator)) =>
            {
                *result = accumulator
            }
            _ => self.copy(accumulator, value),
        }
    }

    /// Overwrites accumulators all at once, with any values.
    pub fn assign_all(&mut self, mut pairs: Vec<(Value, Value)>) {
        pairs.retain(|(accumulator, value)| accumulator != value);
        for (_, value) in &mut pairs {
            if self.depths[value.index()] == CHANGING {
                *value = self.of_one(Opcode::copy(Class::Vector), *value);
            }
        }
        pairs.into_iter().for_each(|(accumulator, value)| self.copy(accumulator, value));
    }

    /// A constant with these bytes.
    pub fn pooled(&mut self, class: Class, bytes: [u8; SLOT]) -> Value {
        let next = self.pool.0.len();
        let entry = *self.pool.0.entry(bytes).or_insert(next);
        self.compute(Instruction::of_one(Opcode::copy(class), Address::Constant(entry)).lazy())
    }

    /// A constant whose lanes have `size` bytes each.
    pub fn table(&mut self, size: usize, lane: impl Fn(usize) -> u64) -> Value {
        let mut bytes = [0; SLOT];
        for (position, cell) in bytes[..4 * self.lanes].chunks_mut(size).enumerate() {
            cell.copy_from_slice(&lane(position).to_le_bytes()[..size]);
        }
        self.pooled(Class::Vector, bytes)
    }

    /// A constant with these bits in every lane.
    pub fn splat(&mut self, bits: u64, wide: bool) -> Value {
        if let Some(&known) = self.splats.get(&(bits, wide)) {
            return known;
        }
        let value = self.table(if wide { 8 } else { 4 }, |_| bits);
        self.splats.insert((bits, wide), value);
        value
    }

    pub fn scalar(&mut self, scalar: Scalar) -> Value {
        match scalar.dtype {
            DType::Bool => self.first_lanes(if scalar.bits == 0 { 0 } else { self.lanes }, false),
            dtype => self.splat(scalar.bits, dtype.size() == 8),
        }
    }

    /// The mask of the first `count` lanes.
    pub fn first_lanes(&mut self, count: usize, wide: bool) -> Value {
        self.mask((1 << count) - 1, wide)
    }

    /// The kernel, without instructions whose results go unused.
    pub fn finish(mut self) -> Listing {
        let mut used: Vec<bool> = self.depths.iter().map(|&depth| depth == CHANGING).collect();
        let mut items = self.close();
        items.reverse();
        items.retain(|item| match item {
            Item::Vector(_, Some(result)) if !used[result.index()] => false,
            Item::Vector(instruction, _) => {
                instruction.operands().for_each(|operand| used[operand.index()] = true);
                true
            }
            Item::Control(..) | Item::Prefetch(..) | Item::Foresee { .. } => true,
        });
        items.reverse();
        Listing { items, classes: self.classes }
    }
}
