use einfach::prelude::*;

#[op]
fn pair(a: &Tensor<"3">, b: &Tensor<"4">) -> Tensor {
    stack(Batch, [a, b])
}

fn main() {}
