//! Reading and writing at positions that come from data.

use einfach_kernels::Sorting;
use einfach_kernels::ir::Affine;
use einfach_shape_inference::syntax::{Axis, Form};
use einfach_shape_inference::{Index, Kind, Shape, ShapeRules, Spec};

use super::attempt;
use super::rows::{is_outside, signed_positions};
use crate::lower::{fitted, is_inside, magnitude, without_overflow};
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, OnComplex, Types, position_type};
use crate::tensor::sums;
use crate::{DType, IntoSpec, Operands, Tensor};
use einfach_compiler::graph::cell::map;
use einfach_compiler::graph::{Graph, Id, Semiring, Space};

type SpecResult<T> = Result<T, einfach_shape_inference::Error>;

/// Reads `table`, whose bracketed labels get their positions from data. A position out of range is an error
/// of the run, and −1 is out of range; [`lenient::take`] clamps.
///
/// `positions` is one integer tensor, or a tuple with one for each bracket as they are written. The other labels
/// work as in `einsum`: one that the result lacks is summed.
///
/// ```
/// # use einfach::prelude::*;
/// let table = Tensor::from_vec(vec![10, 11, 20, 21, 30, 31], [3, 2]);
/// let rows = take("[v], d; s => s, d", &table, Tensor::from([2, 0]));
/// assert_eq!(rows.to_vec::<i32>()?, [30, 31, 10, 11]);
/// let one_in_each_row = take("v, [d]; v => v", &table, Tensor::from([0, 1, 1]));
/// assert_eq!(one_in_each_row.to_vec::<i32>()?, [10, 21, 31]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn take(spec: impl IntoSpec, table: impl Into<Tensor>, positions: impl Operands) -> Tensor {
    read(spec, table.into(), positions, false)
}

#[track_caller]
fn read(spec: impl IntoSpec, table: Tensor, positions: impl Operands, lenient: bool) -> Tensor {
    let rule = Take { spec: attempt!(spec.into_spec()), lenient };
    let operands: Vec<Tensor> = [table].into_iter().chain(positions.into_tensors()).collect();
    attempt!(rule.check(operands.len()));
    rule.call(operands)
}

/// `table`, with `cells` in place of those at the positions of its bracketed labels.
///
/// Where a position repeats, the last of its cells stays. The result has the shape and the type of `table`, whose other
/// holders see no change. A position out of range is an error of the run, as is an integer that does not fit that type;
/// [`lenient::put`] drops such positions.
///
/// ```
/// # use einfach::prelude::*;
/// let updated = put("[t]; s; s", [0, 0, 0], Tensor::from([2, 0, 0]), [10, 20, 30]);
/// assert_eq!(updated.to_vec::<i32>()?, [30, 0, 10]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn put(
    spec: impl IntoSpec,
    table: impl Into<Tensor>,
    positions: impl Operands,
    cells: impl Into<Tensor>,
) -> Tensor {
    update(spec, table.into(), positions, cells.into(), Writing { add: false, lenient: false })
}

/// As [`put`], but adds the cells, so that repeated positions get their sum.
///
/// ```
/// # use einfach::prelude::*;
/// let counts = put_add("[bin]; s;", zeros([3], DType::I32), Tensor::from([2, 0, 2]), 1);
/// assert_eq!(counts.to_vec::<i32>()?, [1, 0, 2]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn put_add(
    spec: impl IntoSpec,
    table: impl Into<Tensor>,
    positions: impl Operands,
    cells: impl Into<Tensor>,
) -> Tensor {
    update(spec, table.into(), positions, cells.into(), Writing { add: true, lenient: false })
}

/// The forms of [`take`], [`put`] and [`put_add`] for which no position is an error.
///
/// ```
/// # use einfach::{lenient, prelude::*};
/// let at = Tensor::from([-1, 1, 9]);
/// assert_eq!(lenient::take("[v]; s => s", [10, 20, 30], &at).to_vec::<i32>()?, [10, 20, 30]);
/// assert_eq!(lenient::put("[v]; s;", [10, 20, 30], &at, 0).to_vec::<i32>()?, [10, 0, 30]);
/// assert_eq!(lenient::put_add("[v]; s;", [10, 20, 30], &at, 1).to_vec::<i32>()?, [10, 21, 30]);
/// # Ok::<(), einfach::Error>(())
/// ```
pub mod lenient {
    use super::{Writing, read, update};
    use crate::{IntoSpec, Operands, Tensor};

