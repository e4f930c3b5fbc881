use einfach::prelude::*;

#[derive(Tree)]
struct Layer {
    weight: Tensor,
    stride: usize,
}

fn main() {}
