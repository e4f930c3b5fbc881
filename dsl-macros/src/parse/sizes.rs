//! Tells the `usize`s in holes and arguments apart, and finds the labels that are used as such.

use syn::ext::IdentExt;
use syn::{Expr, Ident, LitStr, parse_quote_spanned};

use super::flow::Reader;
use super::literal::distinct_holes;
use super::outline::{Named, evaluate};
use super::scope::Steady;
use super::steps::{Notation, Size};
use super::syntax::{as_ident, as_label_size, member_name, peel};

impl Steady {
    pub fn of(size: Size) -> Steady {
        Steady { size, depth: 0 }
    }

    pub fn field(&self, name: &str) -> Option<Steady> {
        let Size::Fixed(key) = &self.size else { return None };
        Some(Steady { size: Size::Fixed(format!("{key}.{name}")), depth: self.depth.checked_sub(1)? })
    }
}

impl Named {
    pub fn size(self) -> Option<Size> {
        let Named::Constant(key, value) = self else { return None };
        Some(value.map_or(Size::Fixed(key), Size::Number))
    }
}

impl Reader<'_> {
    /// A new variable's own identity.
    pub fn new_steady(&mut self, depth: usize) -> Steady {
        Steady { size: Size::Fixed(self.new_value().0.to_string()), depth }
    }

    /// What `expr` is, if that is the same wherever it is written.
    pub fn steady(&mut self, expr: &Expr) -> Option<Steady> {
        if let Some(label) = as_label_size(expr) {
            return Some(Steady::of(Size::Label(label.unraw().to_string())));
        }
        match peel(expr) {
            Expr::Reference(borrow) if borrow.mutability.is_none() => {
                Some(Steady { depth: usize::MAX, ..self.steady(&borrow.expr)? })
            }
            Expr::Field(field) => self.steady(&field.base)?.field(&member_name(&field.member)),
            Expr::Path(path) => match as_ident(expr) {
                Some(name) if self.is_label_alone(name) => {
                    Some(Steady::of(Size::Label(name.unraw().to_string())))
                }
                Some(name) if self.is_variable(name) => self.scope.get(name)?.steady.clone(),
                _ => self.named(path)?.size().map(Steady::of),
            },
            Expr::Lit(_) | Expr::Binary(_) => {
                let mut number = |part: &Expr| match part {
                    Expr::Lit(_) => None,
                    _ => {
                        if let Size::Number(number) = self.steady(part)?.size {
                            Some(number)
                        } else {
                            None
                        }
                    }
                };
                evaluate(expr, &mut number).map(|number| Steady::of(Size::Number(number)))
            }
            _ => None,
        }
    }

    /// A spec or a shape that is written here.
    pub fn notation(&mut self, text: &LitStr) -> Notation {
        let size = |hole| Some(self.steady(&LitStr::new(hole, text.span()).parse().ok()?)?.size);
        Notation { holes: distinct_holes(&text.value()).into_iter().map(size).collect(), text: text.clone() }
    }

    /// The name under which [`Scope`](super::scope::Scope) holds a label of the innermost function.
    pub fn label_key(&self, label: &str) -> String {
        format!("{} {label}", self.functions)
    }

    /// Whether a name can only be a declared label, since nothing else has it.
    pub fn is_label_alone(&mut self, name: &Ident) -> bool {
        let text = name.unraw().to_string();
        self.functions > 0
            && self.scope.get(self.label_key(&text)).is_some()
            && self.scope.get(name).is_none()
            && !text.starts_with(char::is_uppercase)
            && self.outline.place(name.span()).is_none_or(|place| self.outline.is_free(place, &text))
    }

    /// Spells a label that stands alone as `dim(label) as usize`. Returns whether `expr` was one.
    pub fn spell_label(&mut self, expr: &mut Expr) -> bool {
        let Some(name) = as_ident(expr).filter(|name| self.is_label_alone(name)).cloned() else {
            return false;
        };
        // With the macro's own span, the parentheses are nothing to warn about.
        let cast: Expr = parse_quote_spanned!(name.span()=> dim(#name) as usize);
        *expr = syn::parse_quote!((#cast));
        true
    }
}
