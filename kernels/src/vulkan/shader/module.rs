//! The words of a SPIR-V module with one function. `rspirv` does this too, but takes a ninth of a cold build.

use spirv::{Op, Word};

/// The parts of a module, in the order that the specification's "Logical Layout of a Module" demands.
#[derive(Clone, Copy)]
pub(super) enum Section {
    Capabilities,
    Extensions,
    Imports,
    MemoryModel,
    EntryPoint,
    Decorations,
    /// Types, constants and global variables.
    Declarations,
    /// The start of the function, and its variables.
    Variables,
    /// The instructions up to the start of the kernel at hand.
    Settled,
    /// What that kernel computes first, whose results all of it can use.
    Prologue,
    Body,
}

/// From version 1.6 on, the size of a subgroup may differ from the one that the device reports.
const VERSION_1_5: Word = 0x0001_0500;

#[derive(Default)]
pub(super) struct Module {
    sections: [Vec<Word>; Section::Body as usize + 1],
    last_id: Word,
}

impl Module {
    pub fn id(&mut self) -> Word {
        self.last_id += 1;
        self.last_id
    }

    /// Appends an instruction without a result, or whose result is among its operands.
    pub fn push(&mut self, section: Section, op: Op, operands: &[Word]) {
        let length = u16::try_from(1 + operands.len()).expect("an instruction has few operands");
        let words = &mut self.sections[section as usize];
        words.push(Word::from(length) << 16 | op as Word);
        words.extend_from_slice(operands);
    }

    /// Appends an instruction with a new result, which has a type unless it is one itself.
    pub fn define(&mut self, section: Section, op: Op, type_id: Option<Word>, operands: &[Word]) -> Word {
        let id = self.id();
        self.push(section, op, &[type_id.as_slice(), &[id], operands].concat());
        id
    }

    /// Moves the prologue to where the body ends now.
    pub fn settle(&mut self) {
        for section in [Section::Prologue, Section::Body] {
            let words = std::mem::take(&mut self.sections[section as usize]);
            self.sections[Section::Settled as usize].extend(words);
        }
    }

    pub fn assemble(self) -> Vec<Word> {
        let (generator, bound, schema) = (0, self.last_id + 1, 0);
        let header = [spirv::MAGIC_NUMBER, VERSION_1_5, generator, bound, schema];
        header.into_iter().chain(self.sections.into_iter().flatten()).collect()
    }
}

/// A literal string: its first byte is the lowest of a word, and it ends with at least one zero.
pub(super) fn string(text: &str) -> Vec<Word> {
    let mut words = vec![0; text.len() / 4 + 1];
    text.bytes().enumerate().for_each(|(at, byte)| words[at / 4] |= Word::from(byte) << (8 * (at % 4)));
    words
}
