use einfach::lenient::{self, put as write};
use einfach::prelude::*;

#[op]
fn by_module(table: &Tensor<"v, c">, at: &Tensor<"s">) -> Tensor {
    lenient::take("[v]; s => s", table, at)
}

#[op]
fn by_whole_path(table: &Tensor<"v">, at: &Tensor<"s">) -> Tensor<"v"> {
    einfach::lenient::take("[v]; s => s", table, at)
}

#[op]
fn by_import(table: &Tensor<"v">, at: &Tensor<"s">) -> Tensor {
    write("v; s;", table, at, 0)
}

fn main() {}
