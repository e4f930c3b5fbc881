//! Small inputs on which tensor libraries tend to go wrong, each with its neighbours.

use einfach::Options;
use einfach::prelude::*;
use ndarray::{Array, array};

use crate::check::*;

const FLOATS: [DType; 4] = [DType::F32, DType::F64, DType::F16, DType::BF16];

fn filled(dims: &[usize], dtype: DType) -> Tensor {
    ones(dims, dtype).eval().unwrap().to(&DEVICE)
}

#[test]
fn a_repeated_label_walks_the_diagonal() {
    for dtype in FLOATS {
        let x = typed(&Vec::from_iter((0..12).map(f64::from)), &[2, 2, 3], dtype);
        let diagonal = einsum("iij=>ij", &x);
        assert_cells(&diagonal, &[0.0, 1.0, 2.0, 9.0, 10.0, 11.0]);
        assert_cells(&diagonal.sum().grad(&x), &[1.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0]);
    }
    assert_cells(&einsum("i=>ii", vector(&[1, 2])), &[1.0, 0.0, 0.0, 2.0]);
    assert_cells(&einsum("iii=>", data(&[1, 2, 3, 4, 5, 6, 7, 8], &[2, 2, 2])), &[9.0]);
}

#[test]
fn an_empty_axis_sums_to_zeros() {
    for dtype in [DType::F32, DType::F16, DType::I64] {
        let (a, b) = (filled(&[2, 0], dtype), filled(&[0, 3], dtype));
        let product = einsum("ij;jk=>ik", (&a, &b));
        assert_shape(&product, "2,3");
        assert_cells(&product, &[0.0; 6]);
        assert_cells(&einsum("jk;ij=>j", (&b, &a)), &[]);
    }
    let (a, b) = (filled(&[0, 2], DType::F32), filled(&[2, 3], DType::F32));
    assert_cells(&einsum("ij;jk=>ik", (&a, &b)).sum().grad(&b), &[0.0; 6]);
    for empty in
        [softmax("_j", &a), softmax("i_", &a), cumsum("i_", &a), sort("i_", &a), exp(&a), argmax("_j", &a)]
    {
        assert_cells(&empty, &[]);
    }
}

#[test]
fn size_one_does_not_broadcast_under_a_label() {
    let (one, three) = (floats(&[2.0]), floats(&[1.0, 2.0, 3.0]));
    for result in [einsum("i;i=>i", (&one, &three)), tropical("i;i=>", (&one, &three))] {
        let error = result.eval().unwrap_err();
        assert_eq!(error.label(), Some("i"), "{error}");
        assert!(matches!(error.sizes(), Some([1, 3] | [3, 1])), "{error}");
    }
    assert_cells(&(one * three), &[2.0, 4.0, 6.0]);
}

#[test]
fn an_ellipsis_may_be_empty() {
    let dot = einsum("...i;...i=>...", (floats(&[1.0, 2.0]), floats(&[3.0, 4.0])));
    assert_shape(&dot, "");
    assert_cells(&dot, &[11.0]);
    let dots = einsum("...i;...i=>...", [(); 2].map(|()| filled(&[2, 3, 4], DType::F32)));
    assert_shape(&dots, "2,3");
    assert_cells(&dots, &[4.0; 6]);
}

#[test]
fn many_operands_find_an_order() {
    let shear = data(&[1.0f32, 1.0, 0.0, 1.0], &[2, 2]);
    let spec = "ab;bc;cd;de;ef;fg;gh;hi;ij;jk;kl;lm=>am";
    assert_cells(&einsum(spec, vec![&shear; 12]), &[1.0, 12.0, 0.0, 1.0]);
    assert_cells(&tropical(spec, vec![&shear; 12]), &[12.0, 12.0, 11.0, 12.0]);
    let links: Vec<String> = (0..100).map(|link| format!("x{link}, x{}", link + 1)).collect();
    assert_cells(
        &einsum(format!("{} => x0, x100", links.join("; ")), vec![&shear; 100]),
        &[1.0, 100.0, 0.0, 1.0],
    );
}

