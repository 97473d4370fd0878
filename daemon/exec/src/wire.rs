//! What the daemon and a launcher say to each other: JSON, each message after its length.
//!
//! The daemon sends a `Setup` and gets `Result<(), ExecError>`, and then sends a `Redactor`. Each `Request::Run` then gets one
//! `Reply`. The launcher ends when the daemon closes its side, or dies.

use std::collections::BTreeMap;
use std::io::{self, IoSlice, Read};
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use odek_policy::Redactor;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{Command, ExecError, Finished};

#[derive(Serialize, Deserialize)]
pub enum Request {
    Run(Command),
    /// A background job. One byte follows, which carries the socket for its keeper.
    Start(String),
    /// The variables and secrets of a later run. It has no reply.
    Renew(BTreeMap<String, String>, Redactor),
    /// Has no reply of its own, and means nothing once the command has ended.
    Cancel,
}

pub type Reply = Result<Finished, ExecError>;

/// Far more than any message has.
const MOST_FRAME_BYTES: u32 = 16 << 20;

pub fn frame(body: &[u8]) -> io::Result<Vec<u8>> {
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    Ok([&length.to_be_bytes()[..], body].concat())
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    frame(&serde_json::to_vec(message)?)
}

pub fn read<T: DeserializeOwned>(mut source: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    source.read_exact(&mut length)?;
    let mut body = vec![0; u32::from_be_bytes(length) as usize];
    source.read_exact(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}

pub async fn receive_frame(source: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let length = Some(source.read_u32().await?).filter(|length| *length <= MOST_FRAME_BYTES);
    let mut body = vec![0; length.ok_or(io::ErrorKind::InvalidData)? as usize];
    source.read_exact(&mut body).await.map(|_| body)
}

pub async fn receive<T: DeserializeOwned>(source: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    Ok(serde_json::from_slice(&receive_frame(source).await?)?)
}

/// Sends one message, with a descriptor if there is one.
pub fn send_with_fd(socket: BorrowedFd, bytes: &[u8], fd: Option<BorrowedFd>) -> io::Result<()> {
    let fds = Vec::from_iter(fd.map(|fd| fd.as_raw_fd()));
    let rights = Vec::from_iter(fd.map(|_| ControlMessage::ScmRights(&fds)));
    sendmsg::<()>(socket.as_raw_fd(), &[IoSlice::new(bytes)], &rights, MsgFlags::empty(), None)?;
    Ok(())
}
