//! The option `--time`.

use std::time::{Duration, Instant};

use clap::Args;
use einfach::{Device, Result};

#[derive(Args)]
pub struct Timing {
    /// Runs again for this long, and prints the seconds of the first run and of the median run
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    time: Option<Duration>,
}

fn parse_seconds(text: &str) -> std::result::Result<Duration, String> {
    let seconds = text.parse().map_err(|error| format!("{error}"))?;
    Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string())
}

impl Timing {
    /// The last result of `run`, and the line to print. The first run counts from `started`.
    pub fn of<T>(
        &self,
        started: Instant,
        device: &Device,
        run: impl Fn() -> Result<T>,
    ) -> Result<(T, String)> {
        // A device may still be working when a call returns.
        let finished = || run().and_then(|outputs| device.wait().map(|()| outputs));
        let mut outputs = finished()?;
        let first = started.elapsed();
        let Some(duration) = self.time else { return Ok((outputs, String::new())) };
        let (started, mut times) = (Instant::now(), Vec::new());
        while times.is_empty() || started.elapsed() < duration {
            drop(outputs);
            let started = Instant::now();
            outputs = finished()?;
            times.push(started.elapsed());
        }
        times.sort();
        let [first, median] = [first, times[times.len() / 2]].map(|time| time.as_secs_f64());
        Ok((outputs, format!("{{\"first\": {first:.9}, \"median\": {median:.9}}}\n")))
    }
}
