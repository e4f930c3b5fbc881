//! Finds the mistakes that are certain before the program runs.

mod specs;

use syn::Error;

use crate::parse::steps::{Program, Step};

/// One error for each mistake.
pub fn check(program: Program) -> Vec<Error> {
    let mut errors = program.errors;
    program.functions.iter().for_each(|steps| walk(steps, &mut errors));
    errors
}

fn walk(steps: &[Step], errors: &mut Vec<Error>) {
    for step in steps {
        match step {
            Step::Shape(shape) => errors.extend(specs::declaration(shape).err()),
            Step::Use(used) => errors.extend(specs::of_use(used).err()),
            Step::Branch { steps, .. } => walk(steps, errors),
            _ => {}
        }
    }
}
