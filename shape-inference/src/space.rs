//! Product spaces: the loops of an operation, and the cell that each point reads and writes.

use std::fmt;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::formula::window_span;
use crate::syntax::Form;
use crate::{Error, Kind, Resolved, Shape};

/// The position along one axis: `offset + Σ coefficient × loop`. A position outside the axis is padding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Index {
    /// The position where every loop is at 0.
    pub offset: i64,
    /// Each loop's number and its coefficient.
    pub terms: SmallVec<[(usize, i64); 2]>,
    /// The axis is `[v]`: its position comes from data, and the other fields are empty.
    pub from_data: bool,
}

impl Index {
    /// The position of one loop.
    fn of_loop(number: usize) -> Index {
        Index { terms: smallvec![(number, 1)], ..Index::default() }
    }
}

/// One point for each combination of the loops' positions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Space {
    /// The extent of each loop, in the order in which the labels first appear in the text.
    pub loops: Vec<usize>,
    /// For each operand, the position along each of its axes in memory order.
    pub operands: Vec<Vec<Index>>,
    /// The position along each axis of the result in memory order. Empty for a spec without a result.
    pub result: Vec<Index>,
}

impl Space {
    /// The space of a pointwise operation whose `operands` broadcast to `result`. The loops are the result's axes.
    pub fn pointwise(operands: &[&Shape], result: &Shape) -> Space {
        let read = |shape: &&Shape| {
            Kind::IN_MEMORY.iter().flat_map(|&kind| broadcast(shape, result, kind)).collect()
        };
        Space {
            loops: result.dims().into(),
            operands: operands.iter().map(read).collect(),
            result: (0..result.rank()).map(Index::of_loop).collect(),
        }
    }

    /// The space of `map.apply(x)`, whose shape is `result`. The loops are the result's axes, then the summed ones.
    pub fn apply(map: &Shape, x: &Shape, result: &Shape) -> Space {
        let loops = [result.dims(), map.row(Kind::Input)].concat();
        let summed = result.rank()..loops.len();
        let read = |shape, rest: [Range<usize>; 2]| {
            broadcast(shape, result, Kind::Batch)
                .chain(rest.into_iter().flatten().map(Index::of_loop))
                .collect()
        };
        let operands = vec![
            read(map, [result.axes(Kind::Output), summed.clone()]),
            read(x, [summed, result.axes(Kind::Input)]),
        ];
        Space { loops, operands, result: (0..result.rank()).map(Index::of_loop).collect() }
    }
}

/// How one row of `shape` is read along the axes of `result`.
fn broadcast<'a>(shape: &'a Shape, result: &'a Shape, kind: Kind) -> impl Iterator<Item = Index> + 'a {
    let row = shape.row(kind);
    let first = result.axes(kind).end - row.len();
    (first..).zip(row).map(
        |(axis, &size)| if size == result.dims()[axis] { Index::of_loop(axis) } else { Index::default() },
    )
}

