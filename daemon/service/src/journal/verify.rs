//! `odek verify`: a session or a fixture, replayed with no provider and no effect.

use std::path::PathBuf;
use std::sync::Arc;

use odek_core::{Attachment, Divergence, Entry, Epoch, Header, Message, Replay, Session, ToolSpec};
use odek_runtime::{Presence, RunRequest};
use odek_store::Store;
use odek_tools::{CLARIFY, SEND_MESSAGE};
use serde::Serialize;
use serde_json::Value;

use super::diff;
use super::fixture::Fixture;
use crate::{Caller, Service, ServiceError};

/// Of a fixture's options, only these count: it may be anyone's.
const HARMLESS_OPTIONS: [&str; 4] = ["system", "tools", "no_agents", "planning"];

#[derive(Default, Serialize)]
pub struct Verified {
    pub subject: String,
    pub records: u64,
    pub requests: u32,
    /// What differs first and where, if anything does.
    pub divergence: Option<String>,
    pub diff: String,
}

fn replay(
    replay: &mut Replay,
    mut read: impl FnMut() -> Result<Option<Entry>, ServiceError>,
) -> Result<Option<Divergence>, ServiceError> {
    replay.session.keep_transcript();
    while let Some(entry) = read()? {
        if let Err(divergence) = replay.feed(entry) {
            return Ok(Some(divergence));
        }
    }
    Ok(None)
}

fn report(replay: Replay, found: Option<Divergence>, also: Option<String>) -> (Verified, Session) {
    let text = found.as_ref().map(|found| diff(("recorded", &found.recorded), ("replayed", &found.replayed)));
    let causes: Vec<_> = found
        .map(|found| format!("at record {}, {}", found.seq, found.what))
        .into_iter()
        .chain(also)
        .collect();
    let divergence = Some(causes.join("; ")).filter(|all| !all.is_empty());
    (
        Verified {
            records: replay.session.seq,
            requests: replay.requests,
            divergence,
            diff: text.unwrap_or_default(),
            ..Verified::default()
        },
        replay.session,
    )
}

fn of_session(store: &Store, id: &str) -> Result<(Verified, Session), ServiceError> {
    let (mut records, mut machine) = (store.records(id)?, Replay::new(id));
    let found = replay(&mut machine, || Ok(records.read()?))?;
    Ok(report(machine, found, (records.damaged() > 0).then(|| "a record fails its checksum".into())))
}

fn of_fixture(path: PathBuf) -> Result<(Verified, Session), ServiceError> {
    let mut fixture = Fixture::open(&path)?;
    let mut machine = Replay::new(&fixture.head.session);
    machine.takes_compactions = fixture.head.redacted;
    let found = replay(&mut machine, || fixture.read())?;
    Ok(report(machine, found, fixture.first_changed().map(|line| format!("line {line} has been changed"))))
}

/// The tools that a surface brings are not the settings' doing.
fn front(system: &str, tools: &[ToolSpec]) -> String {
    let own = tools.iter().filter(|tool| ![CLARIFY, SEND_MESSAGE].contains(&&*tool.name));
    own.fold(format!("{system}\n"), |all, tool| {
        all + &format!("\ntool {}: {}\n{}\n", tool.name, tool.description, tool.parameters)
    })
}

fn skills(notes: &[Attachment]) -> String {
    notes
        .iter()
        .filter(|note| note.name.starts_with(odek_core::SKILL))
        .map(|note| format!("--- {} ---\n{}\n", note.name, note.text))
        .collect()
}

impl Service {
    /// With no subjects, all sessions.
    pub fn verifiable(&self, subjects: Vec<String>) -> Result<Vec<String>, ServiceError> {
        Ok(if subjects.is_empty() { self.store.ids()? } else { subjects })
    }

