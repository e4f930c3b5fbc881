//! Downloads into the Hugging Face cache.
//!
//! `hf_hub`'s own transfer reads a file's commit from a ranged `GET`, which some mirrors answer without one. This
//! asks by `HEAD`, as the Python client does.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail};
use hf_hub::Cache;
use hf_hub::api::tokio::ApiBuilder;
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, Response, StatusCode};
use tempfile::NamedTempFile;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// A mirror may fetch a whole file before it answers.
const READ_TIMEOUT: Duration = Duration::from_secs(300);

/// How often a transfer that breaks is started.
const ATTEMPTS: u64 = 3;

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Where the hub's own clients keep their files.
pub fn cache() -> Cache {
    env::var_os("HF_HUB_CACHE")
        .filter(|path| !path.is_empty())
        .map_or_else(Cache::from_env, |path| Cache::new(path.into()))
}

pub fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

/// Downloads a file of the model `name`, and shows the progress. `None` if the hub has no such file.
pub fn download(name: &str, file: &str) -> Result<Option<PathBuf>> {
    let url = ApiBuilder::from_env().build()?.model(name.into()).url(file);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut outcome = runtime.block_on(transfer(&url, name, file));
    for attempt in 1..ATTEMPTS {
        // Only a body that breaks off gives such an error.
        if outcome.as_ref().is_err_and(|error| error.is::<reqwest::Error>()) {
            std::thread::sleep(Duration::from_millis(300 * attempt));
            outcome = runtime.block_on(transfer(&url, name, file));
        }
    }
    outcome.with_context(|| format!("there is no folder `{name}`, and downloading {url} failed"))
}

async fn transfer(url: &str, name: &str, file: &str) -> Result<Option<PathBuf>> {
    // Only the hub names the commit, and not the store to which it sends us for a large file.
    let within_hub =
        Policy::custom(|attempt| match attempt.previous()[0].origin() == attempt.url().origin() {
            true => Policy::default().redirect(attempt),
            false => attempt.stop(),
        });
    let Some(head) = request(Method::HEAD, url, within_hub).await? else { return Ok(None) };
    let commit = head.headers().get("x-repo-commit").and_then(|value| value.to_str().ok());
    let commit = commit.filter(|commit| commit.chars().all(|digit| digit.is_ascii_hexdigit()));
    let commit = commit.context("the answer names no commit, so it does not come from a hub")?;
    let Some(mut body) = request(Method::GET, url, Policy::default()).await? else { return Ok(None) };

    let cache = cache().model(name.into());
    let path = cache.pointer_path(commit).join(file);
    let folder = path.parent().context("the file has no name")?;
    fs::create_dir_all(folder).with_context(|| format!("cannot make `{}`", folder.display()))?;
    let mut partial = NamedTempFile::new_in(folder)?;
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}")?;
    let bar = ProgressBar::new(body.content_length().unwrap_or_default());
    let bar = bar.with_style(style).with_message(file.to_owned());
    if bar.is_hidden() {
        eprintln!("downloading {url}");
    }
    while let Some(chunk) = body.chunk().await? {
        partial.write_all(&chunk)?;
        bar.inc(chunk.len() as u64);
    }
    bar.finish();
    partial.persist(&path)?;
    cache.create_ref(commit)?;
    Ok(Some(path))
}

async fn request(method: Method, url: &str, redirects: Policy) -> Result<Option<Response>> {
    let client =
        Client::builder().redirect(redirects).connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT);
    let mut request = client.build()?.request(method, url);
    if let Some(token) = variable("HF_TOKEN").or_else(|| Cache::from_env().token()) {
        request = request.bearer_auth(token);
    }
    let response = request.send().await;
    let response =
        response.map_err(|error| anyhow!("the hub cannot be reached: {}", anyhow!(error).root_cause()))?;
    match response.status() {
        StatusCode::NOT_FOUND => Ok(None),
        // The hub gives a model that does not exist the same answer as a private one.
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            bail!("the hub answers {status}, so the name is wrong or the model needs a login")
        }
        status if status.is_success() || status.is_redirection() => Ok(Some(response)),
        status => bail!("the hub answers {status}"),
    }
}
