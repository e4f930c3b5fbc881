//! Finds the scopes of a crate's files, and the items that each one holds.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::resolve::Namespace;
use super::tokens::Tokens;
use super::{Definition, Entry, File, Meaning, Outline, Place, Scope};

/// The macros that leave their arguments where they are, and define nothing else.
const TRANSPARENT: &str = "tensor vec format print println eprint eprintln write writeln dbg panic todo unimplemented \
    unreachable assert assert_eq assert_ne debug_assert debug_assert_eq debug_assert_ne";

/// The keywords that `!` may follow as an operator.
const BEFORE_NOT: [&str; 8] = ["if", "while", "match", "return", "break", "in", "mut", "else"];

/// The walk through one file.
pub struct Skimmer<'a> {
    pub outline: &'a mut Outline,
    pub tokens: &'a Tokens,
    pub file: usize,
    /// The folder of the modules that are declared here, and the one that `#[path]` starts from.
    pub folders: Option<(PathBuf, PathBuf)>,
    /// The trait of the `impl` block or the trait that is being read, if any.
    pub block: Option<(Place, Option<String>)>,
}

/// What stands before an item's keyword.
#[derive(Default)]
pub struct Head {
    pub private_to: Option<Place>,
    pub is_conditional: bool,
    /// The value of `#[path]`, which is `None` if it is not certain.
    pub path: Option<Option<String>>,
}

impl Outline {
    pub(super) fn skim_crate(&mut self, root: &Path) {
        if let Ok(source) = std::fs::read_to_string(root) {
            self.skim(&source, None, Some((root.into(), root.with_file_name(""))));
        }
    }

    /// Reads a module. `paths` are its file, and the folder of its own modules.
    pub(super) fn skim(
        &mut self,
        source: &str,
        parent: Option<Place>,
        paths: Option<(PathBuf, PathBuf)>,
    ) -> Place {
        let (tokens, file) = (Tokens::of(source), self.files.len());
        self.files.push(File {
            path: paths.as_ref().map(|(path, _)| path.clone()),
            tokens: Tokens::of(""),
            places: vec![None; tokens.len()],
            modules: HashMap::new(),
            bodies: HashSet::new(),
        });
        let folders = paths.map(|(path, folder)| (folder, path.with_file_name("")));
        let mut skimmer = Skimmer { outline: self, tokens: &tokens, file, folders, block: None };
        let module = skimmer.scope(parent, true);
        skimmer.statements(0..tokens.len(), module);
        self.files[file].tokens = tokens;
        module
    }
}

