use einfach::prelude::*;

#[op]
fn start(rows: usize) -> Tensor {
    zeros("rows | 3", DType::F32) + rows as f64
}

fn main() {}
