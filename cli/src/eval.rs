//! `einfach eval`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use einfach::files::{load_npy, save_npy};
use einfach::prelude::*;

use crate::operation::Operation;
use crate::timing::Timing;
use crate::{Failure, Outcome, output};

#[derive(Args)]
pub struct Eval {
    #[command(flatten)]
    operation: Operation,
    /// One npy file for each operand
    #[arg(value_name = "A.npy", required = true)]
    operands: Vec<PathBuf>,
    /// Where to save the result, in place of printing it
    #[arg(short, long, value_name = "OUT.npy", value_parser = output::of_format("npy"))]
    output: Option<PathBuf>,
    /// The shapes of the operands with their kinds, such as '32|64;64->10'. Without it, the spec decides the kinds
    #[arg(long, value_name = "S;S", value_delimiter = ';')]
    shapes: Option<Vec<Shape>>,
    /// The gradient of the result. Those of the operands go to OUT.grad0.npy, OUT.grad1.npy and so on
    #[arg(long, value_name = "G.npy")]
    grad: Option<PathBuf>,
    #[command(flatten)]
    timing: Timing,
    /// Where to compute
    #[arg(long, default_value = "cpu")]
    device: Device,
}

/// The operands, and the gradient of the result.
type Inputs = (Vec<Tensor>, Option<Tensor>);
/// The result, and the gradient of each operand that has one.
type Outputs = (Tensor, Vec<Option<Tensor>>);

impl Eval {
    pub fn run(&self) -> Outcome {
        let inputs = self.load()?.to(&self.device).eval()?;
        let operation = self.operation.clone();
        self.device.wait()?;
        let started = Instant::now();
        let program = jit(move |inputs: Inputs| compute(&operation, inputs));
        let (outputs, timing) = self.timing.of(started, &self.device, || program.call(inputs.clone()))?;
        Ok(self.deliver(outputs)? + &timing)
    }

    fn load(&self) -> Result<Inputs, Failure> {
        let mut operands = self.operands.iter().map(load_npy).collect::<Result<Vec<_>, _>>()?;
        if let Some(shapes) = &self.shapes {
            if shapes.len() != operands.len() {
                let (shapes, files) = (shapes.len(), operands.len());
                return Err(Failure(format!(
                    "--shapes needs one shape for each file, but has {shapes} for {files}"
                )));
            }
            for ((operand, shape), path) in operands.iter_mut().zip(shapes).zip(&self.operands) {
                *operand = with_kinds(operand, shape, path, "--shapes says")?;
            }
        }
        let Some(path) = &self.grad else { return Ok((operands, None)) };
        let result = self.operation.apply(&operands);
        let (shape, dtype) = (result.shape()?, result.dtype()?);
        if !dtype.is_continuous() {
            return Err(Failure(format!("--grad needs a result of floats, and this one is {dtype}")));
        }
        Ok((operands, Some(with_kinds(&load_npy(path)?, &shape, path, "the result is")?.cast(dtype))))
    }

    fn deliver(&self, (result, gradients): Outputs) -> Outcome {
        let gradients =
            gradients.into_iter().enumerate().filter_map(|(operand, gradient)| Some((operand, gradient?)));
        let Some(path) = &self.output else {
            let gradients = gradients.map(|(operand, gradient)| format!("grad{operand}: {gradient}\n"));
            return Ok(format!("{result}\n{}", gradients.collect::<String>()));
        };
        // The result goes last, so that any failure leaves it as it was.
        for (operand, gradient) in gradients {
            let mut name = path.with_extension("").into_os_string();
            name.push(format!(".grad{operand}.npy"));
            save_npy(name, &gradient)?;
        }
        save_npy(path, &result)?;
        Ok(String::new())
    }
}

fn compute(operation: &Operation, (operands, cotangent): Inputs) -> Outputs {
    let result = operation.apply(&operands);
    let Some(cotangent) = cotangent else { return (result, Vec::new()) };
    let is_target = |position, operand: &Tensor| {
        !operation.is_predicate(position) && operand.dtype().is_ok_and(DType::is_continuous)
    };
    let targets: Vec<Option<Tensor>> = operands
        .into_iter()
        .enumerate()
        .map(|(position, operand)| is_target(position, &operand).then_some(operand))
        .collect();
    let gradients = result.vjp(&targets, &cotangent);
    (result, gradients)
}

/// The contents of the file at `path`, with the kinds of `shape`, which `source` asks for.
fn with_kinds(tensor: &Tensor, shape: &Shape, path: &Path, source: &str) -> Result<Tensor, Failure> {
    let (found, wanted) = (tensor.shape()?, shape.dims());
    if found.dims() != wanted {
        let shape = if wanted.is_empty() { "a scalar".into() } else { format!("`{shape}`") };
        let (path, found) = (path.display(), found.dims());
        return Err(Failure(format!(
            "{path} has the dimensions {found:?}, but {source} {shape}, which has {wanted:?}"
        )));
    }
    Ok(tensor.with_shape(shape))
}
