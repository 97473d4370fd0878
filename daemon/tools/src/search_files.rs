//! `search_files`: finds lines, or file names, by regular expression.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use odek_core::Action;
use odek_exec::{Entry, FileError, Kind};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::blocking::{Disk, cannot, with_disk};
use crate::tool::Definition;
use crate::walk::{Pattern, Walk};
use crate::{Context, arguments, listing};

const DEFAULT_RESULTS: usize = 50;
const MAX_RESULTS: usize = 500;
const MAX_THREADS: usize = 8;
/// Files that a thread takes at a time, so that threads seldom wait for the walk.
const BATCH: usize = 16;
/// A file with a longer line is reported as not read in full.
const MAX_LINE_BYTES: usize = 16 << 20;
const SHOWN_BYTES: usize = 300;

#[derive(Deserialize, JsonSchema, Default, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Target {
    #[default]
    Content,
    Files,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchFiles {
    /// Regex; (?i) ignores case
    pattern: String,
    #[serde(default)]
    target: Target,
    path: Option<PathBuf>,
    /// Like `*.py`
    file_glob: Option<String>,
    limit: Option<usize>,
}

impl Definition for SearchFiles {
    const NAME: &str = "search_files";
    const DESCRIPTION: &str = "Search files, like grep. Returns path:line:text.";
    const READ_ONLY: bool = true;

    fn action(self) -> Action {
        Action::Read(self.root())
    }

    async fn run(self, context: &Context) -> Result<String, String> {
        with_disk(context, move |disk| self.search(disk)).await
    }
}

impl SearchFiles {
    fn root(&self) -> PathBuf {
        self.path.clone().unwrap_or_else(|| ".".into())
    }

    fn search(&self, disk: &Disk) -> Result<String, String> {
        let path = self.root();
        let limit = arguments::count(self.limit, DEFAULT_RESULTS, MAX_RESULTS);
        let glob = self.file_glob.as_deref().filter(|it| !it.is_empty()).map(Pattern::new).transpose()?;
        let root = disk.files.locate(&path).map_err(|error| cannot("search", &path, error))?;
        if root.kind == Kind::Special {
            return Err(cannot("search", &path, FileError::Special));
        }
        let mut walk = Walk::new(disk, &root, usize::MAX).map_err(|error| cannot("search", &path, error))?;
        let wanted = |entry: &Entry| {
            let bases = [&root.path, disk.files.workspace()];
            glob.as_ref().is_none_or(|glob| bases.iter().any(|base| glob.matches(&entry.path, base)))
        };
        let files = walk.by_ref().filter(|entry| entry.kind == Kind::File).filter(wanted);
        let (lines, unreadable) = match self.target {
            Target::Content => search_contents(disk, &self.regex()?, files, limit + 1),
            Target::Files => {
                let is_match = self.name_test(disk, &root)?;
                (files.filter(is_match).map(|it| disk.show(&it.path)).take(limit + 1).collect(), 0)
            }
        };
        Ok(listing::render(lines, limit, MAX_RESULTS, unreadable + walk.unreadable))
    }

    fn regex(&self) -> Result<RegexMatcher, String> {
        let regex = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(&self.pattern);
        regex.map_err(|error| format!("Bad pattern: {error}"))
    }

    /// Models write globs here as often as regular expressions, so a path may match as either.
    fn name_test(&self, disk: &Disk, root: &Entry) -> Result<impl Fn(&Entry) -> bool, String> {
        let (regex, glob) = match (self.regex(), Pattern::new(&self.pattern)) {
            (Err(error), Err(_)) => return Err(error),
            (regex, glob) => (regex.ok(), glob.ok()),
        };
        Ok(move |entry: &Entry| {
            let mut names = [disk.show(&entry.path)]
                .into_iter()
                .chain(entry.path.file_name().map(|it| it.to_string_lossy().into()));
            glob.as_ref().is_some_and(|glob| glob.matches(&entry.path, &root.path))
                || regex
                    .as_ref()
                    .is_some_and(|regex| names.any(|it| regex.is_match(it.as_bytes()) == Ok(true)))
        })
    }
}

#[derive(Default)]
struct Found {
    /// By the file's place in the walk, so that the result does not depend on the threads.
    lines: BTreeMap<usize, Vec<String>>,
    count: usize,
    unreadable: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first `wanted` matching lines or more, and how many files could not be read.
fn search_contents(
    disk: &Disk,
    regex: &RegexMatcher,
    files: impl Iterator<Item = Entry> + Send,
    wanted: usize,
) -> (Vec<String>, usize) {
    let (files, found) = (Mutex::new(files.enumerate()), Mutex::new(Found::default()));
    let work = || {
        let (regex, mut searcher) = (regex.clone(), searcher());
        while lock(&found).count < wanted {
            let batch: Vec<_> = lock(&files).by_ref().take(BATCH).collect();
            if batch.is_empty() {
                return;
            }
            for (place, file) in batch {
                let mut lines = Vec::new();
                let failed = search_file(disk, &regex, &mut searcher, &file, wanted, &mut lines).is_err();
                let mut found = lock(&found);
                found.unreadable += usize::from(failed);
                found.count += lines.len();
                found.lines.extend((!lines.is_empty()).then_some((place, lines)));
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS) {
            // With fewer threads it only takes longer.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    let found = std::mem::take(&mut *lock(&found));
    (found.lines.into_values().flatten().collect(), found.unreadable)
}

fn searcher() -> Searcher {
    SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .line_terminator(grep_matcher::LineTerminator::crlf())
        .heap_limit(Some(MAX_LINE_BYTES))
        .build()
}

fn search_file(
    disk: &Disk,
    regex: &RegexMatcher,
    searcher: &mut Searcher,
    file: &Entry,
    wanted: usize,
    lines: &mut Vec<String>,
) -> Result<(), FileError> {
    let sink = sinks::Bytes(|number, line| -> io::Result<bool> {
        let start = regex.find(line).ok().flatten().map_or(0, |found| found.start());
        lines.push(format!("{}:{number}:{}", disk.show(&file.path), excerpt(line, start)));
        Ok(lines.len() < wanted)
    });
    // Buffered, so that the look for a byte order mark costs no read of its own.
    Ok(searcher.search_reader(regex, io::BufReader::new(disk.open(file)?), sink)?)
}

/// The line, or if it is long the part around the match, with `…` where it was cut.
fn excerpt(line: &[u8], match_start: usize) -> String {
    let text = String::from_utf8_lossy(line);
    let text = text.trim_end_matches(['\r', '\n']);
    if text.len() <= SHOWN_BYTES {
        return text.into();
    }
    let match_start = String::from_utf8_lossy(&line[..match_start]).len();
    let start = text.floor_char_boundary(match_start.saturating_sub(SHOWN_BYTES / 3));
    let end = text.floor_char_boundary(start + SHOWN_BYTES);
    // Half a key would not be known for one, so a word that the cut goes through is left out.
    let part = |bytes: &mut dyn Iterator<Item = u8>| {
        let mut word = bytes.take(SHOWN_BYTES / 3);
        word.position(|byte| !byte.is_ascii_alphanumeric() && !b"-_+/".contains(&byte)).unwrap_or(0)
    };
    let start = if start > 0 { start + part(&mut text[start..end].bytes()) } else { start };
    let end = if end < text.len() { end - part(&mut text[start..end].bytes().rev()) } else { end };
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), &text[start..end], mark(end < text.len()))
}
