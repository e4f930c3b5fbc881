//! Gives an output the memory of a donated input that is no longer needed.
//!
//! No input is written before the last call to the host, so a run that the host stops leaves them all as they were.

use einfach_kernels::Sorting;
use einfach_kernels::ir::{Kernel, Nest};
use rustc_hash::FxHashMap;

use super::common::draft::{Buffer, Draft, Home, buffer};
use super::common::lifetimes::each_kernel;
use super::common::nests::same_cell;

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
pub(super) fn donate(draft: &mut Draft) {
    let Draft { kernels, buffers, .. } = draft;
    let mut is_free: Vec<bool> = buffers.iter().map(Buffer::is_donor).collect();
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
    let mut last_host = None;
    for (time, kernel) in kernels.iter_mut().enumerate() {
        each_kernel(std::slice::from_mut(kernel), &mut |inner| {
            last_host = matches!(inner, Kernel::Host(_)).then_some(time).or(last_host);
        });
        kernel.visit_views(&mut |view, _| spans[buffer(view)].get_or_insert((time, time)).1 = time);
    }
    let death = |input: usize| spans[input].map(|span| span.1);
    let array_type = |buffer: &Buffer| (buffer.dtype, buffer.dims.clone());
    let mut donors: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    (0..buffers.len())
        .filter(|&input| is_free[input])
        .for_each(|input| donors.entry(array_type(&buffers[input])).or_default().push(input));
    donors.values_mut().for_each(|donors| donors.order_by(|&input| death(input)));

    let mut renamed: Vec<usize> = (0..buffers.len()).collect();
    for (output, own) in buffers.iter_mut().enumerate().filter(|(_, own)| own.layout.is_none()) {
        let (Home::Output { index, donor: None }, Some((born, _))) = (own.home, spans[output]) else {
            continue;
        };
        let Some(donors) = donors.get_mut(&array_type(own)).filter(|_| last_host < Some(born)) else {
            continue;
        };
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
    draft.rename(|buffer| renamed[buffer]);
}
