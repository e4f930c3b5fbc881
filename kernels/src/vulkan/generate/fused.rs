//! A parallel repeat as one launch. A group takes a round, and runs the kernels of the body one after another.
//!
//! What passes between them lies in shared memory if it fits. Otherwise as many groups as keep the device busy each
//! have a slot of the workspace, which stays in cache, and take several rounds.

use std::ops::Range;

use super::flat::Cell;
use super::point::{Patch, Point};
use super::{ALIGNMENT, Generator, Refusal, Touch, load_counter};
use crate::DType;
use crate::ir::{Kernel, Let, Place, Repeat, View};
use crate::vulkan::limits::Limits;
use crate::vulkan::shader::{Form, Scratch, Shader, Teamwork, Ty};

/// The fewest slots, and the most bytes of them all.
const FEWEST_SLOTS: usize = 64;
const MOST_SLOT_BYTES: usize = 256 << 20;

/// Directly nested parallel repeats.
struct Tiles<'k> {
    counts: Vec<usize>,
    rounds: usize,
    body: &'k [Kernel],
    /// Every view of the body, and whether it is written.
    views: Vec<(View, bool)>,
}

impl Tiles<'_> {
    fn new(repeat: &Repeat) -> Option<Tiles<'_>> {
        let (mut counts, mut body) = (vec![repeat.count], &repeat.body);
        while let [Kernel::Repeat(inner @ Repeat { parallel: true, .. })] = &body[..] {
            counts.push(inner.count);
            body = &inner.body;
        }
        let rounds = counts.iter().try_fold(1usize, |rounds, &count| rounds.checked_mul(count))?;
        let mut views = Vec::new();
        body.clone()
            .iter_mut()
            .for_each(|it| it.visit_views(&mut |view, written| views.push((view.clone(), written))));
        (1..1 << 31).contains(&rounds).then_some(Tiles { counts, rounds, body, views })
    }

    fn scratch(&self) -> impl Iterator<Item = &View> {
        self.views.iter().map(|it| &it.0).filter(|view| view.place == Place::Scratch)
    }

    /// The bytes outside the scratch that one kernel writes and another touches, from where their addresses may start.
    fn exchanged(&self) -> Vec<(Place, Range<usize>)> {
        let overlap = |a: &View, b: &View| {
            let (own, other) = (a.span(), b.span());
            a.place == b.place && own.start < other.end && other.start < own.end
        };
        let is_exchanged = |(view, written): &&(View, bool)| {
            *written
                && view.place != Place::Scratch
                && self.views.iter().filter(|it| overlap(&it.0, view)).count() > 1
        };
        let bytes = |(view, _): &(View, bool)| (view.place, Cell::whole(view).base..view.span().end);
        self.views.iter().filter(is_exchanged).map(bytes).collect()
    }
}

impl<'a> Generator<'a> {
    /// Appends the launch, unless the device cannot run the repeat as one.
    pub fn fuse(&mut self, repeat: &Repeat) -> bool {
        Tiles::new(repeat).and_then(|tiles| self.launch_tiles(&tiles)).is_some()
    }

