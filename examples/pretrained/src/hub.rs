//! Files of the Hugging Face hub, through the cache that its clients share.

use std::env;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFClientBuilder, HFError, HFResult, split_id};
use indicatif::{ProgressBar, ProgressStyle};

/// How often a transfer is started. The client tries a request again by itself, but not a body that breaks off.
const ATTEMPTS: u64 = 3;

struct Bar(ProgressBar);

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let (Bar(bar), ProgressEvent::Download(event)) = (self, event) else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => {
                bar.set_length(*total_bytes);
                if bar.is_hidden() {
                    eprintln!("downloading {}", bar.message());
                }
            }
            DownloadEvent::Progress { files } => {
                bar.set_position(files.iter().map(|it| it.bytes_completed).sum())
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => bar.set_position(*bytes_completed),
            DownloadEvent::Complete => bar.finish(),
        }
    }
}

pub fn is_offline() -> bool {
    env::var("HF_HUB_OFFLINE")
        .is_ok_and(|value| ["1", "on", "yes", "true"].contains(&&*value.trim().to_lowercase()))
}

/// How long the hub may be silent, unless `variable` says.
fn patience(variable: &str) -> Duration {
    let given = env::var(variable).ok().and_then(|seconds| seconds.trim().parse().ok());
    Duration::from_secs(given.unwrap_or(30))
}

/// A file of the model `name`, if the cache has it.
pub fn cached(name: &str, file: &str) -> Option<PathBuf> {
    fetch(HFClient::builder(), name, file, None).ok()
}

/// Downloads a file of the model `name`, and shows the progress. `None` if the hub has no such file.
pub fn download(name: &str, file: &str) -> Result<Option<PathBuf>> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}")?;
    let bar = ProgressBar::no_length().with_style(style).with_message(format!("{name}/{file}"));
    let failure = || format!("there is no folder `{name}`, and downloading its {file} failed");
    let mut outcome = transfer(name, file, &bar).with_context(failure)?;
    for attempt in 1..ATTEMPTS {
        if matches!(outcome, Err(HFError::Request { .. })) {
            std::thread::sleep(Duration::from_millis(300 * attempt));
            outcome = transfer(name, file, &bar).with_context(failure)?;
        }
    }
    let cause = match outcome {
        Ok(path) => return Ok(Some(path)),
        Err(HFError::EntryNotFound { .. }) => return Ok(None),
        // The hub gives a model that does not exist the same answer as a private one.
        Err(HFError::AuthRequired { .. } | HFError::Forbidden { .. }) => {
            anyhow!("the hub refuses, so the name is wrong or the model needs a login")
        }
        Err(error @ HFError::Request { .. }) => anyhow!(error).context("the hub cannot be reached"),
        Err(error @ HFError::MalformedResponse { .. }) => {
            anyhow!(error).context("the answer does not come from a hub")
        }
        Err(error) => anyhow!(error).context("the hub fails"),
    };
    Err(cause.context(failure()))
}

/// One attempt. The client takes a time limit only for the file itself, so its first question is watched from here.
fn transfer(name: &str, file: &str, bar: &ProgressBar) -> Result<HFResult<PathBuf>> {
    let [for_answer, for_bytes] = ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"].map(patience);
    let http = reqwest::Client::builder().user_agent("einfach").read_timeout(for_bytes).build()?;
    let client = HFClient::builder().client(http).retry_max_attempts(2);
    let ((sender, outcome), name, file, own) =
        (mpsc::channel(), name.to_owned(), file.to_owned(), bar.clone());
    bar.unset_length();
    std::thread::spawn(move || sender.send(fetch(client, &name, &file, Some(Bar(own)))));
    match outcome.recv_timeout(for_answer) {
        Err(RecvTimeoutError::Timeout) if bar.length().is_none() => {
            bail!("the hub has not answered in {for_answer:?}")
        }
        first => Ok(first.or_else(|_| outcome.recv())?),
    }
}

/// Without a bar, it only looks in the cache.
fn fetch(client: HFClientBuilder, name: &str, file: &str, bar: Option<Bar>) -> HFResult<PathBuf> {
    let (client, (owner, model)) = (client.build_sync()?, split_id(name));
    let repository = client.model(owner, model);
    repository.download_file().filename(file).local_files_only(bar.is_none()).maybe_progress(bar).send()
}
