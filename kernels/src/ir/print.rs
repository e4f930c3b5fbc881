//! The text form of the kernel IR.

use std::fmt::{self, Display, Formatter};

use super::{Access, Affine, Bound, Indexed, Kernel, Loop, Nest, Op, Place, Plan, Term, Val, Var, View};

/// The items with commas between them, as every listing prints them.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn lowercase(name: impl fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

impl Display for Var {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Var::Loop(index) => write!(f, "i{index}"),
            Var::Counter(depth) => write!(f, "r{depth}"),
        }
    }
}

impl Display for Affine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (position, &(var, coefficient)) in self.terms().iter().enumerate() {
            let sign = if coefficient < 0 { "-" } else { ["", "+"][position.min(1)] };
            match coefficient.unsigned_abs() {
                1 => write!(f, "{sign}{var}")?,
                factor => write!(f, "{sign}{factor}*{var}")?,
            }
        }
        match (self.terms(), self.offset) {
            ([], offset) => write!(f, "{offset}"),
            (_, 0) => Ok(()),
            (_, offset) => write!(f, "{offset:+}"),
        }
    }
}

impl Display for Bound {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "0 <= {} < {}", self.index, self.size)
    }
}

impl Display for View {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.place {
            Place::Input(index) => write!(f, "in{index}"),
            Place::Output(index) => write!(f, "out{index}"),
            Place::Workspace => write!(f, "work@{}", self.start),
            Place::Scratch => write!(f, "tile@{}", self.start),
        }
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.view, list(&self.index))
    }
}

impl Term {
    /// The text of one step, given the text of each read.
    pub fn describe(&self, value: Val, read: impl Fn(usize) -> String) -> String {
        let op = self.op(value);
        let name = match op {
            Op::Read(index) => return read(*index),
            Op::Lookup { read: index, axis, .. } => format!("{} with axis {axis} at ", read(*index)),
            Op::Const(scalar) => return scalar.to_string(),
            Op::Index(index) => return index.to_string(),
            Op::Unary(op, _) => lowercase(op),
            Op::Binary(op, ..) => lowercase(op),
            Op::Compare(op, ..) => lowercase(op),
            Op::Fma(..) => "fma".into(),
            Op::Select(..) => "select".into(),
            Op::Cast(_) => self.dtype(value).to_string(),
            Op::Bitcast(_) => format!("bits_as_{}", self.dtype(value)),
        };
        let operand = |value: Val| self.as_const(value).map_or(format!("v{}", value.0), |c| c.to_string());
        format!("{name}({})", list(op.operands().map(operand)))
    }
}

fn loops(loops: &[Loop], kept: usize, bounds: &[Bound]) -> String {
    let each = |(index, this): (usize, &Loop)| match &this.limit {
        Some(limit) => format!("i{index}<min({}, {limit})", this.extent),
        None => format!("i{index}<{}", this.extent),
    };
    let mut text = list(loops.iter().enumerate().take(kept).map(each));
    if kept < loops.len() {
        text = format!("{text} folding {}", list(loops.iter().enumerate().skip(kept).map(each)));
    }
    if !bounds.is_empty() {
        text = format!("{text} where {}", list(bounds));
    }
    text.trim_start().into()
}

fn steps(f: &mut Formatter<'_>, nest: &Nest, pad: &str) -> fmt::Result {
    for value in (0..nest.term.instrs.len()).map(Val) {
        if nest.term.as_const(value).is_none() || nest.stores.iter().any(|store| store.value == value) {
            let step = nest.term.describe(value, |read| nest.reads[read].to_string());
            writeln!(f, "{pad}  v{} = {step}", value.0)?;
        }
    }
    Ok(())
}

fn nest(f: &mut Formatter<'_>, nest: &Nest, pad: &str) -> fmt::Result {
    steps(f, nest, pad)?;
    nest.stores.iter().try_for_each(|store| {
        let fold = store.fold.map_or(String::new(), |fold| lowercase(fold) + " ");
        let sign = if store.accumulate { "<<=" } else { "=" };
        writeln!(f, "{pad}  {} {sign} {fold}v{}", store.access, store.value.0)
    })
}

