//! The choices that a back end leaves to its caller.

use std::sync::LazyLock;
use std::{env, fmt, thread};

use crate::Error;

/// The vector instructions that the CPU back end uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum InstructionSet {
    /// What the compilation target always has, without generated code.
    Portable,
    /// AVX2 with FMA, F16C and BMI2.
    Avx2,
    /// AVX-512 F, BW, DQ and VL.
    Avx512,
    /// NEON, and its dot products where the processor has them.
    Neon,
}

impl InstructionSet {
    const ALL: [InstructionSet; 4] =
        [InstructionSet::Portable, InstructionSet::Avx2, InstructionSet::Avx512, InstructionSet::Neon];

    /// Those that this processor has, the widest last.
    pub fn available() -> impl Iterator<Item = InstructionSet> {
        InstructionSet::ALL.into_iter().filter(|set| set.is_available())
    }

    fn is_available(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        {
            use std::is_x86_feature_detected as has;
            let avx2 = has!("avx2") && has!("fma") && has!("f16c") && has!("bmi2");
            match self {
                InstructionSet::Portable => true,
                InstructionSet::Neon => false,
                InstructionSet::Avx2 => avx2,
                InstructionSet::Avx512 => {
                    avx2 && has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl")
                }
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            self == InstructionSet::Portable || self == InstructionSet::Neon && cfg!(target_arch = "aarch64")
        }
    }

    fn name(self) -> &'static str {
        ["portable", "avx2", "avx512", "neon"][self as usize]
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How the CPU runs a plan.
///
/// A choice left at `None` comes from the environment variable `EINFACH_CPU`, and failing that is the fastest.
/// The variable is a list such as `avx2,interpret,threads=4`: an instruction set (`avx512`, `avx2`, `neon` or `portable`),
/// `generate` or `interpret`, `simulate`, and a thread count, each optional.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// The most threads that a run uses, the caller's included. Results do not depend on it.
    pub threads: Option<usize>,
    /// The vector instructions.
    pub instruction_set: Option<InstructionSet>,
    /// Whether fused loops become machine code where they can, rather than being interpreted.
    pub generate_code: Option<bool>,
    /// Whether one thread does the work of all, and a profile has the times that as many cores would take.
    pub simulated: Option<bool>,
}

/// [`Options`] with every choice made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Choices {
    pub threads: usize,
    pub instruction_set: InstructionSet,
    pub generate_code: bool,
    pub simulated: bool,
}

impl Options {
    fn parse(text: &str) -> Result<Options, Error> {
        let mut options = Options::default();
        for word in text.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            if let Some(set) = InstructionSet::ALL.into_iter().find(|set| set.name() == word) {
                options.instruction_set = Some(set);
            } else if let "generate" | "interpret" = word {
                options.generate_code = Some(word == "generate");
            } else if word == "simulate" {
                options.simulated = Some(true);
            } else if let Some(Ok(threads)) = word.strip_prefix("threads=").map(str::parse) {
                options.threads = Some(threads);
            } else {
                return Err(Error::Option(format!(
                    "EINFACH_CPU holds {word:?}, but takes only avx512, avx2, neon, portable, generate, interpret, \
                     simulate and threads=N, with commas between them"
                )));
            }
        }
        Ok(options)
    }

    pub(crate) fn resolve(&self) -> Result<Choices, Error> {
        static ENVIRONMENT: LazyLock<Result<Options, Error>> = LazyLock::new(|| {
            Options::parse(&env::var_os("EINFACH_CPU").unwrap_or_default().to_string_lossy())
        });
        static CORES: LazyLock<usize> =
            LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

        let environment = ENVIRONMENT.clone()?;
        let threads = self.threads.or(environment.threads).unwrap_or_else(|| *CORES);
        if threads == 0 {
            return Err(Error::Option("a program needs at least 1 thread, but 0 were asked for".into()));
        }
        let instruction_set = match self.instruction_set.or(environment.instruction_set) {
            Some(set) if set.is_available() => set,
            Some(set) => return Err(Error::Option(format!("this processor does not have {set}"))),
            None => InstructionSet::available().last().unwrap_or(InstructionSet::Portable),
        };
        let generate_code = self.generate_code.or(environment.generate_code).unwrap_or(true);
        let simulated = self.simulated.or(environment.simulated).unwrap_or(false);
        Ok(Choices { threads, instruction_set, generate_code, simulated })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_switch_is_a_list_of_words() {
        let expected = Options {
            threads: Some(4),
            instruction_set: Some(InstructionSet::Avx2),
            generate_code: Some(false),
            simulated: None,
        };
        assert_eq!(Options::parse("avx2, interpret,threads=4"), Ok(expected));
        assert_eq!(Options::parse(""), Ok(Options::default()));
        assert!(Options::parse("avx3").unwrap_err().to_string().contains("\"avx3\""));
        assert!(Options { threads: Some(0), ..Options::default() }.resolve().is_err());
    }
}
