use einfach::prelude::*;
use einfach::{Einsum, ErrorKind, Options, Program, Result, Workspace};
use ndarray::{Array, Array2, array};

use crate::{cells, refused};

fn perceptron(options: Options) -> Result<Program> {
    let first = wrap(array![[1.0f32, 0.0, -1.0], [2.0, 1.0, 0.0]].reversed_axes());
    let second = Tensor::from(array![[1.0f32, 10.0, 100.0]]);
    Program::with_options(options, |io| {
        let hidden =
            relu(first.apply(io.input("x", "2 | 2", DType::F32)) + io.input("bias", "3", DType::F32));
        io.output("y", second.apply(&hidden));
        io.output("hidden", hidden);
    })
}

#[test]
fn a_program_lists_its_arguments_and_runs_into_the_callers_memory() -> Result<()> {
    for options in [Options::new(), Options::new().optimize(false).threads(1)] {
        let program = perceptron(options)?;
        let listed: Vec<String> = program.arguments().iter().map(ToString::to_string).collect();
        assert_eq!(
            listed,
            ["input x: f32[2|2]", "input bias: f32[3]", "output y: f32[2|1]", "output hidden: f32[2|3]"]
        );

        let (x, bias) = (array![[1.0f32, 2.0], [-3.0, 1.0]], Tensor::from([0.0f32, 1.0, 0.0]));
        let (mut y, mut hidden) = ([0.0f32; 2], zeros("2 | 3", DType::F32).eval()?);
        let outputs = [("hidden", (&mut hidden).into()), ("y", (&mut y[..]).into())];
        program.run([("bias", (&bias).into()), ("x", (&x).into())], outputs, &mut program.workspace()?)?;
        assert_eq!((y, cells(&hidden)), ([35.0, 320.0], vec![5.0, 3.0, 0.0, 0.0, 2.0, 3.0]));

        let called = program.call(&[("x", x.into()), ("bias", bias)])?;
        assert_eq!(cells(&called["y"]), [35.0, 320.0]);
    }
    Ok(())
}

#[test]
fn arguments_that_do_not_fit_are_named_and_nothing_is_written() -> Result<()> {
    let program = perceptron(Options::new().optimize(false))?;
    let (x, bias) = (Array2::<f32>::ones((2, 2)), [0.0f32; 3]);
    let (transposed, wide, doubles) = (x.t(), Array2::<f32>::ones((1, 4)), [0.0f64; 3]);
    let (mut y, mut hidden) = ([7.0f32; 2], [7.0f32; 6]);
    let mut run = |inputs: Vec<(&str, einfach::Source)>, bytes| {
        let outputs = [("y", (&mut y[..]).into()), ("hidden", (&mut hidden[..]).into())];
        program.run(inputs, outputs, &mut Workspace::new(&Device::cpu(), bytes)?)
    };
    let (good_x, good_bias, room) =
        (|| ("x", (&x).into()), || ("bias", bias[..].into()), program.workspace_size());
    refused(run(vec![good_x()], room), ErrorKind::Argument, "the input `bias` is missing");
    refused(run(vec![good_x(), good_x()], room), ErrorKind::Argument, "the input `x` is given twice");
    refused(run(vec![("z", (&x).into())], room), ErrorKind::Argument, "no input `z`; there are `x`, `bias`");
    refused(
        run(vec![("x", (&wide).into())], room),
        ErrorKind::Shape,
        "f32[2|2], but it is given the dimensions [1, 4]",
    );
    refused(run(vec![("x", (&transposed).into())], room), ErrorKind::Argument, "not dense");
    refused(run(vec![("bias", bias[..2].into())], room), ErrorKind::Shape, "is given 2 cells");
    refused(run(vec![("bias", doubles[..].into())], room), ErrorKind::Type, "is given f64");
    refused(run(vec![good_x(), good_bias()], room - 1), ErrorKind::Argument, "the workspace has");
    assert_eq!((y, hidden), ([7.0; 2], [7.0; 6]));

    let mut shared = Tensor::from(Array2::<f32>::zeros((2, 1)));
    let clone = shared.clone();
    let result =
        program.run([good_x(), good_bias()], [("y", (&mut shared).into())], &mut program.workspace()?);
    refused(result, ErrorKind::Argument, "shared");
    assert_eq!(cells(&clone), [0.0; 2]);

    refused(
        Program::new(|io| (0..2).for_each(|n| io.output("y", n))),
        ErrorKind::Argument,
        "two outputs are named `y`",
    );
    refused(Program::new(|io| _ = io.input("x", "n", DType::F32)), ErrorKind::Argument, "`n` has no size");
    refused(
        Program::new(|io| _ = io.input("x", "...", DType::F32)),
        ErrorKind::Spec,
        "is a size, or the label",
    );
    Ok(())
}

