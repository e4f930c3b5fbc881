//! From a file to a [`Graph`]. All that the model needs and einfach lacks is gathered into one error.

mod cells;
mod proto;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use einfach::{Result, Tensor};
use prost::Message;
use prost::bytes::Bytes;

use crate::error::{damaged, quoted};
use crate::graph::operators::{self, Operator};
use crate::graph::{Attribute, Graph, Node};
use crate::signature::{Axis, Signature};
use crate::{NEWEST_OPSET, types};

/// Protocol buffers hold no more.
const MOST_BYTES: u64 = 1 << 31;
/// How deep functions and the bodies of control flow may nest.
const MOST_DEPTH: usize = 24;
/// The bytes of nodes that copies of functions may add to a model.
const MOST_COPIED_BYTES: usize = 1 << 26;

pub struct Loaded {
    pub graph: Graph,
    pub inputs: Vec<Signature>,
    pub outputs: Vec<Signature>,
}

pub fn load(path: &Path) -> Result<Loaded> {
    let unreadable = |error: std::io::Error| damaged(error.to_string());
    let about = path.metadata().map_err(unreadable)?;
    if !about.is_file() || about.len() > MOST_BYTES {
        return Err(damaged("an ONNX model is a file of at most 2 GiB"));
    }
    let bytes = Bytes::from(std::fs::read(path).map_err(unreadable)?);
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(damaged("it is a Git LFS pointer; fetch the file itself"));
    }
    let budget = bytes.len() + MOST_COPIED_BYTES;
    let model =
        proto::Model::decode(bytes).map_err(|_| damaged("it is not an ONNX model, or it is damaged"))?;
    let main = model.graph.as_ref().ok_or_else(|| damaged("it is not an ONNX model: it has no graph"))?;
    let functions = model.functions.iter().map(|it| ([&*it.domain, &it.name, &it.overload], it)).collect();
    let mut loader = Loader { functions, reader: cells::Reader::new(path), lacks: BTreeSet::new(), budget };
    let place = Place { opset: loader.opset(&model.opsets), given: &BTreeMap::new(), depth: 0 };
    let mut graph = loader.graph(main, place)?;

    // Old exporters list every weight as an input too.
    let weights: BTreeSet<&str> = main.initializers.iter().map(|it| &*it.name).collect();
    graph.inputs.retain(|name| !weights.contains(&**name));
    let inputs = main.inputs.iter().filter(|input| !weights.contains(&*input.name));
    let inputs = inputs.map(|input| loader.signature(input)).collect();
    let outputs = main.outputs.iter().map(|output| loader.signature(output)).collect();
    match loader.lacks.is_empty() {
        true => Ok(Loaded { graph, inputs, outputs }),
        false => Err(damaged(format!("einfach lacks {}", Vec::from_iter(loader.lacks).join("; ")))),
    }
}

struct Loader<'a> {
    /// By their domain, name and overload.
    functions: BTreeMap<[&'a str; 3], &'a proto::Function>,
    reader: cells::Reader<'a>,
    lacks: BTreeSet<String>,
    budget: usize,
}

/// What holds for the nodes of one graph or function.
#[derive(Clone, Copy)]
struct Place<'a, 'b> {
    opset: Option<i64>,
    /// The attributes of the call.
    given: &'b BTreeMap<&'a str, &'a proto::Attribute>,
    depth: usize,
}

fn is_standard(domain: &str) -> bool {
    ["", "ai.onnx"].contains(&domain)
}

impl<'a> Loader<'a> {
    /// Notes what is lacking, and goes on.
    fn had<T>(&mut self, wanted: std::result::Result<T, String>) -> Option<T> {
        wanted.map_err(|lack| self.lacks.insert(lack)).ok()
    }

    fn opset(&mut self, opsets: &[proto::Opset]) -> Option<i64> {
        let version = opsets.iter().find(|opset| is_standard(&opset.domain))?.version;
        if version > NEWEST_OPSET {
            self.lacks.insert(format!("opset {version}, as its newest is {NEWEST_OPSET}"));
        }
        Some(version)
    }

    fn signature(&mut self, info: &proto::ValueInfo) -> Signature {
        let tensor = info.ty.as_ref().and_then(|ty| {
            self.had(
                ty.tensor.as_ref().ok_or(format!("values that are no tensors, as {} is", quoted(&info.name))),
            )
        });
        let dtype = tensor.filter(|it| it.dtype != 0).and_then(|it| self.had(types::dtype(it.dtype.into())));
        let axis = |axis: &proto::Axis| match axis.size.map(usize::try_from) {
            Some(Ok(size)) => Axis::Fixed(size),
            _ => Axis::Dynamic(axis.name.clone()),
        };
        let axes = tensor.and_then(|it| Some(it.shape.as_ref()?.axes.iter().map(axis).collect()));
        Signature { name: info.name.clone(), dtype, axes }
    }

