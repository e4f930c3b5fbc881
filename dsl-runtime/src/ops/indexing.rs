//! Reading and writing at positions that come from data.

use einfach_kernels::ir::{Affine, Bound, Var};
use einfach_shape_inference::syntax::Form;
use einfach_shape_inference::{Index, Kind, Shape, ShapeRules, Spec};
use serde::{Deserialize, Serialize};

use super::attempt;
use super::primitive::{Checked, Rule, SpecText, position_type};
use super::rows::signed_positions;
use crate::graph::{Graph, Id, Semiring, Space};
use crate::types::Type;
use crate::{DType, IntoSpec, Operands, Tensor};

type SpecResult<T> = Result<T, einfach_shape_inference::Error>;

/// Reads `table`, whose bracketed labels get their positions from data. A position out of range is clamped.
///
/// `positions` is one integer tensor, or a tuple with one for each bracket as they are written. The other labels
/// work as in `einsum`: one that the result lacks is summed.
///
/// ```
/// # use einfach::prelude::*;
/// let table = Tensor::from_vec(vec![10, 11, 20, 21, 30, 31], [3, 2]);
/// let rows = take("[v], d; s => s, d", &table, Tensor::from([2, 0]));
/// assert_eq!(rows.to_vec::<i32>()?, [30, 31, 10, 11]);
/// let one_in_each_row = take("v, [d]; v => v", &table, Tensor::from([0, 1, 9]));
/// assert_eq!(one_in_each_row.to_vec::<i32>()?, [10, 21, 31]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn take(spec: impl IntoSpec, table: impl Into<Tensor>, positions: impl Operands) -> Tensor {
    let rule = Take { spec: SpecText(attempt!(spec.into_spec())) };
    let operands: Vec<Tensor> = [table.into()].into_iter().chain(positions.into_tensors()).collect();
    attempt!(rule.check(operands.len()));
    rule.call(operands)
}

/// `table`, with `cells` in place of those at the positions of its bracketed labels.
///
/// A position out of range is dropped, and where one repeats, the last of its cells stays. The result has the shape
/// and the type of `table`, whose other holders see no change.
///
/// ```
/// # use einfach::prelude::*;
/// let updated = put("[t]; s; s", [0, 0, 0], Tensor::from([2, 7, 0]), [10, 20, 30]);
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
    update(spec, table.into(), positions, cells.into(), false)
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
    update(spec, table.into(), positions, cells.into(), true)
}

#[track_caller]
fn update(spec: impl IntoSpec, table: Tensor, positions: impl Operands, cells: Tensor, add: bool) -> Tensor {
    let rule = Put { spec: SpecText(attempt!(spec.into_spec())), add };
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
        order.sort_by_key(|index| led.iter().position(|other| other == index));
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
        let is_bracket = |form| matches!(form, Form::Bracketed(_));
        let written: Vec<_> = spec.side(0).iter().filter(|axis| is_bracket(axis.0)).collect();
        let in_memory = Kind::IN_MEMORY.into_iter().flat_map(|kind| spec.row(0, kind));
        let sides =
            in_memory.filter_map(|axis| written.iter().position(|&other| other == axis)).map(|at| at + 1);
        let spread = sides.map(|side| {
            let positions = signed_positions(graph, operands[side]);
            self.spread(graph, positions, side)
        });
        spread.collect()
    }
}

