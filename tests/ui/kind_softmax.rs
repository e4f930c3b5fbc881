use einfach::prelude::*;

#[op]
fn weights(scores: &Tensor<"s | t -> h">) -> Tensor {
    softmax("... | t", scores)
}

fn main() {}
