//! The handwritten digits that several examples learn from. `../data/README.md` gives their source.

mod rows;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use einfach::prelude::*;
use rows::{PIXELS, read_rows};

const BUNDLED: &[u8] = include_bytes!("../data/digits.csv");

/// Images `n | 8, 8` with pixels from 0 to 1, and the digit `n |` that each shows.
#[derive(Clone, Tree)]
pub struct Digits {
    pub images: Tensor,
    pub labels: Tensor,
}

#[op]
impl Digits {
    /// The training set and the test set, which is every fifth row. `None` is the bundled file.
    pub fn load(path: Option<&Path>) -> Result<(Self, Self)> {
        let rows = match path {
            Some(path) => {
                let rows = std::fs::read(path).map_err(Into::into).and_then(|bytes| read_rows(&bytes));
                rows.with_context(|| format!("cannot read {}", path.display()))?
            }
            None => read_rows(BUNDLED)?,
        };
        ensure!(rows.len() >= 2, "the data needs at least two rows, and has {}", rows.len());
        let part = |is_test: bool| {
            let rows: Vec<_> =
                (0..rows.len()).filter(|row| (row % 5 == 0) == is_test).map(|row| &rows[row]).collect();
            let images =
                Tensor::from_fn([rows.len(), 8, 8], |at| f32::from(rows[at[0]][8 * at[1] + at[2]]) / 16.0);
            let labels = Tensor::from_fn([rows.len()], |at| i64::from(rows[at[0]][PIXELS]));
            Self { images: images.rebatch(), labels: labels.rebatch() }
        };
        Ok((part(false), part(true)))
    }

    /// The share of the images whose label has the highest score.
    pub fn accuracy(&self, scores: &Tensor<"n | 10">) -> Result<f32> {
        Ok((argmax("... | d", scores) == self.labels).cast(DType::F32).mean().item()?)
    }
}
