//! The one way into a run's journal. Whatever passes is redacted first, so the model, which reads the
//! journal, and every view of it get the same clean text.

use std::collections::HashMap;

use odek_core::{Content, Record, Reply, Session, ToolCall};
use odek_policy::Redactor;
use odek_settings::tree;
use odek_store::{OpenSession, StoreError};
use serde_json::Value;
use tokio::sync::watch;

use crate::feed::Feed;
use crate::trail::Trail;

pub(crate) struct Recorder {
    pub open: OpenSession,
    /// Tells watchers of the journal's growth.
    pub feed: watch::Sender<Feed>,
    pub redactor: Redactor,
    pub trail: Trail,
    /// The last reply's arguments as the model wrote them, where redaction has changed them.
    unredacted: HashMap<String, String>,
}

impl Recorder {
    pub fn new(open: OpenSession, redactor: Redactor, trail: Trail) -> Self {
        Self { open, feed: watch::Sender::default(), redactor, trail, unredacted: HashMap::new() }
    }

    pub fn session(&self) -> &Session {
        self.open.session()
    }

    pub fn append(&mut self, records: impl IntoIterator<Item = Record>) -> Result<(), StoreError> {
        let mut records: Vec<_> = records.into_iter().collect();
        records.iter_mut().for_each(|record| self.redact(record));
        records.iter().try_for_each(|record| self.trail.follow(self.open.session(), record))?;
        self.open.append(records)?;
        self.feed.send_replace(Feed::at(self.open.journal_len()));
        Ok(())
    }

    /// A model may make up a key for a test file, and the file must get it as it was written.
    pub fn unredacted(&self, call: &ToolCall) -> Option<&str> {
        self.unredacted.get(&call.id).map(String::as_str)
    }

    fn redact(&mut self, record: &mut Record) {
        let mut texts: Vec<&mut String> = Vec::new();
        match record {
            Record::Reply(reply) => return self.redact_reply(reply),
            Record::Run(run) => strings_in(&mut run.options, &mut texts),
            Record::Epoch(epoch) => texts.push(&mut epoch.system),
            Record::Ref(reference) => texts.push(&mut reference.uri),
            Record::User(message) => texts.extend(message.texts_mut()),
            Record::Result(result) => texts.push(&mut result.text),
            Record::Notice(text) | Record::Delay(text) | Record::Digest(Some(text)) => texts.push(text),
            // The rest are odek's own words, or are made from text that is redacted already.
            _ => {}
        }
        texts.into_iter().for_each(|text| drop(self.redactor.redact_in_place(text)));
    }

    fn redact_reply(&mut self, reply: &mut Reply) {
        self.unredacted.clear();
        for block in &mut reply.blocks {
            match &mut block.content {
                // An echo of mere switches only says where the text goes back.
                Content::Reasoning(text)
                    if block.echo.iter().flat_map(tree::leaves).all(|(_, it)| it.is_boolean()) =>
                {
                    self.redactor.redact_in_place(text);
                }
                // A signature holds for the very text, so only a real secret is worth losing it for.
                Content::Reasoning(text) if !self.redactor.holds_configured(text) => {}
                Content::Reasoning(text) => {
                    self.redactor.redact_in_place(text);
                    block.echo = None;
                }
                Content::Text(text) => drop(self.redactor.redact_in_place(text)),
                Content::Call(call) => {
                    let Some(written) = self.redactor.redact_in_place(&mut call.arguments) else { continue };
                    self.unredacted.insert(call.id.clone(), written);
                    if serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_err() {
                        call.arguments = "{}".into();
                    }
                }
            }
        }
    }
}

fn strings_in<'a>(tree: &'a mut Value, found: &mut Vec<&'a mut String>) {
    match tree {
        Value::String(text) => found.push(text),
        Value::Array(items) => items.iter_mut().for_each(|item| strings_in(item, found)),
        Value::Object(fields) => fields.values_mut().for_each(|field| strings_in(field, found)),
        _ => {}
    }
}
