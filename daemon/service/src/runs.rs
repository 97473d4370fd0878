//! Starting, following and cancelling runs.

use std::sync::Arc;

use odek_core::{Header, Status, UserMessage};
use odek_exec::ExecSettings;
use odek_policy::Mandate;
use odek_runtime::{Lineage, MakeTool, Presence, RunHandle, RunRequest, names_a_model};
use odek_schedule::ScheduleTool;
use odek_settings::Sources;
use odek_store::{Granted, Store, StoreError, Summary};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::compose::compose;
use crate::delegation::{CHILD_ORIGIN, Parent, Reading, delegate_tool};
use crate::events::EventLog;
use crate::{Attached, Caller, Draft, EventTarget, Service, ServiceError, settings};

const APPROVAL_VARIABLE: &str = "ODEK_APPROVE_PROJECT_SANDBOX";

pub struct Start {
    pub turn: Turn,
    pub refs: Vec<String>,
    pub presence: Presence,
    /// Who can be asked about a project's sandbox settings before the run, and what they have said.
    pub consent: Option<Consent>,
    pub events: Option<EventTarget>,
    /// Why the run starts, where nobody asked for it.
    pub notice: Option<String>,
    /// Whether the answer goes to the owner's chat too.
    pub deliver: bool,
    pub hosted: Hosted,
}

/// What a surface of the daemon's own adds to a run.
#[derive(Default)]
pub struct Hosted {
    pub tools: Vec<(&'static str, MakeTool)>,
    /// Laid over `config.json`.
    pub settings: Value,
    /// In place of the files, after a bad edit.
    pub last_good: Option<Sources>,
}

impl Start {
    pub fn new(turn: Turn, presence: Presence) -> Self {
        Self {
            turn,
            refs: Vec::new(),
            presence,
            consent: None,
            events: None,
            notice: None,
            deliver: false,
            hosted: Hosted::default(),
        }
    }

    pub(crate) fn detached_resume(session_id: &str) -> Self {
        Self::new(Turn::Resume { id: Some(session_id.into()) }, Presence::Detached)
    }
}

pub enum Consent {
    Unasked,
    Declined,
    /// To these very settings.
    Given(String),
}

/// Where an id is absent, the latest fitting session of the caller's directory and surface is meant.
#[derive(Clone)]
pub enum Turn {
    New {
        draft: Draft,
        save: bool,
    },
    Continue {
        draft: Draft,
        id: Option<String>,
    },
    Resume {
        id: Option<String>,
    },
    /// In the session of this id, which is opened if there is none.
    Say {
        id: String,
        message: UserMessage,
    },
}

impl Service {
    pub async fn start(
        self: &Arc<Self>,
        mut caller: Caller,
        start: Start,
    ) -> Result<(RunHandle, Attached), ServiceError> {
        let refs = start.refs.iter().map(|text| text.parse()).collect::<Result<Vec<_>, _>>()?;
        let is_resume = matches!(start.turn, Turn::Resume { .. });
        let is_guess = matches!(start.turn, Turn::Resume { id: None });
        let (mut header, message, is_new) = self.locate(&caller, start.turn).await?;
        if !is_new {
            if header.origin.0.starts_with(CHILD_ORIGIN) {
                return Err(ServiceError::Subagent(
                    "its limits have ended with its run; go on in its parent's session".into(),
                ));
            }
            keep_profile(&mut caller, &header)?;
        }
        let warnings = [
            start.notice,
            (header.temporary && !refs.is_empty())
                .then(|| "--external-ref is not kept without --session".to_owned()),
            (header.workspace != caller.directory)
                .then(|| format!("this session works in {}", header.workspace.display())),
            is_guess.then(|| format!("resuming: {}", header.task)),
        ];
        let mut warnings: Vec<_> = warnings.into_iter().flatten().collect();
        let events =
            start.events.map(|target| EventTarget { path: caller.directory.join(&target.path), ..target });
        let client = (start.presence == Presence::Detached).then(|| caller.environment.clone());
        let mut sources = match start.hosted.last_good {
            Some(sources) => sources.in_project(&header.workspace)?,
            None => self.sources(caller.clone(), &header.workspace)?,
        };
        sources.configure(&start.hosted.settings);
        header.profile = sources.profile().map(|profile| profile.name.clone());
        let chat = match start.deliver {
            true => Some(self.owners_chat(&header)?),
            false => (is_resume && self.owes_delivery(&header.id))
                .then(|| self.owners_chat(&header).ok())
                .flatten(),
        };
        warnings.extend(
            settings::check_background(&mut sources, self.surfaces).err().map(|error| error.to_string()),
        );
        warnings.extend(self.settle_project(&mut sources, &header, start.consent)?);
        let promoted = self
            .switch
            .current(&sources)?
            .filter(|_| !names_a_model(&sources))
            .map(|switched| switched.model);
        let (display, log) = (sources.read()?, events.map(EventLog::open).transpose()?);
        let lineage = Arc::<Lineage>::default();
        let parent = Parent {
            service: Arc::clone(self),
            header: header.clone(),
            sources: self.reading(caller, header.clone(), start.hosted.settings),
            mandate: Mandate::WHOLE,
            presence: start.presence,
            lineage: Some(Arc::clone(&lineage)),
        };
        let more_tools = [self.schedule_tool(&header), delegate_tool(parent)]
            .into_iter()
            .chain(start.hosted.tools)
            .collect();
        let request = RunRequest {
            header: header.clone(),
            is_new,
            message,
            refs,
            sources,
            warnings,
            presence: start.presence,
            promoted,
            more_tools,
            lineage,
        };
        let (run, watcher) = self.runtime.start(request).await?;
        match client {
            Some(client) => self.adopt(&header.id, run.clone(), &client),
            None if !is_new => self.disown(&header.id),
            None => {}
        }
        let mut attached = Attached::new(header.clone(), display, watcher);
        if let Some(log) = log {
            attached.write_with(
                "the event file is incomplete",
                log.follow(self.runtime.watch_run(&run)?, header.clone()),
            );
        }
        if let Some(chat) = chat {
            // Its earlier runs may have read outside content.
            header.tainted |= !is_new;
            let delivering = self.deliver(self.runtime.watch_run(&run)?, chat, header);
            attached.write_with("the answer was not delivered", delivering);
        } else if !is_new {
            self.forget_delivery(&header.id);
        }
        Ok((run, attached))
    }

