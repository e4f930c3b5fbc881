//! The ways in which a result can carry a failed declaration: in its tensors, or as an `Err`.

use einfach_kernels::{bf16, f16};

use super::{Ending, Probe};
use crate::{Error, Tensor, Tree};

/// A result whose tensors can be found.
///
/// The result of a closure is taken for one while its type is not inferred yet, so plain values are among them.
#[diagnostic::on_unimplemented(
    message = "the type of this result has to be known where its declarations end",
    note = "write it, as in `|..| -> {Self} {{ .. }}`"
)]
pub trait Outcome {
    /// Gives each tensor what `ending` has.
    fn carry(&mut self, _ending: &mut Ending) {}
}

#[diagnostic::do_not_recommend]
impl<T: Tree> Outcome for T {
    fn carry(&mut self, ending: &mut Ending) {
        if !ending.is_empty() {
            self.visit_mut(&mut |tensor| ending.attach(tensor));
        }
    }
}

impl Outcome for &Tensor {
    fn carry(&mut self, ending: &mut Ending) {
        // Nothing else lives as long as the caller's borrow, so each mistake leaks one node.
        if let Some(error) = ending.error() {
            *self = Box::leak(Box::new(error.into()));
        }
    }
}

impl Outcome for Option<&Tensor> {
    fn carry(&mut self, ending: &mut Ending) {
        self.iter_mut().for_each(|tensor| tensor.carry(ending));
    }
}

impl Outcome for Vec<&Tensor> {
    fn carry(&mut self, ending: &mut Ending) {
        self.iter_mut().for_each(|tensor| tensor.carry(ending));
    }
}

macro_rules! plain {
    ($($type:ty),*) => {$(
        impl Outcome for $type {}
        impl Outcome for Option<$type> {}
        impl Outcome for Vec<$type> {}
    )*};
}

plain!(bool, f16, bf16, f32, f64, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, String);

impl<T> Probe<0, T> {
    /// Gives `T` the type that the code around expects. It is only called in dead code.
    pub fn expected(&self) -> T {
        unreachable!("this call only has a type")
    }

    /// `value`, which is then expected to have that type.
    #[inline(always)]
    pub fn expect(&self, value: T) -> T {
        value
    }
}

impl<T: Outcome> Probe<0, T> {
    /// Tensors carry the mistake.
    pub fn carry(&self, result: &mut T, ending: &mut Ending) {
        result.carry(ending);
    }
}

impl<T: Outcome, E: From<Error>> Probe<1, Result<T, E>> {
    /// A mistake that is known is an `Err`, and the tensors carry what needs the solver.
    pub fn carry(&self, result: &mut Result<T, E>, ending: &mut Ending) {
        result.iter_mut().for_each(|value| value.carry(ending));
        fail(result, ending);
    }
}

impl<T, E: From<Error>> Probe<2, Result<T, E>> {
    /// The mistake is an `Err`.
    pub fn carry(&self, result: &mut Result<T, E>, ending: &mut Ending) {
        fail(result, ending);
    }
}

impl<T: Outcome, E> Probe<3, Result<T, E>> {
    /// The error is of another kind, so tensors carry the mistake.
    pub fn carry(&self, result: &mut Result<T, E>, ending: &mut Ending) {
        match result {
            Ok(value) => value.carry(ending),
            Err(_) => ending.dismiss(),
        }
    }
}

impl<T> Probe<4, T> {
    /// This result cannot carry it.
    pub fn carry(&self, _: &mut T, _: &mut Ending) {}
}

fn fail<T, E: From<Error>>(result: &mut Result<T, E>, ending: &mut Ending) {
    if result.is_err() {
        ending.dismiss();
    } else if let Some(error) = ending.error() {
        *result = Err(error.into());
    }
}
