use einfach::prelude::*;

#[op]
fn embed(table: &Tensor, ids: &Tensor) -> Tensor {
    take("v, d; b, s | => b, s | d", table, ids)
}

fn main() {}
