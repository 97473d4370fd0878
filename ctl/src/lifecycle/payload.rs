//! The files of one release: its programs, manual pages, completions and units.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::Command;
use clap_complete::Shell;
use odek_proto::{VERSION, release};
use semver::Version;
use serde::Deserialize;
use serde_json::json;

use super::LifecycleError;
use super::manifest::{self, Manifest, Place};
use crate::{CtlError, systemd};

const NEEDED: [&str; 2] = ["odek", "odekd"];
const HELPERS: [&str; 2] = ["odek-reader", "odek-local"];
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "share/bash-completion/completions/odek"),
    (Shell::Zsh, "share/zsh/site-functions/_odek"),
    (Shell::Fish, "share/fish/vendor_completions.d/odek.fish"),
];

#[derive(Clone)]
pub(super) enum Source {
    File(PathBuf),
    Bytes(Vec<u8>),
}

impl Source {
    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::File(path) => Box::new(File::open(path)?),
            Self::Bytes(bytes) => Box::new(&bytes[..]),
        })
    }

    pub fn hash(&self) -> io::Result<String> {
        self.open().and_then(manifest::hash)
    }

    /// Returns once the new file would survive a power cut.
    pub fn write(&self, path: &Path, is_program: bool) -> Result<(), CtlError> {
        let write = || {
            fs::create_dir_all(path.with_file_name(""))?;
            let mut file = File::create_new(path)?;
            io::copy(&mut self.open()?, &mut file)?;
            file.set_permissions(Permissions::from_mode(if is_program { 0o755 } else { 0o644 }))?;
            file.sync_all()
        };
        write().map_err(CtlError::io("write", path))
    }
}

pub(crate) struct Payload {
    version: Version,
    pub(super) files: BTreeMap<Place, Source>,
}

impl Payload {
    /// The programs beside this one, and what `command` says of itself.
    pub fn own(mut command: Command) -> Result<Self, CtlError> {
        let program = std::env::current_exe().map_err(CtlError::System)?;
        let version = VERSION.parse().map_err(|error| CtlError::System(io::Error::other(error)))?;
        let mut payload = Self { version, files: BTreeMap::new() };
        for name in NEEDED.into_iter().chain(HELPERS) {
            let path = program.with_file_name(name);
            match path.metadata() {
                Ok(_) => drop(payload.files.insert(Place(Path::new("bin").join(name)), Source::File(path))),
                Err(_) if HELPERS.contains(&name) => {}
                Err(error) => return Err(CtlError::io("find", &path)(error)),
            }
        }
        for (shell, place) in COMPLETIONS {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command.clone(), "odek", &mut script);
            payload.add(place, script);
        }
        command = command.disable_help_subcommand(true);
        command.build();
        payload.add_manuals(&command).map_err(CtlError::System)?;
        payload.add("share/man/man1/odekd.1", include_str!("odekd.1"));
        systemd::all_units().for_each(|(name, unit)| payload.add(format!("share/odek/systemd/{name}"), unit));
        let label = json!({
            "format": release::LABEL_FORMAT, "product": release::PRODUCT, "version": VERSION, "platform": release::platform(),
        });
        payload.add(release::LABEL, format!("{label:#}\n"));
        Ok(payload)
    }

    fn add(&mut self, place: impl Into<PathBuf>, content: impl Into<Vec<u8>>) {
        self.files.insert(Place(place.into()), Source::Bytes(content.into()));
    }

    fn add_manuals(&mut self, command: &Command) -> io::Result<()> {
        let manual = clap_mangen::Man::new(command.clone()).source(format!("odek {VERSION}"));
        let mut page = Vec::new();
        manual.render(&mut page)?;
        self.add(Path::new("share/man/man1").join(manual.get_filename()), page);
        command
            .get_subcommands()
            .filter(|inner| !inner.is_hide_set())
            .try_for_each(|inner| self.add_manuals(inner))
    }

    /// A release that `odekd` has verified and unpacked.
    pub fn unpacked(folder: &Path) -> Result<Self, CtlError> {
        #[derive(Deserialize)]
        struct Label {
            version: Version,
        }
        let label: Option<Label> = manifest::read(&folder.join(release::LABEL))?;
        let missing = || LifecycleError::NotAFile(folder.join(release::LABEL));
        let mut payload = Self { version: label.ok_or_else(missing)?.version, files: BTreeMap::new() };
        for top in ["bin", "share"] {
            payload.gather(folder, Path::new(top)).map_err(CtlError::io("read", folder))?;
        }
        Ok(payload)
    }

    fn gather(&mut self, root: &Path, within: &Path) -> io::Result<()> {
        for entry in fs::read_dir(root.join(within))? {
            let entry = entry?;
            let place = within.join(entry.file_name());
            if entry.file_type()?.is_dir() {
                self.gather(root, &place)?;
            } else {
                self.files.insert(Place(place), Source::File(entry.path()));
            }
        }
        Ok(())
    }

    pub(super) fn manifest(&self) -> Result<Manifest, CtlError> {
        let hashed = |(place, source): (&Place, &Source)| {
            Ok((place.clone(), source.hash().map_err(CtlError::io("read", &place.0))?))
        };
        let files = self.files.iter().map(hashed).collect::<Result<_, CtlError>>()?;
        Ok(Manifest { version: self.version.clone(), files })
    }

    /// Lays the files out as a release's archive has them.
    pub fn write(&self, folder: &Path) -> Result<(), CtlError> {
        self.files
            .iter()
            .try_for_each(|(place, source)| source.write(&folder.join(&place.0), place.is_program()))
    }
}
