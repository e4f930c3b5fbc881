//! The modules at the root of each crate import each other in one direction only.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// For each module, those that it imports, and a file where it does.
type Imports = BTreeMap<String, BTreeMap<String, PathBuf>>;

/// Words and marks, without the items that only tests have. A group gives its braces, and no other delimiters.
fn words(stream: TokenStream) -> Vec<String> {
    let (mut all, mut is_skipping) = (Vec::new(), false);
    for token in stream {
        match token {
            TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => {
                is_skipping = true
            }
            TokenTree::Group(group) if is_skipping => is_skipping = group.delimiter() != Delimiter::Brace,
            _ if is_skipping => is_skipping = ![";", ","].contains(&&*token.to_string()),
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                all.extend([vec!["{".to_owned()], words(group.stream()), vec!["}".to_owned()]].concat())
            }
            TokenTree::Group(group) => all.extend(words(group.stream())),
            _ => all.push(token.to_string()),
        }
    }
    all
}

fn read(file: &Path) -> Vec<String> {
    words(fs::read_to_string(file).unwrap().parse().unwrap())
}

/// Each file of a module, with its words and its depth below the crate's root.
fn files(parent: &Path, name: &str, depth: usize) -> Vec<(PathBuf, Vec<String>, usize)> {
    let folder = parent.join(name);
    let file =
        [folder.join("mod.rs"), folder.with_extension("rs")].into_iter().find(|file| file.exists()).unwrap();
    let words = read(&file);
    let mut all: Vec<_> = modules(&words).iter().flat_map(|inner| files(&folder, inner, depth + 1)).collect();
    all.push((file, words, depth));
    all
}

fn modules(words: &[String]) -> Vec<String> {
    words.windows(3).filter(|item| item[0] == "mod" && item[2] == ";").map(|item| item[1].clone()).collect()
}

/// The first name of each path that starts here, as in `a::b` or `{a, b::{c, d}}`.
fn heads(words: &[String]) -> Vec<&String> {
    let mut depth = 0;
    let mut found = Vec::from_iter(words.first().filter(|word| *word != "{"));
    for pair in words.windows(2) {
        depth += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
        match depth {
            0 => break,
            1 if pair[0] == "{" || pair[0] == "," => found.push(&pair[1]),
            _ => {}
        }
    }
    found
}

/// The module behind each name at the root. Every public function or type of a module counts, if a glob exports any.
fn homes(source: &Path, root: &[String]) -> BTreeMap<String, String> {
    let modules = modules(root);
    let mut homes: BTreeMap<_, _> = modules.iter().map(|name| (name.clone(), name.clone())).collect();
    for item in root.split(|word| word == ";") {
        let Some(start) = item.iter().position(|word| word == "use") else { continue };
        let mut path =
            item[start + 1..].iter().filter(|word| !["self", "crate", ":"].contains(&word.as_str()));
        let Some(module) = path.next().filter(|name| modules.contains(name)) else { continue };
        let mut names: Vec<String> = path.cloned().collect();
        if item.last().unwrap() == "*" {
            names = files(source, module, 1).into_iter().flat_map(|file| file.1).collect();
            names.retain(|name| !root.contains(name));
        }
        for name in names.into_iter().filter(|name| name.starts_with(char::is_alphabetic)) {
            homes.entry(name).or_insert(module.clone());
        }
    }
    homes
}

fn imports(root: &Path) -> Imports {
    let (source, root) = (root.parent().unwrap(), read(root));
    let homes = homes(source, &root);
    let mut imports = Imports::new();
    for module in modules(&root) {
        let imported = imports.entry(module.clone()).or_default();
        for (file, words, depth) in files(source, &module, 1) {
            let prefixes = [vec!["crate", ":", ":"], ["super", ":", ":"].repeat(depth)];
            let starts = (0..words.len()).flat_map(|at| prefixes.iter().map(move |prefix| (at, prefix)));
            let starts = starts.filter(|&(at, prefix)| words[at..].iter().take(prefix.len()).eq(prefix));
            let paths = starts.map(|(at, prefix)| &words[at + prefix.len()..]);
            let mut names: BTreeSet<&String> = paths.flat_map(heads).collect();
            if names.iter().any(|name| *name == "prelude") {
                names.extend(words.iter().filter(|word| word.starts_with(char::is_uppercase)));
            }
            let others = names.into_iter().filter_map(|name| homes.get(name)).filter(|home| **home != module);
            imported.extend(others.map(|home| (home.clone(), file.clone())));
        }
    }
    imports
}

/// What is left once the modules that cannot be on a cycle are gone.
fn cycles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.retain(|name, others| !others.is_empty() && before.values().any(|it| it.contains_key(name)));
        imports.values_mut().for_each(|others| others.retain(|name, _| before.contains_key(name)));
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_crate_has_a_cycle_of_imports() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders = fs::read_dir(workspace).unwrap().map(|entry| entry.unwrap().path());
    let folders = folders.chain([workspace.to_owned(), workspace.join("examples/pretrained")]);
    let roots = folders.flat_map(|folder| ["src/lib.rs", "src/main.rs"].map(|root| folder.join(root)));
    let roots: Vec<_> = roots.filter(|root| root.exists()).collect();
    assert!(roots.contains(&workspace.join("src/lib.rs")));
    let found: Vec<_> = roots.iter().map(|root| cycles(imports(root))).filter(|it| !it.is_empty()).collect();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_cycle_is_found_through_reexports_and_not_through_tests() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("lib.rs", "mod a; mod b; mod c; mod d; pub use self::a::{A, B}; pub use c::*;"),
        ("a.rs", "use crate::{b::{x, y}, d};"),
        ("b.rs", "fn x() { crate::of_c() }"),
        ("c.rs", "pub fn of_c(_: super::B) {}"),
        ("d.rs", "/// [`crate::A`]\nfn d() {} #[cfg(test)] mod tests { use crate::A; }"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    assert_eq!(Vec::from_iter(cycles(imports(&folder.path().join("lib.rs"))).into_keys()), ["a", "b", "c"]);
}
