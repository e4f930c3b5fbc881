//! Floats at the ends of their range and of their digits.

use einfach::nn::{self, BatchNorm, Mask};
use einfach::optim::{clip_by_norm, global_norm};
use einfach::prelude::*;
use einfach::{bf16, f16};

use crate::check::*;

/// Each type, and powers of 10 from the least to the greatest by which it can scale small whole numbers.
fn scales() -> impl Iterator<Item = (DType, f64)> {
    let of = |dtype, end: i32| {
        (-end..=end).step_by(end as usize / 12).map(move |power| (dtype, 10f64.powi(power)))
    };
    of(DType::F32, 36).chain(of(DType::F64, 300))
}

#[test]
fn norms_and_their_gradients_are_right_at_every_scale() {
    for (dtype, scale) in scales() {
        let x = typed(&[3.0 * scale, -4.0 * scale], &[2], dtype);
        for norm in [l2_norm("i=>", &x), global_norm(&x)] {
            assert_close(&(norm.cast(DType::F64) / scale), &[5.0], 1e-6);
            assert_close(&norm.grad(&x), &[0.6, -0.8], 1e-6);
        }
        let limit = scale.min(1.0);
        assert_close(&(clip_by_norm(&x, limit).cast(DType::F64) / limit), &[0.6, -0.8], 1e-6);
    }
    assert_close(&clip_by_norm(&floats(&[3e38, 3e38]), 1.0), &[0.5f64.sqrt(); 2], 1e-6);
    assert_cells(&l2_norm("ij=>i", data(&[INF, 1.0, NAN, 1.0, 0.0, 0.0], &[3, 2])), &[INF, NAN, 0.0]);
}

#[test]
fn a_variance_is_right_wherever_it_fits() {
    assert_cells(&variance("i=>", floats(&[3.3e38; 7])), &[0.0]);
    assert_cells(&variance("i=>", floats(&[0.1; 769])), &[0.0]);
    let x = floats(&[1e19, -1e19].repeat(8));
    assert_close(&variance("i=>", &x), &[1e38], 1e-6);
    assert_close(&variance("i=>", &x).grad(&x), &[1.25e18, -1.25e18].repeat(8), 1e-6);
}

#[test]
fn normalisations_are_right_at_every_scale() {
    type Layer = fn(&Params, &Tensor) -> Tensor;
    let batch_norm: Layer =
        |p, x| p.run(|p| nn::batch_norm(p, &x.reshape("_ | 1"), BatchNorm::TRAINING.epsilon(0.0))).0;
    let (centred, plain) = ([-1.0, -1.0, 2.0].map(|x| x / 2f64.sqrt()), [1.0, 1.0, 5.0].map(|x| x / 3.0));
    let layers: [(Layer, _); 3] = [
        (|p, x| nn::layer_norm(p, x, 0.0), centred),
        (batch_norm, centred),
        (|p, x| nn::rms_norm(p, x, 0.0), plain),
    ];
    for (layer, wanted) in layers {
        let run = |dtype, scale: f64| {
            let x = typed(&[scale, scale, 5.0 * scale], &[1, 3], dtype).rebatch();
            let y = layer(&Params::init_as(dtype, 0, |p| layer(p, &x)).unwrap().to(&DEVICE), &x);
            (y.reshape([3]).slice(s![0]).grad(&x).cast(DType::F64) * scale, y)
        };
        let slopes = values(&run(DType::F64, 1.0).0);
        for (dtype, scale) in scales() {
            let (slope, y) = run(dtype, scale);
            assert_close(&y, &wanted, 1e-6);
            assert_close(&slope, &slopes, 1e-5);
        }
    }
}

#[test]
fn a_constant_row_is_normalised_to_exactly_zero() {
    for cell in [0.1, -1234.567, 3.3e9, 3e38] {
        let x = typed(&[cell; 769], &[769, 1], DType::F32).rebatch();
        let row = x.reshape("1 | _");
        let layers = |p: &Params| {
            (nn::layer_norm(&p.scope(0), &row, 1e-5), p.run(|p| nn::batch_norm(p, &x, BatchNorm::TRAINING)).0)
        };
        layers(&Params::init(0, layers).unwrap().to(&DEVICE))
            .tensors()
            .iter()
            .for_each(|y| assert_cells(y, &[0.0; 769]));
    }
}

