use einfach::prelude::*;

#[op]
fn middle(x: &Tensor) -> Tensor {
    einsum("..., i, ... => i", x)
}

fn main() {}
