use einfach::prelude::*;

#[derive(Tree)]
struct Layer {
    #[tree(skip)]
    weight: Tensor,
}

fn main() {}
