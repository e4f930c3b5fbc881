//! Runs on the CPU with each argument against a page that faults when it is touched.
//!
//! A load past an array changes no result, so no comparison would show it. Only Linux gets the fences.

#![allow(unsafe_code, reason = "a fence is a system call")]

use crate::{Error, Executable};

/// A multiple of every system's page.
const PAGE: usize = 64 << 10;

/// Bytes that start just after one fence, or end just before another.
struct Fenced {
    memory: Vec<u8>,
    fences: [usize; 2],
    start: usize,
    len: usize,
}

impl Fenced {
    fn new(bytes: &[u8], at_end: bool) -> Fenced {
        let (len, room) = (bytes.len(), bytes.len().next_multiple_of(PAGE));
        let memory = vec![0; room + 3 * PAGE];
        let first = memory.as_ptr().align_offset(PAGE);
        let start = first + PAGE + if at_end { room - len } else { 0 };
        let mut fenced = Fenced { memory, fences: [first, first + PAGE + room], start, len };
        fenced.bytes().copy_from_slice(bytes);
        fenced.close(true);
        fenced
    }

    fn bytes(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..][..self.len]
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn close(&mut self, closed: bool) {
        for fence in self.fences {
            #[cfg(target_os = "linux")]
            {
                let access = if closed { libc::PROT_NONE } else { libc::PROT_READ | libc::PROT_WRITE };
                // SAFETY: the pages lie inside the vector, and are open again before it is freed.
                let status =
                    unsafe { libc::mprotect(self.memory.as_mut_ptr().add(fence).cast(), PAGE, access) };
                assert_eq!(status, 0);
            }
        }
    }
}

impl Drop for Fenced {
    fn drop(&mut self) {
        self.close(false);
    }
}

/// The outputs after a run. It is made twice, with the fences on either side, and both must leave the same.
pub fn run_fenced(
    executable: &Executable,
    inputs: &[Vec<u8>],
    outputs: &[Vec<u8>],
) -> Result<Vec<Vec<u8>>, Error> {
    let [first, second] = [false, true].map(|at_end| {
        let [mut inputs, mut outputs] = [inputs, outputs]
            .map(|blocks| blocks.iter().map(|bytes| Fenced::new(bytes, at_end)).collect::<Vec<_>>());
        let read = inputs.iter_mut().map(|input| &*input.bytes());
        executable.run(read, outputs.iter_mut().map(Fenced::bytes), &mut executable.workspace()?)?;
        Ok(outputs.iter_mut().map(|output| output.bytes().to_vec()).collect())
    });
    assert!(first == second, "the outputs depend on where the arguments lie");
    first
}
