//! Finds the `Tensor<"...">` declarations in a type.

use syn::{GenericArgument, LitStr, PathArguments, PathSegment, Type};

use super::syntax::as_string;

/// Where the declared tensors sit in a type.
#[derive(Clone)]
pub enum Declared {
    /// `Tensor<"...">`.
    Tensor(LitStr),
    /// A tuple. `None` is an element that declares nothing.
    Tuple(Vec<Option<Declared>>),
    /// `Option`, `Result` or an array: whatever has a `map` that keeps the container.
    Mapped(Box<Declared>),
    /// `Vec`.
    List(Box<Declared>),
    /// `&Tensor<"...">`.
    Borrowed(LitStr),
    /// `Option<&Tensor<"...">>`.
    BorrowedOption(LitStr),
    /// `&[Tensor<"...">]`.
    BorrowedSlice(LitStr),
}

impl Declared {
    /// Takes the declarations out of a type, to any depth.
    pub fn take_nested(ty: &mut Type) -> Option<Self> {
        match ty {
            Type::Paren(inner) => Self::take_nested(&mut inner.elem),
            Type::Group(inner) => Self::take_nested(&mut inner.elem),
            Type::Array(array) => Some(Self::Mapped(Self::take_nested(&mut array.elem)?.into())),
            Type::Reference(reference) if reference.mutability.is_none() => match &mut *reference.elem {
                Type::Slice(slice) => take_shape(last_segment(&mut slice.elem)?).map(Self::BorrowedSlice),
                target => take_shape(last_segment(target)?).map(Self::Borrowed),
            },
            Type::Tuple(tuple) => {
                let elements: Vec<_> = tuple.elems.iter_mut().map(Self::take_nested).collect();
                elements.iter().any(Option::is_some).then_some(Self::Tuple(elements))
            }
            Type::Path(path) => {
                let last = path.path.segments.last_mut()?;
                match last.ident.to_string().as_str() {
                    "Option" | "Result" => Some(Self::Mapped(Self::take_nested(first_type(last)?)?.into())),
                    "Vec" => Some(Self::List(Self::take_nested(first_type(last)?)?.into())),
                    _ => take_shape(last).map(Self::Tensor),
                }
            }
            _ => None,
        }
    }

    /// Takes the declarations out of the type of an argument or a `let`.
    pub fn take(ty: &mut Type) -> Option<Self> {
        if let Type::Group(inner) = ty {
            return Self::take(&mut inner.elem);
        }
        let optional = last_segment(ty).filter(|last| last.ident == "Option").and_then(first_type);
        match optional.and_then(borrowed).and_then(last_segment).and_then(take_shape) {
            Some(shape) => Some(Self::BorrowedOption(shape)),
            None => Self::take_nested(ty),
        }
    }

    /// Every declared shape, from left to right.
    pub fn shapes(&self) -> Vec<&LitStr> {
        match self {
            Self::Tuple(elements) => elements.iter().flatten().flat_map(Self::shapes).collect(),
            Self::Mapped(inner) | Self::List(inner) => inner.shapes(),
            Self::Tensor(shape)
            | Self::Borrowed(shape)
            | Self::BorrowedOption(shape)
            | Self::BorrowedSlice(shape) => vec![shape],
        }
    }
}

/// The shape of `Tensor<"...">`.
pub fn shape_of(segment: &PathSegment) -> Option<&LitStr> {
    let PathArguments::AngleBracketed(generics) = &segment.arguments else { return None };
    match generics.args.first() {
        Some(GenericArgument::Const(shape)) if segment.ident == "Tensor" && generics.args.len() == 1 => {
            as_string(shape)
        }
        _ => None,
    }
}

/// Turns `Tensor<"...">` into `Tensor`, and returns the shape.
pub fn take_shape(segment: &mut PathSegment) -> Option<LitStr> {
    let shape = shape_of(segment)?.clone();
    segment.arguments = PathArguments::None;
    Some(shape)
}

fn borrowed(ty: &mut Type) -> Option<&mut Type> {
    match ty {
        Type::Reference(reference) if reference.mutability.is_none() => Some(&mut reference.elem),
        _ => None,
    }
}

fn last_segment(ty: &mut Type) -> Option<&mut PathSegment> {
    match ty {
        Type::Path(path) => path.path.segments.last_mut(),
        _ => None,
    }
}

fn first_type(segment: &mut PathSegment) -> Option<&mut Type> {
    let PathArguments::AngleBracketed(generics) = &mut segment.arguments else { return None };
    match generics.args.first_mut()? {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    }
}
