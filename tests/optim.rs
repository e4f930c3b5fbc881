//! Optimisers against PyTorch's, which `fixtures/make_nn.py` ran, and what a long run needs of them.

use einfach::files::{load_safetensors, restore_safetensors, save_safetensors};
use einfach::nn::{self, BatchNorm};
use einfach::optim::{self, LossScale};
use einfach::prelude::*;

fn values(x: &Tensor) -> Vec<f32> {
    x.to_vec().unwrap()
}

/// Takes eight steps in one compiled program, and compares the weights with PyTorch's.
#[op]
fn check<O: Optimizer + Send + Sync + 'static>(case: &'static str, make: impl Fn(&Tensor) -> O) {
    let step = jit(move |((mut opt, w), ()): ((O, Tensor), ())| {
        let mut grad = (pow(w, 4) / 4.0 - sin(w)).sum().grad(&w);
        if case == "scheduled" {
            grad = optim::clip_by_norm(&grad, 4.0);
            let rate = 0.05 * optim::cosine_decay(opt.steps(), 8);
            opt = opt.with_rate(rate);
        }
        (opt.update(w, &grad), ())
    });
    let weight = tensor!([1.5f64, -2.0, 0.25]).with_shape("3");
    let mut state = (make(&weight), weight);
    (0..8).for_each(|_| step.update(&mut state, ()).unwrap());
    let recorded =
        load_safetensors(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/optim.safetensors")).unwrap();
    // A schedule is f32, and PyTorch adds 1e-6 to a norm that it clips.
    let tolerance = if case == "scheduled" { 1e-6 } else { 1e-12 };
    let gap = abs(state.1 - recorded[case]).max().item::<f64>().unwrap();
    assert!(gap < tolerance, "{case} is off by {gap}");
    assert_eq!((state.0.steps().item::<i32>().unwrap(), step.traces()), (8, 1), "{case}");
}

#[test]
fn optimisers_match_pytorch() {
    check("sgd", |w| Sgd::new(w, 0.05, 0.0));
    check("momentum", |w| Sgd::new(w, 0.05, 0.8).with_weight_decay(0.1));
    check("nesterov", |w| Sgd::new(w, 0.05, 0.8).with_nesterov());
    check("adam", |w| Adam::new(w, 0.1));
    check("adam_tuned", |w| Adam::new(w, 0.1).with_betas(0.5, 0.9).with_epsilon(1e-2).with_weight_decay(0.3));
    check("adamw", |w| AdamW::new(w, 0.1));
    check("adamw_tuned", |w| {
        AdamW::new(w, 0.1).with_betas(0.0, 0.9).with_epsilon(1e-2).with_weight_decay(0.3)
    });
    check("scheduled", |w| Sgd::new(w, 0.05, 0.8));
}

#[test]
fn schedules_follow_their_formulas() {
    let steps = tensor!([0, 1, 2, 4, 5]);
    let cases = [
        (optim::warmup(&steps, 4), [0.25, 0.5, 0.75, 1.0, 1.0]),
        (optim::warmup(&steps, 0), [1.0; 5]),
        (optim::linear_decay(&steps, 4), [1.0, 0.75, 0.5, 0.0, 0.0]),
        (optim::cosine_decay(&steps, 4), [1.0, 0.5 + 0.125f32.sqrt(), 0.5, 0.0, 0.0]),
        (optim::exponential_decay(&steps, 0.5), [1.0, 0.5, 0.25, 0.0625, 0.03125]),
        (optim::step_decay(&steps, 2, 0.5), [1.0, 1.0, 0.5, 0.25, 0.25]),
        (optim::step_decay(&steps, 2, 0.0), [1.0, 1.0, 0.0, 0.0, 0.0]),
    ];
    for (found, expected) in cases {
        assert!(
            values(&found).iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6),
            "{found} {expected:?}"
        );
    }
}

