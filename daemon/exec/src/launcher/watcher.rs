//! Undoes changes to protected files where no mount prevents them.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::SystemTime;

use nix::errno::Errno;
use nix::unistd::getuid;

use super::snapshot::{self, Node};
use crate::boundary::{Boundary, Protected, Tier, Watch};
use crate::error::Doing;
use crate::paths::{open_directory, path_of};
use crate::{ExecError, gitconfig};

pub struct Watcher<'a> {
    watched: Vec<Watched<'a>>,
}

struct Watched<'a> {
    protected: &'a Protected,
    /// Whether a mount alone keeps commands from it. In a container, a volume may be a way round.
    is_mounted: bool,
    accepted: Node,
    /// Which file was there. A pinned one that is still in place was only open to its owner.
    identity: Option<(u64, Option<SystemTime>)>,
    /// Whether the session has seen it absent, and so may be setting up a new repository.
    is_new: bool,
}

impl<'a> Watcher<'a> {
    pub fn new(boundary: &'a Boundary) -> Self {
        let protected = boundary
            .protected
            .iter()
            .filter(|_| boundary.tier.is_sandbox() || boundary.tier == Tier::Container);
        let is_tight = boundary.tier == Tier::Namespaces;
        let watch = |protected: &'a Protected| Watched {
            protected,
            is_mounted: is_tight && protected.pinned,
            accepted: Node::Absent,
            identity: None,
            is_new: false,
        };
        Self { watched: protected.map(watch).collect() }
    }

    /// Takes the files as they are now for the user's own. Only right while no command is running.
    pub fn accept(&mut self) -> Result<(), ExecError> {
        self.watched.iter_mut().try_for_each(|watched| {
            let read = watched.read().map_err(|error| match error.kind() {
                io::ErrorKind::FileTooLarge => format!("it holds over {} MiB", snapshot::MAX_BYTES >> 20),
                _ => error.to_string(),
            });
            let (node, found) = read.doing_to("protect", &watched.protected.path)?;
            watched.accept(node, found.as_ref());
            Ok(())
        })
    }

    /// Undoes what has changed since, and says so. `pin_again` restores the mounts on replaced files.
    pub fn enforce(&mut self, pin_again: &mut impl FnMut()) -> Vec<String> {
        self.watched.iter_mut().filter_map(|watched| watched.enforce(pin_again)).collect()
    }
}

fn identity(found: Option<&Metadata>) -> Option<(u64, Option<SystemTime>)> {
    found.map(|it| (it.ino(), it.created().ok()))
}

