//! Whatever the passes do, a compiled graph gives what the graph means.

mod generate;
mod lengths;
mod meaning;

use einfach_kernels::cost::Machine;
use einfach_kernels::ir::Scalar;
use einfach_kernels::{Buffer, DType, Device, Executable};

use self::generate::{Random, random_graph};
use self::meaning::{Array, evaluate, points};
use crate::graph::{Graph, Id};
use crate::{Layout, Options, Trace, compile};

/// A machine whose caches are so small and so precious that the graphs of tests are tiled.
fn toy() -> Machine {
    let (caches, byte_times) = ([128, 2048, 2048], [0.001, 0.1, 1.0, 1.0]);
    Machine { caches, byte_times, start_time: 0.0, run: 2, ..Options::default().machine }
}

fn arguments(graph: &Graph, random: &mut Random) -> Vec<Array> {
    let mut number = || Scalar::from_f64(DType::F64, random.below(2001) as f64 / 1000.0 - 1.0);
    graph.inputs.iter().map(|&input| (0..graph.cells(input)).map(|_| number()).collect()).collect()
}

/// Column-major with gaps, and the first axis reversed.
fn odd_layout(dims: &[usize]) -> Layout {
    let mut strides: Vec<i64> =
        dims.iter().scan(2, |step, &size| Some(std::mem::replace(step, *step * size as i64))).collect();
    strides.iter_mut().take(1).for_each(|stride| *stride = -2);
    Layout { offset: dims.first().map_or(0, |size| 2 * size), strides }
}

/// Where each cell lies, in row-major order.
fn places(dims: &[usize], layout: &Option<Layout>) -> Vec<usize> {
    let place = |(number, point): (usize, Vec<i64>)| match layout {
        Some(layout) => {
            (layout.offset as i64
                + point.iter().zip(&layout.strides).map(|(at, step)| at * step).sum::<i64>())
                as usize
        }
        None => number,
    };
    points(dims).enumerate().map(place).collect()
}

/// The results, and the text of the plan.
fn run(graph: &Graph, arguments: &[Array], options: &Options) -> (Vec<Vec<f64>>, String) {
    let compiled = compile(graph, options, &mut Trace::default());
    let input = |number: usize| {
        let places = places(graph.dims(graph.inputs[number]), &options.input_layouts[number]);
        let mut cells = vec![f64::NAN; places.iter().max().map_or(0, |last| last + 1)];
        places.iter().zip(&arguments[number]).for_each(|(&place, cell)| cells[place] = cell.to_f64());
        Buffer::from_vec(cells)
    };
    let inputs: Vec<Buffer> = (0..arguments.len()).map(input).collect();
    let output = |(donor, bytes): (&Option<usize>, &usize)| {
        donor.map_or_else(|| Buffer::from_vec(vec![f64::NAN; bytes / 8]), input)
    };
    let mut outputs: Vec<Buffer> = compiled.in_place.iter().zip(&compiled.plan.outputs).map(output).collect();
    let text = compiled.plan.to_string();
    let executable = Executable::new(compiled.plan, &Device::cpu(), &Default::default())
        .unwrap_or_else(|error| panic!("{error}\n{text}"));
    executable.run(&inputs, &mut outputs, &mut executable.workspace().unwrap()).unwrap();
    let result = |number: usize| {
        let places = places(graph.dims(graph.outputs[number]), &options.output_layouts[number]);
        places.into_iter().map(|place| outputs[number].cells::<f64>().unwrap()[place]).collect()
    };
    ((0..outputs.len()).map(result).collect(), text)
}

fn numbers(array: &[Scalar]) -> Vec<f64> {
    array.iter().map(|cell| cell.to_f64()).collect()
}

fn is_close(got: &[f64], wanted: &[f64], tolerance: f64) -> bool {
    let scale = wanted.iter().fold(1.0, |scale: f64, cell| scale.max(cell.abs()));
    got.len() == wanted.len()
        && got.iter().zip(wanted).all(|(got, wanted)| (got - wanted).abs() <= tolerance * scale)
}

fn seeds(count: u64) -> std::ops::Range<u64> {
    0..std::env::var("EINFACH_TEST_GRAPHS").map_or(count, |count| count.parse().unwrap())
}

