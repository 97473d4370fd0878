//! The daemon's end of one background job.

use std::sync::Arc;
use std::time::Duration;

use odek_policy::Redactor;
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::{Ending, wire};

/// A job that writes faster waits, so that it cannot keep the daemon from its runs.
const BYTES_A_MILLISECOND: usize = 8 << 10;
const STOP_TIME: Duration = Duration::from_secs(10);

/// Dropping it ends the job.
pub struct Process {
    pub(crate) keeper: UnixStream,
    pub(crate) redactor: Redactor,
    /// Ends what the keeper cannot reach.
    pub(crate) stopper: Option<tokio::process::Command>,
    /// Lets its executor count it.
    pub(crate) _token: Arc<()>,
}

impl Process {
    /// Passes on the redacted output until the job ends, which `stop` brings about. `None` if the keeper was lost.
    pub(super) async fn follow(
        mut self,
        stop: impl Future<Output = ()>,
        sink: impl FnMut(&[u8]),
    ) -> Option<Ending> {
        let (mut reader, mut writer) = self.keeper.split();
        let stopping = async {
            stop.await;
            if let Some(stopper) = &mut self.stopper {
                let _ = tokio::time::timeout(STOP_TIME, stopper.kill_on_drop(true).output()).await;
            }
            let _ = writer.shutdown().await;
            tokio::time::sleep(STOP_TIME).await;
        };
        tokio::select! {
            ending = read(&mut reader, &self.redactor, sink) => ending,
            () = stopping => None,
        }
    }
}

async fn read(
    keeper: &mut (impl AsyncRead + Unpin),
    redactor: &Redactor,
    mut sink: impl FnMut(&[u8]),
) -> Option<Ending> {
    let mut redacted = redactor.stream();
    while let Some(chunk) = wire::receive_frame(keeper).await.ok().filter(|chunk| !chunk.is_empty()) {
        sink(&redacted.push(&chunk));
        tokio::time::sleep(Duration::from_millis((chunk.len() / BYTES_A_MILLISECOND) as u64)).await;
    }
    sink(&redacted.finish());
    wire::receive(keeper).await.ok()
}
