//! `write_file`: creates or replaces a file.

use std::path::PathBuf;

use odek_core::Action;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Context;
use crate::blocking::{cannot, with_disk};
use crate::tool::Definition;

const MAX_BYTES: usize = 1 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteFile {
    path: PathBuf,
    content: String,
}

impl Definition for WriteFile {
    const NAME: &str = "write_file";
    const DESCRIPTION: &str = "Create or replace a file and its directories.";
    const READ_ONLY: bool = false;

    fn action(self) -> Action {
        Action::Write(self.path)
    }

    async fn run(self, context: &Context) -> Result<String, String> {
        let Self { path, content } = self;
        if content.len() > MAX_BYTES {
            let reason = format!("the content is over {} MiB; write it in parts", MAX_BYTES >> 20);
            return Err(cannot("write", &path, reason));
        }
        with_disk(context, move |disk| {
            disk.files.write(&path, content.as_bytes()).map_err(|error| cannot("write", &path, error))?;
            Ok(format!("Wrote {} bytes to {}", content.len(), path.display()))
        })
        .await
    }
}
