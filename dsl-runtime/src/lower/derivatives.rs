//! Expanding `grad`, `vjp` and `jvp` into more graph.

use einfach_kernels::ir::Scalar;
use rustc_hash::FxHashSet;

use super::{Region, malformed};
use crate::{Error, ErrorKind, Result};
use einfach_compiler::graph::{Id, stored};
use einfach_compiler::transform::NoGradient;

impl Region<'_> {
    pub(super) fn grad(&mut self, scalar: usize, targets: &[usize]) -> Result<Vec<Id>> {
        let (shape, dtype) = (self.shape(scalar), self.context.held(scalar));
        if shape.rank() > 0 {
            let message =
                format!("it takes a scalar, but this tensor has the shape `{shape}`; sum it, or use `vjp`");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        if !dtype.is_float() {
            let message =
                format!("it takes a float, but this scalar is {}", self.tensor(scalar).ty().dtype());
            return Err(Error::new(ErrorKind::Type, message));
        }
        let seed = (self.held(scalar), self.graph.fill(Scalar::from_f64(dtype, 1.0), &[]));
        let found = self.pull(&[seed], targets)?;
        if found.iter().all(Option::is_none) {
            self.require_a_path(scalar, targets)?;
        }
        Ok(self.or_zeros(found, targets))
    }

    pub(super) fn vjp(
        &mut self,
        results: &[usize],
        cotangents: &[usize],
        targets: &[usize],
    ) -> Result<Vec<Id>> {
        let seeds = self.float_pairs(results, cotangents)?;
        let found = self.pull(&seeds, targets)?;
        Ok(self.or_zeros(found, targets))
    }

    pub(super) fn jvp(
        &mut self,
        targets: &[usize],
        tangents: &[usize],
        results: &[usize],
    ) -> Result<Vec<Id>> {
        let seeds = self.float_pairs(targets, tangents)?;
        let found = self.of_floats(results, |region, results| region.graph.jvp(results, &seeds))?;
        Ok(self.or_zeros(found, results))
    }

    fn pull(&mut self, seeds: &[(Id, Id)], targets: &[usize]) -> Result<Vec<Option<Id>>> {
        self.of_floats(targets, |region, targets| region.graph.vjp(seeds, targets))
    }

    /// The derivatives that `derive` gives for those of `tensors` that are floats.
    fn of_floats(
        &mut self,
        tensors: &[usize],
        derive: impl FnOnce(&mut Self, &[Id]) -> Result<Vec<Option<Id>>, NoGradient>,
    ) -> Result<Vec<Option<Id>>> {
        let floats: Vec<usize> = tensors.iter().copied().filter(|&at| self.is_float(at)).collect();
        let floats: Vec<Id> = floats.into_iter().map(|at| self.held(at)).collect();
        let found =
            derive(self, &floats).map_err(|cause| Error::new(ErrorKind::Gradient, cause.to_string()))?;
        let mut found = found.into_iter();
        Ok(tensors.iter().map(|&at| if self.is_float(at) { found.next().flatten() } else { None }).collect())
    }

    /// Each float of `tensors`, with its partner in the same type.
    fn float_pairs(&mut self, tensors: &[usize], partners: &[usize]) -> Result<Vec<(Id, Id)>> {
        let mut pairs = Vec::new();
        for (&at, &partner) in tensors.iter().zip(partners) {
            if self.shape(at) != self.shape(partner) {
                return Err(malformed());
            }
            if self.is_float(at) {
                pairs.push((self.held(at), self.cast(partner, self.context.held(at))));
            }
        }
        Ok(pairs)
    }

    fn is_float(&self, at: usize) -> bool {
        self.tensor(at).ty().dtype().is_continuous()
    }

    fn or_zeros(&mut self, found: Vec<Option<Id>>, like: &[usize]) -> Vec<Id> {
        let complete = |(found, &at): (Option<Id>, &usize)| {
            let dtype = self.tensor(at).ty().passed().held_on(self.context.device);
            let (dtype, dims) = stored(dtype, self.shape(at).dims());
            match found {
                Some(id) => self.graph.cast(id, dtype),
                None => self.graph.zeros(dtype, &dims),
            }
        };
        found.into_iter().zip(like).map(complete).collect()
    }

    /// Tells a gradient that is zero, as that of a linear function's slope is, from one that is a mistake.
    fn require_a_path(&self, scalar: usize, targets: &[usize]) -> Result<()> {
        let floats: FxHashSet<usize> = targets.iter().copied().filter(|&at| self.is_float(at)).collect();
        let message = match floats.iter().min() {
            None if targets.is_empty() => "there are no targets",
            None => "no target is a float, so none has a gradient",
            Some(&first) => {
                let (members, frontier) = self.context.reach(&[scalar], |at| at > first);
                if members.iter().chain(&frontier).any(|at| floats.contains(at)) {
                    return Ok(());
                }
                "the scalar does not depend on any target; note that `eval`, `to` and `update` start a new history"
            }
        };
        Err(Error::new(ErrorKind::Gradient, message))
    }
}
