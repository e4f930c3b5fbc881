//! Records the operators and operations that values meet.

use proc_macro2::Span;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Error, Expr, ExprCall, ExprGroup, ExprMethodCall, UnOp};

use super::flow::Reader;
use super::names::{Operation, Rule, Slot};
use super::scope::Found;
use super::steps::{Operand, Step, Use, Value};
use super::syntax::{
    Operator, array_lengths, as_ident, as_number, as_string, is_array, is_data, peel, peel_mut,
};

impl Reader {
    pub fn number(&mut self) -> Found {
        let value = self.new_value();
        self.steps.push(Step::Number(value));
        Found::Maybe(value)
    }

    pub fn value_of(&mut self, found: &Found) -> Value {
        match found {
            Found::Tensor(value) | Found::Maybe(value) => *value,
            _ => self.new_value(),
        }
    }

    /// Reads something that an operation takes as a tensor.
    fn operand(&mut self, expr: &mut Expr) -> (Found, Operand) {
        let mut found = self.expr(expr);
        if is_array(expr) {
            self.check_array(expr);
            found = Found::Tensor(self.new_value());
        }
        let operand = Operand { value: self.value_of(&found), name: variable_name(expr) };
        (found, operand)
    }

    pub fn check_array(&mut self, array: &Expr) {
        if let Err(row) = array_lengths(array) {
            let message = "this row differs in length or depth from the first, but a tensor is rectangular";
            self.program.errors.push(Error::new_spanned(row, message));
        }
    }

    fn record(&mut self, rule: Rule, operands: Vec<Operand>, span: Span) -> Value {
        let result = self.new_value();
        self.steps.push(Step::Use(Use {
            rule,
            spec: None,
            kind: None,
            operands: Some(operands),
            result,
            span,
        }));
        result
    }

    /// A literal, or a unary or binary operator.
    pub fn operator(&mut self, expr: &mut Expr) -> Found {
        if as_number(expr).is_some() {
            return self.number();
        }
        match expr {
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => self.expr(&mut unary.expr),
            Expr::Unary(unary) => self.operand(&mut unary.expr).0,
            Expr::Binary(binary) => {
                let operator = Operator::of(&binary.op);
                if matches!(operator, Operator::Lazy | Operator::Assigning) {
                    self.expr(&mut binary.left);
                    self.expr(&mut binary.right);
                    return Found::Unknown;
                }
                let compares_arrays =
                    !operator.is_arithmetic() && (is_array(&binary.left) || is_array(&binary.right));
                let (left, right) = (self.operand(&mut binary.left), self.operand(&mut binary.right));
                let kind = match (left.0, right.0) {
                    _ if compares_arrays => return Found::Unknown,
                    (Found::Tensor(_), _) | (_, Found::Tensor(_)) => Found::Tensor,
                    (Found::Maybe(_), Found::Maybe(_)) => Found::Maybe,
                    // Other types give operators other meanings.
                    _ => return Found::Unknown,
                };
                kind(self.record(Rule::Pointwise, vec![left.1, right.1], binary.op.span()))
            }
            _ => Found::Unknown,
        }
    }

    pub fn method_call(&mut self, call: &mut ExprMethodCall) -> Found {
        let name = variable_name(&call.receiver);
        let receiver = self.expr(&mut call.receiver);
        if call.method == "apply" && call.args.len() == 1 {
            let (_, argument) = self.operand(&mut call.args[0]);
            // Other types have an `apply` too.
            let Found::Tensor(value) = receiver else { return Found::Unknown };
            let operands = vec![Operand { value, name }, argument];
            return Found::Tensor(self.record(Rule::Apply, operands, call.method.span()));
        }
        call.args.iter_mut().for_each(|argument| drop(self.expr(argument)));
        let keeps_shape = ["clone", "cast", "to"].iter().any(|method| call.method == method);
        if keeps_shape && matches!(receiver, Found::Tensor(_)) { receiver } else { Found::Unknown }
    }

