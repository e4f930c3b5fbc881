//! Layers and losses against PyTorch's results and gradients, which `fixtures/make_nn.py` wrote.

use std::sync::LazyLock;

use einfach::nn::{self, Attention, BatchNorm, Conv, KvCache, Mask, Pool, Rotary, Scoring};
use einfach::prelude::*;

static CASES: LazyLock<Params> = LazyLock::new(|| {
    Params::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/nn.safetensors")).unwrap()
});

#[track_caller]
fn assert_close(found: &Tensor, expected: &Tensor, what: &str) {
    let (found, expected) = (found.to_array::<f64>().unwrap(), expected.to_array::<f64>().unwrap());
    assert_eq!(found.shape(), expected.shape(), "{what}");
    let is_close = found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-10);
    assert!(is_close, "{what}:\n{found}\nbut PyTorch gives\n{expected}");
}

/// Checks the result of `layer`, and every gradient that the case has.
#[op]
fn check(case: &str, layer: impl Fn(&Params) -> Tensor) {
    let (recorded, prefix) = (CASES.scope(case), format!("{case}.grad."));
    let names = CASES
        .named_tensors()
        .into_iter()
        .filter_map(|(name, _)| Some(name.strip_prefix(&prefix)?.to_owned()));
    let names: Vec<_> = names.collect();
    let inputs = recorded.scope("in");
    let out: Tensor<"... | ... -> ..."> = layer(&inputs);
    let upstream: Tensor<"... | ... -> ..."> = recorded.param("upstream");
    let grads = (out * upstream).sum().grad(&names.iter().map(|name| inputs.param(name)).collect::<Vec<_>>());
    let (out, grads) = (out, grads).eval().unwrap();
    assert_close(&out, &recorded.param("out"), case);
    assert!(!names.is_empty());
    for (name, grad) in names.iter().zip(grads) {
        assert_close(&grad, &recorded.scope("grad").param(name), &format!("{case}, gradient of {name}"));
    }
}

#[test]
fn dense_layers() {
    check("linear", |p| nn::linear(p, &p.param("x"), 5));
    check("embedding", |p| nn::embedding(p, &p.param("x"), 5, 3));
}

#[test]
fn convolutions() {
    check("conv1d", |p| {
        nn::conv1d(p, &p.param("x"), Conv::new(6, 3).stride(2).padding(1).dilation(2).groups(2))
    });
    check("conv2d", |p| nn::conv2d(p, &p.param("x"), Conv::new(3, 3).without_bias()));
    let grouped = Conv::new(6, [3, 2]).dilation([1, 2]).groups(2);
    check("conv2d_grouped", |p| nn::conv2d(p, &p.param("x"), grouped.stride([2, 3]).padding([1, 2])));
    check("conv_transpose1d", |p| {
        nn::conv_transpose1d(p, &p.param("x"), Conv::new(2, 3).stride(3).output_padding(2))
    });
    let upsampling = grouped.stride(2).padding([1, 0]).output_padding([1, 0]);
    check("conv_transpose2d", |p| nn::conv_transpose2d(p, &p.param("x"), upsampling));
}

#[test]
fn pooling() {
    check("max_pool1d", |p| nn::max_pool1d(&p.param("x"), Pool::new(2).stride(1).dilation(3)));
    check("max_pool2d", |p| nn::max_pool2d(&p.param("x"), Pool::new(3).stride(2).padding(1)));
    check("max_pool2d_tied", |p| nn::max_pool2d(&(p.param("x") - stop_gradient(p.param("x"))), Pool::new(2)));
    check("avg_pool1d", |p| nn::avg_pool1d(&p.param("x"), Pool::new(3)));
    check("avg_pool2d", |p| nn::avg_pool2d(&p.param("x"), Pool::new([3, 2]).stride(2).padding(1)));
}

