//! What the language models share on the way between text and tokens.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Error, Result, ensure};
use tokenizers::Tokenizer;

/// Reads UTF-8, or UTF-16 with a byte order mark. Each line then ends in `\n`.
pub fn read_text(path: &Path) -> Result<String> {
    let name = path.display();
    let bytes = std::fs::read(path).with_context(|| format!("cannot read `{name}`"))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed && !text.contains('\0'), "`{name}` is not in UTF-8, and its encoding is unknown");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Reads a `tokenizer.json`.
pub fn whole_tokenizer(path: &Path) -> tokenizers::Result<Tokenizer> {
    let mut tokenizer = Tokenizer::from_file(path)?;
    // Training leaves these settings in the file, and they would cut or pad the prompt.
    tokenizer.with_padding(None).with_truncation(None)?;
    Ok(tokenizer)
}

/// Writes each of `tokens` as it comes, and then a newline. Gives their text.
///
/// A token may end inside a character, so it is held back until the next one.
pub fn stream(
    tokenizer: &Tokenizer,
    tokens: impl Iterator<Item = Result<u32>>,
    out: &mut impl Write,
) -> Result<String> {
    let (mut decoder, mut held, mut all) = (tokenizer.decode_stream(false), Vec::new(), String::new());
    for token in tokens {
        let token = token.inspect_err(|_| eprintln!())?;
        held.push(token);
        if let Some(text) = decoder.step(token).map_err(Error::msg)? {
            write!(out, "{text}").and_then(|()| out.flush())?;
            all += &text;
            held.clear();
        }
    }
    let rest = tokenizer.decode(&held, false).map_err(Error::msg)?;
    writeln!(out, "{rest}")?;
    Ok(all + &rest)
}
