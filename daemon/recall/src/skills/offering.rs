//! What a model gets of the skills: their catalog, those that fit its task, and their text.

use std::path::Path;

use odek_core::preview;

use super::file::Skill;
use super::{Origin, Skills, State};
use crate::passages::{Passage, cut};
use crate::{Found, Query, RecallError, blocking, files, front_matter, words};

const LINE_CHARACTERS: usize = 140;
const MOST_FILES_NAMED: usize = 30;
const MOST_WAITING_NAMED: usize = 10;
/// How skills name their own folder.
const PLACEHOLDERS: [&str; 5] =
    ["{baseDir}", "${HERMES_SKILL_DIR}", "${CLAUDE_SKILL_DIR}", "${SKILL_DIR}", "$SKILL_DIR"];

pub struct Match {
    pub name: String,
    /// Its line in the catalog.
    pub line: String,
    /// Its own trigger words call for it, and not just its name and description.
    pub is_triggered: bool,
}

fn line(skill: &Skill) -> String {
    format!("- {}: {}\n", skill.name, preview(&skill.description, LINE_CHARACTERS))
}

/// All of the lines, if they fit.
fn fitting(lines: impl Iterator<Item = String>, room: usize) -> Option<String> {
    lines.into_iter().try_fold(String::new(), |all, line| Some(all + &line).filter(|all| all.len() <= room))
}

impl Skills {
    fn offered(&self) -> impl Iterator<Item = &Skill> {
        self.ready().filter(|skill| !skill.is_hidden)
    }

    pub fn has_any(&self) -> bool {
        self.ready().next().is_some()
    }

    pub fn faults(&self) -> impl Iterator<Item = String> {
        let faulty = self
            .shelves
            .iter()
            .flat_map(|(_, shelf)| &shelf.skills)
            .filter_map(|skill| Some((skill, skill.fault.as_ref()?)));
        faulty.map(|(skill, fault)| format!("left out the skill {}: {fault}", skill.path.display()))
    }

    /// With descriptions if they fit, or else the names, or else only how many there are.
    pub fn catalog(&self) -> String {
        let room = self.settings.max_catalog_chars;
        let listed = fitting(self.offered().map(line), room)
            .or_else(|| fitting(self.offered().map(|skill| format!("{} ", skill.name)), room));
        let mut catalog =
            listed.unwrap_or_else(|| format!("There are {}; search them.", self.offered().count()));
        // A name is its author's to choose, and could be an instruction. A project's are as its other files.
        let (own, others): (Vec<_>, Vec<_>) = self
            .all()
            .filter(|(.., state)| *state == State::NeedsReview)
            .partition(|(origin, ..)| *origin == Origin::Project);
        catalog.extend(
            own.iter()
                .take(MOST_WAITING_NAMED)
                .map(|(_, skill, _)| format!("\n- {} [needs review]", skill.name)),
        );
        catalog.extend((!others.is_empty()).then(|| format!("\n- {} more [needs review]", others.len())));
        catalog.replace("\n\n", "\n").trim().to_owned()
    }

    pub fn auto_loaded(&self) -> Vec<String> {
        self.ready()
            .filter(|skill| skill.auto_load)
            .take(self.settings.max_auto_load)
            .map(|skill| skill.name.clone())
            .collect()
    }

    /// The best first.
    pub fn matching(&self, text: &str) -> Vec<Match> {
        let (terms, mut found) = (words::telling(text), Vec::new());
        for (origin, shelf) in &self.shelves {
            found.extend(
                shelf
                    .triggers
                    .matching(&terms, shelf.skills.len())
                    .map(|(number, score)| (*origin, &shelf.skills[number], score)),
            );
        }
        found.retain(|(origin, skill, _)| !skill.is_hidden && self.state(*origin, skill) == State::Ready);
        found.sort_by_key(|(.., score)| std::cmp::Reverse((score.is_triggered, score.points)));
        let mut taken = std::collections::HashSet::new();
        let best = found
            .into_iter()
            .filter(|(_, skill, _)| taken.insert(&skill.name))
            .take(self.settings.max_lazy_slots);
        best.map(|(_, skill, score)| Match {
            name: skill.name.clone(),
            line: line(skill),
            is_triggered: score.is_triggered,
        })
        .collect()
    }

