//! Builders for the primitives that have one result.

use std::sync::Arc;

use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, Binary, Scalar, Term, Val};

use super::{Contraction, Graph, Id, Primitive, index_type};

impl Graph {
    /// Appends an argument.
    pub fn input(&mut self, dtype: DType, dims: &[usize]) -> Id {
        let id = self.push(Primitive::Input, Vec::new(), dtype, dims);
        self.inputs.push(id);
        id
    }

    /// Appends a contraction.
    pub fn contract(&mut self, contraction: Contraction, inputs: Vec<Id>, dims: &[usize]) -> Id {
        let dtype = contraction.term.dtype(contraction.value);
        self.push(Primitive::Contract(Arc::new(contraction)), inputs, dtype, dims)
    }

    /// Gives `contraction` its term, from the inputs' cells in their arithmetic types, and appends it.
    pub fn contract_with(
        &mut self,
        mut contraction: Contraction,
        inputs: &[Id],
        dims: &[usize],
        term: impl FnOnce(&mut Term, &[Val]) -> Val,
    ) -> Id {
        let cells = self.read_widened(&mut contraction.term, inputs);
        contraction.value = term(&mut contraction.term, &cells);
        self.contract(contraction, inputs.to_vec(), dims)
    }

    fn read_widened(&self, term: &mut Term, inputs: &[Id]) -> Vec<Val> {
        let widened = |(read, &input): (usize, &Id)| {
            let cell = term.read(read, self.dtype(input));
            term.cast(cell, self.dtype(input).arithmetic())
        };
        inputs.iter().enumerate().map(widened).collect()
    }

    /// A pointwise function of inputs that have `dims`, or no axes. Cells of half precision arrive as `f32`.
    pub fn map(&mut self, dims: &[usize], inputs: &[Id], term: impl FnOnce(&mut Term, &[Val]) -> Val) -> Id {
        self.contract_with(self.pointwise(dims, inputs), inputs, dims, term)
    }

    fn pointwise(&self, dims: &[usize], inputs: &[Id]) -> Contraction {
        let reads = inputs.iter().map(|&input| Affine::identity(self.dims(input).len())).collect();
        Contraction::new(dims.to_vec(), reads, Affine::identity(dims.len()))
    }

    /// An array with one value everywhere.
    pub fn fill(&mut self, value: Scalar, dims: &[usize]) -> Id {
        self.map(dims, &[], |term, _| term.constant(value))
    }

    /// An array of zeros.
    pub fn zeros(&mut self, dtype: DType, dims: &[usize]) -> Id {
        self.fill(Scalar::from_i128(dtype, 0), dims)
    }

    /// Zeros of a node's type and dimensions.
    pub fn zeros_like(&mut self, x: Id) -> Id {
        let (dtype, dims) = self.array_type(x);
        self.zeros(dtype, &dims)
    }

    /// Converts each cell.
    pub fn cast(&mut self, x: Id, dtype: DType) -> Id {
        let (from, dims) = self.array_type(x);
        if from == dtype { x } else { self.map(&dims, &[x], |term, cells| term.cast(cells[0], dtype)) }
    }

    /// Converts half precision to `f32`.
    pub fn widen(&mut self, x: Id) -> Id {
        self.cast(x, self.dtype(x).arithmetic())
    }

    /// The sum of two arrays of one type.
    pub fn add(&mut self, a: Id, b: Id) -> Id {
        let (dtype, dims) = self.array_type(a);
        self.map(&dims, &[a, b], |term, cells| {
            let sum = term.binary(Binary::Add, cells[0], cells[1]);
            term.cast(sum, dtype)
        })
    }

    /// The cells of `then` where `condition` holds, else those of `otherwise`.
    pub fn select(&mut self, condition: Id, then: Id, otherwise: Id) -> Id {
        let (dtype, dims) = self.array_type(then);
        self.map(&dims, &[condition, then, otherwise], |term, cells| {
            let chosen = term.select(cells[0], cells[1], cells[2]);
            term.cast(chosen, dtype)
        })
    }

