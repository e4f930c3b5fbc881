//! The cost model: how long work takes on a machine, by its arithmetic, the bytes that it moves and the memory
//! that it holds. The passes compare alternatives by it, and listings and profiles show it.
//!
//! Times are in nanoseconds, for one core. They only have to rank choices that differ by much.

use std::sync::LazyLock;

use crate::ir::{Access, Binary, Instr, Kernel, Loop, Nest, Op, Scalar, Term, Unary, View};
use crate::{DType, InstructionSet};

/// What the cost model knows of a device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Machine {
    /// Whether it runs a kernel on thousands of threads, and is slow to start one.
    pub is_gpu: bool,
    /// The bytes that one core can expect to keep in each level of cache.
    pub caches: [usize; 3],
    /// The time to move a byte from each of those, and then from memory.
    pub byte_times: [f64; 4],
    /// The time of an addition on one cell of `f32`.
    pub step_time: f64,
    /// The time of a step of a nest, however few its cells.
    pub least_step_time: f64,
    /// The time of one term of a product of `f32`.
    pub term_time: f64,
    /// The time to start a kernel.
    pub start_time: f64,
    /// The fewest cells that a loop needs to run at full speed, along memory or over a packed operand.
    pub run: usize,
    /// The threads that work is planned for. It is not how many there are, since that must change no bit.
    pub threads: usize,
    /// No array of the workspace may lie across a multiple of so many bytes.
    pub segment: usize,
}

/// What one call of a kernel does, without its body, and with every loop at its full extent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// The arithmetic operations.
    pub flops: f64,
    /// The bytes that it reads and writes.
    pub bytes: f64,
    /// How long it should take.
    pub time: f64,
}

/// The least work that repays waking another thread.
pub(crate) const LEAST_SHARED: f64 = 4e3;

/// A loop around one nest runs as one kernel if no access moves by more bytes than this from round to round.
pub const FARTHEST_ROUND: usize = 16 << 10;

/// The least time of a step in the interpreter.
pub(crate) const INTERPRETED_STEP: f64 = 4.0;

/// The cycles of a processor in a nanosecond.
const CLOCK: f64 = 3.3;

impl Machine {
    /// A GPU. Its caches stand for the sizes past which an array is too dear to hold.
    pub const GPU: Machine = Machine {
        is_gpu: true,
        caches: [32 << 20, 256 << 20, 256 << 20],
        byte_times: [0.002; 4],
        step_time: 1e-4,
        least_step_time: 5.0,
        term_time: 2e-4,
        start_time: 5e3,
        run: 256,
        threads: 1,
        segment: usize::MAX,
    };

    /// The same GPU, as cores that each run one group. Its first cache is shared memory, and its start is a barrier. A
    /// product in one group has smaller blocks, and is slower.
    pub const GROUPS: Machine = Machine {
        caches: [16 << 10, 1 << 20, 8 << 20],
        byte_times: [0.02, 0.05, 0.05, 64.0 * Machine::GPU.byte_times[3]],
        step_time: 64.0 * Machine::GPU.step_time,
        term_time: 70.0 * Machine::GPU.term_time,
        start_time: 100.0,
        run: 64,
        threads: 64,
        ..Machine::GPU
    };

    /// A processor with these instructions, and the caches that such processors usually have.
    pub fn typical(instructions: InstructionSet) -> Machine {
        let (lanes, second_level) = match instructions {
            InstructionSet::Avx512 => (16.0, 1 << 20),
            InstructionSet::Avx2 => (8.0, 512 << 10),
            InstructionSet::Neon | InstructionSet::Portable => (4.0, 1 << 20),
        };
        // A core starts two vector instructions in a cycle, and a microkernel keeps most of that pace.
        let step_time = 1.0 / (2.0 * lanes * CLOCK);
        Machine {
            is_gpu: false,
            caches: [32 << 10, second_level, 8 << 20],
            byte_times: [0.004, 0.01, 0.025, 0.06],
            step_time,
            least_step_time: match instructions {
                InstructionSet::Portable => INTERPRETED_STEP,
                _ => step_time * lanes,
            },
            term_time: step_time / 0.85,
            start_time: 40.0,
            run: 64,
            threads: 4,
            segment: usize::MAX,
        }
    }

