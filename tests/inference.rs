//! Inference across operations, as a user meets it. A name that no data has is a new parameter.

use einfach::prelude::*;
use einfach::{Error, ErrorKind, SavedProgram, nn};

fn data(shape: &str) -> Tensor {
    let shape: Shape = shape.parse().unwrap();
    wrapped(shape.dims()).with_shape(&shape)
}

fn wrapped(dims: &[usize]) -> Tensor {
    Tensor::from_vec(vec![1.0f32; dims.iter().product()], dims)
}

fn random() -> Tensor {
    uniform(Key::new(0), .., 0.0..1.0, DType::F32)
}

/// Checks the shapes of some parameters, and that the model then runs on them.
#[track_caller]
fn infers<T: Tree>(model: impl Fn(&Params) -> T, expected: &[(&str, &str)]) {
    let params = Params::init(0, &model).unwrap();
    for &(name, shape) in expected {
        assert_eq!(params.param(name).shape().unwrap().to_string(), shape, "the shape of {name}");
    }
    model(&params).eval().unwrap();
}

/// Checks the shapes that the tensors have in one graph with `result`.
#[track_caller]
fn shapes(result: Tensor, expected: &[(&Tensor, &str)]) {
    let tensors: Vec<Tensor> = expected.iter().map(|&(tensor, _)| stop_gradient(tensor)).collect();
    let (_, tensors) = (result, tensors).eval().unwrap();
    let found: Vec<String> = tensors.iter().map(|tensor| tensor.shape().unwrap().to_string()).collect();
    assert_eq!(found, expected.iter().map(|&(_, shape)| shape).collect::<Vec<_>>());
}

#[track_caller]
fn refuses<T: Tree>(model: impl Fn(&Params) -> T, phrases: &[&str]) -> Error {
    let error = Params::init(0, model).unwrap_err();
    assert_eq!((error.kind(), error.location().file()), (ErrorKind::Shape, file!()), "{error}");
    assert!(phrases.iter().all(|phrase| error.message().contains(phrase)), "{error}");
    error
}

/// Checks that the error is at line `second` of this file, and names line `first` too.
#[track_caller]
fn names_both(error: &Error, first: u32, second: u32) {
    assert_eq!(error.location().line(), second, "{error}");
    for line in [first, second] {
        assert!(error.to_string().contains(&format!("{}:{line}:", file!())), "{error}");
    }
}

#[test]
fn a_layer_is_sized_by_its_bias_its_residual_or_its_declaration() {
    let x = data("32|64");
    infers(|p| relu(p.param("w").apply(&x) + data("128")), &[("w", "64->128")]);
    infers(|p| data("8,16|48") + p.param("w").apply(data("8,16|4,12")), &[("w", "4,12->48")]);
    infers(
        |p| p.param("w2").apply(relu(p.param("w1").apply(&x) + data("128"))) + data("1"),
        &[("w1", "64->128"), ("w2", "128->1")],
    );
    #[op]
    fn declared(p: &Params, x: &Tensor) -> Tensor<"... | 10"> {
        p.param("w").apply(x) + p.param("b")
    }
    infers(|p| declared(p, &x), &[("w", "64->10"), ("b", "10")]);
    refuses(|p| relu(p.param("w").apply(&x)), &["nothing fixes the output row of `w`", "declare it"]);
}

#[test]
fn a_gain_widens_to_all_its_uses() {
    infers(|p| data("32|5,6") * p.param("gain"), &[("gain", "5,6")]);
    infers(|p| (data("3,4") * p.param("g"), data("5,4") * p.param("g")), &[("g", "1,4")]);
    infers(
        |p| (data("3,4") * p.param("g"), einsum("... => ...", data("4") + p.param("b")) * p.param("g")),
        &[("g", "4"), ("b", "4")],
    );
}

#[test]
fn pins_size_the_heads() {
    let x = data("8,16|48");
    let scores = |p: &Params| {
        let (q, k) = (p.param("wq").apply(&x) + p.param("bq"), p.param("wk").apply(&x));
        einsum("...,s|h:4,d:12; ...,t|h,d => ...,s|t->h", (q, k))
    };
    infers(scores, &[("wq", "48->4,12"), ("bq", "4,12"), ("wk", "48->4,12")]);
}

