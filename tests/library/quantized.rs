//! Quantised tensors as operands, against plain loops over their cells.

use einfach::prelude::*;
use einfach::quantized::{Bits, Quantized};
use einfach::{Program, nn};

use crate::check::*;
use crate::gguf::{TYPES, weight};

fn inputs(seed: usize, dims: &[usize]) -> Tensor {
    typed(&noise(seed, dims.iter().product()), dims, DType::F32)
}

/// The products of each row of `x` with each of `w`.
fn products(x: &[f64], w: &[f64], width: usize) -> Vec<f64> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum();
    x.chunks(width).flat_map(|x| w.chunks(width).map(move |w| dot(x, w))).collect()
}

fn transposed(cells: &[f64], width: usize) -> Vec<f64> {
    (0..width).flat_map(|column| cells.iter().copied().skip(column).step_by(width)).collect()
}

#[test]
fn products_with_few_rows_and_with_many() {
    for kind in TYPES {
        for (outputs, rows) in [(5, 1), (64, 1), (101, 3), (101, 20), (64, 9)] {
            let ((p, w), x) = (weight(kind, &[outputs, 512]), inputs(rows, &[rows, 512]));
            let y = einsum("b, i; o, i => b, o", (&x, p.param("weight")));
            assert_close(&y, &products(&values(&x), &w, 512), 1e-4);
        }
    }
}

#[test]
fn the_other_operand_has_its_gradient() {
    for (kind, rows) in [("Q8_0", 1), ("Q4_1", 2), ("Q5_K", 1), ("Q6_K", 12), ("Q4_0", 12)] {
        let ((p, w), x, upstream) =
            (weight(kind, &[70, 256]), inputs(0, &[rows, 256]), inputs(1, &[rows, 70]));
        let grad = (einsum("b, i; o, i => b, o", (&x, p.param("weight"))) * &upstream).sum().grad(&x);
        assert_close(&grad, &products(&values(&upstream), &transposed(&w, 256), 70), 1e-4);
    }
}

#[test]
fn any_spec_takes_a_quantised_operand() {
    for kind in ["Q8_0", "Q5_0", "Q4_K"] {
        let (p, w) = weight(kind, &[3, 14, 256]);
        let (coded, plain) = (p.param("weight"), typed(&w, &[3, 14, 256], DType::F32));
        let rows = data(&[13, 0, 7, 7], &[4]);
        let uses: [&dyn Fn(&Tensor) -> Tensor; _] = [
            &|w| einsum("e, o, i; e, i => e, o", (w, inputs(0, &[3, 256]))),
            &|w| einsum("e, o, i; b, e, i => o, b", (w, inputs(1, &[8, 3, 256]))),
            &|w| einsum("e, o, (h, d); h, d => e, h, o", (w, inputs(2, &[32, 8]))),
            &|w| einsum("e, o, x + k; o, k => e, x", (w, inputs(3, &[14, 5]))),
            &|w| einsum("e, o, i; e, p, i => o, p", (w, w)),
            &|w| einsum("o, i; i => o", (w.slice(s![1, 2..11, 7..200]), inputs(4, &[193]))),
            &|w| tropical("e, o, i; i => e, o", (w, inputs(5, &[256]))),
            &|w| take("e, [o], i; n => n, e, i", w, &rows),
            &|w| take("e, o, [i]; n => n, e, o", w, &rows),
            &|w| tanh(w).sum(),
        ];
        for using in uses {
            assert_close(&using(&coded), &values(&using(&plain)), 2e-4);
        }
    }
}

#[test]
fn an_embedding_decodes_its_rows() {
    for kind in TYPES {
        let (p, w) = weight(kind, &[37, 256]);
        let rows = nn::embedding(&p, &data(&[36, 0, 17], &[3]).with_shape("_ |"), 37, 256);
        assert_close(&rows, &[36, 0, 17].map(|row| &w[256 * row..][..256]).concat(), 1e-6);
        let past = nn::embedding(&p, &data(&[37], &[1]).with_shape("_ |"), 37, 256);
        assert_refused(past, &["37"]);
    }
}

