//! A saved session and its sub-agents' sessions, as the events that a fixture would list.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use odek_core::{ChildEvent, ChildNews, End, Entry, Header, Outcome, Record, Status, Time, ToolCall};
use odek_store::{Store, StoreError};
use odek_tools::{BACKGROUND, DELEGATE};
use serde_json::Value;

use super::ReplayError;
use super::observation::{
    Coverage, Event, EventKind, Extent, GitSnapshot, Mutation, Observation, ReviewVerdict,
};
use crate::verdict::closing_word;
use crate::{Verdict, review};

const MOST_EVENTS: usize = 100_000;
const NO_PROFILE: &str = "default";
const SKILL_LOAD: &str = "skill_load";

/// What all of the journals add up to.
#[derive(Default)]
struct Gathered {
    events: Vec<(Time, EventKind)>,
    unread: VecDeque<Session>,
    has_gaps: bool,
    has_unended: bool,
    lacks_verdict: bool,
}

/// One journal, as far as it is read.
#[derive(Default)]
struct Session {
    id: String,
    parent: Option<String>,
    /// Empty until it is known.
    agent: String,
    seq: u64,
    /// It never falls, so a clock that was set back cannot reorder a journal.
    time: Time,
    calls: Vec<ToolCall>,
    /// The class of each call that has started and has no result.
    started: BTreeMap<String, String>,
    /// The profile that each task of this run names, and how many tasks there were before the last call.
    tasks: Vec<String>,
    earlier_tasks: usize,
    /// When the call that gave each task was made.
    delegated_at: Vec<Time>,
    end: Option<End>,
}

pub(super) fn observe(store: &Store, id: &str) -> Result<Observation, ReplayError> {
    let (mut all, mut seen) = (Gathered::default(), BTreeSet::new());
    all.unread.push_back(Session { id: id.into(), ..Session::default() });
    while let Some(mut session) = all.unread.pop_front() {
        if !seen.insert(session.id.clone()) {
            continue;
        }
        let mut reader = match store.records(&session.id) {
            Err(StoreError::NoSession(_)) if session.parent.is_some() => None,
            opened => Some(opened?),
        };
        while let Some(entry) = reader.as_mut().map(odek_store::Records::read).transpose()?.flatten() {
            session.take(entry, &mut all);
            if all.events.len() + all.unread.len() > MOST_EVENTS {
                return Err(ReplayError::TooLong(id.into(), MOST_EVENTS));
            }
        }
        session.close(&mut all);
    }
    Ok(all.into_observation(id))
}

impl Gathered {
    fn into_observation(mut self, id: &str) -> Observation {
        let extent = |is_partial| if is_partial { Extent::Partial } else { Extent::Complete };
        let is_partial = self.has_gaps || self.has_unended;
        let (most, review_events) = (extent(is_partial), extent(is_partial || self.lacks_verdict));
        self.events.sort_by_key(|(time, _)| *time);
        Observation {
            coverage: Coverage {
                session_events: most,
                skill_events: most,
                tool_events: most,
                review_events,
                stop_events: most,
            },
            git: GitSnapshot::Unavailable,
            events: self
                .events
                .into_iter()
                .zip(1..)
                .map(|((_, kind), sequence)| Event { sequence, kind })
                .collect(),
            session_id: Some(id.into()),
            has_gaps: self.has_gaps,
        }
    }
}

impl Session {
    fn emit(&self, all: &mut Gathered, kind: impl FnOnce(String, String) -> EventKind) {
        all.events.push((self.time, kind(self.id.clone(), self.agent.clone())));
    }

    /// A sub-agent's header has its parent's profile, so the one that its task names comes first.
    fn open(&mut self, header: Option<&Header>, all: &mut Gathered) {
        if self.agent.is_empty() {
            let is_review = header.is_some_and(|header| header.origin.0.starts_with(review::ORIGIN));
            let profile = header.and_then(|header| header.profile.as_deref()).unwrap_or(NO_PROFILE);
            self.agent = if is_review { review::AGENT } else { profile }.into();
        }
        all.has_gaps |= header.is_none();
        let parent_session_id = self.parent.clone();
        self.emit(all, |session_id, agent| EventKind::SessionStarted {
            session_id,
            agent,
            parent_session_id,
        });
    }

    fn take(&mut self, Entry { seq, at, record }: Entry, all: &mut Gathered) {
        self.time = self.time.max(at);
        if self.seq == 0 {
            self.open(if let Record::Session(header) = &record { Some(header) } else { None }, all);
        }
        // A fork's header has no number.
        all.has_gaps |= seq != self.seq.saturating_add(1) && !matches!(record, Record::Session(_));
        self.seq = self.seq.max(seq).max(1);
        match record {
            Record::Run(_) => (self.end, self.tasks, self.delegated_at) = (None, Vec::new(), Vec::new()),
            Record::User(said) => {
                for skill in said.recalled.iter().filter_map(|note| note.name.strip_prefix(odek_core::SKILL))
                {
                    self.emit(all, |session_id, agent| EventKind::SkillSelected {
                        session_id,
                        agent,
                        skill: skill.into(),
                    });
                }
            }
            Record::Reply(reply) => self.calls = reply.calls().cloned().collect(),
            Record::Intent(intent) => {
                self.note_tasks(&intent.call_id);
                self.started.insert(intent.call_id, intent.class);
            }
            Record::Result(result) => self.complete_call(&result.call_id, result.outcome, all),
            Record::Child(ChildNews { task_index, what: ChildEvent::Spawned { child_session } }) => {
                all.unread.push_back(Self {
                    id: child_session,
                    parent: Some(self.id.clone()),
                    agent: self.tasks.get(task_index).cloned().unwrap_or_default(),
                    time: self.delegated_at.get(task_index).copied().unwrap_or(self.time),
                    ..Self::default()
                });
            }
            Record::End(end) => {
                self.note_verdict(&end, all);
                self.end = Some(end);
            }
            _ => {}
        }
    }

