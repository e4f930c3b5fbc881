//! Factorisations that take a spec, so that a tensor is split with no reshape.

use ndarray::s;

use super::matrices::{attempted, sizes};
use super::{eigh, qr, svd};
use crate::{Error, ErrorKind, Kind, Result, Shape, Tensor, einsum};

/// [`svd`] by a spec, such as `"l, s, t, r => l, s, k; k, t, r"`.
///
/// The results name the axes of U and Vᴴ. The one label that the operand lacks joins them, and `k:32` keeps at most so many
/// values. A label that all three have, or `...`, tells the matrices of a batch apart. The values have those axes, and then `k`.
///
/// ```
/// # use einfach::{linalg, prelude::*};
/// let (u, values, vh) = linalg::svd_by("l, s, t, r => l, s, k:2; k, t, r", ones([3, 2, 2, 5], DType::F64));
/// assert_eq!((u.shape()?, values.shape()?, vh.shape()?), ("3,2,2".parse()?, "2".parse()?, "2,2,5".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn svd_by(spec: impl AsRef<str>, x: impl Into<Tensor>) -> (Tensor, Tensor, Tensor) {
    let results = Split::new(spec.as_ref(), &x.into(), false).map(|split| {
        let (u, values, vh) = svd(&split.matrices);
        (split.first(&u), split.values(&values, None), split.second(&vh))
    });
    attempted("svd_by", |error| (error.clone(), error.clone(), error), results)
}

/// [`qr`] by a spec, whose results name the axes of Q and R as those of [`svd_by`] do.
#[track_caller]
pub fn qr_by(spec: impl AsRef<str>, x: impl Into<Tensor>) -> (Tensor, Tensor) {
    let results = Split::new(spec.as_ref(), &x.into(), false).map(|split| {
        let (q, r) = qr(&split.matrices);
        (split.first(&q), split.second(&r))
    });
    attempted("qr_by", |error| (error.clone(), error), results)
}

/// [`eigh`] by a spec, such as `"i, j, k, l => n; i, j, n"`, whose results name the axes of the values and of the vectors.
///
/// The labels that the vectors lack are the columns, in their order. `n:3` keeps the three lowest values.
#[track_caller]
pub fn eigh_by(spec: impl AsRef<str>, x: impl Into<Tensor>) -> (Tensor, Tensor) {
    let results = Split::new(spec.as_ref(), &x.into(), true).map(|split| {
        let (values, vectors) = eigh(&split.matrices);
        (split.values(&values, Some(&split.sides[1])), split.first(&vectors))
    });
    attempted("eigh_by", |error| (error.clone(), error), results)
}

/// Some labels, each with its comma, and the sizes of their axes.
#[derive(Clone, Default)]
struct Axes {
    text: String,
    sizes: Vec<usize>,
}

/// An operand as matrices `[count, rows, columns]`, and how to give their factors their axes.
struct Split {
    matrices: Tensor,
    /// The text of the result that has the rows, and of the other.
    sides: [String; 2],
    /// The batch row of the operand, the other labels that tell matrices apart, and those of the rows and the columns.
    groups: [Axes; 4],
    joint: String,
    most: usize,
}

#[track_caller]
fn refusal(message: &str) -> Error {
    Error::new(ErrorKind::Argument, message)
}

/// The labels of the batch row of a side, and the others.
fn labels(side: &str) -> [Vec<&str>; 2] {
    let (batch, rest) = side.split_once('|').unwrap_or(("", side));
    [batch, rest].map(|row| {
        row.split("->").flat_map(|it| it.split(',')).map(str::trim).filter(|it| !it.is_empty()).collect()
    })
}

