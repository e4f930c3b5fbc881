use einfach::prelude::*;

#[op]
fn probabilities(x: &Tensor) -> Tensor<"... | n"> {
    softmax("... | class", x)
}

#[op]
fn likeliest(x: &Tensor) -> Tensor {
    let weights = softmax("... | vocab", x);
    einmax("... | v => ... |", weights)
}

#[op]
fn total(x: &Tensor<"b | c">) -> Tensor {
    einsum("batch | unit => unit", x)
}

fn main() {}
