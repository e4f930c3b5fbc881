use einfach::prelude::*;

#[op]
fn clear(x: &mut Tensor<"n">) {
    *x *= 0.0;
}

fn main() {}
