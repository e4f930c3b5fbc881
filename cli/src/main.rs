//! The `einfach` command: tries a spec without writing a program.

mod eval;
mod operation;
mod output;
mod plan;
mod saved;
mod timing;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tries einfach's specs on shapes and on NumPy files, and runs saved programs and ONNX models.
#[derive(Parser)]
#[command(name = "einfach", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Prints the shape of a result
    #[command(after_help = "Example: einfach shape 'b|i; i->o => b|o' '32|64' '64->10'")]
    Shape(plan::OnShapes),
    /// Computes a result, and its gradients, from npy files
    #[command(after_help = "Example: einfach eval 'ij;jk=>ik' a.npy b.npy -o c.npy")]
    Eval(eval::Eval),
    /// Prints the contraction order, its cost, and the kernels
    #[command(after_help = "Example: einfach explain 'ij;jk;kl=>il' 512,32 32,512 512,32")]
    Explain(plan::Explain),
    /// Lists the inputs and outputs of a saved program or an ONNX model, or the settings and tensors of a GGUF file
    Inspect(saved::Inspect),
    /// Runs a saved program or an ONNX model on npy files
    #[command(after_help = "Example: einfach run model.safetensors x=images.npy -o out.safetensors")]
    Run(saved::Run),
    /// Lists the devices that --device takes, with their features
    Devices,
}

/// What went wrong, as the user reads it.
struct Failure(String);

/// Leaves out the place in this program's source, which says nothing to its user.
impl From<einfach::Error> for Failure {
    fn from(error: einfach::Error) -> Failure {
        Failure(error.message())
    }
}

/// The text that a command prints.
type Outcome = Result<String, Failure>;

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Shape(command) => command.shape(),
        Command::Eval(command) => command.run(),
        Command::Explain(command) => command.run(),
        Command::Inspect(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Devices => Ok(devices()),
    };
    let printed = outcome.and_then(|text| match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure(format!("cannot print: {error}")))
        }
        _ => Ok(()),
    });
    let Err(Failure(message)) = printed else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "error: {message}");
    ExitCode::FAILURE
}

/// A machine without Vulkan is not at fault, so the reason is part of the list.
fn devices() -> String {
    let vulkan = match einfach::Device::describe_vulkan() {
        Ok(devices) if devices.is_empty() => "no Vulkan device".into(),
        Ok(devices) => devices.join("\n"),
        Err(cause) => format!("no Vulkan device: {}", cause.message()),
    };
    format!("cpu\n{vulkan}\n")
}
