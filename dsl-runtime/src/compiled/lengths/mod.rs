//! One program for many lengths.
//!
//! The graphs that a function lowers to at two lengths differ in a few numbers. Those become arguments of an
//! [elastic] graph, which is compiled once for each of a few capacities. `padded` runs it, and `forecast` spares the
//! tracing where the numbers of the next lengths can be told ahead.

mod forecast;
mod padded;

use std::hash::Hash;
use std::sync::Arc;

use einfach_compiler::graph::{Check, Graph, cells};
use einfach_compiler::transform::elastic::{Elastic, Number, elastic, numbers};
use einfach_shape_inference::Shape;
use rustc_hash::FxHashMap;

pub(super) use self::forecast::{Forecast, Line, Replay};
pub(super) use self::padded::Call;
use self::padded::{Padded, compile_cost};
use crate::Options;
use crate::memo::{Cache, Signature};
use crate::tensor::Type;

/// The first shapes get programs of their own, since many functions see no more.
const EXACT_SHAPES: usize = 2;
/// How many times its first lengths a program may have room for, and the bytes that its largest array may then take.
const GROWTHS: [(usize, usize); 4] = [(32, 2 << 20), (12, 4 << 20), (4, 16 << 20), (2, 256 << 20)];
/// A program serves sizes down to this fraction of its capacity.
const MOST_SLACK: usize = 64;
/// With more points than this for each node, a run takes far longer than compiling for its own lengths.
const MOST_POINTS: usize = 1 << 23;
/// The most structures of graph that one function is remembered by, and the most capacities of each.
const MOST_KEPT: usize = 32;

/// What a function has lowered to, on arguments that differ only in the sizes of their axes.
pub(super) struct Lengths {
    shapes: usize,
    /// By the count of their numbers, which tells most structures apart. Where it does not, the programs differ.
    numberings: FxHashMap<usize, Numbering>,
    programs: Cache<Signature, Arc<Padded>>,
    options: Options,
}

/// Which numbers of a graph have changed, and which have always changed together.
struct Numbering {
    first: Vec<Number>,
    places: Arc<[Option<usize>]>,
    capacities: Vec<Vec<Number>>,
}

/// How one graph is served.
pub(super) struct Fit {
    places: Arc<[Option<usize>]>,
    capacities: Vec<Number>,
    signature: Signature,
    arguments: Vec<Number>,
    checks: Arc<[Check]>,
    program: Arc<Padded>,
    /// Whether no graph has had this program before.
    pub is_new: bool,
}

impl Lengths {
    pub fn new(options: &Options) -> Lengths {
        let programs = Cache::new(options.cache_capacity);
        Lengths { shapes: 0, numberings: FxHashMap::default(), programs, options: options.clone() }
    }

    /// The elastic program for one more graph, unless it should have its own.
    pub fn fit(&mut self, graph: &Graph, results: &[(Shape, Type)]) -> Option<Fit> {
        self.shapes += 1;
        // One shape is all that most functions see, and their first result should not wait.
        let numbers = (self.shapes >= EXACT_SHAPES).then(|| numbers(graph))??;
        let Some(numbering) = self.numberings.get_mut(&numbers.len()) else {
            if self.numberings.len() < MOST_KEPT {
                let places = vec![None; numbers.len()].into();
                self.numberings
                    .insert(numbers.len(), Numbering { first: numbers, places, capacities: Vec::new() });
            }
            return None;
        };
        numbering.refine(&numbers);
        let (places, arguments) = (Arc::clone(&numbering.places), arguments(&numbering.places, &numbers)?);
        if arguments.contains(&Number::Size(0)) || points(graph) / graph.nodes.len().max(1) > MOST_POINTS {
            return None;
        }
        let (capacities, Elastic { graph, checks }) = numbering.elastic(graph, &arguments)?;
        let signature = signature(&graph, &capacities);
        let mut key = signature.clone();
        results.iter().for_each(|(_, ty)| ty.hash(&mut key));
        let known = self.programs.get(&key);
        let is_new = known.is_none();
        let program = known.unwrap_or_else(|| {
            let program = Arc::new(Padded::new(graph, &capacities, results, self.options.clone()));
            self.programs.insert(key, Arc::clone(&program), 1);
            program
        });
        Some(Fit { places, capacities, signature, arguments, checks: checks.into(), program, is_new })
    }
}

