use einfach::prelude::*;

#[op]
struct Layer {
    weight: Tensor,
}

fn main() {}
