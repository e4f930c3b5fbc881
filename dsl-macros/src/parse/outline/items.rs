//! Reads one item of each kind. A reader gives the token that ends its item, or that opens the item's last group.

use super::resolve::Namespace;
use super::skim::{Head, Skimmer};
use super::tokens::Tokens;
use super::{Definition, Meaning, Method, Place};

/// How deep modules in files may nest, so that `#[path]` cannot go round in a circle.
const MOST_FILES_DEEP: usize = 32;

impl Skimmer<'_> {
    /// A scope for the generics that may start at `at`, and the token after them.
    fn generics(&mut self, mut at: usize, place: Place) -> (Place, usize) {
        let scope = self.scope(Some(place), false);
        if self.tokens.word(at) != "<" {
            return (scope, at);
        }
        while matches!(self.tokens.word(at), "<" | ",") {
            let is_constant = self.tokens.word(at + 1) == "const";
            let namespace = if is_constant { Namespace::Value } else { Namespace::Type };
            if let Some(name) = self.tokens.name(at + 1 + usize::from(is_constant)) {
                self.define(scope, name, Meaning::Other, Some(namespace), &Head::default());
            }
            at = self.find(at + 1, &[",", ">"]);
        }
        (scope, at + 1)
    }

    pub fn function(&mut self, at: usize, name: &str, place: Place, head: &Head) -> usize {
        let (scope, arguments) = self.generics(at + 2, place);
        let end = self.find(arguments, &["{"]);
        let has_body = self.tokens.word(end) == "{";
        // A future is not its output, and a function without a body checks nothing.
        let is_async = (at.saturating_sub(4)..at).any(|at| self.tokens.word(at) == "async");
        let signature = (has_body && !is_async).then_some(Definition { place: scope, start: at, end });
        match self.block.clone().filter(|(block, _)| *block == place) {
            Some((block, of_trait)) => {
                let method = Method { signature, block, of_trait, is_conditional: head.is_conditional };
                self.outline.methods.entry(name.into()).or_default().push(method);
            }
            None => {
                let meaning = signature.map_or(Meaning::Other, Meaning::Function);
                self.define(place, name, meaning, Some(Namespace::Value), head);
            }
        }
        self.outline.scopes[scope.0].function = Some(arguments..self.tokens.after(end));
        self.outline.files[self.file].bodies.extend(has_body.then_some(end));
        self.code(at..self.tokens.after(end), scope);
        end
    }

    /// A struct, an enum, a union or an alias.
    pub fn data(&mut self, at: usize, name: &str, place: Place, head: &Head) -> usize {
        let (scope, start) = self.generics(at + 2, place);
        let end = self.find(start, &["{"]);
        if self.block.as_ref().is_some_and(|(block, _)| *block == place) {
            return end;
        }
        let is_struct = self.tokens.word(at) == "struct";
        let fields = Meaning::Struct(Definition { place: scope, start: at, end: self.tokens.after(end) });
        self.define(
            place,
            name,
            if is_struct { fields } else { Meaning::Other },
            Some(Namespace::Type),
            head,
        );
        if is_struct && self.tokens.word(end) != "{" {
            self.define(place, name, Meaning::Other, Some(Namespace::Value), head);
        }
        end
    }

    /// An `impl` block or a trait.
    pub fn block(&mut self, at: usize, place: Place, head: &Head) -> usize {
        let (tokens, is_trait) = (self.tokens, self.tokens.word(at) == "trait");
        let (scope, mut start) = self.generics(at + 1 + usize::from(is_trait), place);
        let (end, mut of_trait, mut own) = (self.find(start, &["{"]), None, Meaning::Other);
        if is_trait {
            self.define(place, tokens.word(at + 1), Meaning::Other, Some(Namespace::Type), head);
            of_trait = Some(tokens.word(at + 1).to_owned());
        } else {
            let middle = self.find(start, &["for", "where", "{"]);
            if tokens.word(middle) == "for" {
                of_trait = Some(self.path(start).0.pop().unwrap_or_default());
                start = middle + 1;
            }
            let (path, next) = self.path(start);
            if matches!(tokens.word(next), "<" | "where" | "{") && !path.is_empty() {
                own = Meaning::Import(path);
            }
        }
        self.define(scope, "Self", own, Some(Namespace::Type), &Head::default());
        let outer = self.block.replace((scope, of_trait));
        self.statements(self.inside(end), scope);
        self.block = outer;
        end
    }

    /// The names of the path at `at`, and the token after them.
    fn path(&self, mut at: usize) -> (Vec<String>, usize) {
        let mut names = Vec::new();
        if self.tokens.word(at) == "::" {
            names.push(String::new());
            at += 1;
        }
        while let Some(name) = self.tokens.name(at) {
            names.push(name.into());
            if self.tokens.word(at + 1) != "::" {
                return (names, at + 1);
            }
            at += 2;
        }
        (names, at)
    }

    /// Reads one tree of a `use`, and gives the token after it.
    pub fn import(&mut self, at: usize, mut path: Vec<String>, place: Place, head: &Head) -> usize {
        let (tokens, (names, next)) = (self.tokens, self.path(at));
        path.extend(names);
        if tokens.word(next) == "{" {
            let (inside, mut at) = (self.inside(next), next + 1);
            while at < inside.end {
                at = self.import(at, path.clone(), place, head) + 1;
            }
            return tokens.after(next);
        }
        let is_module = path.len() > 1 && path.pop_if(|last| last == "self").is_some();
        let (name, end) = match tokens.word(next) {
            "*" => ("*".into(), next + 1),
            "as" => (tokens.name(next + 1).unwrap_or("_").into(), next + 2),
            _ => (path.last().cloned().unwrap_or_default(), next),
        };
        self.define(place, &name, Meaning::Import(path), is_module.then_some(Namespace::Type), head);
        end
    }

    pub fn module(&mut self, at: usize, name: &str, place: Place, head: &Head) -> usize {
        let end = at + 2;
        let module = if self.tokens.word(end) == "{" {
            let inner =
                self.folders.as_ref().filter(|_| head.path.is_none()).map(|(folder, _)| folder.join(name));
            let outer = std::mem::replace(&mut self.folders, inner.map(|inner| (inner.clone(), inner)));
            let module = self.scope(Some(place), true);
            self.statements(self.inside(end), module);
            self.folders = outer;
            Some(module)
        } else {
            let module = self.module_in_file(name, place, head);
            let file = module.map(|module| (end, self.outline.scopes[module.0].file));
            self.outline.files[self.file].modules.extend(file);
            module
        };
        // `#![cfg(..)]` removes the module that it stands in.
        let has_own_cfg = |tokens: &Tokens, at: usize| tokens.text(at..at + 4) == "#![cfg";
        let file = module.map(|module| self.outline.scopes[module.0].file).filter(|&file| file != self.file);
        let is_conditional = head.is_conditional
            || file.map_or(has_own_cfg(self.tokens, end + 1), |file| {
                has_own_cfg(&self.outline.files[file].tokens, 0)
            });
        let head = Head { is_conditional, private_to: head.private_to, path: None };
        self.define(
            place,
            name,
            module.map_or(Meaning::Other, Meaning::Module),
            Some(Namespace::Type),
            &head,
        );
        end
    }

    fn module_in_file(&mut self, name: &str, place: Place, head: &Head) -> Option<Place> {
        let (folder, base) =
            self.folders.as_ref().filter(|_| self.outline.around(place).count() < MOST_FILES_DEEP)?;
        let (file, folder) = match &head.path {
            Some(path) => {
                let file = base.join(path.as_ref()?);
                (file.clone(), file.with_file_name(""))
            }
            None => {
                let files = [folder.join(format!("{name}.rs")), folder.join(name).join("mod.rs")];
                (files.into_iter().find(|file| file.is_file())?, folder.join(name))
            }
        };
        let source = std::fs::read_to_string(&file).ok()?;
        Some(self.outline.skim(&source, Some(place), Some((file, folder))))
    }
}
