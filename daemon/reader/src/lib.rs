//! `odek-reader ADDRESS CONTENT_TYPE SECONDS` turns the page on its input into text on its output.
//! For a page that only leads on to another, it writes that address and ends with `REDIRECT_STATUS`.
//! The parsers can panic, loop or swell on hostile input, and their tables would weigh on the daemon.

mod charset;
mod html;
mod refresh;

use std::io::{self, Read, Write};
use std::process::ExitCode;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use url::Url;

const MOST_MEMORY: u64 = 512 << 20;
const BINARY_PROBE: usize = 4096;
const REDIRECT_STATUS: u8 = 3;
const GZIP_START: &[u8] = b"\x1f\x8b";

#[derive(Debug, PartialEq)]
enum Page {
    Text(String),
    Redirect(Url),
}

/// Each completes "Cannot read the page: ...".
#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error("odek-reader is run by odekd, with an address, a content type and a time limit")]
    Usage,
    #[error("it is not text, HTML or a PDF, but `{0}`; download it with the shell")]
    Binary(String),
    #[error("it is compressed with gzip; download and unpack it with the shell")]
    Compressed,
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
    run().unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "{error}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode, ReadError> {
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
    let (output, status) = match read(&bytes, &address, &content_type.to_lowercase())? {
        Page::Text(text) if text.trim().is_empty() => return Err(ReadError::Empty),
        Page::Text(text) => (text, ExitCode::SUCCESS),
        Page::Redirect(target) => (target.into(), REDIRECT_STATUS.into()),
    };
    io::stdout().write_all(output.as_bytes()).and_then(|()| io::stdout().flush())?;
    Ok(status)
}

fn read(bytes: &[u8], address: &Url, content_type: &str) -> Result<Page, ReadError> {
    // Servers label PDFs as anything, and error pages as PDFs.
    if bytes.trim_ascii_start().starts_with(b"%PDF-") {
        let pages = pdf_extract::extract_text_from_mem_by_pages(bytes)?;
        return Ok(Page::Text(pages.iter().map(|page| page.trim()).collect::<Vec<_>>().join("\n\n\x0c")));
    } else if bytes.starts_with(GZIP_START) {
        return Err(ReadError::Compressed);
    }
    let text = charset::decode(bytes, content_type, address);
    if text.bytes().take(BINARY_PROBE).any(|byte| byte == 0) {
        return Err(ReadError::Binary(content_type.into()));
    }
    let start = text.trim_start().chars().take(20).collect::<String>().to_lowercase();
    let looks_like_html = start.starts_with("<!doctype html") || start.starts_with("<html");
    if content_type.contains("html") || (looks_like_html && !content_type.starts_with("text/plain")) {
        return Ok(html::read(&text, address)?);
    }
    Ok(Page::Text(text.into_owned()))
}