#[test]
fn a_view_reads_as_its_dense_copy() {
    let (digits, places) = (array![1.0f32, 2.0, 3.0], floats(&[1.0, 10.0, 100.0]));
    let viewed = Tensor::from(digits.slice(s![..;-1])).to(&DEVICE);
    let owned = Tensor::from(digits.clone().slice_move(s![..;-1])).to(&DEVICE);
    for reversed in [viewed, owned, Tensor::from(digits).to(&DEVICE).slice(s![..;-1])] {
        assert_cells(&einsum("i;i=>", (reversed, &places)), &[123.0]);
    }
    let columns = Array::from_iter(0..12)
        .into_shape_with_order((3, 4))
        .unwrap()
        .reversed_axes()
        .slice_move(s![1..;2, ..]);
    assert_cells(&cumsum("_j", Tensor::from(columns).to(&DEVICE)), &[1.0, 6.0, 15.0, 3.0, 10.0, 21.0]);
}

#[test]
fn nan_wins_a_max_and_a_min_wherever_it_sits() {
    for (length, dtype) in [3, 17, 64, 1001].into_iter().zip([DType::F32, DType::F16, DType::F64, DType::F32])
    {
        // Row i holds its NaN at position i.
        let cells =
            (0..length * length).map(|at| if at / length == at % length { NAN } else { (at % 7) as f64 });
        let x = typed(&cells.collect::<Vec<_>>(), &[length, length], dtype);
        let flat = zeros([length, 2], dtype);
        for result in [einmax("ij=>i", &x), einmin("ij=>i", &x), einmax("ij=>j", &x), einmin("ij=>j", &x)] {
            assert_cells(&result, &vec![NAN; length]);
        }
        assert_cells(&tropical("ij;jk=>ik", (&x, &flat)), &vec![NAN; 2 * length]);
        assert_cells(&argmin("_j", &x), &Vec::from_iter((0..length).map(|at| at as f64)));
    }
    for x in [[NAN, 1.0, 2.0], [1.0, NAN, 2.0], [1.0, 2.0, NAN]].map(|cells| floats(&cells)) {
        assert_cells(
            &stack(Batch, [x.max(), x.min(), maximum(&x, 5).sum(), minimum(0, &x).sum(), relu(&x).sum()]),
            &[NAN; 5],
        );
    }
}

#[test]
fn an_empty_reduction_gives_its_neutral_value() {
    for dtype in FLOATS {
        let x = filled(&[2, 0], dtype);
        let reductions = [sum("ij=>i", &x), einmax("ij=>i", &x), einmin("ij=>i", &x), mean("ij=>i", &x)];
        let others = [
            product("ij=>i", &x),
            logsumexp("ij=>i", &x),
            variance("ij=>i", &x),
            sample_variance("ij=>i", &x),
        ];
        for (result, wanted) in
            reductions.iter().chain(&others).zip([0.0, -INF, INF, NAN, 1.0, -INF, NAN, NAN])
        {
            assert_cells(result, &[wanted; 2]);
        }
        assert_refused(argmax("_j", &x), &["argmax", "empty"]);
        assert_refused(argmin("ij", &x), &["argmin", "empty"]);
    }
    let x = filled(&[0], DType::I32);
    assert_cells(&stack(Batch, [x.max(), x.min()]), &[i32::MIN.into(), i32::MAX.into()]);
    assert_cells(&stack(Batch, [x.any(), x.all()]), &[0.0, 1.0]);
}

#[test]
fn ties_share_the_gradient_of_the_methods_and_each_gets_that_of_a_spec() {
    for dtype in FLOATS {
        let x = typed(&[7.0, 2.0, 7.0], &[3], dtype);
        assert_cells(&x.max().grad(&x), &[0.5, 0.0, 0.5]);
        assert_cells(&(-&x).min().grad(&x), &[-0.5, 0.0, -0.5]);
        assert_cells(&maximum(&x, 7).sum().grad(&x), &[0.5, 0.0, 0.5]);
        assert_cells(&minimum(&x, &x).sum().grad(&x), &[1.0; 3]);
        assert_cells(&einmax("i=>", &x).grad(&x), &[1.0, 0.0, 1.0]);
        assert_cells(&einmin("i=>", -&x).grad(&x), &[-1.0, 0.0, -1.0]);
        assert_cells(&einmax_first("i=>", &x).grad(&x), &[1.0, 0.0, 0.0]);
        assert_cells(&einmax("o=+k:3 => o", &x).sum().grad(&x), &[2.0, 0.0, 2.0]);
    }
}

