//! `web_search`, on SearXNG or Brave. The owner chose its address, so the guard has no say in it.

use async_trait::async_trait;
use odek_core::{Action, ToolSpec, Wants, preview};
use odek_settings::Environment;
use odek_tools::{Context, Output, Tool, arguments};
use reqwest::header::ACCEPT;
use reqwest::{RequestBuilder, Url};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::error::WebError;
use crate::http;
use crate::settings::{Engine, Searching};

const BRAVE: &str = "https://api.search.brave.com";
const BRAVE_KEY: &str = "BRAVE_API_KEY";
const BRAVE_MOST_RESULTS: usize = 20;
const TITLE_CHARACTERS: usize = 200;
const SNIPPET_CHARACTERS: usize = 400;
const LONGEST_ADDRESS: usize = 2048;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    query: String,
    /// e.g. news
    category: Option<String>,
    max_results: Option<usize>,
}

pub(crate) struct Search {
    settings: Searching,
    environment: Environment,
}

#[async_trait]
impl Tool for Search {
    fn spec(&self) -> ToolSpec {
        arguments::spec::<Arguments>(crate::SEARCH, "Search the web.", true)
    }

    fn action(&self, arguments: &str) -> Result<(Action, Wants), String> {
        match arguments::parse::<Arguments>(arguments)?.query.trim() {
            "" => Err("Cannot search: the query is empty".into()),
            query => Ok((Action::Service(format!("search: {query}")), Wants::default())),
        }
    }

    async fn call(&self, arguments: &str, context: &Context) -> Output {
        let searched = async {
            let search = self.search(arguments::parse(arguments)?, context);
            let found =
                http::within(self.settings.timeout_seconds, "web_search.timeout_seconds", search).await;
            found.map_err(|error| format!("Cannot search: {error}"))
        };
        searched.await.into()
    }
}

impl Search {
    pub fn new(mut settings: Searching, environment: &Environment) -> Self {
        if settings.provider == Engine::Brave && settings.api_key.is_empty() {
            settings.api_key = environment.get(BRAVE_KEY).unwrap_or("").into();
        }
        let is_route = |name: &str| name.to_lowercase().ends_with("_proxy") || name == "SSL_CERT_FILE";
        Self { settings, environment: environment.iter().filter(|(name, _)| is_route(name)).collect() }
    }

    async fn search(&self, call: Arguments, context: &Context) -> Result<String, WebError> {
        let most = self.settings.max_results.get();
        let count = arguments::count(call.max_results, most, most);
        let category = call.category.as_deref().unwrap_or(&self.settings.categories);
        let url = self.endpoint(category)?;
        let request = http::client(&url, &self.environment, |builder| builder).await?.get(url);
        let request = self.ask(request.query(&[("q", &call.query)]), category, count);
        let mut response = request
            .header(ACCEPT, "application/json")
            .send()
            .await
            .map_err(|error| self.fault(WebError::from(error)))?;
        if !response.status().is_success() {
            return Err(self.fault(WebError::Status(response.status())));
        }
        let answer: Value = serde_json::from_slice(&http::whole_body(&mut response).await?)
            .map_err(|_| self.fault("the answer is not JSON"))?;
        let results = answer["results"].as_array().or(answer["web"]["results"].as_array());
        let entries: Vec<_> =
            results.into_iter().flatten().filter_map(|result| entry(result, context)).take(count).collect();
        match (entries.is_empty(), &answer["unresponsive_engines"]) {
            (true, Value::Array(failed)) if !failed.is_empty() => {
                Ok(format!("No results, but {} of the search engines did not answer.", failed.len()))
            }
            (true, _) => Ok("No results.".into()),
            (false, _) => Ok(entries.join("\n\n")),
        }
    }

    fn endpoint(&self, category: &str) -> Result<Url, WebError> {
        let base = self.settings.base_url.trim_end_matches('/');
        let address = match self.settings.provider {
            Engine::Searxng => format!("{}/search", base.trim_end_matches("/search")),
            Engine::Brave => {
                let index = if category == "news" { "news" } else { "web" };
                format!("{}/res/v1/{index}/search", if base.is_empty() { BRAVE } else { base })
            }
        };
        // It may hold a password, so it is not quoted.
        http::parse(&address).map_err(|_| self.fault("web_search.base_url is not an http or https address"))
    }

    fn ask(&self, request: RequestBuilder, category: &str, count: usize) -> RequestBuilder {
        let Searching { api_key, language, .. } = &self.settings;
        let count = count.min(BRAVE_MOST_RESULTS).to_string();
        let (request, fields) = match self.settings.provider {
            Engine::Searxng => (
                if api_key.is_empty() { request } else { request.bearer_auth(api_key) },
                [("format", "json"), ("categories", category), ("language", language)],
            ),
            Engine::Brave => (
                request.header("x-subscription-token", api_key),
                [("count", &*count), ("text_decorations", "false"), ("search_lang", language)],
            ),
        };
        fields
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .fold(request, |request, field| request.query(&[field]))
    }

    fn fault(&self, cause: impl ToString) -> WebError {
        let fix = match self.settings.provider {
            Engine::Searxng => {
                "the user should check web_search.base_url, and that SearXNG has `json` in search.formats"
            }
            Engine::Brave => "the user should check BRAVE_API_KEY in secrets.env, and its quota",
        };
        WebError::Search { cause: cause.to_string(), fix }
    }
}

fn entry(result: &Value, context: &Context) -> Option<String> {
    let text = |keys: [&str; 2], most| {
        preview(
            &context.redactor.redact(keys.iter().find_map(|key| result[key].as_str()).unwrap_or("")),
            most,
        )
    };
    let url = result["url"].as_str().filter(|url| url.len() <= LONGEST_ADDRESS)?;
    let lines = [
        text(["title", "url"], TITLE_CHARACTERS),
        url.to_owned(),
        text(["publishedDate", "page_age"], TITLE_CHARACTERS),
        text(["content", "description"], SNIPPET_CHARACTERS),
    ];
    Some(lines.into_iter().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"))
}
