//! Turns the checks of a simplified graph into one more output: a record of the first that fails.
//!
//! The record is carried through loops and branches, so a check counts just where its work is done.

use std::sync::Arc;

use einfach_kernels::DType;
use einfach_kernels::ir::{self, Affine, Binary, Compare, Fold, Host, Kernel, Scalar, Stop, Term, Val, View};
use rustc_hash::FxHashSet;

use crate::graph::{ArrayType, Call, Check, Contraction, Graph, Id, Primitive};

/// A record is the number of a check, from 1, and the lower and the upper bits of a bad value. 0 is for no check.
const WORDS: usize = 3;

/// What the numbers in a record stand for: each check, and the type of the value that it shows.
#[derive(Default)]
pub(super) struct Checks(Vec<(Check, DType)>);

impl Checks {
    /// The call to the host that reads a record, and stops the run if a check has failed.
    pub fn into_kernel(self, record: View) -> Kernel {
        let function = Arc::new(move |inputs: &[&[u8]], _: &mut [&mut [u8]]| self.verdict(inputs[0]));
        Kernel::Host(Host { name: "checks".into(), function, inputs: vec![record], outputs: Vec::new() })
    }

    fn verdict(&self, record: &[u8]) -> Result<(), Stop> {
        let [number, low, high]: [u32; WORDS] = bytemuck::pod_read_unaligned(record);
        let Some((check, dtype)) = self.0.get((number as usize).wrapping_sub(1)) else { return Ok(()) };
        let value = Scalar { dtype: *dtype, bits: u64::from(high) << 32 | u64::from(low) };
        let message = check.message.replacen("{}", &value.to_string(), 1);
        Err(Stop::Check { origin: check.origin.unwrap_or_default(), message })
    }
}

/// `source` without checks, and with the record as its last output. It is `None` if there are no checks.
pub(super) fn collect(source: &Graph) -> Option<(Graph, Checks)> {
    let mut checks = Checks::default();
    let graph = has_checks(source).then(|| {
        Graph::function(&source.array_types(&source.inputs), |graph, inputs| {
            let clean = graph.zeros(DType::U32, &[WORDS]);
            let mut outputs = checks.inline(graph, source, &[&[clean], inputs].concat());
            outputs.rotate_left(1);
            outputs
        })
    })?;
    Some((graph, checks))
}

fn has_checks(graph: &Graph) -> bool {
    let mut live = graph.nodes.iter().zip(graph.uses()).filter(|(_, uses)| *uses > 0);
    live.any(|(node, _)| match &node.primitive {
        Primitive::Call(call) => call.bodies().into_iter().any(has_checks),
        op => matches!(op, Primitive::Check(_)),
    })
}

/// The types of the arguments of `body`, after that of a record.
fn with_record(body: &Graph) -> Vec<ArrayType> {
    [vec![(DType::U32, vec![WORDS])], body.array_types(&body.inputs)].concat()
}

impl Checks {
    /// Copies `source` into `graph`. Both `arguments` and the results start with a record.
    fn inline(&mut self, graph: &mut Graph, source: &Graph, arguments: &[Id]) -> Vec<Id> {
        let (mut record, mut seen) = (arguments[0], FxHashSet::default());
        let outputs = source.follow(&arguments[1..], &mut |node, inputs| match &node.primitive {
            Primitive::Check(check) => {
                if seen.insert(inputs[1]) {
                    record = self.note(graph, check, record, inputs[1], inputs[2]);
                }
                vec![inputs[0]]
            }
            Primitive::Call(call) => {
                let mut results = self.call(graph, call, &[&[record], &inputs[..]].concat());
                record = results.remove(0);
                results
            }
            op => vec![graph.push(op.clone(), inputs, node.dtype, &node.dims)],
        });
        [vec![record], outputs].concat()
    }

    fn body(&mut self, source: &Graph) -> Graph {
        Graph::function(&with_record(source), |graph, arguments| self.inline(graph, source, arguments))
    }

