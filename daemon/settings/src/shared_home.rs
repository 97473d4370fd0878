//! A home that the Go odek made. Both programs read `schedules.json`, so its jobs would run twice.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::tree;

/// Has copies of the Go odek's files that this odek also writes.
pub const FOLDER: &str = "go-odek";

/// While this file exists, no job runs.
pub fn hold(home: &Path) -> PathBuf {
    home.join(FOLDER).join("jobs-held")
}

pub(crate) fn apply(home: &Path, config: &mut Value, warnings: &mut Vec<String>) {
    if hold(home).exists() {
        tree::set(config, "schedules.enabled", false.into());
        warnings.push(
            "this home has the Go odek's jobs, so no job runs here until `odek import odek --take-jobs`"
                .into(),
        );
    }
}
