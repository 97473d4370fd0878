//! How the daemon stands and is set up.

use std::collections::HashMap;

use odek_core::JobStatus;
use odek_service::{BackgroundJob, Search};
use odek_settings::profile;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{InProfile, approvals, limit, runs, schedules};
use crate::call::Call;
use crate::problem::Problem;
use crate::routes::{Answer, Nothing, Routes};

const UPCOMING_JOBS: usize = 5;

#[derive(Deserialize, JsonSchema)]
struct Since {
    /// The `next` of the page before.
    #[serde(default)]
    since: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Switch {
    enabled: bool,
}

#[derive(Deserialize, JsonSchema)]
struct AuditQuery {
    /// Words that must all occur.
    #[serde(default)]
    q: String,
    event: Option<String>,
    limit: Option<u16>,
}

#[derive(Deserialize, JsonSchema)]
struct Lines {
    limit: Option<u16>,
}

pub(super) fn routes(routes: &mut Routes) {
    routes.add(
        "GET /api/overview",
        "Health, live runs, waiting calls, background and upcoming jobs",
        overview,
    );
    routes.add("GET /api/doctor", "What is wrong, each with its fix", async |call: Call, Nothing {}| {
        let found = call.service.diagnose(call.caller(None)?).await?;
        Ok(found.iter().map(|finding| json!({"what": finding.what, "fix": finding.fix})).collect::<Vec<_>>())
    });
    routes.add("GET /api/jobs", "The commands in the background", async |call: Call, Nothing {}| {
        Ok(background(&call))
    });
    routes.add("GET /api/jobs/{id}", "A page of one's output", async |call: Call, Since { since }| {
        let (state, page) = call.service.background_output(call.id(), since)?;
        Ok(json!({"status": state.status, "text": page.text, "next": page.next, "has_more": page.has_more}))
    });
    routes.add("DELETE /api/jobs/{id}", "Stops one", async |call: Call, Nothing {}| {
        Ok(job(call.service.stop_background(call.id()).await?))
    });
    routes.add("GET /api/profiles", "The profiles' names, and the site's own", async |call: Call, Nothing {}| {
        Ok(json!({"names": profile::names(call.service.home().path()), "default": call.served.caller.options["profile"]}))
    });
    routes.add("GET /api/models", "The model in force, and those that the providers list", models);
    routes.add(
        "GET /api/tools",
        "Each tool, and whether runs get it",
        async |call: Call, InProfile { profile }| {
            Ok(json!(call.service.tool_switches(call.caller(profile.as_deref())?)?))
        },
    );
    routes.add(
        "PUT /api/tools/{name}",
        "Switches a tool on or off, in config.json",
        async |call: Call, Switch { enabled }| {
            call.service.switch_tool(call.id(), enabled)?;
            Ok(json!({"name": call.id(), "enabled": enabled}))
        },
    );
    routes.add("GET /api/audit", "The newest records of the audit log that match, newest first", audit);
    routes.add("GET /api/audit/verify", "Checks the audit log's signatures", async |call: Call, Nothing {}| {
        let verified = call.service.verify_audit(None).await?;
        Ok(json!({"records": verified.records, "head": verified.head, "fault": verified.fault.map(|(_, what)| what)}))
    });
    routes.add("GET /api/logs/{name}", "The last lines of the log `daemon`, `schedule` or `serve`", logs);
    routes.add(
        "GET /api/config",
        "The settings in force, without secrets",
        async |call: Call, InProfile { profile }| {
            Ok(call.service.effective_settings(call.caller(profile.as_deref())?)?)
        },
    );
}

async fn overview(call: Call, _: Nothing) -> Answer<Value> {
    let (Call { service, served, .. }, mut listing) = (&call, call.service.scheduler().list().await?);
    let stranded = service.stranded().into_iter().map(|id| format!("session {id} waits to be resumed"));
    let faults = listing.faults.iter().map(|fault| format!("{}: {}", fault.place, fault.what));
    let unsent =
        (listing.undelivered > 0).then(|| format!("results that wait for delivery: {}", listing.undelivered));
    let troubles: Vec<_> = (served.troubles)()
        .into_iter()
        .chain(service.undone())
        .chain(stranded)
        .chain(faults)
        .chain(unsent)
        .collect();
    listing.jobs.retain(|listed| listed.next.is_some());
    listing.jobs.sort_by_key(|listed| listed.next);
    let upcoming: Vec<_> =
        listing.jobs.into_iter().take(UPCOMING_JOBS).map(|listed| schedules::shown(&call, listed)).collect();
    // Bad settings are for the doctor to name, and must not hide the rest.
    let today = service.own_spending(call.caller(None)?, 1).await.unwrap_or_default().today;
    Ok(json!({
        "version": odek_proto::VERSION,
        "uptime_seconds": served.started.elapsed().as_secs(),
        "troubles": troubles,
        "runs": runs::live(&call).await?,
        "approvals": approvals::waiting(&call).await?,
        "jobs": background(&call),
        "upcoming": upcoming,
        "today": {"requests": today.requests, "usage": today.usage, "cost_usd": today.cost_usd},
    }))
}

fn background(call: &Call) -> Vec<Value> {
    call.service.background_jobs().into_iter().map(job).collect()
}

fn job(BackgroundJob { session_id, state }: BackgroundJob) -> Value {
    json!({
        "id": state.id,
        "session_id": session_id,
        "command": state.command,
        "status": state.status,
        "running": state.status == JobStatus::Running,
        "exit_code": state.exit_code,
        "seconds": state.duration().as_secs(),
    })
}

async fn models(call: Call, InProfile { profile }: InProfile) -> Answer<Value> {
    let caller = call.caller(profile.as_deref())?;
    let (chain, error) = match call.service.model_chain(caller.clone()).await {
        Ok(chain) => (chain.models, None),
        Err(error) => (Vec::new(), Some(Problem::from(error).message)),
    };
    let catalogs = call.service.catalogs(caller, None).await?.into_iter().map(|catalog| {
        json!({"provider": catalog.provider, "models": catalog.models.iter().flatten().map(|model| &model.id).collect::<Vec<_>>()})
    });
    Ok(json!({"chain": chain, "error": error, "providers": catalogs.collect::<Vec<_>>()}))
}

async fn audit(call: Call, AuditQuery { q, event, limit: most }: AuditQuery) -> Answer<Vec<Value>> {
    let fields: HashMap<_, _> =
        event.filter(|event| !event.is_empty()).map(|event| ("event".into(), event)).into_iter().collect();
    let search =
        Search { words: q.split_whitespace().map(Into::into).collect(), fields, limit: limit(most, 100) };
    Ok(call
        .service
        .search_audit(search)
        .await?
        .iter()
        .rev()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect())
}

async fn logs(call: Call, Lines { limit: most }: Lines) -> Answer<Vec<String>> {
    let path = match call.id() {
        "daemon" => call.service.home().log(),
        "schedule" => call.service.home().path().join(odek_schedule::LOG_FILE),
        "serve" => call.served.log.path.clone(),
        _ => return Err(Problem::missing("the logs are daemon, schedule and serve")),
    };
    Ok(call.service.log_tail(call.served.caller.clone(), path, limit(most, 300)).await?)
}
