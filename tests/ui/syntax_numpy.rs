use einfach::prelude::*;

#[op]
fn product(a: &Tensor, b: &Tensor) -> Tensor {
    einsum("ij,jk->ik", a, b)
}

fn main() {}
