//! Devices and their workspaces, as users see them: every failure is an [`Error`] at the user's line.

use std::fmt;
use std::str::FromStr;

use crate::{Error, ErrorKind, Result};

/// Where tensors live and programs run. The default is the CPU.
///
/// It prints and parses as `cpu`, `vulkan` or `vulkan:1`.
///
/// ```
/// # use einfach::prelude::*;
/// let device: Device = "cpu".parse()?;
/// assert_eq!(range(3).to(&device).device()?, Device::cpu());
/// # Ok::<(), einfach::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Device(pub(crate) einfach_kernels::Device);

impl Device {
    /// The processor that runs this program.
    pub const fn cpu() -> Device {
        Device(einfach_kernels::Device::cpu())
    }

    /// The best Vulkan device: a discrete GPU if there is one. Parse `"vulkan:1"` to pick another.
    ///
    /// # Errors
    /// There is no Vulkan loader or no device with Vulkan 1.3, or the cargo feature `vulkan` is off.
    #[track_caller]
    pub fn vulkan() -> Result<Device> {
        Ok(Device(einfach_kernels::Device::vulkan()?))
    }

    /// The name and the features of each Vulkan device. The text is for people, and may change between versions.
    ///
    /// # Errors
    /// There is no Vulkan loader, or the cargo feature `vulkan` is off.
    #[track_caller]
    pub fn describe_vulkan() -> Result<Vec<String>> {
        Ok(einfach_kernels::Device::describe_vulkan()?)
    }

    /// Waits until the device has done all that it was given. Reading a value waits by itself, so this is for timing.
    ///
    /// # Errors
    /// The device has failed.
    #[track_caller]
    pub fn wait(&self) -> Result<()> {
        Ok(self.0.wait()?)
    }

    /// Whether this is the CPU.
    pub fn is_cpu(&self) -> bool {
        self.0.is_cpu()
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}

impl FromStr for Device {
    type Err = ParseDeviceError;

    fn from_str(name: &str) -> Result<Device, ParseDeviceError> {
        name.parse().map(Device).map_err(|cause| ParseDeviceError(cause.to_string()))
    }
}

/// Text that names no [`Device`] of this machine. It has no line of code, since the text comes from outside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseDeviceError(String);

impl fmt::Display for ParseDeviceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ParseDeviceError {}

impl From<ParseDeviceError> for Error {
    #[track_caller]
    fn from(error: ParseDeviceError) -> Error {
        Error::new(ErrorKind::Device, error.0)
    }
}

/// The memory in which a run of a [`Program`](crate::Program) keeps its intermediates. It holds nothing from one run
/// to the next, and serves any program of its device that needs no more.
#[derive(Debug)]
pub struct Workspace(pub(crate) einfach_kernels::Workspace);

impl Workspace {
    /// A workspace of a given size, such as the greatest that several programs need.
    ///
    /// # Errors
    /// The device has no such memory.
    #[track_caller]
    pub fn new(device: &Device, bytes: usize) -> Result<Workspace> {
        Ok(Workspace(einfach_kernels::Workspace::new(&device.0, bytes)?))
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.0.size()
    }
}
