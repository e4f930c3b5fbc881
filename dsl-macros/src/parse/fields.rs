//! Records what the declarations of a struct's fields say, where it is built and where it is read.

use proc_macro2::Span;
use syn::visit_mut::VisitMut;
use syn::{Attribute, ExprField, ExprStruct, ItemStruct, Member, Token};

use super::calls::Variable;
use super::declared::Declared;
use super::flow::Reader;
use super::marks;
use super::outline::{Definition, Type, names};
use super::scope::Found;
use super::steps::{Contract, Value};
use super::syntax::{as_ident, is_conditional, member_name};

/// The holes of a field hold constants, or what `self` has, which is not followed.
const UNSEEN: [Variable; 1] = [(String::new(), None)];

impl Reader<'_> {
    /// Checks the declarations themselves.
    pub fn structure(&mut self, definition: &mut ItemStruct) {
        let (steps, shapes) = (std::mem::take(&mut self.steps), self.shapes.len());
        for field in &mut definition.fields {
            self.declarations(&mut field.ty, Declared::take);
        }
        self.visit_generics_mut(&mut definition.generics);
        self.shapes.truncate(shapes);
        self.program.functions.push(std::mem::replace(&mut self.steps, steps));
    }

    /// Has the expansion check the fields of a value at run time, if its struct declares any.
    pub fn mark_fields(&mut self, attributes: &mut Vec<Attribute>, found: &Found) {
        if let Found::Struct(definition, _) = found
            && self.outline.fields(*definition).iter().any(|(_, ty)| ty.declares())
        {
            marks::put(attributes, marks::FIELDS, "");
        }
    }

    fn contract_of(
        &mut self,
        act: &'static str,
        definition: Definition,
        value: Option<Value>,
        span: Span,
    ) -> Contract {
        let (name, location) = self.outline.describe(definition);
        Contract::new(act, &name, location, span, value)
    }

    pub fn literal(&mut self, literal: &mut ExprStruct) -> Found {
        let mut arguments = Vec::new();
        for field in &mut literal.fields {
            if as_ident(&field.expr).is_some_and(|name| self.is_label_alone(name)) {
                field.colon_token.get_or_insert(Token![:](Span::call_site()));
            }
            let argument = self.argument(&mut field.expr);
            arguments.extend((!is_conditional(&field.attrs)).then(|| (member_name(&field.member), argument)));
        }
        literal.rest.iter_mut().for_each(|rest| drop(self.expr(rest)));
        let span = literal.path.segments[0].ident.span();
        let path = self.outline.place(span).zip(names(literal.qself.as_ref(), &literal.path));
        let Some(definition) = path.and_then(|(place, path)| self.outline.structure(place, &path)) else {
            return Found::Unknown;
        };
        let (value, fields) = (Some(self.new_value()), self.outline.fields(definition));
        let mut contract = self.contract_of("value", definition, value, span);
        for (name, ty) in fields.iter() {
            if let Some((_, argument)) = arguments.iter().find(|(given, _)| given == name) {
                self.give(&mut contract, name, ty, argument, &argument.found, &UNSEEN);
            }
        }
        self.conclude(contract);
        let found = Found::Struct(definition, value);
        self.mark_fields(&mut literal.attrs, &found);
        found
    }

    pub fn field(&mut self, field: &mut ExprField) -> Found {
        let owner = self.expr(&mut field.base);
        self.field_of(&owner, &field.member)
    }

    pub fn field_of(&mut self, owner: &Found, member: &Member) -> Found {
        let (definition, value) = match (owner, member) {
            (Found::Tuple(parts), Member::Unnamed(position)) => {
                return parts.get(position.index as usize).cloned().unwrap_or_default();
            }
            (Found::Struct(definition, value), _) => (*definition, *value),
            _ => return Found::Unknown,
        };
        let (name, fields) = (member_name(member), self.outline.fields(definition));
        let ty = fields.iter().find(|(known, _)| *known == name).map_or(&Type::Other, |(_, ty)| ty);
        let mut contract = self.contract_of("field", definition, value, syn::spanned::Spanned::span(member));
        let found = self.receive(&mut contract, ty, &UNSEEN);
        self.conclude(contract);
        match (found, value) {
            (Found::Struct(inner, Some(new)), Some(value)) => {
                Found::Struct(inner, Some(*self.inner_values.entry((value, name)).or_insert(new)))
            }
            (found, _) => found,
        }
    }
}
