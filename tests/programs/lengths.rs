//! A `jit` function that sees many lengths compiles a few programs, and gives what each length gives on its own.

use einfach::nn;

use super::*;

type Function = fn(&Tensor) -> Tensor;

const LENGTHS: [usize; 14] = [5, 6, 7, 8, 9, 13, 31, 64, 2, 100, 130, 17, 1, 12];

/// Calls `function` on `[2, length | 4]`, and gives how often it was traced and for how many programs.
#[track_caller]
fn compare(name: &str, function: Function) -> (usize, usize) {
    let compiled = jit(move |x: Tensor| function(&x));
    for length in LENGTHS {
        let x = noise(length as u64, &format!("2, {length} | 4"));
        let (found, expected) = (compiled.call(x.clone()).unwrap(), function(&x));
        assert_eq!(found.shape().unwrap(), expected.shape().unwrap(), "{name} of {length}");
        let tolerance = if found.dtype().unwrap() == DType::F64 { 1e-9 } else { 1e-2 };
        let is_close = |(a, b): (f64, f64)| (a - b).abs() <= tolerance * (1.0 + b.abs());
        assert!(
            cells(&found).into_iter().zip(cells(&expected)).all(is_close),
            "{name} of {length}: {found} {expected}"
        );
    }
    (compiled.traces(), compiled.programs())
}

#[op]
fn attention(x: &Tensor<"b, s | d">) -> Tensor {
    let scores = einsum("b, s | d; b, t | d => b, s | t", x, sin(x)) / sqrt(dim(d));
    einsum(
        "b, s | t; b, t | d => b, s | d",
        softmax("... | t", tril("_, s | t", scores, f64::NEG_INFINITY)),
        x,
    )
}

#[op]
fn scaled_by_length(x: &Tensor<"b, s | d">) -> Tensor {
    x * dim(s) / sqrt(dim(s) + 1)
}

fn recurrence(x: &Tensor) -> Tensor {
    let steps = einsum("b, s | d => s, b | d", x);
    let (last, all) = scan(zeros("2 | 4", DType::F64), steps, |h, x| (tanh(&h + &x), sin(h * x)));
    all + last
}

fn slope(function: Function, x: &Tensor) -> Tensor {
    sin(function(x)).sum().grad(x)
}

#[test]
fn functions_that_never_ask_for_a_length_are_traced_a_few_times() {
    let functions: [(&str, Function); 16] = [
        ("pointwise", |x| exp(x) + 1.0),
        ("mean", |x| mean("b, s | d => b | d", x)),
        ("maximum", |x| einmax("b, s | d => d", -abs(x))),
        ("variance", |x| variance("b, s | d => b | d", x)),
        ("attention", attention),
        ("attention's gradient", |x| slope(attention, x)),
        ("dim", scaled_by_length),
        ("recurrence", recurrence),
        ("recurrence's gradient", |x| slope(recurrence, x)),
        ("window", |x| einsum("b, s=+k | d; k => b, s | d", (x, Tensor::from([1.0, 2.0, 3.0])))),
        ("last", |x| x.slice(s![.., -1, ..])),
        ("last's gradient", |x| slope(|x| x.slice(s![.., -1, ..]), x)),
        ("reversed", |x| slope(|x| x.slice(s![.., ..;-1, ..]) * x, x)),
        ("running sum", |x| slope(|x| cumsum("_, s | _", x), x)),
        ("half", |x| mean("b, s | d => b | d", square(x.cast(DType::BF16)))),
        ("noise", |x| x + normal(Key::new(1), .., DType::F64)),
    ];
    for (name, function) in functions {
        let (traces, programs) = compare(name, function);
        assert!(traces <= 7 && programs <= 7, "{name}: {traces} traces and {programs} programs");
    }
}

#[test]
fn other_functions_share_programs_too() {
    let functions: [(&str, Function); 12] = [
        ("asked", |x| x / (x.shape().unwrap().dims()[1] as f64).sqrt()),
        ("ranged", |x| einsum("b, s | d; s => b | d", (x, range(x.shape().unwrap().dims()[1])))),
        ("data", |x| {
            einsum("b, s | d; s => b | d", (x, Tensor::from(vec![0.5; x.shape().unwrap().dims()[1]])))
        }),
        ("joined", |x| slope(|x| concat("b, s | d; b, t | d => b, s^t | d", (x, exp(x))), x)),
        ("flattened", |x| slope(|x| cumsum("s | _", x.reshape("_ | 4")), x)),
        ("sorted", |x| slope(|x| sort("_, s | _", x) * x, x)),
        ("best", |x| top_k("_, s | _", -abs(x), 1).0),
        ("argmax", |x| argmax("_, s | _", -abs(x))),
        ("loss", |x| cross_entropy(x, argmin("... | d", x)).grad(x)),
        ("taken", |x| slope(|x| take("b, [s] | d; b | d => b | d", x, argmax("_, s | _", x)), x)),
        ("branch", |x| cond(greater(x.sum(), 0.0), || x * 2.0, || softmax("_, s | _", x))),
        ("loop", |x| while_loop(x.clone(), |x| greater(abs(x).max(), 0.1), |x| x * 0.5)),
    ];
    for (name, function) in functions {
        let (_, programs) = compare(name, function);
        assert!(programs <= 8, "{name}: {programs} programs");
    }
}

