use einfach::prelude::*;

#[op]
fn pool(x: &Tensor, size: i32) -> Tensor {
    einmax("2*o+k:{size} => o", x)
}

fn main() {}
