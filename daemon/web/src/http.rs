//! Requests to addresses that the model chose, each through the guard and within the limits.

use std::num::NonZeroU32;
use std::time::Duration;

use odek_core::{Action, WebRequest};
use odek_settings::Environment;
use reqwest::header::{ACCEPT_ENCODING, CONTENT_ENCODING, HeaderName};
use reqwest::{Client, ClientBuilder, Method, Response, Url};

use crate::address;
use crate::error::WebError;
use crate::settings::Fetching;

pub(crate) const MOST_MIB: usize = 16;
const COMPRESSIONS: &[&str] = &["gzip", "x-gzip", "br", "deflate", "zstd", "compress"];

pub(crate) struct Web {
    pub settings: Fetching,
    /// No proxy's variable is in it: a proxy would look the name up again, behind the guard's back.
    environment: Environment,
}

impl Web {
    pub fn new(settings: Fetching, environment: &Environment) -> Self {
        Self {
            settings,
            environment: environment.iter().filter(|(name, _)| *name == "SSL_CERT_FILE").collect(),
        }
    }

    /// A client that takes `url` to the addresses that the guard has checked.
    pub async fn client(&self, url: &Url) -> Result<Client, WebError> {
        let addresses = address::resolve(url, &self.settings.internal_hosts).await?;
        let host = url.host_str().unwrap_or("").to_owned();
        client(url, &self.environment, move |builder| builder.resolve_to_addrs(&host, &addresses)).await
    }

    pub async fn get(&self, url: &Url) -> Result<Response, WebError> {
        // To a server, a request without this header accepts any compression.
        Ok(self.client(url).await?.get(url.clone()).header(ACCEPT_ENCODING, "identity").send().await?)
    }

    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T, WebError>>) -> Result<T, WebError> {
        within(self.settings.timeout_seconds, "web.timeout_seconds", work).await
    }
}

/// It follows no redirect. Reading the system's certificates takes a while, so it is made on the pool.
pub(crate) async fn client(
    url: &Url,
    environment: &Environment,
    adjust: impl FnOnce(ClientBuilder) -> ClientBuilder + Send + 'static,
) -> Result<Client, WebError> {
    let (url, environment) = (url.clone(), environment.clone());
    let made = tokio::task::spawn_blocking(move || odek_models::client_with(&url, &environment, adjust));
    Ok(made.await.map_err(std::io::Error::from)??)
}

pub(crate) async fn within<T>(
    seconds: NonZeroU32,
    setting: &'static str,
    work: impl Future<Output = Result<T, WebError>>,
) -> Result<T, WebError> {
    let done = tokio::time::timeout(Duration::from_secs(seconds.get().into()), Box::pin(work)).await;
    done.map_err(|_| WebError::TimedOut { seconds: seconds.get(), setting })?
}

/// A fragment is never sent. Shown in a result, it could pass for an address that the page gave.
fn without_fragment(written: &str) -> &str {
    written.split('#').next().unwrap_or(written).trim()
}

pub(crate) fn parse(written: &str) -> Result<Url, WebError> {
    let url = Url::parse(without_fragment(written)).ok();
    url.filter(|url| ["http", "https"].contains(&url.scheme()))
        .ok_or_else(|| WebError::Address(written.into()))
}

pub(crate) fn action(method: &Method, written: &str, carries_data: bool) -> Result<Action, WebError> {
    Ok(Action::Request(WebRequest {
        method: method.to_string(),
        url: parse(written)?.into(),
        written: without_fragment(written).into(),
        is_plain: !carries_data && [Method::GET, Method::HEAD].contains(method),
    }))
}

pub(crate) fn header(response: &Response, name: HeaderName) -> String {
    response
        .headers()
        .get(name)
        .map(|value| String::from_utf8_lossy(value.as_bytes()).into())
        .unwrap_or_default()
}

/// The body, or its start if it has more than `most` bytes, and whether it is whole.
pub(crate) async fn body(response: &mut Response, most: usize) -> Result<(Vec<u8>, bool), WebError> {
    let encodings = header(response, CONTENT_ENCODING).to_lowercase();
    let compression = COMPRESSIONS.iter().find(|known| encodings.split(',').any(|it| it.trim() == **known));
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if let Some(compression) = compression {
            return Err(WebError::Compressed(compression));
        }
        let room = most - bytes.len();
        bytes.extend_from_slice(&chunk[..chunk.len().min(room)]);
        if chunk.len() > room {
            return Ok((bytes, false));
        }
    }
    Ok((bytes, true))
}

pub(crate) async fn whole_body(response: &mut Response) -> Result<Vec<u8>, WebError> {
    let (bytes, is_whole) = body(response, MOST_MIB << 20).await?;
    if is_whole { Ok(bytes) } else { Err(WebError::TooLarge(MOST_MIB)) }
}
