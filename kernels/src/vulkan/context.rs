//! An open device, and all objects that live as long as it does.

use std::sync::{Mutex, MutexGuard};

use ash::{khr, vk};

use super::adapter::{self, Adapter, Offer};
use super::cache::DiskCache;
use super::instance::Instance;
use super::limits::Limits;
use super::matrices::{BFLOAT16, Bfloat16Features};
use super::pipeline::Pipelines;
use super::queue::Queue;
use super::tuning::Tuner;
use super::{failed_to, lock};
use crate::{DType, Error};

/// The fields are dropped in order, each before those that it was made from.
pub struct Context {
    pub number: usize,
    pub name: String,
    /// Whether it is the device that is chosen when none is named.
    pub is_best: bool,
    pub limits: Limits,
    queue: Mutex<Queue>,
    pub(super) pipelines: Pipelines,
    pub(super) tuner: Mutex<Tuner>,
    pub(super) device: LogicalDevice,
    pub(super) instance: Instance,
}

pub struct LogicalDevice(pub ash::Device);

impl Drop for LogicalDevice {
    fn drop(&mut self) {
        // SAFETY: the context has dropped all that was made from the device.
        unsafe { self.0.destroy_device(None) }
    }
}

impl Context {
    /// Opens the device of this number, or the best one. `adjust` may lower its limits.
    pub(super) fn new(
        instance: Instance,
        number: Option<usize>,
        adjust: impl FnOnce(&mut Limits),
    ) -> Result<Context, Error> {
        let adapters = adapter::all(&instance)?;
        let (best, count) = (adapter::best(&adapters), adapters.len());
        let number = number.unwrap_or(best);
        let Some(Adapter { handle, name, cache_id, offer, .. }) = adapters.into_iter().nth(number) else {
            return Err(Error::Device(match count {
                0 => "Vulkan finds no device; is a driver for the GPU installed?".into(),
                _ => format!("there is no device vulkan:{number}; the last is vulkan:{}", count - 1),
            }));
        };
        let mut offer = offer
            .map_err(|cause| Error::Device(format!("vulkan:{number} ({name}) cannot be used: {cause}")))?;
        adjust(&mut offer.limits);
        let device = open(&instance, handle, &offer)?;
        Ok(Context {
            number,
            name,
            is_best: number == best,
            queue: Mutex::new(Queue::new(&instance, handle, &device.0, offer.queue_family)?),
            pipelines: Pipelines::new(&device.0, DiskCache::for_driver(&cache_id))?,
            tuner: Mutex::default(),
            limits: offer.limits,
            device,
            instance,
        })
    }

    pub(super) fn queue(&self) -> MutexGuard<'_, Queue> {
        lock(&self.queue)
    }

    /// Waits until all work that has been submitted is done.
    pub fn wait(&self) -> Result<(), Error> {
        let latest = self.queue().latest();
        self.wait_for(latest)
    }

    /// Waits for one submission, without keeping other threads from the queue.
    pub(super) fn wait_for(&self, ticket: u64) -> Result<(), Error> {
        let timeline = self.queue().timeline;
        timeline.wait(&self.device.0, ticket)?;
        self.queue().collect()?;
        self.instance.check()
    }
}

/// Enables just the features that the limits promise, so that the validation layer sees any other that is used.
fn open(instance: &Instance, handle: vk::PhysicalDevice, offer: &Offer) -> Result<LogicalDevice, Error> {
    let (limits, matrices) = (&offer.limits, offer.limits.has_matrices());
    let has_bfloat16 = limits.matrix([DType::BF16; 2]).is_some();
    let features = vk::PhysicalDeviceFeatures::default()
        .shader_int16(limits.small_cells)
        .shader_int64(limits.int64)
        .shader_float64(limits.float64);
    let mut features11 =
        vk::PhysicalDeviceVulkan11Features::default().storage_buffer16_bit_access(limits.small_cells);
    let mut features12 = vk::PhysicalDeviceVulkan12Features::default()
        .buffer_device_address(true)
        .timeline_semaphore(true)
        .storage_buffer8_bit_access(limits.small_cells)
        .shader_int8(limits.small_cells)
        .shader_subgroup_extended_types(limits.shuffles)
        .shader_float16(matrices || limits.halves)
        .vulkan_memory_model(matrices);
    let mut size_control =
        vk::PhysicalDeviceSubgroupSizeControlFeatures::default().compute_full_subgroups(true);
    let mut matrix_features =
        vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default().cooperative_matrix(true);
    let mut bfloat16 = Bfloat16Features::with_matrices(true);
    let extensions =
        offer.extensions.iter().copied().chain(matrices.then_some(khr::cooperative_matrix::NAME));
    let extensions = extensions.chain(has_bfloat16.then_some(BFLOAT16));
    let extensions = Vec::from_iter(extensions.map(|name| name.as_ptr()));
    let queues = [vk::DeviceQueueCreateInfo::default()
        .queue_family_index(offer.queue_family)
        .queue_priorities(&[0.5])];
    let mut info = vk::DeviceCreateInfo::default()
        .queue_create_infos(&queues)
        .enabled_extension_names(&extensions)
        .enabled_features(&features)
        .push_next(&mut features11)
        .push_next(&mut features12);
    if limits.shuffles || matrices {
        info = info.push_next(&mut size_control);
    }
    if matrices {
        info = info.push_next(&mut matrix_features);
    }
    if has_bfloat16 {
        info = info.push_next(&mut bfloat16);
    }
    // SAFETY: the handle is of this instance, and the device has reported all that is asked of it.
    let device = unsafe { instance.handle.create_device(handle, &info, None) };
    device.map(LogicalDevice).map_err(failed_to("open the device"))
}
