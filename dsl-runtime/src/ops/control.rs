//! Control flow in the graph, and the other operations that trace a function.
//!
//! Each closure runs once, on tensors that stand for its arguments. They are tied to the real ones by shape, so one
//! run of the solver sees through all bodies, and a parameter may be made inside a loop.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::{Arc, Mutex};

use einfach_kernels::DType;

use crate::error::At;
use crate::memo::lock;
use crate::tensor::Type;
use crate::tensor::{Call, HostFunction, Operation, Relation};
use crate::tree::calls::{results_of, stacked_results_of};
use crate::tree::{AnyTree, counterparts, filled, tensors_of};
use crate::{Error, ErrorKind, IntoSpec, Result, Tensor, Tree};

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// How many loops, branches and `jit` functions are being traced around this line.
///
/// Their closures run once, however often the program runs them. Code with effects outside its results, such as
/// `Params::set`, asks this to refuse what would come out wrong.
///
/// ```
/// # use einfach::{control_depth, prelude::*};
/// let depth = cond(true, || Tensor::from(control_depth()), || 0.into());
/// assert_eq!((control_depth(), depth.item::<i32>()?), (0, 1));
/// # Ok::<(), einfach::Error>(())
/// ```
pub fn control_depth() -> usize {
    DEPTH.get()
}

/// Traces a function that a program may run any number of times.
pub(crate) fn within_control<T>(trace: impl FnOnce() -> T) -> T {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            DEPTH.set(self.0);
        }
    }
    let _outside = Restore(DEPTH.replace(DEPTH.get() + 1));
    trace()
}

/// Folds `step` over the leading batch axis of `sequences`, which it does not see. Gives the last carry, and the
/// outputs of all steps along a new leading batch axis.
///
/// `step` is traced once, so the time to compile does not grow with the number of steps. It is differentiable,
/// and its gradient keeps one carry for each step. A float that starts a carry takes the type that `step` gives it.
///
/// ```
/// # use einfach::prelude::*;
/// let xs = Tensor::from([1.0f32, 2.0, 3.0]);
/// let (total, running) = scan(Tensor::from(0.0), xs, |sum, x| (&sum + &x, sum + x));
/// assert_eq!((total.item::<f32>()?, running.to_vec::<f32>()?), (6.0, vec![1.0, 3.0, 6.0]));
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn scan<C: Tree, X: Tree, Y: Tree>(init: C, sequences: X, step: impl FnOnce(C, X) -> (C, Y)) -> (C, Y) {
    let mut body = Body::begin();
    let own = (body.bind(&init, Relation::Same), body.bind(&sequences, Relation::Step));
    let (carry, outputs) = within_control(|| step(own.0, own.1));
    let init = body.typed_like(&init, &carry);
    let given =
        body.give_like(&carry, &init, "the carry that a step of `scan` returns and the one that it takes");
    body.give(&outputs);
    let (carries, sequences) = (init.tensors(), aligned(&sequences, "scan"));
    let (count, first) = (carries.len(), sequences[0].clone());
    let operands =
        [given.map_or_else(Tensor::from, |()| body.end())].into_iter().chain(carries).chain(sequences);
    let call = Tensor::build(Operation::Call(Call::Scan { carries: count }), operands);
    (results_of(&call, 0, &init), stacked_results_of(&call, count, &outputs, &first))
}

/// Applies `function` to each sample along the leading batch axis of `batches`, which it does not see.
/// The samples are computed together, as batched kernels.
///
/// ```
/// # use einfach::prelude::*;
/// let w = Tensor::from([1.0f32, 1.0]);
/// let samples = tensor!([[1.0, 2.0], [3.0, 4.0]]);
/// let gradients = vmap(samples, |x| einsum("i;i;i=>", (&w, &x, &x)).grad(&w));
/// assert_eq!(gradients.to_vec::<f32>()?, [1.0, 4.0, 9.0, 16.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn vmap<X: Tree, Y: Tree>(batches: X, function: impl FnOnce(X) -> Y) -> Y {
    let mut body = Body::begin();
    let results = function(body.bind(&batches, Relation::Step));
    body.give(&results);
    let batches = aligned(&batches, "vmap");
    let first = batches[0].clone();
    let call = Tensor::build(Operation::Call(Call::Vmap), [body.end()].into_iter().chain(batches));
    stacked_results_of(&call, 0, &results, &first)
}

