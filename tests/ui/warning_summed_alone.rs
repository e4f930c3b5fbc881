#![deny(deprecated)]
use einfach::prelude::*;

#[op]
fn scores(q: &Tensor, k: &Tensor) -> Tensor {
    einsum("b, s | d; b, t | e => b, s | t", q, k)
}

#[op]
fn meant(q: &Tensor, k: &Tensor) -> Tensor {
    einsum("b, s | _; b, t | _ => b, s | t", q, k)
}

fn main() {}
