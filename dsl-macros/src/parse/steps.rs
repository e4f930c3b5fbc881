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

/// A `usize`, as far as it can be told from others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Number(usize),
    /// A variable, a field of one or a constant, which does not change. Equal keys are equal sizes.
    Fixed(String),
    /// A declared label.
    Label(String),
    /// A label of the [`Contract`] that it stands in.
    OwnLabel(String),
}

/// A spec or a shape, and the size in each of its distinct holes.
#[derive(Clone)]
pub struct Notation {
    pub text: LitStr,
    pub holes: Vec<Option<Size>>,
}

/// Declarations that stand elsewhere and share their labels: those of a callee, or of a struct's fields.
pub struct Contract {
    /// What messages call the function or the struct.
    pub name: String,
    /// What the code does with it, as in "this call of".
    pub act: &'static str,
    /// Its file and line.
    pub location: Option<String>,
    pub span: Span,
    /// The value of a struct, whose labels are the same at each use.
    pub owner: Option<Value>,
    pub given: Vec<Given>,
    /// The new values that have declared shapes.
    pub results: Vec<(Value, Notation)>,
}

/// A value for a declared argument or field.
pub struct Given {
    pub operand: Operand,
    /// The name of the argument or field.
    pub name: String,
    pub shape: Notation,
    pub span: Span,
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
    /// The spec, or the shape of a new tensor.
    pub spec: Option<Notation>,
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
    Declare {
        operand: Operand,
        shape: Notation,
        role: Role,
        span: Span,
        /// The same tensor, once it has been declared.
        result: Value,
    },
    /// A call, a struct literal, or the reading of a field.
    Contract(Contract),
    /// This value is the `self` of the function.
    Receiver(Value),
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
