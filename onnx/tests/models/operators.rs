//! The corners of the specification, with values worked out from its text.

use einfach::prelude::*;

use crate::write::*;
use crate::{assert_near, assert_refused, run};

#[test]
fn softmax_follows_its_opset() {
    for (opset, cell) in [(9, 0.25), (12, 0.25), (13, 0.5), (einfach_onnx::NEWEST_OPSET, 0.5)] {
        let y = run(graph("x", [node("y = Softmax x")], "y"), opset, &[("x", zeros([1, 2, 2], DType::F32))]);
        assert_near(&y.unwrap(), &[cell; 4]);
    }
}

#[test]
fn positions_count_from_the_end_and_are_checked() {
    let gather = graph("at", [node("y = Gather x at").int("axis", -1)], "y").list("x", &[10, 20, 30]);
    let at = |positions: &[i64]| run(gather.clone(), 13, &[("at", vector(positions))]);
    assert_near(&at(&[-1, -3]).unwrap(), &[30.0, 10.0]);
    assert_refused(at(&[3]), &["Gather", "is 3"]);
    assert_refused(at(&[-4]), &["Gather", "is -4"]);
}

#[test]
fn reshape_copies_and_infers_sizes() {
    let to = |from: &[usize], to: &[i64], keeps: i64| {
        let graph = graph("x to", [node("y = Reshape x to").int("allowzero", keeps)], "y");
        run(graph, 14, &[("x", zeros(from, DType::F32)), ("to", vector(to))])?
            .shape()
            .map(|it| it.dims().to_vec())
    };
    assert_eq!(to(&[2, 3, 4], &[0, -1], 0).unwrap(), [2, 12]);
    assert_eq!(to(&[0, 3], &[3, 0], 1).unwrap(), [3, 0]);
    assert_refused(to(&[2, 3], &[-1, -1], 0), &["Reshape", "[2, 3]", "[-1, -1]"]);
}

#[test]
fn slices_clamp_their_ends() {
    let cases: [(_, &[f64]); 3] = [
        ([1, 1000, 1], &[1.0, 2.0, 3.0, 4.0]),
        ([-1, i64::MIN, -1], &[4.0, 3.0, 2.0, 1.0, 0.0]),
        ([0, 5, -1], &[]),
    ];
    for ([start, end, step], wanted) in cases {
        let slice = graph("x", [node("y = Slice x a b _ c")], "y").list("a", &[start]).list("b", &[end]);
        assert_near(&run(slice.list("c", &[step]), 13, &[("x", vector(&[0, 1, 2, 3, 4]))]).unwrap(), wanted);
    }
}

#[test]
fn resize_places_its_samples_by_the_mode() {
    let by = |mode: &str| {
        let resize =
            node("y = Resize x _ _ to").text("mode", "linear").text("coordinate_transformation_mode", mode);
        run(graph("x", [resize], "y").list("to", &[4]), 19, &[("x", vector(&[0f32, 4.0]))])
    };
    assert_near(&by("half_pixel").unwrap(), &[0.0, 1.0, 3.0, 4.0]);
    assert_near(&by("asymmetric").unwrap(), &[0.0, 2.0, 4.0, 4.0]);
    assert_near(&by("align_corners").unwrap(), &[0.0, 4.0 / 3.0, 8.0 / 3.0, 4.0]);
    assert_refused(by("sideways"), &["sideways", "Resize"]);
}

#[test]
fn windows_pad_and_end_as_specified() {
    let row = |cells: &[f32]| floats(cells, &[1, 1, cells.len()]);
    let cases: [(_, &[f64]); 3] =
        [("SAME_UPPER", &[3.0, 5.0, 3.0]), ("SAME_LOWER", &[1.0, 3.0, 5.0]), ("VALID", &[3.0, 5.0])];
    for (mode, wanted) in cases {
        let conv =
            graph("x", [node("y = Conv x w").text("auto_pad", mode)], "y").weight("w", &row(&[1.0; 2]));
        assert_near(&run(conv, 11, &[("x", row(&[1.0, 2.0, 3.0]))]).unwrap(), wanted);
    }
    for (pad, wanted) in [(0, [2.0, 4.0, 5.0]), (1, [1.0, 3.0, 5.0])] {
        let pool = node("y = MaxPool x").ints("kernel_shape", &[2]).ints("strides", &[2]).int("ceil_mode", 1);
        let pool = graph("x", [pool.ints("pads", &[pad; 2])], "y");
        assert_near(&run(pool, 12, &[("x", row(&[1.0, 2.0, 3.0, 4.0, 5.0]))]).unwrap(), &wanted);
    }
}

#[test]
fn integers_divide_as_specified() {
    let inputs = [("a", vector(&[-7, 7])), ("b", vector(&[2, -2]))];
    let nodes = [node("y = Div a b"), node("y = Mod a b"), node("y = Mod a b").int("fmod", 1)];
    for (node, wanted) in nodes.into_iter().zip([[-3.0, -3.0], [1.0, -1.0], [-1.0, 1.0]]) {
        assert_near(&run(graph("a b", [node], "y"), 13, &inputs).unwrap(), &wanted);
    }
}

#[test]
fn codes_saturate_and_their_products_do_not() {
    let quantize =
        graph("x", [node("y = QuantizeLinear x scale")], "y").weight("scale", &floats(&[1.0], &[]));
    let codes = run(quantize, 13, &[("x", vector(&[-3f32, 0.5, 1.5, 2.5, 300.0]))]).unwrap();
    assert_eq!(codes.to_vec::<u8>().unwrap(), [0, 0, 2, 2, 255]);
    for [rows, depth, columns] in [[1, 2, 1], [40, 96, 50]] {
        let product = graph("a", [node("y = MatMulInteger a b")], "y");
        let product = product.weight("b", &full([depth, columns], 127, DType::I8));
        let sums = run(product, 10, &[("a", full([rows, depth], 255, DType::U8))]).unwrap();
        assert_eq!(sums.to_vec::<i32>().unwrap(), vec![255 * 127 * depth as i32; rows * columns]);
    }
}