/// Whether an index map stays inside an array at every point.
pub(super) fn is_inside(map: &[Affine], dims: &[usize], loops: &[usize]) -> bool {
    let extent = |var| if let Var::Loop(index) = var { loops[index] } else { 1 };
    let holds = |(index, &size): (&Affine, &usize)| Bound { index: index.clone(), size }.always_holds(extent);
    loops.contains(&0) || map.iter().zip(dims).all(holds)
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Take {
    spec: SpecText,
}

impl Take {
    fn check(&self, operands: usize) -> SpecResult<()> {
        self.spec.0.require_result()?;
        self.spec.0.check_table(operands, 1)
    }
}

impl Rule for Take {
    fn name(&self) -> &'static str {
        "take"
    }

    fn types(&self, operands: &[Type]) -> Checked<(Vec<DType>, DType)> {
        self.check(operands.len()).map_err(|error| error.to_string())?;
        let positions = operands[1..].iter().map(|&ty| position_type(ty, "positions"));
        Ok((
            [Ok(operands[0].dtype())].into_iter().chain(positions).collect::<Checked<_>>()?,
            operands[0].dtype(),
        ))
    }

    fn spec(&self) -> Option<&Spec> {
        Some(&self.spec.0)
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        let resolved = self.spec.0.resolve_to(&shapes.iter().collect::<Vec<_>>(), result);
        let space = resolved.and_then(|resolved| resolved.space()).map_err(|error| error.to_string())?;
        let access = Access::new(space, operands.len());
        Shape::output(&access.dims).check_limits().map_err(|error| error.to_string())?;
        if shapes[0].cells() == 0 && !access.dims.contains(&0) {
            return Err(format!("the table, `{}`, has no cell to read", shapes[0]));
        }
        let positions = access.positions(graph, &self.spec.0, operands)?;
        let taken = graph.gather(operands[0], access.maps[0].clone(), &positions, &access.dims);
        let (read, write) = (Affine::identity(access.dims.len()), access.map(operands.len()));
        if read == write && access.dims == result.dims() {
            return Ok(taken);
        }
        let space =
            Space { loops: access.dims, operands: vec![read], result: write, dims: result.dims().to_vec() };
        Ok(graph.semiring(Semiring::SumProduct, &space, &[taken]))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Put {
    spec: SpecText,
    add: bool,
}

impl Put {
    fn check(&self, operands: usize) -> SpecResult<()> {
        self.spec.0.require_no_result()?;
        self.spec.0.check_table(operands, 2)
    }
}

/// Refuses to write floats into a table that would cut them short.
pub(super) fn check_writable(table: DType, cells: Type) -> Checked<()> {
    if cells.dtype().is_float() && !table.is_float() {
        return Err(format!("it cannot write floats into {table}: cast one of them"));
    }
    Ok(())
}

impl Rule for Put {
    fn name(&self) -> &'static str {
        if self.add { "put_add" } else { "put" }
    }

    fn types(&self, operands: &[Type]) -> Checked<(Vec<DType>, DType)> {
        self.check(operands.len()).map_err(|error| error.to_string())?;
        let (table, last) = (operands[0].dtype(), operands.len() - 1);
        check_writable(table, operands[last])?;
        if self.add && table == DType::Bool {
            return Err("it cannot add to bool: cast the table to an integer type".into());
        }
        let positions = operands[1..last].iter().map(|&ty| position_type(ty, "positions"));
        Ok(([Ok(table)].into_iter().chain(positions).chain([Ok(table)]).collect::<Checked<_>>()?, table))
    }

    fn spec(&self) -> Option<&Spec> {
        Some(&self.spec.0)
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], _: &Shape) -> Checked<Id> {
        let resolved = self.spec.0.resolve(&shapes.iter().collect::<Vec<_>>());
        let space = resolved.and_then(|resolved| resolved.space()).map_err(|error| error.to_string())?;
        let last = operands.len() - 1;
        let access = Access::new(space, last);
        Shape::output(&access.dims).check_limits().map_err(|error| error.to_string())?;
        let positions = access.positions(graph, &self.spec.0, operands)?;
        let cells = access.spread(graph, operands[last], last)?;
        // Sums of half precision are made in f32, unless the table tells all points apart: that stays in place.
        let is_told_apart = |index| access.map(0).iter().any(|axis| axis.loops().any(|term| term.0 == index));
        let may_repeat =
            self.add && (0..access.dims.len()).any(|index| access.dims[index] > 1 && !is_told_apart(index));
        let [table, cells] = [operands[0], cells].map(|x| if may_repeat { graph.widen(x) } else { x });
        let updated = graph.scatter(table, access.maps[0].clone(), &positions, cells, self.add);
        Ok(graph.cast(updated, graph.dtype(operands[0])))
    }
}
