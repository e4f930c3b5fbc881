use einfach::prelude::*;

#[op]
fn row_sums(a: &Tensor) -> Tensor {
    einsum("ij;j=>i", a, 0.5 + 0.5)
}

fn main() {}
