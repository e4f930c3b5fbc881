//! The standard macros whose arguments are ordinary Rust. No other macro is looked into.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Macro, Pat, Result, Token, parse_quote};

type Arguments = Punctuated<Expr, Token![,]>;

/// What the arguments of a macro are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standard {
    /// Expressions, of which `vec!` may also repeat one.
    List,
    /// Expressions, after which the code does not go on.
    Panic,
    /// A condition, and perhaps a message.
    Assert,
    /// Two values, and perhaps a message.
    AssertPair,
    /// An expression and a pattern.
    Matches,
    Dbg,
}

impl Standard {
    pub fn of(mac: &Macro) -> Option<Self> {
        let (first, last) = (&mac.path.segments.first()?.ident, &mac.path.segments.last()?.ident);
        let (first, last) = (first.to_string(), last.to_string());
        if mac.path.segments.len() > 1 && !["std", "core", "alloc", "einfach"].contains(&first.as_str()) {
            return None;
        }
        Some(match last.as_str() {
            "vec" | "format" | "format_args" | "print" | "println" | "eprint" | "eprintln" | "write"
            | "writeln" => Self::List,
            "shown" if first == "einfach" => Self::List,
            "panic" | "unreachable" | "todo" | "unimplemented" => Self::Panic,
            "assert" | "debug_assert" => Self::Assert,
            "assert_eq" | "assert_ne" | "debug_assert_eq" | "debug_assert_ne" => Self::AssertPair,
            "matches" => Self::Matches,
            "dbg" => Self::Dbg,
            _ => return None,
        })
    }
}

/// Makes `assert!` and `dbg!`, which quote their arguments, go on quoting them as they are written now.
pub fn keep_quotation(mac: &mut Macro) {
    let standard = Standard::of(mac).filter(|standard| matches!(standard, Standard::Assert | Standard::Dbg));
    let Some(arguments) = standard.and_then(|_| mac.parse_body_with(Arguments::parse_terminated).ok()) else {
        return;
    };
    let (span, values) = (mac.path.span(), Vec::from_iter(arguments));
    let quoted = |value: &Expr| match source(mac).filter(|_| values.len() == 1) {
        Some(text) => text.into_token_stream(),
        None => quote!(::core::stringify!(#value)),
    };
    let texts: Vec<_> = values.iter().map(quoted).collect();
    match (standard, &values[..], &texts[..]) {
        (Some(Standard::Assert), [condition], [text]) => {
            mac.tokens = quote!(#condition, "{}", ::core::concat!("assertion failed: ", #text));
        }
        (Some(Standard::Dbg), [_, ..], _) => {
            let path = quote_spanned!(span=> ::einfach::__private::shown);
            (mac.path, mac.tokens) = (parse_quote!(#path), quote!(#(#texts, #values),*));
        }
        _ => {}
    }
}

/// The arguments on one line. Tokens have lost their spacing, but the text of a `macro_rules!` is not what it gives.
fn source(mac: &Macro) -> Option<String> {
    let text = mac.delimiter.span().join().source_text().filter(|text| !text.contains('$'))?;
    let inner = text.strip_prefix('(')?.strip_suffix(')')?.trim().trim_end_matches(',');
    Some(Vec::from_iter(inner.lines().map(str::trim)).join(" "))
}

fn without_final_comma(tokens: &TokenStream) -> TokenStream {
    let mut tokens = Vec::from_iter(tokens.clone());
    tokens.pop_if(|last| matches!(last, TokenTree::Punct(comma) if comma.as_char() == ','));
    TokenStream::from_iter(tokens)
}

/// Lets `visit` rewrite the arguments of a standard macro. Returns false for any other macro.
///
/// A condition comes inside an `if`, and a pattern inside a `match`, which `visit` has to leave in place.
pub fn visit_arguments(mac: &mut Macro, visit: impl FnMut(&mut Expr)) -> bool {
    let visited = match Standard::of(mac) {
        Some(Standard::Matches) => visit_match(&mac.tokens, visit),
        Some(standard) => visit_list(&mac.tokens, standard == Standard::Assert, visit),
        None => return false,
    };
    visited.map(|tokens| mac.tokens = tokens).is_ok()
}

fn visit_list(
    tokens: &TokenStream,
    has_condition: bool,
    mut visit: impl FnMut(&mut Expr),
) -> Result<TokenStream> {
    match syn::parse2(quote!([#tokens]))? {
        Expr::Array(mut list) => {
            let mut arguments = list.elems.iter_mut();
            if let Some(condition) = has_condition.then(|| arguments.next()).flatten() {
                let mut branch: syn::ExprIf = parse_quote!(if true {});
                std::mem::swap(&mut *branch.cond, condition);
                let mut branch = Expr::If(branch);
                visit(&mut branch);
                if let Expr::If(branch) = branch {
                    *condition = *branch.cond;
                }
            }
            arguments.for_each(visit);
            Ok(list.elems.into_token_stream())
        }
        Expr::Repeat(mut repeat) => {
            visit(&mut repeat.expr);
            visit(&mut repeat.len);
            let (element, length) = (&repeat.expr, &repeat.len);
            Ok(quote!(#element; #length))
        }
        _ => Ok(tokens.clone()),
    }
}

fn visit_match(tokens: &TokenStream, mut visit: impl FnMut(&mut Expr)) -> Result<TokenStream> {
    let parts = |input: ParseStream| {
        let (value, _): (Expr, Token![,]) = (input.parse()?, input.parse()?);
        Ok((value, without_final_comma(&input.parse()?)))
    };
    let (value, pattern) = parts.parse2(tokens.clone())?;
    let mut choice: syn::ExprMatch = syn::parse2(quote!(match () { #pattern => {} }))?;
    *choice.expr = value;
    let mut choice = Expr::Match(choice);
    visit(&mut choice);
    let Expr::Match(syn::ExprMatch { expr: value, arms, .. }) = choice else { return Ok(tokens.clone()) };
    let patterns = arms.iter().map(|arm| -> &Pat { &arm.pat });
    Ok(quote!(#value #(, #patterns)*))
}

/// Whether the code does not go on after `expr`, which so has no value.
pub fn diverges(expr: &Expr) -> bool {
    match expr {
        Expr::Macro(call) => Standard::of(&call.mac) == Some(Standard::Panic),
        _ => matches!(expr, Expr::Return(_) | Expr::Break(_) | Expr::Continue(_)),
    }
}

/// Whether `name` is among the tokens, at any depth.
pub fn has_word(tokens: &TokenStream, name: &str) -> bool {
    tokens.clone().into_iter().any(|token| match token {
        TokenTree::Group(group) => has_word(&group.stream(), name),
        TokenTree::Ident(word) => word == name,
        _ => false,
    })
}
