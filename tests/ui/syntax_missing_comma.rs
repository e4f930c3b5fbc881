use einfach::prelude::*;

#[op]
fn total(x: &Tensor) -> Tensor {
    einsum("batch, height width => batch", x)
}

fn main() {}
