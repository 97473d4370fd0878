//! The keys that can be told by their look.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input};
use memchr::memmem;

use super::{Hit, Scan, is_distinctive, partial};

/// That of odek's own site, so that a pasted address gives nothing away.
pub const WEB_TOKEN_PREFIX: &str = "odekweb_";
/// No key is longer, so a stream never holds back more.
const LONGEST: usize = 16 << 10;
const LONGEST_AUTHORITY: usize = 512;

#[derive(Clone, Copy)]
enum Shape {
    /// At least this many letters, digits, `_` and `-` follow, and look random.
    Token(usize),
    /// The same, after a bot's number.
    BotToken,
    Jwt,
    PrivateKey,
    UrlPassword,
    /// A literal value for a variable with a secret's name, as in a `.env`.
    Assigned,
}

#[rustfmt::skip]
const SHAPES: &[(&str, Shape)] = &[
    ("sk-", Shape::Token(20)), ("sk_live_", Shape::Token(16)), ("rk_live_", Shape::Token(16)),
    ("gsk_", Shape::Token(20)), ("xai-", Shape::Token(20)), ("hf_", Shape::Token(30)),
    ("ghp_", Shape::Token(30)), ("gho_", Shape::Token(30)), ("ghu_", Shape::Token(30)),
    ("ghs_", Shape::Token(30)), ("ghr_", Shape::Token(30)), ("github_pat_", Shape::Token(22)),
    ("glpat-", Shape::Token(20)), ("npm_", Shape::Token(36)), ("pypi-", Shape::Token(50)),
    ("xoxb-", Shape::Token(10)), ("xoxp-", Shape::Token(10)), ("xapp-", Shape::Token(10)),
    ("AIza", Shape::Token(30)), ("ya29.", Shape::Token(30)), ("AKIA", Shape::Token(16)),
    ("ASIA", Shape::Token(16)), (":AA", Shape::BotToken), ("eyJ", Shape::Jwt),
    (WEB_TOKEN_PREFIX, Shape::Token(30)), ("-----BEGIN ", Shape::PrivateKey), ("://", Shape::UrlPassword),
    ("PASSWORD=", Shape::Assigned), ("SECRET=", Shape::Assigned), ("_KEY=", Shape::Assigned), ("TOKEN=", Shape::Assigned),
];

static STARTS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    AhoCorasick::builder().kind(Some(AhoCorasickKind::DFA)).build(SHAPES.iter().map(|(start, _)| start)).ok()
});

pub(super) fn scan(text: &[u8], start: usize, is_whole: bool, scan: &mut Scan<'_>) {
    let Some(starts) = &*STARTS else { return };
    let mut at = start;
    while let Some(found) = starts.find(Input::new(text).range(at..)) {
        let (from, shape) = (found.start(), SHAPES[found.pattern().as_usize()].1);
        let window = &text[from..text.len().min(from + LONGEST)];
        let (read, secret) =
            if may_start(shape, &text[..from]) { measure(shape, window, found.len()) } else { (0, None) };
        if !is_whole && read == window.len() && read < LONGEST {
            return scan.wait_at(Some(from));
        }
        at = from + secret.as_ref().map_or(1, |secret| secret.end);
        scan.hits.extend(secret.map(|secret| Hit {
            from,
            secret: from + secret.start..from + secret.end,
            name: name(shape),
        }));
    }
    if !is_whole {
        scan.wait_at(
            SHAPES
                .iter()
                .filter_map(|(word, _)| partial(&text[at..], word.as_bytes()))
                .min()
                .map(|rest| at + rest),
        );
    }
}

fn name(shape: Shape) -> &'static str {
    match shape {
        Shape::Token(_) | Shape::BotToken | Shape::Jwt => "token",
        Shape::PrivateKey => "private-key",
        Shape::UrlPassword => "password",
        Shape::Assigned => "value",
    }
}

fn is_in_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-".contains(&byte)
}

/// In JSON, a line's first word follows a `\n`.
fn may_start(shape: Shape, before: &[u8]) -> bool {
    match (shape, before) {
        (Shape::BotToken, _) => before.last().is_some_and(u8::is_ascii_digit),
        (Shape::Token(_) | Shape::Jwt, [.., b'\\', _]) => true,
        (Shape::Token(_) | Shape::Jwt, [.., last]) => !is_in_token(*last),
        _ => true,
    }
}

