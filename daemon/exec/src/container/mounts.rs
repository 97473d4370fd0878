//! The boundary as a container's mounts.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::ExecError;
use crate::boundary::{Access, Boundary};
use crate::error::Doing;
use crate::local::Local;

pub const WORKSPACE: &str = "/workspace";
/// Tells a placeholder from an empty file of the user's.
const PLACEHOLDER_MODE: u32 = 0o400;

#[derive(Default)]
pub(super) struct Mounts {
    pub options: Vec<String>,
    /// The empty files in the workspace that attachments are mounted on.
    pub placeholders: Vec<PathBuf>,
}

impl Drop for Mounts {
    fn drop(&mut self) {
        for path in self.placeholders.iter().filter(|path| is_placeholder(path)) {
            let _ = fs::remove_file(path);
        }
    }
}

impl Mounts {
    pub fn plan(boundary: &Boundary, host: &Local) -> Result<Self, ExecError> {
        if boundary.masked_home.is_some() {
            return Err("it holds your home; start odek in a project's folder")
                .doing_to("mount", &boundary.workspace);
        }
        let inside = |path: &Path| match path.strip_prefix(&boundary.workspace) {
            Ok(below) => Path::new(WORKSPACE).components().chain(below.components()).collect(),
            Err(_) => path.to_owned(),
        };
        let mut mounts = Self::default();
        for folder in [
            boundary.output(),
            boundary.session.join(crate::MEDIA_FOLDER),
            boundary.session.join(crate::SKILLS_FOLDER),
        ] {
            fs::create_dir_all(&folder).doing_to("create", &folder)?;
            mounts.bind(&folder, &folder, false);
        }
        for (path, access) in boundary
            .rules()
            .into_iter()
            .filter(|(path, _)| !path.starts_with(&boundary.session) && path.exists())
        {
            match access {
                Access::Hidden if path.is_dir() => {
                    mounts.options.push(format!("--mount=type=tmpfs,{}", field("target", &inside(&path))))
                }
                Access::Hidden => mounts.bind("/dev/null".as_ref(), &inside(&path), false),
                _ => mounts.bind(&path, &inside(&path), access == Access::Write),
            }
        }
        for protected in boundary.protected.iter().filter(|protected| protected.pinned) {
            mounts.bind(&protected.path, &inside(&protected.path), false);
        }
        // The container's user has another home.
        let known_hosts = boundary.home.iter().flat_map(|home| home.join(".ssh/known_hosts").canonicalize());
        for file in known_hosts.filter(|file| host.leave.identity && boundary.access(file) == Access::Read) {
            mounts.bind(&file, "/etc/ssh/ssh_known_hosts".as_ref(), false);
        }
        // The variable names the agent as the client did, which may be by a link.
        if let Some((socket, named)) =
            boundary.agent.as_ref().zip(host.vault.agent()).filter(|(real, named)| *real != named)
        {
            mounts.bind(socket, &named, false);
        }
        for volume in &host.settings.sandbox_volumes {
            mounts.add_volume(volume, boundary).doing(&format!("mount the volume `{volume}`"))?;
        }
        for (name, file) in boundary
            .links
            .iter()
            .filter(|(name, _)| name.starts_with(&boundary.workspace) && !name.is_symlink())
        {
            mounts.add_attachment(name, file, host.leave.is_empty());
        }
        Ok(mounts)
    }

    fn bind(&mut self, source: &Path, target: &Path, is_writable: bool) {
        let mode = if is_writable { "" } else { ",readonly" };
        self.options.push(format!(
            "--mount=type=bind,{},{}{mode}",
            field("source", source),
            field("target", target)
        ));
    }

    fn add_volume(&mut self, volume: &str, boundary: &Boundary) -> Result<(), String> {
        let (source, target, is_writable) = match volume.split(':').collect::<Vec<_>>()[..] {
            [source, target] | [source, target, "rw"] if target.starts_with('/') => (source, target, true),
            [source, target, "ro"] if target.starts_with('/') => (source, target, false),
            _ => return Err("write it as HOST:/CONTAINER or HOST:/CONTAINER:ro".into()),
        };
        let source = boundary.workspace.join(source).canonicalize().map_err(|error| error.to_string())?;
        let hides =
            |(path, access): (&PathBuf, &Access)| *access == Access::Hidden && path.starts_with(&source);
        if !source.starts_with(&boundary.workspace)
            || boundary.access(&source) == Access::Hidden
            || boundary.rules().iter().any(hides)
        {
            return Err("its host side must be inside the workspace, and hold nothing hidden".into());
        }
        self.bind(&source, target.as_ref(), is_writable && boundary.access(&source) == Access::Write);
        Ok(())
    }

    /// The run's own container removes the placeholder, also one that a crash has left.
    fn add_attachment(&mut self, name: &Path, file: &Path, is_own: bool) {
        let made = File::options().write(true).create_new(true).mode(PLACEHOLDER_MODE).open(name);
        if made.is_ok() || is_placeholder(name) {
            self.placeholders.extend((made.is_ok() || is_own).then(|| name.to_owned()));
            self.bind(file, &Path::new(WORKSPACE).join(name.file_name().unwrap_or_default()), false);
        }
    }
}

pub(crate) fn is_placeholder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.len() == 0 && file.mode() & 0o777 == PLACEHOLDER_MODE)
}

/// The option is a line of CSV.
fn field(name: &str, path: &Path) -> String {
    format!("\"{name}={}\"", path.to_string_lossy().replace('"', "\"\""))
}
