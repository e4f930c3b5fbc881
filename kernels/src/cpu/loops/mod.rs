//! Fused loops, run point by point.

use super::{Frame, Needs, Setup};
use crate::ir::{Nest, Place, Scalar};
use crate::{DType, Error, reference};

#[derive(Default)]
pub(crate) struct Compiler;

pub(crate) struct Code;

pub(crate) struct CompiledNest(Nest);

impl Compiler {
    pub fn add(&mut self, nest: &Nest, _: &Setup) -> CompiledNest {
        CompiledNest(nest.clone())
    }

    pub fn finish(self) -> Result<Code, Error> {
        Ok(Code)
    }
}

impl CompiledNest {
    pub fn needs(&self) -> Needs {
        Needs::default()
    }

    /// # Safety
    ///
    /// `frame` belongs to the verified plan that this was made from, and meets its needs.
    pub unsafe fn run(&self, _: &Code, frame: &Frame) {
        let counters: Vec<usize> = frame.counters.iter().map(|&round| round as usize).collect();
        reference::run_nest(&self.0, &counters, &mut Verified(frame));
    }
}

struct Verified<'a>(&'a Frame<'a>);

impl reference::Cells for Verified<'_> {
    fn load(&mut self, place: Place, byte: usize, dtype: DType) -> Scalar {
        let mut bits = [0; 8];
        // SAFETY: the cell lies in a verified view.
        unsafe { self.0.base(place).add(byte).copy_to(bits.as_mut_ptr(), dtype.size()) };
        Scalar { dtype, bits: u64::from_le_bytes(bits) }
    }

    fn store(&mut self, place: Place, byte: usize, value: Scalar) {
        // SAFETY: the cell lies in a verified view that may be written.
        unsafe {
            self.0.base(place).add(byte).copy_from(value.bits.to_le_bytes().as_ptr(), value.dtype.size())
        };
    }
}
