//! The tools that read the web, and the address guard that they go through.

mod address;
mod error;
mod fetch;
mod http;
mod reader;
mod request;
mod search;
mod settings;

use std::sync::Arc;

use odek_settings::Environment;
use odek_tools::Tool;
pub use reader::read_document;
pub use settings::WebSettings;

use crate::http::Web;

pub const FETCH: &str = "web_fetch";
pub const SEARCH: &str = "web_search";
pub const REQUEST: &str = "http_request";
pub const NAMES: &[&str] = &[FETCH, SEARCH, REQUEST];

pub fn construct(name: &str, settings: &WebSettings, environment: &Environment) -> Option<Arc<dyn Tool>> {
    let web = || Web::new(settings.web.clone(), environment);
    Some(match name {
        FETCH => Arc::new(fetch::Fetch::new(web())),
        SEARCH => Arc::new(search::Search::new(settings.web_search.clone(), environment)),
        REQUEST => Arc::new(request::HttpRequest(web())),
        _ => return None,
    })
}
