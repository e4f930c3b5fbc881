use einfach::prelude::*;

#[op]
fn forced(p: &Params, x: &Tensor<"b | c">, y: &Tensor<"b | m">, width: usize) -> Tensor {
    let first: Tensor<"{width} -> 1"> = p.param("first");
    let second: Tensor<"{width} -> 1"> = p.param("second");
    first.apply(x) + second.apply(y)
}

#[op]
fn transposed(p: &Params, x: &Tensor<"b | c">, context: &Tensor<"b | m">) -> Tensor {
    let to_key: Tensor<"c -> m"> = p.param("key");
    x + to_key.apply(context)
}

fn main() {}
