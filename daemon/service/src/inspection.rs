//! The settings in force and the ends of the logs, with no secret in either.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use odek_policy::Redactor;
use odek_settings::{Section, is_secret_name};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Caller, Service, ServiceError, settings};

const HIDDEN: &str = "[hidden]";
/// Whatever is under these keys is passed on to a program or a server, and may be a password by any name.
const OPAQUE_KEYS: &[&str] = &["env", "headers", "sandbox_env", "args"];
const MOST_LOG_BYTES: u64 = 512 << 10;

#[derive(Deserialize)]
#[serde(transparent)]
struct Whole(Value);

impl Section for Whole {}

impl Service {
    /// The files and flags laid over each other, the `ODEK_*` variables, and what is wrong with them.
    pub fn effective_settings(&self, caller: Caller) -> Result<Value, ServiceError> {
        let directory = caller.directory.clone();
        let mut sources = self.sources(caller, &directory)?;
        let fault = settings::check(&mut sources, self.surfaces).err().map(|error| error.to_string());
        let warnings: Vec<_> = fault.into_iter().chain(sources.warnings()).collect();
        let Whole(settings) = sources.read()?;
        let variables: Value =
            sources.environment().iter().filter(|(name, _)| name.starts_with("ODEK_")).collect();
        let mut shown = json!({"settings": settings, "variables": variables, "warnings": warnings});
        hide(&mut shown, false, &Redactor::of(sources.secrets()));
        Ok(shown)
    }

    /// A log that does not exist yet is empty.
    pub async fn log_tail(
        &self,
        caller: Caller,
        path: PathBuf,
        most: usize,
    ) -> Result<Vec<String>, ServiceError> {
        let sources = self.sources(caller, self.home.path());
        let redactor = Redactor::of(sources.iter().flat_map(|sources| sources.secrets()).collect());
        let read = move || {
            let text = end_of(&path).unwrap_or_default();
            let lines: Vec<_> = redactor.redact(&text).lines().map(str::to_owned).collect();
            lines[lines.len().saturating_sub(most)..].to_vec()
        };
        Ok(tokio::task::spawn_blocking(read).await?)
    }
}

/// Whole lines only: the rest of a secret that is cut in two would not be recognised.
fn end_of(path: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MOST_LOG_BYTES)))?;
    file.take(MOST_LOG_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(if start == 0 { &text } else { text.split_once('\n').map_or("", |(_, rest)| rest) }.to_owned())
}

fn hide(node: &mut Value, is_secret: bool, redactor: &Redactor) {
    match node {
        Value::String(text) if is_secret && !text.is_empty() => *text = HIDDEN.into(),
        Value::String(text) => {
            *text = redactor.redact(&plain_address(text).unwrap_or(text.clone())).into_owned()
        }
        Value::Array(items) => items.iter_mut().for_each(|item| hide(item, is_secret, redactor)),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| {
            let is_named = is_secret_name(key) && !value.is_object();
            hide(value, is_secret || is_named || OPAQUE_KEYS.contains(&key.as_str()), redactor)
        }),
        _ => {}
    }
}

/// An address without its user, and without a path or query long enough to be a password.
fn plain_address(text: &str) -> Option<String> {
    const LONGEST_PLAIN_PATH: usize = 12;
    let (scheme, rest) = text.split_once("://").filter(|_| !text.contains(' '))?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let is_plain = path.len() <= LONGEST_PLAIN_PATH && !path.contains('?');
    let path = if is_plain { path.to_owned() } else { format!("/{HIDDEN}") };
    Some(format!("{scheme}://{}{path}", authority.rsplit('@').next()?))
}
