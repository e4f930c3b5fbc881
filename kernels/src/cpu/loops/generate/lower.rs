//! Unrolls a blueprint into loops of instructions.

mod carries;
mod fields;

use smallvec::SmallVec;

use self::fields::Fields;
use super::super::lane_term::Step;
use super::super::space::Folding;
use super::blueprint::{Blueprint, Mask, Port, depth_of};
use super::builder::{Builder, Pool};
use super::instruction::{Address, Control, Item, Listing, Shift, Vector, is_wide};
use super::memory::{Cells, Lanes};
use super::steps::INTERLEAVED;
use super::target::{Arithmetic, Transfer};
use crate::DType;
use crate::ir::{Binary, Compare, Fold, Op, Scalar, Val};

/// One vector of a patch.
#[derive(Clone, Copy)]
struct Spot {
    row: usize,
    vector: usize,
}

/// For each output that folds, an accumulator for each row and vector of a patch.
type Totals = Vec<Vec<Vec<Vector>>>;

struct Lowering<'a> {
    blueprint: &'a Blueprint,
    builder: Builder<'a>,
    /// The rows of the patch at hand.
    rows: usize,
    /// The lanes that exist in each vector of the patch at hand.
    vectors: Vec<Lanes>,
    /// Within rounds, for each output whose cells stay in accumulators, those of each vector.
    carries: Vec<Option<Vec<Vector>>>,
    read_fields: Fields,
    written_fields: Fields,
}

pub fn lower(blueprint: &Blueprint, pool: &mut Pool) -> Listing {
    let mut lowering = Lowering {
        blueprint,
        builder: Builder::new(blueprint.set, blueprint.lanes, pool),
        rows: 1,
        vectors: Vec::new(),
        carries: Vec::new(),
        read_fields: Fields::default(),
        written_fields: Fields::default(),
    };
    lowering.kept(0);
    lowering.builder.finish()
}

impl<'a> Lowering<'a> {
    /// Lowers `body` for a patch of `size` positions along `level`. If `ragged`, fewer may be left.
    fn patch(&mut self, level: usize, size: usize, ragged: bool, body: &dyn Fn(&mut Self)) -> Vec<Item> {
        self.builder.open();
        let lanes = self.builder.lanes;
        if level == self.blueprint.vector_level {
            let mask = ragged.then(|| {
                let left = self.builder.broadcast(level + 1, Address::Left(level), None, DType::I32);
                let positions = self.builder.table(4, |lane| lane as u64);
                Vector::Narrow(self.builder.compare(Compare::Lt, false, DType::I32, positions, left))
            });
            self.vectors = (0..size)
                .step_by(lanes)
                .map(|start| Lanes { count: lanes.min(size - start), mask })
                .collect();
        } else if Some(level) == self.blueprint.row_level {
            self.rows = size;
        }
        body(self);
        self.builder.close()
    }

    /// Lowers the loop of `level`: whole patches first, and then what is left.
    fn each(&mut self, level: usize, body: &dyn Fn(&mut Self)) {
        let Blueprint { vector_level, row_level, vectors, rows, .. } = *self.blueprint;
        let (extent, lanes) = (self.blueprint.levels[level].extent, self.builder.lanes);
        let step = match level {
            _ if level == vector_level => vectors * lanes,
            _ if Some(level) == row_level => rows,
            _ => 1,
        };
        let control = |control| Item::Control(level, control);
        let mut items = Vec::new();
        if self.blueprint.levels[level].clips.is_empty() {
            let (rounds, rest) = (extent / step, extent % step);
            let moved = if rounds > 1 || rest > 0 { (rounds * step) as i64 } else { 0 };
            if rounds > 1 {
                items.extend(
                    [Control::Count(extent), Control::Top { unless_below: None, rounds }].map(control),
                );
                items.extend(self.patch(level, step, false, body));
                items.push(control(Control::Bottom { step, need: step }));
            } else if rounds == 1 {
                items.extend(self.patch(level, step, false, body));
                items.extend((moved != 0).then(|| control(Control::Advance(moved))));
            }
            if rest > 0 {
                items.extend(self.patch(level, rest, false, body));
            }
            items.extend((moved != 0).then(|| control(Control::Advance(-moved))));
        } else {
            // Each loop's step, and the positions that it needs.
            let mut loops = vec![(step, step)];
            if level == vector_level {
                loops.push((lanes, 1));
            } else {
                loops.extend([(4, 4), (1, 1)].into_iter().filter(|&(smaller, _)| smaller < step));
            }
            items.push(control(Control::Enter));
            let mut left = extent;
            for (step, need) in loops.into_iter().filter(|&(_, need)| need <= extent) {
                items.push(control(Control::Top { unless_below: Some(need), rounds: left.div_ceil(step) }));
                items.extend(self.patch(level, step, need < step, body));
                items.push(control(Control::Bottom { step, need }));
                left = step.div_ceil(2);
            }
            items.push(control(Control::Leave));
        }
        self.builder.extend(items);
    }

