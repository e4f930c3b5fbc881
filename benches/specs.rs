//! Draws random specs and sizes, and lists them, those furthest from the machine's limit last: `cargo bench --bench specs`.
//!
//! The limit is the longer of two times: that of the spec's terms at the rate of a large matrix product, and that of a
//! pointwise pass over as many bytes.

use std::time::{Duration, Instant};

use clap::Parser;
use einfach::Result;
use einfach::prelude::*;

#[derive(Parser)]
struct Arguments {
    /// Specs to time in place of random ones, each with its sizes: "ij;jk=>ik i=300 j=9 k=10"
    specs: Vec<String>,
    #[arg(long, default_value = "200")]
    count: u64,
    #[arg(long, default_value = "0")]
    seed: u64,
    /// Prints the profile of each spec too
    #[arg(long)]
    profile: bool,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

const MOST_CELLS: usize = 8 << 20;
const TERMS: std::ops::Range<usize> = 1 << 20..1 << 30;

struct Case {
    spec: String,
    sizes: Vec<(char, usize)>,
}

impl Case {
    fn parse(text: &str) -> Option<Case> {
        let mut words = text.split(' ');
        let spec = words.next()?.to_owned();
        let size = |word: &str| Some((word.chars().next()?, word.split_once('=')?.1.parse().ok()?));
        Some(Case { spec, sizes: words.map(size).collect::<Option<_>>()? })
    }

    /// Up to seven labels, each of which is kept or summed, in one operand or in both.
    fn draw(key: Key) -> Result<Option<Case>> {
        let mut draws = randint(key, [64], 0..1 << 30, DType::I32).to_vec::<i32>()?.into_iter();
        let mut below = |bound: usize| draws.next().unwrap_or(0) as usize % bound;
        let roles: &[[bool; 3]] = match below(8) {
            0 => &[[true, false, true], [true, false, true], [true, false, false]],
            _ => &[
                [true, false, true],
                [false, true, true],
                [true, true, false],
                [true, true, false],
                [true; 3],
            ],
        };
        let (mut sides, mut sizes) = ([String::new(), String::new(), String::new()], Vec::new());
        for label in ('a'..).take(2 + below(6)) {
            let least = 2 << [0, 1, 2, 3, 4, 5, 6, 8, 10, 15][below(10)];
            sizes.push((label, least + below(least) * below(2)));
            for (side, _) in sides.iter_mut().zip(roles[below(roles.len())]).filter(|(_, has)| *has) {
                side.insert(below(side.len() + 1), label);
            }
        }
        let [a, b, result] = &sides;
        let spec = if b.is_empty() { format!("{a}=>{result}") } else { format!("{a};{b}=>{result}") };
        let case = Case { spec, sizes };
        let fits = sides.iter().all(|side| case.cells(side) <= MOST_CELLS) && TERMS.contains(&case.terms());
        Ok((fits && !a.is_empty() && a != result).then_some(case))
    }

    fn dims(&self, side: &str) -> Vec<usize> {
        side.chars()
            .filter_map(|label| self.sizes.iter().find(|size| size.0 == label))
            .map(|size| size.1)
            .collect()
    }

    fn cells(&self, side: &str) -> usize {
        self.dims(side).into_iter().fold(1, usize::saturating_mul)
    }

    fn terms(&self) -> usize {
        self.sizes.iter().map(|size| size.1).fold(1, usize::saturating_mul)
    }

    fn sides(&self) -> Vec<&str> {
        self.spec.split([';', '=', '>']).collect()
    }

    fn operands(&self) -> Result<Vec<Tensor>> {
        let sides = self.sides();
        Vec::from_iter(sides[..sides.len() - 2].iter().map(|side| ones(&self.dims(side)[..], DType::F32)))
            .eval()
    }

    fn function(&self) -> Jit<Vec<Tensor>, Tensor> {
        let spec = self.spec.clone();
        jit(move |operands: Vec<Tensor>| einsum(spec.as_str(), operands))
    }

    fn seconds(&self) -> Result<f64> {
        seconds(self.function(), self.operands()?)
    }

    fn profile(&self) -> Result<String> {
        let operands = self.operands()?;
        let program = self.function().program(&operands)?;
        let inputs = Vec::from_iter(program.arguments().iter().map(|it| it.name()).zip(operands));
        Ok(program.profile(&inputs)?.to_string())
    }
}

/// The least time of a call.
fn seconds(function: Jit<Vec<Tensor>, Tensor>, operands: Vec<Tensor>) -> Result<f64> {
    let mut laps = Vec::new();
    while laps.len() < 4 || laps.iter().sum::<Duration>() < Duration::from_millis(20) {
        let start = Instant::now();
        function.call(operands.clone())?;
        laps.push(start.elapsed());
    }
    Ok(laps.into_iter().min().unwrap_or_default().as_secs_f64())
}

fn main() -> anyhow::Result<()> {
    let Arguments { specs, count, seed, profile, .. } = Arguments::parse();
    let parse =
        |text: &String| Case::parse(text).ok_or_else(|| anyhow::anyhow!("{text:?} is no spec with sizes"));
    let cases: Vec<Case> = match specs.is_empty() {
        false => specs.iter().map(parse).collect::<Result<_, _>>()?,
        true => {
            let draws = (0..).filter_map(|draw| Case::draw(Key::new(seed << 32 | draw)).transpose());
            draws.take(count as usize).collect::<Result<_>>()?
        }
    };
    let square = Case { spec: "ij;jk=>ik".into(), sizes: vec![('i', 1024), ('j', 1024), ('k', 1024)] };
    let term_time = square.seconds()?.min(square.seconds()?) / square.terms() as f64;

    let mut rows = Vec::new();
    for case in &cases {
        let cells: usize = case.sides().iter().map(|side| case.cells(side)).sum();
        let pass = seconds(jit(|x: Vec<Tensor>| -&x[0]), vec![ones([cells / 2], DType::F32).eval()?])?;
        let limit = pass.max(term_time * case.terms() as f64);
        let time = case.seconds()?;
        rows.push((limit / time, time, case));
    }
    rows.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (share, time, case @ Case { spec, sizes }) in &rows {
        let sizes: String = sizes.iter().map(|(label, size)| format!(" {label}={size}")).collect();
        println!("{:4.0}% {:8.3} ms  {spec}{sizes}", 100.0 * share, 1e3 * time);
        if profile {
            println!("{}", case.profile()?);
        }
    }
    for least in [0.9, 0.75, 0.5, 0.25] {
        let count = rows.iter().filter(|row| row.0 >= least).count();
        println!("{count} of {} run at {}% of the limit or better", rows.len(), 100.0 * least);
    }
    Ok(())
}
