//! Start-up, wiring, shutdown and the gRPC handlers of odekd.

mod instance;
mod mcp;
mod offline;
mod rpc;
mod serve;
mod supervisor;

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use odek_policy::Redactor;
use odek_proto::Home;
use odek_service::ServiceError;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::instance::Instance;

const LOG_VARIABLE: &str = "ODEK_LOG";
const DEFAULT_LOG: &str = "warn,odek=info";

/// The odek daemon. `odek` starts it when needed; run by hand, it stays in the foreground.
#[derive(Parser)]
#[command(name = "odekd", version)]
struct Arguments {
    /// Leave the caller's session, and report on standard output how the start went
    #[arg(long)]
    detach: bool,
    #[command(subcommand)]
    errand: Option<offline::Errand>,
}

#[derive(Debug, thiserror::Error)]
enum DaemonError {
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
    #[error("a daemon already serves {}; `odek daemon status` shows it", .0.display())]
    AlreadyRunning(PathBuf),
    #[error("cannot use {LOG_VARIABLE}: {0}; try `debug` or `{DEFAULT_LOG}`")]
    LogFilter(#[from] tracing_subscriber::filter::ParseError),
    #[error(transparent)]
    Service(#[from] ServiceError),
    #[error(transparent)]
    Release(#[from] odek_service::release::ReleaseError),
    #[error("cannot serve reflection: {0}")]
    Reflection(#[from] tonic_reflection::server::Error),
}

pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|argument| argument == odek_exec::LAUNCHER_ARG) {
        return odek_exec::launcher_main();
    }
    let Arguments { detach, errand } = Arguments::parse();
    if let Some(errand) = errand {
        return errand.run();
    }
    let Err(error) = run(detach) else { return ExitCode::SUCCESS };
    let _ = match (detach, &error) {
        // The client that lost the race connects to the winner.
        (true, DaemonError::AlreadyRunning(_)) => writeln!(io::stdout(), "{}", odek_proto::ALREADY_RUNNING),
        (true, _) => writeln!(io::stdout(), "{error}").or_else(|_| writeln!(io::stderr(), "odekd: {error}")),
        (false, _) => writeln!(io::stderr(), "odekd: {error}"),
    };
    ExitCode::FAILURE
}

fn run(detach: bool) -> Result<(), DaemonError> {
    let home = Home::from_environment()?;
    if detach {
        instance::detach()?;
    }
    start_logging()?;
    // An upgrade may replace the file meanwhile.
    let (program, instance) = (std::env::current_exe()?, Instance::claim(&home)?);
    // One thread is the quickest for work that is nearly all waiting; what blocks goes to the pool.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve::serve(home, &instance, detach));
    runtime.shutdown_background();
    instance.release_at_exit();
    // systemd starts the next one itself, with the socket.
    if served? && std::env::var_os("NOTIFY_SOCKET").is_none() {
        let source = std::process::Command::new(&program).exec();
        return Err(DaemonError::Io { action: "start again", path: program, source });
    }
    Ok(())
}

fn start_logging() -> Result<(), DaemonError> {
    let filter: Targets = std::env::var(LOG_VARIABLE).as_deref().unwrap_or(DEFAULT_LOG).parse()?;
    // Reporting that a full disk refused a line would itself panic.
    let lines = tracing_subscriber::fmt::layer().with_writer(|| RedactedLog).log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(filter).init();
    Ok(())
}

/// Runs redact what they know of. This catches a key by its shape in whatever else is logged.
struct RedactedLog;

impl Write for RedactedLog {
    /// Each event comes in one write.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        io::stderr().write_all(Redactor::default().redact(&text).as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
