//! `delegate_tasks`: starts sub-agents side by side, and waits for, messages or stops those in the background.

use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use async_trait::async_trait;
use odek_core::{Action, Attachment, ChildEvent, ChildNews, Record, Session, ToolSpec, UserMessage, Wants};
use odek_runtime::{Lineage, MakeTool, RunError};
use odek_tools::{Context, DELEGATE, Output, Tool, arguments};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, watch};

use super::child::{Child, Parent};
use super::{DelegationSettings, Report, Task};
use crate::ServiceError;

const MOST_TASKS: usize = 8;

static PARAMETERS: LazyLock<Arc<Value>> = LazyLock::new(|| {
    let (text, choice) =
        (json!({"type": "string"}), |names: &[&str]| json!({"type": "string", "enum": names}));
    let task = json!({"type": "object", "properties": {
        "goal": text, "context": text, "profile": text,
        "trust_level": choice(&["untrusted", "trusted"]),
        "max_risk": choice(&["safe", "local_write", "network_egress", "code_execution", "unknown"]),
    }, "required": ["goal"]});
    Arc::new(json!({"type": "object", "properties": {
        "tasks": {"type": "array", "items": task},
        "background": {"type": "boolean"},
        "verb": choice(&["wait", "message", "stop"]),
        "id": {"type": "integer"},
        "text": text,
    }}))
});

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    tasks: Vec<Task>,
    background: bool,
    verb: Option<Verb>,
    id: Option<usize>,
    text: String,
}

#[derive(Clone, Copy, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Verb {
    Wait,
    Message,
    Stop,
}

struct Delegate {
    parent: Parent,
    turns: OnceLock<Arc<Semaphore>>,
    /// Each at the place of its id.
    started: Mutex<Vec<Started>>,
}

#[derive(Clone)]
struct Started {
    id: usize,
    lineage: Option<Arc<Lineage>>,
    messages: mpsc::UnboundedSender<UserMessage>,
    report: watch::Receiver<Option<Report>>,
    is_reported: bool,
}

pub(crate) fn delegate_tool(parent: Parent) -> (&'static str, MakeTool) {
    (
        DELEGATE,
        Box::new(move || {
            Arc::new(Delegate { parent, turns: OnceLock::new(), started: Mutex::default() }) as _
        }),
    )
}

#[async_trait]
impl Tool for Delegate {
    fn spec(&self) -> ToolSpec {
        let description = "Run up to 8 sub-agents side by side. Each sees only its task and cannot ask. \
            To run code or use the web, one needs trust and a max_risk. With background, go on, and use verb with an id later.";
        ToolSpec {
            name: DELEGATE.into(),
            description: description.into(),
            parameters: Arc::clone(&PARAMETERS),
            read_only: false,
        }
    }

    fn action(&self, arguments: &str) -> Result<(Action, Wants), String> {
        let Call { tasks, verb, .. } = arguments::parse(arguments)?;
        let words: Vec<&str> =
            tasks.iter().map(|task| task.goal.as_str()).chain(verb.map(Into::into)).collect();
        Ok((Action::Own { subject: words.join("; "), changes: false }, Wants::default()))
    }

    async fn call(&self, arguments: &str, _: &Context) -> Output {
        async { self.perform(arguments::parse(arguments)?).await }.await.into()
    }
}

impl Delegate {
    fn started(&self) -> MutexGuard<'_, Vec<Started>> {
        self.started.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note_unread(&self) {
        let has_unread = self.started().iter().any(|child| !child.is_reported);
        self.parent
            .lineage
            .iter()
            .for_each(|lineage| lineage.has_unread.store(has_unread, Ordering::Relaxed));
    }

    async fn session(&self) -> Result<Session, String> {
        self.parent
            .service
            .store
            .load(&self.parent.header.id)
            .await
            .map(|loaded| loaded.session)
            .map_err(|error| error.to_string())
    }

