//! Nearest neighbours, by comparing every pair.

use einfach_kernels::ir::{Affine, Fold};
use einfach_shape_inference::{Shape, ShapeRules};

use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, Ranks, Types, exactly};
use crate::{DType, Error, ErrorKind, Result, Tensor, Tree, concat, einsum, l2_norm, take, zeros};
use einfach_compiler::graph::cell::{map, write};
use einfach_compiler::graph::{Graph, Id, Space};

/// An exact index of points under the Euclidean distance.
///
/// A query compares with one block of points at a time and keeps the best so far, so it never holds all distances.
/// It subtracts before it squares, so points far from the origin lose no accuracy.
///
/// ```
/// # use einfach::prelude::*;
/// let mut index = einfach::NearestNeighbors::new(2);
/// index.add(Tensor::from_vec(vec![0.0f32, 0.0, 3.0, 4.0, 9.0, 9.0], [3, 2]))?;
/// let (indices, distances) = index.query(Tensor::from_vec(vec![3.0f32, 4.0], [1, 2]), 2);
/// assert_eq!(indices.to_vec::<i64>()?, [1, 0]);
/// assert_eq!(distances.to_vec::<f32>()?, [0.0, 5.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct NearestNeighbors {
    dimension: usize,
    /// Runs of points and their lengths. Each is over twice as long as the next, so they are few, and adding is cheap.
    runs: Vec<(Tensor, usize)>,
}

impl NearestNeighbors {
    /// An index without points, for points with `dimension` coordinates.
    pub fn new(dimension: usize) -> NearestNeighbors {
        NearestNeighbors { dimension, runs: Vec::new() }
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        self.runs.iter().map(|run| run.1).sum()
    }

    /// Whether it has no points.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Computes `points`, which has two dimensions in memory, and adds its rows. They get the next indices.
    #[track_caller]
    pub fn add(&mut self, points: impl Into<Tensor>) -> Result<()> {
        let points = points.into();
        let shape = points.shape()?;
        let mut count = match *shape.dims() {
            [0, dimension] if dimension == self.dimension => return Ok(()),
            [count, dimension] if dimension == self.dimension => count,
            _ => {
                let message = format!(
                    "the index takes rows of {} cells, and these are {}",
                    self.dimension,
                    shape.quoted()
                );
                return Err(Error::new(ErrorKind::Shape, message));
            }
        };
        let (mut run, mut kept) =
            (points.with_shape("_, _").cast(points.ty().floating().dtype()), self.runs.len());
        while kept > 0 && self.runs[kept - 1].1 <= 2 * count {
            kept -= 1;
            (run, count) = (join(&self.runs[kept].0, &run), count + self.runs[kept].1);
        }
        let run = run.eval()?;
        self.runs.truncate(kept);
        self.runs.push((run, count));
        Ok(())
    }

    /// For each row of `queries`, the `i64` indices of the `k` nearest points and their distances, nearest first.
    ///
    /// Both have a row for each query and `k` columns. The lower index wins a tie. The distances can be differentiated.
    #[track_caller]
    pub fn query(&self, queries: impl Into<Tensor>, k: usize) -> (Tensor, Tensor) {
        let runs = self.runs.iter().rev().map(|run| run.0.clone());
        let points = runs.reduce(|later, earlier| join(&earlier, &later));
        let points = points.unwrap_or_else(|| zeros([0, self.dimension], DType::F32));
        let queries = queries.into().with_shape("_, _");
        let indices = Nearest { count: k }.call([points.clone(), queries.clone()]);
        let offsets =
            take("[p], d; q, k => q, k, d", points, indices.clone()) - einsum("q, d => q, 0, d", queries);
        (indices, l2_norm("q, k, d => q, k", offsets))
    }
}

fn join(earlier: &Tensor, later: &Tensor) -> Tensor {
    concat("a, d; b, d => a^b, d", (earlier, later))
}

/// The indices of the rows of the first operand that are nearest to each row of the second.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Nearest {
    pub count: usize,
}

/// About how many distances are held at once.
const DISTANCES: usize = 1 << 20;

