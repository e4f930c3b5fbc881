//! Array literals that stand for tensors.

use proc_macro2::Span;
use quote::quote_spanned;
use syn::visit_mut::VisitMut;
use syn::{Expr, ExprLit, Lit, LitFloat};

use super::Expander;
use crate::parse::syntax::{Operator, array_lengths, as_number, cells, peel, peel_mut, terms};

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
    let written = |term: &Expr| match term {
        Expr::Lit(number) => Some(number.lit.suffix().to_owned()),
        // `f64::INFINITY` says as much as a suffix.
        Expr::Path(constant) => Some(constant.path.segments[0].ident.to_string()),
        _ => None,
    };
    let cells = cells(array);
    let mut types = cells.iter().flat_map(|cell| terms(cell)).filter_map(written);
    let suffix = types.find(|name| name == "f32" || name == "f64");
    suffix.or_else(|| cells.iter().copied().any(has_float).then(|| "f32".into()))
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
        Expr::Binary(binary) if Operator::of(&binary.op) == Operator::Arithmetic => {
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
