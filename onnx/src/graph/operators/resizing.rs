//! Interpolation between the cells of images.

use einfach::prelude::*;
use einfach::{Result, lenient};

use super::Rule::{Image, One};
use super::{Operator, operator};
use crate::array::*;
use crate::error::ensure;
use crate::graph::call::{Call, as_sizes, size};

const RESIZE: &str = "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic \
    coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|\
    tf_crop_and_resize|tf_half_pixel_for_nn keep_aspect_ratio_policy=stretch|not_larger|not_smaller \
    nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil";
const SAMPLE: &str =
    "align_corners mode=linear|bilinear|nearest|cubic|bicubic padding_mode=zeros|border|reflection";
/// The most weights of one axis.
const MOST_WEIGHTS: usize = 1 << 26;

pub const OPERATORS: &[Operator] = &[
    operator("Resize", RESIZE, One(resize)),
    operator("Upsample", "mode=nearest|linear", One(resize)),
    operator("GridSample", SAMPLE, Image(sample)),
    operator("AffineGrid", "align_corners", One(affine_grid)),
];

/// One axis of a resizing.
struct Stretch {
    from: usize,
    to: usize,
    scale: f64,
    /// The part of the axis that is used, from 0 to 1.
    region: [f64; 2],
}

/// Before opset 11 there were no choices.
fn is_old(n: &Call) -> bool {
    n.node.opset < 11 || n.node.operator.name == "Upsample"
}

fn resize(n: &Call) -> Result<Tensor> {
    let (mut x, from) = (n.wide(0)?, dims(n.x(0)?)?);
    let named = n.integers("axes")?.map_or(Ok((0..from.len()).collect()), |given| axes(given, from.len()))?;
    let mode = if is_old(n) { "asymmetric" } else { n.choice("coordinate_transformation_mode")? };
    let regions = if mode == "tf_crop_and_resize" {
        n.numbers(1)?
    } else {
        [0.0, 1.0].map(|end| vec![end; named.len()]).concat()
    };
    let mut sizes = n.read(3)?.filter(|it| !it.is_empty()).map(|it| as_sizes(&it)).transpose()?;
    let mut scales = match &sizes {
        Some(sizes) => {
            sizes.iter().zip(&named).map(|(&size, &axis)| size as f64 / from[axis] as f64).collect()
        }
        None => n.numbers::<f64>(if is_old(n) { 1 } else { 2 })?,
    };
    ensure!(
        scales.len() == named.len() && regions.len() == 2 * named.len(),
        "its sizes do not fit {} axes",
        named.len()
    );
    if let (Some(sizes), Ok(policy @ ("not_larger" | "not_smaller"))) =
        (&mut sizes, n.choice("keep_aspect_ratio_policy"))
    {
        let common = scales.iter().copied().reduce(if policy == "not_larger" { f64::min } else { f64::max });
        scales.fill(common.unwrap_or(1.0));
        *sizes = named.iter().map(|&axis| (scales[0] * from[axis] as f64).round() as usize).collect();
    }
    for (at, &axis) in named.iter().enumerate() {
        let (from, scale, region) = (from[axis], scales[at], [regions[at], regions[named.len() + at]]);
        let to = sizes.as_ref().map_or((from as f32 * scale as f32) as i64, |sizes| sizes[at] as i64);
        if to != from as i64 || scale != 1.0 || region != [0.0, 1.0] {
            ensure!(
                scale > 0.0 && scale.is_finite() && from > 0,
                "an axis of {from} cannot be scaled by {scale}"
            );
            x = Stretch { from, to: size(to)?, scale, region }.apply(n, mode, &x, axis)?;
        }
    }
    n.typed(if n.x(0)?.dtype()?.is_integer() && x.dtype()?.is_float() { round(x) } else { x })
}

/// Keys's cubic, as its coefficients from the highest power down: for distances below 1, and from there to 2.
fn cubics(a: f64) -> [[f64; 4]; 2] {
    [[a + 2.0, -(a + 3.0), 0.0, 1.0], [a, -5.0 * a, 8.0 * a, -4.0 * a]]
}

