//! A well-typed program for each seed.

use einfach::DType::{self, *};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::program::{Binary, Block, Kind, Op, Program, Ty, Unary};

const TYPES: [DType; 12] = [Bool, U8, I16, I32, I64, F16, BF16, F32, F32, F32, F64, F64];
const AXES: [&str; 6] = ["", "a", "b", "ab", "ba", "aa"];
const DEEPEST: usize = 3;

struct Generator {
    random: TestRng,
    scope: Vec<Kind>,
    /// How many more loops may nest. Large arrays get none, since plain loops would take long.
    loops: usize,
    has_while: bool,
}

pub fn program(seed: u64) -> Program {
    let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed.to_le_bytes(); 4].concat());
    let mut generator = Generator { random, scope: Vec::new(), loops: DEEPEST, has_while: false };
    // Large arrays are tiled.
    let sizes = match generator.below(40) {
        0 => [192, 181],
        1 => [generator.below(3), generator.below(3)],
        _ => [generator.pick(&[1, 2, 3, 4]), generator.pick(&[2, 3, 5, 17])],
    };
    generator.loops = if sizes[0] > 100 { 0 } else { DEEPEST };
    let mut program = Program { sizes, inputs: Vec::new(), body: Block::default(), is_differentiable: false };
    for input in 0..4 {
        let ty = if input == 3 {
            generator.pick(&[Ty::Float, Ty::Integer])
        } else {
            Ty::Of(generator.pick(&TYPES))
        };
        let axes = ["ab", "a", generator.pick(&AXES), ""][input];
        let cells = (0..program.dims(axes).iter().product()).map(|_| generator.cell(ty)).collect();
        generator.scope.push(Kind { ty, axes: axes.into() });
        program.inputs.push((generator.scope[input].clone(), cells));
    }
    let count = 3 + generator.below(10);
    let mut body = generator.steps(count, 0);
    body.results = vec![generator.scope.len() - 1, generator.any(), generator.any()];
    Program { body, is_differentiable: !generator.has_while && generator.below(2) == 0, ..program }
}

