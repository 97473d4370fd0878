//! What is remembered, with where it came from. Each entry is a Markdown file with front matter.

use std::path::{Path, PathBuf};

use chrono::{SubsecRound, Utc};
use odek_core::Time;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{ENTRIES, Memory};
use crate::{RecallError, files, front_matter};

const VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    /// A line of a facts file, or one that waits to become that.
    Fact,
    /// The summary of a session, or of the part of it that was compacted.
    Episode,
    /// One thing that extended memory has taken from a message.
    #[default]
    Atom,
    /// What a model has concluded about the user.
    Trait,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    #[default]
    UserSaid,
    UserApproved,
    /// A model's words, in a session that had read no outside content.
    Inferred,
    /// A model's words, which outside content may have steered.
    Outside,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub id: String,
    pub kind: Kind,
    /// For a fact its file, `user` or `env`; for an atom its type, such as `goal`.
    #[serde(rename = "type")]
    pub class: Option<String>,
    pub text: String,
    pub source: Source,
    /// Nothing recalls it until the user has promoted it.
    pub waits: bool,
    pub session: Option<String>,
    pub turn: Option<u32>,
    /// In a group, who said it.
    pub speaker: Option<String>,
    pub created: Option<Time>,
    pub confidence: Option<f64>,
    /// It is never evicted.
    pub pin: bool,
    /// Part of the fact that it is to take the place of.
    pub replaces: Option<String>,
    pub related: Vec<String>,
    /// Whose memory it is in, unless the owner's.
    pub chat: Option<String>,
    /// Why its file cannot be read.
    pub fault: Option<String>,
}

impl Entry {
    pub(super) fn new(kind: Kind, text: String) -> Self {
        let id = format!("{}-{:08x}", <&str>::from(kind), fastrand::u32(..));
        Self { id, kind, text, created: Some(Utc::now().trunc_subsecs(3)), ..Self::default() }
    }

    /// Such as `goal, 2030-01-31`.
    pub(super) fn label(&self) -> String {
        let date = self.created.map(|time| format!(", {}", time.date_naive())).unwrap_or_default();
        let speaker = self.speaker.iter().map(|name| format!(", said by {name}")).collect::<String>();
        format!("{}{date}{speaker}", self.class.as_deref().unwrap_or(self.kind.into()))
    }

    /// Outside a group, all is the one speaker's. A name can be copied, so the number that ends it decides.
    pub(super) fn is_of(&self, speaker: Option<&str>) -> bool {
        let own = self.speaker.as_deref().or(self.text.split_once(" said: ").map(|(name, _)| name));
        speaker
            .is_none_or(|speaker| own.is_some_and(|own| own.rsplit('#').next() == speaker.rsplit('#').next()))
    }

    pub(super) fn days_old(&self) -> f64 {
        self.created.map_or(0.0, |time| (Utc::now() - time).as_seconds_f64() / 86_400.0)
    }
}

fn read(path: &Path) -> Result<Entry, String> {
    let text = files::read(path).map_err(|error| error.to_string())?;
    let (fields, body) = front_matter::parse(&text)?;
    if fields["version"].as_u64().is_some_and(|version| version > VERSION.into()) {
        return Err("a newer odek wrote it; upgrade odek".into());
    }
    let entry = Option::<Entry>::deserialize(fields).map_err(|error| error.to_string())?;
    Ok(Entry { text: body.trim().into(), ..entry.unwrap_or_default() })
}

impl Memory {
    pub(super) fn entry_path(&self, id: &str) -> PathBuf {
        self.folder.join(ENTRIES).join(format!("{}.md", id.replace('/', "_")))
    }

    /// An id begins with its kind.
    pub(super) fn entry_paths(&self, kind: Option<Kind>) -> impl Iterator<Item = PathBuf> + use<> {
        let is_wanted = move |path: &PathBuf| {
            path.extension().is_some_and(|ending| ending == "md")
                && files::stem(path).starts_with(kind.map_or("", <&str>::from))
        };
        files::children(&self.folder.join(ENTRIES)).into_iter().filter(is_wanted)
    }

    /// One that cannot be read waits, with its fault.
    fn entry_at(&self, path: &Path) -> Entry {
        let entry =
            read(path).unwrap_or_else(|fault| Entry { waits: true, fault: Some(fault), ..Entry::default() });
        Entry { id: files::stem(path), chat: self.circle.chat.clone(), ..entry }
    }

    pub(super) fn entry(&self, id: &str) -> Option<Entry> {
        Some(self.entry_path(id)).filter(|path| path.exists()).map(|path| self.entry_at(&path))
    }

    /// Oldest first.
    pub(super) fn entries(&self, kind: Option<Kind>) -> Vec<Entry> {
        let mut entries: Vec<_> = self.entry_paths(kind).map(|path| self.entry_at(&path)).collect();
        entries.sort_by_key(|entry| entry.created);
        entries
    }

    pub(super) fn store(&self, entry: &Entry) -> Result<(), RecallError> {
        if let Some(fault) = &entry.fault {
            return Err(RecallError::Refused(format!("cannot change {}: {fault}", entry.id)));
        }
        let mut fields = json!(entry);
        fields["version"] = VERSION.into();
        ["id", "text", "chat"].into_iter().for_each(|key| fields[key] = json!(null));
        files::write(
            &self.entry_path(&entry.id),
            &front_matter::join(&fields, &self.redactor.redact(&entry.text)),
        )
    }

    pub(super) fn discard(&self, id: &str) -> Result<(), RecallError> {
        files::remove(&self.entry_path(id))
    }
}
