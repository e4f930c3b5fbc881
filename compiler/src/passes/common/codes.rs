//! Finds the arrays that are *decoded*: floats that pointwise work makes of far fewer bytes of integer codes and
//! float scales, as quantised weights are. Such an array should never be whole in memory.

use crate::graph::{Graph, Id};

/// How many times smaller than an array its sources are, at least.
const COMPRESSION: f64 = 2.5;
/// The most cells that one byte of codes stands for.
const CELLS_PER_BYTE: usize = 16;

/// What a node is computed from, cell by cell.
#[derive(Clone, Copy, Default)]
pub struct Sources {
    bytes: usize,
    /// The bytes of the largest array of integers among them.
    codes: usize,
    has_scales: bool,
    /// Whether they are smaller than the node. Otherwise it counts as its own source.
    pub is_expanded: bool,
}

impl Sources {
    /// Those of every node of a simplified graph.
    pub fn of_all(graph: &Graph) -> Vec<Sources> {
        let mut all: Vec<Sources> = Vec::with_capacity(graph.nodes.len());
        for id in graph.ids() {
            let (node, bytes) = (graph.node(id), graph.bytes(id));
            let codes = if node.dtype.is_integer() { bytes } else { 0 };
            let own = Sources { bytes, codes, has_scales: node.dtype.is_float(), is_expanded: false };
            let is_pointwise = graph
                .contraction(id)
                .is_some_and(|it| it.wanted.is_empty() && it.is_pointwise(graph, &node.inputs, &node.dims));
            let start = Sources { is_expanded: true, ..Sources::default() };
            let joined = node.inputs.iter().map(|input| all[input.0]).fold(start, |sum, next| Sources {
                bytes: sum.bytes.saturating_add(next.bytes),
                codes: sum.codes.max(next.codes),
                has_scales: sum.has_scales || next.has_scales,
                ..sum
            });
            let is_made = is_pointwise && (joined.bytes < bytes || joined.bytes == bytes && codes > 0);
            all.push(if is_made { joined } else { own });
        }
        all
    }

    /// Whether the node that has these sources is decoded, or on the way to that.
    pub fn expand_codes(&self, graph: &Graph, id: Id) -> bool {
        self.is_expanded
            && graph.cells(id) > 1
            && self.codes.saturating_mul(CELLS_PER_BYTE) >= graph.cells(id)
    }

    /// Whether it is decoded.
    pub fn decode(&self, graph: &Graph, id: Id) -> bool {
        let as_floats = graph.cells(id) as f64 * graph.dtype(id).arithmetic().size() as f64;
        self.expand_codes(graph, id)
            && self.has_scales
            && graph.dtype(id).is_float()
            && COMPRESSION * self.bytes as f64 <= as_floats
    }
}
