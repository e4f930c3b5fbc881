//! `einfach::linalg`, against what `fixtures/make_linalg.py` has from SciPy and PyTorch, and against finite differences.

use einfach::SavedProgram;
use einfach::complex::*;
use einfach::linalg::*;
use einfach::prelude::*;

use crate::check::*;
use crate::complex::{drawn, mixed};

fn wave(seed: usize, dims: &[usize], is_complex: bool) -> Tensor {
    let cells = (1..=dims.iter().product()).map(|at: usize| (((at + 31 * seed) as f64).powi(2) * 0.37).sin());
    let real = data(&Vec::from_iter(cells), dims);
    if is_complex { complex(real, wave(seed + 50, dims, false)) } else { real }
}

fn times(a: &Tensor, b: &Tensor) -> Tensor {
    einsum("..., i, j; ..., j, k => ..., i, k", (a, b))
}

/// The results of a function that no choice of signs changes.
fn results(name: &str, a: Tensor, b: Tensor) -> Vec<Tensor> {
    let leading = |vectors: Tensor| vectors.slice(s![.., .., ..2]);
    match name {
        "solve" => vec![solve(a, b)],
        "inv" => vec![inv(a)],
        "det" => vec![det(a)],
        "slogdet" => <[_; 2]>::from(slogdet(a)).into(),
        "expm" => vec![expm(a)],
        "lu" => <[_; 3]>::from(lu(a)).into(),
        "qr" => <[_; 2]>::from(qr(a)).into(),
        "pinv" => vec![pinv(a)],
        "lstsq" => vec![lstsq(a, b)],
        "eigh" => {
            let (values, vectors) = eigh(a);
            vec![values, einsum("bik;bjk=>bij", (leading(vectors.clone()), conj(leading(vectors))))]
        }
        _ => {
            let (u, values, vh) = svd(a);
            vec![values.slice(s![.., ..2]), times(&leading(u), &vh.slice(s![.., ..2, ..]))]
        }
    }
}

