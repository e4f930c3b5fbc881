//! The encoder, against a disassembler.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::InstDecoder;

use super::super::assembler::Location::{Fixed, Memory, Register};
use super::super::assembler::{Assembler, Condition, General, Placed};
use super::super::target::Encode;
use super::Opcode;
use crate::InstructionSet::Neon;
use crate::cpu::Setup;
use crate::cpu::loops::Compiler;
use crate::testing::{Case, Profile};

fn decode(word: &[u8]) -> String {
    let decoded = InstDecoder::default().decode(&mut U8Reader::new(word));
    decoded.unwrap_or_else(|error| panic!("{word:02x?} is invalid: {error}")).to_string()
}

/// The instructions that `write` adds after so many bytes of code.
fn listing(start: usize, write: impl FnOnce(&mut Assembler)) -> String {
    let mut code = vec![0; start];
    write(&mut Assembler { code: &mut code, set: Neon });
    Vec::from_iter(code[start..].chunks(4).map(decode)).join("; ")
}

fn assert_all(cases: impl IntoIterator<Item = (String, &'static str)>) {
    let wrong = Vec::from_iter(cases.into_iter().filter(|(found, expected)| found != expected));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn vector_instructions_take_every_kind_of_place() {
    let load = |start, opcode, from| listing(start, |it| it.vector(opcode, Placed::copy(29, from)));
    let store = |opcode, to| listing(0, |it| it.vector(opcode, Placed::store(to, 7)));
    let of_two = |opcode| {
        listing(0, |it| it.vector(opcode, Placed { first: Some(2), ..Placed::copy(1, Register(30)) }))
    };
    let whole = Opcode::Load { size: 4 };
    assert_all([
        (load(0, whole, Memory(31, 64)), "ldr q29, [sp, #0x40]"),
        (load(0, whole, Memory(3, -20)), "ldur q29, [x3, #-0x14]"),
        (load(0, whole, Memory(3, 0x12344)), "mov x16, #0x2344; movk x16, #0x1, lsl #16; ldr q29, [x3, x16]"),
        (load(64, whole, Fixed(-128)), "ldr q29, $-0xc0"),
        (
            load(1 << 21, whole, Fixed(-64)),
            "adr x16, $+0x0; mov x17, #0xffffffffffffffc0; movk x17, #0xffdf, lsl #16; add x16, x16, x17; ldr q29, [x16]",
        ),
        (load(0, Opcode::Load { size: 1 }, Memory(0, 6)), "ldr h29, [x0, #0x6]"),
        (
            load(0, Opcode::Broadcast { size: 3 }, Memory(31, 0x1008)),
            "add x16, sp, #0x1, lsl #12; add x16, x16, #0x8; ld1r {v29.2d}, [x16]",
        ),
        (load(0, Opcode::LoadLane { size: 2, lane: 3 }, Memory(4, 0)), "ld1 {v29.s}[3], [x4]"),
        (load(0, Opcode::extend(true, 0).half(0), Register(5)), "ushll v29.8h, v5.8b, #0x0"),
        (load(0, Opcode::misc(false, 1, 0b10111), Register(5)), "fcvtl2 v29.2d, v5.4s"),
        (
            store(Opcode::StoreLane { size: 3, lane: 1 }, Memory(4, -8)),
            "sub x16, x4, #0x8; st1 {v7.d}[1], [x16]",
        ),
        (store(Opcode::StoreLane { size: 0, lane: 0 }, Memory(4, 3)), "str b7, [x4, #0x3]"),
        (of_two(Opcode::SELECT), "bsl v1.16b, v2.16b, v30.16b"),
        (of_two(Opcode::LONG_PRODUCT.half(0)), "umull v1.2d, v2.2s, v30.2s"),
        (of_two(Opcode::look_up(false)), "tbl v1.16b, {v2.16b}, v30.16b"),
        (of_two(Opcode::look_up(true)), "tbx v1.16b, {v2.16b}, v30.16b"),
        (of_two(Opcode::extract(8)), "ext v1.16b, v2.16b, v30.16b, #0x8"),
        (of_two(Opcode::permute(3, 0b111)), "zip2 v1.2d, v2.2d, v30.2d"),
    ]);
}

#[test]
fn general_instructions_take_any_number_and_jumps_any_distance() {
    let general = |instruction| listing(0, |it| it.general(instruction));
    let back = |start| {
        listing(start, |it| {
            let jump = it.jump(Condition::CountDown { left: Register(2), step: 4, need: 5000 });
            it.aim(jump, 0);
        })
    };
    assert_all([
        (
            general(General::Add(Memory(31, 72), 1 << 40)),
            "ldr x17, [sp, #0x48]; mov x16, #0x10000000000; add x17, x17, x16; str x17, [sp, #0x48]",
        ),
        (
            general(General::AddProduct(Register(1), 10, -3)),
            "mov x16, #0xfffffffffffffffd; madd x1, x10, x16, x1",
        ),
        (general(General::Divide(8)), "asr x9, x9, #0x3"),
        (
            general(General::Divide(3)),
            "mov x16, #0x2; and x17, x16, x9, asr #63; sub x9, x9, x17; add x16, x16, #0x1; sdiv x9, x9, x16",
        ),
        (general(General::Min(11, 9)), "cmp x11, x9; csel x11, x11, x9, lt"),
        (general(General::ClearIfNegative(11, 9)), "bic x11, x11, x9, asr #63"),
        (
            general(General::BitsOfMask { bits: 10, mask: 3, wide: true }),
            "mov w10, v3.s[0]; and w10, w10, #0x1; mov w17, v3.s[2]; bfi w10, w17, #0x1, #0x1",
        ),
        (general(General::Prefetch(Memory(11, 64))), "prfm pldl2keep, [x11, #0x40]"),
        (back(64), "sub x2, x2, #0x4; mov x16, #0x1388; cmp x2, x16; b.ge $-0x4c; nop"),
        (back(1 << 21), "sub x2, x2, #0x4; mov x16, #0x1388; cmp x2, x16; b.lt $+0x8; b $-0x200010"),
    ]);
}

#[test]
fn whole_kernels_decode_and_leave_the_systems_registers_alone() {
    let mut compiler = Compiler::default();
    for seed in 0..300 {
        let Case { nest, counts, .. } = Case::random(seed, &Profile::default());
        compiler.add(
            &nest,
            &Setup { instruction_set: Neon, generate_code: true, counters: &counts, serial: false },
        );
    }
    assert!(compiler.generator.entries.len() > 100);
    for text in compiler.generator.code.chunks(4).filter(|word| *word != [0; 4]).map(decode) {
        let mut names = text.split(|letter: char| !letter.is_ascii_alphanumeric());
        let number = |name: &str| name.strip_prefix(['x', 'w'])?.parse::<u8>().ok();
        assert!(names.all(|name| !matches!(number(name), Some(18 | 19 | 24..))), "{text}");
    }
}
