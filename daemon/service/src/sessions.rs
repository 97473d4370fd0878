//! Listing, showing, trimming and deleting sessions.

use chrono::{TimeDelta, Utc};
use odek_core::{Message, Record, Time};
use odek_runtime::RunError;
use odek_store::{Loaded, StoreError, Summary};

use crate::{Service, ServiceError};

const TITLE_CHARACTERS: usize = 200;

pub struct Listed {
    pub summary: Summary,
    pub task: String,
    /// `running`, `waiting`, `parked`, `interrupted`, or how the last run ended.
    pub status: &'static str,
}

#[derive(Default)]
pub struct Cleaned {
    pub deleted: u32,
    pub running: u32,
}

impl Service {
    pub async fn sessions(&self, limit: usize) -> Result<Vec<Summary>, ServiceError> {
        Ok(self.store.newest_saved(limit).await?)
    }

    /// `None` if the session's journal was removed by hand.
    pub fn describe(&self, summary: Summary) -> Option<Listed> {
        let task = match self.store.header(&summary.id) {
            Ok(header) => std::fs::read_to_string(self.store.title_of(&summary.id))
                .ok()
                .filter(|title| !title.is_empty())
                .unwrap_or(header.task),
            Err(StoreError::NoSession(_)) => return None,
            Err(error) => format!("({error})"),
        };
        let run = self.runtime.run_of(&summary.id);
        let unended = match run {
            Some(run) if run.is_asking() => "waiting",
            Some(run) if run.is_parked() => "parked",
            Some(_) => "running",
            None => "interrupted",
        };
        Some(Listed { task, status: summary.status.map_or(unended, Into::into), summary })
    }

    pub async fn show(&self, id: Option<String>) -> Result<Loaded, ServiceError> {
        Ok(self.store.load_whole(&self.named_or_newest(id).await?).await?)
    }

    /// Listings show the title in place of the first message. An empty one takes it away.
    pub fn rename(&self, id: &str, title: &str) -> Result<(), ServiceError> {
        let path = self.store.header(id).map(|_| self.store.title_of(id))?;
        let title = odek_core::preview(&odek_policy::Redactor::default().redact(title), TITLE_CHARACTERS);
        std::fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| std::fs::write(&path, title))
            .map_err(|source| ServiceError::Write { path, source })
    }

    pub async fn delete(&self, id: &str) -> Result<(), ServiceError> {
        let _claim = self.runtime.claim(id)?;
        self.runtime.abandon(id).await;
        self.store.delete(id).await?;
        let (recall, gone) = (std::sync::Arc::clone(self.runtime.recall()), id.to_owned());
        odek_recall::blocking(move || recall.drop_session(&gone)).await?;
        self.disown(id);
        self.forget_delivery(id);
        Ok(())
    }

    /// Leaves at most `keep` messages, the system prompt included, and says how many went.
    pub async fn trim(&self, id: &str, keep: usize) -> Result<usize, ServiceError> {
        if keep < 2 {
            return Err(ServiceError::TrimTooShort);
        }
        let _claim = self.runtime.claim(id)?;
        let Loaded { session, len, .. } = self.store.load(id).await?;
        let dropped = session.excess_over(keep - 1);
        if dropped == 0 {
            return Ok(0);
        }
        let removed = session.messages()[..dropped].iter().map(Message::count).sum();
        let mut open = self.store.extend(session, len)?;
        open.append([Record::Trim { dropped }])?;
        open.sync().await?;
        open.close();
        Ok(removed)
    }

    /// Deletes the sessions that have not been used for `days`.
    pub async fn cleanup(&self, days: u32) -> Result<Cleaned, ServiceError> {
        let cutoff = Utc::now().checked_sub_signed(TimeDelta::days(days.into())).unwrap_or(Time::MIN_UTC);
        let mut cleaned = Cleaned::default();
        for Summary { id, .. } in self.store.idle_since(cutoff).await? {
            match self.delete(&id).await {
                Ok(()) => cleaned.deleted += 1,
                Err(ServiceError::Run(RunError::Busy(_))) => cleaned.running += 1,
                Err(ServiceError::Run(RunError::Store(StoreError::NoSession(_)))) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(cleaned)
    }
}
