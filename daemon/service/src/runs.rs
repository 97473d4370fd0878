//! Starting, following and cancelling runs.

use std::path::PathBuf;
use std::sync::Arc;

use odek_core::{Header, UserMessage};
use odek_policy::Mandate;
use odek_runtime::{Lineage, MakeTool, Presence, RunHandle, RunRequest};
use odek_schedule::{Destination, ScheduleTool};
use odek_settings::Sources;
use serde_json::Value;

use crate::delegation::{Parent, Reading, delegate_tool};
use crate::events::EventLog;
use crate::{Attached, Caller, Consent, Draft, EventTarget, Service, ServiceError, settings};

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
            keep_profile(&mut caller, &header)?;
        }
        let mut warnings = Vec::from_iter(start.notice);
        warnings.extend(surprises(&header, &caller, !refs.is_empty(), is_guess));
        let events =
            start.events.map(|target| EventTarget { path: caller.directory.join(&target.path), ..target });
        let client = (start.presence == Presence::Detached).then(|| caller.environment.clone());
        let Hosted { tools, settings, last_good } = start.hosted;
        let reading = self.reading(caller, header.workspace.clone(), settings, last_good);
        let mut sources = reading()?;
        header.profile = sources.profile().map(|profile| profile.name.clone());
        let chat = match start.deliver {
            true => Some(self.owners_chat(&header)?),
            false => (is_resume && self.owes_delivery(&header.id))
                .then(|| self.owners_chat(&header).ok())
                .flatten(),
        };
        // Reading them is also what keeps their keys from being called unknown.
        warnings.extend(
            settings::check_background(&mut sources, self.surfaces).err().map(|error| error.to_string()),
        );
        warnings.extend(self.settle_project(&mut sources, &header.workspace, start.consent)?);
        let (display, log) = (sources.read()?, events.map(EventLog::open).transpose()?);
        let lineage = Arc::<Lineage>::default();
        let own_tools =
            [self.schedule_tool(&header), self.delegate_tool(&header, reading, start.presence, &lineage)];
        let request = RunRequest {
            header: header.clone(),
            is_new,
            message,
            refs,
            promoted: self.switch.current(&sources)?.map(|switched| switched.model),
            sources,
            warnings,
            presence: start.presence,
            more_tools: own_tools.into_iter().chain(tools).collect(),
            lineage,
        };
        let (run, watcher) = self.runtime.start(request).await?;
        match client {
            Some(client) => self.adopt(&header.id, run.clone(), &client),
            None if !is_new => self.disown(&header.id),
            None => {}
        }
        let mut attached = Attached::new(header, display, watcher);
        self.copy_out(&run, &mut attached, log, chat, is_new).map(|()| (run, attached))
    }

    /// Has the run written to its event file and its answer to a chat, where it has those.
    fn copy_out(
        &self,
        run: &RunHandle,
        attached: &mut Attached,
        log: Option<EventLog>,
        chat: Option<Destination>,
        is_new: bool,
    ) -> Result<(), ServiceError> {
        let mut header = attached.header.clone();
        if let Some(log) = log {
            attached.write_with(
                "the event file is incomplete",
                log.follow(self.runtime.watch_run(run)?, header.clone()),
            );
        }
        if let Some(chat) = chat {
            // Its earlier runs may have read outside content.
            header.tainted |= !is_new;
            attached.write_with(
                "the answer was not delivered",
                self.deliver(self.runtime.watch_run(run)?, chat, header),
            );
        } else if !is_new {
            self.forget_delivery(&header.id);
        }
        Ok(())
    }

    pub(crate) fn reading(
        self: &Arc<Self>,
        caller: Caller,
        workspace: PathBuf,
        hosted: Value,
        last_good: Option<Sources>,
    ) -> Reading {
        let (service, last_good) = (Arc::clone(self), last_good.map(Box::new));
        Arc::new(move || {
            let mut sources = match &last_good {
                Some(sources) => Sources::clone(sources).in_project(&workspace)?,
                None => service.sources(caller.clone(), &workspace)?,
            };
            sources.configure(&hosted);
            service.settle_project(&mut sources, &workspace, None).map(|_| sources)
        })
    }

    pub(crate) fn delegate_tool(
        self: &Arc<Self>,
        header: &Header,
        sources: Reading,
        presence: Presence,
        lineage: &Arc<Lineage>,
    ) -> (&'static str, MakeTool) {
        let (service, header, lineage) = (Arc::clone(self), header.clone(), Some(Arc::clone(lineage)));
        delegate_tool(Parent { service, header, sources, mandate: Mandate::WHOLE, presence, lineage })
    }

    pub(crate) fn schedule_tool(&self, session: &Header) -> (&'static str, MakeTool) {
        let (scheduler, session) = (Arc::clone(&self.scheduler), session.clone());
        (odek_runtime::SCHEDULE, Box::new(move || Arc::new(ScheduleTool { scheduler, session }) as _))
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

/// What the user may not expect of the session that a run is in.
fn surprises(
    header: &Header,
    caller: &Caller,
    has_refs: bool,
    is_guess: bool,
) -> impl Iterator<Item = String> + use<> {
    let all = [
        (header.temporary && has_refs).then(|| "--external-ref is not kept without --session".to_owned()),
        (header.workspace != caller.directory)
            .then(|| format!("this session works in {}", header.workspace.display())),
        is_guess.then(|| format!("resuming: {}", header.task)),
    ];
    all.into_iter().flatten()
}
