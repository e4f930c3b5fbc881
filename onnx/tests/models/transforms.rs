//! An imported model under gradients, `vmap` and in a saved program.

use einfach::prelude::*;
use einfach::{Options, SavedProgram};
use einfach_onnx::Model;

use crate::assert_near;
use crate::write::*;

/// `x w + b`, with `w` at `[[1], [2]]` and `b` at `[0.5]`.
fn affine() -> Model {
    let graph = graph("x", [node("product = MatMul x w"), node("y = Add product b")], "y");
    graph.weight("w", &floats(&[1.0, 2.0], &[2, 1])).weight("b", &vector(&[0.5f32])).model(13).load().unwrap()
}

fn output(model: &Model, params: &Params, x: &Tensor) -> Tensor {
    model.apply(params, &[("x", x.clone())]).map_or_else(Tensor::from, |outputs| outputs["y"].clone())
}

#[test]
fn fine_tuning_finds_the_weights_of_the_data() {
    let (model, x) = (affine(), floats(&[1.0, 0.0, 0.0, 1.0, -1.0, 0.0, 0.0, -1.0], &[4, 2]));
    let wanted = floats(&[4.0, -1.0, -2.0, 3.0], &[4, 1]);
    let (own, inputs, mut params) = (model.clone(), x.clone(), model.params().clone());
    let step = jit(move |params: Params| {
        let grads = square(output(&own, &params, &inputs) - &wanted).mean().grad(&params);
        params.zip(&grads, |weight, grad| weight - 0.4 * grad)
    });
    for _ in 0..40 {
        params = step.call(params).unwrap();
    }
    assert_near(&params.param("w"), &[3.0, -2.0]);
    assert_near(
        &model.with_params(&params).unwrap().run(&[("x", x.clone())]).unwrap()["y"],
        &[4.0, -1.0, -2.0, 3.0],
    );
    assert_near(&model.run(&[("x", x)]).unwrap()["y"], &[1.5, 2.5, -0.5, -1.5]);
}

#[test]
fn vmap_runs_a_model_for_each_item() {
    let (model, items) = (affine(), Tensor::from_vec(vec![1f32, 1.0, 2.0, 0.0, 0.0, -1.0], "3 | 1, 2"));
    let y = vmap(items, |x: Tensor| output(&model, model.params(), &x));
    assert_eq!(y.shape().unwrap(), "3|1,1");
    assert_near(&y, &[3.5, 2.5, -1.5]);
}

#[test]
fn a_model_is_saved_as_a_program() {
    let (model, mut saved) = (affine(), SavedProgram::new());
    let defined = saved.define("affine", |io| {
        let x = io.input("x", [1, 2], DType::F32);
        io.output("y", output(&model, model.params(), &x));
    });
    defined.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("affine.safetensors");
    saved.save(&path).unwrap();
    let program = SavedProgram::load(&path).unwrap().compile("affine", &[], Options::new()).unwrap();
    assert_near(&program.call(&[("x", floats(&[2.0, 3.0], &[1, 2]))]).unwrap()["y"], &[8.5]);
}
