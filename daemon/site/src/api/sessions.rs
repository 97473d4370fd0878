//! Sessions and their messages.

use odek_service::Listed;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::limit;
use super::runs::After;
use crate::call::Call;
use crate::events;
use crate::routes::{self, Answer, EVENT_STREAM, Nothing, Routes};

const MOST_SEARCHED: usize = 5000;
const EXCERPT_CHARACTERS: usize = 160;
const MOST_COMPLETIONS: usize = 8;

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    /// Words from a session's title, or from what was said in it.
    q: Option<String>,
    limit: Option<u16>,
}

#[derive(Serialize, JsonSchema)]
struct Session {
    id: String,
    title: String,
    /// As a run's.
    status: &'static str,
    /// The surface that opened it, such as `web`, `cli` or `job:ID`.
    origin: String,
    model: String,
    turns: u32,
    updated_at: String,
    /// What a search has found in it.
    excerpt: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Page {
    /// The `seq` of the oldest item that the client has.
    before: Option<u64>,
    limit: Option<u16>,
}

#[derive(Serialize, JsonSchema)]
struct Messages {
    /// Oldest first, each as in the event stream.
    items: Vec<Value>,
    has_earlier: bool,
    /// Where the event stream goes on from the newest page.
    after: u64,
}

#[derive(Deserialize, JsonSchema)]
struct Mention {
    /// A part of the path.
    #[serde(default)]
    q: String,
    /// The session whose workspace is meant, or else the profile.
    session_id: Option<String>,
    profile: Option<String>,
}

pub(super) fn routes(routes: &mut Routes) {
    routes.add("GET /api/sessions", "The saved sessions, newest first", list);
    routes.add("GET /api/sessions/{id}", "A session, with what it has used", show);
    routes.add("DELETE /api/sessions/{id}", "Deletes a session", async |call: Call, Nothing {}| {
        call.service.delete(call.id()).await?;
        Ok(json!({"id": call.id()}))
    });
    routes.add(
        "GET /api/sessions/{id}/messages",
        "A page of a session's items, the newest by default",
        messages,
    );
    routes.add_raw::<After>(
        "GET /api/sessions/{id}/events",
        "A session's events, from run to run",
        &[EVENT_STREAM],
        |call| {
            Box::pin(async move {
                events::respond(
                    &call,
                    call.id(),
                    routes::input::<After>(&call, false)?.after.as_deref(),
                    None,
                )
            })
        },
    );
    routes.add("POST /api/sessions/{id}/cancel", "Stops a session's run", async |call: Call, Nothing {}| {
        Ok(json!({"id": call.service.cancel(call.served.caller.clone(), Some(call.id().into())).await?}))
    });
    routes.add("GET /api/files", "Paths in a workspace, for completing an `@`", files);
}

impl From<Listed> for Session {
    fn from(Listed { summary, task, status, .. }: Listed) -> Self {
        let (model, updated_at) =
            (format!("{}/{}", summary.provider, summary.model), summary.updated.to_rfc3339());
        Self {
            id: summary.id,
            title: task,
            status,
            origin: summary.origin.0,
            model,
            turns: summary.turns,
            updated_at,
            excerpt: None,
        }
    }
}

/// Those whose title has the words, and then those in which they were said, in any profile.
async fn search(call: &Call, words: &str, most: usize) -> Answer<Vec<Session>> {
    let mut hits = Vec::new();
    for name in [String::new()].into_iter().chain(odek_settings::profile::names(call.service.home().path())) {
        let caller = call.caller(Some(&name))?;
        hits.extend(call.service.search_sessions(caller, words.into(), super::recall::MOST_HITS).await?.hits);
    }
    let (words, mut found) = (words.to_lowercase(), Vec::new());
    for listed in
        call.service.sessions(MOST_SEARCHED).await?.into_iter().filter_map(|it| call.service.describe(it))
    {
        let session = Session::from(listed);
        let (is_titled, rank) = (
            session.title.to_lowercase().contains(&words),
            hits.iter().position(|hit| hit.source == session.id),
        );
        let excerpt = rank.map(|rank| odek_core::preview(&hits[rank].text, EXCERPT_CHARACTERS));
        found.extend(
            (is_titled || rank.is_some())
                .then(|| (rank.filter(|_| !is_titled), Session { excerpt, ..session })),
        );
    }
    found.sort_by_key(|(rank, _)| *rank);
    Ok(found.into_iter().take(most).map(|(_, session)| session).collect())
}

async fn list(call: Call, wanted: Wanted) -> Answer<Vec<Session>> {
    if let Some(words) = wanted.q.filter(|words| !words.trim().is_empty()) {
        return search(&call, words.trim(), limit(wanted.limit, 50)).await;
    }
    let summaries = call.service.sessions(limit(wanted.limit, 50)).await?;
    Ok(summaries
        .into_iter()
        .filter_map(|summary| call.service.describe(summary))
        .map(Session::from)
        .collect())
}

async fn show(call: Call, _: Nothing) -> Answer<Value> {
    let session = call.service.store().load(call.id()).await?.session;
    let mut shown = json!(call.service.describe((&session).into()).map(Session::from));
    let more = json!({
        "workspace": session.header.workspace.to_string_lossy(),
        "profile": session.header.profile,
        "usage": session.usage,
        "cost_usd": session.cost_usd,
        "context_tokens": session.tokens(),
        "context_window": session.window,
        "tainted": session.is_tainted,
    });
    odek_settings::tree::merge(&mut shown, &more);
    Ok(shown)
}

async fn messages(call: Call, page: Page) -> Answer<Messages> {
    let (range, most) = (0..page.before.unwrap_or(u64::MAX), limit(page.limit, 120));
    let excerpt = call.service.last_records(call.id(), range, most, events::is_shown).await?;
    let items = excerpt.entries.into_iter().filter_map(events::item).collect();
    Ok(Messages { items, has_earlier: excerpt.is_partial, after: excerpt.seq })
}

async fn files(call: Call, mention: Mention) -> Answer<Vec<String>> {
    let workspace = match mention.session_id {
        Some(id) => call.service.store().header(&id)?.workspace,
        None => call.caller(mention.profile.as_deref())?.directory,
    };
    Ok(call.service.files_like(workspace, &mention.q, MOST_COMPLETIONS).await?)
}
