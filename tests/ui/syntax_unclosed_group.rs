use einfach::prelude::*;

#[op]
fn flatten(x: &Tensor) -> Tensor {
    einsum("b | h, w => b | (h, w", x)
}

fn main() {}
