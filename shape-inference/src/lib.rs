//! The notation of einfach, and the solver that infers shapes from it.
//!
//! - [`Shape`] is three rows of sizes. [`ShapeRules`] has the rules of broadcasting, `apply` and `stack`.
//! - [`Spec`] is a parsed spec or declaration. [`Spec::resolve`] sizes one operation on known shapes
//!   and gives its product [`Space`].
//! - [`Solver`] infers the shapes of a whole graph.
//!
//! Nothing here sees tensor data or Rust tokens, so the macro and the runtime share all of it.
//!
//! ```
//! use einfach_shape_inference::{Shape, Spec};
//!
//! let spec: Spec = "2*o+k; k => o".parse()?;
//! let resolved = spec.resolve(&[&Shape::output(&[9]), &Shape::output(&[3])])?;
//! assert_eq!(resolved.shape().to_string(), "4");
//! assert_eq!(resolved.space()?.loops, [4, 3]);
//! # Ok::<(), einfach_shape_inference::Error>(())
//! ```

mod error;
mod formula;
pub mod limits;
mod resolve;
mod rules;
mod shape;
mod solver;
mod space;
mod span;
mod spec;
mod words;

pub use error::{Error, ErrorKind};
pub use resolve::{Bindings, Resolved};
pub use rules::ShapeRules;
pub use shape::{Kind, Shape};
pub use solver::{Computed, Conflict, End, Origin, Scope, SizeId, Solution, Solver, TensorId};
pub use space::{Index, Space};
pub use spec::{ParseShapeError, Spec, syntax};