    /// The tool's name and the arguments of a call in the last reply.
    fn call(&self, id: &str) -> Option<(String, Value)> {
        let call = self.calls.iter().find(|call| call.id == id)?;
        Some((call.name.clone(), serde_json::from_str(&call.arguments).unwrap_or_default()))
    }

    fn note_tasks(&mut self, call_id: &str) {
        let Some((_, arguments)) = self.call(call_id).filter(|(tool, _)| tool == DELEGATE) else { return };
        self.earlier_tasks = self.tasks.len();
        let tasks = arguments["tasks"].as_array().into_iter().flatten();
        self.tasks.extend(tasks.map(|task| task["profile"].as_str().unwrap_or_default().to_owned()));
        self.delegated_at.resize(self.tasks.len(), self.time);
    }

    fn complete_call(&mut self, id: &str, outcome: Outcome, all: &mut Gathered) {
        // One that was denied or skipped has no intent.
        let (Some(class), Some((tool, arguments))) = (self.started.remove(id), self.call(id)) else { return };
        match (tool.as_str(), outcome, arguments["name"].as_str()) {
            (SKILL_LOAD, Outcome::Ok, Some(skill)) => {
                self.emit(all, |session_id, agent| EventKind::SkillSelected {
                    session_id,
                    agent,
                    skill: skill.into(),
                });
            }
            // Its tasks were never numbered.
            (DELEGATE, Outcome::Failed, _) => {
                self.tasks.truncate(self.earlier_tasks);
                self.delegated_at.truncate(self.earlier_tasks);
            }
            _ => {}
        }
        let mutation = mutation(&tool, &class, outcome);
        self.emit(all, |session_id, agent| EventKind::ToolCallCompleted {
            session_id,
            agent,
            tool,
            mutation,
        });
    }

    fn note_verdict(&self, end: &End, all: &mut Gathered) {
        if self.agent != review::AGENT {
            return;
        }
        let verdict = match Verdict::in_answer(&end.text).filter(|_| end.status == Status::Ok) {
            Some(Verdict::Approve) => ReviewVerdict::Approved,
            Some(Verdict::RequestChanges) => ReviewVerdict::ChangesRequested,
            Some(Verdict::Blocked) => ReviewVerdict::Blocked,
            None => return all.lacks_verdict |= end.status == Status::Ok,
        };
        self.emit(all, |session_id, agent| EventKind::ReviewCompleted { session_id, agent, verdict });
    }

    /// Only its last run says how a session has ended.
    fn close(mut self, all: &mut Gathered) {
        if self.seq == 0 {
            self.open(None, all);
        }
        while let Some(id) = self.started.keys().next().cloned() {
            self.complete_call(&id, Outcome::Unknown, all);
        }
        let Some(end) = &self.end else { return all.has_unended = true };
        if end.status == Status::Ok {
            self.emit(all, |session_id, agent| EventKind::SessionCompleted { session_id, agent });
        }
        if self.parent.is_none() {
            self.emit(all, |_, _| stop(end));
        }
    }
}

/// By the policy's class. What may or may not have changed something is unknown, and proves nothing.
fn mutation(tool: &str, class: &str, outcome: Outcome) -> Mutation {
    match (class, outcome) {
        ("safe", _) => Mutation::Read,
        _ if BACKGROUND.contains(&tool) => Mutation::Unknown,
        ("local_write" | "system_write" | "persistence" | "destructive", Outcome::Ok) => Mutation::Write,
        _ if ["web_search", "web_fetch"].contains(&tool) => Mutation::Read,
        _ => Mutation::Unknown,
    }
}

fn stop(end: &End) -> EventKind {
    let condition = match end.status {
        Status::Ok => {
            closing_word(&end.text, "STOP").filter(|word| !word.is_empty()).unwrap_or("task-completed")
        }
        Status::BudgetExhausted => "budget-exhausted",
        Status::Cancelled => "cancelled",
        Status::Error => return EventKind::RunError { code: "run-failed".into() },
    };
    EventKind::StopObserved { condition: condition.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_skill_that_has_loaded_is_selected() {
        let (mut session, mut all) = (Session::default(), Gathered::default());
        for (name, outcome) in [("notes", Outcome::Ok), ("missing", Outcome::Failed)] {
            let arguments = serde_json::json!({"name": name}).to_string();
            session.calls = vec![ToolCall::received("a".into(), SKILL_LOAD.into(), arguments, false)];
            session.started.insert("a".into(), "safe".into());
            session.complete_call("a", outcome, &mut all);
        }
        let skills = all.events.iter().filter_map(|(_, kind)| match kind {
            EventKind::SkillSelected { skill, .. } => Some(skill.as_str()),
            _ => None,
        });
        assert_eq!(skills.collect::<Vec<_>>(), ["notes"]);
    }
}
