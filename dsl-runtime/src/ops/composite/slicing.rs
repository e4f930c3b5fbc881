//! Reading and writing at positions that the host knows.

use std::hash::{Hash, Hasher};

use einfach_kernels::ir::Affine;
use einfach_shape_inference::{Kind, Shape, ShapeRules};
use ndarray::SliceInfoElem;

use super::indexing::written_types;
use crate::lower::fitted;
use crate::tensor::composite::{
    Checked, Composite, OnComplex, Ranks, Shifted, Types, axes_of, exactly, one_operand, ranks_of, shape_of,
};
use crate::tensor::{Offsets, Type};
use crate::{DType, Tensor};
use einfach_compiler::graph::{Graph, Id};

impl Tensor {
    /// A part of this tensor, chosen by ndarray's [`s!`](ndarray::s) with one entry for each dimension in memory.
    ///
    /// Axes keep their kinds, and a new axis takes the kind of the next. As in ndarray, a negative position counts
    /// from the end, and a negative step walks its range backwards. A position out of range is an error.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4, 5, 6], [2, 3]);
    /// assert_eq!(x.slice(s![.., -1]).to_vec::<i32>()?, [3, 6]);
    /// assert_eq!(x.slice(s![0, 1..;-1]).to_vec::<i32>()?, [3, 2]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn slice(&self, part: impl AsRef<[SliceInfoElem]>) -> Tensor {
        Slice::new(part.as_ref()).call([self.clone()])
    }

    /// This tensor, with `cells` in place of a [`slice`](Self::slice). They broadcast over its dimensions in memory.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let x = zeros([2, 2], DType::I32).with_slice(s![0, ..], [1, 2]).with_slice(s![1, 1], 9);
    /// assert_eq!(x.to_vec::<i32>()?, [1, 2, 0, 9]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn with_slice(&self, part: impl AsRef<[SliceInfoElem]>, cells: impl Into<Tensor>) -> Tensor {
        WithSlice(Slice::new(part.as_ref())).call([self.clone(), cells.into()])
    }

    /// Keeps the positions along one dimension in memory where `keep` is true.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert_eq!(range(4).compress(0, &[false, true, false, true]).to_vec::<i32>()?, [1, 3]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn compress(&self, axis: usize, keep: &[bool]) -> Tensor {
        let positions: Vec<i64> =
            (0..).zip(keep).filter_map(|(position, &keep)| keep.then_some(position)).collect();
        Compress { axis, length: keep.len() }.call([self.clone(), positions.into()])
    }
}

/// ndarray's `SliceInfoElem`, in a form that can be saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Entry {
    Range { start: isize, end: Option<isize>, step: isize },
    Index(isize),
    NewAxis,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slice(pub Vec<Entry>);

impl Slice {
    fn new(part: &[SliceInfoElem]) -> Slice {
        let entry = |element: &SliceInfoElem| match *element {
            SliceInfoElem::Slice { start, end, step } => Entry::Range { start, end, step },
            SliceInfoElem::Index(position) => Entry::Index(position),
            SliceInfoElem::NewAxis => Entry::NewAxis,
        };
        Slice(part.iter().map(entry).collect())
    }

    /// The kind of each axis of the part.
    fn kinds(&self, ranks: Ranks) -> Checked<Vec<Kind>> {
        let old: Vec<Kind> =
            Kind::IN_MEMORY.iter().flat_map(|&kind| vec![kind; ranks[kind as usize]]).collect();
        let entries = self.0.iter().filter(|&&entry| entry != Entry::NewAxis).count();
        if entries != old.len() {
            return Err(format!(
                "it needs one entry for each of the {} dimensions, but has {entries}",
                old.len()
            ));
        }
        let at_end = if old.last() == Some(&Kind::Input) { Kind::Input } else { Kind::Output };
        let mut old = old.into_iter().peekable();
        let kinds = self.0.iter().filter_map(|entry| match entry {
            Entry::Range { .. } => old.next(),
            Entry::Index(_) => old.next().and(None),
            Entry::NewAxis => Some(old.peek().copied().unwrap_or(at_end)),
        });
        Ok(kinds.collect())
    }

