use einfach::prelude::*;

#[op]
fn weights(x: &Tensor) -> Tensor {
    softmax("b | t => b | t", x)
}

fn main() {}
