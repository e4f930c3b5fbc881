//! The workloads. Each is a function from named inputs to named outputs.

use std::collections::BTreeMap;

use clap::ValueEnum;
use einfach::prelude::*;

use crate::variations;

pub type Outputs = BTreeMap<String, Tensor>;

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Workload {
    /// A bias and GELU
    Gelu,
    /// One optimiser step
    Adamw,
    /// Layer norm, with gradients
    LayerNorm,
    /// Cross-entropy over many classes, with gradients
    CrossEntropy,
    /// Causal attention, with gradients
    Attention,
    /// A two-layer perceptron, with gradients
    Mlp,
    /// Two convolutions with pooling, with gradients
    Cnn,
    /// A four-layer transformer, with gradients
    Transformer,
    /// The partition function of a linear-chain CRF, with gradients
    Crf,
    /// Attention with a learned bias, with gradients
    AttnBias,
    /// Attention in a sliding window, with gradients
    AttnWindow,
    /// Attention to padded sequences, with gradients
    AttnPadded,
    /// Attention with shared keys and rotary positions, with gradients
    AttnGrouped,
    /// A gated feed-forward block, with gradients
    Swiglu,
    /// Messages on a graph, with gradients
    Messages,
    /// Sums of rows of a table
    EmbeddingBag,
    /// The nearest points to each query
    Nearest,
    /// An LSTM, with gradients
    Lstm,
    /// A small differential equation
    Lorenz,
    /// A partial differential equation on a grid
    Stencil,
    /// Two convolutions with batch norm, with gradients
    Residual,
}

impl Workload {
    #[op]
    pub fn run(self, p: &Params) -> Outputs {
        let input = |name| p.param(name);
        match self {
            Self::Gelu => only("y", gelu_tanh(input("x") + input("b"))),
            Self::Adamw => adamw(input("p"), input("g"), input("m"), input("v")),
            Self::LayerNorm => {
                let y = norm(&input("x").rebatch(), input("gain"), input("bias"));
                with_gradients(einsum("b|c; b|c =>", y, input("weight")), p, &["weight"])
            }
            Self::CrossEntropy => with_gradients(cross_entropy(input("x").rebatch(), input("y")), p, &["y"]),
            Self::Attention => {
                let y = causal_attention(&input("q"), &input("k"), &input("v"));
                with_gradients(einsum("bs|he; bs|he =>", y, input("weight")), p, &["weight"])
            }
            Self::Mlp => with_gradients(cross_entropy(mlp(p, &input("x")), input("y")), p, &["x", "y"]),
            Self::Cnn => with_gradients(cross_entropy(cnn(p, &input("x")), input("y")), p, &["x", "y"]),
            Self::Transformer => {
                with_gradients(cross_entropy(transformer(p, &input("x")), input("y")), p, &["x", "y"])
            }
            Self::Crf => with_gradients(log_partition(&input("emit"), &input("move")).mean(), p, &[]),
            Self::AttnBias => weighted(variations::biased_attention(p), p, &[]),
            Self::AttnWindow => weighted(variations::windowed_attention(p), p, &[]),
            Self::AttnPadded => weighted(variations::padded_attention(p), p, &["lengths"]),
            Self::AttnGrouped => {
                weighted(variations::grouped_attention(&input("q"), &input("k"), &input("v")), p, &[])
            }
            Self::Swiglu => weighted(variations::swiglu(p, &input("x")), p, &[]),
            Self::Messages => weighted(variations::messages(p, &input("x")), p, &["source", "target"]),
            Self::EmbeddingBag => only("y", variations::embedding_bag(&input("table"), &input("ids"))),
            Self::Nearest => only("distances", variations::nearest(&input("queries"), &input("points"))),
            Self::Lstm => weighted(variations::lstm(p, &input("x")), p, &[]),
            Self::Lorenz => only("path", variations::lorenz(&input("start"))),
            Self::Stencil => only("u", variations::stencil(&input("u"))),
            Self::Residual => weighted(variations::residual(p, &input("x")), p, &[]),
        }
    }
}

pub fn only(name: &str, output: Tensor) -> Outputs {
    Outputs::from([(name.into(), output)])
}

