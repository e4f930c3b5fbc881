//! Functions, closures and `async` blocks. Each has variables and labels of its own.

use einfach_shape_inference::Spec;
use proc_macro2::TokenStream;
use quote::quote;
use syn::visit::Visit;
use syn::visit_mut::VisitMut;
use syn::{
    Attribute, Block, Expr, ExprAsync, ExprClosure, FnArg, Ident, LitStr, Pat, PatType, ReturnType,
    Signature, Stmt,
};

use super::borrows::Reach;
use super::caller::{self, caller};
use super::declare::{Returned, labels, own_labels};
use super::ending::{Ending, declares, until_scope_ends};
use super::variables::{Variable, Variables};
use super::{Expander, fields, verbatim};
use crate::parse::marks;
use crate::parse::syntax::{has_tail, tails, tails_of};

/// What is known of the innermost function, or of a closure in it.
#[derive(Default)]
pub(super) struct Body {
    /// The name of a function, for messages.
    pub function: Option<Ident>,
    /// What a borrow may reach. `None` where the body has no result.
    pub reach: Option<Reach>,
    /// What `return` has to declare.
    returned: Option<Returned>,
    /// Only a body with declarations has one.
    ending: Option<Ending>,
    /// How many of the declarations in scope stand before it.
    outer_shapes: usize,
    /// Whether it uses one of their labels, and so captures them.
    inherits: bool,
}

enum Argument<'a> {
    Typed(&'a mut PatType),
    Other(&'a Pat),
    /// A `self` whose struct has declared fields.
    Receiver(syn::Token![self]),
}

impl Argument<'_> {
    fn is_declared(&self) -> bool {
        match self {
            Argument::Typed(typed) => {
                marks::get(&typed.attrs, marks::FIELDS).is_some()
                    || declares(|search| search.visit_type(&typed.ty))
            }
            other => matches!(other, Argument::Receiver(_)),
        }
    }
}

impl Expander {
    /// Without its `attributes`, it cannot blame its caller.
    pub(super) fn function(
        &mut self,
        attributes: Option<&mut Vec<Attribute>>,
        signature: &mut Signature,
        mut block: Option<&mut Block>,
    ) {
        if signature.constness.is_some() {
            return;
        }
        let mut variables = Variables::of(true, |mentions| {
            signature.inputs.iter().for_each(|argument| mentions.visit_fn_arg(argument));
            mentions.visit_return_type(&signature.output);
            block.iter().for_each(|block| mentions.visit_block(block));
        });
        variables.add("self".into(), Variable { is_mutable: true, ..Variable::default() });
        let attributes = attributes.filter(|attributes| caller::can_be_blamed(attributes, signature));
        let arguments = Vec::from_iter(signature.inputs.iter_mut().filter_map(|argument| match argument {
            FnArg::Typed(typed) => Some(Argument::Typed(typed)),
            FnArg::Receiver(own) => {
                marks::take(&mut own.attrs, marks::FIELDS).then_some(Argument::Receiver(own.self_token))
            }
        }));
        let attributes = attributes.filter(|_| arguments.iter().any(Argument::is_declared));
        let mut unused = Vec::new();
        let statements = block.as_mut().map_or(&mut unused, |block| &mut block.stmts);
        let name = Some(signature.ident.clone());
        let mut expander = Self { variables, blames_caller: attributes.is_some(), ..Self::default() };
        expander.body(name, arguments, &mut signature.output, statements);
        if let Some((attributes, block)) = attributes.zip(block) {
            caller::track(attributes, &signature.output, block);
        }
    }

    /// The whole input of `tensor!`, where it has a value. A `return` in it is not its own.
    pub(super) fn block_with_value(&mut self, statements: &mut Vec<Stmt>) {
        let has_declarations = declares(|search| statements.iter().for_each(|it| search.visit_stmt(it)));
        self.variables =
            Variables::of(false, |mentions| statements.iter().for_each(|it| mentions.visit_stmt(it)));
        self.bodies.push(Body { reach: Some(Reach::Nothing), ..Body::default() });
        let mut ending = has_declarations.then(Ending::of_block);
        ending.iter_mut().for_each(|ending| tails_of(statements).iter().for_each(|tail| ending.note(tail)));
        self.statements(statements);
        if let Some(ending) = ending {
            *statements = vec![ending.around(quote!(::einfach::__private::Labels::new()), statements)];
        }
    }