    fn reading(self: &Arc<Self>, caller: Caller, header: Header, hosted: Value) -> Reading {
        let service = Arc::clone(self);
        Arc::new(move || {
            let mut sources = service.sources(caller.clone(), &header.workspace)?;
            sources.configure(&hosted);
            service.settle_project(&mut sources, &header, None).map(|_| sources)
        })
    }

    fn schedule_tool(&self, session: &Header) -> (&'static str, MakeTool) {
        let (scheduler, session) = (Arc::clone(&self.scheduler), session.clone());
        (odek_runtime::SCHEDULE, Box::new(move || Arc::new(ScheduleTool { scheduler, session }) as _))
    }

    /// Lets the project's sandbox settings count if they are approved, and otherwise says that they do not.
    fn settle_project(
        &self,
        sources: &mut Sources,
        header: &Header,
        consent: Option<Consent>,
    ) -> Result<Option<String>, ServiceError> {
        let Some(tree) = sources.awaiting_approval::<ExecSettings>() else { return Ok(None) };
        // The values may be secrets, and a grant is stored and audited.
        let (settings, keys) =
            (tree.to_string(), odek_settings::tree::leaves(&tree).into_iter().map(|(key, _)| key));
        let named = format!(
            "{} (SHA-256 {})",
            keys.collect::<Vec<_>>().join(", "),
            hex::encode(Sha256::digest(&settings))
        );
        let (granted, workspace) = (Granted::ProjectSettings(named), header.workspace.clone());
        let is_approved = matches!(sources.environment().get(APPROVAL_VARIABLE), Some("1" | "true"))
            || self.store.grants().of(&workspace)?.iter().any(|grant| grant.granted == granted);
        match consent {
            _ if is_approved => {}
            Some(Consent::Given(shown)) if shown == settings => {
                drop(self.grant(&workspace, granted, None, None)?)
            }
            Some(Consent::Unasked | Consent::Given(_)) => {
                return Err(ServiceError::NeedsConsent { workspace, settings });
            }
            Some(Consent::Declined) | None => {
                return Ok(Some(format!(
                    "ignored the sandbox settings in odek.json: approve them at a terminal, or set {APPROVAL_VARIABLE}=1"
                )));
            }
        }
        sources.approve_project();
        Ok(None)
    }

