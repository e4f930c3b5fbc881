//! Times a few blocks for each large product on its first use, since the best depends on the device.
//!
//! They all sum each cell in the same order, so the choice changes no bit. Whatever goes wrong, the cost model's is kept.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::{Executable, Gpu, Memory, lock};
use crate::ir::{Kernel, Place, Plan, Product};
use crate::verify::verify;

/// How many of the blocks that the cost model likes best are tried.
pub const RANKS: usize = 4;
/// The time that an open device spends on this in all, and the time of a run past which there is no second.
const BUDGET: Duration = Duration::from_secs(2);
const LONGEST_RUN: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Tuner {
    /// By the listing of each product.
    pub known: FxHashMap<String, usize>,
    spent: Duration,
}

/// `counts` are those of the repeats around it.
pub fn best_rank(gpu: &Gpu, product: &Product, counts: &[usize]) -> usize {
    let terms: f64 = product.loops.iter().map(|each| each.extent as f64).product();
    let Some(plan) = (terms >= gpu.limits.tuned_terms && counts.is_empty()).then(|| alone(product)).flatten()
    else {
        return 0;
    };
    let (key, disk, mut tuner) = (format!("{:?}", plan.kernels), &gpu.pipelines.disk, lock(&gpu.tuner));
    let saved = || Some(usize::from(*disk.as_ref()?.load(&key)?.first()?));
    if let Some(rank) = tuner.known.get(&key).copied().or_else(saved) {
        return *tuner.known.entry(key).or_insert(rank);
    } else if tuner.spent > BUDGET {
        return 0;
    }
    let start = Instant::now();
    let rank = quickest(gpu, &plan);
    disk.iter().zip(rank).for_each(|(disk, rank)| disk.save(&key, &[rank as u8]));
    tuner.spent += start.elapsed();
    *tuner.known.entry(key).or_insert(rank.unwrap_or(0))
}

/// A plan of just this product, in which each array is an output.
fn alone(product: &Product) -> Option<Plan> {
    let (mut kernel, mut arrays, mut plan) =
        (Kernel::Product(Box::new(product.clone())), Vec::new(), Plan::default());
    kernel.visit_views(&mut |view, _| {
        let number = arrays.iter().position(|&it| it == (view.place, view.start)).unwrap_or(arrays.len());
        if number == arrays.len() {
            arrays.push((view.place, view.start));
            plan.outputs.push(0);
        }
        (view.place, view.start) = (Place::Output(number), 0);
        plan.outputs[number] = plan.outputs[number].max(view.span().end);
    });
    plan.kernels.push(kernel);
    verify(&plan).is_ok().then_some(plan)
}

fn quickest(gpu: &Gpu, plan: &Plan) -> Option<usize> {
    let arrays: Vec<Memory> =
        plan.outputs.iter().map(|&bytes| Memory::zeroed(gpu, bytes).ok()).collect::<Option<_>>()?;
    let mut times = Vec::new();
    for rank in 0..RANKS {
        let executable = Executable::with_blocks(plan, gpu, &|_, _| rank).ok()?;
        let mut workspace = Memory::chained(gpu, executable.workspace_size()).ok()?;
        let mut lap = || {
            gpu.wait().ok()?;
            let start = Instant::now();
            // SAFETY: the arrays are this function's own.
            unsafe { executable.run([].into_iter(), arrays.iter().map(Some), &mut workspace, None) }.ok()?;
            gpu.wait().ok().map(|()| start.elapsed())
        };
        let first = lap()?;
        times.push((if first > LONGEST_RUN { first } else { lap()?.min(lap()?) }, rank));
    }
    times.into_iter().min().map(|best| best.1)
}
