//! Choosing the device that a graph runs on: the one where its data is.

use einfach_kernels::Device;

use crate::tensor::Data;
use crate::tensor::Listing;
use crate::tensor::Operation;
use crate::{Error, ErrorKind, Result, Tensor};

/// The most bytes of integers that are copied from the host without being asked.
const MAX_TRAVELLING_BYTES: usize = 1 << 20;

/// Whether host data follows the rest of a graph to its device: scalars, and small labels, positions and keys.
fn travels(data: &Data) -> bool {
    let is_small = data.dtype.is_integer() && data.buffer.len() <= MAX_TRAVELLING_BYTES;
    data.device().is_cpu() && (data.shape.rank() == 0 || is_small)
}

/// Each tensor that ties a graph to a device. The first of each of `arguments` stands for the second.
fn demands<'a>(
    listing: &'a Listing,
    arguments: &'a [(&Tensor, &Tensor)],
) -> impl Iterator<Item = (&'a Tensor, Device)> {
    let held = (0..listing.len()).filter_map(|at| Some((listing.tensors[at], listing.data(at)?)));
    let data = held.chain(arguments.iter().filter_map(|&(tensor, value)| Some((tensor, value.data()?))));
    let asked = listing.tensors.iter().filter_map(|&tensor| match tensor.operation() {
        Operation::On(device) => Some((tensor, device.clone())),
        _ => None,
    });
    data.filter(|(_, data)| !travels(data)).map(|(tensor, data)| (tensor, data.device())).chain(asked)
}

/// Whether a graph may run on any device.
pub(crate) fn is_free(listing: &Listing) -> bool {
    demands(listing, &[]).next().is_none()
}

/// The device of a graph, in which the first of each of `arguments` stands for the second.
pub(crate) fn device(listing: &Listing, arguments: &[(&Tensor, &Tensor)]) -> Result<Device> {
    let mut demands = demands(listing, arguments);
    let Some((first, device)) = demands.next() else { return Ok(Device::cpu()) };
    let Some((second, other)) = demands.find(|demand| demand.1 != device) else { return Ok(device) };

    let message = format!("tensors are on two devices, {device} and {other}; move them to one with `to`");
    let meeting = meeting(listing, [first, second]).unwrap_or(second);
    Err(Error::new(ErrorKind::Device, message)
        .at(meeting.node().at)
        .also_at(first.node().at)
        .also_at(second.node().at))
}

/// The first tensor that depends on both of two others.
fn meeting<'a>(listing: &Listing<'a>, pair: [&Tensor; 2]) -> Option<&'a Tensor> {
    let mut reached = vec![0u8; listing.len()];
    reached[listing.position(pair[0])?] |= 1;
    reached[listing.position(pair[1])?] |= 2;
    (0..listing.len()).find_map(|at| {
        reached[at] = listing.operands(at).iter().fold(reached[at], |bits, &operand| bits | reached[operand]);
        (reached[at] == 3).then_some(listing.tensors[at])
    })
}
