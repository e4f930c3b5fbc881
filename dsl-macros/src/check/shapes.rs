//! Feeds a function's steps to the shape solver.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use einfach_shape_inference::{Kind, Scope, Shape, SizeId, Solver, Spec, TensorId};
use syn::{Error, LitStr};

use super::report::{self, Site};
use super::specs;
use crate::parse::literal::distinct_holes;
use crate::parse::names::Rule;
use crate::parse::steps::{Contract, Notation, Operand, Role, Size, Step, Use, Value};

/// What one walk through a function takes to be certain. They cannot be one walk: a label may well be the number in a
/// hole, or be the label of a field.
#[derive(Clone, Copy, PartialEq)]
enum Premise {
    /// The labels of the arguments stand for any size.
    Signature,
    /// The holes have the numbers that can be seen.
    Numbers,
    /// The labels of the fields of `self` may differ from each other.
    Fields,
    /// The holes stand for any size too. This is not certain, and gives no errors.
    Holes,
}

pub fn check(steps: &[Step], errors: &mut Vec<Error>) {
    let (mut findings, mut next) = (Findings { errors: Vec::new(), premises: vec![Premise::Signature] }, 0);
    while let Some(&premise) = findings.premises.get(next).filter(|_| findings.errors.is_empty()) {
        next += 1;
        Path::new(premise, None).walk(steps, &mut findings);
    }
    errors.append(&mut findings.errors);
}

/// Whether a function needs no hole to be any particular size, with one declaration replaced by another text.
pub fn holds_for_any_holes(steps: &[Step], replaced: Option<(&LitStr, &str)>) -> bool {
    let mut findings = Findings { errors: Vec::new(), premises: Vec::new() };
    Path::new(Premise::Holes, replaced).walk(steps, &mut findings);
    findings.errors.is_empty()
}

struct Findings {
    errors: Vec<Error>,
    /// Those that are worth a walk.
    premises: Vec<Premise>,
}

/// What is known on one path through a function.
#[derive(Clone)]
struct Path<'a> {
    premise: Premise,
    /// A declaration, and the text that is tried in its place.
    replaced: Option<(&'a LitStr, &'a str)>,
    solver: Solver<'static>,
    scope: Scope,
    outer_scopes: Vec<Scope>,
    tensors: HashMap<Value, TensorId>,
    /// The values that follow from a declaration or a spec. Any other may be wrapped data or an open tensor, which
    /// can have one shape in one call and another in the next.
    settled: HashSet<Value>,
    sizes: HashMap<Size, SizeId>,
    /// The labels of each value of a struct.
    owners: HashMap<Value, Scope>,
    receiver: Option<Value>,
    sites: Vec<Site<'a>>,
}

/// The origin of tensors that cannot be at fault.
const NOWHERE: usize = 0;

