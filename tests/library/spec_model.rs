//! Random specs, and what they mean: a loop over the product space that shares nothing with the parser.

use proptest::collection::vec;
use proptest::prelude::*;

const LABELS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Axis {
    Label(usize),
    Fixed {
        position: usize,
        spare: usize,
    },
    Strided {
        stride: usize,
        label: usize,
        offset: usize,
    },
    Group(usize, usize),
    /// Without `padding` it is centred. With `spare` it is written with `~`.
    Window {
        stride: usize,
        outer: usize,
        dilation: usize,
        inner: usize,
        padding: Option<usize>,
        spare: Option<usize>,
    },
    Part {
        before: usize,
        label: usize,
        after: usize,
    },
}

impl Axis {
    fn labels(self) -> Vec<usize> {
        match self {
            Axis::Label(label) | Axis::Strided { label, .. } | Axis::Part { label, .. } => vec![label],
            Axis::Group(a, b) | Axis::Window { outer: a, inner: b, .. } => vec![a, b],
            Axis::Fixed { .. } => vec![],
        }
    }

    /// The size, unless the labels' sizes leave none.
    fn size(self, sizes: &[usize]) -> Option<usize> {
        match self {
            Axis::Label(label) => Some(sizes[label]),
            Axis::Fixed { position, spare } => Some(position + 1 + spare),
            Axis::Strided { stride, label, .. } => Some(stride * sizes[label]),
            Axis::Group(a, b) => Some(sizes[a] * sizes[b]),
            Axis::Part { before, label, after } => Some(before + sizes[label] + after),
            Axis::Window { stride, outer, dilation, inner, padding, spare } => {
                let (last, span) =
                    (stride * sizes[outer].checked_sub(1)?, dilation * sizes[inner].checked_sub(1)? + 1);
                match (padding, spare) {
                    (None, None) => Some(last + stride),
                    (None, Some(spare)) => Some(last + 1 + spare),
                    (Some(padding), _) => {
                        (last + span).checked_sub(2 * padding).map(|size| size + spare.unwrap_or(0))
                    }
                }
            }
        }
    }

    /// The position at a point, unless that is in padding.
    fn position(self, sizes: &[usize], point: &[usize]) -> Option<usize> {
        match self {
            Axis::Label(label) => Some(point[label]),
            Axis::Fixed { position, .. } => Some(position),
            Axis::Strided { stride, label, offset } => Some(stride * point[label] + offset),
            Axis::Group(a, b) => Some(point[a] * sizes[b] + point[b]),
            Axis::Part { before, label, .. } => Some(before + point[label]),
            Axis::Window { stride, outer, dilation, inner, padding, .. } => {
                let span = dilation * (sizes[inner] - 1) + 1;
                let position = (stride * point[outer] + dilation * point[inner])
                    .checked_sub(padding.unwrap_or(span / 2));
                position.filter(|&position| Some(position) < self.size(sizes))
            }
        }
    }

    fn text(self, name: impl Fn(usize) -> String) -> String {
        match self {
            Axis::Label(label) => name(label),
            Axis::Fixed { position, .. } => position.to_string(),
            Axis::Strided { stride, label, offset } => format!("{stride}*{}+{offset}", name(label)),
            Axis::Group(a, b) => format!("({}, {})", name(a), name(b)),
            Axis::Part { before, label, after } => format!("{before}^{}^{after}", name(label)),
            Axis::Window { stride, outer, dilation, inner, padding, spare } => {
                let (loose, centred) =
                    (if spare.is_some() { "~" } else { "" }, if padding.is_none() { "=" } else { "" });
                let padding = padding.map_or(String::new(), |padding| format!("-{padding}"));
                format!("{stride}*{}{loose}{centred}+{dilation}*{}{padding}", name(outer), name(inner))
            }
        }
    }
}

/// The batch, input and output rows of an operand or of the result.
type Side = [Vec<Axis>; 3];

#[derive(Clone, Debug)]
pub struct Model {
    sizes: Vec<usize>,
    /// The operands, then the result.
    sides: Vec<Side>,
}

/// The cell that one point reads of each operand, and the cell of the result that it writes.
pub struct Point {
    pub reads: Vec<usize>,
    pub write: usize,
}

fn axis() -> impl Strategy<Value = Axis> {
    let pair = || (0..LABELS, 1..LABELS).prop_map(|(a, distance)| (a, (a + distance) % LABELS));
    let window =
        (1..4usize, pair(), 1..3usize, proptest::option::of(0..3usize), proptest::option::of(0..3usize));
    prop_oneof![
        12 => (0..LABELS).prop_map(Axis::Label),
        1 => (0..3usize, 0..2usize).prop_map(|(position, spare)| Axis::Fixed { position, spare }),
        1 => (2..4usize, 0..LABELS, 0..2usize).prop_map(|(stride, label, offset)| Axis::Strided { stride, label, offset }),
        2 => pair().prop_map(|(a, b)| Axis::Group(a, b)),
        1 => (0..3usize, 0..LABELS, 0..3usize).prop_map(|(before, label, after)| Axis::Part { before, label, after }),
        3 => window.prop_map(|(stride, (outer, inner), dilation, padding, spare)| {
            Axis::Window { stride, outer, dilation, inner, padding, spare: spare.map(|spare| spare % stride) }
        }),
    ]
}

