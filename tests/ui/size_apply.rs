use einfach::prelude::*;

#[op]
fn layer(w: &Tensor<"64 -> 10">, x: &Tensor<"b | 32">) -> Tensor {
    w.apply(x)
}

fn main() {}
