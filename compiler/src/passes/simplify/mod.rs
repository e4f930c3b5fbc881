//! Puts a graph in the one form that the later passes know.
//!
//! Afterwards functions are inlined, equal work is shared, and views, fills and ranges are folded into their readers.
//! Every contraction is in gather form: its leading loops are the axes of its result, and the rest are folded.
//! Nothing is computed along a loop that it does not depend on. Dead nodes may remain.

mod absorb;
mod gather_form;
mod gathers;
mod hoist;
mod sparse;

use std::ops::Range;
use std::sync::Arc;

use einfach_kernels::DType;
use einfach_kernels::ir::{self, Affine, Binary, Fold, Scalar, Val};
use rustc_hash::{FxHashMap, FxHashSet};

use self::gather_form::{Placement, to_gather_form};
use self::sparse::Sparse;
use super::common::algebra;
use super::common::forms::{as_fill, unshaped};
use crate::graph::{Call, Contraction, Graph, Id, Node, Primitive, Ties, cells, chosen};

pub(super) fn simplify(source: &Graph) -> Graph {
    specialize(source, &[], &source.outputs)
}

/// Simplifies the part of a body that `outputs` need, given those of its arguments that are fills.
fn specialize(source: &Graph, fills: &[Option<Scalar>], outputs: &[Id]) -> Graph {
    let (graph, mut arguments) = Graph::with_inputs(&source.array_types(&source.inputs));
    let mut simplifier = Simplifier { graph, ..Simplifier::default() };
    for (position, fill) in fills.iter().enumerate() {
        if let Some(fill) = *fill {
            arguments[position] = simplifier.fill(fill, source.dims(source.inputs[position]));
        }
    }
    simplifier.graph.outputs = simplifier.inline(source, &arguments, outputs);
    simplifier.graph
}

/// Drops the arguments after the `carries` that none of `bodies` reads, and tells which are kept.
fn drop_unread(bodies: &mut [Graph], arguments: &mut Vec<Id>, carries: usize) -> Vec<bool> {
    let mut is_kept: Vec<bool> = (0..arguments.len()).map(|at| at < carries).collect();
    for body in &*bodies {
        let uses = body.uses();
        is_kept.iter_mut().zip(&body.inputs).for_each(|(is_kept, input)| *is_kept |= uses[input.0] > 0);
    }
    bodies.iter_mut().for_each(|body| body.inputs = chosen(&body.inputs, &is_kept));
    *arguments = chosen(arguments, &is_kept);
    is_kept
}

#[derive(Default)]
struct Simplifier {
    graph: Graph,
    contractions: FxHashMap<(Arc<Contraction>, Vec<Id>), Id>,
    reshapes: FxHashMap<(Id, Vec<usize>), Id>,
    /// The tables of the scatters so far.
    updated: FxHashSet<Id>,
    /// The nodes that had one reader in their source.
    read_once: FxHashSet<Id>,
    /// The nodes that are 0 but for a few rows.
    sparse: FxHashMap<Id, Sparse>,
}

impl Simplifier {
    /// Adds the part of `source` that `outputs` need, and returns where they went.
    fn inline(&mut self, source: &Graph, arguments: &[Id], outputs: &[Id]) -> Vec<Id> {
        let (mut moved, uses) = (vec![Id(0); source.nodes.len()], source.uses_by(outputs));
        source.inputs.iter().zip(arguments).for_each(|(input, &argument)| moved[input.0] = argument);
        for id in source.ids().filter(|id| uses[id.0] > 0) {
            let node = source.node(id);
            let inputs: Vec<Id> = node.inputs.iter().map(|input| moved[input.0]).collect();
            match &node.primitive {
                Primitive::Input | Primitive::Result(_) => {}
                Primitive::Call(call) => {
                    let results = source.results(id);
                    let always = match **call {
                        Call::Scan { carries, .. } => carries,
                        Call::While { .. } | Call::Host(_) => results.len(),
                        Call::Cond { .. } | Call::Function { .. } => 0,
                    };
                    let needed: Vec<bool> =
                        (0..results.len()).map(|at| at < always || uses[results[at].0] > 0).collect();
                    let new = self.call(call, inputs, &needed);
                    chosen(&results, &needed).iter().zip(new).for_each(|(result, new)| moved[result.0] = new);
                }
                _ => {
                    let first_new = self.graph.nodes.len();
                    moved[id.0] = self.node(node, inputs);
                    if uses[id.0] > 1 {
                        self.read_once.remove(&moved[id.0]);
                    } else if moved[id.0].0 >= first_new {
                        self.read_once.insert(moved[id.0]);
                    }
                }
            }
        }
        outputs.iter().map(|output| moved[output.0]).collect()
    }

