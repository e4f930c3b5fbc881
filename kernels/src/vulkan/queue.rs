//! The one queue of a device, and the objects that its work keeps alive.
//!
//! Each submission has a *ticket*: the value that it gives a timeline semaphore. Every command buffer ends in a
//! barrier, so submissions act as if they ran one after another.

use std::collections::VecDeque;

use ash::vk;
use gpu_allocator::AllocationSizes;
use gpu_allocator::vulkan::{Allocation, Allocator, AllocatorCreateDesc};

use super::failed_to;
use super::instance::Instance;
use crate::Error;

/// The most submissions that the host may be ahead, which bounds the memory that waits to be freed.
const MOST_AHEAD: u64 = 32;

/// An object that is destroyed when the work submitted before it was retired is done.
pub enum Garbage {
    Buffer(vk::Buffer, Allocation),
    Commands(vk::CommandBuffer),
    Pipeline(vk::Pipeline),
}

#[derive(Clone, Copy)]
pub struct Timeline(vk::Semaphore);

impl Timeline {
    pub fn wait(self, device: &ash::Device, ticket: u64) -> Result<(), Error> {
        let (semaphores, values) = ([self.0], [ticket]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values);
        // SAFETY: the semaphore lives as long as the queue, and a ticket is one that has been submitted.
        unsafe { device.wait_semaphores(&info, u64::MAX) }.map_err(failed_to("finish its work"))
    }
}

pub struct Queue {
    pub device: ash::Device,
    pub allocator: Allocator,
    pub timeline: Timeline,
    handle: vk::Queue,
    pool: vk::CommandPool,
    latest: u64,
    /// Command buffers that are done, to be used again.
    spare: Vec<vk::CommandBuffer>,
    garbage: VecDeque<(u64, Garbage)>,
}

