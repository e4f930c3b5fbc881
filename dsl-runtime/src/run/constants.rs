//! Computing once what a traced function captures, so that its program does not compute that in every run.

use crate::tensor::Listing;
use crate::tensor::{CONCRETE, Known, Operation};
use crate::{Result, Tensor};

/// Reads each tensor that was made before the serial `start` and is used after it. Those that are made of no data,
/// such as fills and masks, stay in the kernels that read them.
pub(crate) fn settle(roots: &[Tensor], start: u64) -> Result<()> {
    let listing = Listing::of_values(roots)?;
    let outside = listing.tensors.partition_point(|tensor| tensor.node().serial < start);
    let mut is_captured = vec![false; outside];
    let reads = (outside..listing.len()).flat_map(|at| {
        let operands = listing.operands(at);
        &operands[listing.tensors[at].operation().reads(operands.len())]
    });
    reads.chain(&listing.roots).filter(|&&at| at < outside).for_each(|&at| is_captured[at] = true);

    let mut has_data = vec![false; outside];
    for (at, tensor) in listing.tensors[..outside].iter().enumerate() {
        let (node, operands) = (tensor.node(), listing.operands(at));
        has_data[at] = listing.has_value(at)
            || operands[node.operation.reads(operands.len())].iter().any(|&x| has_data[x]);
        let is_tensor = !matches!(node.operation, Operation::Body { .. } | Operation::Call(_));
        if is_captured[at] && has_data[at] && is_tensor && node.trace == CONCRETE && node.known != Known::Open
        {
            // Its shape may need the uses that follow. Then it stays in the program, which reports any mistake.
            let _ = tensor.value(node.at);
        }
    }
    Ok(())
}
