use einfach::prelude::*;

#[op]
fn twice(a: &Tensor<"2, 3">, b: &Tensor<"4">) -> Tensor {
    let first = einsum("ij;j=>i", a, b);
    let second = einsum("ij->j", a);
    relu(first) + second
}

fn main() {}
