//! Rewrites the user's code into plain calls of the library.
//!
//! The rewriting never depends on what the check found, and it compiles even after a mistake, so
//! that the check's message is the only one. Generated calls carry the user's spans, which is what
//! makes `#[track_caller]` name the user's line.

mod array;
mod body;
mod borrows;
mod call;
mod caller;
mod declare;
mod ending;
mod fields;
mod holes;
mod operand;
mod operator;
mod variables;
mod warning;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ImplItem, Item, LitStr, Local, Macro, Pat, Stmt};

use crate::parse::macros::visit_arguments;
use crate::parse::syntax::{as_label_size, has_tail, hidden, is_array, is_conditional, untyped};
use body::Body;
use variables::{Variable, Variables};
pub use warning::add_warnings;

/// The expansion of a macro's whole input, with `errors` placed where Rust accepts them.
///
/// `export` is asked for an item to add, if there is a place for one.
pub fn expand(
    mut statements: Vec<Stmt>,
    errors: TokenStream,
    export: impl FnOnce() -> Option<TokenStream>,
) -> TokenStream {
    let (mut expander, has_value) = (Expander::default(), has_tail(&statements));
    let has_struct = matches!(&statements[..], [Stmt::Item(Item::Struct(_))]);
    match &mut statements[..] {
        [Stmt::Expr(whole, None)] if is_array(whole) => expander.operand(whole, Span::call_site()),
        _ if has_value => expander.block_with_value(&mut statements),
        _ => expander.visible_statements(&mut statements),
    }
    match statements
        .iter_mut()
        .find_map(|it| if let Stmt::Item(item) = it { place_for_item(item) } else { None })
    {
        Some(block) => drop(block.stmts.splice(..0, export().map(verbatim))),
        None if has_struct => statements.extend(export().map(verbatim)),
        None => {}
    }
    // A lone expression needs no braces, and its temporaries live longer without them.
    let is_alone = statements.len() == 1 && has_tail(&statements) && errors.is_empty();
    let code = quote!(#errors #(#statements)*);
    if has_value && !is_alone { quote!({ #code }) } else { code }
}

/// The body of a function in `item` that conditional compilation does not remove.
fn place_for_item(item: &mut Item) -> Option<&mut syn::Block> {
    match item {
        Item::Fn(function) if !is_conditional(&function.attrs) => Some(&mut function.block),
        Item::Impl(block) if !is_conditional(&block.attrs) => {
            block.items.iter_mut().find_map(|item| match item {
                ImplItem::Fn(function) if !is_conditional(&function.attrs) => Some(&mut function.block),
                _ => None,
            })
        }
        Item::Mod(module) if !is_conditional(&module.attrs) => {
            module.content.as_mut()?.1.iter_mut().find_map(place_for_item)
        }
        _ => None,
    }
}

/// The walk of one function, or of the code outside all functions.
#[derive(Default)]
struct Expander {
    variables: Variables,
    /// The declared shapes whose labels are in scope.
    shapes: Vec<LitStr>,
    /// The function, and then the closures around this point.
    bodies: Vec<Body>,
    /// Whether the function knows where it is called.
    blames_caller: bool,
}

/// How many variables and shapes are in scope.
type Mark = (usize, usize);

impl Expander {
    fn mark(&self) -> Mark {
        (self.variables.bound.len(), self.shapes.len())
    }

    fn leave(&mut self, mark: Mark) {
        self.variables.bound.truncate(mark.0);
        self.shapes.truncate(mark.1);
    }

    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let mark = self.mark();
        visit(self);
        self.leave(mark);
    }

    fn repeated(&mut self, visit: impl FnOnce(&mut Self)) {
        self.variables.depth.loops += 1;
        self.scoped(visit);
        self.variables.depth.loops -= 1;
    }

    fn statements(&mut self, statements: &mut Vec<Stmt>) {
        let mut rest = std::mem::take(statements).into_iter();
        // Each `let` of one name, where the statement after it goes, and the number of its variable.
        let mut names = Vec::new();
        while let Some(mut statement) = rest.next() {
            if let Stmt::Local(local) = &mut statement {
                statements.extend(self.local(local, rest.as_slice()));
                if let Pat::Ident(name) = untyped(&local.pat) {
                    names.push((name.ident.clone(), statements.len() + 1, self.variables.bound.len() - 1));
                }
            } else {
                self.visit_stmt_mut(&mut statement);
            }
            statements.push(statement);
        }
        for (name, after, variable) in names.into_iter().rev() {
            statements.splice(after..after, self.lend(&name, variable));
        }
    }

    /// Rewrites a `let`, and returns what has to come before it.
    fn local(&mut self, local: &mut Local, rest: &[Stmt]) -> Option<Stmt> {
        let mut value = Variable::default();
        if let Some(init) = &mut local.init {
            value = self.variables.value(&init.expr);
            match &local.pat {
                // `let _` moves nothing.
                Pat::Type(typed)
                    if matches!(*typed.pat, Pat::Wild(_))
                        && ending::declares(|it| it.visit_type(&typed.ty)) =>
                {
                    self.cloned(&mut init.expr);
                }
                _ => self.visit_expr_mut(&mut init.expr),
            }
            init.diverge.iter_mut().for_each(|(_, otherwise)| self.visit_expr_mut(otherwise));
        }
        let before = self.declare_let(local, rest);
        if is_conditional(&local.attrs) {
            // Conditional compilation may leave another variable of this name in its place.
            self.variables.forget(&quote::ToTokens::to_token_stream(&local.pat));
        } else {
            self.variables.bind(&local.pat, value);
        }
        before
    }

    fn pattern(&mut self, pattern: &mut Pat) {
        self.variables.visit_pat(pattern);
        if let Pat::Guard(guarded) = pattern {
            // A guard may not move what its pattern binds.
            self.repeated(|this| this.condition(&mut guarded.guard));
        }
    }
}

impl VisitMut for Expander {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Cast(_) if let Some(label) = as_label_size(expr) => {
                *expr = Expr::Verbatim(self.label_size(label));
            }
            Expr::Struct(_) => self.literal(expr),
            Expr::Binary(_) => self.binary(expr),
            Expr::Unary(unary) => self.unary(unary),
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => self.method_call(call),
            Expr::Closure(_) | Expr::Async(_) => self.closure(expr),
            Expr::Return(_) => self.exit(expr),
            Expr::If(branch) => {
                self.scoped(|this| {
                    this.condition(&mut branch.cond);
                    this.visit_block_mut(&mut branch.then_branch);
                });
                branch.else_branch.iter_mut().for_each(|(_, otherwise)| self.visit_expr_mut(otherwise));
            }
            Expr::Let(test) => {
                self.visit_expr_mut(&mut test.expr);
                self.pattern(&mut test.pat);
            }
            Expr::While(repeat) => self.repeated(|this| {
                this.condition(&mut repeat.cond);
                this.visit_block_mut(&mut repeat.body);
            }),
            Expr::ForLoop(repeat) => {
                self.visit_expr_mut(&mut repeat.expr);
                self.repeated(|this| {
                    this.pattern(&mut repeat.pat);
                    this.visit_block_mut(&mut repeat.body);
                });
            }
            Expr::Loop(repeat) => self.repeated(|this| this.visit_block_mut(&mut repeat.body)),
            // Constants cannot clone, and hold no tensors.
            Expr::Const(_) => {}
            Expr::Repeat(repeat) => self.visit_expr_mut(&mut repeat.expr),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        self.scoped(|this| this.statements(&mut block.stmts));
    }

    fn visit_arm_mut(&mut self, arm: &mut syn::Arm) {
        self.scoped(|this| {
            this.pattern(&mut arm.pat);
            this.visit_expr_mut(&mut arm.body);
        });
    }

    fn visit_stmt_macro_mut(&mut self, statement: &mut syn::StmtMacro) {
        if !visit_arguments(&mut statement.mac, |argument| self.visit_expr_mut(argument)) {
            self.variables.forget(&statement.mac.tokens);
        }
    }

    fn visit_macro_mut(&mut self, mac: &mut Macro) {
        visit_arguments(mac, |argument| self.visit_expr_mut(argument));
    }

    fn visit_item_mut(&mut self, item: &mut Item) {
        match item {
            Item::Struct(definition) => *item = Item::Verbatim(fields::structure(definition)),
            _ => visit_mut::visit_item_mut(self, item),
        }
    }

    fn visit_item_fn_mut(&mut self, function: &mut syn::ItemFn) {
        self.function(Some(&mut function.attrs), &mut function.sig, Some(&mut function.block));
    }

    fn visit_impl_item_fn_mut(&mut self, function: &mut syn::ImplItemFn) {
        self.function(Some(&mut function.attrs), &mut function.sig, Some(&mut function.block));
    }

    fn visit_trait_item_fn_mut(&mut self, function: &mut syn::TraitItemFn) {
        // Every `impl` would inherit a `#[track_caller]` from here.
        self.function(None, &mut function.sig, function.default.as_mut());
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

/// A spec as a static. `holes` has the value of each.
fn static_spec(text: &LitStr, holes: &[TokenStream]) -> TokenStream {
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

/// Tokens in the place of statements. They bring their own semicolons.
fn verbatim(tokens: TokenStream) -> Stmt {
    Stmt::Item(syn::Item::Verbatim(tokens))
}
