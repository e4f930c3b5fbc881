use einfach::prelude::*;

#[op]
fn repeat(x: &Tensor) -> Tensor {
    einsum("i => i, _", x)
}

fn main() {}
