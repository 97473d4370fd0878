//! The process outside the sandbox that sees each command through.

use std::convert::Infallible;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::getpid;

use odek_policy::Redactor;

use super::capture::Capture;
use super::spawner::{Event, Order, Spawner};
use super::tree::{self, Process};
use super::watcher::Watcher;
use crate::boundary::{Boundary, Setup, Tier};
use crate::error::Doing;
use crate::sandbox::sys;
use crate::wire::{self, Reply, Request};
use crate::{Command, Ending, ExecError, Finished, environment};

/// How long output is awaited from processes that outlive their shell, such as the `tee` of `> >(tee log)`.
const LAST_OUTPUT: Duration = Duration::from_millis(100);
/// How often protected files are checked while only background processes run.
const BACKGROUND_CHECK: Duration = Duration::from_secs(1);
const CHUNK_BYTES: usize = 64 << 10;

pub struct Supervisor<'a> {
    daemon: UnixStream,
    spawner: Spawner,
    watcher: Watcher<'a>,
    boundary: &'a Boundary,
    setup: Setup,
    longest: Duration,
    /// Whether any process of a command may be alive.
    busy: bool,
    /// A container's processes are not ours to see, so once a command has run they may always be alive.
    is_blind: bool,
    has_run: bool,
    /// The pipes that background processes still hold. Closing one would kill its writers.
    leftovers: Vec<PipeReader>,
    notes: Vec<String>,
    chunk: Vec<u8>,
}

enum Wake {
    Daemon,
    Spawner,
    Output,
    Deadline,
}

impl<'a> Supervisor<'a> {
    pub fn new(daemon: UnixStream, spawner: Spawner, boundary: &'a Boundary, setup: Setup) -> Self {
        Self {
            daemon,
            spawner,
            watcher: Watcher::new(boundary),
            boundary,
            longest: Duration::from_secs(setup.settings.shell_timeout_seconds().into()),
            busy: false,
            is_blind: boundary.tier == Tier::Container,
            has_run: false,
            leftovers: Vec::new(),
            notes: Vec::new(),
            chunk: vec![0; CHUNK_BYTES],
            setup,
        }
    }

