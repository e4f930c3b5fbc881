//! Array literals that stand for tensors.

use proc_macro2::Span;
use quote::quote_spanned;
use syn::visit_mut::VisitMut;
use syn::{Expr, ExprLit, Ident, Lit, LitFloat};

use super::Expander;
use crate::parse::syntax::{Operator, array_lengths, as_number, cells, peel, peel_mut, terms};

impl Expander {
    /// With a `partner`, the array is a tensor only if that is a tensor or a number.
    pub(super) fn array(&mut self, array: &mut Expr, partner: Option<&Expr>, span: Span) {
        if array_lengths(array).is_err() {
            // The check has reported the ragged row.
            *array = Expr::Verbatim(quote_spanned!(span=> ::einfach::__private::literal([0f32])));
            return;
        }
        let written = float_suffix(array);
        let has_default = written.is_none() && cells(array).into_iter().any(has_float);
        if let Some(suffix) =
            written.as_deref().or(has_default.then_some(if partner.is_some() { "" } else { "f32" }))
        {
            give_suffix(array, suffix);
        }
        self.visit_expr_mut(array);
        let (nested, method) = (peel(array), Ident::new(if has_default { "floats" } else { "array" }, span));
        *array = Expr::Verbatim(match partner {
            Some(partner) => quote_spanned!(span=> ::einfach::__private::beside!(#partner).#method(#nested)),
            None => quote_spanned!(span=> ::einfach::__private::literal(#nested)),
        });
    }
}

/// The float type that one of an array's numbers is written with.
fn float_suffix(array: &Expr) -> Option<String> {
    let written = |term: &Expr| match term {
        Expr::Lit(number) => Some(number.lit.suffix().to_owned()),
        // `f64::INFINITY` says as much as a suffix.
        Expr::Path(constant) => Some(constant.path.segments[0].ident.to_string()),
        _ => None,
    };
    cells(array).into_iter().flat_map(terms).filter_map(written).find(|name| name == "f32" || name == "f64")
}

fn has_float(cell: &Expr) -> bool {
    terms(cell).into_iter().any(|term| matches!(as_number(term), Some(Lit::Float(_))))
}

/// Types the unsuffixed numbers among the cells, so that `[1, 2.5]` and `[1.0 / 3.0]` are floats too.
fn give_suffix(expr: &mut Expr, suffix: &str) {
    match peel_mut(expr) {
        Expr::Array(list) => list.elems.iter_mut().for_each(|row| give_suffix(row, suffix)),
        Expr::Repeat(repeat) => give_suffix(&mut repeat.expr, suffix),
        Expr::Unary(negated) => give_suffix(&mut negated.expr, suffix),
        Expr::Binary(binary) if Operator::of(&binary.op).is_arithmetic() => {
            for side in [&mut binary.left, &mut binary.right].into_iter().filter(|side| has_float(side)) {
                give_suffix(side, suffix);
            }
        }
        Expr::Lit(ExprLit { lit, .. }) if lit.suffix().is_empty() => {
            let digits = match lit {
                Lit::Int(number) => number.base10_digits(),
                Lit::Float(number) => number.base10_digits().trim_end_matches('.'),
                _ => return,
            };
            let point = if digits.contains(['.', 'e']) { "" } else { ".0" };
            *lit = Lit::Float(LitFloat::new(&format!("{digits}{point}{suffix}"), lit.span()));
        }
        _ => {}
    }
}
