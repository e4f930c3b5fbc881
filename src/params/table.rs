//! Printing parameters. Neither form computes anything.

use std::fmt;

use super::Params;
use crate::Tensor;

/// A table of names, shapes, types and counts. The total leaves out running statistics and unreadable entries.
///
/// A name that [`Params::init`] met more than once is marked as shared, with the lines that asked for it.
impl fmt::Display for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![["name", "shape", "type", "count", ""].map(String::from)];
        let mut total = 0u128;
        for (name, entry) in self.in_scope() {
            let remarks =
                entry.is_state.then_some("state").into_iter().chain(self.shared.get(name).map(|it| &**it));
            let (name, remarks) = (name.escape_debug().to_string(), Vec::from_iter(remarks).join(", "));
            rows.push(match entry.tensor.shape().and_then(|shape| Ok((shape, entry.tensor.dtype()?))) {
                Ok((shape, dtype)) => {
                    let cells = shape.cells() as u128;
                    total += if entry.is_state { 0 } else { cells };
                    let text = if shape.rank() == 0 { "scalar".into() } else { shape.to_string() };
                    [name, text, dtype.to_string(), grouped(cells), remarks]
                }
                Err(error) => {
                    let cause = format!("error: {}", error.message().lines().next().unwrap_or_default());
                    [name, "?".into(), "?".into(), "?".into(), cause]
                }
            });
        }
        for (name, entry) in self.foreign_in_scope() {
            let (shape, dtype) = entry.raw().map_or(("?".into(), "?".into()), |raw| {
                let sizes = Vec::from_iter(raw.dims.iter().map(usize::to_string)).join(",");
                (if sizes.is_empty() { "scalar".into() } else { sizes }, raw.dtype.escape_debug().to_string())
            });
            rows.push([name.escape_debug().to_string(), shape, dtype, String::new(), "unreadable".into()]);
        }
        rows.push(["total".into(), String::new(), String::new(), grouped(total), String::new()]);
        let [names, shapes, types, counts] =
            [0, 1, 2, 3].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        let pad = |text: &str, width: usize| " ".repeat(width - text.chars().count());
        let line = |[name, shape, dtype, count, remark]: &[String; 5]| {
            let gaps = [pad(name, names), pad(shape, shapes), pad(dtype, types) + &pad(count, counts)];
            format!("{name}{}  {shape}{}  {dtype}{}  {count}  {remark}", gaps[0], gaps[1], gaps[2])
                .trim_end()
                .to_owned()
        };
        f.write_str(&rows.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

/// `1,234,567`.
fn grouped(count: u128) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

impl fmt::Debug for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Params ")?;
        let tensors = self.in_scope().map(|(name, entry)| (name, &entry.tensor));
        let foreign = self.foreign_in_scope().map(|(name, entry)| (name, Tensor::from(entry.error())));
        f.debug_map().entries(tensors).entries(foreign).finish()
    }
}
