//! What Tab offers: commands at the start of a line, and files after `@`.

use std::path::{Path, PathBuf};

use odek_proto::v1::SlashCommand;
use reedline::{Completer, CompletionResult, Span, Suggestion};

const MOST_FILES: usize = 500;

pub(super) struct Completion(pub Vec<SlashCommand>);

impl Completer for Completion {
    fn complete(&mut self, line: &str, position: usize) -> CompletionResult {
        let word =
            line.get(..position).and_then(|typed| typed.rsplit(char::is_whitespace).next()).unwrap_or("");
        let span = Span::new(position - word.len(), position);
        let suggest = |value: String, description| Suggestion {
            append_whitespace: !value.ends_with('/'),
            value,
            description,
            span,
            ..Suggestion::default()
        };
        CompletionResult::fresh(match word.split_at_checked(1) {
            Some(("/", start)) if span.start == 0 => {
                let fitting = self.0.iter().filter(|command| command.name.starts_with(start));
                fitting
                    .map(|command| suggest(format!("/{}", command.name), Some(command.meaning.clone())))
                    .collect()
            }
            Some(("@", start)) => {
                files(start).into_iter().map(|path| suggest(format!("@{path}"), None)).collect()
            }
            _ => Vec::new(),
        })
    }
}

/// A reference ends at white space, so a name that has any is not offered.
fn files(typed: &str) -> Vec<String> {
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let in_home = folder.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
    let path: PathBuf = in_home.unwrap_or_else(|| Path::new(".").join(folder));
    let fitting = path.read_dir().into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let is_usable = !name.contains(|c: char| c.is_whitespace() || c.is_control());
        let fits = name.starts_with(start) && (!start.is_empty() || !name.starts_with('.'));
        (is_usable && fits).then(|| format!("{folder}{name}{}", if entry.path().is_dir() { "/" } else { "" }))
    });
    let mut names: Vec<_> = fitting.collect();
    names.sort();
    names.truncate(MOST_FILES);
    names
}