impl Composite for Nearest {
    fn name(&self) -> &'static str {
        "query"
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        Ok((vec![Type::promote_all(&exactly::<2>(operands)?)?.floating(); 2], DType::I64.into()))
    }

    fn ranks(&self, _: &[Ranks]) -> Checked<Ranks> {
        Ok([0, 0, 2])
    }

    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        match (operands[0].dims(), operands[1].dims()) {
            (&[points, _], _) if points < self.count => {
                Err(format!("k is {}, but the index has {points} points", self.count))
            }
            (&[_, dimension], &[queries, given]) if dimension == given => {
                Ok(Shape::output(&[queries, self.count]))
            }
            _ => Err(format!(
                "the points are {}, but the queries are {}",
                operands[0].quoted(),
                operands[1].quoted()
            )),
        }
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        if result.cells() == 0 {
            return Ok(graph.map(result.dims(), &[], |term, _| term.index(Affine::constant(0), DType::I64)));
        }
        let [points, queries] = [operands[0], operands[1]].map(|operand| graph.stop_gradient(operand));
        let total = shapes[0].dims()[0];
        let block = (DISTANCES / result.dims()[0]).clamp(256, 4096).max(4 * self.count).min(total);
        let steps = total.div_ceil(block) - 1;
        let zero = graph.map(&[], &[], |term, _| term.index(Affine::constant(0), DType::I64));
        let first = self.in_block(graph, points, queries, zero, block);
        if steps == 0 {
            return Ok(first[1]);
        }
        let starts = graph
            .map(&[steps], &[], |term, _| term.index((Affine::of_loop(0) + 1) * block as i64, DType::I64));
        let step = Graph::function(
            &graph.array_types(&[first[0], first[1], points, queries, zero]),
            |graph, given| {
                let found = self.in_block(graph, given[2], given[3], given[4], block);
                let [squares, indices] = [0, 1].map(|part| side_by_side(graph, given[part], found[part]));
                let order = graph.argsort(squares, self.count, false);
                vec![in_order(graph, squares, order), in_order(graph, indices, order)]
            },
        );
        Ok(graph.scan(step, &first, &[points, queries], &[starts], steps, false)[1])
    }
}

impl Nearest {
    /// The squared distances and the indices of the nearest among `block` points from `start` on.
    fn in_block(&self, graph: &mut Graph, points: Id, queries: Id, start: Id, block: usize) -> [Id; 2] {
        let (total, dimension, rows) = (graph.dims(points)[0], graph.dims(points)[1], graph.dims(queries)[0]);
        let indices =
            map(graph, &[block], [start], |[start]| start + start.index(Affine::of_loop(0), DType::I64));
        // Transposed, so that a vector holds one coordinate of neighbouring points.
        let spread = graph.view(indices, &[dimension, block], Affine::of_loops(&[1]));
        let columns =
            graph.gather(points, vec![None, Some(Affine::of_loop(0))], &[spread], &[dimension, block]);
        let space = Space {
            loops: vec![rows, dimension, block],
            operands: vec![Affine::of_loops(&[0, 1]), Affine::of_loops(&[1, 2])],
            result: Affine::of_loops(&[0, 2]),
            dims: vec![rows, block],
        };
        let squares = graph.fold(&space, &[queries, columns], Fold::Sum, |term, cells| {
            write(term, cells, |[a, b]| (a - b) * (a - b))
        });
        // Past the last point stands NaN, which sorts last and loses ties to lower indices.
        let past = map(graph, &[block], [indices], |[index]| !index.lt(total as i64));
        let past = graph.view(past, &space.dims, Affine::of_loops(&[1]));
        let squares =
            map(graph, &space.dims, [squares, past], |[square, past]| square.unless(past, f64::NAN));
        let order = graph.argsort(squares, self.count, false);
        [
            in_order(graph, squares, order),
            map(graph, &[rows, self.count], [order, start], |[at, start]| at + start),
        ]
    }
}

fn in_order(graph: &mut Graph, rows: Id, order: Id) -> Id {
    let dims = graph.dims(order).to_vec();
    graph.gather(rows, vec![Some(Affine::of_loop(0)), None], &[order], &dims)
}

fn side_by_side(graph: &mut Graph, left: Id, right: Id) -> Id {
    let dims = [graph.dims(left)[0], 2, graph.dims(left)[1]];
    let [left, right] = [left, right].map(|half| graph.view(half, &dims, Affine::of_loops(&[0, 2])));
    let both = map(graph, &dims, [left, right], |[left, right]| {
        left.index(Affine::of_loop(1), DType::I32).eq(0).select(left, right)
    });
    graph.reshape(both, &[dims[0], 2 * dims[2]])
}
