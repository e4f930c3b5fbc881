//! The outline of a library travels in its metadata, as a constant that no program uses.
//!
//! It is the library's source as one text, without comments and without the bodies of functions.

use std::io::BufRead;

use proc_macro2::{Literal, TokenStream};
use quote::quote;

use super::{Outline, Place};

/// No text has this byte, so it ends the outline too.
const MARK: u8 = 0xf8;
const TITLE: &[u8] = b"einfach outline\n";

impl Outline {
    /// The constant, for the first expansion in a library that has a place for it.
    pub fn export(&mut self) -> Option<TokenStream> {
        let is_due = self.command.is_library && !self.scopes.is_empty() && !self.is_exported;
        self.is_exported = true;
        is_due.then(|| {
            let mut text = String::new();
            self.condense(0, &mut text);
            let bytes = Literal::byte_string(&[&[MARK], TITLE, text.as_bytes(), &[MARK]].concat());
            quote!(const _: &[::core::primitive::u8] = #bytes;)
        })
    }

    fn condense(&self, file: usize, text: &mut String) {
        let (file, mut at) = (&self.files[file], 0);
        while at < file.tokens.len() {
            if let Some(&module) = file.modules.get(&at) {
                text.push('{');
                self.condense(module, text);
                text.push('}');
            } else if file.bodies.contains(&at) {
                text.push_str("{}");
                at = file.tokens.after(at) - 1;
            } else {
                text.push_str(file.tokens.word(at));
                text.extend(file.tokens.is_spaced(at).then_some(' '));
            }
            at += 1;
        }
    }

    /// The root of the library that the crate knows by this name.
    pub(super) fn library(&mut self, name: &str) -> Option<Place> {
        if let Some(&known) = self.libraries.get(name) {
            return known;
        }
        let files = self.command.libraries.get(name).into_iter().flatten();
        let text = files.filter_map(|file| std::fs::read(file).ok()).find_map(|bytes| embedded(&bytes));
        let root = text.map(|text| self.skim(&text, None, None));
        self.libraries.insert(name.into(), root);
        root
    }
}

fn embedded(mut bytes: &[u8]) -> Option<String> {
    while bytes.skip_until(MARK).ok()? > 0 {
        if let Some(mut rest) = bytes.strip_prefix(TITLE) {
            let mut text = Vec::new();
            rest.read_until(MARK, &mut text).ok()?;
            text.pop();
            return String::from_utf8(text).ok();
        }
    }
    None
}
