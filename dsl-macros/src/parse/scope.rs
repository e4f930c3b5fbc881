//! What each name means at a point of the user's code.

use std::collections::HashMap;

use syn::{Ident, Item, Stmt, UseTree};

use super::names::family_of;
use super::steps::Value;

/// What the macro can tell of an expression's result.
#[derive(Clone, Default)]
pub enum Found {
    #[default]
    Unknown,
    /// Certainly a tensor, or a reference to one.
    Tensor(Value),
    /// A number or a tensor, if it is anything that an operation takes.
    Maybe(Value),
    Tuple(Vec<Found>),
    /// `Ok(..)` or `Some(..)`.
    Wrapped(Box<Found>),
}

/// The names in scope. Each maps to its bindings, innermost last.
#[derive(Default)]
pub struct Scope {
    names: HashMap<String, Vec<Found>>,
    order: Vec<String>,
}

impl Scope {
    pub fn bind(&mut self, name: &Ident, found: Found) {
        let name = name.to_string();
        self.names.entry(name.clone()).or_default().push(found);
        self.order.push(name);
    }

    pub fn get(&self, name: &Ident) -> Option<&Found> {
        self.names.get(&name.to_string())?.last()
    }

    /// A mark for [`Scope::leave`].
    pub fn enter(&self) -> usize {
        self.order.len()
    }

    pub fn leave(&mut self, mark: usize) {
        for name in self.order.drain(mark..) {
            self.names.get_mut(&name).and_then(Vec::pop);
        }
    }

    /// Binds the functions and imports of a block, which are visible in all of it.
    pub fn bind_statements(&mut self, statements: &[Stmt]) {
        for statement in statements {
            if let Stmt::Item(item) = statement {
                self.bind_item(item);
            }
        }
    }

    pub fn bind_item(&mut self, item: &Item) {
        match item {
            Item::Fn(function) => self.bind(&function.sig.ident, Found::Unknown),
            Item::Mod(module) if family_of(&module.ident.to_string()).is_none() => {
                self.bind(&module.ident, Found::Unknown)
            }
            Item::Use(import) => self.bind_import(&import.tree),
            _ => {}
        }
    }

    fn bind_import(&mut self, tree: &UseTree) {
        match tree {
            UseTree::Path(path) if path.ident == "einfach" => {}
            UseTree::Path(path) => self.bind_import(&path.tree),
            UseTree::Name(name) => self.bind(&name.ident, Found::Unknown),
            UseTree::Rename(renamed) => self.bind(&renamed.rename, Found::Unknown),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.bind_import(tree)),
            UseTree::Glob(_) => {}
        }
    }
}
