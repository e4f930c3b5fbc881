use std::collections::{BTreeMap, HashMap};

use einfach::prelude::*;
use einfach::{ErrorKind, Result, f16};
use ndarray::{Array, Array2, ShapeBuilder, array};

use crate::{cells, refused};

#[test]
fn types_meet_by_kind_and_then_by_width() -> Result<()> {
    use DType::*;
    let of = |dtype| Tensor::from([1u8]).cast(dtype);
    for (a, b, met) in [
        (Bool, U8, U8),
        (I64, F16, F16),
        (I8, I32, I32),
        (U8, I8, I16),
        (U32, I8, I64),
        (U8, I32, I32),
        (F16, BF16, F32),
        (BF16, F64, F64),
        (Bool, Bool, I32),
    ] {
        assert_eq!((of(a) + of(b)).dtype()?, met);
        assert_eq!((of(b) + of(a)).dtype()?, met);
        assert_eq!(cells(&(of(a) + of(b))), [2.0]);
    }
    refused((of(U64) + of(I8)).dtype(), ErrorKind::Type, "u64 and i8");
    refused((of(F32) & of(F32)).dtype(), ErrorKind::Type, "bools or integers");
    assert_eq!(einsum("i;i;i=>", (of(U64), of(I8), of(F32))).dtype()?, F32);
    Ok(())
}

#[test]
fn numbers_take_the_type_that_they_meet() -> Result<()> {
    assert_eq!((Tensor::from([1]) / 1000.0).to_vec::<f32>()?, [0.001]);
    assert_eq!((sqrt(2.0) * Tensor::from([1.0f64])).to_vec::<f64>()?, [2f64.sqrt()]);
    assert_eq!((Tensor::from([f16::ONE]) * 0.5).dtype()?, DType::F16);
    assert_eq!(equal(Tensor::from([f16::from_f32(0.1)]), 0.1).to_vec::<bool>()?, [true]);
    assert_eq!((Tensor::from([200u8]) + 100).to_vec::<u8>()?, [44]);
    assert_eq!((Tensor::from([1u64]) & u64::MAX).to_vec::<u64>()?, [1]);
    assert_eq!((Tensor::from(7) / 2).item::<i32>()?, 3);
    assert_eq!(Tensor::from(0.1).item::<f64>()?, 0.1);
    refused((Tensor::from([1u8]) + 300).dtype(), ErrorKind::Type, "300 does not fit in u8");
    refused(Tensor::from(1i64 << 40).item::<i32>(), ErrorKind::Type, "does not fit in i32");

    let root = sqrt(2.0);
    root.item::<f32>()?;
    assert_eq!(
        (root * Tensor::from([1.0f64])).to_vec::<f64>()?,
        [2f64.sqrt()],
        "reading rounds no later use"
    );
    Ok(())
}

#[test]
fn arrays_of_any_strides_keep_their_values() -> Result<()> {
    let whole = Array::from_iter(0..24).into_shape_with_order((4, 6)).unwrap();
    let fortran = Array2::from_shape_vec((2, 3).f(), vec![1, 4, 2, 5, 3, 6]).unwrap();
    let cuts = [s![..;-1, 1..;2], s![1..3, ..], s![..2, ..], s![.., ..0], s![.., ..4]];
    for array in cuts.map(|cut| whole.clone().slice_move(cut)).into_iter().chain([fortran]) {
        let copied = Tensor::from(&array);
        assert_eq!(copied.to_array::<i32>()?, array.clone().into_dyn());
        assert_eq!(wrap(array.clone()).to_array::<i32>()?, array.clone().into_dyn());
        assert_eq!((wrap(array.clone()) + copied).to_array::<i32>()?, (&array * 2).into_dyn());
        assert_eq!(einsum("ij=>ji", wrap(array.clone())).to_array::<i32>()?, array.t().into_dyn());
    }
    assert_eq!(Tensor::from(ndarray::arr0(5u8)).item::<u8>()?, 5);
    Ok(())
}

