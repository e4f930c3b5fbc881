//! Which paths a gradient counts: through declarations, compiled calls, and branches under `vmap`.

use einfach::Program;

use super::*;

#[test]
#[op]
fn a_declared_tensor_is_the_same_target() {
    let x = noise(0, "3");
    let (squared, declared): (Tensor, Tensor<"n">) = (square(x), x.clone());
    let twice: Tensor<"n"> = declared.clone();
    let (y, wanted) = (squared + twice, cells(&(2 * x + 1)));
    assert_close(&cells(&y.sum().grad(&twice)), &wanted, 1e-12);
    assert_close(&cells(&y.vjp(&declared, &ones_like(x))), &wanted, 1e-12);
    assert_close(&cells(&y.jvp(&twice, &ones_like(x))), &wanted, 1e-12);
}

#[test]
fn a_path_through_a_call_is_an_error() -> Result<()> {
    let (x, other) = (noise(0, "3"), noise(1, "3"));
    let (squared, captured) = (jit(|x: Tensor| square(x)), sin(&x));
    let (scaled, program) = (captured.clone(), x.clone());
    let program = Program::new(|io| {
        let input = io.input("x", "3", DType::F64);
        io.output("y", input * program);
    })?;
    let mut chained = x.clone();
    for _ in 0..100 {
        chained = squared.call(sin(chained))?;
    }
    let results = [
        squared.call(x.clone())?,
        squared.call(&x * 2)?,
        jit(move |y: Tensor| y * &scaled).call(other.clone())?,
        program.call(&[("x", other.clone())])?.remove("y").unwrap(),
        chained,
    ];
    for result in results {
        let y = &result + &x;
        refused(y.sum().grad(&x).eval(), ErrorKind::Gradient, "compiled call");
        refused(y.jvp(&x, &x).eval(), ErrorKind::Gradient, "compiled call");
        refused(
            vmap(other.rebatch(), |own| (own * &y).sum()).sum().grad(&x).eval(),
            ErrorKind::Gradient,
            "compiled call",
        );
        assert_eq!(cells(&y.sum().grad(&result)), [1.0; 3]);
        for detached in [stop_gradient(&result), result.eval()?] {
            assert_eq!(cells(&(detached + &x).sum().grad(&x)), [1.0; 3]);
        }
    }
    Ok(())
}

#[test]
fn a_call_that_is_off_the_path_is_no_error() -> Result<()> {
    let (x, w) = (noise(0, "3"), noise(1, "3"));
    let (squared, first) = (jit(|x: Tensor| square(x)), jit(|(a, b): (Tensor, Tensor)| a + stop_gradient(b)));
    squared.call(w.clone())?;
    let mut state = w.clone();
    jit(|(state, ()): (Tensor, ())| (state * 2, ())).update(&mut state, ())?;
    for constant in [squared.call(x.clone())?, first.call((x.clone(), w.clone()))?, state] {
        assert_eq!(cells(&(&constant * &w).sum().grad(&w)), cells(&constant));
    }
    let inner = jit(move |w: Tensor| (squared.call(w.clone()).unwrap() + &w).sum().grad(&w));
    assert_close(&cells(&inner.call(w.clone())?), &cells(&(2 * w + 1)), 1e-12);
    Ok(())
}

#[test]
fn under_vmap_a_branch_sees_only_the_samples_that_take_it() {
    let w = Tensor::from([1.0f64, 2.0]).with_shape("2");
    let samples = Tensor::from_vec(vec![f64::NAN, 1.0, 3.0, 4.0, f64::INFINITY, 0.0], "3|2");
    let if_finite =
        |x: Tensor| cond(is_finite(&x).all(), || square(einsum("i;i=>", (&w, &x))), || 0.0.into());
    let (by_w, by_samples) = vmap(samples.clone(), if_finite).sum().grad((&w, &samples));
    assert_eq!((cells(&by_w), cells(&by_samples)), (vec![66.0, 88.0], vec![0.0, 0.0, 22.0, 44.0, 0.0, 0.0]));

    // Doubling never brings a negative number to 10.
    let doubled = |x: &Tensor| while_loop(x.clone(), |y| less(y, 10), |y| y * 2);
    let guarded = |x: Tensor| cond(greater(&x, 0), || doubled(&x), || x.clone());
    assert_eq!(cells(&vmap(Tensor::from([3.0, -1.0, 5.0]), guarded)), [12.0, -1.0, 10.0]);
    assert_eq!(cells(&vmap(Tensor::from([-3.0, -1.0]), guarded)), [-3.0, -1.0]);
    let shared = |x: Tensor| cond(greater(&x, 0), || doubled(&(-1.0).into()), || 0.0.into());
    assert_eq!(cells(&vmap(Tensor::from([-3.0]), shared)), [0.0]);
    let rows = Tensor::from_vec(vec![-1.0, -2.0, -1.0, 6.0], "2,2|");
    assert_eq!(cells(&vmap(rows, |row| vmap(row, guarded))), [-1.0, -2.0, -1.0, 12.0]);
}

#[test]
fn what_a_body_does_not_read_is_not_computed() {
    let (large, small) = (noise(0, "4 | 256, 256"), noise(1, "4"));
    let (once, flag) = (exp(&small), greater(small.sum(), f64::NEG_INFINITY));
    let twice = &once * 2;
    let (_, y) = cond(flag, || (once.clone(), small.clone()), || (twice, -&small));
    let (total, ()) = scan(Tensor::from(0.0), (large.clone(), exp(&large), sin(&large)), |sum, (x, _, _)| {
        (sum + x.sum(), ())
    });
    let program = jit(move |()| (y.clone(), total.clone()));
    let (y, total) = program.call(()).unwrap();
    assert_eq!(cells(&y), cells(&small));
    assert_close(&cells(&total), &[cells(&large).iter().sum()], 1e-9);
}