    /// The session, the message, and whether the session is new.
    async fn locate(
        &self,
        caller: &Caller,
        turn: Turn,
    ) -> Result<(Header, Option<UserMessage>, bool), ServiceError> {
        let (id, message) = match turn {
            Turn::New { draft, save } => {
                let message = compose(draft, caller)?;
                let header = Header { temporary: !save, ..header_for(Store::new_id(), caller) };
                return Ok((header, Some(message), true));
            }
            Turn::Continue { draft, id } => {
                let message = compose(draft, caller)?;
                (self.named_or_latest(id, caller, SAVED).await?, Some(message))
            }
            Turn::Say { id, message }
                if matches!(self.store.reader(&id, 0), Err(StoreError::NoSession(_))) =>
            {
                return Ok((header_for(id, caller), Some(message), true));
            }
            Turn::Say { id, message } => (id, Some(message)),
            Turn::Resume { id } => (self.named_or_latest(id, caller, UNFINISHED).await?, None),
        };
        let header = self.store.header(&id)?;
        // A journal that lost its first record starts again where the caller is.
        let is_lost = header.workspace.as_os_str().is_empty();
        Ok((if is_lost { header_for(id, caller) } else { Header { id, ..header } }, message, false))
    }

    pub async fn attach(&self, caller: Caller, id: Option<String>) -> Result<Attached, ServiceError> {
        let id = self.running_or_latest(id, &caller).await?;
        let (header, watcher) = (self.store.header(&id)?, self.runtime.watch(&id).await?);
        let display = self.sources(caller, &header.workspace)?.read()?;
        Ok(Attached::new(Header { id, ..header }, display, watcher))
    }

    /// Returns the session's id once its run has ended.
    pub async fn cancel(&self, caller: Caller, id: Option<String>) -> Result<String, ServiceError> {
        let id = self.running_or_latest(id, &caller).await?;
        self.store.header(&id)?;
        let mut run = self.runtime.run_of(&id).ok_or_else(|| ServiceError::NotRunning(id.clone()))?;
        run.cancel();
        run.ended().await;
        Ok(id)
    }

    async fn running_or_latest(&self, id: Option<String>, caller: &Caller) -> Result<String, ServiceError> {
        match self.named_or_latest(id.clone(), caller, UNENDED).await {
            Ok(found) if self.runtime.run_of(&found).is_some() => Ok(found),
            _ => self.named_or_latest(id, caller, SAVED).await,
        }
    }

    async fn named_or_latest(
        &self,
        id: Option<String>,
        caller: &Caller,
        kind: Kind,
    ) -> Result<String, ServiceError> {
        if let Some(id) = id {
            return Ok(id);
        }
        let (origin, directory) = (caller.origin.clone(), caller.directory.clone());
        let found = self
            .store
            .newest_in(directory.clone(), move |found| found.origin == origin && (kind.fits)(found));
        Ok(found.await?.ok_or(ServiceError::NoneHere { directory, wanted: kind.name, fix: kind.fix })?.id)
    }
}

fn keep_profile(caller: &mut Caller, header: &Header) -> Result<(), ServiceError> {
    let own = header.profile.as_deref();
    if caller.environment.get(odek_proto::PROFILE_VARIABLE).is_some_and(|named| Some(named) != own) {
        return Err(ServiceError::OtherProfile(
            own.map_or("no profile".into(), |name| format!("the profile {name}")),
        ));
    }
    odek_settings::tree::set(&mut caller.options, "profile", own.unwrap_or("").into());
    Ok(())
}

fn header_for(id: String, caller: &Caller) -> Header {
    let (origin, workspace) = (caller.origin.clone(), caller.directory.clone());
    Header { id, origin, workspace, ..Header::default() }
}

/// A kind of session that a command looks for when it is given no id.
#[derive(Clone, Copy)]
struct Kind {
    fits: fn(&Summary) -> bool,
    name: &'static str,
    fix: &'static str,
}

const SAVED: Kind = Kind {
    fits: |summary| !summary.temporary,
    name: "saved session",
    fix: "start one with `odek run --session`, or name one from `odek session list`",
};
const UNFINISHED: Kind = Kind {
    fits: |summary| summary.status != Some(Status::Ok),
    name: "unfinished run",
    fix: "`odek continue` adds a turn to a finished one",
};
const UNENDED: Kind = Kind { fits: |summary| summary.status.is_none(), ..UNFINISHED };
