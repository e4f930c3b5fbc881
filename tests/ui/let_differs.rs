use einfach::prelude::*;

#[op]
fn classify(w: &Tensor<"64 -> 12">, x: &Tensor<"b | 64">) -> Tensor {
    let logits: Tensor<"b | 10"> = w.apply(x);
    softmax("b | c", logits)
}

fn main() {}
