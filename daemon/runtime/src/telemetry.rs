//! Sends each run's spans to an OpenTelemetry collector: OTLP over HTTP, in JSON, by the GenAI conventions.
//! Nothing that was said or run is among them.

use std::collections::BTreeMap;
use std::time::Duration;

use odek_core::Time;
use odek_models::Models;
use odek_settings::{EnvKey, EnvKind, Environment, Section};
use odek_store::Reader;
use reqwest::{RequestBuilder, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::trace::{Span, SpanKind, Tracer};
use crate::{Lineage, RunHandle};

const PATH: &str = "/v1/traces";
const PATIENCE: Duration = Duration::from_secs(10);
const BATCH: usize = 500;
const ATTEMPTS: u32 = 3;
const INTERNAL: u8 = 1;
const CLIENT: u8 = 3;
const ERROR: u8 = 2;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct TelemetrySettings {
    telemetry: Configured,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configured {
    endpoint: String,
    headers: BTreeMap<String, String>,
    service_name: Option<String>,
}

impl Section for TelemetrySettings {
    const ENV: &'static [EnvKey] = &[EnvKey("ODEK_TELEMETRY_ENDPOINT", "telemetry.endpoint", EnvKind::Text)];
}

pub(crate) struct Exporter {
    post: RequestBuilder,
    service: String,
    trace: u128,
    /// The run's own span. Those in it count on from there.
    first: u64,
    parent: Option<u64>,
}

/// The collector's address, and the headers that are meant for it.
fn collector(own: Configured, environment: &Environment) -> Option<(String, Vec<(String, String)>)> {
    let with_path = |base: &str| base.trim_end_matches('/').trim_end_matches(PATH).to_owned() + PATH;
    if !own.endpoint.is_empty() {
        return Some((with_path(&own.endpoint), own.headers.into_iter().collect()));
    }
    let variable = |name: &str| environment.get(&format!("OTEL_EXPORTER_OTLP_{name}"));
    let address =
        variable("TRACES_ENDPOINT").map(str::to_owned).or_else(|| variable("ENDPOINT").map(with_path));
    let listed = variable("TRACES_HEADERS")
        .or(variable("HEADERS"))
        .unwrap_or("")
        .replace('+', "%2B")
        .replace('&', "%26")
        .replace(',', "&");
    let pairs = Url::parse(&format!("x:?{listed}"))
        .ok()?
        .query_pairs()
        .map(|(name, value)| (name.trim().into(), value.trim().into()))
        .collect();
    address.filter(|_| environment.get("OTEL_SDK_DISABLED") != Some("true")).zip(Some(pairs))
}

impl Exporter {
    /// `None` if no collector is named.
    pub fn new(
        mut settings: TelemetrySettings,
        models: &Models,
        environment: &Environment,
        lineage: &Lineage,
    ) -> Result<Option<Self>, String> {
        let service = settings
            .telemetry
            .service_name
            .take()
            .unwrap_or_else(|| environment.get("OTEL_SERVICE_NAME").unwrap_or("odek").into());
        let Some((address, headers)) = collector(settings.telemetry, environment) else { return Ok(None) };
        let url = Url::parse(&address)
            .ok()
            .filter(|url| url.scheme().starts_with("http"))
            .ok_or("no trace is exported: the collector's address must begin with http")?;
        let client =
            models.client_for(&url, environment).map_err(|error| format!("no trace is exported: {error}"))?;
        let post = headers.into_iter().fold(client.post(url), |post, (name, value)| post.header(name, value));
        let (above, first) = (lineage.span_above(), fastrand::u64(1..u64::MAX / 2));
        let (trace, _) =
            *lineage.span.get_or_init(|| (above.map_or(fastrand::u128(1..), |(trace, _)| trace), first));
        Ok(Some(Self {
            post: post.header("content-type", "application/json").timeout(PATIENCE),
            service,
            trace,
            first,
            parent: above.map(|(_, span)| span),
        }))
    }

    /// `journal` is open at the run's start, so it can still be read once an unsaved run has deleted it.
    pub async fn follow(self, mut run: RunHandle, mut journal: Reader) {
        run.ended().await;
        let (mut tracer, end) = (Tracer::new(&run.session_id), run.feed.borrow().published);
        let read = move || {
            std::iter::from_fn(|| journal.next_before(end).ok()?).for_each(|entry| drop(tracer.feed(entry)));
            tracer.spans
        };
        let spans = tokio::task::spawn_blocking(read).await.unwrap_or_default();
        let run_span = spans.iter().find(|span| span.kind == SpanKind::Run).map_or(0, |span| span.id);
        for batch in spans.chunks(BATCH) {
            let spans: Vec<_> =
                batch.iter().filter_map(|span| self.span(span, run_span, &run.session_id)).collect();
            let resource = json!({"attributes": attributes(json!({"service.name": self.service, "service.version": odek_proto::VERSION}))});
            let body = json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "odek"}, "spans": spans}]}]});
            if let Err(error) = self.send(body.to_string()).await {
                return tracing::warn!(session = run.session_id, "cannot export the trace: {error}");
            }
        }
    }

    async fn send(&self, body: String) -> Result<(), String> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let post = self.post.try_clone().ok_or("one of its headers cannot be sent")?;
            match post.body(body.clone()).send().await.and_then(reqwest::Response::error_for_status) {
                Err(error)
                    if attempts < ATTEMPTS
                        && error
                            .status()
                            .is_some_and(|status| [429, 502, 503, 504].contains(&status.as_u16())) =>
                {
                    tokio::time::sleep(Duration::from_millis(500) * attempts).await
                }
                sent => return sent.map(drop).map_err(|error| error.without_url().to_string()),
            }
        }
    }

    fn span(&self, span: &Span, run: usize, session: &str) -> Option<Value> {
        let (provider, model) = span.name.split_once('/').unwrap_or_default();
        let (operation, about, kind, mut fields) = match span.kind {
            SpanKind::Run => (
                "invoke_agent",
                "odek",
                INTERNAL,
                json!({"gen_ai.agent.name": "odek", "gen_ai.request.model": span.detail}),
            ),
            SpanKind::Model => (
                "chat",
                model,
                CLIENT,
                json!({"gen_ai.provider.name": provider, "gen_ai.request.model": model}),
            ),
            SpanKind::Call => (
                "execute_tool",
                &*span.name,
                INTERNAL,
                json!({"gen_ai.tool.name": span.name, "gen_ai.tool.call.id": span.call_id}),
            ),
            _ => return None,
        };
        let failure = span.status.as_ref().filter(|status| *status != "ok");
        (fields["gen_ai.operation.name"], fields["gen_ai.conversation.id"]) =
            (operation.into(), session.into());
        (fields["error.type"], fields["odek.cost_usd"]) = (json!(failure), json!(span.cost_usd));
        for usage in span.usage.iter() {
            let counts = [
                ("input", usage.input),
                ("output", usage.output),
                ("cache_read.input", usage.cache_read),
                ("cache_creation.input", usage.cache_write),
            ];
            counts
                .into_iter()
                .for_each(|(name, count)| fields[format!("gen_ai.usage.{name}_tokens")] = count.into());
        }
        let parent = if span.id == run { self.parent } else { Some(self.first) };
        Some(json!({
            "traceId": format!("{:032x}", self.trace),
            "spanId": format!("{:016x}", self.first + span.id.saturating_sub(run) as u64),
            "parentSpanId": parent.map(|parent| format!("{parent:016x}")).unwrap_or_default(),
            "name": format!("{operation} {about}"),
            "kind": kind,
            "startTimeUnixNano": nanoseconds(span.at, 0),
            "endTimeUnixNano": nanoseconds(span.at, span.millis.unwrap_or(0)),
            "attributes": attributes(fields),
            "status": {"code": if failure.is_some() { ERROR } else { 0 }},
        }))
    }
}

fn nanoseconds(time: Time, more_millis: u64) -> String {
    (i128::from(time.timestamp_micros()) * 1000 + i128::from(more_millis) * 1_000_000).to_string()
}

fn attributes(fields: Value) -> Vec<Value> {
    let typed = |value: &Value| match value {
        Value::Null => None,
        Value::Number(number) if number.is_f64() => Some(json!({"doubleValue": number})),
        Value::Number(number) => Some(json!({"intValue": number.to_string()})),
        text => Some(json!({"stringValue": text})),
    };
    fields
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| Some(json!({"key": key, "value": typed(value)?})))
        .collect()
}
