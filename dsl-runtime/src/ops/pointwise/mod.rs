//! The pointwise functions, as rows of tables.

mod activation;
mod arithmetic;
mod define;
mod exponential;
mod trigonometry;

pub use self::activation::*;
pub use self::arithmetic::*;
pub use self::exponential::*;
pub use self::trigonometry::*;
use crate::tensor::pointwise::{Function, OPERATORS};

/// The function or the operator of this name.
pub(crate) fn by_name(name: &str) -> Option<&'static Function> {
    let tables = [
        OPERATORS,
        activation::FUNCTIONS,
        arithmetic::FUNCTIONS,
        exponential::FUNCTIONS,
        trigonometry::FUNCTIONS,
    ];
    tables.into_iter().flatten().copied().find(|function| function.name == name)
}
