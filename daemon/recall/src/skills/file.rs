//! One skill on disk: a folder with a `SKILL.md`, or a single Markdown file.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use odek_core::preview;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{RecallError, files, front_matter};

pub(super) const FILE: &str = "SKILL.md";
/// In the folder of a skill that came from outside, until it is promoted. It says where from.
pub(super) const ARRIVAL_FILE: &str = ".needs-review";
const NAME_CHARACTERS: usize = 64;
const DESCRIPTION_CHARACTERS: usize = 1024;
const MOST_FILES: usize = 2000;
const MOST_FOLDER_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct Skill {
    pub name: String,
    pub description: String,
    /// Of its Markdown file.
    pub path: PathBuf,
    pub has_folder: bool,
    /// The words of its triggers.
    pub keywords: String,
    pub auto_load: bool,
    /// Only the user may call on it.
    pub is_hidden: bool,
    /// A model has saved it, and nobody has edited it since.
    pub is_agents_own: bool,
    pub asks_for_review: bool,
    pub arrived_from: Option<String>,
    pub fault: Option<String>,
    digest: OnceLock<String>,
}

/// A name gets into prompts and paths before any review, so it is only ever one word.
pub(super) fn name_from(text: &str) -> String {
    let words: Vec<_> =
        text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
    words.join("-").to_lowercase().chars().take(NAME_CHARACTERS).collect()
}

pub(super) fn is_main_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(FILE))
}

pub(super) fn seal(description: &str, body: &str) -> String {
    format!("sha256:{}", hex::encode(&Sha256::digest(format!("{description}\n{}", body.trim()))[..8]))
}

/// People write a word, a number or a list.
fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text_of).collect::<Vec<_>>().join(" "),
        Value::Object(fields) => fields.values().map(text_of).collect::<Vec<_>>().join(" "),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn is_on(value: &Value) -> bool {
    ["true", "yes", "on"].contains(&&*text_of(value).to_lowercase())
}

impl Skill {
    /// `root` is the folder of skills that it is in, which is never its own.
    pub fn at(path: PathBuf, root: &Path) -> Self {
        let own_name = files::stem(if is_main_file(&path) { path.parent().unwrap_or(&path) } else { &path });
        let text = odek_settings::text::read(&path, files::MOST_BYTES).map_err(|error| error.to_string());
        let parsed =
            text.and_then(|text| Self::parse(&files::with_line_feeds(&text.unwrap_or_default()), &own_name));
        let mut skill = Self {
            path,
            ..parsed.unwrap_or_else(|fault| Self {
                name: name_from(&own_name),
                fault: Some(fault),
                ..Self::default()
            })
        };
        skill.has_folder = is_main_file(&skill.path) && skill.path.parent() != Some(root);
        let mark = skill.folder().map(|folder| folder.join(ARRIVAL_FILE)).filter(|mark| mark.exists());
        skill.arrived_from = mark.map(|mark| preview(&files::read(&mark).unwrap_or_default(), 200));
        skill
    }

    pub fn parse(text: &str, own_name: &str) -> Result<Self, String> {
        let (fields, body) = front_matter::parse(text)?;
        let first_line =
            body.lines().map(|line| line.trim_start_matches('#').trim()).find(|line| !line.is_empty());
        let first_line = first_line.ok_or("it has no text below its front matter")?;
        let name =
            [&*text_of(&fields["name"]), own_name].map(name_from).into_iter().find(|name| !name.is_empty());
        let (own, description) = (&fields["odek"], text_of(&fields["description"]));
        Ok(Self {
            name: name.ok_or("it has no name")?,
            description: preview(
                if description.trim().is_empty() { first_line } else { &description },
                DESCRIPTION_CHARACTERS,
            ),
            keywords: text_of(&own["trigger"]),
            auto_load: is_on(&own["auto_load"]),
            is_hidden: is_on(&fields["disable-model-invocation"]),
            is_agents_own: own["saved"] == seal(&description, body),
            asks_for_review: is_on(&own["provenance"]["needs_review"]),
            ..Self::default()
        })
    }

    pub fn folder(&self) -> Option<&Path> {
        self.path.parent().filter(|_| self.has_folder)
    }

    pub fn fault(&self, why: impl ToString) -> RecallError {
        RecallError::Skill { name: self.name.clone(), why: why.to_string() }
    }

    /// Its scripts and references, by their paths within its folder.
    pub fn other_files(&self) -> Result<Vec<PathBuf>, RecallError> {
        let mut others =
            self.folder().map(files_in).transpose().map_err(|why| self.fault(why))?.unwrap_or_default();
        others.retain(|path| !path.as_os_str().eq_ignore_ascii_case(FILE));
        Ok(others)
    }

    /// Of all its files, as they are now.
    pub fn digest(&self) -> Result<String, RecallError> {
        let mut digest = Sha256::new_with_prefix(files::read(&self.path)?);
        for name in self.other_files()? {
            let path = self.path.with_file_name(&name);
            digest.update([b"\0", name.as_os_str().as_bytes(), b"\0"].concat());
            digest.update(Sha256::digest(fs::read(&path).map_err(RecallError::file("read", &path))?));
        }
        Ok(hex::encode(digest.finalize()))
    }

    /// Good enough for a listing. Loading looks again.
    pub fn known_digest(&self) -> &str {
        self.digest.get_or_init(|| self.digest().unwrap_or_default())
    }

    pub fn copy_other_files(&self, to: &Path) -> Result<Vec<PathBuf>, RecallError> {
        let names = self.other_files()?;
        for name in &names {
            let copy = to.join(name);
            fs::create_dir_all(copy.with_file_name("")).map_err(RecallError::file("create", to))?;
            files::remove(&copy)?;
            fs::copy(self.path.with_file_name(name), &copy).map_err(RecallError::file("write", &copy))?;
        }
        Ok(names)
    }
}

/// No link is followed, and nothing hidden is taken.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>, String> {
    let (mut found, mut bytes) = (Vec::new(), 0);
    let mut walk = ignore::WalkBuilder::new(folder);
    for entry in walk.standard_filters(false).hidden(true).sort_by_file_name(Ord::cmp).build() {
        let entry = entry.map_err(|error| error.to_string())?;
        if entry.file_type().is_some_and(|kind| kind.is_file()) {
            bytes += entry.metadata().map_or(0, |file| file.len());
            found.extend(entry.path().strip_prefix(folder).map(Path::to_owned));
        }
        if found.len() > MOST_FILES || bytes > MOST_FOLDER_BYTES {
            return Err(format!("its folder has over {MOST_FILES} files or {} MiB", MOST_FOLDER_BYTES >> 20));
        }
    }
    Ok(found)
}
