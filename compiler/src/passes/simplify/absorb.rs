//! Folds views, reshapes, fills and ranges into the contraction that reads them.

use einfach_kernels::Sorting;
use einfach_kernels::ir::{self, Affine, Bound, Term};

use super::Simplifier;
use crate::graph::{Contraction, Id, Primitive, inside};
use crate::passes::common::forms::{as_single_step, as_view};
use crate::passes::common::{algebra, reshapes};

impl Simplifier {
    /// What a read finds behind views and reshapes. The padding that it had becomes `bounds`.
    fn look_through(
        &self,
        reader: &Contraction,
        mut id: Id,
        mut index: Vec<Affine>,
        bounds: &mut Vec<Bound>,
    ) -> (Id, Vec<Affine>) {
        loop {
            let node = self.graph.node(id);
            bounds.extend(reader.guards(&index, &node.dims));
            let behind = match (&node.primitive, as_view(&self.graph, id)) {
                // A part of an array that has been updated since stays a node, which can be stored before the update.
                (_, Some((source, _)))
                    if self.updated.contains(&source) && self.graph.cells(id) < self.graph.cells(source) =>
                {
                    None
                }
                (_, Some((source, inner))) => Some((source, Affine::compose_all(inner, &index))),
                (Primitive::Reshape, _) => {
                    let source = node.inputs[0];
                    reshapes::index_of_source(reader, &index, &node.dims, self.graph.dims(source))
                        .map(|index| (source, index))
                }
                _ => None,
            };
            let Some(behind) = behind else { return (id, index) };
            (id, index) = behind;
        }
    }

    /// Makes a contraction read what lies behind its inputs.
    pub(super) fn absorb_views(&self, contraction: &mut Contraction, inputs: &mut Vec<Id>) {
        let mut bounds: Vec<Bound> =
            contraction.bounds.iter().filter(|bound| contraction.can_fail(bound)).cloned().collect();
        let source = |(&id, index): (&Id, &Vec<Affine>)| {
            self.look_through(contraction, id, index.clone(), &mut bounds)
        };
        let sources: Vec<(Id, Vec<Affine>)> = inputs.iter().zip(&contraction.reads).map(source).collect();

        let (mut term, mut reads) = (Term::default(), Vec::new());
        let moved = algebra::splice(&mut term, &contraction.term, Affine::clone, |term, read| {
            let (id, point) = &sources[read];
            let op = match as_single_step(&self.graph, *id) {
                Some(ir::Op::Index(index)) => ir::Op::Index(index.compose(point)),
                Some(constant) => constant.clone(),
                None => ir::Op::Read(algebra::intern(&mut reads, sources[read].clone())),
            };
            algebra::add(term, op, self.graph.dtype(*id))
        });
        (contraction.term, contraction.value) = (term, moved[contraction.value.0]);
        (*inputs, contraction.reads) = reads.into_iter().unzip();
        contraction.prune(&self.graph, inputs);

        let implied = || {
            inputs.iter().zip(&contraction.reads).flat_map(|(&id, index)| inside(index, self.graph.dims(id)))
        };
        bounds.retain(|bound| !implied().any(|implied| implied == *bound));
        bounds.order();
        bounds.dedup();
        contraction.bounds = bounds;
    }

    /// Gives pointwise work the finer axes of the pointwise work behind a reshape that it reads. A view stays as
    /// it is, for its readers to look through.
    pub(super) fn split_for_reshape(&self, contraction: &mut Contraction, inputs: &[Id]) -> bool {
        if contraction.term.instrs.len() == 1 {
            return false;
        }
        let graph = &self.graph;
        let folds = |contraction: &Contraction| contraction.loops.len() > contraction.write.len();
        (0..inputs.len()).any(|read| {
            let node = graph.node(inputs[read]);
            matches!(node.primitive, Primitive::Reshape)
                && !folds(contraction)
                && graph.contraction(node.inputs[0]).is_some_and(|source| !folds(source))
                && reshapes::split_loop(contraction, read, &node.dims, graph.dims(node.inputs[0]))
        })
    }
}
