use einfach::prelude::*;

#[op]
fn scale(x: &Tensor<"b | c | d">) -> Tensor {
    x / dim(c)
}

fn main() {}
