//! Sizing one operation whose operands are known.
//!
//! Every operation on closed tensors comes through here, so the common case allocates nothing.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::formula::{Fit, Formula};
use crate::limits::{MAX_CELLS, MAX_PADDED_CELLS};
use crate::syntax::{Axis, Form, Pin, Span, row_variable};
use crate::{Error, Kind, Shape, ShapeRules, Spec};

mod bindings;
mod report;

pub use bindings::Bindings;

/// A spec with a size for each of its labels.
///
/// A *slot* is a label or one axis of a row variable. The labels come first, under their own numbers.
#[derive(Clone, Debug)]
pub struct Resolved<'s> {
    pub(crate) spec: &'s Spec,
    pub(crate) slots: SmallVec<[Option<Known>; 12]>,
    pub(crate) rows: SmallVec<[Option<Run>; 3]>,
    shape: Shape,
}

/// A size, and what gave it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Known {
    pub(crate) size: usize,
    giver: Giver,
}

/// The slots of a row variable, and what gave their number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    start: u32,
    len: u32,
    giver: Giver,
}

#[derive(Clone, Copy, Debug)]
enum Giver {
    Pin(Span),
    Side(u32, Span),
    Declaration,
}

/// An axis that is more than one label, and the size that it has.
#[derive(Clone, Copy)]
struct Equation {
    axis: Axis,
    side: usize,
    size: usize,
}

pub(crate) type Slots = SmallVec<[usize; 4]>;

impl Spec {
    /// Finds the size of every label, and the shape of the result, from the shapes of the operands.
    ///
    /// An error of kind [`Undetermined`](crate::ErrorKind::Undetermined) means that a use of the result may yet settle it.
    pub fn resolve(&self, operands: &[&Shape]) -> Result<Resolved<'_>, Error> {
        self.require_operands(operands.len())?;
        Resolved::new(self)?.match_sides(operands)?.finish()
    }

    /// As [`resolve`](Self::resolve), where inference has found the shape of the result too.
    pub fn resolve_to(&self, operands: &[&Shape], result: &Shape) -> Result<Resolved<'_>, Error> {
        self.require_result()?;
        self.require_operands(operands.len())?;
        let sides: SmallVec<[&Shape; 4]> = operands.iter().copied().chain([result]).collect();
        Resolved::new(self)?.match_sides(&sides)?.finish()
    }
}

impl<'s> Resolved<'s> {
    /// The shape of the result: a scalar for a spec that has none.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The shape of the result.
    pub fn into_shape(self) -> Shape {
        self.shape
    }

    /// The named labels and their sizes, in order of first appearance.
    fn sizes(&self) -> impl Iterator<Item = (&'s str, usize)> {
        let spec = self.spec;
        let names = spec.syntax().labels.iter().map(move |&span| spec.at(span));
        names.zip(&self.slots).filter_map(|(name, known)| Some((name, known.filter(|_| name != "_")?.size)))
    }

    /// The positions in memory of the axes of an operand that are neither `_` nor part of a row variable:
    /// those along which `softmax` and its kin work.
    pub fn named_axes(&self, operand: usize) -> Vec<usize> {
        let mut named = Vec::new();
        let mut position = 0;
        for axis in Kind::IN_MEMORY.iter().flat_map(|&kind| self.spec.row(operand, kind)) {
            match axis.0 {
                Form::Row(row) => position += self.run(row).len(),
                Form::Label(label) if self.spec.label_name(label) == "_" => position += 1,
                _ => {
                    named.push(position);
                    position += 1;
                }
            }
        }
        named
    }

