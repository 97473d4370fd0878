use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Subcommand};
use odek_proto::v1::daemon_client::DaemonClient;
use odek_proto::v1::{Empty, StopRequest};
use serde_json::json;

use crate::CtlError;
use crate::connection::{Connection, home};
use crate::render::{self, Report};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub(super) struct Daemon {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Start the daemon, unless it is running
    Start(Report),
    /// Let running steps finish, and stop the daemon
    Stop(Report),
    /// Stop the daemon and start it again
    Restart(Report),
    /// Say whether the daemon is running; the exit code is 1 if it is not
    Status(Report),
    /// Print the end of the daemon's log
    Logs {
        /// How many lines
        #[arg(short = 'n', long, default_value_t = 100)]
        lines: usize,
        /// Go on printing as the log grows
        #[arg(short, long)]
        follow: bool,
    },
}

impl Daemon {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        match self.verb {
            Verb::Start(report) => start(&report).await?,
            Verb::Stop(_) if own_daemon().await?.is_some() => return Err(CtlError::StopFromWithin),
            Verb::Stop(report) => {
                let was_active = crate::systemd::is_installed(&home()?) && crate::systemd::is_active();
                if was_active {
                    crate::systemd::stop_if_installed()?;
                }
                let text =
                    if stop().await? || was_active { "odekd has stopped" } else { "odekd was not running" };
                report.print(&json!({"running": false, "pid": null}), text)?;
            }
            Verb::Restart(report) => match own_daemon().await? {
                Some(daemon) => {
                    DaemonClient::new(daemon.transport())
                        .stop(StopRequest { restart: true, ..Default::default() })
                        .await?;
                    report.print(&json!({"running": true}), "odekd restarts once this command has ended")?;
                }
                None => {
                    stop().await?;
                    start(&report).await?;
                }
            },
            Verb::Status(report) => match Connection::existing(&home()?).await? {
                Some(connection) => describe(&connection, &report).await?,
                None => {
                    report.print(&json!({"running": false, "pid": null}), "odekd is not running")?;
                    return Ok(ExitCode::FAILURE);
                }
            },
            Verb::Logs { lines, follow } => print_log(&home()?.log(), lines, follow).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn start(report: &Report) -> Result<(), CtlError> {
    let mut connection = Connection::open().await?;
    super::auth::report_unusable_keys(&mut connection).await;
    describe(&connection, report).await
}

/// The daemon, if this process is one of its commands. That ends with it, and could not start the next.
async fn own_daemon() -> Result<Option<Connection>, CtlError> {
    let Some(daemon) = Connection::existing(&home()?).await? else { return Ok(None) };
    let pid = DaemonClient::new(daemon.transport()).status(Empty {}).await?.into_inner().pid;
    Ok(crate::launch::is_started_by(pid).then_some(daemon))
}

/// Says whether there was a daemon to stop.
pub(super) async fn stop() -> Result<bool, CtlError> {
    match Connection::existing(&home()?).await? {
        Some(connection) => connection.stop(false).await,
        None => Ok(false),
    }
}

async fn describe(connection: &Connection, report: &Report) -> Result<(), CtlError> {
    let status = DaemonClient::new(connection.transport()).status(Empty {}).await?.into_inner();
    let text = format!(
        "odekd {} is running in {}: pid {}, up {} s, {} active runs",
        status.version, status.home, status.pid, status.uptime_seconds, status.active_runs
    );
    let mut fields = json!(status);
    fields["running"] = true.into();
    report.print(&fields, text)
}

async fn print_log(path: &Path, lines: usize, follow: bool) -> Result<(), CtlError> {
    let mut log = File::open(path).map_err(CtlError::io("read", path))?;
    let mut text = last_lines(&mut log, lines).map_err(CtlError::io("read", path))?;
    loop {
        render::data(render::visible(&String::from_utf8_lossy(&text)).as_bytes())?;
        if !follow {
            return Ok(());
        }
        tokio::time::sleep(FOLLOW_INTERVAL).await;
        text.clear();
        log.read_to_end(&mut text).map_err(CtlError::io("read", path))?;
    }
}

/// Reads a growing tail until it holds enough lines, so that a long log costs no more than a short one.
fn last_lines(log: &mut File, lines: usize) -> io::Result<Vec<u8>> {
    let mut window = 1 << 16;
    loop {
        let start = log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(window)))?;
        let mut tail = Vec::new();
        log.read_to_end(&mut tail)?;
        let found: Vec<_> = tail.split_inclusive(|byte| *byte == b'\n').collect();
        if start == 0 || found.len() > lines {
            return Ok(found[found.len().saturating_sub(lines)..].concat());
        }
        window *= 4;
    }
}
