//! Small questions about Rust's syntax that more than one step asks.

use syn::ext::IdentExt;
use syn::{BinOp, Expr, ExprLit, ExprMacro, ExprUnary, Ident, Lit, LitStr, Path, Stmt, UnOp};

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

/// The label of `dim(label) as usize`.
pub fn as_label_size(expr: &Expr) -> Option<&Ident> {
    let Expr::Cast(cast) = peel(expr) else { return None };
    let (Expr::Call(call), syn::Type::Path(ty)) = (peel(&cast.expr), &*cast.ty) else { return None };
    let is_dim =
        matches!(&*call.func, Expr::Path(name) if name.path.is_ident("dim")) && call.attrs.is_empty();
    as_ident(call.args.first().filter(|_| is_dim && call.args.len() == 1 && ty.path.is_ident("usize"))?)
}

/// Whether conditional compilation may remove a statement that starts with `expr`.
pub fn has_cfg(expr: &Expr) -> bool {
    let (attributes, first): (_, Option<&Expr>) = match expr {
        Expr::Assign(it) => (&it.attrs, Some(&it.left)),
        Expr::Binary(it) => (&it.attrs, Some(&it.left)),
        Expr::Try(it) => (&it.attrs, Some(&it.expr)),
        Expr::Block(it) => (&it.attrs, None),
        Expr::Call(it) => (&it.attrs, None),
        Expr::If(it) => (&it.attrs, None),
        Expr::ForLoop(it) => (&it.attrs, None),
        Expr::MethodCall(it) => (&it.attrs, None),
        Expr::Path(it) => (&it.attrs, None),
        Expr::Return(it) => (&it.attrs, None),
        _ => return false,
    };
    is_conditional(attributes) || first.is_some_and(has_cfg)
}

/// The `cfg`s among `attributes`.
pub fn conditions(attributes: &[syn::Attribute]) -> Vec<&syn::Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("cfg")).collect()
}

pub fn is_conditional(attributes: &[syn::Attribute]) -> bool {
    !conditions(attributes).is_empty()
}

pub fn is_array(expr: &Expr) -> bool {
    matches!(peel(expr), Expr::Array(_) | Expr::Repeat(_))
}

pub fn is_number_type(path: &Path) -> bool {
    const NUMBERS: [&str; 12] =
        ["f32", "f64", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize"];
    path.get_ident().is_some_and(|name| NUMBERS.contains(&name.to_string().as_str()))
}

/// Whether a path is a constant such as `f32::INFINITY`.
pub fn is_of_number_type(path: &Path) -> bool {
    let names = Vec::from_iter(path.segments.iter().map(|segment| &segment.ident));
    matches!(names[..], [ty, name] if is_number_type(&ty.clone().into()) && name.to_string().starts_with(char::is_uppercase))
}

/// Whether a callee is named like a tuple struct or a variant.
pub fn is_constructor(callee: &Expr) -> bool {
    let Expr::Path(path) = callee else { return false };
    let name = path.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
    path.qself.is_none() && name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase)
}

/// What a binary operator does to tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// With the name of the method that prepares its left side.
    Arithmetic(&'static str),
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
            Lt(_) => Self::Comparison("less"),
            Le(_) => Self::Comparison("less_equal"),
            Gt(_) => Self::Comparison("greater"),
            Ge(_) => Self::Comparison("greater_equal"),
            Eq(_) => Self::Comparison("equal"),
            Ne(_) => Self::Comparison("not_equal"),
            Sub(_) => Self::Arithmetic("left_of_sub"),
            Mul(_) => Self::Arithmetic("left_of_mul"),
            Div(_) => Self::Arithmetic("left_of_div"),
            Rem(_) => Self::Arithmetic("left_of_rem"),
            BitAnd(_) => Self::Arithmetic("left_of_and"),
            BitOr(_) => Self::Arithmetic("left_of_or"),
            BitXor(_) => Self::Arithmetic("left_of_xor"),
            Shl(_) => Self::Arithmetic("left_of_shl"),
            Shr(_) => Self::Arithmetic("left_of_shr"),
            _ => Self::Arithmetic("left_of_add"),
        }
    }

    pub fn is_arithmetic(self) -> bool {
        matches!(self, Self::Arithmetic(_))
    }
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
        Expr::Binary(binary) if Operator::of(&binary.op).is_arithmetic() => {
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

/// The expressions whose value `expr` may have: the ends of its branches and blocks.
pub fn tails(expr: &mut Expr) -> Vec<&mut Expr> {
    let is_choice = match &*expr {
        Expr::If(branch) => branch.else_branch.is_some(),
        Expr::Block(block) => block.label.is_none(),
        other => matches!(other, Expr::Match(_) | Expr::Paren(_) | Expr::Group(_)),
    };
    if !is_choice {
        return vec![expr];
    }
    match expr {
        Expr::If(branch) => {
            let otherwise = branch.else_branch.iter_mut().flat_map(|(_, otherwise)| tails(otherwise));
            tails_of(&mut branch.then_branch.stmts).into_iter().chain(otherwise).collect()
        }
        Expr::Block(block) => tails_of(&mut block.block.stmts),
        Expr::Match(choice) => choice.arms.iter_mut().flat_map(|arm| tails(&mut arm.body)).collect(),
        other => tails(peel_mut(other)),
    }
}

/// [`tails`] of a block.
pub fn tails_of(statements: &mut [Stmt]) -> Vec<&mut Expr> {
    let has_tail = has_tail(statements);
    let Some(last) = statements.last_mut().filter(|_| has_tail) else { return Vec::new() };
    if let Stmt::Macro(tail) = last {
        *last = Stmt::Expr(Expr::Macro(ExprMacro { attrs: tail.attrs.clone(), mac: tail.mac.clone() }), None);
    }
    if let Stmt::Expr(tail, _) = last { tails(tail) } else { Vec::new() }
}

pub fn member_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(name) => name.unraw().to_string(),
        syn::Member::Unnamed(position) => position.index.to_string(),
    }
}

/// A pattern without its type.
pub fn untyped(pattern: &syn::Pat) -> &syn::Pat {
    if let syn::Pat::Type(typed) = pattern { &typed.pat } else { pattern }
}

/// A variable that the user's code cannot see or shadow.
pub fn hidden(name: &str) -> Ident {
    Ident::new(name, proc_macro2::Span::mixed_site())
}
