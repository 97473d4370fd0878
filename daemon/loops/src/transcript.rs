//! What a loop needs to know of one of its sessions, read from the journal.

use odek_core::{End, Header, Limit, Record, Status};
use odek_store::{Store, StoreError};
use serde_json::Value;

use crate::Spent;

/// It stops at the first answer, so nothing that is said in the session afterwards changes it.
#[derive(Default)]
pub(crate) struct Transcript {
    pub header: Header,
    pub messages: usize,
    /// Whether a later run was given another system prompt than the first.
    pub was_reprompted: bool,
    /// Absent while it runs, or if the daemon died under it.
    pub end: Option<End>,
    /// The limit that ended the last run.
    pub reached: Option<Limit>,
    pub spent: Spent,
}

impl Transcript {
    /// `None` if there is no such session.
    pub fn read(store: &Store, id: &str) -> Result<Option<Self>, StoreError> {
        let mut reader = match store.reader(id, 0) {
            Err(StoreError::NoSession(_)) => return Ok(None),
            opened => opened?,
        };
        let (mut read, mut prompt) = (Self::default(), None);
        while read.answer().is_none()
            && let Some(entry) = reader.next_before(u64::MAX)?
        {
            read.take(entry.record, &mut prompt);
        }
        Ok(Some(read))
    }

    fn take(&mut self, record: Record, first_prompt: &mut Option<Value>) {
        match record {
            Record::Session(header) => self.header = header,
            Record::Run(run) => {
                let prompt = &run.options["system"];
                self.was_reprompted |= first_prompt.get_or_insert_with(|| prompt.clone()) != prompt;
                (self.end, self.reached) = (None, None);
            }
            Record::User(_) => self.messages += 1,
            Record::Spent(spend) => self.spent.add(Spent {
                input_tokens: spend.usage.input,
                output_tokens: spend.usage.output,
                cost_usd: spend.cost_usd.unwrap_or(0.0),
            }),
            Record::Exceeded { gauge, .. } => self.reached = Some(gauge.limit),
            Record::End(end) => self.end = Some(end),
            _ => {}
        }
    }

    pub fn status(&self) -> Option<Status> {
        self.end.as_ref().map(|end| end.status)
    }

    pub fn answer(&self) -> Option<&str> {
        self.end.as_ref().filter(|end| end.status == Status::Ok).map(|end| end.text.as_str())
    }

    /// Why there is no answer.
    pub fn failure(&self) -> String {
        self.end.as_ref().and_then(|end| end.error.clone()).unwrap_or("its run has not ended".into())
    }
}
