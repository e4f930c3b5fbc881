//! The rounds of a loop inside a kernel, and the cells that they pass on in registers.

use super::super::super::rounds::Rounds;
use super::super::blueprint::Port;
use super::super::instruction::{Class, Control, Instruction, Item, Vector};
use super::super::memory::Cells;
use super::super::target::{Arithmetic, Describe, Opcode};
use super::{Lowering, Spot};
use crate::DType;
use crate::ir::Val;

/// The processor foresees no steps of this many bytes. Such cells are asked for some rounds ahead.
const UNFORESEEN_STEP: u64 = 1024;
const ROUNDS_AHEAD: i64 = 12;

impl Lowering<'_> {
    /// Lowers the last level, with the cells that it does not move over loaded before it and stored after it.
    pub(super) fn rounds(&mut self, level: usize, rounds: Rounds) {
        let blueprint = self.blueprint;
        let spots = Vec::from_iter((0..self.vectors.len()).map(|vector| Spot { row: 0, vector }));
        let accumulators = |(port, ..): &(Port, _, _)| {
            let stays = blueprint.steps[port.cursor][level] == 0;
            stays.then(|| spots.iter().map(|&spot| self.accumulator(port, spot)).collect())
        };
        self.carries = blueprint.outputs.iter().map(accumulators).collect();
        let round = |this: &mut Self| this.points(&Vec::new());
        match rounds {
            Rounds::Counted => self.each(level, &round),
            Rounds::While(flag) => {
                let top = Control::Top { unless_below: None, rounds: blueprint.levels[level].extent };
                let items = self.patch(level, 1, false, &|this| {
                    round(this);
                    // There is one point, so all lanes hold 1 or all hold 0.
                    let flag = this.carries[flag].as_ref().expect("a flag stays")[0].parts()[0];
                    this.builder.store(
                        Instruction::of_one(Opcode::store(Class::Vector), Control::FLAG).and_third(flag),
                    );
                });
                let [top, again] = [top, Control::Again].map(|control| vec![Item::Control(level, control)]);
                self.builder.extend([top, items, again].concat());
            }
        }
        for ((port, ..), carries) in blueprint.outputs.iter().zip(std::mem::take(&mut self.carries)) {
            for (&spot, carry) in spots.iter().zip(carries.into_iter().flatten()) {
                self.builder.save(self.cells(port, spot), self.vectors[spot.vector], carry);
            }
        }
    }

    /// Where half a wide vector holds all the lanes, both halves are one accumulator.
    fn accumulator(&mut self, port: &Port, spot: Spot) -> Vector {
        let (cells, lanes) =
            (Cells { depth: self.builder.depth(), ..self.cells(port, spot) }, self.vectors[spot.vector]);
        match self.builder.load(cells, lanes, false) {
            Vector::Wide([low, _]) if lanes.count <= self.builder.lanes_of(true) => {
                Vector::Wide([self.builder.accumulator(low); 2])
            }
            start => Vector::build(start.is_wide(), |part| self.builder.accumulator(start.parts()[part])),
        }
    }

    /// The accumulator that holds the cells of a port, if one does.
    pub(super) fn carried(&self, port: &Port, spot: Spot) -> Option<Vector> {
        let mut outputs = self.blueprint.outputs.iter().zip(&self.carries);
        let (_, carries) =
            outputs.find(|((own, ..), _)| (own.cursor, own.offset) == (port.cursor, port.offset))?;
        Some(carries.as_ref()?[spot.vector])
    }

    /// Ends a round at one spot.
    pub(super) fn pass_on(&mut self, spot: Spot, value: &dyn Fn(Val) -> Vector) {
        let mut pairs = Vec::new();
        for ((port, result, _), carries) in self.blueprint.outputs.iter().zip(&self.carries) {
            let Some(carries) = carries else { continue };
            let next = match value(*result) {
                Vector::Narrow(next) if port.dtype == DType::F16 => {
                    Vector::Narrow(self.builder.round_to_half(next))
                }
                next => next,
            };
            pairs.extend(carries[spot.vector].parts().iter().copied().zip(next.parts().iter().copied()));
        }
        pairs.dedup_by_key(|(accumulator, _)| *accumulator);
        self.builder.assign_all(pairs);
    }

    pub(super) fn look_rounds_ahead(&mut self, port: &Port, spot: Spot) {
        let step = self.blueprint.steps[port.cursor].last().filter(|_| self.blueprint.rounds.is_some());
        if let Some(step) = step.filter(|step| step.unsigned_abs() >= UNFORESEEN_STEP) {
            self.builder.prefetch(
                port.depth,
                port.cursor,
                self.cells(port, spot).offset + ROUNDS_AHEAD * step,
            );
        }
    }
}
