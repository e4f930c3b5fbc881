//! Gathers and scatters.
//!
//! A scatter whose points can meet sorts them by their targets, so that one invocation owns each target. It needs
//! no atomics, and adds in the same order on every run.

use std::cmp::Reverse;

use super::access::{load_dense, load_one, store_dense, store_one};
use super::arithmetic::fold;
use super::cast::cast;
use super::flat::{Cell, extents_of, loops_from};
use super::point::{Patch, Point};
use super::{Generator, Refusal};
use crate::ir::{Access, Fold, Indexed, Nest, Sort, Store, Term, Var};
use crate::vulkan::shader::{Form, Teamwork, Value};
use crate::{DType, Sorting};

/// The most cells that one invocation adds. What a target receives beyond that goes through partial sums.
const CHUNK: usize = 64;

/// An [`Indexed`] kernel in terms of cells.
struct Lookup {
    extents: Vec<usize>,
    /// Its bytes are those of the whole table, and its address is that at position 0.
    table: Cell,
    /// Each position, with the size and the stride of its axis.
    positions: Vec<(Cell, usize, i64)>,
    cells: Cell,
    /// The loops, in the order of the cells in memory.
    loops: Vec<usize>,
}

impl Lookup {
    fn new(indexed: &Indexed, counts: &[usize]) -> Lookup {
        let (extent, view) = (extents_of(&indexed.loops, counts), &indexed.table.view);
        let whole = Cell::whole(view);
        let table = Cell { address: indexed.table.address() + whole.address.offset, ..whole };
        let position = |(axis, access): &(usize, Access)| {
            (Cell::new(access, extent), view.dims[*axis], view.strides[*axis])
        };
        let cells = Cell::new(&indexed.cells, extent);
        let mut loops: Vec<usize> =
            (0..indexed.loops.len()).filter(|&index| indexed.loops[index] != 1).collect();
        loops.order_by(|&index| Reverse(cells.distance(index)));
        Lookup {
            extents: indexed.loops.clone(),
            table,
            positions: indexed.positions.iter().map(position).collect(),
            cells,
            loops,
        }
    }

    fn count(&self, loops: &[usize]) -> usize {
        loops.iter().map(|&index| self.extents[index]).product()
    }

    /// The point of this number among those of some loops, with the others at 0.
    fn point<'s>(&self, loops: &[usize], number: Value<'s>) -> Point<'s> {
        Point::origin(number.shader, self.extents.len(), Patch::default()).moved(loops, &self.extents, number)
    }

    fn position_cells(&self) -> impl Iterator<Item = &Cell> {
        self.positions.iter().map(|position| &position.0)
    }

    /// The address in the table, with the positions clamped, and whether they were in range.
    fn target<'s>(&self, point: &Point<'s>) -> (Value<'s>, Value<'s>) {
        let start = (point.evaluate(&self.table.address), point.shader.boolean(true));
        self.positions.iter().fold(start, |(address, inside), (cell, size, stride)| {
            let position = point.load(cell)[0];
            let last = if cell.dtype == DType::I32 { (size - 1).min(i32::MAX as usize) } else { size - 1 };
            let clamped = position.is_negative().select(position.with_bits(0), position.min(last));
            (
                address + clamped.resize(address.ty) * address.with_bits(*stride as u64),
                inside & position.at_most(last),
            )
        })
    }

    /// Adds to a cell of the table a value of the type that it computes in.
    fn add<'s>(&self, address: Value<'s>, value: Value<'s>) {
        let (dtype, arithmetic) = (self.table.dtype, self.table.dtype.arithmetic());
        let sum = fold(Fold::Sum, arithmetic, cast(load_one(&self.table, address), dtype, arithmetic), value);
        store_one(&self.table, address, cast(sum, arithmetic, dtype));
    }
}

/// The points of a scatter, in an order in which those with one target stand together.
struct Queue {
    length: usize,
    /// The target of each point, with the loops of the row at 0, or all ones if it has none.
    targets: Cell,
    /// The number of the point at each place of the queue, or `None` if they stand in their own order.
    order: Option<Cell>,
    /// Partial sums as `[length, row]`, or `None` if the points are those of the scatter itself.
    sums: Option<Cell>,
}

