//! What a function does with tensors, without the Rust around it. This is all that the check sees.

use proc_macro2::Span;
use syn::{Ident, LitStr};

use super::names::Rule;

/// Something that may be a tensor. Equal values have equal shapes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub usize);

/// A use of a value.
#[derive(Clone)]
pub struct Operand {
    pub value: Value,
    /// The variable that the user wrote, if it is one.
    pub name: Option<String>,
}

/// Where a declaration stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Argument,
    Let,
    Result,
}

/// An operator, `apply`, or a call of an operation.
pub struct Use {
    pub rule: Rule,
    pub spec: Option<LitStr>,
    /// The last word of the first argument of `stack`.
    pub kind: Option<Ident>,
    /// `None` if they come in a collection that is made at run time.
    pub operands: Option<Vec<Operand>>,
    pub result: Value,
    pub span: Span,
}

pub enum Step {
    /// A declared shape, which has to be well formed whether or not a value ever meets it.
    Shape(LitStr),
    /// The shape of a new tensor, which holds only sizes.
    Sizes(LitStr),
    Declare {
        operand: Operand,
        shape: LitStr,
        role: Role,
        span: Span,
    },
    /// A value without axes.
    Number(Value),
    Use(Use),
    /// `dim(label)`.
    Dim(Ident),
    /// Code that may not run, so what it says about shapes holds only inside it.
    /// A guarded one runs on a condition, which may be that two labels are equal.
    Branch {
        steps: Vec<Step>,
        is_guarded: bool,
    },
    /// A block starts. The labels that it introduces last until its [`Step::Leave`].
    Enter,
    Leave,
    /// The code may have left by now, so the rest is guarded.
    Exit,
}

/// The steps of each function of a macro's input, and the mistakes found on the way.
#[derive(Default)]
pub struct Program {
    pub functions: Vec<Vec<Step>>,
    pub errors: Vec<syn::Error>,
}