#[test]
fn what_a_function_is_told_of_a_shape_is_never_guessed() {
    compare("a quotient", |x| x * x.slice(s![.., ..;10, ..]).shape().unwrap().dims()[1] as f64);
    compare("a threshold", |x| if x.shape().unwrap().dims()[1] > 20 { x + 1.0 } else { x - 1.0 });
    compare("another thread", |x| {
        x + std::thread::scope(|scope| scope.spawn(|| x.shape().unwrap().dims()[1] / 10).join().unwrap())
            as f64
    });
    compare("an error", |x| if x.slice(s![.., 11, ..]).dtype().is_ok() { x + 1.0 } else { x - 1.0 });
}

#[test]
fn a_length_that_does_not_fit_is_still_an_error() {
    let table = noise(0, "20");
    let placed = jit(move |x: Tensor| {
        take("[v]; s => s", &table, offsets().shaped_like(&x, "each cell has a position")) + x
    });
    let picked = jit(|(x, at): (Tensor, Tensor)| take("[s]; => ", x, at));
    for length in 3..=20 {
        let x = noise(1, &length.to_string());
        assert_eq!(cells(&placed.call(x.clone()).unwrap()).len(), length);
        let words = format!("{length}");
        refused(picked.call((x, Tensor::from(length as i32))), ErrorKind::Argument, &words);
    }
    refused(placed.call(noise(1, "21")), ErrorKind::Argument, "20");
    assert!(placed.programs() <= 4 && picked.programs() <= 4);
}

#[test]
fn a_model_trains_alike_on_batches_of_any_size_and_length() {
    let model = |p: &Params, x: &Tensor| {
        let layer = nn::Attention::new(8, 2).mask(nn::Mask::causal());
        let x = nn::embedding(&p.scope("embed"), x, 11, 8);
        nn::linear(
            &p.scope("out"),
            &nn::self_attention(&p.scope("attend"), &nn::layer_norm(p, &x, 1e-5), &layer),
            11,
        )
    };
    let step = move |(p, tokens): (Params, Tensor)| {
        let loss = cross_entropy(model(&p, &tokens), &tokens);
        let gradients = loss.grad(&p);
        (p.zip(&gradients, |p, g| p - 0.1 * g), loss)
    };
    let tokens = |step: u64| {
        randint(Key::new(step), format!("{}, {} |", 2 + step % 5, 3 + step * 7 % 11), 0..11, DType::I32)
    };
    let mut plain = Params::init(0, |p| model(p, &tokens(0))).unwrap();
    let (compiled, mut state) = (jit(step), plain.clone());
    for number in 0..12 {
        let (loss, expected);
        (plain, expected) = step((plain, tokens(number))).eval().unwrap();
        loss = compiled.update(&mut state, tokens(number)).unwrap();
        assert_close(&cells(&loss), &cells(&expected), 1e-4);
    }
    assert!(compiled.programs() <= 6, "{}", compiled.programs());
    let before = state.clone();
    refused(compiled.update(&mut state, tokens(3) + 11), ErrorKind::Argument, "11");
    assert_eq!(
        Vec::from_iter(state.tensors().iter().map(cells)),
        Vec::from_iter(before.tensors().iter().map(cells))
    );
}

#[test]
fn a_length_that_keeps_coming_gets_a_program_of_its_own() {
    let doubled = jit(|x: Tensor| x * 2.0);
    let programs_after = |length: usize, calls: usize| {
        let x = noise(0, &length.to_string());
        let expected = Vec::from_iter(cells(&x).iter().map(|cell| cell * 2.0));
        (0..calls).for_each(|_| assert_eq!(cells(&doubled.call(x.clone()).unwrap()), expected));
        doubled.programs()
    };
    assert_eq!([3, 4, 5, 6, 7].map(|length| programs_after(length, 2)), [1, 2, 3, 3, 3]);
    assert_eq!([programs_after(6, 200), programs_after(6, 200)], [4, 4]);
}

#[test]
fn lengths_that_are_not_shared_keep_their_own_bits() {
    let total = jit(|x: Tensor| x.sum()).with_options(einfach::Options::new().share_lengths(false));
    for length in 1000..1010 {
        let x = noise(0, &length.to_string());
        assert_eq!(cells(&total.call(x.clone()).unwrap()), cells(&x.sum()));
    }
    assert_eq!(total.programs(), 10);
}
