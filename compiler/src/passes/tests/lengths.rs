//! An elastic graph gives what its source means, whatever lies past its lengths.

use super::generate::{graph_of_sizes, random_sizes};
use super::*;
use crate::passes::common::algebra::intern;
use crate::transform::elastic::{self, Number};

/// The places of the cells of `dims` in the corner of an array of `capacity`.
fn corner(dims: &[usize], capacity: &[usize]) -> impl Iterator<Item = usize> {
    let place = move |point: Vec<i64>| {
        point.iter().zip(capacity).fold(0, |outer, (&at, size)| outer * size + at as usize)
    };
    points(dims).map(place)
}

#[test]
fn elastic_graphs_mean_what_their_sources_mean() {
    let mut compared = 0;
    for seed in seeds(200) {
        let random = &mut Random(seed);
        let sizes = random_sizes(random);
        let others =
            sizes.iter().map(|&size| size + if size > 1 { 2 * random.below(2) } else { 0 }).collect();
        let [source, other] = [sizes, others].map(|sizes| graph_of_sizes(&mut Random(!seed), sizes));
        let [own, others] = [&source, &other].map(|graph| elastic::numbers(graph).unwrap());
        let mut pairs = Vec::new();
        let place = |pair: (Number, Number)| (pair.0 != pair.1).then(|| intern(&mut pairs, pair));
        let places: Vec<Option<usize>> = own.iter().copied().zip(others.iter().copied()).map(place).collect();
        let factor = 2 + random.below(2);
        let capacity = |&(number, _): &(Number, Number)| match number {
            Number::Size(size) => Number::Size(factor * size),
            Number::Offset(offset) => Number::Offset(factor * offset.max(1)),
            Number::Constant(_) => number,
        };
        let capacities: Vec<Number> = pairs.iter().map(capacity).collect();
        let made = elastic::elastic(&source, &places, &capacities).filter(|_| own.len() == others.len());
        let Some(elastic::Elastic { graph, .. }) = made else { continue };

        let (arguments, filler) = (arguments(&source, random), random.pick(&[f64::NAN, 1e300, -7.0]));
        let bytes = |scalar: Scalar| {
            Buffer::from_bytes(&Device::cpu(), &scalar.bits.to_le_bytes()[..scalar.dtype.size()])
        };
        let mut inputs: Vec<Buffer> = pairs.iter().map(|pair| bytes(pair.0.to_scalar()).unwrap()).collect();
        for ((&id, &wide), argument) in source.inputs.iter().zip(&graph.inputs[pairs.len()..]).zip(&arguments)
        {
            let mut cells = vec![filler; graph.cells(wide)];
            corner(source.dims(id), graph.dims(wide))
                .zip(argument)
                .for_each(|(place, cell)| cells[place] = cell.to_f64());
            inputs.push(Buffer::from_vec(cells));
        }
        let lengths = capacities.iter().map(|capacity| capacity.length()).collect();
        let plan = compile(
            &graph,
            &Options { machine: toy(), lengths, ..Options::default() },
            &mut Trace::default(),
        )
        .plan;
        let (text, mut outputs) = (
            plan.to_string(),
            Vec::from_iter(plan.outputs.iter().map(|bytes| Buffer::from_vec(vec![filler; bytes / 8]))),
        );
        let executable = Executable::new(plan, &Device::cpu(), &Default::default())
            .unwrap_or_else(|error| panic!("seed {seed}: {error}\n{text}"));
        executable.run(&inputs, &mut outputs, &mut executable.workspace().unwrap()).unwrap();
        for (number, wanted) in evaluate(&source, &arguments).iter().enumerate() {
            let places = corner(source.dims(source.outputs[number]), graph.dims(graph.outputs[number]));
            let got: Vec<f64> = places.map(|place| outputs[number].cells::<f64>().unwrap()[place]).collect();
            assert!(
                is_close(&got, &numbers(wanted), 1e-7),
                "result {number} of seed {seed}\n{source}\n{graph}\n{text}"
            );
        }
        compared += 1;
    }
    assert!(compared > seeds(200).end * 2 / 3, "{compared}");
}
