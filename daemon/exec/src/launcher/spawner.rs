//! The process inside the sandbox that starts commands, and the supervisor's handle on it.

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockType};
use nix::unistd::{Pid, getpid};
use serde::{Deserialize, Serialize};

use super::keeper::Keeper;
use super::tree;
use crate::boundary::Boundary;
use crate::environment::{self, Environment};
use crate::error::Doing;
use crate::sandbox::{Sandbox, sys};
use crate::{Ending, ExecError, wire};

/// The kernel's limit on one argument, with its final NUL.
const MAX_SCRIPT_BYTES: usize = 128 << 10;
const MAX_EVENT_BYTES: usize = 16 << 10;
const CHILD_STACK_BYTES: usize = 128 << 10;

#[derive(Serialize, Deserialize)]
pub enum Event {
    Ready,
    Failed(ExecError),
    /// The command's shell has ended. `busy` says whether any process of the session lives on.
    Ended {
        ending: Ending,
        busy: bool,
    },
    /// The last background process has ended.
    Idle,
}

/// The first byte of what the supervisor sends.
#[derive(Clone, Copy, PartialEq, strum::FromRepr)]
#[repr(u8)]
pub enum Order {
    Run,
    Start,
    Renew,
    Pin,
}

pub struct Spawner {
    pub pid: Pid,
    socket: OwnedFd,
}

impl Spawner {
    pub fn start(boundary: &Boundary, environment: &Environment, outside: &[Pid]) -> Result<Self, ExecError> {
        let pair = socket::socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC);
        let (ours, theirs) = pair.doing("create a socket")?;
        let Some(pid) = sys::fork().doing("start a process")? else {
            drop(ours);
            if let Err(error) = Inside::enter(boundary, environment, outside).and_then(|it| it.serve(&theirs))
            {
                let _ = send(&theirs, &Event::Failed(error));
            }
            std::process::exit(0);
        };
        drop(theirs);
        let spawner = Self { pid, socket: ours };
        match spawner.next_event().doing("set up the sandbox")? {
            Event::Failed(error) => {
                spawner.stop();
                Err(error)
            }
            _ => Ok(spawner),
        }
    }

    /// `channel` takes a command's output, or is a job's socket. One `Ended` or `Failed` follows.
    pub fn spawn(&self, order: Order, script: &str, channel: OwnedFd) -> Result<(), ExecError> {
        let script = CString::new(script).map_err(|_| "it holds a NUL byte").doing("run the command")?;
        if script.as_bytes().len() >= MAX_SCRIPT_BYTES {
            let reason = format!("it is over {} KiB; put it in a file and run that", MAX_SCRIPT_BYTES >> 10);
            return Err(reason).doing("run the command");
        }
        self.order(order, script.as_bytes_with_nul(), Some(channel.as_fd())).doing("run the command")
    }

    pub fn renew(&self, environment: &Environment) -> Result<(), ExecError> {
        let variables = variables(environment)?.into_iter().flat_map(CString::into_bytes_with_nul);
        let variables = Some(variables.collect::<Vec<_>>()).filter(|all| all.len() <= MAX_SCRIPT_BYTES);
        let variables = variables.ok_or("they are too large").doing("pass on this run's variables")?;
        self.order(Order::Renew, &variables, None).doing("pass on this run's variables")
    }

    /// Mounts the pinned files again, and returns the events that came before that was done.
    pub fn pin_again(&self) -> io::Result<Vec<Event>> {
        self.order(Order::Pin, &[], None)?;
        std::iter::repeat_with(|| self.next_event())
            .take_while(|event| !matches!(event, Ok(Event::Ready)))
            .collect()
    }

    fn order(&self, order: Order, body: &[u8], fd: Option<BorrowedFd>) -> io::Result<()> {
        wire::send_with_fd(self.socket.as_fd(), &[&[order as u8], body].concat(), fd)
    }

    pub fn next_event(&self) -> io::Result<Event> {
        let mut buffer = [0; MAX_EVENT_BYTES];
        match socket::recv(self.socket.as_raw_fd(), &mut buffer, MsgFlags::empty())? {
            0 => Err(io::Error::other("the process that starts commands was ended")),
            length => Ok(serde_json::from_slice(&buffer[..length])?),
        }
    }

    /// Call it once the commands are gone. It does not rely on the spawner, which one may have stopped.
    pub fn stop(&self) {
        let _ = nix::sys::signal::kill(self.pid, Signal::SIGKILL);
        let _ = nix::sys::wait::waitpid(self.pid, None);
    }
}

impl AsFd for Spawner {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn send(socket: &OwnedFd, event: &Event) -> io::Result<()> {
    socket::send(socket.as_raw_fd(), &serde_json::to_vec(event)?, MsgFlags::empty())?;
    Ok(())
}

fn variables(environment: &Environment) -> Result<Vec<CString>, ExecError> {
    let each = environment.iter().map(|(name, value)| {
        CString::new([name.as_bytes(), b"=", value.as_encoded_bytes()].concat())
            .doing(&format!("pass the variable {name}"))
    });
    each.collect()
}

struct Inside<'a> {
    sandbox: Option<Sandbox<'a>>,
    shell: CString,
    environment: Vec<CString>,
    workspace: CString,
    stack: Vec<u8>,
    running: Option<Pid>,
}