#[test]
fn clipping_leaves_small_and_zero_gradients_alone() {
    for cells in [[0.0, 0.0], [0.3, -0.4]] {
        assert_eq!(values(&optim::clip_by_norm(&Tensor::from(cells), 1.0)), cells);
    }
}

fn model(p: &Params, x: &Tensor, key: &Key) -> Tensor {
    let h = nn::batch_norm(&p.scope("norm"), &nn::linear(&p.scope("up"), x, 6), BatchNorm::TRAINING);
    square(nn::linear(&p.scope("down"), &nn::dropout(key, &tanh(h), 0.25), 2)).mean()
}

type Run = (AdamW, Params, Key);

fn start(seed: u64) -> Run {
    let params = Params::init(seed, |p| model(p, &zeros("5 | 3", DType::F32), &Key::new(0))).unwrap();
    (AdamW::new(&params, 1e-2), params, Key::new(seed))
}

fn train(state: &mut Run, steps: usize) {
    let step = jit(|((opt, params, key), ()): (Run, ())| {
        let x = normal(key.fold_in(0), "5 | 3", DType::F32);
        let (loss, updated) = params.run(|p| model(p, &x, &key.fold_in(1)));
        let rate = 1e-2 * optim::warmup(opt.steps(), 5);
        let (opt, params) = opt.with_rate(rate).update(updated, &loss.grad(&params));
        ((opt, params, key.fold_in(2)), ())
    });
    (0..steps).for_each(|_| step.update(state, ()).unwrap());
}

fn bits(tree: &impl Tree) -> Vec<(String, Vec<u64>)> {
    let bits =
        |x: Tensor| x.cast(DType::F64).to_vec::<f64>().unwrap().into_iter().map(f64::to_bits).collect();
    tree.named_tensors().into_iter().map(|(name, x)| (name, bits(x))).collect()
}

#[test]
fn a_resumed_run_has_the_same_bits() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    let (mut whole, mut first_half) = (start(1), start(1));
    train(&mut whole, 7);
    train(&mut first_half, 3);
    save_safetensors(&path, &first_half).unwrap();
    let mut resumed = restore_safetensors(&path, &start(2)).unwrap();
    assert_ne!(bits(&resumed), bits(&whole));
    train(&mut resumed, 4);
    assert_eq!(bits(&resumed), bits(&whole));
}

/// Every kind of training state, after three steps.
fn every_state(seed: u64) -> (Run, Sgd, LossScale) {
    let mut run = start(seed);
    train(&mut run, 3);
    let sgd = Sgd::new(&run.1, 0.1, 0.9).update(run.1.clone(), &run.1).0;
    (run, sgd, LossScale::new(seed as f64))
}

/// The paths of an optimiser's tensors are names in its users' files, so they never change.
#[test]
fn a_run_that_the_first_release_saved_is_restored() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/run-v1.safetensors");
    let restored = restore_safetensors(path, &every_state(2)).unwrap();
    for ((name, found), wanted) in restored.named_tensors().into_iter().zip(every_state(1).tensors()) {
        // Batch norm cancels this bias, so Adam moves it by rounding errors, which differ between processors.
        if !name.contains("up.bias") && !name.contains("running_mean") {
            let gap = abs(found.cast(DType::F64) - wanted).max().item::<f64>().unwrap();
            assert!(gap < 1e-4, "{name} is off by {gap}");
        }
    }
}

#[test]
fn weights_from_a_file_train_like_those_that_were_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plain.safetensors");
    let mut own = start(1);
    // Without their kinds, as PyTorch would write them.
    let plain = |x: Tensor| Tensor::from(x.to_array::<f32>().unwrap());
    let named = own.1.named_tensors().into_iter().map(|(name, x)| (name, plain(x)));
    save_safetensors(&path, &std::collections::BTreeMap::from_iter(named)).unwrap();
    let params = Params::load(&path).unwrap();
    let mut loaded = (AdamW::new(&params, 1e-2), params, Key::new(1));
    train(&mut own, 3);
    train(&mut loaded, 3);
    assert_eq!(bits(&loaded.1), bits(&own.1));
}

