//! Records the calls of functions and methods that declare their shapes.

use proc_macro2::Span;
use syn::{Expr, ExprPath, Ident, LitStr};

use super::flow::Reader;
use super::literal::distinct_holes;
use super::outline::{Declaration, Function, Named, Type, names};
use super::scope::{Found, Steady};
use super::steps::{Contract, Given, Notation, Operand, Size, Step, Value};
use super::syntax::{as_ident, peel};

/// What is written for an argument or a field.
pub struct Argument {
    pub found: Found,
    steady: Option<Steady>,
    name: Option<String>,
    span: Option<Span>,
}

/// A name that the holes of a contract may use, and what it is given. An empty one stands for names that are not known.
pub type Variable = (String, Option<Steady>);

impl Contract {
    pub fn new(
        act: &'static str,
        name: &str,
        location: Option<String>,
        span: Span,
        owner: Option<Value>,
    ) -> Contract {
        Contract { act, name: name.into(), location, span, owner, given: Vec::new(), results: Vec::new() }
    }
}

impl Reader<'_> {
    pub fn is_variable(&self, name: &Ident) -> bool {
        self.scope.get(name).is_some_and(|binding| !binding.is_item)
    }

    /// The item that a path names, if it is certain.
    pub fn named(&mut self, path: &ExprPath) -> Option<Named> {
        let first = &path.path.segments.first()?.ident;
        let (place, names) = (self.outline.place(first.span())?, names(path.qself.as_ref(), &path.path)?);
        // Outside a function of its own, the macro does not see the variables around it.
        let may_be_variable = names.len() == 1
            && (self.is_variable(first)
                || self.functions == 0 && self.outline.may_be_variable(place, &names[0]));
        self.outline.value(place, &names).filter(|_| !may_be_variable)
    }

    pub fn argument(&mut self, expr: &mut Expr) -> Argument {
        let (name, span) = (variable_name(expr), main_span(expr));
        let found = self.expr(expr);
        Argument { found, steady: self.steady(expr), name, span }
    }

    /// Holds the arguments of a call to the callee's declarations, and tells what it gives.
    pub fn call_of(&mut self, function: &Function, arguments: Vec<Argument>, span: Span) -> Found {
        if function.arguments.len() != arguments.len() {
            return Found::Unknown;
        }
        let pairs = || function.arguments.iter().zip(&arguments);
        let variables: Vec<Variable> =
            pairs().map(|((name, _), argument)| (name.clone(), argument.steady.clone())).collect();
        let mut contract = Contract::new("call", &function.name, function.location.clone(), span, None);
        for ((name, ty), argument) in pairs() {
            self.give(&mut contract, name, ty, argument, &argument.found, &variables);
        }
        let found = self.receive(&mut contract, &function.result, &variables);
        self.conclude(contract);
        found
    }

    pub fn conclude(&mut self, contract: Contract) {
        if !contract.given.is_empty() || !contract.results.is_empty() {
            self.steps.push(Step::Contract(contract));
        }
    }

    /// Adds the declared tensors in `part` of an argument.
    pub fn give(
        &mut self,
        contract: &mut Contract,
        name: &str,
        ty: &Type,
        argument: &Argument,
        part: &Found,
        variables: &[Variable],
    ) {
        match (ty, part) {
            (Type::Declared(declaration), _) => {
                let is_whole = std::ptr::eq(part, &argument.found);
                let operand =
                    Operand { value: self.value_of(part), name: argument.name.clone().filter(|_| is_whole) };
                let shape = self.foreign_notation(declaration, variables, contract.span);
                contract.given.push(Given {
                    operand,
                    name: name.into(),
                    shape,
                    span: argument.span.unwrap_or(contract.span),
                });
            }
            (Type::Tuple(types), Found::Tuple(parts)) => {
                for (ty, part) in types.iter().zip(parts) {
                    self.give(contract, name, ty, argument, part, variables);
                }
            }
            (Type::Wrapped(ty), Found::Wrapped(part)) => {
                self.give(contract, name, ty, argument, part, variables)
            }
            _ => {}
        }
    }

    /// A new value of a type. Its declared tensors join the contract.
    pub fn receive(&mut self, contract: &mut Contract, ty: &Type, variables: &[Variable]) -> Found {
        match ty {
            Type::Declared(declaration) => {
                let value = self.new_value();
                contract.results.push((value, self.foreign_notation(declaration, variables, contract.span)));
                Found::Tensor(value)
            }
            Type::Tuple(types) => {
                Found::Tuple(types.iter().map(|ty| self.receive(contract, ty, variables)).collect())
            }
            Type::Wrapped(ty) => Found::Wrapped(self.receive(contract, ty, variables).into()),
            other => self.instance(other),
        }
    }

    /// A new value of a type, without its declarations.
    pub fn instance(&mut self, ty: &Type) -> Found {
        match ty {
            Type::Other => Found::Unknown,
            Type::Tensor | Type::Declared(_) => Found::AnyTensor,
            Type::Struct(definition) => Found::Struct(*definition, Some(self.new_value())),
            Type::Tuple(types) => Found::Tuple(types.iter().map(|ty| self.instance(ty)).collect()),
            Type::Wrapped(ty) => Found::Wrapped(self.instance(ty).into()),
            Type::List(ty) => Found::List(self.instance(ty).changed().into()),
            Type::Mutable(ty) => self.instance(ty).changed(),
        }
    }

    /// A declaration that stands elsewhere. Its holes hold arguments, their fields, constants or its own labels.
    fn foreign_notation(
        &mut self,
        Declaration { shape, place }: &Declaration,
        variables: &[Variable],
        span: Span,
    ) -> Notation {
        let size = |hole: &str| {
            let mut names = hole.split('.').map(str::trim);
            let root = names.next()?;
            match variables.iter().find(|(name, _)| name == root) {
                Some((_, given)) => {
                    Some(names.try_fold(given.clone()?, |steady, name| steady.field(name))?.size)
                }
                // The check leaves out a label that is not there.
                None if !hole.contains(char::is_uppercase) => Some(Size::OwnLabel(hole.into())),
                None => {
                    self.outline.value(*place, &Vec::from_iter(hole.split("::").map(String::from)))?.size()
                }
            }
        };
        // A pattern may bind the name of a label.
        let has_pattern = variables.iter().any(|(name, _)| name.is_empty());
        let holes = distinct_holes(shape).into_iter().map(size);
        let holes = holes.map(|size| size.filter(|size| !has_pattern || !matches!(size, Size::OwnLabel(_))));
        Notation { holes: holes.collect(), text: LitStr::new(shape, span) }
    }
}

/// `x` for `x`, `&x` and `x.clone()`; `self.w` for that field.
pub fn variable_name(expr: &Expr) -> Option<String> {
    match peel(expr) {
        Expr::Reference(inner) => variable_name(&inner.expr),
        Expr::MethodCall(call) if call.method == "clone" => variable_name(&call.receiver),
        Expr::Field(field) => {
            Some(format!("{}.{}", variable_name(&field.base)?, super::syntax::member_name(&field.member)))
        }
        other => as_ident(other).map(ToString::to_string),
    }
}

/// The token that says most about an expression.
pub fn main_span(expr: &Expr) -> Option<Span> {
    use syn::spanned::Spanned;
    match peel(expr) {
        Expr::Reference(inner) => main_span(&inner.expr),
        Expr::Path(path) => Some(path.path.segments.last()?.ident.span()),
        Expr::Field(field) => Some(field.member.span()),
        Expr::Call(call) => main_span(&call.func),
        Expr::MethodCall(call) if call.method == "clone" => main_span(&call.receiver),
        Expr::MethodCall(call) => Some(call.method.span()),
        Expr::Binary(binary) => Some(binary.op.span()),
        _ => None,
    }
}