#[test]
fn a_result_does_not_grow_for_a_later_use() {
    let residuals = |p: &Params| {
        let x = data("32|48");
        let h = &x + (p.param("w1").apply(&x) + p.param("b1"));
        &h + (p.param("w2").apply(&h) + p.param("b2")) + data("32|5,48")
    };
    infers(residuals, &[("w1", "48->48"), ("w2", "48->48"), ("b2", "48")]);
    let x = data("32|64");
    infers(|p| &x * sigmoid(p.param("w").apply(&x) + data("1")), &[("w", "64->1")]);
}

#[test]
fn an_axis_made_by_a_zero_closes_nothing() {
    let x = data("32|64");
    let centred = |p: &Params, spec: &str| {
        let h = p.param("w").apply(&x);
        &h - mean(spec, &h)
    };
    refuses(|p| centred(p, "...|d => ...|0"), &["nothing fixes the output row of `w`"]);
    infers(
        |p| data("32|5,6") + centred(p, "...|... => ...|0") * p.param("gain"),
        &[("w", "64->5,6"), ("gain", "5,6")],
    );
    // Nor does one whose shape was known at once.
    infers(|p| data("32|7") + p.param("w").apply(&x) * mean("...|d => ...|0", &x), &[("w", "64->7")]);
}

#[test]
fn a_parameter_has_batch_axes_only_if_declared() {
    infers(|p| data("8,16|48") + p.param("pos"), &[("pos", "48")]);
    infers(|p| data("8,16|48") + p.param("pos").with_shape("t|d"), &[("pos", "16|48")]);
    #[op]
    fn tied(p: &Params, x: &Tensor) -> Tensor {
        let (e, pos): (Tensor, Tensor<"t | 48">) = (p.param("e"), p.param("pos"));
        e.apply(einsum("...|v; d->v => ...|d", x, e) + pos)
    }
    infers(|p| tied(p, &data("8,16|100")), &[("e", "48->100"), ("pos", "16|48")]);
}

#[test]
fn windows_size_kernels_and_what_follows_them() {
    let convolve = |p: &Params| {
        einsum("...|y=+u:3,x=+v:3,i; u,v,i->o:16 => ...|y,x,o", (data("8|28,28,3"), p.param("k")))
    };
    infers(|p| convolve(p) + p.param("b"), &[("k", "3,3,3->16"), ("b", "28,28,16")]);
    infers(|p| convolve(p) + p.param("b").with_shape("c"), &[("k", "3,3,3->16"), ("b", "16")]);
    infers(
        |p| {
            einsum("...|y=+u:3,..i..; u,..i..->..o.. => ...|y,..o..", (data("8|28,3"), p.param("k")))
                + data("16")
        },
        &[("k", "3,3->16")],
    );
    infers(
        |p| p.param("w").apply(einmax("...|2*y+u:2,2*x+v:2,c => ...|y,x,c", data("8|28,28,16"))) + data("10"),
        &[("w", "14,14,16->10")],
    );
    refuses(
        |p| einsum("2*o~+k:3 => o", p.param("p")) + data("4"),
        &["nothing fixes the size of `p`, which may be 9 or 10"],
    );
}

#[test]
fn a_cell_state_sizes_its_gates() {
    let (x, h, c) = (data("32|10"), data("32|20"), data("32|20"));
    let cell = |p: &Params| {
        let forget = sigmoid(p.param("wf").apply(&x) + p.param("uf").apply(&h) + p.param("bf"));
        forget * &c + tanh(p.param("wc").apply(&x))
    };
    infers(cell, &[("wf", "10->20"), ("uf", "20->20"), ("bf", "20"), ("wc", "10->20")]);
    infers(
        |p| &c * einsum("...|2,n => ...|n", einsum("...|(q:4,n) => ...|q,n", p.param("w").apply(&x))),
        &[("w", "10->80")],
    );
}

