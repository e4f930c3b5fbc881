//! Normalised images `n | y, x, c`, from a picture or from an array.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use einfach::files::load_npy;
use einfach::prelude::*;
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader, Limits};

use super::config::{CropMode, Interpolation, Preparation};

/// The most pixels that an image may have once it is scaled, and before it is cropped.
const MOST_PIXELS: f64 = 2e7;

/// Reads a normalised batch with PyTorch's dimensions, `[images, channels, height, width]`.
#[op]
pub fn load_batch(path: &Path, preparation: &Preparation) -> Result<Tensor> {
    let batch = load_npy(path)?;
    let (dtype, shape, channels) = (batch.dtype()?, batch.shape()?, preparation.input_size[0] as usize);
    ensure!(
        dtype.is_float() && matches!(*shape.dims(), [_, c, y, x] if c == channels && y * x > 0),
        "`{}` holds {dtype}{:?}, but a batch is normalised floats of [images, {channels}, height, width]",
        path.display(),
        shape.dims()
    );
    Ok(einsum("n, c, y, x => n | y, x, c", batch.cast(DType::F32)))
}

/// Reads a JPEG, PNG or WebP, turns it upright, and scales, crops and normalises it as timm does.
#[op]
pub fn load_image(path: &Path, preparation: &Preparation) -> Result<Tensor> {
    let Preparation { input_size: [channels, height, width], ref mean, ref std, .. } = *preparation;
    ensure!(
        channels == 3 && mean.len() == 3 && std.len() == 3,
        "a picture has 3 channels, but `config.json` has {channels}, with {} means and {} deviations",
        mean.len(),
        std.len()
    );
    let image = decode(path).and_then(|image| scaled(image, preparation));
    let image = image.with_context(|| format!("cannot read the image `{}`", path.display()))?;
    let margin = |whole: u32, part: u32| (f64::from(whole - part) / 2.0).round_ties_even() as u32;
    let crop = image.crop_imm(margin(image.width(), width), margin(image.height(), height), width, height);
    let pixels = Tensor::from_vec(crop.into_rgb8().into_raw(), [1, height as usize, width as usize, 3]);
    Ok((pixels.rebatch() / 255.0 - Tensor::from(mean)) / Tensor::from(std))
}

fn decode(path: &Path) -> Result<DynamicImage> {
    let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image.into_rgb8().into())
}

/// The image at the size where the central crop is the model's input.
fn scaled(image: DynamicImage, preparation: &Preparation) -> Result<DynamicImage> {
    let Preparation { input_size: [_, height, width], crop_pct, .. } = *preparation;
    ensure!(
        crop_pct > 0.0 && crop_pct <= 1.0 && height > 0 && width > 0,
        "`config.json` crops {crop_pct} of it to {width} by {height} pixels"
    );
    let [least_width, least_height] = [width, height].map(|side| (f64::from(side) / crop_pct).floor());
    let [old_width, old_height] = [image.width(), image.height()].map(f64::from);
    let (new_width, new_height) = match preparation.crop_mode {
        CropMode::Squash => (least_width, least_height),
        CropMode::Center => (
            least_width.max((least_height * old_width / old_height).floor()),
            least_height.max((least_width * old_height / old_width).floor()),
        ),
    };
    ensure!(
        new_width * new_height <= MOST_PIXELS,
        "its {old_width} by {old_height} pixels would grow to {new_width} by {new_height}, past the limit of {MOST_PIXELS}"
    );
    let filter = match preparation.interpolation {
        Interpolation::Nearest => FilterType::Nearest,
        Interpolation::Bilinear => FilterType::Triangle,
        Interpolation::Bicubic => FilterType::CatmullRom,
        Interpolation::Lanczos => FilterType::Lanczos3,
    };
    Ok(image.resize_exact(new_width as u32, new_height as u32, filter))
}
