//! Layers and losses.
//!
//! A layer is a function of its parameters. It takes a [scope](crate::Params::scope) of them, and uses
//! PyTorch's names and dimensions, so the weights of a checkpoint fit as they are. Activations have their
//! channels last: an image is `... | y, x, c` and a sequence `..., s | c`.
//!
//! ```
//! use einfach::{nn, prelude::*};
//!
//! fn model(p: &Params, x: &Tensor) -> Tensor {
//!     let hidden = gelu(nn::linear(&p.scope("up"), x, 16));
//!     nn::linear(&p.scope("down"), &nn::layer_norm(&p.scope("norm"), &hidden, 1e-5), 3)
//! }
//!
//! let x = zeros("32 | 8", DType::F32);
//! let params = Params::init(0, |p| model(p, &x))?;
//! assert_eq!(params.param("up.weight").shape()?.to_string(), "8->16");
//! assert_eq!(model(&params, &x).shape()?.to_string(), "32|3");
//! # Ok::<(), einfach::Error>(())
//! ```

mod attention;
mod cache;
mod convolution;
mod ctc;
mod dense;
mod loss;
mod mask;
mod multi_head;
mod norm;
mod pool;
mod recurrent;
mod resize;
mod rotary;
mod window;

pub use attention::{Scoring, attention, grouped_attention};
pub use cache::KvCache;
pub use convolution::{Conv, conv_transpose1d, conv_transpose2d, conv1d, conv2d};
pub use ctc::ctc_loss;
pub use dense::{dropout, embedding, linear, linear_without_bias};
pub use loss::{
    binary_cross_entropy_with_logits, huber_loss, kl_divergence, l1_loss, mse_loss, nll_loss,
    smooth_cross_entropy,
};
pub use mask::Mask;
pub use multi_head::{Attention, cached_self_attention, cross_attention, self_attention};
pub use norm::{BatchNorm, batch_norm, group_norm, layer_norm, rms_norm};
pub use pool::{Pool, avg_pool1d, avg_pool2d, max_pool1d, max_pool2d};
pub use recurrent::{gru, gru_cell, lstm, lstm_cell};
pub use resize::{Interpolation, adaptive_avg_pool2d, adaptive_max_pool2d, resize2d};
pub use rotary::{Rotary, rotary};
pub use window::PerAxis;

pub use crate::prelude::cross_entropy;
use crate::refusal::refused;
use crate::{Tensor, einsum};

/// The complaint about a setting that is negative or not finite, if it is.
#[track_caller]
fn refuse_negative(name: &str, setting: f64) -> Option<Tensor> {
    if (0.0..f64::INFINITY).contains(&setting) {
        return None;
    }
    Some(refused(format!("{name} is finite and at least 0, not {setting}")))
}

/// A number, or one for each sequence, with one more batch axis that broadcasts against the positions.
#[track_caller]
fn for_each_position(start: &Tensor) -> Tensor {
    einsum("... | => ..., 0 |", start)
}
