use einfach::{nn, prelude::*};

const WIDTH: usize = 2 * 24;

#[op]
fn head(p: &Params, x: &Tensor<"b | c">) -> Tensor<"b | 10"> {
    let hidden = nn::linear(&p.scope("hidden"), x, WIDTH);
    nn::layer_norm(&p.scope("norm"), &hidden, 1e-5)
}

#[op]
fn image(p: &Params, x: &Tensor<"b | y, x, c">) -> Tensor {
    einfach::nn::linear(p, x, 10)
}

#[op]
fn heads(q: &Tensor<"s | h, d">, k: &Tensor<"t | h, d">) -> Tensor {
    nn::attention(q, k, q, &nn::Mask::none())
}

#[op]
fn unflattened(p: &Params, key: &Key, x: &Tensor<"b | y, x, 3">) -> Tensor {
    let maps = nn::conv2d(&p.scope("conv"), x, nn::Conv::new(8, 3));
    let maps = nn::dropout(key, &nn::max_pool2d(&maps, nn::Pool::new(2)), 0.1);
    nn::linear(&p.scope("head"), &maps, 10)
}

fn main() {}
