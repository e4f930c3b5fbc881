//! Finds the cells of a patch that are fields of one [record](super::super::records), and moves them together.

use rustc_hash::FxHashMap;

use super::super::blueprint::{Blueprint, Port};
use super::super::instruction::Vector;
use super::super::memory::{Cells, Lanes};
use super::{Lowering, Spot};
use crate::Sorting;

/// A cursor, the offset of a cell from it, and the number of a vector of the patch.
type Key = (usize, i64, usize);

/// The fields of the patch at hand.
#[derive(Default)]
pub(super) struct Fields {
    /// For a cursor and an offset: the first offset of its record, and the number of fields.
    records: FxHashMap<(usize, i64), (i64, usize)>,
    /// Those that are loaded, or that wait for the rest of their record before they are stored.
    held: FxHashMap<Key, Vector>,
}

impl Port {
    fn may_be_field(&self, blueprint: &Blueprint) -> bool {
        let (size, steps) = (self.dtype.size() as i64, &blueprint.steps[self.cursor]);
        size >= 4
            && ![0, size].contains(&steps[blueprint.vector_level])
            && self.masks.is_empty()
            && self.lookup.is_none()
    }
}

impl Fields {
    /// Of these ports, in a patch of so many rows.
    pub(super) fn of<'a>(
        ports: impl Iterator<Item = &'a Port>,
        rows: usize,
        blueprint: &Blueprint,
    ) -> Fields {
        let mut cells = Vec::new();
        for port in ports.filter(|port| port.may_be_field(blueprint)) {
            let down = blueprint.row_level.map_or(0, |level| blueprint.steps[port.cursor][level]);
            let size = port.dtype.size() as i64;
            cells.extend((0..rows as i64).map(|row| [port.cursor as i64, port.offset + row * down, size]));
        }
        cells.order();
        cells.dedup();
        let mut fields = Fields::default();
        for mut run in cells.chunk_by(|&[cursor, offset, size], next| *next == [cursor, offset + size, size])
        {
            // A record should fit in the registers, and not be so short that its pieces would leave it.
            let most = blueprint.lanes * 4 / run[0][2] as usize;
            while !run.is_empty() {
                let record;
                (record, run) = run.split_at(if run.len() < most + 4 { run.len() } else { most });
                for &[cursor, offset, _] in record {
                    fields.records.insert((cursor as usize, offset), (record[0][1], record.len()));
                }
            }
        }
        fields
    }

    /// The first cells of the record that `cells` belong to, and the keys of its fields.
    fn record(&self, cells: Cells, lanes: Lanes, spot: Spot) -> Option<(Cells, Vec<Key>)> {
        let &(offset, fields) = self.records.get(&(cells.cursor, cells.offset))?;
        let key = |field| (cells.cursor, offset + (field * cells.dtype.size()) as i64, spot.vector);
        (lanes.mask.is_none() && cells.are_records(lanes.count, fields))
            .then(|| (Cells { offset, ..cells }, (0..fields).map(key).collect()))
    }
}

impl Lowering<'_> {
    /// The cells of a read, if they are a field.
    pub(super) fn field(&mut self, port: &Port, spot: Spot) -> Option<Vector> {
        let (cells, lanes) = (self.cells(port, Spot { vector: 0, ..spot }), self.vectors[spot.vector]);
        let key = (cells.cursor, cells.offset, spot.vector);
        port.may_be_field(self.blueprint).then_some(())?;
        let (first, keys) = self.read_fields.record(cells, lanes, spot)?;
        if !self.read_fields.held.contains_key(&key) {
            // The guards of any field may keep the whole record from being loaded early.
            let kin = self.blueprint.reads.iter().filter(|other| other.cursor == port.cursor);
            let first = Cells { depth: kin.fold(0, |depth, other| depth.max(other.depth)), ..first };
            let vectors = self.builder.load_records(self.along(first, spot), lanes.count, keys.len());
            self.read_fields.held.extend(keys.into_iter().zip(vectors));
        }
        Some(self.read_fields.held[&key])
    }

    /// Stores a vector, or holds it until the other fields of its record are there.
    pub(super) fn save(&mut self, port: &Port, spot: Spot, lanes: Lanes, vector: Vector) {
        let cells = self.cells(port, Spot { vector: 0, ..spot });
        let Some((first, keys)) = self.written_fields.record(cells, lanes, spot) else {
            return self.builder.save(self.cells(port, spot), lanes, vector);
        };
        let held = &mut self.written_fields.held;
        held.insert((cells.cursor, cells.offset, spot.vector), vector);
        if let Some(vectors) = keys.iter().map(|key| held.get(key).copied()).collect::<Option<Vec<_>>>() {
            self.builder.save_records(self.along(first, spot), lanes.count, &vectors);
        }
    }

    /// The same cells for the vector of `spot`.
    fn along(&self, cells: Cells, spot: Spot) -> Cells {
        Cells { offset: cells.offset + cells.stride * (spot.vector * self.builder.lanes) as i64, ..cells }
    }
}