    /// The results that are `needed`.
    fn call(&mut self, call: &Call, inputs: Vec<Id>, needed: &[bool]) -> Vec<Id> {
        let fills = |fixed: Range<usize>| -> Vec<Option<Scalar>> {
            (0..fixed.end)
                .map(|at| as_fill(&self.graph, inputs[at]).filter(|_| fixed.contains(&at)))
                .collect()
        };
        let outputs = |body: &Graph| chosen(&body.outputs, needed);
        match call {
            Call::Function { body, .. } => self.inline(body, &inputs, &outputs(body)),
            Call::Cond { then, otherwise } => {
                let fills = fills(0..inputs.len());
                if let Some(flag) = fills[0] {
                    let taken = if flag.bits != 0 { then } else { otherwise };
                    return self.inline(taken, &inputs[1..], &outputs(taken));
                }
                let [then, otherwise] =
                    [then, otherwise].map(|body| specialize(body, &fills[1..], &outputs(body)));
                let (mut bodies, mut inputs) = ([then, otherwise], inputs);
                let flag = inputs.remove(0);
                drop_unread(&mut bodies, &mut inputs, 0);
                let [then, otherwise] = bodies;
                self.graph.cond(flag, then, otherwise, &inputs)
            }
            &Call::Scan { ref body, carries, constants, steps, ref limit, reverse } => {
                let body = specialize(body, &fills(carries..carries + constants), &outputs(body));
                let (invariants, body) = hoist::split_invariants(&body, carries, constants);
                let hoisted = self.inline(&invariants, &inputs[carries..][..constants], &invariants.outputs);
                let (mut body, mut inputs) =
                    ([body], [&inputs[..carries], &hoisted, &inputs[carries..]].concat());
                let is_kept = drop_unread(&mut body, &mut inputs, carries);
                let constants =
                    is_kept[carries..][..constants + hoisted.len()].iter().filter(|&&kept| kept).count();
                let [body] = body;
                self.graph.call(
                    Call::Scan { body, carries, constants, steps, limit: limit.clone(), reverse },
                    inputs,
                )
            }
            Call::While { test, body } => {
                let fills = fills(body.outputs.len()..inputs.len());
                let (carries, mut inputs) = (body.outputs.len(), inputs);
                let mut bodies = [test, body].map(|body| specialize(body, &fills, &body.outputs));
                drop_unread(&mut bodies, &mut inputs, carries);
                let [test, body] = bodies;
                self.graph.call(Call::While { test, body }, inputs)
            }
            Call::Host(_) => self.graph.call(call.clone(), inputs),
        }
    }

    fn node(&mut self, node: &Node, inputs: Vec<Id>) -> Id {
        match &node.primitive {
            _ if node.dims.contains(&0) => self.fill(Scalar::from_i128(node.dtype, 0), &node.dims),
            Primitive::Contract(contraction) => {
                self.contraction(Contraction::clone(contraction), inputs, &node.dims)
            }
            Primitive::StopGradient => inputs[0],
            Primitive::Check(_) if as_fill(&self.graph, inputs[1]).is_some_and(|is_bad| is_bad.bits == 0) => {
                inputs[0]
            }
            Primitive::Barrier if as_fill(&self.graph, inputs[0]).is_some() => inputs[0],
            Primitive::Scatter { .. } if self.graph.cells(inputs[1]) == 0 => inputs[0],
            Primitive::Scatter { .. } => {
                self.updated.insert(inputs[0]);
                self.graph.push(node.primitive.clone(), inputs, node.dtype, &node.dims)
            }
            Primitive::Gather(index) => self.gather(inputs[0], index.clone(), &inputs[1..], &node.dims, 0),
            Primitive::Reshape => self.reshape(inputs[0], &node.dims),
            op => self.graph.push(op.clone(), inputs, node.dtype, &node.dims),
        }
    }

    /// Adds a contraction that is in its final form, unless it is there already.
    fn share(&mut self, contraction: Contraction, inputs: Vec<Id>) -> Id {
        let (dtype, graph) = (contraction.term.dtype(contraction.value), &mut self.graph);
        *self.contractions.entry((Arc::new(contraction), inputs)).or_insert_with_key(
            |(contraction, inputs)| {
                let dims = &contraction.loops[..contraction.write.len()];
                graph.push(Primitive::Contract(contraction.clone()), inputs.clone(), dtype, dims)
            },
        )
    }

    fn fill(&mut self, value: Scalar, dims: &[usize]) -> Id {
        let mut contraction = Contraction::new(dims.to_vec(), Vec::new(), Affine::identity(dims.len()));
        contraction.value = contraction.term.constant(value);
        self.share(contraction, Vec::new())
    }

    fn view(&mut self, x: Id, dims: &[usize], index: Vec<Affine>) -> Id {
        self.gathering(Contraction::view(self.graph.dtype(x), dims, index), vec![x])
    }

    fn reshape(&mut self, x: Id, dims: &[usize]) -> Id {
        let x = unshaped(&self.graph, x);
        if self.graph.dims(x) == dims {
            return x;
        }
        match as_fill(&self.graph, x) {
            Some(value) => self.fill(value, dims),
            None => *self.reshapes.entry((x, dims.to_vec())).or_insert_with(|| self.graph.reshape(x, dims)),
        }
    }

