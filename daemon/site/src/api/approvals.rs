//! The calls that wait for the user, on any surface, and the grants that answers have made.

use chrono::TimeDelta;
use odek_core::Choice;
use odek_service::{Answered, Pending};
use odek_store::Grant;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Call;
use crate::events;
use crate::routes::{Answer, Nothing, Routes};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Decision {
    action: Action,
    /// How long the grant of `always` lasts; for good if absent.
    seconds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Approve,
    /// And its like, for the rest of the session.
    Trust,
    /// And its like in this workspace, until the grant is revoked.
    Always,
    Deny,
}

pub(super) fn routes(routes: &mut Routes) {
    routes.add("GET /api/approvals", "The calls that wait for an answer", async |call: Call, Nothing {}| {
        waiting(&call).await
    });
    routes.add("POST /api/approvals/{id}", "Answers one", answer);
    routes.add("GET /api/grants", "What is always allowed", async |call: Call, Nothing {}| {
        Ok(call.service.grants()?.iter().map(grant).collect::<Vec<_>>())
    });
    routes.add("DELETE /api/grants/{id}", "Revokes a grant, at once", async |call: Call, Nothing {}| {
        Ok(grant(&call.service.revoke(call.id())?))
    });
}

pub(super) async fn waiting(call: &Call) -> Answer<Vec<Value>> {
    let shown = call.service.questions().await?.into_iter().map(|Pending { header, question }| {
        let mut shown = events::question(&question);
        (shown["session_id"], shown["task"]) = (header.id.into(), header.task.into());
        shown["workspace"] = header.workspace.to_string_lossy().into();
        shown
    });
    Ok(shown.collect())
}

async fn answer(call: Call, Decision { action, seconds }: Decision) -> Answer<Value> {
    let choice = match action {
        Action::Approve => Choice::Once,
        Action::Trust => Choice::Trust,
        Action::Always => Choice::Always,
        Action::Deny => Choice::Deny,
    };
    // A run that is taken up again keeps its own flags, whatever the site's are.
    let caller = odek_service::Caller { options: json!({}), ..call.served.caller.clone() };
    let lasting = seconds.map(|seconds| TimeDelta::seconds(seconds.into()));
    let Answered { session_id, grant: granted, not_resumed } =
        call.service.answer(caller, call.id(), choice, lasting).await?;
    let warning =
        not_resumed.map(|error| format!("the answer is kept, but the run must be resumed: {error}"));
    Ok(json!({"session_id": session_id, "grant": granted.as_ref().map(grant), "warning": warning}))
}

fn grant(grant: &Grant) -> Value {
    json!({
        "id": grant.id,
        "scope": odek_service::scope(grant),
        "workspace": grant.workspace.to_string_lossy(),
        "created_at": grant.created,
        "expires_at": grant.expires,
    })
}
