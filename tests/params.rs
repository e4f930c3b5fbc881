//! Parameters: their first values, scopes, state, filters, tables and files.

use einfach::ErrorKind;
use einfach::files::save_safetensors;
use einfach::prelude::*;

fn cells(x: Tensor) -> Vec<f64> {
    x.cast(DType::F64).to_vec().unwrap()
}

fn names(tree: &impl Tree) -> Vec<String> {
    tree.named_tensors().into_iter().map(|(name, _)| name).collect()
}

fn drawn(init: Init, shape: &str) -> Vec<f64> {
    cells(Params::init(0, |p| p.param_with("w", init).with_shape(shape)).unwrap().param("w"))
}

#[op]
fn layer(p: &Params, x: &Tensor, outputs: usize) -> Tensor<"... | {outputs}"> {
    let seen: Tensor<"{outputs}"> = p.state("seen", Init::ZEROS);
    let y = p.param("weight").apply(x) + p.zeros("bias") + 0.0 * seen;
    p.set("seen", seen + 1.0);
    y
}

fn model(p: &Params) -> Tensor {
    p.run(counting).0
}

fn counting(p: &Params) -> Tensor {
    layer(&p.scope("head"), &layer(&p.scope("body"), &ones("2|300", DType::F32), 5), 3)
}

#[test]
fn initialisers_use_the_inferred_fans() {
    // The fan-in is 4 × 50 and the fan-out 100.
    let cases = [
        (Init::default(), 1.0 / 200.0, true),
        (Init::LECUN_NORMAL, 1.0 / 200.0, false),
        (Init::KAIMING_UNIFORM, 2.0 / 200.0, true),
        (Init::KAIMING_NORMAL, 2.0 / 200.0, false),
        (Init::XAVIER_UNIFORM, 2.0 / 300.0, true),
        (Init::XAVIER_NORMAL.scaled(3.0), 18.0 / 300.0, false),
        (Init::normal(0.5), 0.25, false),
        (Init::uniform(-3.0..3.0), 3.0, true),
    ];
    for (init, variance, is_uniform) in cases {
        for shape in ["4,50->100", "100,4,50"] {
            let values = drawn(init.clone(), shape);
            let found = values.iter().map(|x| x * x).sum::<f64>() / values.len() as f64;
            assert!((found / variance - 1.0).abs() < 0.04, "{init:?}: variance {found}");
            assert_eq!(values.iter().all(|x| x * x <= 3.001 * variance), is_uniform, "{init:?}");
        }
    }
    assert_eq!(drawn(Init::constant(2.5), "2"), [2.5, 2.5]);
    assert_eq!(drawn(Init::default(), "0->3"), [0.0; 0]);
}

