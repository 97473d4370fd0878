//! The routes under `/api`. Each handler converts its request, calls the service, and converts the answer.

mod approvals;
mod journals;
mod loops;
mod operations;
mod recall;
mod runs;
mod schedules;
mod sessions;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::routes::Routes;

const MOST_LISTED: u16 = 1000;

pub(crate) fn routes(routes: &mut Routes) {
    for add in [
        runs::routes,
        sessions::routes,
        journals::routes,
        approvals::routes,
        schedules::routes,
        operations::routes,
        recall::routes,
        loops::routes,
    ] {
        add(routes);
    }
}

#[derive(Deserialize, JsonSchema)]
struct InProfile {
    /// Empty for none. The default is the one that `odek serve` was given.
    profile: Option<String>,
}

fn limit(asked: Option<u16>, default: u16) -> usize {
    asked.unwrap_or(default).clamp(1, MOST_LISTED).into()
}
