//! The worker that runs language and speech models on this machine.
//!
//! The daemon starts it on demand and speaks Chat Completions to it over a Unix socket.
//! `server` queues requests for the `engine` thread, which finds the model (`fetch`), loads it
//! (`model`, `vocab`), writes the prompt in the model's format (`chat`) and generates the
//! reply (`decode`). A recording takes the same queue, to `audio` and then `whisper`, and texts to `embedding`.
//! The worker never runs a tool and keeps nothing on disk but models.

mod audio;
mod chat;
mod decode;
mod embedding;
mod engine;
mod error;
mod events;
mod fetch;
mod gguf;
mod model;
mod request;
mod server;
mod vocab;
mod whisper;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

/// Runs language and speech models for odekd, which starts this program when it needs it.
#[derive(Parser)]
#[command(name = "odek-local", version)]
struct Options {
    /// The Unix socket to serve on
    #[arg(long, value_name = "NAME")]
    socket: PathBuf,
    /// The folder that holds downloaded models
    #[arg(long, value_name = "DIR")]
    cache: PathBuf,
    /// Exit after this long with no request in flight
    #[arg(long, value_name = "N", default_value_t = 300)]
    idle_seconds: u32,
}

pub fn main() -> ExitCode {
    let options = Options::parse();
    let idle = Duration::from_secs(options.idle_seconds.into());
    match server::serve(&options.socket, options.cache, idle) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("odek-local: {error}");
            ExitCode::FAILURE
        }
    }
}
