use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use einfach::prelude::*;
use einfach::{Error, ErrorKind, Result};

use crate::{assert_close, assert_gradient, cells, noise, refused};

#[test]
fn a_scan_matches_its_unrolled_loop() {
    let (w, start, xs) = (noise(0, "3 -> 3"), noise(1, "2 | 3"), noise(2, "5, 2 | 3"));
    let step = |h: Tensor, x: Tensor| tanh(w.apply(h) + x);
    let (last, all) = scan(start.clone(), xs.clone(), |h, x| {
        let next = step(h, x);
        (next.clone(), next)
    });
    let mut states = vec![start.clone()];
    for time in 0..5 {
        states.push(step(states[time].clone(), einsum(format!("{time}, b | d => b | d"), &xs)));
    }
    let unrolled = stack(Batch, &states[1..]);
    assert_eq!(all.shape().unwrap(), "5,2|3");
    assert_close(&cells(&all), &cells(&unrolled), 1e-12);

    let gradients =
        |last: &Tensor, all: &Tensor| (last.sum() + square(all).sum()).grad((&w, &start, &xs)).tensors();
    for (found, expected) in gradients(&last, &all).iter().zip(&gradients(&states[5], &unrolled)) {
        assert_close(&cells(found), &cells(expected), 1e-12);
    }
}

#[test]
fn the_gradient_of_ten_thousand_steps_is_right() {
    let inputs: Vec<f64> = (0..10_000).map(|step| f64::from(step).sin()).collect();
    let (decay, xs) = (scalar(0.9999, DType::F64), Tensor::from(inputs.clone()));
    let (last, ()) = scan(scalar(1.0, DType::F64), xs.clone(), |h, x| (&decay * h + x, ()));
    let (by_decay, by_inputs) = last.grad((&decay, &xs));

    let (value, slope) = inputs.iter().fold((1.0, 0.0), |(h, slope), x| (0.9999 * h + x, 0.9999 * slope + h));
    assert_close(&[cells(&last), cells(&by_decay)].concat(), &[value, slope], 1e-9);
    assert_close(
        &cells(&by_inputs),
        &(0..10_000).rev().map(|later| 0.9999f64.powi(later)).collect::<Vec<_>>(),
        1e-9,
    );
}

#[test]
fn the_program_of_a_scan_does_not_grow_with_its_steps() -> Result<()> {
    let running =
        jit(|xs: Tensor| scan(Tensor::from(0.0), xs.clone(), |sum, x| (tanh(sum + x), ())).0.grad(&xs));
    let lines =
        |steps| running.program(&Tensor::from(vec![1.0f32; steps])).map(|p| p.explain().lines().count());
    assert_eq!(lines(100)?, lines(100_000)?);
    Ok(())
}

#[test]
fn scans_nest_and_may_be_empty() {
    let sum = |xs: Tensor, start: Tensor| scan(start, xs, |sum, x| (sum * 0.5 + sin(x), ())).0;
    assert_gradient(&noise(0, "3, 4 |"), |xs| {
        scan(scalar(0, DType::F64), xs.clone(), |total, row| (sum(row, total), ())).0
    });

    let (carry, outputs) = scan(Tensor::from(7), Tensor::from([0; 0]), |carry, x| (carry + &x, x));
    assert_eq!((cells(&carry), outputs.shape().unwrap().to_string()), (vec![7.0], "0|".to_owned()));
}

#[test]
fn shapes_are_inferred_through_a_body() -> Result<()> {
    let (last, ()) =
        scan(stretch(0.0), Tensor::from(ndarray::array![[1.0f32, 2.0], [3.0, 4.0]]), |sum, x| {
            (einsum("i;i=>i", (sum, stretch(2.0))) + x, ())
        });
    assert_eq!(last.to_vec::<f32>()?, [5.0, 8.0]);
    Ok(())
}

