//! Executable memory, as each system wants it. No thread can both write it and run it at one time.

use std::io;

#[cfg(all(target_os = "macos", target_arch = "aarch64"))]
pub use apple::Mapping;
#[cfg(not(all(target_os = "macos", target_arch = "aarch64")))]
pub use memmap2::Mmap as Mapping;

/// Maps `size` bytes that `fill` writes.
pub fn map_executable(size: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<Mapping> {
    #[cfg(all(target_os = "macos", target_arch = "aarch64"))]
    let mapping = Mapping::new(size, fill)?;
    #[cfg(not(all(target_os = "macos", target_arch = "aarch64")))]
    let mapping = {
        let mut memory = memmap2::MmapMut::map_anon(size)?;
        fill(&mut memory);
        memory.make_exec()?
    };
    if show_to_instruction_caches(&mapping) { Ok(mapping) } else { Err(io::ErrorKind::Unsupported.into()) }
}

#[cfg(all(
    target_arch = "aarch64",
    any(target_os = "linux", target_os = "android", target_os = "macos", windows)
))]
fn show_to_instruction_caches(code: &[u8]) -> bool {
    // SAFETY: the range is mapped.
    unsafe { clear_cache::clear_cache(code.as_ptr(), code.as_ptr_range().end) }
}

/// Those of x86 follow by themselves.
#[cfg(not(all(
    target_arch = "aarch64",
    any(target_os = "linux", target_os = "android", target_os = "macos", windows)
)))]
fn show_to_instruction_caches(_: &[u8]) -> bool {
    cfg!(target_arch = "x86_64")
}

/// A hardened process on Apple silicon may run only memory with `MAP_JIT`, which each thread sees as either writable or
/// executable.
#[cfg(all(target_os = "macos", target_arch = "aarch64"))]
mod apple {
    use std::ops::Deref;
    use std::{io, ptr, slice};

    pub struct Mapping(*mut u8, usize);

    // SAFETY: it owns its bytes, which never change.
    unsafe impl Send for Mapping {}
    // SAFETY: as above.
    unsafe impl Sync for Mapping {}

    impl Mapping {
        pub fn new(size: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<Mapping> {
            let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
            let (flags, mut bytes) = (libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_JIT, vec![0; size]);
            fill(&mut bytes);
            // SAFETY: the mapping is new and has this size, and this thread runs no generated code while it may write.
            unsafe {
                let start = libc::mmap(ptr::null_mut(), size, access, flags, -1, 0);
                if start == libc::MAP_FAILED {
                    return Err(io::Error::last_os_error());
                }
                libc::pthread_jit_write_protect_np(0);
                start.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), size);
                libc::pthread_jit_write_protect_np(1);
                Ok(Mapping(start.cast(), size))
            }
        }
    }

    impl Deref for Mapping {
        type Target = [u8];

        fn deref(&self) -> &[u8] {
            // SAFETY: these bytes are mapped for as long as this lives.
            unsafe { slice::from_raw_parts(self.0, self.1) }
        }
    }

    impl Drop for Mapping {
        fn drop(&mut self) {
            // SAFETY: nothing borrows the bytes any more.
            unsafe { libc::munmap(self.0.cast(), self.1) };
        }
    }
}
