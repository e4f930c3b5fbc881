use einfach::prelude::*;

#[op]
enum Layer {
    Dense(Tensor),
}

fn main() {}
