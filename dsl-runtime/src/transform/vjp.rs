//! Reverse-mode differentiation, and forward mode as its transpose.

use std::fmt;
use std::sync::Arc;

use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, Binary, Compare, Fold, Scalar};
use rustc_hash::FxHashMap;

use crate::graph::{Graph, Id, Op};

/// An operation that stands in a gradient's way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoGradient {
    /// A loop whose length depends on values.
    WhileLoop,
    /// A function of the host with this name.
    Host(Arc<str>),
    /// A running max or min.
    RunningExtreme,
}

impl fmt::Display for NoGradient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            NoGradient::WhileLoop => {
                f.write_str("`while_loop` has no gradient; use `scan`, which has a fixed number of steps")
            }
            NoGradient::Host(name) => {
                write!(f, "the host function {name:?} has no gradient; give it a gradient rule")
            }
            NoGradient::RunningExtreme => f.write_str("a running max or min has no gradient"),
        }
    }
}

/// A cotangent for each of some nodes, or `None` for one that gets nothing.
pub(super) type Cotangents = Result<Vec<Option<Id>>, NoGradient>;

impl Graph {
    /// The cotangent of each target, given pairs of a result and its cotangent.
    pub fn vjp(&mut self, seeds: &[(Id, Id)], targets: &[Id]) -> Cotangents {
        let (Some(first), Some(last)) = (targets.iter().min(), seeds.iter().map(|seed| seed.0).max()) else {
            return Ok(vec![None; targets.len()]);
        };
        let varying = self.varying(*first, last, targets);
        let varies = |id: Id| id.0.checked_sub(first.0).and_then(|offset| varying.get(offset)) == Some(&true);

        let mut cotangents = FxHashMap::default();
        for &(result, cotangent) in seeds.iter().filter(|seed| varies(seed.0)) {
            self.accumulate(&mut cotangents, result, cotangent);
        }
        for id in (first.0..=last.0).rev().map(Id).filter(|&id| varies(id)) {
            let wanted: Vec<bool> = self.node(id).inputs.iter().map(|&input| varies(input)).collect();
            if !wanted.contains(&true) {
                continue;
            }
            let parts = match (&self.node(id).op, cotangents.get(&id)) {
                (Op::Call(call), _) => {
                    let of_results: Vec<_> =
                        self.results(id).iter().map(|result| cotangents.get(result).copied()).collect();
                    if of_results.iter().all(Option::is_none) {
                        continue;
                    }
                    self.call_vjp(id, &call.clone(), &of_results, &wanted)?
                }
                (_, Some(&cotangent)) => self.node_vjp(id, cotangent, &wanted)?,
                (_, None) => continue,
            };
            for (position, part) in parts.into_iter().enumerate() {
                if let (Some(part), true) = (part, wanted[position]) {
                    self.accumulate(&mut cotangents, self.node(id).inputs[position], part);
                }
            }
        }
        Ok(targets.iter().map(|target| cotangents.get(target).copied()).collect())
    }

    /// The tangent of each result, given pairs of a target and its tangent.
    ///
    /// A vjp is linear in its cotangents, so its own vjp is the jvp, and no operation needs a second rule.
    pub fn jvp(&mut self, results: &[Id], tangents: &[(Id, Id)]) -> Cotangents {
        let probes: Vec<Id> = results.iter().map(|&result| self.zeros_like(result)).collect();
        let seeds: Vec<_> = results.iter().copied().zip(probes.iter().copied()).collect();
        let targets: Vec<Id> = tangents.iter().map(|pair| pair.0).collect();
        let pulled = self.vjp(&seeds, &targets)?;
        let seeds: Vec<_> =
            pulled.iter().zip(tangents).filter_map(|(pulled, pair)| Some(((*pulled)?, pair.1))).collect();
        self.vjp(&seeds, &probes)
    }

    /// For each node from `first` to `last`, whether a change of the targets can change it smoothly.
    fn varying(&self, first: Id, last: Id, targets: &[Id]) -> Vec<bool> {
        let mut varying = vec![false; (last.0 + 1).saturating_sub(first.0)];
        targets
            .iter()
            .filter(|&&target| target <= last)
            .for_each(|target| varying[target.0 - first.0] = true);
        for offset in 0..varying.len() {
            let node = &self.nodes[first.0 + offset];
            let reached = node.inputs.iter().any(|&input| input >= first && varying[input.0 - first.0]);
            varying[offset] = match node.op {
                Op::Call(_) => reached,
                Op::StopGradient => varying[offset] && node.dtype.is_float(),
                _ => (varying[offset] || reached) && node.dtype.is_float(),
            };
        }
        varying
    }

