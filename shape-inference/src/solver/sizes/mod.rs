//! The second pass: the size of each axis, once the rows have their lengths.
//!
//! An axis gets its size once, and remembers the constraint that gave it. `build` makes the constraints, this file
//! is step 1, and `choose` has steps 3 to 5. For the macro, a row of unknown length simply has no axes here.

mod build;
mod choose;
mod owed;
mod report;
mod verdict;

use std::ops::Range;

use smallvec::SmallVec;

use super::agenda::{Agenda, Touched};
use super::ranks::Ranks;
use super::{Conflict, Name, Rule, Solver};
use crate::formula::{Fit, Formula};
use crate::limits::MAX_CELLS;
use crate::syntax::Span;
use crate::{Kind, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Size {
    Cells(usize),
    /// A signature's label, which equals only itself.
    Any(Name),
}

const ONE: Size = Size::Cells(1);

// What is known of an axis besides its size. Equal axes share these.
/// Its size comes from data, a spec or an operation, and not from what it broadcasts into.
const ANCHORED: u8 = 1;
/// It is a pointwise result, so its operands decide it.
const DERIVED: u8 = 1 << 1;
/// It is a computed result, which a choice must not forestall.
const HELD: u8 = 1 << 2;
/// A spec's `0` made it.
const ZERO: u8 = 1 << 3;
/// It was widened to 1, since its uses disagree.
const TORN: u8 = 1 << 4;

/// An axis of a tensor, a label, or an axis of a row variable.
#[derive(Clone, Copy, Default)]
struct Axis {
    size: Option<Size>,
    facts: u8,
    /// The constraint that gave it its size.
    why: Option<u32>,
    /// Up to two broadcasts that it reaches while it is unknown, whose results have different sizes.
    asks: [Option<u32>; 2],
    /// If its size is 1, a broadcast that takes it to a larger one.
    stretched_by: Option<u32>,
}

impl Axis {
    fn is(&self, fact: u8) -> bool {
        self.facts & fact != 0
    }

    fn cells(&self) -> Option<usize> {
        if let Some(Size::Cells(cells)) = self.size { Some(cells) } else { None }
    }
}

#[derive(Clone, Copy)]
enum Link {
    Is(usize),
    Equal(u32),
    /// The axis is the broadcast of some entries of `lists`. If it is open, it may also be larger than they are.
    Broadcast {
        start: u32,
        len: u32,
        is_open: bool,
    },
    /// The axis is an entry of `formulas` over some entries of `lists`.
    Formula {
        formula: u32,
        start: u32,
        len: u32,
    },
    Computed,
}

/// Where in its node a constraint comes from.
#[derive(Clone, Copy)]
struct Site {
    node: u32,
    side: u32,
    /// In the text of the node's spec.
    span: Span,
}

#[derive(Clone, Copy)]
struct Constraint {
    axis: u32,
    link: Link,
    site: Site,
}

/// Why a constraint fails.
enum Clash {
    /// The axis has another size than the one wanted, which may come from a second axis.
    Sizes {
        axis: usize,
        wanted: Size,
        source: Option<usize>,
    },
    Formula,
    TooLarge,
    Computed(crate::Error),
}

pub(super) struct Sizes<'g> {
    graph: &'g Solver<'g>,
    ranks: &'g Ranks<'g>,
    /// The labels, the axes of each node in the order batch, input, output, and those of the row variables.
    axes: Vec<Axis>,
    /// Where the axes of each row start: three rows for each node, then the row variables, then the end.
    starts: Vec<u32>,
    constraints: Vec<Constraint>,
    /// The first constraint of each node.
    first_constraints: Vec<u32>,
    lists: Vec<u32>,
    formulas: Vec<Formula>,
    agenda: Agenda,
    touched: Touched,
    /// Unknown axes that have come to reach a known result.
    asked: Vec<usize>,
    /// Broadcasts of a `stretch` whose operand is 1.
    stretches: Vec<usize>,
}

type List = SmallVec<[usize; 4]>;

