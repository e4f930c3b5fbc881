//! What the text alone tells of the variables in scope, and of the types of expressions.

use std::collections::HashMap;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Expr, Ident, Lit, Pat, Type, UnOp};

use crate::parse::names::Operation;
use crate::parse::syntax::{Operator, is_number_type, peel};

/// What a value certainly is, behind any references.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    Tensor,
    Number,
    /// Anything but a tensor.
    Constant,
    /// Nothing that an operation takes, such as a string or an `Option`.
    Foreign,
    #[default]
    Unknown,
}

#[derive(Clone, Default)]
pub struct Variable {
    pub name: String,
    pub sort: Sort,
    /// A number or a reference, which needs no clone.
    pub is_plain: bool,
    pub is_mutable: bool,
    pub depth: Depth,
    /// Whether a statement may follow its binding, which is then a `let` or an argument.
    pub can_be_lent: bool,
    /// Whether one has to, for its use in a closure.
    pub is_lent: bool,
}

/// How many pieces of code that may run repeatedly lie around a point.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Depth {
    pub closures: usize,
    pub loops: usize,
}

/// The variables of one function.
#[derive(Default)]
pub struct Variables {
    /// Innermost last.
    pub bound: Vec<Variable>,
    pub depth: Depth,
    /// How often each name is written. `None` where code outside the macro sees the variables too.
    mentions: Option<HashMap<String, usize>>,
    /// Whether this is a whole function, and so has no variables from outside.
    pub is_complete: bool,
}

impl Variables {
    /// No variables yet, for the code that `visit` shows.
    pub fn of(is_complete: bool, visit: impl FnOnce(&mut Mentions)) -> Self {
        let mut mentions = Mentions::default();
        visit(&mut mentions);
        Self { mentions: Some(mentions.0), is_complete, ..Self::default() }
    }

    pub fn position(&self, name: &Ident) -> Option<usize> {
        let name = name.to_string();
        self.bound.iter().rposition(|variable| variable.name == name)
    }

    pub fn get(&self, name: &Ident) -> Option<&Variable> {
        Some(&self.bound[self.position(name)?])
    }

    /// Whether a name is written just where it is bound, and once more.
    pub fn has_one_use(&self, name: &str) -> bool {
        self.mentions.as_ref().is_some_and(|mentions| mentions.get(name) == Some(&2))
    }

    fn is_constant(&self, name: &Ident) -> bool {
        !self.may_exist(name) && name.to_string().starts_with(char::is_uppercase)
    }

    /// Whether a variable of this name may be in scope.
    pub fn may_exist(&self, name: &Ident) -> bool {
        !self.is_complete || self.get(name).is_some()
    }

    pub fn add(&mut self, name: String, variable: Variable) {
        self.bound.push(Variable { name, depth: self.depth, ..variable });
    }

    /// Binds the pattern of a `let` or an argument, whose value is like `value`.
    pub fn bind(&mut self, pattern: &Pat, value: Variable) {
        match pattern {
            Pat::Type(typed) => self.bind(&typed.pat, Variable::of_type(&typed.ty)),
            Pat::Ident(name) if name.by_ref.is_none() && name.subpat.is_none() => {
                let is_mutable = name.mutability.is_some();
                self.add(name.ident.to_string(), Variable { is_mutable, can_be_lent: true, ..value });
            }
            other => self.visit_pat(other),
        }
    }

    /// Forgets the types of the names that a macro mentions, since it may bind them anew.
    pub fn forget(&mut self, tokens: &TokenStream) {
        let mut mentions = Mentions::default();
        mentions.tokens(tokens.clone());
        for name in mentions.0.into_keys() {
            let outer = self.bound.iter().rfind(|variable| variable.name == name);
            // One that is new here may as well come from outside every closure.
            let depth = outer.map_or(Depth { closures: usize::MAX, loops: 0 }, |outer| outer.depth);
            self.bound.push(Variable { name, depth, is_mutable: true, ..Variable::default() });
        }
    }

    /// What a variable that is set to `expr` is like.
    pub fn value(&self, expr: &Expr) -> Variable {
        let sort = Some(self.sort(expr)).filter(|&sort| sort != Sort::Constant).unwrap_or_default();
        let is_plain = sort == Sort::Number || matches!(peel(expr), Expr::Reference(_));
        Variable { sort, is_plain, ..Variable::default() }
    }

