//! Follows a run to its end: its draft, its questions and its answer.

use std::sync::Arc;

use odek_core::{End, Record, Status, preview};
use odek_runtime::EventKind;
use odek_service::Attached;
use odek_service::slash::literal;
use tokio::sync::watch;
use tokio::time::Instant;

use super::draft::{Draft, Sheet, View};
use super::state::{Outgoing, Progress};
use super::{Chat, Going, Stage, Stopping, complaint};
use crate::inbox::Kind;
use crate::markup;
use crate::platform::{Button, MessageId};

const STEP_CHARACTERS: usize = 60;
const ANNOUNCEMENT_BYTES: usize = 160;
const VERBOSE_CHARACTERS: usize = 300;

pub(super) struct Following {
    attached: Attached,
    view: watch::Sender<View>,
    /// There is none while a question waits.
    draft: Option<Draft>,
    /// The last daemon's, until a draft takes it over.
    message: Option<MessageId>,
    remarks: Vec<String>,
    /// What the model has written beside its calls.
    asides: Vec<String>,
    /// The model that was to answer.
    model: String,
    last_tool: String,
    /// A message after this one steers.
    has_begun: bool,
    /// The text that comes next starts a new reply.
    has_replied: bool,
}

impl Following {
    pub fn new(attached: Attached, message: Option<MessageId>, remarks: Vec<String>) -> Self {
        let (model, last_tool) = Default::default();
        Self {
            attached,
            view: watch::Sender::default(),
            draft: None,
            message,
            remarks,
            asides: Vec::new(),
            model,
            last_tool,
            has_begun: false,
            has_replied: false,
        }
    }

    async fn close_draft(&mut self) -> Option<MessageId> {
        match self.draft.take() {
            Some(draft) => draft.close().await,
            None => self.message.take(),
        }
    }

    fn add_text(&mut self, piece: &str) {
        let starts_anew = std::mem::take(&mut self.has_replied);
        self.view.send_modify(|view| {
            view.text.replace_range(if starts_anew { 0 } else { view.text.len() }.., piece)
        });
    }

    /// A notice ends the reply in the making.
    fn void_text(&mut self) {
        if !self.has_replied {
            self.view.send_modify(|view| view.text.clear());
        }
    }

    fn add_step(&mut self, tool: String, subject: &str, progress: Progress) {
        let is_shown = progress != Progress::Off && (progress != Progress::New || tool != self.last_tool);
        let subject = preview(
            subject,
            if progress == Progress::Verbose { VERBOSE_CHARACTERS } else { STEP_CHARACTERS },
        );
        if is_shown {
            // As code, so that no address in it becomes a link.
            let step = format!("🔧 `{tool} {}`", subject.replace('`', "'"));
            self.view.send_modify(|view| view.add_step(step));
        }
        self.last_tool = tool;
    }

    /// The answer as the user reads it, and its buttons.
    fn answer(&mut self, End { status, text, error, model, .. }: End) -> (String, Vec<Button>) {
        let buttons = if status == Status::Ok { markup::offered(&text) } else { Vec::new() };
        let ending = if status == Status::Cancelled { Some("Stopped.".into()) } else { error.map(complaint) };
        let stand_in = model
            .filter(|model| !model.ends_with(&self.model))
            .map(|model| format!("Answered by {}.", literal(&model)));
        let remarks = self
            .remarks
            .drain(..)
            .chain(stand_in)
            .map(|remark| format!("> {}", remark.replace('\n', "\n> ")));
        let remarks = remarks.collect::<Vec<_>>().join("\n");
        let text = if status == Status::Cancelled && !self.has_replied {
            self.view.borrow().text.clone()
        } else {
            text
        };
        // A short aside only announces a call, unless the answer says even less.
        let least = ANNOUNCEMENT_BYTES.min(if text.is_empty() { usize::MAX } else { 2 * text.len() });
        let asides = self.asides.drain(..).filter(|aside| aside.len() > least);
        // First, since a block of code that the model left open would swallow them.
        let all = [remarks, ending.unwrap_or_default()].into_iter().chain(asides).chain([text]);
        (all.collect::<Vec<_>>().join("\n\n"), buttons)
    }
}