impl<'g> Sizes<'g> {
    /// Step 1 alone, for the macro.
    pub(super) fn deduce(graph: &'g Solver<'g>, ranks: &'g Ranks<'g>) -> Result<Sizes<'g>, Conflict> {
        let mut sizes = Sizes::new(graph, ranks);
        sizes.make_signature_rigid();
        graph
            .numbers
            .iter()
            .for_each(|&(label, cells)| sizes.axes[label as usize].size = Some(Size::Cells(cells)));
        sizes.add_nodes().map(|()| sizes)
    }

    pub(super) fn cells_of_label(&self, label: u32) -> Option<usize> {
        self.axes[label as usize].cells()
    }

    /// The axes of a tensor's row, if its length is known.
    fn row(&self, node: usize, kind: Kind) -> Option<Range<usize>> {
        self.ranks.of(node, kind).map(|_| self.run(3 * node + kind as usize))
    }

    /// The axes of a row variable, if its length is known.
    fn variable(&self, variable: u32) -> Option<Range<usize>> {
        self.ranks
            .of_variable(variable as usize)
            .map(|_| self.run(3 * self.graph.nodes.len() + variable as usize))
    }

    fn run(&self, row: usize) -> Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }

    /// All the axes of a tensor, as they are written.
    fn axes_of(&self, node: usize) -> Range<usize> {
        self.starts[3 * node] as usize..self.starts[3 * node + 3] as usize
    }

    /// The shape of a tensor, if all of it is known.
    fn shape(&self, node: usize) -> Option<Shape> {
        let row = |kind| self.axes[self.row(node, kind)?].iter().map(Axis::cells).collect::<Option<List>>();
        Some(Shape::new(&row(Kind::Batch)?, &row(Kind::Input)?, &row(Kind::Output)?))
    }

    fn list(&self, start: u32, len: u32) -> List {
        self.lists[start as usize..][..len as usize].iter().map(|&axis| axis as usize).collect()
    }

    fn propagate(&mut self) -> Result<(), Conflict> {
        while let Some(next) = self.agenda.pop() {
            let Constraint { axis, link, site } = self.constraints[next];
            let axis = axis as usize;
            let outcome = match link {
                Link::Is(cells) => self.anchor(axis, cells, next),
                Link::Equal(other) => self.equal(axis, other as usize, next),
                Link::Broadcast { start, len, is_open } => {
                    self.broadcast(axis, &self.list(start, len), is_open, next)
                }
                Link::Formula { formula, start, len } => {
                    self.formula(axis, self.formulas[formula as usize], &self.list(start, len), next)
                }
                Link::Computed => self.computed(site.node as usize, next),
            };
            outcome.map_err(|clash| self.report(next, clash))?;
        }
        Ok(())
    }

    fn set(&mut self, axis: usize, wanted: Size, why: usize, source: Option<usize>) -> Result<(), Clash> {
        let state = &mut self.axes[axis];
        match state.size {
            Some(size) if size != wanted => return Err(Clash::Sizes { axis, wanted, source }),
            Some(_) => {}
            None => {
                (state.size, state.why) = (Some(wanted), Some(why as u32));
                self.agenda.changed(axis);
            }
        }
        Ok(())
    }

    fn anchor(&mut self, axis: usize, cells: usize, why: usize) -> Result<(), Clash> {
        if cells > MAX_CELLS {
            return Err(Clash::TooLarge);
        }
        self.note(axis, ANCHORED);
        self.set(axis, Size::Cells(cells), why, None)
    }

    fn note(&mut self, axis: usize, facts: u8) {
        if facts & !self.axes[axis].facts != 0 {
            self.axes[axis].facts |= facts;
            self.agenda.changed(axis);
        }
    }

    /// The size of the result of a broadcast.
    fn asked_size(&self, broadcast: u32) -> Option<Size> {
        self.axes[self.constraints[broadcast as usize].axis as usize].size
    }

    fn ask(&mut self, axis: usize, broadcasts: [Option<u32>; 2]) {
        for broadcast in broadcasts.into_iter().flatten() {
            match self.axes[axis].asks {
                _ if self.axes[axis].size.is_some() => return,
                [None, _] => {
                    self.axes[axis].asks[0] = Some(broadcast);
                    self.asked.push(axis);
                }
                [Some(first), None] if self.asked_size(first) != self.asked_size(broadcast) => {
                    self.axes[axis].asks[1] = Some(broadcast);
                }
                _ => continue,
            }
            self.agenda.changed(axis);
        }
    }

    fn note_stretched(&mut self, axis: usize, broadcast: Option<u32>) {
        if broadcast.is_some() && self.axes[axis].stretched_by.is_none() {
            self.axes[axis].stretched_by = broadcast;
            self.agenda.changed(axis);
        }
    }

    fn equal(&mut self, axis: usize, other: usize, why: usize) -> Result<(), Clash> {
        for (to, from) in [(axis, other), (other, axis)] {
            let given = self.axes[from];
            match given.size {
                Some(size) => self.set(to, size, why, Some(from))?,
                None => self.ask(to, given.asks),
            }
            self.note(to, given.facts);
            self.note_stretched(to, given.stretched_by);
        }
        Ok(())
    }

    fn broadcast(
        &mut self,
        result: usize,
        operands: &[usize],
        is_open: bool,
        why: usize,
    ) -> Result<(), Clash> {
        for &operand in operands {
            if let Some(size) = self.axes[operand].size.filter(|&size| size != ONE) {
                self.set(result, size, why, Some(operand))?;
            }
        }
        let mut not_one = operands.iter().copied().filter(|&operand| self.axes[operand].size != Some(ONE));
        let first = not_one.next();
        let only = first.filter(|&first| not_one.all(|other| other == first));
        match (first, is_open) {
            (None, true) => self.stretches.push(why),
            (None, false) => self.set(result, ONE, why, operands.first().copied())?,
            _ => {}
        }
        if !is_open {
            let zero = if operands.iter().all(|&operand| self.axes[operand].is(ZERO)) { ZERO } else { 0 };
            self.note(result, ANCHORED | DERIVED | zero);
            self.touched.add(self.constraints[why].site.node as usize);
        }
        let given = self.axes[result];
        for &operand in operands {
            match given.size {
                None => self.ask(operand, given.asks),
                Some(ONE) => self.set(operand, ONE, why, Some(result))?,
                Some(size) if !is_open && only == Some(operand) => {
                    self.set(operand, size, why, Some(result))?
                }
                Some(_) if self.axes[operand].size == Some(ONE) => {
                    self.note_stretched(operand, Some(why as u32))
                }
                Some(_) => self.ask(operand, [Some(why as u32), None]),
            }
        }
        Ok(())
    }

    /// Says nothing where a signature's label takes part, since it may well have a size that fits.
    fn formula(&mut self, axis: usize, formula: Formula, labels: &[usize], why: usize) -> Result<(), Clash> {
        labels.iter().for_each(|&label| self.note(label, ANCHORED));
        if labels.iter().any(|&label| matches!(self.axes[label].size, Some(Size::Any(_)))) {
            return Ok(());
        }
        let cells: List = labels.iter().map(|&label| self.axes[label].cells().unwrap_or(0)).collect();
        let mut unknown = (0..labels.len()).filter(|&at| self.axes[labels[at]].size.is_none());
        match (unknown.next(), unknown.next(), self.axes[axis].cells()) {
            (None, _, size) => {
                let sizes = formula.sizes(&cells).map_err(|_| Clash::Formula)?;
                match size {
                    Some(size) if !sizes.contains(&size) => Err(Clash::Formula),
                    _ if sizes.start() == sizes.end() => self.anchor(axis, *sizes.start(), why),
                    _ => Ok(()),
                }
            }
            (Some(at), None, Some(size)) => match formula.solve(&cells, at, size) {
                Fit::None => Err(Clash::Formula),
                Fit::One(cells) => self.anchor(labels[at], cells, why),
                Fit::Many => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// Gives the unknown axes of `x` the sizes that `model` has at the same places in memory.
    fn alike(&mut self, x: usize, model: usize, why: usize) -> Result<(), Clash> {
        let [axes, models] = [x, model].map(|node| {
            Kind::IN_MEMORY
                .iter()
                .flat_map(|&kind| self.row(node, kind).unwrap_or_default())
                .collect::<List>()
        });
        for (&axis, &model) in axes.iter().zip(&models).filter(|_| axes.len() == models.len()) {
            if let (None, Some(cells)) = (self.axes[axis].size, self.axes[model].cells()) {
                self.anchor(axis, cells, why)?;
            }
        }
        Ok(())
    }

    fn computed(&mut self, node: usize, why: usize) -> Result<(), Clash> {
        self.touched.add(node);
        if matches!(self.graph.rule(node), Rule::Computed(rule) if rule.takes_alike()) {
            self.alike(self.graph.side(node, 0), self.graph.side(node, 1), why)?;
        }
        let operands: Option<Vec<Shape>> =
            self.graph.operands(node).map(|operand| self.shape(operand)).collect();
        let (Rule::Computed(rule), Some(operands)) = (self.graph.rule(node), operands) else { return Ok(()) };
        let shape = rule.shape(&operands).map_err(Clash::Computed)?;
        let sizes = Kind::WRITTEN.iter().flat_map(|&kind| shape.row(kind));
        self.axes_of(node).zip(sizes).try_for_each(|(axis, &cells)| self.anchor(axis, cells, why))
    }
}
