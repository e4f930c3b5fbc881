//! Signatures, fields and constants, which are parsed when they are first asked for.

use std::sync::Arc;

use syn::ext::IdentExt;
use syn::{Expr, FnArg, GenericArgument, Pat, PathArguments, ReturnType};

use super::resolve::Namespace;
use super::{Definition, Meaning, Outline, Place, names};
use crate::parse::declared::shape_of;
use crate::parse::syntax::{is_conditional, member_name};

/// How many constants deep a value is followed.
const MOST_CONSTANTS_DEEP: usize = 8;

/// What a type tells the check, behind any `&`.
#[derive(Clone, Default)]
pub enum Type {
    #[default]
    Other,
    Tensor,
    Declared(Declaration),
    Struct(Definition),
    Tuple(Vec<Type>),
    /// `Option` or `Result`.
    Wrapped(Box<Type>),
    /// `Vec`, an array or a slice.
    List(Box<Type>),
    /// What is behind a `&mut`.
    Mutable(Box<Type>),
}

/// The text of a `Tensor<"..">`, and the scope of its holes.
#[derive(Clone)]
pub struct Declaration {
    pub shape: String,
    pub place: Place,
}

pub struct Function {
    pub name: String,
    /// The file and line, unless it is in a library.
    pub location: Option<String>,
    /// With `self`, and with an empty name for a pattern.
    pub arguments: Vec<(String, Type)>,
    pub result: Type,
}

impl Function {
    pub fn has_receiver(&self) -> bool {
        self.arguments.first().is_some_and(|(name, _)| name == "self")
    }
}

impl Type {
    /// Whether it holds a declaration of its own, not counting those of structs.
    pub fn declares(&self) -> bool {
        match self {
            Type::Declared(_) => true,
            Type::Tuple(parts) => parts.iter().any(Type::declares),
            Type::Wrapped(inner) | Type::List(inner) => inner.declares(),
            _ => false,
        }
    }
}

impl Outline {
    pub(super) fn function(&mut self, definition: Definition) -> Option<Arc<Function>> {
        if !self.functions.contains_key(&definition) {
            let function = self.parse_function(definition).map(Arc::new);
            self.functions.insert(definition, function);
        }
        self.functions[&definition].clone()
    }

    fn parse_function(&mut self, definition: Definition) -> Option<Function> {
        let signature: syn::Signature = syn::parse_str(self.text(definition)).ok()?;
        let mut arguments = Vec::new();
        for argument in &signature.inputs {
            arguments.push(match argument {
                FnArg::Receiver(_) => ("self".into(), Type::Other),
                FnArg::Typed(typed) if is_conditional(&typed.attrs) => return None,
                FnArg::Typed(typed) => {
                    let name =
                        if let Pat::Ident(name) = &*typed.pat { Some(name.ident.unraw()) } else { None };
                    (
                        name.map(|name| name.to_string()).unwrap_or_default(),
                        self.ty(definition.place, &typed.ty),
                    )
                }
            });
        }
        let result = match &signature.output {
            ReturnType::Type(_, ty) => self.ty(definition.place, ty),
            ReturnType::Default => Type::Other,
        };
        Some(Function {
            name: signature.ident.to_string(),
            location: self.location(definition),
            arguments,
            result,
        })
    }

    /// The name of a struct, and its file and line unless it is in a library.
    pub fn describe(&self, owner: Definition) -> (String, Option<String>) {
        (
            self.text(Definition { start: owner.start + 1, end: owner.start + 2, ..owner }).into(),
            self.location(owner),
        )
    }

    fn location(&self, definition: Definition) -> Option<String> {
        let file = &self.files[self.scopes[definition.place.0].file];
        let (path, folder) = (file.path.as_ref()?, self.command.root.as_ref()?.parent()?);
        let path = path.strip_prefix(folder).ok().filter(|_| path.is_absolute()).unwrap_or(path);
        Some(format!("{}:{}", path.display(), file.tokens.line(definition.start)))
    }

