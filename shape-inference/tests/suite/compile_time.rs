//! The check that the macro runs: step 1 alone, on labels that stand for any size.

use einfach_shape_inference::{Scope, Solver, Spec, TensorId};
use expect_test::{Expect, expect};

use crate::graph::{Graph, Op, below, seeded};

struct Function {
    solver: Solver<'static>,
    scope: Scope,
    line: usize,
}

impl Function {
    fn new() -> Function {
        let mut solver = Solver::new();
        Function { scope: solver.scope(), solver, line: 0 }
    }

    fn next_line(&mut self) -> usize {
        self.line += 1;
        self.line
    }

    fn opaque(&mut self) -> TensorId {
        self.solver.open("a tensor", 0)
    }

    fn argument(&mut self, name: &str, shape: &str) -> TensorId {
        let (x, line) = (self.opaque(), self.next_line());
        self.solver.name(x, Some(name));
        self.solver.declare_argument(x, &Spec::parse_declaration(shape).unwrap(), self.scope, line);
        x
    }

    fn declare(&mut self, x: TensorId, shape: &str) {
        let line = self.next_line();
        self.solver.declare(x, &Spec::parse_declaration(shape).unwrap(), self.scope, line);
    }

    fn spec(&mut self, text: &str, operands: &[TensorId]) -> TensorId {
        let line = self.next_line();
        self.solver.spec(&text.parse().unwrap(), operands, line)
    }

    fn add(&mut self, a: TensorId, b: TensorId) -> TensorId {
        let line = self.next_line();
        self.solver.pointwise(&[a, b], line)
    }

    fn says(&mut self, expected: Expect) {
        let conflicts: Vec<String> =
            self.solver.check().iter().map(|c| format!("line {}: {c}\n", c.origin)).collect();
        expected.assert_eq(&conflicts.concat());
    }
}