    fn kept(&mut self, level: usize) {
        if level < self.blueprint.first_folded {
            return self.each(level, &|this| this.kept(level + 1));
        }
        if let Some(rounds) = self.blueprint.rounds {
            return self.rounds(level, rounds);
        }
        let across_lanes = self.blueprint.vector_level >= level;
        let totals = self.totals(if across_lanes { self.blueprint.vectors } else { self.vectors.len() });
        self.folded(level, &totals);
        self.written_fields = Fields::of(self.foldings().map(|(port, _)| port), self.rows, self.blueprint);
        for ((port, folding), rows) in self.foldings().zip(&totals) {
            for (row, totals) in rows.iter().enumerate() {
                if across_lanes {
                    let total = self.fold_vectors(folding, totals);
                    self.finish(
                        port,
                        folding,
                        Spot { row, vector: 0 },
                        Lanes { count: 1, mask: None },
                        total,
                    );
                } else {
                    for (vector, &total) in totals.iter().enumerate() {
                        self.finish(port, folding, Spot { row, vector }, self.vectors[vector], total);
                    }
                }
            }
        }
    }

    fn folded(&mut self, level: usize, totals: &Totals) {
        match self.blueprint.levels.get(level) {
            None => self.points(totals),
            Some(this) if !this.fresh => self.each(level, &|this| this.folded(level + 1, totals)),
            Some(_) => self.each(level, &|this| {
                let parts = this.totals(totals[0][0].len());
                this.folded(level + 1, &parts);
                for (((_, folding), totals), parts) in this.foldings().zip(totals).zip(&parts) {
                    for (&total, &part) in totals.iter().flatten().zip(parts.iter().flatten()) {
                        this.fold_in(folding, total, part, Lanes { count: this.builder.lanes, mask: None });
                    }
                }
            }),
        }
    }

