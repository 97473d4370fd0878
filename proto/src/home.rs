//! The places that client and daemon must agree on.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// `ODEK_HOME`, as an absolute path.
#[derive(Debug, Clone)]
pub struct Home(PathBuf);

impl Home {
    pub const VARIABLE: &str = "ODEK_HOME";

    pub fn from_environment() -> io::Result<Self> {
        let stated = std::env::var_os(Self::VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let path = stated.or_else(|| Some(std::env::home_dir()?.join(".odek")));
        let path = path.ok_or_else(|| io::Error::other("there is no home directory; set ODEK_HOME"))?;
        Ok(Self(std::path::absolute(path)?))
    }

    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn run_folder(&self) -> PathBuf {
        self.0.join("run")
    }

    pub fn create_run_folder(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.run_folder())
    }

    pub fn socket(&self) -> io::Result<SocketPath> {
        SocketPath::new(&self.run_folder(), "odekd.sock")
    }

    /// Locked by the daemon for as long as it lives.
    pub fn daemon_lock(&self) -> PathBuf {
        self.run_folder().join("odekd.lock")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("odekd.log")
    }
}

/// A socket's path may be about 100 bytes long, so this one goes through an open folder.
pub struct SocketPath {
    path: PathBuf,
    _folder: File,
}

impl SocketPath {
    pub fn new(folder: &Path, name: &str) -> io::Result<Self> {
        let folder = File::open(folder)?;
        Ok(Self { path: format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into(), _folder: folder })
    }
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

/// Whether the other end runs as this user. Both ends check, since requests carry keys.
pub fn is_own(stream: &tokio::net::UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == nix::unistd::geteuid().as_raw())
}
