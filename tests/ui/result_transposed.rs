use einfach::prelude::*;

#[op]
fn product(a: &Tensor<"m, n">, b: &Tensor<"n, p">) -> Tensor<"m, p"> {
    einsum("ij;jk=>ki", a, b)
}

fn main() {}
