//! Inbound webhooks: how each sender signs, and where it says what happened.

use std::borrow::Cow;

use axum::http::StatusCode;
use axum::response::Response;
use odek_core::preview;
use odek_schedule::{Hook, Receipt, Source};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::call::{Call, bearer};
use crate::credentials::{is_same, is_signed};
use crate::problem::Problem;
use crate::rates::Kind;
use crate::routes::{self, Access, Answer, JSON, Nothing, Routes};

const WEBHOOKS_PER_MINUTE: u32 = 120;
const LABEL_CHARACTERS: usize = 200;

/// The headers of one sender.
struct Dialect {
    signature: &'static str,
    /// Holds the secret itself. A sender that always signs has none.
    secret: Option<&'static str>,
    event: &'static str,
    ids: &'static [&'static str],
}

fn dialect(source: Source) -> Dialect {
    let (signature, secret, event, ids): (_, _, _, &[_]) = match source {
        Source::Github => ("x-hub-signature-256", None, "x-github-event", &["x-github-delivery"]),
        Source::Gitea => ("x-gitea-signature", None, "x-gitea-event", &["x-gitea-delivery"]),
        Source::Gitlab => ("", Some("x-gitlab-token"), "", &["idempotency-key", "x-gitlab-event-uuid"]),
        Source::Grafana => ("x-grafana-alerting-signature", Some("x-webhook-secret"), "", &[]),
        Source::Generic => (
            "x-webhook-signature",
            Some("x-webhook-secret"),
            "x-webhook-event",
            &["idempotency-key", "x-webhook-id"],
        ),
    };
    Dialect { signature, secret, event, ids }
}

pub(crate) fn routes(routes: &mut Routes) {
    let summary = "Takes a webhook from github, gitea, gitlab, grafana or generic, signed with its secret";
    let inbound =
        routes.add_raw::<Value>("POST /webhook/{source}", summary, &[JSON], |call| Box::pin(take(call)));
    (inbound.access, inbound.status) = (Access::Signature, StatusCode::ACCEPTED);
    routes.add("GET /api/webhooks", "The senders that have a secret, and the latest deliveries", list);
    routes.add(
        "GET /api/webhooks/{id}",
        "A delivery's payload, as jobs get it",
        async |call: Call, Nothing {}| {
            Ok(json!({"payload": call.service.scheduler().payload(call.id()).await?}))
        },
    );
}

async fn list(call: Call, _: Nothing) -> Answer<Value> {
    let senders = call.served.settings.web.webhooks.iter().filter(|(_, sender)| !sender.secret.is_empty());
    let deliveries: Vec<Receipt> = call.service.scheduler().receipts().await?.into_iter().take(100).collect();
    Ok(json!({"sources": senders.map(|(source, _)| source).collect::<Vec<_>>(), "deliveries": deliveries}))
}

async fn take(call: Call) -> Answer<Response> {
    let served = &call.served;
    let source = call.id().parse().ok().filter(|source| is_authentic(&call, *source));
    let source = source.ok_or_else(|| {
        served.refusal(call.client, "the signature does not match web.webhooks.SOURCE.secret")
    })?;
    served.rates.take(call.client, Kind::Webhooks, WEBHOOKS_PER_MINUTE)?;
    let text = text_of(&call);
    let payload = match serde_json::from_str(&text) {
        Err(error) if source != Source::Generic => {
            return Err(Problem::invalid(format!("the payload is not JSON: {error}")));
        }
        parsed => parsed.unwrap_or_default(),
    };
    let (receipt, is_repeat) =
        call.service.scheduler().take_hook(describe(&call, source, &payload), &text).await?;
    let (id, jobs) = (&receipt.id, receipt.jobs.len());
    served.log.write(format_args!(
        "webhook source={source} id={id} jobs={jobs} duplicate={is_repeat} client={}",
        call.client
    ));
    Ok(routes::json(StatusCode::ACCEPTED, &json!({"id": id, "jobs": jobs, "duplicate": is_repeat})))
}

fn is_authentic(call: &Call, source: Source) -> bool {
    let (Some(sender), dialect) = (call.served.settings.web.webhooks.get(&source), dialect(source)) else {
        return false;
    };
    is_signed(&sender.secret, &call.body, call.header(dialect.signature))
        || dialect.secret.is_some_and(|name| {
            [call.header(name), bearer(&call.headers)].iter().any(|given| is_same(&sender.secret, given))
        })
}

/// GitHub and Gitea send a form unless they are told otherwise.
fn text_of(call: &Call) -> Cow<'_, str> {
    let form = call
        .body
        .starts_with(b"payload=")
        .then(|| serde_urlencoded::from_bytes::<Vec<(String, String)>>(&call.body));
    let field = form.and_then(|fields| fields.ok()?.into_iter().next());
    field.map_or_else(|| String::from_utf8_lossy(&call.body), |(_, payload)| payload.into())
}

fn describe(call: &Call, source: Source, payload: &Value) -> Hook {
    let first = |pointers: &[&str]| {
        pointers.iter().find_map(|pointer| payload.pointer(pointer)?.as_str()).unwrap_or("")
    };
    let dialect = dialect(source);
    let kind = Some(call.header(dialect.event)).filter(|kind| !kind.is_empty());
    let kind = kind.unwrap_or_else(|| first(&["/object_kind", "/event", "/status", "/state"]));
    let event = match first(&["/action", "/object_attributes/action"]) {
        "" => kind.to_owned(),
        action => format!("{kind}.{action}"),
    };
    let alerts = payload["alerts"].as_array().into_iter().flatten();
    let mut names: Vec<_> = alerts.filter_map(|alert| alert["labels"]["alertname"].as_str()).collect();
    names.dedup();
    let alert_name =
        if names.is_empty() { first(&["/alert_name", "/ruleName"]).into() } else { names.join(", ") };
    let id = dialect.ids.iter().map(|name| call.header(name)).find(|id| !id.is_empty());
    Hook {
        source,
        delivery_id: id
            .map_or_else(|| hex::encode(Sha256::digest(&call.body)), |id| preview(id, LABEL_CHARACTERS)),
        is_digest: id.is_none(),
        event: preview(&event, LABEL_CHARACTERS),
        repo: preview(
            first(&["/repository/full_name", "/project/path_with_namespace", "/repo"]),
            LABEL_CHARACTERS,
        ),
        alert_name: preview(&alert_name, LABEL_CHARACTERS),
    }
}
