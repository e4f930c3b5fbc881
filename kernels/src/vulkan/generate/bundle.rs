//! Launches as the guests of one shader, in which each has a range of the groups.

use super::{Generator, Launch};
use crate::ir::Kernel;
use crate::vulkan::shader::{Shader, Teamwork};

/// A launch, and what its generator needs to make it again.
pub struct Member<'k> {
    pub kernel: &'k Kernel,
    /// The generator's `free` and `rank` when it began.
    pub free: usize,
    pub rank: usize,
    /// Its number among the launches of the kernel.
    pub number: usize,
    pub launch: Launch,
}

/// The launch of a kernel that goes into a bundle's shader.
#[derive(Clone, Copy)]
pub(super) struct Guest<'a> {
    pub shader: &'a Shader<'a>,
    pub first_group: usize,
    /// How many of the kernel's launches come before it.
    pub number: usize,
}

impl Generator<'_> {
    /// One launch for `members` that differ in their form only by their teamwork, unless the device cannot run it.
    pub fn bundle(mut self, members: &[&Member]) -> Option<Launch> {
        let forms = || members.iter().filter_map(|member| member.launch.guest);
        let form = forms().find(|form| form.teamwork == Teamwork::Shuffles).or(forms().next())?;
        let (shader, mut groups) = (self.shader(form), 0);
        for &&Member { kernel, free, rank, number, ref launch } in members {
            let guest = Some(Guest { shader: &shader, first_group: groups, number });
            Generator { guest, rank, ..Generator::new(self.limits, self.counts, self.cells, free) }
                .kernel(kernel)
                .ok()?;
            groups += launch.groups as usize;
        }
        (shader.shared_bytes() <= self.limits.shared_bytes).then_some(())?;
        self.launch(shader, groups, 0, [], []).ok()?;
        let launches = || members.iter().map(|member| &member.launch);
        let touches = launches().flat_map(|launch| launch.touches.clone()).collect();
        Some(Launch { touches, work: launches().map(|launch| launch.work).max()?, ..self.launches.pop()? })
    }
}
