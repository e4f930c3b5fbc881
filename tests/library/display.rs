//! Printing.

use einfach::prelude::*;
use expect_test::expect;

use crate::check::*;

#[test]
fn shows_type_kinds_and_aligned_cells() {
    let x = (range(12).to(&DEVICE) * 3 - 10).reshape("2|3->2");
    expect![[r#"
        i32[2|3->2]
        [[[-10,  -7,  -4],
          [ -1,   2,   5]],

         [[  8,  11,  14],
          [ 17,  20,  23]]]"#]]
    .assert_eq(&x.to_string());
    assert_eq!(vector(&[true, false]).to_string(), "bool[2] [ true, false]");
    assert_eq!(vector(&[u64::MAX]).to_string(), "u64[1] [18446744073709551615]");
    assert_eq!(zeros([2, 0], DType::F16).to_string(), "f16[2,0] []");
}

#[test]
fn floats_share_one_notation() {
    assert_eq!(floats(&[0.1, 0.25, NAN, -INF]).to_string(), "f32[4] [0.10, 0.25,  NaN, -inf]");
    assert_eq!(floats(&[1.0 / 3.0]).to_string(), "f32[1] [0.3333]");
    assert_eq!(floats(&[1e-7, 2.0]).to_string(), "f32[2] [1.0e-7,  2.0e0]");
    assert_eq!(format!("{:.1}", floats(&[1e-7, 2.06])), "f32[2] [0.0, 2.1]");
    assert_eq!(typed(&[0.1], &[], DType::BF16).to_string(), "bf16[] 0.1");
}

#[test]
fn large_tensors_are_elided() {
    expect![[r#"
        i32[2,1000]
        [[   0,    1,    2, ...,  997,  998,  999],
         [1000, 1001, 1002, ..., 1997, 1998, 1999]]"#]]
    .assert_eq(&range(2000).reshape("2, 1000").to_string());
    assert!(ones([2; 18], DType::U8).to_string().len() < 20_000);
    assert!(range(1000).to_string().lines().all(|line| line.len() <= 100));
}

#[test]
fn an_error_prints_as_text() {
    let text = (range(2) + range(3)).to_string();
    assert!(text.starts_with("error: ") && text.contains(file!()), "{text}");
}