    /// The fields of a struct, by name or position. There are none if `cfg` has a say in them.
    pub fn fields(&mut self, owner: Definition) -> Arc<[(String, Type)]> {
        if !self.fields.contains_key(&owner) {
            let parsed = syn::parse_str::<syn::ItemStruct>(self.text(owner)).ok();
            let parsed =
                parsed.filter(|parsed| !parsed.fields.iter().any(|field| is_conditional(&field.attrs)));
            let all = parsed.iter().flat_map(|parsed| parsed.fields.members().zip(&parsed.fields));
            let fields =
                all.map(|(member, field)| (member_name(&member), self.ty(owner.place, &field.ty))).collect();
            self.fields.insert(owner, fields);
        }
        self.fields[&owner].clone()
    }

    /// The struct that a path names.
    pub fn structure(&mut self, place: Place, path: &[String]) -> Option<Definition> {
        match self.resolve(place, path, Namespace::Type)? {
            Meaning::Struct(definition) => Some(definition),
            _ => None,
        }
    }

    pub fn ty(&mut self, place: Place, ty: &syn::Type) -> Type {
        let path = match ty {
            syn::Type::Paren(inner) => return self.ty(place, &inner.elem),
            syn::Type::Group(inner) => return self.ty(place, &inner.elem),
            syn::Type::Reference(inner) if inner.mutability.is_some() => {
                return Type::Mutable(self.ty(place, &inner.elem).into());
            }
            syn::Type::Reference(inner) => return self.ty(place, &inner.elem),
            syn::Type::Array(list) => return Type::List(self.ty(place, &list.elem).into()),
            syn::Type::Slice(list) => return Type::List(self.ty(place, &list.elem).into()),
            syn::Type::Tuple(tuple) => {
                return Type::Tuple(tuple.elems.iter().map(|it| self.ty(place, it)).collect());
            }
            syn::Type::Path(path) => path,
            _ => return Type::Other,
        };
        let (Some(last), Some(names)) = (path.path.segments.last(), names(path.qself.as_ref(), &path.path))
        else {
            return Type::Other;
        };
        if let Some(shape) = shape_of(last) {
            return Type::Declared(Declaration { shape: shape.value(), place });
        }
        let inner = match &last.arguments {
            PathArguments::AngleBracketed(generics) => generics.args.first(),
            _ => None,
        };
        match (self.resolve(place, &names, Namespace::Type), inner) {
            (Some(Meaning::Struct(definition)), _) => Type::Struct(definition),
            (Some(Meaning::Runtime(path)), _) if path == ["Tensor"] => Type::Tensor,
            // An alias or an enum of the crate's own may hold anything.
            (Some(Meaning::Other), _) if last.ident != "Result" => Type::Other,
            (_, Some(GenericArgument::Type(inner))) => match last.ident.to_string().as_str() {
                "Option" | "Result" => Type::Wrapped(self.ty(place, inner).into()),
                "Vec" => Type::List(self.ty(place, inner).into()),
                _ => Type::Other,
            },
            _ => Type::Other,
        }
    }

    /// The value of a constant that is made of numbers, other constants and arithmetic.
    pub(super) fn constant(&mut self, value: Definition, depth: usize) -> Option<usize> {
        let parsed: Expr = syn::parse_str(self.text(value)).ok().filter(|_| depth < MOST_CONSTANTS_DEEP)?;
        evaluate(&parsed, &mut |path| {
            let Expr::Path(path) = path else { return None };
            match self.resolve(value.place, &names(path.qself.as_ref(), &path.path)?, Namespace::Value)? {
                Meaning::Constant(other) => self.constant(other, depth + 1),
                _ => None,
            }
        })
    }
}

/// The value of arithmetic on whole numbers, in which `other` gives those of all that is not a literal.
pub fn evaluate(expr: &Expr, other: &mut dyn FnMut(&Expr) -> Option<usize>) -> Option<usize> {
    match expr {
        Expr::Paren(inner) => evaluate(&inner.expr, other),
        Expr::Group(inner) => evaluate(&inner.expr, other),
        Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(number), .. }) => number.base10_parse().ok(),
        Expr::Binary(binary) => {
            let operator = match binary.op {
                syn::BinOp::Add(_) => usize::checked_add,
                syn::BinOp::Sub(_) => usize::checked_sub,
                syn::BinOp::Mul(_) => usize::checked_mul,
                syn::BinOp::Div(_) => usize::checked_div,
                _ => return None,
            };
            operator(evaluate(&binary.left, other)?, evaluate(&binary.right, other)?)
        }
        _ => other(expr),
    }
}
