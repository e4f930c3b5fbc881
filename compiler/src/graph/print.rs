//! The text form of a graph.

use std::fmt::{self, Display, Formatter};

use einfach_kernels::ir::{self, Affine, Val, list};

use super::{Call, Contraction, Graph, Id, Primitive, cells};

impl Display for Id {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

fn table_index(index: &[Option<Affine>]) -> String {
    list(index.iter().map(|axis| axis.as_ref().map_or("_".into(), Affine::to_string)))
}

fn contraction(this: &Contraction, inputs: &[Id]) -> String {
    let step =
        |value| this.term.describe(value, |read| format!("{}[{}]", inputs[read], list(&this.reads[read])));
    let shown = |&value: &Val| value == this.value || !matches!(this.term.op(value), ir::Op::Const(_));
    let steps = (0..this.term.instrs.len())
        .map(Val)
        .filter(shown)
        .map(|value| format!("v{} = {}", value.0, step(value)));
    let loops = list(this.loops.iter().enumerate().map(|(index, extent)| format!("i{index}<{extent}")));
    let bounds =
        if this.bounds.is_empty() { String::new() } else { format!(" where {}", list(&this.bounds)) };
    let (fold, steps) = (format!("{:?}", this.fold).to_lowercase(), steps.collect::<Vec<_>>().join("; "));
    format!("[{}] {fold} v{} over ({loops}){bounds} {{ {steps} }}", list(&this.write), this.value.0)
}

impl Graph {
    /// What a node computes, in one line.
    fn describe(&self, id: Id) -> String {
        let node = self.node(id);
        let name = match &node.primitive {
            Primitive::Contract(this) => return contraction(this, &node.inputs),
            Primitive::Input => {
                // The inputs are nearly always the first nodes.
                let is_in_place = self.inputs.get(id.0) == Some(&id);
                let number = if is_in_place {
                    id.0
                } else {
                    self.inputs.iter().take_while(|&&input| input != id).count()
                };
                return format!("input {number}");
            }
            Primitive::Reshape => "reshape".into(),
            Primitive::StopGradient => "stop_gradient".into(),
            Primitive::Barrier => "barrier".into(),
            Primitive::Check(check) => format!("check {:?}", check.message),
            Primitive::Gather(index) => format!("gather[{}]", table_index(index)),
            Primitive::Scatter { index, add } => {
                format!("scatter{}[{}]", if *add { "_add" } else { "" }, table_index(index))
            }
            Primitive::Argsort { descending } => {
                format!("argsort{}", if *descending { "_descending" } else { "" })
            }
            Primitive::Prefix { axis, reverse } => {
                format!("running sum along {axis}{}", if *reverse { " reversed" } else { "" })
            }
            Primitive::Fourier(fourier) => {
                let way = if fourier.is_backward { "backward" } else { "forward" };
                format!("{way} transform of {} along {}", fourier.length, fourier.axis)
            }
            Primitive::Result(index) => format!("result {index}"),
            Primitive::Call(call) => match &**call {
                Call::Scan { steps, .. } => format!("scan {steps}"),
                Call::While { .. } => "while".into(),
                Call::Cond { .. } => "cond".into(),
                Call::Function { .. } => "call".into(),
                Call::Host(host) => format!("host {:?}", host.name),
            },
        };
        format!("{name}({})", list(&node.inputs))
    }
}

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (uses, mut points) = (self.uses(), 0usize);
        for id in self.ids().filter(|id| uses[id.0] > 0) {
            let node = self.node(id);
            if let Primitive::Call(call) = &node.primitive {
                writeln!(f, "{id} = {}", self.describe(id))?;
                for body in call.bodies() {
                    body.to_string().lines().try_for_each(|line| writeln!(f, "    {line}"))?;
                }
            } else {
                writeln!(f, "{id}: {}[{}] = {}", node.dtype, list(&node.dims), self.describe(id))?;
            }
            points = points
                .saturating_add(self.contraction(id).map_or(0, |contraction| cells(&contraction.loops)));
        }
        writeln!(f, "return {}, at a cost of {points} terms", list(&self.outputs))
    }
}
