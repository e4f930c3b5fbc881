//! What the compiler's command line says of the crate. A macro runs in the compiler's process.

use std::collections::HashMap;
use std::path::PathBuf;

#[derive(Default)]
pub struct Command {
    /// The crate's first file.
    pub root: Option<PathBuf>,
    pub is_library: bool,
    /// The compiled files of each library, by the name that the crate knows it under.
    pub libraries: HashMap<String, Vec<PathBuf>>,
}

/// The arguments of this process. `@file` stands for the lines of that file.
pub fn arguments() -> Vec<String> {
    let given = std::env::args_os().skip(1).filter_map(|argument| argument.into_string().ok());
    let expanded = |argument: String| match argument.strip_prefix('@').map(std::fs::read_to_string) {
        Some(Ok(lines)) => lines.lines().map(String::from).collect(),
        _ => vec![argument],
    };
    given.flat_map(expanded).collect()
}

impl Command {
    pub fn parse(arguments: Vec<String>) -> Command {
        let values = |option: &str| -> Vec<&str> {
            let joined = arguments.iter().filter_map(|it| it.strip_prefix(option)?.strip_prefix('='));
            joined
                .chain(arguments.windows(2).filter(|pair| pair[0] == option).map(|pair| &*pair[1]))
                .collect()
        };
        // The first edition resolves paths by other rules.
        if values("--edition").iter().all(|edition| *edition == "2015") {
            return Command::default();
        }
        let mut sources = arguments.iter().filter(|it| it.ends_with(".rs") && !it.starts_with('-'));
        let mut libraries = HashMap::<_, Vec<_>>::new();
        for (name, file) in values("--extern").into_iter().filter_map(|library| library.split_once('=')) {
            // Options may stand before the name, as in `priv:name`.
            let name = name.rsplit(':').next().unwrap_or(name);
            libraries.entry(name.to_owned()).or_default().push(file.into());
        }
        Command {
            root: sources.next().filter(|_| sources.next().is_none()).map(PathBuf::from),
            is_library: values("--crate-type").iter().any(|kind| kind.contains("lib")),
            libraries,
        }
    }
}
