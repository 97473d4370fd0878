//! Which files are odek's own, each by its hash.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use semver::Version;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{LifecycleError, Target};
use crate::CtlError;

pub(super) const FILE: &str = "lib/odek/manifest.json";
const FORMAT: u32 = 1;
const MOST_BYTES: u64 = 1 << 20;

/// A path under the target, which cannot lead out of it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "PathBuf")]
pub(crate) struct Place(pub(super) PathBuf);

impl TryFrom<PathBuf> for Place {
    type Error = String;

    fn try_from(path: PathBuf) -> Result<Self, String> {
        let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        if is_inside { Ok(Self(path)) } else { Err(format!("{} is outside the target", path.display())) }
    }
}

impl Place {
    pub(super) fn is_program(&self) -> bool {
        self.0.starts_with("bin")
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub version: Version,
    /// SHA-256, in hex.
    pub files: BTreeMap<Place, String>,
}

impl Manifest {
    /// The files that are not as they were installed, each with how it differs.
    pub fn drift(&self, target: &Target) -> Vec<(PathBuf, String)> {
        let differs = |(place, hash): (&Place, &String)| {
            let path = target.path().join(&place.0);
            let how = match hash_of(&path) {
                Ok(None) => "missing".into(),
                Ok(Some(found)) if found != *hash => "edited".into(),
                Ok(_) if place.is_program() && !is_executable(&path) => "not executable".into(),
                Ok(_) => return None,
                Err(error) => error.to_string(),
            };
            Some((path, how))
        };
        self.files.iter().filter_map(differs).collect()
    }
}

fn is_executable(path: &Path) -> bool {
    nix::unistd::access(path, nix::unistd::AccessFlags::X_OK).is_ok()
}

pub(super) fn hash(mut content: impl Read) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut content, &mut hasher).map(|_| hex::encode(hasher.finalize()))
}

/// `None` if nothing is there.
pub(super) fn hash_of(path: &Path) -> Result<Option<String>, CtlError> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(found) if !found.is_file() => Err(LifecycleError::NotAFile(path.into()).into()),
        _ => File::open(path).and_then(hash).map(Some).map_err(CtlError::io("read", path)),
    }
}

pub(super) fn encode(record: &impl Serialize) -> Vec<u8> {
    let mut fields = json!(record);
    fields["format"] = FORMAT.into();
    format!("{fields:#}\n").into_bytes()
}

pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, CtlError> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file.map_err(CtlError::io("read", path))?,
    };
    let refuse = |fault: String| LifecycleError::Record { path: path.into(), fault };
    let damaged =
        |error| refuse(format!("it is damaged ({error}); delete it, and run `odek install --force`"));
    let fields: Value =
        serde_json::from_reader(io::BufReader::new(file.take(MOST_BYTES))).map_err(damaged)?;
    if fields["format"] != FORMAT {
        return Err(
            refuse(format!("it has format {}, and this odek reads {FORMAT}", fields["format"])).into()
        );
    }
    Ok(Some(T::deserialize(fields).map_err(damaged)?))
}