#[test]
fn a_stretch_fits_where_a_scalar_does_not() {
    let (ones, window, v) = (stretch(1.0), stretch(0.0), stretch(data("5,1")));
    let sums = einsum("ij;j=>i", (data("3,4"), &ones));
    assert_eq!(sums.to_vec::<f32>().unwrap(), [4.0; 3]);
    shapes(sums, &[(&ones, "4")]);
    shapes(tropical("2*o+k; k => o", (data("9"), &window)).with_shape("4"), &[(&window, "3")]);
    shapes(einsum("ij=>", &v), &[(&v, "5,1")]);
    refuses(
        |_| einsum("ij;j=>i", (data("3,4"), Tensor::from(0.5) + 0.5)),
        &["a scalar is closed", "`stretch"],
    );
}

#[test]
fn random_tensors_and_offsets_widen() {
    let (mask, closed, open, positions) = (random(), random(), random(), offsets());
    shapes(data("32|64") * less(&mask, 0.9), &[(&mask, "32|64")]);
    shapes(data("32,64") + data("64") * &closed, &[(&closed, "64")]);
    shapes(data("32,64") + stretch(data("64")) * &open, &[(&open, "32,64")]);
    shapes(data("2|3,4") + 0.5 * &positions, &[(&positions, "2|3,4")]);
}

#[test]
fn a_use_sizes_a_label_that_only_the_result_has() {
    let repeated = einsum("i=>ik", data("3"));
    shapes(&repeated + data("3,4"), &[(&repeated, "3,4")]);
    refuses(|_| repeated.clone(), &["nothing fixes the size of `k`", "`k:4`"]);
}

#[test]
fn circular_uses_are_errors() {
    refuses(
        |p| p.param("x") + einsum("a,b,..r.. => ..r..,b,a", p.param("x")),
        &["nothing fixes the sizes of `x`"],
    );
    refuses(
        |p| einsum("...; ... =>", (p.param("x"), p.param("x") + einsum("... => ...,k:2", p.param("x")))),
        &["the output row of `x` would be longer than itself"],
    );
}

#[test]
fn uses_split_wrapped_data() {
    let x = data("32|64");
    let (w1, b1, w2) = (wrapped(&[128, 64]), wrapped(&[128]), wrapped(&[10, 128]));
    shapes(w2.apply(relu(w1.apply(&x) + &b1)), &[(&w1, "64->128"), (&b1, "128"), (&w2, "128->10")]);
    let (w, a, b) = (wrapped(&[10, 64]), wrapped(&[4, 64]), wrapped(&[10, 4]));
    shapes((&w + b.apply(&a)).apply(&x), &[(&w, "64->10"), (&a, "64->4"), (&b, "4->10")]);
    let samples = wrapped(&[32, 64]);
    shapes(data("64->10").apply(&samples), &[(&samples, "32|64")]);
}

#[test]
fn data_that_nothing_splits_suggests_rebatch() {
    let (x, y) = (wrapped(&[32, 64]), wrapped(&[32, 10]));
    refuses(|p| p.param("w").apply(&x) + data("10"), &["nothing splits", "[32,64]", "`rebatch"]);
    refuses(|_| data("32|10") - &y, &["nothing splits", "[32,10]", "`rebatch"]);
    infers(|p| p.param("w").apply(x.rebatch()) + data("10") - y.rebatch(), &[("w", "64->10")]);
}

#[test]
fn a_weight_with_two_input_rows_names_both_uses() {
    let start = line!();
    let twice = |p: &Params| {
        let h = p.param("w").apply(data("32|48"));
        let h = h + data("64");
        p.param("w").apply(h)
    };
    names_both(&refuses(twice, &["the input row of `w` is both 48 and 64"]), start + 2, start + 4);
}

#[test]
fn uses_that_disagree_are_both_named() {
    let start = line!();
    let shared = |p: &Params| {
        let narrow = data("32|48") * p.param("g");
        let wide = data("32|64") * p.param("g");
        (narrow, wide)
    };
    let error = refuses(shared, &["the uses of `g` disagree, and leave it one cell"]);
    names_both(&error, start + 2, start + 3);
    assert_eq!(error.sizes(), Some([48, 64]));
}

