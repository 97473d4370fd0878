//! Installing, upgrading, configuring and importing.

mod config;
mod editors;
mod importing;
mod owning;
mod peers;
mod releases;
mod samples;
mod setup;
mod upgrading;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::rig::{Ran, Rig, Running};

/// The hash of each file under `folder`, by its path from there.
fn snapshot(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (name, kind) = (PathBuf::from(entry.file_name()), entry.file_type().unwrap());
        if kind.is_dir() {
            found.extend(snapshot(&entry.path()).into_iter().map(|(path, hash)| (name.join(path), hash)));
        } else if kind.is_file() {
            found.insert(name, hex::encode(Sha256::digest(fs::read(entry.path()).unwrap())));
        }
    }
    found
}

/// Runs a script that must succeed. Its arguments are `$1` and on.
#[track_caller]
fn script(rig: &Rig, text: &str, arguments: &[&str]) -> Ran {
    Running::start(rig.program("bash").args(["-ec", text, "bash"]).args(arguments)).wait().ok()
}