#[test]
fn normalisation() {
    let batch_norm =
        |p: &Params, mode: BatchNorm| nn::batch_norm(p, &p.param("x"), mode.momentum(0.25).epsilon(1e-3));
    check("layer_norm", |p| nn::layer_norm(p, &p.param("x"), 1e-3));
    check("rms_norm", |p| nn::rms_norm(p, &p.param("x"), 1e-3));
    check("batch_norm", |p| p.run(|p| batch_norm(p, BatchNorm::TRAINING)).0);
    check("batch_norm_inference", |p| batch_norm(p, BatchNorm::INFERENCE));
    let (_, after) = CASES.run(|p| batch_norm(&p.scope("batch_norm.in"), BatchNorm::TRAINING));
    for name in ["running_mean", "running_var"] {
        assert_close(
            &after.scope("batch_norm.in").param(name),
            &CASES.scope("batch_norm.after").param(name),
            name,
        );
    }
}

#[test]
fn half_precision_norms_do_not_overflow() {
    let x = tensor!([[3000.0, -3000.0]]).cast(DType::F16);
    for norm in [nn::layer_norm, nn::rms_norm] {
        let y = norm(&Params::init(0, |p| norm(p, &x, 1e-5)).unwrap(), &x, 1e-5);
        assert_eq!(
            (y.dtype().unwrap(), y.cast(DType::F32).to_vec().unwrap()),
            (DType::F16, vec![1f32, -1.0])
        );
    }
}

fn causal_rotary() -> Attention {
    Attention::new(8, 2).mask(Mask::causal()).rotary(100.0)
}

#[test]
fn attention() {
    let attend = |p: &Params, mask| nn::attention(&p.param("q"), &p.param("k"), &p.param("v"), &mask);
    check("rotary", |p| nn::rotary(&p.param("x"), 5, 100.0));
    check("attention", |p| attend(p, Mask::none()));
    check("masked_attention", |p| {
        let allowed = einsum("b | t => b, 0 | t ->", p.param("allowed"));
        attend(p, Mask::causal_from(1).allowing(allowed).adding(p.param("bias").with_shape("_ | _ -> _")))
    });
    check("rotary_attention", |p| nn::self_attention(p, &p.param("x"), &causal_rotary()));
    check("cross_attention", |p| {
        nn::cross_attention(p, &p.param("x"), &p.param("context"), &Attention::new(8, 2))
    });
}

fn grouped_layer() -> Attention {
    Attention::new(8, 4).key_heads(2).without_bias().mask(Mask::causal()).rotary(100.0)
}

#[test]
fn attention_of_current_models() {
    check("interleaved_rotary", |p| Rotary::new(100.0).interleaved().turn(&p.param("x"), 5));
    check("grouped_attention", |p| {
        let (mask, scoring) = (Mask::causal_from(2).window(2), Scoring::default().scale(0.7).soft_cap(1.5));
        nn::grouped_attention(&p.param("q"), &p.param("k"), &p.param("v"), &mask, &scoring)
    });
    check("grouped_layer", |p| nn::self_attention(p, &p.param("x"), &grouped_layer()));
}

#[test]
fn dropout_of_attention_drops_whole_weights() {
    // With equal scores and the identity for values, the result is the weights.
    let (qk, v) =
        (zeros("64 | 1, 2", DType::F64), Tensor::from_fn("64 | 1, 64", |at| f64::from(at[0] == at[2])));
    let scoring = Scoring::default().dropout(&Key::new(0), 0.5);
    let weights = nn::grouped_attention(&qk, &qk, &v, &Mask::none(), &scoring).to_vec::<f64>().unwrap();
    let [dropped, kept] = [0.0, 1.0 / 32.0].map(|it| weights.iter().filter(|&&weight| weight == it).count());
    assert!(dropped + kept == 64 * 64 && (1900..2200).contains(&dropped), "{dropped} and {kept}");
}

/// The rows of a step of the case `grouped_layer`, one range for each of its two sequences.
fn step_of_rows(name: &str, rows: [std::ops::Range<usize>; 2]) -> Tensor {
    let all = CASES.scope("grouped_layer").param(name).with_shape("_, _ | _");
    stack(Batch, [0, 1].map(|sequence| all.slice(s![sequence, rows[sequence].clone(), ..])))
        .with_shape("_, _ | _")
}