#[test]
fn compiled_graphs_mean_what_they_meant() {
    let mut plans = String::new();
    for seed in seeds(300) {
        let random = &mut Random(seed);
        let graph = random_graph(random);
        let arguments = arguments(&graph, random);
        let mut layouts =
            |ids: &[Id]| ids.iter().map(|&id| random.one_in(6).then(|| odd_layout(graph.dims(id)))).collect();
        let options = Options {
            input_layouts: layouts(&graph.inputs),
            output_layouts: layouts(&graph.outputs),
            donated: graph.inputs.iter().map(|_| random.one_in(2)).collect(),
            optimize: !random.one_in(8),
            lengths: Vec::new(),
            // Where kernels are slow to start, those of loops are unrolled.
            machine: Machine { start_time: random.pick(&[0.0, 0.0, 1e3]), ..toy() },
        };
        let (results, plan) = run(&graph, &arguments, &options);
        for (number, (got, wanted)) in results.iter().zip(evaluate(&graph, &arguments)).enumerate() {
            assert!(
                is_close(got, &numbers(&wanted), 1e-7),
                "result {number} of seed {seed}, {options:?}\n{graph}\n{plan}"
            );
        }
        plans += &plan;
    }
    for feature in
        ["in parallel", "tile@", "<<=", "product", "min(", "while", "scatter-add", "let a counter", "sort"]
    {
        assert!(plans.contains(feature), "no plan has {feature:?}");
    }
}

#[test]
fn tangents_match_finite_differences() {
    for seed in seeds(60) {
        let random = &mut Random(seed);
        let mut graph = random_graph(random);
        let (point, direction) = (arguments(&graph, random), arguments(&graph, random));
        let moved = |step: f64| {
            let along =
                |(x, dx): (&Scalar, &Scalar)| Scalar::from_f64(DType::F64, x.to_f64() + step * dx.to_f64());
            evaluate(
                &graph,
                &point
                    .iter()
                    .zip(&direction)
                    .map(|(x, dx)| x.iter().zip(dx).map(along).collect())
                    .collect::<Vec<_>>(),
            )
        };
        let (after, before) = (moved(1e-7), moved(-1e-7));
        let pairs: Vec<(Id, Id)> = graph
            .inputs
            .clone()
            .into_iter()
            .map(|x| (x, graph.input(DType::F64, &graph.array_type(x).1)))
            .collect();
        let Ok(tangents) = graph.jvp(&graph.outputs.clone(), &pairs) else { continue };
        graph.outputs = tangents
            .iter()
            .zip(graph.outputs.clone())
            .map(|(tangent, y)| tangent.unwrap_or_else(|| graph.zeros_like(y)))
            .collect();
        for (number, tangent) in evaluate(&graph, &[point, direction].concat()).iter().enumerate() {
            let slopes: Vec<f64> = after[number]
                .iter()
                .zip(&before[number])
                .map(|(a, b)| (a.to_f64() - b.to_f64()) / 2e-7)
                .collect();
            assert!(is_close(&numbers(tangent), &slopes, 1e-3), "result {number} of seed {seed}");
        }
    }
}

#[test]
fn batching_matches_a_loop() {
    for seed in seeds(60) {
        let random = &mut Random(seed);
        let body = random_graph(random);
        let (first, mut second) = (arguments(&body, random), arguments(&body, random));
        let (mut graph, mut mapped, mut batches) = (Graph::default(), Vec::new(), Vec::new());
        for (number, &input) in body.inputs.iter().enumerate() {
            let batched = random.one_in(2);
            if !batched {
                second[number] = first[number].clone();
            }
            mapped.push((
                graph.input(DType::F64, &[&[2][..usize::from(batched)], body.dims(input)].concat()),
                batched,
            ));
            batches.push([&first[number][..], if batched { &second[number] } else { &[] }].concat());
        }
        graph.outputs = graph.vmap(&body, &mapped, 2);
        let samples = evaluate(&body, &first).into_iter().zip(evaluate(&body, &second));
        for (got, (first, second)) in evaluate(&graph, &batches).iter().zip(samples) {
            assert!(is_close(&numbers(got), &numbers(&[first, second].concat()), 1e-9), "seed {seed}");
        }
    }
}
