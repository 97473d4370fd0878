//! What a run remembers and knows: its skills, its circle's memory, and the searches.

mod reflecting;
mod tools;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use odek_core::{Attachment, SKILL, Session, UserMessage};
use odek_models::Embedder;
use odek_policy::Redactor;
use odek_recall::{
    Asker, Circle, Cue, Knowledge, Memory, Recall, RecallError, RecallSettings, Skills, blocking,
};

pub(crate) use self::reflecting::Reflections;
pub(crate) use self::tools::{KNOWLEDGE_SEARCH, MEMORY, SESSION_SEARCH, SKILL_LOAD, SKILL_SAVE, construct};
use crate::setup::Shared;
use crate::{Guard, Lineage, RunRequest, Scope};

/// Of the skills that one message or plan brings in by itself. A longer one is only named.
const MOST_UNASKED_BYTES: usize = 24 << 10;
const MOST_FAULTS_TOLD: usize = 3;

pub(crate) struct Mind {
    recall: Arc<Recall>,
    circle: Circle,
    pub memory: Option<Memory>,
    pub skills: Option<Skills>,
    pub knowledge: Option<Knowledge>,
    embedders: Embedders,
    guard: Arc<Guard>,
    redactor: Redactor,
    lineage: Arc<Lineage>,
    /// Where the session's commands find a skill's files.
    skill_files: PathBuf,
    asker: Mutex<Asker>,
    /// The skills that the model has been given.
    loaded: Mutex<HashSet<String>>,
}

#[derive(Default)]
struct Embedders {
    memory: Option<Arc<Embedder>>,
    sessions: Option<Arc<Embedder>>,
    skills: Option<Arc<Embedder>>,
    knowledge: Option<Arc<Embedder>>,
}

/// Which parts a run may have.
pub(crate) struct Faculties {
    pub memory: bool,
    pub skills: bool,
    pub knowledge: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A part that fails is left out with a warning, and the run goes on.
fn or_warn<T>(result: Result<T, impl ToString>, warnings: &mut Vec<String>) -> Option<T> {
    result.map_err(|error| warnings.push(error.to_string())).ok()
}

impl Mind {
    pub async fn open(
        settings: RecallSettings,
        allowed: Faculties,
        request: &mut RunRequest,
        shared: &Shared<'_>,
        guard: Arc<Guard>,
        redactor: &Redactor,
    ) -> Self {
        let (RunRequest { header, sources, warnings, lineage, .. }, recall) = (request, shared.recall);
        let (circle, common) = (recall.circle(header), &settings.embedding);
        let mut embedder = |own: Option<_>| {
            or_warn(
                shared.models.embedder(own.unwrap_or(common), sources.environment(), shared.home),
                warnings,
            )
            .flatten()
            .map(Arc::new)
        };
        let embedders = Embedders {
            memory: embedder(settings.memory.embedding.as_ref()),
            sessions: embedder(settings.sessions.embedding.as_ref()),
            skills: embedder(settings.skills.embedding.as_ref()),
            knowledge: embedder(None),
        };
        warnings.dedup();
        let skills = match allowed.skills.then(|| recall.skills(settings.skills, sources, &header.workspace))
        {
            Some(skills) if skills.may_exist() => or_warn(blocking(|| skills.read()).await, warnings),
            unread => unread,
        };
        warnings.extend(
            skills.iter().filter(|_| circle.chat.is_none()).flat_map(Skills::faults).take(MOST_FAULTS_TOLD),
        );
        let knowledge = (allowed.knowledge && (circle.chat.is_none() || settings.knowledge.shared))
            .then(|| recall.knowledge(header.profile.as_deref(), redactor.clone()));
        Self {
            memory: (allowed.memory && settings.memory.enabled)
                .then(|| recall.memory(circle.clone(), settings.memory, redactor.clone())),
            knowledge: knowledge.filter(|knowledge| {
                or_warn(knowledge.paths(), warnings).is_some_and(|paths| !paths.is_empty())
            }),
            skills,
            embedders,
            guard,
            circle,
            recall: Arc::clone(recall),
            redactor: redactor.clone(),
            lineage: Arc::clone(lineage),
            skill_files: shared.store.files_of(&header.id).join(odek_exec::SKILLS_FOLDER),
            asker: Mutex::default(),
            loaded: Mutex::default(),
        }
    }

    /// `is_guest` says that it is a sub-agent or another program, which leaves nothing behind and reads no conversation.
    pub fn tools(&self, is_guest: bool) -> Vec<&'static str> {
        let all = [
            (MEMORY, self.memory.is_some()),
            (SESSION_SEARCH, !is_guest),
            (KNOWLEDGE_SEARCH, self.knowledge.is_some()),
            (SKILL_LOAD, self.skills.as_ref().is_some_and(Skills::has_any)),
            (SKILL_SAVE, self.skills.is_some() && !is_guest),
        ];
        all.into_iter().filter(|(_, is_offered)| *is_offered).map(|(name, _)| name).collect()
    }

