use einfach::prelude::*;

#[op]
fn pool(x: &Tensor, size: usize) -> Tensor {
    einmax("{size}*o+k:{sise} => o", x)
}

fn main() {}