    /// Simplifies a contraction with any write.
    fn contraction(&mut self, mut contraction: Contraction, inputs: Vec<Id>, dims: &[usize]) -> Id {
        let dtype = contraction.term.dtype(contraction.value);
        if dtype == DType::Bool && contraction.fold == Fold::Sum {
            contraction.fold = Fold::Max;
        }
        let neutral = contraction.fold.neutral(dtype);
        if contraction.loops.contains(&0) || inputs.iter().any(|&input| self.graph.cells(input) == 0) {
            return self.fill(neutral, dims);
        }
        let placement = to_gather_form(&mut contraction, dims);
        let gathered = self.gathering(contraction, inputs);
        let padded = match placement {
            Placement::Dense(padded) => self.reshape(gathered, &padded),
            Placement::Sparse(padded, index) => {
                let table = self.fill(neutral, &padded);
                self.graph.scatter(table, index.into_iter().map(Some).collect(), &[], gathered, false)
            }
        };
        if self.graph.dims(padded) == dims {
            padded
        } else {
            self.view(padded, dims, Affine::identity(dims.len()))
        }
    }

    /// Simplifies a contraction in gather form.
    fn gathering(&mut self, mut contraction: Contraction, mut inputs: Vec<Id>) -> Id {
        let (rank, dims) = (contraction.write.len(), contraction.loops[..contraction.write.len()].to_vec());
        contraction.fix_unit_loops();
        (contraction.write, contraction.ties, contraction.partial) =
            (Affine::identity(rank), Ties::All, false);
        self.absorb_views(&mut contraction, &mut inputs);
        let named = self.drop_idle_folds(&mut contraction, &mut inputs);
        if self.split_for_reshape(&mut contraction, &inputs) {
            let finer = self.gathering(contraction, inputs);
            return self.reshape(finer, &dims);
        }
        if contraction.is_pointwise(&self.graph, &inputs, &dims) {
            contraction.fold = Fold::Sum;
            if let Some(simpler) = self.pointwise_shortcut(&contraction, &inputs) {
                return simpler;
            }
            if contraction.term.instrs.len() == 1 {
                return self.share(contraction, inputs);
            }
            if let Some(sparse) = self.on_few_rows(&contraction, &inputs) {
                return sparse;
            }
        }
        if (0..rank).all(|axis| named[axis] || dims[axis] == 1) {
            return self.share(contraction, inputs);
        }
        let kept: Vec<usize> = (0..rank).filter(|&axis| named[axis]).collect();
        contraction
            .select_loops(&kept.iter().copied().chain(rank..contraction.loops.len()).collect::<Vec<_>>());
        contraction.write = Affine::identity(kept.len());
        let smaller = self.share(contraction, inputs);
        self.view(smaller, &dims, Affine::of_loops(&kept))
    }

    /// Drops the folded loops that nothing depends on, and tells which of the kept loops something does.
    fn drop_idle_folds(&self, contraction: &mut Contraction, inputs: &mut Vec<Id>) -> Vec<bool> {
        let (rank, mut named) = (contraction.write.len(), vec![false; contraction.loops.len()]);
        contraction.expressions().flat_map(Affine::loops).for_each(|(index, _)| named[index] = true);
        let (busy, idle): (Vec<usize>, Vec<usize>) = (rank..named.len()).partition(|&index| named[index]);
        if !idle.is_empty() {
            let repeats = cells(&idle.iter().map(|&index| contraction.loops[index]).collect::<Vec<_>>());
            contraction.select_loops(&(0..rank).chain(busy).collect::<Vec<_>>());
            if contraction.fold == Fold::Sum && repeats > 1 {
                let repeats = Scalar::from_i128(contraction.term.dtype(contraction.value), repeats as i128);
                let repeats = algebra::constant(&mut contraction.term, repeats);
                contraction.value = algebra::times(&mut contraction.term, contraction.value, repeats);
                contraction.prune(&self.graph, inputs);
            }
        }
        named
    }

    /// A copy is its source, and adding cells that were scattered over zeros is scattering them over the other
    /// summand. That keeps the gradient of many slices linear in its size.
    fn pointwise_shortcut(&mut self, contraction: &Contraction, inputs: &[Id]) -> Option<Id> {
        let whole = |value: Val| match *contraction.term.op(value) {
            ir::Op::Read(read) => {
                contraction.reads_in_place(&self.graph, inputs, read).then_some(inputs[read])
            }
            _ => None,
        };
        let ir::Op::Binary(Binary::Add, a, b) = *contraction.term.op(contraction.value) else {
            return whole(contraction.value);
        };
        let (a, b) = (whole(a)?, whole(b)?);
        let over_zeros = |&(_, id): &(Id, Id)| {
            let node = self.graph.node(id);
            // Without positions no two cells meet, so putting them is adding them.
            matches!(node.primitive, Primitive::Scatter { add, .. } if add || node.inputs.len() == 2)
                && as_fill(&self.graph, node.inputs[0]).is_some_and(|fill| fill.bits == 0)
        };
        let (table, scattered) = [(a, b), (b, a)].into_iter().find(over_zeros)?;
        let mut node = self.graph.node(scattered).clone();
        node.inputs[0] = table;
        if let Primitive::Scatter { add, .. } = &mut node.primitive {
            *add = true;
        }
        Some(self.graph.push(node.primitive, node.inputs, node.dtype, &node.dims))
    }
}