    /// As [`take`](super::take), but a position out of range reads the nearest cell.
    #[track_caller]
    pub fn take(spec: impl IntoSpec, table: impl Into<Tensor>, positions: impl Operands) -> Tensor {
        read(spec, table.into(), positions, true)
    }

    /// As [`put`](super::put), but a cell whose position is out of range is dropped.
    #[track_caller]
    pub fn put(
        spec: impl IntoSpec,
        table: impl Into<Tensor>,
        positions: impl Operands,
        cells: impl Into<Tensor>,
    ) -> Tensor {
        update(spec, table.into(), positions, cells.into(), Writing { add: false, lenient: true })
    }

    /// As [`put_add`](super::put_add), but a cell whose position is out of range is dropped.
    #[track_caller]
    pub fn put_add(
        spec: impl IntoSpec,
        table: impl Into<Tensor>,
        positions: impl Operands,
        cells: impl Into<Tensor>,
    ) -> Tensor {
        update(spec, table.into(), positions, cells.into(), Writing { add: true, lenient: true })
    }
}

struct Writing {
    add: bool,
    lenient: bool,
}

#[track_caller]
fn update(
    spec: impl IntoSpec,
    table: Tensor,
    positions: impl Operands,
    cells: Tensor,
    how: Writing,
) -> Tensor {
    let rule = Put { spec: attempt!(spec.into_spec()), add: how.add, lenient: how.lenient };
    let operands: Vec<Tensor> = [table].into_iter().chain(positions.into_tensors()).chain([cells]).collect();
    attempt!(rule.check(operands.len()));
    rule.call(operands)
}

/// A bracketed spec as the graph takes it: loops in a chosen order, and the operands laid out along them.
struct Access {
    /// The extent of each loop.
    dims: Vec<usize>,
    /// The index map of each operand and then of the result. A bracketed axis has none.
    maps: Vec<Vec<Option<Affine>>>,
}

impl Access {
    /// Orders the loops as the side `leader` has them in memory. Those that it lacks come first.
    fn new(space: einfach_shape_inference::Space, leader: usize) -> Access {
        let sides: Vec<Vec<Index>> = space.operands.into_iter().chain([space.result]).collect();
        let led: Vec<usize> =
            sides[leader].iter().flat_map(|index| &index.terms).map(|term| term.0).collect();
        let mut order: Vec<usize> = (0..space.loops.len()).collect();
        order.order_by(|index| led.iter().position(|other| other == index));
        let renumber = |old| Affine::of_loop(order.iter().take_while(|&&other| other != old).count());
        let affine = |index: &Index| {
            let terms = index.terms.iter().map(|&(old, factor)| renumber(old) * factor);
            (!index.from_data).then(|| terms.fold(Affine::constant(index.offset), |sum, term| sum + term))
        };
        Access {
            dims: order.iter().map(|&index| space.loops[index]).collect(),
            maps: sides.iter().map(|side| side.iter().map(affine).collect()).collect(),
        }
    }

    fn map(&self, side: usize) -> Vec<Affine> {
        self.maps[side].iter().flatten().cloned().collect()
    }

    /// An operand with one cell at each point.
    fn spread(&self, graph: &mut Graph, operand: Id, side: usize) -> Checked<Id> {
        let map = self.map(side);
        if !is_inside(&map, graph.dims(operand), &self.dims) {
            return Err("positions and cells cannot be padded".into());
        }
        Ok(graph.view(operand, &self.dims, map))
    }

    /// The positions for each bracket, in the order of the table's axes in memory.
    fn positions(&self, graph: &mut Graph, spec: &Spec, operands: &[Id]) -> Checked<Vec<Id>> {
        let spread = brackets(spec).into_iter().map(|(side, _)| {
            let positions = signed_positions(graph, operands[side]);
            self.spread(graph, positions, side)
        });
        spread.collect()
    }

