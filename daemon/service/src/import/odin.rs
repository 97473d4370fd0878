//! The Go Odin's profiles. They load here as they are, but are copied: in use, a profile's folder changes.

use std::fs;
use std::io;
use std::path::Path;

use odek_settings::{profile, text};

use super::found::{Found, name_of};
use super::{ImportError, Program};

pub(super) const PROGRAM: Program =
    Program { name: "odin", variable: "", usual: &[".", "/var/lib/odin"], is_in, read };

const JOBS: &str = "jobs/jobs.toml";
const MOST_JOBS_BYTES: usize = 1 << 20;
const DEEPEST: usize = 16;
const NOT_TAKEN: &[(&str, &str)] = &[
    ("auth", "log in again with `odek auth login`"),
    ("backups", "they stay where they are"),
    ("state/scheduler.json", "the jobs' histories start anew"),
    ("state/outbox.json", "what Odin has not delivered is not sent"),
];
/// Besides those. SQLite makes its shared memory anew.
const SKIPPED: &[&str] = &[".git", "db.sqlite-shm"];

fn is_profile(folder: &Path) -> bool {
    folder.join(profile::CONFIG).is_file() && folder.join("SOUL.md").is_file()
}

fn is_in(folder: &Path) -> bool {
    is_profile(folder) || profile::folders(folder).any(|(_, path)| is_profile(&path))
}

fn read(folder: &Path, found: &mut Found) -> Result<(), ImportError> {
    let folder = folder.canonicalize().unwrap_or(folder.into());
    let mut all: Vec<_> = if is_profile(&folder) {
        vec![(name_of(&folder), folder)]
    } else {
        profile::folders(&folder).collect()
    };
    all.sort();
    for (name, path) in all {
        for (left, why) in NOT_TAKEN.iter().filter(|(left, _)| path.join(left).exists()) {
            found.leave("other", format!("{name}/{left}"), why);
        }
        for table in profile::read_tables(&path.join(profile::CONFIG)).unwrap_or_default() {
            for variable in ["api_key_env", "token_env"]
                .map(|key| table.text(key))
                .into_iter()
                .filter(|it| !it.is_empty())
            {
                found.leave("secret", variable, "Odin has it from its environment; put it in secrets.env");
            }
        }
        found.profiles.push((name, path));
    }
    Ok(())
}

/// The folder appears whole, with its jobs switched off.
pub(super) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.with_file_name(""))?;
    // Its name has a dot, so it is no profile yet.
    let draft = tempfile::tempdir_in(to.with_file_name(""))?;
    copy_within(from, Path::new(""), draft.path())?;
    if let Some(jobs) = text::read(&from.join(JOBS), MOST_JOBS_BYTES).map_err(io::Error::other)? {
        fs::remove_file(draft.path().join(JOBS))?;
        fs::write(draft.path().join(JOBS), switched_off(&jobs))?;
    }
    fs::rename(draft.path(), to)
}

/// A link becomes what it points to, so that nothing written to the copy reaches the source.
fn copy_within(from: &Path, within: &Path, to: &Path) -> io::Result<()> {
    if within.iter().count() > DEEPEST {
        return Err(io::Error::other(format!(
            "its folders are over {DEEPEST} deep, or a link leads in a circle"
        )));
    }
    for entry in fs::read_dir(from.join(within))? {
        let name = within.join(entry?.file_name());
        let (source, mut skipped) = (from.join(&name), NOT_TAKEN.iter().map(|(it, _)| it).chain(SKIPPED));
        match source.is_dir() {
            _ if skipped.any(|it| name == Path::new(it)) => {}
            true => fs::create_dir(to.join(&name)).and_then(|()| copy_within(from, &name, to))?,
            false if source.is_file() => drop(fs::copy(source, to.join(&name))?),
            false => {}
        }
    }
    Ok(())
}

fn switched_off(jobs: &str) -> String {
    let lines = jobs.lines().flat_map(|line| line.split('\r'));
    let kept = lines.filter(|line| line.split('=').next().is_none_or(|key| key.trim() != "enabled"));
    let is_heading = |line: &str| line.trim_start().starts_with('[');
    kept.flat_map(|line| [line, if is_heading(line) { "\nenabled = false\n" } else { "\n" }]).collect()
}
