//! Finds a declared map that is probably the wrong way round.
//!
//! Code may need a hole to equal a label, as a residual layer does, so that is no error. But if it needs that only
//! because of one declaration, whose mirror image holds for any sizes, the two rows have most likely changed places.

use syn::LitStr;

use super::shapes::holds_for_any_holes;
use crate::parse::names::Rule;
use crate::parse::steps::{Notation, Role, Step, Use};

/// The most declarations that are tried. Each costs a walk through the function.
const MOST_TRIED: usize = 16;

/// The declaration, and the warning about it.
pub fn find(steps: &[Step]) -> Option<(LitStr, String)> {
    let mut maps = Vec::new();
    maps_with_holes(steps, &mut maps);
    if maps.is_empty() || holds_for_any_holes(steps, None) {
        return None;
    }
    maps.into_iter().take(MOST_TRIED).find_map(|written| {
        let text = written.value();
        let (batch, map) = text.split_at(text.find('|').map_or(0, |bar| bar + 1));
        let (input, output) = map.split_once("->")?;
        let mirrored = format!("{batch} {} -> {}", output.trim(), input.trim()).trim().to_owned();
        holds_for_any_holes(steps, Some((written, &mirrored))).then(|| {
            let (input, output) = (input.trim(), output.trim());
            let warning = format!(
                "this map is used the other way round, which works only while `{input}` and `{output}` are equal\n\
                 if they may differ: write \"{mirrored}\"\n\
                 if they are meant to be equal, write the same on both sides"
            );
            (written.clone(), warning)
        })
    })
}

fn maps_with_holes<'a>(steps: &'a [Step], maps: &mut Vec<&'a LitStr>) {
    let is_map = |shape: &Notation| !shape.holes.is_empty() && shape.text.value().contains("->");
    for step in steps {
        match step {
            Step::Declare { shape, role: Role::Let, .. } if is_map(shape) => maps.push(&shape.text),
            Step::Use(Use { rule: Rule::Made, spec: Some(shape), .. }) if is_map(shape) => {
                maps.push(&shape.text)
            }
            Step::Branch { steps, .. } => maps_with_holes(steps, maps),
            _ => {}
        }
    }
}
