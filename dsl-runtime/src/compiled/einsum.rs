//! One spec over borrowed arrays, for loops that cannot afford a copy or an allocation.

use std::fmt;
use std::hash::Hasher;
use std::panic::Location;
use std::sync::Arc;

use einfach_kernels::{Device, Element, Executable, view_offset};
use einfach_shape_inference::{ShapeRules, Spec};
use ndarray::{ArrayRef, ArrayView, ArrayViewMut, Dimension};

use crate::error::At;
use crate::memo::{Cache, Signature};
use crate::run::{Prepared, Workspaces, compile};
use crate::tensor::Listing;
use crate::tensor::{Choices, Known, Operation, Reduction};
use crate::{IntoSpec, Options, Result, Shape, Tensor};
use einfach_compiler::{self as compiler, Layout};

/// An [`einsum`](crate::einsum) over ndarray views of any strides. It copies nothing, and allocates nothing once it
/// has seen their shapes and strides. Several threads may run it at once.
///
/// ```
/// use einfach::ndarray::{Array2, array};
///
/// let product = einfach::Einsum::new("ij;jk=>ik")?;
/// let (a, mut out) = (array![[1.0f32, 2.0], [3.0, 4.0]], Array2::zeros((2, 2)));
/// product.run_into(&[a.view(), a.t()], out.view_mut())?;
/// assert_eq!(out, array![[5.0, 11.0], [11.0, 25.0]]);
/// # Ok::<(), einfach::Error>(())
/// ```
pub struct Einsum {
    spec: Spec,
    choices: Option<Arc<Choices>>,
    options: Options,
    cache: Cache<Signature, Arc<Executable>>,
    workspaces: Workspaces,
}

impl Einsum {
    /// Parses `spec`.
    ///
    /// # Errors
    /// It is not a spec that `einsum` takes.
    #[track_caller]
    pub fn new(spec: impl IntoSpec) -> Result<Einsum> {
        let (spec, choices) = spec.into_contraction()?;
        spec.check_contraction(spec.operand_count())?;
        Ok(Einsum::of(spec, choices, Options::new()))
    }

    fn of(spec: Spec, choices: Option<Arc<Choices>>, options: Options) -> Einsum {
        Einsum {
            spec,
            choices,
            cache: Cache::new(options.cache_capacity),
            options,
            workspaces: Workspaces::default(),
        }
    }

    /// The same spec, compiled with other options.
    #[must_use]
    pub fn with_options(self, options: Options) -> Einsum {
        Einsum::of(self.spec, self.choices, options)
    }

    /// Forgets the code for every shape, and frees the memory that waits for the next run.
    pub fn clear_cache(&self) {
        self.cache.clear();
        self.workspaces.clear();
    }

    /// Overwrites `result`. Operands of different ranks go in one slice through `into_dyn`.
    ///
    /// # Errors
    /// The arrays do not fit the spec, or a sum of 8-bit or 16-bit integers does not fit their type. Then `result` is not touched.
    #[track_caller]
    pub fn run_into<T: Element, D: Dimension, E: Dimension>(
        &self,
        operands: &[ArrayView<T, D>],
        mut result: ArrayViewMut<T, E>,
    ) -> Result<()> {
        let mut key = Signature::default();
        key.write_u8(T::DTYPE as u8);
        let layouts = operands
            .iter()
            .map(|view| (view.shape(), view.strides()))
            .chain([(result.shape(), result.strides())]);
        for (dims, strides) in layouts {
            key.write_usize(dims.len());
            for (&size, &stride) in dims.iter().zip(strides) {
                key.write_usize(size);
                key.write_usize(stride.unsigned_abs() << 1 | usize::from(stride < 0));
            }
        }
        let executable = match self.cache.get(&key) {
            Some(executable) => executable,
            None => {
                let executable = Arc::new(self.compile(operands, &result, Location::caller())?);
                self.cache.insert(key, Arc::clone(&executable), 1);
                executable
            }
        };
        let mut workspace = self.workspaces.take(&executable)?;
        executable.run(operands.iter().map(|view| &**view), [&mut *result], &mut workspace)?;
        self.workspaces.give_back(&executable, workspace);
        Ok(())
    }

    fn compile<T: Element, D: Dimension, E: Dimension>(
        &self,
        operands: &[ArrayView<T, D>],
        result: &ArrayRef<T, E>,
        at: At,
    ) -> Result<Executable> {
        let stand_in = |dims: &[usize]| match Shape::output(dims).check_limits() {
            Ok(()) => Tensor::argument(T::DTYPE, Known::wrapped(dims), at),
            Err(error) => crate::Error::from(error).at(at).into(),
        };
        let arguments: Vec<Tensor> = operands.iter().map(|view| stand_in(view.shape())).collect();
        let sum = Tensor::build_at(
            Operation::Spec(Reduction::Einsum, self.spec.clone(), self.choices.clone()),
            arguments.iter().cloned().collect(),
            at,
        );
        let reason = "the result of the spec must have the shape of the array that it is written to";
        let root = Tensor::build_at(
            Operation::Like(reason.into()),
            [sum.fitted(T::DTYPE), stand_in(result.shape())].into(),
            at,
        );
        let graph = Prepared::new(&Listing::of_values([&root])?, &arguments, &Device::cpu())?.graph;
        let choices = compiler::Options {
            input_layouts: operands.iter().map(|view| layout(view)).collect(),
            output_layouts: vec![layout(result)],
            ..Default::default()
        };
        let compiled = compile(&graph, &Device::cpu(), &self.options, choices);
        compiled.map(|compiled| compiled.0).map_err(|error| error.at(at))
    }
}

fn layout<T: Element, D: Dimension>(array: &ArrayRef<T, D>) -> Option<Layout> {
    let (offset, strides) =
        (view_offset(array.shape(), array.strides()), array.strides().iter().map(|&stride| stride as i64));
    let layout = match T::DTYPE.is_complex() {
        true => Layout { offset: 2 * offset, strides: strides.map(|stride| 2 * stride).chain([1]).collect() },
        false => Layout { offset, strides: strides.collect() },
    };
    (!array.is_standard_layout()).then_some(layout)
}

impl fmt::Debug for Einsum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Einsum").field(&self.spec.text()).finish()
    }
}
