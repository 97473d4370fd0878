//! A run being watched.

use std::collections::VecDeque;

use odek_core::Header;
use odek_runtime::{Event, EventKind, Watcher};
use tokio::task::JoinHandle;

use crate::{DisplaySettings, ServiceError};

pub struct Attached {
    pub header: Header,
    pub display: DisplaySettings,
    watcher: Watcher,
    /// Those that write the run elsewhere, each with what its failure means.
    writers: Vec<(&'static str, JoinHandle<Result<(), ServiceError>>)>,
    held: VecDeque<Event>,
}

impl Attached {
    pub(crate) fn new(header: Header, display: DisplaySettings, watcher: Watcher) -> Self {
        Self { header, display, watcher, writers: Vec::new(), held: VecDeque::new() }
    }

    /// The writer goes on when this is dropped.
    pub(crate) fn write_with(
        &mut self,
        if_failed: &'static str,
        writing: impl Future<Output = Result<(), ServiceError>> + Send + 'static,
    ) {
        let logged = async { writing.await.inspect_err(|error| tracing::error!("{error}")) };
        self.writers.push((if_failed, tokio::spawn(logged)));
    }

    /// The next event. By the time of the last, each writer is done or its fault has been told.
    pub async fn next(&mut self) -> Result<Option<Event>, ServiceError> {
        let Some(event) = self.watcher.next().await? else { return Ok(self.held.pop_front()) };
        if matches!(event.kind, EventKind::Ended { .. }) {
            for (if_failed, writer) in self.writers.drain(..) {
                let notice =
                    writer.await?.err().map(|error| EventKind::Notice(format!("{if_failed}: {error}")));
                self.held.extend(notice.map(|kind| Event { seq: 0, at: event.at, kind }));
            }
        }
        self.held.push_back(event);
        Ok(self.held.pop_front())
    }
}
