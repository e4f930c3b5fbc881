use einfach::prelude::*;

#[derive(Tree)]
enum Norm {
    #[tree(state)]
    Running(Tensor),
}

fn main() {}
