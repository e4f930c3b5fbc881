//! Inference across operations.
//!
//! A [`Solver`] only records a graph. Solving makes two passes over it: [`ranks`] settles the number of axes of
//! every row, then [`sizes`] the size of every axis. Each pass turns the operations into small constraints, adds
//! them in order so that a conflict is found at the later of two uses, and then makes the choices of the five steps.

mod agenda;
mod deduce;
mod frontier;
mod ranks;
mod report;
mod sizes;

use std::collections::HashMap;
use std::ops::Range;

use smallvec::SmallVec;

use crate::{Error, Kind, Shape, Spec};
use ranks::Ranks;
pub use report::{Conflict, End};
use sizes::Sizes;

/// A tensor of one [`Solver`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TensorId(u32);

/// A size that several holes or labels may share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SizeId(u32);

/// The declarations that share their labels and row variables, as those of one function do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scope(u32);

/// The caller's number for an operation. A [`Conflict`] hands it back.
pub type Origin = usize;

/// An operation whose shape follows from those of its operands.
pub trait Computed {
    /// The numbers of batch, input and output axes of the result, from those of the operands.
    fn ranks(&self, operands: &[[usize; 3]]) -> Result<[usize; 3], Error>;

    /// The shape of the result, which has those ranks.
    fn shape(&self, operands: &[Shape]) -> Result<Shape, Error>;

    /// Whether it has two operands with the same dimensions, of any kinds. The second then sizes the first, and
    /// [`shape`](Self::shape) reports where they differ. Otherwise it tells nothing about its operands.
    fn takes_alike(&self) -> bool {
        false
    }
}

/// The shape of every tensor of a graph.
#[derive(Clone, Debug)]
pub struct Solution(Vec<Shape>);

impl Solution {
    /// The shape of a tensor.
    pub fn shape(&self, tensor: TensorId) -> &Shape {
        &self.0[tensor.0 as usize]
    }
}

/// A graph of tensors whose shapes are to be inferred.
///
/// ```
/// use einfach_shape_inference::Solver;
///
/// let mut solver = Solver::new();
/// let (x, b) = (solver.known(&"32|64".parse()?, 0), solver.known(&"128".parse()?, 1));
/// let w = solver.parameter("w", 2);
/// let product = solver.apply(w, x, 3);
/// solver.pointwise(&[product, b], 4);
/// assert_eq!(*solver.solve()?.shape(w), "64->128");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Solver<'a> {
    nodes: Vec<Node<'a>>,
    operands: Vec<Operand>,
    names: Vec<String>,
    /// For each label and each row variable, its name if a signature makes it stand for any size.
    labels: Vec<Option<Name>>,
    rows: Vec<Option<Name>>,
    /// The labels that are numbers from the start.
    numbers: Vec<(u32, usize)>,
    /// What messages call a label, and the axes that equal it, while their size is unknown.
    nicknames: Vec<(u32, Name)>,
    scopes: u32,
    /// The label, or with `true` the row variable, that a name means in a scope.
    declared: HashMap<(Scope, bool, String), u32>,
}

/// An entry of [`Solver::names`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Name(u32);

#[derive(Clone)]
struct Node<'a> {
    rule: Rule<'a>,
    operands: Range<u32>,
    origin: Origin,
    name: Option<Name>,
}

/// A use of a tensor, under the name that it had then.
#[derive(Clone, Copy)]
struct Operand {
    node: u32,
    name: Option<Name>,
}

