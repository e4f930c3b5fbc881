//! Follows values through functions, `let`s and control flow, and records the steps of each function.
//!
//! Whatever cannot be followed for certain, such as a variable that a loop changes or the result of a
//! branch, is a new unknown value at each use. So the steps never say more than the code does.

use std::collections::HashMap;

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Error, Expr, FnArg, Macro, Pat, Signature, Stmt};

use super::declared::take_shape;
use super::macros::{Standard, has_word, keep_quotation, visit_arguments};
use super::outline::Outline;
use super::scope::{Binding, Found, Scope};
use super::steps::{Program, Role, Step, Value};
use super::syntax::{as_ident, has_cfg, is_conditional, is_number_type, is_of_number_type, peel};
use super::types::Expected;

/// Reads a macro's input. It prepares the expansion: a name that the user has shadowed is put in an invisible
/// group, a declaration in the wrong place is removed, a macro that quotes its arguments is given their text,
/// a label that stands alone is spelt out, and [`marks`](super::marks) pass on what the outline has told.
pub fn read(statements: &mut [Stmt], outline: &mut Outline) -> Program {
    let (program, scope, steps, shapes, inner_values) = Default::default();
    let mut reader = Reader {
        outline,
        program,
        scope,
        steps,
        returned: None,
        exits: 0,
        shapes,
        values: 0,
        inner_values,
        functions: 0,
    };
    if let [Stmt::Expr(whole, None)] = statements {
        reader.check_array(whole);
    }
    reader.statements(statements);
    reader.program.functions.push(reader.steps);
    reader.program
}

pub(super) struct Reader<'a> {
    pub outline: &'a mut Outline,
    pub program: Program,
    pub scope: Scope,
    /// The steps so far of the innermost function or branch.
    pub steps: Vec<Step>,
    /// The declared result of the innermost function or closure.
    pub returned: Option<Expected>,
    /// How many `return`s, `break`s and `continue`s have been seen.
    exits: usize,
    /// The text of every shape declared so far.
    pub shapes: Vec<String>,
    values: usize,
    /// The value of each field that is a struct itself.
    pub inner_values: HashMap<(Value, String), Value>,
    /// How many functions of the macro's input are around this point.
    pub functions: usize,
}

