//! Starting a run for a chat, and what the user says while it goes on.

use std::sync::Arc;

use odek_core::{Message, Status, UserMessage};
use odek_runtime::{MakeTool, Presence, RunError, RunHandle};
use odek_service::{Attached, Hosted, ServiceError, Start, Turn, slash};
use odek_settings::Sources;
use tokio::time::Instant;

use super::draft::keep_typing;
use super::following::Following;
use super::{Chat, Going, Stage, Stopping, complaint};
use crate::desk::persist;
use crate::inbox::Kind;
use crate::send_message::SendMessage;

const RESTARTED: &str = "odek was restarted during this turn. Nothing was run twice.";
const STOP_FIRST: &str = "I am still working in this conversation. Wait, or /stop me, and send that again.";
const ANSWER_FIRST: &str = "A call above waits for your Approve or Deny. I read your message after that.";

impl Chat {
    /// For the first entry, which is a message or a wake.
    pub(super) async fn take_turn(&mut self) -> Going {
        let (id, is_wake) = (self.session_id(), matches!(self.queue[0].incoming.kind, Kind::Wake));
        let turn = if is_wake {
            Turn::Resume { id: Some(id) }
        } else {
            let Some(message) = Box::pin(self.prepare(0)).await? else { return Ok(()) };
            Turn::Say { id, message }
        };
        // Boxed, like all that a run waits for only briefly, or each chat would hold its room throughout.
        match Box::pin(self.start(turn)).await? {
            Ok(attached) => {
                self.queue[0].stage = Stage::Taken;
                // A wake leaves no receipt, so it is started anew after a crash.
                let draft = if is_wake { self.stored_draft().await } else { None };
                self.follow(Following::new(attached, draft, Vec::new())).await
            }
            Err(error) => self.close(0, Some(complaint(error))).await,
        }
    }

    /// For messages that the last daemon had given to a run, which may or may not have ended.
    pub(super) async fn take_up_turn(&mut self) -> Going {
        let (service, id) = (Arc::clone(&self.desk.service), self.session_id());
        let is_changing_model = std::mem::take(&mut self.is_changing_model);
        let session = service.store().load(&id).await.ok().map(|loaded| loaded.session);
        let is_unfinished = session
            .as_ref()
            .is_some_and(|session| matches!(session.status(), None | Some(Status::Cancelled)));
        let had_calls = session.is_some_and(|session| {
            !matches!(session.messages().last(), Some(Message::User(_)))
                && session.questions().next().is_none()
        });
        let attached = if is_unfinished && service.runtime().run_of(&id).is_none() {
            Box::pin(self.start(Turn::Resume { id: Some(id) })).await?
        } else {
            async { service.attach(self.caller()?, Some(id)).await }.await
        };
        let remarks =
            Vec::from_iter((is_unfinished && had_calls && !is_changing_model).then(|| RESTARTED.to_owned()));
        let draft = self.stored_draft().await;
        match attached {
            Ok(attached) => self.follow(Following::new(attached, draft, remarks)).await,
            Err(error) => self.conclude(complaint(error), Vec::new(), draft).await,
        }
    }

    /// The entry's message for the model. `None` if it has none, and has been closed.
    async fn prepare(&mut self, at: usize) -> Going<Option<UserMessage>> {
        if self.queue[at].composed.is_none() {
            self.await_album(at).await;
            let Some(said) = self.queue[at].said().filter(|said| !said.is_aside).cloned() else {
                return self.close(at, None).await.map(|()| None);
            };
            let (desk, place) = (Arc::clone(&self.desk), self.place);
            if let Some(message) = said
                .tapped
                .filter(|tapped| self.state.asked.as_ref().is_none_or(|(_, shown)| shown != tapped))
            {
                self.desk
                    .tasks
                    .spawn(async move { persist(|| desk.platform.set_buttons(place, message, &[])).await });
            }
            let carried: Vec<_> =
                self.queue.iter().flat_map(|entry| &entry.composed).flat_map(|it| &it.sent_by_jobs).collect();
            let sent_by_jobs =
                self.state.sent_by_jobs.iter().filter(|sent| !carried.contains(sent)).cloned().collect();
            let composed = tokio::select! {
                biased;
                () = self.desk.service.runtime().stop_begun() => return Err(Stopping),
                composed = self.compose(&said, sent_by_jobs) => composed,
                () = keep_typing(&self.desk, place) => return Err(Stopping),
            };
            match composed {
                Ok(composed) => self.queue[at].composed = Some(composed),
                Err(fault) => return self.close(at, Some(fault)).await.map(|()| None),
            }
        }
        let entry = &self.queue[at];
        Ok(entry
            .composed
            .as_ref()
            .map(|composed| UserMessage { receipts: entry.receipts.clone(), ..composed.message.clone() }))
    }

