//! The messages for a spec that contradicts known shapes.

use super::{Equation, Giver, Known, Resolved};
use crate::formula::{Flaw, Formula, show_sizes, window_span};
use crate::syntax::{Axis, Form, Span, row_variable};
use crate::{Error, ErrorKind, Kind, Shape, ShapeRules, Spec, words};

impl Giver {
    fn span(self) -> Option<Span> {
        match self {
            Giver::Pin(span) | Giver::Side(_, span) => Some(span),
            Giver::Declaration => None,
        }
    }

    fn side(self) -> Option<usize> {
        if let Giver::Side(side, _) = self { Some(side as usize) } else { None }
    }
}

impl Resolved<'_> {
    fn place(&self, giver: Giver) -> String {
        match giver {
            Giver::Pin(_) => "by its pin".into(),
            Giver::Side(..) if self.spec.is_declaration() => "here".into(),
            Giver::Side(side, _) => format!("in {}", self.spec.side_name(side as usize)),
            Giver::Declaration => "in an earlier declaration".into(),
        }
    }

    /// Adds the shapes of the sides at fault.
    fn blame(&self, error: Error, sides: impl IntoIterator<Item = usize>, shapes: &[&Shape]) -> Error {
        let mut sides: Vec<usize> = sides.into_iter().collect();
        sides.dedup();
        let described: Vec<String> = sides
            .iter()
            .map(|&side| format!("{} is {}", self.spec.side_name(side), shapes[side].quoted()))
            .collect();
        let error = if sides.is_empty() { error } else { error.with_note(words::list(&described)) };
        error.with_operands(sides.into_iter().filter(|&side| side < self.spec.operand_count()))
    }

    pub(super) fn two_sizes(&self, slot: usize, old: Known, new: Known, shapes: &[&Shape]) -> Error {
        let spec = self.spec;
        let (label, subject) = match (0..self.rows.len() as u32).find(|&row| self.run(row).contains(&slot)) {
            Some(row) => {
                let name = new.giver.span().map_or("...", |span| spec.at(span));
                (name, format!("the {} axis of `{name}`", words::nth(slot - self.run(row).start)))
            }
            None => (spec.label_name(slot as u32), format!("`{}`", spec.label_name(slot as u32))),
        };
        let (first, mut second) = (self.place(old.giver), self.place(new.giver));
        let message = if first == second && new.giver.side().is_some() {
            format!("{subject} is both {} and {} {first}", old.size, new.size)
        } else {
            if first.ends_with(" operand") {
                second.truncate(second.trim_end_matches(" operand").len());
            }
            format!("{subject} is {} {first} but {} {second}", old.size, new.size)
        };
        let spans: Vec<Span> = [old, new].iter().filter_map(|known| known.giver.span()).collect();
        let error =
            spec.error(ErrorKind::Size, message, &spans).with_label(label).with_sizes([old.size, new.size]);
        let error = self.blame(error, [old, new].iter().filter_map(|known| known.giver.side()), shapes);
        if (old.size == 1 || new.size == 1) && !spec.is_declaration() && !matches!(old.giver, Giver::Pin(_)) {
            return error.with_note("nothing broadcasts inside a spec: write `0` for an axis of size 1");
        }
        error
    }

    pub(super) fn wrong_rank(&self, side: usize, kind: Kind, shapes: &[&Shape]) -> Error {
        let (spec, shape) = (self.spec, shapes[side]);
        let (row, rank, name) = (spec.row(side, kind), shape.row(kind).len(), spec.side_name(side));
        let variable = row_variable(row);
        if let Some((variable, span)) = variable
            && let Some(run) = self.rows[variable as usize]
            && let Some(len) = (rank + 1).checked_sub(row.len())
        {
            let (first, second) = (self.place(run.giver), self.place(Giver::Side(side as u32, span)));
            let unit = if run.len == 1 { "axis" } else { "axes" };
            let message =
                format!("`{}` stands for {} {unit} {first} but {len} {second}", spec.at(span), run.len);
            let spans: Vec<Span> = run.giver.span().into_iter().chain([span]).collect();
            let error = spec.error(ErrorKind::Rank, message, &spans).with_sizes([run.len as usize, len]);
            return self.blame(
                error.with_label(spec.at(span)),
                run.giver.side().into_iter().chain([side]),
                shapes,
            );
        }
        let wanted = row.len() - usize::from(variable.is_some());
        let message = format!(
            "this {} needs {name} to have {}{}, but it has {}",
            spec.noun(),
            if variable.is_some() { "at least " } else { "" },
            words::axes(wanted, kind),
            if rank == 0 { "none".into() } else { rank.to_string() },
        );
        let error =
            spec.error(ErrorKind::Rank, message, &[spec.row_span(side, kind)]).with_sizes([wanted, rank]);
        let error = self.blame(error, [side], shapes);
        match spec.read_as_names().filter(|names| names.ranks_fit(shapes)) {
            Some(names) => names.suggest_itself(error),
            None => error.with_note_if_any(spec.rank_advice(side, kind, rank, shape.rank() == 0)),
        }
    }

    /// `` `k` = 3 and `o` = 4 ``, for the labels of an axis that have a size.
    fn known_labels(&self, axis: Axis) -> String {
        let known = self.spec.labels_in(axis.0).into_iter().filter_map(|label| {
            let known = self.slots[label as usize]?;
            Some(format!("`{}` is {} {}", self.spec.label_name(label), known.size, self.place(known.giver)))
        });
        words::list(&known.collect::<Vec<_>>())
    }

    pub(super) fn misfit(
        &self,
        Equation { axis, side, size }: Equation,
        formula: Formula,
        shapes: &[&Shape],
    ) -> Error {
        let spec = self.spec;
        let slots = self.slots_in(axis.0);
        let sizes: Option<Vec<usize>> = slots.iter().map(|&slot| Some(self.slots[slot]?.size)).collect();
        let (text, name) = (spec.at(axis.1), spec.side_name(side));
        let mut error = match sizes.map(|sizes| formula.sizes(&sizes)) {
            Some(Err(flaw)) => return self.blame(self.flawed(axis, flaw), [side], shapes),
            Some(Ok(wanted)) => {
                let wanted_text = show_sizes(&wanted);
                let message = format!("`{text}` needs an axis of {wanted_text}, but it is {size} in {name}");
                spec.error(ErrorKind::Size, message, &[axis.1]).with_sizes([*wanted.start(), size])
            }
            None => {
                let label =
                    slots.iter().find(|&&slot| self.slots[slot].is_none()).map_or(0, |&slot| slot as u32);
                let label = spec.label_name(label);
                let message = format!("no size of `{label}` makes `{text}` fit an axis of {size} in {name}");
                spec.error(ErrorKind::Size, message, &[axis.1]).with_label(label)
            }
        };
        let known = self.known_labels(axis);
        if !known.is_empty() {
            error = error.with_note(known);
        }
        error = self.blame(error, [side], shapes);
        match (axis.0, formula) {
            (Form::Window { outer, inner, .. }, Formula::Window { stride, dilation, padding, edges })
                if self.slots[outer as usize].is_none() =>
            {
                let cells = self.size_of(inner as usize);
                if cells == 0 {
                    error.with_note(Flaw::EmptyWindow.reason())
                } else if !edges.centred && window_span(dilation, cells) > (size + 2 * padding) as i128 {
                    error.with_note(format!(
                        "the window spans {} cells; `=+` pads the axis",
                        window_span(dilation, cells)
                    ))
                } else {
                    let sign = if edges.centred { "~=+" } else { "~+" };
                    error.with_note(format!("a stride of {stride} leaves cells over; `{sign}` allows that"))
                }
            }
            (Form::Fixed(_), Formula::AtLeast(_)) => error
                .with_note(format!("a number in a spec is a position; a size is a pin, as in `n:{text}`")),
            _ => error,
        }
    }

    pub(super) fn flawed(&self, axis: Axis, flaw: Flaw) -> Error {
        let message = format!("`{}` has no size, since {}", self.spec.at(axis.1), flaw.reason());
        self.spec.error(ErrorKind::Size, message, &[axis.1]).with_note(self.known_labels(axis))
    }

    pub(super) fn too_large(&self, axis: Span) -> Error {
        let message = format!(
            "this axis reaches too far: a size is at most 2^{}, and a tensor with its padding 2^{} cells",
            crate::limits::MAX_CELLS.ilog2(),
            crate::limits::MAX_PADDED_CELLS.ilog2()
        );
        self.spec.error(ErrorKind::Limit, message, &[axis])
    }
}

