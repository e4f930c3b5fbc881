//! Fills, ranges and one-hot codes.

use einfach::prelude::*;

use crate::check::*;

#[test]
fn fills_have_their_shape_and_type() {
    for &dtype in DType::ALL {
        let x = ones("2|1->3", dtype).to(&DEVICE);
        assert_eq!((x.shape().unwrap().to_string(), x.dtype().unwrap()), ("2|1->3".into(), dtype));
        assert_cells(&x, &[1.0; 6]);
        let like = zeros_like(&x);
        assert_eq!((like.shape().unwrap(), like.dtype().unwrap()), (x.shape().unwrap(), dtype));
        assert_eq!(like.device().unwrap(), *DEVICE);
        assert_cells(&like, &[0.0; 6]);
    }
    assert_eq!(full([1], u64::MAX, DType::U64).to_vec::<u64>().unwrap(), [u64::MAX]);
    assert_cells(&full([2, 2], floats(&[1.0, 2.0]), DType::I8), &[1.0, 2.0, 1.0, 2.0]);
    assert_cells(&ones([], DType::F32), &[1.0]);
}

#[test]
fn an_open_fill_widens_to_its_use() {
    assert_cells(&einsum("ij;j=>i", (data(&[1, 2, 3, 4], &[2, 2]), ones(.., DType::I32))), &[3.0, 7.0]);
    assert_shape(&ones_like(data(&[1, 2, 3, 4], &[2, 2])), "2,2");
}

#[test]
fn a_fill_takes_no_memory() {
    let huge = ones([1 << 20, 1 << 20], DType::F32).to(&DEVICE);
    assert_cells(&(huge.slice(s![-2.., 7]) + eye(1 << 20, DType::F32).slice(s![5, 4..6])), &[1.0, 2.0]);
}

#[test]
fn arange_leaves_out_its_end() {
    assert_cells(&arange(2, 11, 3, DType::I8).to(&DEVICE), &[2.0, 5.0, 8.0]);
    assert_cells(&arange(2, 12, 3, DType::F16).to(&DEVICE), &[2.0, 5.0, 8.0, 11.0]);
    assert_cells(&arange(3, -3, -2, DType::I64).to(&DEVICE), &[3.0, 1.0, -1.0]);
    assert_cells(&arange(3, 0, 1, DType::I32), &[]);
    assert_cells(&arange(0.0, 1.0, -0.5, DType::F32), &[]);
    assert_close(&arange(1.0, 1.3, 0.1, DType::F64).to(&DEVICE), &[1.0, 1.1, 1.2], 1e-15);
    let top = arange(u64::MAX - 2, u64::MAX, 1, DType::U64).to(&DEVICE);
    assert_eq!(top.to_vec::<u64>().unwrap(), [u64::MAX - 2, u64::MAX - 1]);
    assert_cells(
        &arange(u32::MAX, 0, -3_000_000_000i64, DType::U32).to(&DEVICE),
        &[4294967295.0, 1294967295.0],
    );
}

#[test]
fn linspace_is_rounded_from_the_exact_values() {
    let wanted = Vec::from_iter((0..=1000).map(|step| f64::from((f64::from(step) / 500.0 - 1.0) as f32)));
    assert_close(&linspace(-1, 1, 1001, DType::F32).to(&DEVICE), &wanted, 6e-8);
    assert_close(&linspace(-1, 1, 11, DType::F32).to(&DEVICE).slice(s![5]), &[0.0], 1e-14);
    assert_cells(&linspace(0.1, 0.7, 50, DType::F64).to(&DEVICE).slice(s![..;49]), &[0.1, 0.7]);
    assert_cells(&linspace(3, 9, 1, DType::F32), &[3.0]);
    assert_cells(&linspace(3, 9, 0, DType::F32), &[]);
}

#[test]
fn one_hot_keeps_the_kinds_of_its_labels() {
    let codes = one_hot(vector(&[1i64, -100, 0]).rebatch(), 2, DType::F32);
    assert_shape(&codes, "3|2");
    assert_cells(&codes, &[0.0, 1.0, 0.0, 0.0, 1.0, 0.0]);
    assert_cells(&one_hot(vector(&[255u8]), 300, DType::I32).slice(s![0, 254..257]), &[0.0, 1.0, 0.0]);
    assert_shape(&eye(0, DType::F32), "0,0");
}

#[test]
fn bad_arguments_are_named() {
    assert_refused(arange(0, 5, 0, DType::I32), &["step", "0"]);
    assert_refused(arange(0.0, INF, 1.0, DType::F32), &["finite"]);
    assert_refused(arange(0.0, 1e30, 1.0, DType::F32), &["too large"]);
    assert_refused(arange(0, 300, 1, DType::U8), &["299", "u8"]);
    assert_refused(linspace(NAN, 1.0, 3, DType::F32), &["finite"]);
    assert_refused(range(usize::MAX), &["arange"]);
    assert_refused(full([2], 300, DType::U8), &["300", "u8"]);
    assert_refused(full([2], floats(&[1.0, 2.0, 3.0]), DType::F32), &["`3`", "`2`"]);
    assert_refused(zeros([usize::MAX, 2], DType::F32), &["too large"]);
    assert_refused(zeros("2,x", DType::F32), &["2,x"]);
    assert_refused(one_hot(floats(&[1.0]), 2, DType::F32), &["integer", "f32"]);
}
