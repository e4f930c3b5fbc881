use einfach::prelude::*;

#[op]
fn clip(x: &Tensor) -> Tensor {
    if x > 1.0 { Tensor::from(1.0) } else { x.clone() }
}

fn main() {}
