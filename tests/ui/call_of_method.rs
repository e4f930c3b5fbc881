use einfach::prelude::*;

struct Head;

trait Layer {
    fn forward(&self, x: &Tensor) -> einfach::Result<Tensor>;
}

#[op]
impl Head {
    fn new() -> Self {
        Head
    }

    fn scores(&self, x: &Tensor<"b | c">) -> Tensor<"b |"> {
        sum("b | c => b |", x)
    }
}

#[op]
impl Layer for Head {
    fn forward(&self, x: &Tensor<"b | c">) -> einfach::Result<Tensor<"b | c">> {
        Ok(relu(x))
    }
}

struct Model {
    heads: Vec<Head>,
}

#[op]
fn inherent(x: &Tensor<"b, t | c">) -> Tensor {
    Head::new().scores(x)
}

#[op]
fn of_trait(model: &Model, x: &Tensor<"b | c">) -> einfach::Result<Tensor<"c">> {
    Ok(model.heads[0].forward(x)?)
}

fn main() {}
