//! The shaped graph: an arena of a few primitives, in which every size and type is known.
//!
//! Axes are in memory order and have no kinds. Nodes stand after their inputs, so a pass is a loop.
//! The builders trust their arguments: the caller has checked types, shapes and limits already.

mod build;
pub mod cell;
mod check;
mod complex;
mod contraction;
mod control;
mod fourier;
pub mod length;
mod log_semiring;
mod pairs;
mod print;
mod semiring;
mod slices;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, HostFn};

pub use check::Check;
pub use complex::{Complex, stored};
pub use contraction::{Contraction, Ties, inside};
pub use fourier::{Ends, Fourier};
pub use semiring::{Semiring, Space};
pub use slices::Part;

/// A node of a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(pub usize);

/// A function from arrays to arrays.
#[derive(Clone, Debug, Default, Hash)]
pub struct Graph {
    /// The nodes; `Id(i)` is node `i`.
    pub nodes: Vec<Node>,
    /// The arguments, in order.
    pub inputs: Vec<Id>,
    /// The results, in order.
    pub outputs: Vec<Id>,
}

/// One operation and the type of its array.
#[derive(Clone, Debug, Hash)]
pub struct Node {
    /// The operation.
    pub primitive: Primitive,
    /// What it reads.
    pub inputs: Vec<Id>,
    /// The type of its cells.
    pub dtype: DType,
    /// The size of each axis.
    pub dims: Vec<usize>,
}

/// The element type and the dimensions of an array.
pub type ArrayType = (DType, Vec<usize>);

/// The primitives.
#[derive(Clone, Debug, Hash)]
pub enum Primitive {
    /// An argument.
    Input,
    /// Loops, index maps, a term and a fold: nearly everything.
    Contract(Arc<Contraction>),
    /// The same cells in row-major order, under other dimensions.
    Reshape,
    /// Its input, with no gradient.
    StopGradient,
    /// Its input, as a value of its own, so that work on it is not shared with work on the input.
    Barrier,
    /// Its first input. A run that needs it fails if any cell of the second, a bool, is true. The third has the
    /// dimensions of the second, and holds what the message shows.
    Check(Check),
    /// Reads a table (the first input) at the positions that the other inputs hold, clamped. Each axis of the table
    /// has an expression of the result's axes, or takes the next input.
    Gather(Vec<Option<Affine>>),
    /// The table (the first input) updated with cells (the second), at positions given as for `Gather`.
    Scatter {
        /// As in `Gather`, over the axes of the cells.
        index: Vec<Option<Affine>>,
        /// Whether the cells are added, rather than put in place.
        add: bool,
    },
    /// The positions of the first cells in order along the last axis.
    Argsort {
        /// Whether the largest comes first.
        descending: bool,
    },
    /// A running sum.
    Prefix {
        /// The axis that it runs along.
        axis: usize,
        /// Whether it starts from the end.
        reverse: bool,
    },
    /// A Fourier transform whose length has only small factors.
    Fourier(Fourier),
    /// An operation with several results, which are the nodes right after it.
    Call(Arc<Call>),
    /// The result of this number of its input, a `Call`.
    Result(usize),
}

/// The operations that have several results.
#[derive(Clone, Debug, Hash)]
pub enum Call {
    /// Takes carries, constants and sequences; gives carries and sequences.
    Scan {
        /// One step, which sees the sequences without their leading axis.
        body: Graph,
        /// The number of carries.
        carries: usize,
        /// The number of constants.
        constants: usize,
        /// The length of the sequences.
        steps: usize,
        /// The steps that run, if a [`length`] says so. The other items of its results hold anything.
        limit: Option<Affine>,
        /// Whether it starts from their end.
        reverse: bool,
    },
    /// Takes carries and constants; gives carries.
    While {
        /// Gives one bool.
        test: Graph,
        /// Gives the next carries.
        body: Graph,
    },
    /// Takes a bool, then the arguments of the branches.
    Cond {
        /// What runs if it is true.
        then: Graph,
        /// What runs if it is false.
        otherwise: Graph,
    },
    /// A function with its own way to a gradient.
    Function {
        /// The function.
        body: Graph,
        /// From arguments, results and their cotangents to gradients. Without it, the body runs again.
        backward: Option<Graph>,
    },
    /// A function of the host.
    Host(HostCall),
}

