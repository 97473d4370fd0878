//! `odek-reader ADDRESS CONTENT_TYPE SECONDS` turns the page on its input into text on its output.
//! The parsers can panic, loop or swell on hostile input, and their tables would weigh on the daemon.

mod charset;
mod html;

use std::io::{self, Read, Write};
use std::process::ExitCode;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use url::Url;

const MOST_MEMORY: u64 = 512 << 20;
const BINARY_PROBE: usize = 4096;

/// Each completes "Cannot read the page: ...".
#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error("odek-reader is run by odekd, with an address, a content type and a time limit")]
    Usage,
    #[error("it is not text, HTML or a PDF, but `{0}`; download it with the shell")]
    Binary(String),
    #[error("it is a broken or locked PDF ({0})")]
    Pdf(#[from] pdf_extract::OutputError),
    #[error("it has no text; it may be a scan, or need JavaScript")]
    Empty,
    #[error("the reader could not be limited: {0}")]
    Limit(#[from] nix::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "{error}");
    ExitCode::FAILURE
}

fn run() -> Result<(), ReadError> {
    let arguments: Vec<_> = std::env::args_os().skip(1).filter_map(|it| it.into_string().ok()).collect();
    let [address, content_type, seconds] = arguments.as_slice() else { return Err(ReadError::Usage) };
    let (address, seconds) = Url::parse(address).ok().zip(seconds.parse().ok()).ok_or(ReadError::Usage)?;
    // The daemon keeps the time too, but it may die first.
    for (resource, most) in
        [(Resource::RLIMIT_AS, MOST_MEMORY), (Resource::RLIMIT_CPU, seconds), (Resource::RLIMIT_CORE, 0)]
    {
        let most = most.min(getrlimit(resource)?.1);
        setrlimit(resource, most, most)?;
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let text = text_of(&bytes, &address, &content_type.to_lowercase())?;
    if text.trim().is_empty() {
        return Err(ReadError::Empty);
    }
    Ok(io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())?)
}

fn text_of(bytes: &[u8], address: &Url, content_type: &str) -> Result<String, ReadError> {
    // Servers label PDFs as anything, and error pages as PDFs.
    if bytes.trim_ascii_start().starts_with(b"%PDF-") {
        return Ok(pdf_extract::extract_text_from_mem(bytes)?.trim().to_owned());
    }
    let text = charset::decode(bytes, content_type);
    if text.bytes().take(BINARY_PROBE).any(|byte| byte == 0) {
        return Err(ReadError::Binary(content_type.into()));
    }
    let start = text.trim_start().chars().take(20).collect::<String>().to_lowercase();
    let looks_like_html = start.starts_with("<!doctype html") || start.starts_with("<html");
    if content_type.contains("html") || (looks_like_html && !content_type.starts_with("text/plain")) {
        return Ok(html::markdown(&text, address)?);
    }
    Ok(text.into_owned())
}
