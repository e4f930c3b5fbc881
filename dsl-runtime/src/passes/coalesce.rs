//! Removes a copy by giving its source the buffer of its destination, where the source dies with the copy.
//!
//! That is how results are computed right in the outputs, and how updates of temporaries, carries and donated inputs
//! happen in place. A donated input that dies early enough lends its memory to an output too.

use einfach_kernels::ir::{Kernel, Nest};
use rustc_hash::FxHashMap;

use super::buffers::{Buffer, Home, Listing, as_copy, buffer, same_cell};
use super::lifetimes::{Lifetimes, each_kernel};

pub(super) fn coalesce(listing: &mut Listing) {
    let mut lifetimes = Lifetimes::of(listing);
    let Listing { kernels, buffers } = listing;
    let (mut copies, mut must_be_dense) = (Vec::new(), vec![false; buffers.len()]);
    each_kernel(kernels, &mut |kernel| {
        copies.push(as_copy(kernel).map(|(from, to)| (buffer(from), buffer(to))));
        let strided = matches!(kernel, Kernel::Nest(_) | Kernel::Product(_));
        kernel.visit_own_views(&mut |view, _| {
            must_be_dense[buffer(view)] |= !strided || view.dims != buffers[buffer(view)].dims
        });
    });

    // From the last copy back, so that a chain of updates knows its output by the time that it meets its input.
    let mut renamed: Vec<usize> = (0..buffers.len()).collect();
    for time in (0..copies.len()).rev() {
        let copy_at = |time: usize| copies[time].map(|(from, to)| (find(&renamed, from), find(&renamed, to)));
        let Some((from, to)) = copy_at(time).filter(|(from, to)| from != to) else { continue };
        let Some((born, dies)) = lifetimes.span(from) else { continue };
        let (home, born) = match (buffers[from].home, buffers[to].home) {
            (Home::Input { index: input, .. }, Home::Output { index, donor: None })
                if is_donor(&buffers[from]) && buffers[to].layout.is_none() =>
            {
                (Home::Output { index, donor: Some(input) }, None)
            }
            (Home::Workspace, home) if buffers[to].layout.is_none() || !must_be_dense[from] => {
                (home, Some(born))
            }
            _ => continue,
        };
        let round_trip = |at: usize| Some(at) == born && copy_at(at) == Some((to, from));
        if dies == time
            && lifetimes.touches[to].range(born.unwrap_or(0)..time).all(|&at| round_trip(at))
            && lifetimes.scopes_around(time).all(|scope| born.is_some_and(|born| scope.contains(&born)))
        {
            let touches = std::mem::take(&mut lifetimes.touches[from]);
            lifetimes.touches[to].extend(touches);
            must_be_dense[to] |= must_be_dense[from];
            (renamed[from], buffers[to].home) = (to, home);
        }
    }
    rename(kernels, &renamed);
    donate(listing);
}

fn is_donor(buffer: &Buffer) -> bool {
    matches!(buffer.home, Home::Input { donated: true, .. }) && buffer.layout.is_none()
}

fn find(renamed: &[usize], mut buffer: usize) -> usize {
    while renamed[buffer] != buffer {
        buffer = renamed[buffer];
    }
    buffer
}

fn rename(kernels: &mut Vec<Kernel>, renamed: &[usize]) {
    kernels.retain_mut(|kernel| {
        kernel.visit_own_views(&mut |view, _| view.start = find(renamed, buffer(view)));
        kernel.bodies_mut().into_iter().for_each(|body| rename(body, renamed));
        as_copy(kernel).is_none_or(|(from, to)| from != to && to.cells() > 0)
    });
}

/// Whether a nest that reads one buffer and writes another would do the same with the two in one place.
fn works_in_place(nest: &Nest, input: usize, output: usize) -> bool {
    nest.stores.iter().find(|store| buffer(&store.access.view) == output).is_some_and(|store| {
        let mut target = store.access.clone();
        target.view.start = input;
        store.fold.is_none()
            && nest
                .reads
                .iter()
                .filter(|read| buffer(&read.view) == input)
                .all(|read| same_cell(read, &target))
    })
}

/// Pairs each output with a donated input of its type that is dead when the output is first written.
fn donate(Listing { kernels, buffers }: &mut Listing) {
    let mut is_free: Vec<bool> = buffers.iter().map(is_donor).collect();
    for buffer in buffers.iter() {
        if let Home::Output { donor: Some(input), .. } = buffer.home {
            is_free[input] = false;
        }
    }
    if !is_free.contains(&true) {
        return;
    }
    // The first and the last of the outermost kernels that touch each buffer.
    let mut spans: Vec<Option<(usize, usize)>> = vec![None; buffers.len()];
    for (time, kernel) in kernels.iter_mut().enumerate() {
        kernel.visit_views(&mut |view, _| spans[buffer(view)].get_or_insert((time, time)).1 = time);
    }
    let death = |input: usize| spans[input].map(|span| span.1);
    let array_type = |buffer: &Buffer| (buffer.dtype, buffer.dims.clone());
    let mut donors: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    (0..buffers.len())
        .filter(|&input| is_free[input])
        .for_each(|input| donors.entry(array_type(&buffers[input])).or_default().push(input));
    donors.values_mut().for_each(|donors| donors.sort_by_key(|&input| death(input)));

    let mut renamed: Vec<usize> = (0..buffers.len()).collect();
    for (output, own) in buffers.iter_mut().enumerate().filter(|(_, own)| own.layout.is_none()) {
        let (Home::Output { index, donor: None }, Some((born, _))) = (own.home, spans[output]) else {
            continue;
        };
        let Some(donors) = donors.get_mut(&array_type(own)) else { continue };
        let in_place =
            |input| matches!(&kernels[born], Kernel::Nest(nest) if works_in_place(nest, input, output));
        let dead = donors.partition_point(|&input| death(input) <= Some(born));
        if let Some(position) =
            donors[..dead].iter().rposition(|&input| death(input) < Some(born) || in_place(input))
        {
            let input = donors.remove(position);
            (renamed[input], own.home) = (output, Home::Output { index, donor: Some(input) });
        }
    }
    rename(kernels, &renamed);
}
