//! What the rest of the crate and its libraries declare, so that a call can be checked against its callee.
//!
//! Rust shows a macro nothing but its input. So the first expansion skims the crate's source, from the root file on the
//! compiler's command line, and a library leaves its own outline in its metadata. Nothing outlives that run of the
//! compiler, so nothing goes stale. An editor's macro server has no such command line, and gets no outline.
//!
//! Every answer is certain or missing: a name that `cfg`, a macro or an unknown glob could give another meaning has none.

mod command;
mod items;
mod library;
mod methods;
mod resolve;
mod skim;
mod tokens;
mod types;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use self::command::Command;
use self::resolve::Namespace;
use self::tokens::Tokens;
pub use self::types::{Declaration, Function, Type, evaluate};

/// The items of the crate being compiled, and of the libraries that have been asked for.
#[derive(Default)]
pub struct Outline {
    command: Command,
    files: Vec<File>,
    scopes: Vec<Scope>,
    /// The functions of `impl` blocks and traits, by name.
    methods: HashMap<String, Vec<Method>>,
    /// The `impl` blocks that hold a macro, which may add functions.
    open_impls: Vec<Definition>,
    /// The rules of each `macro_rules!`.
    macros: HashMap<String, Vec<Definition>>,
    /// The root of each library, if it has an outline.
    libraries: HashMap<String, Option<Place>>,
    /// The file behind each path that the compiler has named.
    paths: HashMap<PathBuf, Option<usize>>,
    functions: HashMap<Definition, Option<Arc<Function>>>,
    fields: HashMap<Definition, Arc<[(String, Type)]>>,
    is_exported: bool,
}

struct File {
    /// As the compiler shows it. A library has none.
    path: Option<PathBuf>,
    tokens: Tokens,
    /// The scope around each token. There is none inside a macro, which may move its tokens anywhere.
    places: Vec<Option<Place>>,
    /// The file of each `mod name;`, by its semicolon.
    modules: HashMap<usize, usize>,
    /// The opening braces of the bodies of functions.
    bodies: HashSet<usize>,
}

/// A scope: a module, a block, or the generics of an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place(usize);

struct Scope {
    parent: Option<Place>,
    file: usize,
    is_module: bool,
    /// For a function, all its tokens.
    function: Option<Range<usize>>,
    names: HashMap<String, Vec<Entry>>,
    globs: Vec<Entry>,
    /// The macros in the place of an item or a statement, from the name to the last token.
    invocations: Vec<Range<usize>>,
}

#[derive(Clone)]
struct Entry {
    meaning: Meaning,
    /// `None` for an import, which is in those of its target.
    namespace: Option<Namespace>,
    /// The module outside which it is hidden.
    private_to: Option<Place>,
    /// Whether it has a `cfg`.
    is_conditional: bool,
}

/// What a name stands for.
#[derive(Clone, Debug, PartialEq)]
enum Meaning {
    Module(Place),
    /// A path in the crate behind `einfach`, which has no outline.
    Runtime(Vec<String>),
    Function(Definition),
    Struct(Definition),
    Constant(Definition),
    /// Another path. It starts with an empty name if it starts with `::`.
    Import(Vec<String>),
    Other,
}

/// The tokens of a signature, a struct's fields or a constant's value, and the scope of their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Definition {
    place: Place,
    start: usize,
    end: usize,
}

#[derive(Clone)]
struct Method {
    /// `None` if it has no body.
    signature: Option<Definition>,
    /// The scope of the `impl` block, in which `Self` is its type.
    block: Place,
    /// The last name of the trait's path.
    of_trait: Option<String>,
    is_conditional: bool,
}

/// What a path in an expression names.
pub enum Named {
    Function(Arc<Function>),
    /// One of einfach's own, as `name` or `module::name`.
    Builtin(String),
    /// A constant, with a key that no other has, and its value if that is plain to see.
    Constant(String, Option<usize>),
    /// Something that is certainly not einfach's, and declares nothing.
    Other,
}

