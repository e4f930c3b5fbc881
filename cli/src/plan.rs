//! `einfach shape` and `einfach explain`, which need no data.

use clap::Args;
use einfach::prelude::*;

use crate::operation::Operation;
use crate::{Outcome, parse_shape};

#[derive(Args)]
pub struct OnShapes {
    #[command(flatten)]
    operation: Operation,
    /// One shape for each operand, such as 3,4 or '32|64->10'. A scalar is ''
    #[arg(value_name = "SHAPE", required = true, value_parser = parse_shape)]
    shapes: Vec<Shape>,
}

impl OnShapes {
    pub fn shape(&self) -> Outcome {
        let operands: Vec<Tensor> = self.shapes.iter().map(|shape| zeros(shape, DType::F32)).collect();
        Ok(format!("{}\n", self.operation.apply(&operands).shape()?))
    }
}
