use einfach::prelude::*;

#[op]
fn scores(q: &Tensor<"..., s | h, d">, k: &Tensor<"..., t | h, d">) -> Tensor {
    einsum("..., s | h, d; ..., s | h, d => ..., s | h", q, k)
}

fn main() {}
