//! Catches data whose first axis is surely meant as a batch, but which nothing splits.
//!
//! Left alone, a batch of 32 vectors would become one 32×64 sample, and a weight would quietly widen to match.

use std::collections::HashMap;

use super::{Ranks, row_of};
use crate::shape::join_sizes;
use crate::solver::{Conflict, Rule, Solver};
use crate::{Error, ErrorKind, Kind, Shape};

#[derive(Default)]
pub(in crate::solver) struct Splits {
    /// For wrapped data, the `apply`s and pointwise operations that take it, and as which operand.
    uses: HashMap<usize, Vec<(usize, usize)>>,
    /// The data that step 2 left with only output axes.
    unsplit: Vec<usize>,
}

impl Splits {
    pub(super) fn of(graph: &Solver) -> Splits {
        // `x / 255` is as much `x` as `x` is.
        let mut sources: Vec<Option<usize>> = Vec::with_capacity(graph.nodes.len());
        let mut is_number = vec![false; graph.nodes.len()];
        let mut uses: HashMap<usize, Vec<(usize, usize)>> = HashMap::new();
        for node in 0..graph.nodes.len() {
            let mut tensors = graph.operands(node).filter(|&operand| !is_number[operand]).map(|x| sources[x]);
            let first = tensors.next();
            let source = match graph.rule(node) {
                Rule::Wrapped(_) => Some(node),
                Rule::Pointwise if tensors.all(|source| Some(source) == first) => first.flatten(),
                _ => None,
            };
            is_number[node] = match graph.rule(node) {
                Rule::Known(shape) | Rule::Wrapped(shape) => shape.rank() == 0,
                rule => matches!(rule, Rule::Pointwise) && first.is_none(),
            };
            if source.is_none() && matches!(graph.rule(node), Rule::Pointwise | Rule::Apply) {
                for (side, operand) in graph.operands(node).enumerate() {
                    if let Some(data) = sources[operand] {
                        uses.entry(data).or_default().push((node, side));
                    }
                }
            }
            sources.push(source);
        }
        Splits { uses, unsplit: Vec::new() }
    }

    pub(super) fn leave_unsplit(&mut self, data: usize, ranks: &Ranks) -> Result<(), Conflict> {
        self.unsplit.push(data);
        self.check(data, ranks)
    }

    /// Looks again, now that every partner is known.
    pub(super) fn check_all(&self, ranks: &Ranks) -> Result<(), Conflict> {
        self.unsplit.iter().try_for_each(|&data| self.check(data, ranks))
    }

    /// Makes the checks that need the solved shapes.
    pub(in crate::solver) fn check_solved(&self, graph: &Solver, shapes: &[Shape]) -> Result<(), Conflict> {
        self.check_vectors(graph, shapes).and_then(|()| self.check_maps(graph, shapes))
    }

    /// A map that is its own argument has as many input as output axes, and the fewest is none.
    fn check_maps(&self, graph: &Solver, shapes: &[Shape]) -> Result<(), Conflict> {
        let all_batch =
            self.uses.iter().filter(|&(&data, _)| shapes[data].row(Kind::Batch) == shapes[data].dims());
        let pairs =
            all_batch.flat_map(|(&data, uses)| uses.windows(2).map(move |pair| (pair[0], pair[1].0, data)));
        let applied =
            pairs.filter(|&((node, _), next, _)| node == next && matches!(graph.rule(node), Rule::Apply));
        match applied.filter(|&(.., data)| shapes[data].rank() > 0).min() {
            Some((used, _, data)) => {
                let consequence = "they would all be batch axes, and `apply` would multiply cell by cell";
                Err(unsplit(graph, data, used, consequence, "`with_shape(\"_ -> _\")` makes a matrix a map"))
            }
            None => Ok(()),
        }
    }

    /// A vector of labels beside one value for each sample would give every pair of the two. Only the sizes tell that
    /// from an outer product that is meant.
    fn check_vectors(&self, graph: &Solver, shapes: &[Shape]) -> Result<(), Conflict> {
        for &data in &self.unsplit {
            let &[length @ (2..)] = shapes[data].dims() else { continue };
            let is_one_for_each_sample = |partner: usize| {
                shapes[partner].row(Kind::Batch) == [length] && shapes[partner].cells() == length
            };
            for &(node, side) in self.uses.get(&data).into_iter().flatten() {
                if matches!(graph.rule(node), Rule::Pointwise)
                    && graph.operands(node).any(is_one_for_each_sample)
                {
                    let consequence = format!(
                        "as an output axis, it would meet each of the {length} samples of its partner"
                    );
                    return Err(unsplit(graph, data, (node, side), &consequence, REBATCH));
                }
            }
        }
        Ok(())
    }

    fn check(&self, data: usize, ranks: &Ranks) -> Result<(), Conflict> {
        let graph = ranks.graph;
        let shape = match graph.rule(data) {
            Rule::Wrapped(shape) if shape.rank() >= 2 => shape,
            _ => return Ok(()),
        };
        let is_shorter_with_kinds = |partner: usize| {
            let [batch, input, output] = Kind::WRITTEN.map(|kind| ranks.rows[row_of(partner, kind)]);
            batch.least + input.least > 0 && usize::from(output.most) < shape.rank()
        };
        for &(node, side) in self.uses.get(&data).into_iter().flatten() {
            let consequence = match graph.rule(node) {
                Rule::Apply if side == 1 => "`apply` would take them all for the features of one sample",
                Rule::Pointwise if graph.operands(node).any(is_shorter_with_kinds) => {
                    "they would all be output axes, more than its partner has"
                }
                _ => continue,
            };
            return Err(unsplit(graph, data, (node, side), consequence, REBATCH));
        }
        Ok(())
    }
}

const REBATCH: &str =
    "`rebatch()` makes the first axis the batch; `with_shape(\"...\")` keeps them all as output axes";

fn unsplit(
    graph: &Solver,
    data: usize,
    (node, side): (usize, usize),
    consequence: &str,
    fix: &str,
) -> Conflict {
    let Rule::Wrapped(shape) = graph.rule(data) else { unreachable!("only wrapped data is split") };
    let (name, dims) = (graph.side_name(node, side), join_sizes(shape.dims()));
    let message = format!("nothing splits {name}, of dimensions [{dims}], into kinds of axes");
    let error =
        Error::new(ErrorKind::Unsplit, message).with_operands([side]).with_note(consequence).with_note(fix);
    graph.conflict(error, node, [data])
}
