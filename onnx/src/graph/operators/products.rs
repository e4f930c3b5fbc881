//! Matrix products.

use einfach::prelude::*;
use einfach::{Result, lenient};

use super::Rule::One;
use super::{Operator, operator};
use crate::array::*;
use crate::error::{ensure, invalid};
use crate::graph::call::Call;

pub const OPERATORS: &[Operator] = &[
    operator("MatMul", "", One(|n| n.typed(matmul(n.x(0)?, &spaced(n, |b| Ok(b.clone()))?)?))),
    operator("Gemm", "alpha beta transA transB", One(gemm)),
    operator("Einsum", "equation", One(equation)),
    operator("GroupedMatMul", "transB", One(grouped)),
];

/// The second input as `arrange` makes it. The rows of a weight lie an odd number of cache lines apart, since a product
/// that walks down its columns would otherwise use few of the cache's sets.
fn spaced(n: &Call, arrange: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let (own, line) = (dims(&arrange(n.x(1)?)?)?, 64 / n.x(1)?.dtype()?.size());
    match own[..] {
        [_, columns] if n.is_fixed(1) && columns > 4 * line => {
            let gap = (columns.div_ceil(line) | 1) * line - columns;
            sliced(&n.arranged(1, |b| padded(&arrange(b)?, 1, [0, gap as i64], 0))?, 1, 0..columns)
        }
        _ => n.arranged(1, arrange),
    }
}

/// NumPy's: the leading axes broadcast, and a vector is one row or one column.
pub(super) fn matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let [of_a, of_b] = [dims(a)?, dims(b)?];
    let [batch_a, batch_b] = [&of_a, &of_b].map(|dims| &dims[..dims.len().saturating_sub(2)]);
    let inner = [of_a.last(), of_b.get(batch_b.len())];
    ensure!(inner[0].is_some() && inner[0] == inner[1], "{of_a:?} cannot be multiplied by {of_b:?}");
    let batch = broadcast(batch_a, batch_b)?;
    let [row, column] =
        [(&of_a, "i,"), (&of_b, "j,")].map(|(dims, own)| if dims.len() > 1 { own } else { "" });
    let [first, second] = [batch_a, batch_b].map(|own| broadcast_labels(own, &batch));
    Ok(einsum(
        format!("{first}{row}k, ; {second}k,{column} => {}{row}{column}", labels(0..batch.len())),
        (a, b),
    ))
}

fn gemm(n: &Call) -> Result<Tensor> {
    let turned = |x: &Tensor, name: &str| match (n.flag(name, false)?, rank(x)?) {
        (true, rank @ 2..) => moved(x, rank - 1, rank - 2),
        _ => Ok(x.clone()),
    };
    let (a, b) = (turned(&n.wide(0)?, "transA")?, spaced(n, |b| turned(b, "transB"))?);
    let scaled =
        |x: Tensor, name: &str| n.float(name, 1.0).map(|factor| if factor == 1.0 { x } else { x * factor });
    let y = scaled(einsum("..., k; k, j => ..., j", (a, b)), "alpha")?;
    match n.optional(2).filter(|_| n.float("beta", 1.0).is_ok_and(|beta| beta != 0.0)) {
        Some(_) => n.typed(y + scaled(n.wide(2)?, "beta")?),
        None => n.typed(y),
    }
}

/// NumPy's notation, in which `...` broadcasts and the result may be left out.
fn equation(n: &Call) -> Result<Tensor> {
    let text = n.texts("equation")?.and_then(<[_]>::first).ok_or_else(|| invalid("it has no equation"))?;
    let (text, operands) = (text.replace(' ', "").replace("...", "."), n.all());
    let (left, right) = text.split_once("->").map_or((&*text, None), |(left, right)| (left, Some(right)));
    let (terms, letters) =
        (Vec::from_iter(left.split(',')), || left.chars().filter(char::is_ascii_alphabetic));
    let is_term = |term: &&str| term.replacen('.', "", 1).chars().all(|letter| letter.is_ascii_alphabetic());
    ensure!(
        terms.len() == operands.len() && terms.iter().chain(&right).all(is_term),
        "its equation is {text:?}"
    );

    let (mut rests, mut whole) = (Vec::new(), Vec::new());
    for (term, operand) in terms.iter().zip(&operands) {
        let own = dims(operand)?;
        let rest =
            term.find('.').map_or(0..0, |start| start..(own.len() + start + 1).saturating_sub(term.len()));
        rests.push(own.get(rest).ok_or_else(|| invalid(format!("{own:?} does not fit {term:?}")))?.to_vec());
        whole = broadcast(&whole, &rests[rests.len() - 1])?;
    }
    let written = |term: &str, rest: &[usize]| -> String {
        let axis = |letter| if letter == '.' { broadcast_labels(rest, &whole) } else { format!("{letter},") };
        term.chars().map(axis).collect()
    };
    let once = ('A'..='z').filter(|&letter| letters().filter(|&other| other == letter).count() == 1);
    let result = right.map_or_else(|| ['.'].into_iter().chain(once).collect(), str::to_owned);
    let sides = Vec::from_iter(terms.iter().zip(&rests).map(|(term, rest)| written(term, rest)));
    n.typed(einsum(format!("{} => {}", sides.join(";"), written(&result, &whole)), operands))
}

fn grouped(n: &Call) -> Result<Tensor> {
    let ([count, _, _], groups) = (sizes(n.x(1)?)?, n.x(2)?);
    let groups =
        n.require(groups, greater_equal(groups, 0) & less(groups, count as i64), "there is no group {}");
    let weights = gathered(n.x(1)?, 0, &groups)?;
    let spec =
        if n.flag("transB", false)? { "m, k; m, s, n, k => m, s, n" } else { "m, k; m, s, k, n => m, s, n" };
    let biases = n.optional(3).map(|bias| lenient::take("[g], n; m, s => m, s, n", bias, &groups));
    n.typed(biases.into_iter().fold(einsum(spec, (n.wide(0)?, weights)), |y, bias| y + bias))
}
