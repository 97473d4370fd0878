//! What can follow an `@`: the workspace's files, and `sess:ID` for another conversation.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use odek_core::{Attachment, Message, UserMessage};
use odek_store::StoreError;

use crate::{Service, ServiceError};

const SESSION_MARK: &str = "@sess:";
const MOST_SESSIONS: usize = 5;
const MOST_SESSION_BYTES: usize = 64 << 10;
const MOST_VISITED: usize = 20_000;
const BULKY_FOLDERS: &[&str] = &["node_modules", "target", "__pycache__"];

impl Service {
    /// The paths that hold `part`, whatever the case, nearest first. Links and hidden files are left out.
    pub async fn files_like(
        &self,
        workspace: PathBuf,
        part: &str,
        most: usize,
    ) -> Result<Vec<String>, ServiceError> {
        let part = part.to_lowercase();
        let find = move || {
            // A mention ends at white space.
            let fits =
                |path: &String| path.to_lowercase().contains(&part) && !path.contains(char::is_whitespace);
            files_in(&workspace).into_iter().filter(fits).take(most).collect()
        };
        Ok(tokio::task::spawn_blocking(find).await?)
    }

    /// A mention that names no session is just a word.
    pub(crate) async fn attach_sessions(&self, message: &mut UserMessage) -> Result<(), ServiceError> {
        let is_in_id = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let ids =
            message.text.split(SESSION_MARK).skip(1).filter_map(|rest| rest.split(|c| !is_in_id(c)).next());
        for id in ids.take(MOST_SESSIONS) {
            let session = match self.store.load(id).await {
                Err(StoreError::NoSession(_)) => continue,
                loaded => loaded?.session,
            };
            let said: String = session.messages().iter().filter_map(spoken).collect();
            let end = &said[said.ceil_char_boundary(said.len().saturating_sub(MOST_SESSION_BYTES))..];
            let name = format!("session {id}");
            let text = if session.is_tainted { odek_policy::fence(&name, end) } else { end.to_owned() };
            message.tainted |= session.is_tainted;
            message.attachments.push(Attachment { name, text });
        }
        Ok(())
    }
}

fn spoken(message: &Message) -> Option<String> {
    match message {
        Message::User(said) => Some(format!("User: {}\n\n", said.text)),
        Message::Assistant(reply) if !reply.text().is_empty() => {
            Some(format!("Assistant: {}\n\n", reply.text()))
        }
        _ => None,
    }
}

fn files_in(root: &Path) -> Vec<String> {
    let (mut folders, mut files, mut room) = (VecDeque::from([String::new()]), Vec::new(), MOST_VISITED);
    while let Some(folder) = folders.pop_front() {
        let mut entries: Vec<_> =
            root.join(&folder).read_dir().into_iter().flatten().flatten().take(room).collect();
        room -= entries.len();
        entries.sort_by_key(std::fs::DirEntry::file_name);
        for entry in entries {
            let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type()) else { continue };
            match name.starts_with('.') || BULKY_FOLDERS.contains(&name.as_str()) {
                false if kind.is_dir() => folders.push_back(format!("{folder}{name}/")),
                false if kind.is_file() => files.push(format!("{folder}{name}")),
                _ => {}
            }
        }
    }
    files
}
