//! Looking into a program: its stages as text, its graph as a picture, and the cost of its kernels.

use std::fmt::{self, Write};
use std::time::Duration;

use einfach_kernels::KernelProfile;
use einfach_shape_inference::Shape;

use super::{Direction, Program, choices};
use crate::run::plan;
use crate::tensor::Listing;
use crate::tensor::solve;
use crate::{Result, Tensor};
use einfach_compiler::Trace;

const COMPILED: &str = "the graph was compiled";

impl Program {
    /// Each stage of the compilation, from the tensors with their solved shapes to the kernels, each with the time
    /// that it is expected to take. The text is for people, and may change between versions.
    pub fn explain(&self) -> String {
        let (_, graph, options) = &self.source;
        let mut trace = Trace::recording();
        plan(graph, self.executable.device(), options, choices(self.inputs, &self.weights), &mut trace)
            .expect(COMPILED);
        trace.stages.push(("kernels", self.executable.explain().expect(COMPILED)));
        let arguments: String = self.arguments.iter().map(|argument| format!("{argument}\n")).collect();
        let own = [
            ("arguments", arguments),
            ("tensors", self.with_listing(|listing, shapes| listing.print(shapes))),
        ];
        let stages = own
            .into_iter()
            .chain(trace.stages)
            .map(|(name, text)| format!("== {name} ==\n{}\n", text.trim_end()));
        stages.collect::<Vec<_>>().join("\n")
    }

    /// The graph of tensors in Graphviz's DOT language.
    pub fn graphviz(&self) -> String {
        self.with_listing(|listing, shapes| {
            let mut dot = "digraph program {\n  node [shape=box, fontname=monospace];\n".to_owned();
            let mut line =
                |line: fmt::Arguments| writeln!(dot, "  {line};").expect("a String takes any text");
            for (at, tensor) in listing.tensors.iter().enumerate() {
                let input =
                    self.stand_ins.iter().position(|input| input.node().serial == tensor.node().serial);
                let title = input
                    .map_or_else(|| listing.describe(at), |input| self.arguments[input].name().to_owned());
                let style = if input.is_some() { ", shape=ellipse" } else { "" };
                line(format_args!(
                    "t{at} [label=\"{}\\n{}[{}]\"{style}]",
                    escape(&title),
                    tensor.ty().dtype(),
                    shapes[at]
                ));
                let (operands, operation) = (listing.operands(at), tensor.operation());
                for (position, operand) in operands.iter().enumerate() {
                    let gives_shape_alone = !operation.reads(operands.len()).contains(&position);
                    line(format_args!(
                        "t{operand} -> t{at}{}",
                        if gives_shape_alone { " [style=dotted]" } else { "" }
                    ));
                }
            }
            for (position, (output, root)) in
                self.listed(Direction::Output).iter().zip(&listing.roots).enumerate()
            {
                line(format_args!("out{position} [label=\"{}\", shape=ellipse]", escape(output.name())));
                line(format_args!("t{root} -> out{position}"));
            }
            dot + "}\n"
        })
    }

    /// Runs twice, and measures each kernel of the second run.
    ///
    /// # Errors
    /// As for [`call`](Program::call).
    #[track_caller]
    pub fn profile(&self, inputs: &[(&str, Tensor)]) -> Result<Profile> {
        let ((inputs, mut outputs), mut workspace) = (self.buffers(inputs)?, self.workspace()?.0);
        let inputs = || inputs.iter().map(|data| &*data.buffer);
        let at = std::panic::Location::caller();
        self.executable
            .run(inputs(), &mut outputs, &mut workspace)
            .map_err(|error| self.sites.blame(error, at))?;
        Ok(Profile(self.executable.profile(inputs(), &mut outputs, &mut workspace)?))
    }

    fn with_listing(&self, show: impl FnOnce(&Listing, &[Shape]) -> String) -> String {
        let listing = Listing::of_values(&self.source.0).expect(COMPILED);
        show(&listing, &solve::shapes(&listing).expect(COMPILED))
    }
}

/// Text as it stands between the quotes of a DOT label, where backslashes and entities have meanings.
fn escape(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '\\' | '"' => format!("\\{character}"),
        '&' => "&amp;".to_owned(),
        _ if character.is_control() => " ".to_owned(),
        _ => character.to_string(),
    });
    escaped.collect()
}

/// The time, arithmetic and memory traffic of each kernel in one run of a [`Program`], and the time that the
/// compiler expected. It prints as a table.
#[derive(Clone, Debug)]
pub struct Profile(Vec<KernelProfile>);

impl Profile {
    /// The kernels in the order of the last stage of [`Program::explain`], each loop before its body.
    pub fn kernels(&self) -> &[KernelProfile] {
        &self.0
    }

    /// The time of the whole run.
    pub fn time(&self) -> Duration {
        self.0.iter().filter(|kernel| kernel.depth == 0).map(|kernel| kernel.time).sum()
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{:>11} {:>11} {:>7} {:>9} {:>12} {:>7}  kernel",
            "µs", "expected", "calls", "GFLOP/s", "bytes", "GB/s"
        )?;
        for KernelProfile { title, depth, calls, time, flops, bytes, estimate, .. } in &self.0 {
            let [speed, traffic] =
                [flops, bytes].map(|&amount| amount as f64 / time.as_nanos().max(1) as f64);
            let [micros, expected] = [time, estimate].map(|time| time.as_secs_f64() * 1e6);
            let indent = "  ".repeat(*depth);
            writeln!(
                f,
                "{micros:>11.1} {expected:>11.1} {calls:>7} {speed:>9.1} {bytes:>12} {traffic:>7.1}  {indent}{title}"
            )?;
        }
        write!(f, "{:>11.1} in all", self.time().as_secs_f64() * 1e6)
    }
}