impl Generator {
    fn below(&mut self, end: usize) -> usize {
        self.random.random_range(0..end)
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    fn cell(&mut self, ty: Ty) -> f64 {
        match ty {
            Ty::Of(Bool) => self.below(2) as f64,
            Ty::Of(U8) => self.pick(&[0.0, 1.0, 2.0, 3.0, 200.0]),
            Ty::Integer => self.below(4) as f64,
            Ty::Float => self.pick(&[0.1, -0.5, 2.0, 0.0, 1.0 / 3.0]),
            _ if ty.is_float() => self.below(17) as f64 / 4.0 - 2.0,
            _ => self.below(7) as f64 - 3.0,
        }
    }

    /// A value that passes `fits`. The latest are the likeliest.
    fn find(&mut self, fits: impl Fn(&Kind) -> bool) -> Option<usize> {
        let found = Vec::from_iter((0..self.scope.len()).rev().filter(|&at| fits(&self.scope[at])));
        let among = self.pick(&[2, 4, usize::MAX]).min(found.len());
        (among > 0).then(|| found[self.below(among)])
    }

    fn any(&mut self) -> usize {
        self.find(|_| true).unwrap()
    }

    fn push(&mut self, block: &mut Block, op: Op, ty: Ty, axes: &str) -> usize {
        self.push_all(block, op, vec![Kind { ty, axes: axes.into() }]);
        self.scope.len() - 1
    }

    fn push_all(&mut self, block: &mut Block, op: Op, kinds: Vec<Kind>) {
        self.scope.extend(kinds.iter().cloned());
        block.steps.push((op, kinds));
    }

    fn steps(&mut self, count: usize, depth: usize) -> Block {
        let mut block = Block::default();
        while block.steps.len() < count {
            if depth < DEEPEST && self.below(5 + 2 * depth) == 0 {
                self.control(&mut block, depth);
            } else {
                self.operation(&mut block);
            }
        }
        block
    }

    fn operation(&mut self, block: &mut Block) -> Option<usize> {
        let x = self.any();
        let Kind { ty, axes } = self.scope[x].clone();
        let y = self.find(|other| other.axes == axes || other.axes.is_empty())?;
        let other = self.scope[y].ty;
        let (op, ty, axes) = match self.below(16) {
            0 => {
                let ty = self.pick(&[Ty::Float, Ty::Integer]);
                (Op::Number(self.cell(ty)), ty, String::new())
            }
            1 => (Op::Range, Ty::Of(I32), self.pick(&["a", "b"]).into()),
            2..=4 => {
                use Unary::*;
                let unary = self.pick(&[Neg, Abs, Relu, Floor, Sin, Tanh, StopGradient, Cast, Cast]);
                let ty = match unary {
                    Neg | Abs | Relu => ty.numeric(),
                    Floor | StopGradient => ty,
                    Sin | Tanh => ty.floating(),
                    Cast => Ty::Of(self.pick(&TYPES)),
                };
                (Op::Unary(unary, x), ty, axes)
            }
            5..=8 => {
                use Binary::*;
                let binary = self.pick(&[Add, Add, Sub, Mul, Mul, Maximum, Less]);
                let ty = match binary {
                    Less => Ty::Of(Bool),
                    Maximum => ty.meet(other),
                    _ => ty.meet(other).numeric(),
                };
                (Op::Binary(binary, x, y), ty, axes)
            }
            9 => {
                let flag = self.find(|flag| flag.axes == axes || flag.axes.is_empty())?;
                (Op::Select(flag, x, y), ty.meet(other).passed(), axes)
            }
            10..=12 => {
                let operands = if self.below(2) == 0 { vec![x] } else { vec![x, self.any()] };
                let read: String = operands.iter().map(|&operand| &*self.scope[operand].axes).collect();
                let kept = Some(self.pick(&AXES[..5]))
                    .filter(|kept| kept.chars().all(|label| read.contains(label)))?;
                let moves = operands.len() == 1 && read.chars().all(|label| kept.contains(label));
                let ty = self.scope[operands[operands.len() - 1]].ty.meet(ty);
                match operands.len() == 1 && self.below(4) == 0 {
                    true => (Op::Einmax(x), ty, kept.into()),
                    false => (Op::Einsum(operands), if moves { ty } else { ty.summed() }, kept.into()),
                }
            }
            _ if axes.is_empty() => return None,
            13 if self.below(2) == 0 => (Op::Cumsum(x), ty.passed().summed(), axes),
            13 => (Op::Softmax(x), ty.floating(), axes),
            _ => return self.indexed(block, x),
        };
        Some(self.push(block, op, ty, &axes))
    }

    fn indexed(&mut self, block: &mut Block, table: usize) -> Option<usize> {
        let Kind { ty, axes } = self.scope[table].clone();
        let mut positions = self.find(|own| own.ty.dtype().is_integer() && own.axes.len() <= 1)?;
        let along = self.scope[positions].axes.clone();
        // Some positions stay out of range.
        if self.below(8) > 0 {
            positions = self.push(block, Op::Positions(positions, axes.chars().next()?), Ty::Of(I32), &along);
        }
        let part = along + &axes[1..];
        if self.below(2) == 0 {
            return Some(self.push(block, Op::Take(table, positions), ty.passed(), &part));
        }
        let cells = self.find(|cells| cells.axes == part)?;
        let cells = self.push(block, Op::Unary(Unary::Cast, cells), Ty::Of(ty.dtype()), &part);
        let adds = ty != Ty::Of(Bool) && self.below(2) == 0;
        Some(self.push(block, Op::Put(table, positions, cells, adds), Ty::Of(ty.dtype()), &axes))
    }

    /// A body with these arguments, which gives values like `wanted` and then `more` of up to one axis.
    fn body(&mut self, arguments: &[Kind], wanted: &[Kind], more: usize, depth: usize) -> (Block, Vec<Kind>) {
        let outside = self.scope.len();
        self.scope.extend_from_slice(arguments);
        let count = 1 + self.below(4);
        let mut block = self.steps(count, depth + 1);
        for Kind { ty, axes } in wanted {
            let like = self.find(|own| own.axes == *axes && (*ty != Ty::Float || own.ty == *ty));
            let like = like.expect("the caller holds such a value");
            let is_same = self.scope[like].ty == *ty;
            let result =
                if is_same { like } else { self.push(&mut block, Op::Unary(Unary::Cast, like), *ty, axes) };
            block.results.push(result);
        }
        block.results.extend((0..more).filter_map(|_| self.find(|own| own.axes.len() <= 1)));
        let kinds = block.results.iter().map(|&result| self.passed(result)).collect();
        self.scope.truncate(outside);
        (block, kinds)
    }

    fn passed(&self, value: usize) -> Kind {
        Kind { ty: self.scope[value].ty.passed(), axes: self.scope[value].axes.clone() }
    }

    fn control(&mut self, block: &mut Block, depth: usize) -> Option<()> {
        let carries = Vec::from_iter((0..=self.below(2)).map(|_| self.any()));
        let carried = Vec::from_iter(carries.iter().map(|&carry| self.passed(carry)));
        let (scalar, label) = (self.find(|own| own.axes.is_empty())?, self.pick(&['a', 'b']));
        let sequences: Option<Vec<usize>> =
            (0..=self.below(2)).map(|_| self.find(|own| own.axes.starts_with(label))).collect();
        let choice = self.below(if self.loops > depth { 8 } else { 3 });
        let (op, kinds) = match choice {
            0 | 1 => (Op::Cond(scalar, [(); 2].map(|()| self.body(&[], &carried, 0, depth).0)), carried),
            2 => {
                let (body, kinds) = self.body(&[], &carried, 1, depth);
                (Op::Checkpoint(body), kinds)
            }
            3 => {
                self.has_while = true;
                (Op::While(carries, scalar, self.body(&carried, &carried, 0, depth).0), carried)
            }
            _ => {
                let (sequences, is_scan) = (sequences?, choice < 6);
                let carried = if is_scan { carried } else { Vec::new() };
                let item = |&sequence: &usize| Kind {
                    axes: self.scope[sequence].axes[1..].into(),
                    ..self.passed(sequence)
                };
                let arguments = [carried.clone(), sequences.iter().map(item).collect()].concat();
                let (body, mut kinds) = self.body(&arguments, &carried, 2, depth);
                kinds[carried.len()..].iter_mut().for_each(|kind| kind.axes.insert(0, label));
                (if is_scan { Op::Scan(carries, sequences, body) } else { Op::Vmap(sequences, body) }, kinds)
            }
        };
        self.push_all(block, op, kinds);
        Some(())
    }
}
