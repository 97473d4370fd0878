//! `odek session import`. A file may be anyone's, so it brings its words and none of its rights.

use std::path::Path;

use chrono::Utc;
use odek_core::{
    Content, End, Entry, Epoch, Finish, Header, Outcome, Record, Reply, Session, Status, ToolCall,
    ToolResult, Usage, UserMessage, preview,
};
use odek_policy::Redactor;
use odek_settings::text;
use odek_store::Store;
use serde_json::Value;

use super::export::{Line, Transcript};
use super::fixture::{self, Fixture};
use crate::{Caller, Service, ServiceError};

const MOST_BYTES: usize = 256 << 20;

fn call(fields: &Value) -> ToolCall {
    let (text, named) =
        (|value: &Value| value.as_str().unwrap_or("").to_owned(), fields.get("function").unwrap_or(fields));
    let arguments = if named["arguments"].is_object() {
        named["arguments"].to_string()
    } else {
        text(&named["arguments"])
    };
    ToolCall::received(text(&fields["id"]), text(&named["name"]), arguments, false)
}

impl Transcript {
    fn record(
        &self,
        Line { role, content, tool_calls, tool_call_id, name }: &Line,
    ) -> Result<Record, String> {
        let (text, provider, model) = (
            content.clone().unwrap_or_default(),
            self.provider.clone().unwrap_or_default(),
            self.model.clone().unwrap_or_default(),
        );
        Ok(match role.as_str() {
            "system" | "developer" => {
                Record::Epoch(Epoch { provider, model, system: text, tools: Vec::new() })
            }
            "user" => Record::User(UserMessage::new(text)),
            "assistant" => {
                let calls = tool_calls.iter().flatten().map(|fields| Content::Call(call(fields)));
                let blocks = (!text.is_empty())
                    .then_some(Content::Text(text))
                    .into_iter()
                    .chain(calls)
                    .map(Into::into)
                    .collect();
                Record::Reply(Reply {
                    provider,
                    model,
                    blocks,
                    finish: Finish::Complete,
                    usage: Usage::default(),
                    asked: None,
                })
            }
            "tool" => {
                let (call_id, tool) =
                    (tool_call_id.clone().unwrap_or_default(), name.clone().unwrap_or_default());
                Record::Result(ToolResult { call_id, tool, outcome: Outcome::Ok, text, images: Vec::new() })
            }
            other => return Err(format!("a message has the role `{}`", preview(other, 40))),
        })
    }

    fn entries(&self) -> Result<Vec<Entry>, String> {
        if self.messages.is_empty() {
            return Err("it has no messages".into());
        }
        let (first, last) = (
            self.created_at.unwrap_or_else(Utc::now),
            self.updated_at.or(self.created_at).unwrap_or_else(Utc::now),
        );
        let mut records = vec![Record::Session(Header {
            task: self.task.clone().unwrap_or_default(),
            ..Header::default()
        })];
        records.extend(self.messages.iter().map(|line| self.record(line)).collect::<Result<Vec<_>, _>>()?);
        records.push(Record::End(End { status: Status::Ok, ..End::default() }));
        Ok(records
            .into_iter()
            .zip(1..)
            .map(|(record, seq)| Entry { seq, at: if seq == 1 { first } else { last }, record })
            .collect())
    }
}

fn read(path: &Path, redactor: &Redactor) -> Result<Vec<Entry>, ServiceError> {
    let refuse = |line, why: String| ServiceError::Fixture { path: path.into(), line, why };
    let text = text::read(path, MOST_BYTES)
        .map_err(|error| refuse(1, error.to_string()))?
        .ok_or_else(|| ServiceError::NoFixture(path.into()))?;
    if text
        .lines()
        .next()
        .is_some_and(|first| first.contains(fixture::FORMAT.trim_end_matches(char::is_numeric)))
    {
        let mut fixture = Fixture::open(path)?;
        let entries = std::iter::from_fn(|| fixture.read().transpose()).collect::<Result<Vec<_>, _>>()?;
        return if redactor.holds_configured(&text) {
            Err(refuse(1, "it holds one of your secrets".into()))
        } else {
            Ok(entries)
        };
    }
    let foreign = |error: serde_json::Error| {
        refuse(
            error.line(),
            format!("it is neither a fixture nor a transcript in JSON: {}", preview(&error.to_string(), 200)),
        )
    };
    serde_json::from_str::<Transcript>(&redactor.redact(&text))
        .map_err(foreign)?
        .entries()
        .map_err(|why| refuse(1, why))
}

/// Its approvals lose their reach and its runs their options, which could name a server or lift the sandbox.
/// A call that it left open is closed, or resuming would run it.
fn adopt(entries: Vec<Entry>, header: &Header) -> (Session, Vec<Entry>) {
    let (mut session, mut adopted) = (Session::new(&header.id, Utc::now()), Vec::new());
    let first_words = entries.iter().find_map(|entry| {
        if let Record::User(said) = &entry.record { Some(preview(said.words(), 200)) } else { None }
    });
    let (seq, at) = entries.first().map_or((1, Utc::now()), |first| (first.seq, first.at));
    let opening = Entry {
        seq,
        at,
        record: Record::Session(Header { task: first_words.unwrap_or_default(), ..header.clone() }),
    };
    for mut entry in [opening]
        .into_iter()
        .chain(entries.into_iter().filter(|entry| !matches!(entry.record, Record::Session(_))))
    {
        match &mut entry.record {
            Record::Run(run) => (run.options, run.sandboxed) = (Value::Null, false),
            Record::Question(question) => {
                (question.trust, question.always, question.shown, question.expires) =
                    (None, None, String::new(), at.min(Utc::now()))
            }
            _ => {}
        }
        session.apply(entry.clone());
        adopted.push(entry);
    }
    if session.open_calls().next().is_some() {
        let entry = Entry {
            seq: session.seq + 1,
            at: session.updated,
            record: Record::Hint("This session was imported, and its open calls were not run.".into()),
        };
        session.apply(entry.clone());
        adopted.push(entry);
    }
    (session, adopted)
}

impl Service {
    /// Takes a fixture, or a transcript in JSON. With an `id` that exists already it does nothing. The session works in the
    /// caller's directory, and is tainted unless the caller `vouches` for it. Returns its id, and whether it is new.
    pub async fn import_session(
        &self,
        caller: Caller,
        path: &Path,
        id: Option<String>,
        vouches: bool,
    ) -> Result<(String, bool), ServiceError> {
        let (id, sources) =
            (id.unwrap_or_else(Store::new_id), self.sources(caller.clone(), &caller.directory)?);
        let _claim = self.runtime.claim(&id)?;
        if self.store.reader(&id, 0).is_ok() {
            return Ok((id, false));
        }
        let (path, redactor, profile) = (
            caller.directory.join(path),
            Redactor::of(sources.secrets()),
            sources.profile().map(|profile| profile.name.clone()),
        );
        let header = Header {
            id: id.clone(),
            origin: caller.origin,
            workspace: caller.directory,
            profile,
            tainted: !vouches,
            ..Header::default()
        };
        let (session, entries) =
            self.read_off_thread(move |_| Ok(adopt(read(&path, &redactor)?, &header))).await?;
        self.store.create(session, entries).await?;
        self.runtime.recall().note_session(&id);
        Ok((id, true))
    }
}
