//! One sub-agent's run, from its parent's settings to its report.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use odek_core::{ChildEvent, End, Header, Limit, Origin, Record, Session, UserMessage};
use odek_policy::Mandate;
use odek_runtime::{EventKind, Lineage, Presence, RunRequest, handed_down};
use odek_settings::Sources;
use odek_store::Store;
use odek_tools::{BACKGROUND, CLARIFY, DELEGATE, PLAN, SCHEDULE, SEND_MESSAGE};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::Instant;

use super::report::{Artifact, Denial, Report, Tally};
use super::settings::{DelegationSettings, Tools};
use super::{Task, Trust, delegate_tool};
use crate::{Service, ServiceError};

const ROLE: &str = "You are a sub-agent with one task. Nobody can be asked, and a denied call stays denied. End with a short report of what you found, changed and left undone.";
const HURRY: &str = "Your time is nearly up. Report now what is done and what remains.";
const REPORT_TIME: Duration = Duration::from_secs(15);
const ARTIFACT_QUOTA_BYTES: u64 = 256 << 20;

/// A run's settings, read anew for each child, since most runs have none and should not hold them.
pub(crate) type Reading = Arc<dyn Fn() -> Result<Sources, ServiceError> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Parent {
    pub service: Arc<Service>,
    /// It has no id if the parent is the user.
    pub header: Header,
    pub sources: Reading,
    pub mandate: Mandate,
    pub presence: Presence,
    pub lineage: Option<Arc<Lineage>>,
}

pub(super) struct Child {
    /// The child itself, as the parent of any of its own.
    pub own: Parent,
    pub lineage: Arc<Lineage>,
    pub message: UserMessage,
    pub seconds: u64,
    /// The session that keeps a report which is too long to hand back, unless a folder is given.
    pub keeper: String,
    pub artifact_root: Option<PathBuf>,
}

impl Parent {
    /// `session` is the parent's, as it is now.
    pub(super) fn child(&self, task: &Task, session: Option<&Session>) -> Result<Child, ServiceError> {
        if task.goal.trim().is_empty() {
            return Err(ServiceError::Subagent("it has no goal".into()));
        }
        let mut sources = (self.sources)()?;
        session.iter().for_each(|session| sources.overrule(&handed_down(session)));
        let settings: DelegationSettings = sources.read()?;
        let (mut envelope, max_risk) =
            settings.envelope(sources.profile_entries(), task.profile.as_deref(), task.max_risk)?;
        if session.is_some() {
            envelope
                .allowlist
                .iter_mut()
                .for_each(|list| list.retain(|command| settings.dangerous.allowlist.contains(command)));
        }
        let tainted = session.is_some_and(|session| session.is_tainted);
        let mandate = self.mandate.narrowed(task.trust_level == Trust::Trusted && !tainted, max_risk);
        sources.overrule(&json!({
            "dangerous": {"non_interactive": "deny", "allowlist": envelope.allowlist},
            "tools": tools(&settings, envelope.tools, mandate),
            "max_iterations": settings.iterations(),
            "announce_budget": settings.subagent.announce_budget,
            "limits": {"max_runtime_seconds": settings.seconds()},
        }));
        let origin = Origin::below(&self.header.id);
        let header = Header { id: Store::new_id(), origin, tainted, fork: None, ..self.header.clone() };
        let presence = if self.presence.is_unattended() { Presence::Scheduled } else { Presence::Waiting };
        let lineage = Arc::new(Lineage::below(self.lineage.as_ref(), mandate));
        Ok(Child {
            keeper: if session.is_some() { self.header.id.clone() } else { header.id.clone() },
            own: Self {
                service: Arc::clone(&self.service),
                header,
                sources: Arc::new(move || Ok(sources.clone())),
                mandate,
                presence,
                lineage: Some(Arc::clone(&lineage)),
            },
            lineage,
            message: message(task),
            seconds: settings.seconds(),
            artifact_root: None,
        })
    }
}

/// A profile can only take tools away.
fn tools(settings: &DelegationSettings, profile: Tools, mandate: Mandate) -> Value {
    let mut withheld = [&[CLARIFY, SEND_MESSAGE, SCHEDULE, PLAN], BACKGROUND].concat();
    withheld.extend((mandate.depth >= settings.subagent.max_depth).then_some(DELEGATE));
    withheld.extend((!mandate.is_trusted).then_some(odek_runtime::MCP));
    let lists = [&settings.tools.enabled, &profile.enabled];
    let is_enabled = |name: &&String| {
        !withheld.contains(&name.as_str()) && lists.iter().copied().flatten().all(|list| list.contains(name))
    };
    let enabled =
        lists.iter().copied().flatten().next().map(|list| list.iter().filter(is_enabled).collect::<Vec<_>>());
    let disabled = settings.tools.disabled.iter().chain(&profile.disabled).map(String::as_str);
    json!({"enabled": enabled, "disabled": disabled.chain(withheld.iter().copied()).collect::<Vec<_>>()})
}

fn message(Task { goal, context, guidance, .. }: &Task) -> UserMessage {
    let given = [("Context", context), ("Guidance", guidance)]
        .into_iter()
        .filter(|(_, text)| !text.trim().is_empty());
    let given: String = given.map(|(title, text)| format!("\n\n{title}: {text}")).collect();
    UserMessage::new(format!("{goal}{given}\n\n({ROLE})"))
}

