use einfach::prelude::*;

mod layers {
    use einfach::prelude::*;

    #[op]
    pub fn pool(x: &Tensor<"b, t | c">) -> Tensor<"b | c"> {
        mean("b, t | c => b | c", x)
    }
}

mod model {
    pub use crate::layers::pool as average;
}

use model::*;

#[op]
fn twice(x: &Tensor<"b, t | c">) -> Tensor {
    let pooled = relu(average(x));
    layers::pool(&pooled)
}

#[op]
fn reassigned(x: &Tensor<"b, t | c">) -> Tensor<"b, t | c"> {
    let mut y = x * 2;
    y = average(&y);
    y
}

fn main() {}
