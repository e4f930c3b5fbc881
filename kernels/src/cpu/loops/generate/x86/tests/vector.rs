//! Each vector instruction is the one that the manuals name.

use rustc_hash::FxHashSet;

use super::super::opcode::Opcode;
use super::operands::Usage;
use super::random_kernels;
use crate::DType::{self, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use crate::InstructionSet::{self, Avx2, Avx512};
use crate::cpu::loops::generate::blueprint::Traffic;
use crate::cpu::loops::generate::builder::{Builder, Pool};
use crate::cpu::loops::generate::instruction::{Address, Class, Instruction, Item, Value, Vector, is_wide};
use crate::cpu::loops::generate::lower::lower;
use crate::cpu::loops::generate::memory::{Cells, Lanes};
use crate::cpu::loops::generate::target::{Arithmetic, Describe};
use crate::cpu::loops::lane_term::{LaneTerm, Step};
use crate::ir::{Binary, Compare, Unary, Val};

/// Every usage that the instructions of one set have, and the names that are expected of them.
struct Survey {
    set: InstructionSet,
    usages: FxHashSet<Usage>,
    names: FxHashSet<&'static str>,
}

impl Survey {
    /// `names` has a word for each case. Where AVX-512 differs from AVX2, its words follow a `|`.
    /// A word is mnemonics, joined by `+`, which `pick` must make from two values. `-` skips a case.
    #[track_caller]
    fn check<T: Copy, R>(
        &mut self,
        cases: &[T],
        names: &'static str,
        pick: impl Fn(&mut Builder, T, Value, Value) -> R,
    ) {
        let (avx2, avx512) = names.split_once('|').unwrap_or((names, names));
        let (words, lanes) = if self.set == Avx512 { (avx512, 16) } else { (avx2, 8) };
        assert_eq!(words.split_whitespace().count(), cases.len());
        for (&case, word) in cases.iter().zip(words.split_whitespace()).filter(|&(_, word)| word != "-") {
            let mut pool = Pool::default();
            let mut builder = Builder::new(self.set, lanes, &mut pool);
            let [a, b] = [2, 3].map(|bits| builder.splat(bits, false));
            pick(&mut builder, case, a, b);
            let usages = Usage::all(&builder.close()[2..]);
            let found = Vec::from_iter(usages.iter().map(|usage| usage.name(self.set)));
            assert!(
                word.split('+').all(|name| found.iter().any(|it| it == name)),
                "{word} is not in {found:?}"
            );
            self.usages.extend(usages);
            self.names.extend(word.split('+'));
        }
    }

    fn arithmetic(&mut self) {
        use {Binary::*, Unary::*};
        for (op, names) in [
            (Add, "vaddps vaddpd vpaddd vpaddd vpaddq vpaddq"),
            (Sub, "vsubps vsubpd vpsubd vpsubd vpsubq vpsubq"),
            (
                Mul,
                "vmulps vmulpd vpmulld vpmulld vpmuludq vpmuludq | vmulps vmulpd vpmulld vpmulld vpmullq vpmullq",
            ),
            (Div, "vdivps vdivpd vdivpd - - - | vdivps vdivpd vdivpd vdivpd - -"),
            (
                Max,
                "vmaxps+vcmpunordps vmaxpd+vcmpunordpd vpmaxsd vpmaxud vpcmpgtq vpcmpgtq |
                 vmaxps+vcmpunordps vmaxpd+vcmpunordpd vpmaxsd vpmaxud vpmaxsq vpmaxuq",
            ),
            (
                Min,
                "vminps vminpd vpminsd vpminud vpcmpgtq vpcmpgtq | vminps vminpd vpminsd vpminud vpminsq vpminuq",
            ),
            (Shl, "- - vpsllvd vpsllvd vpsllvq vpsllvq"),
            (Shr, "- - vpsravd vpsrlvd vpsrlvq vpsrlvq | - - vpsravd vpsrlvd vpsravq vpsrlvq"),
            (MulHigh, "- - - vpmuludq+vpandn - - | - - - vpmuludq+vpandnd - -"),
        ] {
            self.check(&[F32, F64, I32, U32, I64, U64], names, |builder, dtype, a, b| {
                builder.binary(op, dtype, a, b)
            });
        }
        self.check(&[And, Or, Xor], "vpand vpor vpxor | vpandd vpord vpxord", |it, op, a, b| {
            it.binary(op, I64, a, b)
        });
        self.check(&[And, Or, Xor], "vpand vpor vpxor | kandw korw kxorw", |it, op, a, b| {
            it.binary(op, Bool, a, b)
        });
        self.check(&[Bool], "vpxor | knotw", |it, dtype, a, _| it.unary(Not, dtype, a));
        self.check(&[F32, F64], "vsqrtps vsqrtpd", |it, dtype, a, _| it.unary(Sqrt, dtype, a));
        for op in [Round, Floor, Ceil, Trunc] {
            let names = "vroundps vroundpd | vrndscaleps vrndscalepd";
            self.check(&[F32, F64], names, |it, dtype, a, _| it.unary(op, dtype, a));
        }
        let names = "vfmadd231ps+vfmadd213ps+vfmadd132ps vfmadd231pd+vfmadd213pd+vfmadd132pd";
        self.check(&[false, true], names, |it, wide, a, b| it.fma(wide, a, b, a));
        self.check(&[F32, F64], "- - | vscalefps vscalefpd", |it, dtype, a, _| {
            it.step(&LaneTerm::default(), &Step::Scale([Val(0); 3]), dtype, &|_| {
                Vector::build(is_wide(dtype), |_| a)
            })
        });
        self.check(&[F32], "vperm2f128+vpshufd | vshuff64x2+vpshufd", |it, dtype, a, _| {
            it.fold_lanes(Add, dtype, a)
        });
        self.check(&[false, true], "vunpcklps+vunpckhps vunpcklpd+vunpckhpd", |it, wide, a, b| {
            it.interleave(wide, a, b)
        });
    }

    fn masks(&mut self) {
        use Compare::*;
        let cases = [
            (Eq, false),
            (Ne, true),
            (Ne, false),
            (Eq, true),
            (Lt, false),
            (Lt, true),
            (Le, false),
            (Le, true),
        ];
        for (dtype, names) in [
            (F32, "vcmpeqps vcmpeqps vcmpneqps vcmpneqps vcmpltps vcmpnltps vcmpleps vcmpnleps"),
            (F64, "vcmpeqpd vcmpeqpd vcmpneqpd vcmpneqpd vcmpltpd vcmpnltpd vcmplepd vcmpnlepd"),
            (
                I32,
                "vpcmpeqd - - - vpcmpgtd - - - | vpcmpeqd - vpcmpneqd - vpcmpltd vpcmpnltd vpcmpled vpcmpnled",
            ),
            (
                I64,
                "vpcmpeqq - - - vpcmpgtq - - - | vpcmpeqq - vpcmpneqq - vpcmpltq vpcmpnltq vpcmpleq vpcmpnleq",
            ),
            (
                U32,
                "- - - - vpcmpgtd - - - | vpcmpequd - vpcmpnequd - vpcmpltud vpcmpnltud vpcmpleud vpcmpnleud",
            ),
            (
                U64,
                "- - - - vpcmpgtq - - - | vpcmpequq - vpcmpnequq - vpcmpltuq vpcmpnltuq vpcmpleuq vpcmpnleuq",
            ),
        ] {
            self.check(&cases, names, |it, (op, negated), a, b| it.compare(op, negated, dtype, a, b));
        }
        let widths = [false, true];
        self.check(&widths, "vblendvps vblendvps | vblendmps vblendmpd", |it, wide, a, b| {
            it.select(wide, a, a, b)
        });
        self.check(&widths, "vpand vpand | vmovups vmovupd", |it, wide, a, b| it.keep(wide, a, b));
        self.check(&widths, "vmovups vmovups | kmovw kmovw", |it, wide, _, _| it.mask(5, wide));
        self.check(&widths, "vpmovsxdq vshufps+vpermq | kshiftrw kunpckbw", |it, wide, a, _| {
            it.resize_mask(Vector::build(wide, |_| a))
        });
        self.check(&[F32, F64, I32, I64], "- - - - | vaddps vaddpd vpaddd vpaddq", |it, dtype, a, b| {
            it.add_where(dtype, a, a, b)
        });
    }

    fn casts(&mut self) {
        for (from, names) in [
            (
                F32,
                "- vcvtps2pd+vextractf128 vcvttps2dq - - - |
                 - vcvtps2pd+vextractf64x4 vcvttps2dq vcvttps2udq vcvttps2qq vcvttps2uqq",
            ),
            (
                F64,
                "vcvtpd2ps+vinsertf128 - vcvttpd2dq - - - |
                 vcvtpd2ps+vinsertf64x4 - vcvttpd2dq vcvttpd2udq vcvttpd2qq vcvttpd2uqq",
            ),
            (I32, "vcvtdq2ps vcvtdq2pd - - vpmovsxdq vpmovsxdq"),
            (U32, "vcvtdq2ps - - - vpmovzxdq vpmovzxdq | vcvtudq2ps vcvtudq2pd - - vpmovzxdq vpmovzxdq"),
            (I64, "- - vshufps vshufps - - | vcvtqq2ps vcvtqq2pd vpmovqd vpmovqd - -"),
            (U64, "- - vshufps vshufps - - | vcvtuqq2ps vcvtuqq2pd vpmovqd vpmovqd - -"),
        ] {
            self.check(&[F32, F64, I32, U32, I64, U64], names, |builder, to, a, _| {
                builder.cast(Vector::build(is_wide(from), |_| a), from, to)
            });
        }
        self.check(&[()], "vcvtps2ph+vcvtph2ps", |builder, (), a, _| builder.round_to_half(a));
    }

    fn moves(&mut self) {
        let cells = |dtype: DType, apart: i64, traffic| Cells {
            shift: None,
            cursor: 0,
            offset: 0,
            stride: apart * dtype.size() as i64,
            dtype,
            depth: 0,
            traffic,
        };
        let lanes = |builder: &Builder, fewer: usize| Lanes { count: builder.lanes - fewer, mask: None };
        // How far apart the cells are, how many lanes do not exist, and the loads and the stores.
        for (apart, fewer, loads, stores) in [
            (
                1,
                0,
                "vpmovsxbd vpmovzxbd vpmovsxwd vpmovzxwd vcvtph2ps vmovups vmovupd",
                "vpshufb+vpermd+vmovq vmovq vmovups vmovups vcvtps2ph vmovups vmovupd |
              vpmovdb vpmovdb vpmovdw vpmovdw vcvtps2ph vmovups vmovupd",
            ),
            (
                1,
                1,
                "- - - - - vmaskmovps vmaskmovps | vpmovsxbd vpmovzxbd vpmovsxwd vpmovzxwd vcvtph2ps vmovups vmovupd",
                "- - - - - vmovups+vmovlps+vextractps vmovlps | vpmovdb vpmovdb vpmovdw vpmovdw vcvtps2ph vmovups vmovupd",
            ),
            (2, 0, "- - - - - vpermd vpermd", "- - - - - - - | - - - - - vpermd vpermd"),
            (
                0,
                0,
                "vpbroadcastd vpbroadcastd vpbroadcastd vpbroadcastd vpbroadcastd vpbroadcastd vpbroadcastq",
                "- - - - - - -",
            ),
        ] {
            let dtypes = [I8, U8, I16, U16, F16, F32, F64];
            self.check(&dtypes, loads, |it, dtype, _, _| {
                it.load(cells(dtype, apart, Traffic::Plain), lanes(it, fewer), true)
            });
            self.check(&dtypes, stores, |it, dtype, a, _| {
                it.save(
                    cells(dtype, apart, Traffic::Plain),
                    lanes(it, fewer),
                    Vector::build(is_wide(dtype), |_| a),
                )
            });
        }
        self.check(&[F32], "vmovntps", |it, dtype, a, _| {
            it.save(cells(dtype, 1, Traffic::Streaming), lanes(it, 0), Vector::Narrow(a))
        });
        self.check(&[F32], "vmovups+vinsertf128 | vmovups+vinsertf32x4", |it, dtype, _, _| {
            it.load_records(cells(dtype, 100, Traffic::Plain), it.lanes, 4)
        });
        self.check(&[F32], "vshufps+vextractf128 | vshufps+vextractf32x4", |it, dtype, a, b| {
            it.save_records(cells(dtype, 3, Traffic::Plain), it.lanes, &[a, b, a].map(Vector::Narrow))
        });
        self.check(&[F32, F64], "vextractps vmovlps", |it, dtype, a, _| {
            let (one, value) = (Lanes { count: 1, mask: None }, Vector::build(is_wide(dtype), |_| a));
            it.save(cells(dtype, 1, Traffic::Plain), one, value)
        });
        self.check(&[Class::Vector, Class::Mask], "vmovups - | vmovups kmovw", |it, class, a, _| {
            it.of_one(Opcode::copy(class), a);
            it.store(Instruction::of_one(Opcode::store(class), Address::Stack(0)).and_third(a));
        });
    }
}

#[test]
fn every_opcode_has_its_name_and_takes_every_register_and_address() {
    for set in [Avx2, Avx512] {
        let mut survey = Survey { set, usages: FxHashSet::default(), names: FxHashSet::default() };
        survey.arithmetic();
        survey.masks();
        survey.casts();
        survey.moves();
        // These show any opcode or usage that the lists above lack.
        for blueprint in random_kernels(set).entries.keys() {
            survey.usages.extend(Usage::all(&lower(blueprint, &mut Pool::default()).items));
        }
        for usage in survey.usages {
            assert!(survey.names.contains(&*usage.name(set)), "nothing expects {} of {set}", usage.name(set));
            usage.check_operands(set);
        }
    }
}

#[test]
fn every_form_of_a_multiply_add_multiplies_the_same_two_operands() {
    let [a, b, c] = [1, 2, 3].map(Value);
    let fma = Instruction::of_two(Opcode::fma(false), a, b).tied_to(c);
    let retied = [(a, true), (a, false), (b, true), (b, false)]
        .map(|(spent, in_register)| Opcode::retie(fma, |value| value == spent, |_| in_register).unwrap());
    for instruction in retied.into_iter().chain([fma]) {
        // The digits of the mnemonic are the positions of the two factors, and then of what is added.
        let operands =
            [instruction.third, instruction.first, instruction.operands().nth(1)].map(Option::unwrap);
        let name = Usage::all(&[Item::Vector(instruction, instruction.third)]).pop().unwrap().name(Avx2);
        let order =
            Vec::from_iter(name.chars().filter_map(|digit| Some(operands[digit.to_digit(10)? as usize - 1])));
        assert!(order == [a, b, c] || order == [b, a, c], "{name} has {operands:?}");
    }
}
