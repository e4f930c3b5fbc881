//! What the macros expand to. None of it is a stable interface.

mod compare;
mod fields;
mod labels;
mod literal;
mod operand;
mod outcome;
mod part;
mod probe;
mod shown;
mod unchecked;

pub use self::compare::*;
pub use self::fields::{Fields, with_declared_fields};
pub use self::labels::{Caller, Label, Labels, dim, with_caller};
pub use self::literal::*;
pub use self::operand::Operand;
pub use self::part::Part;
pub use self::probe::{Probe, probe, sides};
pub use self::unchecked::Ending;
pub use crate::args::{Filled, StaticSpec};
pub use crate::{
    __einfach_beside as beside, __einfach_cloned_or_moved as cloned_or_moved, __einfach_shown as shown,
};