#[test]
fn no_product_holds_the_matrix_as_floats() {
    let (p, _) = weight("Q4_K", &[4100, 1024]);
    for rows in [1, 3, 64] {
        let program = Program::with_options(einfach::Options::new().threads(1), |io| {
            let (x, tokens) =
                (io.input("x", [rows, 1024], DType::F32), io.input("tokens", [rows], DType::I32));
            let y = einsum("b, i; o, i => b, o", (&x, p.to(&Device::cpu()).param("weight")));
            io.output("grad", tanh(&y).sum().grad(&x));
            io.output("rows", take("[o], i; n => n, i", p.to(&Device::cpu()).param("weight"), tokens));
        });
        let (bytes, results) = (program.unwrap().workspace_size(), 2 * rows * 4100 * size_of::<f32>());
        assert!(bytes < results + 4100 * 1024, "{bytes} bytes for {rows} rows");
    }
}

#[test]
fn a_cell_rounds_to_the_nearest_code() {
    let cells = noise(3, 20 * 64);
    for (bits, steps) in [(Bits::Eight, 127.0), (Bits::Four, 8.0)] {
        let x = typed(&cells, &[20, 64], DType::F32).with_shape("64 -> 20");
        let value = Quantized::new(&x, bits).unwrap().value();
        assert_shape(&value, "64->20");
        for (got, cells) in values(&value).chunks(32).zip(cells.chunks(32)) {
            let step = cells.iter().fold(0.0, |most, cell| cell.abs().max(most)) / steps;
            // Four bits end one step short on the side away from the largest cell.
            let bound = |cell: f64| (0.501 * step).max(cell.abs() - 0.999 * (steps - 1.0) * step);
            assert!(
                got.iter().zip(cells).all(|(got, &cell)| (got - cell).abs() <= bound(cell)),
                "{got:?} {cells:?}"
            );
        }
        for tiny in [0.0, 1e-40] {
            assert_cells(&Quantized::new(&floats(&[tiny; 32]), bits).unwrap().value(), &[0.0; 32]);
        }
    }
    for (x, words) in
        [([1e7; 32].to_vec(), "10000000"), ([NAN; 32].to_vec(), "NaN"), ([1.0; 33].to_vec(), "33")]
    {
        let error = Quantized::new(&floats(&x), Bits::Eight).unwrap_err();
        assert!(error.message().contains(words) && error.location().file() == file!(), "{error}");
    }
}

#[test]
fn quantised_parameters_are_saved_as_they_are() {
    let x = inputs(0, &[2, 64]).with_shape("_ | _");
    let model = |p: &Params| nn::linear(p, &x, 48);
    let quantized = Params::init(0, model).unwrap().quantized(Bits::Four).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("weights.safetensors");
    quantized.save(&path).unwrap();
    assert!(path.metadata().unwrap().len() < 48 * 64);
    assert_cells(&model(&Params::load(&path).unwrap().to(&DEVICE)), &values(&model(&quantized.to(&DEVICE))));
}

#[test]
#[op]
fn adapters_train_on_frozen_weights() {
    let (frozen, w) = weight("Q4_0", &[24, 64]);
    let x = inputs(0, &[128, 64]).with_shape("_ | _");
    let change = einsum("o; i => i -> o", inputs(1, &[24]), inputs(2, &[64]));
    let wanted = (typed(&w, &[24, 64], DType::F32).with_shape("_ -> _") + change).apply(x).eval().unwrap();
    let loss = move |p: &Params| {
        let low = nn::linear_without_bias(&p.scope("a"), &x, 2);
        let y = nn::linear_without_bias(&frozen, &x, 24) + nn::linear_without_bias(&p.scope("b"), &low, 24);
        nn::mse_loss(&y, &wanted)
    };
    let params = Params::init(0, &loss).unwrap().to(&DEVICE);
    let mut state = (Adam::new(&params, 0.02).to(&DEVICE), params);
    let step = jit(move |((adam, params), ()): ((Adam, Params), ())| {
        let loss = loss(&params);
        let grads = loss.grad(&params);
        (adam.update(params, &grads), loss)
    });
    let losses = Vec::from_iter((0..300).map(|_| values(&step.update(&mut state, ()).unwrap())[0]));
    assert!(losses[0] > 1.0 && losses[299] < 1e-3, "{losses:?}");
}
