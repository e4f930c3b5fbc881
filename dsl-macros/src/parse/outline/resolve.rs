//! Rust's rules for what a path names, as far as an outline can be sure of them.

use super::{Entry, Meaning, Outline, Place};
use crate::parse::names::{family_of, is_in_prelude};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Namespace {
    /// Types and modules.
    Type,
    Value,
}

#[derive(Clone, PartialEq)]
enum Answer {
    Is(Meaning),
    /// It is this, unless `cfg` removes it.
    Conditional(Meaning),
    Absent,
    /// A glob of something without an outline may have it.
    Unseen,
    Unknown,
}

impl Answer {
    /// Of two globs of one scope. A name that both give is the same thing, or else Rust refuses its use.
    fn beside(self, other: Answer) -> Answer {
        match (self, other) {
            (Answer::Is(a), Answer::Is(b)) if a != b => Answer::Unknown,
            (Answer::Is(meaning), _) | (_, Answer::Is(meaning)) => Answer::Is(meaning),
            (Answer::Absent, answer) | (answer, Answer::Absent) => answer,
            (a, b) if a == b => a,
            _ => Answer::Unknown,
        }
    }

    /// With what the name means where this is missing.
    fn or(self, fallback: impl FnOnce() -> Answer) -> Answer {
        match self {
            Answer::Absent => fallback(),
            Answer::Conditional(_) | Answer::Unseen => match fallback() {
                other if other == Answer::Absent || other == self => self,
                _ => Answer::Unknown,
            },
            answer => answer,
        }
    }

    fn on_condition(self, is_conditional: bool) -> Answer {
        match self {
            Answer::Is(meaning) if is_conditional => Answer::Conditional(meaning),
            answer => answer,
        }
    }
}

/// One search. Imports may go round in circles, so it knows the questions that are waiting for an answer.
struct Search<'a> {
    outline: &'a mut Outline,
    waiting: Vec<(Place, String, Namespace)>,
    /// The imports that are being followed. None has a say in its own path, as in `use linear::linear`.
    followed: Vec<(Place, Vec<String>)>,
    /// How many more scopes it may ask. Globs that all import each other have more paths than can be walked.
    fuel: usize,
}

impl Outline {
    pub(super) fn resolve(&mut self, place: Place, path: &[String], namespace: Namespace) -> Option<Meaning> {
        let mut search = Search { outline: self, waiting: Vec::new(), followed: Vec::new(), fuel: 4096 };
        match search.path(place, path, namespace) {
            Answer::Is(meaning) | Answer::Conditional(meaning) if search.fuel > 0 => Some(meaning),
            _ => None,
        }
    }
}