    pub fn sort(&self, expr: &Expr) -> Sort {
        match peel(expr) {
            Expr::Lit(literal) => match literal.lit {
                Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_) => Sort::Number,
                _ => Sort::Foreign,
            },
            Expr::Path(path) if path.path.is_ident("None") => Sort::Foreign,
            Expr::Path(path) => match path.path.get_ident().filter(|name| !self.is_constant(name)) {
                Some(name) => self.get(name).map_or(Sort::Unknown, |variable| variable.sort),
                None => Sort::Constant,
            },
            Expr::Cast(cast) => Variable::of_type(&cast.ty).sort,
            Expr::Reference(inner) => self.sort(&inner.expr),
            Expr::Unary(unary) => match self.sort(&unary.expr) {
                Sort::Constant | Sort::Foreign if matches!(unary.op, UnOp::Deref(_)) => Sort::Unknown,
                sort => sort,
            },
            Expr::Binary(binary) if Operator::of(&binary.op).is_arithmetic() => {
                match (self.sort(&binary.left), self.sort(&binary.right)) {
                    (Sort::Tensor, _) | (Sort::Number, Sort::Tensor) => Sort::Tensor,
                    (Sort::Number, Sort::Number) => Sort::Number,
                    (Sort::Number | Sort::Constant, Sort::Number | Sort::Constant) => Sort::Constant,
                    _ => Sort::Unknown,
                }
            }
            Expr::Call(call) => match &*call.func {
                Expr::Path(name) if ["Some", "Ok", "Err"].iter().any(|it| name.path.is_ident(it)) => {
                    Sort::Foreign
                }
                _ if Operation::of(call).is_some_and(|operation| operation.name != "top_k") => Sort::Tensor,
                _ => Sort::Unknown,
            },
            Expr::Tuple(_) | Expr::Range(_) | Expr::Closure(_) => Sort::Foreign,
            _ => Sort::Unknown,
        }
    }
}

impl Variable {
    pub fn of_type(ty: &Type) -> Variable {
        let (sort, is_plain) = match ty {
            Type::Group(inner) => return Variable::of_type(&inner.elem),
            Type::Reference(reference) => (Variable::of_type(&reference.elem).sort, true),
            Type::Path(path) if is_number_type(&path.path) => (Sort::Number, true),
            Type::Path(path) if path.path.segments.len() == 1 && path.path.segments[0].ident == "Tensor" => {
                (Sort::Tensor, false)
            }
            _ => (Sort::Unknown, false),
        };
        Variable { sort, is_plain, ..Variable::default() }
    }
}

/// Binds the names of a pattern.
impl Visit<'_> for Variables {
    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        let is_mutable = pattern.mutability.is_some();
        self.add(pattern.ident.to_string(), Variable { is_mutable, ..Variable::default() });
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_expr(&mut self, _: &Expr) {}
}

/// How often each word is written, in macros and in the holes of strings too.
#[derive(Default)]
pub struct Mentions(pub HashMap<String, usize>);

impl Mentions {
    fn word(&mut self, word: &str) {
        *self.0.entry(word.trim_start_matches("r#").into()).or_default() += 1;
    }

    fn text(&mut self, text: &str) {
        if text.contains('{') {
            text.split(|c: char| !c.is_alphanumeric() && c != '_').for_each(|word| self.word(word));
        }
    }

    fn tokens(&mut self, tokens: TokenStream) {
        for token in tokens {
            match token {
                TokenTree::Group(group) => self.tokens(group.stream()),
                TokenTree::Ident(word) => self.word(&word.to_string()),
                TokenTree::Literal(literal) => self.text(&literal.to_string()),
                TokenTree::Punct(_) => {}
            }
        }
    }
}

impl Visit<'_> for Mentions {
    fn visit_ident(&mut self, word: &Ident) {
        self.word(&word.to_string());
    }

    fn visit_receiver(&mut self, _: &syn::Receiver) {
        self.word("self");
    }

    fn visit_lit_str(&mut self, text: &syn::LitStr) {
        self.text(&text.value());
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.tokens(tokens.clone());
    }
}