    /// This processor, when it uses these instructions.
    pub(crate) fn processor(instructions: InstructionSet) -> Machine {
        static CACHES: LazyLock<Vec<(usize, usize)>> = LazyLock::new(crate::caches::data_caches);
        let mut machine = Machine::typical(instructions);
        for &(level, bytes) in CACHES.iter().filter(|cache| (1..=3).contains(&cache.0)) {
            // Cores share the last level.
            machine.caches[level - 1] = if level == 3 { bytes / machine.threads } else { bytes };
        }
        machine
    }

    /// The time to move one byte of a set of this size that is visited again and again.
    pub fn byte_time(&self, resident: f64) -> f64 {
        self.byte_times[self.caches.iter().take_while(|&&cache| resident > cache as f64).count()]
    }

    /// The price, as a time, of holding an array that could be made from `sources` bytes. Memory that grows faster than
    /// a program's data is what ends a run, so a byte is dearer the more it has grown.
    pub fn holding(&self, bytes: f64, sources: f64) -> f64 {
        bytes * self.byte_times[3] * bytes / (sources + self.caches[1] as f64)
    }

    /// The time of a term at one point.
    pub fn term(&self, term: &Term) -> f64 {
        let steps = term.instrs.iter().map(|instr| additions(&instr.op, instr.dtype) * width(instr.dtype));
        steps.sum::<f64>() * self.step_time
    }

    /// The time of a term and of `more` additions, on so many cells side by side.
    pub fn term_on(&self, term: &Term, more: f64, cells: usize) -> f64 {
        let is_long = |dtype: DType| dtype.is_integer() && dtype.size() == 8;
        let lacks_instruction = |Instr { op, dtype }: &Instr| match *op {
            Op::Binary(Binary::Rem, ..) if dtype.is_float() => true,
            Op::Binary(Binary::Div | Binary::Rem, _, divisor) => {
                is_long(*dtype) && term.as_const(divisor).and_then(Scalar::exact_log2).is_none()
            }
            _ => false,
        };
        let least = if term.instrs.iter().any(lacks_instruction) { INTERPRETED_STEP } else { 0.0 };
        let each =
            |dtype| (cells as f64 * width(dtype) * self.step_time).max(self.least_step_time).max(least);
        let steps = term.instrs.iter().map(|instr| additions(&instr.op, instr.dtype) * each(instr.dtype));
        steps.sum::<f64>() + more * each(DType::F32)
    }

    /// The time of the arithmetic of a nest, on the microkernel or in fused loops.
    pub fn arithmetic(&self, nest: &Nest, is_product: bool) -> f64 {
        let folds = nest.stores.iter().filter(|store| store.fold.is_some());
        let folds: f64 = folds.map(|store| width(store.access.view.dtype)).sum();
        let each =
            if is_product { self.term_time * folds } else { self.term(&nest.term) + self.step_time * folds };
        points(&nest.loops) * each
    }

    /// What one call of a kernel does.
    pub fn work(&self, kernel: &Kernel) -> Work {
        let whole = |view: &View| view.cells() as f64 * view.dtype.size() as f64;
        let moving = |flops: f64, bytes: f64, steps: f64| Work {
            flops,
            bytes,
            time: self.start_time + steps * self.step_time + bytes * self.byte_time(bytes),
        };
        // What takes one cell at a time leaves the other lanes idle.
        let cycle = if self.is_gpu { 1.0 } else { 1.0 / (CLOCK * self.step_time) };
        match kernel {
            Kernel::Nest(nest) => self.nest(nest, false),
            Kernel::Product(product) => {
                let own = self.nest(&product.to_nest(), true);
                let rest = product.epilogue.as_ref().map_or(Work::default(), |nest| self.nest(nest, false));
                Work {
                    flops: own.flops + rest.flops,
                    bytes: own.bytes + rest.bytes,
                    time: own.time + rest.time,
                }
            }
            Kernel::Gather(indexed) | Kernel::Scatter(indexed) | Kernel::ScatterAdd(indexed) => {
                let points: f64 = indexed.loops.iter().map(|&extent| extent as f64).product();
                let flops = if matches!(kernel, Kernel::ScatterAdd(_)) { points } else { 0.0 };
                let bytes = points * indexed.cells.view.dtype.size() as f64;
                // The bytes of a source count those of its cells.
                match indexed.source.as_ref().map(|source| self.nest(source, false)) {
                    Some(source) => Work { flops: source.flops + flops, ..source },
                    None => moving(flops, 2.0 * bytes, flops),
                }
            }
            Kernel::Sort(sort) => {
                let [keys, ranked] = [&sort.keys, &sort.order].map(|view| view.cells() as f64);
                let comparisons =
                    keys / 2.0 + 8.0 * ranked * (sort.flattened().keys.dims[1] as f64 + 1.0).log2();
                moving(0.0, whole(&sort.keys) + whole(&sort.order), comparisons * cycle)
            }
            Kernel::Prefix(prefix) => {
                let cells = prefix.source.cells() as f64;
                moving(cells, 2.0 * whole(&prefix.source), cells * cycle)
            }
            Kernel::Host(host) => moving(0.0, host.inputs.iter().chain(&host.outputs).map(whole).sum(), 0.0),
            Kernel::Repeat(_) | Kernel::Let(_) | Kernel::If { .. } | Kernel::While { .. } => Work::default(),
        }
    }

