//! Chat Completions, for existing chat clients. A profile is a model, and each request is one unsaved run.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, stream};
use odek_core::{End, Status};
use odek_runtime::{EventKind, Presence, RunHandle};
use odek_service::{Attached, Draft, Start, Turn};
use odek_settings::{profile, tree};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Call;
use crate::events;
use crate::problem::Problem;
use crate::routes::{self, Answer, EVENT_STREAM, JSON, MOST_PROMPT_BYTES, Nothing, Routes};

/// The model that stands for the site's own profile, or for none.
const DEFAULT_MODEL: &str = "odek";

#[derive(Deserialize, JsonSchema)]
struct Completion {
    /// `odek`, or the name of a profile.
    model: String,
    messages: Vec<ChatMessage>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    temperature: Option<f64>,
    #[serde(alias = "max_completion_tokens")]
    max_tokens: Option<u32>,
    /// Only 1.
    n: Option<u32>,
    /// Only `auto` or `none`: the agent calls its own tools, never the client's.
    tool_choice: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
struct StreamOptions {
    #[serde(default)]
    include_usage: bool,
}

#[derive(Deserialize, JsonSchema)]
struct ChatMessage {
    role: String,
    /// Text, or a list of parts.
    #[serde(default)]
    content: Value,
}

pub(crate) fn routes(routes: &mut Routes) {
    routes.add("GET /v1/models", "The profiles, as models", async |call: Call, Nothing {}| {
        Ok(json!({"object": "list", "data": models(&call).collect::<Vec<_>>()}))
    });
    routes.add("GET /v1/models/{id}", "One of them", async |call: Call, Nothing {}| {
        models(&call)
            .find(|model| model["id"] == call.id())
            .ok_or_else(|| Problem::missing("there is no such model"))
    });
    let summary = "Runs the agent on the last message, as OpenAI's Chat Completions";
    routes
        .add_raw::<Completion>("POST /v1/chat/completions", summary, &[JSON, EVENT_STREAM], |call| {
            Box::pin(complete(call))
        })
        .most_bytes = MOST_PROMPT_BYTES;
}

fn models(call: &Call) -> impl Iterator<Item = Value> {
    let profiles =
        profile::names(call.service.home().path()).into_iter().filter(|name| name != DEFAULT_MODEL);
    let names = [DEFAULT_MODEL.to_owned()].into_iter().chain(profiles);
    names.map(|id| json!({"id": id, "object": "model", "created": 0, "owned_by": "odek"}))
}

async fn complete(call: Call) -> Answer<Response> {
    let request: Completion = routes::input(&call, true)?;
    if request.n.is_some_and(|n| n != 1)
        || request.tool_choice.is_some_and(|choice| choice != "auto" && choice != "none")
    {
        return Err(Problem::invalid(
            "odek gives one answer, and calls its own tools; leave out `n` and `tool_choice`",
        ));
    }
    call.count_prompt()?;
    let mut caller = call.caller(Some(request.model.as_str()).filter(|name| *name != DEFAULT_MODEL))?;
    let limits = json!({"max_output_tokens": request.max_tokens.filter(|tokens| *tokens > 0)});
    tree::merge(&mut caller.options, &json!({"temperature": request.temperature, "limits": limits}));
    let turn = Turn::New { draft: draft(&request.messages)?, save: false };
    let (run, attached) = call.service.start(caller, Start::new(turn, Presence::Waiting)).await?;
    call.served.log.follow(&call.service, &run, &attached.header.id, call.client);
    let head = json!({"id": format!("chatcmpl-{}", attached.header.id), "created": chrono::Utc::now().timestamp(), "model": request.model});
    let with_usage = request.stream_options.is_some_and(|options| options.include_usage);
    let answering = Answering { attached, run, head, with_usage, separator: "" };
    if request.stream == Some(true) { Ok(answering.streamed()) } else { answering.whole().await }
}

impl ChatMessage {
    fn parts(&self) -> impl Iterator<Item = &Value> {
        self.content.as_array().into_iter().flatten()
    }