impl Child {
    /// Cancelling its lineage ends it. Each of `messages` reaches it after its next tool calls.
    pub async fn run(
        self,
        tell: impl Fn(ChildEvent),
        messages: UnboundedReceiver<UserMessage>,
        steps: Option<UnboundedSender<Value>>,
    ) -> Report {
        let (began, mut tally) = (Instant::now(), Tally::default());
        tally.report.is_tainted = self.own.header.tainted;
        let mut report = match self.follow(&mut tally, &tell, messages, steps).await {
            Ok(end) => self.with_artifact(tally.close(&end), end.text).await,
            Err(error) => Report { is_tainted: tally.report.is_tainted, ..Report::unstarted(&error) },
        };
        self.own.service.runtime.retire(&self.own.header.id).await;
        report.duration_seconds = began.elapsed().as_millis() as f64 / 1000.0;
        tell(ChildEvent::Completed {
            status: report.status.into(),
            tainted: report.is_tainted,
            report: report.shown(None),
        });
        report
    }

    fn request(&self) -> Result<RunRequest, ServiceError> {
        let Parent { service, header, sources, presence, .. } = &self.own;
        let sources = sources()?;
        Ok(RunRequest {
            header: header.clone(),
            is_new: true,
            message: Some(self.message.clone()),
            refs: Vec::new(),
            promoted: service.switch.current(&sources)?.map(|switched| switched.model),
            sources,
            presence: *presence,
            warnings: Vec::new(),
            more_tools: vec![delegate_tool(self.own.clone())],
            lineage: Arc::clone(&self.lineage),
        })
    }

    async fn follow(
        &self,
        tally: &mut Tally,
        tell: &impl Fn(ChildEvent),
        mut messages: UnboundedReceiver<UserMessage>,
        steps: Option<UnboundedSender<Value>>,
    ) -> Result<End, ServiceError> {
        let (run, mut watcher) = Box::pin(self.own.service.runtime.start(self.request()?)).await?;
        tell(ChildEvent::Spawned { child_session: self.own.header.id.clone() });
        let time = Duration::from_secs(self.seconds);
        let (hurry_at, mut has_hurried, mut is_cancelled) =
            (Instant::now() + time - REPORT_TIME.min(time / 8), false, false);
        loop {
            let event = tokio::select! {
                event = watcher.next() => event?.map(|event| event.kind),
                Some(message) = messages.recv() => {
                    run.steer(message);
                    continue;
                }
                () = tokio::time::sleep_until(hurry_at), if !has_hurried => {
                    run.steer(UserMessage::new(HURRY.to_owned()));
                    has_hurried = true;
                    continue;
                }
                () = self.unwanted(steps.as_ref()), if !is_cancelled => {
                    run.cancel();
                    is_cancelled = true;
                    continue;
                }
            };
            match event {
                None => return Ok(End::default()),
                Some(EventKind::Ended { end, .. }) => return Ok(end),
                Some(EventKind::Recorded(Record::User(said)))
                    if has_hurried && said.text.ends_with(HURRY) =>
                {
                    tally.limit = Some(Limit::Runtime)
                }
                Some(event) => {
                    tally
                        .note(&event)
                        .into_iter()
                        .for_each(|Denial { class, reason, .. }| tell(ChildEvent::Denied { class, reason }));
                    steps.iter().zip(step(event)).for_each(|(steps, step)| drop(steps.send(step)));
                }
            }
        }
    }

    async fn unwanted(&self, steps: Option<&UnboundedSender<Value>>) {
        match steps {
            Some(steps) => steps.closed().await,
            None => self.lineage.stop.cancelled().await,
        }
    }

    async fn with_artifact(&self, mut report: Report, text: String) -> Report {
        if report.summary_truncated {
            let size_bytes = text.len();
            match self.keep(text).await {
                Ok(path) => report.artifacts.push(Artifact { path, size_bytes }),
                Err(error) => {
                    report.error = report.error.or(Some(format!("the whole report was not kept: {error}")))
                }
            }
        }
        report
    }

    async fn keep(&self, text: String) -> Result<PathBuf, ServiceError> {
        let name = format!("report-{}.md", self.own.header.id);
        let Some(root) = &self.artifact_root else {
            return self.own.service.keep_media(&self.keeper, &name, text.into(), ARTIFACT_QUOTA_BYTES).await;
        };
        let path = root.join(name);
        let written = std::fs::create_dir_all(root)
            .and_then(|()| std::fs::File::create_new(&path))
            .and_then(|mut file| std::io::Write::write_all(&mut file, text.as_bytes()));
        written.map(|()| path.clone()).map_err(|source| ServiceError::Write { path, source })
    }
}

fn step(event: EventKind) -> Option<Value> {
    match event {
        EventKind::ToolStarted(call, intent) => {
            Some(json!({"type": "tool_call", "name": call.name, "data": intent.subject}))
        }
        EventKind::ToolFinished(result) => {
            Some(json!({"type": "tool_result", "name": result.tool, "data": result.text}))
        }
        _ => None,
    }
}
