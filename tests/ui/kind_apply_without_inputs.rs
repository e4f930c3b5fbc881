use einfach::prelude::*;

#[op]
fn layer(w: &Tensor<"10, 64">, x: &Tensor<"b | 64">) -> Tensor {
    w.apply(x)
}

fn main() {}
