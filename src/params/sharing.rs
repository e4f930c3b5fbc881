//! Tells where a model has asked for one name more than once, since that may be a slip.

use std::panic::Location;

/// The calls of `scope` on the way to a parameter, and then the call that names it.
pub(super) type Route = Vec<&'static Location<'static>>;

const MOST_SHOWN: usize = 4;

/// For a name that was reached more than once: the lines at which its routes part, or else how often one was taken.
pub(super) fn remark(routes: &[Route]) -> Option<String> {
    let [first, _, ..] = routes else { return None };
    let show = |at: &Location| format!("{}:{}", at.file(), at.line());
    let parts_at = |step: &usize| routes.iter().any(|route| route.get(*step) != first.get(*step));
    let Some(fork) = (0..first.len()).find(parts_at) else {
        return Some(format!("shared: {} times from {}", routes.len(), show(first.last()?)));
    };
    let mut places = Vec::from_iter(routes.iter().filter_map(|route| route.get(fork).or(route.last())));
    places.sort_unstable();
    places.dedup();
    let more = if places.len() > MOST_SHOWN { " and more" } else { "" };
    Some(format!(
        "shared: {}{more}",
        Vec::from_iter(places.iter().take(MOST_SHOWN).map(|at| show(at))).join(", ")
    ))
}
