//! Attention, and its positions.

use einfach::Result;
use einfach::prelude::*;

use super::Rule::{One, Several};
use super::{Operator, operator};
use crate::array::*;
use crate::error::ensure;
use crate::graph::call::{Call, positive, size};

const ATTENTION: &str = "is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap \
    softmax_precision:type left_window_size right_window_size";
const LINEAR: &str =
    "chunk_size kv_num_heads q_num_heads v_num_heads scale update_rule=gated_delta|linear|gated|delta";

pub const OPERATORS: &[Operator] = &[
    operator("Attention", ATTENTION, Several(attention)),
    operator("RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", One(rotary)),
    operator("LinearAttention", LINEAR, Several(linear)),
];

/// An input as `b, h, s, d`. If its heads are packed into its last axis, the attribute `count` tells them apart.
fn heads(n: &Call, number: usize, count: &str) -> Result<Tensor> {
    match rank(n.x(number)?)? {
        3 => Ok(einsum(format!("b, s, (h:{}, d) => b, h, s, d", positive(n.needed(count)?)?), n.x(number)?)),
        _ => n.x(number).cloned(),
    }
}

/// `y`, which is `b, h, s, d`, in the form and the type of the first input.
fn like_input(n: &Call, y: Tensor) -> Result<Tensor> {
    n.typed(if rank(n.x(0)?)? == 3 { einsum("b, h, s, d => b, s, (h, d)", y) } else { y })
}

fn attention(n: &Call) -> Result<Vec<Tensor>> {
    let (q, new) =
        (heads(n, 0, "q_num_heads")?, [heads(n, 1, "kv_num_heads")?, heads(n, 2, "kv_num_heads")?]);
    let after_past =
        |at: usize| joined(&Vec::from_iter(n.optional(4 + at).into_iter().chain([&new[at]]).cloned()), 2);
    let (k, v) = (after_past(0)?, after_past(1)?);
    let ([_, _, queries, width], [_, _, keys, _]) = (sizes(&q)?, sizes(&k)?);
    let q = if n.dtype("softmax_precision")? == Some(DType::F64) { q.cast(DType::F64) } else { q.widened() };
    let scale = n.float("scale", (width as f32).sqrt().recip())?;
    let raw = einsum("b, (g, r), s, d; b, g, t, d => b, g, r, s, t", (q, &k)) * scale;
    let capped = Some(n.float("softcap", 0.0)?)
        .filter(|&cap| cap != 0.0)
        .map_or(raw.clone(), |cap| tanh(&raw / cap) * cap);

    let (mut masked, hidden, [_, groups, ..]) = (capped.clone(), f64::NEG_INFINITY, sizes::<5>(&raw)?);
    if let Some(mask) = n.optional(3) {
        let (own, is_bool) = (dims(mask)?, mask.dtype()? == DType::Bool);
        ensure!((1..=4).contains(&own.len()), "its mask is {own:?}");
        let bias = if is_bool { select(mask, 0.0, hidden).cast(raw.dtype()?) } else { mask.clone() };
        let bias = reshaped(&bias, &[vec![1; 4 - own.len()], own].concat())?;
        let [_, count, _, length] = sizes(&bias)?;
        let bias = padded(&bias, 3, [0, keys.saturating_sub(length) as i64], hidden)?;
        masked +=
            einsum(format!("b, (g:{}, r), s, t => b, g, r, s, t", if count == 1 { 1 } else { groups }), bias);
    }
    let (key, lengths) =
        (range(keys).cast(DType::I64), n.optional(6).map(|it| on_axis(it, 0, 5)).transpose()?);
    let start = match &lengths {
        Some(lengths) if n.optional(4).is_none() => lengths - queries as i64,
        _ => Tensor::from((keys - sizes::<4>(&new[0])?[2]) as i64),
    };
    let ahead = &key - (on_axis(&range(queries), 0, 2)? + start);
    let window = |name: &str| n.integer(name, -1).map(|size| Some(size).filter(|&size| size >= 0));
    let right = if n.flag("is_causal", false)? { Some(0) } else { window("right_window_size")? };
    let rules = [
        lengths.map(|lengths| less(&key, lengths)),
        right.map(|size| less_equal(&ahead, size)),
        window("left_window_size")?.map(|size| greater_equal(&ahead, -size)),
    ];
    let masked = rules.into_iter().flatten().fold(masked, |scores, is_seen| select(is_seen, scores, hidden));

    let weights = softmax("..., t", &masked);
    let y = einsum("b, g, r, s, t; b, g, t, e => b, (g, r), s, e", (&weights, &v));
    let shown = &[raw, capped, masked, weights][size(n.integer("qk_matmul_output_mode", 0)?)?];
    Ok(vec![like_input(n, y)?, k, v, n.typed(einsum("b, g, r, s, t => b, (g, r), s, t", shown))?])
}