#[test]
fn a_mistake_travels_with_its_line() {
    let (a, b) = (Tensor::from([1.0f32, 2.0]), Tensor::from([1.0f32, 2.0, 3.0]));
    for (a, b) in [(a.with_shape("_"), b.with_shape("_")), (a, b)] {
        let (line, wrong) = (line!(), einsum("i;i=>i", (&a, &b)));
        let later = (relu(wrong) * 2.0).sum().grad(&a);
        let error = refused(later.to_vec::<f32>(), ErrorKind::Shape, "i");
        assert_eq!((error.location().line(), error.label(), error.sizes()), (line, Some("i"), Some([2, 3])));
    }
}

#[test]
fn bad_reads_and_bad_data_are_errors() {
    let x = Tensor::from([1.0f32, 2.0]);
    refused(x.to_vec::<f64>(), ErrorKind::Type, "holds f32, not f64");
    refused(x.item::<f32>(), ErrorKind::Shape, "one cell");
    refused(Tensor::from_vec(vec![1, 2, 3], [2, 2]).shape(), ErrorKind::Shape, "4 cells, but 3");
    refused(Tensor::from_fn([1 << 40, 1 << 40], |_| 0u8).shape(), ErrorKind::Limit, "too large");
    refused(einsum("i=>i,j:70368744177664", &x).to_vec::<f32>(), ErrorKind::Limit, "out of memory");
    refused(einsum("ij,jk->ik", (&x, &x)).shape(), ErrorKind::Spec, "ij;jk=>ik");
    refused(einmax("i;i=>", (&x, &x)).shape(), ErrorKind::Spec, "one operand");
    refused(x.with_shape("_ | _").shape(), ErrorKind::Shape, "2 axes, but the tensor has 1");
    refused(einsum("i=>ij", &x).shape(), ErrorKind::Shape, "nothing fixes");
    refused(einmap("i=>", &x, |cell| einsum("=>", cell)).shape(), ErrorKind::Argument, "must be pointwise");
    refused(einmap("i=>", &x, |cell| cell * x.with_shape("_")).shape(), ErrorKind::Shape, "captures");
}

