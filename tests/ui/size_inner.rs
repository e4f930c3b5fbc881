use einfach::prelude::*;

#[op]
fn product(a: &Tensor<"2, 3">, b: &Tensor<"4, 5">) -> Tensor {
    einsum("ij;jk=>ik", a, b)
}

fn main() {}