    pub fn call(&mut self, call: &mut ExprCall) -> Found {
        if let Some(operation) = Operation::of(call) {
            if !self.is_shadowed(call, &operation) {
                return self.operation(call, operation);
            }
            let expr = Box::new(std::mem::replace(&mut *call.func, Expr::PLACEHOLDER));
            *call.func = Expr::Group(ExprGroup { attrs: Vec::new(), group_token: Default::default(), expr });
        }
        self.expr(&mut call.func);
        let mut arguments: Vec<_> = call.args.iter_mut().map(|argument| self.expr(argument)).collect();
        match as_ident(&call.func) {
            Some(name) if (name == "Ok" || name == "Some") && arguments.len() == 1 => {
                Found::Wrapped(Box::new(arguments.remove(0)))
            }
            _ => Found::Unknown,
        }
    }

    fn is_shadowed(&self, call: &ExprCall, operation: &Operation) -> bool {
        let is_label = |argument: &Expr| {
            as_ident(argument).is_some_and(|name| self.scope.get(name).is_none() || self.has_label(name))
        };
        matches!(&*call.func, Expr::Path(callee) if self.scope.get(&callee.path.segments[0].ident).is_some())
            || (operation.slots == [Slot::Label] && !is_label(&call.args[0]))
    }

    fn operation(&mut self, call: &mut ExprCall, Operation { name, rule, slots }: Operation) -> Found {
        let (mut spec, mut kind, mut operands, mut is_counted) = (None, None, Vec::new(), true);
        let is_packed = slots.iter().filter(|slot| **slot == Slot::Operands).count() == 1;
        for (argument, slot) in call.args.iter_mut().zip(slots) {
            match slot {
                Slot::Spec if as_string(argument).is_some() => spec = as_string(argument).cloned(),
                Slot::Shape if as_string(argument).is_some() => {
                    self.steps.extend(as_string(argument).cloned().map(Step::Sizes));
                }
                Slot::List => is_counted &= self.list(argument, &mut operands),
                Slot::Operands if is_packed && !is_data(argument) => {
                    is_counted &= self.list(argument, &mut operands)
                }
                Slot::Operand | Slot::Operands => operands.push(self.operand(argument).1),
                Slot::Label => self.steps.extend(as_ident(argument).cloned().map(Step::Dim)),
                Slot::Plain if rule == Rule::Stack => kind = last_word(argument),
                Slot::Spec | Slot::Shape | Slot::Key | Slot::Plain => drop(self.expr(argument)),
            }
        }
        let (result, span) = (self.new_value(), call.func.span());
        let gives_pair = name == "top_k";
        self.steps.push(Step::Use(Use {
            rule,
            spec,
            kind,
            operands: is_counted.then_some(operands),
            result,
            span,
        }));
        if gives_pair { Found::Tuple(vec![Found::Tensor(result); 2]) } else { Found::Tensor(result) }
    }

    /// Reads an argument that is one operand or holds several. Returns whether they could be counted.
    fn list(&mut self, list: &mut Expr, operands: &mut Vec<Operand>) -> bool {
        let elements = match peel_mut(list) {
            Expr::Tuple(tuple) => &mut tuple.elems,
            Expr::Array(array) => &mut array.elems,
            Expr::Repeat(_) => {
                self.expr(list);
                return false;
            }
            _ => {
                let (found, operand) = self.operand(list);
                operands.push(operand);
                return matches!(found, Found::Tensor(_) | Found::Maybe(_));
            }
        };
        for element in elements {
            operands.push(self.operand(element).1);
        }
        true
    }
}

/// `Batch` of `Kind::Batch`.
fn last_word(kind: &Expr) -> Option<syn::Ident> {
    let Expr::Path(path) = peel(kind) else { return None };
    Some(path.path.segments.last()?.ident.clone())
}

/// `x` for `x`, `&x` and `x.clone()`; `self.w` for that field.
fn variable_name(expr: &Expr) -> Option<String> {
    match peel(expr) {
        Expr::Reference(inner) => variable_name(&inner.expr),
        Expr::MethodCall(call) if call.method == "clone" => variable_name(&call.receiver),
        Expr::Field(field) => {
            Some(format!("{}.{}", variable_name(&field.base)?, field.member.to_token_stream()))
        }
        other => as_ident(other).map(ToString::to_string),
    }
}
