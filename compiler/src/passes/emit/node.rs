//! The kernels of the operations that have one result.

use einfach_kernels::ir::{Access, Affine, Fold, Indexed, Kernel, Nest, Place, Prefix, Sort, View};

use super::fourier::{self, Site};
use super::nest::{NestBuilder, Sources, Straddle};
use crate::graph::{Id, Primitive, cells};
use crate::passes::common::draft::reshaped;
use crate::passes::common::forms::as_view;
use crate::passes::common::nests::{copy, fill, to_kernel, whole};

/// The most pieces that pointwise work is cut into, at the seams of the assemblies that it reads.
const MOST_PIECES: usize = 32;

pub(super) fn stored(views: &[Option<View>], id: Id) -> &View {
    views[id.0].as_ref().expect("what a kernel needs whole is stored")
}

/// The nests that `build` makes of `loops`, which are cut as far as they must be. The error is an assembly that must be
/// stored first, since they cannot be.
fn pieces(
    sources: Sources,
    loops: &[usize],
    may_cut: bool,
    build: impl Fn(NestBuilder) -> Result<Nest, Straddle>,
) -> Result<Vec<Nest>, Id> {
    let (mut nests, mut pending) = (Vec::new(), vec![Vec::from_iter(loops.iter().map(|&extent| 0..extent))]);
    while let Some(mut ranges) = pending.pop() {
        match build(NestBuilder::new(sources, &ranges)) {
            Ok(nest) => nests.push(nest),
            Err(Straddle { seam: Some((index, at)), .. })
                if may_cut && nests.len() + pending.len() + 2 <= MOST_PIECES =>
            {
                let mut later = ranges.clone();
                (ranges[index].end, later[index].start) = (at, at);
                pending.extend([later, ranges]);
            }
            Err(Straddle { assembly, .. }) => return Err(assembly),
        }
    }
    Ok(nests)
}

/// The kernels of a stored node that has one result, or an assembly that must be stored before it. The kernel of an
/// argsort also writes `values`.
pub(super) fn kernels_of(
    sources: Sources,
    id: Id,
    result: &View,
    values: Option<View>,
    site: Site,
) -> Result<Vec<Kernel>, Id> {
    let Sources { graph, fusion, views } = sources;
    let placed = |cells: Id, at: Access, add: bool| {
        let nests =
            pieces(sources, graph.dims(cells), true, |builder| builder.placement(cells, at.clone(), add))?;
        Ok::<_, Id>(nests.into_iter().map(Kernel::Nest))
    };
    if let Some(assembly) = fusion.assembly(id) {
        let mut kernels = Vec::from_iter(assembly.rest.map(|rest| fill(result, rest)));
        for part in &assembly.parts {
            kernels.extend(placed(
                part.cells,
                Access { view: result.clone(), index: part.index.clone() },
                false,
            )?);
        }
        return Ok(kernels);
    }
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
    Ok(match &node.primitive {
        Primitive::Contract(contraction) => {
            let may_cut = contraction.is_pointwise(graph, &node.inputs, &node.dims);
            let mut nests = pieces(sources, &contraction.loops, may_cut, |builder| {
                builder.contraction(id, whole(result))
            })?;
            if nests.len() > 1 {
                return Ok(nests.into_iter().map(Kernel::Nest).collect());
            }
            let mut nest = nests.swap_remove(0);
            let is_padded_copy = nest.stores[0].fold == Some(Fold::Sum)
                && nest.kept == nest.loops.len()
                && (contraction.term.instrs.len() == 1 || node.dtype != node.dtype.arithmetic())
                && node.dtype.is_float();
            if !is_padded_copy {
                return Ok(vec![to_kernel(nest)]);
            }
            // A sum of one term would lose the sign of a zero.
            nest.stores[0].fold = None;
            vec![fill(result, Fold::Sum.neutral(node.dtype)), Kernel::Nest(nest)]
        }
        Primitive::Gather(_) if fusion.is_lookup(graph, id) => placed(id, whole(result), false)?.collect(),
        Primitive::Gather(index) => {
            let (table, positions) = (in_table(first(), index), positions(index, &node.inputs[1..]));
            let (loops, cells) = (node.dims.clone(), whole(result));
            vec![Kernel::Gather(Indexed { loops, table, positions, cells, source: None })]
        }
        Primitive::Scatter { index, add } => {
            let (table, cells) = (in_table(result, index), node.inputs[1]);
            let mut kernels = vec![copy(first(), result)];
            if node.inputs.len() == 2 {
                kernels.extend(placed(cells, table, *add)?);
            } else {
                let (loops, positions) = (graph.dims(cells).to_vec(), positions(index, &node.inputs[2..]));
                let is_in_memory = |id: Id| views[id.0].is_some();
                let (cells, source) =
                    if is_in_memory(cells) || as_view(graph, cells).is_some_and(|it| is_in_memory(it.0)) {
                        (access(cells), None)
                    } else {
                        let nowhere = whole(&View::dense(Place::Workspace, 0, node.dtype, &loops));
                        let build = |builder: NestBuilder| builder.placement(cells, nowhere.clone(), false);
                        let mut nest = pieces(sources, &loops, false, build)?.swap_remove(0);
                        nest.loops.iter_mut().for_each(|each| each.limit = None);
                        (nowhere, Some(nest))
                    };
                let indexed = Indexed { loops, table, positions, cells, source };
                kernels.push(if *add { Kernel::ScatterAdd(indexed) } else { Kernel::Scatter(indexed) });
            }
            kernels
        }
        &Primitive::Argsort { descending } => {
            vec![Kernel::Sort(Sort { keys: first().clone(), order: result.clone(), values, descending })]
        }
        &Primitive::Prefix { axis, reverse } => {
            let dims = [cells(&node.dims[..axis]), node.dims[axis], cells(&node.dims[axis + 1..])];
            let [source, result] = [first(), result].map(|view| reshaped(view, &dims));
            vec![Kernel::Prefix(Prefix { source, result, reverse })]
        }
        &Primitive::Fourier(own) => {
            fourier::kernels(own, &Vec::from_iter(node.inputs.iter().map(|&id| access(id))), result, site)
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
    })
}
