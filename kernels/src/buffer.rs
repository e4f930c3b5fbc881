//! Owned bytes on a device.

use std::fmt;

use crate::device::Backend;
#[cfg(feature = "vulkan")]
use crate::vulkan;
use crate::{Device, Element, Error, cpu};

/// Owned bytes on a device.
pub struct Buffer(pub(crate) Storage);

pub(crate) enum Storage {
    Cpu(cpu::Memory),
    #[cfg(feature = "vulkan")]
    Vulkan(Box<vulkan::Memory>),
}

impl Buffer {
    /// A buffer of zeros. On the CPU it is aligned to 64 bytes.
    pub fn zeroed(device: &Device, bytes: usize) -> Result<Buffer, Error> {
        match &device.0 {
            Backend::Cpu => Ok(Buffer(Storage::Cpu(cpu::Memory::zeroed(bytes)?))),
            #[cfg(feature = "vulkan")]
            Backend::Vulkan(gpu) => vulkan::Memory::zeroed(gpu, bytes).map(Buffer::on_vulkan),
        }
    }

    /// Zeros on the CPU, which take memory only as they are written.
    pub fn untouched(bytes: usize) -> Result<Buffer, Error> {
        Ok(Buffer(Storage::Cpu(cpu::Memory::untouched(bytes)?)))
    }

    /// As [`zeroed`](Buffer::zeroed), but it may hold whatever an earlier buffer left.
    pub fn for_overwrite(device: &Device, bytes: usize) -> Result<Buffer, Error> {
        match &device.0 {
            Backend::Cpu => Ok(Buffer(Storage::Cpu(cpu::Memory::for_overwrite(bytes)?))),
            #[cfg(feature = "vulkan")]
            Backend::Vulkan(gpu) => vulkan::Memory::new(gpu, bytes).map(Buffer::on_vulkan),
        }
    }

    /// A copy of `bytes`, which may have any alignment.
    pub fn from_bytes(device: &Device, bytes: &[u8]) -> Result<Buffer, Error> {
        match &device.0 {
            Backend::Cpu => {
                let mut memory = cpu::Memory::for_overwrite(bytes.len())?;
                memory.bytes_mut().copy_from_slice(bytes);
                Ok(Buffer(Storage::Cpu(memory)))
            }
            #[cfg(feature = "vulkan")]
            Backend::Vulkan(gpu) => vulkan::Memory::from_bytes(gpu, bytes).map(Buffer::on_vulkan),
        }
    }

    /// A copy of `cells`.
    pub fn from_slice<T: Element>(device: &Device, cells: &[T]) -> Result<Buffer, Error> {
        Buffer::from_bytes(device, bytemuck::cast_slice(cells))
    }

    /// A buffer on the CPU that takes over the vector's memory.
    pub fn from_vec<T: Element>(cells: Vec<T>) -> Buffer {
        Buffer(Storage::Cpu(cpu::Memory::from_vec(cells)))
    }

    /// Where the bytes are.
    pub fn device(&self) -> Device {
        match &self.0 {
            Storage::Cpu(_) => Device::cpu(),
            #[cfg(feature = "vulkan")]
            Storage::Vulkan(memory) => Device(Backend::Vulkan(memory.gpu().clone())),
        }
    }

    /// The size in bytes.
    pub fn len(&self) -> usize {
        match &self.0 {
            Storage::Cpu(memory) => memory.bytes().len(),
            #[cfg(feature = "vulkan")]
            Storage::Vulkan(memory) => memory.len(),
        }
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes, if they are on the CPU.
    pub fn bytes(&self) -> Option<&[u8]> {
        match &self.0 {
            Storage::Cpu(memory) => Some(memory.bytes()),
            #[cfg(feature = "vulkan")]
            Storage::Vulkan(_) => None,
        }
    }

    /// The bytes, if they are on the CPU.
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match &mut self.0 {
            Storage::Cpu(memory) => Some(memory.bytes_mut()),
            #[cfg(feature = "vulkan")]
            Storage::Vulkan(_) => None,
        }
    }

    /// The cells, if they are on the CPU and the bytes are aligned, whole and valid values of `T`.
    pub fn cells<T: Element>(&self) -> Option<&[T]> {
        match self.bytes()? {
            [] => Some(&[]),
            bytes => bytemuck::checked::try_cast_slice(bytes).ok(),
        }
    }

    /// As [`cells`](Buffer::cells).
    pub fn cells_mut<T: Element>(&mut self) -> Option<&mut [T]> {
        match self.bytes_mut()? {
            [] => Some(&mut []),
            bytes => bytemuck::checked::try_cast_slice_mut(bytes).ok(),
        }
    }

    /// A copy on `device`, which may be this buffer's own.
    pub fn to(&self, device: &Device) -> Result<Buffer, Error> {
        match &self.0 {
            Storage::Cpu(memory) => Buffer::from_bytes(device, memory.bytes()),
            #[cfg(feature = "vulkan")]
            Storage::Vulkan(memory) if *device == self.device() => memory.duplicate().map(Buffer::on_vulkan),
            #[cfg(feature = "vulkan")]
            Storage::Vulkan(memory) => {
                let mut copy = cpu::Memory::for_overwrite(memory.len())?;
                memory.read(0, copy.bytes_mut())?;
                if device.is_cpu() {
                    Ok(Buffer(Storage::Cpu(copy)))
                } else {
                    Buffer::from_bytes(device, copy.bytes())
                }
            }
        }
    }

    #[cfg(feature = "vulkan")]
    fn on_vulkan(memory: vulkan::Memory) -> Buffer {
        Buffer(Storage::Vulkan(Box::new(memory)))
    }
}

/// An empty buffer on the CPU.
impl Default for Buffer {
    fn default() -> Buffer {
        Buffer::from_vec(Vec::<u64>::new())
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes on {})", self.len(), self.device())
    }
}
