//! `odek skill`, `odek memory`, `odek knowledge` and `odek session search`.

mod importing;
mod memory;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use odek_models::{Embedder, EmbeddingSettings};
use odek_policy::Redactor;
use odek_recall::{
    Document, Found, Indexed, Knowledge, Progress, Query, Reach, RecallError, RecallSettings, Skills,
    blocking,
};
use odek_settings::Sources;

pub use self::importing::{Review, Risk};
pub use self::memory::{MemoryAction, Queue};
use crate::{Caller, Service, ServiceError};

/// One caller's settings for all four.
struct View {
    sources: Sources,
    settings: RecallSettings,
    redactor: Redactor,
}

impl View {
    fn profile(&self) -> Option<&str> {
        self.sources.profile().map(|profile| profile.name.as_str())
    }
}

#[derive(Clone, Copy)]
pub enum SkillAction {
    Enable,
    Disable,
    Promote,
    Delete,
}

impl Service {
    fn view(&self, caller: &Caller) -> Result<View, ServiceError> {
        let mut sources = self.sources(caller.clone(), &caller.directory)?;
        Ok(View { settings: sources.read()?, redactor: Redactor::of(sources.secrets()), sources })
    }

    fn embedder(
        &self,
        view: &View,
        own: Option<&EmbeddingSettings>,
    ) -> Result<Option<Embedder>, ServiceError> {
        let made = self.runtime.models().embedder(
            own.unwrap_or(&view.settings.embedding),
            view.sources.environment(),
            self.home.path(),
        );
        Ok(made.map_err(RecallError::from)?)
    }

    fn query(
        &self,
        view: &View,
        own: Option<&EmbeddingSettings>,
        text: String,
        limit: usize,
    ) -> Result<Query, ServiceError> {
        if !(1..=odek_recall::MOST_HITS).contains(&limit) {
            return Err(ServiceError::OutOfRange { flag: "--limit", most: odek_recall::MOST_HITS });
        }
        Ok(Query { text, limit, embedder: self.embedder(view, own)?.map(Arc::new) })
    }

    /// Over all of the profile's sessions, its chats' too.
    pub async fn search_sessions(
        &self,
        caller: Caller,
        text: String,
        limit: usize,
    ) -> Result<Found, ServiceError> {
        let view = self.view(&caller)?;
        let query = self.query(&view, view.settings.sessions.embedding.as_ref(), text, limit)?;
        Ok(self
            .runtime
            .recall()
            .search_sessions(Reach::Profile(view.profile().map(str::to_owned)), &query)
            .await?)
    }

    fn knowledge(&self, view: &View) -> Knowledge {
        self.runtime.recall().knowledge(view.profile(), view.redactor.clone())
    }

    /// With no paths, it reads again what has changed of all.
    pub async fn add_knowledge(
        &self,
        caller: Caller,
        paths: Vec<PathBuf>,
        progress: Progress,
    ) -> Result<Indexed, ServiceError> {
        let view = self.view(&caller)?;
        let (knowledge, embedder) = (self.knowledge(&view), self.embedder(&view, None)?);
        Ok(match paths.is_empty() {
            true => knowledge.refresh(None, embedder.as_ref(), progress).await?,
            false => {
                knowledge
                    .add(
                        paths.iter().map(|path| caller.directory.join(path)).collect(),
                        embedder.as_ref(),
                        progress,
                    )
                    .await?
            }
        })
    }

    pub async fn remove_knowledge(&self, caller: Caller, path: &Path) -> Result<Indexed, ServiceError> {
        Ok(self.knowledge(&self.view(&caller)?).remove(caller.directory.join(path)).await?)
    }

    /// What was added, and the documents found there.
    pub async fn documents(
        &self,
        caller: Caller,
    ) -> Result<(BTreeSet<PathBuf>, Vec<Document>), ServiceError> {
        let knowledge = self.knowledge(&self.view(&caller)?);
        Ok((knowledge.paths()?, knowledge.documents().await?))
    }

    pub async fn search_knowledge(
        &self,
        caller: Caller,
        text: String,
        limit: usize,
    ) -> Result<Found, ServiceError> {
        let view = self.view(&caller)?;
        Ok(self.knowledge(&view).search(&self.query(&view, None, text, limit)?).await?)
    }

    async fn with_skills<T: Send + 'static>(
        &self,
        caller: &Caller,
        work: impl FnOnce(Skills) -> Result<T, RecallError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        let View { sources, settings, .. } = self.view(caller)?;
        let skills = self.runtime.recall().skills(settings.skills, &sources, &caller.directory);
        Ok(blocking(move || work(skills.read()?)).await?)
    }

    pub async fn skills(&self, caller: Caller) -> Result<Vec<odek_recall::Listed>, ServiceError> {
        self.with_skills(&caller, |skills| Ok(skills.list())).await
    }

    /// With its text, and the names of its other files. A path may stand for a name.
    pub async fn skill(
        &self,
        caller: Caller,
        name: String,
    ) -> Result<(odek_recall::Listed, String, Vec<PathBuf>), ServiceError> {
        self.with_skills(&caller, move |skills| skills.view(&name)).await
    }

    /// Returns the skill's file.
    pub async fn change_skill(
        &self,
        caller: Caller,
        name: String,
        action: SkillAction,
    ) -> Result<PathBuf, ServiceError> {
        let change = move |skills: Skills| match action {
            SkillAction::Enable => skills.switch(&name, true),
            SkillAction::Disable => skills.switch(&name, false),
            SkillAction::Promote => skills.promote(&name),
            SkillAction::Delete => skills.delete(&name),
        };
        self.with_skills(&caller, change).await
    }

    pub async fn export_skill(
        &self,
        caller: Caller,
        name: String,
        within: &Path,
    ) -> Result<PathBuf, ServiceError> {
        let within = caller.directory.join(within);
        self.with_skills(&caller, move |skills| skills.export(&name, &within)).await
    }

    /// One request outside any run, on the caller's model and under the daily cap.
    async fn ask_once(&self, caller: Caller, system: &str, text: String) -> Result<String, ServiceError> {
        let mut providers = self.providers(caller)?;
        let (budget, switched) = (
            odek_runtime::BudgetSettings::read(&mut providers.sources)?,
            self.switch.current(&providers.sources)?,
        );
        let mut opened = self
            .runtime
            .models()
            .open(providers.setting(), switched.as_ref().map(|switched| switched.model.as_str()))
            .await?;
        let text = Redactor::of(providers.sources.secrets()).redact(&text).into_owned();
        Ok(self.runtime.ask_once(budget, &mut opened.chain, system, text).await?)
    }
}
