//! Recurrent layers. Each direction is a `scan`, whose inputs are projected for all steps at once.

use einfach::Result;
use einfach::prelude::*;

use super::Rule::Several;
use super::indexing::reversed_sequences;
use super::pointwise::softsign;
use super::{Operator, operator};
use crate::array::*;
use crate::error::ensure;
use crate::graph::call::Call;

const ATTRIBUTES: &str = "clip hidden_size direction=forward|reverse|bidirectional layout=0|1 input_forget=0 \
    linear_before_reset activations=Sigmoid|Tanh|Relu|Softsign|Softplus";

pub const OPERATORS: &[Operator] = &[
    operator("RNN", ATTRIBUTES, Several(|n| layer(n, 1, &["Tanh"], plain))),
    operator("GRU", ATTRIBUTES, Several(|n| layer(n, 3, &["Sigmoid", "Tanh"], gru))),
    operator("LSTM", ATTRIBUTES, Several(|n| layer(n, 4, &["Sigmoid", "Tanh", "Tanh"], lstm))),
];

/// The weights and settings of one direction.
struct Cell<'a> {
    /// `gate, output, input`, and `gate, output`.
    recurrent: Tensor,
    bias: Tensor,
    peepholes: Option<Tensor>,
    activations: &'a [&'a str],
    clip: Option<f64>,
    resets_last: bool,
}

/// From the projected input, `gate, batch, hidden`, and the state to the next state.
type Step = fn(&Cell, &Tensor, &[Tensor]) -> Vec<Tensor>;

fn gate(all: &Tensor, number: usize) -> Tensor {
    einsum(format!("{number}, ... => ..."), all)
}

impl Cell<'_> {
    fn project(&self, h: &Tensor) -> Tensor {
        einsum("b, i; g, o, i => g, b, o", (h, &self.recurrent)) + einsum("g, o => g, 0, o", &self.bias)
    }

    fn activate(&self, which: usize, x: Tensor) -> Tensor {
        self.function(which, self.clip.into_iter().fold(x, |x, most| clamp(x, -most, most)))
    }

    fn function(&self, which: usize, x: Tensor) -> Tensor {
        match self.activations[which] {
            "Sigmoid" => sigmoid(x),
            "Tanh" => tanh(x),
            "Relu" => relu(x),
            "Softsign" => softsign(&x),
            _ => softplus(x),
        }
    }
}

fn plain(cell: &Cell, x: &Tensor, state: &[Tensor]) -> Vec<Tensor> {
    vec![cell.activate(0, gate(&(x + cell.project(&state[0])), 0))]
}

fn gru(cell: &Cell, x: &Tensor, state: &[Tensor]) -> Vec<Tensor> {
    let (h, projected) = (&state[0], cell.project(&state[0]));
    let [update, reset] = [0, 1].map(|number| cell.activate(0, gate(x, number) + gate(&projected, number)));
    let recalled =
        if cell.resets_last { reset * gate(&projected, 2) } else { gate(&cell.project(&(reset * h)), 2) };
    vec![(1 - &update) * cell.activate(1, gate(x, 2) + recalled) + update * h]
}

fn lstm(cell: &Cell, x: &Tensor, state: &[Tensor]) -> Vec<Tensor> {
    let all = x + cell.project(&state[0]);
    let opened = |number: usize, c: &Tensor| {
        cell.activate(
            0,
            cell.peepholes.iter().fold(gate(&all, number), |sum, holes| sum + gate(holes, number) * c),
        )
    };
    let c = opened(2, &state[1]) * &state[1] + opened(0, &state[1]) * cell.activate(1, gate(&all, 3));
    vec![opened(1, &c) * cell.function(2, c.clone()), c]
}

fn layer(n: &Call, gates: usize, defaults: &[&str], step: Step) -> Result<Vec<Tensor>> {
    let (batch_axis, direction) = (usize::from(!n.flag("layout", false)?), n.choice("direction")?);
    let time_first = |x: &Tensor| moved(x, batch_axis, 1);
    let (x, [directions, _, hidden]) = (time_first(&n.wide(0)?)?, sizes(n.x(2)?)?);
    let ([steps, batch, _], dtype) = (sizes(&x)?, x.dtype()?);
    ensure!(
        directions == 1 + usize::from(direction == "bidirectional"),
        "its weights have {directions} directions"
    );
    let activations =
        n.texts("activations")?.map_or(defaults.repeat(2), |all| all.iter().map(String::as_str).collect());
    ensure!(activations.len() >= directions * defaults.len(), "it has too few activations");
    let lengths = n
        .optional(4)
        .map(|it| n.require(it, greater_equal(it, 0) & less_equal(it, steps as i64), "a length is {}"));

    let mut all = vec![Vec::new(); if gates == 4 { 3 } else { 2 }];
    for own in 0..directions {
        let split = |number: usize, parts: &str| {
            n.optional(number).map(|it| einsum(format!("{own}, {parts}"), it.widened()))
        };
        let weight =
            |number: usize| n.x(number).map(|it| einsum(format!("{own}, (g:{gates}, o), i => g, o, i"), it));
        let biases =
            split(3, &format!("(p:2, g:{gates}, o) => p, g, o")).unwrap_or(zeros([2, gates, hidden], dtype));
        let cell = Cell {
            recurrent: weight(2)?,
            bias: gate(&biases, 1),
            peepholes: split(7, "(g:3, o) => g, o"),
            activations: &activations[own * defaults.len()..],
            clip: n.floats("clip")?.and_then(<[_]>::first).map(|&most| most.into()),
            resets_last: n.flag("linear_before_reset", false)?,
        };
        let turned = |x: &Tensor| match &lengths {
            _ if own == 0 && direction != "reverse" => Ok(x.clone()),
            Some(lengths) => reversed_sequences(x, lengths),
            None => reversed(x, 0),
        };
        let first = |number: usize| match n.optional(number) {
            Some(given) => Ok(gate(&time_first(given)?, own).cast(dtype)),
            None => Ok(zeros([batch, hidden], dtype)),
        };
        let first: Vec<Tensor> = (5..4 + all.len()).map(first).collect::<Result<_>>()?;
        let inputs = einsum("t, b, i; g, o, i => t | g, b, o", (turned(&x)?, weight(1)?));
        let inputs = inputs + einsum("0, g, o => g, 0, o", &biases);
        let (last, y) = scan(first, (inputs, range(steps).rebatch()), |state, (x, time)| {
            let next = step(&cell, &x, &state);
            let Some(lengths) = &lengths else { return (next.clone(), next[0].clone()) };
            let is_running = einsum("b, => b, 0", less(time, lengths));
            let held = next.iter().zip(state).map(|(next, old)| select(&is_running, next, old)).collect();
            (held, select(&is_running, &next[0], 0))
        });
        let y = turned(&y.with_shape([steps, batch, hidden]))?;
        all.iter_mut().zip([y].into_iter().chain(last)).for_each(|(outputs, own)| outputs.push(own));
    }
    let output = |(number, parts): (usize, &Vec<Tensor>)| {
        let joined = stacked(parts, usize::from(number == 0))?;
        n.typed(if batch_axis == 0 { moved(&joined, rank(&joined)? - 2, 0)? } else { joined })
    };
    all.iter().enumerate().map(output).collect()
}
