//! How solving grows with the graph, and what one operation on known shapes costs.
//!
//! Run it with `cargo bench -p einfach-shape-inference`.

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use einfach_shape_inference::{Shape, Solver, Spec};

type Graph = Result<Solver<'static>, Box<dyn Error>>;

/// Blocks of 20 operations, in which only the head size and one bias are stated. Each residual closes in a round of
/// its own.
fn transformer(operations: usize) -> Graph {
    let scores: Spec = "..., s | h:4, d:12; ..., t | h, d => ..., s | t -> h".parse()?;
    let mix: Spec = "..., s | t -> h; ..., t | h, e:12 => ..., s | h, e".parse()?;
    let mut solver = Solver::new();
    let mut x = solver.known(&"8,16|48".parse()?, 0);
    for _ in 0..operations / 20 {
        let layer = |solver: &mut Solver, x| {
            let weight = solver.parameter("weight", 0);
            solver.apply(weight, x, 0)
        };
        let [q, k, v] = [(); 3].map(|()| layer(&mut solver, x));
        let weights = solver.spec(&scores, &[q, k], 0);
        let heads = solver.spec(&mix, &[weights, v], 0);
        let attended = layer(&mut solver, heads);
        x = solver.pointwise(&[x, attended], 0);
        let (up, bias) = (layer(&mut solver, x), solver.known(&"192".parse()?, 0));
        let hidden = solver.pointwise(&[up, bias], 0);
        let hidden = solver.pointwise(&[hidden], 0);
        let down = layer(&mut solver, hidden);
        x = solver.pointwise(&[x, down], 0);
    }
    Ok(solver)
}

/// Loaded weights, each of which can be split only after the one before it.
fn loaded_layers(operations: usize) -> Graph {
    let mut solver = Solver::new();
    let mut x = solver.known(&"32|64".parse()?, 0);
    for _ in 0..operations / 5 {
        let (weight, bias) = (solver.wrapped(&[64, 64], 0), solver.wrapped(&[64], 0));
        let product = solver.apply(weight, x, 0);
        let sum = solver.pointwise(&[product, bias], 0);
        x = solver.pointwise(&[sum], 0);
    }
    Ok(solver)
}

/// Parameters of which each widens only after the one before it.
fn widening_chain(operations: usize) -> Graph {
    let mut solver = Solver::new();
    let mut previous = solver.known(&"3,4".parse()?, 0);
    let mut total = solver.known(&Shape::scalar(), 0);
    for _ in 0..operations / 3 {
        let next = solver.parameter("p", 0);
        let sum = solver.pointwise(&[previous, next], 0);
        (previous, total) = (next, solver.pointwise(&[total, sum], 0));
    }
    Ok(solver)
}

/// The median of seven batches, for one call.
fn time<T>(calls: u32, mut work: impl FnMut() -> T) -> Duration {
    let mut times = [(); 7].map(|()| {
        let start = Instant::now();
        (0..calls).for_each(|_| drop(black_box(work())));
        start.elapsed() / calls
    });
    times.sort();
    times[3]
}

fn main() -> Result<(), Box<dyn Error>> {
    let graphs = [
        ("transformer", transformer as fn(usize) -> Graph),
        ("loaded layers", loaded_layers),
        ("widening chain", widening_chain),
    ];
    for (name, build) in graphs {
        for operations in [10_000, 100_000] {
            let solver = build(operations)?;
            solver.solve()?;
            println!("{name:<15}{operations:>7} operations  {:>9.1?}", time(1, || solver.solve()));
        }
    }
    let specs = [
        ("ij;jk=>ik", ["2,3", "3,4"]),
        ("..., s | h, d; ..., t | h, d => ..., s | t -> h", ["8,16|4,12", "8,16|4,12"]),
        ("... | 2*y~+u-1, 2*x~+v-1, i; u, v, i -> o => ... | y, x, o", ["8|28,28,3", "3,3,3->16"]),
    ];
    for (text, [a, b]) in specs {
        let (spec, a, b): (Spec, Shape, Shape) = (text.parse()?, a.parse()?, b.parse()?);
        let parse = time(1000, || Spec::parse(black_box(text)));
        let shape = time(10_000, || spec.resolve(black_box(&[&a, &b])).map(|resolved| resolved.into_shape()));
        let space = time(10_000, || spec.resolve(black_box(&[&a, &b])).and_then(|resolved| resolved.space()));
        println!("{text}\n  parse {parse:.1?}, shape {shape:.1?}, shape and space {space:.1?}");
    }
    Ok(())
}
