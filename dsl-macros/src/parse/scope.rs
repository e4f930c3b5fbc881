//! What each name means at a point of the user's code.

use std::collections::HashMap;

use syn::{Ident, Item, Stmt, UseTree};

use super::outline::Definition;
use super::steps::{Size, Value};

/// What the macro can tell of an expression's result.
#[derive(Clone, Default)]
pub enum Found {
    #[default]
    Unknown,
    /// Certainly a tensor, or a reference to one.
    Tensor(Value),
    /// A tensor of which nothing is assumed, not even that two uses give it the same kinds.
    AnyTensor,
    /// A number or a tensor, if it is anything that an operation takes.
    Maybe(Value),
    Tuple(Vec<Found>),
    /// `Ok(..)` or `Some(..)`.
    Wrapped(Box<Found>),
    /// A struct. Without a value, it may change between two uses.
    Struct(Definition, Option<Value>),
    /// Something to index or to iterate over, and what each of its elements is.
    List(Box<Found>),
}

impl Found {
    /// What stays true of it if it changes.
    pub fn changed(self) -> Found {
        match self {
            Found::Struct(definition, _) => Found::Struct(definition, None),
            Found::List(element) => Found::List(element),
            _ => Found::Unknown,
        }
    }
}

/// A variable that does not change, or a field of one.
#[derive(Clone)]
pub struct Steady {
    /// What it is, if it is a `usize`.
    pub size: Size,
    /// How many fields deep it cannot change either. A field may be a `&mut`, unless it is behind a `&`.
    pub depth: usize,
}

#[derive(Clone, Default)]
pub struct Binding {
    pub found: Found,
    pub steady: Option<Steady>,
    pub is_mutable: bool,
    /// Whether it is a function or an import, and not a variable.
    pub is_item: bool,
}

/// The names in scope. Each maps to its bindings, innermost last.
#[derive(Default)]
pub struct Scope {
    names: HashMap<String, Vec<Binding>>,
    order: Vec<String>,
    /// The `mut` variables whose present value is known.
    followed: Vec<(String, usize)>,
}

impl Scope {
    pub fn bind(&mut self, name: impl ToString, binding: Binding) {
        let name = name.to_string();
        let bindings = self.names.entry(name.clone()).or_default();
        self.followed.extend(binding.is_mutable.then(|| (name.clone(), bindings.len())));
        bindings.push(binding);
        self.order.push(name);
    }

    pub fn get(&self, name: impl ToString) -> Option<&Binding> {
        self.names.get(&name.to_string())?.last()
    }

    /// Gives a `mut` variable its next value.
    pub fn assign(&mut self, name: &Ident, found: Found) {
        let name = name.to_string();
        let Some(bindings) = self.names.get_mut(&name) else { return };
        let position = bindings.len().saturating_sub(1);
        if let Some(binding) = bindings.last_mut().filter(|binding| binding.is_mutable) {
            binding.found = match found {
                Found::Tensor(_) => found,
                _ => std::mem::take(&mut binding.found).changed(),
            };
            self.followed.push((name, position));
        }
    }

    /// Forgets the value of every `mut` variable, where the code does not run straight on or may change them unseen.
    pub fn lose_track(&mut self) {
        for (name, position) in self.followed.drain(..) {
            let binding = self.names.get_mut(&name).and_then(|bindings| bindings.get_mut(position));
            if let Some(binding) = binding.filter(|binding| binding.is_mutable) {
                binding.found = std::mem::take(&mut binding.found).changed();
            }
        }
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
            Item::Fn(function) => self.bind_name(&function.sig.ident),
            Item::Use(import) => self.bind_import(&import.tree),
            _ => {}
        }
    }

    fn bind_name(&mut self, name: &Ident) {
        self.bind(name, Binding { is_item: true, ..Binding::default() });
    }

    fn bind_import(&mut self, tree: &UseTree) {
        match tree {
            UseTree::Path(path) if path.ident == "einfach" => {}
            UseTree::Path(path) => self.bind_import(&path.tree),
            UseTree::Name(name) => self.bind_name(&name.ident),
            UseTree::Rename(renamed) => self.bind_name(&renamed.rename),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.bind_import(tree)),
            UseTree::Glob(_) => {}
        }
    }
}
