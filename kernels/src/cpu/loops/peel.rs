//! Cuts the borders off a padded fold.
//!
//! Neighbouring cells can share their loads only if they run the same loops, and padding gives the cells at the
//! border shorter ones. So where it frees a loop for sharing, the interior becomes a nest of its own.

use super::shape::{Machine, Shape};
use super::space::Space;
use crate::cpu::arithmetic::within;
use crate::ir::{Affine, Bound, Var};

/// The fewest points that make up for two more passes.
const LEAST_POINTS: usize = 1 << 20;

/// Spaces that do the work of `space`, when run in order.
pub fn peel(space: Space, machine: Machine) -> Vec<Space> {
    let (cells, terms) = (space.points(false), space.points(true));
    if terms == 1 || cells * terms < LEAST_POINTS || space.reads.iter().any(|read| space.writes(read)) {
        return vec![space];
    }
    let shape = Shape::choose(&space, machine);
    let longest =
        |guard: &Bound| guard.index.loops().map(|(axis, _)| axis).max_by_key(|&axis| space.axes[axis].extent);
    let axes = space.guards.iter().filter_map(longest).filter(|&axis| space.axes[axis].limits.is_empty());
    let Some(axis) = axes.filter(|&axis| axis != shape.vector_axis).min_by_key(|&axis| space.reach(axis))
    else {
        return vec![space];
    };
    let extent = space.axes[axis].extent;
    let mut interior = 0..extent as i64;
    for guard in space.guards.iter().filter(|guard| longest(guard) == Some(axis)) {
        let step = guard.index.coefficient(Var::Loop(axis));
        let others = (guard.index.clone() - Affine::of_loop(axis) * step).range(|var| space.extent(var));
        for extreme in [others.0, others.1] {
            interior = within(interior, extreme as i64, step, guard.size as i64);
        }
    }
    let (start, end) = (interior.start as usize, interior.end as usize);
    if (end - start) * 4 < extent * 3 {
        return vec![space];
    }
    let mut pieces = vec![space.restricted(axis, start..end)];
    let rows_reach =
        |space: &Space, shape: Shape| shape.row_axis.map_or([u128::MAX; 2], |axis| space.reach(axis));
    if rows_reach(&pieces[0], Shape::choose(&pieces[0], machine)) >= rows_reach(&space, shape) {
        return vec![space];
    }
    let borders = [0..start, end..extent].into_iter().filter(|border| !border.is_empty());
    pieces.extend(borders.map(|border| space.later_part(axis, border)));
    pieces
}
