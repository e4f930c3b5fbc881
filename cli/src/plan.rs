//! `einfach shape` and `einfach explain`, which need no data.

use clap::{Args, ValueEnum};
use einfach::prelude::*;
use einfach::{Program, network};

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
    /// Prints only the order: its steps, its path for --order, or its tree in Graphviz's DOT language
    #[arg(long, value_enum, conflicts_with = "stages")]
    only: Option<Only>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Only {
    Steps,
    Order,
    Tree,
}

impl Explain {
    pub fn run(&self) -> Outcome {
        let OnShapes { operation, shapes } = &self.on;
        let operands: Vec<Tensor> = shapes.iter().map(|shape| zeros(shape, self.dtype)).collect();
        let order = network::explain(&operation.apply(&operands));
        match self.only {
            Some(Only::Steps) => return Ok(format!("{}\n", order?)),
            Some(Only::Order) => return Ok(format!("{}\n", order?.order())),
            Some(Only::Tree) => return Ok(order?.graphviz()),
            None => {}
        }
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
        // An operation that has no order is explained all the same, and one operand needs none.
        let order = order.ok().filter(|_| shapes.len() > 1).map(|order| format!("== order ==\n{order}\n\n"));
        Ok(order.unwrap_or_default() + &lines.collect::<String>())
    }
}
