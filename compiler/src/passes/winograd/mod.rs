//! Computes a window of 3 × 3 taps by Winograd's F(2×2, 3×3), with 16 products for each tile of 2 × 2 positions, not 36.
//!
//! Each array has a spectrum of 4 × 4 sums of its cells, in which the window is a plain product. The operands go there,
//! and the result comes back by the transposed matrix, so one rule serves a convolution and both its gradients.
//! Where that gives a cell that is not finite, the direct product runs after all.

mod window;

use einfach_kernels::cost::Machine;
use einfach_kernels::ir::{
    Access, Affine, Binary, Compare, Fold, Kernel, Nest, Op, Product, Store, Term, Val, Var, View,
};
use einfach_kernels::{DType, Sorting};

use self::window::{Side, Window};
use super::common::algebra::intern;
use super::common::draft::{Draft, bytes};
use super::common::nests::{store_each, whole};
use super::common::outline::Outline;

/// For each of the four sums along a side, the factor of each cell.
type Matrix = [&'static [f64]; 4];
const OF_IMAGE: Matrix =
    [&[1.0, 0.0, -1.0, 0.0], &[0.0, 1.0, 1.0, 0.0], &[0.0, -1.0, 1.0, 0.0], &[0.0, 1.0, 0.0, -1.0]];
const OF_TAPS: Matrix = [&[1.0, 0.0, 0.0], &[0.5, 0.5, 0.5], &[0.5, -0.5, 0.5], &[0.0, 0.0, 1.0]];
const OF_POSITIONS: Matrix = [&[1.0, 0.0], &[1.0, 1.0], &[1.0, -1.0], &[0.0, -1.0]];

/// The share of the direct time under which the method is worth its larger error.
const MOST_TIME: f64 = 0.85;

pub(super) fn shorten_windows(outline: &mut Outline, machine: &Machine) {
    outline.replace_kernels(&|kernel, draft| {
        let Kernel::Product(product) = kernel else { return None };
        let window = Window::of(product).filter(|it| pays(product, it, machine))?;
        Some(Rewriter { product, window, draft, kernels: Vec::new() }.kernels())
    });
}

fn pays(product: &Product, window: &Window, machine: &Machine) -> bool {
    let direct = machine.arithmetic(&product.to_nest(), true);
    let overhang: f64 = window
        .sides
        .iter()
        .map(|side| (2 * side.dilation * side.pairs) as f64 / side.extent as f64)
        .product();
    let [image, taps, positions] =
        [window.image, window.taps, window.positions].map(|access| bytes(&access.view) as f64);
    // Each spectrum is written and read, and the image is padded first.
    let moved = overhang * (10.0 * image + 10.0 * positions) + 5.0 * taps;
    let time = direct * overhang * 4.0 / 9.0 + moved * machine.byte_times[2] + 200.0 * machine.start_time;
    !machine.is_gpu && time < MOST_TIME * direct
}

/// The new kernels have the loops of the product, where that of a position counts pairs, and that of a tap the phases
/// of its dilation. One more runs over the 16 cells of a spectrum.
struct Rewriter<'a> {
    product: &'a Product,
    window: Window<'a>,
    draft: &'a mut Draft,
    kernels: Vec<Kernel>,
}

