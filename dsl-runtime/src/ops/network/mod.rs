//! Contractions of many operands: networks that a program builds, their orders, and their memory.
//!
//! A [`Network`] stands wherever [`einsum`](crate::einsum) and its kin take a spec.
//!
//! ```
//! # use einfach::prelude::*;
//! use einfach::network::{Network, explain};
//!
//! // The trace of a product of 20 matrices.
//! let ring = Network::new((0..20).map(|at| [at, (at + 1) % 20]), []);
//! let trace = einsum(&ring, vec![ones([2, 2], DType::F64); 20]);
//! assert_eq!(trace.item::<f64>()?, 2f64.powi(20));
//! assert_eq!(explain(&trace)?.cost(), 148.0);
//! # Ok::<(), einfach::Error>(())
//! ```

mod explanation;
mod order;

use std::borrow::Borrow;
use std::fmt::{self, Write};
use std::sync::Arc;

use einfach_compiler::graph::Part;
use einfach_shape_inference::{self as inference, Spec};

pub use self::explanation::{Explanation, explain};
pub use self::order::{Order, ParseOrderError};
use crate::args::Role;
use crate::tensor::Choices;
use crate::{Error, ErrorKind, IntoSpec, Result};

/// A spec, and how it is contracted. A mistake in it is an error of the tensor that is made with it.
#[derive(Clone)]
#[must_use]
pub struct Network {
    spec: Result<Spec, inference::Error>,
    choices: Choices,
}

impl Network {
    /// The labels of each operand and of the result, for tensors that have only output axes. Any number of
    /// operands may share a label. Messages call the label 7 `i7`.
    pub fn new(
        operands: impl IntoIterator<Item = impl IntoIterator<Item = impl Borrow<usize>>>,
        result: impl IntoIterator<Item = usize>,
    ) -> Network {
        let operands: Vec<String> = operands.into_iter().map(side).collect();
        let spec = match operands.is_empty() {
            true => Err(inference::Error::new(
                inference::ErrorKind::Operands,
                "a network has at least one operand",
            )),
            false => Spec::parse(&format!("{}=>{}", operands.join(";"), side(result))),
        };
        Network { spec, choices: Choices::DEFAULT }
    }

    /// The network of a spec.
    pub fn from_spec(spec: impl IntoSpec) -> Network {
        Network { spec: spec.parsed(Role::Operation), choices: Choices::DEFAULT }
    }

    /// The same network in a given order, so that none is searched for. It gets more slices if its memory asks.
    pub fn with_order(mut self, order: &Order) -> Network {
        self.choices.order = Some(order.0.clone());
        self
    }

    /// The same network with a bound on the bytes of its intermediates, those of its gradient included. Past
    /// it, labels are sliced. The operands and the result do not count.
    ///
    /// Without this the bound is 2 GiB, which a gradient may pass where more slices would repeat much work.
    pub fn with_memory(mut self, bytes: usize) -> Network {
        self.choices.bytes = Some(bytes);
        self
    }

    /// The share of the slices for one of `count` workers. The fold of all their results is the network's value: the
    /// sum for `einsum`, the maximum for `tropical`, and so on.
    ///
    /// ```
    /// # use einfach::{network::Network, prelude::*};
    /// let (dot, x) = (Network::from_spec("i;i=>"), range(4));
    /// let parts = [0, 1].map(|index| einsum(dot.clone().part(index, 2), (&x, &x)));
    /// assert_eq!(stack(Output, parts).to_vec::<i32>()?, [1, 13]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    pub fn part(mut self, index: usize, count: usize) -> Network {
        self.choices.part = Part { index, count };
        self
    }
}

fn side(labels: impl IntoIterator<Item = impl Borrow<usize>>) -> String {
    labels.into_iter().fold(String::new(), |mut text, label| {
        write!(text, "i{},", label.borrow()).expect("a String takes any text");
        text
    })
}

impl IntoSpec for &Network {
    fn parsed(self, role: Role) -> Result<Spec, inference::Error> {
        if self.choices != Choices::DEFAULT || matches!(role, Role::Declaration) {
            return Err(inference::Error::new(inference::ErrorKind::Syntax, Choices::MISPLACED));
        }
        self.spec.clone()
    }

    fn into_contraction(self) -> Result<(Spec, Option<Arc<Choices>>)> {
        Ok((self.spec.clone()?, (self.choices != Choices::DEFAULT).then(|| Arc::new(self.choices.clone()))))
    }
}

impl IntoSpec for Network {
    fn parsed(self, role: Role) -> Result<Spec, inference::Error> {
        (&self).parsed(role)
    }

    fn into_contraction(self) -> Result<(Spec, Option<Arc<Choices>>)> {
        (&self).into_contraction()
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network")
            .field("spec", &self.spec)
            .field("memory", &self.choices.bytes)
            .finish_non_exhaustive()
    }
}

#[track_caller]
fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Argument, message)
}
