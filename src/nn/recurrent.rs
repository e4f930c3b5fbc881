//! LSTM and GRU, with the parameters of PyTorch's cells: `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh`.

use crate::prelude::*;

/// An affine map to the `G` gates of a cell.
struct Gates<const G: usize> {
    weight: Tensor,
    bias: Tensor,
}

#[op]
impl<const G: usize> Gates<G> {
    /// The maps from the input and from the hidden state.
    #[track_caller]
    fn pair(p: &Params, _x: &Tensor<"... | i">, _h: &Tensor<"..states.. | n">) -> (Self, Self) {
        let from_input: (Tensor<"i -> {G}*n">, Tensor<"{G}*n">) = (p.param("weight_ih"), p.zeros("bias_ih"));
        let from_state: (Tensor<"n -> {G}*n">, Tensor<"{G}*n">) = (p.param("weight_hh"), p.zeros("bias_hh"));
        [from_input, from_state].map(|(weight, bias)| Self { weight, bias }).into()
    }

    #[track_caller]
    fn of(&self, x: &Tensor) -> Tensor {
        einsum("... | (gate:{G}, n) => ... | gate, n", self.weight.apply(x) + self.bias)
    }

    fn split(gates: &Tensor) -> [Tensor; G] {
        std::array::from_fn(|gate| einsum("... | {gate}, n => ... | n", gates))
    }
}

#[op]
fn lstm_step(from_state: &Gates<4>, input: &Tensor, (h, c): (Tensor, Tensor)) -> (Tensor, Tensor) {
    let [write, keep, new, read] = Gates::split(&(input + from_state.of(&h)));
    let c = sigmoid(keep) * c + sigmoid(write) * tanh(new);
    (sigmoid(read) * tanh(c), c)
}

#[op]
fn gru_step(from_state: &Gates<3>, input: &Tensor, h: Tensor) -> Tensor {
    let [x_reset, x_keep, x_new] = Gates::split(input);
    let [h_reset, h_keep, h_new] = Gates::split(&from_state.of(&h));
    let new = tanh(x_new + sigmoid(x_reset + h_reset) * h_new);
    new + sigmoid(x_keep + h_keep) * (h - new)
}

/// One step of an LSTM, from the state `(h, c)` to the next.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// let (x, zero) = (ones("2 | 3", DType::F32), zeros("2 | 8", DType::F32));
/// let p = Params::init(0, |p| nn::lstm_cell(p, &x, (zero.clone(), zero)))?;
/// assert_eq!(p.param("weight_ih").shape()?.to_string(), "3->32");
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn lstm_cell(
    p: &Params,
    x: &Tensor<"... | i">,
    state: (Tensor<"... | n">, Tensor<"... | n">),
) -> (Tensor<"... | n">, Tensor<"... | n">) {
    let (from_input, from_state) = Gates::pair(p, x, &state.0);
    lstm_step(&from_state, &from_input.of(x), state)
}

/// An LSTM along the leading batch axis of `xs`. As [`scan`] does, it returns the last `(h, c)`, and then `h` at
/// every step. A first state without batch axes serves every sequence, and its size is the hidden size.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// let (xs, zero) = (ones("20, 2 | 3", DType::F32), zeros([8], DType::F32));
/// let model = |p: &Params| nn::lstm(p, &xs, (zero.clone(), zero.clone()));
/// assert_eq!(model(&Params::init(0, model)?).1.shape()?.to_string(), "20,2|8");
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn lstm(
    p: &Params,
    xs: &Tensor<"time, ... | i">,
    state: (Tensor<"..first.. | n">, Tensor<"..first.. | n">),
) -> ((Tensor<"... | n">, Tensor<"... | n">), Tensor<"time, ... | n">) {
    let state: (Tensor<"... | n">, Tensor<"... | n">) = (stretch(state.0), stretch(state.1));
    let (from_input, from_state) = Gates::pair(p, xs, &state.0);
    // The inputs of all steps make one large product, ahead of the loop.
    scan(state, from_input.of(xs), |state, input| {
        let (h, c) = lstm_step(&from_state, &input, state);
        ((h.clone(), c), h)
    })
}

/// One step of a GRU, from the state `h` to the next.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// let (x, h) = (ones("2 | 3", DType::F32), zeros("2 | 8", DType::F32));
/// let p = Params::init(0, |p| nn::gru_cell(p, &x, h))?;
/// assert_eq!(p.param("weight_hh").shape()?.to_string(), "8->24");
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn gru_cell(p: &Params, x: &Tensor<"... | i">, h: Tensor<"... | n">) -> Tensor<"... | n"> {
    let (from_input, from_state) = Gates::pair(p, x, &h);
    gru_step(&from_state, &from_input.of(x), h)
}

/// A GRU along the leading batch axis of `xs`. Returns the last state, and then the state at every step.
/// See [`lstm`] for the first state.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// let (xs, h) = (ones("20, 2 | 3", DType::F32), zeros([8], DType::F32));
/// let p = Params::init(0, |p| nn::gru(p, &xs, h.clone()))?;
/// assert_eq!(nn::gru(&p, &xs, h).1.shape()?.to_string(), "20,2|8");
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn gru(
    p: &Params,
    xs: &Tensor<"time, ... | i">,
    h: Tensor<"..first.. | n">,
) -> (Tensor<"... | n">, Tensor<"time, ... | n">) {
    let h: Tensor<"... | n"> = stretch(h);
    let (from_input, from_state) = Gates::pair(p, xs, &h);
    scan(h, from_input.of(xs), |h, input| {
        let h = gru_step(&from_state, &input, h);
        (h.clone(), h)
    })
}