    /// The shape of the part, and where each of its cells is in the whole.
    fn locate(&self, whole: &Shape) -> Checked<(Shape, Vec<Affine>)> {
        let kinds = self.kinds(ranks_of(whole))?;
        let (mut dims, mut index) = (Vec::new(), Vec::new());
        for &entry in &self.0 {
            let axis = index.len();
            let size = whole.dims().get(axis).map_or(0, |&size| size as i64);
            let resolve = |position: isize, limit: i64| {
                let outside = || {
                    format!("{position} is out of range for dimension {axis} of `{whole}`, of size {size}")
                };
                counted(position, size as usize)
                    .map(|at| at as i64)
                    .filter(|&at| at < limit)
                    .ok_or_else(outside)
            };
            match entry {
                Entry::NewAxis => dims.push(1),
                Entry::Index(position) => index.push(Affine::constant(resolve(position, size)?)),
                Entry::Range { step: 0, .. } => return Err(format!("the step of dimension {axis} is 0")),
                Entry::Range { start, end, step } => {
                    let (start, end) =
                        (resolve(start, size + 1)?, end.map_or(Ok(size), |end| resolve(end, size + 1))?);
                    let count = ((end - start).max(0) as usize).div_ceil(step.unsigned_abs());
                    let first = if step > 0 { start } else { (end - 1).max(0) };
                    index.push(Affine::of_loop(dims.len()) * (step as i64).clamp(-size, size) + first);
                    dims.push(count);
                }
            }
        }
        let part = shape_of(kinds.iter().copied().zip(dims.iter().copied()));
        part.check_limits().map_err(|error| error.to_string())?;
        Ok((part, index))
    }
}

impl Composite for Slice {
    fn name(&self) -> &'static str {
        "slice"
    }

    fn on_complex(&self) -> OnComplex<'_> {
        OnComplex::ByParts
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        one_operand(operands, |ty| ty)
    }

    fn ranks(&self, operands: &[Ranks]) -> Checked<Ranks> {
        let kinds = self.kinds(operands[0])?;
        Ok(Kind::WRITTEN.map(|kind| kinds.iter().filter(|&&other| other == kind).count()))
    }

    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        Ok(self.locate(&operands[0])?.0)
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        Ok(graph.view(operands[0], result.dims(), self.locate(&shapes[0])?.1))
    }

    fn shifted(&self) -> Option<&dyn Shifted> {
        Some(self)
    }
}

impl Shifted for Slice {
    fn hash_form(&self, mut state: &mut dyn Hasher) {
        self.0.len().hash(&mut state);
        for &entry in &self.0 {
            let form = match entry {
                // Ends that count from the same side give the length, whatever the size.
                Entry::Range { start, end: Some(end), step } if (start < 0) == (end < 0) => {
                    (true, Entry::Range { start: 0, end: Some(end - start), step })
                }
                Entry::Index(_) => (true, Entry::Index(0)),
                _ => (false, entry),
            };
            form.hash(&mut state);
        }
    }

    fn offsets(&self, whole: &Shape) -> Option<Offsets> {
        let offset = |(&entry, &size): (&Entry, &usize)| {
            let resolve = |position| counted(position, size).filter(|&position| position <= size);
            match entry {
                Entry::Range { start, end, step } => {
                    let (start, end) = (resolve(start)?, end.map_or(Some(size), resolve)?);
                    Some(if step > 0 { start } else { end.saturating_sub(1) })
                }
                Entry::Index(position) => resolve(position).filter(|&position| position < size),
                Entry::NewAxis => None,
            }
        };
        self.0.iter().filter(|&&entry| entry != Entry::NewAxis).zip(whole.dims()).map(offset).collect()
    }

    fn lower_at(
        &self,
        graph: &mut Graph,
        operands: &[Id],
        shapes: &[Shape],
        offsets: &[Option<Id>],
    ) -> Checked<Id> {
        let (part, index) = self.locate(&shapes[0])?;
        let (index, positions) = graph.shifted(index, offsets, shapes[0].dims(), part.dims());
        Ok(graph.gather(operands[0], index, &positions, part.dims()))
    }
}

