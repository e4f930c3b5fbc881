//! Products in a semiring.

use super::loops::{Code, CompiledNest, Compiler};
use super::{Frame, Needs, Setup};
use crate::ir::Product;

pub(super) struct CompiledProduct {
    nests: Vec<CompiledNest>,
}

impl CompiledProduct {
    pub fn new(product: &Product, setup: &Setup, compiler: &mut Compiler) -> CompiledProduct {
        let whole = product.to_nest();
        let nests = [&whole].into_iter().chain(&product.epilogue).map(|nest| compiler.add(nest, setup));
        CompiledProduct { nests: nests.collect() }
    }

    pub fn needs(&self) -> Needs {
        self.nests.iter().map(CompiledNest::needs).fold(Needs::default(), Needs::max)
    }

    /// # Safety
    ///
    /// `frame` belongs to the verified plan that this was made from, and meets its needs.
    pub unsafe fn run(&self, code: &Code, frame: &Frame) {
        // SAFETY: the caller's promise.
        self.nests.iter().for_each(|nest| unsafe { nest.run(code, frame) });
    }
}
