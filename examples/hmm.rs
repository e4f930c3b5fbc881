//! A hidden Markov model learns that a casino sometimes swaps its die for a loaded one.
//!
//! One recurrence gives the likelihood in the log semiring, and the score of the best path in the tropical one.
//! The gradient of that score is the path, so there is no backtracking to write.

use clap::Parser;
use einfach::prelude::*;
use indicatif::ProgressIterator;

/// Fits a hidden Markov model to rolls of two dice, and tells which die made each roll.
#[derive(Parser)]
struct Arguments {
    /// `cpu` or `vulkan`
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// Steps of gradient descent
    #[arg(long, default_value_t = 200)]
    steps: usize,
}

/// The log-probabilities of each next state, and of each face, in each state.
#[derive(Clone, Tree)]
struct Hmm {
    transition: Tensor,
    emission: Tensor,
}

#[op]
impl Hmm {
    /// Makes each row sum to one, so that training may move its cells freely.
    fn normalized(&self) -> Self {
        self.map(|scores| log_softmax("..., to", scores))
    }

    /// The states and the faces of 64 games of 200 rolls, each `t, b |`.
    fn play(&self, key: Key, device: &Device) -> (Tensor, Tensor) {
        let start = zeros("64 |", DType::I64).to(device);
        let (_, rolls) = scan(start, range(200).rebatch().to(device), |state, time| {
            let (first, second) = key.fold_in(time).split();
            let draw =
                |key, table, state| categorical("... | s", key, take("[s], to; b | => b | to", table, state));
            let state = draw(first, &self.transition, state);
            (state.clone(), (state.clone(), draw(second, &self.emission, state)))
        });
        rolls
    }

    /// How well each state explains each roll.
    fn evidence(&self, faces: &Tensor<"t, b |">) -> Tensor<"t, b | s"> {
        take("s, [f]; t, b | => t, b | s", self.emission, faces)
    }

    /// Folds all paths into one score for each game, in the semiring of `product`.
    fn forward(
        &self,
        evidence: &Tensor<"t, b | s">,
        product: fn(&'static str, Vec<Tensor>) -> Tensor,
    ) -> Tensor {
        let start: Tensor<"b | s"> = stretch(-log(dim(s))).cast(DType::F32);
        let (last, ()) = scan(start, evidence.clone(), |scores, evidence| {
            (product("b|i; ij => b|j", vec![scores, self.transition.clone()]) + evidence, ())
        });
        product("b|s => b|", vec![last])
    }
}

#[op]
fn main() -> einfach::Result<()> {
    let Arguments { device, steps } = Arguments::parse();
    let casino = Hmm {
        transition: log([[0.95, 0.05], [0.1, 0.9]]),
        emission: log([[1.0, 1.0, 1.0, 1.0, 1.0, 1.0], [1.0, 1.0, 1.0, 1.0, 1.0, 15.0]]),
    };
    let (dice, faces) = casino.to(&device).normalized().play(Key::new(0).to(&device), &device).eval()?;

    // The first guess only breaks the symmetry: the second die is the one that favours a six.
    let guess =
        Hmm { transition: eye(2, DType::F32), emission: tensor!([[0.0; 6], [0.0, 0.0, 0.0, 0.0, 0.0, 1.0]]) };
    let mut state = (Adam::new(&guess, 0.1), guess).to(&device);
    let step = jit(|((opt, scores), faces): ((Adam, Hmm), Tensor)| {
        let hmm = scores.normalized();
        let grads = (-hmm.forward(&hmm.evidence(&faces), log_einsum).mean()).grad(&scores);
        (opt.update(scores, &grads), ())
    });
    for _ in (0..steps).progress() {
        step.update(&mut state, faces.clone())?;
    }

    let hmm = state.1.normalized();
    println!("next die: {:.2}\nfaces: {:.2}", exp(hmm.transition), exp(hmm.emission));
    let evidence = hmm.evidence(&faces);
    let path = argmax("... | s", hmm.forward(&evidence, tropical_first).sum().grad(&evidence)).eval()?;
    for (title, rows, symbols) in
        [("rolls", &faces, "123456"), ("loaded", &dice, ".L"), ("guessed", &path, ".L")]
    {
        let game = rows.slice(s![..70, 0]).to_vec::<i64>()?;
        println!(
            "{title:8}{}",
            String::from_iter(game.iter().filter_map(|&at| symbols.chars().nth(at as usize)))
        );
    }
    println!("right die {:.3}", (path == dice).cast(DType::F32).mean().item::<f32>()?);
    Ok(())
}
