//! Feeds a function's steps to the shape solver.

use std::collections::HashMap;

use einfach_shape_inference::{Kind, Scope, Shape, Solver, Spec, TensorId};
use proc_macro2::Span;
use syn::Error;

use super::specs::{self, report, report_result};
use crate::parse::names::Rule;
use crate::parse::steps::{Operand, Role, Step, Use, Value};

pub fn check(steps: &[Step], errors: &mut Vec<Error>) {
    let mut solver = Solver::new();
    let scope = solver.scope();
    Path {
        solver,
        scope,
        outer_scopes: Vec::new(),
        tensors: HashMap::new(),
        origins: vec![Origin { span: Span::call_site(), is_result: false }],
    }
    .walk(steps, errors);
}

/// What is known on one path through a function.
#[derive(Clone)]
struct Path {
    solver: Solver<'static>,
    scope: Scope,
    outer_scopes: Vec<Scope>,
    tensors: HashMap<Value, TensorId>,
    origins: Vec<Origin>,
}

/// Where and how to report a conflict at one of the solver's operations.
#[derive(Clone, Copy)]
struct Origin {
    span: Span,
    /// Whether it is a declared result, which is reported at the value and not at the declaration.
    is_result: bool,
}

/// The origin of tensors that cannot be at fault.
const NOWHERE: usize = 0;

impl Path {
    fn walk(mut self, steps: &[Step], errors: &mut Vec<Error>) {
        for step in steps {
            match step {
                Step::Shape(shape) => errors.extend(specs::declaration(shape).err()),
                Step::Sizes(shape) => errors.extend(specs::sizes(shape).err()),
                Step::Declare { operand, shape, role, span } => {
                    // A malformed shape has been reported once, however many `return`s there are.
                    if let Ok(shape) = specs::declaration(shape) {
                        self.declare(operand, &shape, *role, *span);
                    }
                }
                Step::Number(value) => {
                    self.tensors.insert(*value, self.solver.known(&Shape::scalar(), NOWHERE));
                }
                Step::Use(used) => match specs::of_use(used) {
                    Ok(spec) => {
                        let result = self.result_of(used, spec.as_ref());
                        self.tensors.extend(result.map(|result| (used.result, result)));
                    }
                    Err(error) => {
                        // Earlier mistakes come first.
                        self.settle(errors);
                        errors.push(error);
                    }
                },
                Step::Branch { steps, is_guarded } => {
                    self.settle(errors);
                    let mut branch = self.clone();
                    if *is_guarded {
                        branch.solver.relax();
                    }
                    branch.walk(steps, errors);
                }
                Step::Enter => {
                    self.outer_scopes.push(self.scope);
                    self.scope = self.solver.scope_inside(self.scope);
                }
                Step::Leave => self.scope = self.outer_scopes.pop().unwrap_or(self.scope),
                Step::Exit => {
                    self.settle(errors);
                    self.solver.relax();
                }
                Step::Dim(_) => {}
            }
        }
        self.settle(errors);
    }

    /// Reports the conflicts so far. The solver then forgets the operations at fault.
    fn settle(&mut self, errors: &mut Vec<Error>) {
        for conflict in self.solver.check() {
            let Origin { span, is_result } = self.origins[conflict.origin];
            errors.push(if is_result { report_result } else { report }(&conflict.error, span));
        }
    }

    fn origin(&mut self, span: Span, is_result: bool) -> usize {
        self.origins.push(Origin { span, is_result });
        self.origins.len() - 1
    }

    /// The solver's tensor for a value, under the name that the user wrote here.
    fn tensor(&mut self, Operand { value, name }: &Operand) -> TensorId {
        let tensor = *self.tensors.entry(*value).or_insert_with(|| self.solver.open("this tensor", NOWHERE));
        self.solver.name(tensor, name.as_deref());
        tensor
    }

    fn declare(&mut self, operand: &Operand, shape: &Spec, role: Role, span: Span) {
        let (tensor, origin) = (self.tensor(operand), self.origin(span, role == Role::Result));
        match role {
            Role::Argument => self.solver.declare_argument(tensor, shape, self.scope, origin),
            Role::Let | Role::Result => self.solver.declare(tensor, shape, self.scope, origin),
        }
    }

    /// Adds an operation. `None` is a result about which nothing is known.
    fn result_of(&mut self, used: &Use, spec: Option<&Spec>) -> Option<TensorId> {
        let operands: Vec<_> = used.operands.as_ref()?.iter().map(|operand| self.tensor(operand)).collect();
        let origin = self.origin(used.spec.as_ref().map_or(used.span, syn::LitStr::span), false);
        let solver = &mut self.solver;
        match used.rule {
            Rule::Pointwise => Some(solver.pointwise(&operands, origin)),
            Rule::Apply => Some(solver.apply(operands[0], operands[1], origin)),
            Rule::Stack => {
                let kind = match used.kind.as_ref()?.to_string().as_str() {
                    "Batch" => Kind::Batch,
                    "Input" => Kind::Input,
                    "Output" => Kind::Output,
                    _ => return None,
                };
                (!operands.is_empty()).then(|| solver.stack(kind, &operands, origin))
            }
            Rule::Spec | Rule::Concat | Rule::Take | Rule::Put => Some(solver.spec(spec?, &operands, origin)),
            Rule::Along | Rule::Across => {
                if let Some(side) = spec {
                    solver.spec(side, &operands[..1], origin);
                }
                (used.rule == Rule::Along).then_some(operands[0])
            }
            Rule::Like => Some(operands[0]),
            Rule::Scalar => Some(solver.known(&Shape::scalar(), origin)),
            Rule::Opaque => None,
        }
    }
}