impl Search<'_> {
    fn path(&mut self, place: Place, path: &[String], namespace: Namespace) -> Answer {
        let (name, owner) = match path {
            [] => return Answer::Unknown,
            [name] => return self.first(place, name, namespace),
            [root, name] if root.is_empty() => return self.library(place, name),
            [owner @ .., name] => (name, self.path(place, owner, Namespace::Type)),
        };
        match owner {
            Answer::Is(owner) | Answer::Conditional(owner) => self.member(owner, name, namespace, &[place]),
            _ => Answer::Unknown,
        }
    }

    /// The first name of a path.
    fn first(&mut self, place: Place, name: &str, namespace: Namespace) -> Answer {
        let module = self.outline.module_of(place);
        match name {
            "crate" => self
                .outline
                .around(place)
                .last()
                .map_or(Answer::Unknown, |root| Answer::Is(Meaning::Module(root))),
            "self" if namespace == Namespace::Type => Answer::Is(Meaning::Module(module)),
            "super" => self.member(Meaning::Module(module), name, namespace, &[]),
            _ => match self.lexical(place, name, namespace) {
                // A glob that brings a module with the name of a library is not worth doubting every library for.
                Answer::Absent | Answer::Unseen if namespace == Namespace::Type => self.library(place, name),
                answer => answer,
            },
        }
    }

    fn lexical(&mut self, place: Place, name: &str, namespace: Namespace) -> Answer {
        let scope = &self.outline.scopes[place.0];
        let outer = scope.parent.filter(|_| !scope.is_module);
        let answer = self.scope(place, name, namespace, &[]);
        answer.or(|| outer.map_or(Answer::Absent, |outer| self.lexical(outer, name, namespace)))
    }

    fn library(&mut self, place: Place, name: &str) -> Answer {
        let is_own = self.outline.files[self.outline.scopes[place.0].file].path.is_some();
        match name {
            "einfach_runtime" => Answer::Is(Meaning::Runtime(Vec::new())),
            // What a library calls its own dependencies is not on our command line.
            _ if !is_own && name != "einfach" => Answer::Unknown,
            _ => self.outline.library(name).map_or(Answer::Unknown, |root| Answer::Is(Meaning::Module(root))),
        }
    }

    /// `owner::name`, if all of `viewers` can see it.
    fn member(&mut self, owner: Meaning, name: &str, namespace: Namespace, viewers: &[Place]) -> Answer {
        match owner {
            Meaning::Module(module) if name == "super" => match self.outline.scopes[module.0].parent {
                Some(parent) => Answer::Is(Meaning::Module(self.outline.module_of(parent))),
                None => Answer::Unknown,
            },
            Meaning::Module(module) => self.scope(module, name, namespace, viewers),
            Meaning::Runtime(path) if path == ["operations"] => {
                match is_in_prelude(name, namespace == Namespace::Type) {
                    true => Answer::Is(Meaning::Runtime(vec![name.into()])),
                    false => Answer::Absent,
                }
            }
            Meaning::Runtime(path) => Answer::Is(Meaning::Runtime([path, vec![name.into()]].concat())),
            Meaning::Struct(owner) if namespace == Namespace::Value => self
                .outline
                .find_method(owner, name)
                .map_or(Answer::Unknown, |it| Answer::Is(Meaning::Function(it))),
            _ => Answer::Unknown,
        }
    }

    /// What one scope has, by its items and then by its globs.
    fn scope(&mut self, place: Place, name: &str, namespace: Namespace, viewers: &[Place]) -> Answer {
        let scope = &self.outline.scopes[place.0];
        let entries = scope.names.get(name).cloned().unwrap_or_default();
        if entries.is_empty() && scope.globs.is_empty() && scope.invocations.is_empty() {
            return Answer::Absent;
        }
        self.fuel = self.fuel.saturating_sub(1);
        if self.fuel == 0 {
            return Answer::Absent;
        }
        let (mut answer, mut is_hidden) = (Answer::Absent, false);
        for entry in entries.iter().filter(|entry| entry.namespace.is_none_or(|own| own == namespace)) {
            let own = match &entry.meaning {
                Meaning::Import(path) => self.import(place, path, namespace),
                meaning => Answer::Is(meaning.clone()),
            };
            answer = match (answer, own) {
                (answer, Answer::Absent) => answer,
                (answer, _) if !self.is_visible(entry, viewers) => {
                    is_hidden |= !entry.is_conditional;
                    answer
                }
                (Answer::Absent, Answer::Unseen) => Answer::Unknown,
                (Answer::Absent, own) => own.on_condition(entry.is_conditional),
                _ => Answer::Unknown,
            };
        }
        let question = (place, name.to_owned(), namespace);
        answer.or(|| {
            if is_hidden || self.waiting.contains(&question) {
                return Answer::Absent;
            }
            self.waiting.push(question);
            let answer = self.globs(place, name, namespace, viewers);
            self.waiting.pop();
            answer
        })
    }

    fn import(&mut self, place: Place, path: &[String], namespace: Namespace) -> Answer {
        if self.followed.iter().any(|(other, followed)| *other == place && followed == path) {
            return Answer::Absent;
        }
        self.followed.push((place, path.into()));
        let answer = self.path(place, path, namespace);
        self.followed.pop();
        answer
    }

    fn globs(&mut self, place: Place, name: &str, namespace: Namespace, viewers: &[Place]) -> Answer {
        let mut answer = Answer::Absent;
        for glob in self.outline.scopes[place.0].globs.clone() {
            let Meaning::Import(path) = &glob.meaning else { continue };
            // A glob does not bring the first name of its own path.
            if !self.is_visible(&glob, viewers)
                || namespace == Namespace::Type && path.first().is_some_and(|it| it == name)
            {
                continue;
            }
            let own = match self.import(place, path, Namespace::Type) {
                Answer::Absent => Answer::Absent,
                Answer::Is(owner @ Meaning::Module(_)) | Answer::Conditional(owner @ Meaning::Module(_)) => {
                    self.member(owner, name, namespace, &[viewers, &[place]].concat())
                }
                Answer::Is(Meaning::Runtime(path)) if path == ["operations"] => {
                    self.member(Meaning::Runtime(path), name, namespace, &[])
                }
                Answer::Is(Meaning::Runtime(path))
                    if family_of(&format!("{}::{name}", path.join("::"))).is_some() =>
                {
                    self.member(Meaning::Runtime(path), name, namespace, &[])
                }
                _ => Answer::Unseen,
            };
            answer = answer.beside(own.on_condition(glob.is_conditional));
        }
        match answer {
            _ if !self.macro_may_define(place, name) => answer,
            Answer::Absent | Answer::Unseen => Answer::Unseen,
            _ => Answer::Unknown,
        }
    }

    /// Among statements, another crate's macro is trusted to define no name that it is not given.
    fn macro_may_define(&self, place: Place, name: &str) -> bool {
        let scope = &self.outline.scopes[place.0];
        let tokens = &self.outline.files[scope.file].tokens;
        scope.invocations.iter().any(|all| {
            let called = tokens.word(all.start);
            scope.is_module
                || called == "include"
                || self.outline.macros.contains_key(called)
                || all.clone().any(|at| tokens.name(at) == Some(name) || tokens.word(at) == "use")
        })
    }

    fn is_visible(&self, entry: &Entry, viewers: &[Place]) -> bool {
        let is_inside =
            |module| viewers.iter().all(|&viewer| self.outline.around(viewer).any(|it| it == module));
        entry.private_to.is_none_or(is_inside)
    }
}