impl Queue {
    pub fn new(
        instance: &Instance,
        adapter: vk::PhysicalDevice,
        device: &ash::Device,
        family: u32,
    ) -> Result<Queue, Error> {
        const MIB: u64 = 1 << 20;
        let sizes = AllocationSizes::new(16 * MIB, 16 * MIB);
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: instance.handle.clone(),
            device: device.clone(),
            physical_device: adapter,
            debug_settings: Default::default(),
            buffer_device_address: true,
            allocation_sizes: sizes
                .with_max_device_memblock_size(256 * MIB)
                .with_max_host_memblock_size(64 * MIB),
        });
        let mut queue = Queue {
            device: device.clone(),
            allocator: allocator
                .map_err(|cause| Error::Device(format!("Vulkan cannot manage memory: {cause}")))?,
            timeline: Timeline(vk::Semaphore::null()),
            // SAFETY: the device was opened with one queue of this family.
            handle: unsafe { device.get_device_queue(family, 0) },
            pool: vk::CommandPool::null(),
            latest: 0,
            spare: Vec::new(),
            garbage: VecDeque::new(),
        };
        let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let semaphore = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
        let pool = vk::CommandPoolCreateInfo::default()
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
            .queue_family_index(family);
        // SAFETY: the device is open, with timeline semaphores.
        unsafe {
            queue.timeline.0 =
                device.create_semaphore(&semaphore, None).map_err(failed_to("open the device"))?;
            queue.pool = device.create_command_pool(&pool, None).map_err(failed_to("open the device"))?;
        }
        Ok(queue)
    }

    /// The ticket of the last submission.
    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// Starts a command buffer, which the caller must retire. Only the holder of the queue may record into it.
    pub fn begin(&mut self, usage: vk::CommandBufferUsageFlags) -> Result<vk::CommandBuffer, Error> {
        let commands = match self.spare.pop() {
            Some(commands) => commands,
            None => {
                let info =
                    vk::CommandBufferAllocateInfo::default().command_pool(self.pool).command_buffer_count(1);
                // SAFETY: `&mut self` keeps other threads from the pool.
                unsafe { self.device.allocate_command_buffers(&info) }
                    .map_err(failed_to("record commands"))?[0]
            }
        };
        let info = vk::CommandBufferBeginInfo::default().flags(usage);
        // SAFETY: likewise, and the command buffer is new or has been reset.
        unsafe { self.device.begin_command_buffer(commands, &info) }.map_err(failed_to("record commands"))?;
        Ok(commands)
    }

    /// Makes all commands so far finish before later ones start, and shows their results to those and to `others`.
    pub fn barrier(
        &mut self,
        commands: vk::CommandBuffer,
        others: (vk::PipelineStageFlags, vk::AccessFlags),
    ) {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let (stages, writes) =
            (Stage::COMPUTE_SHADER | Stage::DRAW_INDIRECT | others.0, Access::SHADER_WRITE);
        let transfers = others.1 & Access::TRANSFER_WRITE;
        let barrier = vk::MemoryBarrier::default()
            .src_access_mask(writes | transfers)
            .dst_access_mask(writes | Access::SHADER_READ | Access::INDIRECT_COMMAND_READ | others.1);
        let (before, flags) = (stages & !Stage::HOST, vk::DependencyFlags::empty());
        // SAFETY: the command buffer is recording, and `&mut self` keeps other threads from its pool.
        unsafe { self.device.cmd_pipeline_barrier(commands, before, stages, flags, &[barrier], &[], &[]) }
    }

    pub fn end(&mut self, commands: vk::CommandBuffer) -> Result<(), Error> {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let accesses =
            Access::TRANSFER_READ | Access::TRANSFER_WRITE | Access::HOST_READ | Access::HOST_WRITE;
        self.barrier(commands, (Stage::TRANSFER | Stage::HOST, accesses));
        // SAFETY: as for the barrier.
        unsafe { self.device.end_command_buffer(commands) }.map_err(failed_to("record commands"))
    }

    /// Submits a command buffer that has been ended, and gives its ticket.
    pub fn submit(&mut self, commands: vk::CommandBuffer) -> Result<u64, Error> {
        if self.latest.is_multiple_of(MOST_AHEAD / 2) {
            self.timeline.wait(&self.device, self.latest.saturating_sub(MOST_AHEAD / 2))?;
        }
        self.collect()?;
        let (commands, semaphores, values) = ([commands], [self.timeline.0], [self.latest + 1]);
        let mut signal = vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
        let info = vk::SubmitInfo::default()
            .command_buffers(&commands)
            .signal_semaphores(&semaphores)
            .push_next(&mut signal);
        // SAFETY: `&mut self` keeps other threads from the queue, and what the commands use is retired only later.
        unsafe { self.device.queue_submit(self.handle, &[info], vk::Fence::null()) }
            .map_err(failed_to("submit work"))?;
        self.latest += 1;
        Ok(self.latest)
    }

    /// Submits the commands that `record` writes, and gives their ticket.
    pub fn submit_once(
        &mut self,
        record: impl FnOnce(&ash::Device, vk::CommandBuffer),
    ) -> Result<u64, Error> {
        let commands = self.begin(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT)?;
        record(&self.device, commands);
        let ticket = self.end(commands).and_then(|()| self.submit(commands));
        self.retire(Garbage::Commands(commands));
        ticket
    }

    pub fn retire(&mut self, garbage: Garbage) {
        self.garbage.push_back((self.latest, garbage));
    }

    /// Destroys the garbage that no work needs any more, and gives the last ticket that is done.
    pub fn collect(&mut self) -> Result<u64, Error> {
        // SAFETY: the semaphore lives as long as the queue.
        let done = unsafe { self.device.get_semaphore_counter_value(self.timeline.0) }
            .map_err(failed_to("finish its work"))?;
        self.destroy_until(done);
        Ok(done)
    }

    fn destroy_until(&mut self, done: u64) {
        while let Some((_, garbage)) = self.garbage.pop_front_if(|(ticket, _)| *ticket <= done) {
            // SAFETY: the object's owner has given it up, and all work that could use it is done.
            unsafe {
                match garbage {
                    Garbage::Buffer(buffer, allocation) => {
                        self.device.destroy_buffer(buffer, None);
                        // It fails only for an allocation that is not its own.
                        let _ = self.allocator.free(allocation);
                    }
                    Garbage::Commands(commands) => {
                        let flags = vk::CommandBufferResetFlags::RELEASE_RESOURCES;
                        if self.spare.len() < MOST_AHEAD as usize
                            && self.device.reset_command_buffer(commands, flags).is_ok()
                        {
                            self.spare.push(commands);
                        } else {
                            self.device.free_command_buffers(self.pool, &[commands]);
                        }
                    }
                    Garbage::Pipeline(pipeline) => self.device.destroy_pipeline(pipeline, None),
                }
            }
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the device outlives the queue. If it is lost, its work counts as done.
        let _ = unsafe { self.device.queue_wait_idle(self.handle) };
        self.destroy_until(u64::MAX);
        // SAFETY: no work is left, and a null handle may be destroyed.
        unsafe {
            self.device.destroy_command_pool(self.pool, None);
            self.device.destroy_semaphore(self.timeline.0, None);
        }
    }
}