fn grouped_decoder() -> Jit<(KvCache, Tensor), (KvCache, Tensor)> {
    jit(|(cache, x): (KvCache, Tensor)| {
        let (y, cache) =
            nn::cached_self_attention(&CASES.scope("grouped_layer.in"), &x, &grouped_layer(), cache);
        (cache, y)
    })
}

#[test]
fn a_cache_of_any_type_takes_its_tokens_in_any_chunks() {
    let decode = grouped_decoder();
    for (dtype, tolerance) in [(DType::F64, 1e-10), (DType::F32, 1e-4), (DType::F16, 0.1), (DType::BF16, 0.6)]
    {
        for ends in [&[0, 5][..], &[0, 2, 5], &[0, 1, 2, 3, 4, 5]] {
            let mut cache = KvCache::new("2, 7 | 2, 2", dtype);
            for rows in ends.windows(2).map(|ends| [ends[0]..ends[1], ends[0]..ends[1]]) {
                let y = decode.update(&mut cache, step_of_rows("in.x", rows.clone())).unwrap();
                let error = abs(y - step_of_rows("out", rows)).max().item::<f64>().unwrap();
                assert!(error < tolerance, "{error} with {dtype} and {ends:?}");
            }
            assert_eq!(cache.keys().dtype().unwrap(), dtype);
        }
    }
}

#[test]
fn each_sequence_is_rewound_to_a_length_of_its_own() {
    let (decode, mut cache) = (grouped_decoder(), KvCache::new("2, 7 | 2, 2", DType::F64));
    decode.update(&mut cache, step_of_rows("in.x", [0..3, 0..3])).unwrap();
    decode.update(&mut cache, full("2, 2 | 8", f64::NAN, DType::F64)).unwrap();
    cache = cache.rewind(tensor!([0, 3]).cast(DType::I32).rebatch());
    for rows in [[0..1, 3..4], [1..2, 4..5]] {
        let y = decode.update(&mut cache, step_of_rows("in.x", rows.clone())).unwrap();
        assert_close(&y, &step_of_rows("out", rows), "after rewinding");
    }
    assert_eq!(cache.len().to_vec::<i32>().unwrap(), [2, 5]);
    let error = cache.rewind(3).eval().unwrap_err();
    assert!(
        error.message().contains("cannot be rewound to 3") && error.location().file() == file!(),
        "{error}"
    );
}

#[test]
fn decoding_with_a_cache_gives_the_rows_of_full_attention() {
    let case = CASES.scope("rotary_attention");
    let p = case.scope("in");
    let x = p.param("x");
    let decode = jit(move |(cache, x): (KvCache, Tensor)| {
        let (y, cache) = nn::cached_self_attention(&p, &x, &causal_rotary(), cache);
        (cache, y)
    });
    let mut cache = KvCache::new("2, 6 | 2, 4", DType::F64);
    let mut next = |rows: std::ops::Range<usize>| {
        decode.update(&mut cache, x.with_shape("_, _ | _").slice(s![.., rows, ..])).unwrap()
    };
    for rows in [0..2, 2..3, 3..4, 4..5] {
        assert_close(&next(rows.clone()), &case.param("out").slice(s![.., rows, ..]), "decoded");
    }
    let before = cache.tensors().map(|x| x + 0).eval().unwrap();
    let error = decode.update(&mut cache, x.with_shape("_, _ | _").slice(s![.., 0..2, ..])).unwrap_err();
    assert!(error.message().contains("7 tokens, and has room for 6"), "{error}");
    assert!(before.iter().zip(cache.tensors()).all(|(old, new)| equal(old, new).all().item().unwrap()));
}

