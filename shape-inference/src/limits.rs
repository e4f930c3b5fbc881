//! What a spec or a shape may not exceed. Within these, every index expression fits an `i64` with 7 bits to spare.

use crate::{Error, ErrorKind};

/// The bytes in the text of a spec.
pub const MAX_SPEC_BYTES: usize = 1 << 22;

/// The bytes in the text of one side of a spec, a declaration or a shape.
pub const MAX_SIDE_BYTES: usize = 4096;

/// The row variables of one spec.
pub const MAX_ROW_VARIABLES: usize = 1024;

/// The operands of one spec.
pub const MAX_OPERANDS: usize = 1 << 15;

/// The axes of one tensor.
pub const MAX_AXES: usize = 64;

/// The cells of one tensor, with an empty axis counted as 1. It also bounds every size and every number in a spec.
pub const MAX_CELLS: usize = 1 << if usize::BITS < 64 { 30 } else { 48 };

/// The cells that the windows of a spec may range over in one tensor, padding included.
pub const MAX_PADDED_CELLS: usize = 1 << if usize::BITS < 64 { 31 } else { 56 };

/// Refuses dimensions that have more than [`MAX_CELLS`].
pub fn check_cells(dims: &[usize]) -> Result<(), Error> {
    if dims.iter().fold(1usize, |cells, &size| cells.saturating_mul(size.max(1))) > MAX_CELLS {
        let message = format!(
            "the dimensions {dims:?} are too large: a tensor has at most 2^{} cells",
            MAX_CELLS.ilog2()
        );
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}
