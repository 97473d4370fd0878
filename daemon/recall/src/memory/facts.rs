//! `user.md` and `env.md`: a fact a line. A change touches one line, so the user's own layout stays.

use std::path::PathBuf;

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{Entry, Kind, Memory};
use crate::{RecallError, files};

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, strum::IntoStaticStr, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Target {
    #[default]
    User,
    Env,
}

impl Target {
    pub(super) const ALL: [Self; 2] = [Self::User, Self::Env];

    fn file(self) -> &'static str {
        match self {
            Self::User => "user.md",
            Self::Env => "env.md",
        }
    }

    pub(super) fn of(fact: &Entry) -> Self {
        fact.class.as_deref().and_then(|name| name.parse().ok()).unwrap_or_default()
    }
}

impl Memory {
    pub(super) fn facts_path(&self, target: Target) -> PathBuf {
        self.folder.join(target.file())
    }

    fn limit(&self, target: Target) -> usize {
        if target == Target::User { self.settings.facts_limit_user } else { self.settings.facts_limit_env }
    }

    pub(super) fn facts(&self, target: Target) -> Result<Vec<Entry>, RecallError> {
        let (text, name) = (files::read(&self.facts_path(target))?, <&str>::from(target));
        let fact = |line: &str| Entry {
            id: format!("{name}-{}", hex::encode(&Sha256::digest(line)[..4])),
            kind: Kind::Fact,
            class: Some(name.into()),
            text: line.into(),
            chat: self.circle.chat.clone(),
            ..Entry::default()
        };

        Ok(text.lines().map(str::trim).filter(|line| !["", "§"].contains(line)).map(fact).collect())
    }

    /// A line that stands twice is one fact.
    pub(super) fn all_facts(&self) -> Result<Vec<Entry>, RecallError> {
        let (mut all, mut seen) = (
            [self.facts(Target::User)?, self.facts(Target::Env)?].concat(),
            std::collections::HashSet::new(),
        );
        all.retain(|fact| seen.insert(fact.id.clone()));
        Ok(all)
    }

    /// Puts `new` in the place of the line `old`, or at the end.
    pub(super) fn edit_facts(
        &self,
        target: Target,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<(), RecallError> {
        let (path, new) = (self.facts_path(target), new.map(|new| self.redactor.redact(new)));
        let before = files::read(&path)?;
        let mut new =
            new.as_deref().filter(|new| Some(*new) == old || before.lines().all(|line| line.trim() != *new));
        let kept: Vec<_> = before
            .lines()
            .filter_map(|line| if Some(line.trim()) == old { new.take() } else { Some(line) })
            .collect();
        let after: String = kept.into_iter().chain(new).flat_map(|line| [line, "\n"]).collect();
        let (wanted, most) = (after.chars().count(), self.limit(target));
        if wanted > most && wanted > before.chars().count() {
            return Err(RecallError::Full { file: target.file(), wanted, most });
        }
        files::write(&path, &after)
    }

    /// For a prompt. What is over the limit is left to the search.
    pub(super) fn facts_shown(&self, warnings: &mut Vec<String>) -> String {
        let mut shown = String::new();
        for (target, title) in Target::ALL.into_iter().zip(["People", "Surroundings"]) {
            let facts =
                self.facts(target).inspect_err(|error| warnings.push(error.to_string())).unwrap_or_default();
            let mut room = Some(self.limit(target));
            let fitting = facts.iter().take_while(|fact| {
                room = room.and_then(|room| room.checked_sub(fact.text.chars().count() + 1));
                room.is_some()
            });
            let lines: String = fitting.flat_map(|fact| [&*fact.text, "\n"]).collect();
            shown.extend((!lines.is_empty()).then(|| format!("{title}:\n{lines}")));
            warnings.extend(room.is_none().then(|| {
                format!(
                    "{} is over {} characters, so its end is recalled only where it fits a message",
                    self.facts_path(target).display(),
                    self.limit(target)
                )
            }));
        }
        self.redactor.redact(&shown).into_owned()
    }
}
