//! Gives values their registers, in one walk that also writes the code.
//!
//! A value that has no pinned register takes a free one when an instruction needs it there. When none is free,
//! the value whose next use is furthest off goes to the stack, unless it is in memory already.

use super::assembler::{General, Location, Placed};
use super::blueprint::Blueprint;
use super::builder::SLOT;
use super::control::Scalars;
use super::homes::Homes;
use super::instruction::{Address, Class, Form, Instruction, Item, Listing, Operand, Value};
use super::target::{Describe, Encode, Opcode};

/// The next use of a value that its stretch does not need again.
const NEVER: usize = usize::MAX;

#[derive(Clone, Copy, Default)]
struct Whereabouts {
    register: Option<u8>,
    memory: Option<Address>,
    /// Whether `memory` is out of date.
    stale: bool,
    next_use: usize,
}

struct Allocator<'a> {
    scalars: Scalars<'a>,
    homes: &'a Homes,
    classes: &'a [Class],
    values: Vec<Whereabouts>,
    /// For each class, the unpinned value in each register.
    holders: [[Option<Value>; 32]; 2],
    /// For each class, the registers that the stretch may use, those of them that are free, and those that the
    /// instruction at hand has operands in.
    usable: [u32; 2],
    free: [u32; 2],
    locked: [u32; 2],
    spare_slots: Vec<usize>,
}

/// Appends the kernel to `code`, and returns its entry unless it is too large.
pub fn emit(blueprint: &Blueprint, listing: &Listing, code: &mut Vec<u8>) -> Option<usize> {
    let homes = Homes::new(blueprint, listing);
    let values =
        homes.lives.iter().map(|life| Whereabouts { register: life.pinned, ..Whereabouts::default() });
    let mut allocator = Allocator {
        scalars: Scalars::new(blueprint, &homes.general, code),
        homes: &homes,
        classes: &listing.classes,
        values: values.collect(),
        holders: [[None; 32]; 2],
        usable: homes.free[0],
        free: homes.free[0],
        locked: [0; 2],
        spare_slots: Vec::new(),
    };
    let mut stretch = 0;
    for (item, next_uses) in listing.items.iter().zip(next_uses(listing)) {
        match *item {
            Item::Vector(instruction, result) => {
                for (value, next_use) in instruction.operands().chain(result).zip(next_uses) {
                    allocator.values[value.index()].next_use = next_use;
                }
                allocator.instruction(instruction, result);
            }
            Item::Prefetch(cursor, offset) => {
                let line = allocator.scalars.locate(Address::At(cursor, offset));
                allocator.scalars.assembler.general(General::Prefetch(line));
            }
            Item::Foresee { read, offset, bytes } => allocator.scalars.foresee(read, offset, bytes),
            Item::Control(level, control) => {
                allocator.scalars.control(level, control);
                stretch += 1;
                (allocator.usable, allocator.free) = (homes.free[stretch], homes.free[stretch]);
            }
        }
    }
    allocator.scalars.finish()
}

/// For each instruction's operands and then its result, where their stretch next mentions them.
fn next_uses(listing: &Listing) -> Vec<[usize; 5]> {
    let mut next = vec![NEVER; listing.classes.len()];
    let mut table = vec![[NEVER; 5]; listing.items.len()];
    let mut stretch_end = NEVER;
    for (position, item) in listing.items.iter().enumerate().rev() {
        let Item::Vector(instruction, result) = *item else {
            if let Item::Control(..) = item {
                stretch_end = position;
            }
            continue;
        };
        for (entry, value) in table[position].iter_mut().zip(instruction.operands().chain(result)) {
            *entry = if next[value.index()] < stretch_end { next[value.index()] } else { NEVER };
        }
        instruction.operands().chain(result).for_each(|value| next[value.index()] = position);
    }
    table
}

