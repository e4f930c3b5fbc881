use einfach::prelude::*;

#[op]
fn total(x: &Tensor<"... | c">) -> Tensor {
    einsum("c =>", x)
}

fn main() {}
