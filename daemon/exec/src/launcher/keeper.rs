//! The process inside the sandbox that looks after one background job. It adopts the job's orphans,
//! so the job is over, or can be ended, as a whole.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use nix::unistd::{Pid, getpid};

use super::tree;
use crate::sandbox::sys;
use crate::{Ending, wire};

const CHUNK_BYTES: usize = 32 << 10;

pub struct Keeper {
    /// Gets the output in frames, then an empty frame and the ending. Closing it stops the job.
    pub daemon: UnixStream,
    pub output: Option<PipeReader>,
    pub shell: Pid,
    pub ending: Ending,
}

impl Keeper {
    pub fn keep(mut self) -> io::Result<()> {
        let followed = self.follow();
        if followed.is_err() || self.reap() {
            tree::end_descendants(getpid(), &[], None);
            self.reap();
        }
        while self.is_readable()? {
            self.relay()?;
        }
        self.daemon.write_all(&[wire::frame(&[])?, wire::encode(&self.ending)?].concat())
    }

    /// Returns when the job is over or is to be stopped.
    fn follow(&mut self) -> io::Result<()> {
        let exits = SignalFd::new(&SigSet::from(Signal::SIGCHLD))?;
        while self.reap() {
            let watched = [self.daemon.as_fd(), exits.as_fd()].into_iter();
            let watched = watched.chain(self.output.as_ref().map(AsFd::as_fd));
            let mut fds: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            poll(&mut fds, PollTimeout::NONE)?;
            match fds.iter().position(|fd| fd.any() != Some(false)) {
                Some(0) => break,
                Some(1) => drop(exits.read_signal()?),
                _ => self.relay()?,
            }
        }
        Ok(())
    }

    /// Says whether any process lives on.
    fn reap(&mut self) -> bool {
        loop {
            match sys::reap_any() {
                Ok(Some((pid, ending))) if pid == self.shell => self.ending = ending,
                Ok(Some(_)) => {}
                result => return result != Err(Errno::ECHILD),
            }
        }
    }

    fn is_readable(&self) -> io::Result<bool> {
        let Some(output) = &self.output else { return Ok(false) };
        Ok(poll(&mut [PollFd::new(output.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO)? > 0)
    }

    fn relay(&mut self) -> io::Result<()> {
        let mut chunk = [0; CHUNK_BYTES];
        match self.output.as_mut().map_or(Ok(0), |output| output.read(&mut chunk))? {
            0 => self.output = None,
            length => self.daemon.write_all(&wire::frame(&chunk[..length])?)?,
        }
        Ok(())
    }
}
