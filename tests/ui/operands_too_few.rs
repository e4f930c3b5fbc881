use einfach::prelude::*;

#[op]
fn product(x: &Tensor) -> Tensor {
    einsum("ij;jk=>ik", x)
}

fn main() {}
