//! Products of half floats and of bytes, on the matrix units that a device offers as cooperative matrices.

use super::Generator;
use super::panel::Panel;
use super::product::{Block, Matrices, Station};
use crate::DType;
use crate::ir::Fold;
use crate::vulkan::limits::MatrixShape;
use crate::vulkan::shader::{Role, Value};

/// How the subgroups of a group share a block.
#[derive(Clone, Copy, Debug)]
pub struct Cooperation {
    pub block: Block,
    shape: MatrixShape,
    /// The subgroups down and across the block.
    grid: [usize; 2],
    /// The matrices that each holds, down and across.
    held: [usize; 2],
}

impl Generator<'_> {
    /// The largest block of cooperative matrices that fits the device and leaves it enough to do, if any serves.
    pub(super) fn cooperation(&self, matrices: &Matrices) -> Option<Cooperation> {
        let (limits, factors) = (self.limits, matrices.sides.each_ref().map(|side| side.cell.dtype));
        let shape =
            limits.matrix(factors).filter(|_| matrices.kind == Fold::Sum && matrices.dtype.size() == 4)?;
        let size = factors[0].size();
        let subgroups = (limits.group_size() / limits.subgroup).clamp(1, 8);
        let grid = [subgroups.min(2), subgroups.div_ceil(2)];
        let is_held = |held: &[usize; 2]| {
            held[0] * held[1] <= (limits.patch * limits.subgroup / (shape.m * shape.n)).max(1)
        };
        let candidates =
            [[4, 2], [2, 1], [1, 1]].into_iter().filter(is_held).filter_map(|held: [usize; 2]| {
                let sizes = [grid[0] * held[0] * shape.m, grid[1] * held[1] * shape.n];
                let sums = 4 * subgroups * shape.m * shape.n;
                let fits = |depth: &usize| {
                    (size * depth + 16) * (sizes[0] + sizes[1] + 32 / size) + sums <= limits.shared_bytes
                };
                let depth = [2 * shape.k, shape.k].into_iter().find(fits)?;
                Some(Cooperation {
                    block: Block { sizes, depth, threads: subgroups * limits.subgroup, patch: [0; 2] },
                    shape,
                    grid,
                    held,
                })
            });
        candidates.reduce(|larger, smaller| {
            let Block { sizes, threads, .. } = larger.block;
            let is_filled = matrices.sides.iter().zip(sizes).all(|(side, size)| 2 * side.axis.size > size);
            if is_filled && matrices.blocks(sizes) >= limits.occupancy / 8 / threads {
                larger
            } else {
                smaller
            }
        })
    }
}

impl Cooperation {
    pub fn multiply<'s>(self, station: &Station<'s>) {
        let Cooperation { block, shape, grid, held } = self;
        let shader = station.point.shader;
        // A signed byte comes extended.
        let bits = |cell: Value<'s>, dtype| if dtype == DType::I8 { cell & 0xff } else { cell };
        let panels = [0, 1].map(|side| {
            Panel::new(station, side, shader.uint(0), shape.factors[side].size(), Box::new(bits))
        });
        let subgroup = shader.subgroup();
        let corner = [subgroup / grid[1] * (held[0] * shape.m), subgroup % grid[1] * (held[1] * shape.n)];
        let sums = station.sweep(&panels, &vec![shader.zero_matrix(shape); held[0] * held[1]], |sums| {
            (0..block.depth).step_by(shape.k).fold(sums.to_vec(), |sums, depth| {
                let [left, right] =
                    [(0, Role::Left, shape.m), (1, Role::Right, shape.n)].map(|(side, role, size)| {
                        let Panel { shared, stride, along_depth, .. } = panels[side];
                        let start = |row: Value<'s>| {
                            if along_depth { row * stride + depth / 4 } else { row / 4 + depth * stride }
                        };
                        let factor = |k: usize| {
                            shared.load_factor(
                                shape,
                                role,
                                start(corner[side] + k * size),
                                stride,
                                along_depth,
                            )
                        };
                        Vec::from_iter((0..held[side]).map(factor))
                    });
                let step = |(at, sum): (usize, Value<'s>)| {
                    sum.add_product(shape, left[at / held[1]], right[at % held[1]])
                };
                sums.into_iter().enumerate().map(step).collect()
            })
        });

        // Which invocation holds which cell of a matrix is hidden, so the sums pass through shared memory.
        let (cells, lanes) = (shape.m * shape.n, shader.limits.subgroup);
        let board = shader.shared(sums[0].ty, 1, grid[0] * grid[1] * cells);
        station.drain(&sums, 1, |number, sum| {
            board.store_sum(subgroup * cells, shape.n, sum[0]);
            shader.barrier();
            shader.repeat(shader.uint(cells.div_ceil(4 * lanes)), false, &[], |round, _| {
                let cell = (round * lanes + shader.thread() % lanes) * 4;
                shader.when(cell.below(cells), || {
                    let row = corner[0] + number / held[1] * shape.m + cell / shape.n;
                    let column = corner[1] + number % held[1] * shape.n + cell % shape.n;
                    station.finish_four(
                        row,
                        column,
                        &[0, 1, 2, 3].map(|k| board.load(subgroup * cells + cell + k)),
                    );
                });
                Vec::new()
            });
            shader.barrier();
        });
    }
}
