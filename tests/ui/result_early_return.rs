use einfach::prelude::*;

#[op]
fn total(x: &Tensor<"n">, skip: bool) -> Option<Tensor<"">> {
    if skip {
        return Some(x.clone());
    }
    Some(einsum("i=>", x))
}

fn main() {}