impl Chat {
    pub(super) async fn follow(&mut self, mut following: Following) -> Going {
        let (run, began) =
            (self.desk.service.runtime().run_of(&following.attached.header.id), Instant::now());
        self.desk.set_run(self.place, run.clone());
        self.open_draft(&mut following);
        let mut has_arrivals = true;
        let end = loop {
            if std::mem::take(&mut has_arrivals) {
                Box::pin(self.interject(run.as_ref(), began)).await?;
            }
            if !self.state.outgoing.is_empty() {
                Box::pin(self.move_draft_down(&mut following)).await?;
            }
            tokio::select! {
                biased;
                event = following.attached.next() => match event.map(|event| event.map(|event| event.kind)) {
                    Ok(Some(EventKind::Ended { end, .. })) => break end,
                    Ok(Some(event)) => Box::pin(self.take_event(event, &mut following)).await?,
                    failed => break End { error: failed.err().map(|error| error.to_string()), ..End::default() },
                },
                Some(item) = self.arrivals.recv() => {
                    self.enqueue(item, Stage::Waiting);
                    has_arrivals = true;
                }
            }
        };
        self.desk.set_run(self.place, None);
        Box::pin(self.finish(end, following)).await
    }

    async fn take_event(&mut self, event: EventKind, following: &mut Following) -> Going {
        match event {
            EventKind::Text(piece) => following.add_text(&piece),
            EventKind::Replied(reply) => {
                (following.has_replied, following.has_begun) = (true, true);
                following.asides.extend(reply.calls().next().map(|_| reply.text()));
            }
            EventKind::Recorded(Record::Run(run)) => following.model = run.model,
            EventKind::Recorded(Record::User(message)) => {
                let is_steering = std::mem::replace(&mut following.has_begun, true);
                let taken =
                    self.queue.iter_mut().filter(|entry| message.receipts.contains(&entry.receipts[0]));
                taken.for_each(|entry| entry.stage = Stage::Taken);
                if is_steering {
                    self.move_draft_down(following).await?;
                }
            }
            EventKind::Asked(question) => {
                self.discard_draft(following).await?;
                if !self.is_shown(&question.id) {
                    // The question may make no sense without it.
                    let lead =
                        following.asides.pop_if(|_| question.tool == odek_tools::CLARIFY).unwrap_or_default();
                    following.view.send_modify(|view| view.text.clear());
                    self.ask(&lead, &question).await?;
                }
            }
            EventKind::Recorded(Record::Answer { choice, .. }) => self.settle_question(Some(choice)).await,
            EventKind::ToolStarted(call, intent) => {
                following.add_step(call.name, &intent.subject, self.progress());
                self.go_on(following).await;
            }
            EventKind::ToolFinished(result) if result.tool == odek_tools::SEND_MESSAGE => {
                self.move_draft_down(following).await?
            }
            EventKind::ToolFinished(_) => self.go_on(following).await,
            EventKind::Delay(notice) => {
                following.void_text();
                following.view.send_modify(|view| {
                    view.steps.retain(|step| !step.starts_with('⏳'));
                    view.add_step(format!("⏳ {}", literal(&preview(&notice, VERBOSE_CHARACTERS))))
                });
            }
            EventKind::Notice(notice) if !self.desk.is_news(self.place, &notice) => following.void_text(),
            EventKind::Notice(notice) | EventKind::Alert(notice) => {
                following.void_text();
                following.remarks.push(complaint(notice));
            }
            _ => {}
        }
        Ok(())
    }

    /// After a question, if there was one.
    async fn go_on(&mut self, following: &mut Following) {
        self.settle_question(None).await;
        self.open_draft(following);
    }

