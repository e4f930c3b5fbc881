//! Whether a declared reference may have to outlive the function that declares it.
//!
//! A declaration makes a new tensor, which the function's variable then borrows. One that may be returned or stored has
//! to stay the reference that it was.

use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{Expr, Ident, Macro, ReturnType, Stmt, Type};

use crate::parse::macros::has_word;
use crate::parse::names::Operation;
use crate::parse::syntax::{as_ident, is_constructor};

/// What of a borrow the signature lets out.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    #[default]
    Nothing,
    /// What an `impl Trait` captures.
    Captures,
    /// A reference, which any function that is given the borrow may pass on.
    References,
}

impl Reach {
    pub fn of_result(output: &ReturnType) -> Self {
        let mut reach = Self::Nothing;
        reach.visit_return_type(output);
        reach
    }

    /// A lifetime with a name may stand in any other argument, too.
    pub fn of_argument(self, ty: &Type) -> Self {
        let is_named = ty.to_token_stream().into_iter().any(|token| token.to_string() == "'");
        if is_named { Self::References } else { self }
    }
}

impl Visit<'_> for Reach {
    fn visit_type(&mut self, ty: &Type) {
        match ty {
            Type::ImplTrait(_) => *self = (*self).max(Self::Captures),
            Type::Reference(borrow) if borrow.lifetime.is_none() => *self = Self::References,
            _ => visit::visit_type(self, ty),
        }
    }

    fn visit_lifetime(&mut self, lifetime: &syn::Lifetime) {
        if lifetime.ident != "static" {
            *self = Self::References;
        }
    }
}

/// Whether `statements` may let the reference `name` out. The methods of a `container` give references too.
pub fn may_escape(name: &Ident, is_container: bool, reach: Reach, statements: &[Stmt]) -> bool {
    let mut search = Search { name, is_container, reach, is_found: false };
    statements.iter().for_each(|statement| search.visit_stmt(statement));
    search.is_found || matches!(statements.last(), Some(Stmt::Expr(tail, None)) if search.is_it(tail))
}

struct Search<'a> {
    name: &'a Ident,
    is_container: bool,
    reach: Reach,
    is_found: bool,
}

impl Search<'_> {
    fn is_it(&self, expr: &Expr) -> bool {
        as_ident(expr) == Some(self.name)
    }

    /// Visits a use that lets the reference out only with this much reach.
    fn used(&mut self, expr: &Expr, needs: Option<Reach>) {
        if self.is_it(expr) {
            self.is_found |= needs.is_some_and(|needs| self.reach >= needs);
        } else {
            self.visit_expr(expr);
        }
    }

    fn moved_into(&mut self, code: &dyn ToTokens) {
        self.is_found |=
            self.reach >= Reach::Captures && has_word(&code.to_token_stream(), &self.name.to_string());
    }
}

impl Visit<'_> for Search<'_> {
    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Path(_) => self.is_found |= self.is_it(expr) && self.reach >= Reach::Captures,
            Expr::Binary(binary) => {
                [&binary.left, &binary.right].iter().for_each(|side| self.used(side, None))
            }
            Expr::Unary(unary) => self.used(&unary.expr, Some(Reach::References)),
            Expr::Assign(assignment) => self.used(&assignment.right, Some(Reach::Nothing)),
            Expr::Call(call) => {
                let needs = if is_constructor(&call.func) { Reach::Captures } else { Reach::References };
                let needs = Operation::of(call).is_none().then_some(needs);
                call.args.iter().for_each(|argument| self.used(argument, needs));
            }
            Expr::MethodCall(call) => {
                self.used(&call.receiver, self.is_container.then_some(Reach::Captures));
                let stores = ["push", "push_back", "insert"].iter().any(|name| call.method == name);
                let needs = if stores { Reach::Nothing } else { Reach::References };
                call.args
                    .iter()
                    .for_each(|argument| self.used(argument, (call.method != "apply").then_some(needs)));
            }
            Expr::Closure(closure) if closure.capture.is_some() => self.moved_into(&closure.body),
            Expr::Async(block) if block.capture.is_some() => self.moved_into(&block.block),
            _ => visit::visit_expr(self, expr),
        }
    }

    fn visit_macro(&mut self, mac: &Macro) {
        if mac.path.is_ident("vec") {
            self.moved_into(&mac.tokens);
        }
    }
}
