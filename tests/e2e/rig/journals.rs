//! Every session that a test makes must pass `odek verify`, also one that is deleted before the test ends.

use std::fs;
use std::path::{Path, PathBuf};

use super::{ODEK, Running};

/// A home with no provider, which holds links to another's journals.
#[derive(Clone)]
pub struct Witness {
    pub watched: PathBuf,
    pub home: PathBuf,
}

fn link_all(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).into_iter().flatten().flatten() {
        let (path, link) = (entry.path(), to.join(entry.file_name()));
        let is_forks = from.iter().rev().take(2).any(|part| part == "forks");
        if path.ends_with("forks") || (is_forks && path.is_dir()) {
            link_all(&path, &link);
        } else if (is_forks || path.extension().is_some_and(|ending| ending == "journal")) && !link.exists() {
            let _ = fs::create_dir_all(to).and_then(|()| fs::hard_link(&path, &link));
        }
    }
}

impl Witness {
    pub fn keep(&self) {
        link_all(&self.watched.join("sessions"), &self.home.join("sessions"));
    }

    pub fn verify(&self) {
        self.keep();
        if !self.home.exists() {
            return;
        }
        let odek = |arguments: &[&str]| {
            let mut command = std::process::Command::new(ODEK);
            command.args(arguments).env_clear().env("ODEK_HOME", &self.home).current_dir("/");
            Running::start(command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped()))
                .wait()
        };
        let verified = odek(&["verify", "--all"]);
        odek(&["daemon", "stop"]);
        verified.ok();
    }
}
