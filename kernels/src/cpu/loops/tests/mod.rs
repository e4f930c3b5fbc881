//! Both paths and every instruction set, against the reference.

mod built;
mod rounds;

use std::ops::Range;

use crate::testing::{Case, Profile};
use crate::{DType, Device, Executable, InstructionSet, Options};

/// Each way in which this processor can run a nest.
fn paths() -> impl Iterator<Item = Options> {
    InstructionSet::available().flat_map(|set| {
        let generated = (set != InstructionSet::Portable).then_some(true);
        let options = move |generate| Options {
            instruction_set: Some(set),
            generate_code: Some(generate),
            simulated: None,
            threads: Some(2),
        };
        [false].into_iter().chain(generated).map(options)
    })
}

fn run(case: &Case, options: &Options) -> Vec<Vec<u8>> {
    case.run(&Executable::new(case.plan(), &Device::cpu(), options).unwrap())
}

fn check(case: &Case) {
    let expected = case.expected();
    paths().for_each(|options| case.assert_same(run(case, &options), &expected, &format!("{options:?}")));
}

fn check_random(seeds: Range<u64>, profile: Profile) {
    seeds.for_each(|seed| check(&Case::random(seed, &profile)));
}

#[test]
fn random_nests_of_every_type() {
    check_random(0..1000, Profile { points: 1500, ..Profile::default() });
}

#[test]
fn random_nests_of_the_usual_types() {
    let dtypes = vec![DType::F32, DType::F32, DType::F32, DType::F64, DType::I32, DType::Bool];
    check_random(10_000..10_700, Profile { dtypes, inexact: false, ..Profile::default() });
}

#[test]
fn random_nests_large_enough_to_be_cut_up() {
    let dtypes = vec![DType::F32, DType::F32, DType::F64, DType::I16];
    check_random(20_000..20_040, Profile { dtypes, points: 200_000, inexact: false, ..Profile::default() });
}

#[test]
fn random_nests_with_lookups() {
    check_random(30_000..30_500, Profile { lookups: true, points: 1500, ..Profile::default() });
    let dtypes = vec![DType::F32, DType::F64];
    check_random(
        31_000..31_010,
        Profile { lookups: true, dtypes, points: 200_000, inexact: false, wild: true },
    );
}
