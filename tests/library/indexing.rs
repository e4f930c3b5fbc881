//! `take`, `put`, slices and masks.

use einfach::{lenient, prelude::*};
use ndarray::{Array, NewAxis};

use crate::check::*;

fn counting(dims: &[usize]) -> Tensor {
    data(&Vec::from_iter(0..dims.iter().product::<usize>() as i32), dims)
}

#[test]
fn lenient_reads_clamp_and_writes_drop_in_every_type_of_position() {
    let table = vector(&[10, 20, 30]);
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_integer()) {
        let low = if dtype.is_signed_integer() { -INF } else { INF };
        let positions = typed(&[1.0, 3.0, INF, low], &[4], dtype);
        assert_cells(
            &lenient::take("[v]; s => s", &table, &positions),
            &[20.0, 30.0, 30.0, if low < 0.0 { 10.0 } else { 30.0 }],
        );
        assert_cells(&lenient::put("[v]; s;", &table, &positions, 7), &[10.0, 7.0, 30.0]);
        assert_cells(&lenient::put_add("[v]; s;", &table, &positions, 7), &[10.0, 27.0, 30.0]);
    }
    assert_cells(&table, &[10.0, 20.0, 30.0]);
}

#[test]
fn a_clamped_read_sends_its_gradient_to_the_cell_that_it_read() {
    let table = floats(&[1.0, 2.0, 3.0]);
    assert_cells(&lenient::take("[v]; s =>", &table, vector(&[-5, 9, 9])).grad(&table), &[1.0, 0.0, 2.0]);
}

#[test]
fn take_follows_its_spec() {
    let (table, ids) = (counting(&[3, 2]), data(&[2, 0, 1, 1], &[2, 2]));
    let embedded = take("[v], d; b, s | => b, s | d", &table, &ids);
    assert_shape(&embedded, "2,2|2");
    assert_cells(&embedded, &[4.0, 5.0, 0.0, 1.0, 2.0, 3.0, 2.0, 3.0]);
    assert_cells(&take("[v], d; b, s => d, b", &table, &ids), &[4.0, 4.0, 6.0, 6.0]);
    assert_cells(&take("[v], 1; b, s => (s, b)", &table, &ids), &[5.0, 3.0, 1.0, 3.0]);
    assert_cells(&take("[v], ...; => ...", &table, 1), &[2.0, 3.0]);
    assert_cells(&take("[v], d; s => s, d", &table, vector::<i32>(&[])), &[]);
    let (rows, columns) = (vector(&[2, 0]), vector(&[0i64, 1]));
    assert_cells(&take("[r], [c]; s; s => s", &table, (&rows, &columns)), &[4.0, 1.0]);
    assert_cells(&take("[r], [c]; s; t => s, t", &table, (&rows, &columns)), &[4.0, 5.0, 0.0, 1.0]);
    // The input axis is written first and lies last.
    assert_cells(&take("[c] -> [r]; s; s => s", &table, (&columns, &rows)), &[4.0, 1.0]);
}

#[test]
fn put_follows_its_spec() {
    let cache =
        put("[t] | d; s |; s | d", counting(&[3, 2]), vector(&[2, 0]), data(&[-1, -2, -3, -4], &[2, 2]));
    assert_shape(&cache, "3|2");
    assert_cells(&cache, &[-3.0, -4.0, 2.0, 3.0, -1.0, -2.0]);
    assert_cells(
        &put("r, [c]; r; r", counting(&[2, 2]), vector(&[1, 0]), vector(&[8, 9])),
        &[0.0, 8.0, 9.0, 3.0],
    );
    assert_cells(&put("1, [c];;", counting(&[2, 2]), 0, 7), &[0.0, 1.0, 7.0, 3.0]);
    assert_cells(&put("[v]; s; s", vector(&[0, 0]), vector(&[1, 1, 1]), vector(&[5, 6, 7])), &[0.0, 7.0]);
    let pairs = (vector(&[0, 1, 1]), vector(&[1, 0, 0]));
    assert_cells(&put_add("[a], [b]; s; s;", zeros([2, 2], DType::I32), pairs, 1), &[0.0, 1.0, 2.0, 0.0]);
}

