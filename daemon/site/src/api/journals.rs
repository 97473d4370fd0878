//! What is made of journals: titles, forks, exports, timelines and usage.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use odek_service::Format;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Call;
use crate::routes::{self, Answer, JSON, Nothing, Routes};

const MARKDOWN: &str = "text/markdown; charset=utf-8";
const LINES: &str = "application/jsonl";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Title {
    /// An empty one gives way to the first message.
    title: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Cut {
    /// The `seq` of an item. The fork has the replies up to it; without one it has all.
    after: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct Export {
    #[serde(default)]
    format: Shape,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Shape {
    #[default]
    Markdown,
    Json,
    Fixture,
}

#[derive(Deserialize, JsonSchema)]
struct Period {
    /// 30 by default, today included.
    days: Option<u32>,
}

pub(super) fn routes(routes: &mut Routes) {
    routes.add("PATCH /api/sessions/{id}", "Renames a session", async |call: Call, Title { title }| {
        call.service.rename(call.id(), &title)?;
        Ok(json!({"id": call.id()}))
    });
    routes.add("POST /api/sessions/{id}/fork", "Opens a new session with this one's history", fork).status =
        StatusCode::CREATED;
    routes.add_raw::<Export>(
        "GET /api/sessions/{id}/export",
        "A session as a file",
        &[MARKDOWN, JSON, LINES],
        |call| Box::pin(export(call)),
    );
    routes.add(
        "GET /api/sessions/{id}/trace",
        "A session's spans, each before its children",
        async |call: Call, Nothing {}| Ok(json!(call.service.trace(Some(call.id().into())).await?)),
    );
    routes.add(
        "GET /api/usage",
        "Tokens and cost by day, model, profile and job",
        async |call: Call, Period { days }| {
            Ok(json!(call.service.stats(call.caller(None)?, days.unwrap_or(30)).await?))
        },
    );
}

async fn fork(call: Call, Cut { after }: Cut) -> Answer<Value> {
    let step = match after {
        Some(seq) => Some(call.service.steps_until(call.id(), seq).await?),
        None => None,
    };
    let forked = call.service.fork(&call.caller(None)?, call.id(), step, step.is_some()).await?;
    Ok(json!({"id": forked.id, "parent": forked.parent, "step": forked.step}))
}

async fn export(call: Call) -> Answer<Response> {
    let (format, media_type, ending) = match routes::input::<Export>(&call, false)?.format {
        Shape::Markdown => (Format::Markdown, MARKDOWN, "md"),
        Shape::Json => (Format::Json, JSON, "json"),
        Shape::Fixture => (Format::Fixture, LINES, "jsonl"),
    };
    let text = call.service.export(call.caller(None)?, Some(call.id().into()), format).await?;
    let saved_as = format!("attachment; filename=\"{}.{ending}\"", call.id());
    Ok(([(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, &saved_as)], text).into_response())
}
