//! Questions that wait for the user, and what the user has granted.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use odek_core::{Choice, Header, Origin, Question};
use odek_store::{Grant, Granted, StoreError};
use serde_json::json;

use crate::{Caller, Service, ServiceError, Start};

/// How long a run that has just been resumed may take to ask its question again.
const RESUMING_TIME: Duration = Duration::from_secs(5);

pub struct Pending {
    pub header: Header,
    pub question: Question,
}

pub struct Answered {
    pub session_id: String,
    pub grant: Option<Grant>,
    /// Why a run that a restart had interrupted could not go on.
    pub not_resumed: Option<ServiceError>,
}

/// What a grant covers, in words.
pub fn scope(grant: &Grant) -> String {
    match &grant.granted {
        Granted::Calls(permit) => match grant.holder.as_ref().and_then(Origin::job) {
            Some(job) => format!("for job {job}: {permit}"),
            None => permit.to_string(),
        },
        Granted::ProjectSettings(settings) => format!("these settings in odek.json: {settings}"),
    }
}

impl Service {
    pub async fn questions(&self) -> Result<Vec<Pending>, ServiceError> {
        let mut pending = Vec::new();
        for id in self.store.waiting()? {
            let session = match self.store.load(&id).await {
                Err(StoreError::NoSession(_)) => None,
                loaded => Some(loaded?.session),
            };
            match session
                .and_then(|session| Some((session.open_question(Utc::now())?.clone(), session.header)))
            {
                Some((question, header)) => pending.push(Pending { header, question }),
                None if self.runtime.run_of(&id).is_none() => self.store.set_waiting(&id, false)?,
                None => {}
            }
        }
        pending.sort_by_key(|pending| pending.question.expires);
        Ok(pending)
    }

    /// `lasting` limits the grant that `Always` makes.
    pub async fn answer(
        self: &Arc<Self>,
        caller: Caller,
        id: &str,
        choice: Choice,
        lasting: Option<TimeDelta>,
    ) -> Result<Answered, ServiceError> {
        let gone = || ServiceError::NoQuestion(id.to_owned());
        let Pending { header, question } =
            self.questions().await?.into_iter().find(|pending| pending.question.id == id).ok_or_else(gone)?;
        let is_offered = match choice {
            Choice::Trust => question.trust.is_some(),
            Choice::Always => question.always.is_some(),
            _ => true,
        };
        if !is_offered {
            return Err(ServiceError::OnlyOnce);
        }
        let run = self.runtime.run_of(&header.id);
        let was_open = match &run {
            Some(run) => {
                let _ = tokio::time::timeout(RESUMING_TIME, run.asking()).await;
                run.answer(id, choice)
            }
            None => self.runtime.answer_later(&header.id, id, choice).await?,
        };
        let always = question.always.filter(|_| was_open && choice == Choice::Always);
        let grant = always
            .map(|permit| self.grant(&header.workspace, Granted::Calls(permit), None, lasting))
            .transpose()?;
        let not_resumed = match (was_open, run) {
            (false, _) => return Err(gone()),
            (true, Some(_)) => None,
            (true, None) => self.take_up(caller, &header, &question.needs.leave.secrets).await.err(),
        };
        Ok(Answered { session_id: header.id, grant, not_resumed })
    }

    async fn take_up(
        self: &Arc<Self>,
        caller: Caller,
        header: &Header,
        secrets: &[String],
    ) -> Result<(), ServiceError> {
        // The run's own environment went with its daemon, and this caller's may have other values.
        let filed =
            self.sources(Caller { environment: Default::default(), ..caller.clone() }, &header.workspace)?;
        if let Some(name) = secrets.iter().find(|name| filed.environment().get(name).is_none()) {
            return Err(ServiceError::SecretGone(name.clone()));
        }
        let caller = Caller { directory: header.workspace.clone(), ..caller };
        self.start_and_wake(caller, Start::detached_resume(&header.id)).await.map(drop)
    }

    pub(crate) fn grant(
        &self,
        workspace: &Path,
        granted: Granted,
        holder: Option<Origin>,
        lasting: Option<TimeDelta>,
    ) -> Result<Grant, ServiceError> {
        let grant = self.store.grants().add(
            workspace,
            granted,
            holder,
            lasting.and_then(|time| Utc::now().checked_add_signed(time)),
        )?;
        self.note("granted", &grant).map(|()| grant)
    }

    pub fn grants(&self) -> Result<Vec<Grant>, ServiceError> {
        Ok(self.store.grants().all()?)
    }

    pub fn revoke(&self, id: &str) -> Result<Grant, ServiceError> {
        let grant = self.store.grants().revoke(id)?.ok_or_else(|| ServiceError::NoGrant(id.to_owned()))?;
        self.note("revoked", &grant).map(|()| grant)
    }

    fn note(&self, event: &str, grant: &Grant) -> Result<(), ServiceError> {
        let subject = odek_core::preview(&odek_policy::Redactor::default().redact(&scope(grant)), 1000);
        Ok(self.runtime.trail().add(
            &json!({"event": event, "grant": grant.id, "workspace": grant.workspace, "subject": subject}),
        )?)
    }
}
