//! Operators stay native, so that Rust infers what it did before. Comparisons go through a trait.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Expr, ExprBinary, ExprReference, ExprUnary, Ident, Token, UnOp};

use super::Expander;
use super::operand::root;
use super::variables::Sort;
use crate::parse::macros::has_word;
use crate::parse::syntax::{Operator, as_ident, as_number, is_array, peel, peel_mut};

impl Expander {
    pub(super) fn unary(&mut self, unary: &mut ExprUnary) {
        let span = unary.op.span();
        let is_place = root(&unary.expr).is_some();
        match unary.op {
            UnOp::Neg(_) | UnOp::Not(_) => self.operand(&mut unary.expr, span),
            _ => return self.visit_expr_mut(&mut unary.expr),
        }
        if is_place && matches!(*unary.expr, Expr::Verbatim(_)) {
            *unary.expr = unexpected(unary.expr.to_token_stream(), span);
        }
    }

    pub(super) fn binary(&mut self, expr: &mut Expr) {
        let Expr::Binary(binary) = expr else { return };
        let span = binary.op.span();
        let sorts = [&binary.left, &binary.right].map(|side| self.variables.sort(side));
        match Operator::of(&binary.op) {
            Operator::Arithmetic(name) => {
                let is_untyped = as_number(&binary.left).is_some_and(|number| number.suffix().is_empty());
                let may_convert = !is_untyped && !is_array(&binary.left) && may_be_number_and_tensor(sorts);
                self.sides(binary, sorts);
                if may_convert {
                    let (op, name) = (binary.op, Ident::new(name, span));
                    *expr = with_sides(
                        &binary.left,
                        &binary.right,
                        span,
                        |left, right| quote_spanned!(span=> ::einfach::__private::sides(&#left, &#right).#name(#left) #op #right),
                    );
                }
            }
            Operator::Assigning => {
                self.visit_expr_mut(&mut binary.left);
                self.beside(&mut binary.right, &binary.left, sorts[0], span);
            }
            Operator::Lazy => {
                self.condition(&mut binary.left);
                self.condition(&mut binary.right);
            }
            Operator::Comparison(name) => {
                let may_change = self.may_change(&binary.left, &binary.right);
                self.visit_expr_mut(&mut binary.left);
                self.visit_expr_mut(&mut binary.right);
                if sorts[0] == Sort::Tensor || may_be_tensor_on_left(sorts) || may_be_number_and_tensor(sorts)
                {
                    *expr = comparison(binary, Ident::new(name, span), may_change);
                }
            }
        }
    }

    fn sides(&mut self, ExprBinary { left, right, op, .. }: &mut ExprBinary, sorts: [Sort; 2]) {
        if !is_array(left) {
            let partner = is_array(right).then(|| self.partner(left));
            self.cloned(left);
            self.beside(right, partner.as_ref().unwrap_or(left), sorts[0], op.span());
        } else if is_array(right) {
            self.operand(left, op.span());
            self.operand(right, op.span());
        } else {
            self.cloned(right);
            self.beside(left, right, sorts[1], op.span());
        }
    }

    /// An expression that is a tensor if `expr` is. It leaves out earlier arrays, so that a long sum does not double at each.
    fn partner(&mut self, mut expr: &Expr) -> Expr {
        while let Expr::Binary(inner) = peel(expr)
            && is_array(&inner.right)
        {
            expr = &inner.left;
        }
        let mut partner = expr.clone();
        self.operand(&mut partner, expr.span());
        partner
    }

    /// Rewrites an operand whose `partner`, which has been rewritten, may be of a type that takes arrays itself.
    pub(super) fn beside(&mut self, operand: &mut Expr, partner: &Expr, sort: Sort, span: Span) {
        if is_array(operand) {
            self.array(operand, Some(partner).filter(|_| !matches!(sort, Sort::Tensor | Sort::Number)), span);
        } else {
            self.cloned(operand);
        }
    }

    /// Whether working out `right` may change the place `left`.
    fn may_change(&self, left: &Expr, right: &Expr) -> bool {
        let place = if let Expr::Index(index) = peel(left) { &index.expr } else { left };
        root(place).is_some_and(|name| {
            let is_fixed =
                as_ident(left).is_some() && self.variables.get(name).is_some_and(|it| !it.is_mutable);
            !is_fixed && root(right).is_none() && has_word(&right.to_token_stream(), &name.to_string())
        })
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

fn may_be_number_and_tensor([left, right]: [Sort; 2]) -> bool {
    !matches!(left, Sort::Tensor | Sort::Foreign) && matches!(right, Sort::Tensor | Sort::Unknown)
}

fn may_be_tensor_on_left([left, right]: [Sort; 2]) -> bool {
    left == Sort::Unknown && right != Sort::Foreign
}

fn comparison(binary: &mut ExprBinary, name: Ident, may_change: bool) -> Expr {
    let span = name.span();
    let [left, right] = [&mut binary.left, &mut binary.right].map(|side| {
        let expr = Box::new(std::mem::replace(&mut **side, Expr::PLACEHOLDER));
        ExprReference { attrs: Vec::new(), and_token: Token![&](span), mutability: None, expr }
    });
    let left = match may_change {
        true => quote!(&*match #left { left => ::einfach::__private::probe(left).before_change(left) }),
        false => left.into_token_stream(),
    };
    with_sides(
        &left,
        &right,
        span,
        |left, right| quote_spanned!(span=> ::einfach::__private::sides(#left, #right).#name(#left, #right)),
    )
}

/// Works out both sides once, and then `body` of the variables that hold them.
fn with_sides(
    left: &dyn ToTokens,
    right: &dyn ToTokens,
    span: Span,
    body: impl FnOnce(&Ident, &Ident) -> TokenStream,
) -> Expr {
    // With the user's span an error names the user's line. None of the user's code sees them.
    let [a, b] = ["left_operand", "right_operand"].map(|name| Ident::new(name, span));
    let body = body(&a, &b);
    unexpected(quote!(match (#left, #right) { (#a, #b) => #body }), span)
}

/// `value`, out of reach of the type that the code around it expects. A `match` would be coerced to that.
fn unexpected(value: TokenStream, span: Span) -> Expr {
    Expr::Verbatim(quote_spanned!(span=> (#value,).0))
}