/// As [`with_gradients`], where the loss is the sum of `y` times the input `weight`.
fn weighted(y: Tensor, inputs: &Params, data: &[&str]) -> Outputs {
    let loss = einsum("... | ... -> ...; ... | ... -> ... =>", (y, inputs.param("weight")));
    with_gradients(loss, inputs, &[data, &["weight"]].concat())
}

/// The loss, and its gradient for every input but the `data`.
pub fn with_gradients(loss: Tensor, inputs: &Params, data: &[&str]) -> Outputs {
    let grads = loss.grad(&inputs.filter(|name| !data.contains(&name)));
    let grads = grads.named_tensors().into_iter().map(|(name, grad)| (format!("grad.{name}"), grad));
    grads.chain([("loss".into(), loss)]).collect()
}

#[op]
fn adamw(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> Outputs {
    let m = 0.9 * m + 0.1 * g;
    let v = 0.999 * abs(v) + 0.001 * g * g;
    let p = 0.9999 * p - 0.001 * m / (sqrt(v) + 1e-8);
    Outputs::from([("m".into(), m), ("v".into(), v), ("p".into(), p)])
}

#[op]
fn norm(x: &Tensor<"... | c">, gain: Tensor<"c">, bias: Tensor<"c">) -> Tensor<"... | c"> {
    let centred = x - mean("... | c => ... | 0", x);
    centred * rsqrt(mean("... | c => ... | 0", square(centred)) + 1e-5) * gain + bias
}

#[op]
fn causal_attention(
    q: &Tensor<"b, s | h, d">,
    k: &Tensor<"b, t | h, d">,
    v: &Tensor<"b, t | h, e">,
) -> Tensor<"b, s | h, e"> {
    let scores = einsum("b, s | h, d; b, t | h, d => b, s | t -> h", q, k) / sqrt(dim(d));
    let weights = softmax("... | t -> ...", tril("..., s | t -> ...", scores, f64::NEG_INFINITY));
    einsum("b, s | t -> h; b, t | h, e => b, s | h, e", weights, v)
}

#[op]
fn mlp(p: &Params, x: &Tensor<"b | i">) -> Tensor {
    let hidden = relu(p.param("w1").apply(x) + p.param("b1"));
    p.param("w2").apply(hidden) + p.param("b2")
}

#[op]
fn conv_pool(x: &Tensor<"b | y, x, i">, kernel: Tensor<"3, 3, i, o">) -> Tensor {
    let y = einsum("b | y=+u, x=+v, i; u, v, i, o => b | y, x, o", x, kernel);
    einmax("b | 2*y+u:2, 2*x+v:2, c => b | y, x, c", relu(y))
}

fn cnn(p: &Params, images: &Tensor) -> Tensor {
    let features = conv_pool(&conv_pool(images, p.param("k1")), p.param("k2"));
    p.param("w").apply(features)
}

#[op]
fn block(p: &Params, x: &Tensor<"b, s | c">) -> Tensor<"b, s | c"> {
    let h = norm(x, p.param("g1"), p.param("b1"));
    let [q, k, v] = ["q", "k", "v"].map(|name| p.param(name).apply(h));
    let x = x + p.param("o").apply(causal_attention(&q, &k, &v));
    let h = norm(&x, p.param("g2"), p.param("b2"));
    x + p.param("down").apply(gelu_tanh(p.param("up").apply(h)))
}

#[op]
fn transformer(p: &Params, tokens: &Tensor<"b, s |">) -> Tensor<"b, s | v"> {
    let embed: Tensor<"c -> v"> = p.param("embed");
    let mut x = take("c -> [v]; b, s | => b, s | c", embed, tokens);
    for layer in 0..4 {
        x = block(&p.scope(layer), &x);
    }
    embed.apply(x)
}

/// The forward algorithm: the log of the summed weight of all paths.
#[op]
fn log_partition(emit: &Tensor<"t, b | k">, transition: &Tensor<"k, k">) -> Tensor<"b |"> {
    let (first, rest) = (emit.slice(s![0, .., ..]), emit.slice(s![1.., .., ..]));
    let (last, ()) =
        scan(first, rest, |alpha, emit| (log_einsum("b|i; ij => b|j", alpha, transition) + emit, ()));
    logsumexp("b|k => b|", last)
}
