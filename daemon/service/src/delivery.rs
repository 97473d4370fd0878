//! `odek run --deliver`: a run's answer, sent to the owner's chat through the outbox.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use odek_core::{Header, Status, preview};
use odek_runtime::{EventKind, Watcher};
use odek_schedule::Destination;

use crate::{Service, ServiceError};

/// It has a file for each session whose answer is still owed, so that a resumed run delivers too.
const FOLDER: &str = "sessions/undelivered";
const TASK_CHARACTERS: usize = 60;

impl Service {
    fn debt(&self, id: &str) -> PathBuf {
        self.home.path().join(FOLDER).join(id)
    }

    pub(crate) fn owes_delivery(&self, id: &str) -> bool {
        self.debt(id).exists()
    }

    pub(crate) fn forget_delivery(&self, id: &str) {
        let _ = fs::remove_file(self.debt(id));
    }

    pub(crate) fn owners_chat(&self, header: &Header) -> Result<Destination, ServiceError> {
        let chat = Destination::Telegram { chat_id: None, topic: None, profile: None };
        Ok(self.scheduler.reachable(&chat, header.profile.as_deref())?)
    }

    /// Notes the debt at once. The future pays it when the run has ended.
    pub(crate) fn deliver(
        &self,
        mut watcher: Watcher,
        to: Destination,
        header: Header,
    ) -> impl Future<Output = Result<(), ServiceError>> + use<> {
        let (scheduler, stopping, debt) =
            (Arc::clone(&self.scheduler), self.runtime.stopping().clone(), self.debt(&header.id));
        fs::create_dir_all(self.home.path().join(FOLDER))
            .and_then(|()| fs::write(&debt, ""))
            .unwrap_or_else(|error| tracing::warn!("{error}"));
        let (mut task, mut is_tainted) = (header.task, header.tainted);
        async move {
            while let Some(event) = watcher.next().await? {
                match event.kind {
                    EventKind::Recorded(odek_core::Record::Session(header)) => task = header.task,
                    EventKind::Recorded(record) => is_tainted |= record.taints(),
                    EventKind::ToolStarted(_, intent) => is_tainted |= intent.taints,
                    EventKind::Ended { end, .. } if end.status != Status::Cancelled => {
                        let name = preview(&task, TASK_CHARACTERS);
                        let failure =
                            end.error.map(|error| format!("{name} failed: {error}\n")).unwrap_or_default();
                        scheduler.post(&name, to.clone(), failure + &end.text, is_tainted).await?;
                    }
                    EventKind::Ended { .. } if stopping.is_cancelled() => return Ok(()),
                    // Whoever cancels a run is there, and knows.
                    _ => {}
                }
            }
            let _ = fs::remove_file(debt);
            Ok(())
        }
    }
}
