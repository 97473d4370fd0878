//! Starting, following and stopping runs. A run's id is its session's, a dot, and its number there.

use axum::http::StatusCode;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use odek_runtime::{Presence, RunHandle};
use odek_service::{Draft, RunState, Said, ServiceError, Start, Turn};
use odek_settings::tree;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::call::Call;
use crate::events;
use crate::problem::Problem;
use crate::routes::{self, Answer, EVENT_STREAM, MOST_PROMPT_BYTES, Nothing, Routes};

const MOST_ATTACHMENTS: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Prompt {
    /// `@PATH` attaches a file of the workspace, and `@sess:ID` another session.
    content: String,
    /// Without one, a session is opened. If it has a run, the message steers that.
    session_id: Option<String>,
    #[serde(default)]
    attachments: Vec<Upload>,
    /// For a new session.
    profile: Option<String>,
    /// These three hold for the session from the run that the message starts. A steered run keeps its own.
    provider: Option<String>,
    model: Option<String>,
    /// `disabled`, `low`, `medium` or `high`.
    thinking: Option<String>,
    /// Answer when the run has ended. It then asks nothing: a call that needs approval is denied.
    #[serde(default)]
    wait: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Upload {
    name: String,
    /// Text or an image, in Base64.
    data: String,
}

#[derive(Serialize, JsonSchema)]
struct Run {
    run_id: String,
    session_id: String,
    /// `running`, `waiting`, `parked`, `interrupted`, `ok`, `error`, `budget_exhausted` or `cancelled`.
    status: &'static str,
    /// The answer, once it has ended.
    text: Option<String>,
    error: Option<String>,
    steps: Option<u32>,
    usage: Value,
}

#[derive(Serialize, JsonSchema)]
struct Started {
    #[serde(flatten)]
    run: Run,
    /// The message joins a run that was going on.
    steering: bool,
    /// The `user` event of this message will list it.
    receipt: u64,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct After {
    /// The id of the last event that the client has. The header `Last-Event-ID` overrules it.
    pub after: Option<String>,
}

pub(super) fn routes(routes: &mut Routes) {
    let start = routes.add("POST /api/prompt", "Starts a run, or steers the one that is going on", prompt);
    (start.status, start.most_bytes) = (StatusCode::ACCEPTED, MOST_PROMPT_BYTES);
    routes.add(
        "GET /api/runs",
        "The runs that are going on, on any surface",
        async |call: Call, Nothing {}| live(&call).await,
    );
    routes.add("GET /api/runs/{id}", "How a run stands, or how it ended", async |call: Call, Nothing {}| {
        let (session_id, number, state) = named(&call).await?;
        Ok(Run::new(session_id, number, state))
    });
    routes.add("DELETE /api/runs/{id}", "Stops a run, keeping its finished steps", cancel);
    routes.add_raw::<After>(
        "GET /api/runs/{id}/events",
        "A run's events, until it ends",
        &[EVENT_STREAM],
        |call| Box::pin(follow(call)),
    );
    routes
        .add(
            "POST /api/sessions/{id}/resume",
            "Carries on a run that was interrupted, stopped or failed",
            resume,
        )
        .status = StatusCode::ACCEPTED;
}

impl Run {
    fn new(session_id: &str, number: u64, RunState { status, end, .. }: RunState) -> Self {
        let (steps, usage) = (end.as_ref().map(|end| end.steps), json!(end.as_ref().map(|end| end.usage)));
        let (text, error) = end.map_or((None, None), |end| (Some(end.text), end.error));
        Self {
            run_id: format!("{session_id}.{number}"),
            session_id: session_id.into(),
            status,
            text,
            error,
            steps,
            usage,
        }
    }

    async fn of(call: &Call, session_id: &str, run: RunHandle) -> Answer<Self> {
        Ok(Self::new(session_id, call.service.number_of(&run).await?, RunState::of(run)))
    }
}

async fn prompt(call: Call, prompt: Prompt) -> Answer<Started> {
    call.count_prompt()?;
    let Prompt { content, session_id, attachments, profile, provider, model, thinking, wait } = prompt;
    if attachments.len() > MOST_ATTACHMENTS {
        return Err(Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("attach at most {MOST_ATTACHMENTS} files"),
        ));
    }
    let mut caller = call.caller(profile.as_deref())?;
    tree::merge(&mut caller.options, &json!({"provider": provider, "model": model, "thinking": thinking}));
    let attachments = attachments.into_iter().map(decode).collect::<Answer<_>>()?;
    let draft = Draft { task: content, attachments, piped: Vec::new() };
    let presence = if wait { Presence::Waiting } else { Presence::Interactive };
    let mut accepted = call.service.say(caller, Said { session_id, draft, presence }).await?;
    let (id, number) = (&accepted.session_id, call.service.number_of(&accepted.run).await?);
    if !accepted.is_steering {
        call.served.log.follow(&call.service, &accepted.run, id, call.client);
    }
    let state = if wait {
        accepted.run.ended().await;
        state_of(&call, id, number).await?
    } else {
        RunState::of(accepted.run)
    };
    Ok(Started {
        run: Run::new(id, number, state),
        steering: accepted.is_steering,
        receipt: accepted.receipt,
    })
}

fn decode(Upload { name, data }: Upload) -> Answer<(String, Vec<u8>)> {
    let name = odek_core::preview(&name, 200);
    let bytes = BASE64_STANDARD
        .decode(data)
        .map_err(|_| Problem::invalid(format!("the data of {name} is not Base64")))?;
    Ok((name, bytes))
}

async fn resume(call: Call, _: Nothing) -> Answer<Run> {
    call.count_prompt()?;
    let (id, mut caller) = (call.id(), call.caller(None)?);
    caller.directory = call.service.store().header(id)?.workspace;
    let start = Start::new(Turn::Resume { id: Some(id.into()) }, Presence::Interactive);
    let (run, _) = call.service.start_and_wake(caller, start).await?;
    call.served.log.follow(&call.service, &run, id, call.client);
    Run::of(&call, id, run).await
}

pub(super) async fn live(call: &Call) -> Answer<Vec<Value>> {
    let mut runs = Vec::new();
    for (header, run) in call.service.live_runs().await? {
        // One that is not saved may have gone since.
        let Ok(Run { run_id, session_id, status, .. }) = Run::of(call, &header.id, run).await else {
            continue;
        };
        runs.push(json!({"run_id": run_id, "session_id": session_id, "status": status, "origin": header.origin, "task": header.task}));
    }
    Ok(runs)
}

async fn state_of(call: &Call, session_id: &str, number: u64) -> Answer<RunState> {
    call.service.run_state(session_id, number).await?.ok_or_else(no_run)
}

fn no_run() -> Problem {
    Problem::missing("there is no such run; POST /api/prompt and GET /api/runs give ids")
}

async fn named(call: &Call) -> Answer<(&str, u64, RunState)> {
    let parts = call.id().split_once('.').and_then(|(id, number)| Some((id, number.parse().ok()?)));
    let (session_id, number) = parts.ok_or_else(no_run)?;
    Ok((session_id, number, state_of(call, session_id, number).await?))
}

async fn cancel(call: Call, _: Nothing) -> Answer<Run> {
    let (session_id, number, state) = named(&call).await?;
    let mut run = state.handle.ok_or_else(|| ServiceError::NotRunning(session_id.into()))?;
    run.cancel();
    run.ended().await;
    Ok(Run::new(session_id, number, state_of(&call, session_id, number).await?))
}

async fn follow(call: Call) -> Answer<Response> {
    let (After { after }, (session_id, number, _)) = (routes::input(&call, false)?, named(&call).await?);
    events::respond(&call, session_id, after.as_deref(), Some(number))
}