#[test]
fn given_values_fix_the_shape_and_take_their_kinds_from_the_model() {
    let values = ndarray::array![[1.0f64, 2.0, 3.0], [4.0, 5.0, 6.0]];
    let model = |p: &Params| {
        let y = p.param_with("w", Init::values(&values)).apply(ones("7|3", DType::F32)) + p.zeros("b");
        (y, p.state("steps", Init::values(0)))
    };
    let params = Params::init(0, model).unwrap();
    assert_eq!(params.param("w").shape().unwrap(), "3->2");
    assert_eq!(params.param("w").to_vec::<f32>().unwrap(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert_eq!(params.param("b").shape().unwrap(), "2");
    assert_eq!(params.param("steps").dtype().unwrap(), DType::I32);
    let wrong = Params::init(0, |p| p.param_with("w", Init::values(&values)).apply(ones("7|4", DType::F32)));
    assert_eq!(wrong.unwrap_err().sizes(), Some([4, 3]));
}

#[test]
fn first_values_depend_on_the_seed_and_the_name_alone() {
    let init = |seed, names: &[&str]| {
        Params::init(seed, |p| names.iter().map(|name| p.param(name).with_shape("3->4")).collect::<Vec<_>>())
            .unwrap()
    };
    let (alone, among_others) = (init(1, &["b"]), init(1, &["c", "b", "a", "b"]));
    assert_eq!(names(&among_others), ["a", "b", "c"]);
    assert_eq!(cells(alone.param("b")), cells(among_others.param("b")));
    assert_ne!(cells(alone.param("b")), cells(among_others.param("a")));
    assert_ne!(cells(alone.param("b")), cells(init(2, &["b"]).param("b")));
}

#[test]
fn parameters_take_any_float_type() {
    let half = Params::init_as(DType::BF16, 0, model).unwrap().param("head.weight");
    assert_eq!(half.dtype().unwrap(), DType::BF16);
    assert_eq!(cells(half), cells(Params::init(0, model).unwrap().param("head.weight").cast(DType::BF16)));
    assert_eq!(
        Params::init_as(DType::F64, 0, model).unwrap().param("body.seen").dtype().unwrap(),
        DType::F64
    );
    assert_eq!(Params::init_as(DType::I32, 0, model).unwrap_err().kind(), ErrorKind::Type);
}

#[test]
fn a_bad_initialiser_names_its_parameter_and_line() {
    for init in [Init::normal(-1.0), Init::normal(f64::NAN), Init::uniform(1.0..1.0)] {
        let error = Params::init(0, |p| p.param_with("w", init).with_shape("3")).unwrap_err();
        assert_eq!((error.location().file(), error.location().line()), (file!(), line!() - 1));
        assert!(error.message().contains("`w`"), "{error}");
    }
}

#[test]
fn a_missing_name_lists_the_near_ones() {
    let params = Params::init(0, model).unwrap();
    let error = params.scope("head").param("wieght").shape().unwrap_err();
    assert_eq!(error.location().line(), line!() - 1);
    assert_eq!(error.message(), "there is no parameter `head.wieght`; the nearest name is `head.weight`");
    let message = params.param("model.body.bias").shape().unwrap_err().message();
    assert!(message.ends_with("the nearest name is `body.bias`"), "{message}");
}

#[test]
fn run_collects_state_which_gets_no_gradient() {
    let params = Params::init(0, model).unwrap();
    let (loss, updated) =
        params.run(|p| (counting(p) + counting(p) + p.state("head.seen", Init::ZEROS)).sum());
    assert_eq!(cells(updated.param("head.seen")), [2.0; 3]);
    assert_eq!(cells(params.param("head.seen")), [0.0; 3]);
    let grads = loss.grad(&params);
    assert_eq!(
        (cells(grads.param("head.bias")), cells(grads.param("head.seen"))),
        (vec![4.0; 3], vec![0.0; 3])
    );
    assert!(updated.named_weights().iter().all(|(name, _)| !name.ends_with("seen")));

    let step = jit(|(params, ()): (Params, ())| (params.run(counting).1, ()));
    let mut params = params;
    (0..3).for_each(|_| step.update(&mut params, ()).unwrap());
    assert_eq!(cells(params.param("body.seen")), [3.0; 5]);
}

#[test]
fn a_wrong_set_is_an_error() {
    let params = Params::init(0, model).unwrap();
    let set = |name, value: Tensor| params.run(|p| p.set(name, value)).1.eval().unwrap_err().kind();
    assert_eq!(set("head.sen", zeros([3], DType::F32)), ErrorKind::Argument);
    assert_eq!(set("head.seen", zeros([4], DType::F32)), ErrorKind::Shape);
    assert_eq!(Params::init(0, |p| p.set("never_read", 1.0)).unwrap_err().kind(), ErrorKind::Argument);
}

#[test]
fn filters_and_scopes_are_trees_of_full_names() {
    let params = Params::init(0, model).unwrap();
    let weights = params.filter(|name| name.ends_with("weight"));
    assert_eq!(names(&model(&params).sum().grad(&weights)), ["body.weight", "head.weight"]);
    assert_eq!(names(&params.scope("body")), ["body.bias", "body.seen", "body.weight"]);
    assert_eq!(names(&params.scope("bod")), [""; 0]);
    let head = jit(|p: Params| layer(&p, &ones("1|5", DType::F32), 3));
    assert_eq!(head.call(params.scope("head")).unwrap().shape().unwrap(), "1|3");
}

#[test]
fn the_table_lists_names_shapes_and_counts() {
    let expected = "\
name         shape   type  count
body.bias    5       f32       5
body.seen    5       f32       5  state
body.weight  300->5  f32   1,500
head.bias    3       f32       3
head.seen    3       f32       3  state
head.weight  5->3    f32      15
total                      1,523";
    assert_eq!(Params::init(0, model).unwrap().to_string(), expected);
}

#[test]
fn a_file_keeps_values_kinds_and_state() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let params = Params::init(0, model).unwrap();
    params.save(&path).unwrap();
    let loaded = Params::load(&path).unwrap();
    assert_eq!(loaded.to_string(), params.to_string());
    assert_eq!(cells(model(&loaded)), cells(model(&params)));
}

#[test]
fn the_model_gives_a_foreign_file_its_kinds() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("foreign.safetensors");
    let params = Params::init(0, model).unwrap();
    let mut plain = params.map(|x| Tensor::from(x.to_array::<f32>().unwrap()));
    plain.extend([("norm.running_var", ones([2], DType::F32))]);
    save_safetensors(&path, &plain).unwrap();
    let loaded = Params::load(&path).unwrap();
    assert_eq!(loaded.param("head.weight").shape().unwrap(), "3,5");
    assert_eq!(cells(model(&loaded)), cells(model(&params)));
    assert_eq!(loaded.named_weights().len(), 6);
    assert_eq!(loaded.with_state(|name| name.ends_with("seen")).named_weights().len(), 4);
}

