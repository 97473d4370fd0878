//! Replaces secrets in text with marks: the values that are configured, and whatever is shaped like a key.

mod key_lines;
mod shapes;

pub use shapes::WEB_TOKEN_PREFIX;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;
use serde::{Deserialize, Serialize};

const MARK: &str = "[REDACTED:";
/// A shape looks this far back to see whether it starts a word.
const CONTEXT_BYTES: usize = 2;

/// Has no `Debug`, since it holds keys.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Redactor {
    /// Names and values.
    secrets: Vec<(String, String)>,
    /// Ends every mark, and so tells this session's marks from text that only looks like one.
    tag: String,
}

struct Hit<'a> {
    /// Where the text that identifies it starts, which may be before the secret itself.
    from: usize,
    secret: Range<usize>,
    name: &'a str,
}

#[derive(Default)]
struct Scan<'a> {
    hits: Vec<Hit<'a>>,
    /// From here on, more text may yet show a secret.
    undecided: Option<usize>,
}

impl Scan<'_> {
    fn wait_at(&mut self, at: Option<usize>) {
        self.undecided = self.undecided.into_iter().chain(at).min();
    }
}

/// A short value or a plain word, such as `postgres`, would be found all over ordinary text.
fn is_distinctive(value: &[u8]) -> bool {
    value.len() >= 12 || (value.len() >= 8 && !value.iter().all(u8::is_ascii_lowercase))
}

/// Where `text` ends with the start of `word`, but not with all of it.
fn partial(text: &[u8], word: &[u8]) -> Option<usize> {
    (text.len().saturating_sub(word.len().saturating_sub(1))..text.len())
        .find(|at| word.starts_with(&text[*at..]))
}

impl Redactor {
    pub fn for_session(id: &str) -> Self {
        let tail = id.len().saturating_sub(4);
        Self { secrets: Vec::new(), tag: format!(":{}", id.get(tail..).unwrap_or("")) }
    }

    /// From names and values.
    pub fn of(secrets: Vec<(&str, &str)>) -> Self {
        let mut redactor = Self::default();
        secrets.into_iter().for_each(|(name, value)| redactor.add(name, value));
        redactor
    }

    pub fn add(&mut self, name: &str, value: &str) {
        let name: String =
            name.chars().filter(|c| c.is_ascii_alphanumeric() || "_-".contains(*c)).take(64).collect();
        let in_json = serde_json::Value::from(value.trim()).to_string();
        for form in [value.trim(), &in_json[1..in_json.len() - 1]] {
            if is_distinctive(form.as_bytes()) && self.secrets.iter().all(|(_, known)| known != form) {
                self.secrets.push((name.clone(), form.to_owned()));
            }
        }
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let scan = self.scan(text.as_bytes(), 0, true);
        if scan.hits.is_empty() {
            return Cow::Borrowed(text);
        }
        String::from_utf8_lossy(&self.rewrite(text.as_bytes(), 0..text.len(), &scan.hits)).into_owned().into()
    }

    /// Returns the text as it was, if that has changed it.
    pub fn redact_in_place(&self, text: &mut String) -> Option<String> {
        let Cow::Owned(redacted) = self.redact(text) else { return None };
        Some(std::mem::replace(text, redacted))
    }

    /// For a tool's result, which may show part of a file.
    pub fn redact_key_lines(&self, text: &mut String) {
        let lines = key_lines::find(text).into_iter();
        let hits: Vec<_> =
            lines.map(|secret| Hit { from: secret.start, secret, name: "private-key" }).collect();
        if !hits.is_empty() {
            *text =
                String::from_utf8_lossy(&self.rewrite(text.as_bytes(), 0..text.len(), &hits)).into_owned();
        }
    }

    pub fn holds_configured(&self, text: &str) -> bool {
        self.secrets.iter().any(|(_, value)| text.contains(value))
    }

    pub fn holds_mark(&self, text: &str) -> bool {
        text.split(MARK)
            .skip(1)
            .any(|rest| rest.split_once(']').is_some_and(|(inside, _)| inside.ends_with(&self.tag)))
    }

    pub fn stream(&self) -> RedactedStream<'_> {
        RedactedStream { redactor: self, held: Vec::new(), context: 0 }
    }

    /// The hits are in order, and what starts before `start` is left alone.
    fn scan(&self, text: &[u8], start: usize, is_whole: bool) -> Scan<'_> {
        let (mut scan, rest) = (Scan::default(), &text[start..]);
        for (name, value) in &self.secrets {
            let found = memmem::find_iter(rest, value).map(|at| start + at);
            scan.hits.extend(found.map(|from| Hit { from, secret: from..from + value.len(), name }));
            scan.wait_at(partial(rest, value.as_bytes()).filter(|_| !is_whole).map(|at| start + at));
        }
        shapes::scan(text, start, is_whole, &mut scan);
        scan.hits.sort_by_key(|hit| hit.secret.start);
        scan
    }

    fn rewrite(&self, text: &[u8], part: Range<usize>, hits: &[Hit<'_>]) -> Vec<u8> {
        let (mut out, mut done) = (Vec::with_capacity(part.len()), part.start);
        for Hit { secret, name, .. } in hits.iter().filter(|hit| hit.secret.end <= part.end) {
            if secret.start >= done {
                out.extend_from_slice(&text[done..secret.start]);
                out.extend_from_slice(format!("{MARK}{name}{}]", self.tag).as_bytes());
            }
            done = done.max(secret.end);
        }
        out.extend_from_slice(&text[done..part.end]);
        out
    }
}

/// Redacts text that arrives in pieces. It holds back only what may be the start of a secret.
pub struct RedactedStream<'a> {
    redactor: &'a Redactor,
    /// Starts with `context` bytes that have been passed on already.
    held: Vec<u8>,
    context: usize,
}

impl RedactedStream<'_> {
    pub fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(piece);
        self.release(false)
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.release(true)
    }

    fn release(&mut self, is_last: bool) -> Vec<u8> {
        let Scan { hits, undecided } = self.redactor.scan(&self.held, self.context, is_last);
        let mut end = undecided.unwrap_or(self.held.len());
        while let Some(cut) = hits.iter().find(|hit| hit.from < end && end < hit.secret.end) {
            end = cut.from;
        }
        let out = self.redactor.rewrite(&self.held, self.context..end, &hits);
        self.context = end.min(CONTEXT_BYTES);
        self.held.drain(..end - self.context);
        out
    }
}