    /// `result`, once each position among `operands` has been found inside the table.
    fn check(&self, graph: &mut Graph, spec: &Spec, operands: &[Id], mut result: Id) -> Id {
        let axes = self.maps[0].iter().zip(graph.dims(operands[0]).to_vec());
        for ((side, label), (_, size)) in brackets(spec).into_iter().zip(axes.filter(|axis| axis.0.is_none()))
        {
            let (signed, (_, dims)) =
                (signed_positions(graph, operands[side]), graph.array_type(operands[side]));
            let is_bad = map(graph, &dims, [signed], |[position]| is_outside(position, size));
            let message = format!("the position {{}} is out of range: those of `[{label}]` are 0..{size}");
            // A spec may read only some of the positions that it is given.
            let [is_bad, shown] = [is_bad, operands[side]].map(|x| self.read_part(graph, x, side));
            result = graph.check(result, is_bad, shown, message);
        }
        result
    }

    /// The cells of an operand that some point reads, over just the loops that it names.
    fn read_part(&self, graph: &mut Graph, operand: Id, side: usize) -> Id {
        let map = self.map(side);
        let is_named = |index| map.iter().any(|axis| axis.loops().any(|term| term.0 == index));
        let size = |(index, &size): (usize, &usize)| if is_named(index) { size } else { size.min(1) };
        graph.view(operand, &Vec::from_iter(self.dims.iter().enumerate().map(size)), map)
    }
}

