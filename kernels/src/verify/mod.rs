//! The checks that make a plan safe to run.
//!
//! After [`verify`], every view lies inside its place, no kernel writes an input, every term is well typed, and
//! no index, address or count of points overflows. Back ends rely on that. A plan can still break the rules
//! about overlap; it then computes wrong numbers, but inside its own memory.

mod term;

use std::ops::Range;

use crate::DType;
use crate::Error::{self, InvalidPlan, Limit};
use crate::ir::{
    Access, Affine, Host, Indexed, Kernel, Let, Loop, Nest, Place, Plan, Prefix, Product, Sort, Store, Var,
    View,
};

/// The deepest that kernels nest.
pub(crate) const MOST_DEPTH: usize = 64;
/// The greatest size, index, address in bytes or count of points, which leaves room to add a few.
pub(crate) const GREATEST: u128 = 1 << 60;

type Checked<T = ()> = Result<T, Error>;

fn require(condition: bool, cause: &str) -> Checked {
    if condition { Ok(()) } else { Err(InvalidPlan(cause.into())) }
}

/// Refuses a number past [`GREATEST`], which a sound plan of a huge job can hold.
fn check_size(number: u128, cause: &str) -> Checked {
    if number <= GREATEST {
        Ok(())
    } else {
        Err(Limit(format!("{cause}: the limit is 2^{}", GREATEST.ilog2())))
    }
}

/// Says which kernel of the plan an error is about.
fn locate(error: Error, position: usize) -> Error {
    match error {
        InvalidPlan(cause) => InvalidPlan(format!("in kernel {position}, {cause}")),
        Limit(cause) => Limit(format!("in kernel {position}, {cause}")),
        other => other,
    }
}

/// The alignment that the plan's views need of each input, and then of each output.
pub(crate) fn verify(plan: &Plan) -> Result<Vec<usize>, Error> {
    let alignments = vec![1; plan.inputs.len() + plan.outputs.len()];
    let mut verifier = Verifier { plan, alignments, counters: Vec::new(), depth: 0, parallel: false };
    verifier.kernels(&plan.kernels)?;
    Ok(verifier.alignments)
}

struct Verifier<'a> {
    plan: &'a Plan,
    alignments: Vec<usize>,
    counters: Vec<usize>,
    depth: usize,
    parallel: bool,
}

