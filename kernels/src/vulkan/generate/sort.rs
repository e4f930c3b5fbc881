//! Sorting and top-k, as a merge sort in which each key finds its own place by a binary search.
//!
//! Short runs are merged in shared memory, and longer ones by one launch for each doubling. A run keeps only its
//! first `k` keys, so the later launches of a top-k are tiny.

use super::access::{load_dense, store_dense};
use super::cast::{cast, register_type};
use super::flat::Cell;
use super::{Generator, Refusal};
use crate::DType;
use crate::ir::{Access, Affine, Indexed, Sort, View};
use crate::vulkan::shader::{Form, Teamwork, Ty, Value};

/// Sorted runs of each row, as `[rows, count, kept]`.
struct Runs {
    /// How many keys of the row each run covers.
    width: usize,
    count: usize,
    kept: usize,
    /// A single run is the result, and needs no keys.
    keys: Option<Cell>,
    order: Cell,
}

impl Runs {
    fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.keys.iter().chain([&self.order])
    }

    /// Puts a key, and its position in the row, at a rank of a run.
    fn put<'s>(&self, [row, run, rank]: [Value<'s>; 3], key: Value<'s>, position: Value<'s>) {
        rank.shader.when(rank.below(self.kept), || {
            let at = (row * self.count + run) * self.kept + rank;
            self.keys.iter().for_each(|keys| store_dense(keys, at, key));
            store_dense(&self.order, at, position.resize(register_type(self.order.dtype)));
        });
    }
}

impl Generator<'_> {
    pub(super) fn sort_with_values(&mut self, sort: &Sort) -> Result<(), Refusal> {
        self.sort(sort)?;
        let Some(values) = sort.values.as_ref().filter(|values| values.cells() > 0) else { return Ok(()) };
        let whole = |view: &View| Access { view: view.clone(), index: Affine::identity(2) };
        self.gather(&Indexed {
            source: None,
            loops: values.dims.clone(),
            table: Access { view: sort.keys.clone(), index: vec![Affine::of_loop(0), Affine::default()] },
            positions: vec![(1, whole(&sort.order))],
            cells: whole(values),
        })
    }

    /// The order of a [`Sort`] with one axis of rows. It may be `u32` too.
    pub(super) fn sort(&mut self, sort: &Sort) -> Result<(), Refusal> {
        let (n, threads) = (sort.keys.dims[1], self.limits.group_size());
        if sort.order.cells() == 0 {
            return Ok(());
        }
        if n > i32::MAX as usize {
            return Err(format!("cannot sort {n} keys in a row; the limit is {}", i32::MAX));
        }
        let mut runs = self.runs(sort, n.next_power_of_two().min(threads));
        self.sort_blocks(sort, &runs)?;
        // Merges alternate between two areas, neither of which outgrows twice the first runs.
        let size = 2 * runs.cells().map(|cell| cell.bytes.len() + super::ALIGNMENT).sum::<usize>();
        let (areas, mut end) = ([self.free, self.free + size], self.free);
        for area in areas.into_iter().cycle() {
            if runs.count == 1 {
                break;
            }
            self.free = area;
            let merged = self.runs(sort, 2 * runs.width);
            self.merge(sort, &runs, &merged)?;
            (runs, end) = (merged, end.max(self.free));
        }
        self.free = end;
        Ok(())
    }

    fn runs(&mut self, sort: &Sort, width: usize) -> Runs {
        let (rows, n, k) = (sort.keys.dims[0], sort.keys.dims[1], sort.order.dims[1]);
        let (count, kept) = (n.div_ceil(width), k.min(width));
        if count == 1 {
            return Runs { width, count, kept, keys: None, order: Cell::whole(&sort.order) };
        }
        let key_type = if sort.keys.dtype.size() == 8 { DType::U64 } else { DType::U32 };
        let [keys, order] =
            [key_type, DType::U32].map(|dtype| Cell::whole(&self.temporary(dtype, &[rows * count * kept])));
        Runs { width, count, kept, keys: Some(keys), order }
    }

    fn sort_blocks(&mut self, sort: &Sort, runs: &Runs) -> Result<(), Refusal> {
        let (rows, n, width) = (sort.keys.dims[0], sort.keys.dims[1], runs.width);
        let (source, threads, slots) =
            (Cell::whole(&sort.keys), self.limits.group_size(), rows * runs.count * width);
        let index = self.index_type(&[slots], runs.cells().chain([&source]));
        let shader = self.shader(Form { threads, index, teamwork: Teamwork::None });
        let (slot, thread) = (shader.invocation(), shader.thread());
        let (row, position) = (slot / (runs.count * width), slot % (runs.count * width));
        // Padding is the greatest key and stands last, where a stable sort leaves it.
        let greatest = shader.constant(register_type(source.dtype).bits(), u64::MAX);
        let exists = row.below(rows) & position.below(n);
        let key = shader.choose(exists, &[greatest], || {
            let key = ordered_bits(load_dense(&source, row * n + position), source.dtype);
            vec![if sort.descending { !key } else { key }]
        })[0];
        let (keys, positions) = (shader.shared(key.ty, 1, threads), shader.shared(Ty::U32, 1, threads));
        keys.store(thread, key);
        shader.barrier();
        let levels = shader.uint(width.ilog2() as usize);
        let sorted = shader.repeat(levels, false, &[key, position.resize(Ty::U32)], |level, held| {
            let half = shader.uint(1) << level;
            let (start, is_second) = (thread & !(half - 1), !(thread & half).equals(0));
            let before = count_before(held[0], is_second, half, |at| keys.load((start ^ half) + at));
            let place = (thread & !half) + before;
            shader.barrier();
            keys.store(place, held[0]);
            positions.store(place, held[1]);
            shader.barrier();
            vec![keys.load(thread), positions.load(thread)]
        });
        shader.when(exists, || runs.put([row, position / width, position % width], sorted[0], sorted[1]));
        self.launch(shader, slots.div_ceil(threads), 512, [&source], runs.cells())
    }

    fn merge(&mut self, sort: &Sort, runs: &Runs, merged: &Runs) -> Result<(), Refusal> {
        let (rows, n) = (sort.keys.dims[0], sort.keys.dims[1]);
        let (threads, slots) = (self.limits.group_size(), rows * runs.count * runs.kept);
        let keys = runs.keys.as_ref().expect("there are several runs");
        let index = self.index_type(&[slots, n + 2 * runs.width], runs.cells().chain(merged.cells()));
        let shader = self.shader(Form { threads, index, teamwork: Teamwork::None });
        let slot = shader.invocation();
        let (row, run, rank) =
            (slot / (runs.count * runs.kept), slot / runs.kept % runs.count, slot % runs.kept);
        let length = |run| (shader.index(n) - Value::min(shader.index(runs.width) * run, n)).min(runs.kept);
        shader.when(row.below(rows) & rank.below(length(run)), || {
            let (key, sibling) = (load_dense(keys, slot), (row * runs.count + (run ^ 1)) * runs.kept);
            let before =
                count_before(key, (run & 1).equals(1), length(run ^ 1), |at| load_dense(keys, sibling + at));
            merged.put([row, run / 2, rank + before], key, load_dense(&runs.order, slot));
        });
        self.launch(shader, slots.div_ceil(threads), 512, runs.cells(), merged.cells())
    }
}

