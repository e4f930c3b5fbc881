use einfach::prelude::*;

#[op]
fn grey(image: &Tensor<"y, x, c">, mix: &Tensor<"3">) -> Tensor {
    einsum("yxc;c=>yx", image, mix)
}

fn main() {}
