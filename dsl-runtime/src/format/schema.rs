//! What a file holds, as the book's chapter on the format describes it.
//!
//! Every name here is in users' files. Add to them, and give a new field a default, but rename and remove none.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Graph {
    #[serde(default = "first_version")]
    pub version: u32,
    pub inputs: Vec<Input>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Output>,
}

fn first_version() -> u32 {
    1
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub name: String,
    pub dtype: String,
    pub shape: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Output {
    pub name: String,
    pub node: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Node {
    Input(usize),
    Weight {
        index: usize,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shape: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        untyped: bool,
    },
    Operation {
        op: Operation,
        operands: Vec<usize>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Operation {
    Number(String),
    Offsets(String),
    Pointwise(String),
    Cast(String),
    StopGradient,
    Spec(Reduction, Spec),
    Network(Reduction, Spec, Choices),
    Einmap(Spec, Vec<Step>),
    Apply,
    Stack(Kind),
    Primitive(Composite),
    Stretch,
    Reshape,
    Wrap(Vec<usize>),
    Split(Declaration),
    Declare { subject: String, shapes: Vec<Declaration> },
    Like(String),
    Size { label: String, shapes: Vec<Declaration> },
    Basis,
    Jacobian,
    Require(String),
    Print(String),
    Scope,
    Bound(Relation),
    Body { arguments: usize },
    Call(Call),
    Result(usize, Relation),
}

/// How a network is contracted.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Choices {
    pub order: Option<String>,
    pub memory: Option<usize>,
    pub part: [usize; 2],
}

/// With its holes filled.
#[derive(Serialize, Deserialize)]
pub struct Spec(pub String);

/// A spec in which a number is a size.
#[derive(Serialize, Deserialize)]
pub struct Declaration(pub String);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Kind {
    Batch,
    Input,
    Output,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Reduction {
    Einsum,
    OuterSum,
    Einmax,
    Einmin,
    EinmaxFirst,
    EinminFirst,
    Max,
    Min,
    Tropical,
    MinPlus,
    TropicalFirst,
    MinPlusFirst,
    LogEinsum,
    SelectBy,
    Concat,
    Mean,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Relation {
    Same,
    Step,
    Stacked,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Call {
    Grad,
    Vjp { results: usize },
    Jvp { targets: usize },
    Scan { carries: usize },
    WhileLoop,
    Cond,
    Vmap,
    Checkpoint,
    CustomGradient { arguments: usize },
}

/// One of an expression.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Step {
    Cell(usize, String),
    Untyped(usize),
    Number(String),
    Cast(usize, String),
    Call(String, Vec<usize>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Composite {
    Argsort {
        side: Spec,
        count: Option<usize>,
        descending: bool,
    },
    Cholesky(()),
    Compress {
        axis: usize,
        length: usize,
    },
    CrossEntropy {
        probabilities: bool,
    },
    Cumsum {
        side: Spec,
    },
    Definite(()),
    DeriveKey {
        stream: u8,
    },
    Draw(Draw),
    Enumerate {
        shape: String,
        dtype: String,
    },
    Factor(Method),
    Fill {
        shape: String,
    },
    Fit {
        side: Spec,
    },
    Fourier {
        side: Spec,
        direction: Direction,
    },
    InTopK {
        side: Spec,
        count: usize,
    },
    Nearest {
        count: usize,
    },
    Norm {
        spec: Spec,
        order: Order,
    },
    Odds {
        side: Spec,
    },
    Pick {
        side: Spec,
    },
    Position {
        side: Spec,
        label: usize,
    },
    Put {
        spec: Spec,
        add: bool,
        #[serde(default)]
        lenient: bool,
    },
    Reduce {
        spec: Spec,
        combine: Option<Vec<Step>>,
    },
    Slice(Vec<Entry>),
    Softmax {
        side: Spec,
        log: bool,
    },
    SolveTriangular(Triangle),
    Take {
        spec: Spec,
        #[serde(default)]
        lenient: bool,
    },
    Variance {
        spec: Spec,
        sample: bool,
    },
    Winner {
        side: Spec,
        greatest: bool,
    },
    WithSlice(Vec<Entry>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Draw {
    Unit { double: bool },
    Fine,
    Normal { double: bool },
    Gumbel { double: bool },
    Integer { greatest: u64 },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Order {
    L1,
    L2,
    Squares,
}

/// One of a slice.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Entry {
    Range { start: isize, end: Option<isize>, step: isize },
    Index(isize),
    NewAxis,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Triangle {
    Lower,
    Upper,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Direction {
    Forward,
    Inverse,
    FromReal,
    ToReal(usize),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Method {
    Lu,
    Solve,
    Qr,
    Eigh,
    Svd,
}
