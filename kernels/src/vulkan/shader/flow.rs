//! Branches, loops and barriers.

use spirv::{LoopControl, MemorySemantics, Op, Scope, SelectionControl, StorageClass, Word};

use super::{Scratch, Section, Shader, Teamwork, Type, Value};

/// Values that control flow carries in variables, which drivers keep in registers.
struct Carried<'s>(Vec<(Word, Value<'s>)>);

impl<'s> Carried<'s> {
    fn new(initial: &[Value<'s>]) -> Carried<'s> {
        let carried =
            Carried(initial.iter().map(|&value| (value.shader.variable(value.type_id), value)).collect());
        carried.set(initial);
        carried
    }

    fn set(&self, values: &[Value<'s>]) {
        assert_eq!(values.len(), self.0.len(), "a branch or a loop carries a fixed number of values");
        for (&(variable, _), value) in self.0.iter().zip(values) {
            value.shader.perform(Op::Store, vec![variable, value.id]);
        }
    }

    fn get(&self) -> Vec<Value<'s>> {
        let load = |&(variable, like): &(Word, Value<'s>)| {
            like.shader.compute(Op::Load, like.type_id, like.ty, vec![variable])
        };
        self.0.iter().map(load).collect()
    }
}

impl<'s> Shader<'s> {
    /// Runs `then` where `condition` holds.
    pub fn when(&self, condition: Value<'s>, then: impl FnOnce()) {
        if condition.known == Some(1) {
            return then();
        }
        let [body, merge] = self.labels();
        let control = SelectionControl::NONE.bits();
        self.perform(Op::SelectionMerge, vec![merge, control]);
        self.branch_on(condition, body, merge);
        then();
        self.branch(merge, merge);
    }

    /// The values of `then`, which runs only where `condition` holds, and elsewhere `otherwise`.
    pub fn choose(
        &self,
        condition: Value<'s>,
        otherwise: &[Value<'s>],
        then: impl FnOnce() -> Vec<Value<'s>>,
    ) -> Vec<Value<'s>> {
        if condition.known == Some(1) {
            return then();
        }
        let carried = Carried::new(otherwise);
        self.when(condition, || carried.set(&then()));
        carried.get()
    }

    /// Replaces a state by what `body` makes of it, for as long as `test` holds of it, which is at `most` so often.
    pub fn repeat_while(
        &self,
        most: usize,
        state: &[Value<'s>],
        test: impl FnOnce(&[Value<'s>]) -> Value<'s>,
        body: impl FnOnce(&[Value<'s>]) -> Vec<Value<'s>>,
    ) -> Vec<Value<'s>> {
        self.iterate(LoopControl::NONE, most, state, test, body)
    }

    /// Passes a state through `body` for each round below `count`, which is a constant.
    pub fn repeat(
        &self,
        count: Value<'s>,
        unroll: bool,
        state: &[Value<'s>],
        body: impl FnOnce(Value<'s>, &[Value<'s>]) -> Vec<Value<'s>>,
    ) -> Vec<Value<'s>> {
        self.repeat_at_most(
            count.known.expect("the count is a constant") as usize,
            count,
            unroll,
            state,
            body,
        )
    }

    /// As [`repeat`](Shader::repeat), for any `count` up to `most`.
    pub fn repeat_at_most(
        &self,
        most: usize,
        count: Value<'s>,
        unroll: bool,
        state: &[Value<'s>],
        body: impl FnOnce(Value<'s>, &[Value<'s>]) -> Vec<Value<'s>>,
    ) -> Vec<Value<'s>> {
        let zero = count.with_bits(0);
        match count.known {
            Some(0) => return state.to_vec(),
            Some(1) => return body(zero, state),
            _ => {}
        }
        let control = if unroll { LoopControl::UNROLL } else { LoopControl::NONE };
        let last = self.iterate(
            control,
            most,
            &[&[zero], state].concat(),
            |state| state[0].below(count),
            |state| [vec![state[0] + 1], body(state[0], &state[1..])].concat(),
        );
        last[1..].to_vec()
    }

    /// Waits for the whole group, and shows each invocation what the others wrote to shared memory.
    pub fn barrier(&self) {
        self.barrier_with(MemorySemantics::empty());
    }

    /// Ends one of several kernels. The next sees all that it has written.
    pub fn end_kernel(&self) {
        let is_local = {
            let state = self.state.borrow();
            matches!(state.scratch, Some(Scratch::Shared(_))) && state.exchanged.is_empty()
        };
        self.barrier_with(if is_local { MemorySemantics::empty() } else { MemorySemantics::UNIFORM_MEMORY });
    }

    /// Starts one of several kernels. It loads its own addresses, so that those of the others take no registers.
    pub fn begin_kernel(&self) {
        let state = &mut *self.state.borrow_mut();
        state.module.settle();
        state.loaded.clear();
        state.boards.iter_mut().for_each(|board| board.is_taken = board.is_kept);
    }

    /// The most rounds that one invocation makes, in all its loops.
    pub fn rounds(&self) -> u64 {
        self.state.borrow().rounds
    }

    fn barrier_with(&self, mut semantics: MemorySemantics) {
        semantics |= MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::WORKGROUP_MEMORY;
        if self.form.teamwork == Teamwork::Matrices {
            semantics |= MemorySemantics::MAKE_AVAILABLE | MemorySemantics::MAKE_VISIBLE;
        }
        let scope = self.uint(Scope::Workgroup as usize).id;
        let semantics = self.uint(semantics.bits() as usize).id;
        self.perform(Op::ControlBarrier, vec![scope, scope, semantics]);
    }

    fn iterate(
        &self,
        control: LoopControl,
        most: usize,
        state: &[Value<'s>],
        test: impl FnOnce(&[Value<'s>]) -> Value<'s>,
        body: impl FnOnce(&[Value<'s>]) -> Vec<Value<'s>>,
    ) -> Vec<Value<'s>> {
        let carried = Carried::new(state);
        let [header, check, round, again, merge] = self.labels();
        self.branch(header, header);
        let operands = vec![merge, again, control.bits()];
        self.perform(Op::LoopMerge, operands);
        self.branch(check, check);
        let state = carried.get();
        self.branch_on(test(&state), round, merge);
        let before = std::mem::take(&mut self.state.borrow_mut().rounds);
        carried.set(&body(&state));
        // The test that ends the loop counts too.
        let rounds = self.rounds().saturating_add(1).saturating_mul(most as u64 + 1);
        self.state.borrow_mut().rounds = before.saturating_add(rounds);
        self.branch(again, again);
        self.branch(header, merge);
        carried.get()
    }

    fn labels<const N: usize>(&self) -> [Word; N] {
        [(); N].map(|()| self.state.borrow_mut().module.id())
    }

    /// Ends the block with a jump to `target`, and opens `next`.
    fn branch(&self, target: Word, next: Word) {
        self.perform(Op::Branch, vec![target]);
        self.perform(Op::Label, vec![next]);
    }

    /// Ends the block with a choice, and opens `then`.
    fn branch_on(&self, condition: Value<'s>, then: Word, otherwise: Word) {
        self.perform(Op::BranchConditional, vec![condition.id, then, otherwise]);
        self.perform(Op::Label, vec![then]);
    }

    pub(super) fn variable(&self, type_id: Word) -> Word {
        let class = StorageClass::Function;
        let pointer = self.declare(Type::Pointer(class, type_id));
        self.state.borrow_mut().module.define(
            Section::Variables,
            Op::Variable,
            Some(pointer),
            &[class as Word],
        )
    }
}