impl Queue {
    fn point<'s>(&self, place: Value<'s>) -> Value<'s> {
        self.order.as_ref().map_or(place, |order| load_dense(order, place).resize(place.ty))
    }

    /// Whether there is a point at a place, which may have wrapped, and it has this target.
    fn aims_at<'s>(&self, place: Value<'s>, target: Value<'s>) -> Value<'s> {
        let same = || vec![load_dense(&self.targets, self.point(place)).equals(target)];
        place.shader.choose(place.below(self.length), &[place.shader.boolean(false)], same)[0]
    }

    fn cells(&self) -> impl Iterator<Item = &Cell> {
        [&self.targets].into_iter().chain(&self.order).chain(&self.sums)
    }
}

impl Generator<'_> {
    pub(super) fn gather(&mut self, indexed: &Indexed) -> Result<(), Refusal> {
        if indexed.loops.contains(&0) || indexed.table.view.cells() == 0 {
            return Ok(());
        }
        let lookup = Lookup::new(indexed, self.counts);
        let (form, points) = (self.form_of(&lookup), lookup.count(&lookup.loops));
        let reads = lookup.position_cells().chain([&lookup.table]);
        self.each(form, points, reads, [&lookup.cells], |number| {
            let point = lookup.point(&lookup.loops, number);
            point.store(&lookup.cells, &[load_one(&lookup.table, lookup.target(&point).0)]);
        })
    }

    pub(super) fn scatter(&mut self, indexed: &Indexed, adds: bool) -> Result<(), Refusal> {
        if indexed.loops.contains(&0) || indexed.table.view.cells() == 0 {
            return Ok(());
        }
        let lookup = Lookup::new(indexed, self.counts);
        let (form, dtype) = (self.form_of(&lookup), lookup.table.dtype);
        let is_named =
            |&index: &usize| indexed.table.index.iter().any(|axis| axis.coefficient(Var::Loop(index)) != 0);
        if !lookup.loops.iter().all(is_named) {
            let is_row =
                |index: &usize| is_named(index) && lookup.position_cells().all(|cell| cell.step(*index) == 0);
            let (row, mut points): (Vec<usize>, Vec<usize>) = lookup.loops.iter().copied().partition(is_row);
            points.order();
            let queue = self.queue(&lookup, &points)?;
            return self.serve(&lookup, queue, &points, &row, adds);
        }
        if lookup.positions.is_empty() && !adds {
            return self.nest(&copy(indexed));
        }
        let reads = lookup.position_cells().chain([&lookup.cells]);
        self.each(form, lookup.count(&lookup.loops), reads, [&lookup.table], |number| {
            let point = lookup.point(&lookup.loops, number);
            let ((address, inside), value) = (lookup.target(&point), point.load(&lookup.cells)[0]);
            point.shader.when(inside, || match adds {
                true => lookup.add(address, cast(value, dtype, dtype.arithmetic())),
                false => store_one(&lookup.table, address, value),
            });
        })
    }

    /// Sorts the points of these loops by their targets.
    fn queue(&mut self, lookup: &Lookup, points: &[usize]) -> Result<Queue, Refusal> {
        let (form, length) = (self.form_of(lookup), lookup.count(points));
        let address_type = if form.index.size() == 8 { DType::U64 } else { DType::U32 };
        let [keys, order] = [address_type, DType::U32].map(|dtype| self.temporary(dtype, &[1, length]));
        let targets = Cell::whole(&keys);
        self.each(form, length, lookup.position_cells(), [&targets], |number| {
            let (address, inside) = lookup.target(&lookup.point(points, number));
            store_dense(&targets, number, inside.select(address, address.with_bits(u64::MAX)));
        })?;
        let queue = Queue { length, targets, order: Some(Cell::whole(&order)), sums: None };
        self.sort(&Sort { keys, order, values: None, descending: false })?;
        Ok(queue)
    }

    /// Applies a queue to the table, with an invocation for each of its places and each cell of a row.
    ///
    /// The first point of a target adds those after it, up to the end of its chunk. A chunk that starts in the middle
    /// of a target's points leaves their sum in a shorter queue, which is served next.
    fn serve(
        &mut self,
        lookup: &Lookup,
        queue: Queue,
        points: &[usize],
        row: &[usize],
        adds: bool,
    ) -> Result<(), Refusal> {
        let (width, dtype, arithmetic) =
            (lookup.count(row), lookup.table.dtype, lookup.table.dtype.arithmetic());
        let next = (adds && queue.length > CHUNK).then(|| {
            let length = queue.length.div_ceil(CHUNK);
            let targets = Cell::whole(&self.temporary(queue.targets.dtype, &[length]));
            Queue {
                length,
                targets,
                order: None,
                sums: Some(Cell::whole(&self.temporary(arithmetic, &[length, width]))),
            }
        });
        let reads = queue.cells().chain([&lookup.cells]);
        let writes = next.iter().flat_map(Queue::cells).chain([&lookup.table]);
        self.each(self.form_of(lookup), queue.length * width, reads, writes, |number| {
            let (shader, place, column) = (number.shader, number / width, number % width);
            let point = lookup.point(row, column);
            let cell = |place| {
                point.clone().moved(points, &lookup.extents, queue.point(place)).load(&lookup.cells)[0]
            };
            let target = load_dense(&queue.targets, queue.point(place));
            let (none, along_row) =
                (target.with_bits(u64::MAX), point.evaluate(&loops_from(&lookup.table.address, 0)));
            if !adds {
                let is_last = !target.equals(none) & !queue.aims_at(place + 1, target);
                return shader.when(is_last, || store_one(&lookup.table, target + along_row, cell(place)));
            }
            let (is_first, starts_chunk) = (!queue.aims_at(place - 1, target), (place % CHUNK).equals(0));
            if let Some(next) = &next {
                let carried = || store_dense(&next.targets, place / CHUNK, is_first.select(none, target));
                shader.when(starts_chunk & column.equals(0), carried);
            }
            shader.when(!target.equals(none) & (is_first | starts_chunk), || {
                let term = |place| match &queue.sums {
                    Some(sums) => load_dense(sums, number.with_bits(width as u64) * place + column),
                    None => cast(cell(place), dtype, arithmetic),
                };
                let sum = shader.repeat_while(
                    CHUNK,
                    &[place + 1, term(place)],
                    |state| !(state[0] % CHUNK).equals(0) & queue.aims_at(state[0], target),
                    |state| vec![state[0] + 1, fold(Fold::Sum, arithmetic, state[1], term(state[0]))],
                )[1];
                shader.when(is_first, || lookup.add(target + along_row, sum));
                if let Some(sums) = next.as_ref().and_then(|next| next.sums.as_ref()) {
                    shader.when(!is_first, || store_dense(sums, place / CHUNK * width + column, sum));
                }
            });
        })?;
        next.map_or(Ok(()), |next| self.serve(lookup, next, points, row, adds))
    }

    fn form_of(&self, lookup: &Lookup) -> Form {
        let cells = lookup.position_cells().chain([&lookup.table, &lookup.cells]);
        // The temporaries have at most eight bytes for each point.
        let index = self.index_type(&[lookup.count(&lookup.loops).saturating_mul(8)], cells);
        Form { threads: self.limits.group_size(), index, teamwork: Teamwork::None }
    }

    /// Launches `body` for each number below `count`.
    fn each<'c>(
        &mut self,
        form: Form,
        count: usize,
        reads: impl IntoIterator<Item = &'c Cell>,
        writes: impl IntoIterator<Item = &'c Cell>,
        body: impl for<'s> FnOnce(Value<'s>),
    ) -> Result<(), Refusal> {
        let shader = self.shader(form);
        let number = shader.invocation();
        shader.when(number.below(count), || body(number));
        self.launch(shader, count.div_ceil(form.threads), 64, reads, writes)
    }
}

/// A scatter without positions, as a nest.
fn copy(indexed: &Indexed) -> Nest {
    let mut term = Term::default();
    let value = term.read(0, indexed.cells.view.dtype);
    Nest {
        loops: indexed.loops.iter().map(|&extent| extent.into()).collect(),
        kept: indexed.loops.len(),
        reads: vec![indexed.cells.clone()],
        bounds: Vec::new(),
        term,
        stores: vec![Store { access: indexed.table.clone(), value, fold: None, accumulate: false }],
    }
}
