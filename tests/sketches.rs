//! Models as the book writes them, with shapes that nobody states.

use einfach::prelude::*;

#[op]
fn mlp(p: &Params, x: &Tensor, hidden: usize) -> Tensor<"... | 10"> {
    let b1: Tensor<"{hidden}"> = p.zeros("b1");
    let h = relu(p.param("w1").apply(x) + b1);
    p.param("w2").apply(h) + p.zeros("b2")
}

#[op]
fn conv_pool(p: &Params, x: &Tensor, n: usize) -> Tensor {
    let y = einsum("... | y=+u:3, x=+v:3, i; u, v, i -> o:{n} => ... | y, x, o", x, p.param("kernel"));
    einmax("... | 2*y+u:2, 2*x+v:2, c => ... | y, x, c", relu(y))
}

#[op]
fn attention(
    q: &Tensor<"..., s | h, d">,
    k: &Tensor<"..., t | h, d">,
    v: &Tensor<"..., t | h, e">,
) -> Tensor<"..., s | h, e"> {
    let scores = einsum("..., s | h, d; ..., t | h, d => ..., s | t -> h", q, k) / sqrt(dim(d));
    let weights = softmax("... | t -> ...", scores);
    einsum("..., s | t -> h; ..., t | h, e => ..., s | h, e", weights, v)
}

fn shapes(params: &Params) -> Vec<String> {
    params.named_tensors().iter().map(|(name, x)| format!("{name} {}", x.shape().unwrap())).collect()
}

fn random(seed: u64, shape: &str) -> Tensor {
    normal(Key::new(seed), shape, DType::F32).eval().unwrap()
}

#[test]
fn first_program() -> einfach::Result<()> {
    let a = tensor!([[1.0, 2.0], [3.0, 4.0]]);
    let b = Tensor::from(ndarray::array![[5.0f32, 6.0], [7.0, 8.0]]);
    let c = tensor!(einsum("ij;jk=>ik", a, b) + 1.0);
    let da = tensor!(einmax("ij=>", c)).grad(&a);
    let (c, da) = (c, da).eval()?;
    assert_eq!(c.to_vec::<f32>()?, [20.0, 23.0, 44.0, 51.0]);
    assert_eq!(da.to_vec::<f32>()?, [0.0, 0.0, 6.0, 8.0]);
    Ok(())
}

#[test]
fn a_perceptron_finds_its_shapes_and_learns() -> einfach::Result<()> {
    let (x, y) = (random(0, "4 | 6"), tensor!([3, 1, 4, 9]).rebatch());
    let batches = vec![(x.clone(), y); 150];
    let mut losses = Vec::new();

    let params = Params::init(0, |p| mlp(p, &x, 128))?;
    assert_eq!(shapes(&params), ["b1 128", "b2 10", "w1 6->128", "w2 128->10"]);
    let mut state = (AdamW::new(&params, 1e-3), params);
    let step = jit(|((opt, params), (x, y)): ((AdamW, Params), (Tensor, Tensor))| {
        let loss = cross_entropy(mlp(&params, &x, 128), &y);
        let grads = loss.grad(&params);
        (opt.update(params, &grads), loss)
    });
    for batch in batches {
        let loss = step.update(&mut state, batch)?;
        losses.push(loss.item::<f32>()?);
    }

    assert!(losses[149] < 0.1 * losses[0], "{losses:?}");
    assert_eq!(argmax("... | c", mlp(&state.1, &x, 128)).to_vec::<i64>()?, [3, 1, 4, 9]);
    Ok(())
}

#[test]
fn convolution_and_pooling_match_loops() -> einfach::Result<()> {
    let x = random(1, "2 | 4, 6, 3");
    let params = Params::init(0, |p| conv_pool(p, &x, 5))?;
    assert_eq!(shapes(&params), ["kernel 3,3,3->5"]);
    let found = conv_pool(&params, &x, 5).to_array::<f32>()?;
    let (image, kernel) = (x.to_array::<f32>()?, params.param("kernel").to_array::<f32>()?);
    let convolved = |b, y: usize, x: usize, o| -> f32 {
        let term = |(u, v, i): (usize, usize, usize)| {
            Some(image.get([b, (y + u).checked_sub(1)?, (x + v).checked_sub(1)?, i])? * kernel[[o, u, v, i]])
        };
        ndarray::indices((3, 3, 3)).into_iter().filter_map(term).sum()
    };
    assert_eq!(found.shape(), [2, 2, 3, 5]);
    for (b, y, x, o) in ndarray::indices((2, 2, 3, 5)) {
        let window = (0..4).map(|cell| convolved(b, 2 * y + cell / 2, 2 * x + cell % 2, o));
        assert!((found[[b, y, x, o]] - window.fold(0.0, f32::max)).abs() < 1e-5);
    }
    Ok(())
}

#[test]
fn attention_matches_loops() -> einfach::Result<()> {
    let inputs = [random(2, "2, 3 | 2, 4"), random(3, "2, 5 | 2, 4"), random(4, "2, 5 | 2, 3")];
    let found = attention(&inputs[0], &inputs[1], &inputs[2]).to_array::<f32>()?;
    let [q, k, v] = inputs.map(|x| x.to_array::<f32>().unwrap());
    assert_eq!(found.shape(), [2, 3, 2, 3]);
    for (b, s, h, e) in ndarray::indices((2, 3, 2, 3)) {
        let weight = |t| ((0..4).map(|d| q[[b, s, h, d]] * k[[b, t, h, d]]).sum::<f32>() / 2.0).exp();
        let mixed =
            (0..5).map(|t| weight(t) * v[[b, t, h, e]]).sum::<f32>() / (0..5).map(weight).sum::<f32>();
        assert!((found[[b, s, h, e]] - mixed).abs() < 1e-5);
    }
    Ok(())
}
