//! Fine-tunes a sentence encoder to label texts.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Error, Result, ensure};
use clap::Parser;
use einfach::files::{restore_safetensors, save_safetensors};
use einfach::prelude::*;
use einfach::{Batches, nn};
use indicatif::ProgressBar;
use plotters::prelude::{BLUE, ChartBuilder, IntoDrawingArea, LineSeries, SVGBackend, WHITE};
use pretrained::bert;
use pretrained::checkpoint::Checkpoint;
use pretrained::labelled::read_rows;
use pretrained::text::whole_tokenizer;
use tokenizers::TruncationParams;

const BATCH: usize = 16;
const MOST_TOKENS: usize = 128;
const STEPS_BETWEEN_SAVES: usize = 100;

/// Trains a classifier on four rows in five, and tests it on the others. Run it again to resume, or with more epochs.
#[derive(Parser)]
#[command(name = "finetune")]
struct Arguments {
    /// A CSV file with the columns `text` and `label`
    data: PathBuf,
    /// The folder for `run.safetensors`, `labels.json` and `loss.svg`
    #[arg(long, default_value = "finetuned")]
    out: PathBuf,
    /// Passes over the data
    #[arg(long, default_value_t = 3)]
    epochs: usize,
    /// AdamW's rate in a new run
    #[arg(long, default_value_t = 5e-5)]
    rate: f64,
    /// A folder or a name on the Hugging Face hub
    #[arg(long, default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    model: PathBuf,
    /// `cpu` or `vulkan`
    #[arg(long, default_value = "cpu")]
    device: Device,
}

#[derive(Clone, Tree)]
struct Texts {
    tokens: Tensor,
    is_token: Tensor,
    labels: Tensor,
}

fn main() -> ExitCode {
    pretrained::exit_code(run(&Arguments::parse()))
}

fn run(Arguments { data, out, epochs, rate, model, device }: &Arguments) -> Result<()> {
    let rows = read_rows(data).with_context(|| format!("cannot use `{}`", data.display()))?;
    let labels = Vec::from_iter(BTreeSet::from_iter(rows.iter().map(|[_, label]| label.as_str())));
    let checkpoint = Checkpoint::new(model)?;
    let (config, encoder) = bert::load(&checkpoint)?;
    let mut tokenizer = whole_tokenizer(&checkpoint.first_of(&["tokenizer.json"])?).map_err(Error::msg)?;
    let max_length = MOST_TOKENS.min(config.max_position_embeddings);
    tokenizer
        .with_truncation(Some(TruncationParams { max_length, ..Default::default() }))
        .map_err(Error::msg)?;
    tokenizer.set_encode_special_tokens(true);
    let texts = tokenizer
        .encode_batch(Vec::from_iter(rows.iter().map(|[text, _]| text.as_str())), true)
        .map_err(Error::msg)?;
    let longest = texts.iter().map(|text| text.len()).max().unwrap_or(0);
    let order = permutation(Key::new(0), rows.len()).cast(DType::I64).to_vec::<i64>()?;
    let [test, train] = [&order[..rows.len() / 5], &order[rows.len() / 5..]].map(|own| {
        let (shape, row) = (format!("{}, {longest} |", own.len()), |at: &[usize]| own[at[0]] as usize);
        let token = |at: &[usize]| texts[row(at)].get_ids().get(at[1]).map(|&id| id as i32);
        let label = |at: &[usize]| labels.partition_point(|label| *label < rows[row(at)][1].as_str()) as i32;
        Texts {
            tokens: Tensor::from_fn(&*shape, |at| token(at).unwrap_or(0)),
            is_token: Tensor::from_fn(&*shape, |at| token(at).is_some()),
            labels: Tensor::from_fn([own.len()], label).rebatch(),
        }
        .to(device)
    });

    let classes = labels.len();
    let classify = move |p: &Params, texts: &Texts| {
        nn::linear(&p.scope("classifier"), &bert::encode(p, config, &texts.tokens, &texts.is_token), classes)
    };
    let head = Params::init(0, |p| {
        nn::linear(&p.scope("classifier"), &zeros([config.hidden_size], DType::F32), classes)
    })?;
    let params =
        Params::from_iter([encoder, head].iter().flat_map(Params::named_tensors)).to(device).eval()?;
    let (mut state, mut losses) = ((AdamW::new(&params, *rate), params), Vec::<f32>::new());

    // The losses so far say how many steps are done.
    let [saved, names, curve] = ["run.safetensors", "labels.json", "loss.svg"].map(|name| out.join(name));
    let listed = serde_json::to_string(&labels)?;
    if saved.exists() {
        let is_same = fs::read_to_string(&names).is_ok_and(|earlier| earlier == listed);
        ensure!(is_same, "`{}` holds a run with other labels; give another `--out`", out.display());
        let earlier = Params::load(&saved)?.param("1");
        (losses, (state, _)) = (earlier.to_vec()?, restore_safetensors(&saved, &(state, earlier))?);
        println!("resuming after step {}", losses.len());
    } else {
        fs::create_dir_all(out)
            .and_then(|()| fs::write(&names, listed))
            .with_context(|| format!("cannot write in `{}`", out.display()))?;
    }

    let step = jit(move |((opt, params), batch): ((AdamW, Params), Texts)| {
        let loss = cross_entropy(classify(&params, &batch), &batch.labels);
        let grads = loss.grad(&params);
        (opt.update(params, &grads), loss)
    });
    let each_epoch = Batches::of(BATCH).over(&train)?.len();
    let bar = ProgressBar::new(epochs.saturating_mul(each_epoch) as u64).with_position(losses.len() as u64);
    for epoch in losses.len() / each_epoch..*epochs {
        for batch in Batches::of(BATCH)
            .shuffled(&Key::new(1 + epoch as u64))
            .over(&train)?
            .skip(losses.len() % each_epoch)
        {
            losses.push(step.update(&mut state, batch)?.item()?);
            bar.inc(1);
            if losses.len() % STEPS_BETWEEN_SAVES == 0 || losses.len() % each_epoch == 0 {
                save_safetensors(&saved, &(state.clone(), Tensor::from(&losses[..])))?;
                draw(&curve, &losses)?;
            }
        }
        let loss = losses[epoch * each_epoch..].iter().sum::<f32>() / each_epoch as f32;
        bar.suspend(|| println!("epoch {}  loss {loss:.4}", epoch + 1));
    }
    bar.finish_and_clear();

    let hits = jit(move |(params, batch): (Params, Texts)| {
        equal(argmax("... | c", classify(&params, &batch)), batch.labels).sum()
    });
    let right =
        Batches::of(BATCH).over(&test)?.map(|batch| hits.call((state.1.clone(), batch))?.item::<i32>());
    println!("{} of {} held-out texts get their label", right.sum::<einfach::Result<i32>>()?, rows.len() / 5);
    Ok(())
}

fn draw(path: &Path, losses: &[f32]) -> Result<()> {
    let area = SVGBackend::new(path, (720, 400)).into_drawing_area();
    area.fill(&WHITE)?;
    let highest = losses.iter().copied().filter(|loss| loss.is_finite()).fold(1e-6, f32::max);
    let mut builder = ChartBuilder::on(&area);
    let mut chart = builder
        .margin(15)
        .set_left_and_bottom_label_area_size(45)
        .build_cartesian_2d(0..losses.len(), 0.0..highest)?;
    chart.configure_mesh().x_desc("step").y_desc("loss").light_line_style(WHITE).draw()?;
    chart.draw_series(LineSeries::new((1..).zip(losses.iter().copied()), BLUE))?;
    Ok(area.present()?)
}
