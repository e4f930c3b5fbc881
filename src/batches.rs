//! Cutting a data set into batches.

use crate::axes::Axis;
use crate::prelude::*;
use crate::{Error, ErrorKind, Result};

/// What becomes of the rows that do not fill a last batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LastBatch {
    /// They are a shorter batch.
    Short,
    /// They are left out.
    Dropped,
    /// The first rows fill the batch up.
    Filled,
}

/// How a tree of tensors is cut into batches, along the first axis of each.
///
/// ```
/// use einfach::{Batches, LastBatch, prelude::*};
///
/// let data = (zeros("10 | 3", DType::F32), range(10).rebatch());
/// let batches = Batches::of(4).shuffled(&Key::new(0)).last(LastBatch::Dropped).over(&data)?;
/// assert_eq!(batches.len(), 2);
/// for (x, labels) in batches {
///     assert_eq!((x.shape()?.to_string(), labels.shape()?.cells()), ("4|3".into(), 4));
/// }
/// # Ok::<(), einfach::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Batches {
    size: usize,
    key: Option<Key>,
    last: LastBatch,
}

impl Batches {
    /// Of so many rows, in their order, with a short last batch.
    pub fn of(size: usize) -> Self {
        Self { size, key: None, last: LastBatch::Short }
    }

    /// In an order that follows from the key alone, so a resumed run can `skip` to where it was.
    pub fn shuffled(self, key: &Key) -> Self {
        Self { key: Some(key.clone()), ..self }
    }

    /// Sets what becomes of the rows that are left over.
    pub fn last(self, last: LastBatch) -> Self {
        Self { last, ..self }
    }

    /// One pass over `data`, which is computed once. A batch is computed when it is used, where its data is.
    #[track_caller]
    pub fn over<T: Tree>(&self, data: &T) -> Result<impl ExactSizeIterator<Item = T> + use<T>> {
        let data = data.map(Tensor::clone).eval()?;
        Ok(self.cut(data.named_tensors())?.map(move |batch| data.with_tensors(batch)))
    }

    /// The tensors of each batch.
    #[track_caller]
    fn cut(
        &self,
        named: Vec<(String, Tensor)>,
    ) -> Result<Box<dyn ExactSizeIterator<Item = Vec<Tensor>> + Send + Sync>> {
        let (size, mut counts) = (self.size, Vec::new());
        for (name, tensor) in &named {
            counts.push((name, Axis::of(tensor, 0)?.size));
        }
        let rows = counts.first().map_or(0, |first| first.1);
        if let Some((name, count)) = counts.iter().find(|own| own.1 != rows) {
            let message = format!("`{}` has {rows} rows, but `{name}` has {count}", counts[0].0);
            return Err(Error::new(ErrorKind::Argument, message));
        } else if size == 0 {
            return Err(Error::new(ErrorKind::Argument, "a batch has at least one row"));
        }
        let order = match &self.key {
            Some(key) => permutation(key, rows).cast(DType::I64).to_vec::<i64>()?,
            None => Vec::from_iter(0..rows as i64),
        };
        let count = if self.last == LastBatch::Dropped { rows / size } else { rows.div_ceil(size) };
        let is_filled = self.last == LastBatch::Filled;
        Ok(Box::new((0..count).map(move |number| {
            let taken = if is_filled { size } else { size.min(rows - number * size) };
            let positions = Tensor::from_fn([taken], |at| order[(number * size + at[0]) % rows]);
            let batch = |tensor: &Tensor| {
                Ok::<_, Error>(Axis::of(tensor, 0)?.taken("row", &positions.to(&tensor.device()?)))
            };
            named.iter().map(|(_, tensor)| batch(tensor).unwrap_or_else(Tensor::from)).collect()
        })))
    }
}
