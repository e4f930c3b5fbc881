//! Visiting the parts of a kernel.

use super::{Access, Affine, Indexed, Kernel, Nest, Op, View};

impl Nest {
    /// Every read, then every store.
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.reads.iter().chain(self.stores.iter().map(|store| &store.access))
    }

    /// As [`accesses`](Nest::accesses).
    pub fn accesses_mut(&mut self) -> impl Iterator<Item = &mut Access> {
        self.reads.iter_mut().chain(self.stores.iter_mut().map(|store| &mut store.access))
    }

    /// Replaces loop `i` by `loops[i]` in every index expression.
    pub fn compose(&mut self, loops: &[Affine]) {
        let compose = |index: &mut Affine| *index = index.compose(loops);
        self.accesses_mut().flat_map(|access| &mut access.index).for_each(compose);
        self.bounds.iter_mut().for_each(|bound| compose(&mut bound.index));
        for instr in &mut self.term.instrs {
            if let Op::Index(index) = &mut instr.op {
                compose(index);
            }
        }
    }

    fn visit_views(&mut self, visit: &mut dyn FnMut(&mut View, bool)) {
        self.reads.iter_mut().for_each(|read| visit(&mut read.view, false));
        self.stores.iter_mut().for_each(|store| visit(&mut store.access.view, true));
    }
}

impl Indexed {
    fn visit_views(&mut self, gathers: bool, visit: &mut dyn FnMut(&mut View, bool)) {
        self.positions.iter_mut().for_each(|(_, position)| visit(&mut position.view, false));
        visit(&mut self.table.view, !gathers);
        visit(&mut self.cells.view, gathers);
    }
}

impl Kernel {
    /// The lists of kernels inside this one.
    pub fn bodies_mut(&mut self) -> Vec<&mut Vec<Kernel>> {
        match self {
            Kernel::Repeat(repeat) => vec![&mut repeat.body],
            Kernel::While { body, .. } => vec![body],
            Kernel::If { then, otherwise, .. } => vec![then, otherwise],
            _ => Vec::new(),
        }
    }

    /// Visits each view of this kernel, but not of those inside it, and tells whether it is written.
    pub fn visit_own_views(&mut self, visit: &mut dyn FnMut(&mut View, bool)) {
        match self {
            Kernel::Nest(nest) => nest.visit_views(visit),
            Kernel::Product(product) => {
                product.operands.iter_mut().for_each(|operand| visit(&mut operand.view, false));
                visit(&mut product.result.view, true);
                product.epilogue.iter_mut().for_each(|epilogue| epilogue.visit_views(visit));
            }
            Kernel::Gather(indexed) => indexed.visit_views(true, visit),
            Kernel::Scatter(indexed) | Kernel::ScatterAdd(indexed) => indexed.visit_views(false, visit),
            Kernel::Sort(super::Sort { keys: source, order: result, .. })
            | Kernel::Prefix(super::Prefix { source, result, .. }) => {
                visit(source, false);
                visit(result, true);
            }
            Kernel::Repeat(_) => {}
            Kernel::If { flag, .. } | Kernel::While { flag, .. } => visit(flag, false),
            Kernel::Host(host) => {
                host.inputs.iter_mut().for_each(|input| visit(input, false));
                host.outputs.iter_mut().for_each(|output| visit(output, true));
            }
        }
    }

    /// Visits each view of this kernel and of those inside it, and tells whether it is written.
    pub fn visit_views(&mut self, visit: &mut dyn FnMut(&mut View, bool)) {
        self.visit_own_views(visit);
        self.bodies_mut().into_iter().flatten().for_each(|kernel| kernel.visit_views(visit));
    }
}