/// Runs `read` with the outline of the crate being compiled, which is empty outside the compiler.
pub fn with<T>(read: impl FnOnce(&mut Outline) -> T) -> T {
    static OUTLINE: LazyLock<Mutex<Outline>> =
        LazyLock::new(|| Mutex::new(Outline::of(Command::parse(command::arguments()))));
    read(&mut OUTLINE.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Outline {
    fn of(command: Command) -> Outline {
        let root = command.root.clone();
        let mut outline = Outline { command, ..Outline::default() };
        root.into_iter().for_each(|root| outline.skim_crate(&root));
        outline
    }

    /// The scope around a token of the macro's input.
    pub fn place(&mut self, token: proc_macro2::Span) -> Option<Place> {
        self.command.root.as_ref()?;
        let token = token.unwrap();
        let file = self.file(token.local_file()?)?;
        let file = &self.files[file];
        file.places[file.tokens.at(token.line(), token.column())?]
    }

    /// A file that is two modules has no one meaning.
    fn file(&mut self, path: PathBuf) -> Option<usize> {
        *self.paths.entry(path).or_insert_with_key(|path| {
            let path = path.canonicalize().ok()?;
            let is_it = |other: &PathBuf| {
                other.file_name() == path.file_name() && other.canonicalize().is_ok_and(|other| other == path)
            };
            let mut files =
                (0..self.files.len()).filter(|&at| self.files[at].path.as_ref().is_some_and(is_it));
            files.next().filter(|_| files.next().is_none())
        })
    }

    /// What a path names in an expression at `place`, unless it is a variable.
    pub fn value(&mut self, place: Place, path: &[String]) -> Option<Named> {
        Some(match self.resolve(place, path, Namespace::Value)? {
            Meaning::Function(signature) => self.function(signature).map_or(Named::Other, Named::Function),
            Meaning::Runtime(path) => Named::Builtin(path.join("::")),
            Meaning::Constant(value) => Named::Constant(format!("{value:?}"), self.constant(value, 0)),
            _ => Named::Other,
        })
    }

    /// Whether no function or constant of this name is in sight.
    pub fn is_free(&mut self, place: Place, name: &str) -> bool {
        self.resolve(place, &[name.into()], Namespace::Value).is_none()
    }

    /// Whether a function around `place` does more with `name` than call it, and so may have such a variable.
    pub fn may_be_variable(&self, place: Place, name: &str) -> bool {
        let tokens = &self.files[self.scopes[place.0].file].tokens;
        let mut functions = self.around(place).filter_map(|place| self.scopes[place.0].function.clone());
        functions
            .next()
            .is_some_and(|mut all| all.any(|at| tokens.word(at) == name && tokens.word(at + 1) != "("))
    }

    /// `place`, and the scopes around it up to the root of its crate.
    fn around(&self, place: Place) -> impl Iterator<Item = Place> + use<'_> {
        std::iter::successors(Some(place), |place| self.scopes[place.0].parent)
    }

    fn module_of(&self, place: Place) -> Place {
        self.around(place).find(|place| self.scopes[place.0].is_module).unwrap_or(place)
    }

    fn text(&self, definition: Definition) -> &str {
        self.files[self.scopes[definition.place.0].file].tokens.text(definition.start..definition.end)
    }
}

/// The names of a path, unless it starts with a type in angle brackets.
pub fn names(qself: Option<&syn::QSelf>, path: &syn::Path) -> Option<Vec<String>> {
    use syn::ext::IdentExt;
    let names = path.segments.iter().map(|segment| segment.ident.unraw().to_string());
    qself.is_none().then(|| path.leading_colon.map(|_| String::new()).into_iter().chain(names).collect())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::parse::names::{family_of, is_in_prelude};

    fn outline(root: impl Into<PathBuf>) -> Outline {
        Outline::of(Command { root: Some(root.into()), ..Command::default() })
    }

    fn path(text: &str) -> Vec<String> {
        text.split("::").map(String::from).collect()
    }

    /// The pointwise functions come from a macro, so the runtime has a test of its own for them.
    #[test]
    fn the_macro_knows_all_that_the_runtime_puts_in_the_prelude() {
        let mut outline = outline(concat!(env!("CARGO_MANIFEST_DIR"), "/../dsl-runtime/src/lib.rs"));
        let all: BTreeSet<String> =
            outline.scopes.iter().flat_map(|scope| scope.names.keys().cloned()).collect();
        outline.libraries.insert("runtime".into(), Some(Place(0)));
        let (user, mut found) = (outline.skim("", None, Some(Default::default())), 0);
        for name in all {
            let mut is_in = |module, namespace| {
                outline.resolve(user, &path(&format!("runtime::{module}::{name}")), namespace).is_some()
            };
            for (namespace, is_type) in [(Namespace::Value, false), (Namespace::Type, true)] {
                let is_public = is_in("operations", namespace);
                found += usize::from(is_public);
                assert!(!is_public || is_in_prelude(&name, is_type), "`{name}` is missing from `names.rs`");
            }
            assert_eq!(
                is_in("lenient", Namespace::Value),
                family_of(&format!("lenient::{name}")).is_some(),
                "{name}"
            );
        }
        assert!(found > 30, "only {found} names were found");
    }
}