/// Specs with this many operands.
pub fn models(operands: std::ops::RangeInclusive<usize>) -> impl Strategy<Value = Model> {
    let side = vec((axis(), prop_oneof![1 => 0..2usize, 3 => Just(2)]), 0..4).prop_map(|axes| {
        [0, 1, 2].map(|kind| axes.iter().filter(|axis| axis.1 == kind).map(|axis| axis.0).collect::<Vec<_>>())
    });
    let size = prop_oneof![1 => Just(0), 30 => 1..5usize, 2 => Just(17)];
    let sides = vec(side, operands.start() + 1..=operands.end() + 1);
    (vec(size, LABELS), sides).prop_map(|(sizes, sides)| Model { sizes, sides }.mended()).prop_filter(
        "it is small",
        |model| {
            let largest = (0..model.sides.len()).map(|side| model.cells(side)).max();
            model.sizes.iter().map(|&size| size.max(1)).product::<usize>() < 4000 && largest < Some(4000)
        },
    )
}

impl Model {
    /// Replaces what the notation does not allow where it stands.
    fn mended(mut self) -> Model {
        let uses: Vec<usize> = self.sides.iter().flatten().flatten().flat_map(|axis| axis.labels()).collect();
        let result = self.operands();
        for (side, rows) in self.sides.iter_mut().enumerate() {
            for axis in rows.iter_mut().flatten() {
                match axis {
                    Axis::Fixed { spare, .. } if side == result => *spare = 0,
                    Axis::Window { spare, .. } if side == result => *spare = None,
                    &mut Axis::Part { label, .. }
                        if uses.iter().filter(|&&other| other == label).count() < 2 =>
                    {
                        *axis = Axis::Label(label);
                    }
                    _ => {}
                }
                if let (None, &[a, b]) = (axis.size(&self.sizes), &axis.labels()[..]) {
                    *axis = Axis::Group(a, b);
                }
            }
        }
        self
    }

    pub fn operands(&self) -> usize {
        self.sides.len() - 1
    }

    pub fn result_has_windows(&self) -> bool {
        self.in_memory(self.operands()).any(|axis| matches!(axis, Axis::Window { .. }))
    }

    fn in_memory(&self, side: usize) -> impl Iterator<Item = Axis> {
        [0, 2, 1].into_iter().flat_map(move |kind| self.sides[side][kind].iter().copied())
    }

    pub fn dims(&self, side: usize) -> Vec<usize> {
        self.in_memory(side).map(|axis| axis.size(&self.sizes).unwrap()).collect()
    }

    pub fn cells(&self, side: usize) -> usize {
        self.dims(side).iter().product()
    }

    fn write(&self, side: usize, text: impl Fn(Axis) -> String) -> String {
        let [batch, input, output] = self.sides[side]
            .each_ref()
            .map(|row| Vec::from_iter(row.iter().map(|&axis| text(axis))).join(","));
        format!("{batch}|{input}->{output}")
    }

    pub fn shape(&self, side: usize) -> String {
        self.write(side, |axis| axis.size(&self.sizes).unwrap().to_string())
    }

    /// The text, in which a label is pinned unless an operand has it as a whole axis.
    pub fn spec(&self) -> String {
        let name = |label: usize| {
            let is_given =
                (0..self.operands()).any(|side| self.in_memory(side).any(|axis| axis == Axis::Label(label)));
            let letter = char::from(b'a' + label as u8);
            if is_given { letter.to_string() } else { format!("{letter}:{}", self.sizes[label]) }
        };
        let sides =
            Vec::from_iter((0..self.sides.len()).map(|side| self.write(side, |axis| axis.text(name))));
        format!("{} => {}", sides[..self.operands()].join("; "), sides[self.operands()])
    }

    /// The points outside padding, with the labels ordered as they first appear.
    pub fn points(&self) -> Vec<Point> {
        let mut labels = Vec::new();
        for label in self.sides.iter().flatten().flatten().flat_map(|axis| axis.labels()) {
            if !labels.contains(&label) {
                labels.push(label);
            }
        }
        let point = |mut number: usize| {
            let mut point = [0; LABELS];
            for &label in labels.iter().rev() {
                (point[label], number) = (number % self.sizes[label], number / self.sizes[label]);
            }
            let offset = |side| {
                self.in_memory(side).try_fold(0, |offset, axis| {
                    Some(offset * axis.size(&self.sizes)? + axis.position(&self.sizes, &point)?)
                })
            };
            Some(Point {
                reads: (0..self.operands()).map(offset).collect::<Option<_>>()?,
                write: offset(self.operands())?,
            })
        };
        (0..labels.iter().map(|&label| self.sizes[label]).product()).filter_map(point).collect()
    }
}
