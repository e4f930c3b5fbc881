//! Keys and distributions. Every seed is fixed, and every bound is one that a fair sample passes 999 times in 1000.

use std::collections::HashSet;

use einfach::prelude::*;

use crate::check::*;

const DRAWS: usize = 20_000;

/// The test of Kolmogorov and Smirnov.
#[track_caller]
fn assert_distributed(x: &Tensor, distribution: impl Fn(f64) -> f64) {
    let mut cells = values(x);
    cells.sort_by(f64::total_cmp);
    let count = cells.len() as f64;
    let gaps = cells
        .iter()
        .enumerate()
        .map(|(rank, &cell)| (distribution(cell) - (rank as f64 + 0.5) / count).abs());
    let widest = gaps.fold(0.0, f64::max);
    assert!(widest * count.sqrt() < 1.95, "the distributions are {widest} apart");
}

/// Each whole number from 0 must come up within four standard deviations of its share.
#[track_caller]
fn assert_shares(x: &Tensor, shares: &[f64]) {
    let cells = values(x);
    assert!(cells.iter().all(|&cell| (0.0..shares.len() as f64).contains(&cell)));
    for (outcome, share) in shares.iter().enumerate() {
        let (seen, expected) =
            (cells.iter().filter(|&&cell| cell == outcome as f64).count(), share * cells.len() as f64);
        assert!(
            (seen as f64 - expected).abs() <= 4.0 * (expected * (1.0 - share)).sqrt(),
            "{outcome} came {seen} times"
        );
    }
}

fn words(key: &Key) -> Vec<u32> {
    key.state().to_vec().unwrap()
}

#[test]
fn kernels_give_the_published_answer_of_philox() {
    let first = randint(key(0), [1], 0..1i128 << 64, DType::U64);
    assert_eq!(first.to_vec::<u64>().unwrap(), [0x6627e8d5_e169c58d]);
}

#[test]
fn a_value_depends_only_on_key_offset_and_cell() {
    let draw = |key: &Key, shape: &str| values(&uniform(key, shape, 0.0..1.0, DType::F32));
    let long = draw(&key(5), "1000");
    assert_eq!(draw(&key(5), "2|5->3"), long[..30]);
    assert_eq!(draw(&Key::new(5), "1000"), long);
    assert_eq!(draw(&key(5).with_offset(9).with_offset(0), "1000"), long);
    assert_cells(&uniform(key(5), [1000], 0.0..1.0, DType::F32).slice(s![900..]), &long[900..]);
    assert_cells(&(zeros([30], DType::F32) + uniform(key(5), .., 0.0..1.0, DType::F32)), &long[..30]);
    for other in [key(6), key(5 + (1 << 32)), key(5).with_offset(1), key(5).with_offset(1 << 32)] {
        assert!(draw(&other, "1000").iter().zip(&long).all(|(a, b)| a != b));
    }
}

#[test]
fn derived_keys_are_distinct_and_the_same_in_a_program() {
    let derive = |key: &Key, step: Tensor| {
        let folded = [
            key.fold_in(0),
            key.fold_in(1),
            key.fold_in(-1),
            key.fold_in(u32::MAX),
            key.fold_in(1u64 << 40),
            key.fold_in(step),
        ];
        [
            key.split_many(3),
            folded.to_vec(),
            vec![key.split().0.split().0, key.with_offset(1).split().0, key.clone()],
        ]
        .concat()
    };
    let on_host = Vec::from_iter(derive(&Key::new(3), (-7).into()).iter().map(words));
    assert_eq!(on_host.iter().collect::<HashSet<_>>().len(), on_host.len());
    let program = jit(move |(key, step): (Key, Tensor)| derive(&key, step));
    assert_eq!(Vec::from_iter(program.call((key(3), data(&[-7], &[]))).unwrap().iter().map(words)), on_host);
    program.call((key(4), data(&[8], &[]))).unwrap();
    assert_eq!(program.traces(), 1);
}

