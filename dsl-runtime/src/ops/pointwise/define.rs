//! The table form in which pointwise functions are written.

/// Defines public pointwise functions, and the list `FUNCTIONS` of them.
///
/// A row gives the documentation, the kind of [`Signature`](crate::tensor::pointwise::Signature), the expression on
/// [`Cell`](einfach_compiler::graph::cell::Cell)s, and a call with its value, which becomes the example.
macro_rules! functions {
    ($(
        $(#[$doc:meta])*
        $signature:ident $name:ident($($operand:ident),+) = $expression:expr
        $(, as in ($($argument:expr),+) is $value:literal)?;
    )*) => {
        pub(super) static FUNCTIONS: &[&$crate::tensor::pointwise::Function] = &[$(&definitions::$name),*];

        #[allow(non_upper_case_globals)]
        mod definitions {
            use super::*;
            use $crate::tensor::pointwise::{Function, Signature};

            $(pub static $name: Function = Function {
                name: stringify!($name),
                signature: Signature::$signature([$(stringify!($operand)),+].len()),
                term: |term, cells| einfach_compiler::graph::cell::write(term, cells, |[$($operand),+]| $expression),
            };)*
        }

        $(
            $(#[$doc])*
            $(#[doc = concat!(
                "\n```\n# use einfach::prelude::*;\n",
                "let y = ", stringify!($name), "(", stringify!($($argument),+), ").item::<f32>()?;\n",
                "assert_eq!(format!(\"{y:.3}\"), \"", $value, "\");\n",
                "# Ok::<(), einfach::Error>(())\n```",
            )])?
            #[track_caller]
            pub fn $name($($operand: impl Into<$crate::Tensor>),+) -> $crate::Tensor {
                let operands = [$($operand.into()),+];
                match super::complex::function(stringify!($name), &operands) {
                    Some(result) => result,
                    None => definitions::$name.call(operands),
                }
            }
        )*
    };
}

pub(super) use functions;
