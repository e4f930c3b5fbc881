//! stub
#![allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub offset: usize,
    pub strides: Vec<i64>,
}
#[derive(Default)]
pub enum Target {
    #[default]
    Cpu,
    Gpu,
}
#[derive(Default)]
pub struct Options {
    pub optimize: bool,
    pub target: Target,
    pub donated: Vec<bool>,
    pub input_layouts: Vec<Option<Layout>>,
    pub output_layouts: Vec<Option<Layout>>,
}
pub struct Compiled {
    pub plan: einfach_kernels::ir::Plan,
    pub in_place: Vec<Option<usize>>,
}
#[derive(Default)]
pub struct Trace {
    pub stages: Vec<(&'static str, String)>,
}
impl Trace {
    pub fn recording() -> Trace {
        Trace::default()
    }
}
pub fn compile(_: &crate::graph::Graph, _: &Options, _: &mut Trace) -> Compiled {
    unimplemented!()
}
