//! Data-parallel training over MPI. It needs the feature `mpi`.
//!
//! Every rank runs the same program. It takes its [shard](World::shard) of each batch, computes gradients, and
//! [averages](World::average) them with the other ranks before it updates its own copy of the weights.
//!
//! ```
//! use einfach::{distributed::World, prelude::*};
//!
//! let world = World::join()?;
//! let w = world.broadcast(tensor!([1.0]))?;
//! let x = world.shard(&tensor!([[1.0], [2.0], [3.0], [6.0]]));
//! let gradient = world.average((&w * x).mean().grad(&w))?;
//! assert_eq!(gradient.item::<f32>()?, 3.0);
//! # Ok::<(), einfach::Error>(())
//! ```

mod agreement;
mod part;

use std::cell::OnceCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Div;

use bytemuck::Pod;
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};
use ndarray::SliceInfoElem;

use self::agreement::{Call, Disagreement, Intent};
use self::part::{Part, in_messages};
use crate::network::Network;
use crate::{Element, Error, ErrorKind, Kind, Operands, Result, Tensor, Tree, stack};

/// The most cells in one message. MPI counts them in an `i32`.
const MESSAGE_CELLS: usize = 1 << 20;

/// This process among those that `mpirun` started. Without `mpirun` it is the only one.
///
/// Every rank must make the same calls of [`broadcast`](Self::broadcast), [`average`](Self::average) and their kin, in
/// the same order and outside [`jit`](crate::jit). The ranks compare their calls first, so a mistake is an error on all of
/// them and none is left waiting: trees whose names, types or shapes differ, a tensor that fails on one rank, or a
/// rank that has dropped its `World`.
///
/// Dropping it waits for the other ranks and shuts MPI down.
pub struct World {
    ranks: SimpleCommunicator,
    /// Set once a rank has left. No message may follow.
    ended: OnceCell<String>,
    /// Declared after `ranks`, which must be freed first.
    _universe: Universe,
    /// Only the thread that started MPI may call it.
    _thread: PhantomData<*const ()>,
}

impl World {
    /// Starts MPI.
    ///
    /// # Errors
    /// MPI starts only once in a process, and must allow other threads beside the one that calls it.
    #[track_caller]
    pub fn join() -> Result<World> {
        let Some((universe, threading)) = mpi::initialize_with_threading(Threading::Funneled) else {
            return Err(Error::new(
                ErrorKind::Argument,
                "MPI starts only once in a process, so keep the first `World`",
            ));
        };
        if threading < Threading::Funneled {
            return Err(Error::new(
                ErrorKind::Device,
                "this MPI library does not allow a process to have threads",
            ));
        }
        let ranks = universe.world().duplicate();
        Ok(World { ranks, ended: OnceCell::new(), _universe: universe, _thread: PhantomData })
    }

    /// The number of this rank, from 0.
    pub fn rank(&self) -> usize {
        self.ranks.rank() as usize
    }

    /// How many ranks there are.
    pub fn size(&self) -> usize {
        self.ranks.size() as usize
    }

    /// This rank's rows of each tensor, along its first dimension. It sends nothing, and works inside `jit`.
    ///
    /// The result has the kinds that the tensor has now, so [`rebatch`](Tensor::rebatch) wrapped data first.
    /// A tensor whose rows do not split evenly carries an error, since a mean of unequal shards would be biased.
    #[track_caller]
    pub fn shard<T: Tree>(&self, batch: &T) -> T {
        let mut shards = Vec::new();
        for tensor in batch.tensors() {
            shards.push(self.rows_of(&tensor).unwrap_or_else(Tensor::from));
        }
        batch.with_tensors(shards)
    }

    /// Gives every rank the tree of rank 0. Each tensor stays on the device where this rank had it.
    ///
    /// # Errors
    /// The ranks disagree, as [`World`] describes.
    #[track_caller]
    pub fn broadcast<T: Tree>(&self, tree: T) -> Result<T> {
        let mut parts = self.agree(Call::Broadcast, &tree)?;
        let root = self.ranks.process_at_rank(0);
        in_messages::<u8>(parts.iter_mut(), MESSAGE_CELLS, |message| root.broadcast_into(message));
        rebuilt(&tree, parts)
    }

    /// Gives every rank the mean of all the ranks' trees, cell by cell. `f16` and `bf16` are summed in `f32`.
    ///
    /// The tree is computed in one program, and travels in few messages however many tensors it has.
    ///
    /// # Errors
    /// The ranks disagree, as [`World`] describes. An integer or bool tensor, such as a count of steps, has no
    /// mean of its own type, so it must be equal on all ranks.
    #[track_caller]
    pub fn average<T: Tree>(&self, tree: T) -> Result<T> {
        let mut parts = self.agree(Call::Average, &tree)?;
        self.sum_parts::<f32>(&mut parts, self.size());
        self.sum_parts::<f64>(&mut parts, self.size());
        rebuilt(&tree, parts)
    }