#[test]
fn kinds_can_be_given_to_any_tensor() -> Result<()> {
    let a = Tensor::from(array![[1.0f32, 2.0], [3.0, 4.0]]);
    assert_eq!(a.rebatch().shape()?, "2|2");
    assert_eq!(a.with_shape("_ -> _").shape()?, "2->2");
    assert_eq!(einsum("ij;jk=>ik", (&a, &a)).rebatch().shape()?, "2|2");
    assert_eq!(einsum("ij=>ijk", &a).with_shape("_, _, 3").shape()?, "2,2,3");
    assert_eq!(offsets().with_shape("2 | 2").to_vec::<i64>()?, [0, 1, 2, 3]);
    assert_eq!((a.reshape(..) + Tensor::from([0.0f32; 4])).to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(cells(&square(a.rebatch()).sum().grad(&a)), [2.0, 4.0, 6.0, 8.0]);
    Ok(())
}

#[test]
fn reading_changes_no_later_result() -> Result<()> {
    let positions = offsets();
    let short = &positions + Tensor::from([0i64, 0]);
    let total = short.sum();
    assert_eq!(total.item::<i64>()?, 1);
    assert_eq!((total + 1).item::<i64>()?, 2);

    let row = Tensor::from(array![[1.0f32, 2.0]]) * 2.0;
    assert_eq!((row.shape()?.to_string(), cells(&row)), ("1,2".to_owned(), vec![2.0, 4.0]));
    let w = Tensor::from(array![[1.0f32, 1.0]]).with_shape("_ -> _");
    assert_eq!(cells(&w.apply(&row)), [6.0], "its first axis can still become a batch axis");

    let x = Tensor::from([3.0f32]).with_shape("1");
    let y = square(&x).sum();
    assert_eq!(y.item::<f32>()?, 9.0);
    assert_eq!(cells(&y.grad(&x)), [6.0], "the history is kept");
    refused(y.eval()?.grad(&x).to_vec::<f32>(), ErrorKind::Gradient, "does not depend on any target");
    Ok(())
}

#[test]
fn graphs_that_differ_only_a_little_do_not_share_a_program() -> Result<()> {
    let (a, b) = (Tensor::from([1, 2]), Tensor::from([10, 20]));
    assert_eq!((&a - &b).to_vec::<i32>()?, [-9, -18]);
    assert_eq!((&b - &a).to_vec::<i32>()?, [9, 18]);
    assert_eq!((&a - &a).to_vec::<i32>()?, [0, 0]);
    assert_eq!((&a - wrap(array![20, 10].slice_move(s![..;-1]))).to_vec::<i32>()?, [-9, -18]);
    assert_eq!((&a - 1).to_vec::<i32>()?, [0, 1]);
    assert_eq!((&a - 2).to_vec::<i32>()?, [-1, 0]);
    let (first, second) = (&a + 1, &a * 5);
    assert_eq!(cells(&(first.clone(), second.clone()).eval()?.0), [2.0, 3.0]);
    assert_eq!(cells(&(second, first).eval()?.0), [5.0, 10.0]);
    Ok(())
}

#[test]
fn a_deep_graph_overflows_no_stack() -> Result<()> {
    let start = Tensor::from(ndarray::arr0(0.0f32));
    let end = (0..200_000).fold(start.clone(), |sum, _| sum + 1.0);
    let (value, slope) = (end.clone(), end.grad(&start)).eval()?;
    assert_eq!((value.item::<f32>()?, slope.item::<f32>()?), (200_000.0, 1.0));
    drop(end);
    Ok(())
}

#[derive(Tree)]
struct Model {
    layers: Vec<(Tensor, Option<Tensor>)>,
    heads: HashMap<String, Tensor>,
    depth: Static<usize>,
}

#[test]
fn trees_have_names_and_a_structure() -> Result<()> {
    let heads = HashMap::from(["b", "a"].map(|name| (name.to_owned(), Tensor::from(name.as_bytes()))));
    let model = Model { layers: vec![(1.into(), None), (2.into(), Some(3.into()))], heads, depth: Static(2) };
    let names: Vec<String> = model.named_tensors().into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["layers.0.0", "layers.1.0", "layers.1.1", "heads.a", "heads.b"]);

    let sums = model.zip(&model.map(|x| ones_like(x)), |a, b| a + b).eval()?;
    assert_eq!(sums.tensors().iter().flat_map(cells).collect::<Vec<_>>(), [2.0, 3.0, 4.0, 98.0, 99.0]);

    let map = |key: &str| BTreeMap::from([(key.to_owned(), Tensor::from(1))]);
    refused(
        map("w").zip(&map("v"), |a, b| a + b).eval(),
        ErrorKind::Argument,
        "only the first has a tensor at `w`",
    );
    Ok(())
}

#[test]
fn a_mean_without_terms_spoils_no_gradient() {
    let (a, b, c) = (Tensor::from([3.0f32]), Tensor::from(4.0), Tensor::from([1.0f32, 1.0]));
    let y = mean("c:1=+d:2; ; d:2=+e:1 => d", (a, b, &c));
    assert!(cells(&y)[0].is_nan());
    assert_eq!(cells(&y.vjp(&c, &ones_like(&y))), [0.0, 12.0]);
}

#[test]
fn a_function_of_cells_may_declare_shapes_and_capture_scalars() -> Result<()> {
    #[op]
    fn twice(x: Tensor<"...">) -> Tensor<"..."> {
        x + x
    }
    let (x, scale) = (Tensor::from([1.0f64, 2.0]), Tensor::from([2.0f64, 3.0]).sum());
    let y = einmap("i=>", &x, |cell| twice(cell) * &scale * sqrt(4.0));
    assert_eq!((y.item::<f64>()?, y.grad(&scale).item::<f64>()?), (60.0, 12.0));
    refused(
        stack(Output, (Tensor::from([1u8]).sum().cast(DType::U8), 256)).dtype(),
        ErrorKind::Type,
        "does not fit",
    );
    Ok(())
}
