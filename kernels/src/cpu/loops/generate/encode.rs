//! The bytes of x86-64 instructions.

use super::instruction::{Length, Opcode};

pub const RAX: u8 = 0;
pub const RCX: u8 = 1;
pub const RDX: u8 = 2;
pub const RSP: u8 = 4;
pub const RDI: u8 = 7;

/// What the `r/m` field names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Register(u8),
    /// A base register and a displacement.
    Memory(u8, i32),
    /// A position relative to the start of the code.
    Fixed(isize),
}

/// The fields of a vector instruction but its opcode.
#[derive(Clone, Copy)]
pub struct Fields {
    pub register: u8,
    /// `vvvv`, or 0 if it is not used.
    pub extra: u8,
    pub target: Target,
    /// An AVX-512 mask register, or 0.
    pub mask: u8,
    pub zeroing: bool,
    pub immediate: Option<u8>,
}

impl Fields {
    pub fn new(register: u8, target: Target) -> Fields {
        Fields { register, extra: 0, target, mask: 0, zeroing: false, immediate: None }
    }
}

/// The arithmetic instructions, by the number that selects each.
#[derive(Clone, Copy)]
pub enum Arithmetic {
    Add = 0,
    And = 4,
    Sub = 5,
    Compare = 7,
}

#[derive(Clone, Copy)]
pub enum Condition {
    Zero = 0x4,
    Less = 0xc,
    GreaterOrEqual = 0xd,
    Greater = 0xf,
}

pub struct Assembler<'a> {
    pub code: &'a mut Vec<u8>,
    pub avx512: bool,
}