/// How many keys of a sorted run go before `key`. Equal ones do if that run is the earlier.
fn count_before<'s>(
    key: Value<'s>,
    run_is_earlier: Value<'s>,
    length: Value<'s>,
    run: impl FnOnce(Value<'s>) -> Value<'s>,
) -> Value<'s> {
    let narrow = |range: &[Value<'s>]| {
        let middle = (range[0] + range[1]) >> 1;
        let other = run(middle);
        let goes_before = other.below(key) | (run_is_earlier & other.equals(key));
        vec![goes_before.select(middle + 1, range[0]), goes_before.select(range[1], middle)]
    };
    key.shader.repeat_while(32, &[length.with_bits(0), length], |range| range[0].below(range[1]), narrow)[0]
}

/// An unsigned integer in the order of the values, with NaN greatest and both zeros equal.
fn ordered_bits(value: Value<'_>, dtype: DType) -> Value<'_> {
    let ty = register_type(dtype).bits();
    let sign = value.shader.constant(ty, 1 << (8 * ty.size() - 1));
    match dtype {
        DType::Bool => cast(value, dtype, DType::U32),
        DType::F16 | DType::BF16 => ordered_bits(cast(value, dtype, DType::F32), DType::F32),
        DType::F32 | DType::F64 => {
            let bits = value.bitcast(ty);
            let magnitude = bits & !sign;
            let ordered = bits.is_negative().select(sign - magnitude, sign + magnitude);
            magnitude
                .at_most(value.number(f64::INFINITY).bitcast(ty))
                .select(ordered, sign.with_bits(u64::MAX))
        }
        _ if dtype.is_signed_integer() => value ^ sign,
        _ => value,
    }
}