impl Watched<'_> {
    fn read(&self) -> io::Result<(Node, Option<Metadata>)> {
        let Protected { path, watch, .. } = self.protected;
        let found = match path.symlink_metadata() {
            Ok(found) => found,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && self.is_ours() => {
                return Err(error);
            }
            Err(_) => return Ok((Node::Absent, None)),
        };
        let node = match watch {
            Watch::DotGit if found.is_dir() => Node::Opaque,
            Watch::Startup if !found.is_symlink() => Node::Opaque,
            _ => Node::read(path, &found, &self.accepted)?,
        };
        Ok((node, Some(found)))
    }

    /// Whether a command could have closed the way to it, to open it again later.
    fn is_ours(&self) -> bool {
        let nearest = self.protected.path.ancestors().find_map(|above| above.symlink_metadata().ok());
        nearest.is_some_and(|it| it.uid() == getuid().as_raw())
    }

    fn accept(&mut self, node: Node, found: Option<&Metadata>) {
        self.is_new |= node == Node::Absent;
        (self.accepted, self.identity) = (node, identity(found));
    }

    /// The file that is in the place of a mounted one. Only the user can have taken that away.
    fn replacement(&self) -> Option<(u64, Option<SystemTime>)> {
        let found = self.is_mounted.then(|| self.protected.path.symlink_metadata().ok()).flatten();
        identity(found.as_ref()).filter(|found| Some(*found) != self.identity)
    }

    fn enforce(&mut self, pin_again: &mut impl FnMut()) -> Option<String> {
        let replacement = self.replacement().inspect(|_| pin_again());
        if let Ok((node, found)) = self.read() {
            let is_same = |known| known == identity(found.as_ref()) && found.is_some();
            let is_pinned = self.is_mounted && is_same(self.identity);
            // A command may have written to it before it was mounted again.
            let is_users = is_same(replacement) && self.identity.is_some() && self.names_no_program(&node);
            if is_pinned || is_users || self.allows(&node) {
                let is_covered = is_pinned || is_same(replacement);
                self.accept(node, found.as_ref().filter(|_| is_covered));
                return None;
            }
        }
        let path = self.protected.path.display();
        let reason = "is protected, because it would take effect outside the sandbox";
        Some(match self.undo() {
            Ok(()) => format!(
                "{path} {reason}. The change was undone; what was written is set aside as {path}.set-aside-N \
                 for the user to review."
            ),
            Err(error) => {
                format!("{path} {reason}. It was changed and cannot be restored ({error}): tell the user.")
            }
        })
    }

    fn names_no_program(&self, now: &Node) -> bool {
        let texts = self.accepted.text().zip(now.text()).filter(|_| self.protected.watch == Watch::GitConfig);
        texts.is_some_and(|(before, now)| gitconfig::differ_only_in_plain_settings(&before, &now))
    }

    fn allows(&self, now: &Node) -> bool {
        let Protected { path, watch, .. } = self.protected;
        // Removing a whole repository leaves nothing to run.
        if *now == self.accepted || (*now == Node::Absent && !path.parent().is_some_and(Path::is_dir)) {
            return true;
        }
        match (watch, now.text()) {
            (Watch::DotGit, _) => matches!(now, Node::Absent | Node::Opaque),
            (Watch::Startup, _) => self.accepted == Node::Opaque,
            (Watch::Hooks, _) if self.accepted == Node::Absent => {
                now.children().is_some_and(|hooks| hooks.keys().all(|name| snapshot::is_sample(name)))
            }
            (Watch::GitConfig, Some(now)) => {
                let before = self.accepted.text();
                (self.is_new && gitconfig::is_initial(&now))
                    || before.is_some_and(|before| gitconfig::differ_only_in_tracking(&before, &now))
            }
            _ => false,
        }
    }

    fn undo(&mut self) -> io::Result<()> {
        let path = &self.protected.path;
        // The mount, if there was one, does not cover what is put back.
        self.identity = None;
        let top_down: Vec<_> = path.ancestors().skip(1).collect();
        for above in top_down.into_iter().rev() {
            if above.is_symlink() {
                return set_aside(above);
            }
            if above.join(".").symlink_metadata().is_err() {
                unlock(above)?;
            }
        }
        unlock(path.parent().ok_or(Errno::EINVAL)?)?;
        if path.symlink_metadata().is_ok() {
            set_aside(path)?;
        }
        self.accepted.restore(path)
    }
}

/// Takes back the owner's rights to a folder, which a command can remove to block the repair.
fn unlock(folder: &Path) -> io::Result<()> {
    let folder = open_directory(folder)?;
    match folder.metadata()?.mode() {
        mode if mode & 0o700 == 0o700 => Ok(()),
        mode => fs::set_permissions(path_of(&folder), Permissions::from_mode(mode | 0o700)),
    }
}

/// Moves a path to a free name beside it, where nothing reads it and nothing is lost.
fn set_aside(path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::EINVAL)?;
    unlock(parent)?;
    let parent = open_directory(parent)?;
    let source = path_of(&parent).join(name);
    let mut names = (1..u32::MAX).map(|number| source.with_added_extension(format!("set-aside-{number}")));
    fs::rename(&source, names.find(|name| name.symlink_metadata().is_err()).ok_or(Errno::EEXIST)?)
}
