//! What timm's `config.json` says about a ResNet.

use std::collections::HashMap;

use serde::Deserialize;

use super::Architecture;

/// The first name of each ImageNet class. `README.md` gives their source.
const IMAGENET: &str = include_str!("imagenet.txt");

#[derive(Deserialize)]
pub struct Config {
    pub architecture: Architecture,
    pub num_classes: usize,
    #[serde(default)]
    label_names: Vec<String>,
    #[serde(default)]
    label_descriptions: HashMap<String, String>,
    #[serde(default, rename = "pretrained_cfg")]
    pub preparation: Preparation,
}

/// How an image was prepared in training. The defaults are timm's.
#[derive(Deserialize)]
#[serde(default)]
pub struct Preparation {
    /// Channels, height and width.
    pub input_size: [u32; 3],
    pub interpolation: Interpolation,
    /// The share of each side that the central crop keeps.
    pub crop_pct: f64,
    pub crop_mode: CropMode,
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Interpolation {
    Nearest,
    Bilinear,
    Bicubic,
    Lanczos,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CropMode {
    /// The image keeps its proportions.
    Center,
    /// The image takes the proportions of the input.
    Squash,
}

impl Default for Preparation {
    fn default() -> Self {
        Self {
            input_size: [3, 224, 224],
            interpolation: Interpolation::Bicubic,
            crop_pct: 0.875,
            crop_mode: CropMode::Center,
            mean: vec![0.485, 0.456, 0.406],
            std: vec![0.229, 0.224, 0.225],
        }
    }
}

impl Config {
    /// The name of a class. As in timm, 1000 classes without names are ImageNet's.
    pub fn class_name(&self, class: usize) -> &str {
        match self.label_names.get(class) {
            Some(name) => self.label_descriptions.get(name).unwrap_or(name),
            None => IMAGENET.lines().nth(class).filter(|_| self.num_classes == 1000).unwrap_or_default(),
        }
    }
}