    /// As [`inline`](Checks::inline), for a call.
    fn call(&mut self, graph: &mut Graph, call: &Arc<Call>, arguments: &[Id]) -> Vec<Id> {
        let (record, inputs) = (arguments[0], &arguments[1..]);
        match &**call {
            _ if !call.bodies().into_iter().any(has_checks) => {
                [vec![record], graph.call(Arc::clone(call), inputs.to_vec())].concat()
            }
            &Call::Scan { ref body, carries, constants, steps, ref limit, reverse } => {
                let scan = Call::Scan {
                    body: self.body(body),
                    carries: carries + 1,
                    constants,
                    steps,
                    limit: limit.clone(),
                    reverse,
                };
                graph.call(scan, arguments.to_vec())
            }
            Call::Cond { then, otherwise } => graph.cond(
                inputs[0],
                self.body(then),
                self.body(otherwise),
                &[&[record], &inputs[1..]].concat(),
            ),
            Call::While { test, body } => self.while_loop(graph, test, body, arguments),
            Call::Function { .. } | Call::Host(_) => {
                unreachable!("these have no bodies in a simplified graph")
            }
        }
    }

    /// A test cannot change the record, so its checks are made again after it. A failure ends the loop.
    fn while_loop(&mut self, graph: &mut Graph, test: &Graph, body: &Graph, arguments: &[Id]) -> Vec<Id> {
        let goes_on = Graph::function(&with_record(test), |graph, own| {
            let (flag, number) =
                (self.inline(graph, test, own)[1], graph.view(own[0], &[], vec![Affine::constant(0)]));
            vec![graph.map(&[], &[flag, number], |term, cells| {
                let is_clean = is_zero(term, cells[1]);
                term.binary(Binary::And, cells[0], is_clean)
            })]
        });
        let step = Graph::function(&with_record(body), |graph, own| {
            let record = self.inline(graph, test, own)[0];
            self.inline(graph, body, &[&[record], &own[1..]].concat())
        });
        let mut results = graph.call(Call::While { test: goes_on, body: step }, arguments.to_vec());
        results[0] = self.inline(graph, test, &[&results, &arguments[results.len()..]].concat())[0];
        results
    }

    /// The record after one more check, which shows the greatest of its bad values.
    fn note(&mut self, graph: &mut Graph, check: &Check, record: Id, is_bad: Id, shown: Id) -> Id {
        let (dtype, dims) = graph.array_type(shown);
        let dtype = if dtype.is_float() || dtype.size() >= 4 { dtype.arithmetic() } else { DType::I32 };
        self.0.push((check.clone(), dtype));
        let number = self.0.len();

        let over_all = Contraction::new(dims.clone(), vec![Affine::identity(dims.len()); 2], Vec::new());
        let mut greatest = |term: &dyn Fn(&mut Term, &[Val]) -> Val| {
            graph.contract_with(
                Contraction { fold: Fold::Max, ..over_all.clone() },
                &[is_bad, shown],
                &[],
                term,
            )
        };
        let failures = greatest(&|term, cells| term.cast(cells[0], DType::U32));
        let worst = greatest(&|term, cells| {
            let (value, lowest) = (term.cast(cells[1], dtype), term.constant(Scalar::lowest(dtype)));
            term.select(cells[0], value, lowest)
        });

        let earlier = graph.view(record, &[], vec![Affine::constant(0)]);
        graph.map(&[WORDS], &[record, earlier, failures, worst], |term, cells| {
            let [low, high] = words(term, cells[3]);
            let (word, number) =
                (term.index(Affine::of_loop(0), DType::U32), term.number(low, number as f64));
            let one = term.number(word, 1.0);
            let (is_number, is_low) = (is_zero(term, word), term.compare(Compare::Eq, word, one));
            let half = term.select(is_low, low, high);
            let own = term.select(is_number, number, half);
            let (is_first, holds) = (is_zero(term, cells[1]), is_zero(term, cells[2]));
            let next = term.select(holds, cells[0], own);
            term.select(is_first, next, cells[0])
        })
    }
}

fn is_zero(term: &mut Term, value: Val) -> Val {
    let zero = term.number(value, 0.0);
    term.compare(Compare::Eq, value, zero)
}

/// The lower and the upper bits of a value of 32 or 64 bits.
fn words(term: &mut Term, value: Val) -> [Val; 2] {
    let dtype = term.dtype(value);
    let unsigned = if dtype.size() == 4 { DType::U32 } else { DType::U64 };
    let bits = if dtype == unsigned { value } else { term.push(ir::Op::Bitcast(value), unsigned) };
    if unsigned == DType::U32 {
        return [bits, term.number(bits, 0.0)];
    }
    let half = term.number(bits, 32.0);
    [bits, term.binary(Binary::Shr, bits, half)].map(|word| term.cast(word, DType::U32))
}
