//! A tensor on its way between the ranks.

use bytemuck::Pod;

use crate::{DType, Device, Result, Shape, Tensor, Tree};

/// A copy of the cells of one tensor of a tree, and what it takes to make a tensor like it.
#[derive(Clone)]
pub(super) struct Part {
    pub name: String,
    pub dtype: DType,
    pub shape: Shape,
    /// The type in which the cells travel.
    pub sent: DType,
    pub bytes: Vec<u8>,
    device: Device,
    /// A weight from a file gets its kinds from its uses, and must stay free to.
    has_kinds: bool,
}

impl Part {
    /// Computes the tensors of `tree` together. With `widens`, those of half precision travel as `f32`.
    #[track_caller]
    pub fn all_of(tree: &impl Tree, widens: bool) -> Result<Vec<Part>> {
        let (names, tensors): (Vec<_>, Vec<_>) = tree.named_tensors().into_iter().unzip();
        let dtypes = tensors.iter().map(Tensor::dtype).collect::<Result<Vec<_>>>()?;
        let sent = tensors.into_iter().zip(&dtypes).map(|(tensor, dtype)| match dtype {
            DType::F16 | DType::BF16 if widens => tensor.cast(DType::F32),
            _ => tensor,
        });
        let mut parts = Vec::new();
        for ((tensor, name), dtype) in sent.collect::<Vec<_>>().eval()?.into_iter().zip(names).zip(dtypes) {
            let (shape, sent, bytes) = (tensor.shape()?, tensor.dtype()?, tensor.to_bytes()?.into_owned());
            let (device, has_kinds) = (tensor.device()?, tensor.has_kinds());
            parts.push(Part { name, dtype, shape, sent, bytes, device, has_kinds });
        }
        Ok(parts)
    }

    /// A tensor of these cells, with the type, kinds and device of the one that they came from.
    #[track_caller]
    pub fn into_tensor(self) -> Result<Tensor> {
        let mut tensor = Tensor::from_bytes(self.sent, self.shape.dims(), |bytes| {
            bytes.copy_from_slice(&self.bytes);
            Ok(())
        })?;
        if self.has_kinds {
            tensor = tensor.with_shape(self.shape);
        }
        let tensor = tensor.to(&self.device);
        Ok(if self.sent == self.dtype { tensor } else { tensor.cast(self.dtype) })
    }
}

/// Cuts the cells of `parts`, taken as one sequence, into messages of up to `limit`, and lets `exchange` overwrite each.
pub(super) fn in_messages<'a, T: Pod>(
    parts: impl Iterator<Item = &'a mut Part>,
    limit: usize,
    mut exchange: impl FnMut(&mut [T]),
) {
    let mut pieces = parts.flat_map(|part| part.bytes.chunks_mut(limit * size_of::<T>())).peekable();
    let mut message = Vec::new();
    while pieces.peek().is_some() {
        let (mut group, mut bytes) = (Vec::new(), 0);
        while let Some(piece) = pieces.next_if(|piece| bytes + piece.len() <= limit * size_of::<T>()) {
            let span = bytes..bytes + piece.len();
            bytes = span.end;
            group.push((piece, span));
        }
        message.resize(bytes / size_of::<T>(), T::zeroed());
        for (piece, span) in &group {
            bytemuck::cast_slice_mut(&mut message)[span.clone()].copy_from_slice(piece);
        }
        exchange(&mut message);
        for (piece, span) in group {
            piece.copy_from_slice(&bytemuck::cast_slice(&message)[span]);
        }
    }
}
