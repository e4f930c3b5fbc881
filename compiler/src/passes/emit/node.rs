//! The kernels of the operations that have one result.

use einfach_kernels::ir::{Access, Affine, Fold, Indexed, Kernel, Prefix, Sort, View};

use super::nest::NestBuilder;
use crate::graph::{Graph, Id, Primitive, cells};
use crate::passes::common::draft::reshaped;
use crate::passes::common::forms::as_view;
use crate::passes::common::nests::{copy, fill, to_kernel, whole};

pub(super) fn stored(views: &[Option<View>], id: Id) -> &View {
    views[id.0].as_ref().expect("what a kernel needs whole is stored")
}

/// The kernels of a stored node that has one result.
pub(super) fn kernels_of(graph: &Graph, views: &[Option<View>], id: Id, result: &View) -> Vec<Kernel> {
    let node = graph.node(id);
    let first = || stored(views, node.inputs[0]);
    let access = |id: Id| match (&views[id.0], as_view(graph, id)) {
        (None, Some((source, index))) => {
            Access { view: stored(views, source).clone(), index: index.to_vec() }
        }
        _ => whole(stored(views, id)),
    };
    let in_table = |view: &View, index: &[Option<Affine>]| Access {
        view: view.clone(),
        index: index.iter().map(|axis| axis.clone().unwrap_or_default()).collect(),
    };
    let positions = |index: &[Option<Affine>], ids: &[Id]| {
        (0..index.len()).filter(|&axis| index[axis].is_none()).zip(ids.iter().map(|&id| access(id))).collect()
    };
    match &node.primitive {
        Primitive::Contract(contraction) => {
            let mut nest = NestBuilder::new(graph, views).contraction(id, whole(result));
            let is_padded_copy = nest.stores[0].fold == Some(Fold::Sum)
                && nest.kept == nest.loops.len()
                && contraction.term.instrs.len() == 1
                && node.dtype.is_float();
            if !is_padded_copy {
                return vec![to_kernel(nest)];
            }
            // A sum of one term would lose the sign of a zero.
            nest.stores[0].fold = None;
            vec![fill(result, Fold::Sum.neutral(node.dtype)), Kernel::Nest(nest)]
        }
        Primitive::Gather(index) => {
            let (table, positions) = (in_table(first(), index), positions(index, &node.inputs[1..]));
            vec![Kernel::Gather(Indexed { loops: node.dims.clone(), table, positions, cells: whole(result) })]
        }
        Primitive::Scatter { index, add } => {
            let (table, cells) = (in_table(result, index), node.inputs[1]);
            let update = if node.inputs.len() == 2 {
                Kernel::Nest(NestBuilder::new(graph, views).placement(cells, table, *add))
            } else {
                let (loops, positions) = (graph.dims(cells).to_vec(), positions(index, &node.inputs[2..]));
                let indexed = Indexed { loops, table, positions, cells: access(cells) };
                if *add { Kernel::ScatterAdd(indexed) } else { Kernel::Scatter(indexed) }
            };
            vec![copy(first(), result), update]
        }
        &Primitive::Argsort { descending } => {
            let [keys, order] = [first(), result].map(|view| {
                let (rows, row) = view.dims.split_at(view.dims.len() - 1);
                reshaped(view, &[cells(rows), row[0]])
            });
            vec![Kernel::Sort(Sort { keys, order, descending })]
        }
        &Primitive::Prefix { axis, reverse } => {
            let dims = [cells(&node.dims[..axis]), node.dims[axis], cells(&node.dims[axis + 1..])];
            let [source, result] = [first(), result].map(|view| reshaped(view, &dims));
            vec![Kernel::Prefix(Prefix { source, result, reverse })]
        }
        Primitive::Input
        | Primitive::Reshape
        | Primitive::StopGradient
        | Primitive::Barrier
        | Primitive::Check(_)
        | Primitive::Call(_)
        | Primitive::Result(_) => {
            unreachable!("these have no kernel")
        }
    }
}
