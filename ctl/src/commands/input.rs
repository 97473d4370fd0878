//! The task and what comes with it. Files are read here, since only this process can open
//! names such as `/dev/stdin` and `<(command)`.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use clap::Args;
use nix::poll::{PollFd, PollFlags, poll};
use odek_proto::v1::{Attachment, StartRequest};
use odek_proto::{MAX_ATTACHED_BYTES, MAX_ATTACHMENT_BYTES};

use crate::{CtlError, render};

const QUIET_PIPE_MILLISECONDS: u16 = 3000;

#[derive(Args)]
pub(super) struct Input {
    /// What to do. `@path` attaches a file; piped input is attached, or is the task if there is none
    task: Vec<String>,
    /// Attach these comma-separated files (repeatable)
    #[arg(short, long, value_name = "FILES")]
    ctx: Vec<PathBuf>,
    /// Store a reference to outside state: KIND=URI, or kind=…,uri=…,created_by=…[,read_only=…] (repeatable)
    #[arg(long, value_name = "REF")]
    external_ref: Vec<String>,
}

impl Input {
    pub fn request(&self) -> Result<StartRequest, CtlError> {
        let request = self.arguments()?;
        Ok(StartRequest { piped: piped()?, ..request })
    }

    /// Without standard input.
    pub fn arguments(&self) -> Result<StartRequest, CtlError> {
        let attachments = attachments(self.ctx.iter().flat_map(|list| paths_in(list)))?;
        let (task, external_refs) = (self.task.join(" "), self.external_ref.clone());
        Ok(StartRequest { task, attachments, external_refs, ..Default::default() })
    }
}

pub(super) fn attachments(paths: impl IntoIterator<Item = PathBuf>) -> Result<Vec<Attachment>, CtlError> {
    let mut attachments: Vec<Attachment> = Vec::new();
    for path in paths {
        let content = read(File::open(&path).map_err(CtlError::io("attach", &path))?, &path)?;
        attachments.push(Attachment { name: path.display().to_string(), content });
        if attachments.iter().map(|file| file.content.len()).sum::<usize>() > MAX_ATTACHED_BYTES {
            return Err(CtlError::TooLarge { name: "the files together".into(), limit: MAX_ATTACHED_BYTES });
        }
    }
    Ok(attachments)
}

/// A file's own name may hold a comma.
fn paths_in(list: &Path) -> Vec<PathBuf> {
    match list.to_str().filter(|_| !list.exists()) {
        Some(names) => {
            names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(PathBuf::from).collect()
        }
        None => vec![list.to_owned()],
    }
}

fn piped() -> Result<Vec<u8>, CtlError> {
    let stdin = io::stdin();
    if stdin.is_terminal() {
        return Ok(Vec::new());
    }
    if poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], QUIET_PIPE_MILLISECONDS) == Ok(0) {
        render::complain("waiting for standard input; if there is none to give, add `</dev/null`");
    }
    read(stdin, "standard input".as_ref())
}

fn read(source: impl Read, name: &Path) -> Result<Vec<u8>, CtlError> {
    let mut bytes = Vec::new();
    source
        .take(MAX_ATTACHMENT_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(CtlError::io("attach", name))?;
    if bytes.len() > MAX_ATTACHMENT_BYTES {
        return Err(CtlError::TooLarge { name: name.display().to_string(), limit: MAX_ATTACHMENT_BYTES });
    }
    Ok(bytes)
}