#[test]
fn logsumexp_of_nothing_has_no_gradient() {
    for dtype in FLOATS {
        let x = typed(&[-INF; 3], &[3], dtype);
        for total in [logsumexp("i=>", &x), log_einsum("i;i=>", (&x, &x)), logaddexp(&x, &x).max()] {
            assert_cells(&total, &[-INF]);
            assert_cells(&total.grad(&x), &[0.0; 3]);
        }
    }
    assert_cells(&logsumexp("i=>", floats(&[INF, 0.0])), &[INF]);
}

#[test]
fn a_fully_masked_softmax_gives_zeros() {
    for dtype in FLOATS {
        let x = typed(&[-INF, -INF, 0.0, -INF], &[2, 2], dtype);
        let weights = typed(&[1.0, 2.0, 3.0, 4.0], &[2, 2], dtype);
        assert_cells(&softmax("_j", &x), &[0.0, 0.0, 1.0, 0.0]);
        assert_cells(&softmax("i_", &x), &[0.0, 0.0, 1.0, 0.0]);
        assert_cells(&(softmax("_j", &x) * &weights).sum().grad(&x), &[0.0; 4]);
        assert_cells(&log_softmax("_j", &x), &[-INF, -INF, 0.0, -INF]);
        let strictly_causal = softmax("_j", tril_by("ij", &weights, -1, -INF));
        assert_cells(&strictly_causal, &[0.0, 0.0, 1.0, 0.0]);
        assert_cells(&(strictly_causal * &weights).sum().grad(&weights), &[0.0, 0.0, 1.0, 0.0]);
    }
}

#[test]
fn a_branch_not_taken_adds_no_nan() {
    let x = floats(&[-1.0, 0.0, 4.0]);
    let guarded = |branch: Tensor| select(greater(&x, 0), branch, 0).sum().grad(&x);
    assert_cells(&guarded(sqrt(&x)), &[0.0, 0.0, 0.25]);
    assert_cells(&guarded(log(&x)), &[0.0, 0.0, 0.25]);
    assert_cells(&guarded(1.0 / &x), &[0.0, 0.0, -0.0625]);
    assert_close(&guarded(pow(&x, 0.5)), &[0.0, 0.0, 0.25], 1e-6);
    assert_cells(&guarded(sqrt(&x) * sqrt(&x)), &[0.0, 0.0, 1.0]);
    assert_cells(&select_by("i;i;=>", (greater(&x, 0), sqrt(&x), 0.0)).grad(&x), &[0.0, 0.0, 0.25]);
    let origin = floats(&[0.0, 0.0]);
    assert_cells(&l2_norm("i=>", &origin).grad(&origin), &[0.0, 0.0]);
}

#[test]
fn a_product_at_zero_differentiates_twice() {
    for dtype in [DType::F32, DType::F64] {
        let x = typed(&[0.0], &[], dtype);
        for y in [sin(&x) * sin(&x), &x * &x, square(&x), pow(&x, 2), einsum(";=>", (&x, &x))] {
            assert_cells(&y.grad(&x).grad(&x), &[2.0]);
        }
    }
}

#[test]
fn a_kink_has_no_gradient() {
    for dtype in FLOATS {
        let x = typed(&[-1.0, -0.0, 0.0, 1.0], &[4], dtype);
        assert_cells(&relu(&x).sum().grad(&x), &[0.0, 0.0, 0.0, 1.0]);
        assert_cells(&abs(&x).sum().grad(&x), &[-1.0, 0.0, 0.0, 1.0]);
        assert_cells(&l1_norm("i=>", &x).grad(&x), &[-1.0, 0.0, 0.0, 1.0]);
    }
}

