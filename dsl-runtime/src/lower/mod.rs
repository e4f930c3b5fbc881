//! From tensors with solved shapes to the [`Graph`] of primitives.
//!
//! Each traced body becomes a graph of its own, whose inputs are its arguments and then what it captures. An inner
//! body is listed before its outer one, so one loop lowers them all.

mod calls;
mod complex;
mod derivatives;
mod host;
mod integers;
mod numbers;
mod operations;
mod orders;
mod specs;

use std::collections::BinaryHeap;

use einfach_kernels::{DType, Device};
use einfach_shape_inference::Shape;
use einfach_shape_inference::limits::check_cells;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use integers::{fitted, magnitude, without_overflow};
pub(crate) use operations::space;
pub(crate) use orders::Ordered;
pub(crate) use specs::is_inside;

use self::numbers::Makeup;
use crate::tensor::Listing;
use crate::tensor::Operation;
use crate::tensor::{Number, Type};
use crate::{Error, ErrorKind, Result, Tensor};
use einfach_compiler::graph::{self, Complex, Graph, Id, stored};

/// How deep bodies may lie in each other. The passes recurse that far.
const MAX_NESTING: usize = 32;

/// A number or an offset that a graph captures, in place of holding it as a constant.
#[derive(Clone, Copy)]
pub(crate) struct Literal {
    /// The position of the tensor that it is, or is a part of.
    pub at: usize,
    /// The number of an offset, or of a step of a function of cells.
    pub part: Option<usize>,
    pub dtype: DType,
}

/// What the caller has decided of a graph's numbers and offsets.
#[derive(Default)]
pub(crate) struct Supplied {
    pub captured: Vec<Literal>,
    /// By position, the values of scalars that follow from numbers alone.
    pub folded: FxHashMap<usize, Number>,
}

/// What stands for one of `literals` among the captures. The parts of tensors are numbered on from the tensors.
pub(crate) fn capture_of(listing: &Listing, literals: &[Literal], index: usize) -> usize {
    if literals[index].part.is_some() { listing.len() + index } else { literals[index].at }
}

/// A graph, and the listed tensors that are its inputs after the arguments.
pub(crate) struct Lowered {
    pub graph: Graph,
    pub captures: Vec<usize>,
    /// The listed tensors that are the origins of its checks.
    pub checks: Vec<usize>,
    depth: usize,
}

/// Lowers the roots of `listing` as a function of `arguments`. Tensors that are `given` have their cells already.
pub(crate) fn lower(
    listing: &Listing,
    shapes: &[Shape],
    mut given: Vec<bool>,
    arguments: &[Tensor],
    Supplied { captured: literals, folded }: &Supplied,
    device: &Device,
) -> Result<Lowered> {
    let (is_target, makeups, bodies) = (vec![false; listing.len()], Vec::new(), FxHashMap::default());
    let mut parts = FxHashMap::<usize, Vec<usize>>::default();
    for (index, literal) in literals.iter().enumerate() {
        match literal.part {
            Some(_) => parts.entry(literal.at).or_default().push(capture_of(listing, literals, index)),
            None => given[literal.at] = true,
        }
    }
    let given = &given[..];
    let mut context =
        Context { listing, shapes, given, literals, folded, parts, device, is_target, makeups, bodies };
    let mut is_live = vec![false; listing.len()];
    listing.roots.iter().for_each(|&root| is_live[root] = true);
    for at in (0..listing.len()).rev() {
        if is_live[at] {
            context.reads(at).iter().for_each(|&operand| is_live[operand] = true);
            listing.targets(at).iter().for_each(|&target| context.is_target[target] = true);
        }
    }
    context.find_makeups();
    for at in (0..listing.len()).filter(|&at| is_live[at]) {
        if let Operation::Body { arguments } = *context.operation(at) {
            let body = context.body(at, arguments)?;
            context.bodies.insert(at, body);
        }
    }

    let mut region = Region::new(&context);
    for argument in arguments {
        let dims = argument.known().shape().map_or(&[][..], Shape::dims);
        let (dtype, dims) = stored(argument.ty().held_on(device), dims);
        let input = region.graph.input(dtype, &dims);
        region.ids.extend(listing.position(argument).map(|at| (at, input)));
    }
    let lowered = region.finish(&listing.roots, |_| true, |ty| ty)?;
    match lowered.captures.iter().find(|&&at| given.get(at) == Some(&false)) {
        Some(&at) => Err(has_no_value(listing.tensors[at])),
        None => Ok(lowered),
    }
}

