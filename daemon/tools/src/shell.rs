//! `shell`: runs a command.

use std::path::{Path, PathBuf};
use std::time::Duration;

use odek_core::{Action, Confinement, Wants};
use odek_exec::{Command, FileError, Finished, Omitted};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Context;
use crate::blocking::with_disk;
use crate::tool::Definition;

#[rustfmt::skip]
const NETWORK_SIGNS: &[&str] = &[
    "Network is unreachable", "network is unreachable", "Could not resolve", "name resolution", "Couldn't connect",
    "Connection refused", "ENETUNREACH", "EAI_AGAIN", "ENOTCACHED", "--offline", "No matching distribution",
];
#[rustfmt::skip]
const PATH_SIGNS: &[&str] = &[
    "Read-only file system", "Permission denied", "Operation not permitted", "Device or resource busy", "EROFS",
    "EACCES", "cross-device link",
];
const NETWORK_HINT: &str = "[The sandbox blocks the network and the host's ports. To ask for them, call again with `network: true`.]";
const PATH_HINT: &str = "[The sandbox may be the cause: commands can write only to the workspace and $TMPDIR, \
                         cannot see the rest of the home, and cannot change git's hooks or config. \
                         `read_paths` and `write_paths` ask for more.]";
const MAX_PATHS_CHECKED: usize = 8;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shell {
    command: String,
    /// A few words for the user
    description: Option<String>,
    timeout_seconds: Option<u64>,
    /// Ask for the network
    network: Option<bool>,
    /// Ask to read these outside paths
    read_paths: Option<Vec<PathBuf>>,
    /// Ask to write these
    write_paths: Option<Vec<PathBuf>>,
    /// Ask for these secret variables
    secrets: Option<Vec<String>>,
}

impl Definition for Shell {
    const NAME: &str = "shell";
    const DESCRIPTION: &str = "Run a bash command in the workspace and return its output. Each call is a new \
                               shell with no input or terminal.";
    const READ_ONLY: bool = false;

    fn action(self) -> Action {
        Action::Command(self.command)
    }

    fn wants(&self) -> Wants {
        Wants {
            network: self.network,
            read: self.read_paths.clone().unwrap_or_default(),
            write: self.write_paths.clone().unwrap_or_default(),
            secrets: self.secrets.clone().unwrap_or_default(),
            purpose: self.description.clone().unwrap_or_default(),
        }
    }

    async fn run(self, context: &Context) -> Result<String, String> {
        let timeout = self.timeout_seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs);
        let ran = context.executor.run(Command { script: self.command, timeout }).await;
        let Finished { ending, output: mut text, omitted, notes, .. } =
            ran.map_err(|error| error.to_string())?;
        if let Some(omitted) = omitted {
            add_line(&mut text, &gap(&omitted));
            add_line(&mut text, &omitted.tail);
        }
        let failure = ending.failure();
        let hint = if failure.is_some() { sandbox_hint(&text, context).await } else { None };
        for line in failure.iter().chain(&notes) {
            add_line(&mut text, &format!("[{line}]"));
        }
        if let Some(hint) = hint {
            add_line(&mut text, hint);
        }
        if text.trim().is_empty() {
            text = "(no output)".into();
        }
        if failure.is_none() && notes.is_empty() { Ok(text) } else { Err(text) }
    }
}

fn add_line(text: &mut String, line: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.push_str(line);
}

fn gap(omitted: &Omitted) -> String {
    let rest = match (&omitted.file, omitted.file_cut_at) {
        (Ok(file), None) => format!("The whole output is in {}", file.display()),
        (Ok(file), Some(size)) => format!("The first {} MiB are in {}", size >> 20, file.display()),
        (Err(reason), _) => format!("They could not be saved: {reason}"),
    };
    format!("[{} bytes omitted. {rest} ]", omitted.bytes)
}

async fn sandbox_hint(output: &str, context: &Context) -> Option<&'static str> {
    if context.executor.confinement().await != Confinement::Sandboxed {
        return None;
    }
    let shows = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
    if shows(NETWORK_SIGNS) && !context.has_network {
        return Some(NETWORK_HINT);
    }
    (shows(PATH_SIGNS) || misses_hidden_path(output, context).await).then_some(PATH_HINT)
}

/// With namespaces, a path outside the boundary just seems not to exist.
async fn misses_hidden_path(output: &str, context: &Context) -> bool {
    let complaints = output.lines().filter(|line| line.contains("No such file"));
    let words = complaints.flat_map(|line| line.split([' ', ':', '\'', '"', '`', '‘', '’']));
    let paths: Vec<_> =
        words.filter(|it| it.starts_with('/')).take(MAX_PATHS_CHECKED).map(String::from).collect();
    if paths.is_empty() {
        return false;
    }
    let found = with_disk(context, move |disk| {
        let is_hidden = |path: &String| matches!(disk.files.locate(Path::new(path)), Err(FileError::Hidden));
        paths.into_iter().find(is_hidden).ok_or_else(String::new)
    });
    found.await.is_ok()
}
