//! The log semiring, composed from the other folds, so that it needs no kernel and no gradient rule of its own.

use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, Binary, Compare, Fold, Scalar, Term, Unary, Val};

use super::semiring::sum_of_cells;
use super::{Contraction, Graph, Id, cells};

/// Below this many points the direct form is faster, since it is fewer kernels.
const LEAST_SHIFTED_POINTS: usize = 1 << 13;

/// `shift` where it is finite, else 0.
fn finite_or_zero(term: &mut Term, shift: Val) -> Val {
    let (zero, infinity) = (term.number(shift, 0.0), term.number(shift, f64::INFINITY));
    let magnitude = term.unary(Unary::Abs, shift);
    let finite = term.compare(Compare::Lt, magnitude, infinity);
    term.select(finite, shift, zero)
}

/// Whether a shifted sum has lost nothing to underflow or overflow. The margin leaves room for two derivatives.
fn is_trustworthy(term: &mut Term, sum: Val) -> Val {
    let least = term.number(sum, 2f64.powi(if term.dtype(sum) == DType::F64 { -500 } else { -60 }));
    let infinity = term.number(sum, f64::INFINITY);
    let (above, below) = (term.compare(Compare::Le, least, sum), term.compare(Compare::Lt, sum, infinity));
    term.binary(Binary::And, above, below)
}

/// The loop of each axis, if each has one of its own, and is as long as it.
fn plain_loops(contraction: &Contraction, index: &[Affine], dims: &[usize]) -> Option<Vec<usize>> {
    let loops: Vec<usize> = index.iter().map(Affine::as_loop).collect::<Option<_>>()?;
    let plain =
        |axis: usize| contraction.loops[loops[axis]] == dims[axis] && !loops[..axis].contains(&loops[axis]);
    (0..dims.len()).all(plain).then_some(loops)
}

impl Graph {
    /// The log-sum-exp of the sum of one or two operands' cells.
    pub(super) fn log_sum_exp(&mut self, contraction: Contraction, inputs: &[Id], dims: &[usize]) -> Id {
        let plain =
            |read: usize| plain_loops(&contraction, contraction.reads.get(read)?, self.dims(inputs[read]));
        if let (Some(a), Some(b), Some(kept)) =
            (plain(0), plain(1), plain_loops(&contraction, &contraction.write, dims))
            && [(&a, &b), (&b, &a)].iter().all(|(own, other)| own.iter().any(|index| !other.contains(index)))
            && cells(&contraction.loops) >= LEAST_SHIFTED_POINTS.max(cells(dims).saturating_mul(4))
        {
            return self.shifted_product(contraction, inputs, [a, b], &kept, dims);
        }
        self.direct_log_sum_exp(&contraction, inputs, dims)
    }

    /// Shifts each cell by its own greatest term, which takes an exponential at every point.
    fn direct_log_sum_exp(&mut self, contraction: &Contraction, inputs: &[Id], dims: &[usize]) -> Id {
        let greatest = Contraction { fold: Fold::Max, ..contraction.clone() };
        let greatest =
            self.contract_with(greatest, inputs, dims, |term, cells| sum_of_cells(term, cells, Fold::Max));
        let greatest = self.stop_gradient(greatest);
        let shift = self.map(dims, &[greatest], |term, cells| finite_or_zero(term, cells[0]));

        let mut shifted = contraction.clone();
        shifted.reads.push(contraction.write.clone());
        let sum = self.contract_with(shifted, &[inputs, &[shift]].concat(), dims, |term, cells| {
            let exponent = sum_of_cells(term, &cells[..inputs.len()], Fold::Max);
            let exponent = term.binary(Binary::Sub, exponent, cells[inputs.len()]);
            term.unary(Unary::Exp, exponent)
        });
        // The choice changes no value, but gives an empty cell the gradient 0.
        self.map(dims, &[sum, shift], |term, cells| {
            let (zero, lowest) = (term.number(cells[0], 0.0), term.number(cells[0], f64::NEG_INFINITY));
            let (empty, log) = (term.compare(Compare::Eq, cells[0], zero), term.unary(Unary::Log, cells[0]));
            let value = term.binary(Binary::Add, log, cells[1]);
            term.select(empty, lowest, value)
        })
    }

