//! `odek session fork` and `odek branch`.

use odek_core::{Header, Message, Question, Record};
use odek_store::{Store, StoreError, Summary};
use serde::Serialize;
use serde_json::Value;

use crate::{Caller, Service, ServiceError};

#[derive(Serialize)]
pub struct Forked {
    pub id: String,
    pub parent: String,
    pub step: u32,
    /// For a rerun, the message that the branch began with.
    pub message: Option<String>,
}

#[derive(Serialize)]
pub struct Branch {
    pub id: String,
    pub parent: String,
    pub step: u32,
    /// `new` before its first run, `paused` while it waits for an answer, or else as sessions are listed.
    pub status: &'static str,
    pub model: String,
    /// Its last words.
    pub output: String,
    pub question: Option<Question>,
}

impl Service {
    /// The fork has the first `step` replies with their results, or all. If it `takes_message`, the user's next one is left out.
    pub async fn fork(
        &self,
        caller: &Caller,
        parent: &str,
        step: Option<u32>,
        takes_message: bool,
    ) -> Result<Forked, ServiceError> {
        self.fork_with(caller, parent, (step, takes_message), None).await
    }

    /// For a run with no new message. After the last answer there would be nothing to ask, so that one is asked for again.
    pub async fn fork_to_ask(
        &self,
        caller: &Caller,
        parent: &str,
        step: Option<u32>,
    ) -> Result<Forked, ServiceError> {
        let session = self.store.load(parent).await?.session;
        let is_answered = matches!(session.messages().last(), Some(Message::Assistant(reply)) if reply.calls().next().is_none());
        let step = step.unwrap_or(session.steps);
        self.fork(
            caller,
            parent,
            Some(step.saturating_sub((is_answered && step == session.steps).into())),
            false,
        )
        .await
    }

    async fn fork_with(
        &self,
        caller: &Caller,
        parent: &str,
        (step, takes_message): (Option<u32>, bool),
        options: Option<Value>,
    ) -> Result<Forked, ServiceError> {
        let header = self.store.header(parent)?;
        if header.origin.parent().is_some() {
            return Err(ServiceError::Subagent("its limits have ended with its run; fork its parent".into()));
        }
        // The index is behind while a run goes on.
        let indexed = self
            .store
            .summary(parent)
            .await?
            .map(|summary| summary.steps)
            .filter(|steps| self.runtime.run_of(parent).is_none() && step <= Some(*steps));
        let steps = match indexed {
            Some(steps) => steps,
            None => self.store.load(parent).await?.session.steps,
        };
        let step = step.unwrap_or(steps);
        if step > steps {
            return Err(ServiceError::NoStep { step, steps });
        }
        let own =
            Header { id: Store::new_id(), origin: caller.origin.clone(), temporary: false, ..header.clone() };
        self.store
            .fork(Header { id: parent.into(), ..header }, own.clone(), (step, takes_message), options)
            .await?;
        self.runtime.recall().note_session(&own.id);
        Ok(Forked { id: own.id, parent: parent.into(), step, message: None })
    }

    /// A new branch from where this one began. The old one stays.
    pub async fn fork_again(&self, caller: &Caller, id: &str) -> Result<Forked, ServiceError> {
        let cut = self.store.header(id)?.fork.ok_or_else(|| ServiceError::NoBranch(id.into()))?.cut().clone();
        let mut own = self.store.reader(id, 0)?;
        let mut said = std::iter::from_fn(|| own.next_before(u64::MAX).ok()?)
            .filter_map(|entry| if let Record::User(said) = entry.record { Some(said) } else { None });
        let message =
            cut.is_before_message.then(|| said.next()).flatten().map(|said| said.words().to_owned());
        let options = Some(self.store.load(id).await?.session.options().clone());
        Ok(Forked {
            message,
            ..self.fork_with(caller, id, (Some(cut.step), cut.is_before_message), options).await?
        })
    }

    /// Oldest first: the forks of `of` and theirs, or all.
    pub async fn branches(&self, of: Option<&str>) -> Result<Vec<Branch>, ServiceError> {
        let mut all = Vec::new();
        for id in self.store.forks()? {
            match self.store.header(&id) {
                Err(StoreError::NoSession(_)) => {}
                header => all.extend(header?.fork.map(|fork| (id, fork.parent))),
            }
        }
        let parent_of = |id: &&str| all.iter().find(|(own, _)| own == id).map(|(_, parent)| parent.as_str());
        let descends = |id: &str| {
            of.is_none_or(|of| {
                std::iter::successors(parent_of(&id), parent_of).take(all.len()).any(|above| above == of)
            })
        };
        let mut branches = Vec::new();
        for (id, _) in all.iter().filter(|(id, _)| descends(id)) {
            branches.push(self.dated_branch(id).await?);
        }
        of.filter(|_| branches.is_empty()).map(|of| self.store.header(of)).transpose()?;
        branches.sort_by_key(|(created, _)| *created);
        Ok(branches.into_iter().map(|(_, branch)| branch).collect())
    }

    pub async fn branch(&self, id: &str) -> Result<Branch, ServiceError> {
        Ok(self.dated_branch(id).await?.1)
    }

    async fn dated_branch(&self, id: &str) -> Result<(odek_core::Time, Branch), ServiceError> {
        let loaded = self.store.load(id).await?;
        let session = loaded.session;
        let fork = session.header.fork.clone().ok_or_else(|| ServiceError::NoBranch(id.into()))?;
        let question = session.open_question(chrono::Utc::now()).filter(|_| loaded.last_run_at > 0).cloned();
        let status = match self.describe(Summary::from(&session)) {
            _ if question.is_some() => "paused",
            Some(listed) if loaded.last_run_at > 0 => listed.status,
            _ => "new",
        };
        let output = session.messages().iter().rev().find_map(|message| {
            if let Message::Assistant(reply) = message { Some(reply.text()) } else { None }
        });
        let (step, model) = (fork.cut().step, format!("{}/{}", session.epoch.provider, session.epoch.model));
        Ok((
            session.created,
            Branch {
                id: id.into(),
                parent: fork.parent,
                step,
                status,
                model,
                output: output.unwrap_or_default(),
                question,
            },
        ))
    }
}
