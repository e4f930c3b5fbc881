//! `einfach shape` and `einfach explain`, which need no data.

use clap::Args;
use einfach::Program;
use einfach::prelude::*;

use crate::Outcome;
use crate::operation::Operation;

#[derive(Args)]
pub struct OnShapes {
    #[command(flatten)]
    operation: Operation,
    /// One shape for each operand, such as 3,4 or '32|64->10'. A scalar is ''
    #[arg(value_name = "SHAPE", required = true)]
    shapes: Vec<Shape>,
}

impl OnShapes {
    pub fn shape(&self) -> Outcome {
        let operands: Vec<Tensor> = self.shapes.iter().map(|shape| zeros(shape, DType::F32)).collect();
        Ok(format!("{}\n", self.operation.apply(&operands).shape()?))
    }
}

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    on: OnShapes,
    /// The element type of the operands
    #[arg(long, default_value = "f32")]
    dtype: DType,
    /// Where to compute
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// Prints every stage of the compilation
    #[arg(long)]
    stages: bool,
}

impl Explain {
    pub fn run(&self) -> Outcome {
        let OnShapes { operation, shapes } = &self.on;
        let program = Program::new(|io| {
            let input = |(position, shape): (usize, &Shape)| {
                let dtype = if operation.is_predicate(position) { DType::Bool } else { self.dtype };
                io.input(&format!("operand{position}"), shape, dtype)
            };
            let operands: Vec<Tensor> = shapes.iter().enumerate().map(input).collect();
            io.output("result", operation.apply(&operands).to(&self.device));
        })?;
        let mut shown = true;
        let text = program.explain();
        let lines = text.split_inclusive('\n').filter(|line| {
            if let Some(heading) = line.trim_end().strip_prefix("== ") {
                shown = self.stages || ["arguments ==", "graph ==", "kernels =="].contains(&heading);
            }
            shown
        });
        Ok(lines.collect())
    }
}