/// How far `text` had to be read, and where in it the secret is, if there is one.
fn measure(shape: Shape, text: &[u8], start: usize) -> (usize, Option<Range<usize>>) {
    let end_of = |from: usize, belongs: &dyn Fn(u8) -> bool| {
        from + text[from..].iter().take_while(|byte| belongs(**byte)).count()
    };
    match shape {
        Shape::Token(least) => {
            let end = end_of(start, &is_in_token);
            (end, (end - start >= least && looks_random(&text[start..end])).then_some(0..end))
        }
        Shape::BotToken => {
            let end = end_of(start, &is_in_token);
            (end, (end - start >= 30).then_some(1..end))
        }
        Shape::Jwt => {
            let end = end_of(start, &|byte| is_in_token(byte) || byte == b'.');
            let parts: Vec<_> = text[..end].split(|byte| *byte == b'.').take(3).map(<[u8]>::len).collect();
            (
                end,
                (parts.len() == 3 && parts.iter().all(|part| *part >= 10))
                    .then(|| 0..parts.iter().sum::<usize>() + 2),
            )
        }
        Shape::PrivateKey => {
            let label = end_of(start, &|byte| byte.is_ascii_uppercase() || byte == b' ');
            let body = end_of(label, &|byte| byte == b'-');
            if memmem::find(&text[..label], b"PRIVATE KEY").is_none() {
                return (label, None);
            }
            let end = end_of(body, &|byte| byte.is_ascii_alphanumeric() || b"+/=\\ \t\r\n".contains(&byte));
            (end, key_body(text, body..end))
        }
        Shape::Assigned => {
            let start = start + usize::from(matches!(text.get(start), Some(b'"' | b'\'')));
            let end = end_of(start, &|byte| is_in_token(byte) || b"+/=.!@#%^*~".contains(&byte));
            let value = &text[start..end];
            // Neither code nor a path, and not one that another shape names better.
            let is_literal = !matches!(text.get(end), Some(b'(' | b'[' | b':'))
                && value.first().is_some_and(|first| !b"./~".contains(first) || !value.contains(&b'.'))
                && STARTS
                    .as_ref()
                    .is_none_or(|starts| starts.find(value).is_none_or(|found| found.start() > 0));
            let is_secret = value.len() >= 12 && value.iter().any(u8::is_ascii_digit) && looks_random(value);
            (end, (is_literal && is_secret).then_some(start..end))
        }
        Shape::UrlPassword => {
            let end = end_of(start, &|byte| byte.is_ascii_graphic() && !b"/\\\"'<>?#".contains(&byte));
            (end, password(text, start..end.min(LONGEST_AUTHORITY)))
        }
    }
}

/// Names such as `sk-learn-tutorial-notebook` and `npm_config_cache` are words; keys have a long part that is none.
fn looks_random(body: &[u8]) -> bool {
    let has = |part: &[u8], kind: fn(&u8) -> bool| usize::from(part.iter().any(kind));
    let kinds = |part| {
        has(part, u8::is_ascii_digit) + has(part, u8::is_ascii_lowercase) + has(part, u8::is_ascii_uppercase)
    };
    body.split(|byte| b"_-".contains(byte))
        .any(|part| part.len() >= 24 || (part.len() >= 10 && kinds(part) >= 2))
}

/// From the first long line of base64 to the last character of the key.
fn key_body(text: &[u8], within: Range<usize>) -> Option<Range<usize>> {
    let body = &text[within.clone()];
    body.split(u8::is_ascii_whitespace).find(|line| line.len() >= 40)?;
    let first = body.iter().position(|byte| !byte.is_ascii_whitespace())?;
    let last = body.iter().rposition(|byte| !byte.is_ascii_whitespace() && *byte != b'\\')?;
    Some(within.start + first..within.start + last + 1)
}

fn password(text: &[u8], authority: Range<usize>) -> Option<Range<usize>> {
    let end = authority.start + memchr::memrchr(b'@', &text[authority.clone()])?;
    let start = authority.start + memchr::memchr(b':', &text[authority.start..end])? + 1;
    let is_placeholder = text[start..end].first().is_some_and(|first| b"${%[*".contains(first));
    (is_distinctive(&text[start..end]) && !is_placeholder).then_some(start..end)
}
