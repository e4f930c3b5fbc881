//! What a function learns of its tensors' shapes while it is traced. Its trace holds for other shapes only where it would
//! have learned the same.

use std::sync::Mutex;

use einfach_shape_inference::Shape;

use crate::Tensor;
use crate::memo::lock;
use crate::tensor::CONCRETE;

/// A tensor that was asked for its shape, and the answer. Without one, the function has seen more than a shape can tell.
pub(crate) type Answer = (Tensor, Option<Shape>);

/// The answers of each open trace, by the serial at which it began. A function may ask on any thread.
static OPEN: Mutex<Vec<(u64, Vec<Answer>)>> = Mutex::new(Vec::new());

/// Gathers the answers about the tensors from one serial on.
pub(crate) struct Answers(u64);

impl Answers {
    pub fn since(start: u64) -> Answers {
        lock(&OPEN).push((start, Vec::new()));
        Answers(start)
    }

    pub fn note(tensor: &Tensor, shape: Option<&Shape>) {
        let trace = tensor.node().trace;
        if trace != CONCRETE {
            let mut open = lock(&OPEN);
            let listeners = open.iter_mut().filter(|(start, _)| *start <= trace);
            listeners.for_each(|(_, answers)| answers.push((tensor.clone(), shape.cloned())));
        }
    }

    pub fn take(&self) -> Vec<Answer> {
        let mut open = lock(&OPEN);
        open.iter().position(|(start, _)| *start == self.0).map_or_else(Vec::new, |at| open.swap_remove(at).1)
    }
}

impl Drop for Answers {
    fn drop(&mut self) {
        self.take();
    }
}
