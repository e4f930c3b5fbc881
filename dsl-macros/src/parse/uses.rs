//! Records the operators and operations that values meet.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Error, Expr, ExprCall, ExprGroup, ExprMethodCall, UnOp};

use super::calls::{main_span, variable_name};
use super::flow::Reader;
use super::marks;
use super::names::{Operation, Rule, Slot, place_in_method};
use super::outline::Named;
use super::scope::Found;
use super::steps::{Contract, Operand, Step, Use, Value};
use super::syntax::{
    Operator, array_lengths, as_ident, as_number, as_string, is_array, is_data, peel, peel_mut,
};

impl Reader<'_> {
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
        } else if let Found::AnyTensor = found {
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
            Expr::Unary(unary) => {
                let is_deref = matches!(unary.op, UnOp::Deref(_));
                match if is_deref { self.expr(&mut unary.expr) } else { self.operand(&mut unary.expr).0 } {
                    found @ (Found::Tensor(_) | Found::Maybe(_)) => found,
                    // A struct gives `-` and `*` meanings of its own.
                    _ => Found::Unknown,
                }
            }
            Expr::Binary(binary) => {
                let operator = Operator::of(&binary.op);
                if matches!(operator, Operator::Lazy | Operator::Assigning) {
                    self.expr(&mut binary.left);
                    self.expr(&mut binary.right);
                    self.scope.lose_track();
                    return Found::Unknown;
                }
                let compares_arrays =
                    !operator.is_arithmetic() && (is_array(&binary.left) || is_array(&binary.right));
                let (left, right) = (self.operand(&mut binary.left), self.operand(&mut binary.right));
                let kind = match (left.0, right.0) {
                    _ if compares_arrays => return Found::Unknown,
                    (Found::Struct(..), _) | (_, Found::Struct(..)) => return Found::Unknown,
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
        let (method, span, start) = (call.method.to_string(), call.method.span(), self.steps.len());
        let name = variable_name(&call.receiver);
        let receiver = self.argument(&mut call.receiver);
        if ["unwrap_err", "expect_err", "is_err", "err"].contains(&&*method) {
            // It may expect the very error that the check would find.
            self.steps.truncate(start);
        }
        let found = receiver.found.clone();
        let is_tensor = matches!(found, Found::Tensor(_) | Found::AnyTensor);
        if method == "apply" && call.args.len() == 1 && !matches!(found, Found::Struct(..)) {
            let (_, argument) = self.operand(&mut call.args[0]);
            // Other types have an `apply` too.
            let operands = vec![Operand { value: self.value_of(&found), name }, argument];
            return if is_tensor {
                Found::Tensor(self.record(Rule::Apply, operands, span))
            } else {
                Found::Unknown
            };
        }
        let shape = place_in_method(call).and_then(|place| as_string(&call.args[place])).cloned();
        let arguments =
            Vec::from_iter([receiver].into_iter().chain(call.args.iter_mut().map(|it| self.argument(it))));
        match (found, &*method) {
            (Found::Struct(definition, _), _) => match self.outline.method(definition, &method) {
                Some(function) => self.call_of(&function, arguments, span),
                None => Found::Unknown,
            },
            (found, "clone" | "cast" | "to" | "widened") if is_tensor => found,
            (_, "sum" | "mean" | "max" | "min") if is_tensor && arguments.len() == 1 => {
                Found::Tensor(self.record(Rule::Scalar, Vec::new(), span))
            }
            (_, "reshape" | "with_shape") if is_tensor && let Some(shape) = shape => {
                let (mut contract, value) =
                    (Contract::new("call", &method, None, shape.span(), None), self.new_value());
                contract.results.push((value, self.notation(&shape)));
                self.conclude(contract);
                Found::Tensor(value)
            }
            (Found::Wrapped(inner), "unwrap" | "expect") => *inner,
            (found @ Found::Wrapped(_), "as_ref")
            | (found @ Found::List(_), "iter" | "into_iter" | "rev") => found,
            (Found::List(element), "enumerate") => {
                Found::List(Found::Tuple(vec![Found::Unknown, *element]).into())
            }
            _ => {
                // It may take `&mut self`.
                as_ident(&call.receiver).into_iter().for_each(|name| self.scope.assign(name, Found::Unknown));
                Found::Unknown
            }
        }
    }

    pub fn call(&mut self, call: &mut ExprCall) -> Found {
        let named = if let Expr::Path(path) = &*call.func { self.named(path) } else { None };
        let is_users = matches!(named, Some(Named::Function(_) | Named::Other));
        let mut operation = Operation::of(call);
        if let Some(Named::Builtin(name)) = &named
            && name.contains("::")
            && operation.as_ref().is_none_or(|operation| operation.name != *name)
        {
            marks::put(&mut call.attrs, marks::OPERATION, name);
            operation = Operation::of(call);
        }
        match operation {
            Some(operation)
                if self.is_shadowed(call, &operation) || is_users && operation.name.contains("::") =>
            {
                let expr = Box::new(std::mem::replace(&mut *call.func, Expr::PLACEHOLDER));
                *call.func =
                    Expr::Group(ExprGroup { attrs: Vec::new(), group_token: Default::default(), expr });
                marks::take(&mut call.attrs, marks::OPERATION);
            }
            // A function of the user's with such a name is expanded like the operation, but has shapes of its own.
            Some(operation)
                if !is_users || operation.slots.contains(&Slot::Spec) || operation.name == "dim" =>
            {
                return self.operation(call, operation);
            }
            _ => {}
        }
        if !matches!(peel(&call.func), Expr::Path(_)) {
            self.expr(&mut call.func);
        }
        let mut arguments: Vec<_> = call.args.iter_mut().map(|argument| self.argument(argument)).collect();
        match (named, as_ident(&call.func)) {
            (Some(Named::Function(function)), _) => {
                self.call_of(&function, arguments, main_span(&call.func).unwrap_or_else(Span::call_site))
            }
            (_, Some(name)) if (name == "Ok" || name == "Some") && arguments.len() == 1 => {
                Found::Wrapped(Box::new(arguments.remove(0).found))
            }
            _ => Found::Unknown,
        }
    }

    fn is_shadowed(&self, call: &ExprCall, operation: &Operation) -> bool {
        let is_label = |argument: &Expr| {
            as_ident(argument).is_some_and(|name| self.scope.get(name).is_none() || self.has_label(name))
        };
        let is_bound = |name| self.scope.get(name).is_some_and(|it| !it.is_item || call.attrs.is_empty());
        as_ident(&call.func).is_some_and(is_bound)
            || (operation.slots == [Slot::Label] && !is_label(&call.args[0]))
    }

    fn operation(&mut self, call: &mut ExprCall, Operation { name, rule, slots }: Operation) -> Found {
        let (mut spec, mut kind, mut operands, mut is_counted) = (None, None, Vec::new(), true);
        let is_packed = slots.iter().filter(|slot| **slot == Slot::Operands).count() == 1;
        for (argument, slot) in call.args.iter_mut().zip(slots) {
            match slot {
                Slot::Spec | Slot::Shape if as_string(argument).is_some() => {
                    spec = as_string(argument).map(|it| self.notation(it))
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