impl Skimmer<'_> {
    pub fn scope(&mut self, parent: Option<Place>, is_module: bool) -> Place {
        let (names, globs, invocations) = Default::default();
        self.outline.scopes.push(Scope {
            parent,
            file: self.file,
            is_module,
            function: None,
            names,
            globs,
            invocations,
        });
        Place(self.outline.scopes.len() - 1)
    }

    pub fn define(
        &mut self,
        place: Place,
        name: &str,
        meaning: Meaning,
        namespace: Option<Namespace>,
        head: &Head,
    ) {
        let entry =
            Entry { meaning, namespace, private_to: head.private_to, is_conditional: head.is_conditional };
        let scope = &mut self.outline.scopes[place.0];
        match name {
            "*" => scope.globs.push(entry),
            _ => scope.names.entry(name.into()).or_default().push(entry),
        }
    }

    /// The inside of the group that opens at `at`.
    pub fn inside(&self, at: usize) -> Range<usize> {
        at + 1..self.tokens.after(at) - 1
    }

    /// The first of `words` from `at` on that is in no group and no angle brackets.
    pub fn find(&self, mut at: usize, words: &[&str]) -> usize {
        let mut angles = 0usize;
        loop {
            match self.tokens.word(at) {
                word if angles == 0 && words.contains(&word) => return at,
                "" | ";" | ")" | "]" | "}" => return at,
                "<" => angles += 1,
                ">" => angles = angles.saturating_sub(1),
                _ => {}
            }
            at = self.tokens.after(at);
        }
    }

    /// Reads the inside of a module, a block or an `impl`.
    pub fn statements(&mut self, all: Range<usize>, place: Place) {
        let mut at = all.start;
        while at < all.end {
            let (head, start) = self.head(at, place);
            at = self.item(start, place, head).unwrap_or_else(|| {
                let mut end = start;
                while end < all.end && !matches!(self.tokens.word(end), ";" | "{") {
                    end = self.tokens.after(end);
                }
                let end = self.tokens.after(end).min(all.end);
                self.code(start..end, place);
                end
            });
        }
    }

    /// Reads tokens that define nothing, except in their blocks.
    pub fn code(&mut self, all: Range<usize>, place: Place) {
        let (tokens, mut at) = (self.tokens, all.start);
        while at < all.end.min(tokens.len()) {
            self.outline.files[self.file].places[at] = Some(place);
            at = match tokens.word(at) {
                "{" => {
                    let block = self.scope(Some(place), false);
                    self.statements(self.inside(at), block);
                    tokens.after(at)
                }
                "!" if at > 0 && self.is_macro(at - 1) && !is_transparent(tokens.word(at - 1)) => {
                    tokens.after(at + 1)
                }
                // The input of `tensor!` is statements, whatever its delimiters.
                "!" if at > 0 && self.is_macro(at - 1) && tokens.word(at - 1) == "tensor" => {
                    let block = self.scope(Some(place), false);
                    self.statements(self.inside(at + 1), block);
                    tokens.after(at + 1)
                }
                _ => at + 1,
            };
        }
    }

    fn is_macro(&self, name: usize) -> bool {
        self.tokens.word(name + 1) == "!"
            && matches!(self.tokens.word(name + 2), "(" | "[" | "{")
            && self.tokens.name(name).is_some_and(|name| !BEFORE_NOT.contains(&name))
    }

    /// Reads attributes and a visibility, and gives the token after them.
    fn head(&self, mut at: usize, place: Place) -> (Head, usize) {
        let (tokens, module) = (self.tokens, self.outline.module_of(place));
        let mut head = Head { private_to: Some(module), ..Head::default() };
        while tokens.word(at) == "#" {
            let open = at + 1 + usize::from(tokens.word(at + 1) == "!");
            let mentions = |word| self.inside(open).any(|at| tokens.word(at) == word);
            match tokens.word(open + 1) {
                "cfg" => head.is_conditional = true,
                "cfg_attr" if mentions("cfg") => head.is_conditional = true,
                "cfg_attr" if mentions("path") => head.path = Some(None),
                "path" => {
                    let text =
                        tokens.word(open + 3).strip_prefix('"').and_then(|text| text.strip_suffix('"'));
                    head.path.get_or_insert(text.filter(|text| !text.contains('\\')).map(String::from));
                }
                _ => {}
            }
            at = tokens.after(open);
        }
        if tokens.word(at) != "pub" {
            return (head, at);
        } else if tokens.word(at + 1) != "(" {
            return (Head { private_to: None, ..head }, at + 1);
        }
        let parent = self.outline.scopes[module.0].parent.map(|parent| self.outline.module_of(parent));
        match tokens.word(at + 2) {
            "self" => {}
            "super" => head.private_to = parent,
            // With `in`, it may be there or not, as with `cfg`.
            word => {
                head.private_to = self.outline.around(module).last();
                head.is_conditional |= word != "crate";
            }
        }
        (head, tokens.after(at + 1))
    }

    /// Reads an item, and gives the token after it. `None` if there is no item here.
    fn item(&mut self, mut at: usize, place: Place, head: Head) -> Option<usize> {
        let tokens = self.tokens;
        let is_qualifier = |word: &str| {
            matches!(word, "const" | "async" | "unsafe" | "safe" | "extern") || word.starts_with('"')
        };
        let keyword = (at..).find(|&at| !is_qualifier(tokens.word(at)))?;
        if matches!(tokens.word(keyword), "fn" | "impl" | "trait" | "crate" | "static") {
            at = keyword;
        } else if tokens.word(keyword) == "{" && (at..keyword).any(|at| tokens.word(at) == "extern") {
            self.statements(self.inside(keyword), place);
            return Some(tokens.after(keyword));
        }
        let name = tokens.name(at + 1 + usize::from(tokens.word(at + 1) == "mut"));
        let end = match (tokens.word(at), name) {
            ("fn", Some(name)) => self.function(at, name, place, &head),
            ("mod", Some(name)) => self.module(at, name, place, &head),
            ("impl", _) | ("trait", Some(_)) => self.block(at, place, &head),
            ("use", _) => self.import(at + 1, Vec::new(), place, &head),
            ("crate", Some(name)) => {
                let path =
                    if name == "self" { vec!["crate".into()] } else { vec![String::new(), name.into()] };
                let end = self.find(at, &[]);
                self.define(place, tokens.name(end - 1)?, Meaning::Import(path), None, &head);
                end
            }
            ("struct" | "enum" | "union" | "type", Some(name)) => self.data(at, name, place, &head),
            ("const" | "static", Some(name)) => {
                let equals = self.find(at, &["="]);
                let end = self.find(equals, &[]);
                let is_size = tokens.word(at) == "const" && tokens.text(at + 3..equals) == "usize";
                let value = Meaning::Constant(Definition { place, start: equals + 1, end });
                if self.block.as_ref().is_none_or(|(block, _)| *block != place) {
                    let meaning = if is_size { value } else { Meaning::Other };
                    self.define(place, name, meaning, Some(Namespace::Value), &head);
                }
                self.code(equals..end, place);
                end
            }
            ("macro_rules", _) if tokens.word(at + 1) == "!" => {
                let rules = Definition { place, start: at + 3, end: tokens.after(at + 3) };
                self.outline.macros.entry(tokens.name(at + 2)?.into()).or_default().push(rules);
                at + 3
            }
            _ => return self.invocation(at, place, &head),
        };
        Some(tokens.after(end))
    }

    fn invocation(&mut self, mut at: usize, place: Place, head: &Head) -> Option<usize> {
        let tokens = self.tokens;
        while tokens.word(at) == "::" || tokens.word(at + 1) == "::" {
            at += 1;
        }
        let end = Some(tokens.after(at + 2)).filter(|_| self.is_macro(at))?;
        match tokens.word(at) {
            "tensor" if !head.is_conditional => self.statements(self.inside(at + 2), place),
            name if name != "tensor" && is_transparent(name) => return None,
            _ if self.block.as_ref().is_some_and(|(block, _)| *block == place) => {
                self.outline.open_impls.push(Definition { place, start: at, end });
            }
            _ => self.outline.scopes[place.0].invocations.push(at..end),
        }
        Some(end)
    }
}

fn is_transparent(name: &str) -> bool {
    TRANSPARENT.split(' ').any(|known| known == name)
}
