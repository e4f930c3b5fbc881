//! What operations take: specs, shapes, operands, and the values that convert to tensors.

mod convert;
mod holes;
mod operands;
mod shape;
mod spec;

pub use self::convert::wrap;
pub use self::holes::Filled;
pub use self::operands::Operands;
pub use self::shape::IntoShape;
pub(crate) use self::spec::Role;
pub use self::spec::{IntoSpec, StaticSpec};
