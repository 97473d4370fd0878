//! How much each address has asked for in its current minute.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::StatusCode;

use crate::problem::Problem;

const WINDOW: Duration = Duration::from_secs(60);
const MOST_ADDRESSES: usize = 10_000;

/// Strangers are counted apart, so that they use up nothing of the owner's, even behind one proxy.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Requests,
    Prompts,
    Refusals,
    Webhooks,
}

#[derive(Default)]
pub(crate) struct Rates(Mutex<HashMap<(IpAddr, Kind), (Instant, u32)>>);

impl Rates {
    pub fn take(&self, client: IpAddr, kind: Kind, most: u32) -> Result<(), Problem> {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if counts.len() >= MOST_ADDRESSES {
            counts.retain(|(_, kind), (since, _)| *kind != Kind::Refusals && since.elapsed() < WINDOW);
        }
        let (since, count) = counts.entry((client, kind)).or_insert((Instant::now(), 0));
        if since.elapsed() >= WINDOW {
            (*since, *count) = (Instant::now(), 0);
        }
        *count = count.saturating_add(1);
        if *count <= most {
            return Ok(());
        }
        let what = match kind {
            Kind::Requests => "requests (web.requests_per_minute)",
            Kind::Prompts => "prompts (web.prompts_per_minute)",
            Kind::Refusals => "requests without the right credentials",
            Kind::Webhooks => "webhooks",
        };
        let seconds = WINDOW.saturating_sub(since.elapsed()).as_secs() + 1;
        let message = format!("over the limit of {most} {what} a minute; try again in {seconds} s");
        Err(Problem { retry_seconds: Some(seconds), ..Problem::new(StatusCode::TOO_MANY_REQUESTS, message) })
    }
}