/// A function of the host, and what it gives.
#[derive(Clone)]
pub struct HostCall {
    /// What listings and errors call it.
    pub name: Arc<str>,
    /// The function.
    pub function: Arc<HostFn>,
    /// The types of its results.
    pub results: Vec<ArrayType>,
}

/// A function is known by its address.
impl Hash for HostCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (Arc::as_ptr(&self.function).addr(), &self.results).hash(state);
    }
}

impl fmt::Debug for HostCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HostCall").field(&self.name).field(&self.results).finish()
    }
}

/// The number of cells of these dimensions. It saturates, so that an absurd size fails when it is allocated.
pub fn cells(dims: &[usize]) -> usize {
    dims.iter().fold(1, |product, &size| product.saturating_mul(size))
}

/// The type that counts up to `length`. The narrow one fills a vector twice as well.
pub fn index_type(length: usize) -> DType {
    if i32::try_from(length).is_ok() { DType::I32 } else { DType::I64 }
}

/// The items whose place in `mask` is true.
pub fn chosen<T: Copy>(items: &[T], mask: &[bool]) -> Vec<T> {
    items.iter().zip(mask).filter(|(_, chosen)| **chosen).map(|(item, _)| *item).collect()
}

impl Graph {
    /// A node.
    pub fn node(&self, id: Id) -> &Node {
        &self.nodes[id.0]
    }

    /// A node's dimensions.
    pub fn dims(&self, id: Id) -> &[usize] {
        &self.node(id).dims
    }

    /// A node's element type.
    pub fn dtype(&self, id: Id) -> DType {
        self.node(id).dtype
    }

    /// A node's element type and dimensions.
    pub fn array_type(&self, id: Id) -> ArrayType {
        (self.dtype(id), self.dims(id).to_vec())
    }

    /// A node's number of cells.
    pub fn cells(&self, id: Id) -> usize {
        cells(self.dims(id))
    }

    /// A node's size in bytes.
    pub fn bytes(&self, id: Id) -> usize {
        self.cells(id).saturating_mul(self.dtype(id).size())
    }

    /// Every node, inputs before their readers.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = Id> + use<> {
        (0..self.nodes.len()).map(Id)
    }

    /// A node's contraction, if it is one.
    pub fn contraction(&self, id: Id) -> Option<&Contraction> {
        match &self.node(id).primitive {
            Primitive::Contract(contraction) => Some(contraction),
            _ => None,
        }
    }

    /// Its calls, without those in their bodies.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.nodes
            .iter()
            .filter_map(|node| if let Primitive::Call(call) = &node.primitive { Some(&**call) } else { None })
    }

    /// The results of a call.
    pub fn results(&self, call: Id) -> Vec<Id> {
        let is_result = |node: &&Node| matches!(node.primitive, Primitive::Result(_));
        let count = self.nodes[call.0 + 1..].iter().take_while(is_result).count();
        (1..=count).map(|offset| Id(call.0 + offset)).collect()
    }

    /// How often each node is read by the outputs and the nodes that they need. A dead node has 0.
    pub fn uses(&self) -> Vec<usize> {
        self.uses_by(&self.outputs)
    }

    /// As [`Graph::uses`], for other outputs.
    pub fn uses_by(&self, outputs: &[Id]) -> Vec<usize> {
        let mut uses = vec![0; self.nodes.len()];
        outputs.iter().for_each(|output| uses[output.0] += 1);
        for id in self.ids().rev() {
            if uses[id.0] > 0 {
                self.node(id).inputs.iter().for_each(|input| uses[input.0] += 1);
            }
        }
        uses
    }

    /// Appends a node.
    pub fn push(&mut self, primitive: Primitive, inputs: Vec<Id>, dtype: DType, dims: &[usize]) -> Id {
        self.nodes.push(Node { primitive, inputs, dtype, dims: dims.to_vec() });
        Id(self.nodes.len() - 1)
    }
}
