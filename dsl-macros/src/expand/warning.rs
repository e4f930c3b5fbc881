//! Warnings. Stable Rust lets a macro give one only as the use of something deprecated.

use einfach_shape_inference::Spec;
use proc_macro2::TokenStream;
use quote::quote;
use syn::visit_mut::VisitMut;
use syn::{Block, Ident, LitStr, Stmt};

use super::verbatim;

/// The operations in which a label that only one operand has is summed apart from the others.
const CONTRACTIONS: [&str; 4] = ["einsum", "mean", "outer_sum", "log_einsum"];

/// `spec`, which is the expansion of `text`, with a warning if that has a likely typo.
pub(super) fn with_typo(operation: &str, text: &LitStr, spec: TokenStream) -> TokenStream {
    let parsed = CONTRACTIONS.contains(&operation).then(|| Spec::parse(&text.value()).ok()).flatten();
    let Some(warning) = parsed.filter(Spec::has_result).and_then(|parsed| parsed.likely_typo()) else {
        return spec;
    };
    let warning = warning_at(text, &warning.to_string());
    quote!({ #warning #spec })
}

/// Puts each warning before the innermost statement that has its literal.
pub fn add_warnings(statements: &mut [Stmt], warnings: &[(LitStr, String)]) {
    for (literal, text) in warnings {
        let mut warning = Warning { literal, text, is_due: false };
        statements.iter_mut().for_each(|statement| warning.visit_stmt_mut(statement));
    }
}

struct Warning<'a> {
    literal: &'a LitStr,
    text: &'a str,
    is_due: bool,
}

impl VisitMut for Warning<'_> {
    fn visit_lit_str_mut(&mut self, literal: &mut LitStr) {
        let place = |literal: &LitStr| (literal.span().unwrap().line(), literal.span().unwrap().column());
        self.is_due |= place(literal) == place(self.literal);
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        let was_due = std::mem::take(&mut self.is_due);
        let has_it = |statement: &mut Stmt| {
            self.visit_stmt_mut(statement);
            self.is_due
        };
        if let Some(at) = block.stmts.iter_mut().position(has_it) {
            block.stmts.insert(at, verbatim(warning_at(self.literal, self.text)));
        }
        self.is_due = was_due;
    }
}

/// A statement.
fn warning_at(literal: &LitStr, text: &str) -> TokenStream {
    let name = Ident::new("LIKELY_TYPO", literal.span());
    quote!({
        #[deprecated(note = #text)]
        const #name: () = ();
        let () = #name;
    })
}
