use einfach::prelude::*;

#[op]
fn heads(x: &Tensor<"b | 50">) -> Tensor {
    einsum("b | (h:4, d) => b | h, d", x)
}

fn main() {}