#[test]
fn numbers_take_the_type_of_what_they_meet() {
    assert_eq!((vector(&[1]) / 1000.0).to_vec::<f32>().unwrap(), [0.001]);
    assert_close(&(sqrt(2.0) * vector(&[1.0f64])), &[std::f64::consts::SQRT_2], 1e-15);
    assert_close(&(exp(1.0) * vector(&[1.0f64])), &[std::f64::consts::E], 1e-15);
    assert_eq!((vector(&[200u8]) + 100).to_vec::<u8>().unwrap(), [44]);
}

#[test]
fn types_promote_by_kind_and_then_by_width() {
    use DType::*;
    let meet = |a, b| (zeros([1], a) + zeros([1], b)).dtype().ok();
    let table = [
        (Bool, U8, U8),
        (I64, F16, F16),
        (I8, I32, I32),
        (U8, I8, I16),
        (U32, I16, I64),
        (F16, BF16, F32),
        (F32, F64, F64),
    ];
    for (a, b, wanted) in table {
        assert_eq!((meet(a, b), meet(b, a)), (Some(wanted), Some(wanted)), "{a} with {b}");
    }
    assert_eq!(meet(U64, I8), None);
}

#[test]
fn pointwise_integers_and_wide_sums_wrap() {
    macro_rules! check {
        ($($int:ty),*) => {$(
            let (min, max) = (<$int>::MIN, <$int>::MAX);
            let read = |x: Tensor| x.to_vec::<$int>().unwrap();
            assert_eq!(read(vector(&[min, 7, -7]) / vector::<$int>(&[-1, 0, 2])), [min, 0, -3]);
            assert_eq!(read(vector(&[min, 7, -7]) % vector::<$int>(&[-1, 0, 2])), [0, 0, -1]);
            assert_eq!(read(vector(&[min, 7]) / -1), [min, -7]);
            assert_eq!(read(vector(&[min, 7]) / 0), [0, 0]);
            assert_eq!(read(vector(&[max]) + 1), [min]);
            assert_eq!(read(abs(-vector(&[min]))), [min]);
        )*};
    }
    check!(i8, i16, i32, i64);
    assert_eq!(vector(&[i32::MAX, 1]).sum().item::<i32>().unwrap(), i32::MIN);
    assert_eq!(vector(&[i64::MAX, 1]).sum().item::<i64>().unwrap(), i64::MIN);
    assert_eq!((vector(&[7u64, 0]) / vector(&[0u64, 1]) - 1).to_vec::<u64>().unwrap(), [u64::MAX; 2]);
}

#[test]
fn casts_to_integers_saturate() {
    for from in [DType::F32, DType::F64] {
        let x = typed(&[NAN, INF, -INF, 3e9, -1.9], &[5], from);
        assert_eq!(x.cast(DType::I32).to_vec::<i32>().unwrap(), [0, i32::MAX, i32::MIN, i32::MAX, -1]);
        assert_eq!(x.cast(DType::I64).to_vec::<i64>().unwrap(), [0, i64::MAX, i64::MIN, 3_000_000_000, -1]);
        assert_eq!(x.cast(DType::U32).to_vec::<u32>().unwrap(), [0, u32::MAX, 0, 3_000_000_000, 0]);
        assert_eq!(x.cast(DType::I8).to_vec::<i8>().unwrap(), [0, 127, -128, 127, -1]);
        assert_cells(&x.cast(DType::Bool), &[1.0; 5]);
    }
}

#[test]
fn any_type_casts_to_any_other() {
    for &from in DType::ALL {
        let x = typed(&[0.0, 1.0, 100.0], &[3], from);
        for (cast, &to) in
            DType::ALL.iter().map(|&to| x.cast(to)).collect::<Vec<_>>().eval().unwrap().iter().zip(DType::ALL)
        {
            assert_eq!(cast.dtype().unwrap(), to);
            assert_cells(
                cast,
                &[0.0, 1.0, if from == DType::Bool || to == DType::Bool { 1.0 } else { 100.0 }],
            );
        }
    }
}