    /// Before a call, so that what it stores can be given its provenance.
    pub fn observe(&self, session: &Session, tool: &str) {
        if [MEMORY, SKILL_SAVE, SESSION_SEARCH].contains(&tool) {
            *lock(&self.asker) = Asker::of(session);
        }
    }

    /// What the guard finds. One that fails objects too.
    async fn objection(&self, scope: Scope, text: &str) -> Option<String> {
        match self.guard.scan(scope, &[&self.redactor.redact(text)]).await {
            _ if !self.guard.covers(scope) => None,
            Ok(mut scanned) => scanned.findings.pop().flatten(),
            Err(error) => Some(error.to_string()),
        }
    }

    async fn load_skill(&self, name: &str) -> Result<String, RecallError> {
        let skills = self.skills.clone().ok_or_else(|| RecallError::NoSkill(name.into()))?;
        let (wanted, folder) = (name.to_owned(), self.skill_files.clone());
        let text = blocking(move || skills.load(&wanted, &folder)).await?;
        if self.guard.covers(Scope::Skills)
            && let Some(found) = self.objection(Scope::Skills, &text).await
        {
            return Err(RecallError::Skill {
                name: name.into(),
                why: format!("it holds what looks like {found}"),
            });
        }
        Ok(self.redactor.redact(&text).into_owned())
    }

    /// The end of the system prompt. The catalog is of use only with the tool that loads from it.
    pub async fn standing_skills(&self, can_load: bool, warnings: &mut Vec<String>) -> String {
        let Some(skills) = &self.skills else { return String::new() };
        let catalog =
            Some(skills.catalog()).filter(|catalog| !catalog.is_empty() && (can_load || !skills.has_any()));
        let mut prompt = catalog.map(|catalog| format!("\n\n# Skills\n\n{catalog}")).unwrap_or_default();
        for name in skills.auto_loaded() {
            prompt.extend(
                or_warn(self.load_skill(&name).await, warnings)
                    .map(|text| format!("\n\n# Skill: {name}\n\n{text}")),
            );
            lock(&self.loaded).insert(name);
        }
        prompt
    }

    /// The skills that `text` triggers, and the names of those that only seem to fit.
    pub async fn skills_for(&self, text: &str, warnings: &mut Vec<String>) -> Vec<Attachment> {
        let (mut notes, mut named, mut room) = (Vec::new(), String::new(), MOST_UNASKED_BYTES);
        for found in self
            .skills
            .iter()
            .filter(|skills| skills.has_any())
            .flat_map(|skills| skills.matching(text))
            .collect::<Vec<_>>()
        {
            if !lock(&self.loaded).insert(found.name.clone()) {
                continue;
            }
            let body =
                if found.is_triggered { or_warn(self.load_skill(&found.name).await, warnings) } else { None };
            match body.filter(|body| body.len() <= room) {
                Some(text) => {
                    room -= text.len();
                    notes.push(Attachment { name: format!("{SKILL}{}", found.name), text });
                }
                None => named += &found.line,
            }
        }
        notes.extend(
            (!named.is_empty()).then(|| Attachment { name: "skills that may fit".into(), text: named }),
        );
        notes
    }

    /// What is to ride on a new message.
    pub async fn recall_for(
        &self,
        session: &Session,
        message: &UserMessage,
        warnings: &mut Vec<String>,
    ) -> Vec<Attachment> {
        lock(&self.loaded)
            .extend(session.recalled().filter_map(|note| note.name.strip_prefix(SKILL)).map(str::to_owned));
        let mut notes = self.skills_for(message.words(), warnings).await;
        if let Some(memory) = self.memory.clone().filter(Memory::exists) {
            let cue = Cue::new(session, message);
            let recalled = blocking(move || {
                let mut warnings = Vec::new();
                Ok((memory.recall_for(&cue, &mut warnings), warnings))
            });
            let (more, faults) = or_warn(recalled.await, warnings).unwrap_or_default();
            notes.extend(more);
            warnings.extend(faults);
        }
        notes
    }

    /// Before the messages that it stands for are out of the model's reach.
    pub async fn keep_digest(&self, digest: &str, session: &Session) {
        let Some(memory) = self
            .memory
            .clone()
            .filter(|_| !session.header.temporary && session.header.origin.job().is_none())
        else {
            return;
        };
        let (digest, asker, is_suspect) =
            (digest.to_owned(), Asker::of(session), self.objection(Scope::Memory, digest).await.is_some());
        blocking(move || memory.keep_digest(&digest, &asker, is_suspect))
            .await
            .unwrap_or_else(|error| tracing::warn!("{error}"));
    }
}
