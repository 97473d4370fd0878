//! `http_request`: one request as the model wrote it, and the answer as it came.

use std::collections::BTreeMap;

use async_trait::async_trait;
use odek_core::{Action, ToolSpec, Wants, preview};
use odek_tools::{Context, Output, Tool, arguments};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, SET_COOKIE};
use reqwest::{Method, Response};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::WebError;
use crate::http::{self, Web};

const SHOWN_BYTES: usize = 32 << 10;
const SHOWN_HEADERS: usize = 40;
const HEADER_CHARACTERS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    url: String,
    method: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    body: Option<String>,
}

pub(crate) struct HttpRequest(pub Web);

#[async_trait]
impl Tool for HttpRequest {
    fn spec(&self) -> ToolSpec {
        arguments::spec::<Arguments>(crate::REQUEST, "Call an HTTP API; returns the raw response.", false)
    }

    fn action(&self, arguments: &str) -> Result<(Action, Wants), String> {
        let call: Arguments = arguments::parse(arguments)?;
        let action = call.action().map_err(|error| format!("Cannot send the request: {error}"))?;
        Ok((action, Wants::default()))
    }

    async fn call(&self, arguments: &str, context: &Context) -> Output {
        let sent = async {
            let call: Arguments = arguments::parse(arguments)?;
            let answer = self.0.in_time(call.send(&self.0, context)).await;
            answer.map_err(|error| format!("The request to {} failed: {error}", call.url))
        };
        sent.await.into()
    }
}

impl Arguments {
    fn method(&self) -> Result<Method, WebError> {
        let name = self.method.as_deref().unwrap_or("GET").to_uppercase();
        name.parse().map_err(|_| WebError::Header(name))
    }

    fn headers(&self) -> Result<HeaderMap, WebError> {
        let header = |(name, value): (&String, &String)| {
            let parsed = name.parse::<HeaderName>().ok().zip(value.parse::<HeaderValue>().ok());
            parsed.ok_or_else(|| WebError::Header(name.clone()))
        };
        self.headers.iter().map(header).collect()
    }

    fn action(&self) -> Result<Action, WebError> {
        let has_body = self.body.as_ref().is_some_and(|body| !body.is_empty());
        http::action(&self.method()?, &self.url, has_body || !self.headers()?.is_empty())
    }

    /// A redirect is shown and not followed, since what was approved for one host is not for the next.
    async fn send(&self, web: &Web, context: &Context) -> Result<String, WebError> {
        let url = http::parse(&self.url)?;
        let request = web.client(&url).await?.request(self.method()?, url).headers(self.headers()?);
        let request = self.body.iter().fold(request, |request, body| request.body(body.clone()));
        let mut response = request.send().await?;
        let (bytes, _) = http::body(&mut response, 2 * SHOWN_BYTES).await?;
        let text =
            if bytes.contains(&0) { "[The body is binary.]".into() } else { String::from_utf8_lossy(&bytes) };
        // Before it is cut, or half a key could stay.
        let text = context.redactor.redact(&text);
        let (body, is_whole) = (
            &text[..text.floor_char_boundary(SHOWN_BYTES)],
            text.len() <= SHOWN_BYTES && bytes.len() < 2 * SHOWN_BYTES,
        );
        let note = if is_whole { "" } else { "\n[The body is cut here; web_fetch reads all of one.]" };
        Ok(format!("{}\n\n{body}{note}", head(&response, context)))
    }
}

fn head(response: &Response, context: &Context) -> String {
    let headers = response.headers().iter().filter(|(name, _)| *name != SET_COOKIE).take(SHOWN_HEADERS);
    let lines = headers.map(|(name, value)| {
        format!(
            "\n{name}: {}",
            preview(&context.redactor.redact(&String::from_utf8_lossy(value.as_bytes())), HEADER_CHARACTERS)
        )
    });
    response.status().to_string() + &lines.collect::<String>()
}