#[test]
fn widened_parameters_that_clash_name_what_widened_them() {
    let start = line!();
    let crossed = |p: &Params| {
        let short = data("3") + p.param("a");
        let long = data("5") + p.param("b");
        (short, long, p.param("a") + p.param("b"))
    };
    let error = refuses(crossed, &["sizes 3 and 5 do not broadcast"]);
    names_both(&error, start + 2, start + 4);
    names_both(&error, start + 3, start + 4);
}

#[test]
fn a_mismatch_of_wrapped_data_has_its_facts() {
    let error = einsum("ij;jk=>ik", (wrapped(&[2, 3]), wrapped(&[4, 5]))).shape().unwrap_err();
    assert_eq!(error.location().line(), line!() - 1);
    assert_eq!((error.spec(), error.label()), (Some("ij;jk=>ik"), Some("j")));
    assert_eq!((error.operands(), error.sizes()), (&[0, 1][..], Some([3, 4])));
    let error = einsum("height => height", wrapped(&[5])).shape().unwrap_err();
    assert_eq!(error.suggestion(), Some("height, => height"));
}

#[test]
fn a_name_without_a_comma_gets_one_suggested() {
    let closed = data("2|3");
    let cases = [
        (softmax("... | class", &closed), "... | class,"),
        (softmax("... | vocab", &closed), "... | vocab,"),
        (argmax("... | vocab", &closed), "... | vocab,"),
        (softmax("... | vocab", wrapped(&[2, 3])), "... | vocab,"),
        (einsum("batch | unit => unit", wrapped(&[2, 3])), "batch, | unit => unit"),
        (einsum("... | n_heads => n_heads", &closed), "... | n_heads, => n_heads"),
        // The open operand takes five axes, so the mistake shows only in the second spec.
        (einsum("i => i", einsum("vocab => vocab", random())), "vocab, => vocab"),
    ];
    for (x, fix) in cases {
        let error = x.shape().unwrap_err();
        assert!(error.message().contains(&format!("for whole names: write \"{fix}\"")), "{error}");
    }
    let error = einsum("i => i", einsum("ijk => kji", random())).shape().unwrap_err();
    assert!(!error.message().contains("comma"), "{error}");
}

#[test]
fn a_vector_of_targets_is_not_paired_with_every_sample() {
    let targets = Tensor::from(vec![0.0f32; 5]);
    for partner in ["5|", "5|1"] {
        let error = (ones(partner, DType::F32) - &targets * 2.0).shape().unwrap_err();
        assert!(["nothing splits", "rebatch"].iter().all(|part| error.message().contains(part)), "{error}");
        assert_eq!((ones(partner, DType::F32) - targets.with_shape("...")).shape().unwrap(), "5|5");
    }
    assert_eq!((ones("5|5", DType::F32) - &targets).shape().unwrap(), "5|5");
    assert_eq!((ones("4|", DType::F32) - &targets).shape().unwrap(), "4|5");
}

#[test]
fn data_that_is_applied_to_itself_needs_its_kinds() {
    let a = tensor!([[1, 2], [3, 4]]);
    assert!(a.apply(&a).shape().unwrap_err().message().contains("makes a matrix a map"));
    let map = a.with_shape("_ -> _");
    assert_eq!(map.apply(&map).to_vec::<i32>().unwrap(), [7, 10, 15, 22]);
}

#[test]
fn a_failed_declaration_names_its_function_its_holes_and_the_shape() {
    #[op]
    fn layer(x: &Tensor<"... | {width}">, width: usize) -> Tensor {
        x.clone()
    }
    let error = layer(&normal(Key::new(0), [16, 3], DType::F32), 3).shape().unwrap_err();
    for part in ["`x` of `layer`", "that is `... | 3`", "the tensor is `16,3`"] {
        assert!(error.message().contains(part), "{error}");
    }
}