impl Reader<'_> {
    pub fn new_value(&mut self) -> Value {
        self.values += 1;
        Value(self.values)
    }

    /// Reads an expression, and tells what it gives.
    pub fn expr(&mut self, expr: &mut Expr) -> Found {
        match expr {
            Expr::Paren(inner) => return self.expr(&mut inner.expr),
            Expr::Group(inner) => return self.expr(&mut inner.expr),
            Expr::Reference(inner) if inner.mutability.is_none() => return self.expr(&mut inner.expr),
            Expr::Tuple(tuple) => {
                return Found::Tuple(tuple.elems.iter_mut().map(|e| self.expr(e)).collect());
            }
            Expr::Block(block) if block.label.is_none() => return self.block(&mut block.block),
            Expr::Path(path) if is_of_number_type(&path.path) => return self.number(),
            Expr::Cast(cast) if matches!(&*cast.ty, syn::Type::Path(ty) if is_number_type(&ty.path)) => {
                self.expr(&mut cast.expr);
                return self.number();
            }
            Expr::Path(_) => {
                if self.spell_label(expr) {
                    return self.number();
                }
                let binding = as_ident(expr).and_then(|name| self.scope.get(name));
                return binding.map(|binding| binding.found.clone()).unwrap_or_default();
            }
            Expr::Reference(inner) => {
                let found = self.expr(&mut inner.expr);
                as_ident(&inner.expr).into_iter().for_each(|name| self.scope.assign(name, Found::Unknown));
                return found.changed();
            }
            Expr::RawAddr(inner) => {
                self.expr(&mut inner.expr);
                self.scope.lose_track();
            }
            Expr::Assign(assignment) => {
                let found = self.expr(&mut assignment.right);
                match as_ident(&assignment.left) {
                    Some(name) => self.scope.assign(name, found),
                    // What stands there is a place or a pattern, and no value.
                    None if matches!(*assignment.left, Expr::Struct(_) | Expr::Call(_)) => {
                        self.scope.lose_track()
                    }
                    None => {
                        self.expr(&mut assignment.left);
                        self.scope.lose_track();
                    }
                }
            }
            Expr::Field(field) => return self.field(field),
            Expr::Struct(literal) => return self.literal(literal),
            Expr::Index(index) => {
                let list = self.expr(&mut index.expr);
                self.expr(&mut index.index);
                if let Found::List(element) = list {
                    return if matches!(peel(&index.index), Expr::Range(_)) {
                        Found::List(element)
                    } else {
                        *element
                    };
                }
            }
            Expr::Lit(_) | Expr::Unary(_) | Expr::Binary(_) => return self.operator(expr),
            Expr::Call(call) => return self.call(call),
            Expr::MethodCall(call) => return self.method_call(call),
            Expr::Block(block) => self.branch(false, |reader| drop(reader.block(&mut block.block))),
            Expr::If(branch) => {
                let mark = self.scope.enter();
                self.expr(&mut branch.cond);
                self.branch(true, |reader| drop(reader.block(&mut branch.then_branch)));
                self.scope.leave(mark);
                if let Some((_, otherwise)) = &mut branch.else_branch {
                    self.branch(true, |reader| drop(reader.expr(otherwise)));
                }
            }
            Expr::Match(choice) => {
                self.expr(&mut choice.expr);
                for arm in &mut choice.arms {
                    self.branch(true, |reader| {
                        reader.bind(&mut arm.pat, Found::Unknown);
                        reader.expr(&mut arm.body);
                    });
                }
            }
            Expr::Let(test) => {
                let found = self.expr(&mut test.expr);
                self.bind(&mut test.pat, found);
            }
            Expr::ForLoop(repeat) => {
                let element = if let Found::List(element) = self.expr(&mut repeat.expr) {
                    *element
                } else {
                    Found::Unknown
                };
                self.branch(false, |reader| {
                    reader.bind(&mut repeat.pat, element);
                    reader.block(&mut repeat.body);
                });
            }
            Expr::While(repeat) => self.branch(true, |reader| {
                reader.expr(&mut repeat.cond);
                reader.block(&mut repeat.body);
            }),
            Expr::Loop(repeat) => self.branch(false, |reader| drop(reader.block(&mut repeat.body))),
            Expr::Closure(closure) => self.deferred(|reader| {
                for argument in &mut closure.inputs {
                    match argument {
                        Pat::Type(typed) => reader.typed(typed, Found::Unknown, Role::Argument),
                        other => reader.bind(other, Found::Unknown),
                    }
                }
                reader.expect(&mut closure.output);
                let found = match &mut *closure.body {
                    Expr::Block(body) if body.label.is_none() => reader.body(&mut body.block),
                    body => reader.expr(body),
                };
                reader.give_back(found, || tail_span(&closure.body));
            }),
            Expr::Async(block) => self.deferred(|reader| drop(reader.block(&mut block.block))),
            Expr::Return(exit) => {
                if let Some(value) = &mut exit.expr {
                    let found = self.expr(value);
                    self.give_back(found, || value.span());
                }
                self.exits += 1;
            }
            Expr::Break(_) | Expr::Continue(_) => {
                visit_mut::visit_expr_mut(self, expr);
                self.exits += 1;
            }
            Expr::Try(attempt) => {
                let found = self.expr(&mut attempt.expr);
                let is_error = |callee| as_ident(callee).is_some_and(|name| name == "Err");
                self.exits +=
                    usize::from(matches!(peel(&attempt.expr), Expr::Call(call) if is_error(&call.func)));
                if let Found::Wrapped(inner) = found {
                    return *inner;
                }
            }
            Expr::Const(_) => {}
            _ => visit_mut::visit_expr_mut(self, expr),
        }
        Found::Unknown
    }

    fn block(&mut self, block: &mut Block) -> Found {
        self.with_own_labels(|reader| reader.body(block))
    }

    /// The block of a function or a closure, whose result shares its labels.
    fn body(&mut self, block: &mut Block) -> Found {
        let mark = self.scope.enter();
        let found = self.statements(&mut block.stmts);
        self.scope.leave(mark);
        found
    }

    fn with_own_labels<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let (start, shapes) = (self.steps.len(), self.shapes.len());
        let found = read(self);
        if self.shapes.len() > shapes {
            self.steps.insert(start, Step::Enter);
            self.steps.push(Step::Leave);
        }
        found
    }

    /// Reads the arguments of a standard macro. Returns false for any other.
    fn standard_macro(&mut self, mac: &mut Macro) -> bool {
        let name = mac.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
        let is_assertion = name.contains("assert") || name == "ensure";
        let start = self.steps.len();
        keep_quotation(mac);
        let is_read = visit_arguments(mac, |argument| drop(self.expr(argument)));
        // A label that stood alone has been spelt with `dim` by now.
        let is_about_shapes = is_assertion && ["shape", "dim"].iter().any(|word| has_word(&mac.tokens, word));
        if !is_read {
            self.scope.lose_track();
        }
        if is_assertion {
            // It may expect the very error that the check would find.
            self.steps.truncate(start);
        }
        if is_about_shapes {
            self.steps.push(Step::Exit);
        }
        self.exits +=
            usize::from(is_about_shapes || name == "bail" || Standard::of(mac) == Some(Standard::Panic));
        is_read || is_assertion
    }

    fn statements(&mut self, statements: &mut [Stmt]) -> Found {
        self.scope.bind_statements(statements);
        let mut tail = Found::Unknown;
        for statement in statements {
            tail = Found::Unknown;
            match statement {
                // Conditional compilation may remove it, or offer another in its place.
                Stmt::Local(local) if is_conditional(&local.attrs) => {
                    self.branch(true, |reader| reader.local(local));
                    self.bind(&mut local.pat, Found::Unknown);
                }
                Stmt::Expr(expr, _) if has_cfg(expr) => self.branch(true, |reader| drop(reader.expr(expr))),
                Stmt::Local(local) => self.local(local),
                Stmt::Expr(expr, None) => tail = self.expr(expr),
                other => self.visit_stmt_mut(other),
            }
        }
        tail
    }

    /// Reads code that may not run, in a scope of its own.
    pub fn branch(&mut self, is_guarded: bool, read: impl FnOnce(&mut Self)) {
        let (outer, mark, exits) = (std::mem::take(&mut self.steps), self.scope.enter(), self.exits);
        self.scope.lose_track();
        read(self);
        self.scope.lose_track();
        self.scope.leave(mark);
        let steps = std::mem::replace(&mut self.steps, outer);
        if !steps.is_empty() {
            self.steps.push(Step::Branch { steps, is_guarded });
        }
        if self.exits != exits {
            self.steps.push(Step::Exit);
        }
    }

    /// Reads a closure or an `async` block, whose `return`s are its own.
    fn deferred(&mut self, read: impl FnOnce(&mut Self)) {
        let (returned, exits) = (self.returned.take(), self.exits);
        self.branch(false, |reader| {
            reader.with_own_labels(read);
            reader.exits = exits;
        });
        self.returned = returned;
    }

    fn function(&mut self, signature: &mut Signature, body: Option<&mut Block>) {
        if signature.constness.is_some() {
            return self.visit_signature_mut(signature);
        }
        let (steps, returned, exits) = (std::mem::take(&mut self.steps), self.returned.take(), self.exits);
        let mark = self.scope.enter();
        self.functions += 1;
        for argument in &mut signature.inputs {
            match argument {
                FnArg::Typed(typed) => self.typed(typed, Found::Unknown, Role::Argument),
                FnArg::Receiver(receiver) => self.receiver(receiver),
            }
        }
        self.expect(&mut signature.output);
        if let Some(body) = body {
            let found = self.body(body);
            if let Some(Stmt::Expr(tail, None)) = body.stmts.last() {
                self.give_back(found, || tail.span());
            }
        }
        self.functions -= 1;
        self.scope.leave(mark);
        self.program.functions.push(std::mem::replace(&mut self.steps, steps));
        (self.returned, self.exits) = (returned, exits);
    }
}

