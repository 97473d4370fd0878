//! `/health`, and `/metrics` for Prometheus.

use std::fmt::Write;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use odek_runtime::RunError;
use odek_schedule::Outcome;
use serde_json::{Value, json};

use crate::call::Call;
use crate::routes::{Access, Answer, Nothing, Routes};

/// Responses by the first digit of their status.
#[derive(Default)]
pub(crate) struct Counters([AtomicU64; 6]);

impl Counters {
    pub fn count(&self, status: StatusCode) {
        if let Some(counter) = self.0.get(usize::from(status.as_u16() / 100)) {
            counter.fetch_add(1, Ordering::Relaxed);
        }
    }
}

pub(crate) fn routes(routes: &mut Routes) {
    routes.add("GET /health", "Whether the daemon answers", health).access = Access::Open;
    routes.add_raw::<Nothing>("GET /metrics", "Figures for Prometheus", &["text/plain"], |call| {
        Box::pin(metrics(call))
    });
}

async fn health(call: Call, _: Nothing) -> Answer<Value> {
    if call.service.runtime().stopping().is_cancelled() {
        Err(RunError::Stopping.into())
    } else {
        Ok(json!({"status": "ok"}))
    }
}

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    /// Each sample has its labels, in braces. A name that ends in `_total` is a counter's.
    fn family(&mut self, name: &str, help: &str, samples: Vec<(String, f64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = write!(self.0, "# HELP odek_{name} {help}\n# TYPE odek_{name} {kind}\n");
        self.0.extend(samples.iter().map(|(labels, value)| format!("odek_{name}{labels} {value}\n")));
    }

    fn gauge(&mut self, name: &str, help: &str, value: usize) {
        self.family(name, help, vec![(String::new(), value as f64)]);
    }
}

async fn metrics(call: Call) -> Answer<Response> {
    let (Call { service, served, .. }, mut out) = (&call, Exposition::default());
    let listing = service.scheduler().list().await?;
    let failing =
        listing.jobs.iter().flat_map(|listed| &listed.last).filter(|run| run.outcome == Outcome::Error);
    out.family("build_info", "The version", vec![(format!("{{version=\"{}\"}}", odek_proto::VERSION), 1.0)]);
    out.gauge("uptime_seconds", "Since the daemon started", served.started.elapsed().as_secs() as usize);
    out.gauge("runs_active", "Runs going on", service.runtime().active_runs());
    out.gauge("approvals_waiting", "Calls that wait for an answer", service.questions().await?.len());
    out.gauge("background_jobs_running", "Commands in the background", service.running_jobs());
    out.gauge("schedules", "Scheduled jobs", listing.jobs.len());
    out.gauge("schedules_failing", "Jobs whose last run failed", failing.count());
    out.gauge("results_undelivered", "Results in the outbox", listing.undelivered);
    out.gauge("event_streams", "Open event streams", served.hubs.viewers());
    let responses = (2..).zip(&served.counters.0[2..]);
    let responses = responses
        .map(|(class, count)| (format!("{{status=\"{class}xx\"}}"), count.load(Ordering::Relaxed) as f64));
    out.family("http_responses_total", "Since the site opened", responses.collect());
    let today = service.own_spending(call.caller(None)?, 1).await?.models;
    let (mut requests, mut tokens, mut cost) = (Vec::new(), Vec::new(), Vec::new());
    for (model, totals) in today {
        let (model, usage) = (format!("model={}", json!(odek_core::preview(&model, 200))), totals.usage);
        requests.push((format!("{{{model}}}"), totals.requests as f64));
        cost.extend(totals.cost_usd.map(|dollars| (format!("{{{model}}}"), dollars)));
        let kinds = [
            ("input", usage.input),
            ("output", usage.output),
            ("cache_read", usage.cache_read),
            ("cache_write", usage.cache_write),
        ];
        tokens.extend(kinds.map(|(kind, count)| (format!("{{{model},kind=\"{kind}\"}}"), count as f64)));
    }
    out.family("model_requests_total", "Since midnight", requests);
    out.family("tokens_total", "Since midnight", tokens);
    out.family("cost_usd_total", "Since midnight", cost);
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], out.0).into_response())
}
