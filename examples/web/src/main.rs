//! Fits a small network to a sine. Natively it prints the loss, and in WebAssembly it exports the same function.

use einfach::prelude::*;

#[op]
fn loss(weights: &[Tensor], x: &Tensor<"n">) -> Tensor {
    let hidden = tanh(einsum("n; h => n, h", x, weights[0]) + weights[1]);
    square(einsum("n, h; h => n", hidden, weights[2]) - sin(x)).mean()
}

fn train(steps: u32) -> einfach::Result<f32> {
    let x = (range(64) / 10.0 - 3.2).cast(DType::F32).eval()?;
    let mut weights =
        Vec::from_iter((0..3).map(|seed| normal(Key::new(seed), [16], DType::F32) * 0.5)).eval()?;
    let step = jit(|(weights, x): (Vec<Tensor>, Tensor)| {
        let slopes = loss(&weights, &x).grad(&weights);
        Vec::from_iter(weights.iter().zip(slopes).map(|(weight, slope)| weight - slope * 0.05))
    });
    for _ in 0..steps {
        weights = step.call((weights, x.clone()))?;
    }
    loss(&weights, &x).item()
}

/// The loss after so many steps, or NaN after an error.
// SAFETY: nothing else exports this name.
#[unsafe(no_mangle)]
pub extern "C" fn loss_after(steps: u32) -> f32 {
    train(steps).unwrap_or(f32::NAN)
}

fn main() -> einfach::Result<()> {
    println!("{}", train(300)?);
    Ok(())
}
