//! Writes small models as protocol buffers, by the field numbers of `onnx.proto`.

use einfach::prelude::*;
use einfach_onnx::Model;

/// The bytes of a message.
#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn varint(mut self, mut number: u64) -> Message {
        while number >= 128 {
            self.0.push(number as u8 | 128);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }

    pub fn number(self, field: u64, number: i64) -> Message {
        self.varint(field << 3).varint(number as u64)
    }

    pub fn numbers(self, field: u64, numbers: &[i64]) -> Message {
        numbers.iter().fold(self, |message, &number| message.number(field, number))
    }

    pub fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Message {
        let mut message = self.varint(field << 3 | 2).varint(bytes.as_ref().len() as u64);
        message.0.extend(bytes.as_ref());
        message
    }

    fn words(self, field: u64, words: &str) -> Message {
        words.split_whitespace().fold(self, |message, word| message.bytes(field, word.trim_matches('_')))
    }

    /// Of a node, as the next two are.
    pub fn int(self, name: &str, value: i64) -> Message {
        self.bytes(5, attribute(name, 2).number(3, value))
    }

    pub fn ints(self, name: &str, values: &[i64]) -> Message {
        self.bytes(5, attribute(name, 7).numbers(8, values))
    }

    pub fn text(self, name: &str, value: &str) -> Message {
        self.bytes(5, attribute(name, 3).bytes(4, value))
    }

    pub fn body(self, name: &str, graph: Message) -> Message {
        self.bytes(5, attribute(name, 5).bytes(6, graph))
    }

    /// Of a graph, as the next ones are.
    pub fn weight(self, name: &str, cells: &Tensor) -> Message {
        self.bytes(5, tensor(name, cells).bytes(9, cells.to_bytes().unwrap()))
    }

    pub fn list(self, name: &str, numbers: &[i64]) -> Message {
        self.bytes(5, tensor(name, &vector(numbers)).numbers(7, numbers))
    }

    /// An input of `f32`, whose axes are sizes or names.
    pub fn declared(self, name: &str, axes: &str) -> Message {
        let axis = |axis: &str| match axis.parse() {
            Ok(size) => Message::default().number(1, size),
            Err(_) => Message::default().bytes(2, axis),
        };
        let shape = axes.split_whitespace().fold(Message::default(), |shape, it| shape.bytes(1, axis(it)));
        let ty = Message::default().bytes(1, Message::default().number(1, 1).bytes(2, shape));
        self.bytes(11, Message::default().bytes(1, name).bytes(2, ty))
    }

    /// The model of this graph.
    pub fn model(self, opset: i64) -> Message {
        Message::default().bytes(7, self).bytes(8, Message::default().number(2, opset))
    }

    /// Of a model.
    pub fn load(&self) -> einfach::Result<Model> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, self).unwrap();
        Model::load(&file)
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn attribute(name: &str, kind: i64) -> Message {
    Message::default().bytes(1, name).number(20, kind)
}

/// Without its cells.
pub fn tensor(name: &str, like: &Tensor) -> Message {
    let types = [DType::F32, DType::U8, DType::I8, DType::U16, DType::I16, DType::I32, DType::I64];
    let number = 1 + types.iter().position(|&it| it == like.dtype().unwrap()).unwrap();
    let dims = Vec::from_iter(like.shape().unwrap().dims().iter().map(|&size| size as i64));
    Message::default().numbers(1, &dims).number(2, number as i64).bytes(8, name)
}

/// From a text such as `y = Add x w`. An input `_` is left out.
pub fn node(text: &str) -> Message {
    let (outputs, call) = text.split_once(" = ").unwrap();
    let (operator, inputs) = call.split_once(' ').unwrap_or((call, ""));
    Message::default().words(1, inputs).words(2, outputs).bytes(4, operator)
}

/// Its inputs and outputs have any type.
pub fn graph(inputs: &str, nodes: impl IntoIterator<Item = Message>, outputs: &str) -> Message {
    let graph = nodes.into_iter().fold(Message::default(), |graph, node| graph.bytes(1, node));
    let named = |graph: Message, (field, names): (u64, &str)| {
        names.split_whitespace().fold(graph, |graph, it| graph.bytes(field, Message::default().bytes(1, it)))
    };
    [(11, inputs), (12, outputs)].into_iter().fold(graph, named)
}

/// A model's field for a function, which a node calls by its name.
pub fn function(
    name: &str,
    inputs: &str,
    nodes: impl IntoIterator<Item = Message>,
    outputs: &str,
) -> Message {
    let head = Message::default().bytes(1, name).words(4, inputs).words(5, outputs);
    nodes.into_iter().fold(head, |function, node| function.bytes(7, node))
}

pub fn vector<T: einfach::Element>(cells: &[T]) -> Tensor {
    Tensor::from_vec(cells.to_vec(), [cells.len()])
}

pub fn floats(cells: &[f32], dims: &[usize]) -> Tensor {
    Tensor::from_vec(cells.to_vec(), dims)
}
