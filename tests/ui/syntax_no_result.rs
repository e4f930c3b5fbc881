use einfach::prelude::*;

#[op]
fn product(a: &Tensor, b: &Tensor) -> Tensor {
    einsum("ij;jk", a, b)
}

fn main() {}
