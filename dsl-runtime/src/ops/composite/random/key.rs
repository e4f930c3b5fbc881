//! Keys, which stand for streams of random numbers.

use einfach_kernels::ir::Affine;
use einfach_shape_inference::{Shape, ShapeRules};
use ndarray::s;

use super::philox::derive;
use crate::tensor::composite::{Checked, Composite, Types, exactly, position_type};
use crate::tensor::{Number, Type};
use crate::{DType, Tensor, Tree, Visitor};
use einfach_compiler::graph::cell::map;
use einfach_compiler::graph::{Graph, Id};

/// The source of random numbers: a Philox4x32-10 key, and an offset in its stream.
///
/// A random value is a pure function of the key, the offset and the position of its cell, so drawing twice from one
/// key gives the same numbers. Get new keys with [`split`](Self::split) and [`fold_in`](Self::fold_in).
///
/// A key is a [`Tree`] of one tensor: it changes without recompiling, and is saved as any tree is.
///
/// ```
/// # use einfach::prelude::*;
/// let draw = |key: &Key| normal(key, [3], DType::F32).to_vec::<f32>();
/// let (a, b) = Key::new(7).split();
/// assert_eq!(draw(&a)?, draw(&a)?);
/// assert_ne!(draw(&a)?, draw(&b)?);
/// # Ok::<(), einfach::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Key {
    state: Tensor,
}

/// Keeps the keys that `split` gives apart from those of `fold_in`.
const SPLIT: u8 = 0;
const FOLD_IN: u8 = 1;

fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

impl Key {
    /// The key `seed`, at offset 0.
    #[track_caller]
    pub fn new(seed: u64) -> Key {
        let [low, high] = halves(seed);
        Key::from_words([low, high, 0, 0])
    }

    #[track_caller]
    fn from_words(words: [u32; 4]) -> Key {
        Key { state: Tensor::from_vec(words.to_vec(), [4]) }
    }

    /// The key whose [`state`](Self::state) this is.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let restored = Key::from_state(Key::new(7).with_offset(3).state());
    /// assert_eq!(restored.state().to_vec::<u32>()?, [7, 0, 3, 0]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    pub fn from_state(state: impl Into<Tensor>) -> Key {
        Key { state: state.into() }
    }

    /// Four `u32`: the key and then the offset, each with its lower half first.
    pub fn state(&self) -> &Tensor {
        &self.state
    }

    /// The same key at another offset, which gives independent numbers.
    #[must_use]
    #[track_caller]
    pub fn with_offset(&self, offset: u64) -> Key {
        Key { state: self.state.with_slice(s![2..], halves(offset)) }
    }

    /// Two keys that are independent of each other and of this one.
    #[must_use]
    #[track_caller]
    pub fn split(&self) -> (Key, Key) {
        (self.derive(SPLIT, 0.into()), self.derive(SPLIT, 1.into()))
    }

    /// `n` independent keys, of which the first two are those of [`split`](Self::split).
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let keys = Key::new(7).split_many(3);
    /// assert_eq!(keys[1].state().to_vec::<u32>()?, Key::new(7).split().1.state().to_vec::<u32>()?);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[must_use]
    pub fn split_many(&self, n: usize) -> Vec<Key> {
        (0..n).map(|index| self.derive(SPLIT, index.into())).collect()
    }

    /// An independent key for each integer `data`, which may be a scalar tensor such as the number of a step.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let (a, b) = (Key::new(7).fold_in(6), Key::new(7).fold_in(range(4).sum()));
    /// assert_eq!(a.state().to_vec::<u32>()?, b.state().to_vec::<u32>()?);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[must_use]
    #[track_caller]
    pub fn fold_in(&self, data: impl Into<Tensor>) -> Key {
        self.derive(FOLD_IN, data.into())
    }

    #[track_caller]
    fn derive(&self, stream: u8, data: Tensor) -> Key {
        let Some(Number::Integer(number)) = data.as_number() else {
            return Key { state: DeriveKey { stream }.call([self.state.clone(), data]) };
        };
        match self.words_on_host() {
            // Nothing is compiled, and a chain of splits keeps no history.
            Some(words) => Key::from_words(derive(words, stream, halves(number as u64))),
            None => Key { state: DeriveKey { stream }.call([self.state.clone(), (number as i64).into()]) },
        }
    }

    fn words_on_host(&self) -> Option<[u32; 4]> {
        let data = self.state.ready().filter(|data| data.dtype == DType::U32 && data.device().is_cpu())?;
        bytemuck::try_pod_read_unaligned(data.on_host().ok()?.buffer.bytes()?).ok()
    }
}

impl From<&Key> for Key {
    fn from(key: &Key) -> Key {
        key.clone()
    }
}

impl Tree for Key {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        self.state.visit(visitor);
    }

    fn visit_mut(&mut self, f: &mut dyn FnMut(&mut Tensor)) {
        f(&mut self.state);
    }

    fn rebuild(&self, f: &mut dyn FnMut(&Tensor) -> Tensor) -> Key {
        Key { state: f(&self.state) }
    }
}

pub(super) fn state_type(state: Type) -> Checked<Type> {
    match state.dtype() {
        DType::U32 => Ok(state),
        other => Err(format!("the state of a key is u32, and this one is {other}")),
    }
}

/// The words of a key's state, as scalars.
pub(super) fn words(graph: &mut Graph, state: Id, shape: &Shape) -> Checked<[Id; 4]> {
    if shape.dims() != [4] {
        return Err(format!("the state of a key has 4 cells, and this one is {}", shape.quoted()));
    }
    Ok([0, 1, 2, 3].map(|word| graph.view(state, &[], vec![Affine::constant(word)])))
}

/// The state of a new key, from the state of its parent and an integer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DeriveKey {
    pub stream: u8,
}

impl Composite for DeriveKey {
    fn name(&self) -> &'static str {
        if self.stream == SPLIT { "split" } else { "fold_in" }
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        let [state, data] = exactly(operands)?;
        position_type(data, "its data")?;
        Ok((vec![state_type(state)?, data], DType::U32.into()))
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        let [a, b, c, d] = words(graph, operands[0], &shapes[0])?;
        if shapes[1].rank() > 0 {
            return Err(format!("its data must be a scalar, but it is `{}`", shapes[1]));
        }
        Ok(map(graph, result.dims(), [a, b, c, d, operands[1]], |[a, b, c, d, data]| {
            let high = match data.dtype().size() {
                8 => (data >> 32).cast(DType::U32),
                _ => a.like(0).unless(data.lt(0), -1),
            };
            let [low, high, zero, _] = derive([a, b, c, d], self.stream, [data.cast(DType::U32), high]);
            let word = a.index(Affine::of_loop(0), DType::U32);
            zero.unless(word.eq(0), low).unless(word.eq(1), high)
        }))
    }
}