    fn foldings(&self) -> impl Iterator<Item = (&'a Port, Folding)> + use<'a> {
        self.blueprint.outputs.iter().filter_map(|(port, _, folding)| Some((port, (*folding)?)))
    }

    fn totals(&mut self, vectors: usize) -> Totals {
        let foldings = self.foldings();
        let of_output = |(_, folding): (_, Folding)| {
            let (neutral, wide) = (self.builder.scalar(folding.neutral), is_wide(folding.neutral.dtype));
            let mut total = |_| Vector::build(wide, |_| self.builder.accumulator(neutral));
            (0..self.rows).map(|_| (0..vectors).map(&mut total).collect()).collect()
        };
        foldings.map(of_output).collect()
    }

    fn fold_in(&mut self, folding: Folding, total: Vector, terms: Vector, lanes: Lanes) {
        let (op, dtype, builder) = (folding.fold.binary(), folding.neutral.dtype, &mut self.builder);
        let wide = is_wide(dtype);
        for (part, (&total, &terms)) in total.parts().iter().zip(terms.parts()).enumerate() {
            let updated = match builder.mask_of(lanes, wide, part) {
                Some(mask) if op == Binary::Add => {
                    builder.add_where(dtype, mask, total, terms).unwrap_or_else(|| {
                        let terms = builder.keep(wide, mask, terms);
                        builder.binary(op, dtype, terms, total)
                    })
                }
                Some(mask) => {
                    let neutral = builder.scalar(folding.neutral);
                    let terms = builder.select(wide, mask, terms, neutral);
                    builder.binary(op, dtype, terms, total)
                }
                None => builder.binary(op, dtype, terms, total),
            };
            builder.assign(total, updated);
        }
    }

    /// The fold of all lanes of `totals`, in every lane.
    fn fold_vectors(&mut self, folding: Folding, totals: &[Vector]) -> Vector {
        let (op, dtype) = (folding.fold.binary(), folding.neutral.dtype);
        let mut values: Vec<_> = totals.iter().flat_map(Vector::parts).copied().collect();
        while values.len() > 1 {
            let join = |pair: &[_]| pair.iter().copied().reduce(|a, b| self.builder.binary(op, dtype, a, b));
            values = values.chunks(2).filter_map(join).collect();
        }
        let total = self.builder.fold_lanes(op, dtype, values[0]);
        Vector::build(is_wide(dtype), |_| total)
    }

    fn finish(&mut self, port: &Port, folding: Folding, spot: Spot, lanes: Lanes, mut total: Vector) {
        let (cells, lanes) = (self.cells(port, spot), self.within(lanes, &port.masks, spot));
        if folding.accumulate {
            let before = self.builder.load(Cells { depth: self.builder.depth(), ..cells }, lanes, false);
            total = self.builder.zip(before, total, |builder, a, b| {
                builder.binary(folding.fold.binary(), folding.neutral.dtype, a, b)
            });
        }
        self.save(port, spot, lanes, total);
    }

    /// How far a cursor moves from the patch's first point to a spot, and from lane to lane.
    fn travel(&self, cursor: usize, spot: Spot) -> (i64, i64) {
        let steps = &self.blueprint.steps[cursor];
        let (down, across) =
            (self.blueprint.row_level.map_or(0, |level| steps[level]), steps[self.blueprint.vector_level]);
        (down * spot.row as i64 + across * (spot.vector * self.builder.lanes) as i64, across)
    }

    fn cells(&self, port: &Port, spot: Spot) -> Cells {
        let (offset, stride) = self.travel(port.cursor, spot);
        Cells {
            cursor: port.cursor,
            offset: port.offset + offset,
            stride,
            dtype: port.dtype,
            depth: port.depth,
            traffic: port.traffic,
            shift: None,
        }
    }

    /// The value of a cursor in each lane.
    fn index(&mut self, cursor: usize, dtype: DType, spot: Spot) -> Vector {
        let ((offset, stride), builder) = (self.travel(cursor, spot), &mut self.builder);
        let start =
            builder.broadcast(depth_of(&self.blueprint.steps[cursor]), Address::Cursor(cursor), None, dtype);
        Vector::build(is_wide(dtype), |part| {
            let first = part * builder.lanes / 2;
            let ramp = builder.table(dtype.size(), |lane| {
                offset.wrapping_add(stride.wrapping_mul((first + lane) as i64)) as u64
            });
            if (offset, stride) == (0, 0) { start } else { builder.binary(Binary::Add, dtype, start, ramp) }
        })
    }

    /// Those of `lanes` that are in all of `masks`.
    fn within(&mut self, mut lanes: Lanes, masks: &[Mask], spot: Spot) -> Lanes {
        for &Mask { cursor, size, dtype } in masks {
            let index = self.index(cursor, dtype, spot);
            let size = self.builder.scalar(Scalar::from_i128(dtype, size as i128));
            let inside = self.builder.zip(index, index, |builder, index, _| {
                builder.compare(Compare::Lt, false, dtype, index, size)
            });
            lanes.mask = Some(self.builder.both(lanes.mask, inside));
        }
        lanes
    }

    /// The innermost work: the lane term and its stores, at every spot of the patch.
    fn points(&mut self, totals: &Totals) {
        let blueprint = self.blueprint;
        let stores = blueprint.outputs.iter().filter(|output| output.2.is_none()).map(|output| &output.0);
        self.written_fields = Fields::of(stores, self.rows, blueprint);
        self.read_fields = Fields::of(blueprint.reads.iter(), self.rows, blueprint);
        // A result that is put away at once frees its register, but none may overwrite what is yet to be read.
        let is_eager = blueprint.reads.iter().all(|read| !read.written);
        let mut due = vec![Vec::new(); blueprint.term.steps.len()];
        for (output, (_, result, _)) in blueprint.outputs.iter().enumerate() {
            due[if is_eager { result.0 } else { blueprint.term.steps.len() - 1 }].push(output);
        }
        let vectors = self.vectors.len();
        let spots: Vec<Spot> =
            (0..self.rows * vectors).map(|at| Spot { row: at / vectors, vector: at % vectors }).collect();
        for spots in spots.chunks(INTERLEAVED) {
            let mut values: Vec<SmallVec<[Vector; INTERLEAVED]>> =
                Vec::with_capacity(blueprint.term.steps.len());
            for (position, &(ref step, dtype)) in blueprint.term.steps.iter().enumerate() {
                let vectors = match step {
                    Step::Polynomial(x, coefficients) => self.builder.polynomial(&values[x.0], coefficients),
                    Step::Basic(Op::Read(read)) => {
                        spots.iter().map(|&spot| self.read(&blueprint.reads[*read], spot, None)).collect()
                    }
                    &Step::Basic(Op::Lookup { read, position, .. }) => {
                        let port = &blueprint.reads[read];
                        for &spot in spots.iter().filter(|spot| spot.vector == 0 && port.foresight.is_some())
                        {
                            let (offset, lanes) =
                                (self.cells(port, spot).offset, vectors * self.builder.lanes);
                            self.builder.push(Item::Foresee {
                                read,
                                offset,
                                bytes: lanes * port.dtype.size(),
                            });
                        }
                        let positions = spots.iter().zip(&values[position.0]);
                        positions
                            .map(|(&spot, &at)| self.read(&blueprint.reads[read], spot, Some(at)))
                            .collect()
                    }
                    Step::Basic(Op::Index(_)) => {
                        let cursor = blueprint
                            .indices
                            .iter()
                            .find(|index| index.0 == Val(position))
                            .expect("it has a cursor")
                            .1;
                        spots.iter().map(|&spot| self.index(cursor, dtype, spot)).collect()
                    }
                    _ => (0..spots.len())
                        .map(|at| {
                            self.builder.step(&blueprint.term, step, dtype, &|value| values[value.0][at])
                        })
                        .collect(),
                };
                values.push(vectors);
                for (at, &spot) in spots.iter().enumerate() {
                    for &output in &due[position] {
                        self.put(output, spot, totals, &|value| values[value.0][at]);
                    }
                }
            }
            for (at, &spot) in spots.iter().enumerate() {
                self.pass_on(spot, &|value| values[value.0][at]);
            }
        }
    }

    fn read(&mut self, port: &Port, spot: Spot, positions: Option<Vector>) -> Vector {
        if let Some(carry) = self.carried(port, spot) {
            return carry;
        }
        self.look_rounds_ahead(port, spot);
        if let Some(field) = self.field(port, spot) {
            return field;
        }
        let shift = positions.zip(port.lookup).map(|(positions, (step, jumps))| Shift {
            positions: positions.parts()[0],
            step: step as i32,
            lane: jumps.then_some(0),
        });
        let cells = Cells { shift, ..self.cells(port, spot) };
        // One cell for all lanes is there if any lane is, and so need not wait for the loop over them.
        let uniform = cells.stride == 0 && port.masks.is_empty() && !cells.jump();
        let lanes = if uniform {
            Lanes { count: 1, mask: None }
        } else {
            self.within(self.vectors[spot.vector], &port.masks, spot)
        };
        self.builder.load(cells, lanes, !port.written && shift.is_none())
    }

    fn put(&mut self, output: usize, spot: Spot, totals: &Totals, value: &dyn Fn(Val) -> Vector) {
        let Blueprint { term, outputs, masks, .. } = self.blueprint;
        let (&(ref port, result, folding), lanes) =
            (&outputs[output], self.within(self.vectors[spot.vector], masks, spot));
        let Some(folding) = folding else {
            if self.carried(port, spot).is_none() {
                let lanes = self.within(lanes, &port.masks, spot);
                self.save(port, spot, lanes, value(result));
            }
            return;
        };
        let earlier_folds = outputs[..output].iter().filter(|output| output.2.is_some()).count();
        let (total, dtype) = (totals[earlier_folds][spot.row][spot.vector], folding.neutral.dtype);
        let whole = lanes.count == self.builder.lanes && lanes.mask.is_none();
        match term.op(result).filter(|_| folding.fold == Fold::Sum) {
            Some(&Op::Binary(Binary::Mul, a, b)) if whole && dtype.is_float() => {
                for (part, &total) in total.parts().iter().enumerate() {
                    let [a, b] = [a, b].map(|factor| value(factor).parts()[part]);
                    let sum = self.builder.fma(is_wide(dtype), a, b, total);
                    self.builder.assign(total, sum);
                }
            }
            Some(&Op::Select(condition, a, b)) if term.is_zero(b) => {
                let mask = Some(self.builder.both(lanes.mask, value(condition)));
                self.fold_in(folding, total, value(a), Lanes { mask, ..lanes });
            }
            _ => self.fold_in(folding, total, value(result), lanes),
        }
    }
}
