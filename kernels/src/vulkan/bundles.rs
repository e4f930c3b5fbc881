//! Which launches share a dispatch.
//!
//! A small launch takes less time than starting it, and leaves most of the device idle. So those that need not wait for
//! each other run side by side in one shader, as the gradients of a layer's weights do with that of its input.

use super::generate::{Launch, Touch};
use super::hazards::clash;
use super::shader::Teamwork;

/// The most launches in a bundle, and the most bundles that a launch moves past.
const MOST_MEMBERS: usize = 8;
const WINDOW: usize = 16;
/// The most operations of a member. A larger launch fills the device, and is better off with its own count of registers.
const SMALL: u64 = 1 << 28;

/// The numbers of all the launches, in bundles that do the same work when run in order.
pub fn bundles(launches: &[&Launch]) -> Vec<Vec<usize>> {
    let form = |launch: &Launch| {
        let is_small = launch.work.saturating_mul(launch.groups.into()) <= SMALL;
        let form = launch.guest.filter(|form| is_small && form.teamwork != Teamwork::Matrices)?;
        Some((form.threads, form.index))
    };
    // From the last, so that what nothing waits for finds the bundles of the work that goes on.
    let mut bundles: Vec<(Vec<usize>, Vec<&Touch>)> = Vec::new();
    for (number, launch) in launches.iter().enumerate().rev() {
        let passed = bundles.iter_mut().rev().take(if form(launch).is_some() { WINDOW } else { 0 });
        let passed = passed
            .take_while(|(_, later)| !launch.touches.iter().any(|own| later.iter().any(|it| clash(own, it))));
        let has_room =
            |members: &[usize]| members.len() < MOST_MEMBERS && form(launches[members[0]]) == form(launch);
        match passed.filter(|(members, _)| has_room(members)).last() {
            Some((members, touches)) => {
                members.push(number);
                touches.extend(&launch.touches);
            }
            None => bundles.push((vec![number], launch.touches.iter().collect())),
        }
    }
    bundles.into_iter().rev().map(|(members, _)| members).collect()
}
