//! The instructions on general registers.

use super::{assemble, text};
use crate::InstructionSet::{self, Avx2, Avx512};
use crate::cpu::loops::generate::assembler::General::*;
use crate::cpu::loops::generate::assembler::Location::{Memory, Register};
use crate::cpu::loops::generate::assembler::{Assembler, Condition, General, StackFrame};
use crate::cpu::loops::generate::target::Encode;

const NAMES: [&str; 16] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
    "r15",
];

#[track_caller]
fn check_code(set: InstructionSet, write: impl FnOnce(&mut Assembler), expected: &str) {
    assert_eq!(Vec::from_iter(assemble(set, write).iter().map(text)).join("; "), expected);
}

#[track_caller]
fn check(instruction: General, expected: &str) {
    check_code(Avx2, |assembler| assembler.general(instruction), expected);
}

#[test]
fn every_pair_of_registers() {
    for ((a, x), (b, y)) in
        (0..).zip(NAMES).flat_map(|first| (0..).zip(NAMES).map(move |other| (first, other)))
    {
        check(Copy(Register(a), Register(b)), &format!("mov {x},{y}"));
        check(Copy(Register(a), Memory(b, 0)), &format!("mov {x},qword[{y}]"));
        check(Copy(Memory(a, -128), Register(b)), &format!("mov qword[{x}-80h],{y}"));
        check(
            Copy(Memory(a, 127), Memory(b, 128)),
            &format!("mov rax,qword[{y}+80h]; mov qword[{x}+7Fh],rax"),
        );
        check(Subtract(a, b), &format!("sub {x},{y}"));
        check(Max(a, b), &format!("cmp {x},{y}; cmovl {x},{y}"));
        check(Min(a, b), &format!("cmp {x},{y}; cmovg {x},{y}"));
        check(ClearIfNegative(a, b), &format!("cmp {y},0h; mov rax,0h; cmovl {x},rax"));
        check(AddProduct(Register(a), b, 3), &format!("mov rax,3h; imul rax,{y}; add {x},rax"));
        for (size, load, width, register) in [
            (1, "movzx eax", "byte", "al"),
            (2, "movzx eax", "word", "ax"),
            (4, "mov eax", "dword", "eax"),
            (8, "mov rax", "qword", "rax"),
        ] {
            let expected = format!("{load},{width}[{y}+8h]; mov {width}[{x}-1000h],{register}");
            check(CopyCell(Memory(a, -4096), Memory(b, 8), size), &expected);
            for (step, multiply, index) in [(4, "", "rax*4"), (12, "imul rax,rax,0Ch; ", "rax")] {
                let copy =
                    CopyShiftedCell { to: Memory(4, 0), from: (b, 8), position: Memory(a, 0), step, size };
                let loads = format!("mov eax,dword[{x}]; {multiply}{load},{width}[{y}+{index}+8h]");
                check(copy, &format!("{loads}; mov {width}[rsp],{register}"));
            }
        }
    }
}

#[test]
fn numbers_of_every_size() {
    // A large number passes through `rax`.
    for (number, name) in (0..).zip(NAMES).skip(1) {
        check(Negate(number), &format!("neg {name}"));
        check(Prefetch(Memory(number, 384)), &format!("prefetcht1 byte[{name}+180h]"));
        for (place, x) in [(Register(number), name.into()), (Memory(number, 8), format!("qword[{name}+8h]"))]
        {
            check(Set(place, i32::MAX.into()), &format!("mov {x},7FFFFFFFh"));
            check(Set(place, 1 << 31), &format!("mov rax,80000000h; mov {x},rax"));
            check(Add(place, i32::MIN.into()), &format!("add {x},0FFFFFFFF80000000h"));
            check(Add(place, -1 << 40), &format!("mov rax,0FFFFFF0000000000h; mov rax,rax; add {x},rax"));
        }
    }
    check(Divide(1), "");
    check(Divide(8), "sar rax,3h");
    check(
        Divide(7),
        "push rcx; push rdx; mov rcx,7h; cqo; idiv rcx; sar rdx,3Fh; add rax,rdx; pop rdx; pop rcx",
    );
}

#[test]
fn the_first_lane_of_every_vector() {
    for (set, vector) in (0..32).map(|it| (Avx512, it)).chain((0..16).map(|it| (Avx2, it))) {
        let write = |assembler: &mut Assembler| assembler.general(FirstLane { to: 1, vector });
        check_code(set, write, &format!("vmovd ecx,xmm{vector}"));
    }
}

#[test]
fn the_bits_of_every_mask() {
    for mask in 0..16 {
        check(BitsOfMask { bits: 1, mask, wide: false }, &format!("vmovmskps ecx,ymm{mask}"));
        // The encoder sets `W` for wide lanes, which here only widens the result.
        check(BitsOfMask { bits: 1, mask, wide: true }, &format!("vmovmskpd rcx,ymm{mask}"));
    }
    for (mask, wide) in (1..8).flat_map(|mask| [(mask, false), (mask, true)]) {
        let write = |assembler: &mut Assembler| assembler.general(BitsOfMask { bits: 1, mask, wide });
        check_code(Avx512, write, &format!("kmovw ecx,k{mask}"));
    }
}

#[test]
fn jumps_go_where_they_are_aimed() {
    let left = Register(13);
    for (condition, expected) in [
        (Condition::Always, "jmp"),
        (Condition::Below(Memory(4, 72), 4), "cmp qword[rsp+48h],4h; jl"),
        (Condition::CountDown { left, step: 8, need: 1 }, "sub r13,8h; jg"),
        (Condition::CountDown { left, step: 8, need: 8 }, "sub r13,8h; cmp r13,8h; jge"),
        (Condition::BitIsClear(1, 15), "test ecx,8000h; je"),
    ] {
        for position in [0, 0x12345] {
            let write = |assembler: &mut Assembler| {
                let jump = assembler.jump(condition);
                assembler.aim(jump, position);
            };
            check_code(Avx2, write, &format!("{expected} {position:X}h"));
        }
    }
}

#[test]
fn a_kernel_restores_what_system_v_preserves_and_touches_every_page_of_its_frame() {
    let homes = Vec::from_iter(Assembler::HOMES.iter().copied().map(Some));
    let frame = StackFrame { bytes: 4160, spare: Memory(4, 64), homes: &homes, streams: true };
    check_code(
        Avx2,
        |assembler| assembler.prologue(&frame, 2),
        "push rbx; push rbp; push r12; push r13; push r14; push r15; mov rdx,rsp; and rsp,0FFFFFFFFFFFFFFC0h; \
         sub rsp,800h; mov qword[rsp],rdx; sub rsp,800h; mov qword[rsp],rdx; sub rsp,40h; mov qword[rsp],rdx; \
         mov qword[rsp+40h],rdx; mov rdx,rdi",
    );
    check_code(
        Avx2,
        |assembler| assembler.epilogue(&frame),
        "sfence; mov rsp,qword[rsp+40h]; pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx; vzeroupper; ret",
    );
}
