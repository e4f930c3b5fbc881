//! The pointwise functions, as rows of tables.

mod activation;
mod arithmetic;
mod complex;
mod define;
mod exponential;
mod trigonometry;

pub use self::activation::*;
pub use self::arithmetic::*;
pub use self::exponential::*;
pub use self::trigonometry::*;
use crate::tensor::pointwise::{Function, OPERATORS};

fn functions() -> impl Iterator<Item = &'static Function> {
    let tables =
        [activation::FUNCTIONS, arithmetic::FUNCTIONS, exponential::FUNCTIONS, trigonometry::FUNCTIONS];
    tables.into_iter().flatten().copied()
}

/// The function or the operator of this name.
pub(crate) fn by_name(name: &str) -> Option<&'static Function> {
    OPERATORS.iter().copied().chain(functions()).find(|function| function.name == name)
}

#[cfg(test)]
mod tests {
    /// The macro's own test holds its list to the book's.
    #[test]
    fn the_macro_knows_every_function() {
        let book =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../book/src/macro.md")).unwrap();
        let rows = book.lines().filter(|line| line.starts_with("| `(x"));
        let listed = Vec::from_iter(rows.flat_map(|row| row.split(['`', ':'])));
        let missing = super::functions().map(|function| function.name).filter(|name| !listed.contains(name));
        assert_eq!(Vec::from_iter(missing), [""; 0]);
    }
}
