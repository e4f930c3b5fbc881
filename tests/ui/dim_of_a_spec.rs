use einfach::prelude::*;

#[op]
fn scale(x: &Tensor) -> Tensor {
    einsum("ij=>i", x) / dim(j)
}

fn main() {}