#[test]
fn values_and_slopes_match_scipy_and_pytorch() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/linalg.safetensors");
    let (cases, mut wrong) = (einfach::files::load_safetensors(path).unwrap(), Vec::new());
    assert_eq!(cases.len(), 70);
    for (case, wanted) in cases {
        let [name, shape, kind] = case.split(' ').collect::<Vec<_>>()[..] else { panic!("{case}") };
        let [count, rows, columns] = match shape {
            "square" => [2, 4, 4],
            "large" => [1, 30, 30],
            "tall" => [2, 5, 3],
            "wide" => [2, 3, 5],
            _ => [2, 5, 4],
        };
        let step = data(&[0.0], &[]);
        let given = |seed: usize, rows: usize, columns: usize| {
            let [start, direction] =
                [seed, seed + 1].map(|seed| wave(seed, &[count, rows, columns], kind == "complex"));
            start + &step * direction
        };
        let a = if shape == "deficient" {
            times(&given(0, rows, 2), &given(2, 2, columns))
        } else {
            given(0, rows, columns)
        };
        let weighted = |y: Tensor| real(wave(7, y.shape().unwrap().dims(), true) * y).sum();
        let total: Tensor = results(name, a, given(4, rows, 2)).into_iter().map(weighted).sum();
        let (got, wanted) = (values(&stack(Output, [total.grad(&step), total])), values(&wanted));
        if !is_close(got[1], wanted[0], 1e-9) || !is_close(got[0], wanted[1], 1e-8) {
            wrong.push(format!("{case}: {} with the slope {}, not {wanted:?}", got[1], got[0]));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn second_derivatives_match_differences() {
    for (name, rows) in [
        ("solve", 3),
        ("det", 3),
        ("slogdet", 3),
        ("expm", 2),
        ("eigh", 3),
        ("qr", 2),
        ("svd", 4),
        ("pinv", 4),
    ] {
        let columns = if name == "expm" { 2 } else { 3 };
        check_derivatives(name, &[noisy(0, &[1, rows, columns]), noisy(1, &[1, rows, columns])], move |x| {
            results(name, complex(&x[0], &x[1]), x[0].clone()).into_iter().map(|y| sin(mixed(y)).sum()).sum()
        });
    }
}

#[test]
fn repeated_and_vanishing_values_have_finite_gradients() {
    let (identity, flat) =
        (data(&[1.0, 0.0, 0.0, 1.0], &[2, 2]), data(&[2.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0], &[3, 3]));
    assert_close(&svd(&identity).1.sum().grad(&identity), &[1.0, 0.0, 0.0, 1.0], 1e-14);
    assert_close(&square(eigh(&identity).0).sum().grad(&identity), &[2.0, 0.0, 0.0, 2.0], 1e-14);
    assert_close(&pinv(&identity).sum().grad(&identity), &[-1.0; 4], 1e-14);
    let (u, values, vh) = svd_by("i, j => i, k:1; k, j", &flat);
    let best = einsum("ik;k;kj=>", (u, values, vh));
    assert_close(&best.grad(&flat), &[1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 1.0, 0.0, 0.0], 1e-14);
    let singular = data(&[1.0, 2.0, 2.0, 4.0], &[2, 2]);
    assert_cells(&det(&singular), &[0.0]);
    assert_close(&det(&singular).grad(&singular), &[4.0, -2.0, -2.0, 1.0], 1e-13);
}

#[test]
fn a_singular_matrix_is_named_or_flagged() {
    let (a, b) = (
        typed(&[1.0, 2.0, 2.0, 4.0, 0.0, 1.0, 1.0, 0.0], &[2, 2, 2], DType::F32),
        floats(&[1.0, 3.0, 1.0, 3.0]).reshape([2, 2]),
    );
    assert_refused(solve(&a, &b), &["solve", "matrix 0 of the batch is singular"]);
    let (x, flags) = try_solve(&a, &b);
    assert_cells(&x, &[NAN, NAN, 3.0, 1.0]);
    assert_cells(&flags, &[0.0, 1.0]);
    assert_cells(&x.slice(s![1, ..]).sum().grad(&b), &[0.0, 0.0, 1.0, 1.0]);
    for order in [3, 40] {
        let counting = range(order * order).reshape([order, order]).cast(DType::F64).to(&DEVICE);
        assert_refused(inv(counting + 1), &["inv", "the matrix is singular"]);
        assert_cells(&slogdet(zeros([order, order], DType::F32).to(&DEVICE)).1, &[-INF]);
    }
    assert_close(&inv(data(&[1e-150, 0.0, 0.0, 1e150], &[2, 2])), &[1e150, 0.0, 0.0, 1e-150], 1e-15);
    assert_refused(solve(&a, floats(&[1.0; 3])), &["solve", "`2,2,2`", "`3`"]);
    assert_refused(inv(floats(&[1.0; 3])), &["inv", "matrices"]);
}

#[test]
fn sides_that_share_a_matrix_are_solved_together() {
    let (a, b) = (noisy(0, &[3, 1, 4, 4]), noisy(1, &[2, 3, 5, 4, 2]));
    assert_close(
        &einsum("p, 0, i, j; o, p, q, j, k => o, p, q, i, k", (&a, solve(&a, &b))),
        &values(&b),
        1e-10,
    );
    let (map, vectors) = (noisy(0, &[4, 4]).with_shape("4 -> 4"), noisy(1, &[6, 4]).rebatch());
    assert_close(&map.apply(solve(&map, &vectors)), &values(&vectors), 1e-10);
    assert_close(&inv(&map).apply(map.apply(&vectors)), &values(&vectors), 1e-10);
}

#[test]
fn a_cell_that_is_not_finite_spoils_only_its_matrix() {
    for order in [3, 30] {
        let bad = |cell: f64| ones([order, order], DType::F32).with_slice(s![1, 2], cell);
        let batch = stack(Output, [bad(INF), bad(NAN), eye(order, DType::F32)]).to(&DEVICE);
        for result in [svd(&batch).1, eigh(&batch).0, einsum("bii=>bi", qr(&batch).1)] {
            assert_cells(&result, &[vec![NAN; 2 * order], vec![1.0; order]].concat());
        }
        assert_cells(&all("bij=>b", is_finite(expm(&batch) + inv(&batch))), &[0.0, 0.0, 1.0]);
    }
}

#[test]
fn empty_and_low_ranks_have_their_factors() {
    let nothing = |dims: &[usize]| data::<f64>(&[], dims);
    for (dims, wanted) in [([0, 3], ["0,0", "0,3"]), ([3, 0], ["3,0", "0,0"])] {
        let ((q, r), (u, _, vh)) = (qr(nothing(&dims)), svd(nothing(&dims)));
        [q, r, u, vh]
            .eval()
            .unwrap()
            .iter()
            .zip(wanted.iter().cycle())
            .for_each(|(x, shape)| assert_shape(x, shape));
    }
    assert_cells(&eigh(nothing(&[0, 0])).0, &[]);
    assert_cells(&solve(nothing(&[0, 0]), nothing(&[0])), &[]);
    assert_cells(&det(nothing(&[0, 0])), &[1.0]);
    assert_cells(&inv(nothing(&[0, 2, 2])), &[]);
    let is_orthonormal =
        |x: &Tensor| assert_close(&einsum("ij;ik=>jk", (x, x)), &[1.0, 0.0, 0.0, 1.0], 1e-14);
    let ((q, r), (u, values, vh)) = (qr(data(&[0.0, 1.0, 0.0, 1.0], &[2, 2])), svd(data(&[0.0; 4], &[2, 2])));
    [&q, &u, &vh].into_iter().for_each(is_orthonormal);
    assert_close(&times(&q, &r), &[0.0, 1.0, 0.0, 1.0], 1e-14);
    assert_cells(&values, &[0.0; 2]);
}

#[test]
fn a_spec_splits_a_tensor() {
    let x = drawn(0, &[2, 3, 2, 2, 4]).rebatch();
    let (u, s, vh) = svd_by("b | l, n, t, r => b | n, r, k, l; b | t, k, n", &x);
    assert_shape(&u, "2|2,4,2,3");
    let whole = einsum("b | n, r, k, l; b | n, k; b | t, k, n => b | l, n, t, r", (u, s, vh));
    assert_close(&mixed(whole), &values(&mixed(x.clone())), 1e-12);
    let (q, r) = qr_by("... | l, s, t, r => ... | l, s, k; ... | k, t, r", &x);
    assert_close(
        &mixed(einsum("b | l, s, k; b | k, t, r => b | l, s, t, r", (q, r))),
        &values(&mixed(x)),
        1e-12,
    );

    let swap = einsum("i, l; j, k => i, j, k, l", (eye(2, DType::F64), eye(2, DType::F64))).to(&DEVICE);
    let (lowest, singlet) = eigh_by("i, j, k, l => n:1; i, j, n", swap);
    assert_close(&lowest, &[-1.0], 1e-14);
    assert_close(&square(singlet), &[0.0, 0.5, 0.5, 0.0], 1e-14);
    for (spec, words) in [("ij=>ik;kj", "commas"), ("i, j => i, k; m, j", "same"), ("i, j => k; k, j", "`i`")]
    {
        assert_refused(qr_by(spec, noisy(0, &[2, 2])).0, &["qr_by", words]);
    }
}

#[test]
fn they_work_under_vmap_and_in_saved_programs() {
    let model = |a: Tensor| (solve(&a, svd(&a).1) + eigh(expm(&a)).0).sum().grad(&a);
    let (a, mut saved) = (noisy(0, &[2, 3, 3]), SavedProgram::new());
    let each = Vec::from_iter((0..2).flat_map(|at| values(&model(a.slice(s![at, .., ..])))));
    assert_close(&vmap(a.rebatch(), model), &each, 1e-11);
    let define = |io: &mut einfach::Interface| {
        let a = io.input("a", [3, 3], DType::F64);
        io.output("y", model(a));
    };
    saved.define("model", define).unwrap();
    let folder = tempfile::tempdir().unwrap();
    saved.save(folder.path().join("model")).unwrap();
    let loaded = SavedProgram::load(folder.path().join("model")).unwrap().to(&DEVICE).unwrap();
    assert_close(&loaded.call("model", &[("a", a.slice(s![0, .., ..]))]).unwrap()["y"], &each[..9], 1e-11);
}
