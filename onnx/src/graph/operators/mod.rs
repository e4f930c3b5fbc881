//! The operators, one family to a file. Each follows ONNX's specification for the opset of its node.

mod attention;
mod control;
mod convolution;
mod creation;
mod indexing;
mod losses;
mod normalisation;
mod pointwise;
mod pooling;
mod products;
mod quantisation;
mod recurrent;
mod reductions;
mod resizing;
mod selection;
mod shaping;
mod signals;
mod window;

use einfach::{Result, Tensor};

pub use self::control::FUNCTION;
use crate::error::quoted;
use crate::graph::Attribute;
use crate::graph::call::Call;
use crate::graph::trace::Value;
use crate::types;

pub const FAMILIES: [(&str, &[Operator]); 17] = [
    ("Pointwise", pointwise::OPERATORS),
    ("Creation", creation::OPERATORS),
    ("Shapes", shaping::OPERATORS),
    ("Indexing", indexing::OPERATORS),
    ("Selection", selection::OPERATORS),
    ("Reductions", reductions::OPERATORS),
    ("Products", products::OPERATORS),
    ("Convolution", convolution::OPERATORS),
    ("Pooling", pooling::OPERATORS),
    ("Resizing", resizing::OPERATORS),
    ("Normalisation", normalisation::OPERATORS),
    ("Attention", attention::OPERATORS),
    ("Recurrent layers", recurrent::OPERATORS),
    ("Quantisation", quantisation::OPERATORS),
    ("Losses", losses::OPERATORS),
    ("Signals", signals::OPERATORS),
    ("Control flow", control::OPERATORS),
];

pub fn find(name: &str) -> Option<&'static Operator> {
    FAMILIES.iter().flat_map(|family| family.1).find(|operator| operator.name == name)
}

pub struct Operator {
    pub name: &'static str,
    /// Their names, with spaces between. `mode=a|b` may have only those values, and `to:type` names an element type.
    attributes: &'static str,
    pub rule: Rule,
}

#[derive(Clone, Copy)]
pub enum Rule {
    One(fn(&Call) -> Result<Tensor>),
    Several(fn(&Call) -> Result<Vec<Tensor>>),
    /// It works cell by cell, so on any order of the axes.
    Cells(fn(&Call) -> Result<Tensor>),
    /// Its results have their channels last in memory.
    Image(fn(&Call) -> Result<Vec<Tensor>>),
    /// It knows best what its results depend on.
    Values(fn(&Call) -> Result<Vec<Value>>),
}

const fn operator(name: &'static str, attributes: &'static str, rule: Rule) -> Operator {
    Operator { name, attributes, rule }
}

impl Operator {
    /// What follows the name of an attribute in the table.
    fn entry(&self, name: &str) -> Option<&'static str> {
        let rests = self.attributes.split_whitespace().filter_map(|entry| entry.strip_prefix(name));
        rests.into_iter().find(|rest| rest.is_empty() || rest.starts_with(['=', ':']))
    }

    pub fn choices(&self, name: &str) -> impl Iterator<Item = &'static str> + use<> {
        self.entry(name).and_then(|rest| rest.strip_prefix('=')).into_iter().flat_map(|all| all.split('|'))
    }

    /// Says what is lacking, unless the attribute is implemented with this value.
    pub fn takes(&self, name: &str, value: &Attribute) -> std::result::Result<(), String> {
        let lack = format!("the attribute {} of {}", quoted(name), self.name);
        let words = match (self.entry(name), value) {
            (Some(""), _) => return Ok(()),
            (Some(":type"), Attribute::Integers(numbers)) => {
                return numbers.iter().filter(|&&it| it != 0).try_for_each(|&it| types::dtype(it).map(drop));
            }
            (Some(_), Attribute::Integers(numbers)) => numbers.iter().map(i64::to_string).collect(),
            (Some(_), Attribute::Texts(texts)) => texts.clone(),
            _ => return Err(lack),
        };
        let unknown = words.iter().find(|word| !self.choices(name).any(|choice| choice == *word));
        unknown.map_or(Ok(()), |word| Err(format!("the value {} for {lack}", quoted(word))))
    }
}