fn rotary(n: &Call) -> Result<Tensor> {
    let x = heads(n, 0, "num_heads")?.widened();
    let [.., width] = sizes::<4>(&x)?;
    let turned = Some(size(n.integer("rotary_embedding_dim", 0)?)?).filter(|&it| it > 0).unwrap_or(width);
    let table = |number: usize| -> Result<Tensor> {
        let rows = match n.optional(3) {
            Some(positions) => {
                gathered(n.x(number)?, 0, &n.positions(positions, sizes::<2>(n.x(number)?)?[0]))?
            }
            None => n.x(number)?.clone(),
        };
        Ok(einsum("b, s, n => b, 0, s, n", rows))
    };
    let pair = if n.flag("interleaved", false)? { "(n, p:2)" } else { "(p:2, n)" };
    let pairs = einsum(format!("b, h, s, {pair} => p, b, h, s, n"), sliced(&x, 3, 0..turned)?);
    let ([a, b], cos, sin) = ([picked(&pairs, 0, 0)?, picked(&pairs, 0, 1)?], table(1)?, table(2)?);
    let y = einsum(
        format!("p, b, h, s, n => b, h, s, {pair}"),
        stack(Output, [&a * &cos - &b * &sin, a * sin + b * cos]),
    );
    like_input(n, joined(&[y, sliced(&x, 3, turned..width)?], 3)?)
}

fn linear(n: &Call) -> Result<Vec<Tensor>> {
    let (keys, rule) = (positive(n.needed("kv_num_heads")?)?, n.choice("update_rule")?);
    let (queries, count) =
        (positive(n.needed("q_num_heads")?)?, size(n.integer("v_num_heads", 0)?)?.max(keys));
    // Each input as steps of `b, h, d`, with its heads repeated to be at least as many as those of the state.
    let steps = |number: usize, own: usize| -> Result<Tensor> {
        let spec = format!("b, t, (h:{own}, d) => t | b, (h, r:{}), d", (count / own).max(1));
        Ok(einsum(spec, n.x(number)?.cast(DType::F32)))
    };
    let (q, k, v) = (steps(0, queries)?, steps(1, keys)?, steps(2, count)?);
    let decay = rule.contains("gated").then(|| steps(4, count)).transpose()?;
    let rate = rule.contains("delta").then(|| steps(5, sizes::<3>(n.x(5)?)?[2].max(1))).transpose()?;
    let ([_, batch, _, width], [.., values]) = (sizes(&k)?, sizes::<4>(&v)?);
    let first =
        n.optional(3).map_or(zeros([batch, count, width, values], DType::F32), |past| past.cast(DType::F32));
    let scale = Some(n.float("scale", 0.0)?).filter(|&it| it != 0.0).unwrap_or((width as f64).sqrt().recip());

    let (last, (y, states)) = scan(first, (q, k, v, decay, rate), |state, (q, k, v, decay, rate)| {
        let state = decay.into_iter().fold(state, |state, decay| state * einsum("... => ..., 0", exp(decay)));
        let v = rate
            .into_iter()
            .fold(v, |v, rate| rate * (v - einsum("b, h, d, e; b, h, d => b, h, e", (&state, &k))));
        let state = state + einsum("b, h, d; b, h, e => b, h, d, e", (k, v));
        let y = einsum("b, (h, r), d; b, h, d, e => b, (h, r, e)", (q, &state)) * scale;
        (state.clone(), (y, n.wants(2).then_some(state)))
    });
    let states = states.map(|states| einsum("t | b, ... => b, t, ...", states));
    let held = n.optional(3).unwrap_or(n.x(0)?).dtype()?;
    let y = n.typed(einsum("t | b, c => b, t, c", y))?;
    Ok([y].into_iter().chain([last].into_iter().chain(states).map(|state| state.cast(held))).collect())
}