#[test]
fn only_the_chosen_weights_change() {
    let (_, params, key) = start(1);
    let loss = params.run(|p| model(p, &normal(&key, "5 | 3", DType::F32), &key)).0;
    let changed = |opt: AdamW, grads: Params| {
        let after = opt.update(params.clone(), &grads).1;
        bits(&after)
            .into_iter()
            .zip(bits(&params))
            .filter(|(a, b)| a != b)
            .map(|(a, _)| a.0)
            .collect::<Vec<_>>()
    };
    let head = params.filter(|name| name.starts_with("down"));
    assert_eq!(changed(AdamW::new(&head, 0.1), loss.grad(&params)), ["down.bias", "down.weight"]);
    assert_eq!(changed(AdamW::new(&params, 0.1), loss.grad(&head)), ["down.bias", "down.weight"]);
    let everything = changed(AdamW::new(&params, 0.1), loss.grad(&params));
    assert!(everything.contains(&"norm.weight".to_owned()) && !everything.concat().contains("running"));
}

#[test]
fn a_struct_trains_but_for_its_state_and_its_integers() {
    #[derive(Tree)]
    struct Model {
        weight: Tensor,
        count: Tensor,
        #[tree(state)]
        average: Tensor,
    }
    let model =
        || Model { weight: tensor!([4.0]).cast(DType::BF16), count: tensor!([4]), average: tensor!([4.0]) };
    let after = Sgd::new(&model(), 0.5, 0.5).update(model(), &model()).1;
    assert_eq!(after.weight.dtype().unwrap(), DType::BF16);
    let cells: Vec<_> = after.tensors().iter().map(|x| values(&x.cast(DType::F32))[0]).collect();
    assert_eq!(cells, [2.0, 4.0, 4.0]);
}

#[test]
#[op]
fn loss_scaling_saves_small_gradients_and_skips_overflows() {
    let step = jit(|((scale, opt, master), slope): ((LossScale, Sgd, Tensor), Tensor)| {
        let loss = (optim::cast_weights(&master, DType::F16).cast(DType::F32) * slope).sum();
        let grads = scale.grad(&loss, &master);
        (scale.update(opt, master, &grads), ())
    });
    let master = tensor!([0.0]);
    let mut state = (LossScale::new(1024.0).with_growth_interval(2), Sgd::new(&master, 1.0, 0.0), master);
    // The least f16 is 2^-24, and the greatest is below 2^16.
    let (tiny, large) = (2f32.powi(-30), 2f32.powi(6));
    for (slope, scale, steps) in [(tiny, 1024.0, 1), (large, 512.0, 1), (tiny, 512.0, 2), (tiny, 1024.0, 3)] {
        step.update(&mut state, tensor!([slope])).unwrap();
        let found = (values(state.0.scale())[0], state.1.steps().item::<i32>().unwrap(), values(&state.2)[0]);
        assert_eq!(found, (scale, steps, -tiny * steps as f32));
    }
}

#[test]
fn mistakes_are_errors() {
    let w = tensor!([1.0, 2.0]);
    let failure = |opt: AdamW, grad: &Tensor| opt.update(w.clone(), grad).1.eval().unwrap_err().to_string();
    let opt = || AdamW::new(&w, 0.1);
    let cases = [
        (failure(AdamW::new(&w, -1.0), &w), "rate"),
        (failure(opt().with_betas(0.9, 1.0), &w), "betas"),
        (failure(opt().with_rate(&w), &w), "optim.rs"),
        (failure(opt(), &tensor!([1.0])), "optim.rs"),
        (failure(AdamW::new(&vec![w.clone()], 0.1), &w), "nothing to train"),
    ];
    for (text, cause) in cases {
        assert!(text.contains(cause), "{cause}: {text}");
    }
    assert!(Sgd::new(&w, 0.1, -1.0).update(w.clone(), &w).1.eval().is_err());
}
