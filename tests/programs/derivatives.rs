use einfach::prelude::*;
use einfach::{ErrorKind, Result, f16};

use crate::{assert_close, assert_gradient, cells, differences, noise, refused};

#[test]
fn a_gradient_is_a_tree_like_its_targets() -> Result<()> {
    let (half, unused, count) = (Tensor::from([f16::ONE; 2]), noise(0, "2 | 3"), Tensor::from([1, 2]));
    let gradients = (half.cast(DType::F32) * &count).sum().grad((&half, &unused, &count)).eval()?;
    assert_eq!(gradients.0.to_vec::<f16>()?, [1.0, 2.0].map(f16::from_f32));
    assert_eq!((gradients.1.shape()?, gradients.1.to_vec::<f64>()?), (unused.shape()?, vec![0.0; 6]));
    assert_eq!(gradients.2.to_vec::<i32>()?, [0, 0]);
    Ok(())
}

#[test]
fn targets_may_be_intermediates_and_may_repeat() {
    let x = Tensor::from(3.0);
    let (y, twin) = (&x * &x, &x * &x);
    let z = &y * &x + twin;
    assert_eq!(z.grad((&x, &y, &y)).tensors().iter().flat_map(cells).collect::<Vec<_>>(), [33.0, 3.0, 3.0]);
    assert_eq!(cells(&(&x * 2.0).grad(&x).grad(&x)), [0.0]);
    assert_eq!(cells(&stop_gradient(&x).grad(&x)), [0.0]);
}

#[test]
fn gradients_that_do_not_exist_are_errors() {
    let (x, n) = (noise(0, "2"), Tensor::from([1, 2]));
    refused(x.grad(&x).eval(), ErrorKind::Shape, "takes a scalar");
    refused(n.sum().grad(&n).eval(), ErrorKind::Type, "takes a float");
    refused((&x * &n).sum().grad(&n).eval(), ErrorKind::Gradient, "no target is a float");
    refused(x.sum().grad(&noise(1, "2")).eval(), ErrorKind::Gradient, "does not depend on any target");
    refused(x.vjp(&x, &noise(1, "3")).eval(), ErrorKind::Shape, "a cotangent must have the shape");
    refused(x.jvp(&x, &noise(1, "3")).eval(), ErrorKind::Shape, "a tangent must have the shape");
}

fn curved(x: &Tensor) -> Tensor {
    softmax("b | v", noise(9, "3 -> 4").apply(sin(x) * x))
}

#[test]
fn jacobians_and_their_products_match_finite_differences() -> Result<()> {
    let (x, tangent, cotangent) = (noise(0, "2 | 3"), noise(1, "2 | 3"), noise(2, "2 | 4"));
    let (y, rows) = (curved(&x), differences(&x, curved));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let columns: Vec<Vec<f64>> = (0..8).map(|cell| rows.iter().map(|row| row[cell]).collect()).collect();

    assert_eq!(y.jacobian(&x).shape()?, "2|2,3->4");
    assert_close(&cells(&y.jacobian(&x)), &columns.concat(), 1e-7);
    let pulled: Vec<f64> = rows.iter().map(|row| dot(row, &cells(&cotangent))).collect();
    assert_close(&cells(&y.vjp(&x, &cotangent)), &pulled, 1e-7);
    let pushed: Vec<f64> = columns.iter().map(|column| dot(column, &cells(&tangent))).collect();
    assert_close(&cells(&y.jvp(&x, &tangent)), &pushed, 1e-7);
    Ok(())
}

#[test]
fn a_hessian_matches_finite_differences() -> Result<()> {
    let x = noise(0, "2 | 3");
    let plain = |x: &Tensor| square(curved(x)).sum();
    let scanned = |x: &Tensor| scan(noise(1, "3"), x.clone(), |h, x| (tanh(h * x + 0.5), ())).0.sum();
    for f in [&plain as &dyn Fn(&Tensor) -> Tensor, &scanned] {
        assert_gradient(&x, f);
        assert_close(&cells(&f(&x).hessian(&x)), &differences(&x, |x| f(x).grad(x)).concat(), 1e-7);
    }
    assert_eq!(cells(&x.sum().hessian(&x)), [0.0; 36]);
    Ok(())
}

