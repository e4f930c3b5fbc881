//! Slips with layers and optimisers that would give plausible numbers: each is right, or an error.

use std::collections::BTreeMap;

use einfach::nn::{self, BatchNorm, Conv, Mask, Pool};
use einfach::optim::{self, LossScale};
use einfach::prelude::*;

fn cells(x: &Tensor) -> Vec<f64> {
    x.cast(DType::F64).to_vec().unwrap()
}

#[track_caller]
fn refused(tree: impl Tree, words: &str) {
    let Err(error) = tree.eval() else { panic!("no error, though one should say {words:?}") };
    assert!(error.message().contains(words), "{error}");
    assert_eq!(error.location().file(), file!(), "{error}");
}

fn count(p: &Params) {
    p.set("calls", p.state("calls", Init::ZEROS) + ones([1], DType::F32));
}

#[test]
fn a_statistic_that_would_be_lost_is_an_error() {
    let fresh = || Params::init(0, count).unwrap();
    let steps = || range(3).rebatch();
    refused(fresh().run(|p| scan((), steps(), |(), _| (count(p), ()))).1, "inside a loop");
    refused(fresh().run(|p| while_loop((), |()| false.into(), |()| count(p))).1, "inside a loop");
    refused(fresh().run(|p| (cond(false, || count(p), || ()), count(p))).1, "a branch");
    let params = fresh();
    count(&params.scope(""));
    refused(params.param("calls"), "outside `Params::run`");
    refused(Sgd::new(&(), 0.1, 0.0).update(params.clone(), &params).1, "");

    let (carried, ()) = scan(fresh(), steps(), |p, _| (p.run(count).1, ()));
    assert_eq!(cells(&carried.param("calls")), [3.0]);
    assert_eq!(cells(&fresh().run(|p| checkpoint(|| count(p))).1.param("calls")), [1.0]);
}

#[test]
fn batch_norm_keeps_its_statistics_sound() {
    let train = |p: &Params, x: &[f32]| {
        nn::batch_norm(p, &Tensor::from_vec(x.to_vec(), [x.len(), 1]).rebatch(), BatchNorm::TRAINING)
    };
    let params = Params::init(0, |p| train(p, &[1.0])).unwrap();
    refused(train(&params, &[1.0, 2.0]), "outside `Params::run`");
    for batch in [&[][..], &[1.0, f32::INFINITY], &[1.0, f32::NAN], &[-3e38, 3e38]] {
        let (_, after) = params.run(|p| train(p, batch));
        assert_eq!(
            ["running_mean", "running_var"].map(|name| cells(&after.param(name))[0]),
            [0.0, 1.0],
            "{batch:?}"
        );
    }
}

#[test]
fn masks_hide_keys_or_are_refused() {
    let (qk, v) =
        (zeros("2, 2 | 1, 1", DType::F32), Tensor::from_vec(vec![1.0f32, 3.0, 5.0, 9.0], "2, 2 | 1, 1"));
    let attend = |mask: Mask| nn::attention(&qk, &qk, &v, &mask);
    let is_token = tensor!([[true, false], [true, true]]);
    for kinds in
        [is_token.clone(), is_token.rebatch(), is_token.with_shape("_, _ |"), is_token.cast(DType::I64)]
    {
        assert_eq!(cells(&attend(Mask::none().padding(kinds))), [1.0, 1.0, 7.0, 7.0]);
    }
    let over_keys = is_token.with_shape("_ | _ ->");
    refused(attend(Mask::none().allowing(over_keys.cast(DType::F32))), "takes bools");
    refused(attend(Mask::none().padding(is_token.cast(DType::F32))), "takes bools");
    refused(attend(Mask::none().adding(over_keys)), "takes floats");
    refused(attend(Mask::none().allowing(is_token.with_shape("_, _ |"))), "keys");
    refused(attend(Mask::none().adding(zeros("2 | 1", DType::F32))), "keys");
}

