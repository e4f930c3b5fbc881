//! Bools and narrow integers: sums that never wrap, copies that keep their type, and shifts.

use einfach::nn;
use einfach::prelude::*;

use crate::check::*;

#[test]
fn sums_of_narrow_integers_give_i32() {
    for (dtype, cell) in [
        (DType::Bool, 1.0),
        (DType::U8, 255.0),
        (DType::I8, -128.0),
        (DType::U16, 999.0),
        (DType::I16, -999.0),
    ] {
        let (x, at) = (typed(&[cell; 300], &[300], dtype), vector(&[0; 300]));
        let sums = [
            (x.sum(), 300.0 * cell),
            (einsum("i;i=>", (&x, &x)), 300.0 * cell * cell),
            (x.with_shape("_ ->").apply(&x), 300.0 * cell * cell),
            (outer_sum("i;i=>", (&x, &x)), 600.0 * cell),
            (select_by("i;i;i=>", (&x, &x, &x)), 300.0 * cell),
            (einmap("i=>", &x, |cell| cell), 300.0 * cell),
            (l1_norm("i=>", &x), 300.0 * cell.abs()),
            (sum_of_squares("i=>", &x), 300.0 * cell * cell),
            (cumsum("i", &x).slice(s![-1]), 300.0 * cell),
            (take("[v]; s =>", &x, at), 300.0 * cell),
            (product("i=>", x.slice(s![..3])), cell.powi(3)),
        ];
        for (case, (sum, wanted)) in sums.into_iter().enumerate() {
            assert_eq!(sum.item::<i32>().map(f64::from).unwrap(), wanted, "case {case} in {dtype}");
        }
    }
    assert_cells(&tropical("i;i=>i", (vector(&[200u8, 0]), vector(&[100u8, 5]))), &[300.0, 5.0]);
    assert_cells(
        &min_plus("i;i=>i", (vector(&[100i8, 127]), vector(&[100i8, -5]))),
        &[200.0, i32::MAX.into()],
    );
    assert_cells(&tropical("i;i=>", (vector(&[0u32]), vector(&[5u32]))), &[5.0]);
}

#[test]
fn a_sum_that_overflows_says_to_cast() {
    let (large, words) = (vector(&[u16::MAX; 2]), ["overflows i32", "cast"]);
    assert_refused(einsum("i;i=>", (&large, &large)), &[&(2 * 65535u64.pow(2)).to_string(), "cast"]);
    assert_refused(sum_of_squares("i=>", &large), &words);
    assert_refused(product("i=>", &large), &words);
    assert_refused(full([40_000], u16::MAX, DType::U16).to(&DEVICE).sum(), &words);
    assert_refused(cumsum("i", vector(&[i16::MIN; 70_000])), &words);
    assert_refused(ones([1 << 16, 1 << 16], DType::Bool).to(&DEVICE).sum(), &words);
    // 2⁶⁴ is 0 in i64 too.
    assert_refused(product("i=>", vector(&[2u8; 64])), &words);
    assert_cells(&einsum("i;i=>", (vector(&[i16::MAX, i16::MAX]), vector(&[i16::MAX, -i16::MAX]))), &[0.0]);
}

#[test]
fn only_sums_that_could_overflow_are_checked() {
    let is_checked = |length: usize| {
        let x = zeros([length], DType::U8);
        jit(|x: Tensor| einsum("i;i=>", (&x, &x))).program(&x).unwrap().explain().contains("overflows")
    };
    assert_eq!([33_025, 33_026].map(is_checked), [false, true]);
}

#[test]
fn integers_that_are_written_into_a_table_must_fit() {
    let (table, at) = (vector(&[250u8, 0]), vector(&[0, 0]));
    assert_eq!(put_add("[v]; s; s", &table, &at, vector(&[-100, 105])).to_vec::<u8>().unwrap(), [255, 0]);
    assert_refused(put_add("[v]; s;", &table, &at, 3), &["256", "u8"]);
    assert_refused(put("[v]; s; s", &table, &at, vector(&[1, 300])), &["300", "u8"]);
    assert_refused(put("[v]; s;", &table, &at, 300), &["300", "u8"]);
    assert_refused(table.with_slice(s![0], vector(&[-1]).sum()), &["-1", "u8"]);
    assert_refused(concat("i; i => i", (&table, &table)), &["500", "u8"]);

    let (bytes, mut dot) = (ndarray::array![200u8], ndarray::arr0(0u8));
    let outcome =
        einfach::Einsum::new("i;i=>").unwrap().run_into(&[bytes.view(), bytes.view()], dot.view_mut());
    assert!(outcome.unwrap_err().message().contains("40000"));
}

#[test]
fn moving_cells_keeps_their_type() {
    let mask = data(&[true, true, false, true], &[2, 2]);
    let specs = ["ij=>ji", "ii=>i", "i, j => (i, j)", "0j=>j", "i, j => i^1, j, k:2", "o+k:2, j => o, k, j"];
    for dtype in [DType::Bool, DType::U8] {
        for spec in specs {
            let moved = einsum(spec, mask.cast(dtype));
            assert_eq!(moved.dtype().unwrap(), dtype, "{spec}");
            assert_cells(&moved, &values(&einsum(spec, mask.cast(DType::F32))));
        }
    }
    assert_cells(&!einsum("ij=>ji", &mask), &[0.0, 1.0, 0.0, 0.0]);
    assert_eq!(einsum("o, k => o+k", &mask).to_vec::<i32>().unwrap(), [1, 1, 1]);
    assert_eq!(sum("ij=>ji", &mask).dtype().unwrap(), DType::I32);
}

#[test]
fn a_shift_by_the_width_moves_every_bit_out() {
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_integer()) {
        let (width, is_signed) = (8.0 * dtype.size() as f64, dtype.is_signed_integer());
        let far = typed(&[width, width + 1.0, if is_signed { -1.0 } else { INF }], &[3], dtype);
        let [ones, negative] = [1.0, -8.0].map(|cell| typed(&[cell; 3], &[3], dtype));
        assert_cells(&(&ones << &far), &[0.0; 3]);
        assert_cells(&(&ones >> &far), &[0.0; 3]);
        assert_cells(&(negative >> &far), &[if is_signed { -1.0 } else { 0.0 }; 3]);
        assert_cells(&(ones << (width as i64 - 2)), &[2f64.powf(width - 2.0); 3]);
    }
}

#[test]
fn losses_of_integers_are_computed_as_floats() {
    let (a, b) = (vector(&[10u8]), vector(&[200u8]));
    assert_cells(&nn::l1_loss(&a, &b), &[190.0]);
    assert_cells(&nn::mse_loss(&a, &b), &[36100.0]);
    assert_cells(&nn::huber_loss(&vector(&[i32::MAX]), &vector(&[i32::MIN]), 1.0), &[4294967294.5]);
    assert_close(
        &nn::binary_cross_entropy_with_logits(&vector(&[0u8]), &vector(&[true])),
        &[2f64.ln()],
        1e-15,
    );
}
