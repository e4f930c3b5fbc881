//! The dynamic axes of a definition: the sizes that inputs give them, and how the outputs follow.

use einfach_shape_inference::{Kind, Shape};

use super::interface::{Declared, Extent, Pattern};
use super::{Argument, Definition, Direction, Weights, unknown_name};
use crate::{Error, ErrorKind, Result, Tensor};

impl Definition {
    /// The sizes that `given` inputs give the dynamic axes.
    #[track_caller]
    pub fn sizes_of(&self, given: &[(&str, Tensor)]) -> Result<Vec<(&str, usize)>> {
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

    /// The inputs and outputs, with labels for their dynamic axes.
    #[track_caller]
    pub fn arguments(&self, weights: &Weights) -> Result<Vec<Argument<String>>> {
        // An output's axis has a label if it follows that label through two trials, and is `_` if it changes otherwise.
        let labels = self.labels();
        let trials = [1, 1 + labels.len()]
            .map(|first| labels.iter().copied().zip((first..).map(|n| 12 * n)).collect::<Vec<_>>());
        let solved = trials.each_ref().map(|sizes| self.output_shapes(weights, sizes).ok());
        let pattern = |output: usize| {
            let [first, second] =
                solved.each_ref().map(|shapes| shapes.as_ref().map(|shapes| &shapes[output]));
            let (first, second) = first.zip(second)?;
            let extent = |(&a, &b): (&usize, &usize)| match trials[0]
                .iter()
                .zip(&trials[1])
                .find(|(x, y)| (x.1, y.1) == (a, b))
            {
                Some((size, _)) => Extent::Dynamic(size.0.to_owned()),
                None if a == b => Extent::Fixed(a),
                None => Extent::Dynamic("_".to_owned()),
            };
            Some(
                Pattern(
                    Kind::WRITTEN
                        .map(|kind| first.row(kind).iter().zip(second.row(kind)).map(extent).collect()),
                )
                .to_string(),
            )
        };
        let inputs = self.inputs.iter().map(|input| {
            Argument::new(input.name.clone(), Direction::Input, input.dtype, input.shape.to_string())
        });
        let mut arguments: Vec<_> = inputs.collect();
        for (position, (output, tensor)) in self.outputs.iter().zip(self.replay(weights, None)?.1).enumerate()
        {
            let shape = pattern(position).unwrap_or_else(|| "...|...->...".to_owned());
            arguments.push(Argument::new(output.name.clone(), Direction::Output, tensor.dtype()?, shape));
        }
        Ok(arguments)
    }

    fn output_shapes(&self, weights: &Weights, sizes: &[(&str, usize)]) -> Result<Vec<Shape>> {
        crate::__private::solve_shapes(&[], &self.replay(weights, Some(sizes))?.1)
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