pub(crate) fn has_no_value(tensor: &Tensor) -> Error {
    let message = match tensor.operation() {
        Operation::Parameter(name, _) => format!(
            "the parameter `{name}` has no value while `Params::init` infers shapes, so nothing that depends on it can be read"
        ),
        _ => "this value depends on an argument of a function that is being traced, so it cannot be read, nor used \
              outside that function; return it, or show it with `debug_print`"
            .to_owned(),
    };
    Error::new(ErrorKind::Tracing, message).at(tensor.node().at)
}

/// What all the graphs of one listing share.
struct Context<'a> {
    listing: &'a Listing<'a>,
    shapes: &'a [Shape],
    given: &'a [bool],
    literals: &'a [Literal],
    folded: &'a FxHashMap<usize, Number>,
    /// The captures that are parts of each tensor.
    parts: FxHashMap<usize, Vec<usize>>,
    device: &'a Device,
    is_target: Vec<bool>,
    makeups: Vec<Makeup>,
    bodies: FxHashMap<usize, Lowered>,
}

impl<'a> Context<'a> {
    fn operation(&self, at: usize) -> &'a Operation {
        self.listing.tensors[at].operation()
    }

    /// The operands whose values a tensor needs.
    fn reads(&self, at: usize) -> &'a [usize] {
        let operands = self.listing.operands(at);
        if self.given[at] || self.folded.contains_key(&at) {
            &[]
        } else {
            &operands[self.operation(at).reads(operands.len())]
        }
    }

    /// As `reads`, but a body needs only what it captures.
    fn needs(&self, at: usize) -> &[usize] {
        self.bodies.get(&at).map_or_else(|| self.reads(at), |body| &body.captures)
    }

    /// The number that a tensor is, if it can be written into the terms that use it.
    fn literal(&self, at: usize) -> Option<Number> {
        self.listing.tensors[at].as_number().filter(|_| !self.is_target[at] && !self.given[at])
    }

    /// The part of a tensor that a capture is, unless it is a tensor.
    fn part(&self, capture: usize) -> Option<&Literal> {
        capture.checked_sub(self.listing.len()).map(|index| &self.literals[index])
    }

    /// What `results` need, in order: the tensors that are computed `inside`, and those where that ends.
    fn reach(&self, results: &[usize], inside: impl Fn(usize) -> bool) -> (Vec<usize>, Vec<usize>) {
        let mut pending: BinaryHeap<usize> = results.iter().copied().collect();
        let (mut members, mut frontier, mut last) = (Vec::new(), Vec::new(), None);
        while let Some(at) = pending.pop() {
            if self.part(at).is_some() {
                frontier.push(at);
                continue;
            }
            if last.replace(at) == Some(at) || self.literal(at).is_some() {
                continue;
            }
            let is_member = match self.operation(at) {
                Operation::Bound(_) | Operation::Argument | Operation::Parameter(..) => false,
                Operation::Body { .. } => true,
                _ => !self.given[at] && inside(at),
            };
            if is_member {
                members.push(at);
                pending.extend(self.needs(at));
                pending.extend(self.parts.get(&at).into_iter().flatten());
            } else {
                frontier.push(at);
            }
        }
        members.reverse();
        frontier.sort_unstable();
        frontier.dedup();
        (members, frontier)
    }

    /// What a body computes again, though it was made before `scope`: a derivative by a captured tensor goes through
    /// all that follows from that tensor, which may hold further derivatives.
    fn repeated(&self, scope: usize, results: &[usize]) -> FxHashSet<usize> {
        let (mut targets, mut repeated) = (FxHashSet::default(), FxHashSet::default());
        loop {
            let known = targets.len();
            let (members, _) = self.reach(results, |at| at > scope || repeated.contains(&at));
            let found = members.iter().flat_map(|&member| self.listing.targets(member));
            targets.extend(found.copied().filter(|&target| target < scope));
            let Some(&first) = targets.iter().min().filter(|_| targets.len() > known) else {
                return repeated;
            };
            let (since_first, _) = self.reach(results, |at| at > first);
            for at in since_first.into_iter().filter(|&at| at < scope) {
                if self.needs(at).iter().any(|need| targets.contains(need) || repeated.contains(need)) {
                    repeated.insert(at);
                }
            }
        }
    }

    fn body(&self, at: usize, arguments: usize) -> Result<Lowered> {
        let operands = self.listing.operands(at);
        let (scope, bound, results) = (operands[0], &operands[1..=arguments], &operands[1 + arguments..]);
        let repeated = self.repeated(scope, results);
        let mut region = Region::new(self);
        for &argument in bound {
            region.input(argument);
        }
        let lowered = region.finish(results, |at| at > scope || repeated.contains(&at), Type::passed)?;
        if lowered.depth > MAX_NESTING {
            let message = format!("control flow and transformations nest at most {MAX_NESTING} deep");
            return Err(Error::new(ErrorKind::Limit, message).at(self.listing.tensors[at].node().at));
        }
        Ok(lowered)
    }
}

