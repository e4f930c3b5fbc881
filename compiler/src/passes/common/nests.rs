//! Making, recognising and comparing nests.

use einfach_kernels::ir::{Access, Affine, Kernel, Loop, Nest, Op, Product, Scalar, Store, Term, Var, View};

use super::forms::{as_semiring, reuses_both};

/// Each cell at the point with its own indices.
pub fn whole(view: &View) -> Access {
    Access { view: view.clone(), index: Affine::identity(view.dims.len()) }
}

/// Whether two accesses name the same cell at every point.
pub fn same_cell(a: &Access, b: &Access) -> bool {
    a.view == b.view
        && a.index.iter().zip(&b.index).zip(&a.view.dims).all(|((a, b), &size)| a == b || size == 1)
}

/// A nest that stores one step at each point of `loops`.
pub fn store_each(loops: &[usize], reads: Vec<Access>, op: Op, to: Access) -> Nest {
    let mut term = Term::default();
    let value = term.push(op, to.view.dtype);
    let stores = vec![Store { access: to, value, fold: None, accumulate: false }];
    let (kept, loops) = (loops.len(), loops.iter().map(|&extent| extent.into()).collect());
    Nest { loops, kept, reads, bounds: Vec::new(), term, stores }
}

pub fn fill(view: &View, value: Scalar) -> Kernel {
    Kernel::Nest(store_each(&view.dims, Vec::new(), Op::Const(value), whole(view)))
}

pub fn copy_cells(loops: &[usize], from: Access, to: Access) -> Kernel {
    Kernel::Nest(store_each(loops, vec![from], Op::Read(0), to))
}

pub fn copy(from: &View, to: &View) -> Kernel {
    copy_cells(&to.dims, whole(from), whole(to))
}

/// The loops of a kernel that only moves cells, what it reads, and what it writes.
pub fn as_move(kernel: &Kernel) -> Option<(&[Loop], &Access, &Access)> {
    let Kernel::Nest(nest) = kernel else { return None };
    let ([from], [to], [_]) = (&nest.reads[..], &nest.stores[..], &nest.term.instrs[..]) else { return None };
    (to.fold.is_none() && nest.bounds.is_empty()).then_some((&nest.loops, from, &to.access))
}

/// Whether `index` visits each cell of `dims` at the point of `loops` with its own indices.
pub fn covers(loops: &[Loop], dims: &[usize], index: &[Affine]) -> bool {
    dims.iter().map(|&size| Loop::from(size)).eq(loops.iter().cloned())
        && index == Affine::identity(dims.len())
}

/// The source and the destination of a kernel that only copies a whole buffer.
pub fn as_copy(kernel: &Kernel) -> Option<(&View, &View)> {
    let (loops, from, to) = as_move(kernel)?;
    [from, to].iter().all(|it| covers(loops, &it.view.dims, &it.index)).then_some((&from.view, &to.view))
}

/// A nest as a product if it is one.
pub fn to_kernel(nest: Nest) -> Kernel {
    if let ([a, b], &[Store { ref access, value, fold: Some(fold), accumulate }]) =
        (&nest.reads[..], &nest.stores[..])
        && nest.loops.len() > nest.kept
        && as_semiring(&nest.term, value, fold)
            .is_some_and(|operands| Product::takes(operands, access.view.dtype, fold))
        && reuses_both(&a.index, &b.index, nest.kept)
    {
        let (operands, result, epilogue, transient) = ([a.clone(), b.clone()], access.clone(), None, false);
        let Nest { loops, kept, bounds, .. } = nest;
        return Kernel::Product(Box::new(Product {
            loops,
            kept,
            operands,
            bounds,
            fold,
            result,
            accumulate,
            epilogue,
            transient,
        }));
    }
    Kernel::Nest(nest)
}

/// Drops the steps and reads that no store needs, whether or not those reads had padding.
pub fn prune(nest: &mut Nest) {
    let mut used =
        nest.term.prune(nest.stores.iter_mut().map(|store| &mut store.value), nest.reads.len()).into_iter();
    nest.reads.retain(|_| used.next() == Some(true));
}

/// For each loop of `second`, the loop of `first` that runs along the same axis of an array that both visit once.
pub fn correspondence(first: &Nest, second: &Nest) -> Option<Vec<Affine>> {
    let count = |nest: &Nest| nest.loops.iter().filter(|each| each.extent > 1).count();
    let through = |(a, b): (&Access, &Access)| {
        let (mut loops, mut matched) = (vec![Affine::default(); second.loops.len()], 0);
        for axis in (0..a.index.len()).filter(|&axis| a.view.dims[axis] > 1) {
            let (own, other) = (a.index[axis].as_loop()?, b.index[axis].as_loop()?);
            if first.loops[own] != second.loops[other]
                || loops.contains(&a.index[axis])
                || loops[other] != Affine::default()
            {
                return None;
            }
            loops[other] = Affine::of_loop(own);
            matched += usize::from(first.loops[own].extent > 1);
        }
        (matched == count(first) && matched == count(second)).then_some(loops)
    };
    let pairs = first.accesses().flat_map(|a| second.reads.iter().map(move |b| (a, b)));
    pairs.filter(|(a, b)| a.view == b.view).find_map(through)
}

/// Lets a loop run over the `length` positions that the counter of this `depth` chooses. Gives the count of that.
pub fn cut_loop(nest: &mut Nest, own: usize, length: usize, depth: usize) -> usize {
    let (start, mut point) =
        (Affine::from(Var::Counter(depth)) * length as i64, Affine::identity(nest.loops.len()));
    point[own] = start.clone() + Affine::of_loop(own);
    nest.compose(&point);
    let each = &mut nest.loops[own];
    let (extent, is_ragged) = (each.extent, !each.extent.is_multiple_of(length));
    let end = each.limit.take().or(is_ragged.then(|| Affine::constant(extent as i64)));
    (each.extent, each.limit) = (length, end.map(|end| end - start));
    extent.div_ceil(length)
}
