//! The operations that the macro recognises. One outside the prelude is listed as `module::name`.

use std::collections::HashMap;
use std::sync::LazyLock;

use syn::{Expr, ExprCall, ExprMethodCall};

use super::marks;
use super::syntax::{as_number, as_string, peel};

/// What an operation expects at one place of its argument list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// A spec, or one side of one.
    Spec,
    /// The shape of a tensor that is being made.
    Shape,
    /// One tensor or number.
    Operand,
    /// One or more operands, which the plain function takes as a tuple.
    Operands,
    /// An array or `Vec` of operands.
    List,
    /// A random key.
    Key,
    /// The bare name of a declared label.
    Label,
    /// Anything else. It moves and borrows as usual.
    Plain,
}

/// How the shape of an operation's result follows from its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The broadcast of all operands.
    Pointwise,
    /// The shape of the first operand.
    Like,
    /// `w.apply(x)`.
    Apply,
    /// A whole spec.
    Spec,
    /// A whole spec, applied to each operand in turn.
    Concat,
    /// A whole spec whose first operand has bracketed labels.
    Take,
    /// Operands alone, the first with bracketed labels. The result is like the first.
    Put,
    /// One side that describes the first operand. The result is like that operand.
    Along,
    /// One side that describes the first operand. The result has a shape of its own.
    Across,
    /// The operands are alike, and the result gains an axis.
    Stack,
    /// No axes.
    Scalar,
    /// The shape that it is given.
    Made,
    /// Known only at run time.
    Opaque,
}

/// Operations that share an argument list and a shape rule.
#[derive(Debug)]
pub struct Family {
    /// The names, separated by spaces.
    pub names: &'static str,
    pub slots: &'static [Slot],
    pub rule: Rule,
}

const fn family(names: &'static str, slots: &'static [Slot], rule: Rule) -> Family {
    Family { names, slots, rule }
}

/// Every recognised operation.
pub static FAMILIES: &[Family] = {
    use Slot::{Key, Label, List, Operand, Operands, Plain, Shape, Spec};
    &[
        family(
            "abs sign floor ceil round trunc square recip sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p \
             sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc sigmoid log_sigmoid relu \
             gelu gelu_tanh silu softplus is_nan is_finite is_infinite stop_gradient",
            &[Operand],
            Rule::Pointwise,
        ),
        family(
            "pow minimum maximum atan2 hypot logaddexp rem_euclid leaky_relu elu equal not_equal less less_equal \
             greater greater_equal",
            &[Operand, Operand],
            Rule::Pointwise,
        ),
        family("select clamp fma", &[Operand, Operand, Operand], Rule::Pointwise),
        family("zeros_like ones_like", &[Operand], Rule::Like),
        family("full_like", &[Operand, Operand], Rule::Like),
        family(
            "einsum outer_sum einmax einmin einmax_first einmin_first tropical tropical_first min_plus \
             min_plus_first log_einsum select_by mean",
            &[Spec, Operands],
            Rule::Spec,
        ),
        family("einmap", &[Spec, Operands, Plain], Rule::Spec),
        family("concat", &[Spec, Operands], Rule::Concat),
        family(
            "sum product sum_of_squares l1_norm l2_norm logsumexp variance sample_variance any all",
            &[Spec, Operand],
            Rule::Spec,
        ),
        family("reduce", &[Spec, Operand, Plain, Plain], Rule::Spec),
        family(
            "softmax log_softmax cumsum sort sort_descending argsort argsort_descending",
            &[Spec, Operand],
            Rule::Along,
        ),
        family("tril triu", &[Spec, Operand, Operand], Rule::Along),
        family("tril_by triu_by", &[Spec, Operand, Operand, Operand], Rule::Along),
        family("argmax argmin", &[Spec, Operand], Rule::Across),
        family("top_k", &[Spec, Operand, Plain], Rule::Across),
        family("in_top_k", &[Spec, Operand, Operand, Plain], Rule::Across),
        family("categorical categorical_probs", &[Spec, Key, Operand], Rule::Across),
        family("take lenient::take", &[Spec, Operand, Operands], Rule::Take),
        family("put put_add lenient::put lenient::put_add", &[Spec, Operand, Operands, Operand], Rule::Put),
        family("stack", &[Plain, List], Rule::Stack),
        family("dim", &[Label], Rule::Scalar),
        family("cross_entropy", &[Operand, Operand], Rule::Scalar),
        family("cross_entropy_each", &[Operand, Operand], Rule::Opaque),
        family("stretch cholesky", &[Operand], Rule::Opaque),
        family("solve_triangular", &[Operand, Operand, Plain], Rule::Opaque),
        family("one_hot", &[Operand, Plain, Plain], Rule::Opaque),
        family("zeros ones", &[Shape, Plain], Rule::Made),
        family("full", &[Shape, Operand, Plain], Rule::Made),
        family("normal", &[Key, Shape, Plain], Rule::Made),
        family("uniform randint", &[Key, Shape, Plain, Plain], Rule::Made),
        family("bernoulli", &[Key, Shape, Operand], Rule::Made),
        family("permutation", &[Key, Plain], Rule::Opaque),
    ]
};

/// The rest of the runtime's prelude: the functions whose arguments are left as they are, and the types.
const PLAIN: &str = "arange checkpoint cond custom_gradient debug_print eye host_function jit linspace offsets range scalar \
    scan vmap while_loop wrap";