impl<'a> Path<'a> {
    fn new(premise: Premise, replaced: Option<(&'a LitStr, &'a str)>) -> Path<'a> {
        let mut solver = Solver::new();
        let (outer_scopes, tensors, settled, sizes, owners) = Default::default();
        let (scope, sites) = (solver.scope(), vec![Site::Nowhere]);
        Path {
            premise,
            replaced,
            solver,
            scope,
            outer_scopes,
            tensors,
            settled,
            sizes,
            owners,
            receiver: None,
            sites,
        }
    }

    fn walk(mut self, steps: &'a [Step], findings: &mut Findings) {
        // Without these, guarded code is left out: its condition may test the very thing that the premise rests on.
        let has_rigid_labels = matches!(self.premise, Premise::Signature | Premise::Holes);
        for step in steps {
            match step {
                Step::Shape(shape) => findings.errors.extend(specs::declaration(shape).err()),
                Step::Declare { operand, shape, role, span, result } => {
                    let site = match role {
                        Role::Result => Site::Result { value: *span, declaration: shape.text.span() },
                        _ => Site::Written("declaration", *span),
                    };
                    let (tensor, origin) = (self.tensor(operand), self.origin(site));
                    let is_rigid = *role == Role::Argument && has_rigid_labels;
                    self.declare(tensor, shape, self.scope, origin, is_rigid);
                    self.settle_value(*result, tensor);
                }
                Step::Contract(contract) => self.contract(contract),
                Step::Receiver(value) => self.receiver = Some(*value),
                Step::Number(value) => {
                    self.tensors.insert(*value, self.solver.known(&Shape::scalar(), NOWHERE));
                }
                Step::Use(used) => match specs::of_use(used) {
                    Ok(spec) => self.operation(used, spec),
                    Err(error) => {
                        // Earlier mistakes come first.
                        self.report(findings);
                        findings.errors.push(error);
                    }
                },
                Step::Branch { is_guarded: true, .. } if !has_rigid_labels => {}
                Step::Branch { steps, is_guarded } => {
                    self.report(findings);
                    let mut branch = self.clone();
                    if *is_guarded {
                        branch.solver.relax();
                    }
                    branch.walk(steps, findings);
                }
                Step::Enter => {
                    self.outer_scopes.push(self.scope);
                    self.scope = self.solver.scope_inside(self.scope);
                }
                Step::Leave => self.scope = self.outer_scopes.pop().unwrap_or(self.scope),
                Step::Exit if !has_rigid_labels => break,
                Step::Exit => {
                    self.report(findings);
                    self.solver.relax();
                }
                Step::Dim(_) => {}
            }
        }
        self.report(findings);
        let has_numbers = self.sizes.keys().any(|size| matches!(size, Size::Number(_)));
        let has_fields = self.receiver.is_some_and(|receiver| self.owners.contains_key(&receiver));
        for (premise, is_worth) in [(Premise::Numbers, has_numbers), (Premise::Fields, has_fields)] {
            findings.premises.extend((is_worth && !findings.premises.contains(&premise)).then_some(premise));
        }
    }

    /// Reports the conflicts so far. The solver then forgets the operations at fault.
    fn report(&mut self, findings: &mut Findings) {
        for conflict in self.solver.check() {
            if self.premise == Premise::Fields && !conflict.is_between_labels {
                continue;
            }
            let given = if let Site::Contract(contract) = self.sites[conflict.origin] {
                &contract.given[..]
            } else {
                &[]
            };
            let values =
                given.iter().map(|given| Some(given.operand.value).filter(|it| self.settled.contains(it)));
            let shown = values.map(|value| self.solver.deduced_shape(*self.tensors.get(&value?)?));
            findings.errors.extend(report::errors(&conflict, &self.sites, &Vec::from_iter(shown)));
        }
    }

    fn origin(&mut self, site: Site<'a>) -> usize {
        self.sites.push(site);
        self.sites.len() - 1
    }

    fn unknown(&mut self) -> TensorId {
        self.solver.open("this tensor", NOWHERE)
    }

    fn settle_value(&mut self, value: Value, tensor: TensorId) {
        self.tensors.insert(value, tensor);
        self.settled.insert(value);
    }

    /// The solver's tensor for a value, under the name that the user wrote here.
    fn tensor(&mut self, Operand { value, name }: &Operand) -> TensorId {
        let tensor = *self.tensors.entry(*value).or_insert_with(|| self.solver.open("this tensor", NOWHERE));
        self.solver.name(tensor, name.as_deref());
        tensor
    }

    /// `spec`, with its holes filled if the premise allows it and all are numbers.
    fn filled(&self, spec: Spec, notation: &Notation) -> Spec {
        let number =
            |size: &Option<Size>| if let Some(Size::Number(number)) = size { Some(*number) } else { None };
        let numbers: Option<Vec<usize>> = notation.holes.iter().map(number).collect();
        let numbers = numbers.filter(|numbers| self.premise == Premise::Numbers && !numbers.is_empty());
        numbers.and_then(|numbers| spec.fill(&numbers).ok()).unwrap_or(spec)
    }

    /// Gives the holes of what was added last their sizes. `own` has the labels of its contract.
    fn share_holes(&mut self, notation: &Notation, own: Scope) {
        let mut shared = |size: &Size, hole: &str| match size {
            Size::Label(name) => self.solver.label(self.scope, name),
            Size::OwnLabel(name) => self.solver.label(own, name),
            _ => Some(*self.sizes.entry(size.clone()).or_insert_with(|| {
                let number = if let Size::Number(number) = size { Some(*number) } else { None };
                let name = number.map_or(format!("{{{hole}}}"), |number| number.to_string());
                let size = match self.premise {
                    Premise::Holes => self.solver.any_size(&name),
                    premise => self.solver.size(number.filter(|_| premise == Premise::Numbers)),
                };
                self.solver.nickname(size, &name);
                size
            })),
        };
        let text = notation.text.value();
        let holes = notation.holes.iter().zip(distinct_holes(&text));
        let holes = Vec::from_iter(holes.map(|(size, hole)| shared(size.as_ref()?, hole)));
        self.solver.share_holes(holes);
    }

    fn declare(&mut self, tensor: TensorId, shape: &Notation, scope: Scope, origin: usize, is_rigid: bool) {
        // A malformed shape is reported once, where it is written.
        let Ok(mut spec) = Spec::parse_declaration(&shape.text.value()) else { return };
        let mut shape = Cow::Borrowed(shape);
        if let Some((_, text)) = self.replaced.filter(|(written, _)| std::ptr::eq(*written, &shape.text))
            && let Ok(other) = Spec::parse_declaration(text)
        {
            let size = |hole| shape.holes.get(spec.holes().position(|own| own == hole)?)?.clone();
            let holes = other.holes().map(size).collect();
            shape.to_mut().holes = holes;
            spec = other;
        }
        let shape = &*shape;
        let spec = self.filled(spec, shape);
        match is_rigid {
            true => self.solver.declare_argument(tensor, &spec, scope, origin),
            false => self.solver.declare(tensor, &spec, scope, origin),
        }
        self.share_holes(shape, scope);
        let has_own_labels = scope == self.scope || self.owners.values().any(|owner| *owner == scope);
        for label in spec.labels().filter(|_| has_own_labels) {
            self.solver.label(scope, label).into_iter().for_each(|size| self.solver.nickname(size, label));
        }
    }

    fn contract(&mut self, contract: &'a Contract) {
        let (origin, new) = (self.origin(Site::Contract(contract)), self.solver.scope());
        let scope = contract.owner.map_or(new, |owner| *self.owners.entry(owner).or_insert(new));
        for given in &contract.given {
            let is_settled = self.settled.contains(&given.operand.value);
            let tensor = if is_settled { self.tensor(&given.operand) } else { self.unknown() };
            self.declare(tensor, &given.shape, scope, origin, false);
        }
        let is_rigid =
            self.premise == Premise::Fields && contract.owner.is_some() && contract.owner == self.receiver;
        for (value, shape) in &contract.results {
            let tensor = self.unknown();
            self.declare(tensor, shape, scope, origin, is_rigid);
            self.settle_value(*value, tensor);
        }
    }

    fn operation(&mut self, used: &Use, spec: Option<Spec>) {
        let Some(result) = self.result_of(used, spec) else { return };
        self.tensors.insert(used.result, result);
        let operands = used.operands.iter().flatten().map(|operand| operand.value);
        let is_settled = match used.rule {
            Rule::Pointwise | Rule::Apply | Rule::Stack => {
                operands.into_iter().any(|it| self.settled.contains(&it))
            }
            Rule::Like => operands.take(1).any(|it| self.settled.contains(&it)),
            _ => true,
        };
        self.settled.extend(is_settled.then_some(used.result));
    }

    /// Adds an operation. `None` is a result about which nothing is known.
    fn result_of(&mut self, used: &Use, spec: Option<Spec>) -> Option<TensorId> {
        let operands: Vec<_> = used.operands.as_ref()?.iter().map(|operand| self.tensor(operand)).collect();
        let origin = self.origin(match &used.spec {
            Some(spec) => {
                Site::Written(if used.rule == Rule::Made { "shape" } else { "spec" }, spec.text.span())
            }
            None => Site::Written("operation", used.span),
        });
        let spec =
            spec.zip(used.spec.as_ref()).map(|(spec, notation)| (self.filled(spec, notation), notation));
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
            Rule::Spec | Rule::Concat | Rule::Take | Rule::Put => {
                let (spec, notation) = spec?;
                let result = solver.spec(&spec, &operands, origin);
                self.share_holes(notation, self.scope);
                Some(result)
            }
            Rule::Along | Rule::Across => {
                if let Some((side, notation)) = spec {
                    solver.spec(&side, &operands[..1], origin);
                    self.share_holes(notation, self.scope);
                }
                (used.rule == Rule::Along).then_some(operands[0])
            }
            Rule::Made => {
                let (notation, scope, result) = (spec?.1, solver.scope(), self.unknown());
                self.declare(result, notation, scope, origin, false);
                Some(result)
            }
            Rule::Like => Some(operands[0]),
            Rule::Scalar => Some(solver.known(&Shape::scalar(), origin)),
            Rule::Opaque => None,
        }
    }
}
