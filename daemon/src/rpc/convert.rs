//! Conversions that several handlers need.

use std::path::Path;

use chrono::SecondsFormat;
use odek_core::{Origin, Time, Usage};
use odek_policy::Redactor;
use odek_proto::v1;
use odek_recall::{Found, Hit};
use odek_runtime::RunError;
use odek_service::{Caller, ServiceError};
use odek_store::StoreError;
use serde_json::json;
use tonic::{Code, Status};

pub(super) fn caller(caller: Option<v1::Caller>, options: Option<v1::Options>) -> Result<Caller, Status> {
    let v1::Caller { directory, environment } = caller.unwrap_or_default();
    let resolved = Some(Path::new(&directory))
        .filter(|path| path.is_absolute())
        .and_then(|path| path.canonicalize().ok());
    let refuse = || {
        Status::invalid_argument(format!(
            "the caller's directory `{directory}` must be an absolute path that exists"
        ))
    };
    Ok(Caller {
        origin: Origin("cli".into()),
        directory: resolved.ok_or_else(refuse)?,
        environment: environment.into_iter().collect(),
        options: settings(options.unwrap_or_default()),
    })
}

fn settings(mut options: v1::Options) -> serde_json::Value {
    let given = |names: &mut Vec<String>| Some(std::mem::take(names)).filter(|names| !names.is_empty());
    let tools =
        json!({"enabled": given(&mut options.tools_enabled), "disabled": given(&mut options.tools_disabled)});
    let mut settings = json!(options);
    // All that is left of them is two empty lists under names that no setting has.
    settings.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_array()));
    settings["tools"] = tools;
    settings
}

pub(super) fn time(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

pub(super) fn optional(id: String) -> Option<String> {
    (!id.is_empty()).then_some(id)
}

pub(super) fn usage(Usage { input, output, cache_read, cache_write }: Usage) -> Option<v1::Usage> {
    Some(v1::Usage { input, output, cache_read, cache_write })
}

pub(super) fn paths(paths: impl IntoIterator<Item = std::path::PathBuf>) -> Vec<String> {
    paths.into_iter().map(|path| path.display().to_string()).collect()
}

pub(super) fn hits(found: Result<Found, ServiceError>) -> super::Answer<v1::Hits> {
    let Found { hits, warnings } = found.map_err(status)?;
    let hits =
        hits.into_iter().map(|Hit { source, place, text, score, .. }| v1::Hit { source, place, text, score });
    Ok(tonic::Response::new(v1::Hits { hits: hits.collect(), warnings }))
}

pub(super) fn status(error: impl Into<ServiceError>) -> Status {
    let error = error.into();
    let code = match &error {
        ServiceError::Run(RunError::Store(StoreError::NoSession(_)))
        | ServiceError::NoneHere { .. }
        | ServiceError::NoQuestion(_)
        | ServiceError::NoGrant(_)
        | ServiceError::NoBackgroundJob(_)
        | ServiceError::NoSessions => Code::NotFound,
        ServiceError::Run(RunError::Busy(_)) | ServiceError::NotRunning(_) => Code::FailedPrecondition,
        ServiceError::Run(RunError::Stopping) => Code::Aborted,
        ServiceError::Run(RunError::Store(_)) | ServiceError::Write { .. } => Code::Internal,
        ServiceError::Exists(_) => Code::AlreadyExists,
        _ => Code::InvalidArgument,
    };
    // A status travels in a header, and a header that is too long ends the connection.
    Status::new(code, Redactor::default().redact(&error.to_string()).chars().take(1200).collect::<String>())
}
