//! `web_fetch`: a page as Markdown, piece by piece.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use odek_core::{Action, ToolSpec, Wants};
use odek_tools::{Context, Output, Tool, arguments};
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Method, Url};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::WebError;
use crate::http::{self, Web};
use crate::reader::{self, Page};

const PIECE_BYTES: usize = 24 << 10;
const KEPT_PAGES: usize = 4;
const MOST_REDIRECTS: usize = 5;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    url: String,
    offset: Option<usize>,
}

pub(crate) struct Fetch {
    web: Web,
    /// The run's latest long pages, so that their pieces come from one download and fit together.
    kept: Mutex<Vec<(Url, Arc<str>)>>,
}

#[async_trait]
impl Tool for Fetch {
    fn spec(&self) -> ToolSpec {
        arguments::spec::<Arguments>(crate::FETCH, "Read a web page or PDF as Markdown.", true)
    }

    fn action(&self, arguments: &str) -> Result<(Action, Wants), String> {
        let Arguments { url, .. } = arguments::parse(arguments)?;
        let action =
            http::action(&Method::GET, &url, false).map_err(|error| format!("Cannot fetch: {error}"))?;
        Ok((action, Wants::default()))
    }

    async fn call(&self, arguments: &str, context: &Context) -> Output {
        let fetched = async {
            let Arguments { url, offset } = arguments::parse(arguments)?;
            let read = self.web.in_time(self.read(&url, offset.unwrap_or(0), context)).await;
            read.map_err(|error| format!("Cannot fetch {url}: {error}"))
        };
        fetched.await.into()
    }
}

impl Fetch {
    pub fn new(web: Web) -> Self {
        Self { web, kept: Mutex::default() }
    }

    fn kept(&self) -> MutexGuard<'_, Vec<(Url, Arc<str>)>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn read(&self, written: &str, offset: usize, context: &Context) -> Result<String, WebError> {
        let url = http::parse(written)?;
        let known = self.kept().iter().rfind(|(kept, _)| *kept == url).map(|(_, text)| Arc::clone(text));
        if let Some(text) = known.filter(|_| offset > 0) {
            return piece(&text, offset);
        }
        let mut text = self.download(&url).await?;
        // Before it is cut, or half a key could stay.
        context.redactor.redact_in_place(&mut text);
        let shown = piece(&text, offset);
        if text.len() > PIECE_BYTES {
            let mut kept = self.kept();
            kept.push((url, text.into()));
            if kept.len() > KEPT_PAGES {
                kept.remove(0);
            }
        }
        shown
    }

    async fn download(&self, asked: &Url) -> Result<String, WebError> {
        let mut url = asked.clone();
        for _ in 0..=MOST_REDIRECTS {
            match self.visit(&url).await? {
                Page::Text(text) if url == *asked => return Ok(text),
                Page::Text(text) => return Ok(format!("[Redirected to {}]\n\n{text}", without_login(url))),
                Page::Redirect(to) => url = http::parse(url.join(&to).as_ref().map_or(&to, Url::as_str))?,
            }
        }
        Err(WebError::Redirects(MOST_REDIRECTS))
    }

    async fn visit(&self, url: &Url) -> Result<Page, WebError> {
        let mut response = self.web.get(url).await?;
        let location = http::header(&response, LOCATION);
        if response.status().is_redirection() && !location.is_empty() {
            return Ok(Page::Redirect(location));
        } else if !response.status().is_success() {
            return Err(WebError::Status(response.status()));
        }
        let bytes = http::whole_body(&mut response).await?;
        let content_type = http::header(&response, CONTENT_TYPE);
        reader::read(bytes, response.url(), &content_type, self.web.settings.timeout_seconds).await
    }
}

fn without_login(mut url: Url) -> Url {
    let _ = url.set_password(None).and(url.set_username(""));
    url
}

fn piece(text: &str, offset: usize) -> Result<String, WebError> {
    if offset >= text.len() {
        return Err(WebError::Offset { offset, length: text.len() });
    }
    let start = text.floor_char_boundary(offset);
    if text.len() - start <= PIECE_BYTES {
        return Ok(text[start..].into());
    }
    let most = &text[start..text.floor_char_boundary(start + PIECE_BYTES)];
    let break_at = |c: char| most.rfind(c).filter(|at| *at > PIECE_BYTES / 2);
    let end = start + break_at('\n').or_else(|| break_at(' ')).map_or(most.len(), |at| at + 1);
    Ok(format!("{}\n[{end} of {} bytes. More with offset={end}.]", &text[start..end], text.len()))
}