#[test]
fn attention_holds_for_any_sizes() {
    let mut f = Function::new();
    let (q, k, v) = (
        f.argument("q", "..., s | h, d"),
        f.argument("k", "..., t | h, d"),
        f.argument("v", "..., t | h, e"),
    );
    let scores = f.spec("..., s | h, d; ..., t | h, d => ..., s | t -> h", &[q, k]);
    let weights = f.spec("... | t -> ...", &[scores]);
    let result = f.spec("..., s | t -> h; ..., t | h, e => ..., s | h, e", &[weights, v]);
    f.declare(result, "..., s | h, e");
    assert_eq!(f.solver.check(), []);
    f.declare(result, "..., t | h, e");
    f.says(expect![[r#"
        line 8: this declaration needs the 2nd batch axis of the tensor to be `t`, but it is `s`
          ..., t | h, e
               ^
        `s` and `t` are declared separately, so their sizes may differ
    "#]]);
}

#[test]
fn one_mistake_gives_one_conflict() {
    let mut f = Function::new();
    let (q, k) = (f.argument("q", "..., s | h, d"), f.argument("k", "..., t | h, d"));
    let scores = f.spec("..., s | h, d; ..., s | h, d => ..., s | h", &[q, k]);
    f.declare(scores, "..., s | t -> h");
    f.says(expect![[r#"
        line 3: this spec needs the 2nd batch axis of `k` to be `s`, but it is `t`
          ..., s | h, d; ..., s | h, d => ..., s | h
                              ^
        `s` and `t` are declared separately, so their sizes may differ
    "#]]);
    assert_eq!(f.solver.check(), []);
}

#[test]
fn each_mistake_is_found() {
    let mut f = Function::new();
    let (x, y) = (f.argument("x", "... | n"), f.argument("y", "m"));
    f.add(x, y);
    f.spec("n => n", &[x]);
    f.spec("k:3 => k", &[y]);
    f.spec("ij => i", &[y]);
    f.solver.apply(y, x, 7);
    f.says(expect![[r#"
        line 3: sizes `n` and `m` do not broadcast
        `x` is `...|n` and `y` is `m`
        `m` and `n` are declared separately, so their sizes may differ
        line 4: this spec needs `x` to have no batch axes, but it may have 1
          n => n
          ^
        batch axes stand before a `|`; `... |` stands for any number of them
        a row variable in a signature stands for any number of axes, such as one
        line 5: this spec needs the output axis of `y` to be 3, but it is `m`
          k:3 => k
          ^^^
        `m` is in the signature, so it stands for any size
        line 6: this spec needs `y` to have 2 output axes, but it has 1
          ij => i
          ^^
        line 7: `apply` needs the input row of `y` to equal the output row of `x`, but `y` has no input axes and `x` has 1 output axis
    "#]]);
}

#[test]
fn what_may_be_right_passes() {
    let mut f = Function::new();
    let (x, unknown) = (f.argument("x", "... | n"), f.opaque());
    let heads = f.spec("... | (h:4, d) => ... | h, d", &[x]);
    f.declare(heads, "... | 4, e");
    let pooled = f.spec("... | {stride}*o+k:{size} => ... | o", &[x]);
    f.declare(pooled, "... | {count}");
    let sum = f.add(x, unknown);
    f.declare(sum, "a, b, ... | 5, n");
    assert_eq!(f.solver.check(), []);
}

#[test]
fn a_condition_may_make_labels_equal() {
    let mut f = Function::new();
    let (x, y) = (f.argument("x", "s"), f.argument("y", "t"));
    f.spec("i;i=>", &[x, y]);
    let mut guarded = f.solver.clone();
    guarded.relax();
    assert_eq!((guarded.check().len(), f.solver.check().len()), (0, 1));
}

#[test]
fn a_padded_window_keeps_its_label() {
    let mut f = Function::new();
    let (x, _) = (f.argument("x", "s"), f.argument("y", "t"));
    let smoothed = f.spec("o=+k:3 => o", &[x]);
    f.declare(smoothed, "t");
    assert_eq!(f.solver.check().iter().map(|conflict| conflict.origin).collect::<Vec<_>>(), [4]);
}

/// A signature's row variable is checked as one axis, which must not refuse what runs on any number of them.
#[test]
fn what_runs_on_every_number_of_axes_is_not_refused() {
    const ARGUMENTS: [&str; 4] = ["... | n", "n, ... |", "n, ..r..", "..r.. | n"];
    const SPECS: [&str; 8] = [
        "... | ... => ... | 0",
        "... | ... => (...) | ...",
        "... | ..., i => ... | i, ...",
        "..a.. | ..b.. => ..b.. | ..a..",
        "..., i | ... => ... | ..., i",
        "b | ... => ...",
        "... | ...; ... | ... => ... | ...",
        "..a.. | ...; ..b.. | ... => ..a.. | ...",
    ];
    let (mut correct, mut refused) = (0, 0);
    for seed in 0..1000 {
        let mut rng = seeded(seed);
        let arguments = [(); 2].map(|()| ARGUMENTS[below(&mut rng, ARGUMENTS.len())]);
        let mut f = Function::new();
        let mut tensors = arguments.map(|shape| f.argument("x", shape)).to_vec();
        let mut body = Vec::new();
        for made in 2..5 {
            let operands = [(); 2].map(|()| below(&mut rng, made));
            let [a, b] = operands.map(|at| tensors[at]);
            match SPECS.get(below(&mut rng, SPECS.len() + 3)) {
                Some(text) => {
                    let count = text.split(';').count();
                    tensors.push(f.spec(text, &[a, b][..count]));
                    body.push((Op::Spec(text.parse().unwrap()), operands[..count].to_vec()));
                }
                None => {
                    tensors.push(f.add(a, b));
                    body.push((Op::Pointwise, operands.to_vec()));
                }
            }
        }
        let runs = |batch: &str, r: &str| {
            let g = Graph::default();
            for shape in arguments {
                g.known(&shape.replace("...", batch).replace("..r..", r).replace('n', "13"));
            }
            for (op, operands) in &body {
                g.add(op.clone(), operands);
            }
            g.solve().is_ok()
        };
        let is_correct = ["", "2", "2,3"].iter().all(|batch| ["", "5", "5,7"].iter().all(|r| runs(batch, r)));
        let conflicts = f.solver.check();
        assert!(!is_correct || conflicts.is_empty(), "{arguments:?} {body:?}: {}", conflicts[0]);
        correct += usize::from(is_correct);
        refused += usize::from(!conflicts.is_empty());
    }
    assert!(correct > 50 && refused > 50, "{correct} are correct, and {refused} refused");
}
