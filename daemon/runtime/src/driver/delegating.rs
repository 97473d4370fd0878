//! Keeps the journal up to date on a run's children, and ends them with it.

use std::sync::atomic::Ordering;

use odek_core::Record;
use odek_store::StoreError;

use super::Driver;

const STILL_RUNNING: &str = "You have not read all sub-agents' reports, and those still running would end with your answer. Wait for them, or stop them.";

impl Driver {
    pub(super) fn note_children(&mut self) -> Result<(), StoreError> {
        let records = self.purse.lineage.take_records();
        if records.is_empty() { Ok(()) } else { self.journal.append(records) }
    }

    /// Says whether the model has been sent back to them, which it is once.
    pub(super) fn remind_of_children(&mut self) -> Result<bool, StoreError> {
        let lineage = &self.purse.lineage;
        if !lineage.has_unread.load(Ordering::Relaxed) || !lineage.children.close() {
            return Ok(false);
        }
        self.journal.append([Record::Hint(STILL_RUNNING.into())]).map(|()| true)
    }

    pub(super) async fn end_children(&mut self) -> Result<(), StoreError> {
        let lineage = &self.purse.lineage;
        lineage.stop.cancel();
        lineage.children.close();
        lineage.children.wait().await;
        self.note_children()
    }
}
