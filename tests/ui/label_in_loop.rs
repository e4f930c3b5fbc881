use einfach::prelude::*;

#[op]
fn repeat(x: &Tensor<"b | c">, w: &Tensor<"c -> d">) -> Vec<Tensor> {
    (1..4).map(|n| w.apply(w.apply(x)) * n).collect()
}

fn main() {}
