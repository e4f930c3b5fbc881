//! Where buffers live and plans run.

use std::fmt;
use std::str::FromStr;

#[cfg(feature = "vulkan")]
use crate::vulkan;
use crate::{DType, Error};

/// Where tensors live and programs run. The default is the CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Device(pub(crate) Backend);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Backend {
    #[default]
    Cpu,
    #[cfg(feature = "vulkan")]
    Vulkan(vulkan::Gpu),
}

impl Device {
    /// The processor of this machine.
    pub const fn cpu() -> Device {
        Device(Backend::Cpu)
    }

    /// The best Vulkan device: a discrete GPU if there is one. Parse `"vulkan:1"` to pick another.
    ///
    /// # Errors
    /// If there is no Vulkan loader, or no device with Vulkan 1.2.
    pub fn vulkan() -> Result<Device, Error> {
        open_vulkan(None)
    }

    /// The name and the features of each Vulkan device, as text to print. Fails as [`vulkan`](Device::vulkan) does.
    pub fn describe_vulkan() -> Result<Vec<String>, Error> {
        #[cfg(feature = "vulkan")]
        return vulkan::describe_devices();
        #[cfg(not(feature = "vulkan"))]
        Err(without_vulkan())
    }

    /// Waits until the device has done all that it was given. Reading a value waits by itself, so this is for timing.
    pub fn wait(&self) -> Result<(), Error> {
        match &self.0 {
            Backend::Cpu => Ok(()),
            #[cfg(feature = "vulkan")]
            Backend::Vulkan(gpu) => gpu.wait(),
        }
    }

    /// Whether its kernels can compute in `dtype`.
    pub fn has(&self, dtype: DType) -> bool {
        match (&self.0, dtype) {
            #[cfg(feature = "vulkan")]
            (Backend::Vulkan(gpu), DType::F64 | DType::C128) => gpu.limits.float64,
            _ => true,
        }
    }

    /// Whether this is the CPU.
    pub fn is_cpu(&self) -> bool {
        self.0 == Backend::Cpu
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Backend::Cpu => f.pad("cpu"),
            #[cfg(feature = "vulkan")]
            Backend::Vulkan(gpu) => gpu.fmt(f),
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Device, Error> {
        match (name, name.strip_prefix("vulkan:").map(str::parse)) {
            ("cpu", _) => Ok(Device::cpu()),
            ("vulkan", _) => Device::vulkan(),
            (_, Some(Ok(number))) => open_vulkan(Some(number)),
            _ => Err(Error::Device(format!(
                "there is no device {name:?}; try \"cpu\", \"vulkan\" or \"vulkan:0\""
            ))),
        }
    }
}

#[cfg(feature = "vulkan")]
fn open_vulkan(number: Option<usize>) -> Result<Device, Error> {
    vulkan::Gpu::open(number).map(|gpu| Device(Backend::Vulkan(gpu)))
}

#[cfg(not(feature = "vulkan"))]
fn open_vulkan(_: Option<usize>) -> Result<Device, Error> {
    Err(without_vulkan())
}

#[cfg(not(feature = "vulkan"))]
fn without_vulkan() -> Error {
    Error::Device("einfach was built without its cargo feature \"vulkan\"".into())
}
