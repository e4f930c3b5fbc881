//! Finds the loops that need only run where a mask lets something through.
//!
//! Where a mask is shut a term is constant, and so is much that follows from it: −∞ stays −∞ under a shift, its
//! exponential is 0, and 0 stays 0 in a product. If nothing else from there reaches a result, loops can skip it.
//! This takes the unknown values beside the mask to be finite, so a NaN there spreads less far than it could.
//!
//! `mask` finds the masks of a nest, `narrow` the loops that they bound, and `window` makes the kernels that compute
//! the bounds while the plan runs, by the interval arithmetic of `interval`.

mod interval;
mod mask;
mod narrow;
mod window;

use einfach_kernels::Sorting;
use einfach_kernels::cost::Machine;
use einfach_kernels::ir::{Loop, View};

use self::mask::Mask;
pub use self::narrow::Narrowing;
pub use self::window::Sites;
use super::chain::Member;

/// How many times more a window must be able to save than it costs.
const LEAST_GAIN: f64 = 8.0;

/// Loops that may skip all but a window of their range, and the masks that say where it is.
pub struct Skip {
    pub narrowing: Narrowing,
    /// What each of those loops is.
    pub column: Loop,
    masks: Vec<Mask>,
}

/// The kernels that are searched. `None` stands for one that is no nest or product.
pub struct Search<'a> {
    pub members: &'a [Option<Member>],
    /// Whether the members are all that reads a buffer.
    pub is_local: &'a dyn Fn(&View) -> bool,
    /// Whether a result may be filled ahead with the constant that it has outside the window.
    pub may_fill: bool,
    pub machine: &'a Machine,
}

impl Search<'_> {
    /// What the masks of the member `seed` let the members skip, along the longest loop that they can.
    pub fn skip(&self, seed: usize, accepts: impl Fn(&Narrowing) -> bool) -> Option<Skip> {
        let nest = &self.members[seed].as_ref()?.nest;
        let mut masks = Mask::all_of(nest);
        masks.order_by(|(column, _)| {
            (std::cmp::Reverse(nest.loops[*column].extent), std::cmp::Reverse(*column))
        });
        masks.chunk_by(|a, b| a.0 == b.0).find_map(|masks| {
            let narrowings = masks.iter().filter_map(|(_, mask)| Some((self.narrow(mask)?, mask)));
            let narrowings: Vec<_> = narrowings.filter(|(narrowing, _)| accepts(narrowing)).collect();
            let saving = |narrowing: &Narrowing| {
                let members = narrowing.loops.iter().filter_map(|&(member, _)| self.members[member].as_ref());
                members.map(|member| self.machine.time(&member.clone().into_kernel())).sum::<f64>()
            };
            let (widest, _) = narrowings.iter().max_by(|a, b| saving(&a.0).total_cmp(&saving(&b.0)))?;
            let alike = narrowings.iter().filter(|(narrowing, _)| narrowing == widest);
            let (narrowing, column) = (widest.clone(), nest.loops[masks[0].0].clone());
            let skip = Skip { narrowing, column, masks: alike.map(|(_, mask)| (*mask).clone()).collect() };
            (LEAST_GAIN * skip.time(self.machine) < saving(widest)).then_some(skip)
        })
    }
}

impl Skip {
    /// The buffers that the masks are made from.
    pub fn sources(&self) -> impl Iterator<Item = &View> {
        self.masks.iter().flat_map(|mask| &mask.nest.reads).map(|read| &read.view)
    }
}
