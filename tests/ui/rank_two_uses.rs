use einfach::prelude::*;

#[op]
fn both(x: &Tensor) -> Tensor {
    einsum("ij=>", x) + einsum("i=>", x)
}

fn main() {}
