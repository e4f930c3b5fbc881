//! Checks while a program runs: where they fire, what they say, and what they leave alone.

use einfach::prelude::*;
use einfach::{ErrorKind, Program, SavedProgram, nn};

use crate::check::*;

fn table() -> Tensor {
    floats(&[10.0, 20.0, 30.0])
}

#[test]
fn a_position_out_of_range_is_named_in_every_type() {
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_integer()) {
        for bad in [3.0, 100.0, -1.0].into_iter().filter(|&bad| bad > 0.0 || dtype.is_signed_integer()) {
            let (at, words) =
                (typed(&[0.0, bad, 2.0], &[3], dtype), [&format!("position {bad} "), "[v]", "0..3"]);
            assert_refused(take("[v]; s => s", table(), &at), &words);
            assert_refused(put("[v]; s;", table(), &at, 1), &words);
            assert_refused(put_add("[v]; s;", table(), &at, 1), &words);
        }
    }
    assert_refused(take("[v]; s => s", table(), vector(&[u64::MAX])), &[&u64::MAX.to_string()]);
    assert_refused(take("[v]; s => s", table(), vector(&[i64::MIN])), &[&i64::MIN.to_string()]);
    assert_refused(
        take("[i], [j]; s; s => s", noisy(0, &[2, 3]), (vector(&[1]), vector(&[3]))),
        &["[j]", "0..3"],
    );
    assert_refused(
        take("[j] -> [i]; s; s => s", noisy(0, &[2, 3]), (vector(&[2]), vector(&[2]))),
        &["[i]", "0..2"],
    );
    assert_cells(&take("[v]; 1 =>", table(), vector(&[9, 2, 9])), &[30.0]);
}

#[test]
fn each_line_gets_its_own_error_from_a_cached_program() {
    let first = take("[v]; s => s", table(), vector(&[7])).eval().unwrap_err();
    let second = take("[v]; s => s", table(), vector(&[8])).eval().unwrap_err();
    assert_eq!((first.kind(), first.location().line() + 1), (ErrorKind::Argument, second.location().line()));
    assert!(second.message().contains('8'));
}

#[test]
fn every_loss_checks_its_labels_and_leaves_out_minus_100() {
    type Loss = fn(&Tensor, &Tensor) -> Tensor;
    let losses: [Loss; 4] = [
        |x, labels| cross_entropy(x, labels),
        |x, labels| nn::nll_loss(x, labels),
        |x, labels| nn::smooth_cross_entropy(x, labels, 0.25),
        |x, labels| nn::smooth_cross_entropy(x, labels, 1.0),
    ];
    let x = data(&[1.0, 2.0, 4.0, NAN, INF, 0.0], &[2, 3]).rebatch();
    let first = data(&[1.0, 2.0, 4.0], &[1, 3]).rebatch();
    for loss in losses {
        let (some, alone) = (loss(&x, &vector(&[2, -100])), loss(&first, &vector(&[2])));
        assert_close(&some, &values(&alone), 1e-15);
        assert_close(&some.grad(&x), &[values(&alone.grad(&first)), vec![0.0; 3]].concat(), 1e-15);
        assert_cells(&loss(&x, &vector(&[-100, -100])).grad(&x), &[0.0; 6]);
        for bad in [3, -1] {
            let spoilt = loss(&x, &vector(&[0, bad]));
            assert_refused(spoilt.grad(&x), &[&bad.to_string(), "0..3"]);
            assert_refused(spoilt, &[&bad.to_string(), "0..3"]);
        }
        assert_refused(loss(&x, &vector(&[0u8, 156])), &["156"]);
    }
    assert_refused(one_hot(vector(&[3]), 3, DType::F32), &["label 3", "0..3"]);
    assert_refused(in_top_k("_, v", noisy(0, &[1, 3]), vector(&[-1]), 1), &["label -1"]);
}

#[test]
fn a_gradient_that_reads_no_position_is_checked_too() {
    let x = table();
    assert_refused(put_add("[v]; s;", &x, vector(&[5]), 1).sum().grad(&x), &["position 5"]);
    assert_refused(take("[v]; s => s", &x, vector(&[5])).jvp(&x, &x), &["position 5"]);
}

#[test]
fn checks_count_just_where_their_work_is_done() {
    let read = |at: Tensor| take("[v]; =>", table(), at);
    let guarded = |at: Tensor| cond(less(&at, 3), || read(at.clone()), || scalar(-1, DType::F32));
    let (good, bad) = (vector(&[2, 0]), vector(&[2, 4, 0]));
    assert_refused(vmap(bad.clone(), read), &["position 4"]);
    assert_refused(scan((), bad.clone(), |(), at| ((), read(at))).1, &["position 4"]);
    assert_refused(checkpoint(|| read(bad.max())), &["position 4"]);
    assert_cells(&vmap(good, read), &[30.0, 10.0]);
    assert_cells(&vmap(bad.clone(), guarded), &[30.0, -1.0, 10.0]);
    assert_cells(&scan((), bad.clone(), |(), at| ((), guarded(at))).1, &[30.0, -1.0, 10.0]);
    assert_cells(&vmap(vector(&[7, 8]), guarded), &[-1.0, -1.0]);

    // A sample that is done takes no further step, and a failed check ends a loop that would not end by itself.
    let total = |start: Tensor| {
        while_loop(
            (start, 0.0.into()),
            |(at, _)| less(at, 3),
            |(at, sum): (_, Tensor)| (&at + 1, sum + read(at)),
        )
        .1
    };
    assert_cells(&vmap(vector(&[0, 2, 3]), total), &[60.0, 30.0, 0.0]);
    assert_refused(while_loop(bad.min(), |at| greater(read(at), 0), |at| at + 1), &["position 3"]);
    assert_refused(while_loop(bad.min(), |at| less(read(at), 30), |at| at + 3), &["position 3"]);
}

