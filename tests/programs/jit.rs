use std::sync::{Arc, Mutex};

use einfach::prelude::*;
use einfach::{Error, ErrorKind, Options, Result};

use crate::{assert_close, cells, noise, refused};

#[test]
fn a_trace_is_made_for_each_shape_type_and_static_value() -> Result<()> {
    let scale = jit(|(x, Static(factor)): (Tensor, Static<i32>)| x * factor);
    for (x, factor, expected, traces) in [
        (Tensor::from([1.0f32, 2.0]), 2, vec![2.0, 4.0], 1),
        (Tensor::from([3.0f32, 4.0]), 2, vec![6.0, 8.0], 1),
        (Tensor::from([3.0f32, 4.0]), 3, vec![9.0, 12.0], 2),
        (Tensor::from([3, 4]), 3, vec![9.0, 12.0], 3),
        (Tensor::from([5]), 3, vec![15.0], 4),
        (wrap(ndarray::array![1.0f32, 2.0].slice_move(s![..;-1])), 2, vec![4.0, 2.0], 4),
    ] {
        assert_eq!((cells(&scale.call((x, Static(factor)))?), scale.traces()), (expected, traces));
    }
    Ok(())
}

#[test]
fn the_cache_forgets_what_was_used_longest_ago() -> Result<()> {
    let same = jit(|(x, _): (Tensor, Static<usize>)| x);
    let call = |which| same.call((Tensor::from(1), Static(which))).map(|_| same.traces());
    for which in 1..100 {
        call(0)?;
        call(which)?;
    }
    assert_eq!([call(0)?, call(99)?, call(1)?], [100, 100, 101]);
    Ok(())
}

#[test]
fn a_clone_is_never_changed() -> Result<()> {
    let step = jit(|(state, by): (Tensor, Tensor)| (state + by, ()));
    let mut state = Tensor::from([1.0f32, 2.0]);
    let mut kept = Vec::new();
    for round in 0..6 {
        match round % 3 {
            0 => kept.push(state.clone()),
            1 => kept.push(state.with_shape("_")),
            _ => {}
        }
        step.update(&mut state, Tensor::from(1.0))?;
    }
    assert_eq!(kept.iter().map(|x| cells(x)[0]).collect::<Vec<_>>(), [1.0, 2.0, 4.0, 5.0]);
    assert_eq!(cells(&state), [7.0, 8.0]);
    Ok(())
}

#[test]
fn arguments_and_results_may_repeat() -> Result<()> {
    let constant = Tensor::from([10.0f32]);
    let f = jit(move |(a, b): (Tensor, Tensor)| {
        let sum = &a + &b;
        [a, sum.clone(), sum, b * 3.0, constant.clone()]
    });
    let x = Tensor::from([1.0f32]);
    assert_eq!(f.call((x.clone(), x))?.each_ref().map(|x| cells(x)[0]), [1.0, 2.0, 2.0, 3.0, 10.0]);

    let swap = jit(|((a, b), ()): ((Tensor, Tensor), ())| ((&b + 1.0, a * 2.0), ()));
    let mut pair = (Tensor::from([1.0f32]), Tensor::from([5.0f32]));
    (0..3).try_for_each(|_| swap.update(&mut pair, ()))?;
    assert_eq!([cells(&pair.0), cells(&pair.1)], [[13.0], [6.0]]);
    Ok(())
}

#[test]
fn an_error_leaves_the_state_as_it_was() -> Result<()> {
    let step = jit(|(state, x): (Tensor, Tensor)| (state + x, ()));
    let mut state = Tensor::from([1.0f32, 2.0]);
    refused(step.update(&mut state, Tensor::from([1.0f32, 2.0, 3.0])), ErrorKind::Shape, "do not broadcast");
    refused(
        step.update(&mut state, Error::new(ErrorKind::File, "no batch").into()),
        ErrorKind::File,
        "no batch",
    );

    let huge = jit(|(state, ()): (Tensor, ())| (&state + 1.0, einsum("i=>i,j:70368744177664", state)));
    refused(huge.update(&mut state, ()), ErrorKind::Limit, "out of memory");
    assert_eq!(cells(&state), [1.0, 2.0]);
    Ok(())
}

#[test]
fn shapes_can_be_read_while_tracing_but_values_cannot() -> Result<()> {
    let seen = Arc::new(Mutex::new(None));
    let notes = Arc::clone(&seen);
    let f = jit(move |x: Tensor| {
        let doubled = &x * 2.0;
        assert_eq!(doubled.shape().unwrap(), "2");
        assert_eq!(sqrt(4.0).item::<f32>().unwrap(), 2.0);
        let error = refused(doubled.to_vec::<f32>(), ErrorKind::Tracing, "being traced");
        assert_eq!(error.location().line(), line!() - 1);
        *notes.lock().unwrap() = Some(doubled.clone());
        doubled
    });
    assert_eq!(cells(&f.call(Tensor::from([1.0f32, 2.0]))?), [2.0, 4.0]);
    let escaped = seen.lock().unwrap().take().unwrap();
    refused(escaped.eval(), ErrorKind::Tracing, "outside that function");
    Ok(())
}