/// The default walk, for the syntax that neither binds nor gives a tensor.
impl VisitMut for Reader<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        self.expr(expr);
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.block(block);
    }

    fn visit_pat_ident_mut(&mut self, pattern: &mut syn::PatIdent) {
        if pattern.by_ref.is_some() {
            self.scope.lose_track();
        }
        let steady = pattern.mutability.is_none().then(|| self.new_steady(0));
        self.scope.bind(&pattern.ident, Binding { steady, ..Binding::default() });
        visit_mut::visit_pat_ident_mut(self, pattern);
    }

    fn visit_stmt_macro_mut(&mut self, statement: &mut syn::StmtMacro) {
        if !self.standard_macro(&mut statement.mac) {
            self.forget(statement.mac.tokens.clone());
        }
    }

    fn visit_macro_mut(&mut self, mac: &mut Macro) {
        self.standard_macro(mac);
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

    fn visit_item_struct_mut(&mut self, definition: &mut syn::ItemStruct) {
        self.structure(definition);
    }

    fn visit_item_mod_mut(&mut self, module: &mut syn::ItemMod) {
        let mark = self.scope.enter();
        module.content.iter().flat_map(|(_, items)| items).for_each(|item| self.scope.bind_item(item));
        visit_mut::visit_item_mod_mut(self, module);
        self.scope.leave(mark);
    }

    fn visit_path_segment_mut(&mut self, segment: &mut syn::PathSegment) {
        if let Some(shape) = take_shape(segment) {
            let message = "a shape cannot be declared here\n  \
                a declaration stands on an argument, a result, or a `let` with a value\n  \
                it may be inside a tuple, an array, `Vec`, `Option` or `Result`\n  \
                it may be borrowed as `&Tensor` or `&[Tensor]`";
            self.program.errors.push(Error::new(shape.span(), message));
        }
        visit_mut::visit_path_segment_mut(self, segment);
    }

    // The expansion leaves constants alone, and so would not take marks off them.
    fn visit_item_const_mut(&mut self, _: &mut syn::ItemConst) {}
    fn visit_item_static_mut(&mut self, _: &mut syn::ItemStatic) {}
    fn visit_impl_item_const_mut(&mut self, _: &mut syn::ImplItemConst) {}
    fn visit_trait_item_const_mut(&mut self, _: &mut syn::TraitItemConst) {}
    fn visit_attribute_mut(&mut self, _: &mut syn::Attribute) {}
}

/// Where the value of a closure's body is written.
fn tail_span(body: &Expr) -> Span {
    match body {
        Expr::Block(block) => block.block.stmts.last().map_or_else(|| body.span(), Spanned::span),
        _ => body.span(),
    }
}