    pub(crate) fn new(spec: &'s Spec) -> Result<Resolved<'s>, Error> {
        spec.require_filled()?;
        let syntax = spec.syntax();
        let (slots, rows) = (smallvec![None; syntax.labels.len()], smallvec![None; syntax.rows.len()]);
        Ok(Resolved { spec, slots, rows, shape: Shape::scalar() })
    }

    /// Starts from what earlier declarations found.
    fn assume(mut self, bindings: &Bindings) -> Resolved<'s> {
        let known = |size| Some(Known { size, giver: Giver::Declaration });
        for label in 0..self.slots.len() {
            self.slots[label] = bindings.size(self.spec.label_name(label as u32)).and_then(known);
        }
        for row in 0..self.rows.len() {
            if let Some(sizes) = bindings.row(self.spec.row_name(row as u32)) {
                let (start, len) = (self.slots.len() as u32, sizes.len() as u32);
                self.rows[row] = Some(Run { start, len, giver: Giver::Declaration });
                self.slots.extend(sizes.iter().map(|&size| known(size)));
            }
        }
        self
    }

    /// Learns all that the pins and the shapes of the first sides tell.
    fn match_sides(mut self, shapes: &[&Shape]) -> Result<Resolved<'s>, Error> {
        let spec = self.spec;
        for (side, shape) in shapes.iter().enumerate() {
            shape.check_limits()?;
            for kind in Kind::WRITTEN {
                if !self.match_rank(side, kind, shape.row(kind).len()) {
                    return Err(self.wrong_rank(side, kind, shapes));
                }
            }
        }
        for &Pin(label, size, span) in spec.syntax().pins.iter() {
            self.learn(label as usize, spec.value(size).unwrap_or_default(), Giver::Pin(span), shapes)?;
        }
        let mut equations = SmallVec::<[Equation; 4]>::new();
        for (side, shape) in shapes.iter().enumerate() {
            let mut dims = Kind::WRITTEN.iter().flat_map(|&kind| shape.row(kind)).copied();
            for &axis in spec.side(side) {
                let giver = Giver::Side(side as u32, axis.1);
                let slots = match axis.0 {
                    Form::Label(label) | Form::Bracketed(label) => label as usize..label as usize + 1,
                    Form::Row(row) => self.run(row),
                    _ => {
                        equations.extend(dims.next().map(|size| Equation { axis, side, size }));
                        continue;
                    }
                };
                slots.zip(&mut dims).try_for_each(|(slot, size)| self.learn(slot, size, giver, shapes))?;
            }
        }
        while !equations.is_empty() {
            let waiting = std::mem::take(&mut equations);
            for &equation in &waiting {
                if !self.settle(equation, shapes)? {
                    equations.push(equation);
                }
            }
            if equations.len() == waiting.len() {
                break;
            }
        }
        Ok(self)
    }

    fn match_rank(&mut self, side: usize, kind: Kind, rank: usize) -> bool {
        let row = self.spec.row(side, kind);
        let Some((variable, span)) = row_variable(row) else { return row.len() == rank };
        let Some(len) = (rank + 1).checked_sub(row.len()) else { return false };
        let run = self.rows[variable as usize].get_or_insert_with(|| {
            let start = self.slots.len();
            self.slots.resize(start + len, None);
            Run { start: start as u32, len: len as u32, giver: Giver::Side(side as u32, span) }
        });
        run.len as usize == len
    }

    fn learn(&mut self, slot: usize, size: usize, giver: Giver, shapes: &[&Shape]) -> Result<(), Error> {
        let new = Known { size, giver };
        let old = *self.slots[slot].get_or_insert(new);
        if old.size == size { Ok(()) } else { Err(self.two_sizes(slot, old, new, shapes)) }
    }

    /// Returns whether the equation has nothing more to tell.
    fn settle(&mut self, equation: Equation, shapes: &[&Shape]) -> Result<bool, Error> {
        let Equation { axis, side, size } = equation;
        let Some(formula) = Formula::of(self.spec, axis.0, side) else { return Ok(true) };
        let slots = self.slots_in(axis.0);
        let sizes: Slots = slots.iter().map(|&slot| self.size_of(slot)).collect();
        let mut unknown = (0..slots.len()).filter(|&at| self.slots[slots[at]].is_none());
        match (unknown.next(), unknown.next()) {
            (None, _) if formula.sizes(&sizes).is_ok_and(|sizes| sizes.contains(&size)) => Ok(true),
            (None, _) => Err(self.misfit(equation, formula, shapes)),
            (Some(at), None) => match formula.solve(&sizes, at, size) {
                Fit::None => Err(self.misfit(equation, formula, shapes)),
                Fit::One(size) if size > MAX_CELLS => Err(self.too_large(axis.1)),
                Fit::One(size) => {
                    self.learn(slots[at], size, Giver::Side(side as u32, axis.1), shapes).map(|()| true)
                }
                Fit::Many => Ok(false),
            },
            _ => Ok(false),
        }
    }

    fn finish(mut self) -> Result<Resolved<'s>, Error> {
        let spec = self.spec;
        if let Some(label) = self.slots.iter().position(Option::is_none) {
            return Err(spec.undetermined(label as u32));
        }
        if spec.has_result() {
            let side = spec.operand_count();
            let mut rows: [Slots; 3] = Default::default();
            for (kind, sizes) in Kind::WRITTEN.into_iter().zip(&mut rows) {
                for &axis in spec.row(side, kind) {
                    match axis.0 {
                        Form::Label(label) => sizes.push(self.size_of(label as usize)),
                        Form::Row(row) => sizes.extend(self.run(row).map(|slot| self.size_of(slot))),
                        _ => sizes.push(self.extent(axis, side)?),
                    }
                }
            }
            self.shape = Shape::new(&rows[0], &rows[1], &rows[2]);
            self.shape
                .check_limits()
                .map_err(|error| error.in_spec(spec.text(), &[spec.syntax().sides[side].1]))?;
        }
        if spec.syntax().axes.iter().any(|axis| !matches!(axis.0, Form::Label(_) | Form::Row(_))) {
            (0..spec.syntax().sides.len()).try_for_each(|side| self.check_reach(side))?;
        }
        Ok(self)
    }

    /// The least size of an axis that is more than one label.
    fn extent(&self, axis: Axis, side: usize) -> Result<usize, Error> {
        let sizes: Slots = self.slots_in(axis.0).iter().map(|&slot| self.size_of(slot)).collect();
        let formula = Formula::of(self.spec, axis.0, side).unwrap_or(Formula::Product(1));
        formula.sizes(&sizes).map(|sizes| *sizes.start()).map_err(|flaw| self.flawed(axis, flaw))
    }

    /// Bounds the index expressions of one side: windows reach past its cells, and so does a stride over no cells.
    fn check_reach(&self, side: usize) -> Result<(), Error> {
        let value = |number| self.spec.value(number).unwrap_or_default();
        let extent = |slot: usize| self.size_of(slot).max(1);
        let mut cells = 1usize;
        for axis in self.spec.side(side) {
            let product =
                |factor| self.slots_in(axis.0).into_iter().map(extent).fold(factor, usize::saturating_mul);
            let reach = match axis.0 {
                Form::Window { stride, outer, dilation, inner, padding, .. } => value(stride)
                    .saturating_mul(extent(outer as usize))
                    .saturating_add(value(dilation).saturating_mul(extent(inner as usize)))
                    .saturating_add(value(padding)),
                Form::Strided { stride, .. } => product(value(stride)),
                Form::Fixed(_) | Form::Parts(_) => self.extent(*axis, side)?.max(1),
                _ => product(1),
            };
            cells = cells.saturating_mul(reach);
            if cells > MAX_PADDED_CELLS {
                return Err(self.too_large(axis.1));
            }
        }
        Ok(())
    }

    /// The slots of a row variable. One that only the result has is empty.
    pub(crate) fn run(&self, row: u32) -> Range<usize> {
        self.rows[row as usize].map_or(0..0, |run| run.start as usize..(run.start + run.len) as usize)
    }

    /// The slots that an axis names, as they are written.
    pub(crate) fn slots_in(&self, form: Form) -> Slots {
        match form {
            Form::Row(row) => self.run(row).collect(),
            Form::Group(run) => {
                self.spec.members(run).iter().flat_map(|member| self.slots_in(member.0)).collect()
            }
            _ => self.spec.labels_in(form).into_iter().map(|label| label as usize).collect(),
        }
    }

    /// The size of a slot, or 0 while it has none.
    pub(crate) fn size_of(&self, slot: usize) -> usize {
        self.slots[slot].map_or(0, |known| known.size)
    }
}