/// A position from the start, given one that counts from the end if it is negative.
fn counted(position: isize, size: usize) -> Option<usize> {
    if position < 0 { size.checked_add_signed(position) } else { Some(position.unsigned_abs()) }
}

/// The index map that broadcasts `from` to `to` by NumPy's rule, if it does.
pub(super) fn broadcast(from: &[usize], to: &[usize]) -> Option<Vec<Affine>> {
    let first = to.len().checked_sub(from.len())?;
    let read = |(axis, &size): (usize, &usize)| match size {
        _ if size == to[axis] => Some(Affine::of_loop(axis)),
        1 => Some(Affine::constant(0)),
        _ => None,
    };
    (first..).zip(from).map(read).collect()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WithSlice(pub Slice);

impl WithSlice {
    /// The dimensions of the part, where it is in the whole, and where it is in the new cells.
    fn locate(&self, operands: &[Shape]) -> Checked<(Shape, Vec<Affine>, Vec<Affine>)> {
        let (part, write) = self.0.locate(&operands[0])?;
        let misfit = || {
            format!(
                "the cells are {}, and do not broadcast to the slice, {}",
                operands[1].quoted(),
                part.quoted()
            )
        };
        let read = broadcast(operands[1].dims(), part.dims()).ok_or_else(misfit)?;
        Ok((part, write, read))
    }
}

impl Composite for WithSlice {
    fn name(&self) -> &'static str {
        "with_slice"
    }

    fn on_complex(&self) -> OnComplex<'_> {
        OnComplex::ByParts
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        let [whole, cells] = exactly(operands)?;
        written_types(whole, cells).map(|[whole, cells]| (vec![whole, cells], whole))
    }

    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        self.locate(operands).map(|_| operands[0].clone())
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], _: &Shape) -> Checked<Id> {
        self.lower_at(graph, operands, shapes, &[])
    }

    fn shifted(&self) -> Option<&dyn Shifted> {
        Some(self)
    }
}

impl Shifted for WithSlice {
    fn hash_form(&self, state: &mut dyn Hasher) {
        self.0.hash_form(state);
    }

    fn offsets(&self, whole: &Shape) -> Option<Offsets> {
        self.0.offsets(whole)
    }

    fn lower_at(
        &self,
        graph: &mut Graph,
        operands: &[Id],
        shapes: &[Shape],
        offsets: &[Option<Id>],
    ) -> Checked<Id> {
        let (part, write, read) = self.locate(shapes)?;
        let cells = fitted(graph, operands[1], graph.dtype(operands[0]));
        let cells = graph.view(cells, part.dims(), read);
        let (write, positions) = graph.shifted(write, offsets, shapes[0].dims(), part.dims());
        Ok(graph.scatter(operands[0], write, &positions, cells, false))
    }
}

/// Reads one axis of the first operand at the positions that the second lists.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Compress {
    pub axis: usize,
    /// The length of the mask.
    pub length: usize,
}

impl Composite for Compress {
    fn name(&self) -> &'static str {
        "compress"
    }

    fn on_complex(&self) -> OnComplex<'_> {
        OnComplex::ByParts
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        let [x, _] = exactly(operands)?;
        Ok((vec![x.passed(), DType::I64.into()], x.passed()))
    }

    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        let (Compress { axis, length }, x) = (self, &operands[0]);
        let size = x.dims().get(*axis).ok_or_else(|| format!("{} has no dimension {axis}", x.quoted()))?;
        match *operands[1].dims() {
            [kept] if size == length && kept <= *size => Ok(shape_of(
                axes_of(x)
                    .enumerate()
                    .map(|(at, (kind, size))| (kind, if at == *axis { kept } else { size })),
            )),
            _ => Err(format!("the mask has {length} cells, but dimension {axis} of `{x}` has {size}")),
        }
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], _: &[Shape], result: &Shape) -> Checked<Id> {
        let positions = graph.view(operands[1], result.dims(), vec![Affine::of_loop(self.axis)]);
        let index =
            (0..result.rank()).map(|axis| (axis != self.axis).then(|| Affine::of_loop(axis))).collect();
        Ok(graph.gather(operands[0], index, &[positions], result.dims()))
    }
}
