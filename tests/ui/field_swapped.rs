use einfach::prelude::*;

#[op]
struct Mlp {
    up: Tensor<"c -> hidden">,
    down: Tensor<"hidden -> c">,
}

#[op]
impl Mlp {
    fn forward(&self, x: &Tensor<"b | c">) -> Tensor {
        self.up.apply(relu(self.up.apply(x)))
    }
}

fn main() {}
