//! The files and voice notes that a user sends into a conversation.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use odek_exec::MEDIA_FOLDER;
use odek_models::SpeechSettings;
use odek_store::Store;

use crate::{Caller, Service, ServiceError};

const LIFE: Duration = Duration::from_hours(7 * 24);
const NAME_CHARACTERS: usize = 60;

impl Service {
    /// Puts a file where the session's tools can read it. Its oldest others go to keep within `quota` bytes.
    pub async fn keep_media(
        &self,
        session_id: &str,
        name: &str,
        content: bytes::Bytes,
        quota: u64,
    ) -> Result<PathBuf, ServiceError> {
        let folder = self.store.files_of(session_id).join(MEDIA_FOLDER);
        let path = folder.join(format!("{:04x}-{}", fastrand::u16(..), harmless(name)));
        tokio::task::spawn_blocking(move || {
            let mut room = quota.saturating_sub(content.len() as u64);
            for (_, size, path) in newest_first(&folder) {
                room = room.checked_sub(size).unwrap_or_else(|| fs::remove_file(path).map_or(0, |()| 0));
            }
            match fs::create_dir_all(&folder).and_then(|()| fs::write(&path, content)) {
                Ok(()) => Ok(path),
                Err(source) => Err(ServiceError::Write { path, source }),
            }
        })
        .await?
    }

    pub async fn transcribe(
        &self,
        caller: Caller,
        name: &str,
        audio: Vec<u8>,
    ) -> Result<String, ServiceError> {
        let mut providers = self.providers(caller)?;
        let speech: SpeechSettings = providers.sources.read()?;
        if !speech.is_on() {
            return Err(ServiceError::NoTranscription);
        }
        Ok(self.runtime.models().transcribe(providers.setting(), &speech, name, audio).await?)
    }
}

/// The sender chooses the name, and a model will type it into commands. The end is kept for its extension.
fn harmless(name: &str) -> String {
    let skipped = name.chars().count().saturating_sub(NAME_CHARACTERS);
    name.chars().skip(skipped).map(|c| if c.is_alphanumeric() || c == '.' { c } else { '_' }).collect()
}

fn newest_first(folder: &Path) -> Vec<(SystemTime, u64, PathBuf)> {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let (path, file) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?))).ok()?;
        Some((file.modified().ok()?, file.len(), path))
    };
    let mut files: Vec<_> = fs::read_dir(folder).into_iter().flatten().filter_map(describe).collect();
    files.sort_by(|a, b| b.cmp(a));
    files
}

/// Deletes the files that have had their time, and counts them. It blocks.
pub(crate) fn expire(store: &Store, session_ids: &[String], is_trial: bool) -> u32 {
    let files = session_ids.iter().flat_map(|id| newest_first(&store.files_of(id).join(MEDIA_FOLDER)));
    let old = files.filter(|(at, ..)| at.elapsed().is_ok_and(|age| age > LIFE));
    old.filter(|(.., path)| is_trial || fs::remove_file(path).is_ok()).count() as u32
}