impl Split {
    /// With `is_eigen`, the first result has no rows or columns.
    #[track_caller]
    fn new(spec: &str, x: &Tensor, is_eigen: bool) -> Result<Split> {
        let form = "its spec has one operand and two results, with commas, as in `i, j => i, k; k, j`";
        let Some((operand, results)) = spec.split_once("=>") else { return Err(refusal(form)) };
        let Some((first, second)) = results.split_once(';').filter(|_| operand.contains(',')) else {
            return Err(refusal(form));
        };
        let mut sides = if is_eigen { [second, first] } else { [first, second] }.map(str::to_owned);
        let [batch, given] = labels(operand);

        let named = sides.iter().flat_map(|side| labels(side).concat());
        let new =
            Vec::from_iter(named.filter(|it| !given.contains(it) && !batch.contains(it)).map(str::to_owned));
        let parts = Vec::from_iter(new.iter().map(|it| it.split_once(':').unwrap_or((it, ""))));
        let joint = match parts[..] {
            [(a, _), (b, _)] if a.trim() == b.trim() => a.trim().to_owned(),
            _ => return Err(refusal("each result has one label that the operand lacks, and it is the same")),
        };
        let mut most = usize::MAX;
        for (text, (_, size)) in new.iter().zip(&parts).filter(|(text, _)| text.contains(':')) {
            most =
                most.min(size.trim().parse().map_err(|_| refusal("the size of the new label is a number"))?);
            sides = sides.map(|side| side.replace(text, &joint));
        }

        let [first, second] = [0, 1].map(|at| labels(&sides[at]).concat());
        let mut groups: [Vec<&str>; 4] = [batch, Vec::new(), Vec::new(), Vec::new()];
        for label in given {
            let group = match (first.contains(&label), second.contains(&label)) {
                (true, true) => 1,
                (true, false) if label != "..." => 2,
                (false, is_named) if label != "..." && is_named != is_eigen => 3,
                _ => return Err(refusal(&format!("`{label}` is not in the results that need it"))),
            };
            groups[group].push(label);
        }
        let mut axes = groups
            .each_ref()
            .map(|it| Axes { text: it.iter().map(|it| format!("{it},")).collect(), sizes: Vec::new() });
        let sorted = einsum(format!("{operand} => {}", side(&axes.each_ref())), x);
        let shape = sorted.shape()?;
        let mut outputs = shape.row(Kind::Output).to_vec();
        for group in [3, 2] {
            let start = outputs.len().checked_sub(groups[group].len());
            axes[group].sizes =
                outputs.split_off(start.ok_or_else(|| refusal("its rows and columns are plain labels"))?);
        }
        (axes[0].sizes, axes[1].sizes) = (shape.row(Kind::Batch).to_vec(), outputs);
        let [batch, count, rows, columns] = axes.each_ref().map(|it| it.sizes.iter().product::<usize>());
        Ok(Split {
            matrices: sorted.reshape([batch * count, rows, columns]),
            sides,
            groups: axes,
            joint,
            most,
        })
    }

    /// The joint label, with its size after the cut.
    fn joint(&self) -> Axes {
        let [_, rows, columns] = sizes(&self.matrices);
        Axes { text: format!("{},", self.joint), sizes: vec![self.most.min(rows).min(columns)] }
    }

    /// A factor whose own axes are `inner`, with the axes of `result`, or as they are.
    #[track_caller]
    fn unfolded(&self, factor: Tensor, inner: &[&Axes], result: Option<&str>) -> Tensor {
        let all = [&[&self.groups[0], &self.groups[1]], inner].concat();
        let outputs = Vec::from_iter(all[1..].iter().flat_map(|axes| axes.sizes.iter().copied()));
        let factor = factor.reshape(Shape::new(&all[0].sizes, &[], &outputs));
        match result {
            Some(result) => einsum(format!("{} => {result}", side(&all)), factor),
            None => factor,
        }
    }

    #[track_caller]
    fn first(&self, factor: &Tensor) -> Tensor {
        let joint = self.joint();
        self.unfolded(
            factor.slice(s![.., .., ..joint.sizes[0]]),
            &[&self.groups[2], &joint],
            Some(&self.sides[0]),
        )
    }

    #[track_caller]
    fn second(&self, factor: &Tensor) -> Tensor {
        let joint = self.joint();
        self.unfolded(
            factor.slice(s![.., ..joint.sizes[0], ..]),
            &[&joint, &self.groups[3]],
            Some(&self.sides[1]),
        )
    }

    #[track_caller]
    fn values(&self, values: &Tensor, result: Option<&str>) -> Tensor {
        let joint = self.joint();
        self.unfolded(values.slice(s![.., ..joint.sizes[0]]), &[&joint], result)
    }
}

/// The first of `groups` is the batch row.
fn side(groups: &[&Axes]) -> String {
    format!("{} | {}", groups[0].text, String::from_iter(groups[1..].iter().map(|axes| &*axes.text)))
}
