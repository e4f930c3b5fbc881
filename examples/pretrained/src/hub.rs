//! Files of the Hugging Face hub, through the cache that its clients share.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError, HFResult, split_id};
use indicatif::{ProgressBar, ProgressStyle};

/// How often a transfer is started. The client tries a request again by itself, but not a body that breaks off.
const ATTEMPTS: u64 = 3;

struct Bar(ProgressBar);

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let (Bar(bar), ProgressEvent::Download(event)) = (self, event) else { return };
        match event {
            DownloadEvent::Start { .. } if bar.is_hidden() => eprintln!("downloading {}", bar.message()),
            DownloadEvent::Start { total_bytes, .. } => bar.set_length(*total_bytes),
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

/// A file of the model `name`, if the cache has it.
pub fn cached(name: &str, file: &str) -> Option<PathBuf> {
    fetch(name, file, None).ok()
}

/// Downloads a file of the model `name`, and shows the progress. `None` if the hub has no such file.
pub fn download(name: &str, file: &str) -> Result<Option<PathBuf>> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}")?;
    let bar = ProgressBar::no_length().with_style(style).with_message(format!("{name}/{file}"));
    let mut outcome = fetch(name, file, Some(Bar(bar.clone())));
    for attempt in 1..ATTEMPTS {
        if matches!(outcome, Err(HFError::Request { .. })) {
            std::thread::sleep(Duration::from_millis(300 * attempt));
            outcome = fetch(name, file, Some(Bar(bar.clone())));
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
    Err(cause.context(format!("there is no folder `{name}`, and downloading its {file} failed")))
}

/// Without a bar, it only looks in the cache.
fn fetch(name: &str, file: &str, bar: Option<Bar>) -> HFResult<PathBuf> {
    let (client, (owner, model)) = (HFClient::builder().retry_max_attempts(2).build_sync()?, split_id(name));
    let repository = client.model(owner, model);
    repository.download_file().filename(file).local_files_only(bar.is_none()).maybe_progress(bar).send()
}
