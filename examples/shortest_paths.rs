//! All shortest paths through a maze, by products in the (min, +) semiring. The route is a gradient.

use clap::Parser;
use einfach::prelude::*;

/// Finds the cheapest route from S to E. A step onto `~` costs 4, and any other 1.
#[derive(Parser)]
struct Arguments {
    /// `cpu` or `vulkan`
    #[arg(long, default_value = "cpu")]
    device: Device,
}

const MAZE: [&str; 7] = [
    "S..#......~~....",
    ".#.#.####.~~.##.",
    ".#...#....#...#.",
    ".####.#.###.#.#.",
    "..~~~~~.....#.#.",
    ".####.#####.#~#.",
    "......~~~~..#..E",
];
const WIDTH: usize = MAZE[0].len();

fn step_cost(cells: &[char], from: usize, to: usize) -> f32 {
    match ((from / WIDTH).abs_diff(to / WIDTH) + (from % WIDTH).abs_diff(to % WIDTH), cells[to]) {
        (0, _) => 0.0,
        (2.., _) | (_, '#') => f32::INFINITY,
        (_, '~') => 4.0,
        _ => 1.0,
    }
}

/// The least cost between each two cells. Each squaring doubles the number of steps that a path may have.
#[op]
fn distances(steps: &Tensor<"n, n">, cells: usize) -> Tensor<"n, n"> {
    (0..cells.next_power_of_two().ilog2())
        .fold(steps.clone(), |best, _| min_plus_first("ik;kj=>ij", best, best))
}

#[op]
fn main() -> einfach::Result<()> {
    let device = Arguments::parse().device;
    let mut cells: Vec<char> = MAZE.concat().chars().collect();
    let (count, end) = (cells.len(), cells.len() - 1);
    let steps = Tensor::from_fn([count, count], |at| step_cost(&cells, at[0], at[1])).to(&device);

    let cost = einsum("0, {end} =>", distances(&steps, count));
    // The cost of the route rises by one with the cost of each step on it, and ignores all others.
    let is_visited = any("ij=>j", cost.grad(&steps) > 0.0);
    let (cost, is_visited) = (cost, is_visited).eval()?;

    for (cell, is_visited) in cells.iter_mut().zip(is_visited.to_vec::<bool>()?) {
        if is_visited && !cell.is_alphabetic() {
            *cell = '*';
        }
    }
    cells.chunks(WIDTH).for_each(|row| println!("{}", String::from_iter(row)));
    println!("cost {}", cost.item::<f32>()?);
    Ok(())
}
