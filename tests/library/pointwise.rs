//! Pointwise functions against the standard library, over the whole range.

use einfach::prelude::*;

use crate::check::*;

/// Special values, and every scale of both signs, but for subnormal numbers, which a device may flush.
fn arguments(dtype: DType) -> Vec<f64> {
    let exponents = if dtype == DType::F64 { -1000..1024 } else { -120..128 };
    let scales =
        exponents.zip(noise(0, 2048)).map(|(exponent, cell)| 2f64.powi(exponent) * (1.0 + cell.abs()));
    let near = noise(1, 900).into_iter().enumerate().map(|(at, cell)| cell.abs() * [1.0, 4.0, 90.0][at % 3]);
    let near_one = (1..23).flat_map(|exponent| [1.0 - 0.5f64.powi(exponent), 1.0 + 0.5f64.powi(exponent)]);
    let sizes = [0.0, 0.5, 1.0, 1.5, 2.5, 89.0, 710.0, INF, NAN]
        .into_iter()
        .chain(scales)
        .chain(near)
        .chain(near_one);
    sizes.flat_map(|size| [size, -size]).map(|x| rounded(x, dtype)).collect()
}

fn rounded(x: f64, dtype: DType) -> f64 {
    if dtype == DType::F64 { x } else { f64::from(x as f32) }
}

/// The distance in units of the last place of `wanted`. What underflows counts from the least normal number.
fn ulps(got: f64, wanted: f64, dtype: DType) -> f64 {
    let (least, epsilon) = if dtype == DType::F64 {
        (f64::MIN_POSITIVE, f64::EPSILON)
    } else {
        (f32::MIN_POSITIVE.into(), f32::EPSILON.into())
    };
    match (got - wanted).abs() {
        _ if is_close(got, rounded(wanted, dtype), 0.0) => 0.0,
        distance if wanted.abs() < least && distance < least => 0.0,
        distance if distance.is_finite() => {
            distance / 2f64.powi(wanted.abs().max(least).log2().floor() as i32) / epsilon
        }
        _ => INF,
    }
}

/// The worst of the cells, if it is past `limit`.
fn worst(
    name: &str,
    got: &Tensor,
    wanted: impl Iterator<Item = (String, f64)>,
    limit: f64,
) -> Option<String> {
    let dtype = got.dtype().unwrap();
    let errors = values(got)
        .into_iter()
        .zip(wanted)
        .map(|(got, (at, wanted))| (ulps(got, wanted, dtype), at, got, wanted));
    let (error, at, got, wanted) = errors.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (error > limit).then(|| format!("{name}({at}) in {dtype} is {got:e}, not {wanted:e}: {error:.1} ulp"))
}

fn logistic(x: f64) -> f64 {
    if x < 0.0 { x.exp() / (1.0 + x.exp()) } else { 1.0 / (1.0 + (-x).exp()) }
}

fn soft_ramp(x: f64) -> f64 {
    if x < 0.0 { x.exp().ln_1p() } else { x + (-x).exp().ln_1p() }
}

