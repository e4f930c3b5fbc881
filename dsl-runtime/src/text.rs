//! The values that a saved program holds as text. Each module is for `#[serde(with = ..)]`.

use einfach_shape_inference::Spec;

/// Saves a spec as its text, with its holes filled.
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

/// Saves an element type by its name.
pub(crate) mod dtype_name {
    use einfach_kernels::DType;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(dtype: &DType, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(dtype.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<DType, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