/// What the solver says too.
impl Spec {
    /// The usual fix for a row that has `rank` axes against this spec.
    pub(crate) fn rank_advice(
        &self,
        side: usize,
        kind: Kind,
        rank: usize,
        is_scalar: bool,
    ) -> Option<&'static str> {
        Some(match (kind, self.row(side, kind).is_empty(), rank) {
            _ if is_scalar && !self.is_declaration() => {
                "a scalar is closed and does not grow to fit a spec; `stretch(x)` does"
            }
            (Kind::Batch, true, _) => "batch axes stand before a `|`; `... |` stands for any number of them",
            (Kind::Input, true, _) => {
                "input axes stand before a `->`; `... ->` stands for any number of them"
            }
            (Kind::Batch, false, 0) => {
                "`rebatch` makes the first axis a batch axis, and `with_shape` sets any kinds"
            }
            (Kind::Input, false, 0) => "`->` ends the input row; `with_shape` gives a tensor input axes",
            _ => return None,
        })
    }

    pub(crate) fn undetermined(&self, label: u32) -> Error {
        let name = self.label_name(label);
        let span = self.syntax().labels[label as usize];
        self.error(ErrorKind::Undetermined, format!("nothing fixes the size of `{name}`"), &[span])
            .with_label(name)
            .with_note(format!("pin it, as in `{name}:4`, or give the label to an operand's whole axis"))
    }
}
