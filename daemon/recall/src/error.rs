use std::io;
use std::path::{Path, PathBuf};

use odek_settings::text::TextError;

#[derive(Debug, thiserror::Error)]
pub enum RecallError {
    #[error("cannot {action} {}: {source}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error("cannot read {}: {source}", path.display())]
    Text { path: PathBuf, source: TextError },
    #[error("cannot use the search index: {0}")]
    Index(#[from] rusqlite::Error),
    #[error(transparent)]
    Store(#[from] odek_store::StoreError),
    #[error(transparent)]
    Embedding(#[from] odek_models::EmbeddingError),
    #[error("a task of the daemon failed: {0}")]
    Task(#[from] tokio::task::JoinError),
    #[error("nothing remembered matches `{0}`; `odek memory list --all` shows what there is")]
    NoEntry(String),
    #[error("`{text}` matches more than one, so nothing was changed; name one of:\n{}", matches.join("\n"))]
    Ambiguous { text: String, matches: Vec<String> },
    #[error("{file} would have {wanted} characters and may have {most}; replace or remove a fact first")]
    Full { file: &'static str, wanted: usize, most: usize },
    #[error("there is no skill `{0}`; `odek skill list` shows them")]
    NoSkill(String),
    #[error("cannot use the skill `{name}`: {why}")]
    Skill { name: String, why: String },
    #[error("{} is not in the knowledge base; `odek knowledge list` shows what is", .0.display())]
    NotAdded(PathBuf),
    #[error("{0}")]
    Refused(String),
}

impl RecallError {
    pub(crate) fn file(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::File { action, path: path.to_owned(), source }
    }
}
