//! Streamable HTTP on our own HTTP client, since rmcp's would bring a second one.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::{Error as SseError, Sse, SseStream};

use crate::error::{McpError, root_cause};

const SESSION: &str = "mcp-session-id";
const EVENTS: &str = "text/event-stream";
const MOST_REDIRECTS: usize = 5;

type Fault = StreamableHttpError<io::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub(crate) struct Http {
    pub client: Client,
    pub most_bytes: usize,
}

impl Http {
    fn request(
        &self,
        method: Method,
        uri: &str,
        session: Option<&str>,
        token: Option<String>,
        headers: Headers,
    ) -> RequestBuilder {
        let request = self.client.request(method, uri).headers(headers.into_iter().collect());
        let request = request.header(ACCEPT, format!("application/json, {EVENTS}"));
        let request = session.iter().fold(request, |request, id| request.header(SESSION, *id));
        token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    fn body(&self, response: Response) -> impl Stream<Item = io::Result<Bytes>> + use<> {
        let most = self.most_bytes;
        stream::try_unfold((response, most), move |(mut response, room)| async move {
            let Some(chunk) = response.chunk().await.map_err(plainly)? else { return Ok(None) };
            let room =
                room.checked_sub(chunk.len()).ok_or_else(|| io::Error::other(McpError::TooLarge(most)))?;
            Ok(Some((chunk, (response, room))))
        })
    }
}

/// Another origin must get neither the token nor the message, and the other statuses would turn a POST into a GET.
pub(crate) fn redirects_within(url: &Url) -> Policy {
    let origin = url.origin();
    Policy::custom(move |attempt| {
        let keeps_method =
            matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        if attempt.url().origin() != origin {
            let elsewhere = attempt.url().origin().ascii_serialization();
            attempt.error(McpError::Moved(elsewhere))
        } else if keeps_method && attempt.previous().len() <= MOST_REDIRECTS {
            attempt.follow()
        } else {
            attempt.stop()
        }
    })
}

/// Without the address, which may hold a key.
fn plainly(error: reqwest::Error) -> io::Error {
    io::Error::other(root_cause(&error.without_url()))
}

fn header(response: &Response, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

impl StreamableHttpClient for Http {
    type Error = io::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Fault> {
        let request = self.request(Method::POST, &uri, session.as_deref(), token, headers);
        let request = request.header(CONTENT_TYPE, "application/json").body(serde_json::to_vec(&message)?);
        let response = request.send().await.map_err(plainly)?;
        match response.status() {
            StatusCode::NOT_FOUND if session.is_some() => return Err(Fault::SessionExpired),
            StatusCode::BAD_REQUEST => {
                let bytes = self.body(response).map_ok(Vec::from).try_concat().await?;
                let answer: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
                // The standard says 404, but many servers answer a session that they have forgotten with 400.
                if session.is_some() && String::from_utf8_lossy(&bytes).to_lowercase().contains("session") {
                    return Err(Fault::SessionExpired);
                }
                return Err(io::Error::other(format!(
                    "HTTP 400 {}",
                    answer["error"]["message"].as_str().unwrap_or("Bad Request")
                ))
                .into());
            }
            status if !status.is_success() => return Err(io::Error::other(format!("HTTP {status}")).into()),
            _ if !matches!(message, ClientJsonRpcMessage::Request(_)) => {
                return Ok(StreamableHttpPostResponse::Accepted);
            }
            _ => {}
        }
        let session = header(&response, SESSION);
        if header(&response, CONTENT_TYPE.as_str()).is_some_and(|kind| kind.starts_with(EVENTS)) {
            let events = SseStream::from_bytes_stream(self.body(response));
            return Ok(StreamableHttpPostResponse::Sse(events.boxed(), session));
        }
        let bytes = self.body(response).map_ok(Vec::from).try_concat().await?;
        Ok(StreamableHttpPostResponse::Json(serde_json::from_slice(&bytes)?, session))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), Fault> {
        let request = self.request(Method::DELETE, &uri, Some(&session), token, headers);
        Ok(request.send().await.map(drop).map_err(plainly)?)
    }

    /// Only to take up an answer that broke off. Nothing that a server says unasked is of use here.
    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, Fault> {
        let last_event = last_event.ok_or(Fault::ServerDoesNotSupportSse)?;
        let request = self.request(Method::GET, &uri, session.as_deref(), token, headers);
        let response = request.header("last-event-id", last_event).send().await.map_err(plainly)?;
        if !response.status().is_success() {
            return Err(Fault::ServerDoesNotSupportSse);
        }
        Ok(SseStream::from_bytes_stream(self.body(response)).boxed())
    }
}
