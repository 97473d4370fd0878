//! Adding, reviewing, switching and removing skills.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::file::{ARRIVAL_FILE, FILE, Skill, is_main_file, name_from, seal};
use super::{Listed, MARKS_FILE, Marks, Origin, Skills, State, listed};
use crate::{RecallError, files, front_matter, lock};

const MOST_SHOWN_BYTES: usize = 60_000;

/// A skill that is to be imported.
pub struct Arrival {
    text: String,
    skill: Skill,
    source: String,
}

impl Arrival {
    /// From a file, or a folder with a `SKILL.md`.
    pub fn at(path: &Path, most_bytes: usize) -> Result<Self, RecallError> {
        let file = if path.is_dir() {
            files::children(path).into_iter().find(|path| is_main_file(path)).unwrap_or(path.join(FILE))
        } else {
            path.into()
        };
        let bytes = odek_settings::text::read_bytes(&file, most_bytes)
            .map_err(|source| RecallError::Text { path: file.clone(), source })?;
        let bytes = bytes.ok_or_else(|| {
            RecallError::Refused(format!("cannot import {}: there is no such file", file.display()))
        })?;
        let mut arrival = Self::of(&bytes, &file.to_string_lossy())?;
        // A lone file's neighbours, as in a folder of downloads, are no part of it.
        if path.is_dir() {
            (arrival.skill.path, arrival.skill.has_folder) = (file, true);
        }
        Ok(arrival)
    }

    /// `source` is a path or an address, whose end names a skill that has no name.
    pub fn of(bytes: &[u8], source: &str) -> Result<Self, RecallError> {
        let refuse = |why: String| RecallError::Refused(format!("cannot import {source}: {why}"));
        let text = files::with_line_feeds(
            &odek_settings::text::decode(bytes).map_err(|error| refuse(error.to_string()))?,
        );
        if text.trim_start().get(..14).is_some_and(|start| start.eq_ignore_ascii_case("<!doctype html")) {
            return Err(refuse("it is a web page; give the address of the raw file".into()));
        }
        let named = Path::new(source).ancestors().find(|path| !is_main_file(path));
        let skill = Skill::parse(&text, &named.map(files::stem).unwrap_or_default()).map_err(refuse)?;
        Ok(Self { text, skill, source: source.into() })
    }

    pub fn name(&self) -> &str {
        &self.skill.name
    }

    pub fn description(&self) -> &str {
        &self.skill.description
    }

    pub fn other_files(&self) -> Result<Vec<PathBuf>, RecallError> {
        self.skill.other_files()
    }

    /// Its text and that of its other files, for a review, and whether that is all of them.
    pub fn shown(&self) -> Result<(String, bool), RecallError> {
        let (mut all, mut is_whole) = (self.text.clone(), true);
        for name in self.other_files()? {
            let text = files::read(&self.skill.path.with_file_name(&name))
                .ok()
                .filter(|_| all.len() < MOST_SHOWN_BYTES);
            is_whole &= text.is_some();
            all += &format!("\n--- {} ---\n{}", name.display(), text.unwrap_or_default());
        }
        is_whole &= all.len() <= MOST_SHOWN_BYTES;
        all.truncate(all.floor_char_boundary(MOST_SHOWN_BYTES));
        Ok((all, is_whole))
    }

    pub fn digest(&self) -> Result<String, RecallError> {
        let own = || Ok(hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&self.text)));
        if self.skill.folder().is_some() { self.skill.digest() } else { own() }
    }

    /// Under this name, and never loaded unasked.
    fn rewritten(&self, name: &str) -> Result<String, RecallError> {
        let (mut fields, body) = front_matter::parse(&self.text).map_err(|why| self.skill.fault(why))?;
        if name == self.skill.name && !self.skill.auto_load && !self.skill.is_agents_own {
            return Ok(self.text.clone());
        }
        fields["name"] = name.into();
        fields["odek"]
            .as_object_mut()
            .into_iter()
            .for_each(|own| own.retain(|key, _| !["auto_load", "saved"].contains(&key.as_str())));
        Ok(front_matter::join(&fields, body))
    }
}

impl Skills {
    /// Where new skills go: the profile's folder, or else the user's.
    fn own_folder(&self) -> &Path {
        self.roots
            .iter()
            .find(|(origin, _)| *origin != Origin::Project)
            .map_or(&self.recall.home, |(_, folder)| folder)
    }

    fn is_free(&self, name: &str) -> bool {
        self.all().all(|(_, skill, _)| skill.name != name) && !self.own_folder().join(name).exists()
    }

    /// The folder appears whole, with its mark if it has one.
    fn place(
        &self,
        name: &str,
        text: &str,
        others: Option<&Skill>,
        arrived_from: Option<&str>,
    ) -> Result<PathBuf, RecallError> {
        let (root, folder) = (self.own_folder(), self.own_folder().join(name));
        files::make_folder(root)?;
        let draft = tempfile::tempdir_in(root).map_err(RecallError::file("write in", root))?;
        others.map(|skill| skill.copy_other_files(draft.path())).transpose()?;
        arrived_from.map(|source| files::write(&draft.path().join(ARRIVAL_FILE), source)).transpose()?;
        files::write(&draft.path().join(FILE), text)?;
        fs::rename(&draft, &folder).map_err(RecallError::file("create", &folder))?;
        Ok(folder.join(FILE))
    }

