//! The web UI and the HTTP API, a surface over the service. It builds no agent.
//!
//! Connections and event streams have a thread of their own while the site is open, so that no number of
//! viewers slows a run. Handlers run on the daemon's thread, where a client that leaves cannot cut them short.

mod api;
mod call;
mod credentials;
mod events;
mod gate;
mod listener;
mod log;
mod metrics;
mod openai;
mod openapi;
mod pages;
mod problem;
mod rates;
mod routes;
mod settings;
mod site;
mod webhooks;

pub use settings::check_settings;
pub use site::{Opened, Opening, Site, SiteError, Troubles};
