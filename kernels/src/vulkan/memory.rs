//! Blocks of a device's memory, and the transfers to and from them.

use std::sync::atomic::{AtomicU64, Ordering};

use ash::vk;
use gpu_allocator::vulkan::{Allocation, AllocationCreateDesc, AllocationScheme};
use gpu_allocator::{AllocationError, MemoryLocation};

use super::generate::ALIGNMENT;
use super::queue::Garbage;
use super::{Gpu, failed_to};
use crate::Error;

/// The most bytes that pass through one staging buffer.
const STAGE: usize = 16 << 20;
/// The most bytes that Vulkan lets a command buffer carry in one update.
const INLINE: usize = 65536;

/// More blocks than this exceed the memory of any device.
const MOST_BLOCKS: usize = 512;

/// A block of memory. It is padded, so a shader may touch the whole word around the last cell.
pub struct Memory {
    gpu: Gpu,
    buffer: vk::Buffer,
    allocation: Allocation,
    address: u64,
    len: usize,
    /// The ticket of the last work that uses it.
    last_use: AtomicU64,
    /// What continues a workspace that is larger than any buffer.
    next: Option<Box<Memory>>,
}

impl Memory {
    /// A block that holds whatever an earlier one left.
    pub fn new(gpu: &Gpu, len: usize) -> Result<Memory, Error> {
        Memory::allocate(gpu, len, MemoryLocation::GpuOnly)
    }

    /// As [`new`](Memory::new), in as many blocks as it takes.
    pub fn chained(gpu: &Gpu, len: usize) -> Result<Memory, Error> {
        let (most, mut blocks) = (gpu.limits.buffer_bytes, Vec::new());
        if len / most >= MOST_BLOCKS {
            return Err(Error::OutOfMemory { bytes: len });
        }
        for start in (0..len.max(1)).step_by(most) {
            blocks.push(Memory::new(gpu, most.min(len - start))?);
        }
        let link = |later: Memory, mut block: Memory| {
            block.next = Some(Box::new(later));
            block
        };
        Ok(blocks.into_iter().rev().reduce(link).expect("there is a block"))
    }

    /// The block of a chain that holds a byte, and the byte's place in it.
    pub(super) fn find(&self, byte: usize) -> (&Memory, usize) {
        match &self.next {
            Some(next) if byte >= self.len => next.find(byte - self.len),
            _ => (self, byte),
        }
    }

    pub fn zeroed(gpu: &Gpu, len: usize) -> Result<Memory, Error> {
        let memory = Memory::new(gpu, len)?;
        // SAFETY: the command buffer is recording, and the whole size of the buffer is a multiple of four.
        let ticket = gpu.queue().submit_once(|device, commands| unsafe {
            device.cmd_fill_buffer(commands, memory.buffer, 0, vk::WHOLE_SIZE, 0);
        })?;
        memory.mark(ticket);
        Ok(memory)
    }

    pub fn from_bytes(gpu: &Gpu, bytes: &[u8]) -> Result<Memory, Error> {
        let memory = Memory::new(gpu, bytes.len())?;
        // SAFETY: nobody else has the block yet.
        unsafe { memory.write(0, bytes) }?;
        Ok(memory)
    }

