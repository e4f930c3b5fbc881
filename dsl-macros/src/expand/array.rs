//! Array literals that stand for tensors.

use proc_macro2::Span;
use quote::quote_spanned;
use syn::visit_mut::VisitMut;
use syn::{Expr, ExprLit, Lit, LitFloat};

use super::Expander;
use crate::parse::syntax::{array_lengths, as_number, cells, peel, peel_mut};

impl Expander {
    pub(super) fn array(&mut self, array: &mut Expr, span: Span) {
        if array_lengths(array).is_err() {
            // The check has reported the ragged row.
            *array = Expr::Verbatim(quote_spanned!(span=> ::einfach::__private::literal([0f32])));
            return;
        }
        if let Some(suffix) = float_suffix(array) {
            give_suffix(array, &suffix);
        }
        self.visit_expr_mut(array);
        let nested = peel(array);
        *array = Expr::Verbatim(quote_spanned!(span=> ::einfach::__private::literal(#nested)));
    }
}

/// The float type of an array's numbers: the one that is written, or else f32. `None` without a float.
fn float_suffix(array: &Expr) -> Option<String> {
    let mut unsuffixed = None;
    for cell in cells(array) {
        match (as_number(cell), peel(cell)) {
            (Some(number), _) if number.suffix().starts_with('f') => return Some(number.suffix().into()),
            (Some(Lit::Float(_)), _) => unsuffixed = Some("f32".into()),
            // `f64::INFINITY` says as much as a suffix.
            (_, Expr::Path(constant)) if constant.path.segments[0].ident == "f64" => {
                return Some("f64".into());
            }
            (_, Expr::Binary(_)) if has_float(cell) => unsuffixed = Some("f32".into()),
            _ => {}
        }
    }
    unsuffixed
}

fn has_float(expr: &Expr) -> bool {
    match peel(expr) {
        Expr::Binary(binary) => has_float(&binary.left) || has_float(&binary.right),
        _ => matches!(as_number(expr), Some(Lit::Float(_))),
    }
}

/// Types the unsuffixed numbers among the cells, so that `[1, 2.5]` and `[1.0 / 3.0]` are floats too.
fn give_suffix(expr: &mut Expr, suffix: &str) {
    match peel_mut(expr) {
        Expr::Array(list) => list.elems.iter_mut().for_each(|row| give_suffix(row, suffix)),
        Expr::Repeat(repeat) => give_suffix(&mut repeat.expr, suffix),
        Expr::Unary(negated) => give_suffix(&mut negated.expr, suffix),
        Expr::Binary(binary) => {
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