#[test]
#[op]
fn recurrent_layers() {
    let state = |p: &Params| (p.param("h"), p.param("c"));
    check("lstm", |p| {
        let ((_, c), steps) = nn::lstm(p, &p.param("x"), state(p));
        steps + c
    });
    check("gru", |p| {
        let (last, steps) = nn::gru(p, &p.param("x"), p.param("h"));
        steps + last
    });
    check("lstm_cell", |p| {
        let (h, c) = nn::lstm_cell(p, &p.param("x"), state(p));
        h + 2.0 * c
    });
    check("gru_cell", |p| nn::gru_cell(p, &p.param("x"), p.param("h")));
}

#[test]
fn losses() {
    let loss =
        |case, loss: fn(&Tensor, &Tensor) -> Tensor| check(case, |p| loss(&p.param("x"), &p.param("y")));
    loss("mse_loss", nn::mse_loss);
    loss("l1_loss", nn::l1_loss);
    loss("huber_loss", |x, y| nn::huber_loss(x, y, 0.75));
    loss("binary_cross_entropy", nn::binary_cross_entropy_with_logits);
    loss("nll_loss", nn::nll_loss);
    loss("smooth_cross_entropy", |x, y| nn::smooth_cross_entropy(x, y, 0.2));
    loss("kl_divergence", nn::kl_divergence);
}

#[test]
fn dropout_draws_for_each_cell_and_its_gradient_follows() {
    let x = ones("100 | 100", DType::F32);
    let y = nn::dropout(&Key::new(3), &x, 0.75);
    let cells = y.to_vec::<f32>().unwrap();
    assert!(cells.iter().all(|&cell| cell == 0.0 || cell == 4.0));
    // Five standard deviations of a binomial with 10,000 draws.
    assert!(cells.iter().filter(|&&cell| cell != 0.0).count().abs_diff(2500) < 217);
    assert_ne!(cells[..100], cells[100..200]);
    assert_eq!(y.sum().grad(&x).to_vec::<f32>().unwrap(), cells);
    let total = |rate| nn::dropout(&Key::new(3), &x, rate).sum().item::<f32>().unwrap();
    assert_eq!([total(0.0), total(1.0)], [10_000.0, 0.0]);
}

#[test]
fn bad_settings_are_errors_that_name_the_cause_and_the_callers_line() {
    let image = ones("1 | 4, 4, 6", DType::F32);
    let conv = |conv| (Params::init(0, |p| nn::conv2d(p, &image, conv)).unwrap_err(), line!());
    let failure = |x: Tensor, line| (x.eval().unwrap_err(), line);
    let weights = CASES.scope("linear.in");
    let cases = [
        (conv(Conv::new(8, 3).groups(3)), "8 channels do not split into 3 groups"),
        (conv(Conv::new(8, 3).groups(4)), "6"),
        (conv(Conv::new(8, 3).stride(0)), "stride"),
        (conv(Conv::new(8, 5)), "window"),
        (conv(Conv::new(8, 3).output_padding(1)), "transposed"),
        (failure(nn::dropout(&Key::new(0), &image, 1.5), line!()), "1.5"),
        (failure(nn::mse_loss(&ones("3 | 1", DType::F32), &ones("3 |", DType::F32)), line!()), "target"),
        (failure(nn::linear(&weights, &weights.param("x"), 7), line!()), "linear.in.weight"),
    ];
    for ((error, line), cause) in cases {
        let text = error.to_string();
        assert!(text.contains(cause) && text.contains(&format!("tests/nn.rs:{line}:")), "{cause}: {text}");
    }
}

#[test]
fn a_first_state_without_batch_axes_serves_every_sequence() {
    let (xs, first) = (normal(Key::new(0), "5, 2 | 3", DType::F32), tensor!([0.5, -1.0]));
    let params = Params::init(0, |p| nn::gru(p, &xs, first.clone())).unwrap();
    let run = |first: Tensor| nn::gru(&params, &xs, first).1;
    let gap = abs(run(first) - run(tensor!([[0.5, -1.0], [0.5, -1.0]]).rebatch()));
    assert!(gap.max().item::<f32>().unwrap() < 1e-6);
}

