//! How the size of an axis follows from the sizes of its labels, and back.
//!
//! Arithmetic is in `i128` and saturates, so a size past the limits stays past them.

use std::ops::RangeInclusive;

use crate::Spec;
use crate::syntax::{Edges, Form};

/// The size of an axis that is more than one label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Formula {
    /// A fixed position in an operand. It has no labels.
    AtLeast(usize),
    /// A factor times all the labels: a stride, a group, or without labels a size.
    Product(usize),
    /// The skipped cells plus all the labels.
    Sum(usize),
    /// The labels are the outer and the inner one.
    Window { stride: usize, dilation: usize, padding: usize, edges: Edges },
}

/// Why no size fits an axis whose labels are all known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    EmptyWindow,
    NoWindow,
    PaddingTooWide,
}

impl Flaw {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Flaw::EmptyWindow => "a window is never empty",
            Flaw::NoWindow => "without `=`, at least one window must fit",
            Flaw::PaddingTooWide => "the padding is wider than the axis",
        }
    }
}

/// How many sizes of one label fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fit {
    None,
    One(usize),
    Many,
}

impl Fit {
    fn among(least: i128, greatest: i128) -> Fit {
        match greatest - least {
            ..0 => Fit::None,
            0 => Fit::One(clamp(least)),
            _ => Fit::Many,
        }
    }
}

fn clamp(size: i128) -> usize {
    usize::try_from(size.max(0)).unwrap_or(usize::MAX)
}

/// The cells from the first of a window to its last.
pub(crate) fn window_span(dilation: usize, inner: usize) -> i128 {
    dilation as i128 * (inner as i128 - 1) + 1
}

impl Formula {
    /// The formula of an axis on one side of `spec`, unless it is a label or a row variable, or has an empty hole.
    pub(crate) fn of(spec: &Spec, form: Form, side: usize) -> Option<Formula> {
        Some(match form {
            Form::Label(_) | Form::Bracketed(_) | Form::Row(_) => return None,
            Form::Fixed(size) if spec.is_declaration() => Formula::Product(spec.value(size)?),
            Form::Fixed(position) if side == spec.operand_count() => {
                Formula::Product(spec.value(position)? + 1)
            }
            Form::Fixed(position) => Formula::AtLeast(spec.value(position)? + 1),
            Form::Strided { stride, .. } => Formula::Product(spec.value(stride)?),
            Form::Group(_) => Formula::Product(1),
            Form::Parts(run) => {
                Formula::Sum(spec.members(run).iter().try_fold(0, |skipped, part| match part.0 {
                    Form::Fixed(cells) => Some(skipped + spec.value(cells)?),
                    _ => Some(skipped),
                })?)
            }
            Form::Window { stride, edges, dilation, padding, .. } => Formula::Window {
                stride: spec.value(stride)?,
                dilation: spec.value(dilation)?,
                padding: spec.value(padding)?,
                edges,
            },
        })
    }

    /// The sizes that the axis may have.
    pub(crate) fn sizes(self, labels: &[usize]) -> Result<RangeInclusive<usize>, Flaw> {
        let exactly = |size| Ok(size..=size);
        match self {
            Formula::AtLeast(least) => Ok(least..=usize::MAX),
            Formula::Product(factor) => {
                exactly(labels.iter().fold(factor, |size, &n| size.saturating_mul(n)))
            }
            Formula::Sum(skipped) => exactly(labels.iter().fold(skipped, |size, &n| size.saturating_add(n))),
            Formula::Window { stride, dilation, padding, edges } => {
                let (outer, inner, stride) = (labels[0] as i128, labels[1], stride as i128);
                let least = match (edges.centred, edges.loose) {
                    _ if inner == 0 => return Err(Flaw::EmptyWindow),
                    (false, _) if outer == 0 => return Err(Flaw::NoWindow),
                    (false, _) => stride * (outer - 1) + window_span(dilation, inner) - 2 * padding as i128,
                    (true, true) if outer == 0 => return exactly(0),
                    (true, true) => stride * (outer - 1) + 1,
                    (true, false) => stride * outer,
                };
                let greatest = if edges.loose { least + stride - 1 } else { least };
                if greatest < 0 { Err(Flaw::PaddingTooWide) } else { Ok(clamp(least)..=clamp(greatest)) }
            }
        }
    }

    /// The sizes of `labels[unknown]` that give the axis `size`. What `labels` holds there is ignored.
    pub(crate) fn solve(self, labels: &[usize], unknown: usize, size: usize) -> Fit {
        let others = labels.iter().enumerate().filter(|&(at, _)| at != unknown).map(|(_, &n)| n);
        match self {
            Formula::AtLeast(_) => Fit::Many,
            Formula::Product(factor) => match others.fold(factor, usize::saturating_mul) {
                0 if size == 0 => Fit::Many,
                known if size.is_multiple_of(known) => Fit::One(size / known),
                _ => Fit::None,
            },
            Formula::Sum(skipped) => {
                size.checked_sub(others.fold(skipped, usize::saturating_add)).map_or(Fit::None, Fit::One)
            }
            Formula::Window { edges, .. } if edges.centred && unknown == 1 => {
                if self.sizes(&[labels[0], 1]).is_ok_and(|sizes| sizes.contains(&size)) {
                    Fit::Many
                } else {
                    Fit::None
                }
            }
            Formula::Window { .. } if labels[1 - unknown] == 0 => Fit::None,
            Formula::Window { stride, edges, .. } if edges.centred => {
                if edges.loose || size.is_multiple_of(stride) {
                    Fit::One(size.div_ceil(stride))
                } else {
                    Fit::None
                }
            }
            Formula::Window { stride, dilation, padding, edges } => {
                // stride × (outer − 1) + dilation × (inner − 1) + spare cells = the last padded position
                let steps = [stride as i128, dilation as i128];
                let last = size as i128 + 2 * padding as i128 - 1;
                let room = last - steps[1 - unknown] * (labels[1 - unknown] as i128 - 1);
                let spare = if edges.loose { steps[0] - 1 } else { 0 };
                let fewest = -(spare - room).div_euclid(steps[unknown]);
                Fit::among(fewest.max(0) + 1, room.div_euclid(steps[unknown]) + 1)
            }
        }
    }
}

/// `4`, `9 or 10`, `9 to 11` or `at least 3`.
pub(crate) fn show_sizes(sizes: &RangeInclusive<usize>) -> String {
    let (least, greatest) = (*sizes.start(), *sizes.end());
    match greatest - least {
        0 => least.to_string(),
        _ if greatest == usize::MAX => format!("at least {least}"),
        1 => format!("{least} or {greatest}"),
        _ => format!("{least} to {greatest}"),
    }
}