    fn text(&self) -> String {
        let texts =
            self.content.as_str().into_iter().chain(self.parts().filter_map(|part| part["text"].as_str()));
        texts.collect::<Vec<_>>().join("\n")
    }
}

/// The client keeps the history and may have edited it, so it comes along as an attachment.
fn draft(messages: &[ChatMessage]) -> Answer<Draft> {
    let split = messages.split_last().filter(|(last, _)| last.role == "user");
    let (last, earlier) = split.ok_or_else(|| Problem::invalid("the last message must be the user's"))?;
    let history: String =
        earlier.iter().map(|message| format!("{}: {}\n\n", message.role, message.text())).collect();
    let mut attachments =
        Vec::from_iter((!history.is_empty()).then(|| ("the conversation so far".into(), history.into())));
    for (url, number) in last.parts().filter_map(|part| part["image_url"]["url"].as_str()).zip(1..) {
        let bytes = url.split_once(";base64,").and_then(|(_, data)| BASE64_STANDARD.decode(data).ok());
        let bytes = bytes.ok_or_else(|| Problem::invalid("an image must be a data: URL in Base64"))?;
        attachments.push((format!("image {number}"), bytes));
    }
    // Clients put pages and documents into the message, so like piped text it cannot name files to attach.
    Ok(Draft { task: String::new(), attachments, piped: last.text().into() })
}

struct Answering {
    attached: Attached,
    run: RunHandle,
    head: Value,
    with_usage: bool,
    /// Goes between what the model says before its calls and after them.
    separator: &'static str,
}

/// A run whose client has gone must not go on spending.
impl Drop for Answering {
    fn drop(&mut self) {
        self.run.cancel();
    }
}

impl Answering {
    fn object(&self, kind: &str, choices: Value) -> Value {
        let mut object = self.head.clone();
        (object["object"], object["choices"]) = (kind.into(), choices);
        object
    }

    fn chunk(&self, delta: Value, finish: Option<&str>) -> Value {
        self.object("chat.completion.chunk", json!([{"index": 0, "delta": delta, "finish_reason": finish}]))
    }

    async fn whole(mut self) -> Answer<Response> {
        let mut end = End::default();
        while let Some(event) = self.attached.next().await? {
            if let EventKind::Ended { end: last, .. } = event.kind {
                end = last;
            }
        }
        let finish = match finish_reason(&end) {
            Ok(finish) => finish,
            // The run may have had effects, which a client's retry would repeat.
            Err(problem) => return Ok(([("x-should-retry", "false")], problem).into_response()),
        };
        let message = json!({"role": "assistant", "content": end.text});
        let mut whole = self
            .object("chat.completion", json!([{"index": 0, "message": message, "finish_reason": finish}]));
        whole["usage"] = usage(&end);
        Ok(routes::json(StatusCode::OK, &whole))
    }

    fn streamed(self) -> Response {
        let first = format!("data: {}\n\n", self.chunk(json!({"role": "assistant", "content": ""}), None));
        let rest = stream::unfold(self, async |mut this| {
            let Ok(next) = tokio::time::timeout(events::QUIET, this.attached.next()).await else {
                return Some((events::KEEP_ALIVE.to_owned(), this));
            };
            let lines =
                this.chunks(next.ok()??.kind).into_iter().map(|chunk| format!("data: {chunk}\n\n")).collect();
            Some((lines, this))
        });
        let lines = stream::iter([first]).chain(rest).chain(stream::iter(["data: [DONE]\n\n".to_owned()]));
        let headers = [(header::CONTENT_TYPE.as_str(), EVENT_STREAM), events::UNBUFFERED];
        (headers, Body::from_stream(lines.map(Ok::<_, Infallible>))).into_response()
    }

    fn chunks(&mut self, kind: EventKind) -> Vec<Value> {
        match kind {
            EventKind::Text(text) => {
                let text = std::mem::take(&mut self.separator).to_owned() + &text;
                vec![self.chunk(json!({"content": text}), None)]
            }
            EventKind::Reasoning(text) => vec![self.chunk(json!({"reasoning_content": text}), None)],
            EventKind::Replied(reply) if !reply.text().is_empty() => {
                self.separator = "\n\n";
                Vec::new()
            }
            EventKind::Ended { end, .. } => {
                let last = finish_reason(&end)
                    .map_or_else(|problem| problem.body(), |why| self.chunk(json!({}), Some(why)));
                let mut total = self.object("chat.completion.chunk", json!([]));
                total["usage"] = usage(&end);
                [last].into_iter().chain(self.with_usage.then_some(total)).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn finish_reason(end: &End) -> Answer<&'static str> {
    match end.status {
        Status::Ok => Ok("stop"),
        Status::BudgetExhausted => Ok("length"),
        Status::Error | Status::Cancelled => {
            Err(Problem::new(StatusCode::BAD_GATEWAY, end.error.as_deref().unwrap_or("the run failed")))
        }
    }
}

fn usage(End { usage, .. }: &End) -> Value {
    json!({
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input.saturating_add(usage.output),
        "prompt_tokens_details": {"cached_tokens": usage.cache_read},
    })
}