#[test]
fn a_long_scatter_keeps_its_digits() {
    let (count, tenth) = (1 << 18, f64::from(0.1f32));
    let (table, at) = (floats(&[0.0, INF]), vector(&Vec::from_iter((0..count).map(|at| at & 1))));
    assert_close(&put_add("[v]; s;", &table, &at, 0.1), &[tenth * f64::from(count / 2), INF], 1e-6);
    let gradient = (take("[v]; s => s", &table, &at) * 0.1).sum().grad(&table);
    assert_close(&gradient, &[tenth * f64::from(count / 2); 2], 1e-6);
}

#[test]
fn draws_do_not_depend_on_the_size_of_equal_logits() {
    let draw = |logit| values(&categorical("_, v", key(1), typed(&[logit; 400], &[100, 4], DType::F32)));
    for logit in [1e8, -3e38, INF] {
        assert_eq!(draw(logit), draw(0.0));
    }
}

#[test]
fn a_probability_below_the_steps_of_a_uniform_draw_is_not_rounded_up() {
    // The first 24 bits of one of these draws are all 0.
    let (key, shape) = (key(13_956), [1 << 12]);
    assert_cells(&uniform(&key, shape, 0.0..1.0, DType::F32).min(), &[0.0]);
    assert_cells(&bernoulli(&key, shape, 1e-12).any(), &[0.0]);
}

#[test]
fn scores_and_losses_of_half_precision_have_the_digits_of_f32() {
    let half = |cells: &[f64], dims: &[usize]| typed(cells, dims, DType::F16).with_shape("_ | _, _");
    let (q, k) = (half(&[256.0, 1.0], &[1, 1, 2]), half(&[512.0, 0.0, 512.0, 1.0], &[2, 1, 2]));
    let y = nn::attention(&q, &k, &half(&[0.0, 1.0], &[2, 1, 1]), &Mask::none());
    assert_eq!(y.dtype().unwrap(), DType::F16);
    assert_close(&y, &[1.0 / (1.0 + (-0.5f64.sqrt()).exp())], 3e-3);
    assert_close(&cross_entropy_each(typed(&[0.0; 1000], &[1000], DType::BF16), 3), &[1000f64.ln()], 1e-6);
    let targets = typed(&[1.0 / 1024.0], &[1], DType::BF16);
    assert_close(
        &nn::binary_cross_entropy_with_logits(&floats(&[64.0]), &targets),
        &[64.0 - 1.0 / 16.0],
        1e-6,
    );
}

#[test]
fn a_cast_rounds_once() {
    // Each is just past halfway between two neighbours, where f32 would round it to the tie.
    for sign in [1.0, -1.0] {
        for (dtype, step) in [(DType::F16, 2f64.powi(-10)), (DType::BF16, 2f64.powi(-7))] {
            let cells = [1.0 + step / 2.0 + 1e-12, 1.0 + 1.5 * step - 1e-12, 1.0 + step / 2.0, 1e300, NAN]
                .map(|cell| sign * cell);
            let wanted = [1.0 + step, 1.0 + step, 1.0, INF, NAN].map(|cell| sign * cell);
            assert_cells(&vector(&cells).cast(dtype), &wanted);
            assert_cells(&stack(Output, cells.map(|cell| scalar(cell, dtype))), &wanted);
        }
        for dtype in [DType::I32, DType::I64] {
            let whole = typed(&[sign * f64::from((1 << 30) + (1 << 22) + 1)], &[1], dtype);
            assert_cells(&whole.cast(DType::BF16), &[sign * f64::from((1 << 30) + (1 << 23))]);
        }
    }
    assert_cells(
        &vector(&[u64::MAX, (1 << 63) + (1 << 55) + 1]).cast(DType::BF16),
        &[2f64.powi(64), 2f64.powi(63) + 2f64.powi(56)],
    );
}

#[test]
fn a_copy_keeps_every_bit() {
    fn check<T: einfach::Element>(cells: [T; 2], bits: fn(T) -> u64) {
        let x = vector(&cells);
        let copies = [
            (concat("m; n => m^n", (&x, &x)), [0, 3]),
            (stack(Output, [&x, &x]), [0, 3]),
            (einsum("i => 1^i^1", &x), [1, 2]),
            (einsum("i=>ii", &x), [0, 3]),
            (einsum("o=+k:3 => o, k", &x), [1, 2]),
            (take("[v]; s => 1^s", &x, vector(&[0, 1])), [1, 2]),
        ];
        for (case, (copy, places)) in copies.into_iter().enumerate() {
            let found = copy.to_vec::<T>().unwrap();
            assert_eq!(places.map(|at| bits(found[at])), cells.map(bits), "case {case} in {}", T::DTYPE);
        }
    }
    check([-0.0, f32::from_bits(0xffc1_2345)], |cell| cell.to_bits().into());
    check([-0.0, f64::from_bits(0x7ff8_0000_0001_2345)], f64::to_bits);
    check([f16::NEG_ZERO, f16::from_bits(0x7e11)], |cell| cell.to_bits().into());
    check([bf16::NEG_ZERO, bf16::from_bits(0x7fc5)], |cell| cell.to_bits().into());
}

