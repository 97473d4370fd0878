//! `glob`: finds files by name.

use std::path::{Path, PathBuf};

use odek_core::Action;
use odek_exec::Kind;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::blocking::{Disk, cannot, with_disk};
use crate::tool::Definition;
use crate::walk::{Pattern, Walk};
use crate::{Context, arguments, listing};

const DEFAULT_RESULTS: usize = 50;
const MAX_RESULTS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Glob {
    /// `*.rs` matches at any depth, `./*` only at the top, `src/**/*.c` by path
    pattern: String,
    path: Option<PathBuf>,
    limit: Option<usize>,
}

impl Definition for Glob {
    const NAME: &str = "glob";
    const DESCRIPTION: &str = "List files and directories.";
    const READ_ONLY: bool = true;

    fn action(self) -> Action {
        Action::Read(self.root_and_rest().0)
    }

    async fn run(self, context: &Context) -> Result<String, String> {
        let limit = arguments::count(self.limit, DEFAULT_RESULTS, MAX_RESULTS);
        let (root, pattern) = self.root_and_rest();
        with_disk(context, move |disk| find(disk, &root, &pattern, limit)).await
    }
}

impl Glob {
    /// Moves the pattern's fixed directories to the root, so that only they are walked.
    fn root_and_rest(&self) -> (PathBuf, String) {
        let pattern = self.pattern.trim_end_matches('/');
        let fixed = pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len());
        match pattern[..fixed].rfind('/') {
            Some(slash) => {
                let root = self.path.clone().unwrap_or_default().join(&pattern[..=slash]);
                (root, format!(".{}", &pattern[slash..]))
            }
            None => (self.path.clone().unwrap_or_else(|| ".".into()), pattern.into()),
        }
    }
}

fn find(disk: &Disk, path: &Path, pattern: &str, limit: usize) -> Result<String, String> {
    let matcher = Pattern::new(pattern)?;
    let is_bounded = pattern.contains('/') && !pattern.contains("**");
    let depth = if is_bounded { pattern.matches('/').count() + 1 } else { usize::MAX };
    let root = disk.files.locate(path).map_err(|error| cannot("list", path, error))?;
    let mut walk = Walk::new(disk, &root, depth).map_err(|error| cannot("list", path, error))?;
    let found = walk.by_ref().filter(|entry| matcher.matches(&entry.path, &root.path)).take(limit + 1);
    let lines: Vec<_> =
        found.map(|it| disk.show(&it.path) + if it.kind == Kind::Directory { "/" } else { "" }).collect();
    Ok(listing::render(lines, limit, MAX_RESULTS, walk.unreadable))
}