#[test]
fn a_loss_sizes_the_last_weight() {
    let logits = |p: &Params| p.param("w").apply(data("6|8")) + p.zeros("b");
    let hot = one_hot(range(6) % 3, 3, DType::F32);
    for labels in [hot.rebatch(), hot.clone(), 0.9 * &hot + 0.1 / 3.0, wrapped(&[6, 3])] {
        infers(|p| cross_entropy(logits(p), &labels), &[("w", "8->3"), ("b", "3")]);
        infers(|p| cross_entropy_each(logits(p) * data("1"), &labels), &[("w", "8->3")]);
    }
    infers(|p| cross_entropy(p.param("w").apply(data("6|8")), data("6|2,3")), &[("w", "8->2,3")]);
    let target = data("6|3");
    for loss in [nn::mse_loss, nn::l1_loss, nn::binary_cross_entropy_with_logits, nn::kl_divergence] {
        infers(|p| loss(&(logits(p) * data("1") + logits(p) * data("1")), &target), &[("w", "8->3")]);
    }
    refuses(|p| cross_entropy(logits(p) + data("4"), &hot), &["the dimensions of the logits, `6|4`"]);
}

#[test]
fn a_shape_that_is_settled_takes_other_kinds() {
    #[op]
    fn filled(_like: &Tensor<"a, b">) -> Tensor<"a, b"> {
        stretch(1)
    }
    let cells = range(6);
    let settled = [
        cells.reshape([2, 3]),
        cells.reshape("2, _"),
        wrapped(&[6]).reshape("_ | 3"),
        einsum("ij=>ji", cells.reshape([3, 2]) * 2),
        stretch(1).with_shape("2, 3"),
        filled(&data("2,3")),
    ];
    for x in settled {
        for (shape, expected) in [("2 | 3", "2|3"), ("_ -> _", "3->2"), ("... |", "2,3|")] {
            let kinded = x.with_shape(shape).cast(DType::F32);
            assert_eq!(kinded.shape().unwrap(), expected);
            assert_eq!(kinded.to_vec::<f32>().unwrap(), x.cast(DType::F32).to_vec::<f32>().unwrap());
        }
        assert!(x.with_shape("3 | 2").shape().is_err());
    }
    assert_eq!(cells.reshape("_, _").with_shape("3, 2").shape().unwrap(), "3,2");
}

#[test]
fn an_output_shows_only_the_sizes_and_labels_that_always_hold() {
    let shown = |output: fn(Tensor, Tensor) -> Tensor| {
        let mut saved = SavedProgram::new();
        let define = |io: &mut einfach::Interface| {
            let (x, y) = (io.input("x", "n, 4", DType::F32), io.input("y", "m", DType::F32));
            io.output("z", output(x, y));
        };
        saved.define("f", define).unwrap();
        saved.arguments("f").unwrap()[2].to_string().replace("output z: f32", "")
    };
    assert_eq!(shown(|x, y| einsum("ic;j=>jic", (x, y))), "[m,n,4]");
    assert_eq!(shown(|x, _| x.slice(s![..;1_000_000, ..;2])), "[_,2]");
    assert_eq!(shown(|x, _| x.slice(s![..300, ..])), "[300,4]");
    assert_eq!(shown(|x, _| x.slice(s![-300..500, ..])), "[_,4]");
    assert_eq!(shown(|_, y| einsum("i=>(i,two:2)", y.slice(s![..;2]))), "[_]");
    assert_eq!(shown(|x, _| concat("i,c;j,c=>i^j,c", (x, data("12,4")))), "[_,4]");
    assert_eq!(shown(|_, y| einsum("100*o~+k:100 => o", y)), "[_]");
    assert_eq!(shown(|_, y| einsum("(a:100, b) => (b, a)", y)), "[m]");
    assert_eq!(shown(|x, _| x.reshape("_, 2, 2")), "[n,2,2]");
    assert_eq!(shown(|x, y| einsum("ic;i=>ic", (x, y))), "[m,4]");
    // Either may be 1.
    assert_eq!(shown(|x, y| einsum("ic=>i", x) + y), "[_]");
}