fn indexed(this: &Indexed) -> String {
    let positions = list(this.positions.iter().map(|(axis, access)| format!("axis {axis} at {access}")));
    let computed = this.source.iter().flat_map(|source| &source.stores).next();
    let cells = computed.map_or_else(|| this.cells.to_string(), |store| format!("v{}", store.value.0));
    format!("{}: cells {cells}, table {}, {positions}", list(&this.loops), this.table)
}

impl Kernel {
    /// One line that says what kind of kernel this is, and how large.
    pub fn title(&self) -> String {
        match self {
            Kernel::Nest(this) => format!("loops {}", loops(&this.loops, this.kept, &this.bounds)),
            Kernel::Product(this) => format!("product {}", loops(&this.loops, this.kept, &this.bounds)),
            Kernel::Gather(this) => format!("gather {}", indexed(this)),
            Kernel::Scatter(this) => format!("scatter {}", indexed(this)),
            Kernel::ScatterAdd(this) => format!("scatter-add {}", indexed(this)),
            Kernel::Sort(this) => {
                let results = list([&this.order].into_iter().chain(&this.values));
                format!("sort {} of {:?} into {results}", this.keys, this.keys.dims)
            }
            Kernel::Prefix(this) => {
                format!("running sum {} of {:?} into {}", this.source, this.source.dims, this.result)
            }
            Kernel::Repeat(this) => {
                let count = this
                    .limit
                    .as_ref()
                    .map_or(this.count.to_string(), |limit| format!("min({}, {limit})", this.count));
                format!("repeat {count}{}", if this.parallel { " in parallel" } else { "" })
            }
            Kernel::Let(this) => format!("let a counter below {} be {}", this.count, this.cell),
            Kernel::If { flag, .. } => format!("if {flag}"),
            Kernel::While { flag, .. } => format!("while {flag}"),
            Kernel::Host(this) => {
                format!("host {:?}({}) into {}", this.name, list(&this.inputs), list(&this.outputs))
            }
        }
    }

    /// `remarks` has the end of each kernel's first line, in turn.
    fn print(&self, f: &mut Formatter<'_>, pad: &str, remarks: &mut Remarks) -> fmt::Result {
        writeln!(f, "{pad}{}{}", self.title(), remarks.next().unwrap_or_default())?;
        let inner = format!("{pad}  ");
        let mut block = |f: &mut Formatter<'_>, body: &[Kernel]| {
            body.iter().try_for_each(|kernel| kernel.print(f, &inner, remarks))
        };
        match self {
            Kernel::Nest(this) => nest(f, this, pad),
            Kernel::Product(this) => {
                let ([a, b], fold) = (&this.operands, lowercase(this.fold));
                let times = if this.fold == super::Fold::Sum { '*' } else { '+' };
                let sign = if this.accumulate { "<<=" } else { "=" };
                writeln!(f, "{inner}{} {sign} {fold} {a} {times} {b}", this.result)?;
                this.epilogue.iter().try_for_each(|epilogue| nest(f, epilogue, pad))
            }
            Kernel::Scatter(this) | Kernel::ScatterAdd(this) => {
                this.source.iter().try_for_each(|source| steps(f, source, pad))
            }
            Kernel::If { then, otherwise, .. } => {
                block(f, then)?;
                writeln!(f, "{pad}else")?;
                block(f, otherwise)
            }
            _ => self.bodies().into_iter().try_for_each(|body| block(f, body)),
        }
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.print(f, "", &mut std::iter::empty())
    }
}

type Remarks<'a> = dyn Iterator<Item = String> + 'a;

impl Plan {
    /// The listing, with one of `remarks` after the first line of each kernel.
    pub fn annotated(&self, remarks: Vec<String>) -> impl Display {
        fmt::from_fn(move |f| {
            let remarks = &mut remarks.iter().cloned();
            self.kernels.iter().try_for_each(|kernel| kernel.print(f, "", remarks))?;
            writeln!(f, "workspace: {} bytes, and {} for each thread's tiles", self.workspace, self.scratch)
        })
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.annotated(Vec::new()).fmt(f)
    }
}
