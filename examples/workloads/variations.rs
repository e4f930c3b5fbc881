//! Programs from other corners: masks of several kinds, graphs, searches, recurrences and simulations.

use einfach::nn::{self, Mask};
use einfach::prelude::*;

/// Attention of the inputs `q`, `k` and `v`.
fn attend(p: &Params, mask: Mask) -> Tensor {
    nn::attention(&p.param("q"), &p.param("k"), &p.param("v"), &mask)
}

#[op]
pub fn biased_attention(p: &Params) -> Tensor {
    attend(p, Mask::none().adding(einsum("h, s, t => s | t -> h", p.param("bias"))))
}

/// Each query sees itself and the 127 keys before it.
#[op]
pub fn windowed_attention(p: &Params) -> Tensor {
    let _: Tensor<"b, s | h, d"> = p.param("q");
    let (query, key): (Tensor<"s |">, Tensor<"s ->">) = (offsets(), offsets());
    attend(p, Mask::causal().allowing(query - key < 128))
}

/// Every query sees the first `lengths` keys of its sequence.
#[op]
pub fn padded_attention(p: &Params) -> Tensor {
    let _: Tensor<"b, t | h, d"> = p.param("k");
    let key: Tensor<"t |"> = offsets();
    attend(p, Mask::none().padding(key < einsum("b | => b, 0 |", p.param("lengths"))))
}

/// Causal attention with rotary positions and capped scores, where four heads of queries share one of keys.
#[op]
pub fn grouped_attention(q: &Tensor<"b, s | heads, d">, k: &Tensor<"b, s | h, d">, v: &Tensor) -> Tensor {
    let (q, k) = (nn::rotary(q, 0, 10_000.0), nn::rotary(k, 0, 10_000.0));
    let scores = einsum("b, s | (h, g), d; b, t | h, d => b, s | t -> h, g", q, k) / sqrt(dim(d));
    let capped = 10.0 * tanh(scores / 10.0);
    let weights = softmax("... | t -> ...", tril("..., s | t -> ...", capped, f64::NEG_INFINITY));
    einsum("b, s | t -> h, g; b, t | h, e => b, s | (h, g), e", weights, v)
}

#[op]
pub fn swiglu(p: &Params, x: &Tensor<"b | c">) -> Tensor {
    let h = x * rsqrt(mean("b | c => b | 0", square(x)) + 1e-5) * p.param("gain");
    x + p.param("down").apply(silu(p.param("gate").apply(h)) * p.param("up").apply(h))
}

/// One round of messages along the edges of a graph.
#[op]
pub fn messages(p: &Params, x: &Tensor<"n, d">) -> Tensor {
    let sent = take("[n], d; e => e, d", x, p.param("source"));
    let weighted = einsum("e, d; e => e, d", sent, p.param("strength"));
    tanh(put_add("[n], d; e; e, d", zeros_like(x), p.param("target"), weighted))
}

#[op]
pub fn embedding_bag(table: &Tensor, ids: &Tensor) -> Tensor {
    sum("b, s, d => b, d", take("[v], d; b, s => b, s, d", table, ids))
}

/// The squared distances from each query to its ten nearest points.
#[op]
pub fn nearest(queries: &Tensor<"q | d">, points: &Tensor<"p, d">) -> Tensor {
    let closeness =
        einsum("q | d; p, d => q | p", queries, points) - 0.5 * sum_of_squares("p, d => p", points);
    let (_, found) = top_k("... | p", closeness, 10);
    let neighbours = take("[p], d; q | k => q, k | d", points, found);
    sum_of_squares("q, k | d => q | k", einsum("q | d => q, 0 | d", queries) - neighbours)
}

#[op]
pub fn lstm(p: &Params, xs: &Tensor<"time, b | i">) -> Tensor {
    let zero = zeros([128], DType::F32);
    nn::lstm(p, xs, (zero.clone(), zero)).1
}

/// 2,000 steps of the classical Runge-Kutta method on the Lorenz equations.
#[op]
pub fn lorenz(start: &Tensor<"3">) -> Tensor {
    let slope = |u: Tensor| {
        let [x, y, z] = [0, 1, 2].map(|axis| u.slice(s![axis]));
        stack(Output, [10.0 * (y - x), x * (12.0 - z) - y, x * y - 8.0 / 3.0 * z])
    };
    let dt = 0.005;
    let (_, path) = scan(start.clone(), range(2000).rebatch(), |u, _| {
        let a = slope(u.clone());
        let b = slope(u + dt / 2.0 * a);
        let c = slope(u + dt / 2.0 * b);
        let next = u + dt / 6.0 * (a + 2.0 * (b + c) + slope(u + dt * c));
        (next.clone(), next)
    });
    path
}

/// 50 steps of the Allen-Cahn equation on a torus.
#[op]
pub fn stencil(start: &Tensor<"y, x">) -> Tensor {
    let (last, ()) = scan(start.clone(), range(50).rebatch(), |u, _| {
        let rolled_down =
            |by: isize| concat("a, x; b, x => a^b, x", u.slice(s![-by.., ..]), u.slice(s![..-by, ..]));
        let rolled_right =
            |by: isize| concat("y, a; y, b => y, a^b", u.slice(s![.., -by..]), u.slice(s![.., ..-by]));
        let around = rolled_down(1) + rolled_down(-1) + rolled_right(1) + rolled_right(-1);
        (u + 0.2 * (around - 4.0 * u) + 0.1 * (u - u * u * u), ())
    });
    last
}

/// A block of a residual network, with the statistics of its batch.
#[op]
pub fn residual(p: &Params, x: &Tensor<"b | y, x, c">) -> Tensor {
    let layer = |x: Tensor, number: usize| {
        let [kernel, gain, bias] = ["k", "g", "b"].map(|name| p.param(format!("{name}{number}")));
        let y = einsum("b | y=+u, x=+v, i; u, v, i, o => b | y, x, o", x, kernel);
        let centred = y - mean("b | y, x, c => c", y);
        centred * rsqrt(mean("b | y, x, c => c", square(centred)) + 1e-5) * gain + bias
    };
    relu(x + layer(relu(layer(x.clone(), 1)), 2))
}
