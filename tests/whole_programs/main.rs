//! Random programs of mixed operations, types and control flow, against plain loops in `f64`.
//!
//! Each runs directly, under `jit`, and from a saved file. `EINFACH_PROGRAMS=100000` tries that many, and
//! `EINFACH_PROGRAMS=7..8` only that seed.

mod ball;
mod build;
mod generate;
mod meaning;
mod program;

use std::path::Path;

use einfach::prelude::*;
use einfach::{Result, SavedProgram};

use crate::meaning::{Meaning, Unsure};
use crate::program::{Program, Ty};

/// The results, and then the derivative of their sum as every float input grows, if there is one.
fn results(program: &Program, inputs: Vec<Tensor>) -> Vec<Tensor> {
    let mut results = build::block(program, &program.body, inputs.clone());
    let total = |tensors: &[Tensor]| -> Tensor {
        let floats = tensors.iter().filter(|x| x.dtype().is_ok_and(DType::is_float));
        floats.map(|x| x.cast(DType::F64).sum()).chain([scalar(0, DType::F64)]).sum()
    };
    if program.is_differentiable {
        results.push(total(&total(&results).vjp(&inputs, &scalar(1, DType::F64))));
    }
    results
}

fn from_file(program: &Program, inputs: &[Tensor], path: &Path) -> Result<Vec<Tensor>> {
    let mut saved = SavedProgram::new();
    let names = Vec::from_iter((0..inputs.len()).map(|at| at.to_string()));
    let is_typed = |at: &usize| matches!(program.inputs[*at].0.ty, Ty::Of(_));
    saved.define("main", |io| {
        let mut own = inputs.to_vec();
        for at in (0..own.len()).filter(is_typed) {
            own[at] = io.input(&names[at], own[at].shape().unwrap(), own[at].dtype().unwrap());
        }
        results(program, own)
            .into_iter()
            .enumerate()
            .for_each(|(at, result)| io.output(&format!("{at:02}"), result));
    })?;
    saved.save(path)?;
    let named =
        Vec::from_iter((0..inputs.len()).filter(is_typed).map(|at| (&*names[at], inputs[at].clone())));
    Ok(SavedProgram::load(path)?.call("main", &named)?.into_values().collect())
}

/// Whether the plain loops could say what the program gives.
fn check(seed: u64, path: &Path) -> Result<bool, String> {
    let program = generate::program(seed);
    let meaning = Meaning::of(&program);
    let device: Device = std::env::var("EINFACH_TEST_DEVICE").unwrap_or("cpu".into()).parse().unwrap();
    let inputs = build::inputs(&program, &device);
    let (own, ways) = (program.clone(), ["directly", "under jit", "from a file"]);
    let compiled = jit(move |inputs| results(&own, inputs));
    let outcomes = [
        results(&program, inputs.clone()).eval(),
        compiled.call(inputs.clone()),
        from_file(&program, &inputs, path),
    ];
    for (way, outcome) in ways.into_iter().zip(outcomes) {
        let verdict = match (&meaning, outcome) {
            (Ok(meaning), outcome) => meaning.judge(outcome),
            (Err(Unsure), Err(error)) if !meaning::is_check(&error) => Err(error.to_string()),
            (Err(Unsure), _) => Ok(()),
        };
        verdict.map_err(|fault| format!("seed {seed}, {way}: {fault}\n{program}"))?;
    }
    Ok(meaning.is_ok())
}

#[test]
fn random_programs_agree_with_plain_loops() {
    let wanted = std::env::var("EINFACH_PROGRAMS").unwrap_or("300".into());
    let (first, end) = wanted.split_once("..").unwrap_or(("0", &wanted));
    let (seeds, folder) = (first.parse().unwrap()..end.parse().unwrap(), tempfile::tempdir().unwrap());
    let (mut judged, mut faults) = (0, Vec::new());
    for seed in seeds.clone() {
        match std::panic::catch_unwind(|| check(seed, &folder.path().join("program"))) {
            Ok(Ok(is_sure)) => judged += u64::from(is_sure),
            Ok(Err(fault)) => faults.push(fault),
            Err(_) => faults.push(format!("seed {seed} panics\n{}", generate::program(seed))),
        }
    }
    println!("the values of {judged} programs of {seeds:?} were compared");
    faults.sort_by_key(String::len);
    assert!(
        faults.is_empty(),
        "{} faults, of which the shortest are:\n{}",
        faults.len(),
        faults[..faults.len().min(3)].join("\n")
    );
    assert!(
        judged >= (seeds.end - seeds.start) * 2 / 3,
        "too few programs have values that rounding cannot change"
    );
}
