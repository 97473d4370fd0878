//! Has `odek-reader` turn a download into text.

use std::num::NonZeroU32;
use std::process::Stdio;

use reqwest::Url;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::Semaphore;

use crate::error::WebError;
use crate::http::MOST_MIB;

const PROGRAM: &str = "odek-reader";
const DOCUMENT_SECONDS: NonZeroU32 = NonZeroU32::new(120).unwrap();
const FAULT_BYTES: usize = 1024;
/// Each may take all the memory that it is allowed.
static READERS: Semaphore = Semaphore::const_new(2);

/// With this status, what the reader wrote is the address that the page leads on to.
const REDIRECT_STATUS: i32 = 3;

pub(crate) enum Page {
    Text(String),
    Redirect(String),
}

/// A file's text, or why it has none. A form feed parts the pages of a PDF.
pub async fn read_document(
    bytes: Vec<u8>,
    path: &std::path::Path,
    media_type: &str,
) -> Result<String, String> {
    let url = Url::from_file_path(path).map_err(|()| "its path is not absolute")?;
    match read(bytes, &url, media_type, DOCUMENT_SECONDS).await.map_err(|error| error.to_string())? {
        Page::Text(text) => Ok(text),
        Page::Redirect(_) => Err("it only leads on to another page".into()),
    }
}

/// Dropping the future ends the process.
pub(crate) async fn read(
    bytes: Vec<u8>,
    url: &Url,
    content_type: &str,
    seconds: NonZeroU32,
) -> Result<Page, WebError> {
    let _turn = READERS.acquire().await;
    let path = std::env::current_exe()?.with_file_name(PROGRAM);
    let mut command = Command::new(&path);
    command.args([url.as_str(), content_type, &seconds.to_string()]).env_clear().kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|source| WebError::NoReader { path, source })?;
    if let Some(mut input) = child.stdin.take() {
        // It writes nothing until it has read all, and if it has died its status says more than this would.
        let _ = input.write_all(&bytes).await;
    }
    drop(bytes);
    let (text, fault) = tokio::try_join!(
        take(child.stdout.take(), (MOST_MIB << 20) + 1),
        take(child.stderr.take(), FAULT_BYTES)
    )?;
    if text.len() > MOST_MIB << 20 {
        return Err(WebError::TooLarge(MOST_MIB));
    }
    match child.wait().await?.code() {
        Some(0) => Ok(Page::Text(text)),
        Some(REDIRECT_STATUS) => Ok(Page::Redirect(text)),
        Some(1) => Err(WebError::Unreadable(fault.trim().into())),
        _ => Err(WebError::Crashed),
    }
}

async fn take(pipe: Option<impl AsyncRead + Unpin>, most: usize) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(most as u64).read_to_end(&mut bytes).await?;
    }
    Ok(String::from_utf8(bytes).unwrap_or_else(|cut| String::from_utf8_lossy(cut.as_bytes()).into()))
}