#[test]
fn floats_follow_their_distributions() {
    for dtype in [DType::F32, DType::F64] {
        assert_distributed(&uniform(key(1), [DRAWS], -2.0..6.0, dtype), |x| (x + 2.0) / 8.0);
        assert_distributed(&normal(key(2), [DRAWS], dtype), |x| libm::erfc(-x / 2f64.sqrt()) / 2.0);
        // Sums of independent normal numbers are normal: neighbours, and the draws of sibling keys.
        let (a, b) = key(3).split();
        let sums = einsum("ij=>i", normal(a, [DRAWS, 2], dtype) + normal(b, [DRAWS, 2], dtype));
        assert_distributed(&sums, |x| libm::erfc(-x / 8f64.sqrt()) / 2.0);
    }
    assert_distributed(&uniform(key(4), [DRAWS], -3e38..3e38, DType::F32), |x| x / 6e38 + 0.5);
}

#[test]
fn uniform_never_leaves_its_range() {
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        for range in [0.0..1.0, -1.0..0.0, 0.1..0.102, 1.0..1.0 + 1e-7, -1.0..-0.99] {
            let cells = values(&uniform(key(1), [5000], range.clone(), dtype));
            assert!(cells.iter().all(|cell| range.contains(cell)), "{range:?} in {dtype}");
        }
    }
}

#[test]
fn integers_follow_their_distributions() {
    assert_shares(&(randint(key(1), [DRAWS], -3..4, DType::I8) + 3), &[1.0 / 7.0; 7]);
    assert_shares(&randint(key(1), [10], 0..1, DType::I32), &[1.0]);
    assert_shares(&(randint(key(2), [DRAWS], 0..256, DType::U8) / 64), &[0.25; 4]);
    // A remainder of 32 or 64 random bits would favour the first third of these ranges.
    assert_shares(&(randint(key(3), [DRAWS], 0..3u32 << 30, DType::U32) >> 30), &[1.0 / 3.0; 3]);
    let wide = randint(key(4), [DRAWS], 0..3u64 << 62, DType::U64);
    assert_shares(&(&wide >> 62), &[1.0 / 3.0; 3]);
    assert_shares(&(wide % 3), &[1.0 / 3.0; 3]);
    assert_distributed(&randint(key(5), [DRAWS], i64::MIN..i64::MAX, DType::I64), |x| {
        x / 2f64.powi(64) + 0.5
    });
}

#[test]
fn choices_follow_their_probabilities() {
    assert_shares(&bernoulli(key(1), [DRAWS], 0.3), &[0.7, 0.3]);
    assert_cells(&sum("ij=>j", bernoulli(key(1), [1000, 2], floats(&[0.0, 1.0]))), &[0.0, 1000.0]);
    let weights = full([DRAWS, 4], floats(&[1.0, 0.0, 6.0, 3.0]), DType::F16);
    assert_shares(&categorical_probs("_v", key(2), &weights), &[0.1, 0.0, 0.6, 0.3]);
    assert_shares(&categorical("_v", key(3), log(weights.cast(DType::F32)) - 50.0), &[0.1, 0.0, 0.6, 0.3]);
}

#[test]
fn every_permutation_is_as_likely() {
    let orders = vmap(range(3000).rebatch(), |number| permutation(key(1).fold_in(number), 3));
    // Numbers the six orders from 0 to 5.
    let (first, rises) = (orders.slice(s![.., 0]), less(orders.slice(s![.., 1]), orders.slice(s![.., 2])));
    assert_shares(&(2 * first + rises), &[1.0 / 6.0; 6]);
    assert_cells(&sort("i", permutation(key(2), 500)), &values(&range(500)));
}

#[test]
fn bad_draws_are_named() {
    assert_refused(uniform(key(0), [1], 1.0..1.0, DType::F32), &["1.0..1.0"]);
    assert_refused(uniform(key(0), [1], 0.0..NAN, DType::F32), &["finite"]);
    assert_refused(uniform(key(0), [1], 0.0..1e6, DType::F16), &["finite", "f16"]);
    assert_refused(normal(key(0), [1], DType::I32), &["floats", "i32"]);
    assert_refused(randint(key(0), [1], 3..3, DType::I32), &["3..3"]);
    assert_refused(randint(key(0), [1], 0..257, DType::U8), &["0..257", "u8"]);
    assert_refused(bernoulli(key(0), [1], 1.5), &["probability", "1.5"]);
    assert_refused(einsum("i=>", normal(key(0), .., DType::F32)), &["nothing fixes"]);
    assert_refused(key(0).fold_in(0.5).state().clone(), &["integers"]);
    assert_refused(normal(Key::from_state(vector(&[1u32])), [1], DType::F32), &["4 cells"]);
}
