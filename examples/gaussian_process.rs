//! A Gaussian process that fits its own length scales, on points from a process whose scales are known.

use einfach::prelude::*;

const POINTS: usize = 400;
const SCALES: [f64; 2] = [0.3, 1.5];
const NOISE: f64 = 0.05;

/// The logarithms of a length for each input, and of the deviation of the noise.
#[derive(Clone, Tree)]
struct Settings {
    lengths: Tensor,
    noise: Tensor,
}

#[op]
fn covariance_factor(settings: &Settings, x: &Tensor<"n, d">) -> Tensor {
    let scaled = x * exp(-settings.lengths);
    let distances = einmap("i, d; j, d => i, j", scaled, scaled, |a, b| square(a - b));
    cholesky(exp(-0.5 * distances) + exp(2 * settings.noise) * eye(n, DType::F64))
}

/// The negative log-likelihood, less its constant.
#[op]
fn loss(settings: &Settings, x: &Tensor, y: &Tensor) -> Tensor {
    let factor = covariance_factor(settings, x);
    0.5 * square(solve_triangular(factor, y, Triangle::Lower)).sum() + log(einsum("ii=>i", factor)).sum()
}

fn main() -> einfach::Result<()> {
    let truth = Settings { lengths: log(SCALES), noise: log(scalar(NOISE, DType::F64)) };
    let x = uniform(Key::new(0), [POINTS, 2], 0.0..5.0, DType::F64).eval()?;
    let y = einsum("ij;j=>i", (covariance_factor(&truth, &x), normal(Key::new(1), [POINTS], DType::F64)))
        .eval()?;

    let start = truth.map(|setting| zeros_like(setting));
    let mut state = (Adam::new(&start, 0.1), start).eval()?;
    let step = jit(move |((opt, settings), ()): ((Adam, Settings), ())| {
        let grads = loss(&settings, &x, &y).grad(&settings);
        (opt.update(settings, &grads), ())
    });
    for _ in 0..150 {
        step.update(&mut state, ())?;
    }
    let (lengths, noise) = (exp(&state.1.lengths), exp(&state.1.noise));
    println!("lengths {lengths:.2}, of {SCALES:?}\nnoise {noise:.3}, of {NOISE}");
    assert!(
        abs(log(lengths / SCALES)).max().item::<f64>()? < 0.15
            && abs(log(noise / NOISE)).item::<f64>()? < 0.15
    );
    Ok(())
}
