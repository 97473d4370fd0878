//! As much of git's config format as the sandbox needs. A line that is not plainly understood is
//! never taken for harmless.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::paths::{expand_home, read_config};

/// The user's settings that commands get: identity and conventions, but no credentials or signing.
#[rustfmt::skip]
const SHARED: &[&str] = &[
    "user.name", "user.email", "init.defaultbranch", "safe.directory", "core.autocrlf", "core.eol",
    "core.excludesfile", "core.attributesfile", "core.quotepath", "pull.rebase", "pull.ff", "merge.ff",
    "merge.conflictstyle", "filter.clean", "filter.smudge", "filter.process", "filter.required",
];
/// What git writes by itself while branches are made and pushed, and who commits.
const TRACKING: &[&str] = &[
    "branch.remote",
    "branch.merge",
    "branch.rebase",
    "branch.vscode-merge-base",
    "user.name",
    "user.email",
];
/// What `git init` and `git clone` write, and the settings that usually follow. None names a program.
#[rustfmt::skip]
const INITIAL: &[&str] = &[
    "core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates", "core.ignorecase",
    "core.symlinks", "core.autocrlf", "extensions.objectformat", "extensions.refstorage", "user.name",
    "user.email", "remote.url", "remote.fetch", "commit.gpgsign", "init.defaultbranch",
];
/// What else people set by hand, and that names no program.
#[rustfmt::skip]
const HABITS: &[&str] = &[
    "pull.rebase", "pull.ff", "merge.ff", "merge.conflictstyle", "push.default", "push.autosetupremote", "push.followtags",
    "fetch.prune", "rebase.autostash", "rebase.autosquash", "rerere.enabled", "remote.pushurl", "remote.pushdefault",
    "remote.gh-resolved", "branch.pushremote", "branch.description", "user.signingkey", "tag.gpgsign", "core.eol",
];
pub const INCLUDES: &[&str] = &["include.path", "includeif.path"];
const MAX_INCLUDED_FILES: usize = 32;

#[derive(PartialEq)]
struct Line<'a> {
    header: &'a str,
    text: &'a str,
    /// `section.key`, in lower case and without the subsection. Empty if the line is no plain setting.
    name: String,
}

impl Line<'_> {
    fn is_any(&self, names: &[&str]) -> bool {
        names.contains(&self.name.as_str())
    }

    fn value(&self) -> &str {
        self.text.split_once('=').map_or("", |(_, value)| value.trim().trim_matches('"'))
    }
}

/// Every line but blank ones and plain headers.
fn lines(config: &str) -> impl Iterator<Item = Line<'_>> {
    let (mut header, mut section) = ("", None);
    let texts = config.trim_start_matches('\u{feff}').lines().map(str::trim_ascii);
    texts.filter(|text| !text.is_empty()).filter_map(move |text| {
        if text.starts_with('[') {
            (header, section) = (text, section_of(text));
            return section.is_none().then(|| Line { header, text, name: String::new() });
        }
        let key = text.split('=').next().unwrap_or(text).trim_ascii();
        let name = match section {
            Some(section) if is_word(key) && !text.ends_with('\\') => format!("{section}.{key}"),
            _ => String::new(),
        };
        Some(Line { header, text, name: name.to_ascii_lowercase() })
    })
}