#[test]
fn bodies_that_do_not_fit_are_errors() {
    let (zero, xs) = (|| Tensor::from(0.0), || Tensor::from([1.0f32, 2.0]).rebatch());
    let pair = Tensor::from([1.0f32, 2.0]).with_shape("2");
    refused(scan(zero(), xs(), |c, _| (c + &pair, ())).eval(), ErrorKind::Shape, "must have one shape");
    refused(
        scan(scalar(0, DType::F32), xs(), |c, _| (c.cast(DType::F64), ())).eval(),
        ErrorKind::Type,
        "f64 and f32",
    );
    refused(scan(vec![zero()], xs(), |_, _| (vec![], ())).eval(), ErrorKind::Argument, "one structure");
    refused(scan(zero(), (), |c, ()| (c, ())).eval(), ErrorKind::Argument, "needs a tensor");
    refused(scan(zero(), pair.clone(), |c, x| (c + x, ())).eval(), ErrorKind::Shape, "rebatch");
    refused(vmap((xs(), Tensor::from([1, 2, 3])), |(a, b)| a + b).eval(), ErrorKind::Shape, "must agree");
    refused(cond(&pair, zero, zero).eval(), ErrorKind::Shape, "must be a scalar");
    refused(cond(true, zero, || pair.clone()).eval(), ErrorKind::Shape, "must have one shape");
    refused(
        while_loop(pair.clone(), |x| less(x, 5.0), |x| x + 1.0).eval(),
        ErrorKind::Shape,
        "must be a scalar",
    );

    let mut escaped = None;
    let (last, ()) = scan(zero(), xs(), |c, x| (escaped.insert(c + x).clone(), ()));
    refused((last + escaped.unwrap()).eval(), ErrorKind::Tracing, "outside that function");

    let deep = (0..40)
        .fold(Box::new(zero) as Box<dyn Fn() -> Tensor>, |inner, _| Box::new(move || checkpoint(&inner)));
    refused(deep().eval(), ErrorKind::Limit, "at most 32 deep");
}

#[test]
fn a_while_loop_runs_until_its_test_fails() -> Result<()> {
    let collatz = |start: Tensor| {
        let step =
            |(n, count): (Tensor, Tensor)| (cond(equal(&n % 2, 0), || &n / 2, || &n * 3 + 1), count + 1);
        while_loop((start, Tensor::from(0)), |(n, _)| not_equal(n, 1), step).1
    };
    let steps = jit(collatz);
    assert_eq!([1, 6, 27].map(|n| steps.call(n.into()).unwrap().item::<i32>().unwrap()), [0, 8, 111]);
    assert_eq!(vmap(Tensor::from([1, 6, 27]), collatz).to_vec::<i32>()?, [0, 8, 111]);

    let x = Tensor::from(1.5);
    let power = while_loop(x.clone(), |y| less(y, 100.0), |y| y * &x);
    refused(power.grad(&x).eval(), ErrorKind::Gradient, "`scan`");
    Ok(())
}

#[test]
fn only_the_chosen_branch_runs_and_gets_the_gradient() -> Result<()> {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    let branch = jit(move |x: Tensor| {
        let counter = Arc::clone(&counter);
        let counted = move |x| Ok(x).inspect(|_| _ = counter.fetch_add(1, Ordering::Relaxed));
        cond(less(&x, 0.0), || host_function("count", x.clone(), &x, counted), || x.clone())
    });
    [1.0, -1.0, 2.0].into_iter().try_for_each(|x| branch.call(x.into()).map(drop))?;
    assert_eq!(calls.load(Ordering::Relaxed), 1);

    for at in [-2.0, 2.0] {
        assert_gradient(&scalar(at, DType::F64).eval()?, |x| cond(greater(x, 0.0), || sqrt(x), || x * x * x));
    }
    Ok(())
}

#[test]
fn a_host_function_may_compute_and_may_fail() -> Result<()> {
    let x = noise(0, "300, 300");
    let squared = host_function("square", &x * 1.0, &x, |x| Ok(einsum("ij;jk=>ik", (&x, &x))));
    assert_close(&cells(&squared), &cells(&einsum("ij;jk=>ik", (&x, &x))), 1e-12);
    refused(squared.sum().grad(&x).eval(), ErrorKind::Gradient, "square");

    let x = Tensor::from([1, 2]);
    let call = |function: fn(Tensor) -> Result<Tensor>| host_function("mine", x.clone(), &x, function);
    refused(call(|_| Err(Error::new(ErrorKind::File, "no luck"))).eval(), ErrorKind::Host, "no luck");
    refused(call(|x| Ok(x.sum())).eval(), ErrorKind::Host, "in place of i32[2]");
    assert_eq!(cells(&call(|x| Ok(x + 1))), [2.0, 3.0]);
    assert_eq!(cells(&call(|x| Ok(x + 2))), [3.0, 4.0]);
    Ok(())
}

#[test]
fn debug_print_shows_each_run_and_changes_nothing() -> Result<()> {
    const CHILD: &str = "EINFACH_TEST_PRINTS";
    if std::env::var_os(CHILD).is_some() {
        let slope = jit(|x: Tensor| square(debug_print("seen", &x)).grad(&x));
        assert_eq!([slope.call(1.5.into())?.item::<f32>()?, slope.call(2.5.into())?.item()?], [3.0, 5.0]);
        return Ok(());
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output = child.args(["debug_print_shows_each_run", "--nocapture"]).env(CHILD, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{printed}");
    let runs: Vec<&str> = printed.split("seen: ").skip(1).collect();
    assert!(
        matches!(runs[..], [first, second] if first.contains("1.5") && second.contains("2.5")),
        "{printed}"
    );
    Ok(())
}
