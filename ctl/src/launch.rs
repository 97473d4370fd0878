//! Starting the daemon.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use odek_proto::{ALREADY_RUNNING, Home, READY};

use crate::CtlError;
use crate::connection::Connection;

/// Long enough for a daemon that is stopping to finish.
const PATIENCE: Duration = Duration::from_secs(15);
const REPORT_MILLISECONDS: u16 = 60_000;
const RETRY: Duration = Duration::from_millis(10);
/// The daemon outlives this client and serves others, so it gets none of its secrets or settings.
const INHERITED: &[&str] = &["HOME", "PATH", "USER", "LOGNAME", "LANG", "TZ", "ODEK_LOG", "SSL_CERT_DIR"];

pub(crate) async fn launch(home: &Home) -> Result<Connection, CtlError> {
    launch_program(home, &daemon_program()?).await
}

pub(crate) async fn launch_program(home: &Home, program: &Path) -> Result<Connection, CtlError> {
    home.create_run_folder().map_err(CtlError::io("create", &home.run_folder()))?;
    // Of many clients that start at once, one spawns the daemon and the others find it.
    let path = home.run_folder().join("start.lock");
    let _turn = File::create(&path)
        .and_then(|file| file.lock().map(|()| file))
        .map_err(CtlError::io("lock", &path))?;
    let (deadline, mut asks_systemd) = (Instant::now() + PATIENCE, true);
    while Instant::now() < deadline {
        if let Some(connection) = Connection::existing(home).await? {
            return Ok(connection);
        }
        if std::mem::take(&mut asks_systemd) && crate::systemd::start_if_installed(home) {
            continue;
        }
        match spawn(home, program)?.trim_end() {
            READY => {}
            ALREADY_RUNNING => tokio::time::sleep(RETRY).await,
            "" => return Err(CtlError::NoStart(format!("it exited at once; see {}", home.log().display()))),
            reason => return Err(CtlError::NoStart(reason.to_owned())),
        }
    }
    Err(CtlError::NoStart(format!(
        "another odekd holds {} and does not answer; end it",
        home.daemon_lock().display()
    )))
}

pub(crate) fn daemon_program() -> Result<PathBuf, CtlError> {
    Ok(std::env::current_exe().map_err(CtlError::System)?.with_file_name("odekd"))
}

/// Whether this process is one of that one's descendants.
pub(crate) fn is_started_by(pid: u32) -> bool {
    let parent = |pid: &u32| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    std::iter::successors(Some(std::process::id()), parent).any(|above| above == pid)
}

/// Returns the daemon's report on its start.
fn spawn(home: &Home, program: &Path) -> Result<String, CtlError> {
    let log = OpenOptions::new().create(true).append(true).mode(0o600).open(home.log());
    let mut daemon = Command::new(program)
        .arg("--detach")
        .env_clear()
        .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .env(Home::VARIABLE, home.path())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log.map_err(CtlError::io("open", &home.log()))?)
        .spawn()
        .map_err(CtlError::io("start", program))?;
    let mut report = String::new();
    let output = daemon.stdout.take().ok_or(io::ErrorKind::BrokenPipe.into());
    let is_silent = |output: &ChildStdout| {
        poll(&mut [PollFd::new(output.as_fd(), PollFlags::POLLIN)], REPORT_MILLISECONDS) == Ok(0)
    };
    if output.as_ref().is_ok_and(is_silent) {
        let _ = daemon.kill().and_then(|()| daemon.wait());
        return Ok(format!("it hung; see {}", home.log().display()));
    }
    output
        .and_then(|output| BufReader::new(output).read_line(&mut report))
        .map_err(CtlError::io("hear from", program))?;
    if report.trim_end() != READY {
        let _ = daemon.wait();
    }
    Ok(report)
}
