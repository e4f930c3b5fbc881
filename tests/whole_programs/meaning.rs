//! What a program means: plain loops in `f64`, which carry each value's derivative along.

use std::cell::Cell as Flag;

use einfach::{DType, Error, Tensor};

use crate::ball::{Ball, precision};
use crate::program::{Binary, Block, Kind, Op, Program, Ty, Unary};

/// Rounding could change a choice, or a value is too large for its type.
pub struct Unsure;

/// A value and its derivative.
#[derive(Clone, Copy, Default)]
struct Cell(Ball, Ball);

#[derive(Clone)]
struct Value {
    kind: Kind,
    cells: Vec<Cell>,
    /// Whether it needs work that fails a check.
    is_spoilt: bool,
}

pub struct Meaning {
    results: Vec<Value>,
    slope: Option<Ball>,
    /// Whether any work fails a check, needed or not.
    may_fail: bool,
}

pub fn is_check(error: &Error) -> bool {
    ["out of range", "does not fit in", "overflows i32", "no cell to read"]
        .iter()
        .any(|words| error.message().contains(words))
}

impl Meaning {
    pub fn of(program: &Program) -> Result<Meaning, Unsure> {
        let input = |(kind, cells): &(Kind, Vec<f64>)| {
            let slope = Ball::exact(f64::from(kind.ty.is_float()));
            Value {
                kind: kind.clone(),
                cells: cells.iter().map(|&cell| Cell(Ball::exact(cell), slope)).collect(),
                is_spoilt: false,
            }
        };
        let (may_fail, coarsest) = (Flag::new(false), Flag::new(1e-15));
        let machine = Machine { program, may_fail: &may_fail, coarsest: &coarsest };
        let inputs = Vec::from_iter(program.inputs.iter().map(input));
        // The first run finds the coarsest type, to which a gradient may be rounded anywhere on its way.
        inputs.iter().for_each(|input| machine.meets(input.kind.ty));
        machine.block(&program.body, inputs.clone())?;
        let results = machine.block(&program.body, inputs)?;
        let slopes = results
            .iter()
            .flat_map(|result| &result.cells)
            .map(|&cell| machine.scaled(cell, Ball::exact(1.0)));
        let slope = program.is_differentiable.then(|| slopes.fold(Ball::default(), |a, b| a + b));
        Ok(Meaning { results, slope, may_fail: may_fail.get() })
    }

    pub fn judge(&self, outcome: einfach::Result<Vec<Tensor>>) -> Result<(), String> {
        let found = match outcome {
            Err(error) if self.may_fail && is_check(&error) => return Ok(()),
            Err(error) => return Err(error.to_string()),
            Ok(_) if self.results.iter().any(|result| result.is_spoilt) => {
                return Err("a check should have failed".into());
            }
            Ok(found) => found,
        };
        let wanted = self
            .results
            .iter()
            .map(|result| (result.kind.ty, result.cells.iter().map(|cell| cell.0).collect()));
        let slope = self.slope.map(|slope| (Ty::Of(DType::F64), vec![slope.blurred(slope.radius * 8.0)]));
        for (at, (tensor, (ty, cells))) in found.iter().zip(wanted.chain(slope)).enumerate() {
            let (dtype, got) = (tensor.dtype().unwrap(), tensor.cast(DType::F64).to_vec::<f64>().unwrap());
            // A saved program gives what has no type as a reader sees it.
            let is_typed =
                ty == Ty::Float && (tensor * einfach::scalar(1, DType::F16)).dtype().unwrap() == DType::F32;
            let is_near = |(got, wanted): (&f64, &Ball)| {
                (got - wanted.mid).abs() <= if is_typed { wanted.rounded(dtype) } else { *wanted }.radius
            };
            let first = got.iter().zip(&cells).position(|pair| !is_near(pair));
            if dtype != ty.dtype() || got.len() != cells.len() || first.is_some() {
                let differing = first.map(|cell| (cell, got[cell], cells[cell]));
                return Err(format!(
                    "result {at} has {} cells of {dtype} for {} of {ty:?}: {differing:?}",
                    got.len(),
                    cells.len()
                ));
            }
        }
        Ok(())
    }
}

struct Machine<'a> {
    program: &'a Program,
    may_fail: &'a Flag<bool>,
    /// The relative precision of the coarsest float type so far.
    coarsest: &'a Flag<f64>,
}

