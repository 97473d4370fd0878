//! The daemon's end of one launcher.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Stdio;

use odek_policy::Redactor;
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::boundary::Setup;
use crate::error::Doing;
use crate::wire::{self, Reply, Request};
use crate::{ExecError, LAUNCHER_ARG};

struct Errand {
    request: Request,
    /// For a background job.
    keeper: Option<OwnedFd>,
    reply: oneshot::Sender<Reply>,
}

/// A task owns the socket, so a caller that is dropped never leaves half a message in it.
pub struct Connection {
    errands: mpsc::UnboundedSender<Errand>,
    /// Dropped to end the launcher.
    alive: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Connection {
    pub async fn start(setup: &Setup, redactor: &Redactor) -> Result<Self, ExecError> {
        let (mut socket, child) = spawn().doing("start the command launcher")?;
        greet(&mut socket, setup).await.doing("set up the command launcher")??;
        // Not with the setup: the process inside the sandbox is a copy of the launcher as it was then.
        let secrets = async { socket.write_all(&wire::encode(redactor)?).await };
        secrets.await.doing("set up the command launcher")?;
        let (errands, queue) = mpsc::unbounded_channel();
        let (alive, dropped) = oneshot::channel();
        Ok(Self { errands, alive, task: tokio::spawn(serve(socket, child, queue, dropped)) })
    }

    pub fn is_open(&self) -> bool {
        !self.errands.is_closed()
    }

    /// Queues a request. Dropping the receiver cancels it.
    pub fn submit(&self, request: Request, keeper: Option<OwnedFd>) -> oneshot::Receiver<Reply> {
        let (reply, receiver) = oneshot::channel();
        // One that cannot be queued is dropped, which the receiver reports.
        let _ = self.errands.send(Errand { request, keeper, reply });
        receiver
    }

    pub async fn close(self) {
        drop(self.alive);
        let _ = self.task.await;
    }
}

fn spawn() -> io::Result<(UnixStream, Child)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let child = tokio::process::Command::new("/proc/self/exe")
        .arg0("odek-launcher")
        .arg(LAUNCHER_ARG)
        .env_clear()
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .spawn()?;
    Ok((UnixStream::from_std(ours)?, child))
}

async fn greet(socket: &mut UnixStream, setup: &Setup) -> io::Result<Result<(), ExecError>> {
    socket.write_all(&wire::encode(setup)?).await?;
    wire::receive(socket).await
}

async fn serve(
    mut socket: UnixStream,
    mut child: Child,
    mut queue: mpsc::UnboundedReceiver<Errand>,
    dropped: oneshot::Receiver<()>,
) {
    tokio::select! {
        _ = dropped => {}
        _ = child.wait() => {}
        Err(error) = relay(&mut socket, &mut queue) => tracing::warn!(%error, "lost a command launcher"),
    }
    drop((queue, socket));
    let _ = child.wait().await;
}

async fn relay(socket: &mut UnixStream, queue: &mut mpsc::UnboundedReceiver<Errand>) -> io::Result<()> {
    let (mut reader, mut writer) = socket.split();
    // Notes that a cancelled command could not deliver.
    let mut notes = Vec::new();
    while let Some(Errand { request, keeper, mut reply }) = queue.recv().await {
        let has_reply = !matches!(request, Request::Renew(..));
        if has_reply && reply.is_closed() {
            continue;
        }
        writer.write_all(&wire::encode(&request)?).await?;
        if let Some(keeper) = keeper {
            let socket = writer.as_ref();
            socket
                .async_io(Interest::WRITABLE, || {
                    wire::send_with_fd(socket.as_fd(), &[0], Some(keeper.as_fd()))
                })
                .await?;
        } else if !has_reply {
            continue;
        }
        let mut answer = std::pin::pin!(wire::receive::<Reply>(&mut reader));
        let mut answer = tokio::select! {
            answer = &mut answer => answer?,
            () = reply.closed() => {
                writer.write_all(&wire::encode(&Request::Cancel)?).await?;
                answer.await?
            }
        };
        if let Ok(finished) = &mut answer {
            finished.notes.splice(..0, notes.drain(..));
        }
        if let Err(Ok(undelivered)) = reply.send(answer) {
            notes = undelivered.notes;
        }
    }
    Ok(())
}