    /// The whole input of `tensor!`, where its `let`s stay visible.
    pub(super) fn visible_statements(&mut self, statements: &mut Vec<Stmt>) {
        let has_declarations = declares(|search| statements.iter().for_each(|it| search.visit_stmt(it)));
        self.bodies.push(Body::default());
        self.statements(statements);
        let start = until_scope_ends(quote!(::einfach::__private::Labels::new()));
        statements.splice(..0, has_declarations.then(|| verbatim(start)));
    }

    pub(super) fn closure(&mut self, expr: &mut Expr) {
        let (is_move, inherits) = match expr {
            Expr::Closure(closure) => (closure.capture.is_some(), self.plain_closure(closure)),
            Expr::Async(ExprAsync { capture, block, .. }) => {
                (capture.is_some(), self.body(None, Vec::new(), &mut ReturnType::Default, &mut block.stmts))
            }
            _ => return,
        };
        if is_move && inherits {
            let labels = labels();
            *expr = Expr::Verbatim(quote!({ let #labels = ::core::clone::Clone::clone(&#labels); #expr }));
        }
    }

    fn plain_closure(&mut self, ExprClosure { inputs, output, body, .. }: &mut ExprClosure) -> bool {
        let arguments = inputs.iter_mut().map(|argument| match argument {
            Pat::Type(typed) => Argument::Typed(typed),
            other => Argument::Other(other),
        });
        if let Expr::Block(body) = &mut **body
            && body.label.is_none()
        {
            return self.body(None, arguments.collect(), output, &mut body.block.stmts);
        }
        let mut statements = vec![Stmt::Expr(std::mem::replace(body, Expr::PLACEHOLDER), None)];
        let inherits = self.body(None, arguments.collect(), output, &mut statements);
        **body = match &mut statements[..] {
            [Stmt::Expr(only, None)] => std::mem::replace(only, Expr::PLACEHOLDER),
            _ => Expr::Verbatim(quote!({ #(#statements)* })),
        };
        inherits
    }

    /// Rewrites a signature and its statements. Returns whether they use the labels around them.
    fn body(
        &mut self,
        function: Option<Ident>,
        arguments: Vec<Argument>,
        output: &mut ReturnType,
        statements: &mut Vec<Stmt>,
    ) -> bool {
        let has_declarations = arguments.iter().any(Argument::is_declared)
            || declares(|search| {
                search.visit_return_type(output);
                statements.iter().for_each(|statement| search.visit_stmt(statement));
            });
        let (mark, is_function, reach) = (self.mark(), function.is_some(), Reach::of_result(output));
        self.variables.depth.closures += 1;
        self.bodies.push(Body {
            function,
            reach: Some(reach),
            outer_shapes: self.shapes.len(),
            ..Body::default()
        });
        if has_declarations && !has_tail(statements) && !self.shapes.is_empty() {
            // With no result to carry a mistake, it has to reach the function around it.
            self.inherit(self.shapes.len() - 1);
        }

        let (mut prologue, mut names, mut of_fields) = (TokenStream::new(), Vec::new(), TokenStream::new());
        let caller = caller(is_function && self.blames_caller);
        for (position, argument) in arguments.into_iter().enumerate() {
            let (pattern, ty) = match argument {
                Argument::Typed(typed) => {
                    let pattern = (*typed.pat).clone();
                    if let (true, Pat::Ident(name)) = (marks::take(&mut typed.attrs, marks::FIELDS), &pattern)
                    {
                        of_fields.extend(fields::require(&name.ident, &caller));
                    }
                    prologue.extend(self.declare_argument(typed, position, reach, statements, &caller));
                    (pattern, Some(&*typed.ty))
                }
                Argument::Other(pattern) => (pattern.clone(), None),
                Argument::Receiver(own) => {
                    of_fields.extend(fields::require(&own, &caller));
                    continue;
                }
            };
            if let Pat::Ident(name) = &pattern {
                names.push((name.ident.clone(), self.variables.bound.len()));
            }
            self.variables.bind(&pattern, ty.map(Variable::of_type).unwrap_or_default());
        }
        if !prologue.is_empty() {
            prologue = own_labels().into_iter().chain(prologue).collect();
        }
        prologue.extend(of_fields);
        let mut returned = None;
        if let ReturnType::Type(_, ty) = output
            && let Some((declared, sizes)) = self.declare_result(ty)
        {
            returned = Some(declared);
            prologue.extend(sizes);
        }
        let mut ending = has_declarations.then(|| Ending::of_result(output, is_function));
        ending.iter_mut().for_each(|ending| tails_of(statements).iter().for_each(|tail| ending.note(tail)));
        if let Some(body) = self.bodies.last_mut() {
            (body.returned, body.ending) = (returned, ending);
        }

        self.statements(statements);
        let Body { returned, ending, inherits, .. } = self.bodies.pop().unwrap_or_default();
        returned
            .iter()
            .for_each(|returned| tails_of(statements).into_iter().for_each(|tail| returned.check(tail)));
        let lent: Vec<Stmt> =
            names.iter().filter_map(|(name, position)| self.lend(name, *position)).collect();
        statements.splice(..0, (!prologue.is_empty()).then(|| verbatim(prologue)).into_iter().chain(lent));
        if let Some(ending) = ending {
            let labels = labels();
            let start =
                if inherits { quote!(#labels.inner()) } else { quote!(::einfach::__private::Labels::new()) };
            *statements = vec![ending.around(start, statements)];
        }
        self.variables.depth.closures -= 1;
        self.leave(mark);
        inherits
    }

    pub(super) fn exit(&mut self, expr: &mut Expr) {
        let Expr::Return(exit) = expr else { return };
        if let Some((value, ending)) =
            exit.expr.as_mut().zip(self.bodies.last_mut().and_then(|it| it.ending.as_mut()))
        {
            tails(value).iter().for_each(|tail| ending.note(tail));
        }
        exit.expr.iter_mut().for_each(|value| self.visit_expr_mut(value));
        let Some(Body { returned, ending: Some(ending), .. }) = self.bodies.last_mut() else { return };
        if let Some((value, returned)) = exit.expr.as_mut().zip(returned.as_ref()) {
            tails(value).into_iter().for_each(|tail| returned.check(tail));
        }
        ending.redirect(expr);
    }

    /// Brings the labels of a declared shape into scope.
    pub(super) fn introduce(&mut self, shape: &LitStr) {
        self.note_use(|| names(shape));
        self.shapes.push(shape.clone());
    }

    /// Makes the closures around this point capture the declarations before them that have one of these names.
    pub(super) fn note_use(&mut self, used: impl FnOnce() -> Vec<String>) {
        let outer = self.bodies.last().map_or(0, |body| body.outer_shapes);
        if outer > 0 {
            let used = used();
            let shared =
                self.shapes[..outer].iter().position(|it| names(it).iter().any(|name| used.contains(name)));
            shared.into_iter().for_each(|shape| self.inherit(shape));
        }
    }

    fn inherit(&mut self, shape: usize) {
        self.bodies.iter_mut().filter(|body| body.outer_shapes > shape).for_each(|body| body.inherits = true);
    }
}

/// The labels and row variables of a declaration.
pub(super) fn names(shape: &LitStr) -> Vec<String> {
    let Ok(shape) = Spec::parse_declaration(&shape.value()) else { return Vec::new() };
    shape.labels().map(String::from).chain(shape.row_variables().map(|row| format!("..{row}"))).collect()
}
