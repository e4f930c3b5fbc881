use einfach::prelude::*;

#[op]
fn attend(q: &Tensor<"s | d">, k: &Tensor<"t | d">, v: &Tensor<"t | e">) -> Tensor<"s | e"> {
    let weights = softmax("s | t", einsum("s | d; t | d => s | t", q, k));
    einsum("s | t; t | e => s | e", weights, v)
}

#[op]
fn read(words: &Tensor<"words | c">, image: &Tensor<"patches | c">) -> Tensor<"words | c"> {
    attend(image, words, image)
}

fn main() {}