    /// As [`average`](Self::average), but gives the sum.
    ///
    /// # Errors
    /// The ranks disagree, as [`World`] describes, or a tensor holds no floats.
    #[track_caller]
    pub fn sum<T: Tree>(&self, tree: T) -> Result<T> {
        let mut parts = self.agree(Call::Sum, &tree)?;
        if let Some(part) = parts.iter().find(|part| !part.dtype.is_float()) {
            return Err(Error::new(ErrorKind::Type, format!("`sum` takes floats, and not {}", part.dtype)));
        }
        self.sum_parts::<f32>(&mut parts, 1);
        self.sum_parts::<f64>(&mut parts, 1);
        rebuilt(&tree, parts)
    }

    /// Contracts a network whose slices the ranks share, and gives every rank the whole result. `operation` is
    /// `einsum`, `tropical`, `min_plus` or `log_einsum`, and all ranks have the same operands.
    ///
    /// A gradient of the result passes through this rank's slices alone, so [`sum`](Self::sum) it.
    ///
    /// # Errors
    /// The ranks disagree, as [`World`] describes.
    #[track_caller]
    pub fn contract(
        &self,
        operation: impl Fn(Network, Vec<Tensor>) -> Tensor,
        network: &Network,
        operands: impl Operands,
    ) -> Result<Tensor> {
        let own = operation(network.clone().part(self.rank(), self.size()), operands.into_tensors());
        // A read keeps the value beside the history. Its error comes again below, where every rank hears of it.
        own.to_bytes().ok();
        let mut part = self.agree(Call::Contract, &own)?.swap_remove(0);
        let (sent, mut parts) = (part.bytes.clone(), Vec::new());
        for rank in 0..self.size() {
            part.bytes.copy_from_slice(&sent);
            let root = self.ranks.process_at_rank(rank as i32);
            in_messages::<u8>([&mut part].into_iter(), MESSAGE_CELLS, |message| root.broadcast_into(message));
            parts.push(if rank == self.rank() { Ok(own.clone()) } else { part.clone().into_tensor() });
        }
        let stacked = stack(Kind::Batch, parts.into_iter().collect::<Result<Vec<_>>>()?);
        Ok(operation(Network::from_spec("ranks, ... | ... -> ... => ... | ... -> ..."), vec![stacked]))
    }

    /// Replaces the cells of the parts that travel as `T` by their sums over `divisor`.
    fn sum_parts<T: Element + Pod + Equivalence + From<f32> + Div<Output = T>>(
        &self,
        parts: &mut [Part],
        divisor: usize,
    ) {
        let (divisor, mut sums) = (T::from(divisor as f32), Vec::new());
        in_messages(
            parts.iter_mut().filter(|part| part.sent == T::DTYPE),
            MESSAGE_CELLS,
            |message: &mut [T]| {
                sums.resize(message.len(), T::zeroed());
                self.ranks.all_reduce_into(message, sums.as_mut_slice(), SystemOperation::sum());
                message.iter_mut().zip(&sums).for_each(|(cell, &sum)| *cell = sum / divisor);
            },
        );
    }

    /// The computed tensors of `tree`, once every rank is known to make this call with a tree like it.
    #[track_caller]
    fn agree(&self, call: Call, tree: &impl Tree) -> Result<Vec<Part>> {
        if let Some(message) = self.ended.get() {
            return Err(Error::new(ErrorKind::Argument, message));
        }
        let parts = Part::all_of(tree, matches!(call, Call::Average | Call::Sum));
        let verdict = agreement::compare(&self.ranks, &Intent::new(call, &parts));
        if let Err(Disagreement { message, has_left: true }) = &verdict {
            self.ended.get_or_init(|| message.clone());
        }
        match (parts, verdict) {
            (Ok(_), Err(Disagreement { message, .. })) => Err(Error::new(ErrorKind::Argument, message)),
            (parts, _) => parts,
        }
    }

    #[track_caller]
    fn rows_of(&self, tensor: &Tensor) -> Result<Tensor> {
        let (shape, size) = (tensor.shape()?, self.size());
        let Some(rows) = shape.dims().first().filter(|rows| rows.is_multiple_of(size)) else {
            let message =
                format!("the first dimension of `{shape}` does not split evenly among {size} ranks");
            return Err(Error::new(ErrorKind::Shape, message));
        };
        let mut slice = vec![SliceInfoElem::from(..); shape.rank()];
        slice[0] = (rows / size * self.rank()..rows / size * (self.rank() + 1)).into();
        Ok(tensor.slice(slice))
    }
}

/// Tells any rank that waits in a call that this one will not come.
impl Drop for World {
    fn drop(&mut self) {
        if self.ended.get().is_none() {
            agreement::compare(&self.ranks, &Intent::Leave).ok();
        }
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}

#[track_caller]
fn rebuilt<T: Tree>(like: &T, parts: Vec<Part>) -> Result<T> {
    let mut tensors = Vec::new();
    for part in parts {
        tensors.push(part.into_tensor()?);
    }
    like.with_tensors(tensors).eval()
}
