//! The independent sets of a graph, by contracting one network in two semirings. A largest set is a gradient.

use clap::Parser;
use einfach::network::{Network, explain};
use einfach::prelude::*;

/// Counts the sets of nodes of which no two are neighbours, and finds the largest, in a random graph of degree 3.
#[derive(Parser)]
struct Arguments {
    /// The number of nodes
    #[arg(long, default_value_t = 150, value_parser = clap::value_parser!(u16).range(4..))]
    nodes: u16,
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

struct Graph {
    nodes: usize,
    edges: Vec<[usize; 2]>,
}

#[derive(Debug, PartialEq)]
struct Counts {
    sets: f64,
    largest_size: usize,
    largest_sets: f64,
}

impl Graph {
    /// A ring, and chords between random pairs.
    fn random(nodes: usize, seed: u64) -> einfach::Result<Graph> {
        let shuffled =
            argsort("n", uniform(Key::new(seed), [nodes], 0.0..1.0, DType::F64)).to_vec::<i64>()?;
        let chords = shuffled.chunks_exact(2).map(|pair| [pair[0] as usize, pair[1] as usize]);
        Ok(Graph { nodes, edges: (0..nodes).map(|node| [node, (node + 1) % nodes]).chain(chords).collect() })
    }

    /// Each node is a label, which is 1 if the node is in the set. Each node and each edge is an operand.
    fn network(&self) -> Network {
        let nodes = (0..self.nodes).map(|node| vec![node]);
        Network::new(nodes.chain(self.edges.iter().map(|edge| edge.to_vec())), [])
    }

    /// The counts, and one of the largest sets.
    fn solve(&self) -> einfach::Result<(Counts, Vec<usize>)> {
        let network = self.network();
        let with_edges = |nodes: &[Tensor], edge: [f64; 4]| {
            [nodes.to_vec(), vec![Tensor::from_vec(edge.to_vec(), [2, 2]); self.edges.len()]].concat()
        };
        // A set counts once, unless an edge has both its ends in it.
        let each = vec![Tensor::from([1.0f64, 1.0]); self.nodes];
        let sets = einsum(&network, with_edges(&each, [1.0, 1.0, 1.0, 0.0]));
        println!("{} nodes: {:.1e} terms", self.nodes, explain(&sets)?.cost());

        // In the max-plus semiring, a node in the set adds 1.
        let weights: Vec<Tensor> = (0..self.nodes).map(|_| Tensor::from([0.0f64, 1.0])).collect();
        let operands = with_edges(&weights, [0.0, 0.0, 0.0, f64::NEG_INFINITY]);
        let size = tropical(&network, &operands);
        // Each best set passes a gradient to one cell of a node. In the `_first` form, only one set does.
        let largest_sets = size.grad(&weights[0]).sum();
        let chosen = stack(Output, tropical_first(&network, &operands).grad(&weights)).slice(s![.., 1]);

        let (sets, size, largest_sets, chosen) = (sets, size, largest_sets, chosen).eval()?;
        let (largest_size, chosen) = (size.item::<f64>()? as usize, chosen.to_vec::<f64>()?);
        let counts = Counts { sets: sets.item()?, largest_size, largest_sets: largest_sets.item()? };
        Ok((counts, (0..self.nodes).filter(|&node| chosen[node] > 0.0).collect()))
    }

    fn is_independent(&self, holds: impl Fn(usize) -> bool) -> bool {
        !self.edges.iter().any(|&[a, b]| holds(a) && holds(b))
    }

    fn by_brute_force(&self) -> Counts {
        let sets = (0..1u32 << self.nodes).filter(|set| self.is_independent(|node| set >> node & 1 == 1));
        let sizes: Vec<usize> = sets.map(|set| set.count_ones() as usize).collect();
        let largest_size = sizes.iter().copied().max().unwrap_or(0);
        let largest_sets = sizes.iter().filter(|&&size| size == largest_size).count() as f64;
        Counts { sets: sizes.len() as f64, largest_size, largest_sets }
    }
}

fn main() -> einfach::Result<()> {
    let Arguments { nodes, seed } = Arguments::parse();
    let small = Graph::random(20, seed)?;
    assert_eq!(small.solve()?.0, small.by_brute_force());
    println!("brute force agrees");

    let graph = Graph::random(nodes.into(), seed)?;
    let (Counts { sets, largest_size, largest_sets }, set) = graph.solve()?;
    assert!(set.len() == largest_size && graph.is_independent(|node| set.contains(&node)));
    println!("{sets:.6e} independent sets, of which {largest_sets} have the largest size, {largest_size}");
    println!("one of them: {set:?}");
    Ok(())
}