impl Numbering {
    /// Parts the numbers that `numbers` shows to differ.
    fn refine(&mut self, numbers: &[Number]) {
        let mut known: FxHashMap<(Option<usize>, Number, Number), usize> = FxHashMap::default();
        let place = |((&place, &first), &number): ((&Option<usize>, &Number), &Number)| {
            let next = known.len();
            (place.is_some() || first != number).then(|| *known.entry((place, first, number)).or_insert(next))
        };
        let places: Arc<[_]> = self.places.iter().zip(&self.first).zip(numbers).map(place).collect();
        if places != self.places {
            (self.places, self.capacities) = (places, Vec::new());
        }
    }

    /// The first capacities that suit `arguments`, or new ones.
    fn elastic(&mut self, graph: &Graph, arguments: &[Number]) -> Option<(Vec<Number>, Elastic)> {
        if let Some(capacities) = self.capacities.iter().find(|capacities| suit(capacities, arguments)) {
            return Some((capacities.clone(), elastic(graph, &self.places, capacities)?));
        }
        // One factor for all keeps the sizes that are multiples of each other so.
        let grown = |&(factor, most_bytes): &(usize, usize)| {
            let grow = |&number: &Number| match number {
                Number::Size(size) => Number::Size(size.saturating_mul(factor)),
                Number::Offset(offset) => Number::Offset(offset.max(1).saturating_mul(factor)),
                Number::Constant(_) => number,
            };
            let capacities: Vec<Number> = arguments.iter().map(grow).collect();
            capacities.iter().filter_map(|it| it.length()).all(|length| length < 1 << 30).then_some(())?;
            let elastic = elastic(graph, &self.places, &capacities)?;
            let padded = padded_bytes(graph, &elastic.graph);
            (largest(&elastic.graph) <= most_bytes.saturating_add(largest(graph))
                && padded <= 2 * compile_cost(graph))
            .then_some((capacities, elastic))
        };
        let (capacities, elastic) =
            GROWTHS.iter().filter(|_| self.capacities.len() < MOST_KEPT).find_map(grown)?;
        self.capacities.push(capacities.clone());
        Some((capacities, elastic))
    }
}

/// The number at each place, if all that have one place agree.
fn arguments(places: &[Option<usize>], numbers: &[Number]) -> Option<Vec<Number>> {
    let mut arguments = Vec::new();
    for (place, &number) in places.iter().zip(numbers).filter_map(|(place, number)| Some(((*place)?, number)))
    {
        arguments.extend((place == arguments.len()).then_some(number));
        (arguments[place] == number).then_some(())?;
    }
    (places.len() == numbers.len()).then_some(arguments)
}

fn suit(capacities: &[Number], arguments: &[Number]) -> bool {
    capacities.iter().zip(arguments).all(|pair| match pair {
        (&Number::Size(capacity), &Number::Size(size)) => {
            size <= capacity && capacity / MOST_SLACK <= size && size > 0
        }
        (Number::Offset(capacity), Number::Offset(offset)) => offset <= capacity,
        (Number::Constant(a), Number::Constant(b)) => a.dtype == b.dtype,
        _ => false,
    })
}

fn signature(graph: &Graph, capacities: &[Number]) -> Signature {
    let mut signature = Signature::default();
    graph.hash(&mut signature);
    capacities.iter().for_each(|capacity| capacity.length().hash(&mut signature));
    signature
}

/// The bytes of the arguments and results that are larger in the elastic graph, and so are copied.
fn padded_bytes(source: &Graph, elastic: &Graph) -> usize {
    let inputs = source.inputs.iter().rev().zip(elastic.inputs.iter().rev());
    let ends = inputs.chain(source.outputs.iter().zip(&elastic.outputs));
    let padded = ends.filter(|&(&own, &wide)| source.dims(own) != elastic.dims(wide));
    padded.map(|(_, &wide)| elastic.bytes(wide)).fold(0, usize::saturating_add)
}

/// The bytes of the largest array.
fn largest(graph: &Graph) -> usize {
    let bodies = graph.calls().flat_map(|call| call.bodies()).map(largest);
    graph.ids().map(|id| graph.bytes(id)).chain(bodies).max().unwrap_or(0)
}

fn points(graph: &Graph) -> usize {
    graph
        .ids()
        .filter_map(|id| graph.contraction(id))
        .map(|it| cells(&it.loops))
        .fold(0, usize::saturating_add)
}
