//! Attaches pointwise work on a product's result to the product, so that it runs on each block while that is at hand.

use einfach_kernels::ir::{Kernel, Nest, Product, Store};

use super::common::draft::buffer;
use super::common::groups::group;
use super::common::nests::{correspondence, same_cell};
use super::common::outline::{Outline, Surroundings, Task, count_readers};

pub(super) fn attach_epilogues(outline: &mut Outline) {
    outline.rewrite(attach);
}

fn attach(tasks: Vec<Task>, Surroundings { results, .. }: Surroundings) -> Vec<Task> {
    let join = |first: &Task, second: &Task| match (&first.kernels[..], &second.kernels[..]) {
        ([Kernel::Product(product)], [Kernel::Nest(nest)]) if product.epilogue.is_none() => {
            let epilogue = Some(as_epilogue(product, nest)?);
            Some(Task::new(vec![Kernel::Product(Box::new(Product { epilogue, ..(**product).clone() }))]))
        }
        _ => None,
    };
    let mut tasks = group(tasks, |task| task, join);
    let readers = count_readers(&tasks, results);
    for task in &mut tasks {
        if let [Kernel::Product(product)] = &mut task.kernels[..]
            && let Some(epilogue) = &mut product.epilogue
            && !readers.contains_key(&buffer(&product.result.view))
        {
            product.transient = true;
            // A result that only the epilogue reads may as well lie where the epilogue stores.
            let overlays = |store: &&Store| {
                let mut result = product.result.clone();
                result.view.start = store.access.view.start;
                same_cell(&result, &store.access)
            };
            if let Some(store) = epilogue.stores.iter().find(overlays) {
                product.result = store.access.clone();
                epilogue.reads[0] = store.access.clone();
            }
        }
    }
    tasks
}

fn as_epilogue(product: &Product, nest: &Nest) -> Option<Nest> {
    if nest.stores.iter().any(|store| store.fold.is_some()) {
        return None;
    }
    let block = Nest {
        loops: product.loops[..product.kept].to_vec(),
        reads: vec![product.result.clone()],
        ..Nest::default()
    };
    let mut epilogue = nest.clone();
    epilogue.compose(&correspondence(&block, nest)?);
    (epilogue.loops, epilogue.kept) = (block.loops, product.kept);

    let mut of_result =
        (0..nest.reads.len()).filter(|&read| buffer(&nest.reads[read].view) == buffer(&product.result.view));
    let read = of_result
        .next()
        .filter(|&read| of_result.next().is_none() && same_cell(&epilogue.reads[read], &product.result))?;
    epilogue.reads.swap(0, read);
    epilogue.reads[0] = product.result.clone();
    for number in epilogue.term.instrs.iter_mut().filter_map(|instr| instr.op.read_mut()) {
        match *number {
            own if own == read => *number = 0,
            0 => *number = read,
            _ => {}
        }
    }
    Some(epilogue)
}