#[test]
fn a_loss_names_the_two_shapes_that_differ() {
    let error = nn::mse_loss(&ones("4 | 1", DType::F32), &ones("4 |", DType::F32)).shape().unwrap_err();
    assert_eq!(error.message(), "a prediction and its target must have one shape: `4|1` differs from `4|`");
}

#[test]
fn images_of_other_sizes() {
    use nn::Interpolation::*;
    for (name, how) in [("nearest", Nearest), ("bilinear", Bilinear), ("aligned", AlignedBilinear)] {
        check(&format!("resize_{name}"), |p| nn::resize2d(&p.param("x"), [8, 3], how));
    }
    check("adaptive_avg_pool2d", |p| nn::adaptive_avg_pool2d(&p.param("x"), [3, 9]));
    check("adaptive_max_pool2d", |p| nn::adaptive_max_pool2d(&p.param("x"), [3, 1]));
}

#[test]
fn padding_rolling_and_splitting() {
    use einfach::axes::{Padding::*, pad, roll, split};
    for (name, padding) in
        [("constant", Constant(1.5)), ("replicate", Edge), ("reflect", Reflect), ("circular", Circular)]
    {
        check(&format!("pad_{name}"), |p| {
            pad(&pad(&p.param("x").rebatch(), 1, [2, 0], padding), -2, [1, 3], padding)
        });
    }
    check("roll", |p| roll(&roll(&p.param("x"), 1, -7), -1, 3));
    check("split", |p| {
        let [first, none, last] = split(&p.param("x"), 2, [1, 0, 6]);
        first * last + none.sum()
    });
    let refusals = [
        (pad(&range(3), 0, [3, 0], Reflect), "too short"),
        (roll(&range(3), -2, 1), "no axis -2"),
        (split(&range(3), 0, [1, 1])[0].clone(), "do not make up"),
    ];
    for (tensor, words) in refusals {
        let message = tensor.eval().unwrap_err().to_string();
        assert!(message.contains(words) && message.contains("nn.rs"), "{message}");
    }
}

#[test]
fn group_norm_and_ctc() {
    check("group_norm", |p| nn::group_norm(p, &p.param("x").rebatch(), 2, 1e-5));
    check("ctc_loss", |p| {
        let scores = log_softmax("... | c", p.param("x").with_shape("_, _ | _"));
        let [targets, steps, lengths] = ["targets", "steps", "lengths"].map(|name| p.param(name).rebatch());
        nn::ctc_loss(&scores, &targets, &steps, &lengths, 1)
    });
}

#[test]
fn batches_hold_each_row_once_and_keep_a_tree_together() {
    use einfach::{Batches, LastBatch};
    let data = (range(10).rebatch(), (range(10) * 2).reshape("10 | 1"));
    let rows = |batches: Batches| {
        let each = batches.over(&data).unwrap().map(|(rows, doubled)| {
            assert_eq!(doubled.to_vec::<i32>().unwrap(), (&rows * 2).to_vec::<i32>().unwrap());
            rows.to_vec::<i32>().unwrap()
        });
        Vec::from_iter(each)
    };
    assert_eq!(rows(Batches::of(4)), [&[0, 1, 2, 3][..], &[4, 5, 6, 7], &[8, 9]]);
    assert_eq!(rows(Batches::of(4).last(LastBatch::Dropped)).len(), 2);
    assert_eq!(rows(Batches::of(4).last(LastBatch::Filled))[2], [8, 9, 0, 1]);
    let mut shuffled = rows(Batches::of(3).shuffled(&Key::new(5))).concat();
    assert!(!shuffled.is_sorted() && shuffled == rows(Batches::of(10).shuffled(&Key::new(5)))[0]);
    shuffled.sort();
    assert_eq!(shuffled, Vec::from_iter(0..10));
    let uneven = Batches::of(2).over(&(range(3), range(4))).err().unwrap().to_string();
    assert!(uneven.contains("3 rows") && uneven.contains("has 4"), "{uneven}");
}
