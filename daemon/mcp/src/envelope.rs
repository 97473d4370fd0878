//! `odek.tool-result/v1`: a text with references to files, which are verified and described but never shown.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

const ENVELOPE: &str = "odek.tool-result/v1";
const REFERENCE: &str = "odek.artifact-ref/v1";
const MOST_ARTIFACTS: usize = 64;
const MOST_MIB: u64 = 64;

/// Each completes "The server's result was refused: ".
#[derive(Debug, thiserror::Error)]
pub(crate) enum EnvelopeError {
    #[error("it is not a valid {ENVELOPE}: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it has more than {MOST_ARTIFACTS} artifacts")]
    TooMany,
    #[error("the artifact `{id}` {fault}")]
    Artifact { id: String, fault: Fault },
    #[error("its check was interrupted")]
    Interrupted(#[from] tokio::task::JoinError),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("is not an {REFERENCE}")]
    Schema,
    /// Also for a missing file, or a server could learn what exists elsewhere.
    #[error("is not a file:// address of a file under the server's `artifact_roots`")]
    Outside,
    #[error("is larger than {MOST_MIB} MiB")]
    TooLarge,
    #[error("does not match its `{0}`")]
    Mismatch(&'static str),
    #[error("cannot be read: {0}")]
    Unreadable(#[from] io::Error),
}

#[derive(Deserialize)]
struct Envelope {
    text: Option<String>,
    artifacts: Option<Vec<Artifact>>,
}

#[derive(Deserialize)]
struct Artifact {
    schema: String,
    id: String,
    uri: String,
    media_type: String,
    sha256: Option<String>,
    size_bytes: Option<u64>,
    summary: Option<String>,
}

/// The texts of one result, with each envelope among them put into words.
pub(crate) async fn unwrap_all(texts: Vec<String>, roots: &[PathBuf]) -> Result<Vec<String>, EnvelopeError> {
    let (mut unwrapped, mut count) = (Vec::new(), 0);
    for text in texts {
        let Some(Envelope { text, artifacts }) = parse(&text)? else {
            unwrapped.push(text);
            continue;
        };
        let (artifacts, roots) = (artifacts.unwrap_or_default(), roots.to_vec());
        count += artifacts.len();
        if count > MOST_ARTIFACTS {
            return Err(EnvelopeError::TooMany);
        }
        let describe =
            move || artifacts.into_iter().map(|it| it.describe(&roots)).collect::<Result<Vec<_>, _>>();
        unwrapped.extend(text.into_iter().chain(tokio::task::spawn_blocking(describe).await??));
    }
    Ok(unwrapped)
}

fn parse(text: &str) -> serde_json::Result<Option<Envelope>> {
    let value = serde_json::from_str::<Value>(text).ok().filter(|value| value["schema"] == ENVELOPE);
    value.map(serde_json::from_value).transpose()
}

impl Artifact {
    fn describe(self, roots: &[PathBuf]) -> Result<String, EnvelopeError> {
        let size =
            self.verify(roots).map_err(|fault| EnvelopeError::Artifact { id: self.id.clone(), fault })?;
        let summary = self.summary.map(|summary| format!(" {summary}")).unwrap_or_default();
        Ok(format!("[Artifact {}: {}, {size} bytes]{summary}", self.id, self.media_type))
    }

    /// Returns the file's size.
    fn verify(&self, roots: &[PathBuf]) -> Result<u64, Fault> {
        if self.schema != REFERENCE {
            return Err(Fault::Schema);
        }
        let path = file_under(&self.uri, roots).ok_or(Fault::Outside)?;
        let size = path.metadata()?.len();
        match (self.size_bytes, &self.sha256) {
            _ if size > MOST_MIB << 20 => Err(Fault::TooLarge),
            (Some(claimed), _) if claimed != size => Err(Fault::Mismatch("size_bytes")),
            (_, Some(claimed)) if !claimed.eq_ignore_ascii_case(&digest(&path, size)?) => {
                Err(Fault::Mismatch("sha256"))
            }
            _ => Ok(size),
        }
    }
}

/// Links are resolved first, so that none leads out of a root.
fn file_under(uri: &str, roots: &[PathBuf]) -> Option<PathBuf> {
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
    let path = url.to_file_path().ok()?.canonicalize().ok()?;
    let is_inside =
        roots.iter().filter_map(|root| root.canonicalize().ok()).any(|root| path.starts_with(root));
    (is_inside && path.is_file()).then_some(path)
}

fn digest(path: &Path, size: u64) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(path)?.take(size), &mut hasher)?;
    Ok(hex::encode(hasher.finalize()))
}
