//! Calls to the Bot API, through teloxide.
//!
//! Results are read as plain JSON. teloxide's types refuse a whole message over one field that is newer
//! than they are, and a send that was taken for failed would be repeated.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use odek_core::preview;
use odek_settings::Environment;
use reqwest::Url;
use serde::Serialize;
use serde_json::Value;
use teloxide::net::Download;
use teloxide::payloads::GetFile;
use teloxide::requests::{JsonRequest, Payload};
use teloxide::types::FileId;
use teloxide::{ApiError, Bot, DownloadError, RequestError};
use tokio::sync::Notify;

use super::TelegramError;
use crate::platform::Fault;

const CALL_TIME: Duration = Duration::from_secs(30);
pub(super) const TRANSFER_TIME: Duration = Duration::from_secs(300);

tokio::task_local! {
    static SERVER_ERROR: Arc<Notify>;
}

/// Has no `Debug`, since the bot's would show the token.
#[derive(Clone)]
pub(super) struct Api(pub Bot);

pub(super) enum CallError {
    Wait(Duration),
    MovedTo(i64),
    Token,
    /// In Telegram's words.
    Refused(String),
    Unreachable(String),
}

#[derive(Serialize)]
#[serde(transparent)]
struct Untyped<P>(P);

impl<P: Payload> Payload for Untyped<P> {
    type Output = Value;
    const NAME: &'static str = P::NAME;
}

impl CallError {
    pub fn says(&self, words: &str) -> bool {
        matches!(self, Self::Refused(description) if description.to_lowercase().contains(words))
    }
}

impl From<CallError> for Fault {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Wait(time) => Self::Passing(format!("Telegram asks to wait {} s", time.as_secs())),
            CallError::MovedTo(chat) => Self::Lasting(format!("the group is chat {chat} now")),
            CallError::Token => Self::Passing("Telegram refuses the bot's token; get a new one from @BotFather, and run `odek telegram pair`".into()),
            CallError::Refused(why) if why.starts_with("Bad Request") || why.starts_with("Forbidden") || why.contains("Too Large") => Self::Lasting(why),
            CallError::Refused(why) | CallError::Unreachable(why) => Self::Passing(why),
        }
    }
}

impl Api {
    pub fn new(token: &str, url: &Url, environment: &Environment) -> Result<Self, TelegramError> {
        // teloxide sleeps ten seconds on a server's error. This sees the status first, so that `finish` need not wait.
        let watching =
            reqwest::retry::for_host(url.host_str().unwrap_or("").to_owned()).classify_fn(|exchange| {
                if exchange.status().is_some_and(|status| status.is_server_error()) {
                    let _ = SERVER_ERROR.try_with(|seen| seen.notify_one());
                }
                exchange.success()
            });
        let client = odek_models::client_with(url, environment, |builder| builder.retry(watching))?;
        Ok(Self(Bot::with_client(token, client).set_api_url(url.clone())))
    }

    pub async fn call<P: Payload + Serialize + Send + 'static>(
        &self,
        payload: P,
    ) -> Result<Value, CallError> {
        self.call_within(CALL_TIME, payload).await
    }

    pub async fn call_within<P: Payload + Serialize + Send + 'static>(
        &self,
        limit: Duration,
        payload: P,
    ) -> Result<Value, CallError> {
        self.finish(limit, JsonRequest::new(self.0.clone(), Untyped(payload)).into_future()).await
    }

    pub async fn finish<T>(
        &self,
        limit: Duration,
        request: impl Future<Output = Result<T, RequestError>>,
    ) -> Result<T, CallError> {
        let seen = Arc::new(Notify::new());
        tokio::select! {
            answer = SERVER_ERROR.scope(Arc::clone(&seen), request) => answer.map_err(|error| self.explain(error)),
            () = seen.notified() => Err(CallError::Unreachable("Telegram has a server error".into())),
            () = tokio::time::sleep(limit) => Err(CallError::Unreachable("Telegram did not answer in time".into())),
        }
    }

    /// No error's own text is passed on whole: an address, or a page that echoes one, holds the token.
    fn explain(&self, error: RequestError) -> CallError {
        match error {
            RequestError::RetryAfter(time) => CallError::Wait(time.duration()),
            RequestError::MigrateToChatId(chat) => CallError::MovedTo(chat.0),
            RequestError::Api(ApiError::InvalidToken) => CallError::Token,
            RequestError::Api(ApiError::Unknown(description)) => {
                CallError::Refused(self.without_token(&description))
            }
            RequestError::Api(known) => CallError::Refused(self.without_token(&known.to_string())),
            RequestError::Network(error) => self.unreachable(&*error),
            RequestError::Io(error) => self.unreachable(&*error),
            RequestError::InvalidJson { .. } => {
                CallError::Unreachable("the answer is not the Bot API's".into())
            }
        }
    }

    fn unreachable(&self, error: &dyn std::error::Error) -> CallError {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        CallError::Unreachable(format!(
            "Telegram cannot be reached: {}",
            self.without_token(&cause.to_string())
        ))
    }

    fn without_token(&self, text: &str) -> String {
        let secret = self.0.token().rsplit(':').next().unwrap_or("");
        preview(&text.replace(secret, "[token]"), 300)
    }

    /// `None` if it has more than `limit` bytes.
    pub async fn download(&self, file_id: &str, limit: u64) -> Result<Option<Bytes>, CallError> {
        let file = match self.call(GetFile::new(FileId(file_id.into()))).await {
            Err(error) if error.says("too big") => return Ok(None),
            file => file?,
        };
        let (mut pieces, mut content) =
            (self.0.download_file_stream(file["file_path"].as_str().unwrap_or("")), Vec::new());
        let read = async {
            while let Some(piece) = pieces.next().await {
                content.extend(piece.map_err(|error| RequestError::from(DownloadError::from(error)))?);
                if content.len() as u64 > limit {
                    return Ok(None);
                }
            }
            Ok(Some(content.into()))
        };
        self.finish(TRANSFER_TIME, read).await
    }
}
