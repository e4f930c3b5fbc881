//! A conversation as tokens, by the model's own template.

use anyhow::{Context, Result};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, ErrorKind, context};

use super::Vocabulary;

/// The steps after which a template counts as endless.
const FUEL: u64 = 50_000_000;

pub struct Message {
    /// `system`, `user` or `assistant`.
    pub role: &'static str,
    pub content: String,
}

pub struct Template<'a> {
    environment: Environment<'a>,
    vocabulary: &'a Vocabulary,
}

impl<'a> Template<'a> {
    pub fn new(vocabulary: &'a Vocabulary) -> Result<Self> {
        let source = vocabulary.chat_template.as_deref();
        let source =
            source.context("the model has no chat template; `--plain --prompt TEXT` continues a text")?;
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_fuel(Some(FUEL));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| {
            Err::<String, _>(Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_template("chat", source).context("cannot read the model's chat template")?;
        Ok(Self { environment, vocabulary })
    }

    /// The tokens up to the start of the model's reply. The contents are values to the template, and text to the tokenizer.
    pub fn tokens(&self, messages: &[Message]) -> Result<Vec<u32>> {
        let Vocabulary { tokenizer, start, ends, .. } = self.vocabulary;
        let text = |id: Option<&u32>| id.and_then(|&id| tokenizer.id_to_token(id)).unwrap_or_default();
        let message =
            |it: &Message| context! { role => it.role, content => self.vocabulary.escaped(&it.content) };
        let values = context! {
            messages => Vec::from_iter(messages.iter().map(message)),
            bos_token => text(start.as_ref()),
            eos_token => text(ends.first()),
            add_generation_prompt => true,
        };
        let rendered = self.environment.get_template("chat")?.render(values);
        self.vocabulary.encode(&rendered.context("the model's chat template fails")?)
    }
}
