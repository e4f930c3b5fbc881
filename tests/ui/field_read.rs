use einfach::prelude::*;

#[op]
#[derive(Tree)]
struct Batch {
    images: Tensor<"b | y, x, 3">,
    labels: Tensor<"b |">,
}

#[op]
fn surprise(logits: &Tensor<"b | classes">, labels: &Tensor<"b |">) -> Tensor<""> {
    cross_entropy(logits, labels)
}

#[op]
fn loss(batch: &Batch) -> Tensor {
    surprise(&batch.images, &batch.labels)
}

#[op]
fn main() {
    let images = zeros("32 | 8, 8, 3", DType::F32);
    let labels = zeros("16 |", DType::I32);
    loss(&Batch { images, labels });
}