#[test]
fn slices_agree_with_ndarray() {
    let array = Array::from_iter(0..60).into_shape_with_order((3, 4, 5)).unwrap();
    let x = Tensor::from(array.clone()).to(&DEVICE);
    macro_rules! check {
        ($($part:expr),*) => {$(
            assert_eq!(x.slice($part).to_array::<i32>().unwrap(), array.slice($part).into_dyn());
            let (mut updated, cells) = (array.clone(), array.slice($part).mapv(|cell| -cell));
            updated.slice_mut($part).assign(&cells);
            assert_eq!(x.with_slice($part, Tensor::from(cells).to(&DEVICE)).to_array::<i32>().unwrap(), updated.into_dyn());
        )*};
    }
    check!(
        s![.., .., ..],
        s![1, .., -1],
        s![-1, 0, 2],
        s![..;2, 1..;-2, ..-1;3],
        s![3.., .., ..],
        s![..0;-1, 1, ..;-7]
    );
    check!(s![NewAxis, 1.., NewAxis, 2, -3..;-1, NewAxis]);
}

#[test]
fn a_slice_keeps_kinds() {
    let x = counting(&[2, 3, 4]).with_shape("2|4->3");
    assert_shape(&x.slice(s![0, .., 1..]), "3->3");
    assert_shape(&x.slice(s![NewAxis, .., 0, .., NewAxis]), "1,2|4,1->");
    assert_shape(&x.compress(2, &[true, false, false, true]), "2|2->3");
    assert_cells(&counting(&[2, 3]).compress(1, &[true, false, true]), &[0.0, 2.0, 3.0, 5.0]);
    assert_cells(&counting(&[2, 3]).compress(0, &[false; 2]), &[]);
}

#[test]
fn triangles_follow_their_labels() {
    let x = counting(&[2, 3]) + 1;
    assert_cells(&tril("ij", &x, 0), &[1.0, 0.0, 0.0, 4.0, 5.0, 0.0]);
    assert_cells(&triu("ij", &x, -1), &[1.0, 2.0, 3.0, -1.0, 5.0, 6.0]);
    assert_cells(&tril_by("ij", &x, data(&[1], &[]), 0), &[1.0, 2.0, 0.0, 4.0, 5.0, 6.0]);
    assert_cells(&tril_by("ij", &x, i32::MAX, 0), &values(&x));
    // The row is the input axis here, which lies last.
    assert_cells(&tril("i->j", x.with_shape("3->2"), 0), &[1.0, 2.0, 3.0, 0.0, 5.0, 6.0]);
    let scores = ones("2|2->3", DType::F32).to(&DEVICE);
    assert_cells(&tril("..., s | t -> ...", scores, -INF).slice(s![.., 1, ..]), &[1.0, -INF, 1.0, 1.0]);
}

#[test]
fn bad_indexing_is_named() {
    let (table, ids) = (counting(&[3, 2]), vector(&[0]));
    assert_refused(take("v, d; s => s, d", &table, &ids), &["brackets"]);
    assert_refused(take("[v], [d]; s => s", &table, &ids), &["each bracket"]);
    assert_refused(take("[v], d; [s] => d", &table, &ids), &["first operand"]);
    assert_refused(take("[v], d; s => s, d", &table, floats(&[0.0])), &["integers", "f32"]);
    assert_refused(take("[v]; s => s", vector::<f32>(&[]), &ids), &["no cell"]);
    assert_refused(put("[v], d; s; s, d", &table, &ids, counting(&[1, 3])), &["`d`", "2", "3"]);
    assert_refused(put("[v], d; s;", &table, &ids, 0.5), &["floats", "i32"]);
    assert_refused(table.slice(s![3, ..]), &["3 is out of range", "dimension 0"]);
    assert_refused(table.slice(s![.., -3..]), &["-3 is out of range"]);
    assert_refused(table.slice(s![0]), &["2 dimensions"]);
    assert_refused(
        ids.slice([ndarray::SliceInfoElem::Slice { start: 0, end: None, step: 0 }]),
        &["step", "0"],
    );
    assert_refused(table.with_slice(s![0, ..], counting(&[3])), &["`3`", "`2`"]);
    assert_refused(table.compress(0, &[true]), &["mask has 1", "3"]);
    assert_refused(table.compress(2, &[true]), &["no dimension 2"]);
    assert_refused(tril("_j", &table, 0), &["two named labels"]);
}
