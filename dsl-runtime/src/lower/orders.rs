//! The order of a contraction of many operands: the user's, or one that is searched for once.

use std::sync::Arc;

use einfach_compiler::graph::{Semiring, Space, Ties};
use einfach_compiler::order::{Bounds, Found, Network, Order};
use einfach_kernels::DType;
use einfach_shape_inference::Shape;
use einfach_shape_inference::limits::MAX_CELLS;

use super::space;
use crate::memo::Cache;
use crate::tensor::{Choices, Listing, Operation, Reduction};
use crate::{Error, ErrorKind, Result};

/// The bound on the memory of a contraction's intermediates, unless the user sets one.
const DEFAULT_BYTES: usize = 1 << 31;

/// The searches so far, weighed by their operands.
static FOUND: Cache<(Network, Bounds), Arc<Found>> = Cache::new(1 << 17);

/// The semiring of an operation whose operands may be joined in any order.
pub(crate) fn semiring_of(reduction: Reduction) -> Option<Semiring> {
    Some(match reduction {
        Reduction::Einsum => Semiring::SumProduct,
        Reduction::Einmax | Reduction::Tropical => Semiring::Max(Ties::All),
        Reduction::Einmin | Reduction::MinPlus => Semiring::Min(Ties::All),
        Reduction::EinmaxFirst | Reduction::TropicalFirst => Semiring::Max(Ties::First),
        Reduction::EinminFirst | Reduction::MinPlusFirst => Semiring::Min(Ties::First),
        Reduction::Max => Semiring::Max(Ties::Shared),
        Reduction::Min => Semiring::Min(Ties::Shared),
        Reduction::LogEinsum => Semiring::LogSumExp,
        Reduction::OuterSum | Reduction::SelectBy | Reduction::Concat | Reduction::Mean => return None,
    })
}

/// A contraction's network, and the order in which it is computed.
pub(crate) struct Ordered {
    pub network: Network,
    pub found: Arc<Found>,
}

impl Ordered {
    /// That of a listed tensor, if it is a contraction in a semiring.
    pub fn of(listing: &Listing, shapes: &[Shape], at: usize) -> Result<Option<Ordered>> {
        let tensor = listing.tensors[at];
        let Operation::Spec(reduction, spec, choices) = tensor.operation() else { return Ok(None) };
        let Some(semiring) = semiring_of(*reduction) else { return Ok(None) };
        let operands: Vec<&Shape> = listing.operands(at).iter().map(|&operand| &shapes[operand]).collect();
        let space = space(&spec.resolve_to(&operands, &shapes[at])?.space()?, shapes[at].dims());
        Ordered::new(semiring, &space, &operands, tensor.ty().held(), choices.as_deref()).map(Some)
    }

    pub(super) fn new(
        semiring: Semiring,
        space: &Space,
        operands: &[&Shape],
        dtype: DType,
        choices: Option<&Choices>,
    ) -> Result<Ordered> {
        let network = space.network(operands.iter().map(|shape| shape.dims()));
        let Choices { order, bytes, part } = choices.unwrap_or(&Choices::DEFAULT);
        // Kernels need room of their own, a max counts its ties, and a log-sum-exp is several steps.
        let half_copies = match semiring {
            Semiring::SumProduct | Semiring::OuterSum => 3,
            Semiring::Max(_) | Semiring::Min(_) => 6,
            Semiring::LogSumExp => 10,
        };
        let bounds = Bounds {
            cells: bytes.unwrap_or(DEFAULT_BYTES) / (half_copies * dtype.arithmetic().size()) * 2,
            is_firm: bytes.is_some(),
            parts: part.count,
        };
        let found = match order {
            Some(order) => Arc::new(network.bounded(checked(order, &network)?, bounds)),
            None => searched(&network, bounds),
        };
        let largest = network.steps(&found.order).iter().map(|step| step.cells).fold(0.0, f64::max);
        if largest > MAX_CELLS as f64 {
            let message = format!(
                "in an intermediate: a tensor has at most 2^{} cells, and this network needs one of 2^{:.0} even in slices",
                MAX_CELLS.ilog2(),
                largest.log2().min(1024.0)
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(Ordered { network, found })
    }
}

fn searched(network: &Network, bounds: Bounds) -> Arc<Found> {
    let key = (network.clone(), bounds);
    FOUND.get(&key).unwrap_or_else(|| {
        let found = Arc::new(network.search(bounds));
        FOUND.insert(key, Arc::clone(&found), network.operands.len().max(128));
        found
    })
}

/// Refuses cuts that were made for other sizes.
fn checked<'a>(order: &'a Order, network: &Network) -> Result<&'a Order> {
    let mut extents = network.extents.clone();
    for cut in &order.cuts {
        let is_plain = network.is_plain.get(cut.index) == Some(&true);
        if !(is_plain && extents[cut.index] > 0 && extents[cut.index].is_multiple_of(cut.pieces)) {
            let message = format!(
                "the order slices label number {} in {} pieces, which does not fit these operands; keep only its path",
                cut.index, cut.pieces
            );
            return Err(Error::new(ErrorKind::Argument, message));
        }
        extents[cut.index] /= cut.pieces;
    }
    if order.slices() > MAX_CELLS as f64 {
        return Err(Error::new(
            ErrorKind::Limit,
            format!("an order has at most 2^{} slices", MAX_CELLS.ilog2()),
        ));
    }
    Ok(order)
}
