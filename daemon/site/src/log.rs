//! `serve.log`: who started what, and how it ended. It holds nothing that was said.

use std::fmt::Arguments;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use chrono::{SecondsFormat, Utc};
use odek_runtime::{EventKind, RunHandle};
use odek_service::Service;

use crate::SiteError;

const MOST_BYTES: u64 = 10 << 20;

#[derive(Clone)]
pub(crate) struct Log {
    pub path: PathBuf,
}

impl Log {
    pub fn open(path: PathBuf) -> Result<Self, SiteError> {
        let log = Self { path };
        log.file().map_err(|source| SiteError::File { path: log.path.clone(), source })?;
        Ok(log)
    }

    fn file(&self) -> io::Result<File> {
        if self.path.metadata().is_ok_and(|file| file.len() > MOST_BYTES) {
            fs::rename(&self.path, self.path.with_added_extension("1"))?;
        }
        OpenOptions::new().create(true).append(true).mode(0o600).open(&self.path)
    }

    pub fn write(&self, what: Arguments) {
        let line = format!("{} {what}\n", Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true));
        let written = self.file().and_then(|mut file| file.write_all(line.as_bytes()));
        written.unwrap_or_else(|error| tracing::warn!("cannot write {}: {error}", self.path.display()));
    }

    /// Notes a run's start now, and its end when it comes.
    pub fn follow(&self, service: &Service, run: &RunHandle, session_id: &str, client: IpAddr) {
        self.write(format_args!("run started session={session_id} client={client}"));
        let Ok(mut watcher) = service.runtime().watch_run(run) else { return };
        let (log, session_id) = (self.clone(), session_id.to_owned());
        tokio::spawn(async move {
            while let Ok(Some(event)) = watcher.next().await {
                if let EventKind::Ended { end, .. } = event.kind {
                    let (status, steps, usage) = (<&str>::from(end.status), end.steps, end.usage);
                    log.write(format_args!(
                        "run ended session={session_id} status={status} steps={steps} input={} output={}",
                        usage.input, usage.output
                    ));
                }
            }
        });
    }
}
