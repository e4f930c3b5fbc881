//! Finds the loops of a chain's kernels that run along the same axis of the arrays between them.

use einfach_kernels::ir::Access;

use crate::passes::common::chain::{Member, sharers};

/// Which loops of the members stand for the same label.
pub(super) struct Labels {
    /// For each member and each of its loops, the label's number.
    pub of_loop: Vec<Vec<usize>>,
    /// For each label, whether some member reads another's result at other positions along it than its own.
    pub shifted: Vec<bool>,
}

impl Labels {
    /// Joins loops through the members' results, and through the arrays of `most` cells that they only read.
    pub fn of(members: &[Member], most: usize) -> Option<Labels> {
        let mut numbers = 0..;
        let of_loop =
            members.iter().map(|member| numbers.by_ref().take(member.nest.loops.len()).collect()).collect();
        let (mut labels, mut clashes) = (Labels { of_loop, shifted: vec![false; numbers.start] }, Vec::new());
        for (owner, member) in members.iter().enumerate() {
            let reads =
                member.nest.reads.iter().filter(|read| read.view.cells() == most).map(|read| (read, false));
            for (access, written) in member.nest.stores.iter().map(|store| (&store.access, true)).chain(reads)
            {
                for (sharer, other) in sharers(members, access).filter(|(sharer, _)| *sharer != owner) {
                    if other.view != access.view {
                        if written {
                            return None;
                        }
                        continue;
                    }
                    for axis in (0..access.index.len()).filter(|&axis| access.view.dims[axis] > 1) {
                        if labels.unite(members, axis, [(owner, access), (sharer, other)]).is_none()
                            && written
                        {
                            clashes.extend(access.index[axis].loops().map(|(index, _)| (owner, index)));
                        }
                    }
                }
            }
        }
        clashes.into_iter().for_each(|(member, index)| labels.shifted[labels.of_loop[member][index]] = true);
        Some(labels)
    }

    /// Gives one label to the loops of two accesses, if each simply runs along this axis.
    fn unite(&mut self, members: &[Member], axis: usize, pair: [(usize, &Access); 2]) -> Option<()> {
        let [own, other] = pair.map(|(member, access)| {
            let index = access.index[axis].as_loop()?;
            (members[member].nest.loops[index].extent == access.view.dims[axis])
                .then(|| self.of_loop[member][index])
        });
        let (own, other) = (own?, other?);
        self.of_loop.iter_mut().flatten().filter(|label| **label == other).for_each(|label| *label = own);
        Some(())
    }

    /// The only loop of a member that has this label.
    pub fn loop_of(&self, member: usize, label: usize) -> Option<usize> {
        let loops = &self.of_loop[member];
        loops.iter().position(|&own| own == label).filter(|&first| !loops[first + 1..].contains(&label))
    }
}
