//! Rewrites the user's code into plain calls of the library.
//!
//! The rewriting never depends on what the check found, and it compiles even after a mistake, so
//! that the check's message is the only one. Generated calls carry the user's spans, which is what
//! makes `#[track_caller]` name the user's line.

mod array;
mod call;
mod declare;
mod operator;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Ident, LitStr, Macro, Stmt};

use crate::parse::literal::hole_values;
use crate::parse::syntax::{has_tail, is_array, visit_macro_arguments};
use declare::Returned;

/// The expansion of a macro's whole input, with `errors` placed where Rust accepts them.
pub fn expand(mut statements: Vec<Stmt>, errors: TokenStream) -> TokenStream {
    let mut expander = Expander::default();
    match &mut statements[..] {
        [Stmt::Expr(whole, None)] if is_array(whole) => expander.operand(whole, Span::call_site()),
        _ => expander.statements(&mut statements),
    }
    let labels = expander.uses_labels.then(declare::new_labels);
    // A lone expression needs no braces, and its temporaries live longer without them.
    let is_alone = statements.len() == 1 && labels.is_none() && errors.is_empty();
    let code = quote!(#errors #labels #(#statements)*);
    if has_tail(&statements) && !is_alone { quote!({ #code }) } else { code }
}

/// The walk, with what it knows of the innermost function.
#[derive(Default)]
struct Expander {
    /// The name of the function, for messages.
    function: Option<Ident>,
    /// Whether the function needs the table of its declared labels.
    uses_labels: bool,
    /// How many declarations stand before this point, those outside the closure included.
    declarations: usize,
    /// What `return` has to declare here.
    returned: Option<Returned>,
}

impl Expander {
    fn statements(&mut self, statements: &mut Vec<Stmt>) {
        for mut statement in std::mem::take(statements) {
            self.visit_stmt_mut(&mut statement);
            if let Stmt::Local(local) = &mut statement {
                statements.extend(self.declare_let(local));
            }
            statements.push(statement);
        }
    }
}

impl VisitMut for Expander {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Binary(_) => self.binary(expr),
            Expr::Unary(unary) => self.unary(unary),
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => self.method_call(call),
            Expr::Closure(_) => self.closure(expr),
            Expr::Return(exit) => self.exit(exit),
            Expr::If(branch) => {
                self.condition(&mut branch.cond);
                self.visit_block_mut(&mut branch.then_branch);
                branch.else_branch.iter_mut().for_each(|(_, otherwise)| self.visit_expr_mut(otherwise));
            }
            Expr::While(repeat) => {
                self.condition(&mut repeat.cond);
                self.visit_block_mut(&mut repeat.body);
            }
            Expr::Async(block) => {
                let outer = self.returned.take();
                self.visit_block_mut(&mut block.block);
                self.returned = outer;
            }
            // Constants cannot clone, and hold no tensors.
            Expr::Const(_) => {}
            Expr::Repeat(repeat) => self.visit_expr_mut(&mut repeat.expr),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        self.statements(&mut block.stmts);
    }

    fn visit_pat_guard_mut(&mut self, guarded: &mut syn::PatGuard) {
        self.condition(&mut guarded.guard);
    }

    fn visit_macro_mut(&mut self, mac: &mut Macro) {
        visit_macro_arguments(mac, |argument| self.visit_expr_mut(argument));
    }

    fn visit_item_fn_mut(&mut self, function: &mut syn::ItemFn) {
        self.function(&mut function.sig, Some(&mut function.block));
    }

    fn visit_impl_item_fn_mut(&mut self, function: &mut syn::ImplItemFn) {
        self.function(&mut function.sig, Some(&mut function.block));
    }

    fn visit_trait_item_fn_mut(&mut self, function: &mut syn::TraitItemFn) {
        self.function(&mut function.sig, function.default.as_mut());
    }

    fn visit_item_const_mut(&mut self, _: &mut syn::ItemConst) {}
    fn visit_item_static_mut(&mut self, _: &mut syn::ItemStatic) {}
    fn visit_impl_item_const_mut(&mut self, _: &mut syn::ImplItemConst) {}
    fn visit_trait_item_const_mut(&mut self, _: &mut syn::TraitItemConst) {}
    fn visit_variant_mut(&mut self, _: &mut syn::Variant) {}
    fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}
    fn visit_attribute_mut(&mut self, _: &mut syn::Attribute) {}
    fn visit_type_mut(&mut self, _: &mut syn::Type) {}
}

/// A spec as a static, with its holes filled.
fn static_spec(text: &LitStr) -> TokenStream {
    let holes = hole_values(text);
    static_spec_with(text, (!holes.is_empty()).then(|| quote!([#(#holes),*])))
}

/// A spec as a static. `sizes` is an array with one value for each hole.
fn static_spec_with(text: &LitStr, sizes: Option<TokenStream>) -> TokenStream {
    let span = text.span();
    let spec = quote! {
        ({
            static SPEC: ::einfach::__private::StaticSpec = ::einfach::__private::StaticSpec::new(#text);
            &SPEC
        })
    };
    match sizes {
        Some(sizes) => quote_spanned!(span=> ::einfach::__private::StaticSpec::fill(#spec, &#sizes)),
        None => spec,
    }
}

/// A variable that the user's code cannot see or shadow.
fn hidden(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}
