use einfach::prelude::*;

#[op]
fn average(parts: &[Tensor]) -> Tensor {
    let mut total = Tensor::from(0.0);
    for part in parts {
        let part: &Tensor<"n"> = part;
        total += part.sum();
    }
    total / dim(n)
}

fn main() {}
