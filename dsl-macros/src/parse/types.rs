//! Records what the types of arguments, results and `let`s say about their values.

use proc_macro2::Span;
use syn::visit_mut::VisitMut;
use syn::{Pat, PatType, ReturnType, Type};

use super::declared::Declared;
use super::flow::Reader;
use super::scope::Found;
use super::steps::{Operand, Role, Step};
use super::syntax::is_number_type;

impl Reader {
    /// Whether some declaration mentions `name`.
    pub fn has_label(&self, name: &syn::Ident) -> bool {
        let is_separator = |c: char| !c.is_alphanumeric() && !"_{}".contains(c);
        self.shapes.iter().flat_map(|shape| shape.split(is_separator)).any(|word| name == word)
    }

    /// Notes what the function or closure declares of its result.
    pub fn expect(&mut self, output: &mut ReturnType) {
        if let ReturnType::Type(_, ty) = output {
            self.returned = self.declarations(ty, Declared::take_nested);
        }
    }

    /// Holds a returned value to that declaration.
    pub fn give_back(&mut self, found: Found, span: impl FnOnce() -> Span) {
        if let Some(declared) = self.returned.clone() {
            self.declare(&declared, found, None, Role::Result, Some(span()));
        }
    }

    /// Binds an argument or a `let` that has a type.
    pub fn typed(&mut self, typed: &mut PatType, found: Found, role: Role) {
        let name = match &*typed.pat {
            Pat::Ident(name) => Some(name.ident.to_string()),
            _ => None,
        };
        let found = match self.declarations(&mut typed.ty, Declared::take) {
            Some(declared) => self.declare(&declared, found, name, role, None),
            None => self.of_type(&typed.ty, found),
        };
        self.bind(&mut typed.pat, found);
    }

    /// What a type that declares no shape adds to what is known.
    fn of_type(&mut self, ty: &Type, found: Found) -> Found {
        match (ty, found) {
            (Type::Reference(reference), found) if reference.mutability.is_none() => {
                self.of_type(&reference.elem, found)
            }
            (Type::Reference(_), _) => Found::Unknown,
            (Type::Path(path), Found::Unknown) if path.path.is_ident("Tensor") => {
                Found::Tensor(self.new_value())
            }
            (Type::Path(path), Found::Unknown) if is_number_type(&path.path) => self.number(),
            (_, found) => found,
        }
    }

    /// The declarations of a type. If any is misplaced, that is reported and the type loses them all.
    fn declarations(&mut self, ty: &mut Type, take: fn(&mut Type) -> Option<Declared>) -> Option<Declared> {
        let (mut rest, errors) = (ty.clone(), self.program.errors.len());
        let declared = take(&mut rest);
        self.visit_type_mut(&mut rest);
        if self.program.errors.len() > errors {
            *ty = rest;
            return None;
        }
        for shape in declared.iter().flat_map(Declared::shapes) {
            self.shapes.push(shape.value());
            self.steps.push(Step::Shape(shape.clone()));
        }
        declared
    }

    fn declare(
        &mut self,
        declared: &Declared,
        found: Found,
        name: Option<String>,
        role: Role,
        span: Option<Span>,
    ) -> Found {
        match declared {
            Declared::Tensor(shape) | Declared::Borrowed(shape) => {
                let value = self.value_of(&found);
                let (shape, span) = (shape.clone(), span.unwrap_or(shape.span()));
                self.steps.push(Step::Declare { operand: Operand { value, name }, shape, role, span });
                Found::Tensor(value)
            }
            Declared::Tuple(elements) => {
                let mut parts = if let Found::Tuple(parts) = found { parts } else { Vec::new() }.into_iter();
                let mut element = |element: &Option<Declared>| {
                    let part = parts.next().unwrap_or_default();
                    let Some(declared) = element else { return part };
                    self.declare(declared, part, None, role, span)
                };
                Found::Tuple(elements.iter().map(&mut element).collect())
            }
            Declared::Mapped(inner) | Declared::List(inner) => {
                let part = if let Found::Wrapped(part) = found { *part } else { Found::Unknown };
                self.declare(inner, part, name, role, span);
                Found::Unknown
            }
            Declared::BorrowedOption(shape) | Declared::BorrowedSlice(shape) => {
                self.declare(&Declared::Tensor(shape.clone()), Found::Unknown, name, role, span);
                Found::Unknown
            }
        }
    }
}
