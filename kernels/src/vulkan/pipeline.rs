//! The compiled shaders of a device, which all its executables share.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use ash::vk;
use rustc_hash::FxHashMap;

use super::cache::DiskCache;
use super::context::Context;
use super::queue::Garbage;
use super::shader::{Code, PUSH_WORDS};
use super::{failed_to, lock};
use crate::Error;

/// The most pipelines that are kept although no executable uses them.
pub const MOST_UNUSED: usize = 256;
/// The size of the data of a pipeline cache that is empty.
const CACHE_HEADER: usize = size_of::<vk::PipelineCacheHeaderVersionOne>();

/// A pipeline, which stays alive while this is held.
pub type Pipeline = Arc<vk::Pipeline>;

pub struct Pipelines {
    device: ash::Device,
    pub layout: vk::PipelineLayout,
    pub disk: Option<DiskCache>,
    /// Each pipeline, and when it was last asked for.
    known: Mutex<FxHashMap<Code, (Pipeline, usize)>>,
    clock: AtomicUsize,
}

impl Pipelines {
    pub fn new(device: &ash::Device, disk: Option<DiskCache>) -> Result<Pipelines, Error> {
        let ranges = [vk::PushConstantRange::default()
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
            .size(4 * PUSH_WORDS as u32)];
        let info = vk::PipelineLayoutCreateInfo::default().push_constant_ranges(&ranges);
        // SAFETY: the device is open, and every device allows this many push constants.
        let layout =
            unsafe { device.create_pipeline_layout(&info, None) }.map_err(failed_to("open the device"))?;
        Ok(Pipelines { device: device.clone(), layout, disk, known: Mutex::default(), clock: 0.into() })
    }

    /// The number of pipelines that are alive.
    #[cfg(test)]
    pub fn count(&self) -> usize {
        lock(&self.known).len()
    }

    fn find(&self, code: &Code) -> Option<Pipeline> {
        let mut known = lock(&self.known);
        let (pipeline, asked) = known.get_mut(code)?;
        *asked = self.clock.fetch_add(1, Ordering::Relaxed);
        Some(pipeline.clone())
    }

    fn compile(&self, code: &Code) -> Result<vk::Pipeline, vk::Result> {
        let (device, saved) = (&self.device, self.disk.as_ref().and_then(|disk| disk.load(code)));
        let cache = vk::PipelineCacheCreateInfo::default().initial_data(saved.as_deref().unwrap_or_default());
        let flags = match code.full_subgroups {
            true => vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS,
            false => vk::PipelineShaderStageCreateFlags::empty(),
        };
        let stage = vk::PipelineShaderStageCreateInfo::default()
            .flags(flags)
            .stage(vk::ShaderStageFlags::COMPUTE)
            .name(c"main");
        // SAFETY: the code is valid SPIR-V for this device's limits, and saved data is whole and from this driver.
        // The module and the cache are this thread's own, and a pipeline needs neither once it is made.
        unsafe {
            let module = device
                .create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code.words), None)?;
            let cache = device.create_pipeline_cache(&cache, None).unwrap_or_default();
            let info =
                vk::ComputePipelineCreateInfo::default().stage(stage.module(module)).layout(self.layout);
            let pipelines = device.create_compute_pipelines(cache, &[info], None);
            if let (Some(disk), None, Ok(_)) = (&self.disk, &saved, &pipelines)
                && cache != vk::PipelineCache::null()
                && let Ok(data) = device.get_pipeline_cache_data(cache)
                && data.len() > CACHE_HEADER
            {
                disk.save(code, &data);
            }
            device.destroy_pipeline_cache(cache, None);
            device.destroy_shader_module(module, None);
            pipelines.map(|pipelines| pipelines[0]).map_err(|(_, result)| result)
        }
    }
}

impl Context {
    /// The pipeline of each code. Drivers take long over one, so those that are new are compiled on all cores.
    pub(super) fn pipelines_of(&self, codes: &[Code]) -> Result<Vec<Pipeline>, Error> {
        let mut found: Vec<_> = codes.iter().map(|code| Ok(self.pipelines.find(code))).collect();
        let missing: Vec<_> =
            codes.iter().zip(&mut found).filter(|(_, found)| matches!(found, Ok(None))).collect();
        let (count, jobs) = (missing.len(), Mutex::new(missing.into_iter()));
        let next = || lock(&jobs).next();
        let work = || {
            while let Some((code, found)) = next() {
                *found = self.compile(code).map(Some);
            }
        };
        thread::scope(|scope| {
            for _ in 1..count.min(thread::available_parallelism().map_or(1, usize::from)) {
                // Without a helper, this thread does its share too.
                let _ = thread::Builder::new().stack_size(16 << 20).spawn_scoped(scope, work);
            }
            work();
        });
        self.evict();
        self.instance.check()?;
        found.into_iter().filter_map(Result::transpose).collect()
    }

    fn compile(&self, code: &Code) -> Result<Pipeline, Error> {
        let handle = self.pipelines.compile(code).map_err(failed_to("compile a kernel"))?;
        let now = self.pipelines.clock.fetch_add(1, Ordering::Relaxed);
        let pipeline =
            lock(&self.pipelines.known).entry(code.clone()).or_insert((Arc::new(handle), now)).0.clone();
        if *pipeline != handle {
            // Another thread was quicker.
            self.queue().retire(Garbage::Pipeline(handle));
        }
        Ok(pipeline)
    }

    /// Retires the older half of the unused pipelines, if there are too many.
    fn evict(&self) {
        let mut known = lock(&self.pipelines.known);
        let is_unused = |(pipeline, _): &(Pipeline, usize)| Arc::strong_count(pipeline) == 1;
        let mut times: Vec<usize> =
            known.values().filter(|entry| is_unused(entry)).map(|entry| entry.1).collect();
        if times.len() > MOST_UNUSED {
            let excess = times.len() - MOST_UNUSED / 2;
            let oldest_kept = *times.select_nth_unstable(excess).1;
            for (_, (pipeline, _)) in known.extract_if(|_, entry| is_unused(entry) && entry.1 < oldest_kept) {
                self.queue().retire(Garbage::Pipeline(*pipeline));
            }
        }
    }
}

impl Drop for Pipelines {
    fn drop(&mut self) {
        // SAFETY: the context has no executables left, and its queue has finished.
        unsafe {
            lock(&self.known)
                .values()
                .for_each(|(pipeline, _)| self.device.destroy_pipeline(**pipeline, None));
            self.device.destroy_pipeline_layout(self.layout, None);
        }
    }
}
