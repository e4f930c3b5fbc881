//! Calls of einfach's operations. The callee stays the user's own identifier.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ExprCall, ExprMethodCall, Ident};

use super::declare::labels;
use super::warning::with_typo;
use super::{Expander, static_spec};
use crate::parse::literal::is_notation;
use crate::parse::marks;
use crate::parse::names::{Operation, Slot};
use crate::parse::syntax::{as_ident, as_string, is_data, peel_mut};

/// The longest tuple that every operation takes, `einmap` included. More operands travel as an array.
const LONGEST_TUPLE: usize = 8;

impl Expander {
    pub(super) fn call(&mut self, call: &mut ExprCall) {
        let operation = Operation::of(call);
        marks::take(&mut call.attrs, marks::OPERATION);
        let Some(operation) = operation else {
            visit_mut::visit_expr_call_mut(self, call);
            return self.fill_in_call(call);
        };
        let span = call.paren_token.span.open();
        let mut arguments = std::mem::take(&mut call.args).into_iter().zip(operation.slots).peekable();
        while let Some((mut argument, slot)) = arguments.next() {
            match slot {
                Slot::Operands => {
                    let mut operands = vec![argument];
                    while let Some((next, _)) = arguments.next_if(|(_, slot)| *slot == Slot::Operands) {
                        operands.push(next);
                    }
                    argument = self.operands(operands, span);
                }
                Slot::Spec => match as_string(&argument) {
                    Some(text) => {
                        let spec = static_spec(text, &self.holes(text));
                        argument = Expr::Verbatim(with_typo(&operation.name, text, spec));
                    }
                    None => {
                        self.cloned(&mut argument);
                        self.fill(&mut argument, |_, text| is_notation(text));
                    }
                },
                Slot::Shape => {
                    self.visit_expr_mut(&mut argument);
                    self.fill(&mut argument, |_, _| true);
                }
                Slot::Operand => self.operand(&mut argument, span),
                Slot::List => self.list(&mut argument, span),
                Slot::Key => self.cloned(&mut argument),
                Slot::Label => self.label(&mut argument),
                Slot::Plain => self.visit_expr_mut(&mut argument),
            }
            call.args.push(argument);
        }
    }

    pub(super) fn method_call(&mut self, call: &mut ExprMethodCall) {
        if call.method != "apply" || call.args.len() != 1 {
            visit_mut::visit_expr_method_call_mut(self, call);
            return self.fill_in_method_call(call);
        }
        let sort = self.variables.sort(&call.receiver);
        self.visit_expr_mut(&mut call.receiver);
        self.beside(&mut call.args[0], &call.receiver, sort, call.paren_token.span.open());
    }

    /// Packs several operands into the one argument that the plain function takes.
    fn operands(&mut self, mut operands: Vec<Expr>, span: Span) -> Expr {
        if let [only] = &mut operands[..] {
            if is_data(only) {
                self.operand(only, span);
            } else {
                self.list(only, span);
            }
            return operands.remove(0);
        }
        operands.iter_mut().for_each(|operand| self.operand(operand, span));
        Expr::Verbatim(if operands.len() <= LONGEST_TUPLE {
            quote_spanned!(span=> (#(#operands),*))
        } else {
            quote_spanned!(span=> [#(::einfach::__private::operand(#operands)),*])
        })
    }

    /// An argument that holds the operands itself.
    fn list(&mut self, list: &mut Expr, span: Span) {
        match peel_mut(list) {
            Expr::Tuple(tuple) => tuple.elems.iter_mut().for_each(|operand| self.operand(operand, span)),
            Expr::Array(array) => {
                // An array's elements need one type, but a `Tensor` may stand beside a `&Tensor`.
                for operand in &mut array.elems {
                    self.operand(operand, span);
                    *operand = Expr::Verbatim(quote_spanned!(span=> ::einfach::__private::operand(#operand)));
                }
            }
            _ => self.cloned(list),
        }
    }

    fn label(&mut self, label: &mut Expr) {
        let Some(name) = as_ident(label) else { return self.visit_expr_mut(label) };
        *label = Expr::Verbatim(self.of_label("label", name));
    }

    /// The size of a label, as a `usize`.
    pub(super) fn label_size(&mut self, name: &Ident) -> TokenStream {
        self.of_label("size", name)
    }

    fn of_label(&mut self, method: &str, name: &Ident) -> TokenStream {
        let (span, text) = (name.span(), name.unraw().to_string());
        self.note_use(|| vec![text.clone()]);
        // Without a declaration the check has reported this.
        let labels = match self.shapes.is_empty() {
            true => quote!(::einfach::__private::Labels::new()),
            false => labels().into_token_stream(),
        };
        let method = Ident::new(method, span);
        quote_spanned!(span=> ::einfach::__private::Labels::#method(&#labels, #text))
    }
}