    /// Its text. Its other files are copied under `within`, where the session's commands can read them.
    pub fn load(&self, name: &str, within: &Path) -> Result<String, RecallError> {
        let (origin, skill, state) = self.named(name, State::Ready)?;
        self.require_ready(origin, skill, state)?;
        let text = files::read(&skill.path)?;
        let (body, folder) =
            (front_matter::split(&text).map_err(|why| skill.fault(why))?.1, within.join(&skill.name));
        let others = skill.copy_other_files(&folder)?;
        let mut body = PLACEHOLDERS
            .iter()
            .fold(body.trim().to_owned(), |body, mark| body.replace(mark, &folder.to_string_lossy()));
        if !others.is_empty() {
            let names: Vec<_> =
                others.iter().take(MOST_FILES_NAMED).map(|name| name.to_string_lossy()).collect();
            let more = if others.len() > names.len() { ", and more" } else { "" };
            body.insert_str(
                0,
                &format!("This skill's files are in {}: {}{more}\n\n", folder.display(), names.join(", ")),
            );
        }
        Ok(body)
    }

    fn require_ready(&self, origin: Origin, skill: &Skill, state: State) -> Result<(), RecallError> {
        let has_changed = || {
            Self::needs_promoting(origin, skill)
                && self.marks.reviewed.get(&self.key(skill)) != skill.digest().ok().as_ref()
        };
        let why = match state {
            State::Unreadable => skill.fault.clone().unwrap_or_default(),
            State::Disabled => {
                format!("it is switched off; the user can run `odek skill enable {}`", skill.name)
            }
            _ if state == State::NeedsReview || has_changed() => {
                format!("it needs review; the user can read it, and run `odek skill promote {}`", skill.name)
            }
            _ => return Ok(()),
        };
        Err(skill.fault(why))
    }

    /// Each hit's text is a skill's line in the catalog.
    pub async fn search(&self, query: &Query) -> Result<Found, RecallError> {
        let this = self.clone();
        let shelves = blocking(move || this.reindex()).await?;
        let mut found =
            self.recall.search(shelves, &Query { limit: query.limit * 10, ..query.clone() }).await?;
        let mut lines: std::collections::HashMap<_, _> =
            self.offered().map(|skill| (skill.path.to_string_lossy(), skill)).collect();
        found.hits.retain_mut(|hit| {
            lines
                .remove(&*hit.source)
                .map(|skill| (hit.source, hit.text) = (skill.name.clone(), line(skill)))
                .is_some()
        });
        found.hits.truncate(query.limit);
        Ok(found)
    }

    fn reindex(&self) -> Result<Vec<String>, RecallError> {
        let index = |(_, shelf): &(Origin, std::sync::Arc<super::Shelf>)| {
            let skills: std::collections::HashMap<_, _> =
                shelf.skills.iter().map(|skill| (skill.path.to_string_lossy().into_owned(), skill)).collect();
            let present = skills
                .iter()
                .map(|(name, skill)| (name.clone(), files::stamp(&skill.path).unwrap_or_default()));
            let name = format!("skills/{}", shelf.folder.display());
            let passages = |name: &str| {
                let about =
                    format!("{} {} {}", skills[name].name, skills[name].keywords, skills[name].description);
                cut(&about)
                    .into_iter()
                    .map(|(_, text)| Passage { text: text.into(), ..Passage::default() })
                    .collect()
            };
            self.recall.index.mirror(&name, present.collect(), passages).map(|()| name)
        };
        self.shelves.iter().map(index).collect()
    }
}