impl Assembler<'_> {
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    /// Writes ModRM and what follows it. A short displacement counts in `unit`s, and is not used without one.
    fn operands(&mut self, register: u8, target: Target, unit: Option<i32>, immediate_bytes: usize) {
        let register = (register & 7) << 3;
        match target {
            Target::Register(other) => self.bytes(&[0xc0 | register | other & 7]),
            Target::Fixed(position) => {
                let end = self.code.len() + 5 + immediate_bytes;
                self.bytes(&[register | 5]);
                self.bytes(&((position - end as isize) as i32).to_le_bytes());
            }
            Target::Memory(base, displacement) => {
                let short = match unit {
                    _ if displacement == 0 => Some(0),
                    Some(unit) if displacement % unit == 0 => i8::try_from(displacement / unit).ok(),
                    _ => None,
                };
                self.bytes(&[if short.is_some() { 0x40 } else { 0x80 } | register | base & 7]);
                if base & 7 == RSP {
                    self.bytes(&[0x24]);
                }
                match short {
                    Some(short) => self.bytes(&short.to_le_bytes()),
                    None => self.bytes(&displacement.to_le_bytes()),
                }
            }
        }
    }

    /// The number of the register that `target` names or is based on.
    fn number(target: Target) -> u8 {
        match target {
            Target::Register(number) | Target::Memory(number, _) => number,
            Target::Fixed(_) => 0,
        }
    }

    pub fn vector(&mut self, opcode: Opcode, fields: Fields) {
        let Fields { register, extra, target, mask, zeroing, immediate } = fields;
        let other = Assembler::number(target);
        let inverted = |number: u8, bit: u8, to: u8| (!number >> bit & 1) << to;
        let first =
            inverted(register, 3, 7) | inverted(other, 4, 6) | inverted(other, 3, 5) | opcode.map as u8;
        let second = u8::from(opcode.w) << 7 | (!extra & 15) << 3 | opcode.prefix as u8;
        let unit = match (opcode.length, self.avx512) {
            (Length::Masks(long), _) => {
                self.bytes(&[0xc4, first, second | u8::from(long) << 2]);
                Some(1)
            }
            (length, false) => {
                self.bytes(&[0xc4, first, second | u8::from(length != Length::Short) << 2]);
                Some(1)
            }
            (length, true) => {
                let third = u8::from(zeroing) << 7
                    | u8::from(length != Length::Short) << 6
                    | inverted(extra, 4, 3)
                    | mask;
                self.bytes(&[0x62, first | inverted(register, 4, 4), second | 4, third]);
                (length == Length::Full).then_some(64)
            }
        };
        self.bytes(&[opcode.byte]);
        self.operands(register, target, unit, usize::from(immediate.is_some()));
        self.code.extend(immediate);
    }

    /// An instruction on general registers, with operands of `size` bytes.
    fn sized(&mut self, size: u8, opcode: &[u8], register: u8, target: Target) {
        if size == 2 {
            self.bytes(&[0x66]);
        }
        self.bytes(&[0x40
            | u8::from(size == 8) << 3
            | (register >> 3) << 2
            | Assembler::number(target) >> 3]);
        self.bytes(opcode);
        self.operands(register, target, Some(1), 0);
    }

    fn scalar(&mut self, opcode: &[u8], register: u8, target: Target) {
        self.sized(8, opcode, register, target);
    }

    /// Loads `size` bytes, extended with zeros.
    pub fn load_cell(&mut self, size: u8, register: u8, source: Target) {
        match size {
            1 | 2 => self.sized(4, &[0x0f, 0xb5 + size], register, source),
            _ => self.sized(size, &[0x8b], register, source),
        }
    }

    pub fn store_cell(&mut self, size: u8, target: Target, register: u8) {
        self.sized(size, &[if size == 1 { 0x88 } else { 0x89 }], register, target);
    }

    /// Copies 64 bits, through `rax` if both are in memory.
    pub fn copy(&mut self, to: Target, from: Target) {
        match (to, from) {
            (Target::Register(register), _) => self.load_cell(8, register, from),
            (_, Target::Register(register)) => self.store_cell(8, to, register),
            _ => {
                self.load_cell(8, RAX, from);
                self.store_cell(8, to, RAX);
            }
        }
    }

    /// May use `rax`.
    pub fn set(&mut self, target: Target, number: i64) {
        if let Ok(number) = i32::try_from(number) {
            self.scalar(&[0xc7], 0, target);
            self.bytes(&number.to_le_bytes());
        } else {
            self.bytes(&[0x48, 0xb8]);
            self.bytes(&number.to_le_bytes());
            self.copy(target, Target::Register(RAX));
        }
    }

    pub fn with_register(&mut self, op: Arithmetic, target: Target, register: u8) {
        self.scalar(&[(op as u8) << 3 | 1], register, target);
    }

    /// Uses `rax` for a number beyond 32 bits.
    pub fn with_number(&mut self, op: Arithmetic, target: Target, number: i64) {
        if let Ok(number) = i32::try_from(number) {
            self.scalar(&[0x81], op as u8, target);
            self.bytes(&number.to_le_bytes());
        } else {
            self.set(Target::Register(RAX), number);
            self.with_register(op, target, RAX);
        }
    }

    pub fn multiply(&mut self, register: u8, by: Target) {
        self.scalar(&[0x0f, 0xaf], register, by);
    }

    /// Divides `rax` by a positive number, rounding down. Other registers keep their values.
    pub fn divide_rax(&mut self, divisor: u64) {
        let shift_right = |this: &mut Self, register, by: u32| {
            this.scalar(&[0xc1], 7, Target::Register(register));
            this.bytes(&[by as u8]);
        };
        if divisor.is_power_of_two() {
            return if divisor > 1 {
                shift_right(self, RAX, divisor.ilog2())
            };
        }
        [RCX, RDX].into_iter().for_each(|register| self.push(register));
        self.bytes(&[0x48, 0xb8 + RCX]);
        self.bytes(&divisor.to_le_bytes());
        // `cqo` and `idiv rcx` round toward zero, so take one off where the remainder is negative.
        self.bytes(&[0x48, 0x99]);
        self.scalar(&[0xf7], 7, Target::Register(RCX));
        shift_right(self, RDX, 63);
        self.with_register(Arithmetic::Add, Target::Register(RAX), RDX);
        [RDX, RCX].into_iter().for_each(|register| self.pop(register));
    }

    pub fn negate(&mut self, register: u8) {
        self.scalar(&[0xf7], 3, Target::Register(register));
    }

    pub fn copy_if(&mut self, condition: Condition, register: u8, from: Target) {
        self.scalar(&[0x0f, 0x40 + condition as u8], register, from);
    }

    pub fn test(&mut self, register: u8, bits: u32) {
        self.sized(4, &[0xf7], 0, Target::Register(register));
        self.bytes(&bits.to_le_bytes());
    }

    /// Asks the second-level cache for the line of `target`.
    pub fn prefetch(&mut self, target: Target) {
        self.sized(4, &[0x0f, 0x18], 2, target);
    }

    pub fn push(&mut self, register: u8) {
        self.bytes(&[0x40 | register >> 3, 0x50 + (register & 7)]);
    }

    pub fn pop(&mut self, register: u8) {
        self.bytes(&[0x40 | register >> 3, 0x58 + (register & 7)]);
    }

    /// A jump that still has to be [aimed](Assembler::aim).
    pub fn jump(&mut self, condition: Option<Condition>) -> usize {
        match condition {
            Some(condition) => self.bytes(&[0x0f, 0x80 + condition as u8]),
            None => self.bytes(&[0xe9]),
        }
        self.bytes(&[0; 4]);
        self.code.len()
    }

    pub fn aim(&mut self, jump: usize, position: usize) {
        self.code[jump - 4..jump]
            .copy_from_slice(&((position as isize - jump as isize) as i32).to_le_bytes());
    }

    /// Aims a jump at the next instruction.
    pub fn land(&mut self, jump: usize) {
        self.aim(jump, self.code.len());
    }

    /// Orders streaming stores before all later ones.
    pub fn fence(&mut self) {
        self.bytes(&[0x0f, 0xae, 0xf8]);
    }

    /// `vzeroupper`, without which the caller's SSE code would be slow, and `ret`.
    pub fn leave(&mut self) {
        self.bytes(&[0xc5, 0xf8, 0x77, 0xc3]);
    }
}
