//! `odek run --deliver`: a run's answer, sent to the owner's chat through the outbox.

use std::sync::Arc;

use odek_core::{Header, Status, preview};
use odek_runtime::{EventKind, Watcher};
use odek_schedule::{Destination, Scheduler};

use crate::ServiceError;

const TASK_CHARACTERS: usize = 60;

pub(crate) async fn deliver(
    scheduler: Arc<Scheduler>,
    mut watcher: Watcher,
    to: Destination,
    header: Header,
) -> Result<(), ServiceError> {
    let (mut task, mut is_tainted) = (header.task, header.tainted);
    while let Some(event) = watcher.next().await? {
        match event.kind {
            EventKind::Recorded(odek_core::Record::Session(header)) => task = header.task,
            EventKind::ToolStarted(_, intent) => is_tainted |= intent.taints,
            // Whoever cancels a run is there, and knows.
            EventKind::Ended { end, .. } if end.status != Status::Cancelled => {
                let name = preview(&task, TASK_CHARACTERS);
                let failure = end.error.map(|error| format!("{name} failed: {error}\n")).unwrap_or_default();
                scheduler.post(&name, to.clone(), failure + &end.text, is_tainted).await?;
            }
            _ => {}
        }
    }
    Ok(())
}
