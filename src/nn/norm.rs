//! Normalisation. Statistics are taken in f32 or better, and the result has the type of `x`.

use crate::precision::{narrowed, widened};
use crate::prelude::*;

/// Gives the channels of each sample a mean of 0 and a variance of 1, then applies `weight` and `bias`.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// let x = tensor!([[1.0, 3.0], [8.0, 4.0]]);
/// let p = Params::init(0, |p| nn::layer_norm(p, &x, 0.0))?;
/// assert_eq!(nn::layer_norm(&p, &x, 0.0).to_vec::<f32>()?, [-1.0, 1.0, 1.0, -1.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn layer_norm(p: &Params, x: &Tensor<"... | c">, epsilon: f64) -> Tensor<"... | c"> {
    let (weight, bias): (Tensor<"c">, Tensor<"c">) = (p.ones("weight"), p.zeros("bias"));
    let wide = widened(x);
    let centred = wide - mean("... | c => ... | 0", wide);
    narrowed(centred * rsqrt(mean("... | c => ... | 0", square(centred)) + epsilon) * weight + bias, x)
}

/// Divides the channels of each sample by their root mean square, then applies `weight`.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// let x = tensor!([[2.0, -2.0]]);
/// let p = Params::init(0, |p| nn::rms_norm(p, &x, 0.0))?;
/// assert_eq!(nn::rms_norm(&p, &x, 0.0).to_vec::<f32>()?, [1.0, -1.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn rms_norm(p: &Params, x: &Tensor<"... | c">, epsilon: f64) -> Tensor<"... | c"> {
    let weight: Tensor<"c"> = p.ones("weight");
    let wide = widened(x);
    narrowed(wide * rsqrt(mean("... | c => ... | 0", square(wide)) + epsilon) * weight, x)
}

/// The settings of [`batch_norm`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BatchNorm {
    is_training: bool,
    momentum: f64,
    epsilon: f64,
}

impl BatchNorm {
    /// Uses the statistics of the batch, and moves the running ones a tenth of the way to them.
    pub const TRAINING: Self = Self { is_training: true, momentum: 0.1, epsilon: 1e-5 };

    /// Uses the running statistics.
    pub const INFERENCE: Self = Self { is_training: false, ..Self::TRAINING };

    /// Sets how far one batch moves the running statistics.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Sets what is added to the variance, which is otherwise 1e-5.
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }
}

/// Normalises each channel over all other axes, then applies `weight` and `bias`.
///
/// Its state is `running_mean` and `running_var`. In training, call the model through [`Params::run`] to collect them.
///
/// ```
/// # use einfach::{nn::{BatchNorm, batch_norm}, prelude::*};
/// let x = tensor!([[10.0], [30.0]]).rebatch();
/// let p = Params::init(0, |p| batch_norm(p, &x, BatchNorm::TRAINING))?;
/// let (_, p) = p.run(|p| batch_norm(p, &x, BatchNorm::TRAINING.momentum(0.5)));
/// assert_eq!(p.param("running_mean").to_vec::<f32>()?, [10.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn batch_norm(p: &Params, x: &Tensor<"... | ..., c">, settings: BatchNorm) -> Tensor<"... | ..., c"> {
    let BatchNorm { is_training, momentum, epsilon } = settings;
    let (weight, bias): (Tensor<"c">, Tensor<"c">) = (p.ones("weight"), p.zeros("bias"));
    let running_mean: Tensor<"c"> = p.state("running_mean", Init::ZEROS);
    let running_var: Tensor<"c"> = p.state("running_var", Init::ONES);
    let wide = widened(x);
    if !is_training {
        return narrowed((wide - running_mean) * (rsqrt(widened(&running_var) + epsilon) * weight) + bias, x);
    }
    let centre = mean("... | ..., c => c", wide);
    let spread = mean("... | ..., c => c", square(wide - centre));
    // The running variance is the unbiased one. A single sample says nothing about it.
    let count = sum("... | ..., c => c", ones_like(wide));
    let unbiased = select(count > 1.0, spread * count / (count - 1.0), running_var);
    for (name, old, new) in [("running_mean", running_mean, &centre), ("running_var", running_var, &unbiased)]
    {
        p.set(name, narrowed((1.0 - momentum) * old + momentum * new, &old));
    }
    narrowed((wide - centre) * (rsqrt(spread + epsilon) * weight) + bias, x)
}