#[test]
fn a_program_shows_its_stages_its_graph_and_its_costs() -> Result<()> {
    let product = jit(|(a, b): (Tensor, Tensor)| einsum("ij;jk=>ik", (a, b)));
    let (a, b) = (Tensor::from(Array2::<f32>::ones((20, 30))), Tensor::from(Array2::<f32>::ones((30, 40))));
    let program = product.program(&(a.clone(), b.clone()))?;
    let text = program.explain();
    let stages: Vec<&str> =
        text.lines().filter_map(|line| line.strip_prefix("== ")?.strip_suffix(" ==")).collect();
    assert_eq!((&stages[..3], stages.last()), (&["arguments", "tensors", "graph"][..], Some(&"kernels")));
    assert!(text.contains("t2: f32[20,40] = einsum \"ij; jk => ik\" t0 t1"), "{text}");

    let profile = program.profile(&[("arg.0", a), ("arg.1", b)])?;
    let [kernel] = profile.kernels() else { panic!("{profile}") };
    assert_eq!((kernel.calls, kernel.flops, kernel.bytes), (1, 2 * 20 * 30 * 40, 4 * (600 + 1200 + 800)));
    assert!(profile.to_string().contains("GFLOP/s"));

    let named = Program::new(|io| {
        let x = io.input("a\"]; x -> y; \\N&lt;\n", "2", DType::F32);
        io.output("out", -x);
    })?;
    let expected = r#"digraph program {
  node [shape=box, fontname=monospace];
  t0 [label="a\"]; x -> y; \\N&amp;lt; \nf32[2]", shape=ellipse];
  t1 [label="neg\nf32[2]"];
  t0 -> t1;
  out0 [label="out", shape=ellipse];
  t1 -> out0;
}
"#;
    assert_eq!(named.graphviz(), expected);
    Ok(())
}

#[test]
fn einsum_reads_and_writes_views_of_any_strides() -> Result<()> {
    let product = Einsum::new("ij;jk=>ik")?;
    let whole =
        Array::from_iter((0..1600).map(|n| f64::from(n % 23))).into_shape_with_order((40, 40)).unwrap();
    let row = whole.row(3);
    let views = [
        whole.slice(s![..20, ..20]),
        whole.slice(s![..;-2, ..;2]),
        whole.slice(s![5..25, 7..27;-1]).reversed_axes(),
        row.slice(s![..20]).insert_axis(ndarray::Axis(0)),
    ];
    let views = [views[0], views[1], views[2], views[3].broadcast((20, 20)).unwrap()];
    for (a, b) in views.iter().zip(views.iter().cycle().skip(1)) {
        for cut in [s![..20, ..20], s![..;2, ..;-2]] {
            let (mut found, mut expected) = (whole.clone(), whole.clone());
            product.run_into(&[*a, *b], found.slice_mut(cut))?;
            expected.slice_mut(cut).assign(&a.dot(b));
            assert_eq!(found, expected);
        }
    }
    Ok(())
}

#[test]
fn einsum_takes_kinds_and_sizes_from_its_spec_and_its_result() -> Result<()> {
    let (x, mut out) = (array![[1, 2], [3, 4]], Array2::zeros((2, 3)));
    Einsum::new("b | i => b | k")?.run_into(&[x.view()], out.view_mut())?;
    assert_eq!(out, array![[3, 3, 3], [7, 7, 7]]);

    refused(Einsum::new("ij,jk->ik"), ErrorKind::Spec, "ij;jk=>ik");
    refused(Einsum::new("ij=>ji")?.run_into(&[x.view()], out.view_mut()), ErrorKind::Shape, "written to");
    refused(Einsum::new("ij;jk=>ik")?.run_into(&[x.view()], out.view_mut()), ErrorKind::Spec, "2 operands");
    assert_eq!(out, array![[3, 3, 3], [7, 7, 7]]);
    Ok(())
}

#[test]
fn weights_that_are_computed_are_computed_once() -> Result<()> {
    let w = normal(Key::new(0), "64", DType::F32);
    let program = Program::new(|io| {
        let x = io.input("x", "64", DType::F32);
        io.output("y", x + &w);
    })?;
    let profile = program.profile(&[("x", zeros("64", DType::F32))])?;
    assert_eq!(profile.kernels().iter().map(|kernel| kernel.flops).sum::<u64>(), 64);
    Ok(())
}