#[derive(Clone)]
enum Rule<'a> {
    Known(Shape),
    Wrapped(Shape),
    Parameter {
        is_declared: bool,
    },
    Open(&'static str),
    Stretch,
    Reshape,
    Pointwise,
    Apply,
    Stack(Kind),
    Spec(Box<Bound>),
    Equal,
    Computed(&'a dyn Computed),
    /// Already reported, so it says nothing any more.
    Dropped,
}

/// A spec or a declaration, and the solver's numbers for its labels and row variables.
#[derive(Clone)]
struct Bound {
    spec: Spec,
    labels: SmallVec<[u32; 8]>,
    rows: SmallVec<[u32; 3]>,
    /// The size that each empty hole is, if that is known. It is empty if none is.
    holes: Box<[Option<SizeId>]>,
}

impl<'a> Solver<'a> {
    /// An empty graph.
    pub fn new() -> Solver<'a> {
        Solver::default()
    }

    /// A closed tensor.
    ///
    /// An axis that a spec's `0` made does not close its pointwise partners, and a shape does not show that. So
    /// where a computed tensor has an axis of size 1, add the operation that made it instead.
    pub fn known(&mut self, shape: &Shape, origin: Origin) -> TensorId {
        self.add(Rule::Known(shape.clone()), &[], origin)
    }

    /// Data of these dimensions, which its uses split into kinds.
    pub fn wrapped(&mut self, dims: &[usize], origin: Origin) -> TensorId {
        self.add(Rule::Wrapped(Shape::output(dims)), &[], origin)
    }

    /// A new parameter.
    pub fn parameter(&mut self, name: &str, origin: Origin) -> TensorId {
        let parameter = self.add(Rule::Parameter { is_declared: false }, &[], origin);
        self.name(parameter, Some(name));
        parameter
    }

    /// A tensor that takes the shape that its uses ask for. Messages call it `what`, such as `the random tensor`.
    ///
    /// To [`check`](Self::check), it is a tensor about which nothing is known.
    pub fn open(&mut self, what: &'static str, origin: Origin) -> TensorId {
        self.add(Rule::Open(what), &[], origin)
    }

    /// The broadcast of `x` with an open tensor.
    pub fn stretch(&mut self, x: TensorId, origin: Origin) -> TensorId {
        self.add(Rule::Stretch, &[x], origin)
    }

    /// An open tensor with as many cells as `x`.
    pub fn reshape(&mut self, x: TensorId, origin: Origin) -> TensorId {
        self.add(Rule::Reshape, &[x], origin)
    }

    /// The broadcast of the operands.
    pub fn pointwise(&mut self, operands: &[TensorId], origin: Origin) -> TensorId {
        let rule = if operands.is_empty() { Rule::Known(Shape::scalar()) } else { Rule::Pointwise };
        self.add(rule, operands, origin)
    }

    /// `map.apply(x)`.
    pub fn apply(&mut self, map: TensorId, x: TensorId, origin: Origin) -> TensorId {
        self.add(Rule::Apply, &[map, x], origin)
    }

    /// `stack(kind, operands)`.
    pub fn stack(&mut self, kind: Kind, operands: &[TensorId], origin: Origin) -> TensorId {
        self.add(Rule::Stack(kind), operands, origin)
    }

    /// The result of a spec. For a spec without `=>`, that is its first operand.
    pub fn spec(&mut self, spec: &Spec, operands: &[TensorId], origin: Origin) -> TensorId {
        let rule = self.bind(spec);
        let result = self.add(rule, operands, origin);
        operands.first().copied().filter(|_| !spec.has_result()).unwrap_or(result)
    }

    /// The result of an operation that works out its own shape.
    pub fn computed(&mut self, rule: &'a dyn Computed, operands: &[TensorId], origin: Origin) -> TensorId {
        self.add(Rule::Computed(rule), operands, origin)
    }

    /// Says that two tensors have one shape.
    pub fn equal(&mut self, a: TensorId, b: TensorId, origin: Origin) {
        self.mark_declared(a);
        self.add(Rule::Equal, &[a, b], origin);
    }

    /// A scope in which nothing is declared yet.
    pub fn scope(&mut self) -> Scope {
        self.scopes += 1;
        Scope(self.scopes)
    }

    /// A scope that starts with all that `outer` has declared so far.
    pub fn scope_inside(&mut self, outer: Scope) -> Scope {
        let inner = self.scope();
        let inherited = self.declared.iter().filter(|(key, _)| key.0 == outer);
        let inherited: Vec<_> = inherited.map(|(key, &id)| ((inner, key.1, key.2.clone()), id)).collect();
        self.declared.extend(inherited);
        inner
    }

    /// Says that `x` has the declared shape.
    pub fn declare(&mut self, x: TensorId, declaration: &Spec, scope: Scope, origin: Origin) {
        self.declare_as(x, declaration, scope, origin, false);
    }

    /// As [`declare`](Self::declare), for an argument in a signature: to [`check`](Self::check), the labels and row
    /// variables that it introduces stand for any size.
    pub fn declare_argument(&mut self, x: TensorId, declaration: &Spec, scope: Scope, origin: Origin) {
        self.declare_as(x, declaration, scope, origin, true);
    }

    /// Lets the labels of the signature take particular sizes, for code that runs only on some condition.
    pub fn relax(&mut self) {
        self.labels.fill(None);
        self.rows.fill(None);
    }

    /// Sets what messages call a tensor, in the operations that are added from now on.
    pub fn name(&mut self, tensor: TensorId, name: Option<&str>) {
        self.nodes[tensor.0 as usize].name = name.map(|name| Name(push(&mut self.names, name.into())));
    }

    /// Finds every shape, by all five steps.
    pub fn solve(&self) -> Result<Solution, Conflict> {
        let (ranks, splits) = Ranks::solve(self)
            .map_err(|conflict| self.blame_letters(conflict, |graph| Ranks::solve(graph).err()))?;
        let shapes = Sizes::solve(self, &ranks)?;
        splits.check_solved(self, &shapes).map(|()| Solution(shapes))
    }

    fn add(&mut self, rule: Rule<'a>, operands: &[TensorId], origin: Origin) -> TensorId {
        let start = self.operands.len() as u32;
        let named = |&TensorId(node): &TensorId| Operand { node, name: self.nodes[node as usize].name };
        self.operands.extend(operands.iter().map(named));
        let operands = start..self.operands.len() as u32;
        TensorId(push(&mut self.nodes, Node { rule, operands, origin, name: None }))
    }

    /// Gives a spec labels and row variables of its own.
    fn bind(&mut self, spec: &Spec) -> Rule<'a> {
        let labels = spec.syntax().labels.iter().map(|_| push(&mut self.labels, None)).collect();
        let rows = spec.syntax().rows.iter().map(|_| push(&mut self.rows, None)).collect();
        Rule::Spec(Box::new(Bound { spec: spec.clone(), labels, rows, holes: Box::default() }))
    }

    fn mark_declared(&mut self, x: TensorId) {
        if let Rule::Parameter { is_declared } = &mut self.nodes[x.0 as usize].rule {
            *is_declared = true;
        }
    }

    fn declare_as(&mut self, x: TensorId, spec: &Spec, scope: Scope, origin: Origin, is_rigid: bool) {
        let mut variable = |is_row: bool, name: &str, shown: String| {
            let table = if is_row { &mut self.rows } else { &mut self.labels };
            if name == "_" {
                return push(table, None);
            }
            let new = || push(table, is_rigid.then(|| Name(push(&mut self.names, shown))));
            *self.declared.entry((scope, is_row, name.into())).or_insert_with(new)
        };
        let labels: SmallVec<[u32; 8]> = (0..spec.syntax().labels.len() as u32)
            .map(|label| variable(false, spec.label_name(label), spec.label_name(label).into()))
            .collect();
        let rows = (0..spec.syntax().rows.len() as u32)
            .map(|row| variable(true, spec.row_name(row), spec.row_text(row)))
            .collect();
        // A label that the signature pins has that size, and not any.
        for pin in spec.syntax().pins.iter().filter(|_| is_rigid) {
            self.labels[labels[pin.0 as usize] as usize] = None;
        }
        self.mark_declared(x);
        let bound = Bound { spec: spec.clone(), labels, rows, holes: Box::default() };
        self.add(Rule::Spec(Box::new(bound)), &[x], origin);
    }

    fn rule(&self, node: usize) -> &Rule<'a> {
        &self.nodes[node].rule
    }

    fn uses(&self, node: usize) -> &[Operand] {
        let Range { start, end } = self.nodes[node].operands;
        &self.operands[start as usize..end as usize]
    }

    fn operands(&self, node: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.uses(node).iter().map(|operand| operand.node as usize)
    }

    /// The tensor on one side of an operation: an operand, or after the last of them the result.
    fn side(&self, node: usize, side: usize) -> usize {
        self.uses(node).get(side).map_or(node, |operand| operand.node as usize)
    }
}

/// Adds an entry to a table, and gives its position.
fn push<T>(table: &mut Vec<T>, entry: T) -> u32 {
    table.push(entry);
    (table.len() - 1) as u32
}