    async fn start(&self, turn: Turn) -> Going<Result<Attached, ServiceError>> {
        let (runtime, mut fallback) = (self.desk.service.runtime(), None);
        loop {
            let last_good = self.desk.rules().last_good.clone().filter(|_| fallback.is_none());
            match (self.try_start(turn.clone(), fallback.clone()).await, last_good) {
                (Err(ServiceError::Run(RunError::Stopping)), _) => return Err(Stopping),
                // The owner has gone on with the session somewhere else.
                (Err(ServiceError::Run(RunError::Busy(id))), _) => match runtime.run_of(&id) {
                    Some(mut run) => run.ended().await,
                    None => self.sleep(crate::desk::pause(1)).await?,
                },
                (Err(ServiceError::Run(RunError::Settings(error))), Some(sources)) => {
                    fallback =
                        Some((Sources::clone(&sources), format!("{error}; using the last good settings")));
                }
                (started, _) => return Ok(started),
            }
        }
    }

    async fn try_start(
        &self,
        turn: Turn,
        fallback: Option<(Sources, String)>,
    ) -> Result<Attached, ServiceError> {
        let (desk, place, (last_good, notice)) = (Arc::clone(&self.desk), self.place, fallback.unzip());
        let send_message: MakeTool = Box::new(move || Arc::new(SendMessage { desk, place }));
        let hosted = Hosted {
            tools: vec![(odek_tools::SEND_MESSAGE, send_message)],
            settings: self.desk.rules().settings.clone(),
            last_good,
        };
        let start = Start { hosted, notice, ..Start::new(turn, Presence::Chat) };
        self.desk.service.start(self.caller()?, start).await.map(|(_, attached)| attached)
    }

    /// Deals with what has arrived during a run, as far as that cannot wait for its end.
    pub(super) async fn interject(&mut self, run: Option<&RunHandle>, began: Instant) -> Going {
        self.collect();
        if self.next_stop().is_some() {
            run.into_iter().for_each(RunHandle::cancel);
            return Ok(());
        }
        let mut at = 0;
        let (mut is_behind_a_move, mut is_ending) = (false, false);
        while let Some(entry) = self.queue.get(at) {
            let (receipt, is_new) = (entry.receipts[0], entry.arrived > began);
            match &entry.incoming.kind {
                _ if entry.stage != Stage::Waiting => {}
                // It came during a download, and the desk has cancelled the run.
                _ if entry.incoming.is_stop() => return Ok(()),
                Kind::Command(command) if slash::leaves_session(&command.name, &command.arguments) => {
                    // One that was sent before the run began has not been waiting on it.
                    if is_new && command.name != "new" {
                        self.close(at, Some(STOP_FIRST.into())).await?;
                    } else {
                        run.filter(|_| is_new).into_iter().for_each(RunHandle::cancel);
                        (is_behind_a_move, is_ending) = (true, is_ending || is_new);
                    }
                }
                // The run would wait for ever for an answer that is held back.
                Kind::Message(_) if is_new && run.is_some_and(RunHandle::is_asking) && !is_ending => {
                    self.steer(at, run, is_new).await?
                }
                Kind::Message(_) if is_behind_a_move => {}
                Kind::Command(command) if is_behind_a_move && (!is_new || command.name != "status") => {}
                Kind::Wake | Kind::MovedFrom(_) => {}
                Kind::Message(_) => self.steer(at, run, is_new).await?,
                _ => self.handle(at).await?,
            }
            at += usize::from(self.queue.get(at).is_some_and(|entry| entry.receipts[0] == receipt));
        }
        Ok(())
    }

    async fn steer(&mut self, at: usize, run: Option<&RunHandle>, is_new: bool) -> Going {
        let (Some(run), Some(message)) = (run, self.prepare(at).await?) else { return Ok(()) };
        run.steer(message);
        self.queue[at].stage = Stage::Offered;
        if is_new && run.is_asking() && self.state.asked.is_some() {
            self.state.outgoing.push_back(super::Outgoing::new(ANSWER_FIRST.into()));
        }
        Ok(())
    }
}