    /// Serves until the daemon or the spawner is gone, then leaves nothing behind.
    pub fn serve(mut self) -> io::Result<()> {
        let Err(error) = self.answer_requests();
        if self.busy {
            tree::end_descendants(getpid(), &[], Some(self.spawner.pid));
        }
        self.spawner.stop();
        if self.is_unsettled() {
            while let Ok(Some(_)) = sys::reap_any() {}
            self.check_files();
        }
        match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => Ok(()),
            _ => Err(error),
        }
    }

    fn answer_requests(&mut self) -> io::Result<Infallible> {
        self.daemon.write_all(&wire::encode(&Ok::<(), ExecError>(()))?)?;
        let mut redactor: Redactor = wire::read(&self.daemon)?;
        loop {
            match self.wait(None, self.is_unsettled().then(|| Instant::now() + BACKGROUND_CHECK))? {
                Wake::Daemon => self.answer(wire::read(&self.daemon)?, &mut redactor)?,
                Wake::Spawner => {
                    if let Event::Idle | Event::Ended { busy: false, .. } = self.spawner.next_event()? {
                        self.check_files();
                        self.busy = false;
                    }
                }
                Wake::Output | Wake::Deadline => self.check_files_unasked(),
            }
        }
    }

    fn answer(&mut self, request: Request, redactor: &mut Redactor) -> io::Result<()> {
        let reply = match request {
            Request::Run(command) => self.run(&command, None, redactor)?,
            Request::Start(script) => {
                let (_, keeper) = sys::receive_with_fd(self.daemon.as_fd(), &mut [0])?;
                let keeper = keeper.ok_or(io::ErrorKind::UnexpectedEof)?;
                self.run(&Command { script, timeout: None }, Some(keeper), redactor)?
            }
            Request::Renew(variables, secrets) => {
                (self.setup.site.env, *redactor) = (variables, secrets);
                let renewed =
                    environment::prepare(&self.setup, self.boundary).and_then(|all| self.spawner.renew(&all));
                self.notes.extend(renewed.err().map(|error| error.to_string()));
                return Ok(());
            }
            Request::Cancel => return Ok(()),
        };
        self.daemon.write_all(&wire::encode(&reply)?)
    }

    fn is_unsettled(&self) -> bool {
        self.busy || (self.is_blind && self.has_run)
    }

    fn check_files(&mut self) {
        let (spawner, busy) = (&self.spawner, &mut self.busy);
        let mut pin_again = || {
            let events = if *busy { spawner.pin_again().unwrap_or_default() } else { Vec::new() };
            *busy &= !events.iter().any(|event| matches!(event, Event::Idle));
        };
        for note in self.watcher.enforce(&mut pin_again) {
            // No command may ever come to carry it.
            let _ = writeln!(io::stderr(), "odek-launcher: {note}");
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }

    /// The change may be the user's, who is not watching any command.
    fn check_files_unasked(&mut self) {
        let known = self.notes.len();
        self.check_files();
        if self.notes.len() > known {
            let _ = std::fs::write(self.boundary.session.join(crate::UNDONE_FILE), self.notes.join("\n"));
        }
    }

    /// With a `keeper`, it only starts the command, as a background job.
    fn run(&mut self, command: &Command, keeper: Option<OwnedFd>, redactor: &Redactor) -> io::Result<Reply> {
        let earlier = if self.busy { tree::descendants(self.spawner.pid, &[]) } else { Vec::new() };
        let is_job = keeper.is_some();
        let mut pipe = match self.begin(&command.script, keeper) {
            Ok(pipe) => pipe,
            Err(error) => return Ok(Err(error)),
        };
        let folder = self.boundary.output();
        let mut capture = Capture::new(&folder, redactor);
        let limit = command.timeout.map_or(self.longest, |asked| asked.min(self.longest));
        let ending = match self.follow(&mut pipe, &mut capture, limit, &earlier)? {
            Ok(ending) => ending,
            Err(error) => return Ok(Err(error)),
        };
        self.collect_last_output(&mut pipe, &mut capture)?;
        self.leftovers.extend(pipe);
        self.check_files();
        let (output, omitted) = capture.finish();
        let notes = if is_job { Vec::new() } else { std::mem::take(&mut self.notes) };
        Ok(Ok(Finished { ending, output, omitted, notes, busy: self.busy }))
    }

    fn begin(&mut self, script: &str, keeper: Option<OwnedFd>) -> Result<Option<PipeReader>, ExecError> {
        if !self.is_unsettled() {
            self.watcher.accept()?;
        }
        self.has_run = true;
        if let Some(keeper) = keeper {
            return self.spawner.spawn(Order::Start, script, keeper).map(|()| None);
        }
        let (reader, writer) = io::pipe().doing("create a pipe")?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).doing("create a pipe")?;
        self.spawner.spawn(Order::Run, script, writer.into()).map(|()| Some(reader))
    }

    /// Collects output until the shell has ended, by itself or by force.
    fn follow(
        &mut self,
        pipe: &mut Option<PipeReader>,
        capture: &mut Capture,
        limit: Duration,
        earlier: &[Process],
    ) -> io::Result<Result<Ending, ExecError>> {
        let was_busy = std::mem::replace(&mut self.busy, true);
        let mut deadline = Instant::now() + limit;
        let mut forced = None;
        loop {
            let reason = match self.wait(pipe.as_ref().map(AsFd::as_fd), Some(deadline))? {
                Wake::Output => {
                    self.read_output(pipe, capture);
                    continue;
                }
                Wake::Spawner => match self.spawner.next_event()? {
                    Event::Ended { ending, busy } => {
                        self.busy = busy;
                        return Ok(Ok(forced.unwrap_or(ending)));
                    }
                    Event::Failed(error) => {
                        self.busy = was_busy;
                        return Ok(Err(error));
                    }
                    Event::Ready | Event::Idle => continue,
                },
                Wake::Daemon => wire::read::<Request>(&self.daemon).map(|_| Ending::Cancelled)?,
                Wake::Deadline => Ending::TimedOut(limit),
            };
            forced.get_or_insert(reason);
            // A command may have stopped the spawner. One that has not started yet is caught next time.
            kill(self.spawner.pid, Signal::SIGCONT)?;
            tree::end_descendants(self.spawner.pid, earlier, None);
            deadline = Instant::now() + LAST_OUTPUT;
        }
    }

    fn collect_last_output(
        &mut self,
        pipe: &mut Option<PipeReader>,
        capture: &mut Capture,
    ) -> io::Result<()> {
        let deadline = Instant::now() + LAST_OUTPUT;
        self.read_output(pipe, capture);
        // With no process left, what is in the pipe is all, however long saving it takes.
        while let Some(open) = pipe.as_ref().filter(|_| !self.busy || Instant::now() < deadline) {
            if poll(&mut [PollFd::new(open.as_fd(), PollFlags::POLLIN)], until(Some(deadline)))? == 0 {
                break;
            }
            self.read_output(pipe, capture);
        }
        Ok(())
    }

    fn read_output(&mut self, pipe: &mut Option<PipeReader>, capture: &mut Capture) {
        match pipe.as_mut().map(|pipe| pipe.read(&mut self.chunk)) {
            Some(Ok(0)) => *pipe = None,
            Some(Ok(length)) => capture.push(&self.chunk[..length]),
            Some(Err(_)) | None => {}
        }
    }

    /// Waits for the next thing to act on, and meanwhile discards what background processes write.
    fn wait(&mut self, output: Option<BorrowedFd>, deadline: Option<Instant>) -> io::Result<Wake> {
        loop {
            let watched = [self.spawner.as_fd(), self.daemon.as_fd()].into_iter().chain(output);
            let all = watched.chain(self.leftovers.iter().map(AsFd::as_fd));
            let mut fds: Vec<_> = all.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            poll(&mut fds, until(deadline))?;
            let ready: Vec<_> = fds.iter().map(|fd| fd.any() != Some(false)).collect();
            let (ours, leftovers) = ready.split_at(ready.len() - self.leftovers.len());
            let mut leftovers = leftovers.iter();
            self.leftovers.retain_mut(|pipe| {
                leftovers.next() != Some(&true) || !matches!(pipe.read(&mut self.chunk), Ok(0))
            });
            match ours {
                [true, ..] => return Ok(Wake::Spawner),
                [_, true, ..] => return Ok(Wake::Daemon),
                _ if deadline.is_some_and(|it| Instant::now() >= it) => return Ok(Wake::Deadline),
                [_, _, true] => return Ok(Wake::Output),
                _ => {}
            }
        }
    }
}

fn until(deadline: Option<Instant>) -> PollTimeout {
    deadline.map_or(PollTimeout::NONE, |deadline| {
        let left = deadline.saturating_duration_since(Instant::now());
        PollTimeout::try_from(left.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX)
    })
}
