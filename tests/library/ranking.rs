//! Sorting, winners and nearest neighbours.

use einfach::prelude::*;

use crate::check::*;

/// The positions of `cells` in a stable order.
fn order(cells: &[f64], descending: bool) -> Vec<usize> {
    let mut order = Vec::from_iter(0..cells.len());
    order.sort_by(|&a, &b| {
        if descending { cells[b].partial_cmp(&cells[a]) } else { cells[a].partial_cmp(&cells[b]) }.unwrap()
    });
    order
}

#[test]
fn ranking_works_along_any_axis_in_any_type() {
    let (outer, length, inner) = (2, 70, 3);
    let cells = Vec::from_iter(noise(3, outer * length * inner).iter().map(|cell| (cell * 9.0).round()));
    for &dtype in DType::ALL {
        let x = typed(&cells, &[outer, length, inner], dtype);
        let (cells, (top, at)) = (values(&x), top_k("_i_", &x, 4));
        let results =
            [argsort("_i_", &x), argsort_descending("_i_", &x), sort("_i_", &x), sort_descending("_i_", &x)];
        let (results, others) = (results, [top, at, argmax("_i_", &x), argmin("_i_", &x)]).eval().unwrap();
        let (results, others) = (results.each_ref().map(values), others.each_ref().map(values));
        for (a, b) in (0..outer).flat_map(|a| (0..inner).map(move |b| (a, b))) {
            let row = |cells: &[f64]| {
                let length = cells.len() / (outer * inner);
                Vec::from_iter((0..length).map(|at| cells[(a * length + at) * inner + b]))
            };
            let (keys, got, others) =
                (row(&cells), results.each_ref().map(|x| row(x)), others.each_ref().map(|x| row(x)));
            let [up, down] = [false, true].map(|descending| order(&keys, descending));
            let positions = |order: &[usize]| Vec::from_iter(order.iter().map(|&at| at as f64));
            let sorted = |order: &[usize]| Vec::from_iter(order.iter().map(|&at| keys[at]));
            assert_eq!(got, [positions(&up), positions(&down), sorted(&up), sorted(&down)], "{dtype}");
            assert_eq!(
                others,
                [sorted(&down[..4]), positions(&down[..4]), positions(&down[..1]), positions(&up[..1])],
                "{dtype}"
            );
        }
    }
}

#[test]
fn argmax_counts_through_several_axes_and_keeps_kinds() {
    let x = data(&[1, 2, 9, 4, 0, 7, 7, 1], &[2, 2, 2]);
    assert_shape(&argmax("_ | y, x", &x), "2|");
    assert_cells(&argmax("_ | y, x", &x), &[2.0, 1.0]);
    assert_cells(&argmax("i", floats(&[-INF, -INF])), &[0.0]);
    assert_cells(&argmax("i", floats(&[INF, NAN, NAN])), &[1.0]);
}

#[test]
fn in_top_k_agrees_with_top_k() {
    let rows = data(&[4.0, f32::NAN, 9.0, 9.0, 1.0].repeat(7), &[7, 5]);
    let targets = vector(&[0i64, 1, 2, 3, 4, -100, -100]);
    for k in 0..=5 {
        let wanted = [3, 0, 1, 2, 4, 9, 9].map(|rank| f64::from(rank < k));
        assert_cells(&in_top_k("_j", &rows, &targets, k), &wanted);
    }
}

#[test]
fn neighbours_match_a_full_comparison() {
    // Far from the origin, with a last block that is not full, and every point twice.
    let (total, dimension, k) = (9000, 3, 5);
    let far = |seed, count| {
        Vec::from_iter(noise(seed, count * dimension).iter().map(|cell| (cell * 64.0).round() + 1e6))
    };
    let (points, queries) = (far(0, total / 2).repeat(2), far(900, 7));
    let mut index = einfach::NearestNeighbors::new(dimension);
    for run in [0, 5000, 5000, 5001, 6000, 8990, total].windows(2) {
        index
            .add(typed(
                &points[run[0] * dimension..run[1] * dimension],
                &[run[1] - run[0], dimension],
                DType::F32,
            ))
            .unwrap();
    }
    assert_eq!(index.len(), total);
    let (indices, distances) =
        index.query(typed(&queries, &[7, dimension], DType::F32).rebatch(), k).eval().unwrap();
    let (mut wanted_indices, mut wanted_distances) = (Vec::new(), Vec::new());
    for query in queries.chunks(dimension) {
        let distance =
            |point: &[f64]| point.iter().zip(query).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
        let all = Vec::from_iter(points.chunks(dimension).map(distance));
        wanted_indices.extend(order(&all, false)[..k].iter().map(|&at| at as f64));
        wanted_distances.extend(order(&all, false)[..k].iter().map(|&at| all[at]));
    }
    assert_cells(&indices, &wanted_indices);
    assert_close(&distances, &wanted_distances, 1e-6);
}

#[test]
fn bad_ranking_is_named() {
    let x = data(&[1, 2, 3, 4, 5, 6], &[2, 3]);
    assert_refused(top_k("_j", &x, 4).0, &["top_k", "k is 4", "3"]);
    assert_refused(in_top_k("_j", &x, vector(&[0, 0]), 4), &["k is 4"]);
    assert_refused(in_top_k("_j", &x, vector(&[0]), 1), &["targets", "`2`", "`1`"]);
    assert_refused(sort("ij", &x), &["one named label"]);
    assert_refused(argmax("...", &x), &["names 0"]);
    assert_refused(argmax("ij=>i", &x), &["without `=>`"]);
    assert_refused(argmax("i", &x), &["1", "2"]);
    let mut index = einfach::NearestNeighbors::new(3);
    assert_refused(index.query(&x, 1).0, &["k is 1", "0 points"]);
    assert!(index.add(data(&[1, 2], &[1, 2])).unwrap_err().message().contains("rows of 3"));
    index.add(&x).unwrap();
    assert_refused(index.query(data(&[1, 2], &[1, 2]), 1).0, &["`2,3`", "`1,2`"]);
}
