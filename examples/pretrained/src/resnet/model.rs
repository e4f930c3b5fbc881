//! The model. Parameters have the names of timm's checkpoints.

use einfach::nn::{BatchNorm, Conv, Pool, batch_norm, conv2d, linear, max_pool2d};
use einfach::prelude::*;
use serde::Deserialize;

/// The networks in the paper's table 1.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    Resnet18,
    Resnet34,
    Resnet50,
    Resnet101,
    Resnet152,
}

/// What a block adds to its input, given its width and stride.
type Residual = fn(&Params, &Tensor, usize, usize) -> Tensor;

impl Architecture {
    /// The kind of block, how much wider than its width it ends, and how many there are in each stage.
    fn blocks(self) -> (Residual, usize, [usize; 4]) {
        match self {
            Self::Resnet18 => (basic, 1, [2, 2, 2, 2]),
            Self::Resnet34 => (basic, 1, [3, 4, 6, 3]),
            Self::Resnet50 => (bottleneck, 4, [3, 4, 6, 3]),
            Self::Resnet101 => (bottleneck, 4, [3, 4, 23, 3]),
            Self::Resnet152 => (bottleneck, 4, [3, 8, 36, 3]),
        }
    }
}

/// The logits of normalised images.
#[op]
pub fn resnet(
    p: &Params,
    architecture: Architecture,
    classes: usize,
    images: &Tensor<"n | y, x, c">,
) -> Tensor {
    let (residual, expansion, depths) = architecture.blocks();
    let stem = relu(conv_norm(p, ["conv1", "bn1"], images, 64, 7, 2));
    let (mut x, mut channels) = (max_pool2d(&stem, Pool::new(3).stride(2).padding(1)), 64);
    for (stage, depth) in depths.into_iter().enumerate() {
        for block in 0..depth {
            let p = p.scope(format!("layer{}.{block}", stage + 1));
            let (width, stride) = (64 << stage, if stage > 0 && block == 0 { 2 } else { 1 });
            let change = residual(&p, &x, width, stride);
            if channels != width * expansion {
                channels = width * expansion;
                x = conv_norm(&p, ["downsample.0", "downsample.1"], &x, channels, 1, stride);
            }
            x = relu(x + change);
        }
    }
    linear(&p.scope("fc"), &mean("n | y, x, c => n | c", x), classes)
}

fn basic(p: &Params, x: &Tensor, width: usize, stride: usize) -> Tensor {
    let x = relu(conv_norm(p, ["conv1", "bn1"], x, width, 3, stride));
    conv_norm(p, ["conv2", "bn2"], &x, width, 3, 1)
}

/// The paper strides in the first convolution. The published weights stride in the second.
fn bottleneck(p: &Params, x: &Tensor, width: usize, stride: usize) -> Tensor {
    let x = relu(conv_norm(p, ["conv1", "bn1"], x, width, 1, 1));
    let x = relu(conv_norm(p, ["conv2", "bn2"], &x, width, 3, stride));
    conv_norm(p, ["conv3", "bn3"], &x, 4 * width, 1, 1)
}

fn conv_norm(
    p: &Params,
    [conv, norm]: [&str; 2],
    x: &Tensor,
    channels: usize,
    size: usize,
    stride: usize,
) -> Tensor {
    let settings = Conv::new(channels, size).stride(stride).padding(size / 2).without_bias();
    batch_norm(&p.scope(norm), &conv2d(&p.scope(conv), x, settings), BatchNorm::INFERENCE)
}
