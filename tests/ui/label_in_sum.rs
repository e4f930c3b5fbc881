use einfach::prelude::*;

#[op]
fn residual(x: &Tensor<"b | c">, w: &Tensor<"c -> d">) -> Tensor {
    x + w.apply(x)
}

fn main() {}