impl<'a> Inside<'a> {
    fn enter(boundary: &'a Boundary, environment: &Environment, outside: &[Pid]) -> Result<Self, ExecError> {
        prctl::set_child_subreaper(true).doing("adopt orphans")?;
        Ok(Self {
            shell: CString::new(environment::shell()).doing("name the shell")?,
            environment: variables(environment)?,
            workspace: CString::new(boundary.workspace.as_os_str().as_encoded_bytes())
                .doing("use the workspace")?,
            sandbox: boundary.tier.is_sandbox().then(|| Sandbox::enter(boundary, outside)).transpose()?,
            stack: vec![0; CHILD_STACK_BYTES],
            running: None,
        })
    }

    fn serve(mut self, supervisor: &OwnedFd) -> Result<(), ExecError> {
        let served = self.answer(supervisor).doing("serve commands");
        // The supervisor would have killed us, so it must have been killed itself.
        tree::end_descendants(getpid(), &[], None);
        served
    }

    fn answer(&mut self, supervisor: &OwnedFd) -> io::Result<()> {
        let exits = SignalFd::with_flags(&SigSet::from(Signal::SIGCHLD), SfdFlags::SFD_CLOEXEC)?;
        let mut message = vec![0; 1 + MAX_SCRIPT_BYTES];
        send(supervisor, &Event::Ready)?;
        loop {
            let mut fds = [exits.as_fd(), supervisor.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            poll(&mut fds, PollTimeout::NONE)?;
            let event = if fds[0].any() == Some(true) {
                exits.read_signal()?;
                self.reap()
            } else {
                let (length, channel) = sys::receive_with_fd(supervisor.as_fd(), &mut message)?;
                let Some((order, body)) = message[..length].split_first() else { return Ok(()) };
                self.obey(Order::from_repr(*order), body, channel, supervisor)
                    .unwrap_or_else(|error| Some(Event::Failed(error)))
            };
            event.map_or(Ok(()), |event| send(supervisor, &event))?;
        }
    }

    fn obey(
        &mut self,
        order: Option<Order>,
        body: &[u8],
        channel: Option<OwnedFd>,
        supervisor: &OwnedFd,
    ) -> Result<Option<Event>, ExecError> {
        match (order, channel) {
            (Some(Order::Run), Some(output)) => self.running = Some(self.spawn(body, output)?),
            (Some(Order::Start), Some(daemon)) => {
                self.start_job(body, daemon, supervisor)?;
                return Ok(Some(Event::Ended { ending: Ending::Exited(0), busy: true }));
            }
            (Some(Order::Renew), _) => {
                let variables = body.split_inclusive(|byte| *byte == 0).flat_map(CStr::from_bytes_with_nul);
                self.environment = variables.map(CStr::to_owned).collect();
            }
            // A mount that cannot be made must not pass for made, so that ends the sandbox.
            (Some(Order::Pin), _) if self.sandbox.as_mut().map(Sandbox::refresh).transpose().is_ok() => {
                return Ok(Some(Event::Ready));
            }
            _ => std::process::exit(1),
        }
        Ok(None)
    }

    fn start_job(&mut self, script: &[u8], daemon: OwnedFd, supervisor: &OwnedFd) -> Result<(), ExecError> {
        self.sandbox.as_mut().map(Sandbox::refresh).transpose()?;
        let (reader, writer) = io::pipe().doing("create a pipe")?;
        if sys::fork().doing("start a process")?.is_some() {
            return Ok(());
        }
        // Or the supervisor would not see the spawner go.
        let _ = nix::unistd::close(supervisor.as_raw_fd());
        let adopting = prctl::set_child_subreaper(true).doing("adopt orphans");
        if let Ok(shell) = adopting.and_then(|()| self.spawn(script, writer.into())) {
            let _ = Keeper { daemon: daemon.into(), output: Some(reader), shell, ending: Ending::Cancelled }
                .keep();
        }
        std::process::exit(0)
    }

    fn spawn(&mut self, script: &[u8], output: OwnedFd) -> Result<Pid, ExecError> {
        let script = CStr::from_bytes_with_nul(script).doing("read the command")?;
        let spawn = sys::Spawn {
            arguments: [&self.shell, c"-c", script],
            environment: &self.environment,
            directory: &self.workspace,
            output: output.as_fd(),
            drop_capabilities: self.sandbox.is_some(),
            ruleset: self.sandbox.as_mut().map(Sandbox::refresh).transpose()?.flatten(),
        };
        let workspace = Path::new(OsStr::from_bytes(self.workspace.as_bytes()));
        spawn.start(&mut self.stack).doing_to("start a shell in", workspace)
    }

    fn reap(&mut self) -> Option<Event> {
        let mut ended = None;
        let busy = loop {
            match sys::reap_any() {
                Ok(Some((pid, ending))) if Some(pid) == self.running => {
                    (self.running, ended) = (None, Some(ending))
                }
                Ok(Some(_)) => {}
                result => break result != Err(Errno::ECHILD),
            }
        };
        ended.map(|ending| Event::Ended { ending, busy }).or((!busy).then_some(Event::Idle))
    }
}