    fn tensor(&mut self, tensor: &proto::Tensor) -> Result<Option<Tensor>> {
        let dtype = self.had(types::dtype(tensor.dtype.into()));
        dtype.map(|dtype| self.reader.tensor(tensor, dtype)).transpose()
    }

    fn graph(&mut self, graph: &'a proto::Graph, place: Place<'a, '_>) -> Result<Graph> {
        let names = |values: &[proto::ValueInfo]| values.iter().map(|value| value.name.clone()).collect();
        let (nodes, mut initializers) = (self.nodes(&graph.nodes, place)?, Vec::new());
        self.lacks.extend(graph.sparse_initializers.first().map(|_| "sparse initializers".to_owned()));
        for tensor in &graph.initializers {
            initializers.extend(self.tensor(tensor)?.map(|cells| (tensor.name.clone(), cells)));
        }
        Ok(Graph { inputs: names(&graph.inputs), outputs: names(&graph.outputs), initializers, nodes })
    }

    fn nodes(&mut self, nodes: &'a [proto::Node], place: Place<'a, '_>) -> Result<Vec<Node>> {
        if place.depth == MOST_DEPTH {
            return Err(damaged(format!("its functions and bodies nest over {MOST_DEPTH} deep")));
        }
        let place = Place { depth: place.depth + 1, ..place };
        nodes.iter().filter_map(|node| self.node(node, place).transpose()).collect()
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        let left = self.budget.checked_sub(bytes);
        self.budget = left.ok_or_else(|| damaged("its functions expand to over 64 MiB of nodes"))?;
        Ok(())
    }

    fn node(&mut self, node: &'a proto::Node, place: Place<'a, '_>) -> Result<Option<Node>> {
        let given = node.attributes.iter().filter_map(|attribute| match &*attribute.reference {
            "" => Some((&*attribute.name, attribute)),
            reference => Some((&*attribute.name, *place.given.get(reference)?)),
        });
        let (mut given, mut attributes): (BTreeMap<_, _>, _) = (given.collect(), BTreeMap::new());
        let (operator, opset) = match self.functions.get(&[&*node.domain, &node.operator, &node.overload]) {
            Some(&function) => {
                self.spend(function.encoded_len() + size_of::<Node>() * function.nodes.len())?;
                self.spend(given.values().map(|it| it.encoded_len() * function.nodes.len()).sum())?;
                function.defaults.iter().for_each(|it| _ = given.entry(&it.name).or_insert(it));
                let opset = self.opset(&function.opsets).or(place.opset);
                let nodes = self.nodes(&function.nodes, Place { opset, given: &given, ..place })?;
                let (inputs, outputs) = (function.inputs.clone(), function.outputs.clone());
                attributes.insert(
                    "body".into(),
                    Attribute::Graph(Graph { inputs, outputs, nodes, ..Graph::default() }),
                );
                (&operators::FUNCTION, 0)
            }
            None => {
                let found = operators::find(&node.operator).filter(|_| is_standard(&node.domain));
                let name = format!(
                    "{}{}{}",
                    node.domain,
                    if node.domain.is_empty() { "" } else { "." },
                    node.operator
                );
                let Some(operator) = self.had(found.ok_or_else(|| format!("the operator {}", quoted(&name))))
                else {
                    return Ok(None);
                };
                for (name, attribute) in given {
                    attributes.extend(
                        self.attribute(operator, name, attribute, place)?.map(|it| (name.into(), it)),
                    );
                }
                (operator, place.opset.ok_or_else(|| damaged("it does not say which opset it is of"))?)
            }
        };
        let (name, inputs, outputs) = (node.name.clone(), node.inputs.clone(), node.outputs.clone());
        Ok(Some(Node { name, operator, opset, inputs, outputs, attributes }))
    }

    fn attribute(
        &mut self,
        operator: &Operator,
        name: &str,
        attribute: &'a proto::Attribute,
        place: Place<'a, '_>,
    ) -> Result<Option<Attribute>> {
        let text = |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned();
        let read = match (attribute.kind, &attribute.tensor, &attribute.graph) {
            (1, ..) => Attribute::Floats(vec![attribute.float]),
            (2, ..) => Attribute::Integers(vec![attribute.integer]),
            (3, ..) => Attribute::Texts(vec![text(&attribute.text)]),
            (4, Some(tensor), _) => match self.tensor(tensor)? {
                Some(cells) => Attribute::Tensor(cells),
                None => return Ok(None),
            },
            (5, _, Some(graph)) => Attribute::Graph(self.graph(graph, place)?),
            (6, ..) => Attribute::Floats(attribute.floats.clone()),
            (7, ..) => Attribute::Integers(attribute.integers.clone()),
            (8, ..) => Attribute::Texts(attribute.texts.iter().map(text).collect()),
            _ => return Ok(self.had(Err(format!("the attribute {} of {}", quoted(name), operator.name)))),
        };
        Ok(self.had(operator.takes(name, &read)).map(|()| read))
    }
}