impl Allocator<'_> {
    fn class(&self, value: Value) -> usize {
        self.classes[value.index()] as usize
    }

    fn is_pinned(&self, value: Value) -> bool {
        self.homes.lives[value.index()].pinned.is_some()
    }

    fn in_register(&self, value: Value) -> bool {
        self.values[value.index()].register.is_some()
    }

    /// Whether the instruction at hand may overwrite the register of this operand.
    fn is_spent(&self, value: Value) -> bool {
        self.values[value.index()].next_use == NEVER && !self.is_pinned(value)
    }

    fn source(&mut self, value: Value) -> Location {
        match self.values[value.index()] {
            Whereabouts { register: Some(register), .. } => Location::Register(register),
            Whereabouts { memory, .. } => self.scalars.locate(memory.expect("a live value is somewhere")),
        }
    }

    fn copy_into(&mut self, register: u8, value: Value) {
        let source = self.source(value);
        self.scalars
            .assembler
            .vector(Opcode::copy(self.classes[value.index()]), Placed::copy(register, source));
    }

    fn write_back(&mut self, value: Value) {
        let Whereabouts { register: Some(register), memory, stale: true, .. } = self.values[value.index()]
        else {
            return;
        };
        // A long value's slot must stay its own through loops that start before it is made.
        let mut slot = || if self.homes.lives[value.index()].long { None } else { self.spare_slots.pop() };
        let memory = memory.or_else(|| slot().map(Address::Stack));
        let memory = memory.unwrap_or_else(|| Address::Stack(self.scalars.reserve(SLOT, SLOT)));
        let (store, slot) = (Opcode::store(self.classes[value.index()]), self.scalars.locate(memory));
        self.scalars.assembler.vector(store, Placed::store(slot, register));
        (self.values[value.index()].memory, self.values[value.index()].stale) = (Some(memory), false);
    }

    /// Takes an unpinned value out of its register.
    fn release(&mut self, value: Value) {
        let class = self.class(value);
        if !self.is_pinned(value)
            && let Some(register) = self.values[value.index()].register.take()
        {
            self.holders[class][usize::from(register)] = None;
            self.free[class] |= 1 << register;
        }
    }

    fn occupy(&mut self, value: Value, register: u8) {
        let class = self.class(value);
        self.holders[class][usize::from(register)] = Some(value);
        self.free[class] &= !(1 << register);
        self.locked[class] |= 1 << register;
        self.values[value.index()].register = Some(register);
    }

    /// A free register, which may have to be made free.
    fn vacant(&mut self, class: usize) -> u8 {
        if self.free[class] == 0 {
            let candidates =
                (0..32).filter(|register| (self.usable[class] & !self.locked[class]) >> register & 1 == 1);
            let holders = candidates.filter_map(|register| self.holders[class][register]);
            let victim = holders.max_by_key(|value| self.values[value.index()].next_use);
            let victim = victim.expect("a stretch has more registers than an instruction has operands");
            self.write_back(victim);
            self.release(victim);
        }
        self.free[class].trailing_zeros() as u8
    }

    /// The register of an operand, which is loaded if need be.
    fn fetch(&mut self, value: Value) -> u8 {
        self.values[value.index()].register.unwrap_or_else(|| {
            let register = self.vacant(self.class(value));
            self.copy_into(register, value);
            self.occupy(value, register);
            register
        })
    }

    /// Loads the operand that may stay in memory, if it is needed again and there is room.
    fn fetch_if_shared(&mut self, value: Value) {
        if self.values[value.index()].next_use != NEVER && self.free[self.class(value)].count_ones() > 1 {
            self.fetch(value);
        }
    }

    /// The register for a result. It may be that of one of `spent`, operands that are not needed again.
    fn place(&mut self, result: Value, spent: impl Iterator<Item = Value>) -> u8 {
        self.values[result.index()].register.unwrap_or_else(|| {
            let class = self.class(result);
            let mut heirs = spent.filter(|&value| self.class(value) == class && self.is_spent(value));
            let inherited = heirs.find_map(|value| self.values[value.index()].register);
            inherited.unwrap_or_else(|| self.vacant(class))
        })
    }

    fn instruction(&mut self, mut instruction: Instruction, result: Option<Value>) {
        if let (Form::Lazy, Operand::Memory(address), Some(result)) =
            (instruction.form, instruction.second, result)
            && !self.is_pinned(result)
        {
            self.values[result.index()].memory = Some(address);
            return;
        }
        self.locked = [0; 2];
        for operand in instruction.operands() {
            if let Some(register) = self.values[operand.index()].register {
                self.locked[self.class(operand)] |= 1 << register;
            }
        }
        let reusable = |value| self.is_spent(value) && self.in_register(value);
        if instruction.form == Form::Tied
            && instruction.third != result
            && !instruction.third.is_some_and(reusable)
        {
            instruction =
                Opcode::retie(instruction, reusable, |value| self.in_register(value)).unwrap_or(instruction);
        }
        if let (Some(first), Operand::Value(second)) = (instruction.first, instruction.second)
            && instruction.opcode.commutes()
            && !self.in_register(first)
            && (self.in_register(second) || self.is_spent(first))
        {
            (instruction.first, instruction.second) = (Some(second), first.into());
        }
        let register = self.encode(instruction, result);
        for operand in instruction.operands().filter(|&operand| Some(operand) != result) {
            self.retire_if_spent(operand);
        }
        if let Some((result, register)) = result.zip(register)
            && !self.is_pinned(result)
        {
            self.occupy(result, register);
            self.values[result.index()].stale = true;
            if self.homes.lives[result.index()].long {
                self.write_back(result);
            }
            self.retire_if_spent(result);
        }
    }

    fn retire_if_spent(&mut self, value: Value) {
        if self.is_spent(value) {
            self.release(value);
            if !self.homes.lives[value.index()].long
                && let Some(Address::Stack(slot)) = self.values[value.index()].memory.take()
            {
                self.spare_slots.push(slot);
            }
        }
    }

    /// Brings the operands into place and writes the instruction. Returns the register of its result.
    fn encode(&mut self, instruction: Instruction, result: Option<Value>) -> Option<u8> {
        let Instruction { opcode, form, first, second, third, mask, shift } = instruction;
        let [mask, first] = [mask, first].map(|operand| operand.map(|value| self.fetch(value)));
        let shift = shift.map(|shift| (shift, self.fetch(shift.positions)));
        match second {
            Operand::Value(value) if opcode.reads_memory() => self.fetch_if_shared(value),
            Operand::Value(value) => _ = self.fetch(value),
            Operand::Memory(_) => {}
        }
        let (third, result) = match (form, third, result) {
            (Form::Tied, Some(tied), Some(result)) => {
                let register = self.place(result, third.into_iter());
                if self.values[tied.index()].register != Some(register) {
                    self.copy_into(register, tied);
                }
                (None, Some(register))
            }
            _ => (
                third.map(|third| self.fetch(third)),
                result.map(|result| self.place(result, instruction.operands())),
            ),
        };
        let placed = |second, mask| Placed { result, first, second, third, mask };
        match second {
            Operand::Value(value) => {
                let source = self.source(value);
                self.scalars.assembler.vector(opcode, placed(source, mask));
            }
            Operand::Memory(address) => {
                if result.is_some() {
                    self.scalars.move_cells(address, mask, shift, true);
                }
                let (memory, buffered) =
                    (self.scalars.locate_shifted(address, shift), matches!(address, Address::Cells { .. }));
                self.scalars.assembler.vector(opcode, placed(memory, mask.filter(|_| !buffered)));
                if result.is_none() {
                    self.scalars.move_cells(address, mask, None, false);
                }
            }
        }
        result
    }
}