#[test]
fn a_setting_out_of_range_is_an_error() {
    let (x, labels) = (ones("2 | 4", DType::F32), range(2).rebatch());
    let p = Params::init(0, |p| nn::batch_norm(p, &x, BatchNorm::INFERENCE)).unwrap();
    refused(nn::huber_loss(&x, &x, -1.0), "-1");
    refused(nn::smooth_cross_entropy(&x, &labels, 1.5), "1.5");
    refused(nn::layer_norm(&p, &x, -1.0), "epsilon");
    refused(nn::rms_norm(&p, &x, f64::NAN), "epsilon");
    refused(nn::batch_norm(&p, &x, BatchNorm::INFERENCE.epsilon(-1.0)), "epsilon");
    refused(nn::batch_norm(&p, &x, BatchNorm::INFERENCE.momentum(2.0)), "momentum");
    refused(nn::rotary(&ones("2 | 1, 2", DType::F32), 0, 0.0), "base");
    refused(nn::max_pool1d(&ones([4, 1], DType::F32), Pool::new(2).padding(2)), "padding");
    refused(
        nn::conv_transpose1d(&p, &ones([4, 1], DType::F32), Conv::new(1, 2).output_padding(1)),
        "output padding",
    );
    refused(optim::clip_by_norm(&x, -1.0), "-1");
    refused(optim::clip_by_value(&x, -x.max()), "-1");
    refused(optim::exponential_decay(&labels, -0.5), "-0.5");
    refused(optim::step_decay(&labels, 0, 0.5), "period");
    refused(optim::cast_weights(&x, DType::I8), "floats");
    refused(LossScale::default().with_growth_interval(0), "interval");
    refused(Sgd::new(&x, 0.1, f64::INFINITY), "momentum");
    refused(Sgd::new(&x, 0.1, 0.0).with_nesterov(), "momentum");
    refused(Adam::new(&x, 0.1).with_rate(-x.max()).update(x.clone(), &x), "rate");
}

#[test]
fn terms_without_weight_add_nothing_beside_infinite_logits() {
    let logits = Tensor::from_vec(vec![0.0, 0.0, f64::NEG_INFINITY], "1 | 3");
    assert_eq!(cells(&nn::smooth_cross_entropy(&logits, &range(1).rebatch(), 0.0)), [2f64.ln()]);
    let certain = Tensor::from([f64::INFINITY, f64::NEG_INFINITY]);
    assert_eq!(cells(&nn::binary_cross_entropy_with_logits(&certain, &Tensor::from([1.0, 0.0]))), [0.0]);
}

#[test]
fn two_weights_with_one_path_are_an_error() {
    let leaf = |name: &str| BTreeMap::from([(name.to_owned(), tensor!([1.0]))]);
    let weights = BTreeMap::from([("a".to_owned(), leaf("b.c")), ("a.b".to_owned(), leaf("c"))]);
    refused(Sgd::new(&weights, 1.0, 0.0).update(weights.clone(), &weights).1, "`a.b.c`");
}

#[test]
fn adam_corrects_each_weight_by_its_own_steps() {
    let filled =
        |names: &[&str], cell: f64| Params::from_iter(names.iter().map(|&name| (name, Tensor::from([cell]))));
    let mut weights = filled(&["body", "head"], 0.0);
    let mut opt = AdamW::new(&weights, 0.5).with_weight_decay(0.0);
    for step in 0..50 {
        let trained = if step % 10 == 9 { &["body", "head"][..] } else { &["head"] };
        (opt, weights) = opt.update(weights, &filled(trained, 3.0)).eval().unwrap();
    }
    // Each step of a constant gradient moves a weight by the rate.
    for (name, wanted) in [("body", -2.5), ("head", -25.0)] {
        assert!((cells(&weights.param(name))[0] - wanted).abs() < 1e-6, "{name}");
    }
}

#[test]
fn a_transposed_convolution_starts_at_the_scale_of_its_input() {
    for conv in
        [Conv::new(128, 1), Conv::new(32, 4).stride(2).padding(1), Conv::new(64, 3).padding(1).groups(4)]
    {
        let x = normal(Key::new(1), "2 | 24, 24, 16", DType::F32);
        let layer = |p: &Params| nn::conv_transpose2d(p, &x, conv);
        let power = cells(&square(layer(&Params::init(0, layer).unwrap())).mean())[0];
        assert!((0.85..1.1).contains(&power), "{power} for {conv:?}");
    }
}
