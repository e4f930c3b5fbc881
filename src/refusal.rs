//! Bad settings, as tensors that fail.

use crate::{Error, ErrorKind, Tensor};

#[track_caller]
pub(crate) fn refused(message: String) -> Tensor {
    Error::new(ErrorKind::Argument, message).into()
}
