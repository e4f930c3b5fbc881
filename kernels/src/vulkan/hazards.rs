//! Which launches must wait for earlier ones.

use super::generate::Touch;

/// Beyond this many touches a barrier costs less than searching them.
const MOST_PENDING: usize = 512;

/// Whether one must wait for the other.
pub fn clash(a: &Touch, b: &Touch) -> bool {
    (a.writes || b.writes)
        && a.place == b.place
        && a.bytes.start.max(b.bytes.start) < a.bytes.end.min(b.bytes.end)
}

/// What the launches since the last barrier have touched.
#[derive(Default)]
pub struct Hazards {
    pending: Vec<Touch>,
}

impl Hazards {
    /// Notes a launch, and says whether a barrier must go before it.
    pub fn admit(&mut self, touches: &[Touch]) -> bool {
        let waits = self.pending.len() > MOST_PENDING
            || touches.iter().any(|touch| self.pending.iter().any(|earlier| clash(touch, earlier)));
        if waits {
            self.pending.clear();
        }
        self.pending.extend_from_slice(touches);
        waits
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Place;

    #[test]
    fn only_a_write_and_another_touch_of_the_same_bytes_need_a_barrier() {
        let mut hazards = Hazards::default();
        let mut admit = |place, bytes, writes| hazards.admit(&[Touch { place, bytes, writes }]);
        assert!(!admit(Place::Workspace, 0..64, false));
        assert!(!admit(Place::Workspace, 0..64, false), "two reads");
        assert!(!admit(Place::Workspace, 64..128, true), "neighbours");
        assert!(!admit(Place::Output(0), 0..128, true), "another place");
        assert!(admit(Place::Workspace, 63..64, true), "a write after a read");
        assert!(!admit(Place::Output(0), 0..128, false), "the barrier has settled that write");
        assert!(admit(Place::Workspace, 60..70, false), "a read after a write");
        assert!(!admit(Place::Scratch, 0..4, true));
        assert!(admit(Place::Scratch, 0..4, true), "two writes");
    }
}
