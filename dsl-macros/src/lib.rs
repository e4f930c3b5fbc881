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
///
/// With a tail expression it is a block. Otherwise its `let`s stay visible. Inside it:
///
/// - Specs are parsed, and shapes are checked, when the crate compiles. `{name}` in either is a `usize`.
/// - An operation takes its operands one by one, as in `einsum("ij;jk=>ik", a, b)`.
/// - Operators and einfach's operations clone the variables and fields that they are given, if they can.
/// - A number of any type may stand on either side of a tensor.
/// - A comparison with a tensor gives a tensor, except in a condition and under `&&` and `||`.
/// - An array literal is a tensor, as the whole input or as an operand. Its unsuffixed floats are f32.
/// - `Tensor<"b | c">` declares the shape of an argument, a result, a `let` or a field. Calls are checked against
///   the declarations of the callee. A declaration that fails at run time makes the result fail.
/// - `dim(c)` is the size of a declared label as a tensor, and `c` or `dim(c) as usize` as a `usize`.
///
/// Everything else is ordinary Rust. The book's chapter on the macro has the details.
#[proc_macro]
pub fn tensor(input: TokenStream) -> TokenStream {
    match Block::parse_within.parse(input) {
        Ok(statements) => compile(statements),
        Err(error) => error.into_compile_error().into(),
    }
}

/// Makes a function tensor code, or every function of an `impl` block, a trait or a module. On a struct, it lets
/// the fields be declared.
///
/// It does what [`tensor!`] does, in a form that rustfmt formats.
#[proc_macro_attribute]
pub fn op(options: TokenStream, input: TokenStream) -> TokenStream {
    // Rust reports a syntax error itself, and an editor keeps completing unfinished code.
    let Ok(item) = syn::parse::<Item>(input.clone()) else { return input };
    let misuse = match &item {
        _ if !options.is_empty() => {
            Some(Error::new_spanned(proc_macro2::TokenStream::from(options), "`#[op]` takes no arguments"))
        }
        Item::Fn(_) | Item::Impl(_) | Item::Trait(_) | Item::Mod(_) | Item::Struct(_) => None,
        _ => Some(Error::new(
            proc_macro2::Span::call_site(),
            "`#[op]` belongs on a function with a body, an `impl` block, a trait, a module or a struct",
        )),
    };
    let mut output: TokenStream = misuse.map(Error::into_compile_error).unwrap_or_default().into();
    output.extend(compile(vec![Stmt::Item(item)]));
    output
}

/// Implements `Tree` for a struct or an enum whose fields are trees. A field's name is part of its tensors' paths.
///
/// - `#[tree(static)]` marks a setting, which is `Clone + Eq + Hash`. Each of its values gets its own trace.
/// - `#[tree(state)]` marks running statistics, which optimisers leave alone.
#[proc_macro_derive(Tree, attributes(tree))]
pub fn derive_tree(input: TokenStream) -> TokenStream {
    let derived = syn::parse(input).and_then(tree::derive);
    derived.unwrap_or_else(Error::into_compile_error).into()
}

fn compile(mut statements: Vec<Stmt>) -> TokenStream {
    parse::outline::with(|outline| {
        let program = parse::read(&mut statements, outline);
        let (errors, warnings) = check::check(program);
        let errors = errors.into_iter().map(Error::into_compile_error).collect();
        expand::add_warnings(&mut statements, &warnings);
        expand::expand(statements, errors, || outline.export()).into()
    })
}