    fn open_draft(&self, following: &mut Following) {
        if following.draft.is_none() {
            let (desk, key, message) = (Arc::clone(&self.desk), self.draft_key(), following.message.take());
            let sheet = Sheet { desk, place: self.place, key, message, answers: self.answered_message() };
            following.draft = Some(Draft::open(sheet, following.view.subscribe()));
        }
    }

    async fn discard_draft(&mut self, following: &mut Following) -> Going {
        if let Some(message) = following.close_draft().await {
            self.state.outgoing.push_front(Outgoing { replaces: Some(message), ..Outgoing::default() });
            self.commit([]).await?;
        }
        self.flush().await
    }

    /// Other messages have come after it, and the answer belongs below them.
    async fn move_draft_down(&mut self, following: &mut Following) -> Going {
        let was_open = following.draft.is_some();
        self.discard_draft(following).await?;
        if was_open {
            self.open_draft(following);
        }
        Ok(())
    }

    fn answered_message(&self) -> Option<MessageId> {
        self.queue.iter().rfind(|entry| entry.stage == Stage::Taken)?.incoming.in_group
    }

    async fn finish(&mut self, end: End, mut following: Following) -> Going {
        let mut draft = following.close_draft().await;
        self.collect();
        let stop = self.next_stop();
        if end.status == Status::Cancelled
            && stop.is_none()
            && self.desk.service.runtime().stopping().is_cancelled()
        {
            return Err(Stopping);
        }
        if self.is_changing_model && end.status == Status::Cancelled && stop.is_none() {
            self.queue
                .iter_mut()
                .filter(|entry| entry.stage == Stage::Offered)
                .for_each(|entry| entry.stage = Stage::Waiting);
            return Ok(());
        }
        self.is_changing_model = false;
        self.settle_question(None).await;
        let steps = following.view.borrow().steps();
        if self.desk.rules().keeps_progress && !steps.is_empty() {
            self.state.outgoing.push_back(Outgoing { replaces: draft.take(), ..Outgoing::new(steps) });
        }
        let taken = self.queue.iter().filter(|entry| entry.stage == Stage::Taken);
        following
            .remarks
            .extend(taken.flat_map(|entry| &entry.composed).flat_map(|composed| composed.remarks.clone()));
        let (was_stopped, status): (_, &str) = (end.status == Status::Cancelled, end.status.into());
        self.desk.log(&format!("chat {}: a turn of {} steps ended {status}", self.place, end.steps));
        let (text, buttons) = following.answer(end);
        self.conclude(text, buttons, draft).await?;
        let is_new = |entry: &super::Entry| matches!(&entry.incoming.kind, Kind::Command(command) if command.name == "new");
        match self.next_stop().or(self.queue.iter().position(is_new).filter(|_| was_stopped)) {
            Some(at) => self.stop(at, was_stopped).await,
            None => Ok(()),
        }
    }

    /// Stores the answer in the place of the messages that it answers.
    pub(super) async fn conclude(
        &mut self,
        text: String,
        buttons: Vec<Button>,
        replaces: Option<MessageId>,
    ) -> Going {
        self.state.outgoing.push_back(Outgoing {
            buttons,
            replaces,
            answers: self.answered_message(),
            ..Outgoing::new(text)
        });
        let (taken, waiting): (Vec<_>, Vec<_>) =
            self.queue.drain(..).partition(|entry| entry.stage == Stage::Taken);
        self.queue.extend(waiting.into_iter().map(|entry| super::Entry { stage: Stage::Waiting, ..entry }));
        let carried: Vec<_> = taken
            .iter()
            .flat_map(|entry| &entry.composed)
            .flat_map(|composed| &composed.sent_by_jobs)
            .collect();
        self.state.sent_by_jobs.retain(|sent| !carried.contains(&sent));
        self.commit(taken).await
    }
}