    /// Shifts each operand by its own maxima along the folded loops, which leaves an ordinary product.
    /// The direct form runs only if that underflows somewhere.
    fn shifted_product(
        &mut self,
        contraction: Contraction,
        inputs: &[Id],
        loops: [Vec<usize>; 2],
        kept: &[usize],
        dims: &[usize],
    ) -> Id {
        let [a, b] = [0, 1].map(|read| self.shifted_factor(inputs[read], &loops[read], kept, dims));
        let product = |term: &mut Term, cells: &[Val]| term.binary(Binary::Mul, cells[0], cells[1]);
        let sum = self.contract_with(contraction.clone(), &[a.0, b.0], dims, product);
        let shift = self.add(a.1, b.1);

        let any = Contraction::new(dims.to_vec(), vec![Affine::identity(dims.len()); 2], Vec::new());
        let lost =
            self.contract_with(Contraction { fold: Fold::Max, ..any }, &[sum, shift], &[], |term, cells| {
                let [zero, one, lowest] =
                    [0.0, 1.0, f64::NEG_INFINITY].map(|number| term.number(cells[0], number));
                let (trusted, empty) =
                    (is_trustworthy(term, cells[0]), term.compare(Compare::Eq, cells[1], lowest));
                let settled = term.binary(Binary::Or, trusted, empty);
                term.select(settled, zero, one)
            });
        let lost = self.cast(lost, DType::Bool);
        let types = self.array_types(inputs);
        let direct = Graph::function(&types, |graph, inputs| {
            vec![graph.direct_log_sum_exp(&contraction, inputs, dims)]
        });
        let empty = Graph::function(&types, |graph, _| vec![graph.fill(Scalar::lowest(types[0].0), dims)]);
        let repaired = self.cond(lost, direct, empty, inputs)[0];

        self.map(dims, &[sum, shift, repaired], |term, cells| {
            let (trusted, log) = (is_trustworthy(term, cells[0]), term.unary(Unary::Log, cells[0]));
            let value = term.binary(Binary::Add, log, cells[1]);
            term.select(trusted, value, cells[2])
        })
    }

    /// exp(x − its maxima along the folded loops), and those maxima at each cell of the result.
    fn shifted_factor(&mut self, x: Id, loops: &[usize], kept: &[usize], result_dims: &[usize]) -> (Id, Id) {
        let dims = self.dims(x).to_vec();
        let in_result = |axis: usize| kept.iter().position(|&index| index == loops[axis]);
        let axes: Vec<usize> = (0..dims.len()).filter(|&axis| in_result(axis).is_some()).collect();
        let row = Affine::of_loops(&axes);
        let row_dims: Vec<usize> = axes.iter().map(|&axis| dims[axis]).collect();

        let greatest = Contraction::new(dims.clone(), vec![Affine::identity(dims.len())], row.clone());
        let greatest =
            self.contract_with(Contraction { fold: Fold::Max, ..greatest }, &[x], &row_dims, |_, cells| {
                cells[0]
            });
        let greatest = self.stop_gradient(greatest);
        let shift = self.map(&row_dims, &[greatest], |term, cells| finite_or_zero(term, cells[0]));
        let shift = self.view(shift, &dims, row);
        let factor = self.map(&dims, &[x, shift], |term, cells| {
            let exponent = term.binary(Binary::Sub, cells[0], cells[1]);
            term.unary(Unary::Exp, exponent)
        });
        let spread = axes.into_iter().filter_map(in_result).map(Affine::of_loop).collect();
        (factor, self.view(greatest, result_dims, spread))
    }
}