/// For each bracket of the table, in the order of its axes in memory: the operand with its positions, and its label.
fn brackets(spec: &Spec) -> Vec<(usize, &str)> {
    let label =
        |axis: &Axis| if let Form::Bracketed(label) = axis.0 { Some(spec.label_name(label)) } else { None };
    let written: Vec<&Axis> = spec.side(0).iter().filter(|axis| label(axis).is_some()).collect();
    let in_memory = Kind::IN_MEMORY.into_iter().flat_map(|kind| spec.row(0, kind));
    in_memory
        .filter_map(|axis| Some((written.iter().position(|&other| other == axis)? + 1, label(axis)?)))
        .collect()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Take {
    pub spec: Spec,
    pub lenient: bool,
}

impl Take {
    fn check(&self, operands: usize) -> SpecResult<()> {
        self.spec.require_result()?;
        self.spec.check_table(operands, 1)
    }

    fn sums(&self) -> bool {
        (0..self.spec.operand_count()).any(|operand| sums(&self.spec, operand))
    }
}

impl Composite for Take {
    fn name(&self) -> &'static str {
        "take"
    }

    fn on_complex(&self) -> OnComplex<'_> {
        OnComplex::ByParts
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        self.check(operands.len()).map_err(|error| error.to_string())?;
        let positions = operands[1..].iter().map(|&ty| position_type(ty, "positions"));
        let table = operands[0].passed();
        let wanted = [Ok(table)].into_iter().chain(positions).collect::<Checked<_>>()?;
        Ok((wanted, if self.sums() { table.summed() } else { table }))
    }

    fn spec(&self) -> Option<&Spec> {
        Some(&self.spec)
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        let resolved = self.spec.resolve_to(&shapes.iter().collect::<Vec<_>>(), result);
        let space = resolved.and_then(|resolved| resolved.space()).map_err(|error| error.to_string())?;
        let access = Access::new(space, operands.len());
        Shape::output(&access.dims).check_limits().map_err(|error| error.to_string())?;
        if shapes[0].cells() == 0 && !access.dims.contains(&0) {
            return Err(format!("the table, `{}`, has no cell to read", shapes[0]));
        }
        let positions = access.positions(graph, &self.spec, operands)?;
        let taken = graph.gather(operands[0], access.maps[0].clone(), &positions, &access.dims);
        let (read, write) = (Affine::identity(access.dims.len()), access.map(operands.len()));
        let space = Space {
            loops: access.dims.clone(),
            operands: vec![read],
            result: write,
            dims: result.dims().to_vec(),
        };
        let sum = |graph: &mut Graph, dtype| {
            let cells = graph.cast(taken, dtype);
            graph.semiring(Semiring::SumProduct, &space, &[cells])
        };
        let taken = match graph.dtype(taken) {
            dtype if self.sums() && Type::Of(dtype).is_narrow() => {
                without_overflow(graph, magnitude(dtype) * space.most_terms(), sum)
            }
            dtype if self.sums() => sum(graph, dtype),
            _ if space.operands[0] == space.result && space.loops == space.dims => taken,
            _ => graph.copy(&space, taken),
        };
        Ok(if self.lenient { taken } else { access.check(graph, &self.spec, operands, taken) })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Put {
    pub spec: Spec,
    pub add: bool,
    pub lenient: bool,
}

impl Put {
    fn check(&self, operands: usize) -> SpecResult<()> {
        self.spec.require_no_result()?;
        self.spec.check_table(operands, 2)
    }
}

/// The types of a table and of cells that are written into it. Integers keep theirs, until a check finds that they fit.
pub(super) fn written_types(table: Type, cells: Type) -> Checked<[Type; 2]> {
    let table = if table == Type::Float { Type::promote(table, cells)? } else { table.passed() };
    match cells {
        _ if cells.dtype().is_float() && !table.dtype().is_float() => {
            Err(format!("it cannot write floats into {}: cast one of them", table.dtype()))
        }
        Type::Of(own) if own.is_integer() && table.dtype().is_integer() => Ok([table, cells]),
        _ => Ok([table; 2]),
    }
}

impl Composite for Put {
    fn name(&self) -> &'static str {
        if self.add { "put_add" } else { "put" }
    }

    fn on_complex(&self) -> OnComplex<'_> {
        OnComplex::ByParts
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        self.check(operands.len()).map_err(|error| error.to_string())?;
        let last = operands.len() - 1;
        let [table, cells] = written_types(operands[0], operands[last])?;
        if self.add && table == DType::Bool.into() {
            return Err("it cannot add to bool: cast the table to an integer type".into());
        }
        let positions = operands[1..last].iter().map(|&ty| position_type(ty, "positions"));
        Ok(([Ok(table)].into_iter().chain(positions).chain([Ok(cells)]).collect::<Checked<_>>()?, table))
    }

    fn spec(&self) -> Option<&Spec> {
        Some(&self.spec)
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], _: &Shape) -> Checked<Id> {
        let resolved = self.spec.resolve(&shapes.iter().collect::<Vec<_>>());
        let space = resolved.and_then(|resolved| resolved.space()).map_err(|error| error.to_string())?;
        let last = operands.len() - 1;
        let access = Access::new(space, last);
        Shape::output(&access.dims).check_limits().map_err(|error| error.to_string())?;
        let positions = access.positions(graph, &self.spec, operands)?;
        let (dtype, own) = (graph.dtype(operands[0]), graph.dtype(operands[last]));
        let is_told_apart = |index| access.map(0).iter().any(|axis| axis.loops().any(|term| term.0 == index));
        let repeats: f64 = (0..access.dims.len())
            .filter(|&index| !is_told_apart(index))
            .map(|index| access.dims[index] as f64)
            .product();
        let is_counted = self.add && Type::Of(dtype).is_narrow();
        // Adding a negative integer to an unsigned one wraps to the right value.
        let fits = is_counted || self.add && own.size() <= dtype.size();
        let cells = if fits { operands[last] } else { fitted(graph, operands[last], dtype) };
        let cells = access.spread(graph, cells, last)?;
        let update = |graph: &mut Graph, dtype| {
            let [table, cells] = [operands[0], cells].map(|x| graph.cast(x, dtype));
            graph.scatter(table, access.maps[0].clone(), &positions, cells, self.add)
        };
        let updated = match is_counted {
            true => without_overflow(graph, magnitude(dtype) + repeats * magnitude(own), update),
            // Sums of half precision are made in f32, unless the table tells all points apart: that stays in place.
            false => update(graph, if self.add && repeats > 1.0 { dtype.arithmetic() } else { dtype }),
        };
        let updated = fitted(graph, updated, dtype);
        Ok(if self.lenient { updated } else { access.check(graph, &self.spec, operands, updated) })
    }
}