impl Stretch {
    /// Where in the input a cell of the result lies.
    fn source(&self, mode: &str, cell: usize) -> f64 {
        let Stretch { from, to, scale, region: [start, end] } = *self;
        let (cell, last, width) = (cell as f64, (from - 1) as f64, scale * from as f64);
        match mode {
            "asymmetric" => cell / scale,
            "tf_half_pixel_for_nn" => (cell + 0.5) / scale,
            "align_corners" | "pytorch_half_pixel" if to == 1 => 0.0,
            "align_corners" => cell * last / (to - 1) as f64,
            "tf_crop_and_resize" if to == 1 => 0.5 * (start + end) * last,
            "tf_crop_and_resize" => start * last + cell * (end - start) * last / (to - 1) as f64,
            "half_pixel_symmetric" => {
                from as f64 / 2.0 * (1.0 - to as f64 / width) + (cell + 0.5) / scale - 0.5
            }
            _ => (cell + 0.5) / scale - 0.5,
        }
    }

    fn apply(&self, n: &Call, mode: &str, x: &Tensor, axis: usize) -> Result<Tensor> {
        let (kind, rank, last) = (n.choice("mode")?, rank(x)?, (self.from - 1) as f64);
        let narrowing = if n.flag("antialias", false)? { self.scale.min(1.0) } else { 1.0 };
        let reach =
            (if kind == "cubic" { 2.0 } else { 1.0 } / narrowing).ceil().min(MOST_WEIGHTS as f64) as usize;
        ensure!(self.to * 2 * reach <= MOST_WEIGHTS, "it would take over {MOST_WEIGHTS} weights");
        let sources = Vec::from_iter((0..self.to).map(|cell| self.source(mode, cell)));
        let inside = |place: f64| place.clamp(0.0, last) as i32;
        let y = if kind == "nearest" {
            let rounding = match n.choice("nearest_mode") {
                _ if is_old(n) => {
                    if self.scale < 1.0 {
                        f64::ceil
                    } else {
                        f64::floor
                    }
                }
                Ok("floor") => f64::floor,
                Ok("ceil") => f64::ceil,
                Ok("round_prefer_ceil") => |place: f64| (place + 0.5).floor(),
                _ => |place: f64| (place - 0.5).ceil(),
            };
            gathered(x, axis, &n.table(sources.iter().map(|&it| inside(rounding(it))).collect(), &[self.to]))?
        } else {
            let (cubics, excludes) =
                (cubics(n.float("cubic_coeff_a", -0.75)?), n.flag("exclude_outside", false)?);
            let (mut places, mut weights) = (Vec::new(), Vec::new());
            for source in &sources {
                let near = (1..=2 * reach).map(|tap| source.floor() + tap as f64 - reach as f64);
                let weight = |place: f64| match ((place - source).abs() * narrowing, kind) {
                    _ if excludes && !(0.0..=last).contains(&place) => 0.0,
                    (distance, "linear") => (1.0 - distance).max(0.0),
                    (far, _) => {
                        cubics.get(far as usize).map_or(0.0, |it| it.iter().fold(0.0, |sum, c| sum * far + c))
                    }
                };
                let total: f64 = near.clone().map(weight).sum();
                places.extend(near.clone().map(inside));
                weights.extend(near.map(|place| weight(place) / total));
            }
            let (dims, dtype) =
                ([self.to, 2 * reach], Some(x.dtype()?).filter(|it| it.is_float()).unwrap_or(DType::F32));
            let weights = Tensor::from_vec(weights, Shape::output(&dims)).cast(dtype).to(&n.tracer.device);
            let spec = format!("{}; y, k => {}", around(rank, axis, "y, k,"), around(rank, axis, "y,"));
            einsum(spec, (gathered(x, axis, &n.table(places, &dims))?, weights))
        };
        if mode != "tf_crop_and_resize" {
            return Ok(y);
        }
        let is_inside =
            n.table(sources.iter().map(|source| (0.0..=last).contains(source)).collect(), &[self.to]);
        Ok(select(
            on_axis(&is_inside, axis, rank)?,
            &y,
            scalar(n.float("extrapolation_value", 0.0)?, y.dtype()?),
        ))
    }
}

