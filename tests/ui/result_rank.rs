use einfach::prelude::*;

#[op]
fn centre(x: &Tensor<"b | c">) -> Tensor<"b |"> {
    mean("b | c => b | 0", x)
}

fn main() {}
