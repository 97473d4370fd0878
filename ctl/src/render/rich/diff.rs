//! What a call of a file tool has changed.

use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::styled::{FAINT, GREEN, Line, RED};
use crate::render::count;

const MOST_LINES: usize = 40;
const CONTEXT_LINES: usize = 2;
const MOST_TIME: Duration = Duration::from_millis(200);

pub(super) fn of_call(tool: &str, arguments: &str) -> Vec<Line> {
    let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
    let text = |key| arguments[key].as_str().unwrap_or("");
    let (old, new) = match tool {
        "patch" => (text("old_string"), text("new_string")),
        "write_file" => ("", text("content")),
        _ => return Vec::new(),
    };
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let diff = TextDiff::configure().timeout(MOST_TIME).diff_slices(&old, &new);
    let operations = diff.grouped_ops(CONTEXT_LINES).concat();
    let mut changes = operations.iter().flat_map(|operation| diff.iter_changes(operation));
    let shown = changes.by_ref().take(MOST_LINES).map(|change| {
        let (style, sign) = match change.tag() {
            ChangeTag::Delete => (RED, '-'),
            ChangeTag::Insert => (GREEN, '+'),
            ChangeTag::Equal => (FAINT, ' '),
        };
        Line::default().with(style, &format!("  {sign} {}", change.value()))
    });
    let mut lines: Vec<_> = shown.collect();
    let left_out = changes.count();
    lines
        .extend((left_out > 0).then(|| Line::prose(FAINT, &format!("  … {}", count(left_out, "more line")))));
    lines
}
