use std::fs;
use std::path::Path;
use std::process::Command;

use einfach::files::{load_npy, save_npy, save_safetensors};
use einfach::prelude::*;
use image::codecs::png::PngEncoder;
use image::{ImageEncoder, Rgb, RgbImage, imageops};
use pretrained::resnet::{Config, load_image};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Weights, assert_refused, output};

fn config() -> Value {
    json!({"architecture": "resnet18", "num_classes": 3, "label_names": ["red", "green", "blue"],
        "pretrained_cfg": {"input_size": [3, 8, 8], "crop_pct": 0.5, "mean": [0.5, 0.25, 0.0], "std": [0.5, 0.25, 2.0]}})
}

/// A ResNet-18 whose logits for an image of one colour are that colour, where it is positive. Its stem and its
/// shortcuts pass three channels on, and its blocks add nothing.
fn weights() -> Weights {
    let passing = |dims: &[usize], gain: f32| {
        let mut cells = vec![0.0; dims.iter().product()];
        let window: usize = dims[2..].iter().product();
        (0..3).for_each(|c| cells[(c * dims[1] + c) * window + window / 2] = gain);
        Tensor::from_vec(cells, dims)
    };
    let mut weights = Weights::from([
        ("fc.weight".into(), passing(&[3, 512], 1.0)),
        ("fc.bias".into(), vec![0f32; 3].into()),
    ]);
    let mut add = |conv: &str, norm: &str, [outputs, inputs, size]: [usize; 3], gain| {
        weights.insert(format!("{conv}.weight"), passing(&[outputs, inputs, size, size], gain));
        for (name, value) in [("weight", 2.0f32), ("bias", 1.0), ("running_mean", 1.0), ("running_var", 4.0)]
        {
            weights.insert(format!("{norm}.{name}"), vec![value; outputs].into());
        }
        weights.insert(format!("{norm}.num_batches_tracked"), Tensor::from_vec(vec![9i64], []));
    };
    add("conv1", "bn1", [64, 3, 7], 1.0);
    for (stage, block) in (0..4).flat_map(|stage| [(stage, 0), (stage, 1)]) {
        let name = |part: &str| format!("layer{}.{block}.{part}", stage + 1);
        let width = 64 << stage;
        let inputs = if stage > 0 && block == 0 { width / 2 } else { width };
        add(&name("conv1"), &name("bn1"), [width, inputs, 3], 0.0);
        add(&name("conv2"), &name("bn2"), [width, width, 3], 0.0);
        if inputs != width {
            add(&name("downsample.0"), &name("downsample.1"), [width, inputs, 1], 1.0);
        }
    }
    weights
}

fn checkpoint(weights: &Weights) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("config.json"), config().to_string()).unwrap();
    save_safetensors(folder.path().join("model.safetensors"), weights).unwrap();
    folder
}

fn command(folder: &TempDir, input: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_resnet"));
    command.current_dir(folder.path()).args(["--model", ".", input]);
    command
}

#[test]
fn a_picture_gets_its_classes_and_a_batch_its_logits() {
    let folder = checkpoint(&weights());
    RgbImage::from_pixel(30, 20, Rgb([0, 255, 255])).save(folder.path().join("cyan.png")).unwrap();
    // The softmax of 0, 3 and 0.5.
    assert_eq!(
        output(&mut command(&folder, "cyan.png")),
        " 88.3%     1  green\n  7.3%     2  blue\n  4.4%     0  red\n"
    );

    let batch = Tensor::from_fn([17, 3, 4, 6], |at| (3 * at[0] + at[1]) as f64 / 8.0);
    save_npy(folder.path().join("batch.npy"), &batch).unwrap();
    output(command(&folder, "batch.npy").args(["--logits", "out.npy"]));
    assert_refused(command(&folder, "batch.npy").args(["--logits", "out.csv"]), &["`.npy`", "`.csv`"]);
    let logits = load_npy(folder.path().join("out.npy")).unwrap();
    assert_eq!(logits.shape().unwrap(), "17,3");
    for (position, logit) in logits.to_vec::<f32>().unwrap().into_iter().enumerate() {
        assert!((logit - position as f32 / 8.0).abs() < 1e-3, "{logit} at {position}");
    }
}

#[test]
fn a_picture_is_turned_upright_and_cropped_in_the_centre() {
    let folder = TempDir::new().unwrap();
    let upright = RgbImage::from_fn(24, 16, |x, y| Rgb([x as u8, y as u8, 0]));
    // Exif orientation 6: turn a quarter clockwise to show. Nor does the name tell the format.
    let path = folder.path().join("turned.jpg");
    let mut encoder = PngEncoder::new(fs::File::create(&path).unwrap());
    encoder
        .set_exif_metadata(b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".to_vec())
        .unwrap();
    imageops::rotate270(&upright).write_with_encoder(encoder).unwrap();

    let config: Config = serde_json::from_value(config()).unwrap();
    let cells = load_image(&path, &config.preparation).unwrap().to_array::<f32>().unwrap();
    assert_eq!(cells.shape(), [1, 8, 8, 3]);
    for (at, cell) in cells.indexed_iter() {
        let expected =
            [((at[2] + 8) as f32 / 255.0 - 0.5) / 0.5, ((at[1] + 4) as f32 / 255.0 - 0.25) / 0.25, 0.0];
        assert!((cell - expected[at[3]]).abs() < 1e-6, "{cell} at {at:?}");
    }
}

#[test]
fn unnamed_classes_are_imagenets() {
    let config: Config =
        serde_json::from_value(json!({"architecture": "resnet50", "num_classes": 1000})).unwrap();
    assert_eq!(
        [0, 207, 999].map(|class| config.class_name(class)),
        ["tench", "golden retriever", "toilet tissue"]
    );
}

#[test]
fn bad_input_is_a_clear_message() {
    let mut weights = weights();
    weights.insert("layer2.0.conv1.weight".into(), zeros([128, 60, 3, 3], DType::F32));
    let folder = checkpoint(&weights);
    let path = |file: &str| Path::join(folder.path(), file);
    RgbImage::new(9, 9).save(path("good.png")).unwrap();
    RgbImage::new(1, 100_000).save(path("thin.png")).unwrap();
    fs::write(path("cut.png"), &fs::read(path("good.png")).unwrap()[..50]).unwrap();
    fs::write(path("text.jpg"), "no picture").unwrap();
    for image in ["cut.png", "text.jpg", "thin.png", "absent.png"] {
        assert_refused(&mut command(&folder, image), &["cannot read the image", image]);
    }
    save_npy(path("last.npy"), &zeros([1, 8, 8, 3], DType::F32)).unwrap();
    assert_refused(&mut command(&folder, "last.npy"), &["f32[1, 8, 8, 3]", "[images, 3, height, width]"]);
    assert_refused(
        &mut command(&folder, "good.png"),
        &["layer2.0.conv1.weight", "[128, 60, 3, 3]", "[128, 64, 3, 3]"],
    );
}
