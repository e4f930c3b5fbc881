//! From random words to distributions. Each cell has one block of four words to itself.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use einfach_kernels::ir::{Affine, Binary};
use einfach_shape_inference::{Shape, Spec};

use super::key::{state_type, words};
use super::philox::block;
use crate::DType;
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, Types, exactly};
use einfach_compiler::graph::cell::{Cell, map};
use einfach_compiler::graph::{Graph, Id};

/// Random cells in the shape of the first operand, which is not read, from the key whose state is the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Draw(pub Distribution);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Distribution {
    /// Uniform over [0, 1). `double` chooses f64 over f32.
    Unit {
        double: bool,
    },
    /// As `Unit` in f32, with further digits where that is small enough to hold them.
    Fine,
    Normal {
        double: bool,
    },
    Gumbel {
        double: bool,
    },
    /// Uniform over the integers from 0 to `greatest`: `u32` if that holds them, else `u64`.
    Integer {
        greatest: u64,
    },
}

impl Distribution {
    fn dtype(self) -> DType {
        match self {
            Distribution::Unit { double }
            | Distribution::Normal { double }
            | Distribution::Gumbel { double } => {
                if double {
                    DType::F64
                } else {
                    DType::F32
                }
            }
            Distribution::Fine => DType::F32,
            Distribution::Integer { greatest } if greatest <= u32::MAX.into() => DType::U32,
            Distribution::Integer { .. } => DType::U64,
        }
    }

    fn cell(self, words: [Cell<'_>; 4]) -> Cell<'_> {
        let ([a, b, c, d], dtype) = (words, self.dtype());
        match self {
            Distribution::Unit { .. } => unit(a, b, dtype, false),
            Distribution::Fine => {
                let coarse = unit(a, b, dtype, false);
                coarse.unless(coarse.lt(2f64.powi(-8)), unit(b, a, dtype, false).fma(2f64.powi(-24), coarse))
            }
            // Box and Muller's transform.
            Distribution::Normal { .. } => {
                (-2.0 * unit(a, b, dtype, true).log()).sqrt() * (TAU * unit(c, d, dtype, false)).cos()
            }
            Distribution::Gumbel { .. } => -(-unit(a, b, dtype, true).log()).log(),
            Distribution::Integer { greatest } => integer(words, greatest),
        }
    }
}

/// A fraction of as many of the leading bits as the float holds: from [0, 1), or if `open` from (0, 1).
fn unit<'t>(first: Cell<'t>, second: Cell<'t>, dtype: DType, open: bool) -> Cell<'t> {
    let odd = |bits: Cell<'t>| if open { bits | 1 } else { bits }.cast(DType::I32).cast(dtype);
    match dtype {
        DType::F32 => odd(first >> 8) * 2f64.powi(-24),
        _ => (first.cast(dtype) + odd(second >> 11) * 2f64.powi(-21)) * 2f64.powi(-32),
    }
}

/// Scales a fraction that has at least 32 bits more than the result, so that the bias is below 2⁻³².
fn integer([a, b, c, d]: [Cell<'_>; 4], greatest: u64) -> Cell<'_> {
    match greatest {
        0xFFFF_FFFF => a,
        ..0xFFFF_FFFF => {
            let count = greatest as i64 + 1;
            let middle = a * count;
            let carry = (middle + b.binary(Binary::MulHigh, count)).lt(middle);
            a.binary(Binary::MulHigh, count) + carry.cast(DType::U32)
        }
        _ => {
            let [a, b, c, d] = [a, b, c, d].map(|word| word.cast(DType::U64));
            if greatest == u64::MAX {
                return (a << 32) | b;
            }
            let (upper, lower) = (((greatest + 1) >> 32) as i64, ((greatest + 1) & 0xFFFF_FFFF) as i64);
            // Long multiplication from the last word on, which keeps only what it carries.
            [d, c, b, a].into_iter().fold(a.like(0), |carried, word| {
                let low = word * lower + (carried & 0xFFFF_FFFF);
                word * upper + (carried >> 32) + (low >> 32)
            })
        }
    }
}

impl Composite for Draw {
    fn name(&self) -> &'static str {
        "a random draw"
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        let [template, state] = exactly(operands)?;
        Ok((vec![template, state_type(state)?], self.0.dtype().into()))
    }

    fn spec(&self) -> Option<&Spec> {
        static ANY_SHAPE: LazyLock<Spec> =
            LazyLock::new(|| Spec::parse("... | ... -> ...").expect("a valid spec"));
        Some(&ANY_SHAPE)
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        let state = words(graph, operands[1], &shapes[1])?;
        let position = Affine::row_major(&Affine::identity(result.rank()), result.dims());
        Ok(map(graph, result.dims(), state, |state| {
            let low = state[0].index(position.clone(), DType::U32);
            let high = match u32::try_from(result.cells()) {
                Ok(_) => low.like(0),
                Err(_) => (low.index(position, DType::U64) >> 32).cast(DType::U32),
            };
            self.0.cell(block(state, [low, high]))
        }))
    }
}
