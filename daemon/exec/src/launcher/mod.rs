//! The pair of small processes that runs one session's commands.
//!
//! The supervisor stays outside the sandbox, where no command can reach it. It collects output,
//! keeps time, checks the protected files and ends everything when the daemon goes away. Its child,
//! the spawner, sets the sandbox up once, starts each command and adopts their orphans.

mod capture;
mod keeper;
mod snapshot;
mod spawner;
mod supervisor;
mod tree;
mod watcher;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use nix::sys::prctl;
use nix::sys::signal::SigSet;
use nix::unistd::{chdir, dup2_stdin, getpid, getppid, setsid};

use self::spawner::Spawner;
use self::supervisor::Supervisor;
use crate::boundary::{Boundary, Setup, Tier};
use crate::error::Doing;
use crate::sandbox::{self, sys};
use crate::{ExecError, environment, wire};

/// The first argument that makes `odekd` a launcher.
pub const LAUNCHER_ARG: &str = "--launcher";

/// Serves the daemon on standard input. Call it before any thread is started or file opened.
pub fn launcher_main() -> ExitCode {
    match launch() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "odek-launcher: {error}");
            ExitCode::FAILURE
        }
    }
}

fn launch() -> io::Result<()> {
    let mut daemon = detach()?;
    let setup: Setup = wire::read(&daemon)?;
    match start(&setup) {
        Ok((boundary, spawner)) => Supervisor::new(daemon, spawner, &boundary, setup).serve(),
        Err(error) => daemon.write_all(&wire::encode(&Err::<(), _>(error))?),
    }
    .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Keeps nothing of the daemon's but the socket, so as to outlive it long enough to clean up.
fn detach() -> io::Result<UnixStream> {
    sys::close_inherited();
    let daemon = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    dup2_stdin(File::open("/dev/null")?)?;
    SigSet::all().thread_block()?;
    sys::reset_signals();
    setsid()?;
    chdir("/")?;
    prctl::set_name(c"odek-launcher")?;
    prctl::set_child_subreaper(true)?;
    Ok(daemon)
}

fn start(setup: &Setup) -> Result<(Boundary, Spawner), ExecError> {
    let boundary = Boundary::plan(setup)?;
    let environment = environment::prepare(setup, &boundary)?;
    if setup.tier == Tier::Namespaces {
        sandbox::unshare_for_child().map_err(ExecError::into_refusal)?;
    }
    // Not earlier: a process that is not dumpable cannot write its own id maps.
    prctl::set_dumpable(false).doing("protect the launcher")?;
    let spawner = Spawner::start(&boundary, &environment, &[getpid(), getppid()])?;
    Ok((boundary, spawner))
}
