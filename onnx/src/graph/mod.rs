//! A model once it is read: its operators are found, and each call of a function has its own copy of the body.

mod call;
pub mod operators;
pub mod trace;

use std::collections::BTreeMap;
use std::fmt;

use einfach::Tensor;

use self::operators::Operator;
use crate::error::quoted;

#[derive(Default)]
pub struct Graph {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub initializers: Vec<(String, Tensor)>,
    pub nodes: Vec<Node>,
}

pub struct Node {
    pub name: String,
    pub operator: &'static Operator,
    pub opset: i64,
    /// An empty name leaves one out.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: BTreeMap<String, Attribute>,
}

/// One number or text is a list of one.
pub enum Attribute {
    Integers(Vec<i64>),
    Floats(Vec<f32>),
    Texts(Vec<String>),
    Tensor(Tensor),
    Graph(Graph),
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&*self.name, self.outputs.iter().find(|name| !name.is_empty())) {
            ("", Some(output)) => write!(f, "the {} that gives {}", self.operator.name, quoted(output)),
            (name, _) => write!(f, "the {} {}", self.operator.name, quoted(name)),
        }
    }
}
