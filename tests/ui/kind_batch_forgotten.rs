use einfach::prelude::*;

#[op]
fn row_sums(x: &Tensor<"b | c">) -> Tensor {
    einsum("bc=>b", x)
}

fn main() {}