#[test]
fn a_bad_label_leaves_the_weights_and_the_optimiser_as_they_were() {
    let x = noisy(0, &[4, 5]).rebatch();
    let params = Params::init_as(DType::F64, 0, |p| nn::linear(p, &x, 3)).unwrap().to(&DEVICE);
    let step = jit(move |((opt, params), labels): ((Adam, Params), Tensor)| {
        let loss = cross_entropy(nn::linear(&params, &x, 3), labels);
        let grads = loss.grad(&params);
        (opt.update(params, &grads), loss)
    });
    let fresh = || (Adam::new(&params, 0.1), params.map(|x| x + 0)).eval().unwrap();
    let (mut state, mut undisturbed, good) = (fresh(), fresh(), vector(&[0, 1, 2, 0]));
    for _ in 0..3 {
        step.update(&mut undisturbed, good.clone()).unwrap();
        step.update(&mut state, good.clone()).unwrap();
        assert!(step.update(&mut state, vector(&[0, 1, 3, 0])).unwrap_err().message().contains("label 3"));
    }
    state.tensors().iter().zip(undisturbed.tensors()).for_each(|(a, b)| assert_cells(a, &values(&b)));
}

#[test]
fn a_host_function_that_fails_or_panics_leaves_the_state_as_it_was() {
    let step = jit(|(state, x): (Tensor, Tensor)| {
        let vet = |x: Tensor| match x.item::<i32>()? {
            0 => std::panic::resume_unwind(Box::new("zero")),
            1 => Ok(x),
            _ => Err(einfach::Error::new(ErrorKind::Host, "too many")),
        };
        (state + 1, host_function("vet", x.clone(), &x, vet))
    });
    let mut state = vector(&[0; 4]);
    for (x, words) in [(0, "zero"), (2, "too many")] {
        step.update(&mut state, vector(&[1])).unwrap();
        assert!(step.update(&mut state, vector(&[x])).unwrap_err().message().contains(words));
    }
    assert_cells(&state, &[2.0; 4]);
}

#[test]
fn compiled_and_saved_programs_make_their_checks() {
    let define = |io: &mut einfach::Interface| {
        let at = io.input("at", "2", DType::I32);
        io.output("y", take("[v]; s => s", table(), at));
    };
    let (mut saved, folder) = (SavedProgram::new(), tempfile::tempdir().unwrap());
    saved.define("read", define).unwrap();
    saved.save(folder.path().join("read")).unwrap();
    let loaded = SavedProgram::load(folder.path().join("read")).unwrap().to(&DEVICE).unwrap();
    for program in [Program::new(define).unwrap(), loaded.compile("read", &[], Default::default()).unwrap()] {
        assert_cells(&program.call(&[("at", vector(&[2, 1]))]).unwrap()["y"], &[30.0, 20.0]);
        assert!(program.call(&[("at", vector(&[2, 3]))]).unwrap_err().message().contains("position 3"));
    }
}

#[test]
fn a_requirement_shows_a_cell_of_any_type() {
    for dtype in [DType::F16, DType::F32, DType::F64, DType::I8, DType::I64] {
        let x = typed(&[1.0, -7.0], &[2], dtype);
        assert_cells(&x.require(less(&x, 2), "{} is too large"), &[1.0, -7.0]);
        assert_refused(x.require(greater(&x, 0), "it is {}"), &["it is -7"]);
    }
    assert_refused(floats(&[NAN]).require(false, "it is {}"), &["it is NaN"]);
}

#[test]
fn what_is_no_probability_is_refused() {
    assert_refused(categorical_probs("v", key(0), floats(&[0.5, -0.25])), &["-0.25"]);
    assert_refused(categorical_probs("v", key(0), floats(&[0.0, 0.0])), &["nothing to draw"]);
    assert_refused(categorical("v", key(0), floats(&[0.0, NAN])), &["NaN"]);
    assert_refused(bernoulli(key(0), [2], floats(&[0.5, 1.5])), &["1.5"]);
    let (x, signs) = (noisy(0, &[1, 2]).rebatch(), data(&[1.0, -1.0], &[1, 2]).rebatch());
    assert_refused(cross_entropy(&x, &signs), &["probability", "-1"]);
    assert_refused(nn::kl_divergence(&x, &signs), &["probability", "-1"]);
    assert_refused(nn::binary_cross_entropy_with_logits(&x, &signs), &["probability", "-1"]);
}
