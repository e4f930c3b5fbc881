//! A program's *state*: a tree that is among both its inputs and its outputs, and is updated in place.

use std::collections::BTreeMap;
use std::panic::Location;

use super::{Direction, Interface, Program, path_under};
use crate::run::Computation;
use crate::tensor::Data;
use crate::tree::{AnyTree, SAME_TENSORS};
use crate::{Error, ErrorKind, Result, Tensor, Tree, TreeRef, Visitor};

impl Interface {
    /// Adds an input for each tensor of a tree, named by its path under `name`, with its shape and type. Gives the tree
    /// that stands for them.
    #[track_caller]
    pub fn state<S: Tree>(&mut self, name: &str, like: &S) -> S {
        let mut inputs = Vec::new();
        for (path, tensor) in like.named_tensors() {
            inputs.push(match tensor.shape().and_then(|shape| Ok((shape, tensor.dtype()?))) {
                Ok((shape, dtype)) => self.input(&path_under(name, &path), shape, dtype),
                Err(error) => self.mistake.get_or_insert(error).clone().into(),
            });
        }
        like.with_tensors(inputs)
    }

    /// Adds the outputs that [`Program::update`] puts in place of the [`state`](Self::state) of this name.
    #[track_caller]
    pub fn next_state(&mut self, name: &str, state: &impl Tree) {
        for (path, tensor) in state.named_tensors() {
            self.output(&path_under(name, &path), tensor);
        }
    }
}

impl Program {
    /// As [`call`](Program::call), but takes the [state](Interface::state) of this name from `state`, and replaces that
    /// by the next, in the same memory where it can. Gives the other outputs.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let mut total = zeros("2", DType::F32);
    /// let program = einfach::Program::new(|io| {
    ///     let next = io.state("total", &total) + io.input("x", "2", DType::F32);
    ///     io.next_state("total", &next);
    /// })?;
    /// for _ in 0..3 {
    ///     program.update("total", &mut total, &[("x", tensor!([1.0, 2.0]))])?;
    /// }
    /// assert_eq!(total.to_vec::<f32>()?, [3.0, 6.0]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`call`](Program::call), or a tensor of the state has no output like it. Every error but a fault of the
    /// device leaves the state as it was.
    #[track_caller]
    pub fn update<S: Tree>(
        &self,
        name: &str,
        state: &mut S,
        inputs: &[(&str, Tensor)],
    ) -> Result<BTreeMap<String, Tensor>> {
        *state = (&*state).to_tree().eval()?;
        self.update_computed(name, state, inputs)
    }

    #[track_caller]
    fn update_computed(
        &self,
        name: &str,
        state: &mut dyn AnyTree,
        inputs: &[(&str, Tensor)],
    ) -> Result<BTreeMap<String, Tensor>> {
        let at = Location::caller();
        let (paths, tensors): (Vec<_>, Vec<_>) = Visitor::naming(state).into_named().into_iter().unzip();
        let names: Vec<String> = paths.iter().map(|path| path_under(name, path)).collect();
        let given =
            Vec::from_iter(names.iter().map(String::as_str).zip(tensors).chain(inputs.iter().cloned()));
        let mut cells: Vec<Option<Data>> = self.cells(&given)?.into_iter().map(Some).collect();
        drop(given);
        let position = |name: &String| self.positions[Direction::Input as usize][name];
        let outputs = self.listed(Direction::Output);
        for name in &names {
            let Some(&output) = self.positions[Direction::Output as usize].get(name) else {
                return Err(Error::new(
                    ErrorKind::Argument,
                    format!("there is no output `{}` to take the place of that input", name.escape_debug()),
                ));
            };
            let input = &self.arguments[position(name)];
            outputs[output].check(input.dtype(), input.shape().dims())?;
        }

        let (computation, workspaces) = &**self.in_place.get_or_init(|| {
            let shapes =
                outputs.iter().map(|output| (output.shape().clone(), output.dtype().into())).collect();
            let (_, graph, options) = &self.source;
            let computation =
                Computation::new(graph.clone(), shapes, self.executable.device().clone(), options.clone());
            Box::new((computation, Default::default()))
        });
        state.change(&mut |tensor| drop(tensor.lend()));
        let mut names = names.iter();
        let results =
            computation.run(&mut cells, Some(workspaces), &self.sites, at).inspect_err(|error| {
                state.change(&mut |tensor| {
                    tensor.take_back(cells[position(names.next().expect(SAME_TENSORS))].take(), error)
                });
            })?;
        let named = outputs
            .iter()
            .zip(results)
            .map(|(output, data)| (output.name().to_owned(), Tensor::closed(data, at)));
        let mut named: BTreeMap<String, Tensor> = named.collect();
        state.change(&mut |tensor| {
            *tensor = names.next().and_then(|name| named.remove(name)).expect(SAME_TENSORS)
        });
        Ok(named)
    }
}
