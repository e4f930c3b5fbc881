use einfach::prelude::*;

#[op]
fn join(a: &Tensor, b: &Tensor) -> Tensor {
    einsum("i; j => i^j", a, b)
}

fn main() {}
