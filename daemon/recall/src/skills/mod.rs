//! Skills: procedures in Markdown, which a model reads when it needs them.

mod file;
mod keeping;
mod offering;
mod shelf;
mod triggers;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use odek_settings::Sources;
use serde::{Deserialize, Serialize};

use self::file::Skill;
pub use self::keeping::Arrival;
pub use self::offering::Match;
use self::shelf::Shelf;
pub(crate) use self::shelf::Shelves;
use crate::settings::SkillSettings;
use crate::{Recall, RecallError, files};

const FOLDER: &str = "skills";
const PROJECT_FOLDERS: [&str; 3] = [".odek/skills", ".agents/skills", ".claude/skills"];
const MARKS_FILE: &str = "skills.json";

/// The skills that one run or command sees.
#[derive(Clone)]
pub struct Skills {
    recall: Arc<Recall>,
    /// Of two with one name, the first that can be used wins.
    roots: Vec<(Origin, PathBuf)>,
    shelves: Vec<(Origin, Arc<Shelf>)>,
    marks: Arc<Marks>,
    settings: Arc<SkillSettings>,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Origin {
    Project,
    Profile,
    User,
    /// From `skills.dirs`.
    Extra,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Ready,
    NeedsReview,
    Disabled,
    /// Another of its name comes first.
    Shadowed,
    Unreadable,
}

/// What the user has decided, by the skill's path. A project cannot write this.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Marks {
    /// Each with the digest of the files that were reviewed.
    reviewed: BTreeMap<String, String>,
    disabled: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Listed {
    pub name: String,
    pub description: String,
    pub state: State,
    pub origin: Origin,
    pub path: PathBuf,
    pub auto_load: bool,
    /// Why it cannot be read, or where it came from if it needs review.
    pub reason: Option<String>,
}

impl Recall {
    /// It has none until [`Skills::read`].
    pub fn skills(self: &Arc<Self>, settings: SkillSettings, sources: &Sources, workspace: &Path) -> Skills {
        let user_home = Path::new(sources.environment().get("HOME").unwrap_or("/"));
        let project = PROJECT_FOLDERS
            .map(|folder| workspace.join(folder))
            .into_iter()
            .filter(|_| workspace != user_home);
        let profile = sources
            .profile()
            .and_then(|profile| profile.folder.as_ref())
            .map(|folder| (Origin::Profile, folder.join(FOLDER)));
        let extra = settings.dirs.iter().map(|path| {
            path.strip_prefix("~").map_or_else(|_| self.home.join(path), |rest| user_home.join(rest))
        });
        let roots = project
            .map(|folder| (Origin::Project, folder))
            .chain(profile)
            .chain([(Origin::User, self.home.join(FOLDER))]);
        let roots = roots.chain(extra.map(|folder| (Origin::Extra, folder))).collect();
        Skills {
            recall: Arc::clone(self),
            roots,
            shelves: Vec::new(),
            marks: Arc::default(),
            settings: settings.into(),
        }
    }
}

impl Skills {
    /// Whether reading could find any.
    pub fn may_exist(&self) -> bool {
        self.roots.iter().any(|(_, folder)| folder.exists())
    }

    pub fn read(self) -> Result<Self, RecallError> {
        let shelves = self
            .roots
            .iter()
            .filter(|(_, folder)| folder.is_dir())
            .map(|(origin, folder)| (*origin, self.recall.shelves.get(folder)));
        Ok(Self {
            shelves: shelves.collect(),
            marks: Arc::new(files::read_json(&self.recall.home.join(MARKS_FILE))?),
            ..self
        })
    }

    pub fn settings(&self) -> &SkillSettings {
        &self.settings
    }

    /// It stays the same when the home moves.
    fn key(&self, skill: &Skill) -> String {
        skill.path.strip_prefix(&self.recall.home).unwrap_or(&skill.path).to_string_lossy().into_owned()
    }

    fn needs_promoting(origin: Origin, skill: &Skill) -> bool {
        origin == Origin::Project || skill.asks_for_review
    }

    fn state(&self, origin: Origin, skill: &Skill) -> State {
        let is_reviewed = || {
            self.marks.reviewed.get(&self.key(skill)).is_some_and(|reviewed| reviewed == skill.known_digest())
        };
        match skill.fault {
            Some(_) => State::Unreadable,
            None if !self.marks.disabled.is_empty() && self.marks.disabled.contains(&self.key(skill)) => {
                State::Disabled
            }
            None if skill.arrived_from.is_some()
                || (Self::needs_promoting(origin, skill) && !is_reviewed()) =>
            {
                State::NeedsReview
            }
            None => State::Ready,
        }
    }

    fn all(&self) -> impl Iterator<Item = (Origin, &Skill, State)> {
        let (mut taken, is_alone) =
            (HashSet::new(), self.shelves.len() == 1 && !self.shelves[0].1.has_namesakes);
        self.shelves.iter().flat_map(|(origin, shelf)| shelf.skills.iter().map(|skill| (*origin, skill))).map(
            move |(origin, skill)| {
                let state = self.state(origin, skill);
                (
                    origin,
                    skill,
                    if state == State::Ready && !is_alone && !taken.insert(skill.name.as_str()) {
                        State::Shadowed
                    } else {
                        state
                    },
                )
            },
        )
    }

    fn ready(&self) -> impl Iterator<Item = &Skill> {
        self.all().filter(|(.., state)| *state == State::Ready).map(|(_, skill, _)| skill)
    }

    /// Of several with that name, the first in the state `preferred`.
    fn named(&self, name: &str, preferred: State) -> Result<(Origin, &Skill, State), RecallError> {
        let namesakes = self
            .all()
            .filter(|(_, skill, _)| skill.name == file::name_from(name) || skill.path == Path::new(name));
        namesakes
            .min_by_key(|(.., state)| *state != preferred)
            .ok_or_else(|| RecallError::NoSkill(odek_core::preview(name, 80)))
    }

    pub fn list(&self) -> Vec<Listed> {
        self.all().map(listed).collect()
    }
}

fn listed((origin, skill, state): (Origin, &Skill, State)) -> Listed {
    let (name, description, path) = (skill.name.clone(), skill.description.clone(), skill.path.clone());
    let reason = skill.fault.clone().or_else(|| skill.arrived_from.clone());
    Listed { name, description, state, origin, path, auto_load: skill.auto_load, reason }
}
