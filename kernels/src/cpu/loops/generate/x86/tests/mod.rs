//! The encoder, against a disassembler. Nothing runs, so the processor need not have the instructions.

mod general;
mod operands;
mod vector;

use iced_x86::{
    CpuidFeature, Decoder, DecoderOptions, FastFormatter, FlowControl, Instruction as Decoded, Mnemonic,
};

use super::super::Generator;
use super::super::assembler::Assembler;
use super::super::builder::SLOT;
use crate::InstructionSet::{self, Avx2, Avx512};
use crate::cpu::Setup;
use crate::cpu::loops::Compiler;
use crate::testing::{Case, Profile};

/// Whether every processor that is found to have `set` has this feature.
fn has(set: InstructionSet, feature: CpuidFeature) -> bool {
    use CpuidFeature::*;
    match feature {
        INTEL8086 | INTEL186 | INTEL386 | X64 | CMOV | SSE | AVX | AVX2 | FMA | F16C => true,
        AVX512F | AVX512BW | AVX512DQ | AVX512VL => set == Avx512,
        _ => false,
    }
}

/// The instructions of `code`, which starts at address 0. Each must be valid, and within `set`.
fn decode(set: InstructionSet, code: &[u8]) -> Vec<Decoded> {
    let all: Vec<Decoded> = Decoder::new(64, code, DecoderOptions::NONE).into_iter().collect();
    for decoded in &all {
        let (bytes, features) = (&code[decoded.ip() as usize..][..decoded.len()], decoded.cpuid_features());
        assert!(!decoded.is_invalid(), "{bytes:02x?} is invalid");
        assert!(features.iter().all(|&feature| has(set, feature)), "{} needs {features:?}", text(decoded));
    }
    all
}

fn assemble(set: InstructionSet, write: impl FnOnce(&mut Assembler)) -> Vec<Decoded> {
    let mut code = Vec::new();
    write(&mut Assembler { code: &mut code, set });
    decode(set, &code)
}

/// In Intel's order, with numbers in hexadecimal.
fn text(decoded: &Decoded) -> String {
    let (mut formatter, mut text) = (FastFormatter::new(), String::new());
    formatter.options_mut().set_always_show_memory_size(true);
    formatter.format(decoded, &mut text);
    text.replace(" ptr ", "")
}

/// The code of many random nests.
fn random_kernels(set: InstructionSet) -> Generator {
    let mut compiler = Compiler::default();
    for seed in 0..1500 {
        let Case { nest, counts, .. } = Case::random(seed, &Profile::default());
        let setup = Setup { instruction_set: set, generate_code: true, counters: &counts, serial: false };
        compiler.add(&nest, &setup);
    }
    assert!(compiler.generator.entries.len() > 500);
    compiler.generator
}

#[test]
fn whole_kernels_decode_and_reach_only_their_instructions_and_constants() {
    for set in [Avx2, Avx512] {
        let Generator { code, pool, entries } = random_kernels(set);
        let all = decode(set, &code);
        // The code of each kernel runs from the end of the last to the jump that ends its prologue.
        let kernels = all.split_inclusive(|decoded| decoded.mnemonic() == Mnemonic::Jmp);
        let mut entries: Vec<usize> = entries.into_values().flatten().collect();
        entries.sort();
        assert_eq!(kernels.clone().count(), entries.len());
        for (kernel, entry) in kernels.zip(entries) {
            let at = |address| kernel.iter().position(|decoded| decoded.ip() == address);
            assert_eq!(kernel[at(entry as u64).unwrap() - 1].mnemonic(), Mnemonic::Ret);
            for decoded in kernel {
                if let FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch =
                    decoded.flow_control()
                {
                    assert!(at(decoded.near_branch_target()).is_some(), "{}", text(decoded));
                }
                if decoded.is_ip_rel_memory_operand() {
                    let back = decoded.ip_rel_memory_address().wrapping_neg() as usize;
                    assert!(
                        back.is_multiple_of(SLOT) && (1..=pool.bytes()).contains(&back),
                        "{}",
                        text(decoded)
                    );
                }
            }
        }
    }
}