#[test]
fn a_foreign_file_keeps_its_freedom_through_pointwise_work() {
    let params = Params::init(0, model).unwrap();
    let foreign = params.map(|x| Tensor::from(x.to_array::<f32>().unwrap()));
    let convert = |p: Params| p.map(|x| (x.cast(DType::F64) * 2.0 / 2.0).cast(DType::F32));
    let file = tempfile::NamedTempFile::new().unwrap();
    convert(foreign.clone()).save(file.path()).unwrap();
    let (evaluated, called) = (convert(foreign.clone()).eval().unwrap(), jit(convert).call(foreign).unwrap());
    for converted in [evaluated, called, Params::load(file.path()).unwrap()] {
        assert_eq!(cells(model(&converted)), cells(model(&params)));
    }
}

#[test]
fn layers_without_scopes_are_told_that_they_share_names() {
    let x = ones("2 | 3", DType::F32);
    let error = Params::init(0, |p| einfach::nn::linear(p, &einfach::nn::linear(p, &x, 5), 1)).unwrap_err();
    assert!(
        ["`weight` more than once", "p.scope"].iter().all(|part| error.message().contains(part)),
        "{error}"
    );
}

#[test]
fn a_misshapen_weight_names_its_key_and_both_shapes() {
    let wrapped = Tensor::from_vec(vec![0.0f32; 18], [3, 6]);
    for weight in [wrapped.with_shape("_ -> _"), wrapped] {
        let mut params = Params::init(0, model).unwrap();
        params.extend([("head.weight", weight)]);
        let error = model(&params).shape().unwrap_err();
        assert!(
            ["`head.weight`", "6->3", "2|5"].iter().all(|part| error.message().contains(part)),
            "{error}"
        );
    }
}

#[test]
fn a_name_that_is_made_twice_is_shown_with_its_lines() -> einfach::Result<()> {
    let x = ones("2 | 3", DType::F32);
    let gain = |p: &Params| &x * p.ones("gain");
    let line = line!();
    let params = Params::init(0, |p| {
        let first = gain(&p.scope("layer"));
        let second = gain(&p.scope("layer"));
        let repeated = (0..3).map(|_| gain(p)).collect::<Vec<_>>();
        (first, second, repeated, gain(&p.scope("own")))
    })?;
    let (table, at) = (params.to_string(), |offset| format!("{}:{}", file!(), line + offset - 1));
    let remarks =
        Vec::from_iter(table.lines().map(|row| row.split_once("shared: ").map(|row| row.1.to_owned())));
    let expected =
        [None, Some(format!("3 times from {}", at(0))), Some(format!("{}, {}", at(3), at(4))), None, None];
    assert_eq!(remarks, expected, "{table}");
    Ok(())
}

#[test]
fn a_model_on_a_checkpoint_without_kinds_is_traced_once() -> einfach::Result<()> {
    use einfach::nn;
    let model = |p: &Params, x: &Tensor| nn::linear(&p.scope("b"), &relu(nn::linear(&p.scope("a"), x, 4)), 2);
    let x = Tensor::from_vec(vec![0.5f32, -1.0, 2.0, 1.0, 0.0, 3.0], [2, 3]);
    let fresh = Params::init(0, |p| model(p, &x))?;
    let bare = |tensor: Tensor| {
        einfach::Result::<_>::Ok(Tensor::from_vec(tensor.to_vec::<f32>()?, tensor.shape()?.dims()))
    };
    let loaded = fresh.named_tensors().into_iter().map(|(name, tensor)| Ok((name, bare(tensor)?)));
    let train = |params: Params| -> einfach::Result<_> {
        let step = jit(move |((opt, params), x): ((AdamW, Params), Tensor)| {
            let loss = square(model(&params, &x)).mean();
            let grads = loss.grad(&params);
            (opt.update(params, &grads), loss)
        });
        let mut state = (AdamW::new(&params, 0.1), params);
        let losses: einfach::Result<Vec<f32>> =
            (0..4).map(|_| step.update(&mut state, x.clone())?.item()).collect();
        Ok((losses?, state.1.param("a.weight").shape()?, step.traces()))
    };
    let (expected, trained) = (train(fresh)?, train(loaded.collect::<einfach::Result<Params>>()?)?);
    assert_eq!((&trained, trained.2), (&expected, 1));
    Ok(())
}

#[test]
fn a_trace_of_wrapped_data_serves_no_other_kinds() -> einfach::Result<()> {
    let wrapped = || Tensor::from_vec(vec![1.0f32; 6], [2, 3]);
    let summed = jit(|x: Tensor| einsum("... | ..., c => ... |", x));
    assert_eq!(summed.call(wrapped())?.shape()?, "");
    assert_eq!(summed.call(wrapped().rebatch())?.shape()?, "2|");
    // This one has been told that there are no batch axes.
    let counted = jit(|x: Tensor| einsum("b | c =>", &x) * x.shape().unwrap().row(Batch).len() as f32);
    assert_eq!(counted.call(wrapped())?.item::<f32>()?, 0.0);
    assert_eq!(counted.call(wrapped().rebatch())?.item::<f32>()?, 6.0);
    Ok(())
}