/// One graph that is being built.
struct Region<'a> {
    context: &'a Context<'a>,
    graph: Graph,
    ids: FxHashMap<usize, Id>,
    /// The results of each call.
    results: FxHashMap<usize, Vec<Id>>,
    /// The parts of complex tensors, whose `ids` have them interleaved.
    complex: FxHashMap<usize, Complex>,
    /// The part of a linear operation that is being lowered, which sees only that part of its operands.
    part: Option<usize>,
}

impl<'a> Region<'a> {
    fn new(context: &'a Context<'a>) -> Region<'a> {
        let (graph, ids, results, complex) = Default::default();
        Region { context, graph, ids, results, complex, part: None }
    }

    fn input(&mut self, at: usize) {
        let input = match self.context.part(at) {
            Some(part) => self.graph.input(part.dtype, &[]),
            None => {
                let (dtype, dims) = stored(self.context.held(at), self.context.shapes[at].dims());
                self.graph.input(dtype, &dims)
            }
        };
        self.ids.insert(at, input);
    }

    /// The scalar of each part of a tensor that is captured, by the number of the part. It ends with the last of them.
    fn parts(&self, at: usize) -> Vec<Option<Id>> {
        let mut parts = Vec::new();
        for capture in self.context.parts.get(&at).into_iter().flatten() {
            let number = self.context.part(*capture).and_then(|literal| literal.part).expect("it is a part");
            parts.resize(number, None);
            parts.push(Some(self.ids[capture]));
        }
        parts
    }

    /// `given_as` gives the type of an output from that of its tensor.
    fn finish(
        mut self,
        results: &[usize],
        inside: impl Fn(usize) -> bool,
        given_as: fn(Type) -> Type,
    ) -> Result<Lowered> {
        let context = self.context;
        let (members, mut captures) = context.reach(results, inside);
        captures.retain(|at| !self.ids.contains_key(at));
        captures.iter().for_each(|&at| self.input(at));
        let (mut depth, mut checks) = (0, Vec::new());
        for at in members {
            let first_new = self.graph.nodes.len();
            let lowered = match context.operation(at) {
                Operation::Body { .. } => {
                    depth = depth.max(context.bodies[&at].depth + 1);
                    checks.extend(&context.bodies[&at].checks);
                    continue;
                }
                Operation::Call(call) => {
                    self.call(at, call).map(|results| drop(self.results.insert(at, results)))
                }
                _ => self.real_or_complex(at).map(|mut id| {
                    if context.is_target[at] {
                        id = self.graph.identity(id);
                        self.complex.remove(&at);
                    }
                    self.ids.insert(at, id);
                }),
            };
            let lowered = lowered.and_then(|()| check_sizes(&self.graph.nodes[first_new..]));
            lowered.map_err(|error| context.operation(at).explain(error).at(self.tensor(at).node().at))?;
            checks.extend(self.graph.claim_checks(first_new, at).then_some(at));
        }
        for &at in results {
            let first_new = self.graph.nodes.len();
            let output = self.cast(at, given_as(self.tensor(at).ty()).held_on(context.device));
            self.graph.outputs.push(output);
            checks.extend(self.graph.claim_checks(first_new, at).then_some(at));
        }
        Ok(Lowered { graph: self.graph, captures, checks, depth })
    }

    fn tensor(&self, at: usize) -> &'a Tensor {
        self.context.listing.tensors[at]
    }

    fn shape(&self, at: usize) -> &'a Shape {
        &self.context.shapes[at]
    }
}

/// Refuses arrays past the limit on cells. `vmap`, a gradient or a long spec can make one that is no user's tensor.
fn check_sizes(nodes: &[graph::Node]) -> Result<()> {
    nodes.iter().try_for_each(|node| match &node.primitive {
        graph::Primitive::Call(call) => {
            call.bodies().into_iter().try_for_each(|body| check_sizes(&body.nodes))
        }
        _ => check_cells(&node.dims).map_err(|error| Error::from(error).context("in an intermediate")),
    })
}

/// The error for operands that no function of the library would have put together.
fn malformed() -> Error {
    Error::new(ErrorKind::Shape, "its operands and results do not fit each other")
}
