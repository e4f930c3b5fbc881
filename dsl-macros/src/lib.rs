//! The procedural macros of einfach. Use them through the `einfach` crate.
//!
//! `tensor!` and `#[op]` take three steps: `parse` finds what the code does with tensors, `check`
//! runs the spec parser and the shape solver on that, and `expand` rewrites the code into library calls.

mod check;
mod expand;
mod parse;
mod tree;

use proc_macro::TokenStream;
use syn::parse::Parser;
use syn::{Block, Error, Item, Stmt};

/// Tensor code: an expression, statements, or whole functions.
#[proc_macro]
pub fn tensor(input: TokenStream) -> TokenStream {
    match Block::parse_within.parse(input) {
        Ok(statements) => compile(statements),
        Err(error) => error.into_compile_error().into(),
    }
}

/// Makes a function, or every function of an `impl` block, tensor code.
#[proc_macro_attribute]
pub fn op(options: TokenStream, input: TokenStream) -> TokenStream {
    // Rust reports a syntax error itself, and an editor keeps completing unfinished code.
    let Ok(item) = syn::parse::<Item>(input.clone()) else { return input };
    let misuse = match &item {
        _ if !options.is_empty() => {
            Some(Error::new_spanned(proc_macro2::TokenStream::from(options), "`#[op]` takes no arguments"))
        }
        Item::Fn(_) | Item::Impl(_) | Item::Trait(_) | Item::Mod(_) => None,
        _ => Some(Error::new(
            proc_macro2::Span::call_site(),
            "`#[op]` belongs on a function with a body, an `impl` block, a trait or a module",
        )),
    };
    let mut output: TokenStream = misuse.map(Error::into_compile_error).unwrap_or_default().into();
    output.extend(compile(vec![Stmt::Item(item)]));
    output
}

/// Implements `Tree` for a struct or an enum whose fields are trees.
#[proc_macro_derive(Tree, attributes(tree))]
pub fn derive_tree(input: TokenStream) -> TokenStream {
    let derived = syn::parse(input).and_then(|input| tree::derive(&input));
    derived.unwrap_or_else(Error::into_compile_error).into()
}

fn compile(mut statements: Vec<Stmt>) -> TokenStream {
    let program = parse::read(&mut statements);
    let errors = check::check(program).into_iter().map(Error::into_compile_error).collect();
    expand::expand(statements, errors).into()
}
