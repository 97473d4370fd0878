//! Why a request failed, in the shape that OpenAI's clients read too.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use odek_policy::Redactor;
use odek_runtime::RunError;
use odek_schedule::ScheduleError;
use odek_service::ServiceError;
use odek_settings::SettingsError;
use odek_settings::text::TextError;
use odek_store::StoreError;
use serde_json::{Value, json};

const MOST_CHARACTERS: usize = 1200;

pub(crate) struct Problem {
    pub status: StatusCode,
    pub message: String,
    pub retry_seconds: Option<u64>,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        let message =
            Redactor::default().redact(&message.to_string()).chars().take(MOST_CHARACTERS).collect();
        Self { status, message, retry_seconds: None }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn missing(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn body(&self) -> Value {
        let kind = self.status.canonical_reason().unwrap_or("error").to_lowercase().replace(' ', "_");
        json!({"error": {"message": self.message, "type": kind}})
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = crate::routes::json(self.status, &self.body());
        let headers = response.headers_mut();
        headers.extend(self.retry_seconds.map(|seconds| (header::RETRY_AFTER, HeaderValue::from(seconds))));
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl<E: Into<ServiceError>> From<E> for Problem {
    fn from(error: E) -> Self {
        let error = error.into();
        let status = match &error {
            ServiceError::Run(error) | ServiceError::Schedule(ScheduleError::Run(error)) => of_run(error),
            ServiceError::NoQuestion(_)
            | ServiceError::NoGrant(_)
            | ServiceError::NoBackgroundJob(_)
            | ServiceError::Schedule(ScheduleError::NoJob(_) | ScheduleError::NoHook(_)) => {
                StatusCode::NOT_FOUND
            }
            ServiceError::NotRunning(_)
            | ServiceError::Schedule(ScheduleError::Running(_) | ScheduleError::InProfile { .. }) => {
                StatusCode::CONFLICT
            }
            ServiceError::TaskTooLarge { .. }
            | ServiceError::AttachmentsTooLarge(_)
            | ServiceError::Attachment { source: TextError::TooLarge(_), .. } => {
                StatusCode::PAYLOAD_TOO_LARGE
            }
            ServiceError::Schedule(ScheduleError::Backlog { .. }) => StatusCode::TOO_MANY_REQUESTS,
            ServiceError::Write { .. }
            | ServiceError::Task(_)
            | ServiceError::Schedule(ScheduleError::File { action: "write", .. }) => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error)
    }
}

fn of_run(error: &RunError) -> StatusCode {
    match error {
        RunError::Store(StoreError::NoSession(_)) | RunError::Settings(SettingsError::NoProfile(_)) => {
            StatusCode::NOT_FOUND
        }
        RunError::Store(_) => StatusCode::INTERNAL_SERVER_ERROR,
        RunError::Busy(_) => StatusCode::CONFLICT,
        RunError::Stopping => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_REQUEST,
    }
}