    fn launch_tiles(&mut self, tiles: &Tiles) -> Option<()> {
        let limits = self.limits;
        let bytes =
            tiles.scratch().map(|view| view.span().end).max().unwrap_or(0).next_multiple_of(ALIGNMENT);
        let fits = |built: &(Shader, usize)| built.0.shared_bytes() <= limits.shared_bytes;
        let may_share = bytes <= limits.shared_bytes && tiles.scratch().all(|view| view.dtype.size() == 4);
        let shared =
            may_share.then(|| self.in_groups(tiles, Scratch::Shared(bytes), tiles.rounds).ok()).flatten();
        let (mut groups, mut slots, mut room) = (tiles.rounds, None, None);
        let (shader, work) = match shared.filter(fits) {
            Some(built) => built,
            None => {
                let most = MOST_SLOT_BYTES.min(limits.buffer_bytes) / bytes.max(1);
                let count = (limits.occupancy / limits.group_size()).max(FEWEST_SLOTS).min(groups).min(most);
                let view = (count > 0).then(|| self.temporary(DType::U8, &[count, bytes]))?;
                let scratch = Scratch::Slots { start: view.start, bytes };
                let (single, work) = self.in_groups(tiles, scratch, groups).ok().filter(fits)?;
                let of_all = work.saturating_mul(count * limits.group_size()) as u64;
                let each = (limits.work / of_all.max(1)).min(limits.rounds / (single.rounds() + 1) / 2);
                groups = groups.div_ceil(each.clamp(1, groups as u64) as usize).max(count);
                (slots, room) = (Some(count), Some(view));
                self.in_groups(tiles, scratch, groups).ok()?
            }
        };
        self.launch(shader, groups, work, [], []).ok()?;
        let launch = self.launches.last_mut()?;
        let views = tiles
            .views
            .iter()
            .filter(|it| it.0.place != Place::Scratch)
            .cloned()
            .chain(room.map(|it| (it, true)));
        launch.touches.extend(views.map(|(view, writes)| Touch {
            place: view.place,
            bytes: view.span(),
            writes,
        }));
        launch.slots = slots;
        self.check_spans().ok()
    }

    /// The shader for so many `groups`, and the work of one invocation.
    fn in_groups(
        &self,
        tiles: &Tiles,
        scratch: Scratch,
        groups: usize,
    ) -> Result<(Shader<'a>, usize), Refusal> {
        let threads = self.limits.group_size();
        let teamwork = if self.limits.shuffles { Teamwork::Shuffles } else { Teamwork::None };
        let shader = self.shader(Form { threads, index: Ty::U32, teamwork });
        shader.share(scratch, tiles.exchanged());
        let limits =
            Limits { occupancy: threads, matrices: Default::default(), naive: false, ..*self.limits };
        let (turns, counts, mut work) =
            (tiles.rounds.div_ceil(groups), [self.counts, &tiles.counts].concat(), Ok(0));
        // A group's rounds lie far apart, so that masks leave each about as much to do.
        let count = match tiles.rounds % groups {
            0 => shader.uint(turns),
            longer => shader.group().below(longer).select(shader.uint(turns), turns - 1),
        };
        shader.repeat_at_most(turns, count, false, &[], |turn, _| {
            let loops = Vec::from_iter(0..tiles.counts.len());
            let point = Point::origin(&shader, loops.len(), Patch::default());
            let point = point.moved(&loops, &tiles.counts, turn * groups + shader.group());
            (self.counts.len()..)
                .zip(point.positions)
                .for_each(|(depth, round)| shader.set_counter(depth, round));
            work = in_turn(&shader, &limits, tiles.body, &counts);
            Vec::new()
        });
        Ok((shader, work?.saturating_mul(turns)))
    }
}

/// Appends kernels to the `host`, and gives the work of one invocation.
fn in_turn(host: &Shader, limits: &Limits, kernels: &[Kernel], counts: &[usize]) -> Result<usize, Refusal> {
    let inner = |body, count: usize| in_turn(host, limits, body, &[counts, &[count]].concat());
    kernels.iter().try_fold(0usize, |before, kernel| {
        let mut work = Ok(0);
        match kernel {
            Kernel::Nest(_) | Kernel::Product(_) => {
                let mut generator = Generator { host: Some(host), ..Generator::new(limits, counts, &[], 0) };
                work = generator.kernel(kernel).map(|()| generator.work);
            }
            &Kernel::Repeat(Repeat { count: count @ ..0x8000_0000, limit: None, ref body, .. }) => {
                host.repeat(host.uint(count), false, &[], |round, _| {
                    host.set_counter(counts.len(), round);
                    work = inner(body, count).map(|work| work.saturating_mul(count));
                    Vec::new()
                });
            }
            Kernel::Let(Let { cell, count, body }) => {
                host.begin_kernel();
                load_counter(host, counts.len(), cell, *count);
                work = inner(body, *count);
                // Until every invocation has read the cell, none may write it again.
                host.end_kernel();
            }
            _ => work = Err("cannot fuse these kernels".into()),
        }
        Ok(before.saturating_add(work?))
    })
}
