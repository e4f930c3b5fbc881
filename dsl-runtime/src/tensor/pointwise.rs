//! Named pointwise functions, and the ones behind the operators.

use std::fmt;
use std::hash::{Hash, Hasher};

use einfach_kernels::DType;
use einfach_kernels::ir::{Binary, Compare, Term, Unary, Val};
use smallvec::SmallVec;

use crate::Tensor;
use crate::tensor::Operation;
use crate::tensor::{Number, Type};

/// A function of one cell of each operand. Saved programs know it by its name.
pub(crate) struct Function {
    pub name: &'static str,
    pub signature: Signature,
    /// Takes and gives values of arithmetic types.
    pub term: fn(&mut Term, &[Val]) -> Val,
}

/// How many operands a function takes, and what type they meet in.
#[derive(Clone, Copy)]
pub(crate) enum Signature {
    Any(usize),
    /// Bools become integers.
    Numeric(usize),
    /// Bools and integers become floats.
    Float(usize),
    /// Takes bools or integers.
    Bits(usize),
    /// Gives bool.
    Test(usize),
    /// A predicate of any type, and two values.
    Select,
    /// Two real numbers give a complex one.
    Join,
    /// A complex number gives this one of its parts.
    Part(usize),
}

/// What a term knows of an operand.
#[derive(Clone, Copy)]
pub(crate) enum Given {
    Value(Val),
    Number(Number),
}

impl Given {
    pub fn cast(self, term: &mut Term, dtype: DType) -> Val {
        match self {
            Given::Value(value) if term.dtype(value) == dtype => value,
            Given::Value(value) => {
                let wide = term.cast(value, term.dtype(value).arithmetic());
                term.cast(wide, dtype)
            }
            Given::Number(number) => term.constant(number.to_scalar(dtype)),
        }
    }
}

impl Function {
    /// Applies this to broadcast operands.
    #[track_caller]
    pub fn call<const N: usize>(&'static self, operands: [Tensor; N]) -> Tensor {
        if operands.iter().any(|operand| operand.ty().is_complex())
            && let Some(result) = super::complex::operator(self, &operands)
        {
            return result;
        }
        Tensor::build(Operation::Pointwise(self), operands)
    }

    /// The type that each operand is cast to, and the result's.
    pub fn types(&self, operands: &[Type]) -> Result<(SmallVec<[Type; 4]>, Type), String> {
        use Signature::*;
        let arity = match self.signature {
            Any(arity) | Numeric(arity) | Float(arity) | Bits(arity) | Test(arity) => arity,
            Select => 3,
            Join => 2,
            Part(_) => 1,
        };
        if operands.len() != arity {
            return Err(format!("it takes {arity} operands, not {}", operands.len()));
        }
        let common = match self.signature {
            Part(_) if operands[0].is_complex() => return Ok((operands.into(), operands[0].real())),
            Part(_) => return Err("it takes a complex number".into()),
            _ if operands.iter().any(|ty| ty.is_complex()) => return Err(super::complex::REFUSAL.into()),
            Join => {
                let ty = Type::promote_all(operands)?.complex();
                return Ok((smallvec::smallvec![ty.real(); 2], ty));
            }
            Select => {
                let ty = Type::promote_all(&operands[1..])?.passed();
                return Ok(([DType::Bool.into(), ty, ty][..].into(), ty));
            }
            Numeric(_) => Type::promote_all(operands)?.numeric(),
            Float(_) => Type::promote_all(operands)?.floating(),
            Any(_) | Bits(_) | Test(_) => Type::promote_all(operands)?,
        };
        if matches!(self.signature, Bits(_)) && common.dtype().is_float() {
            return Err(format!("it takes bools or integers, not {}", common.dtype()));
        }
        let result = if matches!(self.signature, Test(_)) { DType::Bool.into() } else { common };
        Ok((smallvec::smallvec![common; arity], result))
    }

    /// The type that an operand which has none is rounded to, where it meets `dtype`.
    pub fn rounding(&self, dtype: DType) -> DType {
        // `x == 0.1` must hold for the half-precision cell that 0.1 rounds to.
        if matches!(self.signature, Signature::Test(_)) { dtype } else { dtype.arithmetic() }
    }

