use einfach::prelude::*;

#[op]
fn layer(x: &Tensor<"b | 64">, bias: &Tensor<"32">) -> Tensor {
    relu(x + bias) * 2.0
}

fn main() {}
