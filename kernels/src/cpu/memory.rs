//! Aligned blocks of host memory, recycled when they are large.
//!
//! The system allocator hands large blocks back to the kernel, so each new one would cost a page fault for
//! every 4 KiB, which is more than a pointwise kernel spends on them. Freed blocks wait in a bounded list
//! instead, and the largest ask for huge pages, which also spare a product its TLB misses.

use std::alloc::{self, Layout};
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Element, Error};

/// The alignment of what we allocate: a cache line.
pub(crate) const LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;
const SMALLEST_RECYCLED: usize = 16 << 10;
const MOST_SPARE_BYTES: usize = 256 << 20;
const MOST_SPARE_BLOCKS: usize = 256;

/// Initialised bytes.
pub(crate) struct Memory {
    block: ManuallyDrop<Block>,
    len: usize,
    recycled: bool,
}

/// An allocation, of which `capacity` bytes from `start` on are initialised.
struct Block {
    allocation: NonNull<u8>,
    layout: Layout,
    start: NonNull<u8>,
    capacity: usize,
}

// SAFETY: a block owns its plain bytes, as a `Vec<u8>` does.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    /// The first `small_pages` bytes, a multiple of a huge page, ask for none.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn zeroed(capacity: usize, small_pages: usize) -> Option<Block> {
        // Blocks that all began on a page would compete for the same cache sets.
        static BLOCKS: AtomicUsize = AtomicUsize::new(0);
        let (align, stagger) = match capacity {
            ..HUGE_PAGE => (LINE, 0),
            _ => (HUGE_PAGE, BLOCKS.fetch_add(1, Ordering::Relaxed) % 16 * 17 * LINE),
        };
        // Aligning by hand lets the allocator return untouched zero pages rather than clear them.
        let layout = Layout::from_size_align(capacity.checked_add(align + stagger)?, 8).ok()?;
        // SAFETY: the layout is not empty.
        let allocation = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        // SAFETY: the allocation has `align` bytes to spare.
        let aligned = unsafe { allocation.add(allocation.addr().get().wrapping_neg() % align) };
        #[cfg(target_os = "linux")]
        if let Some(rest @ HUGE_PAGE..) = capacity.checked_sub(small_pages) {
            // SAFETY: the range is ours and starts on a page. The advice changes no byte, so a refusal is harmless.
            unsafe {
                libc::madvise(
                    aligned.add(small_pages).as_ptr().cast(),
                    rest / align * align,
                    libc::MADV_HUGEPAGE,
                )
            };
        }
        // SAFETY: the allocation has another `stagger` bytes to spare.
        Some(Block { allocation, layout, start: unsafe { aligned.add(stagger) }, capacity })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: the global allocator gave us this allocation with this layout.
            unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) }
        }
    }
}

/// Freed blocks, the oldest first.
struct Spare {
    blocks: VecDeque<Block>,
    bytes: usize,
}

impl Spare {
    fn lock() -> MutexGuard<'static, Spare> {
        static SPARE: Mutex<Spare> = Mutex::new(Spare { blocks: VecDeque::new(), bytes: 0 });
        SPARE.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The newest block that fits without much waste, since it is the likeliest to be in cache.
    fn take(&mut self, len: usize) -> Option<Block> {
        let at =
            self.blocks.iter().rposition(|block| block.capacity >= len && block.capacity - len <= len / 8)?;
        self.blocks.remove(at).inspect(|block| self.bytes -= block.capacity)
    }

    fn put(&mut self, block: Block) {
        self.bytes += block.capacity;
        self.blocks.push_back(block);
        while self.bytes > MOST_SPARE_BYTES || self.blocks.len() > MOST_SPARE_BLOCKS {
            self.bytes -= self.blocks.pop_front().map_or(0, |block| block.capacity);
        }
    }
}

impl Memory {
    pub fn zeroed(len: usize) -> Result<Memory, Error> {
        Memory::new(len, true)
    }

    pub fn untouched(len: usize) -> Result<Memory, Error> {
        let block = Block::zeroed(len, HUGE_PAGE).ok_or(Error::OutOfMemory { bytes: len })?;
        Ok(Memory { block: ManuallyDrop::new(block), len, recycled: false })
    }

    pub fn for_overwrite(len: usize) -> Result<Memory, Error> {
        Memory::new(len, false)
    }

    fn new(len: usize, clear: bool) -> Result<Memory, Error> {
        let recycled = (SMALLEST_RECYCLED..=MOST_SPARE_BYTES).contains(&len);
        let block = match recycled.then(|| Spare::lock().take(len)).flatten() {
            Some(block) if clear => {
                // SAFETY: the block has at least `len` bytes, and is ours alone.
                unsafe { ptr::write_bytes(block.start.as_ptr(), 0, len) };
                block
            }
            Some(block) => block,
            None => Block::zeroed(len, 0).ok_or(Error::OutOfMemory { bytes: len })?,
        };
        Ok(Memory { block: ManuallyDrop::new(block), len, recycled })
    }

    pub fn from_vec<T: Element>(cells: Vec<T>) -> Memory {
        let mut cells = ManuallyDrop::new(cells);
        let len = size_of_val(cells.as_slice());
        let layout = Layout::array::<T>(cells.capacity()).expect("the vector has this layout");
        let start = NonNull::new(cells.as_mut_ptr()).expect("a vector's pointer is never null").cast();
        let block = Block { allocation: start, layout, start, capacity: len };
        Memory { block: ManuallyDrop::new(block), len, recycled: false }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the block has at least `len` initialised bytes.
        unsafe { slice::from_raw_parts(self.block.start.as_ptr(), self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and they are ours alone.
        unsafe { slice::from_raw_parts_mut(self.block.start.as_ptr(), self.len) }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let block = unsafe { ManuallyDrop::take(&mut self.block) };
        if self.recycled {
            Spare::lock().put(block);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_recycled_ones_are_cleared() {
        for len in [0, 1, 100_003, 3 << 20] {
            for _ in 0..2 {
                let mut memory = Memory::zeroed(len).unwrap();
                assert_eq!((memory.bytes().as_ptr().addr() % LINE, memory.bytes().len()), (0, len));
                assert!(memory.bytes().iter().all(|&byte| byte == 0));
                memory.bytes_mut().fill(7);
            }
        }
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        for bytes in [usize::MAX, isize::MAX as usize / 2] {
            assert_eq!(Memory::zeroed(bytes).err(), Some(Error::OutOfMemory { bytes }));
        }
    }
}