#[test]
fn a_nested_call_becomes_part_of_the_outer_trace() -> Result<()> {
    let cube = Arc::new(jit(|x: Tensor| &x * &x * &x));
    let inner = Arc::clone(&cube);
    let slope = jit(move |x: Tensor| inner.call(x.clone()).unwrap().grad(&x));
    assert_eq!(slope.call(Tensor::from(2.0))?.item::<f32>()?, 12.0);
    assert_eq!(cube.traces(), 0);

    let capturing = jit(|x: Tensor| jit(move |y: Tensor| &x * y).call(Tensor::from(3.0)).unwrap());
    assert_eq!(capturing.call(Tensor::from(2.0))?.item::<f32>()?, 6.0);
    assert_eq!(cells(&vmap(Tensor::from([1.0f32, 2.0]), |x| cube.call(x).unwrap())), [1.0, 8.0]);
    Ok(())
}

#[test]
fn threads_share_one_function() {
    let w = noise(0, "16 -> 16");
    let weights = w.clone();
    let layer = jit(move |x: Tensor| softmax("... | v", weights.apply(tanh(weights.apply(x)))));
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (layer, w) = (&layer, &w);
            scope.spawn(move || {
                let x = noise(seed, &format!("{} | 16", 1 + seed % 2));
                let expected = cells(&softmax("... | v", w.apply(tanh(w.apply(&x)))));
                (0..200)
                    .for_each(|_| assert_close(&cells(&layer.call(x.clone()).unwrap()), &expected, 1e-12));
            });
        }
    });
}

#[test]
fn options_change_no_result() -> Result<()> {
    let x = noise(1, "40, 30");
    let function = || jit(|x: Tensor| einsum("ij;kj=>ik", (&x, relu(&x) + 1.0)));
    let expected = cells(&function().call(x.clone())?);
    let plain = function().with_options(Options::new().optimize(false).threads(3));
    assert_close(&cells(&plain.call(x.clone())?), &expected, 1e-12);
    refused(
        function().with_options(Options::new().threads(0)).call(x),
        ErrorKind::Argument,
        "at least 1 thread",
    );
    Ok(())
}

#[test]
fn what_a_function_captures_is_computed_once() -> Result<()> {
    for shaped in [Tensor::from([1.0f32, 2.0]), Tensor::from([1.0f32, 2.0]).with_shape("2")] {
        let runs = Arc::new(Mutex::new(0));
        let counter = Arc::clone(&runs);
        let counted = move |x| Ok(x).inspect(|_| *counter.lock().unwrap() += 1);
        let captured = host_function("count", shaped.clone(), &shaped, counted) * 2.0;
        let slope = jit(move |w: Tensor| (&w * &captured).sum().grad(&w));
        for _ in 0..3 {
            assert_eq!(cells(&slope.call(Tensor::from([0.0f32; 2]))?), [2.0, 4.0]);
        }
        assert_eq!(*runs.lock().unwrap(), 1);
    }

    let w = Tensor::from([3.0f32]).with_shape("1");
    let squared = square(&w);
    let by_captured = jit(move |x: Tensor| (x * &squared).sum().grad(&w));
    assert_eq!(cells(&by_captured.call(Tensor::from([10.0f32]))?), [60.0]);
    Ok(())
}

#[test]
fn a_captured_tensor_may_have_been_read_whatever_made_it() -> Result<()> {
    let x = Tensor::from([1.0f32, 2.0]).with_shape("2");
    let declared = tensor!({
        let declared: Tensor<"n"> = x.clone();
        declared
    });
    let captured = [declared, checkpoint(|| &x * 2.0), x.sum().jacobian(&x).with_shape("_")];
    assert_eq!(captured.iter().flat_map(cells).collect::<Vec<_>>(), [1.0, 2.0, 2.0, 4.0, 1.0, 1.0]);
    let sum = jit(move |start: Tensor| captured.iter().fold(start, |sum, part| sum + part));
    assert_eq!(cells(&sum.call(0.0.into())?), [4.0, 7.0]);
    assert!(sum.program(&0.0.into())?.graphviz().contains("data"));
    Ok(())
}

#[test]
fn a_function_keeps_the_traces_that_were_used_last_until_they_are_cleared() {
    let total =
        jit(|(x, _): (Tensor, Static<i32>)| x.sum()).with_options(einfach::Options::new().cache_capacity(2));
    let traces_after = |length: i32| {
        let ones = Tensor::from(vec![1; length as usize]);
        assert_eq!(total.call((ones, Static(length))).unwrap().item::<i32>().unwrap(), length);
        total.traces()
    };
    assert_eq!([2, 3, 2, 4, 2, 3].map(traces_after), [1, 2, 2, 3, 3, 4]);
    total.clear_cache();
    assert_eq!([3, 3].map(traces_after), [5, 5]);
}

#[test]
fn each_result_has_the_form_of_its_own_trace_while_threads_evict_the_others() {
    let witness = Arc::new(0);
    let in_result = Static(Arc::clone(&witness));
    let multiples = jit(move |(x, Static(count)): (Tensor, Static<i32>)| {
        (Vec::from_iter((0..count).map(|factor| &x * factor)), Static(count), in_result.clone())
    });
    let multiples = multiples.with_options(Options::new().cache_capacity(2));
    let ask = |first: i32| {
        for count in (first..first + 40).map(|round| 1 + round * round % 7) {
            let (results, Static(said), _) = multiples.call((Tensor::from([3]), Static(count))).unwrap();
            let found = Vec::from_iter(results.iter().map(|it| it.item::<i32>().unwrap()));
            assert_eq!((found, said), (Vec::from_iter((0..count).map(|factor| 3 * factor)), count));
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|first| drop(scope.spawn(move || ask(first)))));
    multiples.clear_cache();
    assert_eq!(Arc::strong_count(&witness), 2, "only the function still holds it");
}
