//! Finds the mistakes that are certain before the program runs, with the parser and the solver of the runtime.

mod labels;
mod report;
mod shapes;
mod specs;
mod transposed;

use syn::{Error, LitStr};

use crate::parse::steps::Program;

/// The errors, and the declarations to warn about.
pub fn check(program: Program) -> (Vec<Error>, Vec<(LitStr, String)>) {
    let (mut errors, mut warnings) = (program.errors, Vec::new());
    for steps in &program.functions {
        shapes::check(steps, &mut errors);
        labels::check(steps, &mut errors);
        warnings.extend(errors.is_empty().then(|| transposed::find(steps)).flatten());
    }
    (errors, warnings)
}
