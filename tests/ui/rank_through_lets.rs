use einfach::prelude::*;

#[op]
fn spread(x: &Tensor) -> Tensor {
    let rows = einsum("ij=>i", x);
    let scaled = relu(rows) * 2.0;
    let total = einsum("row, col =>", scaled);
    einsum("=>0", total + 1.0)
}

fn main() {}