    /// `subject` is a session's id or a fixture's path. With `is_current`, the requests must also be those that today's
    /// persona, skills and tools would make.
    pub async fn verify(
        self: &Arc<Self>,
        caller: Caller,
        subject: String,
        is_current: bool,
    ) -> Result<Verified, ServiceError> {
        let (path, id) = (caller.directory.join(&subject), subject.clone());
        let is_fixture = self.store.reader(&id, 0).is_err() && (path.exists() || id.contains(['.', '/']));
        let (mut verified, session) = self
            .read_off_thread(move |store| if is_fixture { of_fixture(path) } else { of_session(store, &id) })
            .await?;
        if is_current
            && verified.divergence.is_none()
            && let Some((what, text)) = self.change_since(caller, session, is_fixture).await?
        {
            (verified.divergence, verified.diff) = (Some(what), text);
        }
        Ok(Verified { subject, ..verified })
    }

    async fn change_since(
        self: &Arc<Self>,
        caller: Caller,
        session: Session,
        is_fixture: bool,
    ) -> Result<Option<(String, String)>, ServiceError> {
        let (recorded, epoch) = (session.header.clone(), session.epoch.clone());
        let request = self.as_it_would_start(caller, &session, is_fixture)?;
        let (id, workspace) = (request.header.id.clone(), request.header.workspace.clone());
        let said: Vec<_> = session
            .into_transcript()
            .into_iter()
            .filter_map(|message| if let Message::User(said) = message { Some(said) } else { None })
            .collect();
        let (Epoch { system, tools, .. }, recalled) =
            self.runtime.rehearse(request, epoch.provider == "local", &said).await?;
        // Where a session is, is no part of the persona.
        let placed = |text: String| {
            text.replace(&id, &recorded.id)
                .replace(&*workspace.to_string_lossy(), &recorded.workspace.to_string_lossy())
        };
        let differing = |what: String, then: String, now: String| {
            (then != now).then(|| (what, diff(("recorded", &then), ("current", &now))))
        };
        let prompt = differing(
            "the system prompt or the tools have changed".into(),
            front(&epoch.system, &epoch.tools),
            placed(front(&system, &tools)),
        );
        let mut seen = Vec::new();
        let messages = said.iter().zip(recalled).zip(1..).find_map(|((message, now), number)| {
            // After a compaction a skill is loaded anew.
            let then: Vec<_> =
                message.recalled.iter().filter(|note| !seen.contains(&&note.name)).cloned().collect();
            seen.extend(message.recalled.iter().map(|note| &note.name));
            differing(format!("message {number} brings other skills"), skills(&then), placed(skills(&now)))
        });
        Ok(prompt.or(messages))
    }

    fn as_it_would_start(
        self: &Arc<Self>,
        mut caller: Caller,
        session: &Session,
        is_fixture: bool,
    ) -> Result<RunRequest, ServiceError> {
        let mut header =
            Header { id: Store::new_id(), temporary: true, fork: None, ..session.header.clone() };
        let is_kept = |key: &str| {
            if is_fixture {
                HARMLESS_OPTIONS.contains(&key)
            } else {
                !["provider", "model", "base_url"].contains(&key)
            }
        };
        let options = session.options().as_object().into_iter().flatten().filter(|(key, _)| is_kept(key));
        caller.options = options.map(|(key, value)| (key.clone(), value.clone())).collect::<Value>();
        caller.options["sandbox"] = (!session.was_sandboxed).then_some(false).into();
        if is_fixture {
            header.workspace.clone_from(&caller.directory);
        } else {
            caller.options["profile"] = header.profile.as_deref().unwrap_or("").into();
        }
        let (reading, lineage) =
            (self.reading(caller, header.workspace.clone(), Value::Null, None), Arc::default());
        let sources = reading()?;
        header.profile = sources.profile().map(|profile| profile.name.clone());
        let own_tools =
            [self.schedule_tool(&header), self.delegate_tool(&header, reading, Presence::Waiting, &lineage)];
        let more_tools = own_tools.into_iter().filter(|_| header.origin.job().is_none()).collect();
        Ok(RunRequest {
            header,
            is_new: true,
            message: None,
            refs: Vec::new(),
            sources,
            presence: Presence::Waiting,
            promoted: None,
            warnings: Vec::new(),
            more_tools,
            lineage,
        })
    }
}