impl Rewriter<'_> {
    fn kernels(mut self) -> Vec<Kernel> {
        let Window { image, taps, positions, gives_taps, .. } = self.window;
        let [of_image, of_taps, of_positions] = [image, taps, positions].map(|access| self.spectrum(access));
        let padded = self.padded(image, 1);
        self.transform(&padded, &of_image, OF_IMAGE, false);
        let (other, result) = match gives_taps {
            true => (&of_positions, &of_taps),
            false => (&of_taps, &of_positions),
        };
        if gives_taps {
            let padded = self.padded(positions, 0);
            self.transform(&padded, other, OF_POSITIONS, false);
        } else {
            self.transform(taps, other, OF_TAPS, false);
        }

        let (loops, kept, renamed) = self.loops(&[result, &of_image, other]);
        let [a, b, c] = [&of_image, other, result].map(|access| access.composed(&renamed));
        let loops = loops.into_iter().map(Into::into).collect();
        self.kernels.push(Kernel::Product(Box::new(Product {
            loops,
            kept,
            operands: [a, b],
            result: c,
            ..self.product.clone()
        })));
        self.transform(&self.product.result, result, if gives_taps { OF_TAPS } else { OF_POSITIONS }, true);
        self.repair();
        self.kernels
    }

    fn extent(&self, index: usize) -> usize {
        let of_side = |side: &Side| [(side.position, side.pairs), (side.tap, side.dilation)];
        let new = self.window.sides.iter().flat_map(of_side).find(|new| new.0 == index);
        new.map(|new| new.1).or(self.product.loops.get(index).map(|each| each.extent)).unwrap_or(16)
    }

    /// The loops of `accesses`: their extents, how many the first has, and each of all the loops in their terms.
    fn loops(&self, accesses: &[&Access]) -> (Vec<usize>, usize, Vec<Affine>) {
        let mut order = Vec::new();
        for (index, _) in accesses.iter().flat_map(|access| &access.index).flat_map(Affine::loops) {
            intern(&mut order, index);
        }
        let renamed = Affine::renumbering(&order, self.product.loops.len() + 1);
        let kept = order.iter().take_while(|&&index| accesses[0].names(index)).count();
        (order.into_iter().map(|index| self.extent(index)).collect(), kept, renamed)
    }

    /// The loops of an array other than the window's, from the outside in.
    fn other_loops(&self, access: &Access) -> Vec<usize> {
        let is_other =
            |index: usize| self.window.sides.iter().all(|side| side.position != index && side.tap != index);
        access
            .index
            .iter()
            .flat_map(Affine::loops)
            .map(|(index, _)| index)
            .filter(|&index| is_other(index))
            .collect()
    }

    /// A row of tiles has its 16 matrices side by side, so that it is one run of memory.
    fn spectrum(&mut self, access: &Access) -> Access {
        let ([rows, columns], cell) = (self.window.sides, self.product.loops.len());
        let (inner, outer): (Vec<usize>, _) =
            self.other_loops(access).into_iter().partition(|&index| self.window.taps.names(index));
        let order = match access.names(rows.position) {
            true => {
                [&outer, &[rows.position, rows.tap, cell, columns.position, columns.tap][..], &inner].concat()
            }
            false => {
                // The product loads vectors along the channels of its result.
                let mut inner = inner;
                inner.order_by(|&index| {
                    self.window.positions.address().coefficient(Var::Loop(index)).abs() == 1
                });
                [&[cell][..], &inner].concat()
            }
        };
        let dims: Vec<usize> = order.iter().map(|&index| self.extent(index)).collect();
        Access { view: self.draft.temporary(access.view.dtype, &dims), index: Affine::of_loops(&order) }
    }

    /// The same cells in an array that has whole tiles, and `more` pairs of positions after them, with zeros around.
    fn padded(&mut self, access: &Access, more: usize) -> Access {
        let (mut dims, mut index, mut source) =
            (access.view.dims.clone(), access.index.clone(), Affine::identity(access.index.len()));
        for side in self.window.sides {
            let axis = index
                .iter()
                .position(|it| it.coefficient(Var::Loop(side.position)) != 0)
                .expect("it has positions");
            let start =
                index[axis].offset - if side.is_reversed { (2 * more * side.dilation) as i64 } else { 0 };
            dims[axis] = 2 * side.dilation * (side.pairs + more);
            (index[axis].offset, source[axis].offset) = (index[axis].offset - start, start);
        }
        if dims == access.view.dims && index == access.index {
            return access.clone();
        }
        let view = self.draft.temporary(access.view.dtype, &dims);
        let mut nest = store_each(
            &dims,
            vec![Access { view: access.view.clone(), index: source }],
            Op::Read(0),
            whole(&view),
        );
        nest.stores[0].fold = Some(Fold::Sum);
        self.kernels.push(Kernel::Nest(nest));
        Access { view, index }
    }

    /// The cell of a tile of `access` that lies so many steps along each side.
    fn cell(&self, access: &Access, steps: [usize; 2]) -> Access {
        let mut point = Affine::identity(self.product.loops.len());
        for (side, step) in self.window.sides.iter().zip(steps.map(|step| step as i64)) {
            let is_along_positions = access.names(side.position);
            let (dilation, tap) = (side.dilation as i64, if is_along_positions { 0 } else { step });
            point[side.position] =
                Affine::of_loop(side.position) * (2 * dilation) + Affine::of_loop(side.tap) + step * dilation;
            point[side.tap] = Affine::constant(if side.is_reversed { 2 - tap } else { tap });
        }
        access.composed(&point)
    }

    /// Adds the nest from an array to its spectrum, or `back`.
    fn transform(&mut self, array: &Access, spectrum: &Access, matrix: Matrix, back: bool) {
        let size = matrix[0].len();
        let in_spectrum = |cell: usize| {
            let mut point = Affine::identity(self.product.loops.len());
            point.push(Affine::constant(cell as i64));
            spectrum.composed(&point)
        };
        let sums: Vec<Access> = (0..16).map(in_spectrum).collect();
        let (loops, kept, renamed) = self.loops(&[&sums[0]]);
        let cells = (0..size * size).map(|cell| self.cell(array, [cell / size, cell % size])).collect();
        let [reads, stores]: [Vec<Access>; 2] = if back { [sums, cells] } else { [cells, sums] };
        let (from, to) = if back { (4, size) } else { (size, 4) };
        let factor = |new: usize, old: usize| if back { matrix[old][new] } else { matrix[new][old] };

        let mut term = Term::default();
        let mut values: Vec<Val> = (0..reads.len()).map(|read| term.read(read, array.view.dtype)).collect();
        // Each pass transforms the rows, and transposes them.
        for rows in [from, to] {
            let sum = |cell: usize| {
                combination(
                    &mut term,
                    (0..from).map(|old| (factor(cell / rows, old), values[cell % rows * from + old])),
                )
            };
            values = (0..to * rows).map(sum).collect();
        }
        let store = |(access, value)| Store { access, value, fold: None, accumulate: false };
        let stores = stores.into_iter().zip(values).map(store).collect();
        let mut nest = Nest { reads, stores, term, kept, ..Nest::default() };
        nest.compose(&renamed);
        nest.loops = loops.into_iter().map(Into::into).collect();
        self.kernels.push(Kernel::Nest(nest));
    }

    /// A cell that is not finite may have spread to its neighbours, or have come from a sum that the window never takes.
    fn repair(&mut self) {
        let result = &self.product.result.view;
        let [total, flag]: [View; 2] =
            [result.dtype, DType::Bool].map(|dtype| self.draft.temporary(dtype, &[]));
        let mut search = store_each(&result.dims, vec![whole(result)], Op::Read(0), whole(&total));
        search.stores[0].value = search.term.binary(Binary::Sub, Val(0), Val(0));
        (search.kept, search.stores[0].fold) = (0, Some(Fold::Sum));
        let mut verdict = store_each(&[], vec![whole(&total)], Op::Read(0), whole(&total));
        (verdict.stores[0].value, verdict.stores[0].access) =
            (verdict.term.compare(Compare::Ne, Val(0), Val(0)), whole(&flag));
        let direct = vec![Kernel::Product(Box::new(self.product.clone()))];
        self.kernels.extend([
            Kernel::Nest(search),
            Kernel::Nest(verdict),
            Kernel::If { flag, then: direct, otherwise: Vec::new() },
        ]);
    }
}

/// The sum of values times their factors.
fn combination(term: &mut Term, parts: impl Iterator<Item = (f64, Val)>) -> Val {
    let mut parts: Vec<(f64, Val)> = parts.filter(|part| part.0 != 0.0).collect();
    parts.order_by(|part| part.0 != 1.0);
    let add = |total: Option<Val>, &(factor, value): &(f64, Val)| {
        Some(match total {
            None if factor == 1.0 => value,
            Some(total) if factor.abs() == 1.0 => {
                term.binary(if factor > 0.0 { Binary::Add } else { Binary::Sub }, total, value)
            }
            _ => {
                let factor = term.number(value, factor);
                match total {
                    Some(total) => term.fma(value, factor, total),
                    None => term.binary(Binary::Mul, value, factor),
                }
            }
        })
    };
    parts.iter().fold(None, add).expect("no row or column of a matrix is empty")
}