/// The limits are those that the book states.
#[test]
fn functions_of_one_cell_keep_their_accuracy() {
    type Row = (&'static str, fn(Tensor) -> Tensor, fn(f64) -> f64, f64);
    macro_rules! table {
        ($($limit:literal: $($name:ident $reference:expr),+;)*) => { [$($((stringify!($name), |x| $name(x), $reference, $limit)),+),*] };
    }
    let table: [Row; _] = table! {
        0.0: abs f64::abs, floor f64::floor, ceil f64::ceil, round f64::round_ties_even, trunc f64::trunc,
            sign |x| if x == 0.0 { 0.0 } else { x.signum() }, relu |x| if x < 0.0 { 0.0 } else { x },
            square |x| x * x, recip f64::recip, sqrt f64::sqrt;
        4.0: rsqrt |x| 1.0 / x.sqrt(), cbrt libm::cbrt, exp f64::exp, exp2 f64::exp2, expm1 f64::exp_m1, log f64::ln,
            log2 f64::log2, log10 f64::log10, log1p f64::ln_1p, sin f64::sin, cos f64::cos, tan f64::tan, asin f64::asin,
            acos f64::acos, atan f64::atan, sinh f64::sinh, cosh f64::cosh, tanh f64::tanh, asinh libm::asinh,
            acosh |x| if x < 1.0 { NAN } else { libm::acosh(x) }, atanh libm::atanh, erf libm::erf, sigmoid logistic,
            softplus soft_ramp, log_sigmoid |x| -soft_ramp(-x);
        8.0: erfc libm::erfc;
    };
    let mut faults = Vec::new();
    for dtype in [DType::F32, DType::F64] {
        let cells = arguments(dtype);
        let x = typed(&cells, &[cells.len()], dtype);
        for (name, function, reference, limit) in table {
            faults.extend(worst(
                name,
                &function(x.clone()),
                cells.iter().map(|&x| (format!("{x:e}"), reference(x))),
                limit,
            ));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn constant_exponents_keep_the_accuracy_of_pow() {
    for dtype in [DType::F32, DType::F64] {
        let cells = arguments(dtype);
        for exponent in [-1.0, 0.5, 1.0, 2.0, 3.0, 4.0, 5.0] {
            let got = pow(typed(&cells, &[cells.len()], dtype), exponent);
            let wanted = cells.iter().map(|x| (format!("{x:e}, {exponent}"), x.powf(exponent)));
            assert_eq!(worst("pow", &got, wanted, 4.0), None);
        }
    }
}

#[test]
fn functions_of_two_cells_keep_their_accuracy() {
    type Row = (&'static str, fn(Tensor, Tensor) -> Tensor, fn(f64, f64) -> f64, f64);
    let table: [Row; _] = [
        ("pow", |a, b| pow(a, b), f64::powf, 4.0),
        ("atan2", |a, b| atan2(a, b), f64::atan2, 4.0),
        ("hypot", |a, b| hypot(a, b), f64::hypot, 4.0),
        ("rem", |a, b| a % b, |a, b| a % b, 0.0),
        ("rem_euclid", |a, b| rem_euclid(a, b), f64::rem_euclid, 0.0),
        ("minimum", |a, b| minimum(a, b), |a, b| if a < b || a.is_nan() { a } else { b }, 0.0),
        ("maximum", |a, b| maximum(a, b), |a, b| if a > b || a.is_nan() { a } else { b }, 0.0),
    ];
    let mut faults = Vec::new();
    for dtype in [DType::F32, DType::F64] {
        let sizes = [0.0, 1e-30, 0.01, 0.3, 0.5, 0.999, 1.0, 1.7, 2.0, 3.0, 17.25, 1e30, 3e38, INF, NAN];
        let cells: Vec<f64> =
            sizes.iter().flat_map(|&size| [size, -size]).map(|x| rounded(x, dtype)).collect();
        let (a, b) = (typed(&cells, &[cells.len(), 1], dtype), typed(&cells, &[cells.len()], dtype));
        for (name, function, reference, limit) in table {
            let wanted = cells
                .iter()
                .flat_map(|&a| cells.iter().map(move |&b| (format!("{a:e}, {b:e}"), reference(a, b))));
            faults.extend(worst(name, &function(a.clone(), b.clone()), wanted, limit));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn gated_activations_match_their_definitions() {
    let cells: Vec<f64> =
        (-200..200).map(|step| f64::from(step) / 16.0).chain([-1e30, 1e30, INF, NAN]).collect();
    type Row = (fn(Tensor) -> Tensor, fn(f64) -> f64);
    let definitions: [Row; _] = [
        (|x| silu(x), |x| x * logistic(x)),
        (|x| gelu(x), |x| x * (1.0 + libm::erf(x / 2f64.sqrt())) / 2.0),
        (
            |x| gelu_tanh(x),
            |x| x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()) / 2.0,
        ),
        (|x| elu(x, 0.5), |x| if x > 0.0 { x } else { 0.5 * x.exp_m1() }),
        (|x| leaky_relu(x, 0.25), |x| if x > 0.0 { x } else { 0.25 * x }),
        (|x| logaddexp(x, 0.0), soft_ramp),
        (|x| clamp(x, -1, 2), |x| x.clamp(-1.0, 2.0)),
    ];
    for (function, definition) in definitions {
        let wanted: Vec<f64> = cells.iter().map(|&x| definition(x)).collect();
        assert_close(&function(floats(&cells)), &wanted, 3e-7);
        assert_close(&function(vector(&cells)), &wanted, 1e-15);
    }
    let shut = floats(&[-INF]);
    assert_cells(&(silu(&shut) + gelu(&shut) + gelu_tanh(&shut)), &[0.0]);
}

#[test]
fn half_precision_is_rounded_once() {
    let cells: Vec<f64> = (-40..40).map(|step| f64::from(step) / 8.0).collect();
    for dtype in [DType::F16, DType::BF16] {
        let result = softplus(typed(&cells, &[cells.len()], dtype));
        assert_eq!(result.dtype().unwrap(), dtype);
        assert_cells(
            &result,
            &values(&typed(&Vec::from_iter(cells.iter().map(|&x| soft_ramp(x))), &[cells.len()], dtype)),
        );
    }
}

#[test]
fn log2_is_exact_at_powers_of_two() {
    let exponents = Vec::from_iter((-126..128).map(f64::from));
    assert_cells(&log2(floats(&Vec::from_iter(exponents.iter().map(|x| x.exp2())))), &exponents);
    assert_cells(&exp2(floats(&exponents)), &Vec::from_iter(exponents.iter().map(|x| x.exp2())));
}

#[test]
fn integers_stay_integers() {
    let x = vector(&[-7, -1, 0, 1, 3]);
    let read = |x: Tensor| x.to_vec::<i32>().unwrap();
    assert_eq!(read(pow(&x, 3)), [-343, -1, 0, 1, 27]);
    assert_eq!(read(pow(&x, -3)), [0, -1, 0, 1, 0]);
    assert_eq!(read(pow(&x, 0)), [1; 5]);
    assert_eq!(read(pow(3, vector(&[4, 40]))), [81, 3i32.wrapping_pow(40)]);
    assert_eq!(read(rem_euclid(&x, -3)), [2, 2, 0, 1, 0]);
    assert_eq!(read(sign(&x)), [-1, -1, 0, 1, 1]);
    assert_eq!(read(fma(floor(&x), relu(&x), clamp(&x, -2, 2))), [-2, -1, 0, 2, 11]);
    assert_eq!(sign(vector(&[0u8, 200])).to_vec::<u8>().unwrap(), [0, 1]);
    assert_eq!(sqrt(vector(&[4u8])).to_vec::<f32>().unwrap(), [2.0]);
}

#[test]
fn tests_of_cells_give_bools() {
    let x = floats(&[1.0, NAN, -INF]);
    assert_cells(
        &stack(Batch, [is_nan(&x), is_finite(&x), is_infinite(&x)]),
        &[0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0],
    );
    let x = vector(&[i32::MAX]);
    assert_cells(&stack(Batch, [is_nan(&x), is_finite(&x), is_infinite(&x)]), &[0.0, 1.0, 0.0]);
}