#[test]
fn half_precision_accumulates_in_f32() {
    for (dtype, length) in [(DType::F16, 3000), (DType::BF16, 1024)] {
        let (tall, wide, total) = (filled(&[length, 2], dtype), filled(&[2, length], dtype), length as f64);
        assert_cells(&einsum("ij=>j", &tall), &[total; 2]);
        assert_cells(&einsum("ij=>i", &wide), &[total; 2]);
        assert_cells(&einsum("ij;jk=>ik", (&wide, &tall)), &[total; 4]);
        assert_cells(&cumsum("i_", &tall).slice(s![-1, ..]), &[total; 2]);
        assert_cells(&take("[i], j; s => j", &tall, zeros([length], DType::I32)), &[total; 2]);
        assert_cells(
            &put_add("[i], j; s; s, j", zeros([1, 2], dtype), zeros([length], DType::I32), &tall),
            &[total; 2],
        );
        assert_cells(&mean("ij=>j", &tall * 256), &[256.0; 2]);
        assert_cells(&l2_norm("i=>", typed(&[768.0, 1024.0], &[2], dtype)), &[1280.0]);
    }
}

#[test]
fn a_long_sum_does_not_stick() {
    let x = filled(&[1 << 25, 2], DType::F32);
    assert_cells(&einsum("ij=>j", &x), &[33554432.0; 2]);
    assert_cells(&x.sum(), &[67108864.0]);
    assert_cells(&einsum("ij;ij=>j", (&x, &x)), &[33554432.0; 2]);
    assert_cells(&x.mean(), &[1.0]);
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let operands =
        (noisy(1, &[500, 1000]).cast(DType::F32), noisy(2, &[1000]).cast(DType::F32)).eval().unwrap();
    let [one, three, eight] = [1, 3, 8].map(|threads| {
        let program = jit(|(a, x): (Tensor, Tensor)| {
            let drawn = normal(Key::new(1), [300, 1000], DType::F32);
            vec![
                einsum("ij;j=>i", (&a, &x)),
                einsum("ij=>j", &a),
                a.sum(),
                einsum("ij;kj=>ik", (&a, drawn)),
                softmax("_j", a),
            ]
        });
        let results = program.with_options(Options::new().threads(threads)).call(operands.clone()).unwrap();
        results
            .iter()
            .flat_map(|result| result.to_vec::<f32>().unwrap())
            .map(f32::to_bits)
            .collect::<Vec<_>>()
    });
    assert!(one == three && one == eight);
}

#[test]
fn repeated_positions_sum_their_gradients() {
    for dtype in FLOATS {
        let (table, upstream) =
            (typed(&[10.0, 20.0, 30.0], &[3], dtype), typed(&[1.0, 2.0, 4.0], &[3], dtype));
        let positions = vector(&[2, 0, 2]);
        let taken = take("[v]; s => s", &table, &positions);
        assert_cells(&taken, &[30.0, 10.0, 30.0]);
        assert_cells(&taken.vjp(&table, &upstream), &[2.0, 0.0, 5.0]);
        assert_cells(&put_add("[v]; s; s", zeros_like(&table), &positions, &upstream), &[2.0, 0.0, 5.0]);
    }
}

#[test]
fn top_k_puts_nan_first_and_prefers_the_lower_index() {
    for dtype in FLOATS {
        for nan in [NAN, -NAN] {
            let x = typed(&[4.0, nan, 9.0, 9.0, 1.0], &[5], dtype);
            for k in 0..=5 {
                let (cells, positions) = top_k("i", &x, k);
                assert_cells(&cells, &[NAN, 9.0, 9.0, 4.0, 1.0][..k]);
                assert_cells(&positions, &[1.0, 2.0, 3.0, 0.0, 4.0][..k]);
            }
        }
    }
    assert_cells(&argsort("i", floats(&[0.0, -0.0, 0.0, -INF])), &[3.0, 0.0, 1.0, 2.0]);
}
