//! Where buffers live and plans run.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// Where tensors live and programs run. The default is the CPU.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Device(pub(crate) Backend);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Backend {
    #[default]
    Cpu,
}

impl Device {
    /// The processor that runs this program.
    pub const fn cpu() -> Device {
        Device(Backend::Cpu)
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
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Device, Error> {
        match name {
            "cpu" => Ok(Device::cpu()),
            _ => Err(Error::Device(format!("there is no device {name:?}; try \"cpu\""))),
        }
    }
}
