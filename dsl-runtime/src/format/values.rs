//! The saved forms of plain values, most of which are text.

use std::borrow::Cow;
use std::sync::Arc;

use einfach_kernels::DType;
use einfach_shape_inference::{Shape, Spec};

use super::{Mirror, schema};
use crate::compiled::program::Pattern;
use crate::ops::composite::rows::Side;
use crate::ops::pointwise;
use crate::tensor::Number;
use crate::tensor::pointwise::Function;

macro_rules! values {
    ($($own:ty as $saved:ty: |$this:ident| $save:expr, |$given:ident| $load:expr;)*) => {$(
        impl Mirror<$saved> for $own {
            fn save(&self) -> Result<$saved, String> {
                let $this = self;
                Ok($save)
            }

            fn load($given: $saved) -> Result<$own, String> {
                $load
            }
        }
    )*};
    ($($same:ty),*) => {
        values! { $($same as $same: |value| value.to_owned(), |value| Ok(value);)* }
    };
}

values!(bool, u8, u64, isize, usize, String);

values! {
    Arc<str> as String: |text| text.to_string(), |text| Ok(text.into());
    Cow<'static, str> as String: |text| text.to_string(), |text| Ok(text.into());
    DType as String: |dtype| dtype.name().into(), |text| text.parse().map_err(cause);
    Shape as String: |shape| shape.to_string(), |text| text.parse().map_err(cause);
    Pattern as String: |pattern| pattern.to_string(), |text| Pattern::try_from(text).map_err(|error| error.message());
    Number as String: |number| number.to_string(), |text| parse_number(&text);
    &'static Function as String: |function| function.name.into(),
        |name| pointwise::by_name(&name).ok_or_else(|| format!("{name:?} is not a pointwise function"));
    Spec as schema::Spec: |spec| schema::Spec(spec.to_string()),
        |text| Spec::parse(&text.0).and_then(|spec| spec.fill(&[])).map_err(cause);
    Spec as schema::Declaration: |spec| schema::Declaration(spec.to_string()),
        |text| Spec::parse_declaration(&text.0).and_then(|spec| spec.fill(&[])).map_err(cause);
    Side as schema::Spec: |side| side.spec().save()?, |text| Side::try_from(Spec::load(text)?).map_err(cause);
}

fn cause(error: impl std::error::Error) -> String {
    error.to_string()
}

fn parse_number(text: &str) -> Result<Number, String> {
    let float = |_| text.parse().map(|value: f64| Number::Float(value.to_bits()));
    text.parse().map(Number::Integer).or_else(float).map_err(|_| format!("{text:?} is not a number"))
}

impl<S, T: Mirror<S>> Mirror<Option<S>> for Option<T> {
    fn save(&self) -> Result<Option<S>, String> {
        self.as_ref().map(T::save).transpose()
    }

    fn load(saved: Option<S>) -> Result<Option<T>, String> {
        saved.map(T::load).transpose()
    }
}

impl<S, T: Mirror<S>> Mirror<Vec<S>> for Vec<T> {
    fn save(&self) -> Result<Vec<S>, String> {
        self.iter().map(T::save).collect()
    }

    fn load(saved: Vec<S>) -> Result<Vec<T>, String> {
        saved.into_iter().map(T::load).collect()
    }
}