impl Machine<'_> {
    fn meets(&self, ty: Ty) {
        if let Ty::Of(dtype) = ty
            && dtype.is_float()
        {
            self.coarsest.set(self.coarsest.get().max(precision(dtype).0));
        }
    }

    /// The derivative of `cell` times a slope.
    fn scaled(&self, cell: Cell, slope: Ball) -> Ball {
        let product = cell.1 * slope;
        // Half precision loses the digits of a small gradient altogether.
        let floor = if self.coarsest.get() > 1e-4 && cell.1.reach() > 0.0 {
            1e-6 * cell.1.reach().max(1.0)
        } else {
            0.0
        };
        product.blurred(self.coarsest.get() * product.reach() + floor)
    }

    fn product(&self, a: Cell, b: Cell) -> Cell {
        Cell(a.0 * b.0, self.scaled(a, b.0) + self.scaled(b, a.0))
    }

    fn sum(&self, terms: &[Cell], ty: Ty) -> Cell {
        let slopes = terms.iter().map(|&term| self.scaled(term, Ball::exact(1.0)));
        let values = Vec::from_iter(terms.iter().map(|term| term.0));
        Cell(Ball::sum(&values, held(ty)), slopes.fold(Ball::default(), |a, b| a + b))
    }

    /// A cell in a type. Integers wrap.
    fn stored(&self, Cell(value, slope): Cell, ty: Ty) -> Result<Cell, Unsure> {
        self.meets(ty);
        let limit =
            if self.coarsest.get() == precision(DType::F16).0 || held(ty) == DType::F16 { 3e4 } else { 1e9 };
        if value.reach() > limit || slope.reach() > 1e4 && self.program.is_differentiable {
            return Err(Unsure);
        }
        let whole = value.mid as i64;
        Ok(match held(ty) {
            dtype if dtype.is_float() => Cell(value.rounded(dtype), slope),
            DType::U8 => exact(f64::from(whole as u8)),
            DType::I16 => exact(f64::from(whole as i16)),
            _ => exact(whole as f64),
        })
    }

    /// A value where it meets `ty`. A number that does not fit fails a check.
    fn met(&self, value: &Value, ty: Ty, is_spoilt: &mut bool) -> Result<Vec<Cell>, Unsure> {
        let cells = value.cells.iter().map(|&cell| self.stored(cell, ty)).collect::<Result<Vec<_>, _>>()?;
        *is_spoilt |= !ty.is_float() && cells.iter().zip(&value.cells).any(|(a, b)| a.0.mid != b.0.mid);
        Ok(cells)
    }

    fn block(&self, block: &Block, mut scope: Vec<Value>) -> Result<Vec<Value>, Unsure> {
        for (op, kinds) in &block.steps {
            let results = match op {
                Op::Cond(..) | Op::Scan(..) | Op::While(..) | Op::Vmap(..) | Op::Checkpoint(_) => {
                    self.control(op, kinds, &scope)?
                }
                _ => vec![self.step(op, &kinds[0], &scope)?],
            };
            scope.extend(
                results.into_iter().zip(kinds).map(|(result, kind)| Value { kind: kind.clone(), ..result }),
            );
        }
        Ok(block.results.iter().map(|&result| scope[result].clone()).collect())
    }

    fn control(&self, op: &Op, kinds: &[Kind], scope: &[Value]) -> Result<Vec<Value>, Unsure> {
        // A table without rows is refused even in a body that never runs.
        self.may_fail.set(self.may_fail.get() || self.program.sizes.contains(&0));
        let passed = |&at: &usize| Value {
            kind: Kind { ty: scope[at].kind.ty.passed(), ..scope[at].kind.clone() },
            ..scope[at].clone()
        };
        let run = |body, arguments: &[Value]| self.block(body, [scope, arguments].concat());
        let spoilt = |values: Vec<Value>, by: &Value| {
            values
                .into_iter()
                .map(|value| Value { is_spoilt: value.is_spoilt || by.is_spoilt, ..value })
                .collect()
        };
        let (carries, sequences, body) = match op {
            Op::Cond(flag, [then, otherwise]) => {
                let taken = if scope[*flag].cells[0].0.sign()? != 0.0 { then } else { otherwise };
                return Ok(spoilt(run(taken, &[])?, &scope[*flag]));
            }
            Op::Checkpoint(body) => return run(body, &[]),
            Op::While(carries, rounds, body) => {
                let mut carried = Vec::from_iter(carries.iter().map(passed));
                for _ in 0..scope[*rounds].cells[0].0.stepped(|rounds| rounds.abs().min(3.0).ceil())? as usize
                {
                    scope[*rounds].cells[0].0.sign()?;
                    carried = retyped(run(body, &carried)?, kinds);
                }
                return Ok(spoilt(carried, &scope[*rounds]));
            }
            Op::Scan(carries, sequences, body) => (&carries[..], sequences, body),
            Op::Vmap(batches, body) => (&[][..], batches, body),
            _ => unreachable!("this is no control flow"),
        };
        let mut results = Vec::from_iter(carries.iter().map(passed));
        results.extend(kinds[carries.len()..].iter().map(|kind| Value {
            kind: kind.clone(),
            cells: Vec::new(),
            is_spoilt: false,
        }));
        let steps = self.program.dims(&scope[sequences[0]].kind.axes)[0];
        for step in 0..steps {
            let item = |sequence| {
                let Value { kind, cells, is_spoilt } = passed(sequence);
                let width = cells.len() / steps;
                Value {
                    kind: Kind { axes: kind.axes[1..].into(), ..kind },
                    cells: cells[step * width..][..width].to_vec(),
                    is_spoilt,
                }
            };
            let arguments =
                Vec::from_iter(results[..carries.len()].iter().cloned().chain(sequences.iter().map(item)));
            for (at, (result, next)) in results.iter_mut().zip(run(body, &arguments)?).enumerate() {
                if at < carries.len() {
                    (result.cells, result.is_spoilt) = (Vec::new(), false);
                }
                result.cells.extend(next.cells);
                result.is_spoilt |= next.is_spoilt;
            }
        }
        Ok(results)
    }

    /// The position of the cell of `axes` at each point of the space of the labels `a` and `b`.
    fn positions(&self, axes: &str, labels: &str) -> Vec<usize> {
        let [a, b] = [("a", 0), ("b", 1)]
            .map(|(label, at)| if labels.contains(label) { self.program.sizes[at] } else { 1 });
        let position = |point: [usize; 2]| {
            axes.bytes()
                .map(|label| usize::from(label - b'a'))
                .fold(0, |flat, at| flat * self.program.sizes[at] + point[at])
        };
        (0..a * b).map(|point| position([point / b, point % b])).collect()
    }

    fn step(&self, op: &Op, kind: &Kind, scope: &[Value]) -> Result<Value, Unsure> {
        let (ty, dims) = (kind.ty, self.program.dims(&kind.axes));
        let (count, width): (usize, usize) = (dims.iter().product(), dims.iter().skip(1).product());
        let mut fails = false;
        let at = |cells: &[Cell], position: usize| cells[position % cells.len()];
        let (cells, operands): (Vec<Cell>, Vec<usize>) = match *op {
            Op::Number(value) => (vec![exact(value)], vec![]),
            Op::Range => ((0..count).map(|cell| exact(cell as f64)).collect(), vec![]),
            Op::Unary(unary, x) => {
                let cells = scope[x].cells.iter().map(|&cell| self.unary(unary, cell, scope[x].kind.ty, ty));
                (cells.collect::<Result<_, _>>()?, vec![x])
            }
            Op::Binary(binary, x, y) => {
                let common = scope[x].kind.ty.meet(scope[y].kind.ty);
                let (a, b) =
                    (self.met(&scope[x], common, &mut fails)?, self.met(&scope[y], common, &mut fails)?);
                let cells = (0..count).map(|cell| self.binary(binary, at(&a, cell), at(&b, cell)));
                (cells.collect::<Result<_, _>>()?, vec![x, y])
            }
            Op::Select(flag, x, y) => {
                let mut misfits = [false; 2];
                let branches =
                    [self.met(&scope[x], ty, &mut misfits[0])?, self.met(&scope[y], ty, &mut misfits[1])?];
                let side = |cell| Ok(usize::from(at(&scope[flag].cells, cell).0.sign()? == 0.0));
                let sides: Vec<usize> = (0..count).map(side).collect::<Result<_, _>>()?;
                // What no cell chooses need not be computed, and nor need a flag that changes nothing.
                self.may_fail.set(self.may_fail.get() || misfits.contains(&true));
                fails = sides.iter().any(|&side| misfits[side]);
                let needed = sides.iter().map(|&side| [x, y][side]).chain((x != y).then_some(flag));
                ((0..count).map(|cell| at(&branches[sides[cell]], cell)).collect(), needed.collect())
            }
            Op::Einsum(ref operands) => {
                let terms = self.terms(operands, kind, scope, &mut fails)?;
                (terms.iter().map(|terms| self.sum(terms, ty)).collect(), operands.clone())
            }
            Op::Einmax(x) => {
                let terms = self.terms(&[x], kind, scope, &mut fails)?;
                (terms.iter().map(|terms| self.greatest(terms)).collect::<Result<_, _>>()?, vec![x])
            }
            Op::Cumsum(x) | Op::Softmax(x) => {
                let column = |cell: usize, end: usize| {
                    Vec::from_iter(scope[x].cells[cell % width..end].iter().step_by(width).copied())
                };
                let own = |cell| match op {
                    Op::Cumsum(_) => Ok(self.sum(&column(cell, cell + 1), ty)),
                    _ => self.softmax(scope[x].cells[cell], &column(cell, count), ty),
                };
                ((0..count).map(own).collect::<Result<_, _>>()?, vec![x])
            }
            Op::Positions(x, label) => {
                let size = self.program.dims(&label.to_string())[0].max(1) as f64;
                (scope[x].cells.iter().map(|cell| exact(cell.0.mid.rem_euclid(size))).collect(), vec![x])
            }
            Op::Take(table, positions) | Op::Put(table, positions, ..) => {
                let dims = self.program.dims(&scope[table].kind.axes);
                let (rows, width) = (dims[0], dims[1..].iter().product::<usize>());
                let is_inside = |cell: &Cell| (0.0..rows as f64).contains(&cell.0.mid);
                fails |= !scope[positions].cells.iter().all(is_inside);
                let targets = scope[positions].cells.iter().flat_map(|row| {
                    (0..width).map(move |column| is_inside(row).then(|| row.0.mid as usize * width + column))
                });
                let Op::Put(_, _, written, adds) = *op else {
                    let cells = targets
                        .map(|target| target.map_or(Cell::default(), |target| scope[table].cells[target]));
                    return self.value(kind, cells.collect(), &[table, positions], scope, fails);
                };
                let mut terms = Vec::from_iter(
                    self.met(&scope[table], ty, &mut fails)?.into_iter().map(|cell| vec![cell]),
                );
                for (target, &cell) in
                    targets.zip(&scope[written].cells).filter_map(|(target, cell)| Some((target?, cell)))
                {
                    terms[target].truncate(if adds { usize::MAX } else { 0 });
                    terms[target].push(cell);
                }
                let sums = Value {
                    kind: kind.clone(),
                    cells: terms.iter().map(|terms| self.sum(terms, ty)).collect(),
                    is_spoilt: false,
                };
                let cells = if held(ty).size() < 4 { self.met(&sums, ty, &mut fails)? } else { sums.cells };
                (cells, vec![table, positions, written])
            }
            _ => unreachable!("this is control flow"),
        };
        self.value(kind, cells, &operands, scope, fails)
    }

    fn value(
        &self,
        kind: &Kind,
        cells: Vec<Cell>,
        operands: &[usize],
        scope: &[Value],
        fails: bool,
    ) -> Result<Value, Unsure> {
        let is_empty = self.program.sizes.contains(&0);
        self.may_fail.set(self.may_fail.get() || fails || is_empty);
        let cells = cells.into_iter().map(|cell| self.stored(cell, kind.ty)).collect::<Result<_, _>>()?;
        // Work on no cells needs nothing.
        Ok(Value {
            kind: kind.clone(),
            cells,
            is_spoilt: !is_empty && (fails || operands.iter().any(|&x| scope[x].is_spoilt)),
        })
    }

    /// For each cell of the result of a spec, the products that meet in it.
    fn terms(
        &self,
        operands: &[usize],
        kind: &Kind,
        scope: &[Value],
        fails: &mut bool,
    ) -> Result<Vec<Vec<Cell>>, Unsure> {
        let labels: String = operands.iter().map(|&x| &*scope[x].kind.axes).collect();
        let targets = self.positions(&kind.axes, &labels);
        let mut products = vec![exact(1.0); targets.len()];
        for &x in operands {
            let cells = self.met(&scope[x], kind.ty, fails)?;
            let read = self.positions(&scope[x].kind.axes, &labels);
            products
                .iter_mut()
                .zip(read)
                .for_each(|(product, at)| *product = self.product(*product, cells[at]));
        }
        let mut terms = vec![Vec::new(); self.program.dims(&kind.axes).iter().product()];
        targets.into_iter().zip(products).for_each(|(target, product)| terms[target].push(product));
        Ok(terms)
    }

    /// Each tie of an `einmax` has the whole gradient.
    fn greatest(&self, terms: &[Cell]) -> Result<Cell, Unsure> {
        let top = *terms.iter().max_by(|a, b| a.0.mid.total_cmp(&b.0.mid)).ok_or(Unsure)?;
        let (mut slope, mut doubts) = (Ball::default(), 0);
        for &term in terms {
            match (term.0 + -top.0).sign() {
                Ok(0.0) => slope = slope + self.scaled(term, Ball::exact(1.0)),
                Ok(_) => {}
                Err(Unsure) => (doubts, slope) = (doubts + 1, slope + self.scaled(term, Ball::exact(1.0))),
            }
        }
        // The greatest cell cannot be told from itself.
        if doubts > usize::from(top.0.radius > 0.0) { Err(Unsure) } else { Ok(Cell(top.0, slope)) }
    }

    fn softmax(&self, own: Cell, column: &[Cell], ty: Ty) -> Result<Cell, Unsure> {
        let (blur, size) = column
            .iter()
            .fold((0.0f64, 0.0f64), |(blur, size), cell| (blur.max(cell.0.radius), size.max(cell.0.reach())));
        let relative =
            (2.0 * blur + (size + column.len() as f64) * 4.0 * precision(held(ty).arithmetic()).0).exp_m1();
        let share = |cell: Cell| {
            let mid = 1.0 / column.iter().map(|other| (other.0.mid - cell.0.mid).exp()).sum::<f64>();
            Ball { mid, radius: mid * relative + 1e-37 }
        };
        // A long column would take cubic time.
        if column.len() > 100 || relative > 0.1 {
            return Err(Unsure);
        }
        let mean = column.iter().fold(Ball::default(), |mean, &cell| mean + self.scaled(cell, share(cell)));
        let value = share(own);
        Ok(Cell(value, self.scaled(own, value) + -self.scaled(Cell(value, mean), value)))
    }

    fn unary(&self, unary: Unary, x: Cell, from: Ty, ty: Ty) -> Result<Cell, Unsure> {
        // A function whose slope, and the slope of that, are at most 1.
        let smooth = |value: f64, slope: f64| {
            let radius = x.0.radius + 2.0 * precision(held(ty).arithmetic()).0 * value.abs().max(1e-30);
            let coarse = 2.0 * precision(held(ty)).0;
            Cell(
                Ball { mid: value, radius },
                self.scaled(x, Ball { mid: slope, radius: x.0.radius + coarse }),
            )
        };
        Ok(match unary {
            Unary::Neg => Cell(-x.0, -x.1),
            Unary::Abs => self.product(x, exact(x.0.sign()?)),
            Unary::Relu => self.product(x, exact(x.0.sign()?.max(0.0))),
            Unary::Floor => exact(x.0.stepped(f64::floor)?),
            Unary::Sin => smooth(x.0.mid.sin(), x.0.mid.cos()),
            Unary::Tanh => smooth(x.0.mid.tanh(), 1.0 - x.0.mid.tanh().powi(2)),
            Unary::StopGradient => Cell(x.0, Ball::default()),
            Unary::Cast if ty == Ty::Of(DType::Bool) => exact(x.0.sign()?.abs()),
            Unary::Cast if from.is_float() && !ty.is_float() => {
                let (least, greatest) =
                    if ty == Ty::Of(DType::U8) { (0.0, 255.0) } else { (-32768.0, 32767.0) };
                exact(x.0.stepped(|x| {
                    if held(ty).size() < 4 { x.trunc().clamp(least, greatest) } else { x.trunc() }
                })?)
            }
            Unary::Cast => Cell(x.0, self.scaled(x, Ball::exact(1.0))),
        })
    }

    fn binary(&self, binary: Binary, a: Cell, b: Cell) -> Result<Cell, Unsure> {
        let weighted = |[first, second]: [f64; 2]| {
            let [a, b] = [(a, first), (b, second)].map(|(cell, weight)| self.product(cell, exact(weight)));
            Cell(a.0 + b.0, a.1 + b.1)
        };
        Ok(match binary {
            Binary::Add => weighted([1.0, 1.0]),
            Binary::Sub => weighted([1.0, -1.0]),
            Binary::Mul => self.product(a, b),
            Binary::Less => exact(f64::from((a.0 + -b.0).sign()? < 0.0)),
            Binary::Maximum => weighted(
                [1.0, -1.0].map(|side| (a.0 + -b.0).sign().map_or(f64::NAN, |sign| 0.5 + 0.5 * side * sign)),
            ),
        })
        .and_then(|cell| if cell.0.mid.is_nan() { Err(Unsure) } else { Ok(cell) })
    }
}

fn exact(value: f64) -> Cell {
    Cell(Ball::exact(value), Ball::default())
}

fn held(ty: Ty) -> DType {
    match ty {
        Ty::Of(dtype) => dtype,
        Ty::Integer => DType::I64,
        Ty::Float => DType::F64,
    }
}

fn retyped(values: Vec<Value>, kinds: &[Kind]) -> Vec<Value> {
    values.into_iter().zip(kinds).map(|(value, kind)| Value { kind: kind.clone(), ..value }).collect()
}
