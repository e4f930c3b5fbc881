use einfach::prelude::*;

#[op]
fn pool(x: &Tensor) -> Tensor {
    einmax("0*o+k:2 => o", x)
}

fn main() {}