    async fn perform(&self, Call { tasks, background, verb, id, text }: Call) -> Result<String, String> {
        let chosen = match verb {
            _ if tasks.len() > MOST_TASKS => return Err(format!("Give at most {MOST_TASKS} tasks.")),
            _ if !tasks.is_empty() => {
                let session = self.session().await?;
                let started = self.start(&tasks, &session).map_err(|error| error.to_string())?;
                self.note_unread();
                if background {
                    return Ok(format!(
                        "Started, with the ids {:?}. They end with your answer, so wait for them first.",
                        started.iter().map(|child| child.id).collect::<Vec<_>>()
                    ));
                }
                started
            }
            None => return Err("Give `tasks`, or a `verb`.".into()),
            Some(Verb::Wait) => self.choose(id)?,
            Some(Verb::Message) => return self.send(&self.choose(id)?, text).await,
            Some(Verb::Stop) => {
                let chosen = self.choose(id)?;
                chosen.iter().flat_map(|child| &child.lineage).for_each(|lineage| lineage.stop.cancel());
                chosen
            }
        };
        Ok(self.reports(chosen).await)
    }

    /// With no id, all whose report the model has yet to get.
    fn choose(&self, id: Option<usize>) -> Result<Vec<Started>, String> {
        let chosen: Vec<_> = self
            .started()
            .iter()
            .filter(|child| id.map_or(!child.is_reported, |id| id == child.id))
            .cloned()
            .collect();
        Some(chosen)
            .filter(|chosen| !chosen.is_empty())
            .ok_or("There is no such sub-agent in this turn.".into())
    }

    fn start(&self, tasks: &[Task], session: &Session) -> Result<Vec<Started>, ServiceError> {
        let settings: DelegationSettings = (self.parent.sources)()?.read()?;
        if self.parent.mandate.depth >= settings.subagent.max_depth {
            return Err(ServiceError::Subagent("subagent.max_depth allows no sub-agent here".into()));
        }
        let turns = self.turns.get_or_init(|| Arc::new(Semaphore::new(settings.at_once())));
        Ok(tasks
            .iter()
            .map(|task| self.spawn(self.parent.child(task, Some(session)), Arc::clone(turns)))
            .collect())
    }

    fn spawn(&self, child: Result<Child, ServiceError>, turns: Arc<Semaphore>) -> Started {
        let (mut all, (messages, inbox), (done, report)) =
            (self.started(), mpsc::unbounded_channel(), watch::channel(None));
        let (id, above) = (all.len(), self.parent.lineage.clone().unwrap_or_default());
        let lineage = child.as_ref().ok().map(|child| Arc::clone(&child.lineage));
        above.children.clone().spawn(async move {
            let tell = |what| above.record(Record::Child(ChildNews { task_index: id, what }));
            let work = async {
                let child = child?;
                if turns.available_permits() == 0 {
                    tell(ChildEvent::ConcurrencyWait);
                }
                let stopped = || RunError::Denied("it was stopped before its turn came".into());
                let _turn =
                    child.lineage.stop.run_until_cancelled(turns.acquire()).await.ok_or_else(stopped)?;
                if let Some(gauge) = child.lineage.out_of_calls() {
                    return Err(RunError::Exhausted(gauge.complaint()).into());
                }
                Ok(Box::pin(child.run(&tell, inbox, None)).await)
            };
            done.send_replace(Some(work.await.unwrap_or_else(|error| Report::unstarted(&error))));
        });
        all.push(Started { id, lineage, messages, report, is_reported: false });
        all[id].clone()
    }

    async fn send(&self, chosen: &[Started], text: String) -> Result<String, String> {
        if text.trim().is_empty() {
            return Err("Give the message as `text`.".into());
        }
        // An address in the words of a tainted parent must not count as the user's.
        let message = match self.session().await?.is_tainted {
            true => UserMessage {
                tainted: true,
                attachments: vec![Attachment { name: "message".into(), text }],
                ..UserMessage::new("(a message from your parent)".to_owned())
            },
            false => UserMessage::new(text),
        };
        match chosen.iter().filter(|child| child.messages.send(message.clone()).is_ok()).count() {
            0 => Err("It has ended; wait gives its report.".into()),
            _ => Ok("It gets that after its next tool calls, if it makes any.".into()),
        }
    }

    async fn reports(&self, chosen: Vec<Started>) -> String {
        let mut lines = Vec::new();
        for Started { id, mut report, .. } in chosen {
            let report = report
                .wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|report| report.clone())
                .unwrap_or_default();
            lines.push(report.shown(Some(id)));
            self.started()[id].is_reported = true;
            self.note_unread();
        }
        lines.join("\n")
    }
}