#[test]
fn per_sample_gradients_match_a_loop() -> Result<()> {
    let weights = (noise(0, "4 -> 5"), noise(1, "5 -> 3"));
    // Made outside the mapped function, and still on the way from a target to the loss.
    let scaled = tanh(&weights.0) * 2.0;
    let loss = |x: &Tensor, label: &Tensor| cross_entropy(weights.1.apply(gelu(scaled.apply(x))), label);
    let (xs, labels) = (noise(2, "6 | 4"), Tensor::from([0, 2, 1, 1, 0, 2]));

    let together = vmap((xs.clone(), labels.clone()), |(x, label)| loss(&x, &label).grad(&weights)).eval()?;
    assert_eq!(together.0.shape()?, "6|4->5");
    let one = |sample: usize| {
        let x = einsum(format!("{sample} | d, => d"), &xs);
        loss(&x, &Tensor::from(labels.to_vec::<i32>().unwrap()[sample])).grad(&weights)
    };
    let apart: Vec<_> = (0..6).map(one).collect();
    assert_close(
        &cells(&together.0),
        &apart.iter().flat_map(|pair| cells(&pair.0)).collect::<Vec<_>>(),
        1e-12,
    );
    assert_close(
        &cells(&together.1),
        &apart.iter().flat_map(|pair| cells(&pair.1)).collect::<Vec<_>>(),
        1e-12,
    );
    Ok(())
}

#[test]
fn vmap_nests_and_is_differentiable() {
    let (a, b) = (noise(0, "3 | 2"), noise(1, "4 | 2"));
    let distances = |a: &Tensor| vmap(a.clone(), |a| vmap(b.clone(), |b| square(&a - b).sum()));
    assert_close(
        &cells(&distances(&a)),
        &cells(&einmap("i|d; j|d => ij|", (&a, &b), |a, b| square(a - b))),
        1e-12,
    );
    assert_gradient(&a, |a| sqrt(distances(a)).sum());
    assert_eq!(cells(&vmap(a, |_| Tensor::from(7))), [7.0; 3]);
}

#[test]
fn a_checkpoint_keeps_the_gradient_and_saves_memory() -> Result<()> {
    let w = noise(0, "32 -> 32") * 0.2;
    let gradient = |recompute: bool| {
        jit(move |(w, x): (Tensor, Tensor)| {
            let block = |x: &Tensor| (0..6).fold(x.clone(), |x, _| tanh(w.apply(x)));
            let y = (0..6).fold(x, |x, _| if recompute { checkpoint(|| block(&x)) } else { block(&x) });
            y.sum().grad(&w)
        })
    };
    let arguments = (w, noise(1, "256 | 32")).eval()?;
    assert_close(
        &cells(&gradient(true).call(arguments.clone())?),
        &cells(&gradient(false).call(arguments.clone())?),
        1e-10,
    );
    let [small, large] =
        [true, false].map(|recompute| gradient(recompute).program(&arguments).unwrap().workspace_size());
    assert!(2 * small < large, "{small} bytes against {large}");
    Ok(())
}

#[test]
fn a_custom_gradient_serves_a_host_function_and_differentiates_again() -> Result<()> {
    let host_exp = |x: &Tensor| {
        let on_host = |x: Tensor| {
            host_function("exp", x.clone(), &x, |x| Ok(x.to_array::<f64>()?.mapv(f64::exp).into()))
        };
        custom_gradient(x.clone(), on_host, |_, y, dy| y * dy)
    };
    let x = noise(0, "3");
    assert_gradient(&x, |x| sin(host_exp(x)).sum());
    assert_gradient(&x, |x| square(sin(host_exp(x)).sum().grad(x)).sum());
    assert_close(&cells(&host_exp(&x).jvp(&x, &x)), &cells(&(exp(&x) * &x)), 1e-12);

    let scale = noise(1, "3");
    let y = custom_gradient(x.clone(), |x| x * &scale, |_, _, dy| dy * 7.0).sum();
    assert_eq!((cells(&y.grad(&x)), cells(&y.grad(&scale))), (vec![7.0; 3], cells(&x)));
    refused(custom_gradient(x, |x| x, |_, _, dy| dy.sum()).eval(), ErrorKind::Shape, "must have one shape");
    Ok(())
}

#[test]
fn a_block_of_a_hessian_sees_every_path_of_the_inner_gradient() {
    let (a, b) = (noise(0, "2"), noise(1, "2"));
    let by_a = |b: &Tensor| (exp(sin(&a) * b) * &a).sum().grad((&a, b)).0;
    assert_close(&cells(&by_a(&b).jacobian(&b)), &differences(&b, by_a).concat(), 1e-7);
}
