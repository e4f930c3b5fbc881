use einfach::prelude::*;

#[op]
fn product(a: &Tensor<"m, n">, v: &Tensor<"n">) -> Tensor {
    einsum("ij;jk=>ik", a, v)
}

fn main() {}
