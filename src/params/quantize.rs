//! Quantised parameters. Each is kept as its parts, and is decoded when a model looks it up.

use std::sync::Arc;

use super::Params;
use crate::quantized::{Bits, INFIX, Quantized};
use crate::{Error, Result, Tensor};

impl Params {
    /// These parameters with each weight [quantised](crate::quantized) that has two or more dimensions, the last a
    /// multiple of 32. A model runs on them as it is. Their parts count as statistics, so nothing trains them.
    ///
    /// ```
    /// # use einfach::{nn, prelude::*, quantized::Bits};
    /// let model = |p: &Params| nn::linear(p, &ones("1 | 64", DType::F32), 5);
    /// let params = Params::init(0, model)?;
    /// let error = abs(model(&params.quantized(Bits::Eight)?) - model(&params)).max();
    /// assert!(error.item::<f32>()? < 0.01);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Quantized::new`].
    #[track_caller]
    pub fn quantized(&self, bits: Bits) -> Result<Params> {
        let mut all = self.clone();
        for (name, entry) in self.in_scope().filter(|(_, entry)| !entry.is_state) {
            if Quantized::takes(&entry.tensor) && entry.tensor.shape()?.rank() > 1 {
                let quantized = Quantized::new(&entry.tensor, bits);
                let quantized = match quantized {
                    Ok(quantized) => quantized,
                    Err(error) => {
                        return Err(Error::new(
                            error.kind(),
                            format!("in `{}`: {}", name.escape_debug(), error.message()),
                        ));
                    }
                };
                Arc::make_mut(&mut all.entries).remove(name);
                all.extend(quantized.parts(name));
            }
        }
        Ok(all)
    }

    /// The quantised tensor of this full name, if there is one.
    pub(super) fn parts_of(&self, name: &str) -> Option<Quantized> {
        let find = |path: &str| -> Option<Tensor> {
            Some(self.entries.get(&*format!("{name}{INFIX}{path}"))?.tensor.clone())
        };
        Quantized::from_parts(find)
    }
}
