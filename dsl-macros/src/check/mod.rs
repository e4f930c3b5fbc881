//! Finds the mistakes that are certain before the program runs, with the parser and the solver of the runtime.

mod labels;
mod shapes;
mod specs;

use syn::Error;

use crate::parse::steps::Program;

/// One error for each mistake.
pub fn check(program: Program) -> Vec<Error> {
    let mut errors = program.errors;
    for steps in &program.functions {
        shapes::check(steps, &mut errors);
        labels::check(steps, &mut errors);
    }
    errors
}
