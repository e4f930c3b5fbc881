//! Which slot holds each value of a lane term.

use super::super::space::Space;
use crate::ir::{Op, Val};

pub struct Slots {
    /// A bitcast has the slot of its operand.
    pub of_value: Vec<usize>,
    pub count: usize,
    /// For each value but a bitcast, whether an output takes its lanes.
    pub is_result: Vec<bool>,
}

impl Slots {
    /// A slot is used again after the last step that reads it.
    pub fn new(Space { term, outputs, .. }: &Space) -> Slots {
        let (mut owners, mut last_use) = (Vec::<usize>::new(), vec![0; term.steps.len()]);
        for (position, (step, _)) in term.steps.iter().enumerate() {
            step.operands().iter().for_each(|operand| last_use[owners[operand.0]] = position);
            owners.push(if let Some(Op::Bitcast(a)) = term.op(Val(position)) {
                owners[a.0]
            } else {
                position
            });
        }
        let mut is_result = vec![false; owners.len()];
        outputs.iter().for_each(|output| is_result[owners[output.value.0]] = true);

        // Constants are filled in once, before all strips, so they share with nothing.
        let is_constant = |value: usize| term.as_const(Val(value)).is_some();
        let (mut of_value, mut free, mut count) = (Vec::<usize>::new(), Vec::new(), 0);
        for (position, (step, _)) in term.steps.iter().enumerate() {
            let existing = match owners[position] {
                owner if owner != position => Some(of_value[owner]),
                _ if is_constant(position) => None,
                _ => free.pop(),
            };
            of_value.push(existing.unwrap_or(count));
            count += usize::from(existing.is_none());
            for owner in step.operands().iter().map(|operand| owners[operand.0]) {
                if last_use[owner] == position && !is_result[owner] && !is_constant(owner) {
                    free.push(of_value[owner]);
                    last_use[owner] = usize::MAX;
                }
            }
        }
        Slots { of_value, count, is_result }
    }
}