#[test]
fn a_range_keeps_to_its_ends_or_is_refused() {
    for (start, stop, step, count) in
        [(0.0, 0.9, 0.3, 3), (0.0, 2.1, 0.7, 3), (1.0, 1.3, 0.1, 3), (2.7, 0.0, -0.3, 9)]
    {
        let cells = values(&arange(start, stop, step, DType::F32).to(&DEVICE));
        assert_eq!((cells.len(), cells[0]), (count, f64::from(start as f32)), "{cells:?}");
    }
    assert_refused(arange(0, 1000, 1, DType::BF16), &["bf16", "999"]);
    assert_refused(arange(0.0, 300.0, 1.0, DType::U8), &["299", "u8"]);
    assert_refused(linspace(0, 100_000, 3, DType::F16), &["100000", "f16"]);
    assert_cells(
        &linspace(-3e38f32, 3e38f32, 3, DType::F32).to(&DEVICE),
        &[-3e38f32, 0.0, 3e38].map(f64::from),
    );
    assert_cells(&linspace(-1e308, 1e308, 3, DType::F64).to(&DEVICE), &[-1e308, 0.0, 1e308]);
}

#[test]
fn slopes_are_right_at_the_ends_of_a_domain() {
    type Function = fn(Tensor) -> Tensor;
    let cases: [(Function, &[[f64; 2]]); 12] = [
        (asin, &[[1.0, INF], [-1.0, INF]]),
        (acos, &[[1.0, -INF], [-1.0, -INF]]),
        (atanh, &[[1.0, INF], [-1.0, INF], [0.0, 1.0]]),
        (acosh, &[[1.0, INF]]),
        (cbrt, &[[0.0, INF]]),
        (sqrt, &[[0.0, INF]]),
        (log2, &[[0.0, INF]]),
        (log10, &[[0.0, INF]]),
        (|x| atan2(&x, &x), &[[0.0, 0.0]]),
        (|x| hypot(&x, &x), &[[0.0, 0.0]]),
        (|x| logaddexp(&x, 0.0), &[[0.0, 0.5]]),
        (|x| exp2(x), &[[0.0, std::f64::consts::LN_2]]),
    ];
    for (case, (function, points)) in cases.into_iter().enumerate() {
        for dtype in [DType::F32, DType::F64] {
            let x = typed(&Vec::from_iter(points.iter().map(|point| point[0])), &[points.len()], dtype);
            let slopes = values(&function(x.clone()).sum().grad(&x));
            assert!(
                slopes.iter().zip(points).all(|(&slope, point)| is_close(slope, point[1], 1e-6)),
                "case {case}: {slopes:?}"
            );
        }
    }
    let x = floats(&[2.0]);
    assert_cells(&nn::huber_loss(&x, &floats(&[2.0]), 1.0).hessian(&x), &[1.0]);
}

#[test]
fn a_nan_in_a_loss_reaches_its_gradient() {
    let (x, zero) = (floats(&[1.0, NAN]), floats(&[0.0; 2]));
    let losses = [
        square(x.max()),
        square(einmin("i=>", &x)),
        square(einmax_first("i=>", &x)),
        square(tropical("i;i=>", (&x, &zero))),
        square(maximum(&x, 5)).sum(),
        square(clamp(&x, 5, 6)).sum(),
        l1_norm("i=>", &x),
        l2_norm("i=>", &x),
        nn::l1_loss(&x, &zero),
        nn::huber_loss(&x, &zero, 0.5),
        nn::binary_cross_entropy_with_logits(&x, &zero),
    ];
    for (case, loss) in losses.into_iter().enumerate() {
        assert!(values(&loss.grad(&x))[1].is_nan(), "case {case}");
    }
    assert_cells(&x.max().grad(&x), &[0.0, 1.0]);
}
