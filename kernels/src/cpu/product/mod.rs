//! Products in a semiring, with any loops and any index maps, on one microkernel.
//!
//! | File | Its job |
//! |---|---|
//! | [`regions`], [`guards`], [`clip`] | Leave boxes of points without conditions |
//! | [`roles`], [`walk`], [`layout`], [`cost`] | See a box as a batch of matrix products, and choose what is packed |
//! | [`blocked`], [`transfer`], [`epilogue`] | Put the nests around it |
//! | [`symmetry`] | Tell where half of the result will do |
//! | [`driver`] | Cut it into tasks for the threads |
//! | [`block`], [`pack`], [`patch`] | Pack a block, and multiply it |
//! | [`machine`], [`vector`], `pairs`, `quads` | Make those for each instruction set |
//!
//! Whatever is not the product itself, such as padding or adding up partial results, is a nest for the fused loops.
//! So is a product that has too few rows, columns or terms to fill a patch.

mod block;
mod blocked;
mod clip;
mod cost;
mod driver;
mod epilogue;
mod guards;
mod layout;
mod machine;
mod pack;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod pairs;
mod patch;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod quads;
mod regions;
mod roles;
mod symmetry;
mod transfer;
mod vector;
mod walk;

use self::blocked::Blocked;
use super::loops::{Code, CompiledNest, Compiler};
use super::{Frame, Needs, Setup};
use crate::ir::{Affine, Fold, Loop, Product};

pub(super) struct CompiledProduct {
    regions: Vec<Region>,
    /// Unless the one region runs it block by block.
    epilogue: Option<CompiledNest>,
}

struct Region {
    blocked: Option<Blocked>,
    /// The same work, where patches cannot always do it.
    looped: Option<CompiledNest>,
}

impl CompiledProduct {
    pub fn new(product: &Product, setup: &Setup, compiler: &mut Compiler) -> CompiledProduct {
        let region = |part: Product| {
            let part = without_single_loops(part);
            let blocked = Blocked::new(&part, setup, compiler);
            let always_blocked = blocked.is_some() && part.fold == Fold::Sum;
            Region { blocked, looped: (!always_blocked).then(|| compiler.add(&part.to_nest(), setup)) }
        };
        let parts = regions::cut(product, setup.counters).unwrap_or_else(|| vec![product.clone()]);
        let regions: Vec<Region> = parts.into_iter().map(region).collect();
        let by_blocks = regions.iter().flat_map(|region| &region.blocked).any(Blocked::runs_epilogue);
        let epilogue = product.epilogue.as_ref().filter(|_| !by_blocks).map(|nest| compiler.add(nest, setup));
        CompiledProduct { regions, epilogue }
    }

    pub fn needs(&self) -> Needs {
        let blocked = self.regions.iter().flat_map(|region| &region.blocked).map(Blocked::needs);
        let nests = self.regions.iter().flat_map(|region| &region.looped).chain(&self.epilogue);
        blocked.chain(nests.map(CompiledNest::needs)).fold(Needs::default(), Needs::max)
    }

    /// # Safety
    ///
    /// `frame` belongs to the verified plan that this was made from, and meets its needs.
    pub unsafe fn run(&self, code: &Code, frame: &Frame) {
        // SAFETY: the caller's promise.
        unsafe {
            for Region { blocked, looped } in &self.regions {
                match blocked {
                    Some(blocked) if blocked.no_term_is_nan(code, frame) => blocked.run(code, frame),
                    _ => looped.iter().for_each(|nest| nest.run(code, frame)),
                }
            }
            self.epilogue.iter().for_each(|nest| nest.run(code, frame));
        }
    }
}

/// The product with 0 in place of each loop that runs just once.
fn without_single_loops(product: Product) -> Product {
    let position = |(index, each): (usize, &Loop)| match each {
        Loop { extent: 1, limit: None } => Affine::default(),
        _ => Affine::of_loop(index),
    };
    let positions: Vec<Affine> = product.loops.iter().enumerate().map(position).collect();
    substitute(product, &positions)
}

/// The product with `positions[i]` in place of loop `i`. The epilogue is left as it is.
fn substitute(mut product: Product, positions: &[Affine]) -> Product {
    let indices =
        product.operands.iter_mut().chain([&mut product.result]).flat_map(|access| &mut access.index);
    for index in indices.chain(product.bounds.iter_mut().map(|bound| &mut bound.index)) {
        *index = index.compose(positions);
    }
    product
}