impl Verifier<'_> {
    fn kernels(&mut self, kernels: &[Kernel]) -> Checked {
        self.depth += 1;
        if self.depth > MOST_DEPTH {
            return Err(Limit(format!("loops and branches nest more than {MOST_DEPTH} deep")));
        }
        for (position, kernel) in kernels.iter().enumerate() {
            let outermost = self.depth == 1;
            self.kernel(kernel).map_err(|error| if outermost { locate(error, position) } else { error })?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn kernel(&mut self, kernel: &Kernel) -> Checked {
        let pure = matches!(
            kernel,
            Kernel::Nest(_) | Kernel::Product(_) | Kernel::Sort(_) | Kernel::Repeat(_) | Kernel::Let(_)
        );
        require(
            pure || !self.parallel,
            "a parallel repeat holds more than nests, products, sorts, repeats and lets",
        )?;
        match kernel {
            Kernel::Nest(nest) => self.nest(nest),
            Kernel::Product(product) => self.product(product),
            Kernel::Gather(indexed) => self.indexed(indexed, true),
            Kernel::Scatter(indexed) | Kernel::ScatterAdd(indexed) => self.indexed(indexed, false),
            Kernel::Sort(sort) => self.sort(sort),
            Kernel::Prefix(prefix) => self.prefix(prefix),
            Kernel::Repeat(repeat) => {
                check_size(repeat.count as u128, "a repeat has too many rounds")?;
                repeat.limit.iter().try_for_each(|limit| self.affine(limit, &[]).map(drop))?;
                require(!repeat.parallel || repeat.limit.is_none(), "a parallel repeat has a limit")?;
                let parallel = self.parallel;
                self.parallel |= repeat.parallel;
                self.counters.push(repeat.count);
                self.kernels(&repeat.body)?;
                self.counters.pop();
                self.parallel = parallel;
                Ok(())
            }
            Kernel::Let(Let { cell, count, body }) => {
                self.view(cell, false)?;
                require(cell.dtype == DType::I32 && cell.cells() == 1, "a let's cell is not one i32")?;
                require((1..=Let::GREATEST_COUNT).contains(count), "a let's count is out of range")?;
                self.counters.push(*count);
                self.kernels(body)?;
                self.counters.pop();
                Ok(())
            }
            Kernel::If { flag, then, otherwise } => {
                self.flag(flag)?;
                self.kernels(then)?;
                self.kernels(otherwise)
            }
            Kernel::While { flag, body } => {
                self.flag(flag)?;
                self.kernels(body)
            }
            Kernel::Host(host) => self.host(host),
        }
    }

    /// The bytes of its place that a view spans.
    fn view(&mut self, view: &View, written: bool) -> Checked<Range<usize>> {
        let (size, argument) = match view.place {
            Place::Input(_) if written => return Err(InvalidPlan("an input is written".into())),
            Place::Input(index) => (self.plan.inputs.get(index), Some(index)),
            Place::Output(index) => (self.plan.outputs.get(index), index.checked_add(self.plan.inputs.len())),
            Place::Workspace => (Some(&self.plan.workspace), None),
            Place::Scratch => (Some(&self.plan.scratch), None),
        };
        let size = *size.ok_or_else(|| InvalidPlan(format!("there is no {:?}", view.place)))?;
        require(!view.dtype.is_complex(), "a view is complex")?;
        let cell = view.dtype.size();
        require(view.dims.len() == view.strides.len(), "a view has unequal numbers of sizes and strides")?;
        require(view.start.is_multiple_of(cell), "a view starts inside a cell")?;
        check_size(view.start as u128, "a view starts too far into its place")?;
        view.dims.iter().try_for_each(|&dim| check_size(dim as u128, "an axis is too long"))?;
        if view.dims.contains(&0) {
            return Ok(0..0);
        }
        check_size(product(view.dims.iter().copied()), "a view has too many cells")?;
        let (mut first, mut last) = (view.start as i128, view.start as i128);
        for (&dim, &stride) in view.dims.iter().zip(&view.strides) {
            let reach = ((dim - 1) as i128 * i128::from(stride)).saturating_mul(cell as i128);
            (first, last) = (first.saturating_add(reach.min(0)), last.saturating_add(reach.max(0)));
        }
        if first < 0 || last > size as i128 - cell as i128 {
            return Err(InvalidPlan(format!(
                "a view of {:?} with sizes {:?} leaves its {size} bytes",
                view.place, view.dims
            )));
        }
        if let Some(argument) = argument {
            self.alignments[argument] = self.alignments[argument].max(cell);
        }
        Ok(first as usize..last as usize + cell)
    }

    fn dense(&mut self, view: &View, written: bool) -> Checked<Range<usize>> {
        let span = self.view(view, written)?;
        let strides = View::dense(view.place, view.start, view.dtype, &view.dims).strides;
        let agrees = |axis: usize| view.dims[axis] == 1 || view.strides[axis] == strides[axis];
        require(span.is_empty() || (0..strides.len()).all(agrees), "a view that must be dense is not")?;
        Ok(span)
    }

    fn flag(&mut self, flag: &View) -> Checked {
        self.view(flag, false)?;
        require(flag.dtype == DType::Bool && flag.cells() == 1, "a flag is not one bool")
    }

    /// A bound on the size of an expression and of every partial sum of it.
    fn affine(&self, affine: &Affine, loops: &[usize]) -> Checked<u128> {
        let mut magnitude = u128::from(affine.offset.unsigned_abs());
        for &(var, coefficient) in affine.terms() {
            let extent = match var {
                Var::Loop(index) => loops.get(index),
                Var::Counter(depth) => self.counters.get(depth),
            };
            let extent =
                extent.ok_or_else(|| InvalidPlan(format!("{affine} names {var}, which is not in scope")))?;
            let reach = u128::from(coefficient.unsigned_abs()) * (*extent).max(1) as u128;
            magnitude = magnitude.saturating_add(reach);
        }
        check_size(magnitude, "an index is too large")?;
        Ok(magnitude)
    }

    fn access(&mut self, access: &Access, loops: &[usize], written: bool) -> Checked {
        self.view(&access.view, written)?;
        require(access.index.len() == access.view.dims.len(), "an index does not have its view's rank")?;
        let mut cells = 0u128;
        for (index, stride) in access.index.iter().zip(&access.view.strides) {
            cells = cells.saturating_add(self.affine(index, loops)? * u128::from(stride.unsigned_abs()));
        }
        check_size(cells.saturating_mul(access.view.dtype.size() as u128), "an address is too large")
    }

    /// The extents.
    fn loops(&self, loops: &[Loop]) -> Checked<Vec<usize>> {
        for limit in loops.iter().filter_map(|each| each.limit.as_ref()) {
            self.affine(limit, &[])?;
        }
        let extents: Vec<usize> = loops.iter().map(|each| each.extent).collect();
        points(&extents)?;
        Ok(extents)
    }

    fn nest(&mut self, nest: &Nest) -> Checked {
        let loops = self.loops(&nest.loops)?;
        require(nest.kept <= loops.len(), "more loops are kept than there are")?;
        nest.reads.iter().try_for_each(|read| self.access(read, &loops, false))?;
        for bound in &nest.bounds {
            self.affine(&bound.index, &loops)?;
            check_size(bound.size as u128, "a bound is too large")?;
        }
        term::check(&nest.term, &nest.reads, |index| self.affine(index, &loops).map(drop))?;
        for store in &nest.stores {
            self.access(&store.access, &loops, true)?;
            let dtype = store.access.view.dtype;
            let value = nest
                .term
                .instrs
                .get(store.value.0)
                .ok_or_else(|| InvalidPlan("a store names no value".into()))?;
            require(value.dtype == dtype, "a store's value and view differ in type")?;
            if store.fold.is_some() {
                require(dtype == dtype.arithmetic(), "a fold is in half precision")?;
                let mut named = store.access.index.iter().flat_map(Affine::loops);
                require(named.all(|(index, _)| index < nest.kept), "a folding store names a folded loop")?;
            }
        }
        Ok(())
    }

    fn product(&mut self, product: &Product) -> Checked {
        let operands = product.operands.each_ref().map(|operand| operand.view.dtype);
        let fits = Product::takes(operands, product.result.view.dtype, product.fold);
        require(fits, "a product has types that the microkernel does not take")?;
        self.nest(&product.to_nest())?;
        product.epilogue.iter().try_for_each(|epilogue| self.nest(epilogue))
    }

    fn indexed(&mut self, indexed: &Indexed, gather: bool) -> Checked {
        let Indexed { loops, table, positions, cells, source } = indexed;
        points(loops)?;
        self.access(table, loops, !gather)?;
        match source {
            Some(source) if !gather => self.source(source, indexed)?,
            Some(_) => return Err(InvalidPlan("a gather has a source".into())),
            None => self.access(cells, loops, gather)?,
        }
        require(table.view.dtype == cells.view.dtype, "a table and its cells differ in type")?;
        let mut given = vec![false; table.index.len()];
        for (axis, position) in positions {
            self.access(position, loops, false)?;
            require(matches!(position.view.dtype, DType::I32 | DType::I64), "a position is not i32 or i64")?;
            require(
                given.get(*axis) == Some(&false),
                "a position is for no axis, or for one that has another",
            )?;
            require(table.index[*axis] == Affine::default(), "an axis has both a position and an index")?;
            given[*axis] = true;
        }
        if loops.contains(&0) || self.counters.contains(&0) {
            return Ok(());
        }
        // A scatter drops every position along an empty axis, but a gather has nothing to clamp them to.
        let table = table.bounds().zip(given).filter(|&(_, given)| gather || !given).map(|(bound, _)| bound);
        let mut bounds = table.chain(cells.bounds()).chain(positions.iter().flat_map(|(_, at)| at.bounds()));
        let extent = |var| match var {
            Var::Loop(index) => loops[index],
            Var::Counter(depth) => self.counters[depth],
        };
        require(bounds.all(|bound| bound.always_holds(extent)), "a gather or scatter leaves its views")
    }

    fn source(&mut self, source: &Nest, Indexed { loops, cells, .. }: &Indexed) -> Checked {
        self.nest(&Nest { stores: Vec::new(), ..source.clone() })?;
        let is_of_cells = |store: &Store| {
            let dtype = source.term.instrs.get(store.value.0).map(|instr| instr.dtype);
            store.access == *cells && store.fold.is_none() && dtype == Some(cells.view.dtype)
        };
        let fits = matches!(&source.stores[..], [store] if is_of_cells(store))
            && (&cells.view.dims, &cells.index) == (loops, &Affine::identity(loops.len()))
            && source.loops.iter().cloned().eq(loops.iter().map(|&extent| Loop::from(extent)))
            && !loops.is_empty()
            && source.kept == loops.len()
            && (loops.contains(&0) || source.guards(&self.counters).is_empty())
            && source.reads.iter().all(|read| read.view.place != Place::Scratch);
        require(fits, "a scatter's source does not just compute its cells")
    }

    fn sort(&mut self, Sort { keys, order, values, .. }: &Sort) -> Checked {
        self.dense(keys, false)?;
        self.dense(order, true)?;
        let rows = (keys.dims.split_last(), order.dims.split_last());
        let fits = matches!(rows, (Some((n, rows)), Some((k, same))) if rows == same && k <= n);
        require(fits && order.dtype == DType::I64, "a sort's order does not fit its keys")?;
        values.iter().try_for_each(|values| {
            self.dense(values, true)?;
            require((values.dtype, &values.dims) == (keys.dtype, &order.dims), "a sort's values do not fit")
        })
    }

    fn prefix(&mut self, Prefix { source, result, .. }: &Prefix) -> Checked {
        self.dense(source, false)?;
        self.dense(result, true)?;
        let fits = source.dims.len() == 3 && source.dims == result.dims && source.dtype == result.dtype;
        require(fits, "a running sum's result does not fit its source")?;
        require(
            source.dtype == source.dtype.arithmetic() && source.dtype != DType::Bool,
            "a running sum is of bools or in half precision",
        )
    }

    fn host(&mut self, host: &Host) -> Checked {
        let mut spans: Vec<(Place, Range<usize>)> = Vec::new();
        for (position, view) in host.inputs.iter().chain(&host.outputs).enumerate() {
            let written = position >= host.inputs.len();
            let span = self.dense(view, written)?;
            let overlaps = |(place, other): &(Place, Range<usize>)| {
                *place == view.place && span.start.max(other.start) < span.end.min(other.end)
            };
            require(
                !written || !spans.iter().any(overlaps),
                "a host function's output overlaps an argument",
            )?;
            spans.push((view.place, span));
        }
        Ok(())
    }
}

fn product(factors: impl Iterator<Item = usize>) -> u128 {
    factors.fold(1, |product: u128, factor| product.saturating_mul(factor as u128))
}

fn points(extents: &[usize]) -> Checked {
    check_size(product(extents.iter().map(|&extent| extent.max(1))), "a kernel has too many points")
}
