//! Why a request failed, in words that say what to do about it.

use std::io;
use std::path::{Path, PathBuf};

use crate::audio::AudioError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("invalid request: {0}")]
    Request(String),
    #[error(
        "this model's maximum context length is {window} tokens, and the prompt needs at least {needed}; shorten it or start a new session"
    )]
    TooLong { window: usize, needed: usize },
    #[error("{0:?} is neither a Hugging Face repository (owner/name) nor the absolute path of a GGUF file")]
    ModelName(String),
    #[error(
        "{hub} has no repository {repository} that you may read; check the name, and set HF_TOKEN if it is private"
    )]
    NotFound { hub: String, repository: String },
    #[error(
        "{hub} refuses access to {repository}; if it is gated, accept its terms on its page and set HF_TOKEN"
    )]
    Gated { hub: String, repository: String },
    #[error(
        "cannot download {what} from {hub}: {cause}; check the network and run again, which resumes the download"
    )]
    Network { what: String, hub: String, cause: String },
    #[error("{0} does not match the hub's checksum and was deleted; run again to download it anew")]
    Checksum(String),
    #[error(
        "{0:?} is neither a Whisper size such as base, a Hugging Face repository (owner/name) nor a folder's path; correct `transcription.model`"
    )]
    SpeechModelName(String),
    #[error(
        "the model knows no language {0:?}; set `transcription.language` to a code such as en, or remove it"
    )]
    Language(String),
    #[error(transparent)]
    Audio(#[from] AudioError),
    #[error("cannot use this model: {0}")]
    Unsupported(String),
    #[error("{file} is damaged or is not a model file: {cause}; delete it and download it again")]
    Damaged { file: String, cause: String },
    #[error(
        "not enough disk space in {folder}: the model needs {} MB while it is prepared and {} MB are free",
        .needed.div_ceil(1_000_000),
        .free / 1_000_000
    )]
    NoRoom { folder: PathBuf, needed: u64, free: u64 },
    #[error("cannot {action} {path}: {source}")]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error("the local model failed: {0}")]
    Inference(String),
    #[error("the request was cancelled")]
    Cancelled,
}

impl Error {
    /// For `map_err` on a file operation.
    pub fn file(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::File { action, path: path.to_owned(), source }
    }

    pub fn damaged(file: impl ToString, cause: impl ToString) -> Self {
        // candle appends a backtrace to its messages when RUST_BACKTRACE is set.
        let cause = cause.to_string().lines().next().unwrap_or_default().to_owned();
        Self::Damaged { file: file.to_string(), cause }
    }

    pub fn code(&self) -> &'static str {
        use io::ErrorKind::{NotFound, QuotaExceeded, StorageFull};
        match self {
            Self::Request(_) | Self::Language(_) => "invalid_request",
            Self::Audio(_) => "invalid_audio",
            Self::TooLong { .. } => "context_length_exceeded",
            Self::ModelName(_) | Self::SpeechModelName(_) | Self::NotFound { .. } => "model_not_found",
            Self::Gated { .. } => "model_gated",
            Self::Network { .. } => "download_failed",
            Self::Checksum(_) | Self::Damaged { .. } => "model_damaged",
            Self::Unsupported(_) => "model_unsupported",
            Self::NoRoom { .. } => "disk_full",
            Self::File { source, .. } => match source.kind() {
                StorageFull | QuotaExceeded => "disk_full",
                NotFound => "model_not_found",
                _ => "file_error",
            },
            Self::Inference(_) => "inference_failed",
            Self::Cancelled => "cancelled",
        }
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Inference(error.to_string())
    }
}
