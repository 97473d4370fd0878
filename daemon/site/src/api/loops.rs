//! Loops. A loop's name counts within its root.

use axum::http::StatusCode;
use odek_loops::{LoopError, LoopName, NewLoop};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::call::Call;
use crate::problem::Problem;
use crate::routes::{Answer, Nothing, Routes};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Root {
    /// The default is the profile's folder.
    root: Option<String>,
}

/// A loop that exists goes on, and keeps what is absent here.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Launch {
    root: Option<String>,
    /// The contract.
    goal: Option<String>,
    /// A command that must succeed before a review.
    check: Option<String>,
    /// Only wait for the contract to come true.
    #[serde(default)]
    watch: bool,
    iterations: Option<u32>,
}

pub(super) fn routes(routes: &mut Routes) {
    routes.add("GET /api/loops", "The loops of all projects", async |call: Call, Nothing {}| {
        answer(call.served.loops.list().await)
    });
    routes.add("POST /api/loops/{name}/start", "Starts a loop, or goes on with one", start);
    routes.add("POST /api/loops/{name}/stop", "Pauses a loop", async |call: Call, Root { root }| {
        answer(call.served.loops.stop(name(&call, root)?).await)
    });
    routes.add(
        "DELETE /api/loops/{name}",
        "Forgets a loop; its sessions stay",
        async |call: Call, Root { root }| {
            answer(call.served.loops.remove(name(&call, root)?).await.map(|()| json!({"name": call.id()})))
        },
    );
}

fn name(call: &Call, root: Option<String>) -> Answer<LoopName> {
    Ok(LoopName { root: call.caller(None)?.directory.join(root.unwrap_or_default()), slug: call.id().into() })
}

async fn start(call: Call, Launch { root, goal, check, watch, iterations }: Launch) -> Answer<Value> {
    call.count_prompt()?;
    let new = NewLoop { goal, check, watch, iterations, ..NewLoop::default() };
    answer(call.served.loops.launch(call.caller(None)?, name(&call, root)?, new).await)
}

fn answer(result: Result<impl Serialize, LoopError>) -> Answer<Value> {
    result.map(|done| json!(done)).map_err(|error| match error {
        LoopError::Service(error) => (*error).into(),
        LoopError::Invalid(_) => Problem::invalid(error),
        LoopError::Missing { .. } => Problem::missing(error),
        _ => Problem::new(StatusCode::CONFLICT, error),
    })
}