    /// A copy on the same device.
    pub fn duplicate(&self) -> Result<Memory, Error> {
        let copy = Memory::new(&self.gpu, self.len)?;
        self.copy(0, &copy, 0, self.len)?;
        Ok(copy)
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub(super) fn address(&self) -> u64 {
        self.address
    }

    pub(super) fn buffer(&self) -> vk::Buffer {
        self.buffer
    }

    /// Notes that the work with this ticket uses the block.
    pub(super) fn mark(&self, ticket: u64) {
        self.last_use.fetch_max(ticket, Ordering::AcqRel);
        self.next.iter().for_each(|next| next.mark(ticket));
    }

    /// Copies the bytes from `start` on to the host, once the work that uses the block is done.
    pub fn read(&self, start: usize, bytes: &mut [u8]) -> Result<(), Error> {
        // Reading memory that the host does not cache is far slower than staging it.
        if self.is_mapped(vk::MemoryPropertyFlags::HOST_CACHED) {
            return self.read_mapped(start, bytes);
        }
        let stage = Memory::allocate(&self.gpu, bytes.len().min(STAGE), MemoryLocation::GpuToCpu)?;
        bytes.chunks_mut(STAGE).zip((start..).step_by(STAGE)).try_for_each(|(chunk, start)| {
            self.copy(start, &stage, 0, chunk.len())?;
            stage.read_mapped(0, chunk)
        })
    }

    /// Overwrites the bytes from `start` on, after the work that uses the block. It does not wait for that.
    ///
    /// # Safety
    /// No other thread may use the block meanwhile.
    pub(super) unsafe fn write(&self, start: usize, bytes: &[u8]) -> Result<(), Error> {
        assert!(start + bytes.len() <= self.len, "a write stays inside its block");
        let is_idle = self.last_use.load(Ordering::Acquire) <= self.gpu.queue().collect()?;
        if is_idle && self.is_mapped(vk::MemoryPropertyFlags::empty()) {
            // SAFETY: the range is inside the block, which neither the device nor another thread is using.
            unsafe { self.mapping().add(start).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        } else if (1..=INLINE).contains(&bytes.len()) && (start | bytes.len()).is_multiple_of(4) {
            // SAFETY: the command buffer is recording, and the range is inside the block and as Vulkan wants it.
            self.mark(self.gpu.queue().submit_once(|device, commands| unsafe {
                device.cmd_update_buffer(commands, self.buffer, start as u64, bytes);
            })?);
        } else {
            for (chunk, start) in bytes.chunks(STAGE).zip((start..).step_by(STAGE)) {
                let stage = Memory::allocate(&self.gpu, chunk.len(), MemoryLocation::CpuToGpu)?;
                // SAFETY: the stage is new, and has the size of the chunk.
                unsafe { stage.mapping().copy_from_nonoverlapping(chunk.as_ptr(), chunk.len()) };
                stage.copy(0, self, start, chunk.len())?;
            }
        }
        Ok(())
    }

    fn allocate(gpu: &Gpu, len: usize, location: MemoryLocation) -> Result<Memory, Error> {
        use vk::BufferUsageFlags as Usage;
        let exhausted = Error::OutOfMemory { bytes: len };
        let size = (len.max(1) as u64).checked_next_multiple_of(ALIGNMENT as u64).ok_or(exhausted.clone())?;
        if size > gpu.limits.buffer_bytes as u64 {
            return Err(exhausted);
        }
        let transfers = Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let usage = transfers | Usage::STORAGE_BUFFER | Usage::SHADER_DEVICE_ADDRESS | Usage::INDIRECT_BUFFER;
        let device = &gpu.device.0;
        // SAFETY: the device is open, and allows this size.
        let buffer =
            unsafe { device.create_buffer(&vk::BufferCreateInfo::default().size(size).usage(usage), None) };
        let buffer = buffer.map_err(failed_to("make a buffer"))?;
        let mut memory = Memory {
            gpu: gpu.clone(),
            buffer,
            allocation: Allocation::default(),
            address: 0,
            len,
            last_use: 0.into(),
            next: None,
        };

        // SAFETY: the buffer is of this device.
        let mut requirements = unsafe { device.get_buffer_memory_requirements(buffer) };
        requirements.alignment = requirements.alignment.max(ALIGNMENT as u64);
        let allocation_scheme = AllocationScheme::GpuAllocatorManaged;
        let request =
            AllocationCreateDesc { name: "", requirements, location, linear: true, allocation_scheme };
        let attempt = || gpu.queue().allocator.allocate(&request);
        gpu.queue().collect()?;
        let mut allocation = attempt();
        if allocation.is_err() {
            // Blocks that have been dropped are freed once their work is done.
            gpu.wait()?;
            allocation = attempt();
        }
        memory.allocation = allocation.map_err(|cause| match cause {
            AllocationError::OutOfMemory => exhausted,
            cause => Error::Device(format!("Vulkan cannot allocate {len} bytes: {cause}")),
        })?;
        // SAFETY: the allocation meets the buffer's requirements, and the buffer is bound only here.
        unsafe {
            let (block, offset) = (memory.allocation.memory(), memory.allocation.offset());
            device.bind_buffer_memory(buffer, block, offset).map_err(failed_to("make a buffer"))?;
            memory.address =
                device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(buffer));
        }
        Ok(memory)
    }

    fn is_mapped(&self, wanted: vk::MemoryPropertyFlags) -> bool {
        let wanted = wanted | vk::MemoryPropertyFlags::HOST_COHERENT;
        self.gpu.limits.mapping
            && self.allocation.mapped_ptr().is_some()
            && self.allocation.memory_properties().contains(wanted)
    }

    fn mapping(&self) -> *mut u8 {
        self.allocation.mapped_ptr().expect("the block is visible to the host").as_ptr().cast()
    }

    fn read_mapped(&self, start: usize, bytes: &mut [u8]) -> Result<(), Error> {
        assert!(start + bytes.len() <= self.len, "a read stays inside its block");
        self.gpu.wait_for(self.last_use.load(Ordering::Acquire))?;
        // SAFETY: the range is inside the block. Its writers are done, and a new one would need it borrowed mutably.
        unsafe { self.mapping().add(start).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    fn copy(&self, start: usize, target: &Memory, target_start: usize, len: usize) -> Result<(), Error> {
        assert!(
            start + len <= self.len && target_start + len <= target.len,
            "a copy stays inside its blocks"
        );
        if len > 0 {
            let region = vk::BufferCopy {
                src_offset: start as u64,
                dst_offset: target_start as u64,
                size: len as u64,
            };
            // SAFETY: the command buffer is recording, and the ranges are inside two distinct buffers of its device.
            let ticket = self.gpu.queue().submit_once(|device, commands| unsafe {
                device.cmd_copy_buffer(commands, self.buffer, target.buffer, &[region]);
            })?;
            [self, target].into_iter().for_each(|memory| memory.mark(ticket));
        }
        Ok(())
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let mut queue = self.gpu.queue();
        queue.retire(Garbage::Buffer(self.buffer, std::mem::take(&mut self.allocation)));
        // A lost device is reported by the next call that needs it.
        let _ = queue.collect();
    }
}
