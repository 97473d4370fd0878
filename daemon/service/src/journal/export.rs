//! `odek session export`.

use odek_core::{Message, Session, Time};
use odek_policy::Redactor;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{entries, fixture};
use crate::slash::fenced;
use crate::{Caller, Service, ServiceError};

#[derive(Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Format {
    Markdown,
    Json,
    Fixture,
}

/// A conversation in the shape that chat APIs have. Other keys are passed over when one is read.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Transcript {
    #[serde(default)]
    pub id: String,
    pub created_at: Option<Time>,
    pub updated_at: Option<Time>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub task: Option<String>,
    pub messages: Vec<Line>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Line {
    pub role: String,
    #[serde(default, deserialize_with = "text_of_parts")]
    pub content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_calls: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// Content is a string, or a list of parts of which those with text count.
fn text_of_parts<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(from)? {
        Value::Array(parts) => {
            Ok(Some(parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n")))
        }
        other => Option::deserialize(other).map_err(serde::de::Error::custom),
    }
}

fn line(role: &str, content: String) -> Line {
    Line { role: role.into(), content: Some(content), ..Line::default() }
}

fn lines(message: Message) -> Vec<Line> {
    match message {
        Message::User(said) => vec![line("user", said.as_sent().into())],
        Message::Assistant(reply) => {
            let calls: Vec<_> = reply
                .calls()
                .map(
                    |call| serde_json::json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}),
                )
                .collect();
            vec![Line {
                tool_calls: Some(calls).filter(|calls| !calls.is_empty()),
                ..line("assistant", reply.text())
            }]
        }
        Message::Results(results) => results
            .into_iter()
            .map(|result| Line {
                tool_call_id: Some(result.call_id),
                name: Some(result.tool),
                ..line("tool", result.text)
            })
            .collect(),
    }
}

impl Transcript {
    fn of(session: Session) -> Self {
        let (header, epoch) = (session.header.clone(), session.epoch.clone());
        let (created_at, updated_at) = (Some(session.created), Some(session.updated));
        let messages = [line("system", epoch.system)]
            .into_iter()
            .chain(session.into_transcript().into_iter().flat_map(lines))
            .collect();
        Self {
            id: header.id,
            created_at,
            updated_at,
            provider: Some(epoch.provider),
            model: Some(epoch.model),
            task: Some(header.task),
            messages,
        }
    }

    /// What a tool printed stands in a block of code, so that it stays text.
    fn markdown(&self) -> String {
        let mut out = format!("# Session {}\n", self.id);
        for Line { role, content, tool_calls, .. } in &self.messages {
            let text = content.as_deref().unwrap_or("").trim_end();
            out += &match role.as_str() {
                "user" => format!(
                    "\n## User\n\n{}\n",
                    text.lines().map(|line| format!("> {line}")).collect::<Vec<_>>().join("\n")
                ),
                "assistant" if !text.is_empty() => format!("\n## Assistant\n\n{text}\n"),
                "tool" => format!("\nResult:\n\n{}\n", fenced(text)),
                _ => String::new(),
            };
            let shown = |call: &Value| {
                format!(
                    "{} {}",
                    call["function"]["name"].as_str().unwrap_or(""),
                    call["function"]["arguments"].as_str().unwrap_or("")
                )
            };
            out.extend(
                tool_calls.iter().flatten().map(|call| format!("\nCall:\n\n{}\n", fenced(&shown(call)))),
            );
        }
        out
    }
}

impl Service {
    pub async fn export(
        &self,
        caller: Caller,
        id: Option<String>,
        format: Format,
    ) -> Result<String, ServiceError> {
        let (id, directory) = (self.named_or_newest(id).await?, caller.directory.clone());
        let redactor = Redactor::of(self.sources(caller, &directory)?.secrets());
        if matches!(format, Format::Fixture) {
            return self
                .read_off_thread(move |store| {
                    fixture::write(&id, entries(store.records(&id)?).map(|entry| Ok(entry?)), &redactor)
                })
                .await;
        }
        let session = self.store.load_whole(&id).await?.session;
        self.read_off_thread(move |_| {
            let transcript = Transcript::of(session);
            let text = if matches!(format, Format::Json) {
                let mut fields = serde_json::json!(transcript);
                // Before it is escaped once more, which would hide a secret that has a quote.
                fixture::redact(&mut fields, &redactor);
                format!("{fields:#}\n")
            } else {
                transcript.markdown()
            };
            Ok(redactor.redact(&text).into_owned())
        })
        .await
    }
}
