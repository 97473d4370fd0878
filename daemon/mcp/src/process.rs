//! A server's process, which ends with all that it started when its handle is dropped.

use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;

use crate::error::McpError;
use crate::server::Launch;

const GRACE: Duration = Duration::from_millis(500);
const KEPT_BYTES: usize = 500;

pub(crate) struct Process {
    /// The end of its standard error.
    said: watch::Receiver<Vec<u8>>,
}

impl Process {
    /// `alive` is held until the process is gone.
    pub fn start(
        launch: &Launch,
        alive: watch::Receiver<()>,
    ) -> Result<(Self, ChildStdout, ChildStdin), McpError> {
        let settings = &launch.settings;
        let refuse = |source| McpError::Spawn { command: settings.command.clone(), source };
        let mut command = Command::new(&settings.command);
        command
            .args(&settings.args)
            .current_dir(&launch.directory)
            .env_clear()
            .envs(launch.environment.iter());
        for (name, value) in &settings.env {
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.process_group(0).kill_on_drop(true).spawn().map_err(refuse)?;
        let (Some(input), Some(output), Some(errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(refuse(std::io::ErrorKind::BrokenPipe.into()));
        };
        let (tail, said) = watch::channel(Vec::new());
        tokio::spawn(async move {
            keep(child, errors, tail).await;
            drop(alive);
        });
        Ok((Self { said }, output, input))
    }

    /// Waits a moment for a dying process to finish them.
    pub async fn last_words(&self) -> String {
        let mut said = self.said.clone();
        let _ = tokio::time::timeout(GRACE, said.wait_for(|_| false)).await;
        odek_core::preview(&String::from_utf8_lossy(&said.borrow()), KEPT_BYTES)
    }
}

async fn keep(mut child: Child, errors: ChildStderr, tail: watch::Sender<Vec<u8>>) {
    let group = child.id().map(|id| Pid::from_raw(id.cast_signed()));
    let signal = |signal| group.map(|group| killpg(group, signal));
    let ending = async {
        tokio::select! {
            _ = child.wait() => {}
            () = tail.closed() => {}
        }
        signal(Signal::SIGTERM);
        let _ = tokio::time::timeout(GRACE, child.wait()).await;
        signal(Signal::SIGKILL);
        let _ = tokio::time::timeout(GRACE, child.wait()).await;
    };
    let mut ending = std::pin::pin!(ending);
    let mut draining = std::pin::pin!(drain(errors, &tail));
    tokio::select! {
        () = &mut ending => drop(tokio::time::timeout(GRACE, draining).await),
        () = &mut draining => ending.await,
    }
}

/// A full pipe would stall the server.
async fn drain(mut errors: ChildStderr, tail: &watch::Sender<Vec<u8>>) {
    let mut buffer = [0; 1024];
    while let Ok(count @ 1..) = errors.read(&mut buffer).await {
        tail.send_modify(|tail| {
            tail.extend_from_slice(&buffer[..count]);
            if let Some(excess @ 1..) = tail.len().checked_sub(KEPT_BYTES) {
                // Whole words only, since half a secret would escape redaction.
                let word = tail[excess..].iter().position(u8::is_ascii_whitespace);
                tail.drain(..word.map_or(tail.len(), |at| excess + at));
            }
        });
    }
}
