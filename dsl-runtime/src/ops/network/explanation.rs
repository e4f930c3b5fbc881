//! What a contraction costs, step by step.

use std::fmt::{self, Write};

use einfach_compiler::order::{self, Step};
use einfach_shape_inference::Spec;
use einfach_shape_inference::syntax::Form;

use super::{Order, refusal};
use crate::lower::Ordered;
use crate::tensor::{Listing, Operation, solve};
use crate::{Result, Tensor};

/// The order of a contraction and its costs, in *terms*: each step has the product of the sizes of its labels.
///
/// It prints as a table of the steps. That text is for people, and may change.
#[derive(Clone, Debug)]
pub struct Explanation {
    order: Order,
    /// The steps of one slice.
    steps: Vec<Step>,
    /// Before slicing and after.
    costs: [f64; 2],
    largest: [f64; 2],
    names: Vec<String>,
    operands: Vec<Vec<usize>>,
}

/// Explains the result of [`einsum`](crate::einsum), [`tropical`](crate::tropical), [`min_plus`](crate::min_plus) or
/// [`log_einsum`](crate::log_einsum). It searches for the order as a read would, and computes no cell.
///
/// # Errors
/// The first mistake in the tensor's history, or its last operation is another.
#[track_caller]
pub fn explain(contraction: &Tensor) -> Result<Explanation> {
    contraction.check()?;
    // With its operands among the roots, they are listed even where its shape is known.
    let listing = Listing::with_operands(contraction)?;
    let (shapes, node) = (solve::shapes(&listing)?, contraction.node());
    let ordered = Ordered::of(&listing, &shapes, listing.roots[0]);
    let ordered = ordered.map_err(|error| node.operation.explain(error).at(node.at))?;
    let (Some(Ordered { network, found }), Operation::Spec(_, spec, _)) = (ordered, &node.operation) else {
        let name = node.operation.name();
        return Err(refusal(format!(
            "only a contraction in a semiring has an order, and this is the result of `{name}`"
        )));
    };
    let unbounded = order::Order { pairs: found.unbounded.clone(), cuts: Vec::new() };
    let largest = |steps: &[Step]| steps.iter().rev().skip(1).map(|step| step.cells).fold(0.0, f64::max);
    let steps = network.steps(&found.order);
    Ok(Explanation {
        order: Order(found.order.clone()),
        costs: [network.cost(&unbounded), network.cost(&found.order)],
        largest: [largest(&network.steps(&unbounded)), largest(&steps)],
        steps,
        names: names(spec, network.extents.len()),
        operands: network.operands,
    })
}

/// What the loops are called: as their labels, where each is one.
fn names(spec: &Spec, loops: usize) -> Vec<String> {
    let are_labels = spec.syntax().labels.len() == loops
        && spec.syntax().axes.iter().all(|axis| !matches!(axis.0, Form::Row(_) | Form::Parts(_)));
    (0..loops)
        .map(|index| if are_labels { spec.label_name(index as u32).into() } else { format!("#{index}") })
        .collect()
}

impl Explanation {
    /// The order, to print, to save, or to give to [`Network::with_order`](super::Network::with_order).
    pub fn order(&self) -> &Order {
        &self.order
    }

    /// The terms before slicing.
    pub fn cost(&self) -> f64 {
        self.costs[0]
    }

    /// The terms of all slices. A step that no sliced label reaches counts once.
    pub fn sliced_cost(&self) -> f64 {
        self.costs[1]
    }

    /// The number of slices.
    pub fn slices(&self) -> usize {
        self.order.0.slices() as usize
    }

    /// The cells of the largest intermediate before slicing.
    pub fn largest(&self) -> f64 {
        self.largest[0]
    }

    /// The cells of the largest intermediate of one slice.
    pub fn sliced_largest(&self) -> f64 {
        self.largest[1]
    }

    /// The tree of one slice in Graphviz's DOT language.
    pub fn graphviz(&self) -> String {
        let mut dot = "digraph order {\n  node [shape=box, fontname=monospace];\n".to_owned();
        let mut line = |line: fmt::Arguments| writeln!(dot, "  {line};").expect("a String takes any text");
        // The name of a label holds only letters, digits and `_`.
        for (number, loops) in self.operands.iter().enumerate() {
            line(format_args!(
                "t{number} [label=\"operand {number}\\n{}\", shape=ellipse]",
                self.labels(loops)
            ));
        }
        for (number, step) in (self.operands.len()..).zip(&self.steps) {
            line(format_args!("t{number} [label=\"{:.0} terms\\n{:.0} cells\"]", step.terms, step.cells));
            step.pair.iter().for_each(|source| line(format_args!("t{source} -> t{number}")));
        }
        dot + "}\n"
    }

    fn labels(&self, loops: &[usize]) -> String {
        loops.iter().map(|&index| self.names[index].as_str()).collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<22} {:>14} {:>14}  labels", "step", "terms", "cells")?;
        for (number, Step { pair: [a, b], terms, cells, kept }) in (self.operands.len()..).zip(&self.steps) {
            let row = format!(
                "{:<22} {terms:>14.0} {cells:>14.0}  {}",
                format!("t{number} = t{a} t{b}"),
                self.labels(kept)
            );
            writeln!(f, "{}", row.trim_end())?;
        }
        writeln!(f, "order: {}", self.order)?;
        write!(
            f,
            "whole: at a cost of {:.0} terms, and the largest intermediate has {:.0} cells",
            self.cost(),
            self.largest()
        )?;
        if !self.order.0.cuts.is_empty() {
            let mut sliced: Vec<usize> = self.order.0.cuts.iter().map(|cut| cut.index).collect();
            sliced.sort_unstable();
            sliced.dedup();
            write!(f, "\nin {} slices along {}: ", self.slices(), self.labels(&sliced))?;
            write!(
                f,
                "{:.0} terms, and the largest has {:.0} cells",
                self.sliced_cost(),
                self.sliced_largest()
            )?;
        }
        Ok(())
    }
}
