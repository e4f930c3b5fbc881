//! Moves the work that is the same in every step out of a scan's body.

use einfach_kernels::Sorting;

use crate::graph::{Graph, Id, Primitive};
use crate::passes::common::codes::Sources;
use crate::passes::common::forms::{as_fill, as_view};

/// Splits a simplified body in two: a function of the constants, and a body that takes its results as further
/// constants, right after the carries.
pub(super) fn split_invariants(body: &Graph, carries: usize, constants: usize) -> (Graph, Graph) {
    let (uses, constants) = (body.uses(), &body.inputs[carries..][..constants]);
    let (mut outer, outer_inputs) = Graph::with_inputs(&body.array_types(constants));
    let mut moved: Vec<Option<Id>> = vec![None; body.nodes.len()];
    constants.iter().zip(outer_inputs).for_each(|(constant, input)| moved[constant.0] = Some(input));
    let sources = Sources::of_all(body);
    for id in body.ids().filter(|id| {
        uses[id.0] > 0
            && !sources[id.0].expand_codes(body, *id)
            && matches!(body.node(*id).primitive, Primitive::Contract(_) | Primitive::Reshape)
    }) {
        let node = body.node(id);
        let inputs: Option<Vec<Id>> = node.inputs.iter().map(|input| moved[input.0]).collect();
        // Work on no data, such as a mask, is cheaper where it is used.
        if let Some(inputs) = inputs.filter(|inputs| !inputs.is_empty()) {
            moved[id.0] = Some(outer.push(node.primitive.clone(), inputs, node.dtype, &node.dims));
        }
    }

    let stays = body.ids().filter(|id| uses[id.0] > 0 && moved[id.0].is_none());
    let mut hoisted: Vec<Id> =
        stays.flat_map(|id| &body.node(id).inputs).chain(&body.outputs).copied().collect();
    let is_work = |id: Id| {
        !matches!(body.node(id).primitive, Primitive::Input)
            && as_fill(body, id).is_none()
            && as_view(body, id).is_none()
    };
    hoisted.retain(|&id| moved[id.0].is_some() && is_work(id));
    hoisted.order();
    hoisted.dedup();
    outer.outputs = hoisted.iter().filter_map(|id| moved[id.0]).collect();

    let mut inner = body.clone();
    for id in &hoisted {
        (inner.nodes[id.0].primitive, inner.nodes[id.0].inputs) = (Primitive::Input, Vec::new());
    }
    inner.inputs.splice(carries..carries, hoisted);
    (outer, inner)
}
