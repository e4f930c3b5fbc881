//! Shapes that depend on inputs, functions, branches and loops.

use einfach::prelude::*;

use crate::write::*;
use crate::{assert_near, assert_refused, run};

#[test]
fn one_model_serves_every_size_of_a_dynamic_axis() {
    let nodes = [
        node("dims = Shape x"),
        node("rows = Gather dims first"),
        node("to = Concat rows rest").int("axis", 0),
        node("pairs = Reshape x to"),
        node("y = ReduceSum pairs last").int("keepdims", 0),
    ];
    let graph = graph("", nodes, "y").declared("x", "n 4").list("first", &[0]).list("rest", &[-1, 2]);
    let model = graph.list("last", &[-1]).model(13).load().unwrap();
    assert_eq!(model.to_string(), "input x: f32[n,4]\noutput y: _[...]\n");
    for rows in [1, 3, 0, 1] {
        let x = Tensor::from_fn([rows, 4], |at| (4 * at[0] + at[1]) as f32);
        let outcome = model.run(&[("x", x)]);
        match rows {
            0 => assert_refused(outcome, &["Reshape"]),
            _ => assert_near(&outcome.unwrap()["y"], &[1.0, 5.0, 9.0, 13.0, 17.0, 21.0][..2 * rows]),
        }
    }
    assert_refused(model.run(&[("x", zeros([2, 5], DType::F32))]), &["`x`", "f32[2,5]", "f32[n,4]"]);
    assert_refused(model.run(&[("x", zeros([2, 4], DType::F64))]), &["`x`", "f64[2,4]", "f32[n,4]"]);
    assert_refused(model.run(&[]), &["missing", "x: f32[n,4]"]);
}

#[test]
fn an_input_that_fixes_a_shape_may_change() {
    let model = graph("x axes", [node("y = ReduceSum x axes")], "y").model(13).load().unwrap();
    for (axis, wanted) in [(0i64, [4.0, 6.0]), (1, [3.0, 7.0]), (0, [4.0, 6.0])] {
        let outputs = model.run(&[("x", floats(&[1.0, 2.0, 3.0, 4.0], &[2, 2])), ("axes", vector(&[axis]))]);
        assert_near(&outputs.unwrap()["y"], &wanted);
    }
}

#[test]
fn a_shape_may_depend_on_computed_data() {
    let model = graph("x", [node("kept = Relu x"), node("y = NonZero kept")], "y").model(13).load().unwrap();
    for (length, step) in [(5, 2), (5, 4), (200, 90), (200, 60)] {
        let x = Tensor::from_fn([length], |at| if at[0] % step == 0 { 1f32 } else { -1.0 });
        let wanted = Vec::from_iter((0..length).step_by(step).map(|at| at as f64));
        assert_near(&model.run(&[("x", x)]).unwrap()["y"], &wanted);
    }
    let traced = jit(move |x: Tensor| match model.apply(model.params(), &[("x", x)]) {
        Ok(outputs) => outputs["y"].clone(),
        Err(error) => error.into(),
    });
    assert_refused(traced.call(vector(&[1f32])), &["the NonZero that gives `y`"]);
}

#[test]
fn a_loop_runs_until_its_condition_fails() {
    let body = graph("step on x", [node("next = Mul x two"), node("more = Less next limit")], "more next");
    let doubling = graph("first limit start", [node("y = Loop _ start first").body("body", body)], "y");
    let model = doubling.weight("two", &floats(&[2.0], &[])).model(16).load().unwrap();
    for (limit, start, wanted) in [(100.0, true, 192.0), (5.0, true, 6.0), (5.0, false, 3.0)] {
        let inputs =
            [("first", floats(&[3.0], &[])), ("limit", floats(&[limit], &[])), ("start", start.into())];
        assert_near(&model.run(&inputs).unwrap()["y"], &[wanted]);
    }
}

#[test]
fn branches_call_functions_and_may_differ_in_shape() {
    let [then, otherwise] = ["z = Twice x", "z = Neg x"].map(|text| graph("", [node(text)], "z"));
    let branch = node("y = If flag").body("then_branch", then).body("else_branch", otherwise);
    let twice = function("Twice", "a", [node("b = Concat a a").int("axis", 0)], "b");
    let model = graph("x flag", [branch], "y").model(16).bytes(25, twice).load().unwrap();
    let with = |flag: bool| model.run(&[("x", vector(&[1f32, 2.0])), ("flag", flag.into())]).unwrap();
    assert_near(&with(true)["y"], &[1.0, 2.0, 1.0, 2.0]);
    assert_near(&with(false)["y"], &[-1.0, -2.0]);
}

#[test]
fn an_initializer_that_is_listed_as_an_input_is_a_weight() {
    let sum = graph("x w", [node("y = Add x w")], "y").weight("w", &vector(&[1f32]));
    assert_near(&run(sum.clone(), 9, &[("x", vector(&[2f32]))]).unwrap(), &[3.0]);
    assert_refused(run(sum, 9, &[("x", vector(&[2f32])), ("w", vector(&[5f32]))]), &["no input `w`"]);
}
