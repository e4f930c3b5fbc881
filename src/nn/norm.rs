//! Normalisation. Statistics are taken in f32 or better, and the result has the type of `x`.

use super::{refuse_negative, refused};
use crate::precision::{narrowed, rescaling};
use crate::prelude::*;

/// Cells that are ready to be squared: each is `(x - shift) * scale`, less the mean of its group.
struct Centred {
    cells: Tensor,
    /// The mean of each group of `x`.
    mean: Tensor,
    scale: Tensor,
    /// The variance of each group of `cells`.
    variance: Tensor,
}

#[op]
impl Centred {
    /// Centres the groups that `spec` folds. A group that is far from 0 is first moved next to it, which leaves equal
    /// cells exactly 0, and one whose squares would overflow or vanish beside `epsilon` is scaled.
    #[track_caller]
    fn new(spec: &str, x: &Tensor, epsilon: f64) -> Self {
        let (least, greatest) = (einmin(spec, stop_gradient(x)), einmax(spec, stop_gradient(x)));
        let shift = clamp(0, least, greatest);
        let scale = rescaling(&maximum(0.5 * greatest - 0.5 * least, epsilon.sqrt()));
        let moved = (x - shift) * scale;
        let centre = mean(spec, moved);
        let cells = moved - centre;
        Self { variance: mean(spec, square(cells)), cells, mean: shift + centre / scale, scale }
    }

    /// The factor that gives `cells` a variance of 1.
    #[track_caller]
    fn normaliser(&self, epsilon: f64) -> Tensor {
        rsqrt(self.variance + epsilon * self.scale * self.scale)
    }
}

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
    let centred = Centred::new("... | c => ... | 0", &x.widened(), epsilon);
    let y = narrowed(centred.cells * centred.normaliser(epsilon) * weight + bias, x);
    refuse_negative("epsilon", epsilon).unwrap_or(y)
}

/// As [`layer_norm`], for each of so many `groups` of neighbouring channels, over all the positions of a sample.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// let x = tensor!([[1.0, 8.0], [3.0, 4.0]]);
/// let p = Params::init(0, |p| nn::group_norm(p, &x, 2, 0.0))?;
/// assert_eq!(nn::group_norm(&p, &x, 2, 0.0).to_vec::<f32>()?, [-1.0, 1.0, 1.0, -1.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn group_norm(
    p: &Params,
    x: &Tensor<"... | ..., c">,
    groups: usize,
    epsilon: f64,
) -> Tensor<"... | ..., c"> {
    let (weight, bias): (Tensor<"c">, Tensor<"c">) = (p.ones("weight"), p.zeros("bias"));
    let grouped = einsum("... | ..., (g:{groups}, k) => ... | ..., g, k", x.widened());
    let centred = Centred::new("... | ..., g, k => ... | g, 0", &grouped, epsilon);
    let y = einsum("... | ..., g, k => ... | ..., (g, k)", centred.cells * centred.normaliser(epsilon));
    refuse_negative("epsilon", epsilon).unwrap_or(narrowed(y * weight + bias, x))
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
    let wide = x.widened();
    let scale = rescaling(&maximum(einmax("... | c => ... | 0", abs(wide)), epsilon.sqrt()));
    let moved = wide * scale;
    let y = moved * rsqrt(mean("... | c => ... | 0", square(moved)) + epsilon * scale * scale) * weight;
    refuse_negative("epsilon", epsilon).unwrap_or(narrowed(y, x))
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
/// Its state is `running_mean` and `running_var`. In training, the model must run inside [`Params::run`],
/// which collects them. A batch that is empty or has overflowed leaves them as they were.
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
    if let Some(failed) = refuse_negative("epsilon", epsilon) {
        return failed;
    } else if !(0.0..=1.0).contains(&momentum) {
        return refused(format!("the momentum of `batch_norm` is from 0 to 1, not {momentum}"));
    }
    let wide = x.widened();
    if !is_training {
        return narrowed((wide - running_mean) * (rsqrt(running_var.widened() + epsilon) * weight) + bias, x);
    } else if let Err(error) = p.check_settable() {
        return error.into();
    }
    let centred = Centred::new("... | ..., c => c", &wide, epsilon);
    // The running variance is the unbiased one. A single sample says nothing about it.
    let count = sum("... | ..., c => c", ones_like(wide));
    let variance = centred.variance / centred.scale / centred.scale;
    let unbiased = select(count > 1.0, variance * (count / (count - 1.0)), running_var);
    let [next_mean, next_var] = [(&running_mean, &centred.mean), (&running_var, &unbiased)]
        .map(|(old, new)| narrowed((1.0 - momentum) * old.widened() + momentum * new, old));
    let is_sound = is_finite(next_mean) & is_finite(next_var);
    p.set("running_mean", select(is_sound, next_mean, running_mean));
    p.set("running_var", select(is_sound, next_var, running_var));
    narrowed(centred.cells * (centred.normaliser(epsilon) * weight) + bias, x)
}