fn section_of(header: &str) -> Option<&str> {
    let inner = header.strip_prefix('[')?.strip_suffix(']')?;
    let (section, subsection) = inner.split_once(' ').unwrap_or((inner, "\"\""));
    let subsection = subsection.strip_prefix('"')?.strip_suffix('"')?;
    (is_word(section) && !subsection.contains(['"', '\\'])).then_some(section)
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// The paths that a config gives for these settings.
pub fn paths(config: &str, names: &[&str], base: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let named = lines(config).filter(|line| line.is_any(names) && !line.value().is_empty());
    named.map(|line| base.join(expand_home(Path::new(line.value()), home))).collect()
}

pub fn differ_only_in_tracking(before: &str, after: &str) -> bool {
    let matters = |line: &Line| !line.is_any(TRACKING);
    lines(before).filter(matters).eq(lines(after).filter(matters))
}

pub fn differ_only_in_plain_settings(before: &str, after: &str) -> bool {
    let matters = |line: &Line| ![TRACKING, INITIAL, HABITS].iter().any(|names| line.is_any(names));
    lines(before).filter(matters).eq(lines(after).filter(matters))
}

pub fn is_initial(config: &str) -> bool {
    lines(config).all(|line| line.is_any(INITIAL) || line.is_any(TRACKING))
}

/// The part of the user's git configuration that commands may see.
#[derive(Default)]
pub struct Shared {
    /// Included files stay separate, so that git still decides which `includeIf` applies.
    files: Vec<String>,
    /// The ignore and attribute files that the configuration names.
    pub referenced: Vec<PathBuf>,
}

impl Shared {
    pub fn read(sources: &[PathBuf], home: Option<&Path>) -> Self {
        let mut shared = Self { files: vec![String::new()], referenced: Vec::new() };
        for source in sources {
            shared.copy(source, 0, home);
        }
        shared
    }

    fn copy(&mut self, source: &Path, index: usize, home: Option<&Path>) {
        let (Some(config), Some(base)) = (read_config(source), source.parent()) else { return };
        self.referenced.extend(paths(&config, &["core.excludesfile", "core.attributesfile"], base, home));
        for line in lines(&config) {
            let next = self.files.len();
            if line.is_any(SHARED) {
                self.files[index] += &format!("{}\n\t{}\n", line.header, line.text);
            } else if line.is_any(INCLUDES) && next <= MAX_INCLUDED_FILES {
                self.files[index] += &format!("{}\n\tpath = {}\n", line.header, Self::name(next));
                self.files.push(String::new());
                self.copy(&base.join(expand_home(Path::new(line.value()), home)), next, home);
            }
        }
    }

    fn name(index: usize) -> String {
        format!("gitconfig-{index}")
    }

    /// Returns the file to give git as its global configuration.
    pub fn write(&self, directory: &Path) -> io::Result<PathBuf> {
        for (index, text) in self.files.iter().enumerate() {
            fs::write(directory.join(Self::name(index)), text)?;
        }
        Ok(directory.join(Self::name(0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRESH: &str = "[core]\n\trepositoryformatversion = 0\n\tbare = false\n";

    #[test]
    fn a_program_is_noticed_however_it_is_spelt() {
        for addition in [
            "\tfsmonitor = x\n",
            "[CORE]\nFsMonitor=x\n",
            "[core] fsmonitor = x\n",
            "[branch \"a\"] [core]\nremote = x\n",
            "[branch \"a\"]\n\r[core]\npager = x\n",
            "[branch \"a\"]\nremote = \\\n[user]\nname = x\n",
            "[include]\npath = ../x\n",
        ] {
            let changed = format!("{FRESH}{addition}");
            assert!(!is_initial(&changed), "{addition}");
            assert!(!differ_only_in_tracking(FRESH, &changed), "{addition}");
        }
    }

    #[test]
    fn branch_tracking_is_harmless() {
        let tracked = format!("{FRESH}[branch \"a/b\"]\r\n\tremote = origin\r\n\tmerge = refs/heads/a/b");
        assert!(is_initial(&tracked));
        assert!(differ_only_in_tracking(FRESH, &tracked));
    }

    #[test]
    fn a_config_that_includes_itself_is_shared_without_its_credentials() {
        let home = tempfile::tempdir().unwrap();
        let source = home.path().join(".gitconfig");
        let text = "\u{feff}[user]\nname = A\n[github]\ntoken = canary\n[include]\npath = ~/.gitconfig\n";
        fs::write(&source, text).unwrap();
        let all = Shared::read(&[source], Some(home.path())).files.concat();
        assert!(all.starts_with("[user]\n\tname = A\n") && !all.contains("canary"), "{all}");
    }
}
