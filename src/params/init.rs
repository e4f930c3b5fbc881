//! The first values of a parameter.

use std::ops::Range;

use crate::refusal::refused;
use crate::{DType, Key, Kind, Shape, Tensor, full, normal, uniform};

/// How [`Params::init`](crate::Params::init) fills a parameter, once it has inferred its shape.
///
/// The *fan-in* is the number of cells in the input row, and the *fan-out* the number in the output row. Without input
/// axes, the first output axis is the fan-out and the others are the fan-in, as in a PyTorch weight.
///
/// ```
/// # use einfach::prelude::*;
/// let x = ones("8 | 50", DType::F32);
/// let layer = |p: &Params| p.param_with("w", Init::KAIMING_NORMAL).apply(&x).with_shape("8 | 400");
/// let variance = square(Params::init(0, layer)?.param("w")).mean().item::<f32>()?;
/// assert!((variance - 2.0 / 50.0).abs() < 0.002);
/// # Ok::<(), einfach::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Init {
    source: Source,
    gain: f64,
}

#[derive(Clone, Debug)]
enum Source {
    Constant(f64),
    Uniform(Range<f64>),
    Normal {
        deviation: f64,
    },
    /// The variance is 1 over a weighted sum of the fan-in and the fan-out.
    ByFans {
        weights: [f64; 2],
        is_normal: bool,
    },
    Values(Tensor),
}

impl Init {
    /// Every cell is 0.
    pub const ZEROS: Init = Init::constant(0.0);
    /// Every cell is 1.
    pub const ONES: Init = Init::constant(1.0);
    /// Uniform with variance 1 / fan-in, which keeps the scale of a layer's input. This is the default.
    pub const LECUN_UNIFORM: Init = Init::by_fans([1.0, 0.0], false);
    /// Normal with variance 1 / fan-in.
    pub const LECUN_NORMAL: Init = Init::by_fans([1.0, 0.0], true);
    /// Uniform with variance 2 / fan-in, which makes up for a `relu`.
    pub const KAIMING_UNIFORM: Init = Init::by_fans([0.5, 0.0], false);
    /// Normal with variance 2 / fan-in.
    pub const KAIMING_NORMAL: Init = Init::by_fans([0.5, 0.0], true);
    /// Uniform with variance 2 / (fan-in + fan-out).
    pub const XAVIER_UNIFORM: Init = Init::by_fans([0.5, 0.5], false);
    /// Normal with variance 2 / (fan-in + fan-out).
    pub const XAVIER_NORMAL: Init = Init::by_fans([0.5, 0.5], true);

    /// Every cell is `value`.
    pub const fn constant(value: f64) -> Init {
        Init::of(Source::Constant(value))
    }

    /// Uniform over `range`.
    pub const fn uniform(range: Range<f64>) -> Init {
        Init::of(Source::Uniform(range))
    }

    /// Normal with mean 0 and this standard deviation.
    pub const fn normal(deviation: f64) -> Init {
        Init::of(Source::Normal { deviation })
    }

    /// These cells, which also give the parameter its dimensions. Floats are cast to the parameters' type, and integers
    /// and bools keep theirs.
    #[track_caller]
    pub fn values(values: impl Into<Tensor>) -> Init {
        Init::of(Source::Values(values.into()))
    }

    /// The same values times `gain`.
    #[must_use]
    pub fn scaled(self, gain: f64) -> Init {
        Init { gain: self.gain * gain, ..self }
    }

    /// The same rule with the fan-in and the fan-out exchanged, which keeps the scale of gradients instead.
    #[must_use]
    pub fn by_fan_out(mut self) -> Init {
        if let Source::ByFans { weights, .. } = &mut self.source {
            weights.reverse();
        }
        self
    }

    const fn of(source: Source) -> Init {
        Init { source, gain: 1.0 }
    }

    const fn by_fans(weights: [f64; 2], is_normal: bool) -> Init {
        Init::of(Source::ByFans { weights, is_normal })
    }

    pub(super) fn given(&self) -> Option<&Tensor> {
        if let Source::Values(values) = &self.source { Some(values) } else { None }
    }

    /// The type of the parameter, among others of type `float`.
    pub(super) fn dtype(&self, float: DType) -> DType {
        self.given().and_then(|values| values.dtype().ok()).filter(|dtype| !dtype.is_float()).unwrap_or(float)
    }

    pub(super) fn draw(&self, key: Key, shape: &Shape, float: DType) -> Tensor {
        // A half-precision model starts from the f32 model's values, rounded.
        let wide = if float == DType::F64 { float } else { DType::F32 };
        let values = match self.source {
            _ if !self.gain.is_finite() => refused(format!("a gain is finite, not {}", self.gain)),
            Source::Constant(value) => full(shape, value, wide),
            Source::Uniform(ref range) => uniform(key, shape, range.clone(), wide),
            Source::Normal { deviation } if (0.0..f64::INFINITY).contains(&deviation) => {
                normal(key, shape, wide) * deviation
            }
            Source::Normal { deviation } => {
                refused(format!("a standard deviation is finite and at least 0, not {deviation}"))
            }
            Source::ByFans { weights, is_normal } => {
                let [fan_in, fan_out] = fans(shape);
                let deviation = (weights[0] * fan_in + weights[1] * fan_out).sqrt().recip();
                let bound = 3f64.sqrt() * deviation;
                if is_normal {
                    normal(key, shape, wide) * deviation
                } else {
                    uniform(key, shape, -bound..bound, wide)
                }
            }
            Source::Values(ref values) => values.with_shape(shape),
        };
        if self.gain == 1.0 { values } else { values * self.gain }.cast(self.dtype(float))
    }
}

/// [`Init::LECUN_UNIFORM`].
impl Default for Init {
    fn default() -> Init {
        Init::LECUN_UNIFORM
    }
}

/// The fan-in and the fan-out, each at least 1.
fn fans(shape: &Shape) -> [f64; 2] {
    let (inputs, outputs) = match (shape.row(Kind::Input), shape.row(Kind::Output)) {
        ([], outputs @ [_, inputs @ ..]) => (inputs, &outputs[..1]),
        rows => rows,
    };
    [inputs, outputs].map(|row| row.iter().product::<usize>().max(1) as f64)
}