    fn accumulate(&mut self, cotangents: &mut FxHashMap<Id, Id>, id: Id, part: Id) {
        cotangents.entry(id).and_modify(|total| *total = self.add(*total, part)).or_insert(part);
    }

    /// The table of gradient rules, for the operations with one result.
    fn node_vjp(&mut self, id: Id, cotangent: Id, wanted: &[bool]) -> Cotangents {
        let inputs = self.node(id).inputs.clone();
        let (dtype, dims) = self.array_type(inputs[0]);
        Ok(match self.node(id).op.clone() {
            Op::Input | Op::StopGradient | Op::Argsort { .. } | Op::Call(_) | Op::Result(_) => Vec::new(),
            Op::Contract(_) => self.contraction_vjp(id, cotangent, wanted),
            Op::Reshape | Op::Barrier => vec![Some(self.reshape(cotangent, &dims))],
            Op::Prefix { axis, fold: Fold::Sum, reverse } => {
                vec![Some(self.prefix(cotangent, axis, Fold::Sum, !reverse))]
            }
            Op::Prefix { .. } => return Err(NoGradient::RunningExtreme),
            Op::Gather(index) => {
                let positions = self.clamped(&index, &inputs[1..], &dims);
                let (zeros, cells) =
                    (self.fill(Scalar::from_i128(dtype.arithmetic(), 0), &dims), self.widen(cotangent));
                let sums = self.scatter(zeros, index, &positions, cells, true);
                vec![Some(self.cast(sums, dtype))]
            }
            Op::Scatter { index, add } => {
                let (zeros, positions) = (self.zeros_like(inputs[1]), &inputs[2..]);
                let mut of_cells = (wanted[1] && !dims.contains(&0))
                    .then(|| self.scattered_vjp(cotangent, index.clone(), positions, zeros, add));
                if add {
                    return Ok(vec![Some(cotangent), of_cells]);
                }
                // The cells are copied out before their place is cleared, so that clearing needs no copy of the table.
                of_cells = of_cells.map(|cells| self.push_like(Op::Barrier, cells));
                let of_table = self.scatter(cotangent, index, positions, zeros, false);
                vec![Some(of_table), of_cells]
            }
        })
    }

    /// The positions that a gather really reads.
    fn clamped(&mut self, index: &[Option<Affine>], positions: &[Id], table: &[usize]) -> Vec<Id> {
        let sizes = index.iter().zip(table).filter(|(axis, _)| axis.is_none()).map(|(_, &size)| size);
        let clamp = |(&position, size): (&Id, usize)| {
            let (_, dims) = self.array_type(position);
            self.map(&dims, &[position], |term, cells| {
                let (first, last) =
                    (term.number(cells[0], 0.0), term.number(cells[0], size.saturating_sub(1) as f64));
                let at_least = term.binary(Binary::Max, cells[0], first);
                term.binary(Binary::Min, at_least, last)
            })
        };
        positions.iter().zip(sizes).map(clamp).collect()
    }

    /// The cotangent of a scatter's cells. One that was dropped or overwritten gets 0.
    fn scattered_vjp(
        &mut self,
        cotangent: Id,
        index: Vec<Option<Affine>>,
        positions: &[Id],
        zeros: Id,
        add: bool,
    ) -> Id {
        let (table, dims) = (self.dims(cotangent).to_vec(), self.dims(zeros).to_vec());
        let mut gathered = self.gather(cotangent, index.clone(), positions, &dims);
        let mut must_agree: Vec<(Id, Id)> =
            positions.iter().copied().zip(self.clamped(&index, positions, &table)).collect();
        if !add && !positions.is_empty() {
            let digits = dims.iter().enumerate();
            let rank = digits
                .fold(Affine::default(), |rank, (axis, &size)| rank * size as i64 + Affine::of_loop(axis));
            let ranks = self.map(&dims, &[], |term, _| term.index(rank, DType::I64));
            let nobody = self.fill(Scalar::from_i128(DType::I64, -1), &table);
            let writers = self.scatter(nobody, index.clone(), positions, ranks, false);
            must_agree.push((ranks, self.gather(writers, index, positions, &dims)));
        }
        for (a, b) in must_agree {
            let agree = self.map(&dims, &[a, b], |term, cells| term.compare(Compare::Eq, cells[0], cells[1]));
            gathered = self.select(agree, gathered, zeros);
        }
        gathered
    }
}