    /// A broadcast, permutation, slice or reversal. `index` stays inside `x`, and names the new axes as loops.
    pub fn view(&mut self, x: Id, dims: &[usize], index: Vec<Affine>) -> Id {
        if dims == self.dims(x) && index == Affine::identity(dims.len()) {
            return x;
        }
        self.contract(Contraction::view(self.dtype(x), dims, index), vec![x], dims)
    }

    /// The same cells under other dimensions.
    pub fn reshape(&mut self, x: Id, dims: &[usize]) -> Id {
        if dims == self.dims(x) { x } else { self.push(Primitive::Reshape, vec![x], self.dtype(x), dims) }
    }

    /// A node with one input, and that input's type and dimensions.
    pub fn push_like(&mut self, op: Primitive, x: Id) -> Id {
        let (dtype, dims) = self.array_type(x);
        self.push(op, vec![x], dtype, &dims)
    }

    /// A fresh node with the value of `x`, which can be the target of a gradient on its own.
    pub fn identity(&mut self, x: Id) -> Id {
        self.push_like(Primitive::Reshape, x)
    }

    /// The value of `x`, with no gradient.
    pub fn stop_gradient(&mut self, x: Id) -> Id {
        self.push_like(Primitive::StopGradient, x)
    }

    /// See [`Primitive::Gather`]. Each of `positions` has `dims`.
    pub fn gather(&mut self, table: Id, index: Vec<Option<Affine>>, positions: &[Id], dims: &[usize]) -> Id {
        if positions.is_empty() {
            return self.view(table, dims, index.into_iter().flatten().collect());
        }
        self.push(Primitive::Gather(index), [&[table], positions].concat(), self.dtype(table), dims)
    }

    /// See [`Primitive::Scatter`]. Each of `positions` has the dimensions of `cells`. Without positions, no two cells may
    /// have the same place.
    pub fn scatter(
        &mut self,
        table: Id,
        index: Vec<Option<Affine>>,
        positions: &[Id],
        cells: Id,
        add: bool,
    ) -> Id {
        let (dtype, dims) = self.array_type(table);
        self.push(Primitive::Scatter { index, add }, [&[table, cells], positions].concat(), dtype, &dims)
    }

    /// The index and the positions of a gather or a scatter of cells of `dims`, in a table that `index` stays inside.
    /// The scalars of `offsets` take the place of its own.
    pub fn shifted(
        &mut self,
        index: Vec<Affine>,
        offsets: &[Option<Id>],
        table: &[usize],
        dims: &[usize],
    ) -> (Vec<Option<Affine>>, Vec<Id>) {
        let (mut index, mut positions): (Vec<_>, Vec<Id>) =
            (index.into_iter().map(Some).collect(), Vec::new());
        for ((axis, &offset), &size) in index.iter_mut().zip(offsets).zip(table) {
            let Some((offset, own)) = offset.and_then(|offset| Some((offset, axis.take()?))) else {
                continue;
            };
            let (steps, dtype) = (own.clone() + -own.offset, index_type(size));
            positions.push(self.map(dims, &[offset], |term, cells| {
                let (steps, first) = (term.index(steps, dtype), term.cast(cells[0], dtype));
                term.binary(Binary::Add, steps, first)
            }));
        }
        (index, positions)
    }

    /// The `i64` positions of the first `count` cells in order, along the last axis.
    pub fn argsort(&mut self, x: Id, count: usize, descending: bool) -> Id {
        let dims = [&self.dims(x)[..self.dims(x).len() - 1], &[count]].concat();
        self.push(Primitive::Argsort { descending }, vec![x], DType::I64, &dims)
    }

    /// The running sum along one axis.
    pub fn prefix(&mut self, x: Id, axis: usize, reverse: bool) -> Id {
        let wide = self.widen(x);
        let running = self.push_like(Primitive::Prefix { axis, reverse }, wide);
        self.cast(running, self.dtype(x))
    }
}