/// Replaces the carry by `step` of it for as long as `test` of it, a scalar, is not zero.
/// It has no gradient; [`scan`] does.
///
/// ```
/// # use einfach::prelude::*;
/// let power = while_loop(Tensor::from(1), |n| less(n, 100), |n| n * 3);
/// assert_eq!(power.item::<i32>()?, 243);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn while_loop<C: Tree>(init: C, test: impl FnOnce(C) -> Tensor, step: impl FnOnce(C) -> C) -> C {
    let mut condition = Body::begin();
    let own = condition.bind(&init, Relation::Same);
    let goes_on = within_control(|| test(own));
    condition.give(&goes_on.as_scalar("the test of `while_loop` must be a scalar").cast(DType::Bool));
    let condition = condition.end();

    let mut body = Body::begin();
    let own = body.bind(&init, Relation::Same);
    let carry = within_control(|| step(own));
    let init = body.typed_like(&init, &carry);
    let given = body.give_like(
        &carry,
        &init,
        "the carry that a step of `while_loop` returns and the one that it takes",
    );
    let bodies = [condition, given.map_or_else(Tensor::from, |()| body.end())];
    results_of(
        &Tensor::build(Operation::Call(Call::WhileLoop), bodies.into_iter().chain(init.tensors())),
        0,
        &init,
    )
}

/// What `then` gives if the scalar `flag` is not zero, and else what `otherwise` gives. It is differentiable.
///
/// The other branch has no effect: it adds nothing to a gradient, runs no loop and fails no check. That holds for each
/// sample under [`vmap`] too, though a branch that any sample takes then costs as much as for all.
///
/// ```
/// # use einfach::prelude::*;
/// let x = Tensor::from(-3.0);
/// assert_eq!(cond(less(&x, 0.0), || -&x, || &x * 10.0).item::<f32>()?, 3.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn cond<R: Tree>(flag: impl Into<Tensor>, then: impl FnOnce() -> R, otherwise: impl FnOnce() -> R) -> R {
    let flag = flag.into().as_scalar("the flag of `cond` must be a scalar");
    let mut first = Body::begin();
    let results = within_control(then);
    let mut second = Body::begin();
    let others = within_control(otherwise);

    // An integer may meet a float here, since neither branch has seen the other's type.
    let mut met = others.tensors().into_iter().map(|other| other.ty());
    let results = results.map(|result| match (result.ty(), met.next()) {
        (Type::Integer, Some(Type::Float)) => result * 1.0,
        (Type::Integer, Some(Type::Of(dtype))) if dtype != DType::Bool => result.adapted(dtype),
        _ => result.clone(),
    });
    let results = first.typed_like(&results, &others);
    first.give(&results);
    let first = first.end();
    let given =
        second.give_like(&others, &results, "the results of the second branch of `cond` and of the first");
    let operands = [first, given.map_or_else(Tensor::from, |()| second.end()), flag];
    results_of(&Tensor::build(Operation::Call(Call::Cond), operands), 0, &results)
}

/// What `function` gives. A gradient computes its intermediates again, rather than keeping them.
///
/// ```
/// # use einfach::prelude::*;
/// let x = Tensor::from(2.0);
/// let y = checkpoint(|| &x * &x * &x);
/// assert_eq!(y.grad(&x).item::<f32>()?, 12.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn checkpoint<R: Tree>(function: impl FnOnce() -> R) -> R {
    let mut body = Body::begin();
    let results = function();
    body.give(&results);
    results_of(&Tensor::build(Operation::Call(Call::Checkpoint), [body.end()]), 0, &results)
}

/// Calls `function` on the values of `arguments` in each run that needs its results, which have the shapes and
/// types of `like`. The values of `like` are not computed.
///
/// If it fails or panics, the run is an error. It has no gradient, unless [`custom_gradient`](crate::custom_gradient) gives it one, and cannot be saved.
///
/// ```
/// # use einfach::prelude::*;
/// let x = Tensor::from([3, 1, 2]);
/// let sorted = host_function("sort", x.clone(), &x, |x| {
///     let mut cells = x.to_vec::<i32>()?;
///     cells.sort();
///     Ok(Tensor::from(cells))
/// });
/// assert_eq!((sorted * 2).to_vec::<i32>()?, [2, 4, 6]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn host_function<A: Tree + Send + 'static, R: Tree + Send + 'static>(
    name: &str,
    arguments: A,
    like: &R,
    function: impl Fn(A) -> Result<R> + Send + Sync + 'static,
) -> R {
    let outlines = Mutex::new((arguments.map(|_| Tensor::vacant()), like.map(|_| Tensor::vacant())));
    let run = Arc::new(move |values: Vec<Tensor>, dtypes: &[DType]| {
        let arguments = filled(&lock(&outlines).0, &mut values.into_iter());
        let results = catch_unwind(AssertUnwindSafe(|| function(arguments))).unwrap_or_else(|panic| {
            let text =
                panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
            Err(Error::new(ErrorKind::Host, format!("it panicked: {}", text.unwrap_or("no message"))))
        })?;
        let results =
            counterparts(&lock(&outlines).1, &results, "the results that it declares and that it returns")?;
        results.into_iter().zip(dtypes).map(|(result, &dtype)| result.read_for(dtype)?.on_host()).collect()
    });
    let arguments = arguments.tensors();
    let call = Call::Host { arguments: arguments.len(), function: HostFunction { name: name.into(), run } };
    results_of(&Tensor::build(Operation::Call(call), arguments.into_iter().chain(like.tensors())), 0, like)
}

