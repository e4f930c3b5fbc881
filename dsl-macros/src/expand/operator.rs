//! Operators stay native, with their variables cloned. Comparisons go through a trait.

use proc_macro2::Span;
use quote::quote_spanned;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Expr, ExprReference, ExprUnary, Ident, Token, UnOp};

use super::Expander;
use crate::parse::syntax::{Operator, is_array, peel, peel_mut};

impl Expander {
    /// Rewrites something that an operation reads as a tensor. `span` is the operation's.
    pub(super) fn operand(&mut self, operand: &mut Expr, span: Span) {
        if is_array(operand) {
            self.array(operand, span);
        } else {
            self.cloned(operand);
        }
    }

    /// Clones a variable or a part of one. `Clone::clone(&x)` has the very type of `x`, even for a
    /// reference, so ordinary Rust infers what it did before.
    pub(super) fn cloned(&mut self, operand: &mut Expr) {
        let span = place_span(operand);
        self.visit_expr_mut(operand);
        if let Some(span) = span {
            let place = peel(operand);
            *operand = Expr::Verbatim(quote_spanned!(span=> ::core::clone::Clone::clone(&#place)));
        }
    }

    pub(super) fn unary(&mut self, unary: &mut ExprUnary) {
        match unary.op {
            UnOp::Neg(_) | UnOp::Not(_) => self.operand(&mut unary.expr, unary.op.span()),
            _ => self.visit_expr_mut(&mut unary.expr),
        }
    }

    pub(super) fn binary(&mut self, expr: &mut Expr) {
        let Expr::Binary(binary) = expr else { return };
        let span = binary.op.span();
        match Operator::of(&binary.op) {
            Operator::Arithmetic => {
                self.operand(&mut binary.left, span);
                self.operand(&mut binary.right, span);
            }
            Operator::Assigning => {
                self.visit_expr_mut(&mut binary.left);
                self.operand(&mut binary.right, span);
            }
            Operator::Lazy => {
                self.condition(&mut binary.left);
                self.condition(&mut binary.right);
            }
            Operator::Comparison(name) => {
                let name = Ident::new(name, span);
                let [left, right] = [&mut binary.left, &mut binary.right].map(|side| {
                    self.visit_expr_mut(side);
                    let expr = Box::new(std::mem::replace(&mut **side, Expr::PLACEHOLDER));
                    ExprReference { attrs: Vec::new(), and_token: Token![&](span), mutability: None, expr }
                });
                *expr = Expr::Verbatim(quote_spanned!(span=> ::einfach::__private::#name(#left, #right)));
            }
        }
    }

    /// Rewrites what has to be a `bool`, where comparisons are Rust's own.
    pub(super) fn condition(&mut self, condition: &mut Expr) {
        match peel_mut(condition) {
            Expr::Binary(binary) if matches!(Operator::of(&binary.op), Operator::Comparison(_)) => {
                self.visit_expr_mut(&mut binary.left);
                self.visit_expr_mut(&mut binary.right);
            }
            Expr::Unary(ExprUnary { op: UnOp::Not(_), expr, .. }) => self.condition(expr),
            other => self.visit_expr_mut(other),
        }
    }
}

/// Where `expr` starts, if it names a place that an operator would move out of.
fn place_span(expr: &Expr) -> Option<Span> {
    match peel(expr) {
        // Constants and unit structs are made anew for each use.
        Expr::Path(path) => {
            let name = path.path.get_ident().filter(|_| path.qself.is_none())?;
            (!name.to_string().starts_with(char::is_uppercase)).then(|| name.span())
        }
        Expr::Field(field) => Some(place_span(&field.base).unwrap_or(field.dot_token.span)),
        Expr::Index(index) => Some(place_span(&index.expr).unwrap_or(index.bracket_token.span.open())),
        Expr::Unary(ExprUnary { op: UnOp::Deref(star), .. }) => Some(star.span),
        _ => None,
    }
}
