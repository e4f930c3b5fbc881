use einfach::prelude::*;

#[op]
fn pool(x: &Tensor, n: usize) -> Tensor {
    einmax("{n + 1}*o+k:{n} => o", x)
}

fn main() {}