const TYPES: &str = "Key Triangle";

/// Whether `use einfach::prelude::*` brings a function, or else a type, of this name from the runtime.
pub fn is_in_prelude(name: &str, is_type: bool) -> bool {
    (if is_type { TYPES } else { PLAIN }).split(' ').any(|known| known == name)
        || !is_type && family_of(name).is_some()
}

/// A call of one of einfach's operations.
#[derive(Clone, Debug)]
pub struct Operation {
    pub name: String,
    pub rule: Rule,
    /// One slot for each argument of the call.
    pub slots: Vec<Slot>,
}

impl Operation {
    /// Recognises a call by its bare name, or its module and name. With arguments that the operation cannot take, it is somebody else's.
    pub fn of(call: &ExprCall) -> Option<Self> {
        if let Some(name) = marks::get(&call.attrs, marks::OPERATION) {
            return Self::named(name, call);
        }
        let Expr::Path(callee) = &*call.func else { return None };
        let names = Vec::from_iter(callee.path.segments.iter().map(|segment| segment.ident.to_string()));
        let name = match &names[..] {
            _ if callee.qself.is_some() || callee.path.segments.iter().any(|it| !it.arguments.is_none()) => {
                return None;
            }
            [root, module, name] if root == "einfach" => format!("{module}::{name}"),
            _ if callee.path.leading_colon.is_some() => return None,
            _ => names.join("::"),
        };
        Self::named(name, call)
    }

    pub fn named(name: String, call: &ExprCall) -> Option<Self> {
        let family = family_of(&name)?;
        let spare = call.args.len().checked_sub(family.slots.len())?;
        let repeats = |slot| if slot == Slot::Operands { spare + 1 } else { 1 };
        let slots: Vec<Slot> =
            family.slots.iter().flat_map(|&slot| std::iter::repeat_n(slot, repeats(slot))).collect();
        let fits =
            slots.len() == call.args.len() && slots.iter().zip(&call.args).all(|(it, x)| it.may_take(x));
        fits.then_some(Self { name, rule: family.rule, slots })
    }
}

impl Slot {
    fn may_take(self, argument: &Expr) -> bool {
        let argument = peel(argument);
        let is_foreign = matches!(argument, Expr::Closure(_))
            || matches!(argument, Expr::Reference(borrow) if borrow.mutability.is_some());
        match self {
            Slot::Plain | Slot::Label => true,
            Slot::Spec => !is_foreign && as_number(argument).is_none() && !matches!(argument, Expr::Array(_)),
            Slot::Shape => !is_foreign,
            _ => !is_foreign && as_string(argument).is_none(),
        }
    }
}

/// The methods that take a shape: the name, the number of arguments, and the place of the shape among them.
const METHODS: [(&str, usize, usize); 3] = [("reshape", 1, 0), ("with_shape", 1, 0), ("input", 3, 1)];

/// The place of the shape among the arguments of a method, if it is named like one of einfach's.
pub fn place_in_method(call: &ExprMethodCall) -> Option<usize> {
    METHODS
        .iter()
        .find(|method| call.args.len() == method.1 && call.method == method.0)
        .map(|method| method.2)
}

/// The place of the shape or the spec among the arguments of a call by a path, if it ends like one of einfach's.
pub fn place_in_path(call: &ExprCall) -> Option<usize> {
    let Expr::Path(callee) = &*call.func else { return None };
    let mut names = callee.path.segments.iter().rev().map(|segment| segment.ident.to_string());
    let (name, owner) = (names.next()?, names.next().or(callee.qself.as_ref().map(|_| String::new()))?);
    let count = call.args.len();
    match (owner.as_str(), name.as_str(), count) {
        (_, "from_vec", 2) => Some(1),
        (_, "from_fn", 2) | ("KvCache", "new", 2) | ("Einsum", "new", 1) => Some(0),
        _ => match METHODS.iter().find(|method| (method.0, method.1 + 1) == (&name, count)) {
            Some(method) => Some(method.2 + 1),
            None => Operation::named(name, call)?
                .slots
                .iter()
                .position(|it| matches!(it, Slot::Spec | Slot::Shape)),
        },
    }
}

/// The family that `name` belongs to.
pub fn family_of(name: &str) -> Option<&'static Family> {
    static BY_NAME: LazyLock<HashMap<&str, &Family>> = LazyLock::new(|| {
        FAMILIES.iter().flat_map(|family| family.names.split(' ').map(move |name| (name, family))).collect()
    });
    BY_NAME.get(name).copied()
}

#[cfg(test)]
mod tests {
    use super::FAMILIES;

    /// `tests/macro_names.rs` checks the book's list against the prelude.
    #[test]
    fn the_book_lists_each_name_once() {
        let book =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../book/src/macro.md")).unwrap();
        let rows = book.lines().filter_map(|line| line.strip_prefix("| `(")?.split_once(")` | "));
        let mut listed: Vec<_> = rows.flat_map(|(_, names)| names.split('`').skip(1).step_by(2)).collect();
        let mut known: Vec<_> = FAMILIES.iter().flat_map(|family| family.names.split(' ')).collect();
        listed.sort_unstable();
        known.sort_unstable();
        assert_eq!(listed, known);
        assert!(known.windows(2).all(|pair| pair[0] != pair[1]));
    }
}
