use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot {action} {}: {source}{}", path.display(), advice(source))]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("there is no session `{0}`; `odek session list` shows the saved ones")]
    NoSession(String),
    #[error("cannot open {}: a newer odek wrote it, in format {found}; upgrade odek", path.display())]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("a fork can have at most {0} ancestors; export this one as a fixture and import that")]
    TooManyForks(usize),
    #[error("cannot use the session index: {0}")]
    Index(String),
}

fn advice(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "; free some disk space and try again",
        _ => "",
    }
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        Self::Index(error.to_string())
    }
}

pub(crate) trait Doing<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, StoreError>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, StoreError> {
        self.map_err(|source| StoreError::Io { action, path: path.to_owned(), source })
    }
}
