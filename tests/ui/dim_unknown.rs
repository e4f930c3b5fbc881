use einfach::prelude::*;

#[op]
fn scale(q: &Tensor<"s | h, d">) -> Tensor {
    q / sqrt(dim(k))
}

fn main() {}
