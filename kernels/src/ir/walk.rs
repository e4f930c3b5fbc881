//! Visiting the parts of a kernel.

use super::{Access, Affine, Indexed, Kernel, Let, Nest, Op, Product, View};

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
        self.visit_indices(&mut |index| *index = index.compose(loops));
    }

    /// Visits every index expression, the limits of loops included.
    pub fn visit_indices(&mut self, visit: &mut dyn FnMut(&mut Affine)) {
        self.loops.iter_mut().flat_map(|each| &mut each.limit).for_each(&mut *visit);
        self.accesses_mut().flat_map(|access| &mut access.index).for_each(&mut *visit);
        self.bounds.iter_mut().for_each(|bound| visit(&mut bound.index));
        for instr in &mut self.term.instrs {
            if let Op::Index(index) = &mut instr.op {
                visit(index);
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
        match &mut self.source {
            Some(source) => source.reads.iter_mut().for_each(|read| visit(&mut read.view, false)),
            None => visit(&mut self.cells.view, gathers),
        }
    }
}

impl Kernel {
    /// The lists of kernels inside this one.
    pub fn bodies(&self) -> Vec<&[Kernel]> {
        match self {
            Kernel::Repeat(repeat) => vec![&repeat.body],
            Kernel::While { body, .. } | Kernel::Let(Let { body, .. }) => vec![body],
            Kernel::If { then, otherwise, .. } => vec![then, otherwise],
            _ => Vec::new(),
        }
    }

    /// The accesses of a nest or a product.
    pub fn accesses_mut(&mut self) -> Vec<&mut Access> {
        match self {
            Kernel::Nest(nest) => nest.accesses_mut().collect(),
            Kernel::Product(product) => {
                let Product { operands, result, epilogue, .. } = &mut **product;
                operands
                    .iter_mut()
                    .chain([result])
                    .chain(epilogue.iter_mut().flat_map(Nest::accesses_mut))
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// Visits each index expression of this kernel, but not of those inside it.
    pub fn visit_own_indices(&mut self, visit: &mut dyn FnMut(&mut Affine)) {
        match self {
            Kernel::Nest(nest) => nest.visit_indices(visit),
            Kernel::Product(product) => {
                let Product { loops, operands, bounds, result, epilogue, .. } = &mut **product;
                loops.iter_mut().flat_map(|each| &mut each.limit).for_each(&mut *visit);
                operands
                    .iter_mut()
                    .chain([result])
                    .flat_map(|access| &mut access.index)
                    .for_each(&mut *visit);
                bounds.iter_mut().for_each(|bound| visit(&mut bound.index));
                epilogue.iter_mut().for_each(|epilogue| epilogue.visit_indices(visit));
            }
            Kernel::Gather(indexed) | Kernel::Scatter(indexed) | Kernel::ScatterAdd(indexed) => {
                let positions = indexed.positions.iter_mut().map(|(_, position)| position);
                let accesses = positions.chain([&mut indexed.table, &mut indexed.cells]);
                accesses.flat_map(|access| &mut access.index).for_each(&mut *visit);
                indexed.source.iter_mut().for_each(|source| source.visit_indices(visit));
            }
            Kernel::Repeat(repeat) => repeat.limit.iter_mut().for_each(visit),
            _ => {}
        }
    }

    /// As [`bodies`](Kernel::bodies).
    pub fn bodies_mut(&mut self) -> Vec<&mut Vec<Kernel>> {
        match self {
            Kernel::Repeat(repeat) => vec![&mut repeat.body],
            Kernel::While { body, .. } | Kernel::Let(Let { body, .. }) => vec![body],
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
            Kernel::Sort(sort) => {
                visit(&mut sort.keys, false);
                [&mut sort.order].into_iter().chain(&mut sort.values).for_each(|result| visit(result, true));
            }
            Kernel::Prefix(super::Prefix { source, result, .. }) => {
                visit(source, false);
                visit(result, true);
            }
            Kernel::Repeat(_) => {}
            Kernel::Let(this) => visit(&mut this.cell, false),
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
