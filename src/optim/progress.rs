//! What every optimiser holds besides its memory of the weights: settings, a rate and a count.

use super::weights::Weights;
use crate::prelude::*;
use crate::refusal::refused;

/// A number that is fixed while a program is traced. It compares by its bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Setting(u64);

impl Setting {
    pub fn new(value: f64) -> Self {
        Self(value.to_bits())
    }

    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl std::fmt::Debug for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.get().fmt(f)
    }
}

/// An optimiser's rate and its count of steps.
#[derive(Clone, Debug, Tree)]
pub(super) struct Progress {
    pub rate: Tensor,
    pub steps: Tensor,
}

impl Progress {
    /// The rate is f64 only beside f64 weights, since not every device has that type.
    #[track_caller]
    pub fn new(weights: &Weights, rate: f64) -> Self {
        let weights = &weights.floats;
        let is_double =
            weights.iter().any(|(_, weight)| matches!(weight.dtype(), Ok(DType::F64 | DType::C128)));
        let rate_type = if is_double { DType::F64 } else { DType::F32 };
        let mut progress = Self { rate: scalar(rate, rate_type), steps: scalar(0, DType::I32) };
        if let Some((_, weight)) = weights.first() {
            // This puts them on the weights' device, and computes no sum.
            progress = progress
                .map(|scalar| scalar.shaped_like(&weight.sum(), "the progress of an optimiser is scalars"));
        }
        progress.require_size("a rate", rate);
        progress
    }

    /// Makes every step fail unless a setting `holds`.
    #[track_caller]
    pub fn require(&mut self, holds: bool, message: impl FnOnce() -> String) {
        if !holds {
            self.rate = refused(message());
        }
    }

    #[track_caller]
    pub fn require_size(&mut self, name: &str, setting: f64) {
        let holds = (0.0..f64::INFINITY).contains(&setting);
        self.require(holds, || format!("{name} is finite and at least 0, not {setting}"));
    }

    #[track_caller]
    pub fn set_rate(&mut self, rate: Tensor) {
        let rate = rate.cast(self.rate_type());
        let holds = greater_equal(&rate, 0) & is_finite(&rate);
        self.rate = rate
            .require(holds, "a rate is finite and at least 0, not {}")
            .shaped_like(&self.rate, "a rate is a scalar");
    }

    pub fn rate_type(&self) -> DType {
        self.rate.dtype().unwrap_or(DType::F32)
    }
}