/// `x`, which each run that needs the result prints to standard error after `label`.
#[track_caller]
pub fn debug_print(label: &str, x: impl Into<Tensor>) -> Tensor {
    Tensor::build(Operation::Print(label.into()), [x.into()])
}

/// A function that is being traced.
pub(crate) struct Body {
    scope: Tensor,
    arguments: Vec<Tensor>,
    results: Vec<Tensor>,
    at: At,
}

impl Body {
    #[track_caller]
    pub fn begin() -> Body {
        Body {
            scope: Tensor::build(Operation::Scope, []),
            arguments: Vec::new(),
            results: Vec::new(),
            at: Location::caller(),
        }
    }

    /// Adds an argument for each tensor of `like`.
    pub fn bind<T: Tree>(&mut self, like: &T, relation: Relation) -> T {
        like.map(|source| self.argument(source, relation))
    }

    fn argument(&mut self, source: &Tensor, relation: Relation) -> Tensor {
        let operands = [self.scope.clone(), source.clone()].into();
        let argument = Tensor::build_at(Operation::Bound(relation), operands, self.at);
        self.arguments.push(argument.clone());
        argument
    }

    /// `tree`, in which each float without a type has that of its counterpart in `like`, if that is a float tensor.
    fn typed_like<T: Tree>(&self, tree: &T, like: &T) -> T {
        let mut types = like.tensors().into_iter().map(|model| model.ty());
        tree.map(|tensor| self.typed_as(tensor, types.next()))
    }

    fn typed_as(&self, tensor: &Tensor, model: Option<Type>) -> Tensor {
        match (tensor.ty(), model) {
            (ty @ (Type::Float | Type::Complex), Some(Type::Of(dtype)))
                if dtype.is_complex() || dtype.is_float() && ty == Type::Float =>
            {
                Tensor::build_at(Operation::Cast(dtype), [tensor.clone()].into_iter().collect(), self.at)
            }
            _ => tensor.clone(),
        }
    }

    /// Adds results.
    pub fn give(&mut self, results: &dyn AnyTree) {
        self.results.extend(tensors_of(results));
    }

    /// Adds results that must have the structure, shapes and types of `like`. `what` names the two for a message.
    #[track_caller]
    pub fn give_like(&mut self, results: &dyn AnyTree, like: &dyn AnyTree, what: &str) -> Result<()> {
        let models = counterparts(results, like, what).map_err(|error| error.at(self.at))?;
        for (result, model) in tensors_of(results).into_iter().zip(models) {
            let (given, wanted) = (result.dtype()?, model.dtype()?);
            let is_adaptable = match (result.ty(), model.ty()) {
                (_, Type::Complex) => true,
                (Type::Of(_), model) => given.is_float() && model == Type::Float,
                (Type::Complex, _) => wanted.is_complex(),
                (_, _) => wanted.is_continuous() || given.is_integer(),
            };
            if given != wanted && !is_adaptable {
                let message = format!(
                    "{what} must have one type, but they are {given} and {wanted}; `cast` one of them"
                );
                return Err(Error::new(ErrorKind::Type, message).at(self.at));
            }
            let result = match model.ty() {
                Type::Float if given.is_float() => result,
                Type::Float => result * 1.0,
                Type::Complex if given.is_complex() => result,
                Type::Complex => crate::tensor::complex::join(result, 0),
                _ => result.adapted(wanted),
            };
            let op = Operation::Like(format!("{what} must have one shape").into());
            self.results.push(Tensor::build_at(op, [result, model.clone()].into(), self.at));
        }
        Ok(())
    }

    pub fn end(self) -> Tensor {
        let op = Operation::Body { arguments: self.arguments.len() };
        Tensor::build_at(
            op,
            [self.scope].into_iter().chain(self.arguments).chain(self.results).collect(),
            self.at,
        )
    }
}

/// The tensors of `tree`, of which there is at least one, and which must agree on their leading batch axis.
#[track_caller]
fn aligned(tree: &dyn AnyTree, operation: &str) -> Vec<Tensor> {
    let mut tensors = tensors_of(tree);
    let Some(first) = tensors.first().cloned() else {
        let message = format!("`{operation}` needs a tensor to take its leading batch axis from");
        return vec![Error::new(ErrorKind::Argument, message).into()];
    };
    let shapes = ["size, ... | ... -> ...", "size, ..b.. | ..i.. -> ..o.."];
    let shapes: Vec<_> = shapes.into_iter().filter_map(|shape| shape.into_declaration().ok()).collect();
    for tensor in &mut tensors[1..] {
        let subject = format!("the tensors of `{operation}` must agree on their leading batch axis").into();
        *tensor = Tensor::build(
            Operation::Declare { subject, shapes: shapes.clone() },
            [tensor.clone(), first.clone()],
        );
    }
    tensors
}
