//! How a variable reaches an operator or an operation: as it is, as a clone, or as its type allows.

use proc_macro2::Span;
use quote::quote_spanned;
use syn::visit_mut::VisitMut;
use syn::{Expr, ExprUnary, Ident, Stmt, UnOp};

use super::variables::Sort;
use super::{Expander, verbatim};
use crate::parse::syntax::{as_ident, is_array, peel};

enum Passing {
    AsItIs,
    Cloned,
    ClonedOrMoved,
    /// Through the wrapper that [`Expander::lend`] puts around it.
    Lent,
}

impl Expander {
    /// Rewrites something that an operation reads as a tensor. `span` is the operation's.
    pub(super) fn operand(&mut self, operand: &mut Expr, span: Span) {
        if is_array(operand) {
            self.array(operand, None, span);
        } else {
            self.cloned(operand);
        }
    }

    /// Leaves a variable, or a part of one, for later uses if it can be cloned. It keeps its very type, even
    /// a reference, so ordinary Rust infers what it did before.
    pub(super) fn cloned(&mut self, operand: &mut Expr) {
        let passing = place_span(operand).map(|span| (span, self.passing(operand)));
        self.visit_expr_mut(operand);
        let Some((span, passing)) = passing else { return };
        let place = peel(operand);
        *operand = Expr::Verbatim(match passing {
            Passing::AsItIs => return,
            Passing::Cloned => quote_spanned!(span=> ::einfach::__private::Operand::cloned(&#place).0),
            Passing::ClonedOrMoved => quote_spanned!(span=> ::einfach::__private::cloned_or_moved!(#place)),
            Passing::Lent => quote_spanned!(span=> #place.operand()),
        });
    }

    fn passing(&mut self, place: &Expr) -> Passing {
        let variables = &mut self.variables;
        let Some(position) = root(place).and_then(|name| variables.position(name)) else {
            return Passing::Cloned;
        };
        let is_whole = as_ident(place).is_some();
        let has_one_use = is_whole && variables.has_one_use(&variables.bound[position].name);
        let variable = &mut variables.bound[position];
        let is_captured = variable.depth.closures != variables.depth.closures;
        if is_whole && variable.is_plain || has_one_use && variable.depth == variables.depth {
            Passing::AsItIs
        } else if variable.sort == Sort::Tensor {
            Passing::Cloned
        } else if !is_captured {
            Passing::ClonedOrMoved
        } else if has_one_use && variable.can_be_lent {
            variable.is_lent = true;
            Passing::Lent
        } else {
            Passing::Cloned
        }
    }

    /// The statement that follows the binding of a variable, once its scope has been rewritten.
    ///
    /// A closure borrows or takes a variable by the method that it calls, so there the type has to choose the method.
    pub(super) fn lend(&self, name: &Ident, position: usize) -> Option<Stmt> {
        let variable = self.variables.bound.get(position).filter(|variable| variable.is_lent)?;
        let lent = quote::quote!(let #name = ::einfach::__private::probe(&#name).lend(#name););
        (*name == variable.name).then(|| verbatim(lent))
    }
}

/// The variable that `place` is, or that it is a field of, perhaps behind pointers.
pub(super) fn root(place: &Expr) -> Option<&Ident> {
    match peel(place) {
        Expr::Field(field) => root(&field.base),
        Expr::Unary(ExprUnary { op: UnOp::Deref(_), expr, .. }) => root(expr),
        other => as_ident(other),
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
