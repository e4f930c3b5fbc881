//! Tensors in files: safetensors, GGUF, and NumPy's npy and npz.
//!
//! A loaded tensor is wrapped: its uses decide which dimensions are batch, input and output axes,
//! unless the file records that. Loading checks a header against the size of the file before it
//! allocates, and then takes no more memory than the data. A save replaces its file in one step,
//! so a failure leaves the old one as it was. An error for a file of another format says which.
//!
//! ```
//! use einfach::files::{load_safetensors, save_safetensors};
//! use einfach::prelude::*;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("pair.safetensors");
//! save_safetensors(&path, &(range(3), ones("2->4", DType::F16)))?;
//! let loaded = load_safetensors(&path)?;
//! assert_eq!(loaded["0"].to_vec::<i32>()?, [0, 1, 2]);
//! assert_eq!(loaded["1"].shape()?.to_string(), "2->4");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod checkpoint;
pub(crate) mod disk;
pub(crate) mod foreign;
mod format;
mod gguf;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "npy")]
mod npy_header;
#[cfg(feature = "npz")]
mod npz;
pub(crate) mod safetensors;
mod safetensors_header;
mod shards;
mod stored;
mod upgrade;

pub use self::gguf::{Gguf, GgufTensor, GgufValue};
#[cfg(feature = "npy")]
pub use self::npy::{load_npy, save_npy};
#[cfg(feature = "npz")]
pub use self::npz::{load_npz, save_npz};
pub use self::safetensors::{load_safetensors, restore_safetensors, save_safetensors};
