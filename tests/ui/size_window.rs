use einfach::prelude::*;

#[op]
fn pool(x: &Tensor<"b | 7, c">) -> Tensor {
    einmax("b | 2*o+k:2, c => b | o, c", x)
}

fn main() {}
