//! Small questions about Rust's syntax that more than one step asks.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{BinOp, Expr, ExprLit, ExprUnary, Ident, Lit, LitStr, Macro, Stmt, UnOp};

/// The standard macros whose arguments are ordinary expressions, and never quoted in a message.
const TRANSPARENT_MACROS: [&str; 8] =
    ["vec", "format", "print", "println", "eprint", "eprintln", "write", "writeln"];

/// Looks through parentheses, and the invisible groups that `macro_rules!` leaves.
pub fn peel(mut expr: &Expr) -> &Expr {
    loop {
        match expr {
            Expr::Paren(inner) => expr = &inner.expr,
            Expr::Group(inner) => expr = &inner.expr,
            _ => return expr,
        }
    }
}

/// [`peel`], for rewriting.
pub fn peel_mut(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::Paren(inner) => peel_mut(&mut inner.expr),
        Expr::Group(inner) => peel_mut(&mut inner.expr),
        _ => expr,
    }
}

pub fn as_string(expr: &Expr) -> Option<&LitStr> {
    match peel(expr) {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text),
        _ => None,
    }
}

pub fn as_ident(expr: &Expr) -> Option<&Ident> {
    match peel(expr) {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        _ => None,
    }
}

pub fn is_array(expr: &Expr) -> bool {
    matches!(peel(expr), Expr::Array(_) | Expr::Repeat(_))
}

/// What a binary operator does to tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Arithmetic,
    /// A comparison, with the name of its function.
    Comparison(&'static str),
    /// `&&` or `||`, which tensors do not have.
    Lazy,
    /// `+=` and its relatives.
    Assigning,
}

impl Operator {
    pub fn of(op: &BinOp) -> Self {
        use BinOp::*;
        match op {
            AddAssign(_) | SubAssign(_) | MulAssign(_) | DivAssign(_) | RemAssign(_) | BitAndAssign(_)
            | BitOrAssign(_) | BitXorAssign(_) | ShlAssign(_) | ShrAssign(_) => Self::Assigning,
            And(_) | Or(_) => Self::Lazy,
            Lt(_) => Self::Comparison("lt"),
            Le(_) => Self::Comparison("le"),
            Gt(_) => Self::Comparison("gt"),
            Ge(_) => Self::Comparison("ge"),
            Eq(_) => Self::Comparison("eq"),
            Ne(_) => Self::Comparison("ne"),
            _ => Self::Arithmetic,
        }
    }
}

/// Lets `visit` rewrite the arguments of `vec!`, `println!` and the like. Returns false for any other macro.
pub fn visit_macro_arguments(mac: &mut Macro, mut visit: impl FnMut(&mut Expr)) -> bool {
    if !mac.path.get_ident().is_some_and(|name| TRANSPARENT_MACROS.iter().any(|known| name == known)) {
        return false;
    }
    let arguments = &mac.tokens;
    let mut tokens = TokenStream::new();
    match syn::parse2(quote!([#arguments])) {
        Ok(Expr::Array(mut list)) => {
            list.elems.iter_mut().for_each(visit);
            list.elems.to_tokens(&mut tokens);
        }
        Ok(Expr::Repeat(mut repeat)) => {
            visit(&mut repeat.expr);
            visit(&mut repeat.len);
            let (element, length) = (&repeat.expr, &repeat.len);
            tokens = quote!(#element; #length);
        }
        _ => return false,
    }
    mac.tokens = tokens;
    true
}

/// The rows or cells of an array literal. `[cell; n]` has one.
fn elements(array: &Expr) -> Option<Vec<&Expr>> {
    match peel(array) {
        Expr::Array(list) => Some(list.elems.iter().collect()),
        Expr::Repeat(repeat) => Some(vec![&repeat.expr]),
        _ => None,
    }
}

/// The lengths of a nested array literal, outermost first, with `None` for one that is not written as a
/// number. The error is the first row that differs from the first of its level.
pub fn array_lengths(array: &Expr) -> Result<Vec<Option<usize>>, &Expr> {
    let Some(rows) = elements(array) else { return Ok(Vec::new()) };
    let length = match peel(array) {
        Expr::Repeat(repeat) => match peel(&repeat.len) {
            Expr::Lit(ExprLit { lit: Lit::Int(length), .. }) => length.base10_parse().ok(),
            _ => None,
        },
        _ => Some(rows.len()),
    };
    let mut inner: Option<Vec<Option<usize>>> = None;
    for row in rows.into_iter().filter(|row| is_array(row) || as_number(row).is_some()) {
        let lengths = array_lengths(row)?;
        let first = inner.get_or_insert_with(|| lengths.clone());
        let differs = |pair: (&Option<usize>, &Option<usize>)| matches!(pair, (Some(a), Some(b)) if a != b);
        if first.len() != lengths.len() || first.iter().zip(&lengths).any(differs) {
            return Err(row);
        }
    }
    Ok(std::iter::once(length).chain(inner.unwrap_or_default()).collect())
}

/// The literal of a number, without its sign.
pub fn as_number(expr: &Expr) -> Option<&Lit> {
    match peel(expr) {
        Expr::Lit(ExprLit { lit: lit @ (Lit::Int(_) | Lit::Float(_)), .. }) => Some(lit),
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => as_number(expr),
        _ => None,
    }
}

/// The cells of a nested array literal, in order.
pub fn cells(array: &Expr) -> Vec<&Expr> {
    match elements(array) {
        Some(rows) => rows.into_iter().flat_map(cells).collect(),
        None => vec![array],
    }
}

/// What a cell does arithmetic on: `a` and `2.0` of `-(a / 2.0)`.
pub fn terms(cell: &Expr) -> Vec<&Expr> {
    match peel(cell) {
        Expr::Unary(ExprUnary { op: UnOp::Neg(_), expr, .. }) => terms(expr),
        Expr::Binary(binary) if Operator::of(&binary.op) == Operator::Arithmetic => {
            [terms(&binary.left), terms(&binary.right)].concat()
        }
        term => vec![term],
    }
}

/// Whether an operation's only operand is an array of data, and not a list of operands. One literal cell decides.
pub fn is_data(operand: &Expr) -> bool {
    let is_literal = |cell| terms(cell).iter().all(|term| matches!(term, Expr::Lit(_)));
    is_array(operand) && cells(operand).into_iter().any(is_literal)
}

/// Whether the last statement gives the value of its block.
pub fn has_tail(statements: &[Stmt]) -> bool {
    match statements.last() {
        Some(Stmt::Expr(Expr::ForLoop(_) | Expr::While(_), _)) => false,
        Some(Stmt::Expr(_, semicolon)) => semicolon.is_none(),
        Some(Stmt::Macro(tail)) => tail.semi_token.is_none(),
        _ => false,
    }
}
