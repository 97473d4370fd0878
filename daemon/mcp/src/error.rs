//! Why a server could not be used. Each completes "The MCP server NAME failed: ".

use std::io;

use rmcp::service::{ClientInitializeError, ServiceError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum McpError {
    #[error("cannot run `{command}`: {source}; check its `command`")]
    Spawn { command: String, source: io::Error },
    #[error("{0} is not set; put it in secrets.env")]
    NoToken(String),
    #[error(transparent)]
    Client(#[from] odek_models::SetupError),
    #[error("it did not connect: {0}")]
    Handshake(String),
    #[error("it gave no answer in {0} seconds, its `timeout_seconds`")]
    TimedOut(u64),
    #[error("its answer is larger than {0} bytes, its `max_response_bytes`")]
    TooLarge(usize),
    #[error("it redirects to another origin, {0}; if you trust that, make it the `url`")]
    Moved(String),
    #[error("it answered: {0}")]
    Refused(String),
    #[error("the connection was lost, and the next call reconnects: {0}")]
    Lost(String),
}

impl From<ServiceError> for McpError {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(refusal) => Self::Refused(refusal.message.into()),
            ServiceError::Timeout { timeout } => Self::TimedOut(timeout.as_secs()),
            ServiceError::ResponseTooLarge { max_line_length } => Self::TooLarge(max_line_length),
            ServiceError::TransportSend(cause) => Self::Lost(root_cause(&cause)),
            other => Self::Lost(root_cause(&other)),
        }
    }
}

impl From<ClientInitializeError> for McpError {
    fn from(error: ClientInitializeError) -> Self {
        Self::Handshake(match &error {
            ClientInitializeError::TransportError { error, .. } => root_cause(error),
            other => odek_core::preview(&other.to_string(), 300),
        })
    }
}

pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
