//! An array that is put together from boxes of cells, as by `concat`, `stack` or padding.

use std::ops::Range;

use einfach_kernels::ir::{Affine, Scalar};

use super::forms::as_fill;
use crate::graph::{Graph, Id, Primitive, cells};

/// Past this many parts, it is better to place each as it is made.
const MOST_PARTS: usize = 16;

/// Parts that do not overlap, over a constant.
pub struct Assembly {
    pub parts: Vec<Part>,
    /// What the other cells hold, if there are any.
    pub rest: Option<Scalar>,
    /// The updates that lead to the last one. Nothing else reads them.
    pub steps: Vec<Id>,
}

pub struct Part {
    pub cells: Id,
    /// For each axis of the assembly, a constant, or an axis of `cells` plus a constant.
    pub index: Vec<Affine>,
    /// The positions that it covers along each axis.
    pub spans: Vec<Range<i64>>,
}

impl Assembly {
    /// The assembly that a simplified node is.
    pub fn of(graph: &Graph, uses: &[usize], id: Id) -> Option<Assembly> {
        let (mut parts, mut steps, mut table, mut adds) = (Vec::<Part>::new(), Vec::new(), id, false);
        let fill = loop {
            let node = graph.node(table);
            let (Primitive::Scatter { index, add }, &[earlier, cells]) = (&node.primitive, &node.inputs[..])
            else {
                break as_fill(graph, table).filter(|_| table != id)?;
            };
            let part = Part::of(graph, cells, index.iter().flatten().cloned().collect(), &node.dims)?;
            if parts.len() == MOST_PARTS
                || parts.iter().any(|other| other.meets(&part))
                || table != id && uses[table.0] > 1
            {
                return None;
            }
            steps.extend((table != id).then_some(table));
            parts.push(part);
            (table, adds) = (earlier, adds | add);
        };
        let covered: usize = parts.iter().map(|part| graph.cells(part.cells)).sum();
        parts.reverse();
        let rest = (covered < cells(graph.dims(id))).then_some(fill);
        (!adds || fill.bits == 0).then_some(Assembly { parts, rest, steps })
    }
}

impl Part {
    fn of(graph: &Graph, cells: Id, index: Vec<Affine>, whole: &[usize]) -> Option<Part> {
        let (dims, mut named) = (graph.dims(cells), Vec::new());
        let span = |(index, &size): (&Affine, &usize)| {
            let length = match (index.clone() + -index.offset).as_loop() {
                Some(axis) if !named.contains(&axis) => {
                    named.push(axis);
                    dims[axis]
                }
                _ => index.terms().is_empty().then_some(1)?,
            };
            Some(index.offset..index.offset + length as i64)
                .filter(|span| span.start >= 0 && span.end <= size as i64)
        };
        let spans = index.iter().zip(whole).map(span).collect::<Option<_>>()?;
        (0..dims.len()).all(|axis| dims[axis] == 1 || named.contains(&axis)).then_some(Part {
            cells,
            index,
            spans,
        })
    }

    fn meets(&self, other: &Part) -> bool {
        self.spans.iter().zip(&other.spans).all(|(a, b)| a.start < b.end && b.start < a.end)
    }

    /// The index into `cells`, which have this rank, of the assembly's cell at `index`.
    pub fn own_index(&self, index: &[Affine], rank: usize) -> Vec<Affine> {
        let mut own = vec![Affine::default(); rank];
        for (placed, index) in self.index.iter().zip(index) {
            placed.loops().for_each(|(axis, _)| own[axis] = index.clone() + -placed.offset);
        }
        own
    }
}
