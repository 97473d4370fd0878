//! What goes into the audit log: every decision about a call, and every result.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use odek_core::{Header, Outcome, Record, Session, ToolCall, preview, program_of};
use odek_store::{Store, StoreError};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const PREVIEW_CHARACTERS: usize = 300;
/// Sealing syncs the disk three times, so it is shared between the records of this long.
const SEAL_DELAY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Trail {
    store: Store,
    is_seal_due: Arc<AtomicBool>,
}

impl Trail {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, is_seal_due: Arc::default() }
    }

    pub fn add(&self, fields: &Value) -> Result<(), StoreError> {
        self.store.audit().append(fields)?;
        if !self.is_seal_due.swap(true, Ordering::Relaxed) {
            tokio::spawn(self.clone().seal_soon());
        }
        Ok(())
    }

    async fn seal_soon(self) {
        tokio::time::sleep(SEAL_DELAY).await;
        self.is_seal_due.store(false, Ordering::Relaxed);
        tokio::task::spawn_blocking(move || {
            self.store.audit().seal().inspect_err(|error| tracing::error!("{error}"))
        });
    }

    /// Takes a record that `session` does not hold yet.
    pub(crate) fn follow(&self, session: &Session, record: &Record) -> Result<(), StoreError> {
        self.follow_call(&session.header, |id| session.open_calls().find(|call| call.id == id), record)
    }

    /// `find` gives the call that has an id.
    pub(crate) fn follow_call<'a>(
        &self,
        header: &Header,
        find: impl FnOnce(&str) -> Option<&'a ToolCall>,
        record: &Record,
    ) -> Result<(), StoreError> {
        let short = |text: &str| preview(text, PREVIEW_CHARACTERS);
        let (call_id, mut fields) = match record {
            Record::Intent(intent) => {
                let by = intent.allowed_by.as_deref().unwrap_or("policy");
                let rights = Some(&intent.rights).filter(|rights| !rights.is_empty());
                (
                    &intent.call_id,
                    json!({"event": "allowed", "subject": intent.subject, "class": intent.class, "by": by, "rights": rights}),
                )
            }
            Record::Question(asked) => (
                &asked.call_id,
                json!({"event": "asked", "subject": short(&asked.shown), "class": asked.class}),
            ),
            Record::Answer { call_id, choice } => (call_id, json!({"event": "answered", "choice": choice})),
            Record::Result(result) if result.outcome == Outcome::Denied => {
                let class =
                    result.text.strip_prefix("Denied (").and_then(|rest| Some(rest.split_once(')')?.0));
                (&result.call_id, json!({"event": "denied", "class": class, "reason": short(&result.text)}))
            }
            Record::Result(result) => (
                &result.call_id,
                json!({"event": "result", "outcome": result.outcome, "result_sha256": digest(&result.text)}),
            ),
            _ => return Ok(()),
        };
        let call = find(call_id);
        fields["session"] = header.id.as_str().into();
        fields["call_id"] = short(call_id).into();
        fields["tool"] = call.map(|call| call.name.as_str()).into();
        let given = || call.and_then(|call| serde_json::from_str::<Value>(&call.arguments).ok());
        if fields["event"] == "denied" {
            fields["subject"] = given()
                .and_then(|given| {
                    ["command", "path", "url"].iter().find_map(|key| given[key].as_str()).map(short)
                })
                .into();
        }
        if fields["event"] != "result" {
            fields["args_sha256"] = call.map(|call| digest(&call.arguments)).into();
        }
        // An unsaved run leaves none of its words behind, only digests and the name of each program.
        if header.temporary {
            fields["reason"] = Value::Null;
            let command = fields["subject"].as_str().and_then(|_| given());
            fields["subject"] =
                command.as_ref().and_then(|given| program_of(given["command"].as_str()?)).map(short).into();
        }
        self.add(&fields)
    }
}

fn digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