impl Resolved<'_> {
    /// The product space of all the operands together. A label that stands only in brackets is not a loop.
    ///
    /// It fails only where [`Spec::check_contraction`](crate::Spec::check_contraction) does, on the rule for `^`.
    pub fn space(&self) -> Result<Space, Error> {
        self.space_of(0..self.spec.operand_count())
    }

    /// The product spaces of `concat`: one for each operand, with that operand alone.
    pub fn concat_spaces(&self) -> Result<Vec<Space>, Error> {
        (0..self.spec.operand_count()).map(|operand| self.space_of(operand..operand + 1)).collect()
    }

    fn space_of(&self, operands: Range<usize>) -> Result<Space, Error> {
        self.spec.validate_parts(operands.clone())?;
        let loops = self.number_loops(operands.clone());
        let has_result = self.spec.has_result();
        Ok(Space {
            loops: loops.slots.iter().map(|&slot| self.size_of(slot)).collect(),
            operands: operands.map(|side| self.indices(side, &loops)).collect(),
            result: if has_result { self.indices(self.spec.operand_count(), &loops) } else { Vec::new() },
        })
    }

    fn number_loops(&self, operands: Range<usize>) -> Loops {
        let mut loops = Loops { slots: SmallVec::new(), of_slot: smallvec![None; self.slots.len()] };
        let mut uses = None;
        for axis in self.spec.sides_with_result(operands.clone()).flat_map(|side| self.spec.side(side)) {
            match axis.0 {
                Form::Bracketed(_) => {}
                Form::Label(label) => loops.add(label as usize),
                Form::Parts(_) => {
                    let uses = uses.get_or_insert_with(|| self.spec.label_uses(operands.clone()));
                    self.slots_in(axis.0)
                        .into_iter()
                        .filter(|&slot| uses[slot] > 1)
                        .for_each(|slot| loops.add(slot));
                }
                form => self.slots_in(form).into_iter().for_each(|slot| loops.add(slot)),
            }
        }
        loops
    }

    fn indices(&self, side: usize, loops: &Loops) -> Vec<Index> {
        let mut indices = Vec::with_capacity(self.spec.side(side).len());
        for axis in Kind::IN_MEMORY.iter().flat_map(|&kind| self.spec.row(side, kind)) {
            match axis.0 {
                Form::Row(row) => indices.extend(self.run(row).map(|slot| loops.index(0, [(slot, 1)]))),
                form => indices.push(self.index(form, loops)),
            }
        }
        indices
    }

    fn index(&self, form: Form, loops: &Loops) -> Index {
        let value = |number| self.spec.value(number).unwrap_or_default();
        match form {
            Form::Label(label) => loops.index(0, [(label as usize, 1)]),
            Form::Bracketed(_) => Index { from_data: true, ..Index::default() },
            Form::Fixed(position) => loops.index(value(position) as i64, []),
            Form::Strided { stride, label, offset } => {
                loops.index(value(offset) as i64, [(label as usize, value(stride))])
            }
            Form::Window { stride, outer, edges, dilation, inner, padding } => {
                let half = window_span(value(dilation), self.size_of(inner as usize)) / 2;
                let before = if edges.centred { half as i64 } else { value(padding) as i64 };
                loops.index(-before, [(outer as usize, value(stride)), (inner as usize, value(dilation))])
            }
            Form::Group(_) | Form::Row(_) => {
                let slots = self.slots_in(form);
                let after =
                    |at: usize| slots[at + 1..].iter().map(|&slot| self.size_of(slot).max(1)).product();
                loops.index(0, slots.iter().enumerate().map(|(at, &slot)| (slot, after(at))))
            }
            Form::Parts(run) => {
                let mut before = 0;
                for part in self.spec.members(run) {
                    before += match part.0 {
                        Form::Label(label) if loops.of_slot[label as usize].is_some() => {
                            return loops.index(before as i64, [(label as usize, 1)]);
                        }
                        Form::Label(label) => self.size_of(label as usize),
                        Form::Fixed(cells) => value(cells),
                        _ => 0,
                    };
                }
                unreachable!("one part is in use, as `validate_parts` checked")
            }
        }
    }
}

/// The slots that are loops of one space.
struct Loops {
    slots: SmallVec<[usize; 12]>,
    of_slot: SmallVec<[Option<u32>; 12]>,
}

impl Loops {
    fn add(&mut self, slot: usize) {
        if self.of_slot[slot].is_none() {
            self.of_slot[slot] = Some(self.slots.len() as u32);
            self.slots.push(slot);
        }
    }

    fn index(&self, offset: i64, terms: impl IntoIterator<Item = (usize, usize)>) -> Index {
        let term = |(slot, factor): (usize, usize)| Some((self.of_slot[slot]? as usize, factor as i64));
        Index { offset, terms: terms.into_iter().filter_map(term).collect(), from_data: false }
    }
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.from_data {
            return f.write_str("?");
        }
        for (at, &(number, factor)) in self.terms.iter().enumerate() {
            let plus = if at == 0 { "" } else { "+" };
            if factor == 1 { write!(f, "{plus}i{number}")? } else { write!(f, "{plus}{factor}*i{number}")? }
        }
        match self.offset {
            offset if self.terms.is_empty() => write!(f, "{offset}"),
            0 => Ok(()),
            offset => write!(f, "{offset:+}"),
        }
    }
}

/// Prints as `i0<2 i1<3: [i0, i1]; [i1] => [i0]`.
impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cell = |indices: &Vec<Index>| {
            format!("[{}]", indices.iter().map(Index::to_string).collect::<Vec<_>>().join(", "))
        };
        let loops: Vec<String> =
            self.loops.iter().enumerate().map(|(number, n)| format!("i{number}<{n}")).collect();
        let operands: Vec<String> = self.operands.iter().map(cell).collect();
        write!(f, "{}: {} => {}", loops.join(" "), operands.join("; "), cell(&self.result))
    }
}
