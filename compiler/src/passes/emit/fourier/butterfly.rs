//! Complex arithmetic and small transforms as steps of a term.

use std::f64::consts::TAU;

use einfach_kernels::ir::{Binary, Term, Unary, Val};

/// The real part and the imaginary one.
pub type Pair = [Val; 2];

fn each(term: &mut Term, op: Binary, a: Pair, b: Pair) -> Pair {
    [0, 1].map(|part| term.binary(op, a[part], b[part]))
}

/// `a + ib` and `a − ib`.
pub fn crossed(term: &mut Term, a: Pair, b: Pair) -> [Pair; 2] {
    [[Binary::Sub, Binary::Add], [Binary::Add, Binary::Sub]]
        .map(|ops| [0, 1].map(|part| term.binary(ops[part], a[part], b[1 - part])))
}

pub fn times(term: &mut Term, [a, b]: Pair, [c, d]: Pair) -> Pair {
    let (minus_d, ac, bc) =
        (term.unary(Unary::Neg, d), term.binary(Binary::Mul, a, c), term.binary(Binary::Mul, b, c));
    [term.fma(b, minus_d, ac), term.fma(a, d, bc)]
}

pub fn scaled(term: &mut Term, z: Pair, factor: f64) -> Pair {
    let number = term.number(z[0], factor);
    if factor == 1.0 { z } else { each(term, Binary::Mul, z, [number; 2]) }
}

/// `sum + factor × z`, where no sum is 0.
fn add_scaled(term: &mut Term, sum: Option<Pair>, z: Pair, factor: f64) -> Option<Pair> {
    let number = term.number(z[0], factor);
    Some(match sum {
        Some(sum) => [0, 1].map(|part| term.fma(z[part], number, sum[part])),
        None => scaled(term, z, factor),
    })
}

/// The transform of a few cells, whose exponent has this `sign`.
pub fn transform(term: &mut Term, cells: &[Pair], sign: f64) -> Vec<Pair> {
    let count = cells.len();
    let Some(radix) = (2..count).find(|&radix| count.is_multiple_of(radix)) else {
        return of_prime(term, cells, sign);
    };
    let of_every =
        |first| transform(term, &Vec::from_iter(cells.iter().copied().skip(first).step_by(radix)), sign);
    let (parts, mut bins) = (Vec::from_iter((0..radix).map(of_every)), cells.to_vec());
    for bin in 0..count / radix {
        let sums = if radix == 2 && 4 * bin == count {
            let [plus, minus] = crossed(term, parts[0][bin], parts[1][bin]);
            if sign > 0.0 { vec![plus, minus] } else { vec![minus, plus] }
        } else {
            let turned = |(at, part): (usize, &Vec<Pair>)| {
                let (sine, cosine) = (sign * TAU * (at * bin) as f64 / count as f64).sin_cos();
                let root = [cosine, sine].map(|number| term.number(cells[0][0], number));
                if at * bin == 0 { part[bin] } else { times(term, part[bin], root) }
            };
            let turned = Vec::from_iter(parts.iter().enumerate().map(turned));
            of_prime(term, &turned, sign)
        };
        sums.into_iter().enumerate().for_each(|(at, sum)| bins[bin + at * count / radix] = sum);
    }
    bins
}

/// Cells j and −j meet the same cosine and opposite sines, and so do bins k and −k.
fn of_prime(term: &mut Term, cells: &[Pair], sign: f64) -> Vec<Pair> {
    let count = cells.len();
    if let &[a, b] = cells {
        return vec![each(term, Binary::Add, a, b), each(term, Binary::Sub, a, b)];
    }
    let paired =
        |at: usize| [Binary::Add, Binary::Sub].map(|op| each(term, op, cells[at], cells[count - at]));
    let (pairs, mut bins) = (Vec::from_iter((1..=count / 2).map(paired)), cells.to_vec());
    bins[0] = pairs.iter().fold(cells[0], |sum, pair| each(term, Binary::Add, sum, pair[0]));
    for bin in 1..=count / 2 {
        let (mut even, mut odd) = (Some(cells[0]), None);
        for (at, &[sum, difference]) in (1..).zip(&pairs) {
            let (sine, cosine) = (sign * TAU * (at * bin % count) as f64 / count as f64).sin_cos();
            (even, odd) = (add_scaled(term, even, sum, cosine), add_scaled(term, odd, difference, sine));
        }
        let (even, odd) = even.zip(odd).expect("there is a pair");
        [bins[bin], bins[count - bin]] = crossed(term, even, odd);
    }
    bins
}
