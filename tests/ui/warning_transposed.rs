#![deny(deprecated)]
use einfach::prelude::*;

#[op]
fn mlp(p: &Params, x: &Tensor<"b | c">, hidden: usize) -> Tensor<"b | c"> {
    let up: Tensor<"c -> {hidden}"> = p.param("up");
    let down: Tensor<"c -> {hidden}"> = p.param("down");
    down.apply(relu(up.apply(x)))
}

#[op]
fn meant(p: &Params, x: &Tensor<"b | c">, width: usize) -> Tensor<"b | c"> {
    let mix: Tensor<"c -> {width}"> = p.param("mix");
    mix.apply(x)
}

fn main() {}
