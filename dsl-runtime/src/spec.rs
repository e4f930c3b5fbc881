//! The forms in which operations take their specs and their operands.

use std::sync::OnceLock;

use einfach_shape_inference::{self as inference, Spec};

use crate::cache::Cache;
use crate::{Result, Tensor};

/// A spec: `&str`, `String`, or what `tensor!` makes of a literal. This trait is sealed.
pub trait IntoSpec: Sized {
    #[doc(hidden)]
    fn parsed(self, role: Role) -> Result<Spec, inference::Error>;

    #[doc(hidden)]
    #[track_caller]
    fn into_spec(self) -> Result<Spec> {
        Ok(self.parsed(Role::Operation)?)
    }

    #[doc(hidden)]
    #[track_caller]
    fn into_declaration(self) -> Result<Spec> {
        Ok(self.parsed(Role::Declaration)?)
    }
}

/// Whether a number in a text is a position or a size. No user can name this, which seals [`IntoSpec`].
#[derive(Clone, Copy)]
pub enum Role {
    Operation,
    Declaration,
}

impl Role {
    fn parse(self, text: &str) -> Result<Spec, inference::Error> {
        match self {
            Role::Operation => Spec::parse(text),
            Role::Declaration => Spec::parse_declaration(text),
        }
    }
}

impl IntoSpec for &str {
    fn parsed(self, role: Role) -> Result<Spec, inference::Error> {
        static PARSED: [Cache<Box<str>, Spec>; 2] = [const { Cache::new(1024) }; 2];
        let cache = &PARSED[role as usize];
        cache
            .get(self)
            .map_or_else(|| role.parse(self).inspect(|spec| cache.insert(self.into(), spec.clone(), 1)), Ok)
    }
}

impl IntoSpec for &String {
    fn parsed(self, role: Role) -> Result<Spec, inference::Error> {
        self.as_str().parsed(role)
    }
}

impl IntoSpec for String {
    fn parsed(self, role: Role) -> Result<Spec, inference::Error> {
        self.as_str().parsed(role)
    }
}

#[doc(hidden)]
impl IntoSpec for Spec {
    fn parsed(self, _: Role) -> Result<Spec, inference::Error> {
        Ok(self)
    }
}

#[doc(hidden)]
impl IntoSpec for Result<Spec, inference::Error> {
    fn parsed(self, _: Role) -> Result<Spec, inference::Error> {
        self
    }
}

/// A literal that the macro has checked, and that is parsed when it is first used.
pub struct StaticSpec {
    text: &'static str,
    parsed: OnceLock<Result<Spec, inference::Error>>,
}

impl StaticSpec {
    /// A spec or a declaration with this text.
    pub const fn new(text: &'static str) -> StaticSpec {
        StaticSpec { text, parsed: OnceLock::new() }
    }

    /// The spec with a value for each distinct hole.
    pub fn fill<const N: usize>(&'static self, sizes: &[usize; N]) -> impl IntoSpec + use<N> {
        Filled(self, *sizes)
    }
}

#[doc(hidden)]
impl IntoSpec for &StaticSpec {
    fn parsed(self, role: Role) -> Result<Spec, inference::Error> {
        self.parsed.get_or_init(|| role.parse(self.text)).clone()
    }
}

struct Filled<const N: usize>(&'static StaticSpec, [usize; N]);

impl<const N: usize> IntoSpec for Filled<N> {
    fn parsed(self, role: Role) -> Result<Spec, inference::Error> {
        self.0.parsed(role)?.fill(&self.1)
    }
}

/// The operands of an operation: one tensor or number, a tuple of them, or an array, slice or `Vec` of tensors.
/// This trait is sealed.
pub trait Operands: sealed::Sealed {
    #[doc(hidden)]
    #[track_caller]
    fn into_tensors(self) -> Vec<Tensor>;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! operands {
    ($([$($generics:tt)*] $operands:ty, |$this:pat_param| $tensors:expr;)*) => {$(
        impl<$($generics)*> sealed::Sealed for $operands {}

        impl<$($generics)*> Operands for $operands {
            fn into_tensors(self) -> Vec<Tensor> {
                let $this = self;
                $tensors
            }
        }
    )*};
}

operands! {
    [] Tensor, |x| vec![x];
    [] &Tensor, |x| vec![x.clone()];
    [] f32, |x| vec![x.into()];
    [] f64, |x| vec![x.into()];
    [] i32, |x| vec![x.into()];
    [] i64, |x| vec![x.into()];
    [] usize, |x| vec![x.into()];
    [T: Into<Tensor>] Vec<T>, |all| all.into_iter().map(T::into).collect();
    [T: Into<Tensor>, const N: usize] [T; N], |all| all.into_iter().map(T::into).collect();
    [T: Into<Tensor> + Clone] &[T], |all| all.to_vec().into_tensors();
    [T: Into<Tensor> + Clone] &Vec<T>, |all| all.to_vec().into_tensors();
    [T: Into<Tensor> + Clone, const N: usize] &[T; N], |all| all.to_vec().into_tensors();
}

macro_rules! tuples {
    () => {};
    ($first:ident $first_value:ident $($part:ident $value:ident)*) => {
        operands! {
            [$first: Into<Tensor>, $($part: Into<Tensor>),*] ($first, $($part,)*),
            |($first_value, $($value,)*)| vec![$first_value.into(), $($value.into()),*];
        }
        tuples!($($part $value)*);
    };
}

tuples!(A a B b C c D d E e F f G g H h I i J j K k L l);

/// Saves a spec as its text, with its holes filled: `#[serde(with = "crate::spec::spec_text")]`.
pub(crate) mod spec_text {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Spec;

    pub fn serialize<S: Serializer>(spec: &Spec, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(spec)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Spec, D::Error> {
        let parsed = Spec::parse(&String::deserialize(deserializer)?);
        parsed.and_then(|spec| spec.fill(&[])).map_err(D::Error::custom)
    }
}

/// As [`spec_text`], for a declaration.
pub(crate) mod declaration_text {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer};

    use super::Spec;
    pub use super::spec_text::serialize;

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Spec, D::Error> {
        let parsed = Spec::parse_declaration(&String::deserialize(deserializer)?);
        parsed.and_then(|spec| spec.fill(&[])).map_err(D::Error::custom)
    }
}

/// As [`spec_text`], for a list of declarations.
pub(crate) mod declaration_texts {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Spec;

    #[derive(Deserialize)]
    struct Text(#[serde(with = "super::declaration_text")] Spec);

    pub fn serialize<S: Serializer>(shapes: &[Spec], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(shapes.iter().map(Spec::to_string))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Spec>, D::Error> {
        Ok(Vec::<Text>::deserialize(deserializer)?.into_iter().map(|text| text.0).collect())
    }
}
