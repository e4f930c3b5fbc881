//! Records what the types of arguments, results and `let`s say about their values.

use einfach_shape_inference::Spec;
use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Pat, PatType, ReturnType, Type};

use super::declared::Declared;
use super::flow::Reader;
use super::scope::{Binding, Found};
use super::steps::{Notation, Operand, Role, Step};
use super::syntax::is_number_type;

/// The declarations of a type, with the sizes in their holes.
#[derive(Clone)]
pub struct Expected {
    declared: Declared,
    shapes: Vec<Notation>,
}

fn has_struct(found: &Found) -> bool {
    match found {
        Found::Tuple(parts) => parts.iter().any(has_struct),
        other => matches!(other, Found::Struct(..) | Found::List(_) | Found::Wrapped(_)),
    }
}

impl Reader<'_> {
    /// Whether some declaration mentions `name`.
    pub fn has_label(&self, name: &syn::Ident) -> bool {
        let is_separator = |c: char| !c.is_alphanumeric() && !"_{}".contains(c);
        self.shapes.iter().flat_map(|shape| shape.split(is_separator)).any(|word| name == word)
    }

    /// Notes what the function or closure declares of its result. Its holes mean the arguments.
    pub fn expect(&mut self, output: &mut ReturnType) {
        if let ReturnType::Type(_, ty) = output {
            self.returned =
                self.declarations(ty, Declared::take_nested).map(|declared| self.with_sizes(declared));
        }
    }

    fn with_sizes(&mut self, declared: Declared) -> Expected {
        let shapes = declared.shapes().into_iter().map(|shape| self.notation(shape)).collect();
        Expected { declared, shapes }
    }

    /// Holds a returned value to that declaration.
    pub fn give_back(&mut self, found: Found, span: impl FnOnce() -> Span) {
        if let Some(Expected { declared, shapes }) = self.returned.clone() {
            self.declare(&declared, &mut shapes.into_iter(), found, None, Role::Result, Some(span()));
        }
    }

    /// Binds an argument or a `let` that has a type.
    pub fn typed(&mut self, typed: &mut PatType, found: Found, role: Role) {
        let name = match &*typed.pat {
            Pat::Ident(name) => Some(name.ident.to_string()),
            _ => None,
        };
        let found = match self.declarations(&mut typed.ty, Declared::take) {
            Some(declared) => {
                let Expected { declared, shapes } = self.with_sizes(declared);
                for shape in
                    shapes.iter().filter_map(|shape| Spec::parse_declaration(&shape.text.value()).ok())
                {
                    shape
                        .labels()
                        .for_each(|label| self.scope.bind(self.label_key(label), Binding::default()));
                }
                self.declare(&declared, &mut shapes.into_iter(), found, name, role, None)
            }
            None => self.of_type(&typed.ty, found),
        };
        if role == Role::Argument && matches!(*typed.pat, Pat::Ident(_)) {
            self.mark_fields(&mut typed.attrs, &found);
        }
        self.bind(&mut typed.pat, found);
        let depth = match &*typed.ty {
            Type::Reference(borrow) if borrow.mutability.is_none() => usize::MAX,
            Type::Path(_) => 1,
            _ => 0,
        };
        if let Pat::Ident(name) = &*typed.pat {
            let steady = self.new_steady(depth);
            self.settle(&name.ident, steady);
        }
    }

    /// What a type that declares no shape adds to what is known.
    fn of_type(&mut self, ty: &Type, found: Found) -> Found {
        match (ty, found) {
            (Type::Reference(reference), found) if reference.mutability.is_none() => {
                self.of_type(&reference.elem, found)
            }
            (Type::Path(path), Found::Unknown | Found::AnyTensor) if path.path.is_ident("Tensor") => {
                Found::Tensor(self.new_value())
            }
            (Type::Path(path), Found::Unknown) if is_number_type(&path.path) => self.number(),
            (Type::Path(_) | Type::Group(_), found @ (Found::Tensor(_) | Found::Maybe(_))) => found,
            (_, found) => {
                // The written type decides, since a reference may be coerced to another.
                let written = self.outline.place(ty.span()).map(|place| self.outline.ty(place, ty));
                match (written.map(|written| self.instance(&written)).unwrap_or_default(), found) {
                    (Found::Struct(written, Some(_)), found @ Found::Struct(own, _)) if written == own => {
                        found
                    }
                    (Found::Unknown | Found::Tuple(_), found @ Found::Tuple(_)) if !has_struct(&found) => {
                        found
                    }
                    (written, _) => written,
                }
            }
        }
    }

    /// The declarations of a type. If any is misplaced, that is reported and the type loses them all.
    pub fn declarations(
        &mut self,
        ty: &mut Type,
        take: fn(&mut Type) -> Option<Declared>,
    ) -> Option<Declared> {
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
        shapes: &mut dyn Iterator<Item = Notation>,
        found: Found,
        name: Option<String>,
        role: Role,
        span: Option<Span>,
    ) -> Found {
        match declared {
            Declared::Tensor(text) | Declared::Borrowed(text) => {
                let (operand, result) = (Operand { value: self.value_of(&found), name }, self.new_value());
                let span = span.unwrap_or(text.span());
                self.steps.extend(shapes.next().map(|shape| Step::Declare {
                    operand,
                    shape,
                    role,
                    span,
                    result,
                }));
                Found::Tensor(result)
            }
            Declared::Tuple(elements) => {
                let mut parts = if let Found::Tuple(parts) = found { parts } else { Vec::new() }.into_iter();
                let mut element = |element: &Option<Declared>| {
                    let part = parts.next().unwrap_or_default();
                    let Some(declared) = element else { return part };
                    self.declare(declared, shapes, part, None, role, span)
                };
                Found::Tuple(elements.iter().map(&mut element).collect())
            }
            Declared::Mapped(inner) | Declared::List(inner) => {
                let part = if let Found::Wrapped(part) = found { *part } else { Found::Unknown };
                self.declare(inner, shapes, part, name, role, span);
                Found::Unknown
            }
            Declared::BorrowedOption(shape) | Declared::BorrowedSlice(shape) => {
                self.declare(&Declared::Tensor(shape.clone()), shapes, Found::Unknown, name, role, span);
                Found::Unknown
            }
        }
    }
}
