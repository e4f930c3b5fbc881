//! The hub is a server on the loopback interface that each test starts.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use tempfile::TempDir;

use crate::assert_refused;

const WHOLE: &str = "HTTP/1.0 200 OK\r\nx-repo-commit: c0ffee\r\netag: \"e\"\r\ncontent-length: 21\r\n\r\n{\"model_type\":\"bert\"}";

/// Asks for `model` from a hub that gives every request the same `answer`.
#[track_caller]
fn assert_message(model: &str, answer: &'static str, words: &[&str]) {
    let (listener, home) = (TcpListener::bind("127.0.0.1:0").unwrap(), TempDir::new().unwrap());
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            stream.write_all(answer.as_bytes()).ok();
        }
    });
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpt2"));
    command.env_clear().env("HF_ENDPOINT", endpoint).env("HF_HOME", home.path());
    assert_refused(command.args(["--model", model, "--prompt", "a"]), words);
}

#[test]
fn a_failing_hub_is_a_clear_message() {
    assert_message("owner/model", "", &["owner/model", "127.0.0.1", "the hub cannot be reached"]);
    assert_message("owner/model", "HTTP/1.0 503 Service Unavailable\r\n\r\n", &["the hub fails", "503"]);
    assert_message("owner/model", "HTTP/1.0 401 Unauthorized\r\n\r\n", &["the name is wrong"]);
    assert_message("owner/model", "HTTP/1.0 404 Not Found\r\n\r\n", &["the hub has no `owner/model`"]);
}

#[test]
fn a_download_is_read_unless_it_was_cut_short() {
    assert_message("owner/model", WHOLE, &["describes a `bert` model"]);
    assert_message("owner/model", &WHOLE[..WHOLE.len() - 1], &["config.json failed"]);
    assert_message("owner/model", "HTTP/1.0 200 OK\r\n\r\n<html>", &["does not come from a hub"]);
}

#[test]
fn a_mistyped_folder_is_not_looked_up() {
    assert_message("./models/gpt2", "", &["neither a folder nor a name"]);
    assert_message("Cargo.toml", "", &["is a file"]);
}

#[test]
fn the_variables_of_the_hub_are_obeyed_and_a_broken_transfer_starts_again() {
    let (listener, [home, cache]) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), [(); 2].map(|()| TempDir::new().unwrap()));
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (number, mut stream) in listener.incoming().flatten().enumerate() {
            let lines =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let answer = match lines.filter(|line| line == "authorization: Bearer secret").count() {
                0 => "HTTP/1.0 401 Unauthorized\r\n\r\n",
                _ => &WHOLE[..WHOLE.len() - usize::from(number == 1)],
            };
            stream.write_all(answer.as_bytes()).ok();
        }
    });
    let ask = |variable: (&str, &str), words: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpt2"));
        command
            .env_clear()
            .env("HF_ENDPOINT", &endpoint)
            .env("HF_HOME", home.path())
            .env("HF_HUB_CACHE", cache.path());
        assert_refused(command.envs([variable]).args(["--model", "owner/model", "--prompt", "a"]), words);
    };
    ask(("HF_HUB_OFFLINE", "1"), &["HF_HUB_OFFLINE", "config.json"]);
    ask(("HF_TOKEN", "secret"), &["describes a `bert` model"]);
    assert!(cache.path().join("models--owner--model").is_dir() && !home.path().join("hub").exists());
    ask(("HF_HUB_OFFLINE", "true"), &["describes a `bert` model"]);
}

#[test]
fn a_hub_that_falls_silent_is_not_waited_for() {
    // The first request asks about the file, and the second for it.
    for (silent, said, limit, words) in [
        (0, 0, "HF_HUB_ETAG_TIMEOUT", "has not answered"),
        (1, WHOLE.len() - 1, "HF_HUB_DOWNLOAD_TIMEOUT", "describes a `bert` model"),
    ] {
        let (listener, home) = (TcpListener::bind("127.0.0.1:0").unwrap(), TempDir::new().unwrap());
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let mut still_open = Vec::new();
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                stream.write_all(&WHOLE.as_bytes()[..if number == silent { said } else { WHOLE.len() }]).ok();
                still_open.extend((number == silent).then_some(stream));
            }
        });
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpt2"));
        command.env_clear().env("HF_ENDPOINT", endpoint).env("HF_HOME", home.path());
        command.env(limit, "1").args(["--model", "owner/model", "--prompt", "a"]);
        assert_refused(&mut command, &[words]);
    }
}
