//! Why a call on the web failed. Each completes "Cannot fetch ...: ".

use std::io;
use std::net::IpAddr;
use std::path::PathBuf;

use odek_models::SetupError;
use reqwest::StatusCode;

#[derive(Debug, thiserror::Error)]
pub(crate) enum WebError {
    #[error("`{0}` is not an http or https address")]
    Address(String),
    #[error("`{0}` is not a valid method or header")]
    Header(String),
    #[error("cannot find the host {host}: {source}")]
    Lookup { host: String, source: io::Error },
    #[error(
        "{host} is at {address}, which is not on the public internet; the user can allow it by adding \
         \"{host}\" to web.internal_hosts in config.json"
    )]
    Private { host: String, address: IpAddr },
    #[error("{}", root_cause(.0))]
    Http(#[from] reqwest::Error),
    #[error(transparent)]
    Client(#[from] SetupError),
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("it redirects more than {0} times")]
    Redirects(usize),
    #[error("the server sent it compressed with {0}; download it with the shell (curl --compressed)")]
    Compressed(&'static str),
    #[error("it is larger than {0} MiB")]
    TooLarge(usize),
    #[error("it took more than {seconds} seconds, the limit in {setting}")]
    TimedOut { seconds: u32, setting: &'static str },
    #[error("cannot run {}: {source}; it is installed beside odekd", path.display())]
    NoReader { path: PathBuf, source: io::Error },
    #[error("{0}")]
    Unreadable(String),
    #[error("it is malformed, or too complex to read within the limits of time and memory")]
    Crashed,
    #[error("offset {offset} is past its end, {length}")]
    Offset { offset: usize, length: usize },
    #[error("{cause}; {fix}")]
    Search { cause: String, fix: &'static str },
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
