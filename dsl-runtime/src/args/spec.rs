//! The forms in which operations take their specs.

use std::sync::{Arc, OnceLock};

use einfach_shape_inference::{self as inference, Spec};

use crate::Result;
use crate::memo::Cache;
use crate::tensor::Choices;

/// A spec: `&str`, `String`, a [`Network`](crate::network::Network), or what `tensor!` makes of a literal. This trait is sealed.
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
    fn into_contraction(self) -> Result<(Spec, Option<Arc<Choices>>)> {
        Ok((self.into_spec()?, None))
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
        let keep = |spec: &Spec| cache.insert(self.into(), spec.clone(), self.len().div_ceil(1024).max(1));
        cache.get(self).map_or_else(|| role.parse(self).inspect(keep), Ok)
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
