//! The dynamic axes of a definition: the sizes that inputs give them, and how the outputs follow.

mod trials;

use einfach_shape_inference::{Kind, Shape};

use self::trials::Trial;
use super::interface::{Declared, Extent, Pattern};
use super::{Argument, Definition, Direction, Weights, unknown_name};
use crate::tensor::solve::shapes_among;
use crate::{Error, ErrorKind, Result, Tensor};

impl Definition {
    /// The sizes that `given` inputs give the dynamic axes.
    #[track_caller]
    pub(super) fn sizes_of(&self, given: &[(&str, Tensor)]) -> Result<Vec<(&str, usize)>> {
        let names = || self.inputs.iter().map(|input| input.name.as_str());
        if let Some((name, _)) = given.iter().find(|given| !names().any(|name| name == given.0)) {
            return Err(unknown_name("input", name, names()));
        }
        let mut sizes: Vec<(&str, usize)> = Vec::new();
        for Declared { name, dtype, shape: pattern } in &self.inputs {
            let Some((_, tensor)) = given.iter().find(|given| given.0 == name) else {
                return Err(Error::new(ErrorKind::Argument, format!("the input `{name}` is missing")));
            };
            let shape = tensor.shape()?;
            let mut misfit = (shape.rank() != pattern.axes().count()).then(String::new);
            for (extent, &size) in pattern.axes().zip(shape.dims()) {
                match extent {
                    Extent::Fixed(fixed) if *fixed != size => misfit = Some(String::new()),
                    Extent::Fixed(_) => {}
                    Extent::Dynamic(label) => match sizes.iter().find(|bound| bound.0 == label) {
                        Some(&(_, bound)) if bound != size => {
                            misfit = Some(format!(" with {label} = {bound}"))
                        }
                        Some(_) => {}
                        None => sizes.push((label, size)),
                    },
                }
            }
            if let Some(bound) = misfit {
                let dims = shape.dims();
                let message = format!(
                    "the input `{name}` is {dtype}[{pattern}]{bound}, but it is given the dimensions {dims:?}"
                );
                return Err(Error::new(ErrorKind::Shape, message));
            }
        }
        Ok(sizes)
    }

    /// The inputs and outputs, with labels for their dynamic axes. An output's axis that depends on a dynamic one,
    /// but is not just that one, shows as `_`.
    ///
    /// # Errors
    /// As for [`check`](Definition::check).
    #[track_caller]
    pub fn arguments(&self, weights: &Weights) -> Result<Vec<Argument<String>>> {
        let labels = self.labels();
        let trials = trials::run(labels.len(), |sizes| {
            self.output_shapes(weights, &Vec::from_iter(labels.iter().copied().zip(sizes.iter().copied())))
                .ok()
        });
        let inputs = self.inputs.iter().map(|input| {
            Argument::new(input.name.clone(), Direction::Input, input.dtype, input.shape.to_string())
        });
        let mut arguments: Vec<_> = inputs.collect();
        for (position, (output, tensor)) in self.outputs.iter().zip(self.replay(weights, None)?.1).enumerate()
        {
            let shape = match (tensor.known().closed(), pattern(&labels, &trials, position)) {
                (Some(shape), _) => shape.to_string(),
                (_, Some(pattern)) => pattern.to_string(),
                _ => "...|...->...".to_owned(),
            };
            arguments.push(Argument::new(output.name.clone(), Direction::Output, tensor.dtype()?, shape));
        }
        Ok(arguments)
    }

    fn output_shapes(&self, weights: &Weights, sizes: &[(&str, usize)]) -> Result<Vec<Shape>> {
        shapes_among(&self.replay(weights, Some(sizes))?.1, &[])
    }

    pub(super) fn labels(&self) -> Vec<&str> {
        let extents = self.inputs.iter().flat_map(|input| input.shape.axes());
        let labels =
            extents.filter_map(
                |extent| if let Extent::Dynamic(label) = extent { Some(label.as_str()) } else { None },
            );
        std::collections::BTreeSet::from_iter(labels).into_iter().collect()
    }
}

/// The shape of one output, with a size or a label for each axis that has it in every trial, and `_` for the others.
fn pattern(labels: &[&str], trials: &[Trial], output: usize) -> Option<Pattern> {
    let first = trials.first()?;
    let has_varied = |label: usize| trials.iter().any(|trial| trial.sizes[label] != first.sizes[label]);
    let is_conclusive = (0..labels.len()).all(has_varied);
    let extent = |kind, axis: usize| {
        let size = |trial: &Trial| trial.shapes[output].row(kind)[axis];
        match (0..labels.len()).find(|&label| trials.iter().all(|trial| size(trial) == trial.sizes[label])) {
            Some(label) if is_conclusive => Extent::Dynamic(labels[label].to_owned()),
            _ if is_conclusive && trials.iter().all(|trial| size(trial) == size(first)) => {
                Extent::Fixed(size(first))
            }
            _ => Extent::Dynamic("_".to_owned()),
        }
    };
    let row = |kind| (0..first.shapes[output].row(kind).len()).map(|axis| extent(kind, axis)).collect();
    Some(Pattern(Kind::WRITTEN.map(row)))
}
