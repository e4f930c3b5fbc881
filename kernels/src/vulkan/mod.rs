//! The Vulkan back end.
//!
//! [`dispatches`] turns a plan into dispatches of shaders that [`generate`] writes, [`record`] writes those down once,
//! and each [`run`] submits them. Shaders find their memory through a table of addresses, so a recording serves any
//! arguments. All work goes through one [`queue`], in order, and the host waits only when it reads.
//!
//! Every `unsafe` block here calls Vulkan. Its handles come from the [`Context`] that it has at hand, and outlive
//! all work that uses them, since the queue destroys an object only when that work is done.
#![allow(unsafe_code)]

mod adapter;
mod bundles;
mod cache;
mod context;
mod dispatches;
mod executable;
mod generate;
mod hazards;
mod instance;
mod limits;
mod matrices;
mod memory;
mod pipeline;
mod queue;
mod record;
mod run;
mod shader;
#[cfg(test)]
mod tests;
mod tuning;

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{env, fmt};

use ash::vk;

use self::context::Context;
pub use self::executable::Executable;
use self::instance::Instance;
pub use self::memory::Memory;
use crate::Error;

/// The switches of the environment variable `EINFACH_VULKAN`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Settings {
    /// Runs under the validation layer, and makes each of its messages an error.
    validate: bool,
    /// Uses only what every device has.
    minimal: bool,
    /// Multiplies without blocks, as a baseline.
    naive: bool,
}

impl Settings {
    fn from_environment() -> Result<Settings, Error> {
        Settings::parse(&env::var_os("EINFACH_VULKAN").unwrap_or_default().to_string_lossy())
    }

    fn parse(text: &str) -> Result<Settings, Error> {
        let mut settings = Settings::default();
        for word in text.split(',').map(str::trim) {
            match word {
                "" => {}
                "validate" => settings.validate = true,
                "minimal" => settings.minimal = true,
                "naive" => settings.naive = true,
                _ => {
                    return Err(Error::Option(format!(
                        "EINFACH_VULKAN holds {word:?}, but takes only validate, minimal and naive, \
                         with commas between them"
                    )));
                }
            }
        }
        Ok(settings)
    }
}

/// An open device. It closes when the last handle, buffer and executable of it is dropped.
#[derive(Clone)]
pub struct Gpu(Arc<Context>);

impl Gpu {
    /// The device of this number, or the best one. While a device is open, opening it again gives an equal handle.
    pub fn open(number: Option<usize>) -> Result<Gpu, Error> {
        static OPEN: Mutex<Vec<Weak<Context>>> = Mutex::new(Vec::new());
        let mut open = lock(&OPEN);
        open.retain(|context| context.strong_count() > 0);
        let is_wanted =
            |context: &Arc<Context>| number.map_or(context.is_best, |number| number == context.number);
        if let Some(context) = open.iter().filter_map(Weak::upgrade).find(is_wanted) {
            return Ok(Gpu(context));
        }
        let settings = Settings::from_environment()?;
        let adjust = |limits: &mut limits::Limits| {
            limits.naive = settings.naive;
            if settings.minimal {
                limits.restrict();
            }
        };
        let context = Arc::new(Context::new(Instance::new(settings.validate)?, number, adjust)?);
        open.push(Arc::downgrade(&context));
        Ok(Gpu(context))
    }
}

/// The name and the features of each device.
pub fn describe_devices() -> Result<Vec<String>, Error> {
    let instance = Instance::new(Settings::from_environment()?.validate)?;
    Ok(adapter::all(&instance)?.iter().map(ToString::to_string).collect())
}

impl Deref for Gpu {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0
    }
}

impl PartialEq for Gpu {
    fn eq(&self, other: &Gpu) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Gpu {}

impl Hash for Gpu {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.number.hash(state);
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("vulkan:{}", self.number))
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({})", self.name)
    }
}

/// Makes an error of a failed call, which was meant to do `what`.
fn failed_to(what: &'static str) -> impl Fn(vk::Result) -> Error {
    move |result| {
        let cause = match result {
            vk::Result::ERROR_DEVICE_LOST => "the device was lost, as after a reset of its driver".into(),
            vk::Result::ERROR_OUT_OF_DEVICE_MEMORY => "the device is out of memory".into(),
            vk::Result::ERROR_OUT_OF_HOST_MEMORY => "the host is out of memory".into(),
            vk::Result::ERROR_INCOMPATIBLE_DRIVER => "no Vulkan driver is installed".into(),
            vk::Result::ERROR_LAYER_NOT_PRESENT => "the validation layer is not installed".into(),
            other => format!("the driver answered {other:?}"),
        };
        Error::Device(format!("Vulkan cannot {what}: {cause}"))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
