//! The operations of the language.
//!
//! One is a row of a table in `pointwise`, a composition of others on the public API, or a `composite`.

pub mod complex;
pub(crate) mod composite;
pub(crate) mod control;
mod derivative;
pub mod inference;
pub mod linalg;
pub mod network;
mod notation;
pub mod numeric;
pub(crate) mod pointwise;
mod shaping;

pub use self::composite::fourier::fft;
pub use self::composite::indexing::lenient;
pub use self::composite::neighbors::NearestNeighbors;
pub use self::control::control_depth;
pub use self::notation::CellFunction;

/// Those that `einfach::prelude` has. A new family goes in a module of its own, as `lenient` does.
pub mod prelude {
    pub use super::composite::creation::*;
    pub use super::composite::halving::*;
    pub use super::composite::indexing::{put, put_add, take};
    pub use super::composite::linalg::{Triangle, cholesky, solve_triangular};
    pub use super::composite::loss::*;
    pub use super::composite::masks::*;
    pub use super::composite::norms::*;
    pub use super::composite::random::*;
    pub use super::composite::ranking::*;
    pub use super::composite::reduction::*;
    pub use super::composite::softmax::*;
    pub use super::control::{checkpoint, cond, debug_print, host_function, scan, vmap, while_loop};
    pub use super::derivative::custom_gradient;
    pub use super::notation::{
        concat, einmap, einmax, einmax_first, einmin, einmin_first, einsum, log_einsum, mean, min_plus,
        min_plus_first, outer_sum, select_by, stack, tropical, tropical_first,
    };
    pub use super::pointwise::*;
    pub use super::shaping::{offsets, stretch};
}