    /// Appends this function of `cells` to `term`, given the types that hold what [`Function::types`] said.
    pub fn emit(&self, term: &mut Term, cells: &[Given], dtypes: &[DType], result: DType) -> Val {
        let values = cells.iter().zip(dtypes).map(|(&cell, &dtype)| match cell {
            Given::Number(number) => {
                term.constant(number.to_scalar(self.rounding(dtype)).cast(dtype.arithmetic()))
            }
            Given::Value(_) => cell.cast(term, dtype.arithmetic()),
        });
        let values: SmallVec<[Val; 4]> = values.collect();
        let value = (self.term)(term, &values);
        term.cast(value, result)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Function) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

macro_rules! operators {
    ($($function:ident $name:literal $signature:expr, $term:expr;)*) => {
        $(pub(crate) static $function: Function = {
            use Signature::*;
            Function { name: $name, signature: $signature, term: $term }
        };)*
        pub(crate) static OPERATORS: &[&Function] = &[$(&$function),*];
    };
}

operators! {
    NEG "neg" Numeric(1), |t, x| t.unary(Unary::Neg, x[0]);
    NOT "not" Bits(1), |t, x| t.unary(Unary::Not, x[0]);
    ADD "add" Numeric(2), |t, x| t.binary(Binary::Add, x[0], x[1]);
    SUB "sub" Numeric(2), |t, x| t.binary(Binary::Sub, x[0], x[1]);
    MUL "mul" Numeric(2), |t, x| t.binary(Binary::Mul, x[0], x[1]);
    DIV "div" Numeric(2), |t, x| t.binary(Binary::Div, x[0], x[1]);
    REM "rem" Numeric(2), |t, x| t.binary(Binary::Rem, x[0], x[1]);
    AND "and" Bits(2), |t, x| t.binary(Binary::And, x[0], x[1]);
    OR "or" Bits(2), |t, x| t.binary(Binary::Or, x[0], x[1]);
    XOR "xor" Bits(2), |t, x| t.binary(Binary::Xor, x[0], x[1]);
    SHL "shl" Bits(2), |t, x| shift(t, Binary::Shl, x);
    SHR "shr" Bits(2), |t, x| shift(t, Binary::Shr, x);
    EQUAL "equal" Test(2), |t, x| t.compare(Compare::Eq, x[0], x[1]);
    NOT_EQUAL "not_equal" Test(2), |t, x| t.compare(Compare::Ne, x[0], x[1]);
    LESS "less" Test(2), |t, x| t.compare(Compare::Lt, x[0], x[1]);
    LESS_EQUAL "less_equal" Test(2), |t, x| t.compare(Compare::Le, x[0], x[1]);
    GREATER "greater" Test(2), |t, x| t.compare(Compare::Lt, x[1], x[0]);
    GREATER_EQUAL "greater_equal" Test(2), |t, x| t.compare(Compare::Le, x[1], x[0]);
    JOIN "complex" Join, |_, _| unreachable!("the parts of a complex number stay apart");
    REAL "real" Part(0), |_, _| unreachable!("the parts of a complex number stay apart");
    IMAG "imag" Part(1), |_, _| unreachable!("the parts of a complex number stay apart");
    SELECT "select" Select, |t, x| t.select(x[0], x[1], x[2]);
}

/// A distance that is negative, or the width or more, moves every bit out.
fn shift(term: &mut Term, direction: Binary, cells: &[Val]) -> Val {
    let dtype = Type::Of(term.dtype(cells[0])).numeric().dtype();
    let [value, distance] = [cells[0], cells[1]].map(|cell| term.cast(cell, dtype));
    let [zero, last] = [0, 8 * dtype.size() - 1].map(|number| term.number(value, number as f64));
    let (from_zero, to_last) =
        (term.compare(Compare::Le, zero, distance), term.compare(Compare::Le, distance, last));
    let is_within = term.binary(Binary::And, from_zero, to_last);
    let keeps_sign = direction == Binary::Shr && dtype.is_signed_integer();
    let emptied = if keeps_sign { term.binary(direction, value, last) } else { zero };
    let shifted = term.binary(direction, value, distance);
    term.select(is_within, shifted, emptied)
}
