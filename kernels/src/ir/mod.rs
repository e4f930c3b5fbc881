//! The kernel IR: what the compiler hands to a back end.

mod affine;
mod kernel;
mod print;
mod scalar;
mod term;
mod walk;

pub use affine::{Affine, Bound, Var};
pub use kernel::{
    Access, Host, HostFn, Indexed, Kernel, Let, Loop, Nest, Place, Plan, Prefix, Product, Repeat, Sort, Stop,
    Store, View,
};
pub use print::list;
pub use scalar::Scalar;
pub use term::{Binary, Compare, Fold, Instr, Op, Term, Unary, Val};