    /// The time of one call of a kernel with its body: of the longer branch, and of one round of a loop with a flag.
    pub fn time(&self, kernel: &Kernel) -> f64 {
        let body = kernel.bodies().into_iter().map(|body| self.time_of_all(body)).fold(0.0, f64::max);
        let rounds = if let Kernel::Repeat(repeat) = kernel { repeat.count as f64 } else { 1.0 };
        self.work(kernel).time + rounds * body
    }

    /// The sum of [`time`](Machine::time).
    pub fn time_of_all(&self, kernels: &[Kernel]) -> f64 {
        kernels.iter().map(|kernel| self.time(kernel)).sum()
    }

    fn nest(&self, nest: &Nest, is_product: bool) -> Work {
        let steps = nest.term.instrs.iter().map(|instr| match instr.op {
            Op::Fma(..) => 2,
            Op::Unary(..) | Op::Binary(..) | Op::Compare(..) | Op::Select(..) => 1,
            Op::Read(_) | Op::Lookup { .. } | Op::Const(_) | Op::Index(_) | Op::Cast(_) | Op::Bitcast(_) => 0,
        });
        let folds = nest.stores.iter().filter(|store| store.fold.is_some()).count();
        let tables = nest.term.lookups().map(|(read, _)| &nest.reads[read].view);
        let taken =
            tables.map(|view| points(&nest.loops).min(view.cells() as f64) * view.dtype.size() as f64);
        let bytes = nest.accesses().map(|access| touched(access, &nest.loops)).chain(taken).sum();
        Work {
            flops: (steps.sum::<usize>() + folds) as f64 * points(&nest.loops),
            bytes,
            time: self.start_time + self.arithmetic(nest, is_product) + bytes * self.byte_time(bytes),
        }
    }
}

/// The bytes of the cells that an access reaches.
pub fn touched(access: &Access, loops: &[Loop]) -> f64 {
    let points: f64 = access.address().loops().map(|(index, _)| loops[index].extent as f64).product();
    points.min(access.view.cells() as f64) * access.view.dtype.size() as f64
}

fn points(loops: &[Loop]) -> f64 {
    loops.iter().map(|each| each.extent as f64).product()
}

/// The registers that cells of a type take, where `f32` takes one.
fn width(dtype: DType) -> f64 {
    if dtype.size() == 8 { 2.0 } else { 1.0 }
}

/// What a step costs, in additions.
fn additions(op: &Op, dtype: DType) -> f64 {
    use Unary::{Abs, Ceil, Floor, Neg, Not, Round, Sqrt, Trunc};
    match op {
        Op::Read(_) | Op::Const(_) | Op::Index(_) => 0.0,
        Op::Unary(Sqrt, _) => 8.0,
        Op::Binary(Binary::Div, ..) if dtype.is_float() => 6.0,
        Op::Unary(Neg | Abs | Not | Floor | Ceil | Round | Trunc, _) => 1.0,
        Op::Unary(..) | Op::Binary(Binary::Div | Binary::Pow | Binary::Rem, ..) => 20.0,
        _ => 1.0,
    }
}
