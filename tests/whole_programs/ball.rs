//! Numbers that know how far rounding may have moved them.

use std::ops::{Add, Mul, Neg};

use einfach::{DType, bf16, f16};

use crate::meaning::Unsure;

/// A value, and the greatest distance of a right answer from it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ball {
    pub mid: f64,
    pub radius: f64,
}

/// A few roundings of a float type, relative to the value, and its least normal number.
pub fn precision(dtype: DType) -> (f64, f64) {
    match dtype {
        DType::F16 => (1e-3, 7e-5),
        DType::BF16 => (8e-3, 1e-37),
        DType::F32 => (5e-7, 1e-37),
        _ => (1e-15, 1e-300),
    }
}

impl Ball {
    pub fn exact(mid: f64) -> Ball {
        Ball { mid, radius: 0.0 }
    }

    pub fn reach(self) -> f64 {
        self.mid.abs() + self.radius
    }

    pub fn blurred(self, by: f64) -> Ball {
        Ball { radius: self.radius + by, ..self }
    }

    /// As a float type holds it.
    pub fn rounded(self, dtype: DType) -> Ball {
        let nearest = match dtype {
            DType::F16 => f16::from_f64(self.mid).to_f64(),
            DType::BF16 => bf16::from_f64(self.mid).to_f64(),
            _ => f64::from(self.mid as f32),
        };
        let (relative, least) = precision(dtype);
        if self.radius == 0.0 && nearest == self.mid {
            self
        } else {
            self.blurred(relative * self.reach().max(least))
        }
    }

    /// −1, 0 or 1.
    pub fn sign(self) -> Result<f64, Unsure> {
        match self.mid {
            0.0 if self.radius == 0.0 => Ok(0.0),
            mid if mid.abs() > self.radius => Ok(mid.signum()),
            _ => Err(Unsure),
        }
    }

    /// What a function that never falls gives for all its values.
    pub fn stepped(self, step: impl Fn(f64) -> f64) -> Result<f64, Unsure> {
        Some(step(self.mid - self.radius)).filter(|&low| low == step(self.mid + self.radius)).ok_or(Unsure)
    }

    /// The sum in any order. That of small multiples of 2⁻⁸ is exact.
    pub fn sum(terms: &[Ball], dtype: DType) -> Ball {
        let (total, size) = (
            terms.iter().fold(Ball::default(), |a, &b| a + b),
            terms.iter().map(|term| term.reach()).sum::<f64>(),
        );
        let is_exact = !dtype.is_float()
            || size < 65536.0
                && terms.iter().all(|term| term.radius == 0.0 && (term.mid * 256.0).fract() == 0.0);
        total.blurred(if is_exact {
            0.0
        } else {
            size * terms.len() as f64 * precision(dtype.arithmetic()).0
        })
    }
}

impl Add for Ball {
    type Output = Ball;

    fn add(self, other: Ball) -> Ball {
        let mid = self.mid + other.mid;
        let is_exact = mid - self.mid == other.mid && mid - other.mid == self.mid;
        Ball {
            mid,
            radius: self.radius + other.radius + if is_exact { 0.0 } else { f64::EPSILON * mid.abs() },
        }
    }
}

impl Mul for Ball {
    type Output = Ball;

    fn mul(self, other: Ball) -> Ball {
        let mid = self.mid * other.mid;
        let lost = self.mid.mul_add(other.mid, -mid).abs();
        Ball { mid, radius: self.radius * other.reach() + other.radius * self.mid.abs() + 2.0 * lost }
    }
}

impl Neg for Ball {
    type Output = Ball;

    fn neg(self) -> Ball {
        Ball { mid: -self.mid, ..self }
    }
}
