use einfach::prelude::*;

#[op]
fn widen(w: &Tensor, x: &Tensor<"b | c">) -> Tensor<"b | n"> {
    w.apply(x) / dim(n)
}

fn main() {}