    /// It waits for review. Returns its name.
    pub fn import(&self, arrival: &Arrival) -> Result<String, RecallError> {
        let name = [arrival.name().to_owned(), format!("{}-2", arrival.name())]
            .into_iter()
            .find(|name| self.is_free(name));
        let name = name.ok_or_else(|| {
            arrival.skill.fault("its name is taken, also with -2; delete one of those first")
        })?;
        self.place(
            &name,
            &arrival.rewritten(&name)?,
            Some(&arrival.skill),
            Some(&format!("imported from {}", arrival.source)),
        )?;
        Ok(name)
    }

    /// A model's own. With a `doubt` it waits for review, and replaces nothing. Returns its name.
    pub fn save(
        &self,
        name: &str,
        description: &str,
        body: &str,
        doubt: Option<&str>,
    ) -> Result<String, RecallError> {
        let (name, body) = (name_from(name), files::with_line_feeds(body));
        let text = front_matter::join(
            &json!({"name": name, "description": description, "odek": {"saved": seal(description, &body)}}),
            &body,
        );
        let refuse = |why: String| RecallError::Skill { name: name.clone(), why };
        Skill::parse(&text, "").map_err(refuse)?;
        let earlier = Skill::at(self.own_folder().join(&name).join(FILE), self.own_folder());
        match doubt {
            _ if text.len() > files::MOST_BYTES => return Err(refuse("it is over 1 MiB".into())),
            _ if self.is_free(&name) => drop(self.place(&name, &text, None, doubt)?),
            None if earlier.is_agents_own => files::write(&earlier.path, &text)?,
            _ => return Err(refuse("its name is taken; choose another".into())),
        }
        Ok(name)
    }

    fn mark(&self, edit: impl FnOnce(&mut Marks)) -> Result<(), RecallError> {
        let (_alone, path) = (lock(&self.recall.editing), self.recall.home.join(MARKS_FILE));
        let mut marks = files::read_json(&path)?;
        edit(&mut marks);
        files::write_json(&path, &marks)
    }

    /// With its whole text and the names of its other files. What `promote` would take comes first.
    pub fn view(&self, name: &str) -> Result<(Listed, String, Vec<PathBuf>), RecallError> {
        let found = self.named(name, State::NeedsReview)?;
        Ok((listed(found), files::read(&found.1.path)?, found.1.other_files()?))
    }

    pub fn promote(&self, name: &str) -> Result<PathBuf, RecallError> {
        let (origin, skill, _) = self.named(name, State::NeedsReview)?;
        skill.fault.as_ref().map_or(Ok(()), |why| Err(skill.fault(why)))?;
        if Self::needs_promoting(origin, skill) {
            let digest = skill.digest()?;
            self.mark(|marks| drop(marks.reviewed.insert(self.key(skill), digest)))?;
        }
        skill.folder().map(|folder| files::remove(&folder.join(ARRIVAL_FILE))).transpose()?;
        self.recall.shelves.clear();
        Ok(skill.path.clone())
    }

    pub fn switch(&self, name: &str, is_on: bool) -> Result<PathBuf, RecallError> {
        let (_, skill, _) = self.named(name, if is_on { State::Disabled } else { State::Ready })?;
        let key = self.key(skill);
        self.mark(|marks| _ = if is_on { marks.disabled.remove(&key) } else { marks.disabled.insert(key) })?;
        Ok(skill.path.clone())
    }

    /// Of a linked folder, only the link goes.
    pub fn delete(&self, name: &str) -> Result<PathBuf, RecallError> {
        let (_, skill, _) = self.named(name, State::NeedsReview)?;
        let namesakes: Vec<_> = self
            .all()
            .filter(|(_, other, _)| other.name == name_from(name))
            .map(|(_, other, _)| other.path.display().to_string())
            .collect();
        if namesakes.len() > 1 {
            return Err(RecallError::Ambiguous { text: name.into(), matches: namesakes });
        }
        match skill.folder() {
            Some(folder) => fs::remove_dir_all(folder).map_err(RecallError::file("delete", folder))?,
            None => files::remove(&skill.path)?,
        }
        let key = self.key(skill);
        self.mark(|marks| drop((marks.reviewed.remove(&key), marks.disabled.remove(&key))))?;
        Ok(skill.path.clone())
    }

    /// Makes a folder of its name in `within`, and returns that.
    pub fn export(&self, name: &str, within: &Path) -> Result<PathBuf, RecallError> {
        let (_, skill, _) = self.named(name, State::Ready)?;
        let (text, folder) = (files::read(&skill.path)?, within.join(&skill.name));
        fs::create_dir_all(within)
            .and_then(|()| fs::create_dir(&folder))
            .and_then(|()| fs::write(folder.join(FILE), text))
            .map_err(RecallError::file("create", &folder))?;
        skill.copy_other_files(&folder).map(|_| folder)
    }
}
