use einfach::prelude::*;

#[op]
fn transpose(x: &Tensor) -> Tensor {
    einsum("ij->ji", x)
}

fn main() {}