/// The cells along an axis of this `length` that each sample reads, and their weights, along one more axis.
fn taps(n: &Call, coordinates: &Tensor, length: usize) -> Result<(Tensor, Tensor)> {
    let (margin, padding) =
        (if n.flag("align_corners", false)? { 0.0 } else { 0.5 }, n.choice("padding_mode")?);
    let (mode, last) = (n.choice("mode")?, length as f64 - 1.0);
    let width = last + 2.0 * margin;
    let inside = |place: Tensor| match padding {
        "reflection" if width > 0.0 => width - abs(rem_euclid(place + margin, 2.0 * width) - width) - margin,
        "zeros" => place,
        _ => clamp(place, 0.0, last),
    };
    let place = einsum("... => ..., 0", (coordinates + 1) * (width / 2.0) - margin);
    let (cells, weights) = match mode {
        "nearest" => (round(inside(place.clone())), ones_like(&place)),
        "linear" | "bilinear" => {
            let (place, cells) = (inside(place.clone()), floor(inside(place)) + range(2));
            (cells.clone(), 1 - abs(cells - place))
        }
        _ => {
            let cells = floor(&place) + (range(4) - 1);
            let distance = abs(&cells - place);
            let [near, far] =
                cubics(-0.75).map(|it| it.into_iter().fold(Tensor::from(0), |sum, c| sum * &distance + c));
            (inside(cells), select(less(&distance, 1), near, far))
        }
    };
    let counts = (greater_equal(&cells, 0) & less_equal(&cells, last)) | Tensor::from(padding != "zeros");
    Ok((clamp(&cells, 0.0, last).cast(DType::I32), select(counts, weights, 0)))
}

fn sample(n: &Call) -> Result<Vec<Tensor>> {
    let (x, grid) = (channels_last(&n.wide(0)?)?, n.wide(1)?);
    let (image, count) = (dims(&x)?, rank(&x)? - 2);
    let fits = rank(&grid)? == count + 2 && dims(&grid)?[count + 1] == count && !image[1..].contains(&0);
    ensure!(fits, "a grid of {:?} does not fit {:?}", dims(&grid)?, dims(n.x(0)?)?);
    let all = (0..count).map(|axis| taps(n, &picked(&grid, count + 1, count - 1 - axis)?, image[axis + 1]));
    let (cells, weights): (Vec<_>, Vec<_>) = all.collect::<Result<_>>()?;
    let each = |form: fn(usize) -> String| String::from_iter((0..count).map(form));
    let (given, read) = (
        each(|axis| format!("; n, ..., k{axis}")),
        format!("n, ..., {} c", each(|axis| format!("k{axis},"))),
    );
    let near =
        lenient::take(format!("n, {} c {given} => {read}", each(|axis| format!("[v{axis}],"))), x, cells);
    let y = einsum(format!("{read} {given} => n, ..., c"), [vec![near], weights].concat());
    Ok(vec![channels_first(&n.typed(y)?)?])
}

fn affine_grid(n: &Call) -> Result<Tensor> {
    let (theta, image) = (n.wide(0)?, as_sizes(&n.numbers(1)?)?);
    let (image, margin) =
        (image.get(2..).unwrap_or_default(), if n.flag("align_corners", false)? { 0.0 } else { 0.5 });
    let mut columns = vec![ones(image, theta.dtype()?)];
    for (axis, &length) in image.iter().enumerate() {
        let place =
            (positions(image, axis)? + margin) * (2.0 / (length as f64 - 1.0 + 2.0 * margin).max(1.0)) - 1.0;
        columns.insert(0, expanded(&place.cast(theta.dtype()?), image)?);
    }
    n.typed(einsum("n, i, j; j, ... => n, ..., i", (theta, stack(Output, columns))))
}
